//! `Integer` and `Float`.

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{Signed, ToPrimitive, Zero};

use super::{Called, numerals};
use crate::budget::Budget;
use crate::error::{Raises, raise};
use crate::object::{MAX_INTEGER_BITS, Object, integer_too_large};

/// A float has no more decimal digits that count.
const FLOAT_DIGITS: i64 = 17;

pub(super) fn call<'a>(
    budget: &Budget,
    this: &Object<'a>,
    name: &str,
    arguments: &[Object<'a>],
) -> Called<'a> {
    let float = this.as_float().unwrap_or(f64::NAN);
    Ok(Some(match (name, arguments) {
        ("+" | "-" | "*" | "/" | "%" | "**", [other]) => arithmetic(name, this, other)?,
        ("to_f", []) => float.into(),
        ("fdiv", [other]) => arithmetic("/", &float.into(), other)?,
        ("div" | "divmod", [other]) => {
            if other.as_float() == Some(0.0) {
                return divided_by_zero();
            }
            let remainder = arithmetic("%", this, other)?;
            let quotient = match arithmetic("/", this, other)? {
                Object::Float(quotient) if name == "div" => Object::truncated(quotient.floor())?,
                Object::Float(_) => rounded(
                    &arithmetic("/", &arithmetic("-", this, &remainder)?, other)?,
                    "round",
                    0,
                )?,
                whole => whole,
            };
            if name == "div" {
                quotient
            } else {
                vec![quotient, remainder].into()
            }
        }
        ("to_i", []) => rounded(this, "truncate", 0)?,
        ("round" | "floor" | "ceil" | "truncate", []) => rounded(this, name, 0)?,
        ("round" | "floor" | "ceil" | "truncate", [digits]) => rounded(this, name, digits.int()?)?,
        ("+@", []) => this.clone(),
        ("abs", []) if float.is_sign_positive() => this.clone(),
        ("-@" | "abs", []) => arithmetic("*", this, &Object::Int(-1))?,
        ("zero?", []) => (float == 0.0).into(),
        ("positive?", []) => (float > 0.0).into(),
        ("negative?", []) => (float < 0.0).into(),
        ("finite?", []) => (float.is_finite() || matches!(this, Object::Big(_))).into(),
        ("nan?", []) if matches!(this, Object::Float(_)) => float.is_nan().into(),
        ("to_s", []) | ("==" | "!=" | "<" | "<=" | ">" | ">=", _) => return Ok(None),
        _ => {
            return this
                .as_big()
                .map_or(Ok(None), |it| of_integer(budget, it, name, arguments));
        }
    }))
}

fn of_integer<'a>(
    budget: &Budget,
    this: BigInt,
    name: &str,
    arguments: &[Object<'a>],
) -> Called<'a> {
    let whole = |other: &Object<'_>| other.as_big().ok_or_else(|| other.is_not("an Integer"));
    Ok(Some(match (name, arguments) {
        ("to_s", [radix]) => {
            budget.bytes(this.bits() as usize)?;
            this.to_str_radix(numerals::radix(radix)?).into()
        }
        ("even?", []) => this.is_even().into(),
        ("odd?", []) => this.is_odd().into(),
        ("ord", []) => Object::integer(this)?,
        ("size", []) => (this.bits().div_ceil(8).max(8) as usize).into(),
        ("[]", [Object::Range(bits)]) => {
            let (start, end) = (
                bits.start.int()?,
                if bits.end.is_nil() {
                    i64::MIN
                } else {
                    bits.end.int()?
                },
            );
            let count = (end >= start).then(|| {
                end.saturating_sub(start)
                    .saturating_add((!bits.excludes_end).into())
            });
            bits_of(this, start, count.unwrap_or(-1))?
        }
        ("[]", [start, count]) => bits_of(this, start.int()?, count.int()?)?,
        ("[]", [bit]) => i64::from(u64::try_from(bit.int()?).is_ok_and(|it| this.bit(it))).into(),
        ("&", [other]) => Object::integer(this & whole(other)?)?,
        ("|", [other]) => Object::integer(this | whole(other)?)?,
        ("^", [other]) => Object::integer(this ^ whole(other)?)?,
        ("<<", [count]) => Object::integer(shifted_down(this, count.int()?.saturating_neg()))?,
        (">>", [count]) => Object::integer(shifted_down(this, count.int()?))?,
        _ => return Ok(None),
    }))
}

fn shifted_down(number: BigInt, count: i64) -> BigInt {
    let size = count.unsigned_abs().min(MAX_INTEGER_BITS + 1);
    if count < 0 {
        number << size
    } else {
        number >> size
    }
}

