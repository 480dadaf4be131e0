//! `Time`, and Fluentd's `EventTime`.

use std::cell::Cell;
use std::rc::Rc;

use logchute_event::strptime::Reading;
use logchute_event::{Time, Zone};

use super::{Called, number};
use crate::budget::Budget;
use crate::error::{Raises, error, raise};
use crate::object::{Clock, Moment, Object, Text};

/// The methods that give a part of the time, with the directive that prints it.
#[rustfmt::skip]
const PARTS: [(&str, &str); 12] = [
    ("year", "%Y"), ("month", "%m"), ("mon", "%m"), ("day", "%d"), ("mday", "%d"), ("hour", "%H"),
    ("min", "%M"), ("sec", "%S"), ("usec", "%6N"), ("nsec", "%N"), ("wday", "%w"), ("yday", "%j"),
];

pub(super) fn call<'a>(
    budget: &Budget,
    this: &Rc<Cell<Moment>>,
    name: &str,
    arguments: &[Object<'a>],
) -> Called<'a> {
    let moment = this.get();
    let turned = |clock| {
        this.set(moment.on(clock));
        Object::Time(this.clone())
    };
    Ok(Some(match (name, arguments) {
        ("to_i", []) => moment.time().seconds.into(),
        ("to_f", []) => moment.to_f().into(),
        ("strftime", [format]) => {
            let (format, mut text) = (format.text()?, Vec::new());
            budget.items(format.len())?;
            // A directive of a few bytes may ask for any width.
            let numbers = format.utf8()?.split(|it: char| !it.is_ascii_digit());
            numbers
                .filter_map(|it| it.parse::<i32>().ok())
                .try_for_each(|width| budget.bytes(width as usize))?;
            moment.zoned().strftime(format.utf8()?, &mut text);
            Text::owned(text).into()
        }
        ("iso8601" | "xmlschema", [] | [_]) => {
            let digits =
                usize::try_from(arguments.first().map_or(Ok(0), Object::int)?).unwrap_or(0);
            budget.bytes(digits)?;
            let (zoned, offset) = (
                moment.zoned(),
                if moment.clock == Clock::Utc {
                    "Z"
                } else {
                    "%:z"
                },
            );
            let fraction = if digits == 0 {
                String::new()
            } else {
                format!(".%{digits}N")
            };
            zoned.format(&format!("%FT%T{fraction}{offset}")).into()
        }
        ("utc" | "gmtime", []) => turned(Clock::Utc),
        ("localtime", _) => turned(clock(arguments.first())?),
        ("getutc" | "getgm", []) => moment.on(Clock::Utc).into(),
        ("getlocal", _) => moment.on(clock(arguments.first())?).into(),
        ("to_time", []) => Object::Time(this.clone()),
        ("dup" | "clone", []) => moment.into(),
        ("-", [Object::Time(earlier)]) => moment.since(earlier.get()).into(),
        ("+", [seconds]) => later(moment, seconds)?.into(),
        ("-", [seconds]) => {
            later(moment, &number::arithmetic("-", &Object::Int(0), seconds)?)?.into()
        }
        ("round" | "floor" | "ceil", [] | [_]) => {
            let digits = arguments
                .first()
                .filter(|it| !it.is_nil())
                .map_or(Ok(0), Object::count)?;
            moment.rounded(name, digits)?.into()
        }
        ("utc?", []) => (moment.clock == Clock::Utc).into(),
        ("utc_offset" | "gmt_offset", []) => {
            i64::from(moment.clock.zone().offset_at(moment.time().seconds)).into()
        }
        ("zone", []) => Some(moment.zoned().format("%Z"))
            .filter(|it| !it.is_empty())
            .into(),
        (_, []) if let Some((_, directive)) = PARTS.iter().find(|it| it.0 == name) => {
            moment.zoned().format(directive).parse::<i64>().ok().into()
        }
        _ => return Ok(None),
    }))
}

