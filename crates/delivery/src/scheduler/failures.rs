//! What the outcome of an attempt does to the retries of its key, and to an outage.

use std::time::Instant;

use logchute_buffer::Key;

use super::Scheduler;
use super::retry::Retry;
use super::slots::Running;
use crate::clock::Now;
use crate::destination::Failure;

impl Scheduler {
    pub(super) fn note_attempt(&mut self, job: &Running, result: Result<(), Failure>, now: Now) {
        let key = &job.key;
        if let Some(entry) = self.entries.get_mut(key) {
            entry.is_stuck = match result {
                Ok(()) => false,
                Err(Failure::Everything(_)) => entry.is_stuck,
                Err(_) => entry.is_stuck || job.is_slow(now.instant),
            };
        }
        match result {
            Ok(()) => {
                self.end_outage(now.instant);
                self.note_success(key);
            }
            Err(Failure::File { reason, cause }) => {
                self.end_outage(now.instant);
                self.note_failure(key, reason, cause, now.instant);
            }
            Err(Failure::Waiting(reason)) => self.note_wait(key, reason, now.instant),
            Err(Failure::Everything(reason)) => self.note_outage(job, reason, now),
        }
    }

    fn note_success(&mut self, key: &Key) {
        let retry = self.entries.get_mut(key).and_then(|it| it.retry.take());
        if retry.is_some_and(|retry| retry.attempts > 0) {
            let (output, file) = (&self.plan.name, self.sink.describe(key));
            tracing::info!(output, file, "the file is written again");
        }
    }

    fn note_failure(&mut self, key: &Key, reason: String, cause: String, now: Instant) {
        let Some(entry) = self.entries.get_mut(key) else {
            return;
        };
        let settings = &self.plan.buffering.retry;
        let retry = entry
            .retry
            .get_or_insert_with(|| Box::new(Retry::new(settings, now)));
        retry.fail(settings, now);
        entry.is_given_up = retry.has_used(self.retry_share, settings, now);
        if cause != retry.cause {
            let (output, file) = (&self.plan.name, self.sink.describe(key));
            tracing::warn!(
                output,
                file,
                reason,
                "a write failed and will be tried again"
            );
        }
        (retry.reason, retry.cause) = (reason, cause);
    }

    fn note_wait(&mut self, key: &Key, reason: String, now: Instant) {
        let Some(entry) = self.entries.get_mut(key) else {
            return;
        };
        let settings = &self.plan.buffering.retry;
        let retry = entry
            .retry
            .get_or_insert_with(|| Box::new(Retry::new(settings, now)));
        retry.poll(now);
        if reason != retry.reason {
            let (output, file) = (&self.plan.name, self.sink.describe(key));
            tracing::info!(output, file, reason, "a write is waiting");
        }
        retry.reason = reason;
    }

    fn end_outage(&mut self, now: Instant) {
        if let Some(outage) = self.outage.take() {
            let (output, seconds) = (&self.plan.name, (now - outage.since).as_secs());
            tracing::info!(output, seconds, "the destination answers again");
        }
    }

    fn note_outage(&mut self, job: &Running, reason: String, now: Now) {
        // Another key is tried next, in case the fault is this one's after all.
        if let Some(entry) = self.entries.get_mut(&job.key) {
            entry.last_probe = Some(now.instant);
        }
        // Jobs that ran at the same time count as one attempt.
        let is_new_attempt =
            self.outage.is_none() || job.outage_attempt == Some(self.outage_attempts);
        let (output, settings) = (&self.plan.name, &self.plan.buffering.retry);
        let outage = self.outage.get_or_insert_with(|| {
            tracing::warn!(
                output,
                reason,
                "no file can be written; events wait in the buffer"
            );
            Retry::new(settings, now.instant)
        });
        outage.reason = reason;
        if !is_new_attempt {
            return;
        }
        self.outage_attempts += 1;
        outage.fail(settings, now.instant);
        if outage.has_used(self.retry_share, settings, now.instant) {
            (outage.since, outage.attempts) = (now.instant, 0);
            for (key, entry) in &mut self.entries {
                let is_due = entry.due.is_some_and(|(_, due)| due <= now.wall_millis);
                entry.is_given_up = *key == job.key || is_due && !self.sink.is_auxiliary(key);
            }
            self.review_all(now);
        }
    }
}
