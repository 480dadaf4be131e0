//! `format` and `String#%`.

use num_traits::Signed;

use super::numerals;
use crate::budget::Budget;
use crate::error::{Raises, error, raise};
use crate::object::{Joiner, Object, Text};

/// Rust's own formatting takes no more.
const MAX_PRECISION: usize = 1000;

/// What stands after one `%`.
struct Directive<'f> {
    flags: &'f [u8],
    width: usize,
    precision: Option<usize>,
    letter: u8,
}

impl<'f> Directive<'f> {
    fn take(rest: &mut &'f [u8]) -> Raises<Self> {
        let mut run_of = |bytes: &[u8]| {
            let len = rest.iter().take_while(|it| bytes.contains(it)).count();
            rest.split_off(..len).unwrap_or_default()
        };
        let number = |digits: &[u8]| {
            digits.iter().fold(0_usize, |sum, it| {
                sum.saturating_mul(10).saturating_add((it - b'0').into())
            })
        };
        let (flags, width) = (run_of(b"-+ 0"), number(run_of(b"0123456789")));
        let precision = (run_of(b".") == b".").then(|| number(run_of(b"0123456789")));
        match rest.split_off_first() {
            Some(&letter) if b"sdifxXob%".contains(&letter) && precision <= Some(MAX_PRECISION) => {
                Ok(Self {
                    flags,
                    width,
                    precision,
                    letter,
                })
            }
            _ => raise(
                "a format takes %s, %d, %f, %x, %o, %b and %%, with flags, a width and a precision",
            ),
        }
    }

    fn write(&self, value: &Object<'_>, out: &mut Joiner<'_>, budget: &Budget) -> Raises<()> {
        let (is_negative, body, takes_zeros) = match self.letter {
            b's' => {
                let text = value.to_s(budget)?;
                let end = self.precision.map_or(text.len(), |it| text.offset_of(it));
                return self.pad("", &text.slice(0..end), false, out, budget);
            }
            b'f' => {
                let (number, precision) = (numerals::to_float(value)?, self.precision.unwrap_or(6));
                let body = match value.as_big() {
                    Some(whole) if precision == 0 => whole.abs().to_string(),
                    Some(whole) => format!("{}.{:0<precision$}", whole.abs(), ""),
                    None => format!("{:.precision$}", number.abs()).replace("inf", "Inf"),
                };
                (
                    number.is_sign_negative() && !number.is_nan(),
                    body,
                    number.is_finite(),
                )
            }
            letter => {
                let number = numerals::to_integer(value, None)?
                    .as_big()
                    .unwrap_or_default();
                let radix = b"xXob"
                    .iter()
                    .position(|it| *it == letter)
                    .map_or(10, |at| [16, 16, 8, 2][at]);
                if radix != 10 && number.is_negative() && !self.flags.contains(&b'+') {
                    return raise("a negative number needs the flag + in another radix, as in %+x");
                }
                let body = format!(
                    "{:0>1$}",
                    number.abs().to_str_radix(radix),
                    self.precision.unwrap_or(0)
                );
                let body = if letter == b'X' {
                    body.to_uppercase()
                } else {
                    body
                };
                (number.is_negative(), body, self.precision.is_none())
            }
        };
        let plus = ["+", " "]
            .into_iter()
            .find(|it| self.flags.contains(&it.as_bytes()[0]));
        let sign = if is_negative { "-" } else { plus.unwrap_or("") };
        self.pad(
            sign,
            &Text::borrowed(body.as_bytes()),
            takes_zeros,
            out,
            budget,
        )
    }

    fn pad(
        &self,
        sign: &str,
        body: &Text<'_>,
        takes_zeros: bool,
        out: &mut Joiner<'_>,
        budget: &Budget,
    ) -> Raises<()> {
        let missing = self
            .width
            .saturating_sub(sign.len() + body.character_count());
        budget.bytes(missing)?;
        let (before, after) = match () {
            () if self.flags.contains(&b'-') => (sign.to_owned(), " ".repeat(missing)),
            () if takes_zeros && self.flags.contains(&b'0') => {
                (sign.to_owned() + &"0".repeat(missing), String::new())
            }
            () => (" ".repeat(missing) + sign, String::new()),
        };
        out.push(&Text::borrowed(before.as_bytes()))?;
        out.push(body)?;
        out.push(&Text::borrowed(after.as_bytes()))
    }
}

pub(super) fn check(mut format: &[u8]) -> Raises<()> {
    while let Some(at) = memchr::memchr(b'%', format) {
        format = &format[at + 1..];
        Directive::take(&mut format)?;
    }
    Ok(())
}

pub(super) fn format<'a>(
    format: &Text<'a>,
    values: &[Object<'a>],
    budget: &Budget,
) -> Raises<Object<'a>> {
    let (mut out, mut values, mut rest) =
        (Joiner::like(format, budget), values.iter(), &format[..]);
    loop {
        let (start, len) = (format.len() - rest.len(), memchr::memchr(b'%', rest));
        out.push(&format.slice(start..start + len.unwrap_or(rest.len())))?;
        let Some(len) = len else {
            return Ok(out.finish().into());
        };
        rest = &rest[len + 1..];
        match Directive::take(&mut rest)? {
            Directive { letter: b'%', .. } => out.push(&Text::borrowed(b"%"))?,
            directive => {
                let value = values
                    .next()
                    .ok_or_else(|| error("a format has too few values"))?;
                directive.write(value, &mut out, budget)?;
            }
        }
    }
}
