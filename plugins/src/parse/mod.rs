//! Parsers: how a text becomes a record and a time.
//!
//! Each `@type` is a [`Syntax`], which finds the fields. What follows is the same for all: taking
//! out the time, and converting the values.

pub(crate) mod access_log;
pub(crate) mod charset;
mod convert;
pub(crate) mod csv;
pub(crate) mod in_http;
pub(crate) mod json;
pub(crate) mod ltsv;
pub(crate) mod msgpack;
pub(crate) mod multiline;
pub(crate) mod none;
pub(crate) mod regexp;
mod rows;
pub(crate) mod ruby;
pub(crate) mod syslog;
#[cfg(test)]
mod tests;
mod time;
pub(crate) mod tsv;

use std::borrow::Cow;
use std::sync::Arc;

use logchute_conf::{Invalid, Section};
use logchute_core::Context;
use logchute_core::regexp::{Regexp, TooSlow};
use logchute_event::{Record, Time, Value};

use convert::{Conversion, Converter};
use rows::Framing;
pub use rows::{Header, Rows};
#[cfg(feature = "kafka")]
pub(crate) use time::TimeParser;

/// The parameters that are read beside a v0.12 `format`. Fluentd ignores the rest there, even `timezone`.
#[rustfmt::skip]
pub(crate) const FLAT_NAMES: &[&str] = &[
    "format",
    "types",
    "types_delimiter",
    "types_label_delimiter",
    "keys",
    "time_key",
    "time_format",
    "localtime",
    "utc",
    "delimiter",
    "keep_time_key",
    "null_empty_string",
    "null_value_pattern",
    "json_parser",
    "label_delimiter",
    "message_key",
    "format_firstline",
    "format1", "format2", "format3", "format4", "format5", "format6", "format7",
    "format8", "format9", "format10", "format11", "format12", "format13", "format14",
    "format15", "format16", "format17", "format18", "format19", "format20",
    "with_priority",
    "message_format",
    "rfc5424_time_format",
];

/// Why a text gave no record.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    /// It is not of this format.
    #[error("the text is not in the parser's format")]
    NoMatch,
    /// It is a string, but not valid UTF-8.
    #[error("the text is not valid UTF-8; set `replace_invalid_sequence true` to parse it anyway")]
    InvalidUtf8,
    /// It is neither a string nor binary data.
    #[error("the value to parse is not a string")]
    NotText,
    /// It breaks the rules of CSV.
    #[error("the text is not CSV: a quote is out of place")]
    StrayQuote,
    /// Its time, of which this is the start, cannot be read.
    #[error("the time {0} does not fit time_type and time_format")]
    BadTime(String),
    /// This field holds text, where only a number can be read as a time.
    #[error("`{0}` must hold Unix seconds, unless <parse> has a `time_format`")]
    TimeIsText(String),
    /// A pattern took too many steps.
    #[error(transparent)]
    TooSlow(#[from] TooSlow),
}

/// Which lines of a file make one text.
pub(crate) enum Span {
    Line,
    /// Those from one that matches this to the next that does.
    FromLine(Regexp),
    /// As many as it takes for this to match.
    UntilMatch(Regexp),
}

/// Whether a text could be split into fields.
type Split = Result<(), ParseError>;

/// Finds the fields in a text.
trait Syntax: Send + Sync {
    /// Appends a map of them, or an array of such maps.
    fn split(&self, text: Value<'_>, out: &mut Vec<u8>) -> Result<(), ParseError>;

    /// The same, for a syntax that reads the time itself, and returns it.
    fn split_with_time(
        &self,
        text: Value<'_>,
        out: &mut Vec<u8>,
    ) -> Result<Option<Time>, ParseError> {
        self.split(text, out).map(|()| None)
    }

    /// Gives each field straight to `record`, if this syntax finds one map with no key twice.
    fn split_into(&self, _: Value<'_>, _: &mut Converter<'_>) -> Option<Split> {
        None
    }

    /// Whether any byte may stand in a record, so that no delimiter can end one.
    fn is_binary(&self) -> bool {
        false
    }

    fn span(&self) -> Span {
        Span::Line
    }

    /// How the records in a text with line breaks follow one another.
    fn framing(&self, _text: &[u8]) -> Framing<'_> {
        Framing::Lines
    }
}

