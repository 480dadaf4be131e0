//! The scheduler as the status page and the metrics show it.

use std::time::Instant;

use logchute_core::api::{BufferStatus, FileStatus, RetryStatus};

use super::Scheduler;
use crate::clock::{Now, system_time};
use crate::schedule::NO_SLICE;

/// As many as a person looks through; a buffer may have 100,000.
const MAX_LISTED_FILES: usize = 200;

impl Scheduler {
    /// When every running job will have taken far longer than it should.
    pub fn all_slow_at(&self, now: Instant) -> Instant {
        self.slots.all_slow_at(now)
    }

    /// Adds what is due, and the failing files followed by those due soonest.
    pub fn describe(&self, status: &mut BufferStatus, now: Now) {
        let mut listed = Vec::with_capacity(self.entries.len());
        for (key, entry) in &self.entries {
            let (waiting, due) = match entry.is_running {
                true => (self.buffer.waiting(key), Some(now.wall_millis)),
                false => (entry.waiting, entry.due.map(|(_, due)| due)),
            };
            let is_due = due.is_some_and(|due| due <= now.wall_millis) || entry.retry.is_some();
            let outage = self.outage.as_ref().filter(|_| is_due);
            let retry = entry.retry.as_deref().or(outage);
            if let Some(waiting) = waiting {
                status.due_files += u64::from(is_due);
                status.due_bytes += if is_due { waiting.bytes } else { 0 };
                let first = system_time(waiting.marks.first_millis);
                status.oldest = Some(status.oldest.map_or(first, |oldest| oldest.min(first)));
                let slice = Some(waiting.marks.slice).filter(|&slice| slice != NO_SLICE);
                status.slices.extend(slice);
            }
            let next = retry.map(|it| now.wall_at(it.next)).max(due);
            listed.push((next.unwrap_or(i64::MAX), key, retry));
        }
        status.slices.sort_unstable();
        status.slices.dedup();
        let order = |&(next, key, retry): &(i64, _, Option<_>)| (retry.is_none(), next, key);
        if listed.len() > MAX_LISTED_FILES {
            listed.select_nth_unstable_by_key(MAX_LISTED_FILES, order);
            listed.truncate(MAX_LISTED_FILES);
        }
        listed.sort_unstable_by_key(order);
        for (next, key, retry) in listed {
            let waiting = self.buffer.waiting(key);
            status.files.push(FileStatus {
                path: self.sink.describe(key),
                events: waiting.map_or(0, |it| it.records),
                bytes: waiting.map_or(0, |it| it.bytes),
                next_flush: system_time(next.max(now.wall_millis)),
                retry: retry.map(|retry| RetryStatus {
                    since: system_time(now.wall_at(retry.since)),
                    attempts: retry.attempts,
                    reason: retry.reason.clone(),
                }),
            });
        }
    }
}
