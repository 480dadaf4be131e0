//! Collects the records of one frame, compressing them on the caller's thread.

use std::collections::HashMap;
use std::io::{self, IoSlice};
use std::sync::Arc;

use crate::disk::{Disk, File};
use crate::entry::MAX_META_BYTES;
use crate::index::Block;
use crate::records::Records;
use crate::state::Key;
use crate::{Options, Origins, Position, Receipt, names};

/// Uncompressed bytes that may be held per lane, so that many lanes still give useful blocks.
const OPEN_BYTES_PER_LANE: usize = 8 << 10;
const OPEN_BYTES: std::ops::RangeInclusive<usize> = 1 << 20..=64 << 20;
const MAX_KEY_BYTES: usize = MAX_META_BYTES / 2;

/// Where in a [`Transaction`] the records of one key go.
#[derive(Clone, Copy, Debug)]
pub struct Lane(usize);

struct OpenBlock {
    key: Key,
    slice: i64,
    records: Records,
    origins: Origins,
    /// What has been added since the last block was closed.
    bytes: usize,
}

pub(crate) struct ReadyBlock {
    pub key: Key,
    /// Its stream and first number are set when it is appended.
    pub block: Block,
    pub origin_bytes: u32,
    pub payload: Payload,
    pub crc: u32,
}

pub(crate) enum Payload {
    Held(Vec<u8>),
    Spooled(std::ops::Range<u64>),
}

/// Records that will be stored together or not at all.
pub struct Transaction {
    disk: Arc<dyn Disk>,
    options: Options,
    lanes: Vec<OpenBlock>,
    lane_of: HashMap<Key, usize>,
    open_bytes: usize,
    spool_bytes: u64,
    sealed: Sealed,
}

/// A finished [`Transaction`], ready to be appended.
#[derive(Default)]
pub struct Sealed {
    pub(crate) blocks: Vec<ReadyBlock>,
    pub(crate) spool: Option<Arc<dyn File>>,
    pub(crate) arrival_millis: i64,
    held_bytes: usize,
    /// Stored with the records, even if there are none.
    pub receipt: Option<Receipt>,
    /// Likewise.
    pub position: Option<Position>,
}

impl Sealed {
    /// How many records it holds.
    pub fn records(&self) -> u64 {
        self.blocks
            .iter()
            .map(|ready| u64::from(ready.block.records))
            .sum()
    }

    /// Their size.
    pub fn bytes(&self) -> u64 {
        self.blocks
            .iter()
            .map(|ready| u64::from(ready.block.bytes))
            .sum()
    }

    /// Whether it is so large that most of it is in a file.
    pub fn is_spooled(&self) -> bool {
        self.spool.is_some()
    }

    /// Their keys, some more than once.
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.blocks.iter().map(|ready| &ready.key)
    }
}

impl Transaction {
    pub(crate) fn new(disk: Arc<dyn Disk>, options: Options) -> Self {
        Self {
            disk,
            options,
            lanes: Vec::new(),
            lane_of: HashMap::new(),
            open_bytes: 0,
            spool_bytes: 0,
            sealed: Sealed::default(),
        }
    }

    /// The lane of `key`.
    pub fn lane(&mut self, key: &Key) -> io::Result<Lane> {
        if let Some(&lane) = self.lane_of.get(key) {
            return Ok(Lane(lane));
        }
        if key.len() > MAX_KEY_BYTES {
            return Err(io::Error::other(format!(
                "a key is over {MAX_KEY_BYTES} bytes"
            )));
        }
        self.lane_of.insert(key.clone(), self.lanes.len());
        let mut records = Records::default();
        if self.lanes.is_empty() {
            // Most frames have one lane. Its block ends a record past its size.
            records.data.reserve(self.options.block_bytes * 9 / 8);
        }
        self.lanes.push(OpenBlock {
            key: key.clone(),
            slice: i64::MAX,
            records,
            origins: Origins::default(),
            bytes: 0,
        });
        Ok(Lane(self.lanes.len() - 1))
    }

