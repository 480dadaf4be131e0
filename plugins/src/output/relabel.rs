//! `@type relabel`: hands events to a label.

use std::sync::Arc;

use logchute_conf::{Invalid, Section};
use logchute_core::api::{Emitter, Output, Refusal};
use logchute_core::{Context, Plugin};
use logchute_event::Event;

use super::unbuffered::{Handler, Unbuffered};

/// The `relabel` output.
pub const PLUGIN: Plugin<dyn Output> = Plugin {
    name: "relabel",
    summary: "Routes events again, from the top of the label that `@label` names.",
    parameters: &[],
    configure,
};

struct Relabel {
    label: String,
}

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Output>, Invalid> {
    let label = context
        .target_label()
        .ok_or_else(|| section.missing("@label"))?;
    let label = label.to_owned();
    Ok(Unbuffered::output(PLUGIN.name, context, Relabel { label }))
}

impl Handler for Relabel {
    fn handle(
        &self,
        tag: &str,
        events: &[Event<'_>],
        emitter: &mut dyn Emitter,
    ) -> Result<(), Refusal> {
        emitter.emit(Some(&self.label), tag, events)
    }
}
