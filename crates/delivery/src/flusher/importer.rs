//! Imports the records that wait outside the queue: requeued dead letters and Fluentd's chunks.

use std::io;
use std::time::{Duration, Instant};

use logchute_buffer::{DeadLetterFile, DeadLetterKind};

use super::Dispatcher;
use crate::import::fluentd::ChunkImport;
use crate::{import, secondary};

pub struct Importer {
    pub chunks: ChunkImport,
    /// The last error, so that one that repeats is logged only once.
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
        let letters = move_dead_letters(dispatcher);
        let chunks = self.chunks.advance(
            &dispatcher.plan,
            &dispatcher.writer,
            Instant::now() + budget,
        );
        if dispatcher.counters.recovered.get() > recovered {
            // These records are old, so they do not wait for another flush interval.
            dispatcher.flush();
        }
        match letters.and(chunks) {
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

fn count_dead_letters(dispatcher: &Dispatcher, files: &[DeadLetterFile]) {
    let buffer = dispatcher.writer.buffer();
    let staying = || {
        files
            .iter()
            .filter(|it| !secondary::is_diverted(buffer, it))
    };
    let count = |kind| staying().filter(|it| it.kind == kind).count() as u64;
    let counts = (
        count(DeadLetterKind::Undelivered),
        count(DeadLetterKind::Damaged),
    );
    let status = &mut *dispatcher.dead_letters.lock();
    (status.files, status.damaged_files) = counts;
}

fn move_dead_letters(dispatcher: &Dispatcher) -> io::Result<()> {
    let (buffer, counters) = (dispatcher.writer.buffer(), &dispatcher.counters);
    let files = buffer.dead_letter_files()?;
    count_dead_letters(dispatcher, &files);
    for letters in files {
        match (letters.kind, &dispatcher.secondary) {
            (DeadLetterKind::Requeued, _) => {
                let to = (&*dispatcher.writer, &counters.recovered);
                import::dead_letters(
                    (buffer, &letters),
                    to,
                    import::Queue::Primary,
                    |key, slice, _| (key.into(), slice),
                )?;
                let output = &dispatcher.plan.name;
                tracing::info!(output, file = letters.name, "dead letters are queued again");
            }
            _ if !secondary::is_diverted(buffer, &letters) => {}
            (_, Some(secondary)) => secondary.take(&dispatcher.plan, buffer, &letters)?,
            (_, None) => {
                buffer.commit(vec![secondary::unbind(&letters)])?;
                tracing::warn!(
                    buffer = buffer.disk().describe(),
                    kept = letters.name,
                    "the <secondary> that these events were bound for is gone, so they are kept as dead letters"
                );
            }
        }
    }
    Ok(())
}
