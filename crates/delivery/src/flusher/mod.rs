//! Runs the jobs that the scheduler names, each on a blocking thread, and tidies the log.
//!
//! - Over a reload several flushers may want one buffer. The last to claim it has it, and when
//!   that one stops it falls back to the one before.
//! - A flusher starts jobs only while it holds the buffer's flush_lock, and keeps that until they have
//!   ended, so the jobs of two flushers never overlap.
//! - A job may be dropped or may panic at any point, since its sink has saved what it needs.
//! - The last flusher to stop closes the buffer.

mod give_up;
mod importer;

use std::sync::Arc;
use std::time::{Duration, Instant};

use logchute_buffer::Key;
use logchute_core::api::{BufferStatus, OutputCounters, StartError};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::task::{JoinHandle, JoinSet};
use tokio_util::sync::CancellationToken;

use crate::clock::now_millis;
use crate::destination::{Failure, FlushTiming, Job, Sink};
use crate::import::fluentd::ChunkImport;
use crate::plan::Plan;
use crate::scheduler::{JobKind, Scheduler};
use crate::secondary::Secondary;
use crate::writer::BufferWriter;
use importer::Importer;

/// Long enough for a segment that is being drained to change between two looks.
const TIDY_INTERVAL: Duration = Duration::from_secs(2);
/// The same while the disk is short of room, which compaction gives back.
const URGENT_TIDY_INTERVAL: Duration = Duration::from_millis(100);
/// Timers run on another clock than due times, so the wall clock is looked at this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);
/// How closely the time that senders are held up is measured.
const BLOCKED_POLL_MILLIS: i64 = 250;
/// News is gathered for this long, since waking up for every sync costs more than the sync.
const NEWS_INTERVAL: Duration = Duration::from_millis(20);
/// How often the folder is looked at for files to queue again, and how long one round may take.
const CHORE_INTERVAL: Duration = Duration::from_secs(1);
/// Older records are brought in before senders are let in, unless that takes longer than this.
const FIRST_CHORES: Duration = Duration::from_secs(30);
/// A stop is waited for by a person or a service manager.
const STOP_POLL: Duration = Duration::from_millis(20);
/// A drain may last for days, and nobody waits for its end.
const DRAIN_POLL: Duration = Duration::from_millis(100);

