//! A run of records, and the payload it is stored as.

use std::cell::RefCell;
use std::io;

use lz4::block::CompressionMode;

use crate::Origins;
use crate::index::{Content, Meta};

/// A tenth faster than the default on access logs, for a tenth more bytes.
const MODE: CompressionMode = CompressionMode::FAST(8);
/// LZ4 cannot expand its input by more than this.
const MAX_EXPANSION: usize = 255;

/// The room for a block of the usual size. A thread keeps that much to compress into.
const KEPT_BYTES: usize = 128 << 10;

thread_local! {
    static COMPRESSED: RefCell<Vec<u8>> = RefCell::default();
}

/// Records back to back, with their boundaries.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Records {
    /// Their bytes.
    pub data: Vec<u8>,
    /// The length of each.
    pub lengths: Vec<u32>,
}

impl Records {
    /// Each record in turn.
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = self.data.as_slice();
        self.lengths.iter().map(move |&length| {
            let (record, after) = rest.split_at(length as usize);
            rest = after;
            record
        })
    }

    /// Adds the records of `other` at the end.
    pub fn extend(&mut self, other: &Self) {
        self.data.extend_from_slice(&other.data);
        self.lengths.extend_from_slice(&other.lengths);
    }

    /// Keeps the records from `first` up to `end`.
    pub(crate) fn keep(&mut self, first: usize, end: usize) {
        let bytes = |lengths: &[u32]| lengths.iter().map(|&length| length as usize).sum::<usize>();
        if end < self.lengths.len() {
            self.lengths.truncate(end);
            self.data.truncate(bytes(&self.lengths));
        }
        self.data.drain(..bytes(&self.lengths[..first]));
        self.lengths.drain(..first);
    }

    /// Empties this into one LZ4 block of the data followed by the lengths and the origins.
    pub(crate) fn compress(&mut self, origins: &Origins) -> io::Result<Vec<u8>> {
        self.data
            .extend(self.lengths.drain(..).flat_map(u32::to_le_bytes));
        self.data.extend_from_slice(origins.stored());
        let bound = lz4::block::compress_bound(self.data.len())?;
        let payload = COMPRESSED.with_borrow_mut(|room| {
            if room.len() < bound {
                // Unlike `resize`, this touches no page, so a huge block takes only what it fills.
                *room = vec![0; bound.next_power_of_two()];
            }
            let len = lz4::block::compress_to_buffer(&self.data, Some(MODE), false, room);
            let payload = len.map(|len| room[..len].to_vec());
            if room.len() > KEPT_BYTES {
                *room = Vec::new();
            }
            payload
        })?;
        self.data.clear();
        Ok(payload)
    }

    /// The content of a block's entry.
    pub(crate) fn decompress(meta: &Meta<'_>, payload: &[u8]) -> Option<(Self, Origins)> {
        let Content::Block(block, _) = meta.content else {
            return None;
        };
        let bytes = block.bytes as usize;
        let lengths_end = bytes + 4 * block.records as usize;
        let size = lengths_end + meta.origin_bytes as usize;
        if size > payload.len().saturating_mul(MAX_EXPANSION) {
            return None;
        }
        let mut data = expand(payload, size)?;
        let origins = Origins::from_stored(data.get(lengths_end..size)?.to_vec());
        let (words, _) = data[bytes..lengths_end].as_chunks::<4>();
        let lengths: Vec<u32> = words.iter().copied().map(u32::from_le_bytes).collect();
        data.truncate(bytes);
        let total: u64 = lengths.iter().copied().map(u64::from).sum();
        (total == bytes as u64).then_some((Self { data, lengths }, origins))
    }
}

/// Unpacks an LZ4 block of up to `size` bytes. The crate's safe call would zero the room first,
/// which costs 1% of the collector's CPU time.
#[expect(unsafe_code)]
fn expand(block: &[u8], size: usize) -> Option<Vec<u8>> {
    let mut data = Vec::<u8>::with_capacity(size);
    let (from, into) = (block.as_ptr().cast(), data.as_mut_ptr().cast());
    let (from_bytes, room) = (block.len().try_into().ok()?, size.try_into().ok()?);
    // SAFETY: whatever the block holds, the call stays within the two lengths that it is given.
    // It returns how many bytes it has written from the start, or a negative number.
    unsafe {
        let written = lz4::liblz4::LZ4_decompress_safe(from, into, from_bytes, room);
        data.set_len(written.try_into().ok()?);
    }
    Some(data)
}
