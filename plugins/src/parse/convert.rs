//! What every parser does with the fields it has found.

use logchute_conf::{Invalid, Pairs, Parameters, Section, parameters};
use logchute_core::regexp::{Regexp, scrub};
use logchute_core::{Context, Warning};
use logchute_event::pack::{self, MapWriter};
use logchute_event::{Record, Time, Value, Zone, text};

use super::time::{Quoted, TimeParser, TimeSettings, TimeType};
use super::{ParseError, ruby};
use crate::format::ZoneSettings;

parameters! {
    /// The values.
    pub(super) struct ValueSettings {
        /// Conversions, as `field:type,field:type`. A type is `string`, `integer`, `float`, `bool`,
        /// `array` or `array:DELIMITER`, `time` or `time:FORMAT` or `time:ZONE:FORMAT`.
        types: Option<String>,
        /// The v0.12 way to change the `,` in `types`.
        types_delimiter: String = ",",
        /// The v0.12 way to change the `:` after a field in `types`.
        types_label_delimiter: String = ":",
        /// A string that matches this becomes nil.
        null_value_pattern: Option<Regexp>,
        /// Whether an empty string becomes nil.
        null_empty_string: bool = "false",
    }

    /// The event's time.
    pub(super) struct EventTimeSettings {
        /// Whether the field that holds the time stays in the record.
        pub(super) keep_time_key: bool = "false",
        /// Whether a text without a time gets the present one. If not, the event keeps its own.
        estimate_current_event: bool = "true",
        /// Has no effect, since matching is bounded by steps.
        timeout: Option<std::time::Duration>,
    }
}

/// What a parser that converts its values reads, besides its own parameters.
macro_rules! converting {
    ($($own:ty)?) => {
        &[
            $(<$own as logchute_conf::Parameters>::DECLARATION,)?
            <$crate::parse::convert::ValueSettings as logchute_conf::Parameters>::DECLARATION,
            <$crate::parse::convert::EventTimeSettings as logchute_conf::Parameters>::DECLARATION,
            <$crate::parse::time::TimeSettings as logchute_conf::Parameters>::DECLARATION,
            <$crate::format::ZoneSettings as logchute_conf::Parameters>::DECLARATION,
        ]
    };
}
pub(super) use converting;

/// A parser's own defaults for the time.
#[derive(Clone, Copy, Default)]
pub(super) struct Defaults {
    pub(super) time_key: Option<&'static str>,
    pub(super) time_format: Option<&'static str>,
    /// Whether the time is a number unless it has a format.
    pub(super) is_numeric: bool,
}

impl Defaults {
    /// The time is a text in the field `time`.
    pub(super) const TIME_FIELD: Self = Self {
        time_key: Some("time"),
        time_format: None,
        is_numeric: false,
    };
}

enum Type {
    String,
    Integer,
    Float,
    Bool,
    Array(String),
    Time(TimeParser),
}

/// A field that `types` names.
struct Typed {
    name: String,
    to: Type,
    bad_conversion: Warning,
}

pub(super) struct Conversion {
    event_time: EventTimeSettings,
    time_field: Option<(String, TimeParser)>,
    types: Vec<Typed>,
    null_value_pattern: Option<Regexp>,
    null_empty_string: bool,
}

impl Conversion {
    pub(super) fn configure(
        section: &Section,
        defaults: Defaults,
        context: &Context,
    ) -> Result<Self, Invalid> {
        let (values, time) = (ValueSettings::read(section), TimeSettings::read(section));
        let zone = ZoneSettings::of(section, true);
        let (values, time, zone) = (values?, time?, zone?);
        let key = time.time_key.as_deref().or(defaults.time_key);
        let parser = time.parser(section, defaults, &zone, context)?;
        let types = values
            .types(&zone, context)
            .map_err(|why| section.error("types", why))?;
        Ok(Self {
            types,
            null_value_pattern: values.null_value_pattern,
            null_empty_string: values.null_empty_string,
            ..Self::of_time_only(section, key.map(|key| (key.to_owned(), parser)))?
        })
    }

    /// For a parser whose values are final.
    pub(super) fn of_time_only(
        section: &Section,
        time_field: Option<(String, TimeParser)>,
    ) -> Result<Self, Invalid> {
        Ok(Self {
            event_time: EventTimeSettings::read(section)?,
            time_field,
            types: Vec::new(),
            null_value_pattern: None,
            null_empty_string: false,
        })
    }

    /// Appends the finished record and returns its time.
    pub(super) fn apply(
        &self,
        record: Record<'_>,
        out: &mut Vec<u8>,
    ) -> Result<Option<Time>, ParseError> {
        let mut converter = self.converter(out);
        (record.fields()).for_each(|(key, value)| converter.field(key, value));
        converter.finish()
    }

    /// Begins a record at the end of `out`.
    pub(super) fn converter<'a>(&'a self, out: &'a mut Vec<u8>) -> Converter<'a> {
        Converter {
            conversion: self,
            map: MapWriter::new(out),
            time: Ok(None),
        }
    }

    #[inline]
    fn means_nil(&self, value: Value<'_>) -> Result<bool, ParseError> {
        Ok(match (value.as_bytes(), &self.null_value_pattern) {
            (Some(b""), _) if self.null_empty_string => true,
            (Some(text), Some(pattern)) => pattern.is_match(&scrub(text))?,
            _ => false,
        })
    }
}

/// A record that is being converted, one field after another.
pub(super) struct Converter<'a> {
    conversion: &'a Conversion,
    map: MapWriter<'a>,
    /// Its time so far, or its first error.
    time: Result<Option<Time>, ParseError>,
}

