//! The time in the field that `--time-key` names.

use std::ops::Range;

use logchute_event::{Time, Value};

const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// 1998 to 2106. The span is too narrow for a number to fall in it in two units, or for a date
/// such as 20240517094107 to fall in it at all.
const LIKELY_SECONDS: Range<i64> = 900_000_000..1 << 32;

const FINER_UNITS: [(i128, &str); 3] = [
    (1_000, "the time is read as Unix milliseconds"),
    (1_000_000, "the time is read as Unix microseconds"),
    (1_000_000_000, "the time is read as Unix nanoseconds"),
];

/// The time, and what the user should know of how it was read.
pub fn read(value: Value<'_>) -> Option<(Time, Option<&'static str>)> {
    let number = match value.as_str().map(str::trim) {
        Some(text) if let Some(time) = rfc_3339(text) => return Some((time, None)),
        Some(text) if let Ok(whole) = text.parse() => Value::Int(whole),
        Some(text) => Value::Float(text.parse().ok()?),
        None => value,
    };
    let time = Time::from_value(number)?;
    if time.seconds < LIKELY_SECONDS.start {
        return Some((
            time,
            Some("the time is read as Unix seconds, which is before 1999"),
        ));
    }
    if !time.is_too_large_for_seconds() {
        return Some((time, None));
    }
    let nanos = i128::from(time.seconds) * NANOS_PER_SECOND + i128::from(time.nanos);
    let in_unit = |(per_second, note)| (from_nanos(nanos / per_second), Some(note));
    let mut readings = FINER_UNITS.into_iter().map(in_unit);
    readings.find(|(time, _)| LIKELY_SECONDS.contains(&time.seconds))
}

pub fn rfc_3339(text: &str) -> Option<Time> {
    let moment: jiff::Timestamp = text.parse().ok()?;
    Some(from_nanos(moment.as_nanosecond()))
}

fn from_nanos(nanos: i128) -> Time {
    Time {
        seconds: nanos.div_euclid(NANOS_PER_SECOND) as i64,
        nanos: nanos.rem_euclid(NANOS_PER_SECOND) as u32,
    }
}
