//! What the outcome of an attempt does to the retries of its key, and to an outage.

use logchute_buffer::Key;

use super::Scheduler;
use super::retry::Retry;
use crate::destination::Failure;

impl Scheduler {
    pub(super) fn note_attempt(&mut self, key: &Key, result: Result<(), Failure>, now: i64) {
        match result {
            Ok(()) => {
                self.end_outage(now);
                self.note_success(key);
            }
            Err(Failure::File { reason, cause }) => {
                self.end_outage(now);
                self.note_failure(key, reason, cause, now);
            }
            Err(Failure::Waiting(reason)) => self.note_wait(key, reason, now),
            Err(Failure::Everything(reason)) => self.note_outage(key, reason, now),
        }
    }

    fn note_success(&mut self, key: &Key) {
        let retry = self.entries.get_mut(key).and_then(|it| it.retry.take());
        if retry.is_some_and(|retry| retry.attempts > 0) {
            let (output, file) = (&self.plan.name, self.sink.describe(key));
            tracing::info!(output, file, "the file is written again");
        }
    }

    fn note_failure(&mut self, key: &Key, reason: String, cause: String, now: i64) {
        let Some(entry) = self.entries.get_mut(key) else {
            return;
        };
        let settings = &self.plan.buffering.retry;
        let retry = entry.retry.get_or_insert_with(|| Retry::new(settings, now));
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

    fn note_wait(&mut self, key: &Key, reason: String, now: i64) {
        let Some(entry) = self.entries.get_mut(key) else {
            return;
        };
        let settings = &self.plan.buffering.retry;
        let retry = entry.retry.get_or_insert_with(|| Retry::new(settings, now));
        retry.poll(now);
        if reason != retry.reason {
            let (output, file) = (&self.plan.name, self.sink.describe(key));
            tracing::info!(output, file, reason, "a write is waiting");
        }
        retry.reason = reason;
    }

    fn end_outage(&mut self, now: i64) {
        if let Some(outage) = self.outage.take() {
            let (output, seconds) = (&self.plan.name, (now - outage.since_millis) / 1000);
            tracing::info!(output, seconds, "the destination answers again");
        }
    }

    fn note_outage(&mut self, asker: &Key, reason: String, now: i64) {
        // Another key asks next, in case the fault is this one's after all.
        if let Some(entry) = self.entries.get_mut(asker) {
            entry.asked_millis = now;
        }
        let (output, settings) = (&self.plan.name, &self.plan.buffering.retry);
        let outage = self.outage.get_or_insert_with(|| {
            tracing::warn!(
                output,
                reason,
                "no file can be written; events wait in the buffer"
            );
            Retry::new(settings, now)
        });
        outage.reason = reason;
        // Jobs that began before the outage was known count as one attempt.
        if now < outage.next_millis {
            return;
        }
        outage.fail(settings, now);
        if outage.has_used(self.retry_share, settings, now) {
            (outage.since_millis, outage.attempts) = (now, 0);
            for (key, entry) in &mut self.entries {
                entry.is_given_up = key == asker || entry.due.is_some_and(|due| due <= now);
            }
            self.review_all(now);
        }
    }
}
