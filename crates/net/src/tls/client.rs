//! TLS towards another collector.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use rustls::pki_types::ServerName;
use rustls::sign::SingleCertAndKey;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::files::{self, FileError};
use super::verify::Servers;
use super::{Version, provider, versions};
use crate::Stream;

/// Which servers a client believes.
#[derive(Clone, Debug)]
pub enum Trust {
    /// Any server. The connection is encrypted, but anybody may be at its other end.
    Anyone,
    /// Those that the system's authorities or the listed ones vouch for.
    Authorities {
        /// PEM files of authorities, or of the servers' own certificates.
        files: Vec<PathBuf>,
        /// Whether the certificate must be for the server's name.
        check_name: bool,
    },
}

/// A client's own certificate.
pub struct Identity<'a> {
    /// The certificate, then any intermediate ones.
    pub chain: PathBuf,
    /// Its key.
    pub key: PathBuf,
    /// What the key is encrypted with.
    pub passphrase: Option<&'a str>,
}

/// The client side of TLS.
#[derive(Clone)]
pub struct Connector(TlsConnector);

impl Connector {
    /// Reads the files and prepares for versions from `oldest` on.
    pub fn new(
        trust: &Trust,
        identity: Option<Identity<'_>>,
        oldest: Version,
    ) -> Result<Self, FileError> {
        let builder = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&versions(oldest, Version::V1_3))
            .expect("ring supports TLS 1.3")
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier(trust)?));
        let config = match identity {
            Some(Identity {
                chain,
                key,
                passphrase,
            }) => {
                let certified = files::certified_key(&chain, &key, passphrase)?;
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(certified)))
            }
            None => builder.with_no_client_auth(),
        };
        Ok(Self(Arc::new(config).into()))
    }

    /// For a client that makes its own connections.
    pub fn config(&self) -> Arc<ClientConfig> {
        Arc::clone(self.0.config())
    }

    /// Makes the handshake with the server called `name`.
    pub(crate) async fn connect(
        &self,
        name: &str,
        stream: TcpStream,
    ) -> io::Result<Box<dyn Stream>> {
        let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
        Ok(Box::new(self.0.connect(name, stream).await?))
    }
}

fn verifier(trust: &Trust) -> Result<Servers, FileError> {
    let mut servers = Servers {
        roots: None,
        listed: Vec::new(),
        check_name: false,
    };
    if let Trust::Authorities { files, check_name } = trust {
        for path in files {
            servers.listed.extend(files::certificates(path)?);
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        roots.add_parsable_certificates(servers.listed.iter().cloned());
        (servers.roots, servers.check_name) = (Some(roots), *check_name);
    }
    Ok(servers)
}
