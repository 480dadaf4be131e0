//! `@type stdout`: prints events and lets them go on.

use std::sync::Arc;

use logchute_conf::{Invalid, Section};
use logchute_core::api::{Filter, Filtered};
use logchute_core::{Context, Plugin};
use logchute_event::Event;

use crate::output::stdout::{self, Printer};

pub(crate) const PLUGIN: Plugin<dyn Filter> = Plugin {
    name: "stdout",
    summary: "Prints each event as the `stdout` output does, and lets it go on unchanged.",
    parameters: stdout::PLUGIN.parameters,
    configure,
};

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Filter>, Invalid> {
    Ok(Arc::new(Printer::configure(section, context)?))
}

impl Filter for Printer {
    fn apply(&self, tag: &str, event: Event<'_>, _: &mut Vec<u8>) -> Filtered {
        // That nobody reads the copy is no reason to hold the event back.
        let _ = self.print(tag, &[event]);
        Filtered::Keep
    }
}
