//! The scheduler as the status page and the metrics show it.

use std::collections::HashSet;
use std::time::Instant;

use logchute_buffer::Key;
use logchute_core::api::{BufferStatus, FileStatus, RetryStatus};

use super::retry::Retry;
use super::{Entry, Scheduler};
use crate::clock::{Now, system_time};
use crate::schedule::NO_SLICE;

/// As many as a person looks through; a buffer may have 100,000.
const MAX_LISTED_FILES: usize = 200;

impl Scheduler {
    /// When every running job will have taken far longer than it should.
    pub fn all_slow_at(&self, now: Instant) -> Instant {
        self.slots.all_slow_at(now)
    }

    /// Adds the files that wait, are open or hang, and any outage.
    pub fn describe(&self, status: &mut BufferStatus, now: Now) {
        let open = HashSet::from_iter(self.sink.open_keys());
        self.describe_waiting(&open, status, now);
        self.describe_open(&open, status, now);
        let hanging = self.slots.hanging(now.instant);
        (status.hanging).extend(hanging.map(|(key, time)| (self.sink.describe(key), time)));
    }

    fn describe_open(&self, open: &HashSet<Key>, status: &mut BufferStatus, now: Now) {
        let due = |key| Some(self.entries.get(key)?.due?.1);
        let mut keys = Vec::from_iter(open.iter().map(|key| (due(key).unwrap_or(i64::MAX), key)));
        keys.sort_unstable();
        let idle = Entry::default();
        let files = keys.iter().take(MAX_LISTED_FILES).filter_map(|&(_, key)| {
            let entry = self.entries.get(key).unwrap_or(&idle);
            self.sink.open_file(key, &self.timing(key, entry, now))
        });
        status.open_files.extend(files);
        let files = &mut status.open_files;
        files.sort_by_cached_key(|it| (it.finish.is_none(), it.finish, it.path.clone()));
        status.open_file_count += open.len() as u64;
    }

    /// Adds what is due, and the failing files followed by those due soonest.
    fn describe_waiting(&self, open: &HashSet<Key>, status: &mut BufferStatus, now: Now) {
        let mut listed = Vec::with_capacity(self.entries.len());
        let files = self
            .entries
            .iter()
            .filter(|(key, _)| !self.sink.is_auxiliary(key));
        for (key, entry) in files {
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
            if status.outage.is_none() {
                status.outage = outage.map(|it| retry_status(it, now));
            }
            if waiting.is_none() && retry.is_none() && open.contains(key) {
                continue;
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
                retry: retry.map(|it| retry_status(it, now)),
            });
        }
    }
}

fn retry_status(retry: &Retry, now: Now) -> RetryStatus {
    RetryStatus {
        since: system_time(now.wall_at(retry.since)),
        attempts: retry.attempts,
        reason: retry.reason.clone(),
    }
}
