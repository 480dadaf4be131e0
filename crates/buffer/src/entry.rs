//! The one framing of everything that is stored: a checksummed head and a checksummed payload.

use std::io::{self, IoSlice};
use std::ops::Range;
use std::sync::Arc;

use crate::disk::File;

pub const MAGIC: [u8; 4] = *b"\xc1LC1";
const FIXED_BYTES: usize = 20;
/// Far above any key, and low enough that a damaged length allocates little.
pub const MAX_META_BYTES: usize = 1 << 20;

/// An entry without its payload.
#[derive(Debug)]
pub struct Head {
    pub offset: u64,
    pub meta: Vec<u8>,
    pub payload_bytes: u32,
    pub payload_crc: u32,
}

/// The offset is part of the checksum, so an entry quoted inside a record is not taken for one.
fn head_crc(offset: u64, lengths: &[u8], meta: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&offset.to_le_bytes());
    hasher.update(lengths);
    hasher.update(meta);
    hasher.finalize()
}

/// The head of an entry that will stand at `offset`.
pub fn encode_head(offset: u64, meta: &[u8], payload_bytes: u32, payload_crc: u32) -> Vec<u8> {
    let mut head = Vec::with_capacity(FIXED_BYTES + meta.len());
    for word in [
        u32::from_le_bytes(MAGIC),
        0,
        meta.len() as u32,
        payload_bytes,
        payload_crc,
    ] {
        head.extend_from_slice(&word.to_le_bytes());
    }
    let crc = head_crc(offset, &head[8..], meta);
    head[4..8].copy_from_slice(&crc.to_le_bytes());
    head.extend_from_slice(meta);
    head
}

/// Writes one entry and returns where it ends.
pub fn write(file: &dyn File, offset: u64, meta: &[u8], payload: &[u8]) -> io::Result<u64> {
    let length = u32::try_from(payload.len()).map_err(|_| io::ErrorKind::FileTooLarge)?;
    let head = encode_head(offset, meta, length, crc32fast::hash(payload));
    file.write_at(&mut [IoSlice::new(&head), IoSlice::new(payload)], offset)?;
    Ok(offset + (head.len() + payload.len()) as u64)
}

fn words(fixed: &[u8; FIXED_BYTES]) -> [u32; 5] {
    let (words, _) = fixed.as_chunks();
    std::array::from_fn(|word| u32::from_le_bytes(words[word]))
}

/// The length of the meta, if this may begin an entry whose meta and payload fit into `room`.
fn meta_bytes(fixed: &[u8; FIXED_BYTES], room: u64) -> Option<usize> {
    let [magic, _, meta_bytes, payload_bytes, _] = words(fixed);
    let fits = u64::from(meta_bytes) + u64::from(payload_bytes) <= room;
    let is_plausible = magic.to_le_bytes() == MAGIC && meta_bytes as usize <= MAX_META_BYTES;
    (fits && is_plausible).then_some(meta_bytes as usize)
}

impl Head {
    /// The head at `offset`, if it is intact and its entry ends by `limit`.
    pub fn read(file: &dyn File, offset: u64, limit: u64) -> io::Result<Option<Self>> {
        let Some(room) = limit.checked_sub(offset.saturating_add(FIXED_BYTES as u64)) else {
            return Ok(None);
        };
        let mut fixed = [0; FIXED_BYTES];
        file.read_at(&mut fixed, offset)?;
        let Some(meta_bytes) = meta_bytes(&fixed, room) else {
            return Ok(None);
        };
        let mut meta = vec![0; meta_bytes];
        file.read_at(&mut meta, offset + FIXED_BYTES as u64)?;
        Ok(Self::check(offset, &fixed, meta))
    }

    fn check(offset: u64, fixed: &[u8; FIXED_BYTES], meta: Vec<u8>) -> Option<Self> {
        let [_, crc, _, payload_bytes, payload_crc] = words(fixed);
        (crc == head_crc(offset, &fixed[8..], &meta)).then_some(Self {
            offset,
            meta,
            payload_bytes,
            payload_crc,
        })
    }

    pub fn end(&self) -> u64 {
        self.offset + (FIXED_BYTES + self.meta.len()) as u64 + u64::from(self.payload_bytes)
    }

