//! Writes JSON that a strict reader takes, and that loses nothing.
//!
//! | Value | Written as |
//! |---|---|
//! | Bytes that are not UTF-8 | `{"$base64":"..."}`, or as a key `"$base64:..."` |
//! | `NaN` and the infinities | Strings |
//! | A time | A string in RFC 3339 |

use base64::prelude::{BASE64_STANDARD, Engine};
use logchute_event::json::{self, Style};
use logchute_event::pack::{self, MapWriter};
use logchute_event::{Cursor, Time, Token, Value, text};

use super::scalar::{is_utf8, write_string};
use super::time;

const BASE64: &str = "$base64";

/// Appends the MessagePack value in `packed` as JSON.
pub fn write(packed: &[u8], out: &mut Vec<u8>) {
    let mut cursor = Cursor::new(packed);
    match std::iter::from_fn(|| cursor.token()).all(is_plain) {
        true => json::write(packed, Style::Generate, out),
        false => json::write(&made_plain(packed), Style::Generate, out),
    }
}

fn is_plain(token: Token<'_>) -> bool {
    match token {
        Token::Str(bytes) | Token::Bin(bytes) => is_utf8(bytes),
        Token::Float(number) => number.is_finite(),
        Token::Ext(kind, payload) => Time::from_ext(kind, payload).is_none(),
        _ => true,
    }
}

/// `packed` with each value replaced that JSON has no form for.
fn made_plain(packed: &[u8]) -> Vec<u8> {
    let (mut cursor, mut out) = (Cursor::new(packed), Vec::with_capacity(packed.len()));
    // For each open container, whether it is a map and how many tokens it has left.
    let mut open: Vec<(bool, u64)> = Vec::new();
    loop {
        let before = cursor.rest();
        let Some(token) = cursor.token() else {
            return out;
        };
        while open.pop_if(|(_, left)| *left == 0).is_some() {}
        let is_key = open.last_mut().is_some_and(|(is_map, left)| {
            *left -= 1;
            *is_map && *left % 2 == 1
        });
        match token {
            Token::Array(length) => open.push((false, length.into())),
            Token::Map(length) => open.push((true, 2 * u64::from(length))),
            _ => {}
        }
        match token {
            Token::Str(bytes) | Token::Bin(bytes) if !is_plain(token) => {
                let encoded = BASE64_STANDARD.encode(bytes);
                match is_key {
                    true => pack::str(&mut out, format!("{BASE64}:{encoded}")),
                    false => MapWriter::new(&mut out).field(BASE64, Value::Str(encoded.as_bytes())),
                }
            }
            Token::Float(number) if !is_plain(token) => {
                write_string(&mut out, |out| text::float(number, out));
            }
            Token::Ext(kind, payload) if let Some(time) = Time::from_ext(kind, payload) => {
                pack::str(&mut out, time::text(time));
            }
            _ => out.extend_from_slice(&before[..before.len() - cursor.rest().len()]),
        }
    }
}