/// So many bits from `start` up, or all of them if the count is negative.
fn bits_of<'a>(number: BigInt, start: i64, count: i64) -> Raises<Object<'a>> {
    let mask = if count < 0 {
        BigInt::ZERO
    } else {
        shifted_down(1.into(), -count)
    } - 1;
    Object::integer(shifted_down(number, start) & mask)
}

fn divided_by_zero<T>() -> Raises<T> {
    raise("a number is divided by 0")
}

pub(super) fn arithmetic<'a>(
    sign: &str,
    left: &Object<'a>,
    right: &Object<'a>,
) -> Raises<Object<'a>> {
    if let (&Object::Int(left), &Object::Int(right)) = (left, right) {
        let small = match sign {
            "+" => left.checked_add(right),
            "-" => left.checked_sub(right),
            "*" => left.checked_mul(right),
            "/" if right > 0 => Some(left.div_euclid(right)),
            "%" if right > 0 => Some(left.rem_euclid(right)),
            _ => None,
        };
        if let Some(number) = small {
            return Ok(number.into());
        }
    }
    if let (Some(left), Some(right)) = (left.as_big(), right.as_big()) {
        return Object::integer(match sign {
            "+" => left + right,
            "-" => left - right,
            "*" => left * right,
            "**" => power(left, &right)?,
            _ if right.is_zero() => return divided_by_zero(),
            "/" => left.div_floor(&right),
            _ => left.mod_floor(&right),
        });
    }
    let float = |it: &Object<'_>| it.as_float().ok_or_else(|| it.is_not("a number"));
    // Ruby multiplies for `** 2`, which may differ from `** 2.0` in the last digit.
    let is_square = matches!(right, Object::Int(2));
    let (left, right) = (float(left)?, float(right)?);
    Ok(Object::Float(match sign {
        "+" => left + right,
        "-" => left - right,
        "*" => left * right,
        "/" => left / right,
        "**" if left < 0.0 && right.fract().abs() > 0.0 => {
            return raise("there is no Complex, so a negative number has no root");
        }
        "**" if is_square => left * left,
        "**" => left.powf(right),
        _ if right == 0.0 => return divided_by_zero(),
        _ if (left % right) * right < 0.0 => left % right + right,
        _ => left % right,
    }))
}

fn power(base: BigInt, exponent: &BigInt) -> Raises<BigInt> {
    if exponent.is_negative() {
        return raise("there is no Rational, so a negative power needs a Float, as in 10.0 ** -3");
    }
    let fits = |it: &u32| base.bits().saturating_sub(1) * u64::from(*it) <= MAX_INTEGER_BITS;
    Ok(base.pow(
        exponent
            .to_u32()
            .filter(fits)
            .ok_or_else(integer_too_large)?,
    ))
}

fn rounded<'a>(this: &Object<'a>, how: &str, digits: i64) -> Raises<Object<'a>> {
    let is_negative = this.as_float() < Some(0.0);
    let how = match how {
        "truncate" => {
            if is_negative {
                "ceil"
            } else {
                "floor"
            }
        }
        other => other,
    };
    let whole = match *this {
        Object::Float(number) if digits > 0 => return Ok(with_decimals(number, how, digits).into()),
        Object::Float(number) => Object::truncated(match how {
            "floor" => number.floor(),
            "ceil" => number.ceil(),
            _ if digits == 0 => number.round(),
            _ => number,
        })?,
        _ => this.clone(),
    };
    let Some(number) = whole.as_big().filter(|_| digits < 0) else {
        return Ok(whole);
    };
    let unit = power(10.into(), &-BigInt::from(digits))?;
    let units = match how {
        "floor" => number.div_floor(&unit),
        "ceil" => number.div_ceil(&unit),
        _ => (number.abs() + &unit / 2) / &unit * number.signum(),
    };
    Object::integer(units * unit)
}

/// Scaling may itself round. Ruby makes up for that in `round` and `floor`, but not in `ceil`.
fn with_decimals(number: f64, how: &str, digits: i64) -> f64 {
    let exponent = (number.to_bits() >> 52 & 0x7FF) as i64 - 1022;
    let whole_digits = if exponent > 0 {
        exponent / 4
    } else {
        exponent / 3 - 1
    };
    if number == 0.0 || !number.is_finite() || digits >= FLOAT_DIGITS - whole_digits {
        return number;
    }
    let scale = 10f64.powf(digits as f64);
    if how == "round" && digits >= 14 {
        return format!("{number:.*}", digits as usize)
            .parse()
            .unwrap_or(number);
    }
    let (scaled, away) = (number * scale, number.signum());
    let units = match how {
        "floor" if (scaled.floor() + 1.0) / scale <= number => scaled.floor() + 1.0,
        "floor" => scaled.floor(),
        "ceil" => scaled.ceil(),
        _ if (scaled.round().abs() + 0.5) / scale <= number.abs() => scaled.round() + away,
        _ => scaled.round(),
    };
    units / scale
}
