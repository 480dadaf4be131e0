//! Starts the jobs that are due and takes their results. It has no thread and no timer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use logchute_buffer::Key;
use logchute_core::api::{BufferStatus, DeadLetterStatus, OutputCounters, StartError, WhenFull};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::give_up;
use super::importer::Importer;
use crate::clock::Now;
use crate::destination::{Failure, Sink};
use crate::import::fluentd::ChunkImport;
use crate::plan::Plan;
use crate::scheduler::{JobKind, Scheduler, SlotLimits, StartedJob};
use crate::secondary::Secondary;
use crate::settings::Overflow;
use crate::writer::BufferWriter;

/// How closely the time that senders are held up is measured.
const BLOCKED_POLL_MILLIS: i64 = 250;

/// Joins one buffer, its scheduler and its sink.
pub struct Dispatcher {
    pub plan: Arc<Plan>,
    pub writer: Arc<BufferWriter>,
    pub sink: Arc<dyn Sink>,
    pub counters: Arc<OutputCounters>,
    pub secondary: Option<Secondary>,
    /// Notified when a job may be due sooner than [`Dispatcher::start_jobs`] has said.
    pub rescheduled: Notify,
    /// As the importer last found them, so that the status never waits for the disk.
    pub(super) dead_letters: Mutex<DeadLetterStatus>,
    importer: Mutex<Importer>,
    scheduler: Mutex<Scheduler>,
}

impl Dispatcher {
    pub fn new(
        plan: Arc<Plan>,
        writer: Arc<BufferWriter>,
        counters: Arc<OutputCounters>,
        secondary: Option<Secondary>,
        chunks: ChunkImport,
        limits: SlotLimits,
    ) -> Result<Self, StartError> {
        let buffer = writer.buffer().clone();
        let sink = plan.destination.carrier(buffer.clone(), counters.clone())?;
        if writer.flushers.borrow().is_empty() {
            counters.recovered.add(sink.held_events());
        }
        let (now, has_secondary) = (Now::of(writer.clock()), secondary.is_some());
        let mut scheduler = Scheduler::new(
            plan.clone(),
            buffer,
            sink.clone(),
            limits,
            has_secondary,
            now,
        );
        scheduler.load(now);
        let dead_letters = DeadLetterStatus {
            folder: (!plan.buffering.is_in_memory()).then(|| writer.buffer().disk().describe()),
            ..DeadLetterStatus::default()
        };
        Ok(Self {
            plan,
            writer,
            sink,
            counters,
            secondary,
            rescheduled: Notify::new(),
            dead_letters: Mutex::new(dead_letters),
            importer: Mutex::new(Importer::new(chunks)),
            scheduler: Mutex::new(scheduler),
        })
    }

    fn now(&self) -> Now {
        Now::of(self.writer.clock())
    }

    /// Reads the buffer again, which another flusher may have changed.
    pub fn resume(&self) {
        self.scheduler.lock().load(self.now());
        self.writer.offer_room(&self.plan);
    }

    /// Queues records that wait in files, and begins no new file after `budget`. It blocks.
    pub fn import(&self, budget: Duration) {
        self.importer.lock().run(self, budget);
    }

    /// Whether chunks of Fluentd's are yet to be imported or removed, or an import is running.
    pub fn has_chunks_to_import(&self) -> bool {
        (self.importer.try_lock()).is_none_or(|importer| importer.chunks.has_work())
    }

    /// The chunks of Fluentd's that are not in the buffer, in words.
    pub fn chunks_left(&self) -> Vec<String> {
        self.importer.lock().chunks.left()
    }

    /// Makes all that waits due now.
    pub fn flush(&self) {
        self.scheduler.lock().flush_and_retry(self.now());
        self.rescheduled.notify_one();
    }

    /// Makes everything due at once from now on, and has open files finished.
    pub fn finish(&self) {
        self.scheduler.lock().finish(self.now());
        self.rescheduled.notify_one();
    }