impl Converter<'_> {
    /// Takes a field whose key it has not had before.
    #[inline]
    pub(super) fn field(&mut self, key: Value<'_>, value: Value<'_>) {
        if self.time.is_ok()
            && let Err(error) = self.try_field(key, value)
        {
            self.time = Err(error);
        }
    }

    #[inline]
    fn try_field(&mut self, key: Value<'_>, value: Value<'_>) -> Result<(), ParseError> {
        let conversion = self.conversion;
        let is = |name: &String| key.as_bytes() == Some(name.as_bytes());
        if let Some((_, parser)) = conversion.time_field.as_ref().filter(|(name, _)| is(name)) {
            let time = parser.parse(value);
            self.time = Ok(Some(time.ok_or_else(|| TimeParser::complaint(value))?));
            if !conversion.event_time.keep_time_key {
                return Ok(());
            }
        }
        let out = self.map.key(key);
        match conversion.types.iter().rfind(|typed| is(&typed.name)) {
            _ if conversion.means_nil(value)? => pack::value(out, Value::Nil),
            Some(typed) if !matches!(value, Value::Nil | Value::Bool(false)) => {
                typed.convert(value, out);
            }
            _ => pack::value(out, value),
        }
        Ok(())
    }

    /// Ends the record and returns its time.
    pub(super) fn finish(self) -> Result<Option<Time>, ParseError> {
        let estimates = self.conversion.event_time.estimate_current_event;
        Ok(self.time?.or_else(|| estimates.then(Time::now)))
    }
}

impl ValueSettings {
    fn types(&self, zone: &Zone, context: &Context) -> Result<Vec<Typed>, String> {
        let text = self.types.as_deref().unwrap_or_default();
        let pairs = if text.starts_with('{') {
            <Pairs<String> as logchute_conf::Value>::parse(text)?.0
        } else {
            let pair = |item: &str| match item.trim().split_once(&self.types_label_delimiter) {
                Some((name, kind)) => Ok((name.to_owned(), kind.to_owned())),
                None => Err(format!("expected `field:type`, not `{item}`")),
            };
            let items = text.split_terminator(&self.types_delimiter);
            items.map(pair).collect::<Result<_, _>>()?
        };
        let typed = |(name, kind): (String, String)| {
            Ok(Typed {
                name,
                to: Type::parse(&kind, zone, context)?,
                bad_conversion: context.warning("bad_conversion"),
            })
        };
        pairs.into_iter().map(typed).collect()
    }
}

impl Type {
    fn parse(text: &str, zone: &Zone, context: &Context) -> Result<Self, String> {
        let (kind, option) = text.split_once(':').unzip();
        Ok(match kind.unwrap_or(text) {
            "string" => Self::String,
            "integer" => Self::Integer,
            "float" => Self::Float,
            "bool" => Self::Bool,
            "array" => Self::Array(option.unwrap_or(",").to_owned()),
            "time" => {
                let zoned = option.and_then(|option| option.split_once(':'));
                let zoned =
                    zoned.and_then(|(name, format)| Some((name.parse().ok()?, Some(format))));
                let (zone, format) = zoned.unwrap_or((zone.clone(), option));
                Self::Time(TimeParser::new(TimeType::String, format, zone, context))
            }
            other => {
                let known = "string, integer, float, bool, array, time";
                return Err(format!("`{other}` is not one of {known}"));
            }
        })
    }

    /// Appends the converted value, and returns whether the value was of this type.
    fn convert(&self, value: Value<'_>, out: &mut Vec<u8>) -> bool {
        let mut scratch = Vec::new();
        let text = text::as_text(value, &mut scratch);
        match self {
            Self::String => {
                pack::str(out, text);
                true
            }
            Self::Integer => {
                // A number too large for MessagePack stays as it was, and so keeps its digits.
                pack::value(out, ruby::value_to_i(value).unwrap_or(value));
                ruby::is_decimal(text)
            }
            Self::Float => {
                pack::value(out, Value::Float(ruby::to_f(value).unwrap_or(0.0)));
                ruby::is_decimal(text) || scrub(text).trim().parse().is_ok_and(f64::is_finite)
            }
            Self::Bool => {
                let is = |word: &&str| text.eq_ignore_ascii_case(word.as_bytes());
                let is_true = ["true", "yes", "1"].iter().any(is);
                pack::value(out, Value::Bool(is_true));
                is_true || ["false", "no", "0"].iter().any(is)
            }
            Self::Array(delimiter) => {
                let text = scrub(text);
                let parts = ruby::split(&text, delimiter, usize::MAX);
                // Ruby leaves out the empty parts at the end.
                let filled = parts.clone().zip(1..).filter(|(part, _)| !part.is_empty());
                let len = filled.last().map_or(0, |(_, number)| number);
                pack::array(out, len);
                parts.take(len).for_each(|part| pack::str(out, &text[part]));
                true
            }
            Self::Time(parser) => {
                let time = parser.parse(value);
                match time {
                    Some(time) => pack::time(out, time),
                    None => pack::value(out, Value::Nil),
                }
                time.is_some()
            }
        }
    }
}

impl Typed {
    fn convert(&self, value: Value<'_>, out: &mut Vec<u8>) {
        if !self.to.convert(value, out) {
            let message = format_args!(
                "`{}` holds {}, which is not of its type in `types` and becomes 0, false, nil or \
                 its first digits, as in Fluentd; make such a value nil with `null_value_pattern`",
                self.name,
                Quoted(value)
            );
            self.bad_conversion.raise(1, message);
        }
    }
}
