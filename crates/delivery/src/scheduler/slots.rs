//! How many jobs may run at once.
//!
//! A job that takes far longer than it should is *slow*, and no longer counts against the usual
//! number. So requests that hang do not keep healthy files waiting. A key whose slow job failed is
//! *stuck* until it next succeeds, and stuck keys together get only half of all slots.

use std::time::{Duration, Instant};

use logchute_buffer::Key;
use nix::sys::resource::{Resource, getrlimit};

use crate::destination::FlushTiming;

/// Enough to hide a cluster's latency; DataNodes serve few appends at once anyway.
const USUAL_JOBS: usize = 16;
/// Each job has a thread, so this bounds the memory that hanging requests take.
const MOST_JOBS: u64 = 512;
/// A job holds up to three descriptors, and senders and other outputs need theirs.
const DESCRIPTORS_PER_JOB: u64 = 16;
/// A job is slow after four times what jobs usually take, within these bounds.
const PATIENCE: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(10));
/// A job gets a second more for this many bytes, so that a large backlog is not taken for a hang.
const BYTES_PER_SECOND: u64 = 1 << 20;
/// A job that has been slow for this long is shown as hanging.
const SLOW_UNTIL_HANGING: Duration = Duration::from_secs(5);
/// No batch is larger.
const BATCH_BYTES: u64 = 256 << 20;

/// How many jobs of one buffer run at once.
#[derive(Clone, Copy, Debug)]
pub struct SlotLimits {
    /// While none is slow.
    pub usual: usize,
    /// In any case.
    pub most: usize,
}

impl SlotLimits {
    /// The limits for this `flush_thread_count` and this process's limit on descriptors.
    pub fn for_threads(flush_thread_count: usize) -> Self {
        let usual = flush_thread_count.max(USUAL_JOBS);
        let descriptors = getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| soft);
        let affordable = (descriptors / DESCRIPTORS_PER_JOB).min(MOST_JOBS) as usize;
        let most = affordable.max(usual.saturating_mul(2));
        Self { usual, most }
    }
}

/// A job that has not ended.
pub struct Running {
    pub key: Key,
    pub timing: FlushTiming,
    /// Its key was stuck when it began.
    pub is_stuck: bool,
    /// If it began during an outage, the number of that outage's attempt.
    pub outage_attempt: Option<u64>,
    started: Instant,
    slow_at: Instant,
}

impl Running {
    pub fn is_slow(&self, now: Instant) -> bool {
        now >= self.slow_at
    }
}

pub struct Slots {
    limits: SlotLimits,
    running: Vec<Running>,
    /// A moving average of the jobs that succeeded.
    typical: Duration,
}

impl Slots {
    pub fn new(limits: SlotLimits) -> Self {
        Self {
            limits,
            running: Vec::new(),
            typical: Duration::ZERO,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    /// The keys whose job hangs, and how long it has run.
    pub fn hanging(&self, now: Instant) -> impl Iterator<Item = (&Key, Duration)> {
        let hangs = move |job: &&Running| now >= job.slow_at + SLOW_UNTIL_HANGING;
        (self.running.iter().filter(hangs)).map(move |job| (&job.key, now - job.started))
    }

    pub fn occupy(
        &mut self,
        key: Key,
        timing: FlushTiming,
        is_stuck: bool,
        outage_attempt: Option<u64>,
        now: Instant,
    ) {
        let bytes = timing.waiting.map_or(0, |it| it.bytes).min(BATCH_BYTES);
        let transfer = Duration::from_millis(bytes * 1000 / BYTES_PER_SECOND);
        self.running.push(Running {
            key,
            timing,
            is_stuck,
            outage_attempt,
            started: now,
            slow_at: now + (4 * self.typical).clamp(PATIENCE.0, PATIENCE.1) + transfer,
        });
    }

    pub fn release(&mut self, key: &Key, has_succeeded: bool, now: Instant) -> Option<Running> {
        let position = self.running.iter().position(|job| job.key == *key)?;
        let job = self.running.swap_remove(position);
        if has_succeeded {
            self.typical = (7 * self.typical + (now - job.started).min(PATIENCE.1)) / 8;
        }
        Some(job)
    }

    /// When there may next be a slot for a key that is stuck or not, unless a job must end first.
    pub fn free_at(&self, is_stuck: bool, now: Instant) -> Option<Instant> {
        let peers = self.running.iter().filter(|job| job.is_stuck == is_stuck);
        let count = peers.clone().count();
        if self.running.len() >= self.limits.most {
            return None;
        }
        if is_stuck {
            return (count < self.limits.most / 2).then_some(now);
        }
        let timely = peers.filter(|job| !job.is_slow(now));
        let slow = count - timely.clone().count();
        // Each slow job makes room for another, so many hanging files are passed in few rounds.
        match count - slow < self.limits.usual.max(slow) {
            true => Some(now),
            false => timely.map(|job| job.slow_at).min(),
        }
    }

    /// When a job may start that is to run alone. Slow jobs are not waited for.
    pub fn alone_at(&self, now: Instant) -> Option<Instant> {
        let probes = self.running.iter().filter(|it| it.outage_attempt.is_some());
        let has_slot = self.running.len() < self.limits.most && probes.count() < self.limits.usual;
        has_slot.then(|| self.all_slow_at(now))
    }

    /// When the jobs that run now will all be slow.
    pub fn all_slow_at(&self, now: Instant) -> Instant {
        self.running.iter().map(|it| it.slow_at).fold(now, Ord::max)
    }
}
