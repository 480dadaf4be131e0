//! The `<parse>` of an `http` source that names no other: its records only lack their time.

use std::sync::Arc;

use logchute_conf::{Invalid, Section};
use logchute_core::{Context, Plugin};
use logchute_event::Value;
use logchute_event::pack::{self, MapWriter};

use super::convert::{Conversion, Defaults, converting};
use super::{ParseError, Parser, Syntax};

pub(crate) const PLUGIN: Plugin<Parser> = Plugin {
    name: "in_http",
    summary: "The default in an `http` source: JSON or MessagePack, by the request's Content-Type.",
    parameters: converting!(),
    configure,
};

struct Decoded {
    /// The time's field, if nothing says that it may hold text.
    numeric_field: Option<String>,
}

fn configure(section: &Section, context: &Context) -> Result<Arc<Parser>, Invalid> {
    let defaults = Defaults {
        is_numeric: true,
        ..Defaults::TIME_FIELD
    };
    let is_numeric = !section.has("time_type") && !section.has("time_format");
    let field = section.get("time_key").or(defaults.time_key);
    let numeric_field = field.filter(|_| is_numeric).map(String::from);
    Ok(Parser::of(
        Decoded { numeric_field },
        Conversion::configure(section, defaults, context)?,
    ))
}

impl Syntax for Decoded {
    fn split(&self, record: Value<'_>, out: &mut Vec<u8>) -> Result<(), ParseError> {
        let (Some(field), Value::Map(fields)) = (&self.numeric_field, record) else {
            pack::value(out, record);
            return Ok(());
        };
        let mut map = MapWriter::new(out);
        for (key, value) in fields.entries() {
            match value {
                Value::Nil if key.as_str() == Some(field) => {}
                // Read as a number, a date would give its year, and the event would land in 1970.
                Value::Str(_) | Value::Bin(_) if key.as_str() == Some(field) => {
                    return Err(ParseError::TimeIsText(field.clone()));
                }
                _ => pack::value(map.key(key), value),
            }
        }
        Ok(())
    }
}
