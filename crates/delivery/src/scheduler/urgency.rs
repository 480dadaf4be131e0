//! What makes records due apart from their schedule, and the [`FlushTiming`] that follows from both.

use logchute_buffer::Waiting;

use crate::destination::FlushTiming;
use crate::schedule::Schedule;

/// A record stamped further ahead than this shows that the clock has been set back.
const CLOCK_SLACK_MILLIS: i64 = 5000;

/// The flushes and the stop that were asked for, which apply to all keys of one buffer.
#[derive(Clone, Copy, Debug)]
pub struct Urgency {
    /// Records that arrived by this time are due.
    flushed_until_millis: i64,
    is_finishing: bool,
    /// See [`FlushTiming::taking_since_millis`].
    pub taking_since_millis: i64,
}

impl Urgency {
    /// No flush has been asked for, so only the schedule counts.
    pub fn new(taking_since_millis: i64) -> Self {
        Self {
            flushed_until_millis: i64::MIN,
            is_finishing: false,
            taking_since_millis,
        }
    }

    pub(super) fn flush(&mut self, now_millis: i64) {
        self.flushed_until_millis = self.flushed_until_millis.max(now_millis);
    }

    /// After the clock is set back, a flush must not also cover the records that come later.
    pub(super) fn limit_to(&mut self, now_millis: i64) {
        if !self.is_finishing {
            self.flushed_until_millis = self.flushed_until_millis.min(now_millis);
        }
    }

    pub(super) fn finish(&mut self) {
        (self.is_finishing, self.flushed_until_millis) = (true, i64::MAX);
    }

    /// The timing of a key whose `waiting` records count as no older than `fresh_since_millis`.
    pub fn timing(
        &self,
        schedule: &Schedule,
        waiting: Option<Waiting>,
        fresh_since_millis: i64,
        now_millis: i64,
    ) -> FlushTiming {
        let is_forced =
            |first| first <= self.flushed_until_millis || first > now_millis + CLOCK_SLACK_MILLIS;
        let is_pressed = waiting
            .is_some_and(|it| is_forced(it.marks.first_millis) || schedule.is_reached_by(&it));
        let flush_at = waiting.and_then(|waiting| {
            let first = waiting.marks.first_millis.min(now_millis);
            match is_pressed {
                true => Some(first),
                false => schedule.due(&waiting, first.max(fresh_since_millis.min(now_millis))),
            }
        });
        FlushTiming {
            now_millis,
            waiting,
            flush_at,
            is_pressed,
            is_finishing: self.is_finishing,
            taking_since_millis: self.taking_since_millis,
        }
    }
}
