//! How far all the readers of a source are, by offsets alone.
//!
//! A survey notes where the partitions end at one time. Once all are read that far, every message
//! from before that time is stored. Messages' own times would not do, since one producer with a
//! wrong clock could move them ahead.

use std::collections::{BTreeMap, VecDeque};

use logchute_core::api::TopicStatus;

use crate::{Offsets, Partition};

/// Beyond this, every second survey that is not reached is forgotten.
const MAX_SURVEYS: usize = 32;

/// What the brokers say of a source's partitions.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// The wall time before they were asked.
    pub millis: i64,
    /// Where each partition ends, also with transactions that are open.
    pub ends: Offsets,
    /// Where a reader that got it now would begin: at the group's offset, or the log's start.
    pub starts: Offsets,
}

/// The surveys of one source, and the offsets of its own reader.
#[derive(Default)]
pub struct Progress {
    latest: Survey,
    /// The times and ends of those that are not reached, oldest first.
    unreached: VecDeque<(i64, Offsets)>,
    own: Offsets,
}

impl Progress {
    /// Takes a new survey.
    pub fn add(&mut self, survey: Survey) {
        match self.unreached.back_mut() {
            Some((millis, ends)) if *ends == survey.ends => *millis = survey.millis,
            _ => self
                .unreached
                .push_back((survey.millis, survey.ends.clone())),
        }
        if self.unreached.len() > MAX_SURVEYS {
            let mut index = 0..;
            self.unreached
                .retain(|_| index.next().is_some_and(|it| it % 2 == 0));
        }
        self.latest = survey;
    }

    /// Where the partitions ended in the last survey.
    pub fn ends(&self) -> &Offsets {
        &self.latest.ends
    }

    /// Takes the offsets up to which this collector has stored its partitions, and returns the time
    /// of the last survey that is newly reached. It must have stored all that it has claimed.
    pub fn reach(&mut self, own: &Offsets) -> Option<i64> {
        self.own.clone_from(own);
        let is_reached = |(_, ends): &&(i64, Offsets)| {
            ends.iter()
                .all(|(it, &end)| self.next(it) >= end.min(self.end(it)))
        };
        let reached = self.unreached.iter().take_while(is_reached).count();
        let last = self.unreached.drain(..reached).next_back();
        last.map(|(millis, _)| millis)
    }

    /// Says that this collector reads no partition now.
    pub fn unassign(&mut self) {
        self.own.clear();
    }

    fn next(&self, partition: &Partition) -> i64 {
        let offsets = [&self.latest.starts, &self.own].map(|it| it.get(partition).copied());
        offsets.into_iter().flatten().max().unwrap_or(0)
    }

    /// A partition that has been cut or deleted since a survey is not waited for beyond that.
    fn end(&self, partition: &Partition) -> i64 {
        self.latest.ends.get(partition).copied().unwrap_or(0)
    }

    /// Each topic, with its lag.
    pub fn topics(&self) -> Vec<TopicStatus> {
        let mut topics = BTreeMap::<&str, TopicStatus>::new();
        for (partition, end) in &self.latest.ends {
            let topic = topics.entry(&partition.topic).or_default();
            topic.partitions += 1;
            topic.assigned += u64::from(self.own.contains_key(partition));
            topic.lag += (end - self.next(partition)).max(0) as u64;
        }
        let named = |(name, topic): (&str, _)| TopicStatus {
            name: name.to_owned(),
            ..topic
        };
        topics.into_iter().map(named).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offsets(each: &[i64]) -> Offsets {
        Offsets::from_iter((0..).zip(each).map(|(n, &it)| (Partition::new("t", n), it)))
    }

    fn survey(millis: i64, starts: &[i64], ends: &[i64]) -> Survey {
        let (starts, ends) = (offsets(starts), offsets(ends));
        Survey {
            millis,
            ends,
            starts,
        }
    }

    #[test]
    fn a_time_is_reached_once_every_collector_has_read_what_was_there_then() {
        let mut progress = Progress::default();
        progress.add(survey(1, &[0, 0], &[5, 5]));
        progress.add(survey(2, &[0, 4], &[9, 5]));
        assert_eq!(progress.reach(&offsets(&[5])), None);
        assert_eq!(progress.topics()[0].lag, 5);
        assert_eq!(progress.topics()[0].assigned, 1);
        progress.add(survey(3, &[5, 5], &[9, 7]));
        assert_eq!(progress.reach(&offsets(&[8])), Some(1));
        assert_eq!(progress.reach(&offsets(&[9])), Some(2));
        progress.add(survey(4, &[9], &[9]));
        assert_eq!(progress.reach(&offsets(&[9])), Some(4));
    }

    #[test]
    fn a_reader_that_stays_behind_still_gets_further_in_bounded_memory() {
        let (mut progress, mut reached) = (Progress::default(), 0);
        for now in 0..10_000 {
            let next = (now - 1000).max(0);
            progress.add(survey(now, &[next], &[now]));
            reached = progress.reach(&Offsets::new()).unwrap_or(reached);
            assert!(reached <= next && progress.unreached.len() <= MAX_SURVEYS);
        }
        assert!(reached > 7000, "{reached}");
    }
}
