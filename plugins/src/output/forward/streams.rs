//! The positions of the batches that are under way, and how long each has been in doubt.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use logchute_core::api::{Position, PositionPool, StreamId};
use parking_lot::Mutex;

/// One output's streams. A reload hands them on.
#[derive(Default)]
pub struct Streams {
    pool: PositionPool,
    /// Those that this process has given to a batch. One from an earlier process is not used again,
    /// since a copy of the buffer may use it too.
    taken: Mutex<HashSet<StreamId>>,
    in_doubt_since: Mutex<HashMap<StreamId, Instant>>,
}

impl Streams {
    /// The position for a new batch.
    pub fn take(&self) -> Position {
        let position = self.pool.take();
        self.taken.lock().insert(position.stream);
        position
    }

    /// Whether an earlier process gave out this position.
    pub fn is_recovered(&self, position: Position) -> bool {
        !self.taken.lock().contains(&position.stream)
    }

    /// The time since this was first asked about the batch.
    pub fn time_in_doubt(&self, position: Position) -> Duration {
        let mut since = self.in_doubt_since.lock();
        let since = since.entry(position.stream).or_insert_with(Instant::now);
        since.elapsed()
    }

    /// The batch no longer waits for the server that it did.
    pub fn end_doubt(&self, position: Position) {
        self.in_doubt_since.lock().remove(&position.stream);
    }

    /// Frees the stream of a batch that is acknowledged, and durably released.
    pub fn give_back(&self, position: Position) {
        self.end_doubt(position);
        if self.taken.lock().remove(&position.stream) {
            self.pool.give_back(position);
        }
    }

    /// Ends a stream whose batch has left the buffer without an ack.
    pub fn abandon(&self, position: Position) {
        self.end_doubt(position);
        self.taken.lock().remove(&position.stream);
    }
}
