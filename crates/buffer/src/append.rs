//! Appends transactions to the active segment, and seals it.

use std::collections::BTreeMap;
use std::io::{self, IoSlice};

use crate::disk::{self, File};
use crate::entry::{self, Tail};
use crate::index::{Block, Content, Extent, Index, Meta};
use crate::positions::PositionChanges;
use crate::receipts::ReceiptChanges;
use crate::state::{Active, Segment};
use crate::transaction::{Payload, Sealed};
use crate::{Buffer, names};

#[derive(Default)]
pub(crate) struct Writer {
    pub tail: Option<Tail>,
    pub next_segment: u64,
    /// The streams of a failed write. A crash may bring that write back, with its receipts, so
    /// these streams must not count as delivered until it is cut off.
    pub failed_streams: Vec<u64>,
    pub receipts: ReceiptChanges,
    pub positions: PositionChanges,
}

impl Writer {
    /// The name of the active segment, if there is one.
    pub fn active_name(&self) -> String {
        names::numbered(names::SEGMENT, self.next_segment.saturating_sub(1))
    }
}

impl Buffer {
    /// Stores `group` with one sync. After an error none of it is stored, though a crash may still
    /// bring whole transactions back, and the same group may be appended again.
    pub fn append(&self, group: &[Sealed]) -> io::Result<()> {
        let mut writer = self.writer.lock();
        let mut result = self.append_locked(&mut writer, group);
        if result.as_ref().is_err_and(disk::is_full) && self.pool.clear(&*self.disk) {
            result = self.append_locked(&mut writer, group);
        }
        self.reserve.yield_to(&*self.disk, &result);
        result
    }

    fn append_locked(&self, writer: &mut Writer, group: &[Sealed]) -> io::Result<()> {
        self.undo_failed_write(writer)?;
        self.ensure_in_place(writer)?;
        self.reserve.take(&*self.disk)?;
        if self.active_is_full(writer) {
            self.seal_locked(writer)?;
        }
        let tail = match &mut writer.tail {
            Some(tail) => tail,
            None => writer
                .tail
                .insert(self.start_segment(&mut writer.next_segment)?),
        };
        let blocks = self.assign(group);
        let mut extents = Vec::with_capacity(blocks.len());
        let number = writer.next_segment - 1;
        let result = tail
            .extend(|file, start| write_group(file, (number, start), group, &blocks, &mut extents));

        if result.is_err() {
            writer
                .failed_streams
                .extend(blocks.iter().map(|block| block.stream));
            // If this fails too, the next call tries it again first.
            let _ = self.undo_failed_write(writer);
            return result;
        }
        let mut state = self.state.lock();
        if let Some(segment) = state.segments.get_mut(&number) {
            segment.size = tail.synced();
            segment.rows += extents.len() as u64;
        }
        for extent in extents {
            state.add(number, &extent);
            if let Some(active) = &mut state.active {
                active
                    .extents
                    .insert((extent.block.stream, extent.block.end()), extent);
            }
        }
        for sealed in group {
            sealed.receipt.inspect(|&it| writer.receipts.add(it));
            sealed
                .position
                .inspect(|&it| writer.positions.added.insert(it));
        }
        Ok(())
    }

    fn undo_failed_write(&self, writer: &mut Writer) -> io::Result<()> {
        writer.tail.as_mut().map_or(Ok(()), Tail::cut_back)?;
        let mut state = self.state.lock();
        writer
            .failed_streams
            .drain(..)
            .for_each(|stream| state.unassign(stream));
        Ok(())
    }

    fn assign(&self, group: &[Sealed]) -> Vec<Block> {
        let mut state = self.state.lock();
        let mut blocks = Vec::new();
        for sealed in group {
            for ready in &sealed.blocks {
                let (stream, first) = state.assign(&ready.key, ready.block.records);
                let arrival_millis = sealed.arrival_millis;
                blocks.push(Block {
                    stream,
                    first,
                    arrival_millis,
                    ..ready.block
                });
            }
        }
        blocks
    }

    fn active_is_full(&self, writer: &Writer) -> bool {
        let blocks = self
            .state
            .lock()
            .active
            .as_ref()
            .map_or(0, |active| active.extents.len());
        let bytes = writer.tail.as_ref().map_or(0, Tail::synced);
        bytes >= self.options.segment_bytes || blocks >= self.options.segment_blocks
    }

    fn start_segment(&self, next_segment: &mut u64) -> io::Result<Tail> {
        self.check_writable()?;
        let number = *next_segment;
        let file = self
            .pool
            .take(&*self.disk, &names::numbered(names::SEGMENT, number))?;
        self.disk.sync_names()?;
        *next_segment += 1;
        let mut state = self.state.lock();
        let segment = Segment {
            is_reusable: true,
            ..Segment::new(number, 0)
        };
        state.segments.insert(number, segment);
        state.active = Some(Active {
            number,
            file: file.clone(),
            extents: BTreeMap::new(),
        });
        Ok(Tail::new(file, 0))
    }

