//! Reads numbers, also from text. Only a float column rounds, and it rounds no integer.

use logchute_event::Value;

/// Below this a float holds every integer, so one that is whole has not been rounded.
const EXACT_FLOATS: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

fn text(value: Value<'_>) -> Option<&str> {
    value.as_str().map(str::trim_ascii)
}

pub fn integer(value: Value<'_>) -> Option<i64> {
    match value {
        Value::Uint(number) => number.try_into().ok(),
        Value::Int(number) => Some(number),
        Value::Float(number) => {
            (number.fract() == 0.0 && number.abs() < EXACT_FLOATS).then_some(number as i64)
        }
        _ => {
            let text = text(value)?;
            text.parse()
                .ok()
                .or_else(|| scaled(text, 0)?.try_into().ok())
        }
    }
}

/// `round` gives the nearest number that the column holds.
pub fn float(value: Value<'_>, round: fn(f64) -> f64) -> Option<f64> {
    let exact = |number: i128| Some(round(number as f64)).filter(|&it| it as i128 == number);
    let near = |number: f64, is_zero: bool| {
        let keeps_size = |it: &f64| it.is_finite() == number.is_finite() && (*it == 0.0) == is_zero;
        Some(round(number)).filter(keeps_size)
    };
    match value {
        Value::Uint(number) => exact(number.into()),
        Value::Int(number) => exact(number.into()),
        Value::Float(number) => near(number, number == 0.0),
        _ => {
            let text = text(value)?;
            let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
            if unsigned.bytes().all(|it| it.is_ascii_digit()) {
                return exact(text.parse().ok()?);
            }
            // Words such as `nan` and `infinity` are not taken for numbers.
            let number = text.parse().ok().filter(|it: &f64| it.is_finite())?;
            near(number, number == 0.0 && scaled(text, 0) == Some(0))
        }
    }
}

/// The digits of a decimal, without its point.
pub fn decimal(value: Value<'_>, precision: u8, scale: u8) -> Option<i128> {
    let shifted = |number: i128| number.checked_mul(10_i128.pow(scale.into()));
    let digits = match value {
        Value::Uint(number) => shifted(number.into()),
        Value::Int(number) => shifted(number.into()),
        Value::Float(number) => {
            scaled(zmij::Buffer::new().format(number), scale).filter(|&it| is_short(it))
        }
        _ => scaled(text(value)?, scale),
    };
    digits.filter(|it| it.unsigned_abs() < 10_u128.pow(precision.into()))
}

/// Whether a float holds every number of as many digits. A longer one may have been rounded.
fn is_short(mut digits: i128) -> bool {
    while digits != 0 && digits % 10 == 0 {
        digits /= 10;
    }
    digits.unsigned_abs() < 10_u128.pow(f64::DIGITS)
}

/// The number in `text` times ten to the `scale`, if that is an integer.
pub fn scaled(text: &str, scale: u8) -> Option<i128> {
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().ok()?),
        None => (text, 0),
    };
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let (digits, count) = (
        whole.bytes().chain(fraction.bytes()),
        whole.len() + fraction.len(),
    );
    if count == 0 || !digits.clone().all(|it| it.is_ascii_digit()) {
        return None;
    }
    let zeros = digits.clone().rev().take_while(|&it| it == b'0').count();
    if zeros == count {
        return Some(0);
    }
    let append = |sum: i128, digit: u8| sum.checked_mul(10)?.checked_add((digit - b'0').into());
    let significant = digits.take(count - zeros).try_fold(0, append)?;
    let shift = i64::from(scale) + i64::from(exponent) + zeros as i64 - fraction.len() as i64;
    let size = significant.checked_mul(10_i128.checked_pow(shift.try_into().ok()?)?)?;
    Some(if text.starts_with('-') { -size } else { size })
}
