//! Ruby's `strptime`.

mod common_forms;

use jiff::civil::{Date, DateTime, ISOWeekDate, Weekday};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp, ToSpan};

use crate::{Time, Zone};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

const DAYS: [&str; 7] = [
    "sunday",
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
];

/// The names of zones that Ruby's `Time` knows, in hours east. It ignores any other name.
#[rustfmt::skip]
const ZONES: [(&str, i64); 12] = [
    ("z", 0), ("ut", 0), ("utc", 0), ("gmt", 0), ("est", -5), ("edt", -4),
    ("cst", -6), ("cdt", -5), ("mst", -7), ("mdt", -6), ("pst", -8), ("pdt", -7),
];

/// The directives that begin with a digit, and so end a number of open width before them.
const NUMERIC: &[u8] = b"CDdeFGgHIjkLlMmNQRrSsTUuVvWwXxYy";

/// The most digits that always fit in an `i64`.
const MAX_DIGITS: usize = 18;

/// Unix seconds have this many digits from 2001 to 2286.
const EPOCH_DIGITS: usize = 10;

/// How far ahead of this clock a time without a year, or without any date, may lie.
const AHEAD_WITHOUT_YEAR: SignedDuration = SignedDuration::from_hours(7 * 24);
const AHEAD_WITHOUT_DATE: SignedDuration = SignedDuration::from_hours(12);

/// The most years from one 29 February to the next.
const LEAP_YEAR_GAP: i64 = 8;

// The places in `Reading::civil`, from the largest unit down.
const YEAR: usize = 0;
const MONTH: usize = 1;
const DAY: usize = 2;
const HOUR: usize = 3;
const MINUTE: usize = 4;
const SECOND: usize = 5;

/// The parts of a time that have been read, and the text that is left.
#[derive(Clone, Copy, Default)]
pub struct Reading<'a> {
    /// The text that is left.
    pub rest: &'a [u8],
    civil: [Option<i64>; 6],
    nanos: Option<u32>,
    century: Option<i64>,
    is_afternoon: Option<bool>,
    day_of_year: Option<i64>,
    /// Counted from Sunday.
    weekday: Option<i64>,
    /// The week, and the directive that says how weeks are counted.
    week: Option<(i64, u8)>,
    /// Seconds east of UTC, if the text says so.
    pub offset_seconds: Option<i64>,
    /// The zone, if it was given by a name, known or not.
    pub zone_name: &'a [u8],
    /// Whether the order of the day and the month was guessed.
    pub may_be_month_first: bool,
    epoch_seconds: Option<i64>,
}

impl<'a> Reading<'a> {
    /// Begins to read a text.
    pub fn of(rest: &'a [u8]) -> Self {
        Self {
            rest,
            ..Self::default()
        }
    }

    /// Reads a time that has no format, in one of the forms that logs use.
    pub fn of_common_form(text: &'a [u8]) -> Option<Self> {
        common_forms::parse(text)
    }

    /// Reads more of the text by `format`. As in Fluentd, text may be left over.
    pub fn then(mut self, format: &str) -> Option<Self> {
        let mut format = format.as_bytes();
        while let Some(&byte) = format.split_off_first() {
            if byte == b'%' && !format.is_empty() {
                let flags = format
                    .iter()
                    .take_while(|c| b"-_^#:EO0123456789".contains(c));
                format = &format[flags.count()..];
                let letter = *format.split_off_first()?;
                let digit_follows = match format {
                    [b'%', next, ..] => NUMERIC.contains(next),
                    other => other.first().is_some_and(u8::is_ascii_digit),
                };
                self.directive(letter, digit_follows)?;
            } else if byte.is_ascii_whitespace() {
                self.rest = self.rest.trim_ascii_start();
            } else {
                self.rest = self.rest.strip_prefix(&[byte])?;
            }
        }
        Some(self)
    }

