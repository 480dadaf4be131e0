//! Messages that are read and not yet stored.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::Partition;

/// A message, as its producer wrote it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Message<'a> {
    /// Its place in its partition.
    pub offset: i64,
    /// Its time, in Unix milliseconds.
    pub timestamp: Option<i64>,
    /// Its key.
    pub key: Option<&'a [u8]>,
    /// Its value, which a tombstone lacks.
    pub value: Option<&'a [u8]>,
    /// Its headers as a MessagePack map, if it has any and they were asked for.
    pub headers: Option<&'a [u8]>,
}

/// A message whose key, value and headers are in the bytes of its run.
struct Entry {
    offset: i64,
    timestamp: Option<i64>,
    start: usize,
    lengths: [Option<u32>; 3],
}

/// Consecutive messages of one partition, and at least one.
struct Run {
    partition: Partition,
    bytes: Vec<u8>,
    entries: Vec<Entry>,
}

impl Run {
    fn messages(&self) -> impl Iterator<Item = Message<'_>> {
        self.entries.iter().map(|entry| {
            let mut rest = &self.bytes[entry.start..];
            let [key, value, headers] = (entry.lengths).map(|it| rest.split_off(..it? as usize));
            Message {
                offset: entry.offset,
                timestamp: entry.timestamp,
                key,
                value,
                headers,
            }
        })
    }

    fn offsets(&self) -> Range<i64> {
        self.entries[0].offset..self.entries[self.entries.len() - 1].offset + 1
    }
}

/// Messages of any partitions, each partition's in order.
#[derive(Default)]
pub struct Batch {
    runs: Vec<Run>,
    len: usize,
    memory: usize,
}

impl Batch {
    /// Adds a copy of a message.
    pub fn push(&mut self, topic: &str, number: i32, message: Message<'_>) {
        let is_same = |run: &Run| run.partition.number == number && &*run.partition.topic == topic;
        if !self.runs.last().is_some_and(is_same) {
            self.runs.push(Run {
                partition: Partition::new(topic, number),
                bytes: Vec::new(),
                entries: Vec::new(),
            });
        }
        let last = self.runs.len() - 1;
        let Run { bytes, entries, .. } = &mut self.runs[last];
        let (start, parts) = (bytes.len(), [message.key, message.value, message.headers]);
        parts
            .iter()
            .flatten()
            .for_each(|it| bytes.extend_from_slice(it));
        entries.push(Entry {
            offset: message.offset,
            timestamp: message.timestamp,
            start,
            lengths: parts.map(|part| part.map(|it| it.len() as u32)),
        });
        self.len += 1;
        self.memory += bytes.len() - start + size_of::<Entry>();
    }

    /// How many messages it has.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// About how many bytes they take.
    pub fn memory(&self) -> usize {
        self.memory
    }

    /// Each run of messages from one partition.
    pub fn runs(&self) -> impl Iterator<Item = (&Partition, impl Iterator<Item = Message<'_>>)> {
        self.runs.iter().map(|run| (&run.partition, run.messages()))
    }

    /// For each partition, the offsets that its messages span and how many they are. `None` if the
    /// offsets of one go backwards.
    pub(super) fn spans(&self) -> Option<BTreeMap<Partition, (Range<i64>, i64)>> {
        let mut spans = BTreeMap::new();
        for run in &self.runs {
            let Range { start, end } = run.offsets();
            let (span, count) = (spans.entry(run.partition.clone())).or_insert((start..start, 0));
            if start < span.end || !run.entries.is_sorted_by(|a, b| a.offset < b.offset) {
                return None;
            }
            (span.end, *count) = (end, *count + run.entries.len() as i64);
        }
        Some(spans)
    }

    /// How many of its messages are within `offsets` of `partition`.
    pub(super) fn count(&self, partition: &Partition, offsets: &Range<i64>) -> i64 {
        let runs = self.runs.iter().filter(|run| run.partition == *partition);
        let entries = runs.flat_map(|run| &run.entries);
        entries.filter(|it| offsets.contains(&it.offset)).count() as i64
    }

    /// Divides it into a batch for each value that `group` gives a message's partition and index.
    pub(super) fn split<K: Ord>(&self, group: impl Fn(&Partition, usize) -> K) -> Vec<Self> {
        let (mut batches, mut indexes) = (BTreeMap::<K, Self>::new(), 0..);
        for (partition, messages) in self.runs() {
            for (message, index) in messages.zip(&mut indexes) {
                let batch = batches.entry(group(partition, index)).or_default();
                batch.push(&partition.topic, partition.number, message);
            }
        }
        batches.into_values().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn batch(messages: &[(i32, i64)]) -> Batch {
        let mut batch = Batch::default();
        for &(number, offset) in messages {
            let message = Message::default();
            batch.push("t", number, Message { offset, ..message });
        }
        batch
    }

    #[test]
    fn a_missing_part_is_not_an_empty_one() {
        let message = Message {
            offset: 7,
            timestamp: Some(1),
            key: Some(b""),
            value: None,
            headers: Some(b"\x80"),
        };
        let mut batch = batch(&[(0, 6)]);
        batch.push("t", 0, message);
        let last = batch.runs().flat_map(|(_, messages)| messages).last();
        assert_eq!(last, Some(message));
    }

    #[test]
    fn spans_join_the_runs_of_a_partition_unless_they_go_backwards() {
        let spans = batch(&[(0, 3), (1, 9), (0, 5)]).spans().unwrap();
        assert_eq!(Vec::from_iter(spans.into_values()), [(3..6, 2), (9..10, 1)]);
        assert!(batch(&[(0, 3), (1, 9), (0, 3)]).spans().is_none());
        assert!(batch(&[(0, 3), (0, 0), (0, 4)]).spans().is_none());
    }
}
