//! Handshakes with old certificates. Those in `testdata` were made with OpenSSL and last 100 years.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::UnixTime;
use rustls::server::WebPkiClientVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::*;

fn file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("src/tls/testdata")
        .join(name)
}

fn trusting(name: &str) -> Trust {
    let (files, check_name) = (vec![file(name)], true);
    Trust::Authorities { files, check_name }
}

/// The certificate `name` with the P-256 key, which is that of `v1.pem` and `sha1.pem` only.
fn certified(name: &str) -> CertifiedKey {
    let key = files::private_key(&file("p256.key"), None).unwrap();
    let signer = provider().key_provider.load_private_key(key).unwrap();
    CertifiedKey::new(files::certificates(&file(name)).unwrap(), signer)
}

/// The outcome for the client, or for the server if it `admits` only the senders in that file. It
/// must be the same in TLS 1.2 and 1.3.
async fn handshake(
    server: CertifiedKey,
    client: Connector,
    host: &str,
    admits: Option<&str>,
) -> Result<(), String> {
    let server = Arc::new(SingleCertAndKey::from(server));
    let mut outcomes = Vec::new();
    for version in [Version::V1_2, Version::V1_3] {
        let clients = admits.map(|name| server::clients(&file(name)).unwrap());
        let config = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&versions(version, version))
            .unwrap()
            .with_client_cert_verifier(clients.unwrap_or_else(WebPkiClientVerifier::no_client_auth))
            .with_cert_resolver(server.clone());
        let (near, far) = tokio::io::duplex(1 << 16);
        let (connected, accepted) = tokio::join!(
            TlsConnector::from(client.config()).connect(host.to_owned().try_into().unwrap(), near),
            TlsAcceptor::from(Arc::new(config)).accept(far),
        );
        let outcome = if admits.is_some() {
            accepted.map(drop)
        } else {
            connected.map(drop)
        };
        outcomes.push(outcome.map_err(|error| error.to_string()));
    }
    assert_eq!(outcomes[0], outcomes[1]);
    outcomes.remove(0)
}

async fn connect(server: CertifiedKey, trust: Trust, host: &str) -> Result<(), String> {
    let client = Connector::new(&trust, None, Version::V1_2).unwrap();
    handshake(server, client, host, None).await
}

#[tokio::test]
async fn an_old_certificate_is_accepted_when_pinned_and_explained_when_not() {
    for (name, host, flaw) in [
        ("v1.pem", "localhost", "is not X.509 version 3"),
        ("sha1.pem", "knox", "is signed with SHA-1"),
    ] {
        assert_eq!(connect(certified(name), trusting(name), host).await, Ok(()));
        let error = connect(certified(name), trusting("p521.pem"), host)
            .await
            .unwrap_err();
        assert!(
            error.contains(flaw) && error.contains("openssl req"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_pinned_certificate_still_needs_its_name_its_key_and_its_dates() {
    // The common name counts only without a subjectAltName.
    for (name, host) in [("v1.pem", "other"), ("sha1.pem", "localhost")] {
        let error = connect(certified(name), trusting(name), host)
            .await
            .unwrap_err();
        assert!(error.contains("not valid for name"), "{error}");
    }

    let mut impostor = generate::certificate("localhost", None).unwrap();
    impostor.cert = certified("v1.pem").cert;
    let error = connect(impostor, trusting("v1.pem"), "localhost")
        .await
        .unwrap_err();
    assert!(error.contains("BadSignature"), "{error}");

    let listed = certified("v1.pem").cert;
    let servers = verify::Servers {
        roots: Some(RootCertStore::empty()),
        listed,
        check_name: false,
    };
    for (years, expected) in [
        (0, CertificateError::NotValidYet),
        (200, CertificateError::Expired),
    ] {
        let now = UnixTime::since_unix_epoch(Duration::from_secs(years * 365 * 86_400));
        let name = "localhost".try_into().unwrap();
        let verdict = servers.verify_server_cert(&servers.listed[0], &[], &name, &[], now);
        assert_eq!(verdict.unwrap_err(), expected.into());
    }
}

#[tokio::test]
async fn a_key_that_cannot_be_verified_is_named_unless_anyone_is_trusted() {
    for (name, flaw) in [
        ("rsa1024.pem", "only 1024 bits"),
        ("p521.pem", "a P-521 key"),
    ] {
        let error = connect(certified(name), trusting(name), "localhost")
            .await
            .unwrap_err();
        assert!(
            error.contains(flaw) && error.contains("openssl req"),
            "{error}"
        );
    }
    for name in ["v1.pem", "sha1.pem", "rsa1024.pem", "p521.pem"] {
        assert_eq!(connect(certified(name), Trust::Anyone, "any").await, Ok(()));
    }
}

#[tokio::test]
async fn a_senders_old_certificate_is_admitted_only_when_pinned() {
    let admit = async |listed| {
        let (chain, key, passphrase) = (file("v1.pem"), file("p256.key"), None);
        let identity = Some(Identity {
            chain,
            key,
            passphrase,
        });
        let client = Connector::new(&Trust::Anyone, identity, Version::V1_2).unwrap();
        handshake(certified("sha1.pem"), client, "knox", Some(listed)).await
    };
    assert_eq!(admit("v1.pem").await, Ok(()));
    assert!(admit("sha1.pem").await.unwrap_err().contains("version 3"));
}