    fn directive(&mut self, letter: u8, digit_follows: bool) -> Option<()> {
        let open_width = |usual| if digit_follows { usual } else { MAX_DIGITS };
        match letter {
            b'Y' | b'G' => self.civil[YEAR] = Some(self.signed(open_width(4))?),
            b'y' | b'g' => {
                let year = self.number(2, 0, 99)?;
                self.civil[YEAR] = Some(year);
                self.century.get_or_insert(if year < 69 { 20 } else { 19 });
            }
            b'C' => self.century = Some(self.number(2, 0, 99)?),
            b'm' => self.civil[MONTH] = Some(self.number(2, 1, 12)?),
            b'B' | b'b' | b'h' => self.civil[MONTH] = Some(self.name(&MONTHS)? + 1),
            b'd' | b'e' => self.civil[DAY] = Some(self.padded(1, 31)?),
            b'H' | b'k' => self.civil[HOUR] = Some(self.padded(0, 24)?),
            b'I' | b'l' => self.civil[HOUR] = Some(self.padded(1, 12)?),
            b'M' => self.civil[MINUTE] = Some(self.number(2, 0, 59)?),
            b'S' => self.civil[SECOND] = Some(self.number(2, 0, 60)?),
            b'L' if digit_follows => self.nanos = Some(self.number(3, 0, 999)? as u32 * 1_000_000),
            b'L' | b'N' => self.nanos = Some(fraction(&mut self.rest)?),
            b'P' | b'p' => {
                self.is_afternoon = Some(self.name(&["a.m.", "p.m.", "am", "pm"])? % 2 == 1)
            }
            b'j' => self.day_of_year = Some(self.number(3, 1, 366)?),
            b'A' | b'a' => self.weekday = Some(self.name(&DAYS)?),
            b'u' | b'w' => self.weekday = Some(self.number(1, 0, 7)? % 7),
            b'U' | b'V' | b'W' => self.week = Some((self.padded(0, 53)?, letter)),
            b's' => self.epoch_seconds = Some(self.signed(open_width(EPOCH_DIGITS))?),
            b'Q' => {
                let millis = self.signed(MAX_DIGITS)?;
                self.epoch_seconds = Some(millis.div_euclid(1000));
                self.nanos = Some(millis.rem_euclid(1000) as u32 * 1_000_000);
            }
            b'Z' | b'z' => self.zone()?,
            b'%' => self.rest = self.rest.strip_prefix(b"%")?,
            other => *self = self.then(shorthand(other)?)?,
        }
        Some(())
    }

    fn number(&mut self, width: usize, least: i64, most: i64) -> Option<i64> {
        let digits = self
            .rest
            .iter()
            .take(width)
            .take_while(|c| c.is_ascii_digit());
        let digits = self.rest.split_off(..digits.count())?;
        let number = digits
            .iter()
            .fold(0, |sum, c| sum * 10 + i64::from(c - b'0'));
        (!digits.is_empty() && (least..=most).contains(&number)).then_some(number)
    }

    /// Two digits, of which the first may be a space.
    fn padded(&mut self, least: i64, most: i64) -> Option<i64> {
        let width = if self.eat(" ") { 1 } else { 2 };
        self.number(width, least, most)
    }

    fn sign(&mut self) -> Option<i64> {
        [("+", 1), ("-", -1)]
            .into_iter()
            .find_map(|(sign, factor)| self.eat(sign).then_some(factor))
    }

    fn signed(&mut self, width: usize) -> Option<i64> {
        Some(self.sign().unwrap_or(1) * self.number(width, 0, i64::MAX)?)
    }

