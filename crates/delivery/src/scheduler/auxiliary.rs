//! The jobs that ask another service than the destination: see [`Sink::is_auxiliary`].
//!
//! [`Sink::is_auxiliary`]: crate::Sink::is_auxiliary

use logchute_buffer::Key;

use super::retry::Retry;
use super::{JobKind, Scheduler, StartedJob};
use crate::clock::Now;

impl Scheduler {
    pub(super) fn start_auxiliary(&mut self, now: Now) -> Option<StartedJob> {
        let first = self.auxiliary.first(false);
        let key = first.filter(|(due, _)| *due <= now.wall_millis)?.1.clone();
        let timing = self.timing(&key, &self.entries[&key], now);
        self.place(&key, None, None, None);
        self.entries.get_mut(&key)?.is_running = true;
        self.auxiliary_jobs += 1;
        let kind = JobKind::Deliver;
        Some(StartedJob { key, kind, timing })
    }

    pub(super) fn end_auxiliary(&mut self, key: &Key, has_failed: bool, now: Now) {
        let Some(entry) = self.entries.get_mut(key).filter(|it| it.is_running) else {
            return;
        };
        entry.is_running = false;
        self.auxiliary_jobs -= 1;
        let settings = &self.plan.buffering.retry;
        match has_failed {
            true => (entry.retry)
                .get_or_insert_with(|| Box::new(Retry::new(settings, now.instant)))
                .fail(settings, now.instant),
            false => entry.retry = None,
        }
        self.review(key, now);
    }
}