    /// Seals the active segment, so that the next start need not read it.
    pub fn seal(&self) -> io::Result<()> {
        let mut writer = self.writer.lock();
        self.reserve
            .lend(&*self.disk, || self.seal_locked(&mut writer))
    }

    fn seal_locked(&self, writer: &mut Writer) -> io::Result<()> {
        self.undo_failed_write(writer)?;
        // Sealing closes the file, so one that someone has removed must be restored first.
        self.ensure_in_place(writer)?;
        self.journal_receipts(&mut writer.receipts)?;
        self.journal_positions(&mut writer.positions)?;
        let Some(tail) = &mut writer.tail else {
            return Ok(());
        };
        let number = writer.next_segment - 1;
        let extents: Vec<Extent> = {
            let state = self.state.lock();
            state
                .active
                .iter()
                .flat_map(|active| active.extents.values().copied())
                .collect()
        };
        tail.extend(|file, start| {
            let end = Index::write(file, start, number, &extents)?;
            // A pooled segment may have been longer.
            file.truncate(end).map(|()| end)
        })?;
        let mut state = self.state.lock();
        state.active = None;
        if let Some(segment) = state.segments.get_mut(&number) {
            segment.size = tail.synced();
        }
        writer.tail = None;
        Ok(())
    }
}

/// Gathers heads and payloads for one vectored write.
struct Gather<'a> {
    file: &'a dyn File,
    start: u64,
    end: u64,
    parts: Vec<(Vec<u8>, &'a [u8])>,
}

impl<'a> Gather<'a> {
    fn push(&mut self, head: Vec<u8>, payload: &'a [u8]) {
        self.end += (head.len() + payload.len()) as u64;
        self.parts.push((head, payload));
    }

    fn flush(&mut self) -> io::Result<()> {
        let pairs = self
            .parts
            .iter()
            .map(|(head, rest)| [IoSlice::new(head), IoSlice::new(rest)]);
        self.file
            .write_at(&mut pairs.flatten().collect::<Vec<_>>(), self.start)?;
        self.parts.clear();
        self.start = self.end;
        Ok(())
    }

    fn push_spooled(&mut self, spool: &dyn File, range: std::ops::Range<u64>) -> io::Result<()> {
        self.flush()?;
        entry::copy(spool, range.clone(), self.file, self.end)?;
        self.end += range.end - range.start;
        self.start = self.end;
        Ok(())
    }
}

fn write_group(
    file: &dyn File,
    (segment, synced): (u64, u64),
    group: &[Sealed],
    blocks: &[Block],
    extents: &mut Vec<Extent>,
) -> io::Result<u64> {
    let mut gather = Gather {
        file,
        start: synced,
        end: synced,
        parts: Vec::new(),
    };
    let encode = |closes, origin_bytes, content| {
        let segment = Some(segment);
        Meta {
            closes,
            synced,
            segment,
            origin_bytes,
            content,
        }
        .encode()
    };
    let mut blocks = blocks.iter();
    for sealed in group {
        let trailers = [
            sealed.receipt.map(Content::Receipt),
            sealed.position.map(Content::Position),
        ];
        let mut entries_left = sealed.blocks.len() + trailers.iter().flatten().count();
        for (ready, &block) in sealed.blocks.iter().zip(&mut blocks) {
            entries_left -= 1;
            let closes = entries_left == 0;
            let meta = encode(
                closes,
                ready.origin_bytes,
                Content::Block(block, &ready.key),
            );
            let offset = gather.end;
            let head = |length: u64| entry::encode_head(offset, &meta, length as u32, ready.crc);
            match &ready.payload {
                Payload::Held(payload) => gather.push(head(payload.len() as u64), payload),
                Payload::Spooled(range) => {
                    let spool = sealed.spool.as_deref().ok_or(io::ErrorKind::NotFound)?;
                    gather.push(head(range.end - range.start), &[]);
                    gather.push_spooled(spool, range.clone())?;
                }
            }
            extents.push(Extent {
                block,
                offset,
                stored_bytes: (gather.end - offset) as u32,
            });
        }
        for trailer in trailers.into_iter().flatten() {
            entries_left -= 1;
            let meta = encode(entries_left == 0, 0, trailer);
            gather.push(
                entry::encode_head(gather.end, &meta, 0, crc32fast::hash(&[])),
                &[],
            );
        }
    }
    gather.flush()?;
    Ok(gather.end)
}