pub(super) fn of_event_time<'a>(
    budget: &Budget,
    this: Time,
    name: &str,
    arguments: &[Object<'a>],
) -> Called<'a> {
    Ok(Some(match (name, arguments) {
        ("to_f", []) => (this.seconds as f64 + f64::from(this.nanos) / 1e9).into(),
        ("sec", []) => this.seconds.into(),
        ("nsec", []) => i64::from(this.nanos).into(),
        ("to_time", []) => Moment::local(this).into(),
        _ => return number::call(budget, &this.seconds.into(), name, arguments),
    }))
}

fn later(moment: Moment, seconds: &Object<'_>) -> Raises<Moment> {
    match seconds {
        Object::Float(seconds) => moment.plus_seconds(*seconds),
        whole => moment.plus_nanos(i128::from(whole.int()?) * 1_000_000_000),
    }
}

fn clock(offset: Option<&Object<'_>>) -> Raises<Clock> {
    let seconds = match offset {
        None | Some(Object::Nil) => return Ok(Clock::Local),
        Some(Object::Str(text)) if matches!(&**text, b"UTC" | b"Z" | b"-00:00") => {
            return Ok(Clock::Utc);
        }
        Some(Object::Str(text)) => {
            let offset = Some(text.utf8()?).filter(|it| it.starts_with(['+', '-']));
            offset
                .and_then(|it| it.parse::<Zone>().ok())
                .map(|zone| zone.offset_at(0))
        }
        Some(seconds) => i32::try_from(seconds.int()?).ok(),
    };
    let seconds = seconds.filter(|it| it.unsigned_abs() < 86_400);
    seconds
        .map(Clock::Fixed)
        .ok_or_else(|| error("an offset is written as +09:00 or UTC"))
}

/// `Time.at`.
pub(super) fn at(arguments: &[Object<'_>]) -> Raises<Moment> {
    let epoch = Moment::local(Time::from_seconds(0));
    let (seconds, part, nanos_per_part) = match arguments {
        [Object::Time(time)] => return Ok(time.get()),
        [Object::EventTime(time)] => return Ok(Moment::local(*time)),
        [Object::Ext(kind, payload)] if let Some(time) = Time::from_ext(*kind, payload) => {
            return Ok(Moment::local(time));
        }
        [seconds] => return later(epoch, seconds),
        [seconds, part] => (seconds, part, 1_000),
        [seconds, part, Object::Symbol(unit)] => match &**unit {
            b"millisecond" => (seconds, part, 1_000_000),
            b"usec" | b"microsecond" => (seconds, part, 1_000),
            b"nsec" | b"nanosecond" => (seconds, part, 1),
            _ => return raise("the units of `Time.at` are :millisecond, :usec and :nsec"),
        },
        _ => return raise("`Time.at` takes seconds, a part of a second, and the unit of that"),
    };
    later(epoch, seconds)?.plus_nanos(match part {
        Object::Float(part) => (part * nanos_per_part as f64).floor() as i128,
        whole => i128::from(whole.int()?) * nanos_per_part,
    })
}

/// `Time.parse`, or with a format `Time.strptime`.
pub(super) fn parse(text: &Text<'_>, format: Option<&Text<'_>>) -> Raises<Moment> {
    let reading = match format {
        Some(format) => Reading::of(text).then(format.utf8()?),
        None => Reading::of_common_form(text),
    };
    let unread = || {
        error("a String is not a time in that form; `Time.strptime` takes the format that it has")
    };
    let reading = reading.ok_or_else(unread)?;
    let local = Clock::Local.zone();
    let time = reading
        .resolve(&local, jiff::Timestamp::now)
        .ok_or_else(unread)?;
    let is_minus_zero = [&b"-00:00"[..], b"-0000"]
        .iter()
        .any(|it| text.ends_with(it));
    let is_utc = [&b"Z"[..], b"UTC"]
        .iter()
        .any(|it| it.eq_ignore_ascii_case(reading.zone_name));
    Ok(
        Moment::local(time).on(match reading.offset_seconds.map(|it| it as i32) {
            _ if is_utc || is_minus_zero => Clock::Utc,
            Some(offset) if offset != local.offset_at(time.seconds) => Clock::Fixed(offset),
            _ => Clock::Local,
        }),
    )
}
