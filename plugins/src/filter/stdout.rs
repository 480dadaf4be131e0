//! `@type stdout`: prints events and lets them go on.

use std::io;
use std::sync::Arc;

use logchute_conf::{Invalid, Section};
use logchute_core::api::{Filter, Filtered, Scratch};
use logchute_core::{Context, Plugin, Warning};
use logchute_event::Event;

use crate::output::stdout::{self, Printer};

pub(crate) const PLUGIN: Plugin<dyn Filter> = Plugin {
    name: "stdout",
    summary: "Prints each event as the `stdout` output does, and lets it go on unchanged.",
    parameters: stdout::PLUGIN.parameters,
    configure,
};

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Filter>, Invalid> {
    Ok(Arc::new(Stdout {
        printer: Printer::configure(section, context)?,
        not_printed: context.warning("not_printed").quoting_no_event(),
    }))
}

struct Stdout {
    printer: Printer,
    not_printed: Warning,
}

impl Filter for Stdout {
    fn apply(&self, tag: &str, event: Event<'_>, _: &mut Vec<u8>) -> Filtered {
        let not_printed = self.not_printed.clone();
        let on_written = move |written: io::Result<()>| {
            if let Err(error) = written {
                let message = format_args!("an event goes on without being printed: {error}");
                not_printed.raise(1, message);
            }
        };
        // The event goes on even if it cannot be printed.
        if self.printer.block_for_room() {
            let mut line = Vec::new();
            (self.printer).write(tag, event, &mut Scratch::default(), &mut line);
            self.printer.queue().push(line, on_written);
        } else {
            on_written(Err(io::Error::other(
                "nothing reads standard output or the log",
            )));
        }
        Filtered::Keep
    }
}
