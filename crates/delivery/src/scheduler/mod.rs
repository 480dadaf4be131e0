//! Which key is to be delivered next. It has no clock and does no I/O.
//!
//! - A key has at most one job. It is in the timeline only while it has none.
//! - A key has an entry while records wait for it or its sink has something due.
//! - A key that fails delays only itself. While every key would fail, one job runs at a time, and
//!   the keys take turns at it.

mod failures;
mod retry;
mod status;
#[cfg(test)]
mod tests;
mod urgency;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use logchute_buffer::{Buffer, Key};

use crate::destination::{Failure, FlushTiming, Sink};
use crate::plan::Plan;
use crate::settings::Overflow;
use retry::Retry;
pub use urgency::Urgency;

/// Enough to hide a cluster's latency; DataNodes serve few appends at once anyway.
const MIN_PARALLEL_JOBS: usize = 16;

/// What to do with a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobKind {
    /// The sink writes its records.
    Deliver,
    /// Its retries have run out.
    GiveUp,
    /// The buffer is full and the conf says to drop.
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
    /// Its place in the timeline, if it has one.
    due: Option<i64>,
    /// What the running job was started with.
    running: Option<FlushTiming>,
    /// All that waits came after this, whatever its own stamp says: a frame is stamped before its
    /// sync, and must not bring a second write into an interval that has had one.
    fresh_since_millis: i64,
    retry: Option<Retry>,
    /// When it last met a failure that seemed to be everyone's.
    asked_millis: i64,
    is_given_up: bool,
    /// It was in doubt when it was to be dropped, and is not asked again before its next attempt.
    is_kept: bool,
}

impl Entry {
    /// Its place in the timeline if its sink says `due_millis`.
    fn turn_millis(&self, due_millis: i64, now: i64) -> i64 {
        if self.is_given_up {
            return i64::MIN;
        }
        let retry_millis = self.retry.as_ref().map_or(i64::MIN, |it| it.next_millis);
        due_millis.max(retry_millis).max(self.asked_millis.min(now))
    }
}

pub struct Scheduler {
    plan: Arc<Plan>,
    buffer: Arc<Buffer>,
    sink: Arc<dyn Sink>,
    entries: HashMap<Key, Entry>,
    timeline: BTreeSet<(i64, Key)>,
    running: usize,
    /// How much of the retries is used before giving up.
    retry_share: f64,
    /// Set while every key would fail.
    outage: Option<Retry>,
    pub urgency: Urgency,
    /// All that waits has been made due, because senders wait for room.
    pub has_flushed_for_room: bool,
}

impl Scheduler {
    pub fn new(
        plan: Arc<Plan>,
        buffer: Arc<Buffer>,
        sink: Arc<dyn Sink>,
        has_secondary: bool,
    ) -> Self {
        let threshold = plan.buffering.retry.retry_secondary_threshold;
        Self {
            retry_share: if has_secondary { threshold } else { 1.0 },
            plan,
            buffer,
            sink,
            entries: HashMap::new(),
            timeline: BTreeSet::new(),
            running: 0,
            outage: None,
            urgency: Urgency::calm(0),
            has_flushed_for_room: false,
        }
    }

