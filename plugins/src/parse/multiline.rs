//! Records that span lines, such as a message with its stack trace.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::regexp::{Flags, Regexp};
use logchute_core::{Context, Plugin, Warning};
use logchute_event::Value;
use logchute_event::pack::{self, MapWriter};

use super::convert::{Conversion, Defaults, converting};
use super::rows::Framing;
use super::{ParseError, Parser, Span, Syntax, searchable};

pub(crate) const PLUGIN: Plugin<Parser> = Plugin {
    name: "multiline",
    summary: "The named groups of a pattern over several lines. `tail` gathers those lines; \
              elsewhere, the text must already have them.",
    parameters: converting!(Settings),
    configure,
};

const MAX_FORMATS: usize = 20;

parameters! {
    /// The patterns, each between slashes.
    struct Settings {
        /// Matches the first line of each record. Without it, a record ends as soon as its lines
        /// match, or after 1,000 of them.
        format_firstline: Option<Regexp>,
        /// The pattern, or its start: `format2` to `format20` go on with it. `.` matches a line end too.
        _format1 as "format1": String,
        /// No effect: see `emit_unmatched_lines` of `tail`.
        _unmatched_lines as "unmatched_lines": Option<String>,
    }
}

struct Multiline {
    first_line: Option<Regexp>,
    pattern: Regexp,
    unread_text: Warning,
}

fn configure(section: &Section, context: &Context) -> Result<Arc<Parser>, Invalid> {
    let conversion = Conversion::configure(section, Defaults::TIME_FIELD, context);
    let first_line = Settings::read(section)?.format_firstline;
    let flags = Flags {
        dot_all: true,
        ..Flags::default()
    };
    let pattern = Regexp::new(&joined_formats(section)?, flags);
    let pattern = pattern.map_err(|reason| section.error("format1", reason))?;
    if pattern.names().is_empty() {
        return Err(section.error("format1", "name at least one group, as in (?<message>.*)"));
    }
    let syntax = Multiline {
        first_line,
        pattern,
        unread_text: context.warning("unread_text"),
    };
    Ok(Parser::of(syntax, conversion?))
}

fn joined_formats(section: &Section) -> Result<String, Invalid> {
    let (mut joined, mut missing) = (String::new(), None);
    for name in (1..=MAX_FORMATS + 1).map(|number| format!("format{number}")) {
        let Some(format) = section.get(&name) else {
            missing.get_or_insert(name);
            continue;
        };
        let source = format.strip_prefix('/').and_then(|it| it.strip_suffix('/'));
        let fault = match (source, &missing) {
            (_, Some(missing)) => {
                format!("`{missing}` is missing; number the formats without a gap")
            }
            _ if name == format!("format{}", MAX_FORMATS + 1) => {
                format!("there are at most {MAX_FORMATS} formats; join some of them")
            }
            (None, _) => "write the pattern between slashes, with nothing after them".to_owned(),
            (Some(source), _) => {
                joined += source;
                continue;
            }
        };
        return Err(section.error(&name, fault));
    }
    Ok(joined)
}

impl Syntax for Multiline {
    fn span(&self) -> Span {
        match &self.first_line {
            Some(first_line) => Span::FromLine(first_line.clone()),
            None => Span::UntilMatch(self.pattern.clone()),
        }
    }

    fn framing(&self, _: &[u8]) -> Framing<'_> {
        Framing::Whole
    }

    /// As in Fluentd, the pattern is tried again on what follows each match.
    fn split(&self, text: Value<'_>, out: &mut Vec<u8>) -> Result<(), ParseError> {
        let (bytes, text) = searchable(text)?;
        let (mut start, mut records, mut count) = (0, Vec::new(), 0);
        while let Some(captures) = self.pattern.captures(&text[start..])? {
            let mut map = MapWriter::new(&mut records);
            for (name, numbers) in self.pattern.names() {
                if let Some(group) = captures.last_of(numbers) {
                    map.field(name, Value::Str(&bytes[start..][group]));
                }
            }
            let length = captures.get(0).map_or(0, |whole| whole.end);
            start += length + usize::from(bytes.get(start + length) == Some(&b'\n'));
            count += 1;
            if length == 0 || start == bytes.len() {
                break;
            }
        }
        if count == 0 {
            return Err(ParseError::NoMatch);
        }
        if !bytes[start..].trim_ascii().is_empty() {
            let message = "a record goes on after its formats have matched, and the rest is not \
                           parsed, as in Fluentd; end the last format with (?<rest>.*)";
            self.unread_text.raise(1, message);
        }
        pack::array(out, count);
        out.append(&mut records);
        Ok(())
    }
}
