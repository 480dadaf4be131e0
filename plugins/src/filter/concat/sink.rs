//! The jobs of a filter's buffer: when one is due, and how its batch reaches the outputs.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use logchute_buffer::{Buffer, Change, Key};
use logchute_core::api::{Frame, Onward, OutputCounters, Refusal, StartError, Target};
use logchute_delivery::{Destination, Exit, Failure, FlushTiming, Job, Sink};
use parking_lot::{Mutex, RwLock};
use tokio::time::{sleep, timeout};

use super::join::Warnings;
use super::settings::Rule;
use super::store::{Store, Stores};
use super::stored::{self, Batch, Outcome};

/// After this long without room, a flush or a stop no longer waits for the batch.
const HELD_UP_AFTER: Duration = Duration::from_secs(1);
/// After this much more the job gives its slot up. The batch is then routed again.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// No batch is begun while so much, compressed, waits for the outputs.
const MAX_BATCHES_BYTES: u64 = 32 << 20;
/// A key with this due time stays known to the scheduler, which asks again at a flush.
const NEVER: i64 = i64::MAX;

/// What a filter and the sinks of its buffers share.
pub(super) struct Shared {
    pub rule: Rule,
    pub warnings: Warnings,
    /// The label that the filter stands in.
    pub label: String,
    pub all_stores: Arc<Stores>,
    /// Its own, and those of the unclaimed buffers that it drains.
    pub stores: Mutex<Vec<Arc<Store>>>,
    /// Set while the outputs run.
    pub onward: RwLock<Option<Arc<dyn Onward>>>,
    /// Each job holds this for reading.
    pub jobs: tokio::sync::RwLock<()>,
    pub is_stopping: AtomicBool,
}

pub(super) struct NextRule(pub Arc<Shared>);

impl Destination for NextRule {
    fn identity(&self) -> String {
        format!("of {} in {}", self.0.rule.summary(), self.0.label)
    }

    fn key(&self, counted_tag: &str, _: i64, _: &[&[u8]]) -> Key {
        stored::key(counted_tag)
    }

    fn carrier(
        &self,
        buffer: Arc<Buffer>,
        counters: Arc<OutputCounters>,
    ) -> Result<Arc<dyn Sink>, StartError> {
        let (shared, folder) = (self.0.clone(), buffer.disk().describe());
        let store = shared.all_stores.open(buffer);
        let store =
            store.map_err(|error| StartError(format!("{folder} cannot be read: {error}")))?;
        shared.stores.lock().push(store.clone());
        Ok(Arc::new(ConcatSink {
            shared,
            store,
            counters,
        }))
    }
}

struct ConcatSink {
    shared: Arc<Shared>,
    store: Arc<Store>,
    counters: Arc<OutputCounters>,
}

impl ConcatSink {
    fn is_stopping(&self) -> bool {
        self.shared.is_stopping.load(Ordering::Acquire)
    }

    /// Whether no filter will come for this buffer again, so that nothing may stay in it.
    fn is_abandoned(&self, timing: &FlushTiming) -> bool {
        timing.is_finishing && !self.is_stopping()
    }

    fn interval(&self) -> Option<Duration> {
        Some(self.shared.rule.settings.flush_interval).filter(|it| !it.is_zero())
    }

    /// Which messages are let go unfinished, and how. The time that the oldest event has spent in
    /// the queue does not count, since that event may be a message's next piece.
    fn expiry(&self, key: &Key, timing: &FlushTiming) -> Option<(Instant, Outcome)> {
        let (now, waiting) = (Instant::now(), self.store.buffer.waiting(key));
        if self.is_abandoned(timing) {
            return waiting.is_none().then_some((now, Outcome::Passed));
        }
        let queued_millis = waiting.map_or(0, |it| {
            logchute_delivery::now_millis() - it.marks.first_millis
        });
        let queued = Duration::from_millis(queued_millis.max(0) as u64);
        let silent_since = now.checked_sub(self.interval()?.saturating_add(queued))?;
        Some((silent_since, Outcome::TimedOut))
    }

