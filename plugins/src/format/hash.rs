//! The record as Ruby 3.4 prints a hash.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section};
use logchute_core::api::{Format, Scratch};
use logchute_core::{Context, Plugin};
use logchute_event::{Event, Value, text};

use super::Ending;

pub(crate) const PLUGIN: Plugin<dyn Format> = Plugin {
    name: "hash",
    summary: "The record as Ruby 3.4 prints a hash.",
    parameters: &[Ending::DECLARATION],
    configure,
};

fn configure(section: &Section, _: &Context) -> Result<Arc<dyn Format>, Invalid> {
    let ending = Ending::of(section)?;
    Ok(Arc::new(Hash { ending }))
}

struct Hash {
    ending: &'static [u8],
}

impl Format for Hash {
    fn write(&self, _: &str, event: Event<'_>, _: &mut Scratch, out: &mut Vec<u8>) {
        text::inspect(Value::Map(event.record), out);
        out.extend_from_slice(self.ending);
    }
}