    /// How many keys it has.
    pub fn lanes(&self) -> usize {
        self.lanes.len()
    }

    /// Stores `origin` with the records that are pushed to this lane from now on.
    #[inline]
    pub fn set_origin(&mut self, Lane(lane): Lane, origin: &[u8]) {
        let open = &mut self.lanes[lane];
        let added = open.origins.set(open.records.lengths.len(), origin);
        open.bytes += added;
        self.open_bytes += added;
    }

    /// Adds the record that `write` appends to its argument. The buffer tracks the least `slice`
    /// that waits for each key.
    #[inline]
    pub fn push(
        &mut self,
        Lane(lane): Lane,
        slice: i64,
        write: impl FnOnce(&mut Vec<u8>),
    ) -> io::Result<()> {
        let open = &mut self.lanes[lane];
        let start = open.records.data.len();
        write(&mut open.records.data);
        let end = open.records.data.len();
        if end > i32::MAX as usize {
            return Err(io::Error::other("a record is over 2 GiB"));
        }
        open.records.lengths.push((end - start) as u32);
        open.slice = open.slice.min(slice);
        let added = end - start + size_of::<u32>();
        open.bytes += added;
        self.open_bytes += added;
        if open.bytes >= self.options.block_bytes {
            self.close_block(lane)?;
        } else if self.open_bytes > *OPEN_BYTES.start() {
            self.limit_open_bytes()?;
        }
        Ok(())
    }

    /// Ends the transaction, which counts as having arrived at `arrival_millis`.
    pub fn seal(mut self, arrival_millis: i64) -> io::Result<Sealed> {
        (0..self.lanes.len()).try_for_each(|lane| self.close_block(lane))?;
        self.sealed.arrival_millis = arrival_millis;
        Ok(self.sealed)
    }

    fn limit_open_bytes(&mut self) -> io::Result<()> {
        if self.open_bytes > (self.lanes.len() * OPEN_BYTES_PER_LANE).min(*OPEN_BYTES.end()) {
            for lane in 0..self.lanes.len() {
                self.close_block(lane)?;
                self.lanes[lane].records = Records::default();
            }
        }
        Ok(())
    }

    fn close_block(&mut self, lane: usize) -> io::Result<()> {
        let open = &mut self.lanes[lane];
        let (records, bytes) = (open.records.lengths.len(), open.records.data.len());
        self.open_bytes -= std::mem::take(&mut open.bytes);
        if records == 0 {
            return Ok(());
        }
        let slice = std::mem::replace(&mut open.slice, i64::MAX);
        let block = Block {
            records: records as u32,
            bytes: bytes as u32,
            slice,
            ..Block::default()
        };
        let key = open.key.clone();
        let origin_bytes = open.origins.stored().len() as u32;
        let payload = open.records.compress(&open.origins)?;
        open.origins.restart();
        let crc = crc32fast::hash(&payload);
        let payload = self.hold_or_spool(payload)?;
        self.sealed.blocks.push(ReadyBlock {
            key,
            block,
            origin_bytes,
            payload,
            crc,
        });
        Ok(())
    }

    fn hold_or_spool(&mut self, payload: Vec<u8>) -> io::Result<Payload> {
        if self.sealed.held_bytes + payload.len() <= self.options.held_bytes {
            self.sealed.held_bytes += payload.len();
            return Ok(Payload::Held(payload));
        }
        let spool = match &self.sealed.spool {
            Some(spool) => spool,
            None => {
                // Without a name, the spool is gone however this transaction ends.
                let name = names::draft();
                let file = self.disk.create(&name)?;
                self.disk.remove(&name)?;
                self.sealed.spool.insert(file)
            }
        };
        let start = self.spool_bytes;
        spool.write_at(&mut [IoSlice::new(&payload)], start)?;
        self.spool_bytes += payload.len() as u64;
        Ok(Payload::Spooled(start..self.spool_bytes))
    }
}
