//! Judging a peer's certificate as OpenSSL does, where rustls alone is stricter.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, RootCertStore,
    SignatureScheme,
};

/// Whether `error` is only that a certificate which the conf trusts is marked as an authority,
/// as those from `openssl req -x509` are. Its dates have been checked by then.
fn is_trusted_itself(
    error: &Error,
    presented: &CertificateDer<'_>,
    listed: &[CertificateDer<'_>],
) -> bool {
    matches!(error, Error::InvalidCertificate(CertificateError::Other(_)))
        && listed.contains(presented)
}

fn parse<'a>(presented: &'a CertificateDer<'a>) -> Result<ParsedCertificate<'a>, Error> {
    let fix = "it must be X.509 version 3, which `openssl x509 -req` makes only with `-extfile`";
    ParsedCertificate::try_from(presented)
        .map_err(|error| Error::General(format!("{error}; {fix}")))
}

fn algorithms() -> WebPkiSupportedAlgorithms {
    super::provider().signature_verification_algorithms
}

/// Whatever is decided about a certificate, the peer has to prove that it holds the key.
macro_rules! verify_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls12_signature(message, certificate, signature, &algorithms())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls13_signature(message, certificate, signature, &algorithms())
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            algorithms().supported_schemes()
        }
    };
}

/// Judges senders.
#[derive(Debug)]
pub struct Clients {
    pub standard: Arc<dyn ClientCertVerifier>,
    pub listed: Vec<CertificateDer<'static>>,
}

impl ClientCertVerifier for Clients {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.standard.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        parse(presented)?;
        match self
            .standard
            .verify_client_cert(presented, intermediates, now)
        {
            Err(error) if is_trusted_itself(&error, presented, &self.listed) => {
                Ok(ClientCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    verify_signatures!();
}

/// Judges servers.
#[derive(Debug)]
pub struct Servers {
    /// `None` accepts any certificate.
    pub roots: Option<RootCertStore>,
    pub listed: Vec<CertificateDer<'static>>,
    pub check_name: bool,
}

impl ServerCertVerifier for Servers {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(roots) = &self.roots {
            let parsed = parse(presented)?;
            match verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                intermediates,
                now,
                algorithms().all,
            ) {
                Err(error) if is_trusted_itself(&error, presented, &self.listed) => {}
                verdict => verdict?,
            }
            if self.check_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    verify_signatures!();
}
