//! The flusher: runs the jobs of one buffer, each on a blocking thread, and compacts its log.
//!
//! - During a reload several flushers may want one buffer. The last to ask has it, and when that
//!   one stops it goes back to the one before.
//! - A flusher holds the buffer's flush lock from its first job until its last has ended or has been
//!   left behind. No two jobs for one key ever overlap.
//! - A job may be dropped or may panic at any point, since its sink has saved what it needs.
//! - The last flusher to stop closes the buffer.
//!
//! This file has the threads and timers. Every decision is the [`Dispatcher`]'s.

mod account;
mod dispatcher;
mod give_up;
mod importer;
#[cfg(test)]
mod tests;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use logchute_buffer::Key;
use logchute_core::api::{BufferStatus, OutputCounters, StartError};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::{JoinHandle, JoinSet};
use tokio_util::sync::CancellationToken;

pub use account::{BufferAccount, dead_letters_left, is_bound, manifest_left, partitions_left};
pub use dispatcher::Dispatcher;

use crate::destination::{Failure, FlushTiming, Job};
use crate::import::fluentd::ChunkImport;
use crate::plan::Plan;
use crate::scheduler::{SlotLimits, StartedJob};
use crate::secondary::Secondary;
use crate::writer::BufferWriter;

/// Long enough for a segment that is being drained to change between two compactions.
const COMPACTION_INTERVAL: Duration = Duration::from_secs(2);
/// The interval while the disk is short of room, which compaction gives back.
const URGENT_COMPACTION_INTERVAL: Duration = Duration::from_millis(100);
/// Timers are monotonic and slices are not, so the wall clock is read at least this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);
/// New records are looked at no more often, since waking for every sync costs more than the sync.
const WAKE_INTERVAL: Duration = Duration::from_millis(20);
/// How often the folder is searched for files to import, and how long one round may take.
const IMPORT_INTERVAL: Duration = Duration::from_secs(1);
/// Older records are imported before senders are let in, unless that takes longer than this.
const FIRST_IMPORT: Duration = Duration::from_secs(30);
/// How long a stop waits for what a sink does last.
const CLOSING_TIME: Duration = Duration::from_secs(5);
/// Short, since a person or a service manager waits for a stop.
const STOP_POLL: Duration = Duration::from_millis(20);
/// A reload gives running jobs at least this long, since dropping one may cost its file's name.
const RELOAD_GRACE: Duration = Duration::from_secs(3);
/// Longer, since a drain may last for days and nobody waits for its end.
const DRAIN_POLL: Duration = Duration::from_millis(100);

pub struct Flusher {
    id: u64,
    dispatcher: Dispatcher,
    /// Once it is cancelled, no more jobs start.
    stopping: CancellationToken,
    /// Once it is cancelled, the running jobs are dropped.
    cancelled: CancellationToken,
    task: Mutex<Option<JoinHandle<()>>>,
    /// `logchute drain` has later stages for it, so an empty scheduler does not end it.
    is_kept: AtomicBool,
}

impl Flusher {
    /// Takes the buffer, as soon as the jobs of any flusher that has it have ended.
    pub fn start(
        plan: Arc<Plan>,
        writer: Arc<BufferWriter>,
        counters: Arc<OutputCounters>,
        secondary: Option<Secondary>,
        chunks: ChunkImport,
    ) -> Result<Arc<Self>, StartError> {
        let limits = SlotLimits::for_threads(plan.buffering.settings.flush_thread_count);
        let flusher = Arc::new(Self {
            id: fastrand::u64(..),
            dispatcher: Dispatcher::new(plan, writer, counters, secondary, chunks, limits)?,
            stopping: CancellationToken::new(),
            cancelled: CancellationToken::new(),
            task: Mutex::default(),
            is_kept: AtomicBool::new(false),
        });
        flusher.take_buffer();
        *flusher.task.lock() = Some(tokio::spawn(flusher.clone().run()));
        Ok(flusher)
    }

    fn writer(&self) -> &Arc<BufferWriter> {
        &self.dispatcher.writer
    }

    /// Imports what has waited outside the queue since before the start.
    pub async fn catch_up(self: Arc<Self>) {
        self.import_after(Duration::ZERO, FIRST_IMPORT).await;
    }

    async fn import_after(self: Arc<Self>, pause: Duration, budget: Duration) {
        tokio::time::sleep(pause).await;
        let _ = tokio::task::spawn_blocking(move || self.dispatcher.import(budget)).await;
    }

