//! Reads timestamps and dates, within the years on which all readers agree.

use std::ops::Range;

use jiff::Timestamp;
use jiff::civil::{Date, date};
use logchute_core::api::TimestampType;
use logchute_event::strptime::Reading;
use logchute_event::{Time, Value, Zone};

use super::number;

pub(crate) const DAY_SECONDS: i64 = 86_400;
/// 1900. Spark 3 fails a whole query on an earlier timestamp, since calendars differ there.
const FIRST_SECOND: i64 = -2_208_988_800;
/// 2262-04-11, after which pyarrow wraps an INT96 around without a word.
const INT96_END_SECOND: i64 = 9_223_286_400;
/// The year 10000.
const END_SECOND: i64 = 253_402_300_800;
/// Whole numbers that are more likely a year or a date, such as 2024 or 20240517, than a time
/// before March 1973.
const DATE_LIKE: Range<i64> = 1..100_000_000;
/// 1582-10-15, before which Hive 3 and Spark 3 count days by the Julian calendar.
const FIRST_DAY: i64 = -141_427;
const EPOCH: Date = date(1970, 1, 1);
/// No time is written at greater length, and the search for its form is not cheap.
const MAX_TEXT_BYTES: usize = 100;

/// What a timestamp column takes.
pub(crate) struct TimeRules {
    seconds: Range<i64>,
    zone: Zone,
}

impl TimeRules {
    pub fn new(timestamps: TimestampType, zone: Zone) -> Self {
        let seconds = match timestamps {
            TimestampType::Int96 => FIRST_SECOND..INT96_END_SECOND,
            TimestampType::Micros => FIRST_SECOND..END_SECOND,
        };
        Self { seconds, zone }
    }

    pub(super) fn holds(&self, time: Time) -> bool {
        self.seconds.contains(&time.seconds)
    }

    /// A number counts seconds, if it plainly does.
    pub(super) fn timestamp(&self, value: Value<'_>) -> Option<Time> {
        let time = match value {
            Value::Array(_) => None,
            Value::Str(_) | Value::Bin(_) => {
                let text = value.as_str()?.trim_ascii();
                let written = self.written_time(text);
                written.or_else(|| time_of_nanos(number::scaled(text, 9)?).filter(is_in_seconds))
            }
            Value::Ext(..) => Time::from_value(value),
            number => Time::from_value(number).filter(is_in_seconds),
        };
        time.filter(|&time| self.holds(time))
    }

    fn written_time(&self, text: &str) -> Option<Time> {
        // RFC 3339 is by far the most common form, and jiff reads it in one pass.
        match text.parse::<Timestamp>() {
            Ok(timestamp) => time_of_nanos(timestamp.as_nanosecond()),
            Err(_) => unambiguous(text)?.resolve(&self.zone, Timestamp::now),
        }
    }
}

/// Whether a number that was read as seconds can be neither a date nor a count of a finer unit.
fn is_in_seconds(time: &Time) -> bool {
    let may_be_date = time.nanos == 0 && DATE_LIKE.contains(&time.seconds);
    !may_be_date && !time.is_too_large_for_seconds()
}

fn time_of_nanos(nanos: i128) -> Option<Time> {
    Some(Time {
        seconds: nanos.div_euclid(1_000_000_000).try_into().ok()?,
        nanos: nanos.rem_euclid(1_000_000_000) as u32,
    })
}

/// Reads a time in one of the forms that logs use, unless any of it would be a guess.
fn unambiguous(text: &str) -> Option<Reading<'_>> {
    let text = Some(text.as_bytes()).filter(|it| it.len() <= MAX_TEXT_BYTES)?;
    let reading = Reading::of_common_form(text)?;
    let is_guess = !reading.has_year()
        || reading.has_no_such_day()
        || (reading.may_be_month_first && reading.could_swap_day_and_month())
        || (!reading.zone_name.is_empty() && reading.offset_seconds.is_none());
    (!is_guess && matches!(reading.rest, b"" | b"]")).then_some(reading)
}

/// The days since 1970 of a date. A text with a time of day is none, since that would be lost.
pub(super) fn days(value: Value<'_>) -> Option<i64> {
    let text = value.as_str()?.trim_ascii();
    let seconds = match Date::strptime("%Y-%m-%d", text) {
        Ok(date) => date.duration_since(EPOCH).as_secs(),
        Err(_) => {
            let reading = unambiguous(text).filter(|it| it.offset_seconds.unwrap_or(0) == 0)?;
            let time = reading.resolve(&Zone::utc(), Timestamp::now)?;
            (time.nanos == 0).then_some(time.seconds)?
        }
    };
    Some(seconds / DAY_SECONDS).filter(|&days| seconds % DAY_SECONDS == 0 && days >= FIRST_DAY)
}

/// A time in RFC 3339, or its seconds if it lies beyond the calendar.
pub(super) fn text(time: Time) -> String {
    let timestamp = Timestamp::new(time.seconds, time.nanos as i32);
    timestamp.map_or_else(|_| time.seconds.to_string(), |it| it.to_string())
}

/// The date that lies `days` after 1970.
pub(super) fn date_text(days: i64) -> Option<String> {
    let span = jiff::Span::new().try_days(days).ok()?;
    Some(EPOCH.checked_add(span).ok()?.to_string())
}
