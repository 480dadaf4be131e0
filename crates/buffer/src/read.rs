//! Plans batches of waiting records, and reads them.

use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::entry::Entry;
use crate::index::Meta;
use crate::state::{Freed, Marks};
use crate::walk::{Located, Walk};
use crate::{Buffer, Origins, Records};

/// Consecutive records of one stream. It means the same after a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    /// The stream.
    pub stream: u64,
    /// The number of the first record.
    pub start: u64,
    /// The number after the last.
    pub end: u64,
}

/// Where a batch ends. It holds at least one record, whatever its size.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    /// At this many records.
    pub records: u64,
    /// Before the record that would take it over this size.
    pub max_bytes: u64,
    /// After the record that brings it to this size.
    pub enough_bytes: u64,
}

impl Limit {
    /// No limit.
    pub const NONE: Self = Self {
        records: u64::MAX,
        max_bytes: u64::MAX,
        enough_bytes: u64::MAX,
    };

    /// Whether a batch that has not reached this limit may grow by so much in one step.
    fn admits(&self, batch: &VerifiedSpan, records: u64, bytes: u64) -> bool {
        batch.records + records <= self.records && batch.bytes + bytes <= self.max_bytes
    }

    fn is_reached(&self, batch: &VerifiedSpan) -> bool {
        batch.records > 0 && (batch.records >= self.records || batch.bytes >= self.enough_bytes)
    }
}

/// A span whose checksums have just been verified.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VerifiedSpan {
    /// Its records, including any that are damaged.
    pub span: Span,
    /// How many are intact.
    pub records: u64,
    /// Their size.
    pub bytes: u64,
    /// Their times, if there are any.
    pub marks: Option<Marks>,
}

impl VerifiedSpan {
    /// How many records of the span the disk has damaged.
    pub fn damaged(&self) -> u64 {
        self.span.end - self.span.start - self.records
    }
}

impl Buffer {
    /// The oldest records that wait under `key`, up to `limit`.
    pub fn plan(&self, key: &[u8], limit: Limit) -> io::Result<Option<VerifiedSpan>> {
        let span = {
            let mut state = self.state.lock();
            let Some(id) = state.oldest(key) else {
                return Ok(None);
            };
            let Some(stream) = state.streams.get_mut(&id) else {
                return Ok(None);
            };
            stream.note_plan();
            Span {
                stream: id,
                start: stream.released,
                end: stream.stored,
            }
        };
        (span.start < span.end)
            .then(|| self.measure(span, limit))
            .transpose()
    }

    /// The beginning of `span`, up to `limit`. Damaged blocks are copied out and skipped.
    pub fn measure(&self, span: Span, limit: Limit) -> io::Result<VerifiedSpan> {
        let mut batch = VerifiedSpan {
            span,
            records: 0,
            bytes: 0,
            marks: None,
        };
        let mut walk = Walk::new(self, span);
        while let Some(located) = walk.next(self)? {
            let Some(entry) = self.load(&located)? else {
                continue;
            };
            let block = located.extent.block;
            let (records, bytes) = (u64::from(block.records), u64::from(block.bytes));
            let before = batch.records;
            let is_inside = block.first >= span.start && block.end() <= span.end;
            let mut end = block.first.max(span.start);
            if is_inside
                && limit.admits(&batch, records, bytes)
                && batch.bytes + bytes <= limit.enough_bytes
            {
                (batch.records, batch.bytes) = (before + records, batch.bytes + bytes);
                end = block.end();
            } else {
                for length in decode(&located, &entry, span)?.0.lengths {
                    let fits = batch.records == 0 || limit.admits(&batch, 1, length.into());
                    if !fits || limit.is_reached(&batch) {
                        break;
                    }
                    (batch.records, batch.bytes) =
                        (batch.records + 1, batch.bytes + u64::from(length));
                    end += 1;
                }
            }
            if batch.records > before {
                Marks::include(&mut batch.marks, &block);
            }
            if end < block.end().min(span.end) || limit.is_reached(&batch) {
                batch.span.end = end;
                break;
            }
        }
        Ok(batch)
    }

    /// Reads the intact records of `span`, a block at a time.
    pub fn read(self: &Arc<Self>, span: Span) -> Reader {
        Reader {
            buffer: self.clone(),
            span,
            walk: Walk::new(self, span),
        }
    }

