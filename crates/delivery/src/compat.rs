//! The names that earlier releases made public. Nothing in this repository uses them.

#![allow(missing_docs)]

use logchute_buffer::Waiting;

use crate::{FlushTiming, Schedule, Urgency};

#[doc(hidden)]
impl Urgency {
    pub fn calm(taking_since_millis: i64) -> Self {
        Self::new(taking_since_millis)
    }

    pub fn outlook(
        &self,
        schedule: &Schedule,
        waiting: Option<Waiting>,
        fresh_since_millis: i64,
        now_millis: i64,
    ) -> FlushTiming {
        self.timing(schedule, waiting, fresh_since_millis, now_millis)
    }
}
