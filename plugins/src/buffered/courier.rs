//! Runs the jobs that the agenda names, each on a blocking thread, and tidies the log.
//!
//! - Over a reload several couriers may want one buffer. The last to claim it has it, and when
//!   that one stops it falls back to the one before.
//! - A courier starts jobs only while it holds the buffer's seat, and keeps that until they have
//!   ended, so the jobs of two couriers never overlap.
//! - A job may be dropped or may panic at any point, since its carrier has saved what it needs.
//! - The last courier to stop closes the buffer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use logchute_buffer::Key;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::task::{JoinHandle, JoinSet};
use tokio_util::sync::CancellationToken;

use super::agenda::{Agenda, Errand};
use super::chores::Chores;
use super::intake::Intake;
use super::secondary::Secondary;
use super::takeover::Takeover;
use super::{Carrier, Failure, Job, Outlook, Plan, give_up, now_millis};
use crate::api::{BufferStatus, OutputCounters, StartError};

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

pub struct Courier {
    id: u64,
    pub(super) plan: Arc<Plan>,
    pub(super) intake: Arc<Intake>,
    pub(super) carrier: Arc<dyn Carrier>,
    pub(super) counters: Arc<OutputCounters>,
    pub(super) secondary: Option<Secondary>,
    chores: Mutex<Chores>,
    agenda: Mutex<Agenda>,
    nudge: Notify,
    /// Starts no more jobs.
    stopping: CancellationToken,
    /// Drops those that run.
    cancelled: CancellationToken,
    task: Mutex<Option<JoinHandle<()>>>,
}

