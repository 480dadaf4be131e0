//! Values separated by tabs, with nothing escaped.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::{Context, Plugin};
use logchute_event::Value;
use logchute_event::pack::MapWriter;

use super::convert::{Conversion, Defaults, converting};
use super::rows::{Columns, Framing, MissingDelimiter};
use super::{ParseError, Parser, Syntax, ruby, searchable};
use crate::format::check_delimiter;

pub(crate) const PLUGIN: Plugin<Parser> = Plugin {
    name: "tsv",
    summary: "Values separated by tabs, with nothing escaped.",
    parameters: converting!(Tsv),
    configure,
};

parameters! {
    /// The columns.
    struct Tsv {
        /// Their names. The last takes all that is left, and one that is missing is nil.
        keys: Vec<String>,
        /// What stands between them.
        delimiter: String = "\t",
    }
}

fn configure(section: &Section, context: &Context) -> Result<Arc<Parser>, Invalid> {
    let conversion = Conversion::configure(section, Defaults::default(), context);
    let tsv = Tsv::read(section)?;
    check_delimiter(section, "delimiter", &tsv.delimiter);
    let missing_delimiter = MissingDelimiter::new(context);
    Ok(Parser::of(
        Row {
            tsv,
            missing_delimiter,
        },
        conversion?,
    ))
}

struct Row {
    tsv: Tsv,
    missing_delimiter: MissingDelimiter,
}

impl Syntax for Row {
    fn framing(&self, _: &[u8]) -> Framing<'_> {
        let Tsv { keys, delimiter } = &self.tsv;
        Framing::Table(Columns { keys, delimiter })
    }

    fn split(&self, text: Value<'_>, out: &mut Vec<u8>) -> Result<(), ParseError> {
        let (bytes, text) = searchable(text)?;
        let Tsv { keys, delimiter } = &self.tsv;
        self.missing_delimiter
            .check(bytes, Columns { keys, delimiter });
        let mut values = ruby::split(&text, delimiter, keys.len());
        let mut map = MapWriter::new(out);
        for key in keys {
            map.field(
                key,
                values
                    .next()
                    .map_or(Value::Nil, |at| Value::Str(&bytes[at])),
            );
        }
        Ok(())
    }
}
