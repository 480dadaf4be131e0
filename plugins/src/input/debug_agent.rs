//! `@type debug_agent`: td-agent's stock conf has one, so it must not stop the start.

use std::sync::Arc;

use logchute_conf::{Invalid, Section};
use logchute_core::api::Input;
use logchute_core::{Context, Plugin};

use super::inert::Inert;

/// The `debug_agent` input.
pub const PLUGIN: Plugin<dyn Input> = Plugin {
    name: "debug_agent",
    summary: "Is ignored, with a warning: there is no Ruby process to attach to.",
    parameters: &[],
    configure,
};

fn configure(section: &Section, _: &Context) -> Result<Arc<dyn Input>, Invalid> {
    section.warn(
        "",
        "debug_agent is ignored; to look inside, use `@type monitor_agent`",
    );
    section.ignore();
    Ok(Arc::new(Inert(())))
}
