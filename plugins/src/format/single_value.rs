//! The value of one field.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::api::Format;
use logchute_core::{Context, Plugin};

use super::Ending;
use super::tsv::Columns;

pub(crate) const PLUGIN: Plugin<dyn Format> = Plugin {
    name: "single_value",
    summary: "The value of one field.",
    parameters: &[Settings::DECLARATION, Ending::DECLARATION],
    configure,
};

parameters! {
    /// The field.
    struct Settings {
        /// The field to write.
        message_key: String = "message",
    }
}

fn configure(section: &Section, _: &Context) -> Result<Arc<dyn Format>, Invalid> {
    Ok(Arc::new(Columns {
        keys: vec![Settings::read(section)?.message_key],
        delimiter: String::new(),
        null_value: String::new(),
        ending: Ending::of(section)?,
    }))
}
