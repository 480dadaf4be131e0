//! Judging a peer's certificate as OpenSSL does, where rustls alone is stricter.
//!
//! A certificate that the conf lists is pinned: nobody need vouch for it, so its version and its
//! own signature do not matter. Its dates and name are checked, and the peer must hold its key.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, RootCertStore,
    SignatureScheme,
};

use super::certificate::Certificate;
use super::signature::{algorithms, check_tls12, check_tls13, schemes};

/// How to make a certificate that every peer accepts.
pub(super) const MAKE_A_NEW_ONE: &str = "make a new one with `openssl req -x509 -newkey rsa:2048 \
    -nodes -days 825 -subj /CN=HOST -addext subjectAltName=DNS:HOST -keyout key.pem -out cert.pem`";

pub(super) fn parse<'a>(presented: &'a CertificateDer<'_>) -> Result<Certificate<'a>, Error> {
    Certificate::parse(presented).ok_or(CertificateError::BadEncoding.into())
}

/// Replaces rustls's error, which is only a code, if the certificate's age explains it.
fn explain(error: Error, presented: &CertificateDer<'_>) -> Error {
    let Ok(certificate) = parse(presented) else {
        return error;
    };
    let problem = match (certificate.key_flaw(), certificate.form_flaw()) {
        (Some(flaw), _) => format!("{flaw}, which cannot be verified;"),
        (None, Some(flaw)) => format!(
            "{flaw}, so it is accepted only if it is itself among the trusted certificates; add it \
             to them, or"
        ),
        (None, None) => return error,
    };
    Error::General(format!("the peer's certificate {problem} {MAKE_A_NEW_ONE}"))
}

/// Fails for a key that cannot be verified in every scheme. Only a pinned one gets to try.
pub(super) fn refuse_weak_key(presented: &CertificateDer<'_>) -> Result<(), Error> {
    match parse(presented).is_ok_and(|it| it.key_flaw().is_some()) {
        true => Err(explain(CertificateError::BadSignature.into(), presented)),
        false => Ok(()),
    }
}

fn check_dates(pinned: &Certificate<'_>, now: UnixTime) -> Result<(), Error> {
    let [start, end] = pinned.validity.map(|time| time.as_secs());
    match now.as_secs() {
        now if now < start => Err(CertificateError::NotValidYet.into()),
        now if now > end => Err(CertificateError::Expired.into()),
        _ => Ok(()),
    }
}

/// Old certificates have no subjectAltName, and give the host as their common name.
fn check_pinned_name(presented: &CertificateDer<'_>, name: &ServerName<'_>) -> Result<(), Error> {
    let pinned = parse(presented)?;
    if pinned.has_alt_names {
        return verify_server_name(&ParsedCertificate::try_from(presented)?, name);
    }
    let (host, own) = (name.to_str(), pinned.common_name().unwrap_or_default());
    let is_match = match (own.strip_prefix("*."), host.split_once('.'), name) {
        (Some(domain), Some((_, rest)), ServerName::DnsName(_)) => {
            domain.eq_ignore_ascii_case(rest)
        }
        _ => own.eq_ignore_ascii_case(&host),
    };
    is_match.then_some(()).ok_or_else(|| {
        let (expected, presented) = (name.to_owned(), vec![own.to_owned()]);
        CertificateError::NotValidForNameContext {
            expected,
            presented,
        }
        .into()
    })
}

/// The methods that both verifiers share. Where any certificate is accepted, a proof that the peer
/// holds its key would show nothing, so any kind of key will do.
macro_rules! verify_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            match self.accepts_anyone() {
                true => Ok(HandshakeSignatureValid::assertion()),
                false => check_tls12(message, certificate, signature),
            }
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            match self.accepts_anyone() {
                true => Ok(HandshakeSignatureValid::assertion()),
                false => check_tls13(message, certificate, signature),
            }
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            schemes()
        }
    };
}

/// Judges senders.
#[derive(Debug)]
pub struct Clients {
    pub standard: Arc<dyn ClientCertVerifier>,
    pub listed: Vec<CertificateDer<'static>>,
}

impl Clients {
    fn accepts_anyone(&self) -> bool {
        false
    }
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
        if self.listed.contains(presented) {
            check_dates(&parse(presented)?, now)?;
            return Ok(ClientCertVerified::assertion());
        }
        let verdict = self
            .standard
            .verify_client_cert(presented, intermediates, now);
        let verified = verdict.map_err(|error| explain(error, presented))?;
        refuse_weak_key(presented).map(|()| verified)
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

impl Servers {
    fn accepts_anyone(&self) -> bool {
        self.roots.is_none()
    }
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
        let Some(roots) = &self.roots else {
            return Ok(ServerCertVerified::assertion());
        };
        if self.listed.contains(presented) {
            check_dates(&parse(presented)?, now)?;
            if self.check_name {
                check_pinned_name(presented, name)?;
            }
            return Ok(ServerCertVerified::assertion());
        }
        let explained = |error| explain(error, presented);
        let (parsed, all) = (
            ParsedCertificate::try_from(presented).map_err(explained)?,
            algorithms().all,
        );
        verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, all)
            .map_err(explained)?;
        refuse_weak_key(presented)?;
        if self.check_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    verify_signatures!();
}
