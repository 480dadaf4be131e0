//! MessagePack to JSON, byte for byte as Fluentd writes it.

use super::{escape, transcode};
use crate::walk::{Visit, walk};
use crate::{Value, text};

/// Which of Fluentd's two encoders to follow. They differ in floats only.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// `JSON.generate`, behind the `out_file` format: `1.0e+15` and `-0.0`.
    Generate,
    /// Oj, behind the `json` format: `1000000000000000.0` and `0.0`.
    Oj,
}

/// Appends the MessagePack value in `packed` as JSON.
///
/// No record is refused: invalid UTF-8 stays as it came, `NaN` and `Infinity` are written bare,
/// and a key that is no string is written as its text.
pub fn write(packed: &[u8], style: Style, out: &mut Vec<u8>) {
    if !transcode::try_write(packed, style, out) {
        write_any(Value::read(packed).unwrap_or(Value::Nil), style, out);
    }
}

/// The general path, which handles every value.
pub(super) fn write_any(value: Value<'_>, style: Style, out: &mut Vec<u8>) {
    let mut scratch = Vec::new();
    walk(value, |visit| match visit {
        Visit::Scalar(Value::Nil) => out.extend_from_slice(b"null"),
        Visit::Scalar(Value::Float(number)) => float(number, style, out),
        Visit::Scalar(scalar) if is_bare(scalar) => text::to_s(scalar, out),
        Visit::Scalar(scalar) => escape::string(text::as_text(scalar, &mut scratch), out),
        Visit::Key(key) => {
            escape::string(text::as_text(key, &mut scratch), out);
            out.push(b':');
        }
        Visit::Between => out.push(b','),
        Visit::Array(_) => out.push(b'['),
        Visit::ArrayEnd => out.push(b']'),
        Visit::Map(_) => out.push(b'{'),
        Visit::MapEnd => out.push(b'}'),
    });
}

fn is_bare(scalar: Value<'_>) -> bool {
    matches!(scalar, Value::Bool(_) | Value::Uint(_) | Value::Int(_))
        || scalar.as_event_time().is_some()
}

pub(super) fn float(number: f64, style: Style, out: &mut Vec<u8>) {
    let whole = number as i64;
    if style == Style::Oj && whole as f64 == number && whole != i64::MAX {
        text::integer(whole, out);
        out.extend_from_slice(b".0");
    } else {
        text::float(number, out);
    }
}
