//! Reading a time that has no format: the forms that logs use, of those Ruby's `Time.parse` knows.

use super::Reading;

const YEAR_FIRST: [&str; 3] = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"];

/// Ruby reads the day first here, but in the USA the month is.
const DASHED: &str = "%d-%m-%Y";

/// A year of two digits needs a month's name beside it, since `17-05-24` has several readings. It
/// is tried last, or it would take the hour of a date that has no year.
#[rustfmt::skip]
const OTHER_DATES: [&str; 13] = [
    "%d %b %Y", "%d-%b-%Y", "%d/%b/%Y", DASHED, "%d.%m.%Y", "%b %d, %Y", "%b %d", "%b %d %Y", "%d %b",
    "%d %b %y", "%d-%b-%y", "%d/%b/%y", "%b %d, %y",
];

const TIMES: [&str; 5] = ["%H:%M:%S.%N", "%H:%M:%S,%N", "%H:%M:%S", "%H:%M", "%H%M%S"];

pub(super) fn parse(text: &[u8]) -> Option<Reading<'_>> {
    let start = optional(Reading::of(text), &[" [", " "]);
    let start = optional(start, &["%a, ", "%a "]);
    let digits = start.rest.iter().take_while(|c| c.is_ascii_digit()).count();
    // Any other run of digits is a number, such as Unix seconds.
    let dates: &[&str] = match (digits, start.rest.get(digits)) {
        (0..=2, _) => &OTHER_DATES,
        (4, _) => &YEAR_FIRST,
        (6, Some(b' ' | b'T')) => &["%y%m%d"],
        (8 | 14, _) => &["%Y%m%d"],
        _ => return None,
    };
    let on_date = |format: &&str| {
        let mut dated = start.then(format).filter(|it| !it.has_short_year())?;
        dated.may_be_month_first = *format == DASHED;
        with_time(dated).or(Some(dated).filter(is_whole))
    };
    let found = dates.iter().find_map(on_date);
    found.or_else(|| with_time(start).filter(|_| digits <= 2))
}

fn with_time(dated: Reading<'_>) -> Option<Reading<'_>> {
    let timed = first_of(optional(dated, &["T", "t", ":", ", ", " "]), &TIMES)?;
    let timed = optional(optional(timed, &[".%N"]), &[" %p"]);
    let mut timed = optional(timed, &[" %z"]);
    if !timed.has_year() {
        timed = optional(timed, &[" %Y %z", " %Y"]);
    }
    Some(timed).filter(|it| is_whole(it) && !it.has_short_year())
}

/// What follows may be a bracket or the name of a zone, but no further number.
fn is_whole(reading: &Reading<'_>) -> bool {
    !reading.rest.iter().any(u8::is_ascii_digit)
}

fn first_of<'a>(reading: Reading<'a>, formats: &[&str]) -> Option<Reading<'a>> {
    formats.iter().find_map(|format| reading.then(format))
}

fn optional<'a>(reading: Reading<'a>, formats: &[&str]) -> Reading<'a> {
    first_of(reading, formats).unwrap_or(reading)
}
