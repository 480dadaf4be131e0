//! The files of delivered segments, kept to be written over.
//!
//! A sync that allocates no blocks takes about half the time and half the CPU. Recovery tells a
//! segment's entries from those of the file's earlier life by the segment number in each.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::disk::{Disk, File};
use crate::index::Index;
use crate::names;

/// What one flush sets free at full speed.
const MAX_SPARES: usize = 8;

#[derive(Default)]
pub(crate) struct Spares(Mutex<Stock>);

#[derive(Default)]
struct Stock {
    /// Names of drafts, which recovery removes.
    names: Vec<String>,
    is_in_demand: bool,
}

impl Spares {
    pub fn has_room(&self) -> bool {
        self.0.lock().names.len() < MAX_SPARES
    }

    /// Takes the file of a sealed segment that nobody reads. One that cannot be kept is removed.
    pub fn keep(&self, disk: &dyn Disk, segment: &str) -> io::Result<()> {
        let name = names::draft();
        if disk.rename(segment, &name).is_err() {
            return disk.remove(segment);
        }
        // The name goes first: without its index it would pass for the segment being written.
        if disk
            .sync_names()
            .and_then(|()| cut_index(disk, &name))
            .is_err()
        {
            return disk.remove(&name);
        }
        self.0.lock().names.push(name);
        Ok(())
    }

    /// A file called `segment`: a spare if there is one, and else a new one.
    pub fn take(&self, disk: &dyn Disk, segment: &str) -> io::Result<Arc<dyn File>> {
        let spare = {
            let mut stock = self.0.lock();
            stock.is_in_demand = true;
            stock.names.pop()
        };
        let Some(spare) = spare else {
            return disk.create(segment);
        };
        let file = disk
            .open(&spare)
            .and_then(|file| disk.rename(&spare, segment).map(|()| file));
        // Recovery removes what this leaves.
        file.inspect_err(|_| _ = disk.remove(&spare))
    }

    /// Removes them all unless a segment was begun since the last call. Says whether any are left.
    pub fn expire(&self, disk: &dyn Disk) -> bool {
        let is_in_demand = std::mem::take(&mut self.0.lock().is_in_demand);
        if !is_in_demand {
            self.clear(disk);
        }
        !self.0.lock().names.is_empty()
    }

    pub fn clear(&self, disk: &dyn Disk) {
        let names = std::mem::take(&mut self.0.lock().names);
        // Recovery removes what this leaves.
        names.iter().for_each(|name| _ = disk.remove(name));
    }
}

/// With the old index at its end, the file would pass for sealed and hide what is written to it.
fn cut_index(disk: &dyn Disk, name: &str) -> io::Result<()> {
    let file = disk.open(name)?;
    let index = Index::read(&*file)?.ok_or(io::ErrorKind::InvalidData)?;
    file.truncate(index.offset)?;
    file.sync()
}
