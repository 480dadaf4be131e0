//! Which of a batch's records no broker will take.

use std::collections::BTreeSet;

use super::{Outcome, Record};

/// Equal records meet the same fate, so a rejected one is known by its digest.
fn digest(stored: &[u8]) -> u128 {
    xxhash_rust::xxh3::xxh3_128(stored)
}

/// What a topic is known not to take.
#[derive(Clone, Copy)]
pub struct Limits {
    pub partitions: i32,
    pub size: usize,
    pub value_bytes: usize,
}

/// The records that the broker has rejected or would reject.
#[derive(Default)]
pub struct Rejected {
    pub digests: BTreeSet<u128>,
    pub first_reason: Option<String>,
}

impl Rejected {
    pub fn add(&mut self, stored: &[u8], reason: impl FnOnce() -> String) {
        self.digests.insert(digest(stored));
        self.first_reason.get_or_insert_with(reason);
    }

    pub fn contains(&self, stored: &[u8]) -> bool {
        !self.digests.is_empty() && self.digests.contains(&digest(stored))
    }

    /// Takes the outcomes of these records, and returns those that are unsent.
    pub fn take<'a>(&mut self, sent: &[&'a [u8]], outcomes: Vec<Outcome>) -> Vec<&'a [u8]> {
        let mut unsent = Vec::new();
        for (&stored, outcome) in sent.iter().zip(outcomes) {
            match outcome {
                Outcome::Delivered => {}
                Outcome::Rejected(reason) => self.add(stored, || reason),
                Outcome::Unsent => unsent.push(stored),
            }
        }
        unsent
    }

    /// Those of `stored` that are worth sending, as they are stored and with their partitions.
    pub fn sift<'a>(
        &mut self,
        stored: impl IntoIterator<Item = &'a [u8]>,
        limits: Limits,
    ) -> (Vec<&'a [u8]>, Vec<Record<'a>>) {
        let mut kept = (Vec::new(), Vec::new());
        for stored in stored {
            match limits.admit(stored) {
                Ok(_) if self.contains(stored) => {}
                Ok(record) => kept.extend([(stored, record)]),
                Err(reason) => self.add(stored, || reason),
            }
        }
        kept
    }
}

impl Limits {
    fn admit(self, stored: &[u8]) -> Result<Record<'_>, String> {
        let record = Record::read(stored).ok_or("it was not stored by a Kafka output")?;
        let (bytes, count) = (record.value.len(), i64::from(self.partitions));
        let hashed = || record.hash.and_then(|it| i64::from(it).checked_rem(count));
        match record.partition.or_else(hashed) {
            _ if bytes > self.value_bytes => Err(format!(
                "its value has {bytes} bytes, which is more than `max_send_limit_bytes`"
            )),
            _ if record.size() >= self.size => Err(too_large(&record)),
            Some(partition) if !(0..count).contains(&partition) => Err(format!(
                "its partition is not one of the topic's {count}, which are numbered from 0"
            )),
            partition => Ok(Record {
                partition,
                ..record
            }),
        }
    }
}

/// Why the broker rejects `record`.
pub fn too_large(record: &Record<'_>) -> String {
    let bytes = record.size();
    format!("it has {bytes} bytes, which is too large for the topic's `max.message.bytes`")
}
