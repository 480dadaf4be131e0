//! Values as text, the way Ruby 3.4 prints them inside Fluentd.

use std::io::Write;

use crate::time::EVENT_TIME;
use crate::walk::{Visit, walk};
use crate::{Cursor, Record, Time, Token, Value, Zone};

/// A key may be a container with such keys of its own. Each level recurses, so the depth is bounded.
const MAX_KEY_DEPTH: usize = 8;

/// Appends Ruby's `to_s`: nothing for nil, the bytes of a string, and [`inspect`] for a container.
pub fn to_s(value: Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::Nil => {}
        Value::Bool(flag) => out.extend_from_slice(if flag { b"true" } else { b"false" }),
        Value::Uint(number) => integer(number, out),
        Value::Int(number) => integer(number, out),
        Value::Float(number) => float(number, out),
        Value::Str(bytes) | Value::Bin(bytes) => out.extend_from_slice(bytes),
        Value::Ext(kind, payload) => extension(kind, payload, out),
        Value::Array(_) | Value::Map(_) => inspect(value, out),
    }
}

/// Ruby's `to_s`, borrowed from the value if it is a string and else written to `scratch`.
pub fn as_text<'a>(value: Value<'a>, scratch: &'a mut Vec<u8>) -> &'a [u8] {
    value.as_bytes().unwrap_or_else(|| {
        scratch.clear();
        to_s(value, scratch);
        scratch
    })
}

/// Whether `text` holds an ASCII control character or one of two other bytes.
pub fn has_control_or(text: &[u8], [first, second]: [u8; 2]) -> bool {
    // With no early exit the compiler uses vectors.
    let is_wanted = |byte: u8| byte.is_ascii_control() | (byte == first) | (byte == second);
    text.iter()
        .fold(false, |found, &byte| found | is_wanted(byte))
}

/// How many values and control characters a record holds. Each may take one byte there and six
/// as text. Tabs and line ends take two, and are not counted.
pub fn values_and_controls(record: Record<'_>) -> usize {
    let is_control = |byte: &&u8| **byte < b' ' && !matches!(**byte, b'\t' | b'\n' | b'\r');
    let mut cursor = Cursor::new(record.bytes());
    let count = |token| match token {
        Token::Str(bytes) | Token::Bin(bytes) => 1 + bytes.iter().filter(is_control).count(),
        _ => 1,
    };
    std::iter::from_fn(|| cursor.token()).map(count).sum()
}

/// Appends an integer in decimal.
pub fn integer(number: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// Appends Ruby's `Float#to_s`.
pub fn float(number: f64, out: &mut Vec<u8>) {
    let size = number.abs();
    if number.is_nan() {
        return out.extend_from_slice(b"NaN");
    }
    if number.is_sign_negative() {
        out.push(b'-');
    }
    let is_short = size == 0.0 || (1e-4..1e15).contains(&size);
    if size.is_infinite() {
        out.extend_from_slice(b"Infinity");
    } else if is_short || (size > 1.0 && size.fract() != 0.0) {
        out.extend_from_slice(zmij::Buffer::new().format_finite(size).as_bytes());
    } else {
        let text = format!("{size:e}");
        let (digits, exponent) = text.split_once('e').unwrap_or_default();
        let point = if digits.len() == 1 { ".0" } else { "" };
        let exponent: i32 = exponent.parse().unwrap_or_default();
        let _ = write!(out, "{digits}{point}e{exponent:+03}");
    }
}

/// An EventTime prints as its seconds. Fluentd knows no other extension, so these are ours: a
/// timestamp in ISO 8601, and anything else as `ext:TYPE:HEX`.
fn extension(kind: i8, payload: &[u8], out: &mut Vec<u8>) {
    match Time::from_ext(kind, payload) {
        Some(time) if kind == EVENT_TIME => integer(time.seconds, out),
        Some(time) => Zone::utc().at(time).strftime("%FT%T.%NZ", out),
        None => {
            let _ = write!(out, "ext:{kind}:");
            let _ = payload.iter().try_for_each(|b| write!(out, "{b:02x}"));
        }
    }
}

/// Appends Ruby's `inspect`, which under Fluentd's binary default encoding is all ASCII.
pub fn inspect(value: Value<'_>, out: &mut Vec<u8>) {
    inspect_within(value, MAX_KEY_DEPTH, out);
}

fn inspect_within(value: Value<'_>, key_depth: usize, out: &mut Vec<u8>) {
    let Some(key_depth) = key_depth.checked_sub(1) else {
        return inspect_key_flat(value, out);
    };
    walk(value, |visit| match visit {
        Visit::Scalar(scalar) => inspect_scalar(scalar, out),
        Visit::Key(key) => {
            inspect_within(key, key_depth, out);
            out.extend_from_slice(b" => ");
        }
        Visit::Between => out.extend_from_slice(b", "),
        Visit::Array(_) => out.push(b'['),
        Visit::ArrayEnd => out.push(b']'),
        Visit::Map(_) => out.push(b'{'),
        Visit::MapEnd => out.push(b'}'),
    });
}

/// Prints a container as its encoding, which loses nothing and needs no further call.
fn inspect_key_flat(key: Value<'_>, out: &mut Vec<u8>) {
    match key {
        Value::Array(array) => inspect_scalar(Value::Bin(array.bytes()), out),
        Value::Map(record) => inspect_scalar(Value::Bin(record.bytes()), out),
        scalar => inspect_scalar(scalar, out),
    }
}

fn inspect_scalar(value: Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::Nil => out.extend_from_slice(b"nil"),
        Value::Str(bytes) => inspect_string(bytes, true, out),
        Value::Bin(bytes) => inspect_string(bytes, false, out),
        _ if let Some(time) = value.as_event_time() => {
            Zone::local().at(time).strftime("%F %T.%N %z", out);
        }
        other => to_s(other, out),
    }
}

fn inspect_string(bytes: &[u8], is_unicode: bool, out: &mut Vec<u8>) {
    let as_hex = |bytes: &[u8], out: &mut Vec<u8>| {
        let _ = bytes.iter().try_for_each(|b| write!(out, "\\x{b:02X}"));
    };
    out.push(b'"');
    for chunk in bytes.utf8_chunks() {
        let mut characters = chunk.valid().chars().peekable();
        while let Some(character) = characters.next() {
            let interpolates = matches!(characters.peek(), Some('{' | '$' | '@'));
            match character {
                '"' | '\\' => out.extend([b'\\', character as u8]),
                '#' if interpolates => out.extend(b"\\#"),
                ' '..='~' => out.push(character as u8),
                '\x07'..='\r' => out.extend([b'\\', b"abtnvfr"[character as usize - 7]]),
                '\x1b' => out.extend(b"\\e"),
                _ if !is_unicode => {
                    as_hex(character.encode_utf8(&mut [0; 4]).as_bytes(), out);
                }
                ..='\u{ffff}' => drop(write!(out, "\\u{:04X}", u32::from(character))),
                _ => drop(write!(out, "\\u{{{:X}}}", u32::from(character))),
            }
        }
        as_hex(chunk.invalid(), out);
    }
    out.push(b'"');
}
