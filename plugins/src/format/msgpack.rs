//! The record as MessagePack. Under `webhdfs`, set `end_with_newline false`.

use std::sync::Arc;

use logchute_conf::{Invalid, Section};
use logchute_core::api::{Format, Scratch};
use logchute_core::{Context, Plugin};
use logchute_event::{Event, Value, pack};

pub(crate) const PLUGIN: Plugin<dyn Format> = Plugin {
    name: "msgpack",
    summary: "The record as MessagePack. Under `webhdfs`, set `end_with_newline false`.",
    parameters: &[],
    configure,
};

fn configure(_: &Section, _: &Context) -> Result<Arc<dyn Format>, Invalid> {
    Ok(Arc::new(Msgpack))
}

struct Msgpack;

impl Format for Msgpack {
    fn write(&self, _: &str, event: Event<'_>, _: &mut Scratch, out: &mut Vec<u8>) {
        pack::canonical(out, Value::Map(event.record));
    }
}
