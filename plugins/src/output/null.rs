//! `@type null`: counts events and discards them.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::api::{Emitter, Output, Refusal};
use logchute_core::{Context, Plugin};
use logchute_event::Event;

use super::unbuffered::{Handler, Unbuffered};

/// The `null` output.
pub const PLUGIN: Plugin<dyn Output> = Plugin {
    name: "null",
    summary: "Discards events.",
    parameters: &[Settings::DECLARATION],
    configure,
};

parameters! {
    /// A `<buffer>` is accepted and has no effect.
    struct Settings {
        /// Refuses every event instead, to try out how senders cope.
        never_flush: bool = "false",
    }
}

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Output>, Invalid> {
    section.section_or_empty("buffer").ignore();
    let settings = Settings::read(section)?;
    Ok(Unbuffered::output(PLUGIN.name, context, settings))
}

impl Handler for Settings {
    fn handle(&self, _: &str, _: &[Event<'_>], _: &mut dyn Emitter) -> Result<(), Refusal> {
        match self.never_flush {
            true => Err(Refusal("the null output has `never_flush` set".into())),
            false => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use logchute_core::testing;

    #[test]
    fn a_misspelt_parameter_is_warned_about_with_the_right_name() {
        let (section, context) = testing::section("<match>\nnever_flsh\n</match>");
        assert!(super::configure(&section, &context).is_ok());
        assert!(testing::report(&section).contains("did you mean `never_flush`?"));
    }
}
