//! An index of the messages that one buffer holds, and of its batches that are under way.
//!
//! The pieces themselves are in the buffer's notes. The index changes only after a commit, so a
//! job that fails leaves it as it was.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::time::Instant;

use logchute_buffer::{Buffer, Key};
use logchute_delivery::{HELD_NOTES, WORK_NOTES};
use logchute_event::{Event, Record, text};

use super::stored::{self, Batch, Pieces, StreamDigest};

/// How much of a message there is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Extent {
    pub notes: u64,
    pub pieces: u64,
    /// The size of the records.
    pub bytes: u64,
    /// The size that `buffer_limit_size` is compared with.
    pub text_bytes: u64,
}

impl Extent {
    /// Adds a note with these pieces.
    pub fn add_note(&mut self, pieces: &[Event<'_>]) {
        self.notes += 1;
        self.pieces += pieces.len() as u64;
        for piece in pieces {
            self.bytes += piece.record.bytes().len() as u64;
            self.text_bytes += text_bytes(piece.record);
        }
    }
}

/// The size of a record's keys and values as text.
pub(super) fn text_bytes(record: Record<'_>) -> u64 {
    let mut scratch = Vec::new();
    let parts = record.fields().flat_map(|(key, value)| [key, value]);
    parts
        .map(|it| text::as_text(it, &mut scratch).len() as u64)
        .sum()
}

/// The unfinished messages of one key, each with the time of its last piece.
#[derive(Default)]
struct Messages {
    by_stream: HashMap<StreamDigest, (Instant, Extent)>,
    by_age: BTreeSet<(Instant, StreamDigest)>,
}

/// The sums over all unfinished messages.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Totals {
    pub messages: u64,
    pub pieces: u64,
    pub bytes: u64,
}

impl Totals {
    /// Accounts for a message that has changed. One without pieces does not exist.
    pub fn replace(&mut self, old: Extent, new: Extent) {
        self.messages = self.messages + u64::from(new.pieces > 0) - u64::from(old.pieces > 0);
        self.pieces = self.pieces + new.pieces - old.pieces;
        self.bytes = self.bytes + new.bytes - old.bytes;
    }
}

#[derive(Default)]
pub(super) struct Index {
    messages: HashMap<Key, Messages>,
    pub totals: Totals,
    /// The pieces and the stored bytes of each key's batch.
    batches: HashMap<Key, (u64, u64)>,
    /// The bytes of those batches, by the number of holders in their keys.
    batch_bytes: HashMap<u8, u64>,
}

fn holders_in(key: &[u8]) -> u8 {
    stored::decode_key(key).map_or(0, |(count, _)| count)
}

impl Index {
    /// Every message counts as new, so that the rest of it has a whole interval to arrive.
    pub fn recover(buffer: &Buffer) -> io::Result<Self> {
        let (mut index, now) = (Self::default(), Instant::now());
        for (name, note) in buffer.notes(HELD_NOTES) {
            let stream = name.first_chunk().copied().map(u128::from_be_bytes);
            let stream = stream.ok_or_else(|| io::Error::other("a note's name is too short"))?;
            let pieces: Pieces = stored::decode(&note)?;
            let key = Key::from(pieces.key);
            let mut extent = index.extent(&key, stream);
            extent.add_note(&stored::events(&pieces.entries)?);
            index.set(&key, stream, extent, now);
        }
        for (key, note) in buffer.notes(WORK_NOTES) {
            index.begin_batch(&key.into(), &stored::decode(&note)?);
        }
        Ok(index)
    }

    pub fn extent(&self, key: &Key, stream: StreamDigest) -> Extent {
        let found = self
            .messages
            .get(key)
            .and_then(|it| it.by_stream.get(&stream));
        found.map(|&(_, extent)| extent).unwrap_or_default()
    }

    pub fn set(&mut self, key: &Key, stream: StreamDigest, extent: Extent, now: Instant) {
        self.totals.replace(self.extent(key, stream), extent);
        let messages = self.messages.entry(key.clone()).or_default();
        if let Some((touched, _)) = messages.by_stream.remove(&stream) {
            messages.by_age.remove(&(touched, stream));
        }
        if extent.pieces > 0 {
            messages.by_stream.insert(stream, (now, extent));
            messages.by_age.insert((now, stream));
        } else if messages.by_stream.is_empty() {
            self.messages.remove(key);
        }
    }

    /// The message of `key` that has been silent longest, or the one that follows `after` in that order.
    pub fn oldest(
        &self,
        key: &Key,
        after: Option<(Instant, StreamDigest)>,
    ) -> Option<(Instant, StreamDigest)> {
        use std::ops::Bound::{Excluded, Unbounded};
        let later = (after.map_or(Unbounded, Excluded), Unbounded);
        self.messages.get(key)?.by_age.range(later).next().copied()
    }

    /// The keys with a message or a batch.
    pub fn keys(&self) -> Vec<Key> {
        self.messages
            .keys()
            .chain(self.batches.keys())
            .cloned()
            .collect()
    }

    pub fn begin_batch(&mut self, key: &Key, batch: &Batch) {
        let bytes = batch.compressed.len() as u64;
        self.batches.insert(key.clone(), (batch.pieces, bytes));
        *self.batch_bytes.entry(holders_in(key)).or_default() += bytes;
    }

    pub fn end_batch(&mut self, key: &Key) {
        if let Some((_, bytes)) = self.batches.remove(key) {
            *self.batch_bytes.entry(holders_in(key)).or_default() -= bytes;
        }
    }

    pub fn has_batch(&self, key: &Key) -> bool {
        self.batches.contains_key(key)
    }

    /// The bytes of the batches whose events have been in as many holders as those of `key`.
    pub fn batch_bytes_beside(&self, key: &Key) -> u64 {
        self.batch_bytes.get(&holders_in(key)).copied().unwrap_or(0)
    }

    /// The incoming events that are neither in the queue nor passed on.
    pub fn pieces(&self) -> u64 {
        self.totals.pieces + self.batches.values().map(|(pieces, _)| pieces).sum::<u64>()
    }
}
