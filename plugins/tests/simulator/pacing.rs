//! What the scheduler and the retries promise, checked as jobs start and end in one process.

use std::collections::BTreeMap;
use std::sync::Arc;

use logchute_buffer::Key;
use logchute_delivery::Failure;
use logchute_delivery::stepped::{JobKind, StartedJob};

use crate::process::Process;
use crate::scenario::Scenario;

/// Retries vary by an eighth either way.
const SHORTEST_SHARE: f64 = 0.875;
/// Covers a wait for a slot, a longer retry, and the simulation's own late timers.
const SLACK_MILLIS: i64 = 60_000;

pub struct Pacing {
    scenario: Arc<Scenario>,
    /// The end of the shortest wait after each key's last failure.
    not_before: BTreeMap<Key, i64>,
    /// Since when nothing but its retries has kept each waiting key from a job.
    idle_since: BTreeMap<Key, i64>,
    first_failure: Option<i64>,
    failures: u32,
    is_outage: bool,
}

impl Pacing {
    pub fn new(scenario: Arc<Scenario>) -> Self {
        Self {
            scenario,
            not_before: BTreeMap::new(),
            idle_since: BTreeMap::new(),
            first_failure: None,
            failures: 0,
            is_outage: false,
        }
    }

    /// A signal ends the waits between retries.
    pub fn flushed(&mut self) {
        self.not_before.clear();
    }

    pub fn started(&mut self, process: &Process, job: &StartedJob, now: i64) {
        let (retry, slots) = (&self.scenario.buffering.retry, self.scenario.slots);
        assert!(process.jobs_in_slots() < slots.most, "too many jobs run");
        self.idle_since.remove(&job.key);
        let not_before = self.not_before.remove(&job.key);
        match job.kind {
            JobKind::Deliver => assert!(not_before <= Some(now), "a retry has not waited"),
            JobKind::GiveUp => {
                let timeout_millis = retry.retry_timeout.as_millis() as i64;
                let is_over_time = self
                    .first_failure
                    .is_some_and(|it| now - it >= timeout_millis);
                let is_over_times = retry.retry_max_times.is_some_and(|it| self.failures > it);
                assert!(is_over_time || is_over_times, "retries were left");
            }
            JobKind::Drop => {}
        }
    }

    pub fn ended(
        &mut self,
        process: &Process,
        job: &StartedJob,
        result: &Result<(), Failure>,
        now: i64,
    ) {
        // The keys take turns in an outage, so only the pace of all together is promised.
        if self.is_outage {
            self.idle_since.clear();
        }
        if job.kind != JobKind::Deliver {
            return;
        }
        self.first_failure = self.first_failure.or(result.is_err().then_some(now));
        match result {
            Ok(()) => self.is_outage = false,
            Err(Failure::Waiting(_)) => {}
            Err(Failure::Everything(_)) => {
                (self.is_outage, self.failures) = (true, self.failures + 1)
            }
            Err(Failure::File { .. }) => {
                (self.is_outage, self.failures) = (false, self.failures + 1);
                let wait = self
                    .scenario
                    .buffering
                    .retry
                    .retry_wait
                    .mul_f64(SHORTEST_SHARE);
                if process.buffer.waiting(&job.key).is_some() {
                    let not_before = now + wait.as_millis() as i64;
                    self.not_before.insert(job.key.clone(), not_before);
                }
            }
        }
    }

    /// Where records are due as they come, none waits much longer than a retry, whatever hangs and
    /// however the clock steps.
    pub fn check_delays(&mut self, process: &Process, now: i64) {
        let running = process.jobs_in_slots();
        let is_crowded = running >= self.scenario.slots.most / 2 || self.is_outage && running > 0;
        if is_crowded || !self.scenario.is_immediate() {
            return self.idle_since.clear();
        }
        let longest = self.scenario.buffering.retry.retry_max_interval.as_millis() as i64;
        for (key, _) in process.buffer.all_waiting() {
            if !process.jobs.contains_key(&key) {
                let idle_millis = now - *self.idle_since.entry(key).or_insert(now);
                assert!(
                    idle_millis <= longest + SLACK_MILLIS,
                    "a file has had no job for {idle_millis} ms"
                );
            }
        }
    }
}
