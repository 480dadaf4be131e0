//! Chosen fields separated by tabs, with nothing escaped.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::api::{Format, Scratch};
use logchute_core::{Context, Plugin};
use logchute_event::{Event, Value, text};

use super::Ending;

pub(crate) const PLUGIN: Plugin<dyn Format> = Plugin {
    name: "tsv",
    summary: "Chosen fields separated by tabs, with nothing escaped.",
    parameters: &[Settings::DECLARATION, Ending::DECLARATION],
    configure,
};

parameters! {
    /// The columns.
    struct Settings {
        /// The fields to write.
        keys: Vec<String>,
        /// What stands between them.
        delimiter: String = "\t",
    }
}

fn configure(section: &Section, _: &Context) -> Result<Arc<dyn Format>, Invalid> {
    let Settings { keys, delimiter } = Settings::read(section)?;
    Ok(Arc::new(Columns {
        keys,
        delimiter,
        null_value: String::new(),
        ending: Ending::of(section)?,
    }))
}

/// The values of some fields, as text.
pub(super) struct Columns {
    pub(super) keys: Vec<String>,
    pub(super) delimiter: String,
    /// Stands for a field that is nil or missing.
    pub(super) null_value: String,
    pub(super) ending: &'static [u8],
}

impl Format for Columns {
    fn write(&self, _: &str, event: Event<'_>, _: &mut Scratch, out: &mut Vec<u8>) {
        for (column, key) in self.keys.iter().enumerate() {
            if column > 0 {
                out.extend_from_slice(self.delimiter.as_bytes());
            }
            match event.record.get(key) {
                None | Some(Value::Nil) => out.extend_from_slice(self.null_value.as_bytes()),
                Some(value) => text::to_s(value, out),
            }
        }
        out.extend_from_slice(self.ending);
    }
}