    fn target(&self, outcome: Outcome) -> Target<'_> {
        match (outcome, &self.shared.rule.settings.timeout_label) {
            (Outcome::Passed, _) => Target::NextRule,
            (Outcome::TimedOut, Some(label)) if *label == self.shared.label => Target::NextRule,
            (Outcome::TimedOut, Some(label)) => Target::Label(label),
            (Outcome::TimedOut, None) => Target::ErrorOrNextRule("Timeout flush"),
            (Outcome::NotText, _) => {
                Target::ErrorOrNextRule("the field that concat looks at is no text")
            }
            (Outcome::Overflowed, _) => {
                Target::Error("the message is larger than `buffer_limit_size`")
            }
        }
    }

    fn route(
        &self,
        onward: &dyn Onward,
        key: &Key,
        batch: &Batch,
    ) -> Result<Box<dyn Frame>, Failure> {
        let malformed =
            || io::Error::other("the buffer holds a batch that this release does not know");
        let (holders_before, tag) = stored::decode_key(key).ok_or_else(malformed)?;
        let entries = batch.entries()?;
        let events = stored::events(&entries)?;
        let (mut rest, mut runs) = (&events[..], Vec::new());
        for &(outcome, count) in &batch.runs {
            runs.push((
                self.target(outcome),
                rest.split_off(..count).ok_or_else(malformed)?,
            ));
        }
        let frame = onward.frame(tag, holders_before.saturating_add(1), &runs);
        let mut frame = frame.map_err(Failure::file)?;
        frame.set_position(batch.position());
        Ok(frame)
    }

    /// Waits for room for a bounded time, and then until the frame is durable.
    async fn submit(&self, key: &Key, frame: Box<dyn Frame>) -> Result<(), Failure> {
        let mut interruption = self.store.interruption.subscribe();
        let patience = async {
            sleep(HELD_UP_AFTER).await;
            self.store.progress.lock().held_up.insert(key.clone());
            if !self.is_stopping() {
                let _ = timeout(LONGEST_WAIT, interruption.changed()).await;
            }
        };
        let queued: Result<_, Refusal> = tokio::select! {
            biased;
            queued = frame.submit(None) => queued,
            () = patience => return Err(outputs_are_full()),
        };
        queued.map_err(Failure::file)?.await.map_err(Failure::file)
    }

    fn pass_on(&self, job: &Job) -> Result<(), Failure> {
        let (
            Self {
                shared,
                store,
                counters,
            },
            key,
        ) = (self, &job.key);
        let onward = shared.onward.read().clone();
        let onward = onward.ok_or_else(|| Failure::Waiting("the outputs do not run".to_owned()))?;
        let batch = match store.batch(key)? {
            Some(batch) => Some(batch),
            None if store.index.lock().batch_bytes_beside(key) >= MAX_BATCHES_BYTES => {
                return Err(outputs_are_full());
            }
            None => {
                let expiry = self.expiry(key, &job.outlook);
                store.begin_batch(key, (&shared.rule, &shared.warnings), expiry, counters)?
            }
        };
        if let Some(batch) = batch {
            let frame = self.route(&*onward, key, &batch)?;
            job.block_on(self.submit(key, frame))??;
            store.end_batch(key, &batch, counters)?;
        }
        Ok(())
    }
}

fn outputs_are_full() -> Failure {
    Failure::Waiting("an output after the filter is full".to_owned())
}

impl Sink for ConcatSink {
    fn unfinished(&self) -> Vec<Key> {
        self.store.index.lock().keys()
    }

    fn due(&self, key: &Key, timing: &FlushTiming) -> Option<i64> {
        let index = self.store.index.lock();
        let batch_due = index.has_batch(key).then_some(timing.now_millis);
        let timeout = |(touched, _): (Instant, _)| match self.interval() {
            _ if self.is_abandoned(timing) => timing.now_millis,
            Some(interval) => {
                let millis = interval
                    .saturating_sub(touched.elapsed())
                    .as_micros()
                    .div_ceil(1000);
                (timing.now_millis).saturating_add(millis.try_into().unwrap_or(NEVER))
            }
            None => NEVER,
        };
        let due = timing
            .flush_at
            .or(batch_due)
            .or_else(|| index.oldest(key, None).map(timeout))?;
        Some(if self.shared.onward.read().is_some() {
            due
        } else {
            NEVER
        })
    }

    fn deliver(&self, job: &mut Job) -> Result<(), Failure> {
        let _running = job.block_on(self.shared.jobs.read())?;
        let (key, progress) = (&job.key, &self.store.progress);
        let oldest = self
            .store
            .buffer
            .waiting(key)
            .map(|it| it.marks.first_millis);
        let since = oldest.unwrap_or(job.outlook.now_millis);
        progress
            .lock()
            .since_millis
            .entry(key.clone())
            .or_insert(since);
        let result = self.pass_on(job);
        let mut progress = progress.lock();
        if result.is_ok() {
            progress.since_millis.remove(key);
            progress.held_up.remove(key);
        } else {
            progress.held_up.insert(key.clone());
        }
        result
    }

    /// Events leave a filter only for the rules after it.
    fn withdraw(&self, _: &Key, _: Exit) -> Option<Vec<Change>> {
        None
    }

    fn held_events(&self) -> u64 {
        self.store.index.lock().pieces()
    }

    fn describe(&self, key: &Key) -> String {
        stored::decode_key(key)
            .map_or("(unknown)", |(_, tag)| tag)
            .to_owned()
    }
}
