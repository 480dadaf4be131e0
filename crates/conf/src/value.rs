//! The types a parameter can have.
//!
//! Fluentd reads `0.5h` as five hours and `lots` as zero. Here a value means what it says, or is
//! refused.

use std::num::{NonZeroU16, NonZeroU32, NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value as Json;

/// A century. Adding a longer duration to the clock could overflow.
const MAX_SECONDS: f64 = 100.0 * 365.0 * 86_400.0;

/// What a parameter can be read as.
pub trait Value: Sized {
    /// Whether [`Value::unset`] gives a value.
    const IS_OPTIONAL: bool = false;
    /// Whether dumps must mask it.
    const IS_SECRET: bool = false;

    /// Names the type on the reference page.
    fn kind() -> String;

    /// Reads the text, or says what it should have been.
    fn parse(text: &str) -> Result<Self, String>;

    /// The value of a parameter that is not set and has no default.
    fn unset() -> Option<Self> {
        None
    }

    /// A warning for a text that is read, but perhaps not as its writer has meant it.
    fn doubt(_text: &str) -> Option<String> {
        None
    }
}

impl<T: Value> Value for Option<T> {
    const IS_OPTIONAL: bool = true;
    const IS_SECRET: bool = T::IS_SECRET;

    fn kind() -> String {
        T::kind()
    }

    fn parse(text: &str) -> Result<Self, String> {
        T::parse(text).map(Some)
    }

    fn unset() -> Option<Self> {
        Some(None)
    }

    fn doubt(text: &str) -> Option<String> {
        T::doubt(text)
    }
}

fn expected(what: &str, text: &str) -> String {
    match text {
        "" => format!("expected {what}, but the value is empty"),
        _ => format!("expected {what}, not `{text}`"),
    }
}

impl Value for logchute_regexp::Regexp {
    fn kind() -> String {
        "regexp".to_owned()
    }

    fn parse(text: &str) -> Result<Self, String> {
        text.parse()
    }

    fn doubt(text: &str) -> Option<String> {
        let (_, options) = text.strip_prefix('/')?.rsplit_once('/')?;
        options.contains(|it| !"im".contains(it)).then(|| {
            format!(
                "`{options}` after the last slash is no part of the pattern, and only the options \
                 `i` and `m` count; write \\/ for a slash itself, and (?x) for the option `x`"
            )
        })
    }
}

macro_rules! values {
    ($($type:ty: $kind:literal, $expected:expr, $parse:expr;)+) => {$(
        impl Value for $type {
            fn kind() -> String {
                $kind.into()
            }

            fn parse(text: &str) -> Result<Self, String> {
                let parse: fn(&str) -> Option<Self> = $parse;
                parse(text).ok_or_else(|| expected($expected, text))
            }
        }
    )+};
}

macro_rules! integers {
    ($($type:ty),+) => {
        values! {$(
            $type: "integer",
            &format!("a whole number from {} to {}", <$type>::MIN, <$type>::MAX),
            |text| text.trim().replace('_', "").parse().ok();
        )+}
    };
}

integers!(u8, u16, u32, u64, usize, i32, i64);
integers!(NonZeroU16, NonZeroU32, NonZeroU64, NonZeroUsize);

values! {
    String: "string", "text", |text| Some(text.into());
    PathBuf: "path", "a path", |text| (!text.is_empty()).then(|| text.into());
    bool: "bool", "true, false, yes or no", boolean;
    f64: "number", "a number", number;
    Size: "size", "a size such as 512k, 8m or 1.5g", size;
    Duration: "time", "a time such as 30s, 10m, 0.5h or 1d", duration;
    Json: "JSON", "JSON", |text| serde_json::from_str(text).ok();
}

/// A number of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "" => Some(true),
        "false" | "no" => Some(false),
        // A comment after a bare name arrives as its value.
        other => other.starts_with('#').then_some(true),
    }
}

fn number(text: &str) -> Option<f64> {
    let number: f64 = text.trim().replace('_', "").parse().ok()?;
    number.is_finite().then_some(number)
}

fn amount_and_unit(text: &str) -> Option<(f64, &str)> {
    let text = text.trim();
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let amount = number(digits).filter(|&amount| amount >= 0.0)?;
    Some((amount, &text[digits.len()..]))
}

fn size(text: &str) -> Option<Size> {
    let (amount, unit) = amount_and_unit(text)?;
    let power = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => 0,
        "k" | "kb" | "ki" | "kib" => 1,
        "m" | "mb" | "mi" | "mib" => 2,
        "g" | "gb" | "gi" | "gib" => 3,
        "t" | "tb" | "ti" | "tib" => 4,
        _ => return None,
    };
    let bytes = amount * 1024_f64.powi(power);
    (bytes < i64::MAX as f64).then_some(Size(bytes as u64))
}

