//! Reading the time from a field.

mod guess;
mod strptime;

use logchute_conf::{Invalid, Section, choices, parameters};
use logchute_event::{Time, Value, Zone, text};

use super::convert::Defaults;
use super::{ParseError, ruby};
use strptime::Reading;

/// How much of a time that cannot be read is quoted in the log.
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
        /// The field that holds it. Unless set, `time`, and none for `csv` and `tsv`.
        pub(super) time_key: Option<String>,
        /// Its form. Unless set, `string`, and `float` for `json` without a `time_format`.
        time_type: Option<TimeType>,
        /// A `strptime` format, or `%iso8601`. Without one, the common forms are recognised.
        time_format: Option<String>,
        /// For `time_type mixed`: more formats to try in turn, `unixtime` and `float` among them.
        time_format_fallbacks: Vec<String> = "",
    }
}

impl TimeSettings {
    pub(super) fn parser(
        &self,
        section: &Section,
        defaults: Defaults,
        zone: &Zone,
    ) -> Result<TimeParser, Invalid> {
        let format = self.time_format.as_deref().or(defaults.time_format);
        let kind = self.time_type.unwrap_or(match format {
            None if defaults.is_numeric => TimeType::Float,
            _ => TimeType::String,
        });
        if kind != TimeType::Mixed {
            if !self.time_format_fallbacks.is_empty() {
                section.warn("time_format_fallbacks", "this needs `time_type mixed`");
            }
            return Ok(TimeParser::new(kind, format, zone.clone()));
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
            zone: zone.clone(),
        })
    }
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

pub(super) struct TimeParser {
    forms: Vec<Form>,
    /// Whether a numeric form must leave a text that is no number to the next.
    is_mixed: bool,
    /// For a time that names none.
    zone: Zone,
}

impl TimeParser {
    pub(super) fn new(kind: TimeType, format: Option<&str>, zone: Zone) -> Self {
        let form = match kind {
            TimeType::Unixtime => Form::Seconds,
            TimeType::Float => Form::Fractional,
            TimeType::String | TimeType::Mixed => format.map_or(Form::Common, Form::named),
        };
        Self {
            forms: vec![form],
            is_mixed: false,
            zone,
        }
    }

    pub(super) fn parse(&self, value: Value<'_>) -> Option<Time> {
        self.forms.iter().find_map(|form| match form {
            Form::Seconds | Form::Fractional if !self.may_be_number(value) => None,
            Form::Seconds => Time::from_value(ruby::value_to_i(value)?),
            Form::Fractional => fractional(text::as_text(value, &mut Vec::new())),
            Form::Common => guess::parse(value.as_bytes()?)?.resolve(&self.zone),
            Form::Format(format) => Reading::of(value.as_bytes()?)
                .then(format)?
                .resolve(&self.zone),
        })
    }

    pub(super) fn complaint(value: Value<'_>) -> ParseError {
        let mut shown = Vec::new();
        text::inspect(value, &mut shown);
        shown.truncate(MAX_QUOTED_BYTES);
        ParseError::BadTime(String::from_utf8_lossy(&shown).into_owned())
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

/// Reads the digits on either side of the point, so that the fraction is exact.
fn fractional(text: &[u8]) -> Option<Time> {
    let mut parts = text.split(|&byte| byte == b'.');
    let seconds = Time::from_value(ruby::to_i(parts.next()?)?)?.seconds;
    let nanos = strptime::fraction(&mut parts.next().unwrap_or_default()).unwrap_or(0);
    Some(Time { seconds, nanos })
}