    /// Whether nothing is left to do.
    pub fn is_drained(&self) -> bool {
        self.writer.is_quiet() && self.scheduler.lock().is_empty()
    }

    /// Whether all that is left would have to wait for a retry.
    pub fn is_idle(&self) -> bool {
        self.writer.is_quiet() && self.scheduler.lock().is_idle(self.now())
    }

    /// When every running job will have taken far longer than it should.
    pub fn all_slow_at(&self) -> Instant {
        self.scheduler.lock().all_slow_at(self.now().instant)
    }

    /// Adds this buffer's figures to `status`.
    pub fn describe(&self, status: &mut BufferStatus) {
        let usage = self.writer.buffer().usage();
        status.waiting_events += usage.records + self.sink.held_events();
        status.waiting_bytes += usage.bytes;
        status.waiting_files += usage.keys;
        status.disk_bytes += self.writer.buffer().disk_bytes();
        if status.blocked.is_none() {
            (status.blocked, status.blockage) = self.writer.blockage_with_kind(&self.plan).unzip();
        }
        status.when_full = match self.plan.buffering.settings.overflow_action {
            Overflow::Block => WhenFull::Wait,
            Overflow::Refuse => WhenFull::Refuse,
            Overflow::DropOldest => WhenFull::DropOldest,
        };
        // Nobody looks into the folder of a closed buffer any more.
        if !self.writer.is_closed() {
            status.dead_letters.push(self.dead_letters.lock().clone());
        }
        self.scheduler.lock().describe(status, self.now());
    }

    /// Gives `start` each job that is due, and returns how long it is until the next one is.
    pub fn start_jobs(&self, mut start: impl FnMut(StartedJob)) -> Option<Duration> {
        let mut scheduler = self.scheduler.lock();
        let (now, buffering) = (self.now(), &self.plan.buffering);
        scheduler.advance(now, self.writer.taking_since(now, buffering.schedule.wait));
        for key in self.writer.take_grown() {
            scheduler.wake(key, now);
        }
        // Senders that wait for room would otherwise wait until a slice ends.
        let is_blocked = self.writer.blockage().is_some();
        if is_blocked {
            scheduler.flush(now);
        }
        let is_full = is_blocked && self.writer.buffer().usage().bytes >= buffering.total_bytes;
        while let Some(job) = scheduler.start_next(now, is_full) {
            start(job);
        }
        let poll = is_blocked.then_some(now.wall_millis + BLOCKED_POLL_MILLIS);
        let next = scheduler.next_time(now).into_iter().chain(poll).min()?;
        let millis = next.saturating_sub(now.wall_millis).max(1);
        Some(Duration::from_millis(millis as u64))
    }

    /// Runs a job. `deliver` is called if it is one for the sink.
    pub fn run(
        &self,
        job: &StartedJob,
        deliver: impl FnOnce() -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        match job.kind {
            JobKind::Deliver => deliver(),
            JobKind::GiveUp => give_up::abandon(self, &job.key),
            JobKind::Drop => give_up::drop_oldest(self, &job.key),
        }
    }

    /// Takes the result of a job, and the other keys whose due time it has changed.
    pub fn end(&self, job: &StartedJob, result: Result<(), Failure>, woken: Vec<Key>) {
        let has_failed = matches!(result, Err(Failure::File { .. } | Failure::Everything(_)));
        if has_failed && job.kind == JobKind::Deliver && !self.sink.is_auxiliary(&job.key) {
            self.counters.retries.add(1);
        }
        self.writer.offer_room(&self.plan);
        let mut scheduler = self.scheduler.lock();
        let now = self.now();
        scheduler.end(&job.key, job.kind, result, now);
        let woken = woken.into_iter().chain(self.sink.take_new_keys());
        woken.for_each(|key| scheduler.wake(key, now));
        drop(scheduler);
        self.rescheduled.notify_one();
        if let Err(error) = self.writer.buffer().reclaim() {
            tracing::warn!(output = self.plan.name, %error, "a delivered segment cannot be removed");
        }
    }
}