    /// The origin of the first intact record of `span`. It is empty if there is none.
    pub fn first_origin(self: &Arc<Self>, span: Span) -> io::Result<Vec<u8>> {
        let origins = self.read(span).next_block()?.map(|(_, _, origins)| origins);
        let origins = origins.unwrap_or_default();
        Ok(origins.iter().next().unwrap_or_default().to_vec())
    }

    /// Gives `each` the count and origins of the intact records in each block of `span`, which lie
    /// in no segment before `segment`, and returns the last one's segment. Another thread may release
    /// them meanwhile; then this is `None`, and what `each` was given is of no use.
    pub fn read_origins(
        self: &Arc<Self>,
        span: Span,
        mut segment: u64,
        mut each: impl FnMut(usize, &Origins),
    ) -> io::Result<Option<u64>> {
        let is_waiting = || {
            let state = self.state.lock();
            let stream = state.streams.get(&span.stream);
            stream.is_some_and(|it| it.released <= span.start)
        };
        // A segment that was written over would look damaged.
        let _reclaiming = self.reclaiming.lock();
        let mut reader = self.read(span);
        reader.walk.skip_to(segment);
        while is_waiting()
            && let Some((located, records, origins)) = reader.next_block()?
        {
            each(records.lengths.len(), &origins);
            segment = located.segment;
        }
        Ok(is_waiting().then_some(segment))
    }

    fn load(&self, located: &Located) -> io::Result<Option<Entry>> {
        let loaded = located.extent.load(&*located.file)?;
        // An inspected buffer keeps nothing: a segment that its owner has reused looks damaged.
        if loaded.is_none() && self.check_writable().is_ok() {
            self.keep_damaged_bytes(located.segment, &*located.file, located.extent.range());
        }
        Ok(loaded)
    }

    /// What releasing the records up to the end of `span` would set free.
    pub(crate) fn freed_by(&self, span: Span) -> io::Result<Freed> {
        let released = self
            .state
            .lock()
            .streams
            .get(&span.stream)
            .map_or(0, |it| it.released);
        let mut freed = Freed::default();
        // One record further, to learn when the oldest that stays arrived.
        let mut walk = Walk::new(
            self,
            Span {
                start: released,
                end: span.end + 1,
                ..span
            },
        );
        while let Some(located) = walk.next(self)? {
            let Located {
                extent, segment, ..
            } = located;
            freed.last_segment = segment;
            if extent.block.end() <= span.end {
                *freed.stored_bytes.entry(segment).or_default() += u64::from(extent.stored_bytes);
                freed.block_bytes += u64::from(extent.block.bytes);
                continue;
            }
            freed.next_arrival_millis = Some(extent.block.arrival_millis);
            if extent.block.first < span.end
                && let Some(entry) = self.load(&located)?
            {
                let (head, _) = decode(&located, &entry, Span { start: 0, ..span })?;
                freed.head_bytes = head.data.len() as u64;
            }
        }
        Ok(freed)
    }
}

/// The records of a block that lie inside `span`.
fn decode(located: &Located, entry: &Entry, span: Span) -> io::Result<(Records, Origins)> {
    let block = located.extent.block;
    let meta = Meta::decode(&entry.head.meta);
    let decoded = meta.and_then(|meta| Records::decompress(&meta, entry.payload()));
    let (mut records, mut origins) = decoded.ok_or_else(|| {
        io::Error::new(
            io::ErrorKind::InvalidData,
            "a block has a good checksum but does not decode",
        )
    })?;
    let position = |number: u64| (number.clamp(block.first, block.end()) - block.first) as usize;
    records.keep(position(span.start), position(span.end));
    origins.skipped = position(span.start);
    Ok((records, origins))
}

/// The records of a span. They must not be released while this is in use.
pub struct Reader {
    buffer: Arc<Buffer>,
    span: Span,
    walk: Walk,
}

impl Reader {
    /// The records of the next block, and their origins.
    pub fn next_with_origins(&mut self) -> io::Result<Option<(Records, Origins)>> {
        let block = self.next_block()?;
        Ok(block.map(|(_, records, origins)| (records, origins)))
    }

    pub(crate) fn next_block(&mut self) -> io::Result<Option<(Located, Records, Origins)>> {
        while let Some(located) = self.walk.next(&self.buffer)? {
            if let Some(entry) = self.buffer.load(&located)? {
                let (records, origins) = decode(&located, &entry, self.span)?;
                return Ok(Some((located, records, origins)));
            }
        }
        Ok(None)
    }
}

impl Iterator for Reader {
    type Item = io::Result<Records>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_block()
            .map(|block| block.map(|(_, records, _)| records))
            .transpose()
    }
}
