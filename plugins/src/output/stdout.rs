//! `@type stdout`: prints events.

use std::io::{self, Write};
use std::sync::{Arc, OnceLock};

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::api::{Emitter, Format, Output, Refusal, Scratch};
use logchute_core::{Context, Plugin};
use logchute_event::Event;

use super::unbuffered::{Handler, Unbuffered};
use crate::format::{self, FlatInjectSettings, InjectSettings};

/// The `stdout` output.
pub const PLUGIN: Plugin<dyn Output> = Plugin {
    name: "stdout",
    summary: "Prints each event, in the `stdout` format unless `<format>` names another.",
    parameters: &[
        Settings::DECLARATION,
        FlatInjectSettings::DECLARATION,
        InjectSettings::DECLARATION,
    ],
    configure,
};

static LOG: OnceLock<fn(&[u8])> = OnceLock::new();

/// Names the function that adds whole lines to the collector's log, wherever that goes.
pub fn set_log(write: fn(&[u8])) {
    LOG.get_or_init(|| write);
}

parameters! {
    /// A `<buffer>` is accepted and has no effect.
    struct Settings {
        /// Whether events go where the log goes, which may be a file. If not, to standard output.
        use_logger: bool = "true",
    }
}

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Output>, Invalid> {
    section.section_or_empty("buffer").ignore();
    let printer = Printer::configure(section, context)?;
    Ok(Unbuffered::output(PLUGIN.name, context, printer))
}

/// Prints events, one to a line.
pub(crate) struct Printer {
    format: Arc<dyn Format>,
    uses_log: bool,
}

impl Printer {
    pub(crate) fn configure(section: &Section, context: &Context) -> Result<Self, Invalid> {
        let format = format::configure(section, context, format::stdout::PLUGIN.name);
        Ok(Self {
            uses_log: Settings::read(section)?.use_logger,
            format: format?,
        })
    }

    pub(crate) fn print(&self, tag: &str, events: &[Event<'_>]) -> io::Result<()> {
        let (mut scratch, mut lines) = (Scratch::default(), Vec::new());
        for &event in events {
            let start = lines.len();
            self.format.write(tag, event, &mut scratch, &mut lines);
            if !lines[start..].ends_with(b"\n") {
                lines.push(b'\n');
            }
        }
        match LOG.get().filter(|_| self.uses_log) {
            Some(write) => write(&lines),
            None => io::stdout().write_all(&lines)?,
        }
        Ok(())
    }
}

impl Handler for Printer {
    fn handle(&self, tag: &str, events: &[Event<'_>], _: &mut dyn Emitter) -> Result<(), Refusal> {
        let printed = self.print(tag, events);
        printed.map_err(|error| Refusal(format!("cannot write to standard output: {error}")))
    }
}
