//! Dead letters: records that could not be delivered, and bytes that the disk damaged. They are
//! kept in files outside the queue.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use crate::block_file::BlockFile;
use crate::disk::{Draft, File};
use crate::index::{Block, Content, Meta};
use crate::scan::{Found, Scan};
use crate::{Buffer, Change, Key, Origins, Records, Span, entry, names};

/// Why a [`DeadLetterFile`] is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeadLetterKind {
    /// Its records were given up on.
    Undelivered,
    /// An operator has asked for its records to be queued again.
    Requeued,
    /// It holds bytes that failed their checksum.
    Damaged,
}

/// A file of dead letters, which is outside the queue.
#[derive(Clone, Debug)]
pub struct DeadLetterFile {
    /// Its name in the buffer's folder.
    pub name: String,
    /// Why it is there.
    pub kind: DeadLetterKind,
}

impl DeadLetterFile {
    /// The name of the file that [`Buffer::move_to_dead_letters`] moves `span` to.
    pub fn name_for(span: Span) -> String {
        names::paired(names::DEAD_LETTERS, span.stream, span.end)
    }
}

impl Buffer {
    /// Moves `span` from the queue to a file of its own, together with making `changes`, and
    /// returns that file's name.
    pub fn move_to_dead_letters(
        self: &Arc<Self>,
        key: &Key,
        span: Span,
        changes: Vec<Change>,
    ) -> io::Result<String> {
        self.release_with_dead_letters(key, span, |_| true, changes)
    }

    /// The same, but only the records that `is_dead` picks go to the file. The others are released.
    pub fn release_with_dead_letters(
        self: &Arc<Self>,
        key: &Key,
        span: Span,
        is_dead: impl Fn(&[u8]) -> bool,
        mut changes: Vec<Change>,
    ) -> io::Result<String> {
        let mut file = BlockFile::create(&*self.disk)?;
        let mut reader = self.read(span);
        while let Some((located, all, origins)) = reader.next_block()? {
            let (mut records, mut kept) = (Records::default(), Origins::default());
            for (record, origin) in all.iter().zip(origins.iter()).filter(|it| is_dead(it.0)) {
                kept.set(records.lengths.len(), origin);
                records.data.extend_from_slice(record);
                records.lengths.push(record.len() as u32);
            }
            if records.lengths.is_empty() {
                continue;
            }
            let block = Block {
                records: records.lengths.len() as u32,
                bytes: records.data.len() as u32,
                ..located.extent.block
            };
            let origin_bytes = kept.stored().len() as u32;
            file.push(block, key, origin_bytes, &records.compress(&kept)?)?;
        }
        // Recovery finishes the move if it finds a note of this name. The release alone proves
        // nothing: after a failed move, the records may have been delivered.
        let leaving = names::paired(names::LEAVING, span.stream, span.end);
        file.finish()?.publish(&leaving)?;
        self.disk.sync_names()?;
        let note = leaving.clone().into_bytes();
        changes.push(Change::Put {
            name: note.clone(),
            value: Vec::new(),
            body: None,
        });
        changes.push(Change::Release(span));
        let _moving = self.moving.lock();
        self.commit(changes)?;
        let name = DeadLetterFile::name_for(span);
        if self.disk.rename(&leaving, &name).is_err() {
            return Ok(leaving);
        }
        // A note that stays does no harm.
        let _ = self
            .disk
            .sync_names()
            .and_then(|()| self.commit(vec![Change::Delete(note)]));
        Ok(name)
    }