fn duration(text: &str) -> Option<Duration> {
    let (amount, unit) = amount_and_unit(text)?;
    let unit_seconds = match unit {
        "ms" => 0.001,
        "" | "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
        "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
        "h" | "hr" | "hour" | "hours" => 3600.0,
        "d" | "day" | "days" => 86_400.0,
        _ => return None,
    };
    Duration::try_from_secs_f64((amount * unit_seconds).min(MAX_SECONDS)).ok()
}

/// A JSON array, or `a,b`.
impl<T: Value> Value for Vec<T> {
    const IS_SECRET: bool = T::IS_SECRET;

    fn kind() -> String {
        format!("array of {}", T::kind())
    }

    fn parse(text: &str) -> Result<Self, String> {
        if !text.starts_with('[') {
            return comma_separated(text).map(T::parse).collect();
        }
        let items: Vec<Json> = serde_json::from_str(text)
            .map_err(|error| format!("expected a JSON array or `a,b`: {error}"))?;
        items.iter().map(from_json).collect()
    }
}

/// A JSON object, or `k:v,k:v`, in its written order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pairs<T>(pub Vec<(String, T)>);

impl<T: Value> Value for Pairs<T> {
    const IS_SECRET: bool = T::IS_SECRET;

    fn kind() -> String {
        format!("hash of {}", T::kind())
    }

    fn parse(text: &str) -> Result<Self, String> {
        let pairs: Result<_, String> = if text.starts_with('{') {
            let object: serde_json::Map<String, Json> = serde_json::from_str(text)
                .map_err(|error| format!("expected a JSON object or `k:v,k:v`: {error}"))?;
            let pair = |(key, value)| Ok((key, from_json(&value)?));
            object.into_iter().map(pair).collect()
        } else {
            let pair = |item: &str| match item.split_once(':') {
                Some((key, value)) => Ok((key.to_owned(), T::parse(value)?)),
                None if T::IS_SECRET => Err(
                    "expected `key:value,key:value`, or a JSON object if a value has a comma"
                        .into(),
                ),
                None => Err(expected("`key:value`", item)),
            };
            comma_separated(text).map(pair).collect()
        };
        pairs.map(Self)
    }
}

/// Like Ruby's `split`, this leaves out empty items at the end.
fn comma_separated(text: &str) -> impl Iterator<Item = &str> {
    let text = text.trim_end_matches(|c: char| c == ',' || c.is_whitespace());
    text.split_terminator(',').map(str::trim)
}

fn from_json<T: Value>(item: &Json) -> Result<T, String> {
    match item {
        Json::String(text) => T::parse(text),
        other => T::parse(&other.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fractions_mean_what_they_say() {
        assert_eq!(Duration::parse("0.5h"), Ok(Duration::from_secs(1800)));
        assert_eq!(Duration::parse("0.25"), Ok(Duration::from_millis(250)));
        assert_eq!(Size::parse("1.5g"), Ok(Size(3 << 29)));
        assert_eq!(Size::parse("10MB"), Ok(Size(10 << 20)));
    }

    #[test]
    fn letters_after_a_pattern_that_are_no_options_get_a_warning() {
        let doubts = ["/api/v1", "/a b/x", "/a/im", "/a/", "api/v1"]
            .map(|text| Option::<logchute_regexp::Regexp>::doubt(text).is_some());
        assert_eq!(doubts, [true, true, false, false, false]);
    }

    #[test]
    fn what_is_no_amount_is_refused() {
        for text in ["lots", "", "-1", "1x", "1h30m", "inf", "NaN", "1e999"] {
            assert!(Size::parse(text).is_err(), "{text}");
            assert!(Duration::parse(text).is_err(), "{text}");
        }
        assert!(u16::parse("65536").unwrap_err().contains("0 to 65535"));
        assert!(bool::parse("ture").is_err());
    }

    #[test]
    fn arrays_and_hashes_take_both_forms() {
        assert_eq!(Vec::parse("1, 2,"), Ok(vec![1_u8, 2]));
        assert_eq!(Vec::parse(r#"[1,"2"]"#), Ok(vec![1_u8, 2]));
        assert_eq!(Vec::<u8>::parse(""), Ok(vec![]));
        let pairs = Pairs(vec![
            ("b".into(), "x:y".to_owned()),
            ("a".into(), "1".into()),
        ]);
        assert_eq!(Pairs::parse("b:x:y, a:1").as_ref(), Ok(&pairs));
        assert_eq!(Pairs::parse(r#"{"b":"x:y","a":1}"#), Ok(pairs));
    }
}
