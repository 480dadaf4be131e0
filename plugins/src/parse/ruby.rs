//! Ruby's lenient ways to read a number and to split a string.

use std::ops::Range;

use logchute_event::{Time, Value, text};

/// `String#to_i`: the integer that a text begins with, or 0. None if 64 bits cannot hold it.
pub(crate) fn to_i(text: &[u8]) -> Option<Value<'static>> {
    let mut rest = text.trim_ascii_start();
    let is_negative = sign(&mut rest) == Some(b'-');
    let mut digits = digits(&mut rest).iter().filter(|&&digit| digit != b'_');
    let size = digits.try_fold(0u64, |sum, digit| {
        sum.checked_mul(10)?.checked_add((digit - b'0').into())
    })?;
    match is_negative {
        true => 0i64.checked_sub_unsigned(size).map(Value::from),
        false => Some(Value::Uint(size)),
    }
}

/// `String#to_f`: the number that a text begins with, or 0.
fn text_to_f(text: &[u8]) -> f64 {
    let start = text.trim_ascii_start();
    let mut rest = start;
    sign(&mut rest);
    digits(&mut rest);
    for (leaders, is_signed) in [(&b"."[..], false), (b"eE", true)] {
        let mut after = rest;
        if after.split_off_first().is_some_and(|c| leaders.contains(c)) {
            if is_signed {
                sign(&mut after);
            }
            if !digits(&mut after).is_empty() {
                rest = after;
            }
        }
    }
    let number = String::from_utf8_lossy(&start[..start.len() - rest.len()]);
    number.replace('_', "").parse().unwrap_or(0.0)
}

/// `to_f`, for the kinds of value that have it.
pub(crate) fn to_f(value: Value<'_>) -> Option<f64> {
    match value {
        Value::Nil => Some(0.0),
        Value::Uint(number) => Some(number as f64),
        Value::Int(number) => Some(number as f64),
        Value::Float(number) => Some(number),
        Value::Str(text) | Value::Bin(text) => Some(text_to_f(text)),
        Value::Ext(kind, payload) => {
            Time::from_ext(kind, payload).map(|t| t.seconds as f64 + f64::from(t.nanos) / 1e9)
        }
        Value::Bool(_) | Value::Array(_) | Value::Map(_) => None,
    }
}

/// `to_i` of a value or else of its text. None if 64 bits cannot hold it.
pub(crate) fn value_to_i(value: Value<'_>) -> Option<Value<'static>> {
    match value {
        Value::Float(number) if number.is_finite() => {
            (number.abs() < i64::MAX as f64).then(|| Value::from(number as i64))
        }
        other => to_i(text::as_text(other, &mut Vec::new())),
    }
}

/// Whether a text is a number in full, with a point but no exponent. Ruby reads any text as one.
pub(crate) fn is_decimal(text: &[u8]) -> bool {
    let mut rest = text.trim_ascii();
    sign(&mut rest);
    let has_digits = !digits(&mut rest).is_empty();
    rest = rest.strip_prefix(b".").unwrap_or(rest);
    digits(&mut rest);
    has_digits && rest.is_empty()
}

fn sign(rest: &mut &[u8]) -> Option<u8> {
    rest.first().filter(|sign| b"+-".contains(sign))?;
    rest.split_off_first().copied()
}

/// Takes digits, with single underscores between them.
fn digits<'a>(rest: &mut &'a [u8]) -> &'a [u8] {
    let mut len = 0;
    loop {
        len += match rest[len..] {
            [b'0'..=b'9', ..] => 1,
            [b'_', b'0'..=b'9', ..] if len > 0 => 2,
            _ => return rest.split_off(..len).unwrap_or_default(),
        };
    }
}

/// `String#split`, into at most `limit` parts, except that empty parts at the end are kept.
/// A single space stands for any run of white space, and nothing for the gap between characters.
pub(crate) fn split<'a>(
    text: &'a str,
    delimiter: &'a str,
    limit: usize,
) -> impl Iterator<Item = Range<usize>> + Clone + 'a {
    let is_space = |c: char| matches!(c, '\0' | '\t'..='\r' | ' ');
    let after_space = move |at: usize| text.len() - text[at..].trim_start_matches(is_space).len();
    let next_gap = move |at: usize| match delimiter {
        " " => text[at..]
            .find(is_space)
            .map(|n| at + n..after_space(at + n)),
        "" => text[at..]
            .char_indices()
            .nth(1)
            .map(|(n, _)| at + n..at + n),
        _ => text[at..]
            .find(delimiter)
            .map(|n| at + n..at + n + delimiter.len()),
    };
    let first = if delimiter == " " { after_space(0) } else { 0 };
    let mut next = Some(first).filter(|_| !text.is_empty());
    (1..=limit).map_while(move |number| {
        let start = next?;
        let gap = next_gap(start).filter(|_| number < limit);
        next = gap.as_ref().map(|gap| gap.end);
        Some(start..gap.map_or(text.len(), |gap| gap.start))
    })
}

/// `String#chomp`: without one LF, CR or both at the end.
pub(crate) fn chomp(text: &[u8]) -> &[u8] {
    let text = text.strip_suffix(b"\n").unwrap_or(text);
    text.strip_suffix(b"\r").unwrap_or(text)
}
