//! The named groups of a regular expression.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::regexp::{Flags, Regexp};
use logchute_core::{Context, Plugin, Warning};
use logchute_event::Value;
use logchute_event::pack::MapWriter;

use super::convert::{Conversion, Converter, Defaults, converting};
use super::rows::Framing;
use super::{ParseError, Parser, Split, Syntax, searchable};

pub(crate) const PLUGIN: Plugin<Parser> = Plugin {
    name: "regexp",
    summary: "The named groups of a regular expression.",
    parameters: converting!(Settings),
    configure,
};

parameters! {
    /// The pattern.
    struct Settings {
        /// Each group `(?<name>...)` that takes part in the match becomes a field.
        expression: Regexp,
        /// The old way to write `/.../i`.
        ignorecase: bool = "false",
        /// The old way to write `/.../m`.
        multiline: bool = "false",
    }
}

fn configure(section: &Section, context: &Context) -> Result<Arc<Parser>, Invalid> {
    let settings = Settings::read(section)?;
    let flags = Flags {
        ignore_case: settings.ignorecase,
        dot_all: settings.multiline,
        extended: false,
    };
    let pattern = match flags == Flags::default() {
        true => Ok(settings.expression),
        false => Regexp::new(settings.expression.source(), flags),
    };
    of_pattern(
        pattern,
        (section, "expression"),
        Defaults::TIME_FIELD,
        context,
    )
}

/// From the v0.12 `format /.../`.
pub(super) fn configure_old(
    source: &str,
    section: &Section,
    context: &Context,
) -> Result<Arc<Parser>, Invalid> {
    let pattern = Regexp::new(source, Flags::default());
    of_pattern(pattern, (section, "format"), Defaults::TIME_FIELD, context)
}

/// From the pattern that a parameter gave.
pub(super) fn of_pattern(
    pattern: Result<Regexp, String>,
    (section, key): (&Section, &str),
    defaults: Defaults,
    context: &Context,
) -> Result<Arc<Parser>, Invalid> {
    let conversion = Conversion::configure(section, defaults, context);
    let pattern = pattern.map_err(|reason| section.error(key, reason))?;
    if pattern.names().is_empty() {
        return Err(section.error(key, "name at least one group, as in (?<message>.*)"));
    }
    Ok(Parser::of(Groups::new(pattern, context), conversion?))
}

/// The named groups of a pattern.
pub(super) struct Groups {
    pattern: Regexp,
    unread_text: Warning,
}

impl Groups {
    pub(super) fn new(pattern: Regexp, context: &Context) -> Self {
        let unread_text = context.warning("unread_text");
        Self {
            pattern,
            unread_text,
        }
    }

    /// Calls `each` with every name, and with what its group matched if it took part.
    pub(super) fn each<'a>(
        &self,
        text: Value<'a>,
        mut each: impl FnMut(&str, Option<&'a [u8]>),
    ) -> Result<(), ParseError> {
        let (bytes, text) = searchable(text)?;
        let captures = self.pattern.captures(&text)?.ok_or(ParseError::NoMatch)?;
        for (name, numbers) in self.pattern.names() {
            each(name, captures.last_of(numbers).map(|group| &bytes[group]));
        }
        // `.*` stops at the end of a line, and so cuts off a stack trace.
        if let Some(whole) = captures.get(0).filter(|whole| whole.start == 0)
            && let [b'\n', rest @ ..] = &bytes[whole.end..]
            && !rest.trim_ascii().is_empty()
        {
            let message = "a text has lines after the one that the pattern matched, and they are \
                           not parsed, as in Fluentd; end the pattern with /m so that `.` takes them";
            self.unread_text.raise(1, message);
        }
        Ok(())
    }
}

impl Syntax for Groups {
    fn framing(&self, text: &[u8]) -> Framing<'_> {
        // A match from the first line to the end that holds a line break is one record.
        let Ok((_, text)) = searchable(Value::Bin(text)) else {
            return Framing::Whole;
        };
        let is_whole = self
            .pattern
            .find_at(&text, 0)
            .ok()
            .flatten()
            .is_some_and(|found| {
                !text[..found.start].trim_start().contains('\n')
                    && text[found.end..].trim().is_empty()
                    && text[found].contains('\n')
            });
        if is_whole {
            Framing::Whole
        } else {
            Framing::Lines
        }
    }

    fn split(&self, text: Value<'_>, out: &mut Vec<u8>) -> Result<(), ParseError> {
        let mut map = MapWriter::new(out);
        self.each(text, |name, group| {
            if let Some(group) = group {
                map.field(name, Value::Str(group));
            }
        })
    }

    fn split_into(&self, text: Value<'_>, record: &mut Converter<'_>) -> Option<Split> {
        Some(self.each(text, |name, group| {
            if let Some(group) = group {
                record.field(Value::Str(name.as_bytes()), Value::Str(group));
            }
        }))
    }
}