    pub fn take_buffer(&self) {
        if !self.stopping.is_cancelled() {
            self.writer().use_limits_of(&self.dispatcher.plan);
            self.writer().flushers.send_modify(|flushers| {
                flushers.retain(|&id| id != self.id);
                flushers.push(self.id);
            });
        }
    }

    pub fn has_buffer(&self) -> bool {
        self.writer().flushers.borrow().last() == Some(&self.id)
    }

    pub fn flush(&self) {
        self.dispatcher.flush();
    }

    pub fn describe(&self, status: &mut BufferStatus) {
        self.dispatcher.describe(status);
    }

    /// Delivers all there is, and says whether that happened before another took the buffer.
    pub async fn drained(&self) -> bool {
        if self.has_buffer() {
            self.dispatcher.finish();
        }
        while self.has_buffer() {
            if self.dispatcher.is_drained() && !self.is_kept.load(Ordering::SeqCst) {
                return true;
            }
            tokio::time::sleep(DRAIN_POLL).await;
        }
        false
    }

    pub async fn stop(self: &Arc<Self>, deadline: Instant) {
        let Dispatcher { plan, writer, .. } = &self.dispatcher;
        if plan.buffering.flushes_at_shutdown && self.has_buffer() {
            self.dispatcher.finish();
            while !self.dispatcher.is_idle() && Instant::now() < deadline {
                tokio::time::sleep(STOP_POLL).await;
            }
        }
        self.stopping.cancel();
        let Some(mut task) = self.task.lock().take() else {
            return;
        };
        let ended = tokio::time::timeout_at(deadline.into(), &mut task).await;
        if ended.is_err() {
            self.cancelled.cancel();
        }
        if self.has_buffer() {
            // This removes the chunks of Fluentd's that the last flush has delivered.
            let import = self.clone().import_after(Duration::ZERO, Duration::ZERO);
            let _ = tokio::time::timeout_at(deadline.into(), import).await;
            if ended.is_ok() {
                self.close_sink(deadline.min(Instant::now() + CLOSING_TIME))
                    .await;
            }
        }
        writer
            .flushers
            .send_modify(|flushers| flushers.retain(|&id| id != self.id));
        let own = writer.clone();
        let _ = tokio::task::spawn_blocking(move || own.close_if_unused()).await;
        let events = writer.buffer().usage().records + self.dispatcher.sink.held_events();
        if events > 0 && writer.is_closed() {
            let (output, buffer) = (&plan.name, writer.buffer().disk().describe());
            match plan.buffering.is_in_memory() {
                true => tracing::error!(output, events, "events in the memory buffer are lost"),
                false => tracing::info!(output, events, buffer, "events stay for the next start"),
            }
        }
    }

    async fn close_sink(&self, deadline: Instant) {
        let (sink, cancelled) = (self.dispatcher.sink.clone(), CancellationToken::new());
        let mut job = Job {
            key: Key::default(),
            outlook: FlushTiming::idle(self.writer().clock().wall_millis()),
            woken: Vec::new(),
            runtime: Handle::current(),
            cancelled: cancelled.clone(),
        };
        let closing = tokio::task::spawn_blocking(move || sink.close(&mut job));
        let _ = tokio::time::timeout_at(deadline.into(), closing).await;
        cancelled.cancel();
    }

    async fn run(self: Arc<Self>) {
        let mut flushers = self.writer().flushers.subscribe();
        while !self.stopping.is_cancelled() {
            let lock = async {
                let is_last = |flushers: &Vec<u64>| flushers.last() == Some(&self.id);
                let _ = flushers.wait_for(is_last).await;
                self.writer().flush_lock.lock().await
            };
            if let Some(_lock) = self.stopping.run_until_cancelled(lock).await {
                self.serve().await;
            }
        }
    }

