//! What is called on a constant: `ENV`, `JSON`, `Base64`, the digests and the like.

use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE, URL_SAFE_NO_PAD};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use hmac::{KeyInit, Mac, SimpleHmac};
use logchute_event::json::{self, JsonError};
use logchute_event::{Time, Value};
use logchute_regexp::Flags;
use sha2::Digest;

use super::{Called, compile_regexp, format, is_a, numerals, table, time};
use crate::budget::Budget;
use crate::error::{Exception, Raises, error, raise};
use crate::eval::Run;
use crate::object::{MAX_JSON_DEPTH, Map, Moment, Object, Text};

/// `encode64` ends a line after so many bytes of its input.
const BASE64_LINE_BYTES: usize = 45;

const LENIENT: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::RequireNone),
);

pub(crate) fn function<'a>(
    run: &mut Run<'a, '_>,
    name: &str,
    arguments: &[Object<'a>],
) -> Raises<Object<'a>> {
    let budget = &run.budget;
    Ok(match (name, arguments) {
        ("use_nil", _) => return Err(Exception::UseNil),
        ("use_default", _) => return Err(Exception::UseDefault),
        ("Socket.gethostname", _) => {
            let name = crate::hostname()
                .map_err(|cause| error(format!("cannot learn the host name: {cause}")))?;
            Text::owned(name.into_vec()).into()
        }
        ("ENV.[]", [name]) => variable(name.text()?).into(),
        ("ENV.key?" | "ENV.has_key?" | "ENV.include?", [name]) => {
            variable(name.text()?).is_some().into()
        }
        ("ENV.fetch", [name, default @ ..]) => match variable(name.text()?)
            .map(Object::Str)
            .or(default.first().cloned())
        {
            Some(value) => value,
            None if run.scope.has_event => return raise("`ENV.fetch` finds no such variable"),
            None => {
                return raise(format!(
                    "the environment variable {} is not set",
                    name.text()?.escape_ascii()
                ));
            }
        },
        ("Time.now" | "Time.new", _) => Moment::local(Time::now()).into(),
        ("Time.at", _) => time::at(arguments)?.into(),
        ("Time.parse" | "Time.iso8601", [text]) => time::parse(text.text()?, None)?.into(),
        ("Time.strptime", [text, format]) => {
            time::parse(text.text()?, Some(format.text()?))?.into()
        }
        ("JSON.parse", [text]) => parse_json(text.text()?, budget)?,
        ("JSON.generate" | "JSON.dump", [value]) => value.to_json(budget)?.into(),
        ("Integer", [value, radix @ ..]) => {
            numerals::to_integer(value, radix.first().map(numerals::radix).transpose()?)?
        }
        ("Float", [value]) => numerals::to_float(value)?.into(),
        ("String", [value]) => value.to_s(budget)?.into(),
        (
            "Array",
            [
                value @ (Object::Nil
                | Object::Array(_)
                | Object::Hash(_)
                | Object::Range(_)
                | Object::Match(_)),
            ],
        ) => super::call(run, value, "to_a", &[])?,
        ("Array", _) => arguments.to_vec().into(),
        ("format", [format, values @ ..]) => format::format(format.text()?, values, budget)?,
        ("Regexp.new", [regexp @ Object::Regexp(_)]) => regexp.clone(),
        ("Regexp.new", [source]) => {
            Object::Regexp(compile_regexp(source.text()?, Flags::default())?)
        }
        ("SecureRandom.hex", _) => hex(&random(
            arguments.first().map_or(Ok(16), Object::count)?,
            budget,
        )?)
        .into(),
        ("SecureRandom.uuid", _) => {
            let mut bytes = random(16, budget)?;
            // The version and the variant.
            (bytes[6], bytes[8]) = (bytes[6] & 0x0F | 0x40, bytes[8] & 0x3F | 0x80);
            [0..4, 4..6, 6..8, 8..10, 10..16]
                .map(|it| hex(&bytes[it]))
                .join("-")
                .into()
        }
        ("OpenSSL::Digest.new", [kind]) => Object::Class(digest_class(kind)?),
        (_, [kind, data]) if name.starts_with("OpenSSL::") => {
            digest(digest_class(kind)?, name, None, data.text()?)
        }
        (_, [kind, key, data]) => {
            digest(digest_class(kind)?, name, Some(key.text()?), data.text()?)
        }
        (_, [value]) if name.starts_with("URI.encode") => {
            recode(name, &value.to_s(budget)?, &[], budget)?
        }
        (_, [text, options @ ..]) => recode(name, text.text()?, options, budget)?,
        (_, []) => return raise(format!("`{name}` needs an argument")),
    })
}

