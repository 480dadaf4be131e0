//! Opens a buffer: reads the journal, the indexes and the one unsealed segment.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use crate::block_file::BlockFile;
use crate::disk::{Disk, File};
use crate::entry::Tail;
use crate::format::{self, OpenError};
use crate::index::{Contents, Index};
use crate::journal::{Journal, Replay};
use crate::pool::SegmentPool;
use crate::reserve::Reserve;
use crate::state::{Active, Segment, Stream};
use crate::unsealed::Unsealed;
use crate::{Buffer, Options, names};

/// What reading a folder found that needs mending before it is written to.
#[derive(Default)]
struct Findings {
    journal_tail: Range<u64>,
    journal_number: u64,
    unsealed: Option<(u64, Arc<dyn File>, Unsealed)>,
    covered_segments: Vec<u64>,
    /// By segment: damage that no read of a stream would come across.
    damage: Vec<(u64, Range<u64>)>,
}

impl Buffer {
    /// Opens the buffer in `disk`, or starts one. The caller must have the folder to itself.
    pub fn open(disk: Arc<dyn Disk>, mut options: Options) -> Result<Arc<Self>, OpenError> {
        if let Some(capacity) = disk.capacity() {
            options.reserve_bytes = options.reserve_bytes.min(capacity / 8);
            options.segment_bytes = options.segment_bytes.min(options.reserve_bytes);
        }
        // A newer format is refused before anything is changed.
        let found = format::read(&*disk)?;
        // The reserve is taken anew below, and meanwhile makes room to mend a full disk.
        disk.remove(names::RESERVE)?;
        let id = format::adopt(&*disk, found)?;
        let (buffer, findings) = Self::survey(disk, options, id)?;
        buffer.mend(findings)?;
        // On a full disk the buffer still drains, and the first append says what is wrong.
        let _ = buffer.reserve.take(&*buffer.disk);
        Ok(Arc::new(buffer))
    }

    /// Whether `disk` holds a buffer, of any format.
    pub fn is_in(disk: &dyn Disk) -> bool {
        [names::FORMAT, names::JOURNAL]
            .iter()
            .all(|name| disk.open(name).is_ok())
    }

    /// Opens a buffer for reading, and changes nothing in it.
    pub fn inspect(disk: Arc<dyn Disk>) -> Result<Arc<Self>, OpenError> {
        let (_, id) = format::read(&*disk)?.ok_or(OpenError::NoFormat)?;
        let (mut buffer, findings) = Self::survey(disk, Options::default(), id)?;
        let sealed = findings.damage.iter().map(|(_, range)| range);
        let unsealed = findings.unsealed.iter().flat_map(|(_, _, it)| &it.damage);
        buffer.damaged_bytes = sealed.chain(unsealed).map(|it| it.end - it.start).sum();
        Ok(Arc::new(buffer))
    }

    /// Of an inspected buffer, how many bytes recovery would copy out as damaged. No key may be
    /// known for them.
    pub fn damaged_bytes(&self) -> u64 {
        self.damaged_bytes
    }

    fn survey(disk: Arc<dyn Disk>, options: Options, id: [u8; 16]) -> io::Result<(Self, Findings)> {
        let listed = disk.list()?;
        let replay = match listed.iter().any(|name| name == names::JOURNAL) {
            true => Replay::read(&*disk.open(names::JOURNAL)?)?,
            false => Replay::default(),
        };
        if replay.has_gap {
            let buffer = disk.describe();
            tracing::error!(
                buffer,
                "the disk damaged the journal; some events may be written twice"
            );
        }
        let mut findings = Findings {
            journal_tail: replay.last,
            journal_number: replay.next_number,
            ..Findings::default()
        };
        let buffer = Self {
            disk,
            options,
            id,
            damaged_bytes: 0,
            reserve: Reserve::new(options.reserve_bytes),
            pool: SegmentPool::default(),
            reclaiming: Mutex::default(),
            moving: Mutex::default(),
            writer: Mutex::default(),
            kept_files: Mutex::default(),
            journal: Mutex::default(),
            pending: Mutex::default(),
            layout: RwLock::default(),
            image: Mutex::new(replay.image),
            state: Mutex::default(),
        };
        let numbers: BTreeSet<u64> = listed
            .iter()
            .filter_map(|name| names::number(names::SEGMENT, name))
            .collect();
        for &number in &numbers {
            if number < buffer.writer.lock().next_segment {
                findings.covered_segments.push(number);
            } else {
                buffer.load_segment(number, Some(&number) == numbers.last(), &mut findings)?;
            }
        }
        let image = buffer.image.lock();
        let mut state = buffer.state.lock();
        state.next_stream = state.next_stream.max(image.delivered_below);
        for (&stream, cursor) in &image.cursors {
            state.next_stream = state.next_stream.max(stream.saturating_add(1));
            state.skip_to(stream, cursor.claimed);
        }
        drop((image, state));
        Ok((buffer, findings))
    }