pub struct Flusher {
    id: u64,
    pub(super) plan: Arc<Plan>,
    pub(super) writer: Arc<BufferWriter>,
    pub(super) sink: Arc<dyn Sink>,
    pub(super) counters: Arc<OutputCounters>,
    pub(super) secondary: Option<Secondary>,
    chores: Mutex<Importer>,
    scheduler: Mutex<Scheduler>,
    nudge: Notify,
    /// Starts no more jobs.
    stopping: CancellationToken,
    /// Drops those that run.
    cancelled: CancellationToken,
    task: Mutex<Option<JoinHandle<()>>>,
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
        let sink = plan
            .destination
            .carrier(writer.buffer().clone(), counters.clone())?;
        if writer.flushers.borrow().is_empty() {
            counters.recovered.add(sink.held_events());
        }
        let scheduler = Scheduler::new(
            plan.clone(),
            writer.buffer().clone(),
            sink.clone(),
            secondary.is_some(),
        );
        let flusher = Arc::new(Self {
            id: fastrand::u64(..),
            plan,
            writer,
            sink,
            counters,
            secondary,
            chores: Mutex::new(Importer::new(chunks)),
            scheduler: Mutex::new(scheduler),
            nudge: Notify::new(),
            stopping: CancellationToken::new(),
            cancelled: CancellationToken::new(),
            task: Mutex::default(),
        });
        flusher.scheduler.lock().survey(now_millis());
        flusher.take_buffer();
        *flusher.task.lock() = Some(tokio::spawn(flusher.clone().run()));
        Ok(flusher)
    }

    /// Brings in what has waited outside the queue since before the start.
    pub async fn catch_up(self: Arc<Self>) {
        self.chores_after(Duration::ZERO, FIRST_CHORES).await;
    }

    async fn chores_after(self: Arc<Self>, pause: Duration, budget: Duration) {
        tokio::time::sleep(pause).await;
        let _ = tokio::task::spawn_blocking(move || self.do_chores(budget)).await;
    }

    pub fn do_chores(&self, budget: Duration) {
        self.chores.lock().run(self, budget);
    }

    pub fn take_buffer(&self) {
        if !self.stopping.is_cancelled() {
            self.writer.flushers.send_modify(|flushers| {
                flushers.retain(|&id| id != self.id);
                flushers.push(self.id);
            });
        }
    }

    fn has_buffer(&self) -> bool {
        self.writer.flushers.borrow().last() == Some(&self.id)
    }

    pub fn flush(&self) {
        self.scheduler.lock().flush(now_millis(), true);
        self.nudge.notify_one();
    }

    fn finish(&self) {
        self.scheduler.lock().finish(now_millis());
        self.nudge.notify_one();
    }

    /// Delivers all there is, and says whether that happened before another took the buffer.
    pub async fn drained(&self) -> bool {
        if self.has_buffer() {
            self.finish();
        }
        while self.has_buffer() {
            if self.writer.is_quiet() && self.scheduler.lock().is_empty() {
                return true;
            }
            tokio::time::sleep(DRAIN_POLL).await;
        }
        false
    }

    pub async fn stop(self: &Arc<Self>, deadline: Instant) {
        if self.plan.buffering.flushes_at_shutdown && self.has_buffer() {
            self.finish();
            let is_done =
                || self.writer.is_quiet() && self.scheduler.lock().has_done_its_best(now_millis());
            while !is_done() && Instant::now() < deadline {
                tokio::time::sleep(STOP_POLL).await;
            }
        }
        self.stopping.cancel();
        let Some(mut task) = self.task.lock().take() else {
            return;
        };
        if tokio::time::timeout_at(deadline.into(), &mut task)
            .await
            .is_err()
        {
            self.cancelled.cancel();
        }
        if self.has_buffer() {
            // Removes the chunks of Fluentd's that the last flush has delivered.
            let chores = self.clone().chores_after(Duration::ZERO, Duration::ZERO);
            let _ = tokio::time::timeout_at(deadline.into(), chores).await;
        }
        self.writer
            .flushers
            .send_modify(|flushers| flushers.retain(|&id| id != self.id));
        let writer = self.writer.clone();
        let _ = tokio::task::spawn_blocking(move || writer.close_if_unused()).await;
        let events = self.writer.buffer().usage().records;
        if events > 0 && self.writer.is_closed() {
            let (output, buffer) = (&self.plan.name, self.writer.buffer().disk().describe());
            match self.plan.buffering.is_in_memory() {
                true => tracing::error!(output, events, "events in the memory buffer are lost"),
                false => tracing::info!(output, events, buffer, "events stay for the next start"),
            }
        }
    }

    pub fn describe(&self, status: &mut BufferStatus) {
        let usage = self.writer.buffer().usage();
        status.waiting_events += usage.records + self.sink.held_events();
        status.waiting_bytes += usage.bytes;
        status.waiting_files += usage.keys;
        status.disk_bytes += self.writer.buffer().disk_bytes();
        status.blocked = status.blocked.take().or_else(|| self.writer.obstacle());
        self.scheduler.lock().describe(status, now_millis());
    }

    async fn run(self: Arc<Self>) {
        let mut flushers = self.writer.flushers.subscribe();
        while !self.stopping.is_cancelled() {
            let flush_lock = async {
                let _ = flushers
                    .wait_for(|flushers| flushers.last() == Some(&self.id))
                    .await;
                self.writer.flush_lock.lock().await
            };
            if let Some(_flush_lock) = self.stopping.run_until_cancelled(flush_lock).await {
                self.serve().await;
            }
        }
    }

    /// Serves the buffer until another flusher wants it or this one stops.
    async fn serve(self: &Arc<Self>) {
        let mut flushers = self.writer.flushers.subscribe();
        let (mut jobs, mut tidying, mut chores) = (JoinSet::new(), JoinSet::new(), JoinSet::new());
        let (mut is_untidy, mut is_relieved, mut has_had_news) = (true, false, false);
        self.scheduler.lock().survey(now_millis());
        self.writer.offer_room(&self.plan);
        while self.has_buffer() && !self.stopping.is_cancelled() {
            let sleep = self.start_jobs(&mut jobs, &mut is_relieved);
            let listens = !std::mem::take(&mut has_had_news);
            let sleep = if listens {
                sleep
            } else {
                sleep.min(NEWS_INTERVAL)
            };
            if tidying.is_empty() && std::mem::take(&mut is_untidy) {
                tidying.spawn(self.clone().tidy());
            }
            if chores.is_empty() {
                chores.spawn(self.clone().chores_after(CHORE_INTERVAL, CHORE_INTERVAL));
            }
            tokio::select! {
                Some(_) = chores.join_next() => {}
                () = self.writer.news.notified(), if listens => has_had_news = true,
                () = self.nudge.notified() => {}
                () = self.stopping.cancelled() => {}
                () = tokio::time::sleep(sleep) => {}
                _ = flushers.changed() => {}
                Some(_) = jobs.join_next() => is_untidy = true,
                Some(more) = tidying.join_next() => is_untidy |= more.unwrap_or(false),
            }
        }
        while jobs.join_next().await.is_some() {}
    }

    /// Starts what is due, and returns how long nothing else will be.
    fn start_jobs(self: &Arc<Self>, jobs: &mut JoinSet<()>, is_relieved: &mut bool) -> Duration {
        let now = now_millis();
        let mut scheduler = self.scheduler.lock();
        let wait_millis = self.plan.buffering.schedule.wait.as_millis() as i64;
        scheduler.urgency.taking_since_millis = self.writer.taking_since_millis(now, wait_millis);
        for key in self.writer.take_grown() {
            *is_relieved = false;
            scheduler.wake(key, now);
        }
        // Waiting for a slice to end would keep senders waiting as long.
        let is_blocked = self.writer.obstacle().is_some();
        if is_blocked && !std::mem::replace(is_relieved, true) {
            scheduler.flush(now, false);
        }
        let is_full =
            is_blocked && self.writer.buffer().usage().bytes >= self.plan.buffering.total_bytes;
        while let Some((key, kind, timing)) = scheduler.start_next(now, is_full) {
            let (flusher, runtime) = (self.clone(), Handle::current());
            jobs.spawn_blocking(move || flusher.run_job(key, kind, timing, runtime));
        }
        let next = scheduler
            .next_time()
            .into_iter()
            .chain(is_blocked.then_some(now + BLOCKED_POLL_MILLIS))
            .min();
        let sleep = next.map(|next| Duration::from_millis(next.saturating_sub(now).max(1) as u64));
        sleep.map_or(LONGEST_SLEEP, |sleep| sleep.min(LONGEST_SLEEP))
    }

    fn run_job(&self, key: Key, kind: JobKind, timing: FlushTiming, runtime: Handle) {
        let cancelled = self.cancelled.clone();
        let mut job = Job {
            key,
            outlook: timing,
            woken: Vec::new(),
            runtime,
            cancelled,
        };
        let attempt = std::panic::AssertUnwindSafe(|| match kind {
            JobKind::Deliver => self.deliver(&mut job),
            JobKind::GiveUp => give_up::abandon(self, &job.key),
            JobKind::Drop => give_up::drop_oldest(self, &job.key),
        });
        // A bug must not leave the key marked as running for good. Its saved state is still right.
        let result = std::panic::catch_unwind(attempt)
            .unwrap_or_else(|_| Err(Failure::file("a bug in logchute; please report it")));
        self.writer.offer_room(&self.plan);
        let now = now_millis();
        let mut scheduler = self.scheduler.lock();
        scheduler.end(&job.key, kind, result, now);
        job.woken
            .into_iter()
            .for_each(|key| scheduler.wake(key, now));
        drop(scheduler);
        self.nudge.notify_one();
        if let Err(error) = self.writer.buffer().reclaim() {
            tracing::warn!(output = self.plan.name, %error, "a delivered segment cannot be removed");
        }
    }

    fn deliver(&self, job: &mut Job) -> Result<(), Failure> {
        let started = Instant::now();
        let result = self.sink.deliver(job);
        let elapsed = started.elapsed();
        self.counters.write_millis.add(elapsed.as_millis() as u64);
        match result {
            Err(Failure::File { .. } | Failure::Everything(_)) => self.counters.retries.add(1),
            Ok(()) if elapsed > self.plan.buffering.slow_write => {
                self.counters.slow_writes.add(1);
                let (output, file) = (&self.plan.name, self.sink.describe(&job.key));
                tracing::warn!(
                    output,
                    file,
                    seconds = elapsed.as_secs(),
                    "a write was slow"
                );
            }
            _ => {}
        }
        result
    }

    /// Compacts the log in a while, and says whether to do so again.
    async fn tidy(self: Arc<Self>) -> bool {
        let is_urgent = self.writer.buffer().body_limit().is_some();
        tokio::time::sleep(if is_urgent {
            URGENT_TIDY_INTERVAL
        } else {
            TIDY_INTERVAL
        })
        .await;
        let compact = move || {
            self.writer.buffer().compact().unwrap_or_else(|error| {
                tracing::debug!(output = self.plan.name, %error, "compaction is put off");
                true
            })
        };
        tokio::task::spawn_blocking(compact).await.unwrap_or(false)
    }
}
