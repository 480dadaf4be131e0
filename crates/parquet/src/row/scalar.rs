//! Converts a value that plainly is of a scalar type.

use logchute_core::column::ColumnType;
use logchute_event::{Time, Value, pack, text};

use super::time::{self, TimeRules};
use super::{json, number};

/// Begins a string whose length is in the next four bytes.
const STR_32: u8 = 0xdb;

/// Appends `value` as a `kind`. If it is none, this is false, and what was appended is of no use.
#[inline]
pub(crate) fn convert(
    value: Value<'_>,
    kind: &ColumnType,
    times: &TimeRules,
    out: &mut Vec<u8>,
) -> bool {
    let integer = |bits: u32| {
        let fits = |number: &i64| matches!(number >> (bits - 1), 0 | -1);
        number::integer(value).filter(fits).map(Value::from)
    };
    let converted = match *kind {
        ColumnType::String => return string(value, out),
        ColumnType::Varchar(most) => return short_string(value, most.into(), out),
        ColumnType::Char(most) => return short_string(value, most.into(), out),
        ColumnType::Timestamp => {
            let time = times.timestamp(value);
            return time.map(|time| pack::timestamp(out, time)).is_some();
        }
        ColumnType::Decimal { precision, scale } => {
            let digits = number::decimal(value, precision, scale).map(i128::to_be_bytes);
            return digits.map(|it| pack::value(out, Value::Bin(&it))).is_some();
        }
        ColumnType::Boolean => boolean(value).map(Value::Bool),
        ColumnType::TinyInt => integer(8),
        ColumnType::SmallInt => integer(16),
        ColumnType::Int => integer(32),
        ColumnType::BigInt => integer(64),
        ColumnType::Float => number::float(value, |it| f64::from(it as f32)).map(Value::Float),
        ColumnType::Double => number::float(value, |it| it).map(Value::Float),
        ColumnType::Binary => value.as_bytes().map(Value::Bin),
        ColumnType::Date => time::days(value).map(Value::from),
        ColumnType::Array(_) | ColumnType::Map(..) | ColumnType::Struct(_) => None,
    };
    converted.map(|it| pack::value(out, it)).is_some()
}

/// Appends what a column gets for a value that does not fit it. That is nil, except that a string
/// with a few bad bytes is still worth searching.
pub(super) fn write_stand_in(value: Value<'_>, kind: &ColumnType, out: &mut Vec<u8>) {
    match value.as_bytes().filter(|_| *kind == ColumnType::String) {
        Some(bytes) => pack::str(out, &*String::from_utf8_lossy(bytes)),
        None => pack::value(out, Value::Nil),
    }
}

/// Appends the string that `write` appends.
pub(super) fn write_string(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.extend([STR_32, 0, 0, 0, 0]);
    let start = out.len();
    write(out);
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
}

#[inline]
pub(super) fn is_utf8(bytes: &[u8]) -> bool {
    bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok()
}

fn boolean(value: Value<'_>) -> Option<bool> {
    if let Value::Bool(flag) = value {
        return Some(flag);
    }
    let word = value.as_bytes()?.trim_ascii();
    let is_true = word.eq_ignore_ascii_case(b"true");
    (is_true || word.eq_ignore_ascii_case(b"false")).then_some(is_true)
}

#[inline]
fn string(value: Value<'_>, out: &mut Vec<u8>) -> bool {
    match value {
        Value::Str(bytes) | Value::Bin(bytes) if !is_utf8(bytes) => return false,
        Value::Str(bytes) | Value::Bin(bytes) => pack::str(out, bytes),
        Value::Array(array) => write_string(out, |out| json::write(array.bytes(), out)),
        Value::Map(map) => write_string(out, |out| json::write(map.bytes(), out)),
        Value::Ext(kind, payload) if let Some(time) = Time::from_ext(kind, payload) => {
            pack::str(out, time::text(time));
        }
        other => write_string(out, |out| text::to_s(other, out)),
    }
    true
}

fn short_string(value: Value<'_>, most_chars: usize, out: &mut Vec<u8>) -> bool {
    let start = out.len();
    string(value, out)
        && Value::read(&out[start..])
            .and_then(Value::as_str)
            .is_some_and(|text| text.chars().nth(most_chars).is_none())
}
