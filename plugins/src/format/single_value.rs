//! The value of one field.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::api::Format;
use logchute_core::{Context, Plugin};

use super::Ending;
use super::separators::LineBreaks;
use super::tsv::Columns;

pub(crate) const PLUGIN: Plugin<dyn Format> = Plugin {
    name: "single_value",
    summary: "The value of one field.",
    parameters: &[
        Settings::DECLARATION,
        Ending::DECLARATION,
        LineBreaks::DECLARATION,
    ],
    configure,
};

parameters! {
    /// The field.
    struct Settings {
        /// The field to write.
        message_key: String = "message",
    }
}

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Format>, Invalid> {
    let keys = vec![Settings::read(section)?.message_key];
    Ok(Arc::new(Columns::new(
        (keys, "message_key"),
        "",
        section,
        context,
    )?))
}