/// A record, with its time unless the text has none and `estimate_current_event` is off.
pub type Parsed<'a> = (Option<Time>, Record<'a>);

/// A `<parse>`.
pub struct Parser {
    syntax: Box<dyn Syntax>,
    conversion: Conversion,
}

impl Parser {
    fn of(syntax: impl Syntax + 'static, conversion: Conversion) -> Arc<Self> {
        let syntax = Box::new(syntax);
        Arc::new(Self { syntax, conversion })
    }

    /// Reads the `<parse>` of a plugin, or else its v0.12 `format` and the parameters beside that.
    pub fn configure(section: &Section, context: &Context) -> Result<Arc<Self>, Invalid> {
        match section.section("parse") {
            Some(own) => context.configure(context.registry().table(), &own, None),
            None => section.with_only(FLAT_NAMES, |flat| Self::configure_flat(flat, context)),
        }
    }

    /// Reads a v0.12 `format`, and whatever its parser takes from `section`.
    pub(crate) fn configure_flat(
        section: &Section,
        context: &Context,
    ) -> Result<Arc<Self>, Invalid> {
        let Some(name) = section.get("format") else {
            return Err(section.error("", "add a <parse> section with the @type of the text"));
        };
        if let Some(source) = name
            .strip_prefix('/')
            .and_then(|rest| rest.strip_suffix('/'))
        {
            return regexp::configure_old(source, section, context);
        }
        let parsers = context.registry().table::<Self>();
        let plugin = parsers.find(name).ok_or_else(|| {
            let names: Vec<_> = parsers.plugins.iter().map(|p| p.name).collect();
            let names = names.join(", ");
            section.error(
                "format",
                format!("`{name}` is not a /regexp/ or one of {names}"),
            )
        })?;
        (plugin.configure)(section, context)
    }

    /// Whether it reads MessagePack, which no delimiter can end.
    pub(crate) fn is_binary(&self) -> bool {
        self.syntax.is_binary()
    }

    pub(crate) fn span(&self) -> Span {
        self.syntax.span()
    }

    /// Calls `each` once, or for a JSON array once for each element.
    pub fn parse(&self, text: Value<'_>, mut each: impl FnMut(Result<Parsed<'_>, ParseError>)) {
        let capacity = 2 * text.as_bytes().map_or(0, <[u8]>::len);
        let mut converted = Vec::with_capacity(capacity);
        let mut record = self.conversion.converter(&mut converted);
        if let Some(found) = self.syntax.split_into(text, &mut record) {
            let time = found.and(record.finish());
            return each(time.map(|time| (time, Record::new(&converted))));
        }
        drop(record);
        let mut fields = Vec::with_capacity(capacity);
        let own_time = match self.syntax.split_with_time(text, &mut fields) {
            Ok(time) => time,
            Err(error) => return each(Err(error)),
        };
        let mut finish = |value| {
            let Some(Value::Map(record)) = value else {
                return each(Err(ParseError::NoMatch));
            };
            converted.clear();
            let time = self.conversion.apply(record, &mut converted);
            each(time.map(|time| (own_time.or(time), Record::new(&converted))));
        };
        match Value::read(&fields) {
            Some(Value::Array(array)) => array.items().map(Some).for_each(finish),
            other => finish(other),
        }
    }
}

/// The bytes of a value, and a text to search in which every offset is the same.
///
/// As in Ruby, a string must be valid, while binary data may hold any bytes.
fn searchable(text: Value<'_>) -> Result<(&[u8], Cow<'_, str>), ParseError> {
    // A SUB for each byte of an invalid sequence, which has at most three.
    const SUBSTITUTE: &str = "\x1a\x1a\x1a";
    let bytes = text.as_bytes().ok_or(ParseError::NotText)?;
    let searchable = match (str::from_utf8(bytes), text) {
        (Ok(valid), _) => Cow::Borrowed(valid),
        (Err(_), Value::Str(_)) => return Err(ParseError::InvalidUtf8),
        (Err(_), _) => {
            let chunks = bytes.utf8_chunks();
            let pieces = chunks.flat_map(|c| [c.valid(), &SUBSTITUTE[..c.invalid().len()]]);
            Cow::Owned(pieces.collect())
        }
    };
    Ok((bytes, searchable))
}
