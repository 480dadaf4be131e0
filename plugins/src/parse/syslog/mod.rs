//! Syslog messages, by RFC 3164 or RFC 5424.
//!
//! Fluentd has two engines, which find different fields in the same text. Both are followed here,
//! without regular expressions and in linear time.

mod rfc3164;
mod rfc5424;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, choices, parameters};
use logchute_core::{Context, Plugin, Warning};
use logchute_event::pack::MapWriter;
use logchute_event::{Time, Value};

use super::convert::{Conversion, EventTimeSettings};
use super::time::{Quoted, TimeParser, TimeSettings, TimeType};
use super::{ParseError, Parser, Syntax, ruby};
use crate::format::ZoneSettings;

pub(crate) const PLUGIN: Plugin<Parser> = Plugin {
    name: "syslog",
    summary: "A syslog message: `host`, `ident`, `pid` and `message`, and by RFC 5424 also `msgid` \
              and `extradata`. Its `time_format` is `%b %d %H:%M:%S` unless set.",
    parameters: &[
        Settings::DECLARATION,
        EventTimeSettings::DECLARATION,
        TimeSettings::DECLARATION,
        ZoneSettings::DECLARATION,
    ],
    configure: |section, context| Ok(configure(section, context, false)?.0),
};

const RFC3164_TIME: &str = "%b %d %H:%M:%S";
const RFC5424_WHOLE_SECONDS: &str = "%Y-%m-%dT%H:%M:%S%z";

choices! {
    /// The standard that messages follow.
    enum MessageFormat {
        Rfc3164 = "rfc3164",
        Rfc5424 = "rfc5424",
        Auto = "auto",
    }

    /// How the fields are found.
    enum Engine {
        Regexp = "regexp",
        String = "string",
    }
}

parameters! {
    /// The form of a message.
    struct Settings {
        /// The standard. `auto` tells them apart by the version that follows the priority.
        message_format: MessageFormat = "rfc3164",
        /// Whether a message begins with `<PRI>`, which becomes `pri`. Unless set, only in a `syslog` source.
        with_priority: Option<bool>,
        /// The time of RFC 5424. It is also read without its fraction.
        rfc5424_time_format: String = "%Y-%m-%dT%H:%M:%S.%L%z",
        /// `string` keeps all lines of an RFC 3164 message, and the words before a later colon.
        parser_engine or "parser_type": Engine = "regexp",
        /// For the `string` engine: whether the first word is the `ident` even without a colon.
        support_colonless_ident: bool = "true",
    }
}

/// A `syslog` parser, and whether it reads the priority, which it does unless set if `by_default`.
pub(crate) fn configure(
    section: &Section,
    context: &Context,
    by_default: bool,
) -> Result<(Arc<Parser>, bool), Invalid> {
    let (settings, time) = (Settings::read(section), TimeSettings::read(section));
    let (zone, event_time) = (
        ZoneSettings::of(section, true),
        EventTimeSettings::read(section),
    );
    let (settings, time, zone) = (settings?, time?, zone?);
    let format = |format: &str| {
        Ok(TimeFormat {
            parser: time.parser_for(format, section, &zone, context)?,
            words: format.split(' ').filter(|it| !it.is_empty()).count().max(1),
        })
    };
    let own = time.time_format.as_deref();
    let rfc3164 = own.unwrap_or(RFC3164_TIME);
    let rfc5424 = own.filter(|_| settings.message_format == MessageFormat::Rfc5424);
    let with_priority = settings.with_priority.unwrap_or(by_default);
    let plain = |format| TimeParser::new(TimeType::String, format, zone.clone(), context);
    let syntax = Syslog {
        with_priority,
        keeps_time: event_time?.keep_time_key,
        has_fixed_width_time: [RFC3164_TIME, "%b %d %H:%M:%S.%N"].contains(&rfc3164),
        rfc3164_time: format(rfc3164)?,
        rfc5424_time: format(rfc5424.unwrap_or(&settings.rfc5424_time_format))?,
        whole_seconds: plain(Some(RFC5424_WHOLE_SECONDS)),
        iso8601: plain(None),
        unread_text: context.warning("unread_text"),
        missing_host: context.warning("missing_host"),
        settings,
    };
    let conversion = Conversion::of_time_only(section, None)?;
    Ok((Parser::of(syntax, conversion), with_priority))
}

struct TimeFormat {
    parser: TimeParser,
    /// How many words of a message it takes.
    words: usize,
}

struct Syslog {
    settings: Settings,
    with_priority: bool,
    keeps_time: bool,
    /// Whether the `string` engine takes the time by its length.
    has_fixed_width_time: bool,
    rfc3164_time: TimeFormat,
    rfc5424_time: TimeFormat,
    whole_seconds: TimeParser,
    iso8601: TimeParser,
    unread_text: Warning,
    missing_host: Warning,
}

