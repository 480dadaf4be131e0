//! Compares a file with a batch. A length alone proves nothing once a write has gone wrong.

use std::io;
use std::ops::Range;

use super::state::Attempt;
use super::{Halt, Store, Writer};
use crate::{Body, Hdfs};

/// Each read costs two requests and its own memory.
const READ_BYTES: u64 = 2 << 20;
/// The beginning of a batch by which it is looked for among another writer's bytes.
const NEEDLE_BYTES: usize = 4 << 10;
/// Very repetitive data could match anywhere, so the search gives up after this many tries,
/// though that may double the batch.
const MAX_CANDIDATES: usize = 64;

/// Reads a body in amounts of the caller's choosing.
struct Expected {
    pieces: Body,
    held: Vec<u8>,
}

impl Expected {
    fn take(&mut self, bytes: usize) -> io::Result<Vec<u8>> {
        while self.held.len() < bytes {
            self.held
                .extend(self.pieces.next().ok_or(io::ErrorKind::UnexpectedEof)??);
        }
        let rest = self.held.split_off(bytes);
        Ok(std::mem::replace(&mut self.held, rest))
    }
}

impl<H: Hdfs, S: Store> Writer<'_, H, S> {
    fn expected(&self, attempt: &Attempt) -> io::Result<Expected> {
        Ok(Expected {
            pieces: self.content(attempt, 0)?,
            held: Vec::new(),
        })
    }

    /// Whether `range` of the file is the beginning of the batch.
    pub(super) async fn holds_batch(
        &self,
        path: &str,
        attempt: &Attempt,
        range: Range<u64>,
    ) -> Result<bool, Halt> {
        let mut expected = self.expected(attempt)?;
        for offset in range.clone().step_by(READ_BYTES as usize) {
            let bytes = (range.end - offset).min(READ_BYTES) as usize;
            if self.hdfs.read(path, offset, bytes).await? != expected.take(bytes)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether the whole batch is anywhere after `batch_start` in a file of `length` bytes.
    pub(super) async fn contains_batch(
        &self,
        path: &str,
        attempt: &Attempt,
        length: u64,
    ) -> Result<bool, Halt> {
        let size = self.end(attempt) - attempt.batch_start;
        let Some(last_start) = length.checked_sub(size) else {
            return Ok(false);
        };
        let needle = self
            .expected(attempt)?
            .take(NEEDLE_BYTES.min(size as usize))?;
        let finder = memchr::memmem::Finder::new(&needle);
        let mut candidates = 0;
        for offset in (attempt.batch_start + 1..=last_start).step_by(READ_BYTES as usize) {
            let starts = (last_start + 1 - offset).min(READ_BYTES) as usize;
            let window = self
                .hdfs
                .read(path, offset, starts - 1 + needle.len())
                .await?;
            let mut from = 0;
            while let Some(position) = finder.find(&window[from..]) {
                from += position + 1;
                let start = offset + from as u64 - 1;
                if self.holds_batch(path, attempt, start..start + size).await? {
                    return Ok(true);
                }
                candidates += 1;
                if candidates == MAX_CANDIDATES {
                    return Ok(false);
                }
            }
        }
        Ok(false)
    }
}
