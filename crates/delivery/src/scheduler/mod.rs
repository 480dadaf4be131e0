//! The scheduler: says which key is due next. It is told the time, and does no I/O.
//!
//! - A key has at most one job. It is in the timeline only while it has none.
//! - A key has an entry while records wait for it or its sink has something due.
//! - A key that fails or hangs delays only itself. While every key would fail, only one is retried,
//!   and the keys take turns at that.
//! - A frame or a job costs the logarithm of the number of keys. Only a signal, a step of the wall
//!   clock, the status and an outage whose retries run out look at all of them.
//!
//! The timeline is in wall time, as slices are. Retries are monotonic, so the timeline is worked
//! out again when the wall clock steps. [`Scheduler::review`] is where a key gets its due time.

mod auxiliary;
mod failures;
mod index;
mod retry;
mod slots;
mod status;
#[cfg(test)]
mod tests;
mod urgency;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use logchute_buffer::{Buffer, Key, Waiting};

pub use slots::SlotLimits;
pub use urgency::Urgency;

use crate::clock::Now;
use crate::destination::{Failure, FlushTiming, Sink};
use crate::plan::Plan;
use crate::settings::Overflow;
use index::{Index, Position};
use retry::Retry;
use slots::Slots;

/// A smaller difference between the two clocks may be a pause between reading them.
const CLOCK_STEP_MILLIS: i64 = 500;

/// What a job does with the records of its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobKind {
    /// The sink writes them.
    Deliver,
    /// Their retries have run out, so they become dead letters or go to `<secondary>`.
    GiveUp,
    /// The buffer is full and the conf says to drop the oldest.
    Drop,
}

/// A job that counts as running until its result is in.
#[derive(Clone, Debug)]
pub struct StartedJob {
    /// The records that it is for.
    pub key: Key,
    /// What it does with them.
    pub kind: JobKind,
    /// Why it is due.
    pub timing: FlushTiming,
}

#[derive(Default)]
struct Entry {
    /// Its position in [`Scheduler::timeline`].
    due: Position,
    /// Its position in [`Scheduler::droppable`].
    age: Position,
    /// What waited at the last review.
    waiting: Option<Waiting>,
    /// The waiting records count as no older than this. A frame is stamped before its sync, and
    /// must not cause a second write in an interval that has had one.
    fresh_since_millis: i64,
    retry: Option<Box<Retry>>,
    /// When it last failed in an outage.
    last_probe: Option<Instant>,
    is_running: bool,
    /// See [`slots`].
    is_stuck: bool,
    is_given_up: bool,
    /// It was in doubt when it was to be dropped, so it is kept until its next attempt.
    is_kept: bool,
}

impl Entry {
    /// Its position in the timeline if its sink says `due_millis`.
    fn position(&self, due_millis: i64, now: Now) -> (bool, i64) {
        if self.is_given_up {
            return (false, i64::MIN);
        }
        let next_retry = self.retry.as_ref().map(|retry| retry.next);
        let not_before = next_retry.max(self.last_probe).map(|it| now.wall_at(it));
        (
            self.is_stuck,
            due_millis.max(not_before.unwrap_or(i64::MIN)),
        )
    }
}

pub struct Scheduler {
    plan: Arc<Plan>,
    buffer: Arc<Buffer>,
    sink: Arc<dyn Sink>,
    entries: HashMap<Key, Entry>,
    /// The keys by due time. The stuck ones are the second group.
    timeline: Index,
    /// The auxiliary keys by due time, which are not in the timeline.
    auxiliary: Index,
    /// How many of those have a job.
    auxiliary_jobs: usize,
    /// Under `drop_oldest_chunk`, the keys by their oldest record. The failing ones are the second group.
    droppable: Index,
    /// The keys whose records only wait for their time, which a flush has to review.
    waiting_for_time: HashSet<Key>,
    slots: Slots,
    /// How much of the retries is used before giving up.
    retry_share: f64,
    /// Set while every key would fail.
    outage: Option<Retry>,
    /// Counts the failed attempts of all outages. Jobs that start under the same count are one
    /// attempt.
    outage_attempts: u64,
    /// The clocks when the timeline was last worked out.
    reference: Now,
    urgency: Urgency,
}

impl Scheduler {
    pub fn new(
        plan: Arc<Plan>,
        buffer: Arc<Buffer>,
        sink: Arc<dyn Sink>,
        limits: SlotLimits,
        has_secondary: bool,
        now: Now,
    ) -> Self {
        let threshold = plan.buffering.retry.retry_secondary_threshold;
        Self {
            retry_share: if has_secondary { threshold } else { 1.0 },
            plan,
            buffer,
            sink,
            entries: HashMap::new(),
            timeline: Index::default(),
            auxiliary: Index::default(),
            auxiliary_jobs: 0,
            droppable: Index::default(),
            waiting_for_time: HashSet::new(),
            slots: Slots::new(limits),
            outage: None,
            outage_attempts: 0,
            reference: now,
            urgency: Urgency::new(0),
        }
    }