    /// The payload, if it is intact.
    pub fn payload(&self, file: &dyn File) -> io::Result<Option<Vec<u8>>> {
        let mut payload = vec![0; self.payload_bytes as usize];
        file.read_at(&mut payload, self.end() - u64::from(self.payload_bytes))?;
        Ok((crc32fast::hash(&payload) == self.payload_crc).then_some(payload))
    }
}

/// An intact entry whose place was known, so that one call could read it.
pub struct Entry {
    pub head: Head,
    bytes: Vec<u8>,
}

impl Entry {
    /// The entry that fills `range`, unless it is damaged.
    pub fn read(file: &dyn File, range: Range<u64>) -> io::Result<Option<Self>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        file.read_at(&mut bytes, range.start)?;
        let head = bytes.split_first_chunk().and_then(|(fixed, rest)| {
            let (meta, payload) = rest.split_at(meta_bytes(fixed, rest.len() as u64)?);
            let head = Head::check(range.start, fixed, meta.to_vec())?;
            (head.end() == range.end && crc32fast::hash(payload) == head.payload_crc)
                .then_some(head)
        });
        Ok(head.map(|head| Self { head, bytes }))
    }

    pub fn payload(&self) -> &[u8] {
        &self.bytes[FIXED_BYTES + self.head.meta.len()..]
    }
}

/// Little-endian fields, read off the front of a slice.
pub struct Fields<'a>(pub &'a [u8]);

impl Fields<'_> {
    pub fn bytes<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (field, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*field)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    pub fn i64(&mut self) -> Option<i64> {
        self.bytes().map(i64::from_le_bytes)
    }
}

/// The end of a file that grows in synced steps.
pub struct Tail {
    pub file: Arc<dyn File>,
    synced: u64,
    /// Bytes past `synced` may be on disk or only in the page cache.
    in_doubt: bool,
}

impl Tail {
    pub fn new(file: Arc<dyn File>, synced: u64) -> Self {
        Self {
            file,
            synced,
            in_doubt: false,
        }
    }

    /// Takes over a file from a process that may have died between a write and its sync.
    ///
    /// What lies after `proven` is written again, because Linux marks pages clean when their sync
    /// fails, and another sync alone would not save them.
    pub fn resume(file: Arc<dyn File>, proven: u64, end: u64) -> io::Result<Self> {
        copy(&*file, proven..end, &*file, proven)?;
        let mut tail = Self {
            file,
            synced: end,
            in_doubt: true,
        };
        tail.cut_back()?;
        Ok(tail)
    }

    pub fn synced(&self) -> u64 {
        self.synced
    }

    /// Calls `write` with the file and its length, and syncs up to the length that it returns.
    pub fn extend(
        &mut self,
        write: impl FnOnce(&dyn File, u64) -> io::Result<u64>,
    ) -> io::Result<()> {
        self.cut_back()?;
        match write(&*self.file, self.synced).and_then(|end| self.file.sync().map(|()| end)) {
            Ok(end) => {
                self.synced = end;
                Ok(())
            }
            Err(error) => {
                self.in_doubt = true;
                // The file is cut at once, to free the space. If that fails, the next call tries it
                // again first.
                let _ = self.cut_back();
                Err(error)
            }
        }
    }

    /// Makes sure that nothing of a failed write can come back.
    pub fn cut_back(&mut self) -> io::Result<()> {
        if self.in_doubt {
            self.file.truncate(self.synced)?;
            self.file.sync()?;
            self.in_doubt = false;
        }
        Ok(())
    }
}

/// Copies a range of one file to `offset` in another.
pub fn copy(from: &dyn File, range: Range<u64>, to: &dyn File, offset: u64) -> io::Result<()> {
    const STEP_BYTES: u64 = 1 << 18;
    for start in range.clone().step_by(STEP_BYTES as usize) {
        let mut piece = vec![0; (range.end - start).min(STEP_BYTES) as usize];
        from.read_at(&mut piece, start)?;
        to.write_at(&mut [IoSlice::new(&piece)], offset + (start - range.start))?;
    }
    Ok(())
}