    fn load_segment(&self, number: u64, is_last: bool, findings: &mut Findings) -> io::Result<()> {
        let file = self.disk.open(&names::numbered(names::SEGMENT, number))?;
        let index = Index::read(&*file)?;
        let last = index
            .as_ref()
            .map_or(number, |index| index.last_segment.max(number));
        let mut segment = Segment::new(last, file.size()?);
        let extents = if index.is_none() && is_last {
            let mut unsealed = Unsealed::read(&*file, number)?;
            let extents = std::mem::take(&mut unsealed.extents);
            let by_end = extents
                .iter()
                .map(|it| ((it.block.stream, it.block.end()), *it))
                .collect();
            self.state.lock().active = Some(Active {
                number,
                file: file.clone(),
                extents: by_end,
            });
            let mut writer = self.writer.lock();
            for &receipt in &unsealed.receipts {
                writer.receipts.add(receipt);
            }
            for &position in &unsealed.positions {
                writer.positions.added.insert(position);
            }
            segment.size = unsealed.end;
            findings.unsealed = Some((number, file.clone(), unsealed));
            extents
        } else {
            let Contents { extents, damage } = Contents::read(&*file)?;
            segment.index_is_damaged = damage.is_some();
            findings
                .damage
                .extend(damage.into_iter().flatten().map(|range| (number, range)));
            extents
        };
        segment.rows = extents.len() as u64;
        self.writer.lock().next_segment = last.saturating_add(1);

        let image = self.image.lock();
        let mut state = self.state.lock();
        state.segments.insert(number, segment);
        for extent in &extents {
            let stream = extent.block.stream;
            state.next_stream = state.next_stream.max(stream.saturating_add(1));
            let Some(cursor) = image
                .cursor(stream)
                .filter(|it| extent.block.end() > it.released)
            else {
                continue;
            };
            if !state.streams.contains_key(&stream) {
                let Some(key) = extent.key(&*file)? else {
                    findings.damage.push((number, extent.range()));
                    continue;
                };
                state.insert(stream, Stream::new(key, cursor.released));
            }
            state.add(number, extent);
        }
        Ok(())
    }

    fn mend(&self, findings: Findings) -> io::Result<()> {
        // The journal is synced first: what is removed below must stay released after a power cut.
        let journal = match self.disk.open(names::JOURNAL) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                self.disk.create(names::JOURNAL)
            }
            opened => opened,
        }?;
        let tail = Tail::resume(
            journal,
            findings.journal_tail.start,
            findings.journal_tail.end,
        )?;
        *self.journal.lock() = Some(Journal::resume(tail, findings.journal_number));
        self.disk.sync_names()?;

        for number in findings.covered_segments {
            self.disk.remove(&names::numbered(names::SEGMENT, number))?;
        }
        self.tidy()?;
        for (number, range) in findings.damage {
            let file = self.disk.open(&names::numbered(names::SEGMENT, number))?;
            self.keep_damaged_bytes(number, &*file, range);
        }
        match findings.unsealed {
            Some((number, file, unsealed)) => self.cut_torn_tail(number, file, unsealed)?,
            None => self.sync_last_seal()?,
        }
        self.disk.sync_names()
    }

    /// The process may have died between writing the last index and syncing it.
    fn sync_last_seal(&self) -> io::Result<()> {
        let Some(&number) = self.state.lock().segments.keys().next_back() else {
            return Ok(());
        };
        let file = self.disk.open(&names::numbered(names::SEGMENT, number))?;
        let size = file.size()?;
        let index = Index::read(&*file)?;
        Tail::resume(file, index.map_or(size, |index| index.offset), size).map(drop)
    }

    fn cut_torn_tail(&self, number: u64, file: Arc<dyn File>, found: Unsealed) -> io::Result<()> {
        for range in found.damage {
            self.keep_damaged_bytes(number, &*file, range);
        }
        if !found.stranded.is_empty() {
            let mut stranded = BlockFile::create(&*self.disk)?;
            for extent in &found.stranded {
                stranded.copy(&*file, extent)?;
            }
            let kept = names::paired(names::DAMAGED, number, found.end);
            stranded.finish()?.publish(&kept)?;
            tracing::warn!(
                buffer = self.disk.describe(),
                kept,
                "the last write is torn in its middle. After a power cut its frames had no ack and \
                 their senders repeat them; if there was none, check the disk and export that file"
            );
        }
        let torn_bytes = file.size()? - found.end;
        if torn_bytes > 0 {
            let buffer = self.disk.describe();
            tracing::info!(
                buffer,
                bytes = torn_bytes,
                "cut an unfinished write, or the unused rest of a file, off the buffer"
            );
        }
        self.writer.lock().tail = Some(Tail::resume(file, found.proven, found.end)?);
        Ok(())
    }

    /// Removes drafts and unused bodies, and finishes or undoes moves out of the queue.
    fn tidy(&self) -> io::Result<()> {
        let bodies: BTreeSet<u64> = self
            .image
            .lock()
            .notes
            .values()
            .filter_map(|it| it.body)
            .collect();
        for name in self.disk.list()? {
            let is_unused =
                names::number(names::BODY, &name).is_some_and(|it| !bodies.contains(&it));
            if is_unused || name.starts_with(names::DRAFT) {
                self.disk.remove(&name)?;
            } else if let Some((stream, end)) = names::pair(names::LEAVING, &name) {
                match self.note(name.as_bytes()).is_some() {
                    true => self
                        .disk
                        .rename(&name, &names::paired(names::DEAD_LETTERS, stream, end))?,
                    false => self.disk.remove(&name)?,
                }
            }
        }
        Ok(())
    }
}
