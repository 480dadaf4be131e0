//! Text from an event that holds the separators of the line it is written to.
//!
//! A tag or a label has its control characters escaped, so that it cannot forge a line. A value
//! keeps its bytes, as in Fluentd, unless the conf asks otherwise. Each case is warned about.

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::{Context, Warning};
use logchute_event::text;
use memchr::memmem;

use super::Ending;

/// Names that some formats take for a delimiter, and Hive's way to print its own.
const DELIMITER_NAMES: [&str; 5] = ["TAB", "SPACE", "COMMA", "SOH", "^A"];

/// Warns of a delimiter that is the spelling of a character, where the character was meant.
pub(crate) fn check_delimiter(section: &Section, key: &str, delimiter: &str) {
    let is_name = DELIMITER_NAMES
        .iter()
        .any(|name| name.eq_ignore_ascii_case(delimiter));
    if is_name || (delimiter.len() > 1 && delimiter.starts_with('\\')) {
        let message = format!(
            "the delimiter is these {} characters, as in Fluentd; \
             for one character use double quotes, as in \"\\t\" or \"\\u0001\"",
            delimiter.chars().count()
        );
        section.warn(key, message);
    }
}

/// Writes tags or labels.
pub(super) struct Names {
    /// What they are called in a warning.
    noun: &'static str,
    /// What follows a name, and what ends its field.
    delimiters: [Vec<u8>; 2],
    /// The first byte of each, for a quick test.
    first_bytes: [u8; 2],
    control_in_name: Warning,
    delimiter_in_field: Warning,
}

impl Names {
    pub(super) fn new(noun: &'static str, delimiters: [&str; 2], context: &Context) -> Self {
        Self {
            noun,
            delimiters: delimiters.map(Vec::from),
            first_bytes: delimiters.map(|it| it.bytes().next().unwrap_or(0)),
            control_in_name: context.warning("control_in_name"),
            delimiter_in_field: context.warning("delimiter_in_field"),
        }
    }

    #[inline]
    pub(super) fn write(&self, name: &[u8], out: &mut Vec<u8>) {
        match text::has_control_or(name, self.first_bytes) {
            true => self.write_unusual(name, out),
            false => out.extend_from_slice(name),
        }
    }

    #[cold]
    fn write_unusual(&self, name: &[u8], out: &mut Vec<u8>) {
        let (noun, start) = (self.noun, out.len());
        // A tab ends no line, and Fluentd's readers may count on it.
        escape(name, |byte| byte.is_ascii_control() && byte != b'\t', out);
        let written = &out[start..];
        let shown = Shown(written);
        if written.len() != name.len() {
            let message =
                format_args!("a {noun} holds a control character, and is written as {shown}");
            self.control_in_name.raise(1, message);
        }
        let holds = |delimiter: &Vec<u8>| {
            !delimiter.is_empty() && memmem::find(written, delimiter).is_some()
        };
        if self.delimiters.iter().any(holds) {
            let message = format_args!(
                "the {noun} {shown} holds a delimiter, so a reader will cut it in two; \
                 choose another delimiter or the `json` format"
            );
            self.delimiter_in_field.raise(1, message);
        }
    }
}

/// The start of a text, for a warning.
struct Shown<'a>(&'a [u8]);

impl std::fmt::Display for Shown<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let start = &self.0[..self.0.len().min(200)];
        write!(out, "`{}`", String::from_utf8_lossy(start))
    }
}

fn escape(text: &[u8], is_escaped: impl Fn(u8) -> bool, out: &mut Vec<u8>) {
    for &byte in text {
        match is_escaped(byte) {
            true => out.extend(byte.escape_ascii()),
            false => out.push(byte),
        }
    }
}

parameters! {
    /// Values of several lines.
    pub(super) struct LineBreaks {
        /// Whether to write a line break in a value as `\n` or `\r`. If not, it splits the event's
        /// line, as in Fluentd.
        escape_line_breaks: bool = "false",
    }
}

/// Ends the line of a format that does not quote its values.
pub(super) struct LineEnd {
    ending: &'static [u8],
    on_break: OnBreak,
}

enum OnBreak {
    Keep,
    Warn(Warning),
    Escape,
}

impl LineEnd {
    pub(super) fn of(
        section: &Section,
        delimiter: &str,
        context: &Context,
    ) -> Result<Self, Invalid> {
        let (ending, breaks) = (Ending::of(section), LineBreaks::read(section));
        // `line_format` is the parameter of a SequenceFile, whose records have lengths.
        let is_harmless = section.has("line_format") || delimiter.contains(['\n', '\r']);
        let on_break = match breaks?.escape_line_breaks {
            true => OnBreak::Escape,
            false if is_harmless => OnBreak::Keep,
            false => OnBreak::Warn(context.warning("line_break_in_value").quoting_no_event()),
        };
        Ok(Self {
            ending: ending?,
            on_break,
        })
    }

    /// Ends the line that begins at `start`.
    pub(super) fn write(&self, start: usize, out: &mut Vec<u8>) {
        // Without an ending of the format's, the last value may bring its own.
        let end = match (self.ending, &out[start..]) {
            (b"", [.., b'\r', b'\n']) => out.len() - 2,
            (b"", [.., b'\n']) => out.len() - 1,
            _ => out.len(),
        };
        if memchr::memchr2(b'\n', b'\r', &out[start..end]).is_some() {
            match &self.on_break {
                OnBreak::Keep => {}
                OnBreak::Warn(warning) => warning.raise(
                    1,
                    "a value holds a line break, so its event takes several lines, as in Fluentd; \
                     set `escape_line_breaks true` in <format>, or `add_newline false` if every \
                     value ends in one",
                ),
                OnBreak::Escape => {
                    let line = out.split_off(start);
                    let (body, own_ending) = line.split_at(end - start);
                    escape(body, |byte| matches!(byte, b'\n' | b'\r'), out);
                    out.extend_from_slice(own_ending);
                }
            }
        }
        out.extend_from_slice(self.ending);
    }
}

/// Warns of an event that has none of the fields which a format writes.
pub(super) struct MissingFields {
    message: String,
    warning: Warning,
}

impl MissingFields {
    pub(super) fn new(names: &[impl ToString], parameter: &str, context: &Context) -> Self {
        let names: Vec<_> = names.iter().map(ToString::to_string).collect();
        let message = format!(
            "a record has no field `{}`, so its line is empty, as in Fluentd; check `{parameter}`",
            names.join("` or `")
        );
        let warning = context.warning("missing_field").quoting_no_event();
        Self { message, warning }
    }

    pub(super) fn raise(&self) {
        self.warning.raise(1, &self.message);
    }
}
