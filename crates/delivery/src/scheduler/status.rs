//! The scheduler as the status page and the metrics show it.

use logchute_core::api::{BufferStatus, FileStatus, RetryStatus};

use super::Scheduler;
use crate::clock::system_time;
use crate::schedule::NO_SLICE;

/// As many as a person looks through; a buffer may have 100,000.
const MAX_LISTED_FILES: usize = 200;

impl Scheduler {
    /// Adds what is due, and the failing files followed by those due soonest.
    pub fn describe(&self, status: &mut BufferStatus, now: i64) {
        let mut listed = Vec::new();
        for (key, entry) in &self.entries {
            let waiting = self.buffer.waiting(key);
            let due = entry.due.or(entry.running.map(|it| it.now_millis));
            let is_due = due.is_some_and(|due| due <= now) || entry.retry.is_some();
            let retry = entry
                .retry
                .as_ref()
                .or(self.outage.as_ref().filter(|_| is_due));
            if let Some(waiting) = waiting {
                status.due_files += u64::from(is_due);
                status.due_bytes += if is_due { waiting.bytes } else { 0 };
                let first = system_time(waiting.marks.first_millis);
                status.oldest = Some(status.oldest.map_or(first, |oldest| oldest.min(first)));
                status
                    .slices
                    .extend(Some(waiting.marks.slice).filter(|&slice| slice != NO_SLICE));
            }
            let next = retry.map(|it| it.next_millis).max(due).unwrap_or(i64::MAX);
            listed.push(((retry.is_none(), next), key, waiting, retry));
        }
        status.slices.sort_unstable();
        status.slices.dedup();
        listed.sort_unstable_by_key(|&(order, key, ..)| (order, key));
        let files = listed.into_iter().take(MAX_LISTED_FILES);
        status
            .files
            .extend(files.map(|((_, next), key, waiting, retry)| FileStatus {
                path: self.sink.describe(key),
                events: waiting.map_or(0, |it| it.records),
                bytes: waiting.map_or(0, |it| it.bytes),
                next_flush: system_time(next.max(now)),
                retry: retry.map(|retry| RetryStatus {
                    since: system_time(retry.since_millis),
                    attempts: retry.attempts,
                    reason: retry.reason.clone(),
                }),
            }));
    }
}
