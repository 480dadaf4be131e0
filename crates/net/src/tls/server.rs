//! `<transport tls>`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Secret, Section, parameters};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;

use super::files::{self, FileError};
use super::verify::Clients;
use super::{Version, generate, provider, versions};

parameters! {
    /// Encrypts connections. The files are read again on a reload.
    pub struct ServerSettings in "<transport tls>" {
        /// The certificate in PEM form, followed by any intermediate ones.
        cert_path: Option<PathBuf>,
        /// Its private key in PEM form.
        private_key_path: Option<PathBuf>,
        /// Decrypts a PKCS #8 key.
        private_key_passphrase: Option<Secret>,
        /// Without `cert_path`: an authority, which signs a certificate made at the start.
        ca_cert_path: Option<PathBuf>,
        /// That authority's private key.
        ca_private_key_path: Option<PathBuf>,
        /// Decrypts the authority's key.
        ca_private_key_passphrase: Option<Secret>,
        /// Without `cert_path` and `ca_cert_path`: makes a self-signed certificate at the start.
        insecure: bool = "false",
        /// The name in a certificate made at the start. Unset, the host name.
        generate_cert_common_name: Option<String>,
        /// Admits only senders with a certificate that `ca_path` vouches for.
        client_cert_auth: bool = "false",
        /// The authorities for `client_cert_auth`, or the senders' own certificates.
        ca_path: Option<PathBuf>,
        /// The oldest version accepted. Those before 1.2 never are.
        min_version: Option<Version>,
        /// The newest version accepted.
        max_version: Version = "TLSv1_3",
        /// Stands in for `min_version`.
        version: Version = "TLSv1_2",
        /// Is ignored with a warning: only forward-secret AEAD ciphers are offered.
        ciphers: Option<String>,
        /// Is refused if true.
        ensure_fips: bool = "false",
        /// Is refused: it is Ruby code.
        cert_verifier: Option<String>,
    }
}

/// Reads a `<transport tls>` section and its files.
pub fn acceptor(section: &Section, hostname: &str) -> Result<TlsAcceptor, Invalid> {
    let settings = ServerSettings::read(section)?;
    refuse_unsupported(&settings, section)?;
    let certified = certified_key(&settings, section, hostname);
    let clients = match (&settings.ca_path, settings.client_cert_auth) {
        (_, false) => WebPkiClientVerifier::no_client_auth(),
        (Some(path), true) => clients(path).map_err(|error| section.error("ca_path", error))?,
        (None, true) => {
            return Err(section.error(
                "client_cert_auth",
                "this needs `ca_path`, to say whose certificates count",
            ));
        }
    };
    let oldest = settings.min_version.unwrap_or(settings.version);
    let config = ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&versions(oldest, settings.max_version))
        .map_err(|_| section.error("max_version", "this leaves neither TLSv1_2 nor TLSv1_3"))?
        .with_client_cert_verifier(clients)
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(certified?)));
    Ok(Arc::new(without_tickets(config)).into())
}

/// A sender that wants no acks never reads. Unread tickets would turn its close into a reset,
/// which discards the events that it has not transmitted yet.
fn without_tickets(mut config: ServerConfig) -> ServerConfig {
    config.send_tls13_tickets = 0;
    config
}

fn refuse_unsupported(settings: &ServerSettings, section: &Section) -> Result<(), Invalid> {
    if settings.ciphers.is_some() {
        section.warn(
            "ciphers",
            "this is ignored: only forward-secret AEAD ciphers are offered",
        );
    }
    if settings.ensure_fips {
        return Err(section.error(
            "ensure_fips",
            "logchute's TLS is not FIPS-validated; end TLS in a proxy that is",
        ));
    }
    if settings.cert_verifier.is_some() {
        return Err(section.error(
            "cert_verifier",
            "logchute runs no Ruby; list the certificates to admit in `ca_path`",
        ));
    }
    Ok(())
}

fn certified_key(
    settings: &ServerSettings,
    section: &Section,
    hostname: &str,
) -> Result<CertifiedKey, Invalid> {
    let name = settings.generate_cert_common_name.as_deref();
    let name = name.unwrap_or(hostname);
    if let Some(chain) = &settings.cert_path {
        key_from_files(chain, settings, section)
    } else if let Some(authority) = &settings.ca_cert_path {
        key_signed_by(authority, name, settings, section)
    } else if settings.insecure {
        section.warn(
            "insecure",
            "the certificate is self-signed, so senders cannot tell who they talk to",
        );
        generate::certificate(name, None).map_err(|error| section.error("insecure", error))
    } else {
        Err(section.error(
            "",
            "TLS needs `cert_path` and `private_key_path`, or `insecure true`",
        ))
    }
}

fn key_from_files(
    chain: &Path,
    settings: &ServerSettings,
    section: &Section,
) -> Result<CertifiedKey, Invalid> {
    let Some(key) = &settings.private_key_path else {
        return Err(section.error("cert_path", "this needs `private_key_path`"));
    };
    let passphrase = settings.private_key_passphrase.as_ref().map(Secret::expose);
    files::certified_key(chain, key, passphrase).map_err(|error| match error.path == chain {
        true => section.error("cert_path", error),
        false => section.error("private_key_path", error),
    })
}

fn key_signed_by(
    authority: &Path,
    name: &str,
    settings: &ServerSettings,
    section: &Section,
) -> Result<CertifiedKey, Invalid> {
    let Some(key) = &settings.ca_private_key_path else {
        return Err(section.error("ca_cert_path", "this needs `ca_private_key_path`"));
    };
    let passphrase = settings.ca_private_key_passphrase.as_ref();
    let authority = generate::authority(authority, key, passphrase.map(Secret::expose))
        .map_err(|error| section.error("ca_cert_path", error))?;
    generate::certificate(name, Some(&authority))
        .map_err(|error| section.error("ca_cert_path", error))
}

pub(super) fn clients(path: &Path) -> Result<Arc<dyn ClientCertVerifier>, FileError> {
    let listed = files::certificates(path)?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(listed.iter().cloned());
    let standard = WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider())
        .build()
        .map_err(|error| FileError::new(path, error))?;
    Ok(Arc::new(Clients { standard, listed }))
}
