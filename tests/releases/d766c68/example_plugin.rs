use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, Size, parameters};
use logchute_event::Event;
use logchute_plugins::api::{Filter, Filtered}; // `crate::` inside the crate
use logchute_plugins::{Context, Plugin};

/// The `max_size` filter.
pub const PLUGIN: Plugin<dyn Filter> = Plugin {
    name: "max_size",
    summary: "Drops records that are too large.",
    parameters: &[Settings::DECLARATION],
    configure,
};

parameters! {
    /// Sizes are those of the MessagePack.
    struct Settings {
        /// The largest record that passes.
        limit: Size = "64k",
    }
}

fn configure(section: &Section, _: &Context) -> Result<Arc<dyn Filter>, Invalid> {
    Ok(Arc::new(Settings::read(section)?))
}

impl Filter for Settings {
    fn apply(&self, _tag: &str, event: Event<'_>, _rebuilt: &mut Vec<u8>) -> Filtered {
        match event.record.bytes().len() as u64 <= self.limit.0 {
            true => Filtered::Keep,
            false => Filtered::Drop,
        }
    }
}