impl Courier {
    /// Takes the buffer, as soon as the jobs of any courier that has it have ended.
    pub fn start(
        plan: Arc<Plan>,
        intake: Arc<Intake>,
        counters: Arc<OutputCounters>,
        secondary: Option<Secondary>,
        takeover: Takeover,
    ) -> Result<Arc<Self>, StartError> {
        let carrier = plan
            .destination
            .carrier(intake.buffer().clone(), counters.clone())?;
        if intake.claimants.borrow().is_empty() {
            counters.recovered.add(carrier.held_events());
        }
        let agenda = Agenda::new(
            plan.clone(),
            intake.buffer().clone(),
            carrier.clone(),
            secondary.is_some(),
        );
        let courier = Arc::new(Self {
            id: fastrand::u64(..),
            plan,
            intake,
            carrier,
            counters,
            secondary,
            chores: Mutex::new(Chores::new(takeover)),
            agenda: Mutex::new(agenda),
            nudge: Notify::new(),
            stopping: CancellationToken::new(),
            cancelled: CancellationToken::new(),
            task: Mutex::default(),
        });
        courier.agenda.lock().survey(now_millis());
        courier.take_buffer();
        *courier.task.lock() = Some(tokio::spawn(courier.clone().run()));
        Ok(courier)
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
            self.intake.claimants.send_modify(|claimants| {
                claimants.retain(|&id| id != self.id);
                claimants.push(self.id);
            });
        }
    }

    fn has_buffer(&self) -> bool {
        self.intake.claimants.borrow().last() == Some(&self.id)
    }

    pub fn flush(&self) {
        self.agenda.lock().flush(now_millis(), true);
        self.nudge.notify_one();
    }

    fn finish(&self) {
        self.agenda.lock().finish(now_millis());
        self.nudge.notify_one();
    }

    /// Delivers all there is, and says whether that happened before another took the buffer.
    pub async fn drained(&self) -> bool {
        if self.has_buffer() {
            self.finish();
        }
        while self.has_buffer() {
            if self.intake.is_quiet() && self.agenda.lock().is_empty() {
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
                || self.intake.is_quiet() && self.agenda.lock().has_done_its_best(now_millis());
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
        self.intake
            .claimants
            .send_modify(|claimants| claimants.retain(|&id| id != self.id));
        let intake = self.intake.clone();
        let _ = tokio::task::spawn_blocking(move || intake.close_if_unused()).await;
        let events = self.intake.buffer().usage().records;
        if events > 0 && self.intake.is_closed() {
            let (output, buffer) = (&self.plan.name, self.intake.buffer().disk().describe());
            match self.plan.buffering.is_in_memory() {
                true => tracing::error!(output, events, "events in the memory buffer are lost"),
                false => tracing::info!(output, events, buffer, "events stay for the next start"),
            }
        }
    }

    pub fn describe(&self, status: &mut BufferStatus) {
        let usage = self.intake.buffer().usage();
        status.waiting_events += usage.records + self.carrier.held_events();
        status.waiting_bytes += usage.bytes;
        status.waiting_files += usage.keys;
        status.disk_bytes += self.intake.buffer().disk_bytes();
        status.blocked = status.blocked.take().or_else(|| self.intake.obstacle());
        self.agenda.lock().describe(status, now_millis());
    }

    async fn run(self: Arc<Self>) {
        let mut claimants = self.intake.claimants.subscribe();
        while !self.stopping.is_cancelled() {
            let seat = async {
                let _ = claimants
                    .wait_for(|claimants| claimants.last() == Some(&self.id))
                    .await;
                self.intake.seat.lock().await
            };
            if let Some(_seat) = self.stopping.run_until_cancelled(seat).await {
                self.serve().await;
            }
        }
    }

    /// Serves the buffer until another courier wants it or this one stops.
    async fn serve(self: &Arc<Self>) {
        let mut claimants = self.intake.claimants.subscribe();
        let (mut jobs, mut tidying, mut chores) = (JoinSet::new(), JoinSet::new(), JoinSet::new());
        let (mut is_untidy, mut is_relieved, mut has_had_news) = (true, false, false);
        self.agenda.lock().survey(now_millis());
        self.intake.offer_room(&self.plan);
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
                () = self.intake.news.notified(), if listens => has_had_news = true,
                () = self.nudge.notified() => {}
                () = self.stopping.cancelled() => {}
                () = tokio::time::sleep(sleep) => {}
                _ = claimants.changed() => {}
                Some(_) = jobs.join_next() => is_untidy = true,
                Some(more) = tidying.join_next() => is_untidy |= more.unwrap_or(false),
            }
        }
        while jobs.join_next().await.is_some() {}
    }

    /// Starts what is due, and returns how long nothing else will be.
    fn start_jobs(self: &Arc<Self>, jobs: &mut JoinSet<()>, is_relieved: &mut bool) -> Duration {
        let now = now_millis();
        let mut agenda = self.agenda.lock();
        let wait_millis = self.plan.buffering.schedule.wait.as_millis() as i64;
        agenda.urgency.taking_since_millis = self.intake.taking_since_millis(now, wait_millis);
        for key in self.intake.take_grown() {
            *is_relieved = false;
            agenda.wake(key, now);
        }
        // Waiting for a slice to end would keep senders waiting as long.
        let is_blocked = self.intake.obstacle().is_some();
        if is_blocked && !std::mem::replace(is_relieved, true) {
            agenda.flush(now, false);
        }
        let is_full =
            is_blocked && self.intake.buffer().usage().bytes >= self.plan.buffering.total_bytes;
        while let Some((key, errand, outlook)) = agenda.start_next(now, is_full) {
            let (courier, runtime) = (self.clone(), Handle::current());
            jobs.spawn_blocking(move || courier.run_job(key, errand, outlook, runtime));
        }
        let next = agenda
            .next_time()
            .into_iter()
            .chain(is_blocked.then_some(now + BLOCKED_POLL_MILLIS))
            .min();
        let sleep = next.map(|next| Duration::from_millis(next.saturating_sub(now).max(1) as u64));
        sleep.map_or(LONGEST_SLEEP, |sleep| sleep.min(LONGEST_SLEEP))
    }

    fn run_job(&self, key: Key, errand: Errand, outlook: Outlook, runtime: Handle) {
        let cancelled = self.cancelled.clone();
        let mut job = Job {
            key,
            outlook,
            woken: Vec::new(),
            runtime,
            cancelled,
        };
        let attempt = std::panic::AssertUnwindSafe(|| match errand {
            Errand::Deliver => self.deliver(&mut job),
            Errand::GiveUp => give_up::abandon(self, &job.key),
            Errand::Drop => give_up::drop_oldest(self, &job.key),
        });
        // A bug must not leave the key marked as running for good. Its saved state is still right.
        let result = std::panic::catch_unwind(attempt)
            .unwrap_or_else(|_| Err(Failure::file("a bug in logchute; please report it")));
        self.intake.offer_room(&self.plan);
        let now = now_millis();
        let mut agenda = self.agenda.lock();
        agenda.end(&job.key, errand, result, now);
        job.woken.into_iter().for_each(|key| agenda.wake(key, now));
        drop(agenda);
        self.nudge.notify_one();
        if let Err(error) = self.intake.buffer().reclaim() {
            tracing::warn!(output = self.plan.name, %error, "a delivered segment cannot be removed");
        }
    }

    fn deliver(&self, job: &mut Job) -> Result<(), Failure> {
        let started = Instant::now();
        let result = self.carrier.deliver(job);
        let elapsed = started.elapsed();
        self.counters.write_millis.add(elapsed.as_millis() as u64);
        match result {
            Err(Failure::File { .. } | Failure::Everything(_)) => self.counters.retries.add(1),
            Ok(()) if elapsed > self.plan.buffering.slow_write => {
                self.counters.slow_writes.add(1);
                let (output, file) = (&self.plan.name, self.carrier.describe(&job.key));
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
        let is_urgent = self.intake.buffer().body_limit().is_some();
        tokio::time::sleep(if is_urgent {
            URGENT_TIDY_INTERVAL
        } else {
            TIDY_INTERVAL
        })
        .await;
        let compact = move || {
            self.intake.buffer().compact().unwrap_or_else(|error| {
                tracing::debug!(output = self.plan.name, %error, "compaction is put off");
                true
            })
        };
        tokio::task::spawn_blocking(compact).await.unwrap_or(false)
    }
}
