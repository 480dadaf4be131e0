//! Times that are read as Fluentd reads them, but probably not as they were meant.

use logchute_event::strptime::{Reading, fraction};
use logchute_event::{Time, Zone};

/// Why a time may be wrong. Each message follows the time, and names a fix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Doubt {
    #[error(
        "is no Unix time, but its first digits are read as one; \
         set `time_type string` and a `time_format` such as %iso8601"
    )]
    NotANumber,
    #[error(
        "is read as seconds, and so lies after the year 5000; \
         for milliseconds or finer, set `time_type string` and `time_format %s%N`"
    )]
    TooLarge,
    #[error(
        "is read as Unix seconds, and so lies before 1974; \
         for a date, set `time_type string` and its `time_format`"
    )]
    TooSmall,
    #[error("is read as a year before 1000; for a year of two digits write %y in `time_format`")]
    ShortYear,
    #[error("names a day that its month lacks, and is read as a day of the next month")]
    NoSuchDay,
    #[error("is read with the day before the month; set `time_format` to say which comes first")]
    DayOrMonth,
    #[error("is read only in part; extend `time_format`, with %z for a zone")]
    UnreadRest,
    #[error(
        "names a zone that is not known, and is read in the parser's zone; \
         set `timezone` to the sender's, such as Europe/Berlin"
    )]
    UnknownZone,
    #[error(
        "is read as a time in North America, though the parser's zone has the same name; \
         write the name itself in `time_format`, in place of %Z"
    )]
    AmbiguousZone,
}

impl Doubt {
    pub(super) fn is_about_zone(self) -> bool {
        matches!(self, Self::UnknownZone | Self::AmbiguousZone)
    }

    /// For a time that was read as a number of seconds.
    pub(super) fn of_seconds(time: Time) -> Option<Self> {
        match time.is_too_small_for_seconds() {
            true => Some(Self::TooSmall),
            false => time.is_too_large_for_seconds().then_some(Self::TooLarge),
        }
    }

    /// For a text that has given `time`, where `zone` applied unless the text named its own.
    pub(super) fn of_text(reading: &Reading<'_>, time: Time, zone: &Zone) -> Option<Self> {
        if reading.has_epoch() {
            Self::of_seconds(time)
        } else if reading.has_short_year() {
            Some(Self::ShortYear)
        } else if reading.has_no_such_day() {
            Some(Self::NoSuchDay)
        } else if reading.may_be_month_first && reading.could_swap_day_and_month() {
            Some(Self::DayOrMonth)
        } else if reading.offset_seconds.is_some() || !reading.zone_name.is_empty() {
            Self::of_zone(reading, time, zone).or_else(|| Self::of_rest_after_zone(reading))
        } else {
            Self::of_rest(reading.rest, time, zone)
        }
    }

    fn of_zone(reading: &Reading<'_>, time: Time, zone: &Zone) -> Option<Self> {
        match reading.offset_seconds {
            None => (!names_zone(reading, time, zone)).then_some(Self::UnknownZone),
            Some(offset) if offset == 0 || reading.zone_name.is_empty() => None,
            // A zone's name can be ambiguous: CST is used in both China and Chicago.
            Some(offset) => {
                let differs = offset != i64::from(zone.offset_at(time.seconds));
                (differs && names_zone(reading, time, zone)).then_some(Self::AmbiguousZone)
            }
        }
    }

    /// A name may follow an offset, as in `+0900 (JST)`. A number is a year or a further offset, as
    /// in `UTC +02:00`, and a word changes the meaning of `GMT`, as in `GMT Daylight Time`.
    fn of_rest_after_zone(reading: &Reading<'_>) -> Option<Self> {
        let is_plain_utc = !reading.zone_name.is_empty() && reading.offset_seconds == Some(0);
        let matters = match is_plain_utc {
            true => reading.rest.iter().any(u8::is_ascii_alphanumeric),
            false => reading.rest.iter().any(u8::is_ascii_digit),
        };
        matters.then_some(Self::UnreadRest)
    }

    /// A fraction, punctuation, or the very zone that was used may be left unread.
    fn of_rest(mut rest: &[u8], time: Time, zone: &Zone) -> Option<Self> {
        if let [b'.' | b',', after @ ..] = rest {
            rest = after;
            fraction(&mut rest);
        }
        // A word in another script may name a zone or the afternoon.
        let is_word = |c: &u8| c.is_ascii_alphanumeric() || !c.is_ascii() || b"+-".contains(c);
        let start = rest.iter().position(is_word)?;
        let is_same = |unread: Reading<'_>| {
            let offset = zone.offset_at(time.seconds).into();
            unread.offset_seconds == Some(offset) || names_zone(&unread, time, zone)
        };
        let is_harmless = Reading::of(&rest[start..]).then("%z").is_some_and(is_same);
        (!is_harmless).then_some(Self::UnreadRest)
    }
}

fn names_zone(reading: &Reading<'_>, time: Time, zone: &Zone) -> bool {
    jiff::Timestamp::from_second(time.seconds).is_ok_and(|moment| {
        let info = zone.rules().to_offset_info(moment);
        (reading.zone_name).eq_ignore_ascii_case(info.abbreviation().as_bytes())
    })
}
