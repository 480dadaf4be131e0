//! Fields as `label:value`, separated by tabs.

use std::ops::Range;
use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::regexp::{Regexp, TooSlow};
use logchute_core::{Context, Plugin};
use logchute_event::Value;
use logchute_event::pack::MapWriter;

use super::convert::{Conversion, Defaults, converting};
use super::{ParseError, Parser, Syntax, ruby, searchable};

pub(crate) const PLUGIN: Plugin<Parser> = Plugin {
    name: "ltsv",
    summary: "Fields as `label:value`, separated by tabs.",
    parameters: converting!(Ltsv),
    configure,
};

parameters! {
    /// The separators.
    struct Ltsv {
        /// What stands between fields.
        delimiter: String = "\t",
        /// The same as a pattern, which overrides `delimiter`.
        delimiter_pattern: Option<Regexp>,
        /// What stands between a label and its value.
        label_delimiter: String = ":",
    }
}

fn configure(section: &Section, _: &Context) -> Result<Arc<Parser>, Invalid> {
    let conversion = Conversion::configure(section, Defaults::TIME_FIELD);
    Ok(Parser::of(Ltsv::read(section)?, conversion?))
}

impl Syntax for Ltsv {
    fn split(&self, text: Value<'_>, out: &mut Vec<u8>) -> Result<(), ParseError> {
        let (bytes, text) = searchable(text)?;
        let pairs = match &self.delimiter_pattern {
            Some(pattern) => between_matches(&text, pattern)?,
            None => ruby::split(&text, &self.delimiter, None),
        };
        let mut map = MapWriter::new(out);
        for pair in pairs {
            if let Some(label_len) = text[pair.clone()].find(&self.label_delimiter) {
                let (label, rest) = bytes[pair].split_at(label_len);
                map.field(label, Value::Str(&rest[self.label_delimiter.len()..]));
            }
        }
        Ok(())
    }
}

fn between_matches(text: &str, pattern: &Regexp) -> Result<Vec<Range<usize>>, TooSlow> {
    let (mut parts, mut start, mut from) = (Vec::new(), 0, 0);
    while from < text.len()
        && let Some(gap) = pattern.find_at(text, from)?
    {
        parts.push(start..gap.start);
        start = gap.end;
        from = text.ceil_char_boundary(gap.end + usize::from(gap.is_empty()));
    }
    parts.push(start..text.len());
    Ok(parts)
}
