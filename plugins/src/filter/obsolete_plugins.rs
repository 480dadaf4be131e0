//! `@type obsolete_plugins`: stock confs have one, so it must not stop the start.

use std::sync::Arc;

use logchute_conf::{Invalid, Section};
use logchute_core::api::{Filter, Filtered};
use logchute_core::{Context, Plugin};
use logchute_event::Event;

pub(crate) const PLUGIN: Plugin<dyn Filter> = Plugin {
    name: "obsolete_plugins",
    summary: "Lets every event go on unchanged, and warns at the start: there are no gems to check.",
    parameters: &[],
    configure,
};

struct KeepAll;

fn configure(section: &Section, _: &Context) -> Result<Arc<dyn Filter>, Invalid> {
    let message = "this obsolete_plugins filter is ignored, as logchute loads no gems; remove it";
    section.warn("", message);
    section.ignore();
    Ok(Arc::new(KeepAll))
}

impl Filter for KeepAll {
    fn apply(&self, _: &str, _: Event<'_>, _: &mut Vec<u8>) -> Filtered {
        Filtered::Keep
    }
}
