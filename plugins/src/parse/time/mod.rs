//! Reading the time from a field.

mod doubt;
mod recent;

use std::fmt;

use logchute_conf::{Invalid, Section, choices, parameters};
use logchute_core::{Context, Warning};
use logchute_event::strptime::{self, Reading};
use logchute_event::{Time, Value, Zone, text};

use super::convert::Defaults;
use super::{ParseError, ruby};
use doubt::Doubt;
use recent::Recent;

/// How much of a value is quoted in the log.
const MAX_QUOTED_BYTES: usize = 64;

choices! {
    /// The form of a time.
    pub(super) enum TimeType {
        String = "string",
        Unixtime = "unixtime",
        Float = "float",
        Mixed = "mixed",
    }
}

parameters! {
    /// Where the time is.
    pub(super) struct TimeSettings {
        /// The field that holds it. Unless set, `time`, and none for `csv`, `tsv` and `msgpack`.
        pub(super) time_key: Option<String>,
        /// Its form. Unless set, `string`, and `float` for `json` without a `time_format`.
        time_type: Option<TimeType>,
        /// A `strptime` format, or `%iso8601`. Without one, the common forms are recognised.
        pub(super) time_format: Option<String>,
        /// For `time_type mixed`: more formats to try in turn, `unixtime` and `float` among them.
        time_format_fallbacks: Vec<String> = "",
    }
}

impl TimeSettings {
    /// A parser with `format` in place of `time_format`.
    pub(super) fn parser_for(
        &self,
        format: &str,
        section: &Section,
        zone: &Zone,
        context: &Context,
    ) -> Result<TimeParser, Invalid> {
        let settings = Self {
            time_format: Some(format.into()),
            ..self.clone()
        };
        settings.parser(section, Defaults::default(), zone, context)
    }

    pub(super) fn parser(
        &self,
        section: &Section,
        defaults: Defaults,
        zone: &Zone,
        context: &Context,
    ) -> Result<TimeParser, Invalid> {
        let format = self.time_format.as_deref().or(defaults.time_format);
        let kind = self.time_type.unwrap_or(match format {
            None if defaults.is_numeric => TimeType::Float,
            _ => TimeType::String,
        });
        let has_literal_z = |format: &str| format.ends_with('Z') && !format.ends_with("%Z");
        if format.is_some_and(has_literal_z) && !is_utc(zone) {
            let message = "this Z is a plain letter, so the time is not read as UTC, as in \
                           Fluentd; write %z in its place";
            section.warn("time_format", message);
        }
        if let Some(message) = format.and_then(likely_mistake) {
            section.warn("time_format", message);
        }
        if kind != TimeType::Mixed {
            if !self.time_format_fallbacks.is_empty() {
                section.warn("time_format_fallbacks", "this needs `time_type mixed`");
            }
            return Ok(TimeParser::new(kind, format, zone.clone(), context));
        }
        let fallbacks = self.time_format_fallbacks.iter().map(String::as_str);
        let forms: Vec<_> = format
            .into_iter()
            .chain(fallbacks)
            .map(Form::named)
            .collect();
        if forms.is_empty() {
            let message = "`mixed` needs time_format or time_format_fallbacks";
            return Err(section.error("time_type", message));
        }
        Ok(TimeParser {
            forms,
            is_mixed: true,
            ..TimeParser::new(kind, None, zone.clone(), context)
        })
    }
}

/// A format that reads every time without an error, and many of them wrongly.
fn likely_mistake(format: &str) -> Option<&'static str> {
    let has = |directives: &[&str]| directives.iter().any(|it| format.contains(it));
    if has(&["%I", "%-I", "%l"]) && !has(&["%p", "%P"]) {
        Some("a 12-hour clock without %p reads the afternoon as the morning; add %p, or write %H")
    } else if has(&["%M-%d", "%M/%d", "%M%d", "%d-%M", "%d/%M", "%d.%M"]) {
        Some("%M is the minute; for the month write %m")
    } else if has(&["%H:%m", "%H%m"]) {
        Some("%m is the month; for the minute write %M")
    } else {
        None
    }
}

fn is_utc(zone: &Zone) -> bool {
    let (now, half_a_year) = (Time::now().seconds, 182 * 86_400);
    zone.offset_at(now) == 0 && zone.offset_at(now + half_a_year) == 0
}

enum Form {
    Seconds,
    Fractional,
    Common,
    Format(String),
}

impl Form {
    fn named(name: &str) -> Self {
        match name {
            "unixtime" => Self::Seconds,
            "float" => Self::Fractional,
            "string" | "%iso8601" => Self::Common,
            format => Self::Format(format.to_owned()),
        }
    }
}

pub(crate) struct TimeParser {
    forms: Vec<Form>,
    /// Whether a numeric form must leave a text that is no number to the next.
    is_mixed: bool,
    /// For a time that names none.
    zone: Zone,
    recent: Recent,
    unlikely_time: Warning,
    unknown_zone: Warning,
}