    fn eat(&mut self, word: &str) -> bool {
        let start = self.rest.get(..word.len());
        let found = start.is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()));
        self.rest = &self.rest[if found { word.len() } else { 0 }..];
        found
    }

    /// The position of the name that stands here, in full or by its first three letters.
    fn name(&mut self, names: &[&str]) -> Option<i64> {
        let initial = self.rest.first()?.to_ascii_lowercase();
        let is_here = |name: &&str| {
            name.as_bytes()[0] == initial
                && (self.eat(name) || name.get(..3).is_some_and(|n| self.eat(n)))
        };
        names
            .iter()
            .position(is_here)
            .map(|position| position as i64)
    }

    fn zone(&mut self) -> Option<()> {
        let letters = self.rest.iter().take_while(|c| c.is_ascii_alphabetic());
        let name = self.rest.split_off(..letters.count())?;
        if let Some(sign) = self.sign() {
            let mut seconds = self.number(2, 0, 23)? * 3600;
            for unit in [60, 1] {
                let mut ahead = *self;
                ahead.eat(":");
                if let Some(count) = ahead.number(2, 0, 59) {
                    (*self, seconds) = (ahead, seconds + count * unit);
                }
            }
            self.offset_seconds = Some(sign * seconds);
            return Some(());
        }
        let known = ZONES
            .iter()
            .find(|(known, _)| name.eq_ignore_ascii_case(known.as_bytes()));
        self.offset_seconds = known.map(|(_, hours)| hours * 3600);
        self.zone_name = name;
        (!name.is_empty()).then_some(())
    }

    /// Whether Unix seconds or milliseconds were read.
    pub fn has_epoch(&self) -> bool {
        self.epoch_seconds.is_some()
    }

    /// Whether a year was read.
    pub fn has_year(&self) -> bool {
        self.civil[YEAR].is_some()
    }

    /// Whether `%Y` has read fewer than four digits.
    pub fn has_short_year(&self) -> bool {
        self.century.is_none() && self.civil[YEAR].is_some_and(|year| year < 1000)
    }

    /// Whether the month lacks the day that was read.
    pub fn has_no_such_day(&self) -> bool {
        let [year, Some(month), Some(day @ 29..), ..] = self.civil else {
            return false;
        };
        // Any leap year stands for a missing one.
        Date::new(year.unwrap_or(2000) as i16, month as i8, day as i8).is_err()
    }

    /// Whether the day and the month would also make a date the other way round.
    pub fn could_swap_day_and_month(&self) -> bool {
        self.civil[DAY] <= Some(12) && self.civil[DAY] != self.civil[MONTH]
    }

    /// The moment. Parts below those that were read are the least, and those above come from `now`.
    pub fn resolve(mut self, zone: &Zone, now: fn() -> Timestamp) -> Option<Time> {
        let nanos = self.nanos.unwrap_or(0);
        if let Some(seconds) = self.epoch_seconds {
            return Some(Time { seconds, nanos });
        }
        let rules = match self.offset_seconds {
            Some(seconds) => &TimeZone::fixed(Offset::from_seconds(seconds as i32).ok()?),
            None => zone.rules(),
        };
        if let Some(century) = self.century {
            self.civil[YEAR] = Some(century * 100 + self.civil[YEAR].unwrap_or(0) % 100);
        }
        if let (Some(hour), Some(is_afternoon)) = (&mut self.civil[HOUR], self.is_afternoon) {
            *hour = *hour % 12 + if is_afternoon { 12 } else { 0 };
        }
        if let Some(day) = self.day_of_year {
            [self.civil[MONTH], self.civil[DAY]] = [Some(1), Some(day)];
        }
        let civil = match self.civil.iter().position(Option::is_some)? {
            YEAR => self.with_leading(&[])?,
            missing => self.latest(missing, rules.to_datetime(now()))?,
        };
        let seconds = rules.to_timestamp(civil).ok()?.as_second();
        Some(Time { seconds, nanos })
    }

    /// Fills in the first `missing` parts to give the latest time that is not far ahead of `now`.
    /// Ruby takes the present ones, which at New Year puts December a year ahead.
    fn latest(&self, missing: usize, now: DateTime) -> Option<DateTime> {
        let near = |at: DateTime| {
            let below_year = [at.month(), at.day(), at.hour(), at.minute()].map(i64::from);
            let [month, day, hour, minute] = below_year;
            self.with_leading(&[at.year().into(), month, day, hour, minute][..missing])
        };
        let (step, ahead) = match missing {
            MONTH => (1.year(), AHEAD_WITHOUT_YEAR),
            DAY => (1.month(), AHEAD_WITHOUT_YEAR),
            HOUR => (1.day(), AHEAD_WITHOUT_DATE),
            _ => return near(now),
        };
        let limit = now.checked_add(ahead).ok()?;
        // A day that its month lacks has run over to the start of the next.
        let has_run_over = |at: &DateTime| self.civil[DAY] > Some(28) && at.day() < 4;
        let is_true_day = |at: &DateTime| {
            !has_run_over(at) || self.day_of_year.is_some() || self.civil[HOUR] == Some(24)
        };
        let mut candidates =
            (0..=LEAP_YEAR_GAP).filter_map(|back| near(limit.checked_sub(step * back).ok()?));
        let found = candidates.find(|at| *at <= limit && is_true_day(at));
        found.or_else(|| near(now))
    }

    /// The time with `leading` for its first parts.
    fn with_leading(&self, leading: &[i64]) -> Option<DateTime> {
        let mut parts = [0, 1, 1, 0, 0, 0];
        parts[..leading.len()].copy_from_slice(leading);
        let [year, month, day, hour, minute, second] =
            std::array::from_fn(|at| self.civil[at].unwrap_or(parts[at]));
        let first = match (self.week, self.civil[MONTH]) {
            (Some(week), None) => day_in_week(year.try_into().ok()?, week, self.weekday)?,
            _ => Date::new(year.try_into().ok()?, month as i8, 1).ok()?,
        };
        // Added, so that 30 February and a leap second run over as they do in Ruby.
        let since =
            SignedDuration::from_secs((((day - 1) * 24 + hour) * 60 + minute) * 60 + second);
        first.at(0, 0, 0, 0).checked_add(since).ok()
    }
}