/// The parts of a message.
#[derive(Default)]
struct Message<'a> {
    pri: Option<Value<'static>>,
    time: Option<Time>,
    time_text: Cow<'a, [u8]>,
    host: Option<&'a [u8]>,
    ident: Option<&'a [u8]>,
    pid: Option<&'a [u8]>,
    msgid: Option<&'a [u8]>,
    extradata: Option<Cow<'a, [u8]>>,
    text: Option<&'a [u8]>,
}

impl Syntax for Syslog {
    fn split(&self, text: Value<'_>, out: &mut Vec<u8>) -> Result<(), ParseError> {
        self.split_with_time(text, out).map(drop)
    }

    fn split_with_time(
        &self,
        text: Value<'_>,
        out: &mut Vec<u8>,
    ) -> Result<Option<Time>, ParseError> {
        let bytes = text.as_bytes().ok_or(ParseError::NotText)?;
        if self.uses_regexp() && matches!(text, Value::Str(_)) && str::from_utf8(bytes).is_err() {
            return Err(ParseError::InvalidUtf8);
        }
        let is_rfc5424 = match self.settings.message_format {
            MessageFormat::Auto => priority(bytes).is_some_and(|(_, it)| rfc5424::has_version(it)),
            format => format == MessageFormat::Rfc5424,
        };
        let (pri, rest) = match (self.with_priority, self.uses_regexp()) {
            (false, _) => Some((None, bytes)),
            (true, true) => priority(bytes),
            (true, false) => any_priority(bytes),
        }
        .ok_or(ParseError::NoMatch)?;
        let message = match is_rfc5424 {
            true => self.rfc5424(rest)?,
            false => self.rfc3164(rest)?,
        };
        let message = Message { pri, ..message };
        self.write(&message, is_rfc5424, out);
        Ok(message.time)
    }
}

impl Syslog {
    fn uses_regexp(&self) -> bool {
        self.settings.parser_engine == Engine::Regexp
    }

    /// Appends the record, with its fields in the order of Fluentd's engine.
    fn write(&self, message: &Message<'_>, is_rfc5424: bool, out: &mut Vec<u8>) {
        let [host, ident, pid, msgid, extradata, text, time] = [
            ("host", message.host),
            ("ident", message.ident),
            ("pid", message.pid),
            ("msgid", message.msgid),
            ("extradata", message.extradata.as_deref()),
            ("message", message.text),
            ("time", self.keeps_time.then_some(&*message.time_text)),
        ]
        .map(|(name, text)| (name, text.map(Value::Str)));
        let pri = ("pri", message.pri);
        let fields = match (self.uses_regexp(), is_rfc5424) {
            (true, _) => [pri, time, host, ident, pid, msgid, extradata, text],
            (false, false) => [host, pri, ident, pid, msgid, extradata, text, time],
            (false, true) => [host, ident, pid, msgid, pri, extradata, text, time],
        };
        let mut map = MapWriter::new(out);
        for (name, value) in fields {
            if let Some(value) = value {
                map.field(name, value);
            }
        }
    }

    /// Counts a message of which the `regexp` engine leaves out these parts.
    fn note_unread(&self, parts: &[&[u8]]) {
        if let Some(part) = parts.iter().find(|part| !part.trim_ascii().is_empty()) {
            let message = format_args!(
                "the syslog parser leaves {} out of a message, as in Fluentd; \
                 set `parser_engine string` to keep it",
                Quoted(Value::Str(part))
            );
            self.unread_text.raise(1, message);
        }
    }
}

/// The number in `<PRI>`, of one to three digits, and what follows it.
fn priority(text: &[u8]) -> Option<(Option<Value<'static>>, &[u8])> {
    let text = text.strip_prefix(b"<")?;
    let (digits, rest) = text.split_at(leading_digits(text));
    let rest = rest.strip_prefix(b">")?;
    matches!(digits.len(), 1..=3).then(|| (ruby::to_i(digits), rest))
}

/// The same for the `string` engine, which takes any text for a number.
fn any_priority(text: &[u8]) -> Option<(Option<Value<'static>>, &[u8])> {
    let (number, rest) = split_once(text.strip_prefix(b"<")?, b'>')?;
    (!number.is_empty()).then_some((Some(ruby::to_i(number)?), rest))
}

fn leading_digits(text: &[u8]) -> usize {
    text.iter().take_while(|byte| byte.is_ascii_digit()).count()
}

fn split_once(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    memchr::memchr(separator, text).map(|at| (&text[..at], &text[at + 1..]))
}

fn without_leading_spaces(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|&&byte| byte == b' ').count()..]
}

/// The first `count` words with one space for several, and what follows the space after them.
fn words(text: &[u8], count: usize) -> Option<(Cow<'_, [u8]>, &[u8])> {
    let mut rest = text;
    for _ in 0..count {
        rest = split_once(without_leading_spaces(rest), b' ')?.1;
    }
    let mut words = Cow::from(&text[..text.len() - rest.len() - 1]);
    if words.windows(2).any(|pair| pair == b"  ") {
        (words.to_mut()).dedup_by(|left, right| *left == b' ' && *right == b' ');
    }
    Some((words, rest))
}
