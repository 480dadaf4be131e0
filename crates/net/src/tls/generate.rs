//! Certificates that are made at the start, self-signed or signed by the conf's own authority.

use std::error::Error;
use std::path::Path;

use pkcs8::der::asn1::ObjectIdentifier;
use pkcs8::der::{Tag, Tagged};
use rcgen::{CertificateParams, DistinguishedName, DnType, DnValue, Issuer, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::CertifiedKey;

use super::certificate::{Certificate, children};
use super::files::{self, FileError};

/// Reads an authority's certificate and key.
pub fn authority(
    certificate: &Path,
    key: &Path,
    passphrase: Option<&str>,
) -> Result<Issuer<'static, KeyPair>, FileError> {
    files::certified_key(certificate, key, passphrase)?;
    let signer = KeyPair::try_from(&files::private_key(key, passphrase)?).map_err(|_| {
        FileError::new(
            key,
            "an authority's key must be PKCS #8; convert it with `openssl pkcs8 -topk8`",
        )
    })?;
    let mut params = CertificateParams::default();
    params.distinguished_name =
        subject(&files::certificates(certificate)?[0]).map_err(|error| {
            FileError::new(certificate, format!("cannot read its subject: {error}"))
        })?;
    Ok(Issuer::new(params, signer))
}

/// A new key, and a certificate for the host `name`.
pub fn certificate(
    name: &str,
    authority: Option<&Issuer<'_, KeyPair>>,
) -> Result<CertifiedKey, Box<dyn Error>> {
    let key = KeyPair::generate()?;
    let mut request = CertificateParams::new([name.to_owned()])?;
    request.distinguished_name.push(DnType::CommonName, name);
    let certificate = match authority {
        Some(authority) => request.signed_by(&key, authority)?,
        None => request.self_signed(&key)?,
    };
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    Ok(CertifiedKey::from_der(
        vec![certificate.into()],
        key,
        &super::provider(),
    )?)
}

/// The name in a certificate, with each string of the same type, since names compare as bytes.
fn subject(certificate: &[u8]) -> Result<DistinguishedName, Box<dyn Error>> {
    let certificate = Certificate::parse(certificate).ok_or("it is malformed")?;
    let mut name = DistinguishedName::new();
    for set in children(certificate.subject)? {
        let attribute = *children(set)?.first().ok_or("it has an empty part")?;
        let [kind, value] = children(attribute)?[..] else {
            return Err("it has a malformed part".into());
        };
        let kind: Vec<u64> = kind
            .decode_as::<ObjectIdentifier>()?
            .arcs()
            .map(u64::from)
            .collect();
        let text = str::from_utf8(value.value())?;
        let value = match value.tag() {
            Tag::PrintableString => DnValue::PrintableString(text.try_into()?),
            Tag::Ia5String => DnValue::Ia5String(text.try_into()?),
            _ => DnValue::Utf8String(text.to_owned()),
        };
        let kind = DnType::from_oid(&kind);
        if name.get(&kind).is_some() {
            return Err(
                "it repeats an attribute; sign a certificate yourself and use `cert_path`".into(),
            );
        }
        name.push(kind, value);
    }
    Ok(name)
}