    /// Takes up all that the buffer holds, as it is now.
    pub fn load(&mut self, now: i64) {
        let waiting = self.buffer.all_waiting().into_iter().map(|(key, _)| key);
        for key in waiting.chain(self.sink.unfinished()) {
            self.entries.entry(key).or_default();
        }
        self.review_all(now);
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn wake(&mut self, key: Key, now: i64) {
        let entry = Entry {
            fresh_since_millis: now,
            ..Entry::default()
        };
        self.entries.entry(key.clone()).or_insert(entry);
        self.review(&key, now);
    }

    /// Makes all that waits due, and with `is_impatient` cuts the waits between retries short.
    pub fn flush(&mut self, now: i64, is_impatient: bool) {
        self.urgency.flush(now);
        let retries = self
            .entries
            .values_mut()
            .filter_map(|entry| entry.retry.as_mut());
        for retry in retries.chain(&mut self.outage).filter(|_| is_impatient) {
            retry.next_millis = now;
        }
        self.review_all(now);
    }

    /// From now on everything is due at once, and open files are finished.
    pub fn finish(&mut self, now: i64) {
        self.urgency.finish();
        self.flush(now, true);
    }

    /// Whether all that is left would have to wait for a retry.
    pub fn is_idle(&self, now: i64) -> bool {
        self.running == 0 && self.next_time().is_none_or(|time| time > now)
    }

    fn review_all(&mut self, now: i64) {
        let keys: Vec<Key> = self.entries.keys().cloned().collect();
        keys.iter().for_each(|key| self.review(key, now));
    }

    fn timing(&self, key: &Key, fresh_since_millis: i64, now: i64) -> FlushTiming {
        let (schedule, waiting) = (&self.plan.buffering.schedule, self.buffer.waiting(key));
        self.urgency
            .outlook(schedule, waiting, fresh_since_millis, now)
    }

    fn review(&mut self, key: &Key, now: i64) {
        let Some(entry) = self.entries.get(key).filter(|it| it.running.is_none()) else {
            return;
        };
        let timing = self.timing(key, entry.fresh_since_millis, now);
        let due = self.sink.due(key, &timing);
        self.place(key, due.map(|due| entry.turn_millis(due, now)));
        if due.is_none() && timing.waiting.is_none() {
            self.entries.remove(key);
        }
    }

    fn place(&mut self, key: &Key, due: Option<i64>) {
        let Some(entry) = self.entries.get_mut(key).filter(|entry| entry.due != due) else {
            return;
        };
        if let Some(old) = std::mem::replace(&mut entry.due, due) {
            self.timeline.remove(&(old, key.clone()));
        }
        self.timeline.extend(due.map(|due| (due, key.clone())));
    }

    /// When the next job may start, unless that takes the end of another.
    pub fn next_time(&self) -> Option<i64> {
        let (due, key) = self.timeline.first()?;
        let settings = &self.plan.buffering.settings;
        let most = settings.flush_thread_count.max(MIN_PARALLEL_JOBS);
        match &self.outage {
            _ if self.running >= most => None,
            Some(outage) if !self.entries[key].is_given_up => {
                (self.running == 0).then(|| outage.next_millis.max(*due))
            }
            _ => Some(*due),
        }
    }

    /// The next job, if one may start. It counts as running until [`Scheduler::end`].
    pub fn start_next(&mut self, now: i64, is_full: bool) -> Option<StartedJob> {
        let (key, kind) = match self.victim(is_full) {
            Some(key) => (key, JobKind::Drop),
            None if self.next_time()? > now => return None,
            None => {
                let key = self.timeline.first()?.1.clone();
                let kind = if self.entries[&key].is_given_up {
                    JobKind::GiveUp
                } else {
                    JobKind::Deliver
                };
                (key, kind)
            }
        };
        self.place(&key, None);
        let timing = self.timing(&key, self.entries[&key].fresh_since_millis, now);
        self.entries.get_mut(&key)?.running = Some(timing);
        self.running += 1;
        Some(StartedJob { key, kind, timing })
    }

    /// The key with the oldest records among those that cannot be written.
    fn victim(&self, is_full: bool) -> Option<Key> {
        let drops = self.plan.buffering.settings.overflow_action == Overflow::DropOldest;
        if !drops || !is_full || self.running > 0 {
            return None;
        }
        let fails =
            |entry: &Entry| !entry.is_kept && (self.outage.is_some() || entry.retry.is_some());
        let failing = self.entries.iter().filter(|(_, entry)| fails(entry));
        let aged = failing
            .filter_map(|(key, _)| Some((self.buffer.waiting(key)?.marks.first_millis, key)));
        aged.min().map(|(_, key)| key.clone())
    }

    pub fn end(&mut self, key: &Key, kind: JobKind, result: Result<(), Failure>, now: i64) {
        self.running -= 1;
        let Some(entry) = self.entries.get_mut(key) else {
            return;
        };
        let timing = entry.running.take();
        entry.is_kept = kind == JobKind::Drop && result.is_err();
        let newest_seen = timing
            .and_then(|it| it.waiting)
            .map(|it| it.marks.last_millis);
        let oldest_left = self.buffer.waiting(key).map(|it| it.marks.first_millis);
        let has_backlog = oldest_left
            .zip(newest_seen)
            .is_some_and(|(left, seen)| left <= seen);
        entry.fresh_since_millis = timing
            .filter(|_| !has_backlog)
            .map_or(0, |it| it.now_millis);
        match kind {
            JobKind::Deliver => self.note_attempt(key, result, now),
            JobKind::GiveUp => {
                entry.is_given_up = result.is_ok() && has_backlog;
                // Later records get all their retries, and not a file of their own per attempt.
                entry.retry.take_if(|_| result.is_ok());
            }
            JobKind::Drop => {}
        }
        self.review(key, now);
    }
}
