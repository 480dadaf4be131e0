//! The methods about a string's bytes. The only encodings are UTF-8 and binary.

use super::Called;
use crate::budget::Budget;
use crate::error::{Raises, raise};
use crate::object::{Object, Text};

const REPLACEMENT: &[u8] = "\u{FFFD}".as_bytes();

pub(super) fn is_binary(name: &[u8]) -> Raises<bool> {
    match &name.to_ascii_uppercase()[..] {
        b"UTF-8" => Ok(false),
        b"BINARY" | b"ASCII-8BIT" => Ok(true),
        _ => raise(
            "the encodings are UTF-8 and BINARY; convert from another with record_modifier's `char_encoding`",
        ),
    }
}

pub(super) fn check_target(name: &[u8]) -> Raises<()> {
    match is_binary(name)? {
        true => raise("`encode` gives only UTF-8; `.b` gives the bytes"),
        false => Ok(()),
    }
}

pub(super) fn call<'a>(
    budget: &Budget,
    this: &Text<'a>,
    name: &str,
    arguments: &[Object<'a>],
) -> Called<'a> {
    Ok(Some(match (name, arguments) {
        ("bytesize", []) => this.len().into(),
        ("ascii_only?", []) => this.is_ascii().into(),
        ("valid_encoding?", []) => this.is_valid().into(),
        ("b", []) => this.clone().labelled(true).into(),
        ("force_encoding", [name]) => this.clone().labelled(is_binary(name.text()?)?).into(),
        ("scrub", _) if this.is_valid() => this.clone().into(),
        ("scrub", [] | [Object::Nil]) => scrubbed(this, REPLACEMENT, budget)?.into(),
        ("scrub", [replacement]) => {
            scrubbed(this, replacement.text()?.utf8()?.as_bytes(), budget)?.into()
        }
        ("encode", [target, rest @ ..]) => {
            check_target(target.text()?)?;
            encoded(this, rest, budget)?.into()
        }
        _ => return Ok(None),
    }))
}

fn scrubbed<'a>(this: &Text<'a>, replacement: &[u8], budget: &Budget) -> Raises<Text<'a>> {
    let mut bytes = Vec::with_capacity(this.len());
    for chunk in this.utf8_chunks() {
        bytes.extend(chunk.valid().bytes());
        if !chunk.invalid().is_empty() {
            budget.bytes(replacement.len())?;
            bytes.extend(replacement);
        }
    }
    this.like(bytes, budget)
}

/// `arguments` may have the encoding to convert from, and then the options.
fn encoded<'a>(this: &Text<'a>, arguments: &[Object<'a>], budget: &Budget) -> Raises<Text<'a>> {
    let option = |name: &'static str| match arguments.last() {
        Some(Object::Hash(options)) => {
            options.get(&Object::Symbol(Text::borrowed(name.as_bytes())), budget)
        }
        _ => Ok(None),
    };
    let from_binary = match arguments.first() {
        Some(Object::Hash(_)) | None => this.is_binary,
        Some(name) => is_binary(name.text()?)?,
    };
    let (text, replacement) = (this.clone().labelled(false), option("replace")?);
    let replacement = match &replacement {
        Some(given) => given.text()?.utf8()?.as_bytes(),
        None => REPLACEMENT,
    };
    match from_binary {
        _ if text.is_ascii() => Ok(text),
        false if option("invalid")?.is_some() => scrubbed(&text, replacement, budget),
        false => Ok(text),
        true if option("undef")?.is_some() => {
            let pieces = || {
                text.chunks(1)
                    .map(|byte| if byte.is_ascii() { byte } else { replacement })
            };
            budget.bytes(pieces().map(<[u8]>::len).sum())?;
            Ok(Text::owned(pieces().flatten().copied().collect()))
        }
        true => raise(
            "binary data cannot be converted; if it is UTF-8, call `.force_encoding('UTF-8')`",
        ),
    }
}