    /// Serves the buffer until another flusher wants it or this one stops.
    async fn serve(self: &Arc<Self>) {
        let mut flushers = self.writer().flushers.subscribe();
        let (mut jobs, mut compaction, mut import) =
            (JoinSet::new(), JoinSet::new(), JoinSet::new());
        let (mut should_compact, mut was_just_woken) = (true, false);
        let cancelled = self.cancelled.child_token();
        // Neither a reload nor a stop waits for another service than the destination.
        let auxiliary = cancelled.child_token();
        self.dispatcher.resume();
        while self.has_buffer() && !self.stopping.is_cancelled() {
            let until_next = self.dispatcher.start_jobs(|job| {
                let (flusher, runtime) = (self.clone(), Handle::current());
                let cancelled = match self.dispatcher.sink.is_auxiliary(&job.key) {
                    true => auxiliary.clone(),
                    false => cancelled.clone(),
                };
                jobs.spawn_blocking(move || flusher.run_job(&job, runtime, cancelled));
            });
            let listens = !std::mem::take(&mut was_just_woken);
            let longest = if listens {
                LONGEST_SLEEP
            } else {
                WAKE_INTERVAL
            };
            let sleep = until_next.map_or(longest, |it| it.min(longest));
            if compaction.is_empty() && std::mem::take(&mut should_compact) {
                compaction.spawn(self.clone().compact_soon());
            }
            if import.is_empty() {
                import.spawn(self.clone().import_after(IMPORT_INTERVAL, IMPORT_INTERVAL));
            }
            tokio::select! {
                Some(_) = import.join_next() => {}
                () = self.writer().changed.notified(), if listens => was_just_woken = true,
                () = self.dispatcher.rescheduled.notified() => {}
                () = self.stopping.cancelled() => {}
                () = tokio::time::sleep(sleep) => {}
                _ = flushers.changed() => {}
                Some(_) = jobs.join_next() => should_compact = true,
                Some(more) = compaction.join_next() => should_compact |= more.unwrap_or(false),
            }
        }
        auxiliary.cancel();
        self.end_jobs(jobs, &cancelled).await;
    }

    /// Waits for the last jobs. After a reload other files wait for this, so a job that hangs is
    /// dropped, or left behind if it cannot be.
    async fn end_jobs(&self, mut jobs: JoinSet<()>, cancelled: &CancellationToken) {
        let mut flushers = self.writer().flushers.subscribe();
        let mut ended = pin!(async { while jobs.join_next().await.is_some() {} });
        let overdue = async {
            let is_wanted =
                |ids: &Vec<u64>| !self.stopping.is_cancelled() || ids.last() != Some(&self.id);
            let _ = flushers.wait_for(is_wanted).await;
            tokio::time::sleep(RELOAD_GRACE).await;
            tokio::time::sleep_until(self.dispatcher.all_slow_at().into()).await;
        };
        tokio::select! {
            () = &mut ended => return,
            () = overdue => cancelled.cancel(),
        }
        if !self.dispatcher.sink.may_overlap_successor() {
            ended.await;
        }
    }

    fn run_job(&self, started: &StartedJob, runtime: Handle, cancelled: CancellationToken) {
        let running_keys = &self.writer().running_keys;
        if !running_keys.lock().insert(started.key.clone()) {
            let reason = "a write from before a reload has not ended".to_owned();
            return (self.dispatcher).end(started, Err(Failure::Waiting(reason)), Vec::new());
        }
        let mut job = Job {
            key: started.key.clone(),
            outlook: started.timing,
            woken: Vec::new(),
            runtime,
            cancelled,
        };
        let attempt = AssertUnwindSafe(|| self.dispatcher.run(started, || self.deliver(&mut job)));
        // A bug must not leave the key marked as running for good. Its saved state is still right.
        let result = catch_unwind(attempt)
            .unwrap_or_else(|_| Err(Failure::file("a bug in logchute; please report it")));
        running_keys.lock().remove(&started.key);
        self.dispatcher.end(started, result, job.woken);
    }

    fn deliver(&self, job: &mut Job) -> Result<(), Failure> {
        let Dispatcher {
            plan,
            sink,
            counters,
            ..
        } = &self.dispatcher;
        if sink.is_auxiliary(&job.key) {
            return sink.deliver(job);
        }
        let started = Instant::now();
        let result = sink.deliver(job);
        let elapsed = started.elapsed();
        counters.write_millis.add(elapsed.as_millis() as u64);
        if result.is_ok() && elapsed > plan.buffering.slow_write {
            counters.slow_writes.add(1);
            let (output, file, seconds) = (&plan.name, sink.describe(&job.key), elapsed.as_secs());
            tracing::warn!(output, file, seconds, "a write was slow");
        }
        result
    }

    /// Compacts the log after a pause, and says whether to do so again.
    async fn compact_soon(self: Arc<Self>) -> bool {
        let pause = match self.writer().buffer().body_limit() {
            Some(_) => URGENT_COMPACTION_INTERVAL,
            None => COMPACTION_INTERVAL,
        };
        tokio::time::sleep(pause).await;
        let compact = move || {
            self.writer().buffer().compact().unwrap_or_else(|error| {
                let output = &self.dispatcher.plan.name;
                tracing::debug!(output, %error, "compaction is put off");
                true
            })
        };
        tokio::task::spawn_blocking(compact).await.unwrap_or(false)
    }
}
