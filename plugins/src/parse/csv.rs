//! One row of comma-separated values.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, choices, parameters};
use logchute_core::{Context, Plugin};
use logchute_event::Value;
use logchute_event::pack::MapWriter;

use super::convert::{Conversion, Defaults, converting};
use super::{ParseError, Parser, Syntax, searchable};

pub(crate) const PLUGIN: Plugin<Parser> = Plugin {
    name: "csv",
    summary: "One row of comma-separated values.",
    parameters: converting!(Csv),
    configure,
};

choices! {
    /// How strictly a row is read.
    enum Engine {
        Normal = "normal",
        Fast = "fast",
    }
}

parameters! {
    /// The columns.
    struct Csv {
        /// Their names. A column that is empty and not quoted is nil.
        keys: Vec<String>,
        /// What stands between them.
        delimiter: String = ",",
        /// `normal` refuses a stray quote and makes a missing column nil. `fast` keeps the quote and
        /// leaves the column out.
        parser_engine or "parser_type": Engine = "normal",
    }
}

fn configure(section: &Section, _: &Context) -> Result<Arc<Parser>, Invalid> {
    let conversion = Conversion::configure(section, Defaults::default());
    let csv = Csv::read(section)?;
    if csv.delimiter.is_empty() {
        return Err(section.error("delimiter", "the delimiter cannot be empty"));
    }
    Ok(Parser::of(csv, conversion?))
}

impl Syntax for Csv {
    fn split(&self, text: Value<'_>, out: &mut Vec<u8>) -> Result<(), ParseError> {
        let (mut rest, _) = searchable(text)?;
        let is_strict = self.parser_engine == Engine::Normal;
        if rest.is_empty() && is_strict {
            return Err(ParseError::NoMatch);
        }
        let (mut map, mut keys) = (MapWriter::new(out), self.keys.iter());
        let mut unquoted = Vec::new();
        let mut has_more = !self.ends_row(rest);
        while has_more {
            let value = self
                .column(&mut rest, &mut unquoted)
                .ok_or(ParseError::StrayQuote)?;
            if let Some(key) = keys.next() {
                map.field(key, value);
            }
            has_more = !self.ends_row(rest);
            rest = rest.get(self.delimiter.len()..).unwrap_or_default();
        }
        if is_strict {
            keys.for_each(|key| map.field(key, Value::Nil));
        }
        Ok(())
    }
}

impl Csv {
    fn ends_row(&self, rest: &[u8]) -> bool {
        match self.parser_engine {
            Engine::Normal => matches!(rest, [] | [b'\r' | b'\n', ..]),
            Engine::Fast => matches!(rest, b"" | b"\n" | b"\r" | b"\r\n"),
        }
    }

    fn ends_column(&self, rest: &[u8]) -> bool {
        self.ends_row(rest) || rest.starts_with(self.delimiter.as_bytes())
    }

    /// Reads up to the next delimiter or the end of the row.
    fn column<'a, 'b: 'a>(
        &self,
        rest: &mut &'b [u8],
        unquoted: &'a mut Vec<u8>,
    ) -> Option<Value<'a>> {
        if let Some(after) = unquote(rest, unquoted).filter(|after| self.ends_column(after)) {
            *rest = after;
            return Some(Value::Str(unquoted));
        }
        let len = (0..=rest.len()).find(|&len| self.ends_column(&rest[len..]))?;
        match rest.split_off(..len)? {
            [] => Some(Value::Nil),
            text if text.contains(&b'"') && self.parser_engine == Engine::Normal => None,
            text => Some(Value::Str(text)),
        }
    }
}

/// Reads a quoted value and returns what follows it.
fn unquote<'a>(text: &'a [u8], unquoted: &mut Vec<u8>) -> Option<&'a [u8]> {
    let mut rest = text.strip_prefix(b"\"")?;
    unquoted.clear();
    loop {
        let quote = memchr::memchr(b'"', rest)?;
        unquoted.extend_from_slice(&rest[..quote]);
        let Some(after) = rest[quote..].strip_prefix(b"\"\"") else {
            return Some(&rest[quote + 1..]);
        };
        unquoted.push(b'"');
        rest = after;
    }
}