    /// The files outside the queue, oldest first.
    pub fn dead_letter_files(&self) -> io::Result<Vec<DeadLetterFile>> {
        let kinds = [
            (names::DEAD_LETTERS, DeadLetterKind::Undelivered),
            (names::REQUEUE, DeadLetterKind::Requeued),
            (names::DAMAGED, DeadLetterKind::Damaged),
        ];
        let _moving = self.moving.lock();
        let mut names = self.disk.list()?;
        // This finishes any move whose last step failed.
        for name in &mut names {
            if let Some((stream, end)) = names::pair(names::LEAVING, name)
                && self.note(name.as_bytes()).is_some()
            {
                let finished = names::paired(names::DEAD_LETTERS, stream, end);
                self.disk.rename(name, &finished)?;
                *name = finished;
            }
        }
        names.sort();
        let classify = |name: String| {
            let (_, kind) = kinds.iter().find(|(prefix, _)| name.starts_with(prefix))?;
            Some(DeadLetterFile { name, kind: *kind })
        };
        Ok(names.into_iter().filter_map(classify).collect())
    }

    /// Gives `each` the key, slice and records of each intact block of a file outside the queue.
    /// Returns how many bytes of it are damaged.
    pub fn read_dead_letters(
        &self,
        letters: &DeadLetterFile,
        mut each: impl FnMut(&[u8], i64, Records) -> io::Result<()>,
    ) -> io::Result<u64> {
        self.read_dead_letters_with_origins(letters, |key, slice, records, _| {
            each(key, slice, records)
        })
    }

    /// As [`Buffer::read_dead_letters`], and with the origins of the records.
    pub fn read_dead_letters_with_origins(
        &self,
        letters: &DeadLetterFile,
        mut each: impl FnMut(&[u8], i64, Records, Origins) -> io::Result<()>,
    ) -> io::Result<u64> {
        let file = self.disk.open(&letters.name)?;
        let mut damaged_bytes = file.size()?;
        let mut scan = Scan::new(&*file, damaged_bytes);
        while let Some(found) = scan.next()? {
            if let Found::Entry(head, payload) = found
                && let Some(meta) = Meta::decode(&head.meta)
                && let Content::Block(block, key) = meta.content
                && let Some((records, origins)) = Records::decompress(&meta, &payload)
            {
                damaged_bytes -= head.end() - head.offset;
                each(key, block.slice, records, origins)?;
            }
        }
        Ok(damaged_bytes)
    }

    /// Asks whoever has the buffer open, now or later, to queue an undelivered file again.
    pub fn request_requeue(&self, letters: &DeadLetterFile) -> io::Result<()> {
        let rest = letters
            .name
            .strip_prefix(names::DEAD_LETTERS)
            .ok_or(io::ErrorKind::InvalidInput)?;
        self.disk
            .rename(&letters.name, &format!("{}{rest}", names::REQUEUE))?;
        self.disk.sync_names()
    }

    /// Durably removes a file whose records are in a queue again. One with damage is kept as such.
    pub fn remove_dead_letters(
        &self,
        letters: &DeadLetterFile,
        damaged_bytes: u64,
    ) -> io::Result<()> {
        if damaged_bytes == 0 {
            self.disk.remove(&letters.name)?;
        } else {
            let kept = format!("{}{}", names::DAMAGED, letters.name);
            self.disk.rename(&letters.name, &kept)?;
            tracing::error!(
                buffer = self.disk.describe(),
                bytes = damaged_bytes,
                kept,
                "the disk damaged some dead letters; only the others are queued"
            );
        }
        self.disk.sync_names()
    }

    /// Copies damaged bytes out of a segment and reports them, once.
    pub(crate) fn keep_damaged_bytes(&self, segment: u64, file: &dyn File, range: Range<u64>) {
        let name = names::paired(names::DAMAGED, segment, range.start);
        if self.disk.open(&name).is_ok() {
            return;
        }
        let bytes = range.end - range.start;
        let copy = Draft::create(&*self.disk).and_then(|draft| {
            entry::copy(file, range, &*draft.file, 0)?;
            draft.file.sync()?;
            draft.publish(&name)
        });
        let kept = copy.map_or_else(|error| format!("nowhere ({error})"), |()| name);
        tracing::error!(
            buffer = self.disk.describe(),
            segment = names::numbered(names::SEGMENT, segment),
            bytes,
            kept,
            "the disk damaged an entry of the buffer, and its events cannot be delivered; \
             the others are not affected. Check the disk"
        );
    }
}
