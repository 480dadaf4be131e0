//! The few fields of a certificate that are needed where rustls will not read it.

use std::time::Duration;

use pkcs8::der::asn1::{AnyRef, GeneralizedTime, ObjectIdentifier, UintRef, UtcTime};
use pkcs8::der::{self, Decode, Reader, SliceReader, Tag, Tagged};
use pkcs8::spki::SubjectPublicKeyInfoRef;

const fn oid(text: &str) -> ObjectIdentifier {
    ObjectIdentifier::new_unwrap(text)
}

const COMMON_NAME: ObjectIdentifier = oid("2.5.4.3");
const SUBJECT_ALT_NAME: ObjectIdentifier = oid("2.5.29.17");
const RSA: ObjectIdentifier = oid("1.2.840.113549.1.1.1");
const P521: ObjectIdentifier = oid("1.3.132.0.35");
const BROKEN_SIGNATURES: [(ObjectIdentifier, &str); 3] = [
    (oid("1.2.840.113549.1.1.4"), "MD5"),
    (oid("1.2.840.113549.1.1.5"), "SHA-1"),
    (oid("1.2.840.10045.4.1"), "SHA-1"),
];

/// The shortest RSA key that ring verifies in every scheme.
const MIN_RSA_BITS: usize = 2048;

/// A certificate of any version. Its signature is not checked.
pub(super) struct Certificate<'a> {
    is_version_3: bool,
    signature: ObjectIdentifier,
    /// The first and last moment, since the Unix epoch.
    pub validity: [Duration; 2],
    pub subject: AnyRef<'a>,
    pub key: SubjectPublicKeyInfoRef<'a>,
    pub has_alt_names: bool,
}

impl<'a> Certificate<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let fields = children(first(AnyRef::from_der(bytes).ok()?)?).ok()?;
        let sequences = fields.iter().filter(|field| field.tag() == Tag::Sequence);
        let [signature, _issuer, validity, subject, key] = Vec::from_iter(sequences.copied())[..]
        else {
            return None;
        };
        let [start, end] = children(validity).ok()?[..] else {
            return None;
        };
        let tagged = |number| {
            let has_number =
                |it: &&AnyRef| it.tag().is_context_specific() && it.tag().number().0 == number;
            first(*fields.iter().find(has_number)?)
        };
        let extensions = tagged(3).map_or(Ok(Vec::new()), children).ok()?;
        Some(Self {
            // Versions count from 0.
            is_version_3: tagged(0).is_some_and(|version| version.value() == [2]),
            signature: kind(signature)?,
            validity: [time(start)?, time(end)?],
            subject,
            key: key.decode_as().ok()?,
            has_alt_names: (extensions.into_iter()).any(|it| kind(it) == Some(SUBJECT_ALT_NAME)),
        })
    }

    pub fn common_name(&self) -> Option<&'a str> {
        let attributes = children(self.subject).ok()?.into_iter().filter_map(first);
        let name = attributes.rev().find(|&it| kind(it) == Some(COMMON_NAME))?;
        str::from_utf8(children(name).ok()?.get(1)?.value()).ok()
    }

    /// Why rustls cannot check who issued it.
    pub fn form_flaw(&self) -> Option<String> {
        if !self.is_version_3 {
            return Some("is not X.509 version 3".into());
        }
        let broken = BROKEN_SIGNATURES.iter().find(|it| it.0 == self.signature);
        broken.map(|(_, digest)| format!("is signed with {digest}"))
    }

    /// Why rustls cannot check a signature by its key.
    pub fn key_flaw(&self) -> Option<String> {
        if self.key.algorithm.parameters_oid() == Ok(P521) {
            return Some("has a P-521 key".into());
        }
        let bits = self.rsa_bits().filter(|&bits| bits < MIN_RSA_BITS)?;
        Some(format!("has an RSA key of only {bits} bits"))
    }

    pub fn rsa_bits(&self) -> Option<usize> {
        let key = (self.key.algorithm.oid == RSA).then(|| self.key.subject_public_key.raw_bytes());
        let modulus: UintRef = first(AnyRef::from_der(key?).ok()?)?.decode_as().ok()?;
        Some(modulus.as_bytes().len() * 8)
    }
}

pub(super) fn children(parent: AnyRef<'_>) -> der::Result<Vec<AnyRef<'_>>> {
    let mut reader = SliceReader::new(parent.value())?;
    let mut children = Vec::new();
    while !reader.is_finished() {
        children.push(reader.decode()?);
    }
    Ok(children)
}

fn first(parent: AnyRef<'_>) -> Option<AnyRef<'_>> {
    children(parent).ok()?.first().copied()
}

/// The identifier that an algorithm, an attribute or an extension begins with.
fn kind(sequence: AnyRef<'_>) -> Option<ObjectIdentifier> {
    first(sequence)?.decode_as().ok()
}

fn time(field: AnyRef<'_>) -> Option<Duration> {
    let short = field.decode_as().map(|it: UtcTime| it.to_unix_duration());
    let long = |_| {
        field
            .decode_as()
            .map(|it: GeneralizedTime| it.to_unix_duration())
    };
    short.or_else(long).ok()
}