fn shorthand(letter: u8) -> Option<&'static str> {
    Some(match letter {
        b'c' => "%a %b %e %H:%M:%S %Y",
        b'D' | b'x' => "%m/%d/%y",
        b'F' => "%Y-%m-%d",
        b'n' | b't' => " ",
        b'R' => "%H:%M",
        b'r' => "%I:%M:%S %p",
        b'T' | b'X' => "%H:%M:%S",
        b'v' => "%e-%b-%Y",
        b'+' => "%a %b %e %H:%M:%S %Z %Y",
        _ => return None,
    })
}

fn day_in_week(year: i16, (week, directive): (i64, u8), weekday: Option<i64>) -> Option<Date> {
    let week_start = match directive {
        b'U' => Weekday::Sunday,
        _ => Weekday::Monday,
    };
    let weekday = weekday.map_or(week_start, |days| Weekday::Sunday.wrapping_add(days));
    if directive == b'V' {
        return Some(ISOWeekDate::new(year, week as i8, weekday).ok()?.date());
    }
    let new_year = Date::new(year, 1, 1).ok()?;
    let first_week = new_year.nth_weekday_of_month(1, week_start).ok()?;
    let days = (week - 1) * 7 + i64::from(weekday.since(week_start));
    first_week
        .checked_add(SignedDuration::from_hours(days * 24))
        .ok()
}

/// Takes the digits of a fraction of a second, and returns it in nanoseconds.
pub fn fraction(rest: &mut &[u8]) -> Option<u32> {
    let len = rest.iter().take_while(|c| c.is_ascii_digit()).count();
    let digits = rest.split_off(..len).filter(|digits| !digits.is_empty())?;
    let padded = digits.iter().chain(&[b'0'; 9]).take(9);
    Some(padded.fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_year_or_date_is_the_latest_that_is_not_far_ahead() {
        let new_year: fn() -> Timestamp = || "2027-01-01T00:00:05Z".parse().unwrap();
        let eve: fn() -> Timestamp = || "2026-12-31T23:59:58Z".parse().unwrap();
        for (now, format, text, expected) in [
            (new_year, "%b %d %T", "Dec 31 23:59:58", "2026-12-31 23:59"),
            (new_year, "%b %d", "Jan  8", "2027-01-08 00:00"),
            (new_year, "%b %d", "Jan  9", "2026-01-09 00:00"),
            (new_year, "%b %d", "Feb 29", "2024-02-29 00:00"),
            (new_year, "%j", "365", "2026-12-31 00:00"),
            (new_year, "%d %R", "31 23:59", "2026-12-31 23:59"),
            (new_year, "%T", "23:59:58", "2026-12-31 23:59"),
            (eve, "%b %d %T", "Jan  1 00:00:05", "2027-01-01 00:00"),
            (eve, "%T", "00:00:05", "2027-01-01 00:00"),
        ] {
            let reading = Reading::of(text.as_bytes()).then(format).unwrap();
            let time = reading.resolve(&Zone::utc(), now).unwrap();
            assert_eq!(Zone::utc().at(time).format("%F %R"), expected, "{text}");
        }
    }
}
