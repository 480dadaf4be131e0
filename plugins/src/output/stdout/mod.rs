//! `@type stdout`: prints events.
//!
//! A frame is acknowledged once its lines are written. While nobody reads them, it waits as it
//! would for a full buffer.

mod printer;

use std::io;
use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::api::{
    BoxFuture, Durable, Emitter, Output, OutputCounters, OutputStatus, Readiness, Receipt, Refusal,
    Scratch, Staging,
};
use logchute_core::{Context, Plugin};
use logchute_event::Event;
use tokio::sync::oneshot;

use super::unbuffered;
use crate::format::{FlatInjectSettings, InjectSettings};
pub(crate) use printer::Printer;
pub use printer::{flush, set_log_writer};

released_stdout_paths!();

/// A frame with more lines than this is printed in parts as it is read.
const STAGED_BYTES: usize = 8 << 20;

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

parameters! {
    /// A `<buffer>` is accepted and has no effect.
    struct Settings {
        /// Whether events go where the log goes, which may be a file. If not, to standard output.
        use_logger: bool = "true",
    }
}

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Output>, Invalid> {
    section.section_or_empty("buffer").ignore();
    Ok(Arc::new(Stdout {
        printer: Arc::new(Printer::configure(section, context)?),
        status: unbuffered::status(PLUGIN.name, context),
    }))
}

struct Stdout {
    printer: Arc<Printer>,
    status: OutputStatus,
}

impl Output for Stdout {
    fn stage(&self) -> Box<dyn Staging> {
        Box::new(Lines {
            printer: self.printer.clone(),
            counters: self.status.counters.clone(),
            scratch: Scratch::default(),
            text: Vec::new(),
            events: 0,
            parts: Vec::new(),
            has_room: false,
        })
    }

    fn status(&self) -> OutputStatus {
        self.status.clone()
    }

    fn as_any(&self) -> &dyn std::any::Any {
        self
    }
}

/// The lines of one frame.
struct Lines {
    printer: Arc<Printer>,
    counters: Arc<OutputCounters>,
    scratch: Scratch,
    /// What has not been queued, and the events in it.
    text: Vec<u8>,
    events: u64,
    /// The outcome of each part that has been queued.
    parts: Vec<oneshot::Receiver<io::Result<()>>>,
    /// The last answer of `check`.
    has_room: bool,
}

impl Lines {
    fn queue_part(&mut self) {
        let (text, events) = (
            std::mem::take(&mut self.text),
            std::mem::take(&mut self.events),
        );
        let (counters, (report, outcome)) = (self.counters.clone(), oneshot::channel());
        counters.received.add(events);
        self.printer.queue().push(text, move |written| {
            match written {
                Ok(()) => counters.written.add(events),
                Err(_) => counters.refused.add(events),
            }
            // The sender may have gone.
            let _ = report.send(written);
        });
        self.parts.push(outcome);
    }
}

impl Staging for Lines {
    fn push(
        &mut self,
        tag: &str,
        events: &[Event<'_>],
        _: &mut dyn Emitter,
    ) -> Result<(), Refusal> {
        for &event in events {
            if self.text.len() >= STAGED_BYTES {
                if !self.printer.block_for_room() {
                    return Err(refusal("nothing reads it"));
                }
                self.queue_part();
            }
            (self.printer).write(tag, event, &mut self.scratch, &mut self.text);
            self.events += 1;
        }
        Ok(())
    }

    fn check(&mut self, _: Option<&Receipt>) -> Result<Readiness, Refusal> {
        let queue = self.printer.queue();
        self.has_room = queue.has_room();
        Ok(match self.has_room {
            true => Readiness::Ready,
            false => Readiness::After(Box::pin(queue.room())),
        })
    }

    fn submit(
        mut self: Box<Self>,
        _: Option<Receipt>,
    ) -> BoxFuture<'static, Result<Durable, Refusal>> {
        Box::pin(async move {
            if !self.has_room {
                self.printer.queue().room().await;
            }
            self.queue_part();
            self.counters.frames.add(1);
            Ok(Box::pin(all_written(self.parts)) as Durable)
        })
    }
}

async fn all_written(parts: Vec<oneshot::Receiver<io::Result<()>>>) -> Result<(), Refusal> {
    for outcome in parts {
        outcome.await.map_err(refusal)?.map_err(refusal)?;
    }
    Ok(())
}

fn refusal(reason: impl std::fmt::Display) -> Refusal {
    Refusal(format!(
        "cannot write to standard output or the log: {reason}"
    ))
}
