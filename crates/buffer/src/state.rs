//! What is waiting and where it lies, as far as memory knows.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::disk::File;
use crate::index::{Block, Extent};

/// Names where records are to go. The buffer only compares it.
pub type Key = Arc<[u8]>;

/// The times of some records, from which their owner decides when they are due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marks {
    /// When the first arrived.
    pub first_millis: i64,
    /// When the last arrived.
    pub last_millis: i64,
    /// Their least slice.
    pub slice: i64,
}

impl Marks {
    pub(crate) fn include(marks: &mut Option<Self>, block: &Block) {
        let (arrival, slice) = (block.arrival_millis, block.slice);
        let marks = marks.get_or_insert(Self {
            first_millis: arrival,
            last_millis: arrival,
            slice,
        });
        marks.first_millis = marks.first_millis.min(arrival);
        marks.last_millis = marks.last_millis.max(arrival);
        marks.slice = marks.slice.min(slice);
    }
}

/// What waits under one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waiting {
    /// How many records.
    pub records: u64,
    /// Their size.
    pub bytes: u64,
    /// Their times. While a backlog goes in several batches, the slice is the least of all of it.
    pub marks: Marks,
}

/// What the whole buffer holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Records waiting.
    pub records: u64,
    /// Their size.
    pub bytes: u64,
    /// Keys that have some.
    pub keys: u64,
}

pub(crate) struct Stream {
    pub key: Key,
    /// Records before this number are delivered.
    pub released: u64,
    /// Records before this number are synced.
    pub stored: u64,
    /// Records before this number are synced or being written.
    pub assigned: u64,
    /// No earlier segment holds a waiting record.
    pub first_segment: u64,
    /// The size of the blocks that hold a waiting record.
    block_bytes: u64,
    /// How much of the first of those is delivered.
    head_bytes: u64,
    marks: Option<Marks>,
    /// What was stored when a batch was last planned, and the marks of what came after.
    planned: u64,
    marks_after_plan: Option<Marks>,
}

impl Stream {
    pub fn new(key: Key, released: u64) -> Self {
        Self {
            key,
            released,
            stored: released,
            assigned: released,
            first_segment: 0,
            block_bytes: 0,
            head_bytes: 0,
            marks: None,
            planned: u64::MAX,
            marks_after_plan: None,
        }
    }

    fn records(&self) -> u64 {
        self.stored - self.released
    }

    fn bytes(&self) -> u64 {
        self.block_bytes.saturating_sub(self.head_bytes)
    }

    pub fn waiting(&self) -> Option<Waiting> {
        let marks = self.marks.filter(|_| self.records() > 0)?;
        Some(Waiting {
            records: self.records(),
            bytes: self.bytes(),
            marks,
        })
    }

    pub fn note_plan(&mut self) {
        self.planned = self.stored;
        self.marks_after_plan = None;
    }
}

pub(crate) struct Segment {
    /// The last segment that was merged into this one, or its own number.
    pub last: u64,
    pub size: u64,
    /// The stored size of the blocks that hold a waiting record.
    pub live_bytes: u64,
    /// `live_bytes` at the last look for segments to compact.
    pub live_bytes_before: u64,
    pub rows: u64,
    pub index_is_damaged: bool,
    /// This process has appended all of it, so every entry has its number.
    pub is_reusable: bool,
}

impl Segment {
    pub fn new(last: u64, size: u64) -> Self {
        Self {
            last,
            size,
            live_bytes: 0,
            live_bytes_before: 0,
            rows: 0,
            index_is_damaged: false,
            is_reusable: false,
        }
    }
}

/// The segment being appended to, whose index is still in memory.
pub(crate) struct Active {
    pub number: u64,
    pub file: Arc<dyn File>,
    /// By stream and the number after their last record.
    pub extents: BTreeMap<(u64, u64), Extent>,
}

#[derive(Default)]
pub(crate) struct State {
    pub streams: BTreeMap<u64, Stream>,
    /// Oldest first. A key has several streams only after its journal was lost.
    by_key: HashMap<Key, Vec<u64>>,
    pub next_stream: u64,
    pub segments: BTreeMap<u64, Segment>,
    pub active: Option<Active>,
    records: u64,
    bytes: u64,
}

impl State {
    pub fn insert(&mut self, id: u64, stream: Stream) {
        self.by_key.entry(stream.key.clone()).or_default().push(id);
        self.streams.insert(id, stream);
        self.next_stream = self.next_stream.max(id.saturating_add(1));
    }

    /// The stream to deliver from.
    pub fn oldest(&self, key: &[u8]) -> Option<u64> {
        self.by_key.get(key)?.first().copied()
    }

