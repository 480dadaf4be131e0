//! Fields as `label:value`, separated by tabs.

use std::ops::Range;
use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::regexp::{Regexp, TooSlow};
use logchute_core::{Context, Plugin, Warning};
use logchute_event::Value;
use logchute_event::pack::MapWriter;

use super::convert::{Conversion, Defaults, converting};
use super::{ParseError, Parser, Syntax, ruby, searchable};
use crate::format::check_delimiter;

pub(crate) const PLUGIN: Plugin<Parser> = Plugin {
    name: "ltsv",
    summary: "Fields as `label:value`, separated by tabs.",
    parameters: converting!(Settings),
    configure,
};

parameters! {
    /// The separators.
    struct Settings {
        /// What stands between fields.
        delimiter: String = "\t",
        /// The same as a pattern, which overrides `delimiter`.
        delimiter_pattern: Option<Regexp>,
        /// What stands between a label and its value.
        label_delimiter: String = ":",
    }
}

fn configure(section: &Section, context: &Context) -> Result<Arc<Parser>, Invalid> {
    let conversion = Conversion::configure(section, Defaults::TIME_FIELD, context);
    let settings = Settings::read(section)?;
    check_delimiter(section, "delimiter", &settings.delimiter);
    check_delimiter(section, "label_delimiter", &settings.label_delimiter);
    let unread_text = context.warning("unread_text");
    Ok(Parser::of(
        Ltsv {
            settings,
            unread_text,
        },
        conversion?,
    ))
}

struct Ltsv {
    settings: Settings,
    unread_text: Warning,
}

impl Syntax for Ltsv {
    fn split(&self, text: Value<'_>, out: &mut Vec<u8>) -> Result<(), ParseError> {
        let (bytes, text) = searchable(text)?;
        let Settings {
            delimiter,
            delimiter_pattern,
            label_delimiter,
        } = &self.settings;
        let (mut map, mut has_unread) = (MapWriter::new(out), false);
        let add = |pair: Range<usize>| match text[pair.clone()].find(label_delimiter) {
            Some(label_len) => {
                let (label, rest) = bytes[pair].split_at(label_len);
                map.field(label, Value::Str(&rest[label_delimiter.len()..]));
            }
            None => has_unread |= !bytes[pair].trim_ascii().is_empty(),
        };
        match delimiter_pattern {
            Some(pattern) => between_matches(&text, pattern, add)?,
            None => ruby::split(&text, delimiter, usize::MAX).for_each(add),
        }
        if has_unread {
            let message = "a part of an LTSV text has no label and is left out, as in Fluentd; \
                           check `delimiter` and `label_delimiter`";
            self.unread_text.raise(1, message);
        }
        Ok(())
    }
}

fn between_matches(
    text: &str,
    pattern: &Regexp,
    mut each: impl FnMut(Range<usize>),
) -> Result<(), TooSlow> {
    let (mut start, mut from) = (0, 0);
    while from < text.len()
        && let Some(gap) = pattern.find_at(text, from)?
    {
        each(start..gap.start);
        start = gap.end;
        from = text.ceil_char_boundary(gap.end + usize::from(gap.is_empty()));
    }
    each(start..text.len());
    Ok(())
}
