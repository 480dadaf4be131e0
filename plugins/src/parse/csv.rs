//! One row of comma-separated values.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, choices, parameters};
use logchute_core::{Context, Plugin, Warning};
use logchute_event::Value;
use logchute_event::pack::MapWriter;

use super::convert::{Conversion, Defaults, converting};
use super::rows::{Columns, Framing, MissingDelimiter};
use super::{ParseError, Parser, Syntax, searchable};
use crate::format::check_delimiter;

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

fn configure(section: &Section, context: &Context) -> Result<Arc<Parser>, Invalid> {
    let conversion = Conversion::configure(section, Defaults::default(), context);
    let csv = Csv::read(section)?;
    if csv.delimiter.is_empty() {
        return Err(section.error("delimiter", "the delimiter cannot be empty"));
    }
    check_delimiter(section, "delimiter", &csv.delimiter);
    let unread_text = context.warning("unread_text");
    let row = Row {
        missing_delimiter: MissingDelimiter::new(context),
        csv,
        unread_text,
    };
    Ok(Parser::of(row, conversion?))
}

struct Row {
    csv: Csv,
    unread_text: Warning,
    missing_delimiter: MissingDelimiter,
}

impl Syntax for Row {
    fn framing(&self, _: &[u8]) -> Framing<'_> {
        Framing::QuotedTable(self.csv.columns())
    }

    fn split(&self, text: Value<'_>, out: &mut Vec<u8>) -> Result<(), ParseError> {
        let (csv, (mut rest, _)) = (&self.csv, searchable(text)?);
        let is_strict = csv.parser_engine == Engine::Normal;
        if rest.is_empty() && is_strict {
            return Err(ParseError::NoMatch);
        }
        self.missing_delimiter.check(rest, csv.columns());
        let (mut map, mut keys) = (MapWriter::new(out), csv.keys.iter());
        let (mut unquoted, mut has_unnamed) = (Vec::new(), false);
        let mut has_more = !csv.ends_row(rest);
        while has_more {
            let value = csv.column(&mut rest, &mut unquoted);
            match (keys.next(), value.ok_or(ParseError::StrayQuote)?) {
                (Some(key), value) => map.field(key, value),
                (None, value) => has_unnamed |= value != Value::Nil,
            }
            has_more = !csv.ends_row(rest);
            rest = rest.strip_prefix(csv.delimiter.as_bytes()).unwrap_or(rest);
        }
        if is_strict {
            keys.for_each(|key| map.field(key, Value::Nil));
        }
        if !rest.trim_ascii().is_empty() {
            let message = "a CSV text has several rows, and only the first is read, as in Fluentd; \
                           send one row in each event";
            self.unread_text.raise(1, message);
        } else if has_unnamed {
            let message = "a CSV row has more columns than `keys` names, and the rest are left \
                           out, as in Fluentd; name every column";
            self.unread_text.raise(1, message);
        }
        Ok(())
    }
}

impl Csv {
    fn columns(&self) -> Columns<'_> {
        let Self {
            keys, delimiter, ..
        } = self;
        Columns { keys, delimiter }
    }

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