    /// Numbers `records` new records of `key`, and returns their stream and the first number.
    pub fn assign(&mut self, key: &Key, records: u32) -> (u64, u64) {
        let id = self
            .by_key
            .get(key)
            .and_then(|ids| ids.last().copied())
            .unwrap_or_else(|| {
                let id = self.next_stream;
                self.insert(id, Stream::new(key.clone(), 0));
                id
            });
        let stream = self
            .streams
            .get_mut(&id)
            .expect("a key lists only streams that exist");
        stream.assigned += u64::from(records);
        (id, stream.assigned - u64::from(records))
    }

    /// Takes back the numbers of a write that failed.
    pub fn unassign(&mut self, id: u64) {
        self.update(id, |stream| stream.assigned = stream.stored);
    }

    pub fn is_live(&self, block: &Block) -> bool {
        self.streams
            .get(&block.stream)
            .is_some_and(|stream| block.end() > stream.released)
    }

    /// Counts a synced block as waiting.
    pub fn add(&mut self, number: u64, extent: &Extent) {
        let block = &extent.block;
        if let Some(segment) = self.segments.get_mut(&number) {
            segment.live_bytes += u64::from(extent.stored_bytes);
        }
        self.update(block.stream, |stream| {
            if stream.records() == 0 {
                stream.first_segment = number;
            }
            stream.stored = stream.stored.max(block.end());
            stream.assigned = stream.assigned.max(stream.stored);
            stream.block_bytes += u64::from(block.bytes);
            Marks::include(&mut stream.marks, block);
            Marks::include(&mut stream.marks_after_plan, block);
        });
    }

    /// Counts the numbers before `end` as taken, though their records were lost.
    pub fn skip_to(&mut self, id: u64, end: u64) {
        self.update(id, |stream| {
            stream.stored = stream.stored.max(end);
            stream.assigned = stream.stored;
        });
    }

    /// Counts the records before `end` as delivered.
    pub fn release(&mut self, id: u64, end: u64, freed: &Freed) {
        for (number, bytes) in &freed.stored_bytes {
            if let Some(segment) = self.segments.get_mut(number) {
                segment.live_bytes = segment.live_bytes.saturating_sub(*bytes);
            }
        }
        self.update(id, |stream| {
            stream.released = end.clamp(stream.released, stream.stored);
            stream.first_segment = stream.first_segment.max(freed.last_segment);
            stream.block_bytes = stream.block_bytes.saturating_sub(freed.block_bytes);
            stream.head_bytes = freed.head_bytes;
            if stream.records() == 0 {
                (stream.block_bytes, stream.marks) = (0, None);
            } else if stream.released >= stream.planned && stream.marks_after_plan.is_some() {
                stream.marks = stream.marks_after_plan;
            } else if let Some((marks, next)) = stream.marks.as_mut().zip(freed.next_arrival_millis)
            {
                marks.first_millis = next;
            }
        });
    }

    /// Changes a stream, keeps the totals right, and forgets the stream if it is drained.
    fn update(&mut self, id: u64, change: impl FnOnce(&mut Stream)) {
        let Some(stream) = self.streams.get_mut(&id) else {
            return;
        };
        let (records, bytes) = (stream.records(), stream.bytes());
        change(stream);
        self.records = (self.records - records).saturating_add(stream.records());
        self.bytes = self.bytes - bytes + stream.bytes();
        if stream.released < stream.assigned {
            return;
        }
        if let Some(ids) = self.by_key.get_mut(&stream.key) {
            ids.retain(|&other| other != id);
            if ids.is_empty() {
                self.by_key.remove(&stream.key);
            }
        }
        self.streams.remove(&id);
    }

    /// The first segment that covers `number` or a later one.
    pub fn segment_from(&self, number: u64) -> Option<(u64, &Segment)> {
        let covering = self.segments.range(..=number).next_back();
        let found = covering.filter(|(_, segment)| segment.last >= number);
        let (&number, segment) = found.or_else(|| self.segments.range(number..).next())?;
        Some((number, segment))
    }

    pub fn is_active(&self, number: u64) -> bool {
        self.active
            .as_ref()
            .is_some_and(|active| active.number == number)
    }

    pub fn usage(&self) -> Usage {
        Usage {
            records: self.records,
            bytes: self.bytes,
            keys: self.by_key.len() as u64,
        }
    }
}

/// What a release sets free.
#[derive(Default)]
pub(crate) struct Freed {
    /// By segment.
    pub stored_bytes: BTreeMap<u64, u64>,
    pub block_bytes: u64,
    /// The delivered part of a block that stays.
    pub head_bytes: u64,
    pub last_segment: u64,
    pub next_arrival_millis: Option<i64>,
}
