//! Writes a batch as a file that is hidden until it is whole, as Parquet needs.
//!
//! The hidden file is synced before a note names it, and then renamed. So with a note, a hidden
//! file that is gone has been renamed. Without one, it is written anew under the same name.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use logchute_buffer::{Change, Key, Limit, Span};
use logchute_delivery::FlushTiming;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::sink::{FileSink, Intent, naming};
use crate::codec;
use crate::output::{FileKey, notes};

/// The note of a batch, whose name is its version. It is part of the buffer's format.
#[derive(Serialize, Deserialize)]
enum Stored {
    Whole1(Written),
}

#[derive(Clone, Serialize, Deserialize)]
struct Written {
    hidden: PathBuf,
    path: PathBuf,
    span: Span,
    records: u64,
    bytes: u64,
}

/// Renames unless the name is taken.
fn rename_new(from: &Path, to: &Path) -> io::Result<()> {
    match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        // NFS lacks that flag.
        Err(Errno::INVAL) if to.try_exists()? => Err(io::ErrorKind::AlreadyExists.into()),
        Err(Errno::INVAL) => fs::rename(from, to),
        renamed => Ok(renamed?),
    }
}

impl FileSink {
    /// When `<roll>` finishes a file. Without that section, each flush does.
    pub(super) fn roll_due(&self, timing: &FlushTiming) -> Option<i64> {
        let Some((roll, waiting)) = self.files.roll.as_ref().zip(timing.waiting) else {
            return timing.flush_at;
        };
        if timing.is_pressed || roll.is_filled(None, &waiting, self.sizes.ratio()) {
            return Some(timing.now_millis);
        }
        let watched = self.started_millis.min(timing.now_millis)..=timing.now_millis;
        roll.finish_at(None, Some(&waiting), &self.files.schedule, watched)
    }

    pub(super) fn deliver_whole(&self, key: &Key, file: &FileKey) -> io::Result<()> {
        let written = match notes::read(&self.buffer, &notes::work(key))? {
            Some(Stored::Whole1(written)) => Some(written),
            None => self.write_hidden(key, file)?,
        };
        let Some(mut written) = written else {
            return Ok(());
        };
        while written.hidden.try_exists()? {
            match rename_new(&written.hidden, &written.path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    written.path = self.next_path(file);
                    self.note(key, &written)?;
                }
                renamed => renamed.map_err(naming(&written.path))?,
            }
        }
        if let Some(folder) = written.path.parent().filter(|it| it.exists()) {
            File::open(folder)?.sync_all()?;
        }
        let (path, span, start) = (written.path, written.span, 0);
        let intent = Intent { path, start, span };
        self.finish(key, &intent, (written.records, written.bytes))
    }

    fn note(&self, key: &Key, written: &Written) -> io::Result<()> {
        let note = notes::put(notes::work(key), &Stored::Whole1(written.clone()), None)?;
        self.buffer.commit(vec![Change::Claim(written.span), note])
    }

    fn hidden_path(&self, key: &Key, path: &Path) -> PathBuf {
        let digest = xxhash_rust::xxh3::xxh3_64(&[&self.buffer.id()[..], key].concat());
        let roll = self.files.roll.as_ref();
        let prefix = roll.map_or(".", |it| &it.in_use_prefix);
        let suffix = roll.map_or(".tmp", |it| &it.in_use_suffix);
        path.with_file_name(format!("{prefix}{digest:016x}{suffix}"))
    }

    fn write_hidden(&self, key: &Key, file: &FileKey) -> io::Result<Option<Written>> {
        let (limit, enough_bytes) = match &self.files.roll {
            Some(roll) => roll.whole_file_limits(),
            None => (self.files.schedule.chunk_limit(u64::MAX), u64::MAX),
        };
        let Some(mut batch) = self.buffer.plan(key, limit)? else {
            return Ok(None);
        };
        let path = self.next_path(file);
        let hidden = self.hidden_path(key, &path);
        let write = || {
            let mut writer = self.open(&hidden)?;
            writer.clear()?;
            let each = |bytes: &[u8]| writer.write(bytes);
            let size =
                codec::encode_batch(&file.spec, &self.buffer, batch.span, enough_bytes, each)?;
            writer.sync().map(|()| size)
        };
        let (records, bytes) = write().map_err(|error| {
            // It would take up room on a disk that may be full.
            let _ = fs::remove_file(&hidden);
            naming(&path)(error)
        })?;
        if records < batch.records {
            let limit = Limit {
                records,
                ..Limit::NONE
            };
            batch = self.buffer.measure(batch.span, limit)?;
        }
        self.sizes.learn(batch.bytes, bytes, enough_bytes);
        let written = Written {
            hidden,
            path,
            span: batch.span,
            records,
            bytes,
        };
        self.note(key, &written).map(|()| Some(written))
    }
}
