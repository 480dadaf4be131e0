//! Numbers in text: as much as is there, for `to_i` and `to_f`, or all of it, for `Integer()`.

use num_bigint::BigInt;

use crate::error::{Raises, error, raise};
use crate::object::{MAX_INTEGER_BITS, Object, integer_too_large};

pub(super) fn is_space(byte: u8) -> bool {
    matches!(byte, b'\t'..=b'\r' | b' ')
}

fn after_space(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|it| is_space(**it)).count()..]
}

/// Takes a sign, and tells whether it is a minus.
fn sign(rest: &mut &[u8]) -> bool {
    let sign = rest.first().copied().filter(|it| b"+-".contains(it));
    *rest = &rest[usize::from(sign.is_some())..];
    sign == Some(b'-')
}

/// Takes digits, with single underscores between them.
fn digits<'t>(rest: &mut &'t [u8], radix: u32) -> &'t [u8] {
    let (is_digit, mut len) = (|byte: u8| char::from(byte).is_digit(radix), 0);
    loop {
        len += match rest[len..] {
            [digit, ..] if is_digit(digit) => 1,
            [b'_', digit, ..] if len > 0 && is_digit(digit) => 2,
            _ => return rest.split_off(..len).unwrap_or_default(),
        };
    }
}

pub(super) fn radix(value: &Object<'_>) -> Raises<u32> {
    match value.int()? {
        radix @ 2..=36 => Ok(radix as u32),
        _ => raise("a radix is from 2 to 36"),
    }
}

/// The integer that a text begins with, or 0, and whether that is all of the text. Without a
/// radix, a prefix such as `0x` gives it.
pub(super) fn integer<'a>(text: &[u8], radix: Option<u32>) -> Raises<(Object<'a>, bool)> {
    let mut rest = after_space(text);
    let is_negative = sign(&mut rest);
    let named = match rest {
        [b'0', letter, ..] => b"bodx"
            .iter()
            .position(|it| it.eq_ignore_ascii_case(letter))
            .map(|at| [2, 8, 10, 16][at]),
        _ => None,
    };
    let radix = radix
        .or(named)
        .unwrap_or(if rest.starts_with(b"0") { 8 } else { 10 });
    if named == Some(radix) {
        rest = &rest[2..];
    }
    let digits = digits(&mut rest, radix);
    let is_whole = !digits.is_empty() && after_space(rest).is_empty();
    let mut values = digits
        .iter()
        .filter_map(|&it| char::from(it).to_digit(radix))
        .skip_while(|&it| it == 0);
    let append = |sum: i64, digit: u32| sum.checked_mul(radix.into())?.checked_add(digit.into());
    if let Some(size) = values.clone().try_fold(0, append) {
        return Ok((
            Object::Int(if is_negative { -size } else { size }),
            is_whole,
        ));
    }
    let size = values.try_fold(BigInt::ZERO, |sum, digit| {
        (sum.bits() <= MAX_INTEGER_BITS).then(|| sum * radix + digit)
    });
    let size = size.ok_or_else(integer_too_large)?;
    Ok((
        Object::integer(if is_negative { -size } else { size })?,
        is_whole,
    ))
}

pub(crate) fn whole_integer<'a>(text: &[u8], radix: Option<u32>) -> Raises<Object<'a>> {
    let (number, is_whole) = integer(text, radix)?;
    is_whole
        .then_some(number)
        .ok_or_else(|| error("a String is no Integer; `.to_i` takes any text"))
}

/// The float that a text begins with, or 0, and whether that is all of the text.
pub(super) fn float(text: &[u8]) -> (f64, bool) {
    let start = after_space(text);
    let mut rest = start;
    sign(&mut rest);
    let mut has_digits = !digits(&mut rest, 10).is_empty();
    if let Some(after) = rest.strip_prefix(b".") {
        rest = after;
        has_digits |= !digits(&mut rest, 10).is_empty();
    }
    if let [b'e' | b'E', after @ ..] = rest {
        let mut after = after;
        sign(&mut after);
        if !digits(&mut after, 10).is_empty() {
            rest = after;
        }
    }
    let number = String::from_utf8_lossy(&start[..start.len() - rest.len()]).replace('_', "");
    (
        number.parse().unwrap_or(0.0),
        has_digits && after_space(rest).is_empty(),
    )
}

pub(crate) fn whole_float(text: &[u8]) -> Raises<f64> {
    let is_hex = text.iter().any(|it| it.eq_ignore_ascii_case(&b'x'));
    let hex = || {
        whole_integer(text, None)
            .ok()
            .filter(|_| is_hex)?
            .as_float()
    };
    let (number, is_whole) = float(text);
    is_whole
        .then_some(number)
        .or_else(hex)
        .ok_or_else(|| error("a String is no Float; `.to_f` takes any text"))
}

/// `Integer(value)`.
pub(super) fn to_integer<'a>(value: &Object<'a>, radix: Option<u32>) -> Raises<Object<'a>> {
    match (value, radix) {
        (Object::Str(text), _) => whole_integer(text, radix),
        (Object::Float(number), None) => Object::truncated(*number),
        (Object::Time(time), None) => Ok(time.get().time().seconds.into()),
        (other, None) if let Some(number) = other.as_big() => Object::integer(number),
        (other, _) => Err(other.is_not("a number or a String")),
    }
}

/// `Float(value)`.
pub(super) fn to_float(value: &Object<'_>) -> Raises<f64> {
    match value {
        Object::Str(text) => whole_float(text),
        Object::Time(time) => Ok(time.get().to_f()),
        other => other
            .as_float()
            .ok_or_else(|| other.is_not("a number or a String")),
    }
}
