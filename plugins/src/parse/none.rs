//! The whole text as one field.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::{Context, Plugin};
use logchute_event::Value;
use logchute_event::pack::MapWriter;

use super::convert::{Conversion, EventTimeSettings};
use super::rows::Framing;
use super::{ParseError, Parser, Syntax};

pub(crate) const PLUGIN: Plugin<Parser> = Plugin {
    name: "none",
    summary: "The whole text as one field.",
    parameters: &[Whole::DECLARATION, EventTimeSettings::DECLARATION],
    configure,
};

parameters! {
    /// The field.
    struct Whole {
        /// Its name.
        message_key: String = "message",
    }
}

fn configure(section: &Section, _: &Context) -> Result<Arc<Parser>, Invalid> {
    let conversion = Conversion::of_time_only(section, None);
    Ok(Parser::of(Whole::read(section)?, conversion?))
}

impl Syntax for Whole {
    fn framing(&self, _: &[u8]) -> Framing<'_> {
        Framing::Whole
    }

    fn split(&self, text: Value<'_>, out: &mut Vec<u8>) -> Result<(), ParseError> {
        MapWriter::new(out).field(&self.message_key, text);
        Ok(())
    }
}
