//! Checks the handshake's signature against the bare key of a certificate, so that the certificate
//! itself may be of a form that rustls does not read.

use pkcs8::der::Encode;
use ring::signature as legacy;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{
    WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::CertificateDer;
use rustls::{CertificateError, DigitallySignedStruct, Error, SignatureScheme};

use super::certificate::Certificate;
use super::verify::{parse, refuse_weak_key};

pub(super) fn algorithms() -> WebPkiSupportedAlgorithms {
    super::provider().signature_verification_algorithms
}

/// P-521 is offered last, and cannot be verified. Without it, a peer with such a key would only
/// hang up, and the error could not name the cause.
pub(super) fn schemes() -> Vec<SignatureScheme> {
    let mut schemes = algorithms().supported_schemes();
    schemes.push(SignatureScheme::ECDSA_NISTP521_SHA512);
    schemes
}

/// Checks the peer's proof that it holds the key, in TLS 1.2.
pub(super) fn check_tls12(
    message: &[u8],
    presented: &CertificateDer<'_>,
    signed: &DigitallySignedStruct,
) -> Result<HandshakeSignatureValid, Error> {
    if let Ok(valid) = verify_tls12_signature(message, presented, signed, &algorithms()) {
        return Ok(valid);
    }
    // rustls has no call for a bare key in TLS 1.2, so its algorithms are used directly.
    let certificate = parse(presented)?;
    let key = certificate.key.subject_public_key.raw_bytes();
    let is_valid = match legacy_rsa(signed.scheme).filter(|_| certificate.rsa_bits().is_some()) {
        Some(rsa) => {
            (legacy::UnparsedPublicKey::new(rsa, key).verify(message, signed.signature())).is_ok()
        }
        None => {
            let kind = key_kind(&certificate);
            let named = algorithms()
                .mapping
                .iter()
                .filter(|it| it.0 == signed.scheme);
            named
                .flat_map(|(_, algorithms)| *algorithms)
                .filter(|it| Some(&*it.public_key_alg_id()) == kind.as_deref())
                .any(|it| {
                    it.verify_signature(key, message, signed.signature())
                        .is_ok()
                })
        }
    };
    match is_valid {
        true => Ok(HandshakeSignatureValid::assertion()),
        false => Err(refusal(presented)),
    }
}

/// The only schemes in which ring takes a key of 1024 bits. Servers that are too old for PSS use them.
fn legacy_rsa(scheme: SignatureScheme) -> Option<&'static legacy::RsaParameters> {
    match scheme {
        SignatureScheme::RSA_PKCS1_SHA256 => {
            Some(&legacy::RSA_PKCS1_1024_8192_SHA256_FOR_LEGACY_USE_ONLY)
        }
        SignatureScheme::RSA_PKCS1_SHA512 => {
            Some(&legacy::RSA_PKCS1_1024_8192_SHA512_FOR_LEGACY_USE_ONLY)
        }
        _ => None,
    }
}

/// The key's algorithm, encoded as rustls names one.
fn key_kind(certificate: &Certificate<'_>) -> Option<Vec<u8>> {
    let algorithm = certificate.key.algorithm;
    Some(
        [
            algorithm.oid.to_der().ok()?,
            algorithm.parameters.to_der().ok()?,
        ]
        .concat(),
    )
}

/// As [`check_tls12`], in TLS 1.3.
pub(super) fn check_tls13(
    message: &[u8],
    presented: &CertificateDer<'_>,
    signed: &DigitallySignedStruct,
) -> Result<HandshakeSignatureValid, Error> {
    let key = parse(presented)?.key.to_der();
    let key = key.map_err(|_| CertificateError::BadEncoding)?;
    verify_tls13_signature_with_raw_key(message, &key.into(), signed, &algorithms())
        .map_err(|_| refusal(presented))
}

/// A signature by a key that ring supports is simply wrong, however old the certificate.
fn refusal(presented: &CertificateDer<'_>) -> Error {
    let unverifiable = refuse_weak_key(presented).err();
    unverifiable.unwrap_or(CertificateError::BadSignature.into())
}