pub(super) fn of_class<'a>(
    class: &'static str,
    name: &str,
    arguments: &[Object<'a>],
) -> Called<'a> {
    let is_digest = class.starts_with("Digest::");
    Ok(Some(match (name, arguments) {
        ("===", [value]) => is_a(value, class).into(),
        ("name", []) => class.into(),
        ("new", []) if is_digest => Object::Class(class),
        ("hexdigest" | "digest" | "base64digest", [data]) if is_digest => {
            digest(class, name, None, data.text()?)
        }
        _ => return Ok(None),
    }))
}

fn variable<'a>(name: &[u8]) -> Option<Text<'a>> {
    let value = std::env::var_os(OsStr::from_bytes(name)).map(|it| Text::owned(it.into_vec()));
    // Fluentd sets this for each of its workers, and logchute is one.
    value.or((name == b"SERVERENGINE_WORKER_ID").then(|| Text::borrowed(b"0")))
}

fn random(len: usize, budget: &Budget) -> Raises<Vec<u8>> {
    budget.bytes(len.saturating_mul(3))?;
    let mut bytes = vec![0; len];
    getrandom::fill(&mut bytes)
        .map_err(|cause| error(format!("cannot get random bytes: {cause}")))?;
    Ok(bytes)
}

fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|it| [it >> 4, it & 0xF]);
    digits
        .filter_map(|it| char::from_digit(it.into(), 16))
        .collect()
}

pub(super) fn digest_named(name: &[u8]) -> Raises<&'static str> {
    let class = format!(
        "Digest::{}",
        String::from_utf8_lossy(name)
            .to_uppercase()
            .replace('-', "")
    );
    table::class(&class)
        .ok_or_else(|| error("the digests are MD5, SHA1, SHA256, SHA384 and SHA512"))
}

fn digest_class(kind: &Object<'_>) -> Raises<&'static str> {
    match kind {
        Object::Class(class) if class.starts_with("Digest::") => Ok(class),
        name => digest_named(name.text()?),
    }
}

/// A digest, or with a key an HMAC, in the form that the name of the method asks for.
fn digest<'a>(class: &str, method: &str, key: Option<&Text<'_>>, data: &[u8]) -> Object<'a> {
    fn sum<D: Digest + hmac::digest::common::BlockSizeUser>(
        key: Option<&Text<'_>>,
        data: &[u8],
    ) -> Vec<u8> {
        let Some(key) = key else {
            return D::digest(data).to_vec();
        };
        let mac = SimpleHmac::<D>::new_from_slice(key).expect("an HMAC takes a key of any length");
        mac.chain_update(data).finalize().into_bytes().to_vec()
    }
    let bytes = match class {
        "Digest::MD5" => sum::<md5::Md5>(key, data),
        "Digest::SHA1" => sum::<sha1::Sha1>(key, data),
        "Digest::SHA256" => sum::<sha2::Sha256>(key, data),
        "Digest::SHA384" => sum::<sha2::Sha384>(key, data),
        _ => sum::<sha2::Sha512>(key, data),
    };
    match () {
        () if method.ends_with("hexdigest") => hex(&bytes).into(),
        () if method.ends_with("base64digest") => STANDARD.encode(bytes).into(),
        () => Text::owned(bytes).labelled(true).into(),
    }
}

/// Base64 and the encoding of forms, in either direction.
fn recode<'a>(
    name: &str,
    text: &Text<'a>,
    options: &[Object<'a>],
    budget: &Budget,
) -> Raises<Object<'a>> {
    budget.bytes(3 * text.len())?;
    let padding = match options {
        [Object::Hash(options)] => {
            options.get(&Object::Symbol(Text::borrowed(b"padding")), budget)?
        }
        [other] => return Err(other.is_not("`padding: false`")),
        _ => None,
    };
    let decoded = match name {
        "Base64.strict_encode64" => return Ok(STANDARD.encode(&**text).into()),
        "Base64.urlsafe_encode64" if padding.is_some_and(|it| !it.is_true()) => {
            return Ok(URL_SAFE_NO_PAD.encode(&**text).into());
        }
        "Base64.urlsafe_encode64" => return Ok(URL_SAFE.encode(&**text).into()),
        "Base64.encode64" => {
            return Ok(text
                .chunks(BASE64_LINE_BYTES)
                .map(|it| STANDARD.encode(it) + "\n")
                .collect::<String>()
                .into());
        }
        "Base64.strict_decode64" => STANDARD.decode(&**text),
        "Base64.urlsafe_decode64" => {
            let mut digits: Vec<u8> = text
                .iter()
                .map(|&it| match it {
                    b'-' => b'+',
                    b'_' => b'/',
                    _ => it,
                })
                .collect();
            if !digits.ends_with(b"=") {
                digits.resize(digits.len().next_multiple_of(4), b'=');
            }
            STANDARD.decode(digits)
        }
        "Base64.decode64" => LENIENT.decode(base64_digits(text)),
        "CGI.escape" => return Ok(form_encoded(text, b"-._~").into()),
        "URI.encode_www_form_component" => return Ok(form_encoded(text, b"*-._").into()),
        _ => return form_decoded(text, name != "CGI.unescape").map(Object::Str),
    };
    let bytes = decoded
        .map_err(|_| error("a String is not Base64; `Base64.decode64` skips what is not"))?;
    Ok(Text::owned(bytes).labelled(true).into())
}

