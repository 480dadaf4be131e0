//! The origins of a block's records: bytes in which their owner says where each came from.
//!
//! Records of one key share a stream whatever their origins. A run of records with the same origin
//! stores it once: the number of the run's first record (4), the origin's length (4), the origin.

use crate::entry::Fields;

const HEAD_BYTES: usize = 8;

/// The origins of some [`Records`](crate::Records).
#[derive(Debug, Default)]
pub struct Origins {
    runs: Vec<u8>,
    /// Where the last run begins, while they are being written.
    last_run: usize,
    /// How many records at the start of the block are not among those that were read.
    pub(crate) skipped: usize,
}

impl Origins {
    pub(crate) fn from_stored(runs: Vec<u8>) -> Self {
        Self {
            runs,
            ..Self::default()
        }
    }

    pub(crate) fn stored(&self) -> &[u8] {
        &self.runs
    }

    /// The origin of each record in turn, without end. It is empty for a record that has none.
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let mut fields = Fields(&self.runs);
        let next_run = move || {
            let (first, length) = (fields.u32()?, fields.u32()?);
            Some((first as usize, fields.0.split_off(..length as usize)?))
        };
        let (mut runs, mut origin) = (std::iter::from_fn(next_run).peekable(), &[][..]);
        (self.skipped..).map(move |record| {
            while let Some((_, next)) = runs.next_if(|&(first, _)| first <= record) {
                origin = next;
            }
            origin
        })
    }

    /// Each origin of the first `records` records in turn, with how many in a row have it.
    pub fn runs(&self, records: usize) -> impl Iterator<Item = (&[u8], usize)> {
        let (mut fields, end) = (Fields(&self.runs), self.skipped + records);
        let (mut start, mut origin) = (self.skipped, &[][..]);
        let runs = std::iter::from_fn(move || {
            if start >= end {
                return None;
            }
            let mut next = || {
                let (first, length) = (fields.u32()?, fields.u32()?);
                Some((first as usize, fields.0.split_off(..length as usize)?))
            };
            let (first, following) = next().unwrap_or((end, &[]));
            let count = first.clamp(start, end) - start;
            start += count;
            Some((std::mem::replace(&mut origin, following), count))
        });
        runs.filter(|&(_, count)| count > 0)
    }

    fn last(&self) -> &[u8] {
        let origin = self.runs.get(self.last_run + HEAD_BYTES..);
        origin.unwrap_or_default()
    }

    /// Gives `origin` to the records from number `first` on, and returns how many bytes that adds.
    #[inline]
    pub(crate) fn set(&mut self, first: usize, origin: &[u8]) -> usize {
        if self.last() == origin {
            return 0;
        }
        let first = (first as u32).to_le_bytes();
        if self.runs[self.last_run..].starts_with(&first) {
            // The last run has no record.
            self.runs.truncate(self.last_run);
        }
        self.last_run = self.runs.len();
        self.runs.reserve(HEAD_BYTES + origin.len());
        self.runs.extend(first);
        self.runs.extend((origin.len() as u32).to_le_bytes());
        self.runs.extend_from_slice(origin);
        HEAD_BYTES + origin.len()
    }

    /// Begins the next block, whose records have the last origin until another is set.
    pub(crate) fn restart(&mut self) {
        self.runs.drain(..std::mem::take(&mut self.last_run));
        if let Some(first) = self.runs.first_chunk_mut() {
            *first = 0u32.to_le_bytes();
        }
    }
}
