//! A buffered output without threads or timers, for the simulator to step.
//!
//! It runs the staging, admission, writer, scheduler and retries that [`Buffered`](crate::Buffered)
//! runs. This module is no part of the stable interface.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use logchute_buffer::{Buffer, Key};
use logchute_core::api::{OutputCounters, Position, Staging, StartError, StreamId};

pub use crate::clock::Clock;
pub use crate::scheduler::{JobKind, SlotLimits, StartedJob};

use crate::destination::Failure;
use crate::flusher::Dispatcher;
use crate::import::fluentd::ChunkImport;
use crate::output::staging;
use crate::plan::Plan;
use crate::writer::BufferWriter;

/// One output and its buffer. Dropping it is a crash.
pub struct SteppedOutput(Dispatcher);

impl SteppedOutput {
    /// Starts the output of `plan` on `buffer`.
    pub fn start(
        plan: Plan,
        buffer: Arc<Buffer>,
        clock: Arc<dyn Clock>,
        limits: SlotLimits,
    ) -> Result<Self, StartError> {
        let writer = BufferWriter::without_thread(buffer, clock);
        let counters = writer.counters().clone();
        let chunks = ChunkImport::default();
        Dispatcher::new(Arc::new(plan), writer, counters, None, chunks, limits).map(Self)
    }

    /// What it has counted.
    pub fn counters(&self) -> &OutputCounters {
        &self.0.counters
    }

    /// Begins a frame, as a connection's task does.
    pub fn stage(&self) -> Box<dyn Staging> {
        staging::begin(&self.0.plan, Some(&self.0.writer))
    }

    /// The position of the last frame of `stream` that it has stored or queued.
    pub fn last_position(&self, stream: StreamId) -> Option<Position> {
        self.0.writer.last_position(stream)
    }

    /// Forgets these streams.
    pub fn forget_positions(&self, streams: &[StreamId]) {
        self.0.writer.forget_positions(streams);
    }

    /// One round of the writer's thread.
    pub fn append_queued(&self) -> io::Result<()> {
        self.0.writer.append_queued()
    }

    /// One round of the flusher's task. It returns how long that would then sleep.
    pub fn start_jobs(&self, start: impl FnMut(StartedJob)) -> Option<Duration> {
        self.0.start_jobs(start)
    }

    /// Ends a job. The caller has run it if it is a delivery, and `delivered` is the result.
    pub fn end(&self, job: &StartedJob, delivered: Result<(), Failure>, woken: Vec<Key>) {
        self.0.end(job, self.0.run(job, || delivered), woken);
    }

    /// What SIGUSR1 does.
    pub fn flush(&self) {
        self.0.flush();
    }
}