/// What `decode64` reads: it skips other characters, and stops at a padding.
fn base64_digits(text: &[u8]) -> Vec<u8> {
    let mut digits = Vec::with_capacity(text.len());
    for &byte in text {
        match byte {
            b'=' if digits.len() % 4 >= 2 => break,
            _ if byte.is_ascii_alphanumeric() || b"+/".contains(&byte) => digits.push(byte),
            _ => {}
        }
    }
    digits.truncate(digits.len() - usize::from(digits.len() % 4 == 1));
    digits
}

fn form_encoded(text: &[u8], kept: &[u8]) -> String {
    let mut out = String::with_capacity(text.len());
    for &byte in text {
        match byte {
            b' ' => out.push('+'),
            _ if byte.is_ascii_alphanumeric() || kept.contains(&byte) => out.push(byte.into()),
            _ => out += &format!("%{byte:02X}"),
        }
    }
    out
}

fn form_decoded<'a>(mut rest: &[u8], is_strict: bool) -> Raises<Text<'a>> {
    let mut out = Vec::with_capacity(rest.len());
    while let Some(&byte) = rest.split_off_first() {
        let digit = |at: usize| char::from(*rest.get(at)?).to_digit(16);
        out.push(match (byte, digit(0).zip(digit(1))) {
            (b'%', Some((high, low))) => {
                rest = &rest[2..];
                (high << 4 | low) as u8
            }
            (b'%', None) if is_strict => {
                return raise(
                    "a String has a % without two hex digits; `CGI.unescape` lets that be",
                );
            }
            (b'+', _) => b' ',
            _ => byte,
        });
    }
    Ok(Text::owned(out))
}

fn parse_json<'a>(text: &[u8], budget: &Budget) -> Raises<Object<'a>> {
    let mut packed = Vec::with_capacity(text.len());
    json::to_msgpack(text, MAX_JSON_DEPTH, &mut packed)
        .map_err(|cause: JsonError| error(format!("`JSON.parse`: {cause}")))?;
    // That reader takes more than Ruby's does.
    let (mut bytes, mut is_in_string) = (text.iter(), false);
    while let Some(byte) = bytes.next() {
        match (byte, is_in_string) {
            (b'"', _) => is_in_string = !is_in_string,
            (b'\\', true) => drop(bytes.next()),
            (..b' ', true) | (b'N' | b'I', false) => {
                return raise("`JSON.parse`: JSON has no NaN, Infinity or bare control character");
            }
            _ => {}
        }
    }
    owned(Value::read(&packed).unwrap_or(Value::Nil), budget)
}

/// A copy that borrows nothing.
fn owned<'a>(value: Value<'_>, budget: &Budget) -> Raises<Object<'a>> {
    budget.items(1)?;
    Ok(match value {
        Value::Bool(flag) => flag.into(),
        Value::Uint(number) => Object::integer(number.into())?,
        Value::Int(number) => number.into(),
        Value::Float(number) => number.into(),
        Value::Str(text) | Value::Bin(text) => {
            Text::borrowed(b"").like(text.to_vec(), budget)?.into()
        }
        Value::Array(array) => array
            .items()
            .map(|it| owned(it, budget))
            .collect::<Raises<Vec<_>>>()?
            .into(),
        Value::Map(record) => {
            let pairs = record
                .entries()
                .map(|(key, value)| Ok((owned(key, budget)?, owned(value, budget)?)));
            Object::Hash(Map::of(pairs.collect::<Raises<Vec<_>>>()?, budget)?)
        }
        Value::Nil | Value::Ext(..) => Object::Nil,
    })
}