    /// Schedules all that the buffer holds.
    pub fn load(&mut self, now: Now) {
        let waiting = self.buffer.all_waiting().into_iter().map(|(key, _)| key);
        for key in waiting.chain(self.sink.unfinished()) {
            self.entries.entry(key).or_default();
        }
        self.review_all(now);
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Begins a round, and follows the wall clock if that has stepped.
    pub fn advance(&mut self, now: Now, taking_since_millis: i64) {
        self.urgency.taking_since_millis = taking_since_millis;
        self.follow_clock(now);
    }

    /// A job's end needs this too, since a step may be undone before the next round.
    fn follow_clock(&mut self, now: Now) {
        let step_millis = now.wall_millis - self.reference.wall_at(now.instant);
        if step_millis.abs() < CLOCK_STEP_MILLIS {
            return;
        }
        let (output, seconds) = (&self.plan.name, step_millis as f64 / 1000.0);
        tracing::info!(output, seconds, "the wall clock has stepped");
        self.reference = now;
        self.sink.clock_stepped(step_millis);
        self.urgency.limit_to(now.wall_millis);
        for entry in self.entries.values_mut() {
            entry.fresh_since_millis = entry.fresh_since_millis.min(now.wall_millis);
        }
        self.review_all(now);
    }

    /// Schedules a key that has gained records or other work.
    pub fn wake(&mut self, key: Key, now: Now) {
        let entry = Entry {
            fresh_since_millis: now.wall_millis,
            ..Entry::default()
        };
        self.entries.entry(key.clone()).or_insert(entry);
        self.review(&key, now);
    }

    /// Makes all that waits due. Retries keep their times.
    pub fn flush(&mut self, now: Now) {
        self.urgency.flush(now.wall_millis);
        for key in std::mem::take(&mut self.waiting_for_time) {
            self.review(&key, now);
        }
    }

    /// Makes all that waits due, and ends the waits between retries.
    pub fn flush_and_retry(&mut self, now: Now) {
        self.urgency.flush(now.wall_millis);
        let entries = self.entries.values_mut();
        let retries = entries.filter_map(|entry| entry.retry.as_deref_mut());
        for retry in retries.chain(&mut self.outage) {
            retry.next = now.instant;
        }
        self.review_all(now);
    }

    /// From now on everything is due at once, and open files are finished.
    pub fn finish(&mut self, now: Now) {
        self.urgency.finish();
        self.flush_and_retry(now);
    }

    /// Whether all that is left would have to wait for a retry.
    pub fn is_idle(&self, now: Now) -> bool {
        self.slots.is_empty()
            && self.auxiliary_jobs == 0
            && self.next_time(now).is_none_or(|it| it > now.wall_millis)
    }

    fn review_all(&mut self, now: Now) {
        let keys: Vec<Key> = self.entries.keys().cloned().collect();
        keys.iter().for_each(|key| self.review(key, now));
    }

    fn timing(&self, key: &Key, entry: &Entry, now: Now) -> FlushTiming {
        let (schedule, waiting) = (&self.plan.buffering.schedule, self.buffer.waiting(key));
        self.urgency
            .timing(schedule, waiting, entry.fresh_since_millis, now.wall_millis)
    }

    /// Works out when `key` is due. [`Urgency::timing`] applies the flush settings and any signal,
    /// [`Sink::due`] has the last word on that time, and a pending retry postpones it.
    fn review(&mut self, key: &Key, now: Now) {
        let Some(entry) = self.entries.get(key).filter(|entry| !entry.is_running) else {
            return;
        };
        let timing = self.timing(key, entry, now);
        let due = self
            .sink
            .due(key, &timing)
            .map(|due| entry.position(due, now));
        let drops = self.plan.buffering.settings.overflow_action == Overflow::DropOldest;
        let age = timing.waiting.filter(|_| drops && !entry.is_kept);
        let age = age.map(|waiting| (entry.retry.is_some(), waiting.marks.first_millis));
        self.place(key, timing.waiting, due, age);
        match timing.waiting.is_some() && !timing.is_pressed {
            true => self.waiting_for_time.insert(key.clone()),
            false => self.waiting_for_time.remove(key),
        };
        if due.is_none() && timing.waiting.is_none() {
            self.entries.remove(key);
        }
    }

    fn place(&mut self, key: &Key, waiting: Option<Waiting>, due: Position, age: Position) {
        if let Some(entry) = self.entries.get_mut(key) {
            entry.waiting = waiting;
            match self.sink.is_auxiliary(key) {
                true => self.auxiliary.place(key, &mut entry.due, due),
                false => self.timeline.place(key, &mut entry.due, due),
            }
            self.droppable.place(key, &mut entry.age, age);
        }
    }

    /// When the next job may start. `None` if nothing is scheduled, or a running job must end
    /// first.
    pub fn next_time(&self, now: Now) -> Option<i64> {
        let next = self
            .next_key(now)
            .into_iter()
            .chain(self.auxiliary.first(false));
        next.map(|(time, _)| time).min()
    }

    fn next_key(&self, now: Now) -> Option<(i64, &Key)> {
        let earliest_of = |is_stuck| {
            let (due, key) = self.timeline.first(is_stuck)?;
            let allowed = match &self.outage {
                Some(outage) if !self.entries[key].is_given_up => {
                    self.slots.alone_at(now.instant)?.max(outage.next)
                }
                _ => self.slots.free_at(is_stuck, now.instant)?,
            };
            // Rounded up, so that the job does not start in the millisecond before it may.
            let allowed = now.wall_at(allowed) + i64::from(allowed > now.instant);
            Some((due.max(allowed), due, key))
        };
        let (time, _, key) = [false, true].into_iter().filter_map(earliest_of).min()?;
        Some((time, key))
    }

    /// The next job, if one may start. It counts as running until [`Scheduler::end`].
    pub fn start_next(&mut self, now: Now, is_full: bool) -> Option<StartedJob> {
        if let Some(job) = self.start_auxiliary(now) {
            return Some(job);
        }
        let (key, kind) = match self.key_to_drop(now, is_full) {
            Some(key) => (key.clone(), JobKind::Drop),
            None => {
                let is_due = |&(time, _): &(i64, &Key)| time <= now.wall_millis;
                let (_, key) = self.next_key(now).filter(is_due)?;
                match self.entries[key].is_given_up {
                    true => (key.clone(), JobKind::GiveUp),
                    false => (key.clone(), JobKind::Deliver),
                }
            }
        };
        let timing = self.timing(&key, &self.entries[&key], now);
        self.place(&key, timing.waiting, None, None);
        let entry = self.entries.get_mut(&key)?;
        entry.is_running = true;
        let is_delivery = kind == JobKind::Deliver;
        let attempt = (is_delivery && self.outage.is_some()).then_some(self.outage_attempts);
        let is_stuck = is_delivery && entry.is_stuck;
        self.slots
            .occupy(key.clone(), timing, is_stuck, attempt, now.instant);
        Some(StartedJob { key, kind, timing })
    }

    /// The key with the oldest records among those that cannot be written. Nothing is dropped while
    /// a job may yet make room.
    fn key_to_drop(&self, now: Now, is_full: bool) -> Option<&Key> {
        if !is_full || self.slots.alone_at(now.instant)? > now.instant {
            return None;
        }
        let others = self
            .droppable
            .first(false)
            .filter(|_| self.outage.is_some());
        let (_, key) = self.droppable.first(true).into_iter().chain(others).min()?;
        Some(key)
    }

    /// Takes the result of the job for `key`, and schedules the key again.
    pub fn end(&mut self, key: &Key, kind: JobKind, result: Result<(), Failure>, now: Now) {
        self.follow_clock(now);
        if self.sink.is_auxiliary(key) {
            return self.end_auxiliary(key, result.is_err(), now);
        }
        let is_delivered = kind == JobKind::Deliver && result.is_ok();
        let job = self.slots.release(key, is_delivered, now.instant);
        let (Some(job), Some(entry)) = (job, self.entries.get_mut(key)) else {
            return;
        };
        entry.is_running = false;
        entry.is_kept = kind == JobKind::Drop && result.is_err();
        let newest_seen = job.timing.waiting.map(|it| it.marks.last_millis);
        let oldest_left = self.buffer.waiting(key).map(|it| it.marks.first_millis);
        let has_backlog = oldest_left
            .zip(newest_seen)
            .is_some_and(|(left, seen)| left <= seen);
        entry.fresh_since_millis = match has_backlog {
            true => 0,
            false => job.timing.now_millis.min(now.wall_millis),
        };
        match kind {
            JobKind::Deliver => self.note_attempt(&job, result, now),
            JobKind::GiveUp => {
                entry.is_given_up = result.is_ok() && has_backlog;
                // The retries begin again. Otherwise each later failure would at once make a
                // dead-letter file.
                entry.retry.take_if(|_| result.is_ok());
            }
            JobKind::Drop => {}
        }
        self.review(key, now);
    }
}
