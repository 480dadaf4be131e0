//! Puts back the folder and the files that someone has removed, moved or replaced.
//!
//! The active segment is open and the journal is in memory, so both can be written anew. A sealed
//! segment is not open: if it is gone, its records are skipped and counted like damaged ones.

use std::collections::BTreeSet;
use std::io;

use crate::append::Writer;
use crate::disk::{self, Draft};
use crate::{Buffer, entry, format, names};

impl Buffer {
    /// Makes sure that the next process would find this buffer. After an error it would not, and
    /// nothing can be appended. It lists the folder, so call it every second or so.
    pub fn restore(&self) -> io::Result<()> {
        let restored = self.restore_open_files(&mut self.writer.lock());
        self.forget_missing_segments();
        restored
    }

    /// Stores a small file in the folder, and again whenever it is missing.
    pub fn keep_file(&self, name: &str, bytes: Vec<u8>) -> io::Result<()> {
        let mut kept_files = self.kept_files.lock();
        kept_files.insert(name.to_owned(), bytes);
        match disk::read_file(&*self.disk, name) {
            Ok(Some(found)) if found == kept_files[name] => Ok(()),
            _ => disk::replace_file(&*self.disk, name, &kept_files[name]),
        }
    }

    /// Restores the open files if what is written next would not be found. Otherwise it costs two
    /// calls of `stat`.
    pub(crate) fn ensure_in_place(&self, writer: &mut Writer) -> io::Result<()> {
        let is_in_place = match &writer.tail {
            Some(tail) => self.disk.holds(&writer.active_name(), &*tail.file),
            None => (self.journal.lock().as_ref())
                .is_none_or(|journal| self.disk.holds(names::JOURNAL, &*journal.tail().file)),
        };
        match is_in_place {
            true => Ok(()),
            false => self.restore_open_files(writer),
        }
    }

    fn restore_open_files(&self, writer: &mut Writer) -> io::Result<()> {
        if self.check_writable().is_err() {
            return Ok(());
        }
        let disk = &*self.disk;
        let mut steps = || {
            let folder = disk.restore()?;
            // The segment is restored first: without it events are lost, but without the journal
            // they are only delivered twice.
            let segment = self.reserve.lend(disk, || self.restore_active(writer))?;
            let journal = self.reserve.lend(disk, || self.restore_journal())?;
            Ok(folder || segment || journal)
        };
        let was_missing = steps().map_err(|error: io::Error| {
            let message = format!(
                "the folder {} or its files were removed or replaced, and cannot be put back: {error}",
                disk.describe()
            );
            io::Error::new(error.kind(), message)
        })?;
        if was_missing {
            // These may be gone too. If the reserve cannot be taken now, the next append says so.
            self.pool.clear(disk);
            self.reserve.give_up(disk);
            let _ = self.reserve.take(disk);
            tracing::error!(
                buffer = disk.describe(),
                "the buffer's folder or its open files were removed, moved or replaced, and have \
                 been put back. Stop the collector before moving or deleting a buffer"
            );
        }
        self.restore_small_files();
        Ok(())
    }

    fn restore_active(&self, writer: &mut Writer) -> io::Result<bool> {
        let name = writer.active_name();
        let Some(tail) = &mut writer.tail else {
            return Ok(false);
        };
        if tail.file.size()? < tail.synced() {
            // Someone has truncated it. Zeros read as damage, where the end of the file is an error.
            tail.file.truncate(tail.synced())?;
        }
        if self.disk.holds(&name, &*tail.file) {
            return Ok(false);
        }
        let draft = Draft::create(&*self.disk)?;
        let file = draft.file.clone();
        entry::copy(&*tail.file, 0..tail.synced(), &*file, 0)?;
        file.sync()?;
        draft.publish(&name)?;
        self.disk.sync_names()?;
        if let Some(active) = &mut self.state.lock().active {
            active.file = file.clone();
        }
        tail.file = file;
        Ok(true)
    }

    fn restore_journal(&self) -> io::Result<bool> {
        let Some(journal) = &mut *self.journal.lock() else {
            return Ok(false);
        };
        let tail = journal.tail();
        if self.disk.holds(names::JOURNAL, &*tail.file) && tail.file.size()? >= tail.synced() {
            return Ok(false);
        }
        self.checkpoint(journal)?;
        self.disk.sync_names().map(|()| true)
    }

    /// No event depends on these, so a failure is left to the next call.
    fn restore_small_files(&self) {
        if self.is_missing(names::FORMAT) {
            let _ = format::write(&*self.disk, self.id);
        }
        for (name, bytes) in &*self.kept_files.lock() {
            if self.is_missing(name) {
                let _ = disk::replace_file(&*self.disk, name, bytes);
            }
        }
    }

    /// Without this, every key with a record in a missing segment would fail for ever.
    fn forget_missing_segments(&self) {
        let Some(_reclaiming) = self.reclaiming.try_lock() else {
            return;
        };
        let (Ok(()), Ok(listed)) = (self.check_writable(), self.disk.list()) else {
            return;
        };
        let listed = listed
            .iter()
            .filter_map(|it| names::number(names::SEGMENT, it));
        let listed: BTreeSet<u64> = listed.collect();
        let mut missing: Vec<u64> = {
            let state = self.state.lock();
            let numbers = state.segments.keys().copied();
            numbers
                .filter(|&it| !listed.contains(&it) && !state.is_active(it))
                .collect()
        };
        // A segment may have been begun and sealed since the listing.
        missing.retain(|&number| self.is_missing(&names::numbered(names::SEGMENT, number)));
        if missing.is_empty() {
            return;
        }
        let _layout = self.layout.write();
        let segments = &mut self.state.lock().segments;
        let lost = missing.iter().filter_map(|number| segments.remove(number));
        let bytes: u64 = lost.map(|segment| segment.live_bytes).sum();
        if bytes > 0 {
            tracing::error!(
                buffer = self.disk.describe(),
                segments = missing.len(),
                bytes,
                "segments of the buffer were deleted, and the events that waited in them are lost"
            );
        }
    }

    fn is_missing(&self, name: &str) -> bool {
        (self.disk.open(name)).is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
    }
}
