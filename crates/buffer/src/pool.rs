//! The segment pool: the files of delivered segments, kept to be written over.
//!
//! A sync that allocates no blocks takes about half the time and half the CPU. Recovery tells a
//! segment's entries from those of the file's earlier life by the segment number in each.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::disk::{Disk, File};
use crate::index::Index;
use crate::names;

/// About as many segments as one flush frees at full speed.
const MAX_POOLED: usize = 8;
/// With less free disk than this many segments, the pool might take room that a frame needs.
const MIN_FREE_SEGMENTS: u64 = 64;

#[derive(Default)]
pub(crate) struct SegmentPool(Mutex<Pooled>);

#[derive(Default)]
struct Pooled {
    /// The names, which are those of drafts so that recovery removes them, and the sizes.
    files: Vec<(String, u64)>,
    is_in_demand: bool,
}

impl SegmentPool {
    pub fn has_room(&self, disk: &dyn Disk, segment_bytes: u64) -> bool {
        self.0.lock().files.len() < MAX_POOLED
            && disk.free_bytes() >= Some(segment_bytes.saturating_mul(MIN_FREE_SEGMENTS))
    }

    pub fn bytes(&self) -> u64 {
        self.0.lock().files.iter().map(|(_, bytes)| bytes).sum()
    }

    /// Takes the file of a sealed segment that nobody reads. One that cannot be kept is removed.
    pub fn keep(&self, disk: &dyn Disk, segment: &str) -> io::Result<()> {
        let name = names::draft();
        if disk.rename(segment, &name).is_err() {
            return disk.remove(segment);
        }
        // It is renamed first, since a segment without an index is taken for the active one.
        match disk.sync_names().and_then(|()| cut_index(disk, &name)) {
            Ok(bytes) => self.0.lock().files.push((name, bytes)),
            Err(_) => disk.remove(&name)?,
        }
        Ok(())
    }

    /// A file called `segment`: a pooled one if there is one, and else a new one.
    pub fn take(&self, disk: &dyn Disk, segment: &str) -> io::Result<Arc<dyn File>> {
        let reused = {
            let mut pooled = self.0.lock();
            pooled.is_in_demand = true;
            pooled.files.pop()
        };
        let Some((reused, _)) = reused else {
            return disk.create(segment);
        };
        let file = disk
            .open(&reused)
            .and_then(|file| disk.rename(&reused, segment).map(|()| file));
        // If the removal fails, the next start removes the file.
        file.inspect_err(|_| _ = disk.remove(&reused))
    }

    /// Empties the pool unless a segment was begun since the last call. Says whether any file is
    /// left.
    pub fn expire(&self, disk: &dyn Disk) -> bool {
        let is_in_demand = std::mem::take(&mut self.0.lock().is_in_demand);
        if !is_in_demand {
            self.clear(disk);
        }
        !self.0.lock().files.is_empty()
    }

    /// Empties the pool, and says whether it held any file.
    pub fn clear(&self, disk: &dyn Disk) -> bool {
        let files = std::mem::take(&mut self.0.lock().files);
        // If the removal fails, the next start removes the file.
        files.iter().for_each(|(name, _)| _ = disk.remove(name));
        !files.is_empty()
    }
}

/// With the old index at its end, the file would be taken for sealed, and hide what is written to it.
/// Returns the size that is left.
fn cut_index(disk: &dyn Disk, name: &str) -> io::Result<u64> {
    let file = disk.open(name)?;
    let index = Index::read(&*file)?.ok_or(io::ErrorKind::InvalidData)?;
    file.truncate(index.offset)?;
    file.sync().map(|()| index.offset)
}
