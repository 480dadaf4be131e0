//! Time zones, and printing a time as Ruby does.

use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};

use crate::Time;

/// The Gregorian calendar repeats after 400 years.
const CYCLE_SECONDS: i64 = 146_097 * 86_400;

/// A time zone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Zone {
    rules: TimeZone,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Utc,
    Local,
    /// Given in the conf. Fluentd applies it as a bare offset, so `%Z` is empty.
    Given,
}

/// A name that is no time zone.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not a time zone; write a name such as Asia/Tokyo or an offset such as +09:00")]
pub struct ZoneError(String);

impl Zone {
    /// UTC.
    pub fn utc() -> Self {
        let (rules, kind) = (TimeZone::UTC, Kind::Utc);
        Self { rules, kind }
    }

    /// A zone that is always so many seconds east of UTC. There is none a day or more away.
    pub fn fixed(seconds: i32) -> Option<Self> {
        let offset = Offset::from_seconds(seconds).ok();
        let rules = TimeZone::fixed(offset.filter(|_| seconds.abs() < 86_400)?);
        let kind = Kind::Given;
        Some(Self { rules, kind })
    }

    /// The zone of `TZ` or of the host. [`Zone::local_warning`] says if that had to be guessed.
    pub fn local() -> Self {
        let rules = TimeZone::try_system().unwrap_or_else(|_| guess(&tz_variable()).0);
        let kind = Kind::Local;
        Self { rules, kind }
    }

    /// What is wrong with the variable `TZ`, and what [`Zone::local`] uses in its place.
    pub fn local_warning() -> Option<String> {
        let text = tz_variable();
        (!text.is_empty() && TimeZone::try_system().is_err()).then(|| {
            let guess = guess(&text).1;
            format!("TZ={text} {guess}; set TZ to a name such as Europe/Berlin")
        })
    }

    /// The zone's rules, for calendar arithmetic.
    pub fn rules(&self) -> &TimeZone {
        &self.rules
    }

    /// Seconds east of UTC at a moment.
    pub fn offset_at(&self, seconds: i64) -> i32 {
        self.rules.to_offset(within_calendar(seconds).0).seconds()
    }

    /// What the clock shows at `time`.
    pub fn at(&self, time: Time) -> ZonedTime {
        let (timestamp, cycles) = within_calendar(time.seconds);
        let info = self.rules.to_offset_info(timestamp);
        let civil = info.offset().to_datetime(timestamp);
        let year = i64::from(civil.year()) + cycles * 400;
        ZonedTime {
            time,
            civil,
            year: year.clamp(-1_000_000_000, 1_000_000_000) as i32,
            offset: info.offset().seconds(),
            is_utc: self.kind == Kind::Utc,
            name: match self.kind {
                Kind::Given => String::new(),
                Kind::Utc | Kind::Local => info.abbreviation().to_owned(),
            },
        }
    }
}

fn tz_variable() -> String {
    let text = std::env::var_os("TZ").unwrap_or_default();
    text.to_string_lossy().into_owned()
}

/// What glibc, and so Fluentd, makes of a `TZ` that is neither a known name nor a whole POSIX rule.
pub(crate) fn guess(text: &str) -> (TimeZone, &'static str) {
    match TimeZone::posix(&format!("{text},M3.2.0,M11.1.0")) {
        Ok(rules) => (
            rules,
            "does not say when summer time begins and ends, so the dates of the USA are used",
        ),
        Err(_) => (TimeZone::UTC, "is not a time zone, so local time is UTC"),
    }
}

/// Moves a far time by whole cycles into the years that `jiff` knows. Senders do mistake
/// milliseconds for seconds.
fn within_calendar(seconds: i64) -> (Timestamp, i64) {
    let cycles = match seconds / CYCLE_SECONDS {
        -4..=4 => 0,
        far => far - far.signum(),
    };
    let timestamp = Timestamp::from_second(seconds - cycles * CYCLE_SECONDS);
    (timestamp.unwrap_or_default(), cycles)
}

impl FromStr for Zone {
    type Err = ZoneError;

    /// Reads an IANA name, `+HH:MM`, `+HHMM` or `+HH`.
    fn from_str(text: &str) -> Result<Self, ZoneError> {
        let rules = match parse_offset(text) {
            Some(offset) => TimeZone::fixed(offset),
            None => TimeZone::get(text).map_err(|_| ZoneError(text.to_owned()))?,
        };
        let kind = Kind::Given;
        Ok(Self { rules, kind })
    }
}

fn parse_offset(text: &str) -> Option<Offset> {
    let (sign, digits) = match *text.as_bytes() {
        [sign, a, b] => (sign, [a, b, b'0', b'0']),
        [sign, a, b, c, d] | [sign, a, b, b':', c, d] => (sign, [a, b, c, d]),
        _ => return None,
    };
    if !b"+-".contains(&sign) || !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let [a, b, c, d] = digits.map(|digit| i32::from(digit - b'0'));
    let seconds = (a * 10 + b) * 3600 + (c * 10 + d) * 60;
    Offset::from_seconds(if sign == b'-' { -seconds } else { seconds }).ok()
}

/// A time as the clock of one zone shows it.
#[derive(Clone, Debug)]
pub struct ZonedTime {
    time: Time,
    civil: DateTime,
    year: i32,
    offset: i32,
    is_utc: bool,
    name: String,
}

impl ZonedTime {
    /// Appends the time by Ruby's `strftime`. The result is UTF-8.
    pub fn strftime(&self, format: &str, out: &mut Vec<u8>) {
        let start = out.len();
        // Only an absurd field width fails. It then stays as written, like an unknown directive.
        if strftime::io::strftime(self, format.as_bytes(), out).is_err() {
            out.truncate(start);
            out.extend_from_slice(format.as_bytes());
        }
    }

    /// The time by Ruby's `strftime`, for a caller that may allocate.
    pub fn format(&self, format: &str) -> String {
        let mut text = Vec::new();
        self.strftime(format, &mut text);
        String::from_utf8_lossy(&text).into_owned()
    }

    /// Appends the time as Ruby's `iso8601` does, in whole seconds.
    pub fn iso8601(&self, out: &mut Vec<u8>) {
        self.strftime(if self.is_utc { "%FT%TZ" } else { "%FT%T%:z" }, out);
    }
}

impl strftime::Time for ZonedTime {
    fn year(&self) -> i32 {
        self.year
    }
    fn month(&self) -> u8 {
        self.civil.month() as u8
    }
    fn day(&self) -> u8 {
        self.civil.day() as u8
    }
    fn hour(&self) -> u8 {
        self.civil.hour() as u8
    }
    fn minute(&self) -> u8 {
        self.civil.minute() as u8
    }
    fn second(&self) -> u8 {
        self.civil.second() as u8
    }
    fn nanoseconds(&self) -> u32 {
        self.time.nanos
    }
    fn day_of_week(&self) -> u8 {
        self.civil.weekday().to_sunday_zero_offset() as u8
    }
    fn day_of_year(&self) -> u16 {
        self.civil.day_of_year() as u16
    }
    fn to_int(&self) -> i64 {
        self.time.seconds
    }
    fn is_utc(&self) -> bool {
        self.is_utc
    }
    fn utc_offset(&self) -> i32 {
        self.offset
    }
    fn time_zone(&self) -> &str {
        &self.name
    }
}
