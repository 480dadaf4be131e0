//! Imports the records that wait outside the queue: requeued dead letters and Fluentd's chunks.

use std::io;
use std::time::{Duration, Instant};

use logchute_buffer::AsideKind;

use super::Dispatcher;
use crate::import::fluentd::ChunkImport;
use crate::{import, secondary};

pub struct Importer {
    chunks: ChunkImport,
    /// It is logged once, however often it comes.
    last_error: String,
}

impl Importer {
    pub fn new(chunks: ChunkImport) -> Self {
        Self {
            chunks,
            last_error: String::new(),
        }
    }

    /// Blocks, and begins nothing new after `budget`.
    pub fn run(&mut self, dispatcher: &Dispatcher, budget: Duration) {
        let recovered = dispatcher.counters.recovered.get();
        let asides = move_asides(dispatcher);
        let chunks = self.chunks.advance(
            &dispatcher.plan,
            &dispatcher.writer,
            Instant::now() + budget,
        );
        if dispatcher.counters.recovered.get() > recovered {
            // These records have waited their time already.
            dispatcher.flush();
        }
        match asides.and(chunks) {
            Ok(()) => self.last_error.clear(),
            Err(error) if dispatcher.writer.is_closed() || error.to_string() == self.last_error => {
            }
            Err(error) => {
                let output = &dispatcher.plan.name;
                tracing::warn!(output, %error, "events on disk cannot be queued yet, and stay where they are");
                self.last_error = error.to_string();
            }
        }
    }
}

fn move_asides(dispatcher: &Dispatcher) -> io::Result<()> {
    let (buffer, counters) = (dispatcher.writer.buffer(), &dispatcher.counters);
    for aside in buffer.asides()? {
        match (aside.kind, &dispatcher.secondary) {
            (AsideKind::Requeued, _) => {
                let to = (&*dispatcher.writer, &counters.recovered);
                import::dead_letters((buffer, &aside), to, |key, _| key.into())?;
                let output = &dispatcher.plan.name;
                tracing::info!(
                    output,
                    file = aside.name,
                    "set-aside events are queued again"
                );
            }
            _ if !secondary::is_diverted(buffer, &aside) => {}
            (_, Some(secondary)) => secondary.take(&dispatcher.plan, buffer, &aside)?,
            (_, None) => {
                buffer.commit(vec![secondary::unbind(&aside)])?;
                tracing::warn!(
                    buffer = buffer.disk().describe(),
                    kept = aside.name,
                    "the <secondary> that these events were bound for is gone, so they are set aside"
                );
            }
        }
    }
    Ok(())
}
