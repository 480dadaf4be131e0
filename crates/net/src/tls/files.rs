//! Certificates and keys in PEM files.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use rustls::{Error, InconsistentKeys};

use super::verify::MAKE_A_NEW_ONE;

/// Why a certificate or key cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("cannot use {}: {reason}", path.display())]
pub struct FileError {
    /// The file at fault.
    pub path: PathBuf,
    reason: String,
}

impl FileError {
    pub(super) fn new(path: &Path, reason: impl Display) -> Self {
        Self {
            path: path.to_owned(),
            reason: reason.to_string(),
        }
    }
}

/// All the certificates in a file; at least one.
pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, FileError> {
    let found: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|error| FileError::new(path, error))?;
    if found.is_empty() {
        return Err(FileError::new(path, "it holds no certificate in PEM form"));
    }
    Ok(found)
}

/// A certificate chain with the key that belongs to it.
pub fn certified_key(
    chain: &Path,
    key: &Path,
    passphrase: Option<&str>,
) -> Result<CertifiedKey, FileError> {
    let certificates = certificates(chain)?;
    let signer = rustls::crypto::ring::sign::any_supported_type(&private_key(key, passphrase)?)
        .map_err(|_| {
            FileError::new(
                key,
                format!("the key must be RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519; {MAKE_A_NEW_ONE}"),
            )
        })?;
    let certified = CertifiedKey::new(certificates, signer);
    // Other errors mean a certificate that only the peer can judge, such as one of X.509 version 1.
    if certified.keys_match() == Err(Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) {
        return Err(FileError::new(
            key,
            format!("it is not the key of {}", chain.display()),
        ));
    }
    Ok(certified)
}

/// The key in a file, decrypted if need be.
pub fn private_key(
    path: &Path,
    passphrase: Option<&str>,
) -> Result<PrivateKeyDer<'static>, FileError> {
    let text = std::fs::read_to_string(path).map_err(|error| FileError::new(path, error))?;
    decode_key(&text, passphrase).map_err(|reason| FileError::new(path, reason))
}

fn decode_key(
    text: &str,
    passphrase: Option<&str>,
) -> Result<PrivateKeyDer<'static>, &'static str> {
    if text.contains("Proc-Type: 4,ENCRYPTED") {
        return Err(
            "the key is encrypted in OpenSSL's old way; convert it with `openssl pkcs8 -topk8 -in OLD -out NEW`",
        );
    }
    let Some((_, encrypted)) = text.split_once("-----BEGIN ENCRYPTED PRIVATE KEY-----") else {
        return PrivateKeyDer::from_pem_slice(text.as_bytes())
            .map_err(|_| "it holds no private key in PEM form");
    };
    let passphrase = passphrase.ok_or("the key is encrypted, and no passphrase is given")?;
    decrypt(encrypted, passphrase)
        .ok_or("the passphrase is wrong, or the key is not encrypted with PBES2")
}

fn decrypt(body: &str, passphrase: &str) -> Option<PrivateKeyDer<'static>> {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let encoded: String = body.split_once("-----")?.0.split_whitespace().collect();
    let der = BASE64_STANDARD.decode(encoded).ok()?;
    let info = pkcs8::EncryptedPrivateKeyInfoRef::try_from(der.as_slice()).ok()?;
    let key = info.decrypt(passphrase).ok()?;
    Some(PrivateKeyDer::Pkcs8(key.as_bytes().to_vec().into()))
}