impl TimeParser {
    pub(super) fn new(kind: TimeType, format: Option<&str>, zone: Zone, context: &Context) -> Self {
        let form = match kind {
            TimeType::Unixtime => Form::Seconds,
            TimeType::Float => Form::Fractional,
            TimeType::String | TimeType::Mixed => format.map_or(Form::Common, Form::named),
        };
        Self {
            forms: vec![form],
            is_mixed: false,
            zone,
            recent: Recent::new(),
            unlikely_time: context.warning("unlikely_time"),
            unknown_zone: context.warning("unknown_zone"),
        }
    }

    /// One for `format`, or without that for Unix seconds and the common forms.
    #[cfg(feature = "kafka")]
    pub(crate) fn for_format(format: Option<&str>, context: &Context) -> Self {
        let parser = Self::new(TimeType::String, format, Zone::local(), context);
        match format {
            Some(_) => parser,
            None => Self {
                forms: vec![Form::Fractional, Form::Common],
                is_mixed: true,
                ..parser
            },
        }
    }

    pub(crate) fn parse(&self, value: Value<'_>) -> Option<Time> {
        if let Some(time) = value.as_bytes().and_then(|text| self.recent.get(text)) {
            return Some(time);
        }
        let (time, doubt) = self.forms.iter().find_map(|form| self.read(form, value))?;
        if let Some(doubt) = doubt {
            let warning = match doubt.is_about_zone() {
                true => &self.unknown_zone,
                false => &self.unlikely_time,
            };
            warning.raise(1, format_args!("the time {} {doubt}", Quoted(value)));
        }
        Some(time)
    }

    fn read(&self, form: &Form, value: Value<'_>) -> Option<(Time, Option<Doubt>)> {
        let mut scratch = Vec::new();
        let text = text::as_text(value, &mut scratch);
        let reading = match (form, value) {
            (Form::Seconds | Form::Fractional, _) => return self.read_number(form, value, text),
            (Form::Common, _) => Reading::of_common_form(value.as_bytes()?)?,
            (Form::Format(format), Value::Str(_) | Value::Bin(_)) => {
                Reading::of(text).then(format)?
            }
            // Under `mixed`, a number is left to the numeric forms unless the format is one.
            (Form::Format(format), Value::Uint(_) | Value::Float(_)) => {
                let reading = Reading::of(text).then(format);
                reading.filter(|it| it.has_epoch() || (!self.is_mixed && it.rest.is_empty()))?
            }
            (Form::Format(_), _) => return None,
        };
        // `%Y%m%d` would make a date of the first digits of Unix seconds.
        let is_part_of_number = || reading.rest.first().is_some_and(u8::is_ascii_digit);
        if self.is_mixed && is_part_of_number() && ruby::is_decimal(text) {
            return None;
        }
        let time = reading.resolve(&self.zone, jiff::Timestamp::now)?;
        let doubt = Doubt::of_text(&reading, time, &self.zone);
        // A doubt is counted each time, and a missing year depends on the clock.
        if doubt.is_none() && reading.has_year() && value.as_bytes().is_some() {
            self.recent.set(text, time);
        }
        Some((time, doubt))
    }

    fn read_number(
        &self,
        form: &Form,
        value: Value<'_>,
        text: &[u8],
    ) -> Option<(Time, Option<Doubt>)> {
        let time = match form {
            _ if !self.may_be_number(value) => return None,
            // Under `mixed`, Fluentd keeps the fraction of a `unixtime` too.
            Form::Seconds if !self.is_mixed => Time::from_value(ruby::value_to_i(value)?)?,
            _ => fractional(text)?,
        };
        let doubt = match ruby::is_decimal(text) {
            true => Doubt::of_seconds(time),
            false => Some(Doubt::NotANumber),
        };
        Some((time, doubt))
    }

    pub(super) fn complaint(value: Value<'_>) -> ParseError {
        ParseError::BadTime(Quoted(value).to_string())
    }

    fn may_be_number(&self, value: Value<'_>) -> bool {
        match value {
            Value::Uint(_) | Value::Int(_) | Value::Float(_) => true,
            Value::Str(_) | Value::Bin(_) if !self.is_mixed => true,
            other => other
                .as_str()
                .is_some_and(|t| t.trim().parse().is_ok_and(f64::is_finite)),
        }
    }
}

/// The start of a value, as Ruby's `inspect` prints it.
pub(super) struct Quoted<'a>(pub(super) Value<'a>);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = Vec::new();
        text::inspect(self.0, &mut shown);
        shown.truncate(MAX_QUOTED_BYTES);
        out.write_str(&String::from_utf8_lossy(&shown))
    }
}

/// Reads the digits on either side of the point, so that the fraction is exact.
fn fractional(text: &[u8]) -> Option<Time> {
    let mut parts = text.split(|&byte| byte == b'.');
    let seconds = Time::from_value(ruby::to_i(parts.next()?)?)?.seconds;
    let nanos = strptime::fraction(&mut parts.next().unwrap_or_default()).unwrap_or(0);
    Some(Time { seconds, nanos })
}
