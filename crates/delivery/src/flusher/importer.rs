//! What a flusher does besides delivering: it brings in the records that wait outside the queue.

use std::io;
use std::time::{Duration, Instant};

use logchute_buffer::AsideKind;

use super::Flusher;
use crate::import::fluentd::ChunkImport;
use crate::{import, secondary};

pub struct Importer {
    chunks: ChunkImport,
    /// The last error, which is logged once however often it comes.
    trouble: String,
}

impl Importer {
    pub fn new(chunks: ChunkImport) -> Self {
        Self {
            chunks,
            trouble: String::new(),
        }
    }

    /// Blocks, and begins nothing new after `budget`.
    pub fn run(&mut self, flusher: &Flusher, budget: Duration) {
        let recovered = flusher.counters.recovered.get();
        let asides = move_asides(flusher);
        let chunks = self
            .chunks
            .advance(&flusher.plan, &flusher.writer, Instant::now() + budget);
        if flusher.counters.recovered.get() > recovered {
            // These records have waited their time already.
            flusher.flush();
        }
        match asides.and(chunks) {
            Ok(()) => self.trouble.clear(),
            Err(error) if flusher.writer.is_closed() || error.to_string() == self.trouble => {}
            Err(error) => {
                let output = &flusher.plan.name;
                tracing::warn!(output, %error, "events on disk cannot be queued yet, and stay where they are");
                self.trouble = error.to_string();
            }
        }
    }
}

fn move_asides(flusher: &Flusher) -> io::Result<()> {
    let (buffer, counters) = (flusher.writer.buffer(), &flusher.counters);
    for aside in buffer.asides()? {
        match (aside.kind, &flusher.secondary) {
            (AsideKind::Requeued, _) => {
                let to = (&*flusher.writer, &counters.recovered);
                import::dead_letters((buffer, &aside), to, |key, _| key.into())?;
                let output = &flusher.plan.name;
                tracing::info!(
                    output,
                    file = aside.name,
                    "set-aside events are queued again"
                );
            }
            _ if !secondary::is_diverted(buffer, &aside) => {}
            (_, Some(secondary)) => secondary.take(&flusher.plan, buffer, &aside)?,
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
