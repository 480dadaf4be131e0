//! Finds the data that is not yet in a finished file, in all the buffers of one cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use logchute_buffer::{Aside, AsideKind, Buffer};
use parking_lot::Mutex;

use crate::output::FileKey;
use crate::output::webhdfs::ledger::{self, Task};
use crate::output::webhdfs::neighbours::Neighbours;

/// Data that is not finished: the path it is for, and its slice.
pub type Unfinished = (String, i64);

/// What each set-aside file holds, by its buffer's id and its name.
type Asides = BTreeMap<([u8; 16], String), BTreeSet<Unfinished>>;

pub struct Census {
    neighbours: Arc<Neighbours>,
    /// Such a file never changes, so it is read once.
    asides: Mutex<Asides>,
}

impl Census {
    pub fn new(neighbours: Arc<Neighbours>) -> Self {
        Self {
            neighbours,
            asides: Mutex::default(),
        }
    }

    /// All that waits, is being written, or is set aside. It is read in the order in which data
    /// moves, so that what moves meanwhile is not missed.
    pub fn take(&self) -> io::Result<BTreeSet<Unfinished>> {
        let (mut found, mut asides) = (BTreeSet::new(), Asides::new());
        for buffer in self.neighbours.all() {
            for (key, waiting) in buffer.all_waiting() {
                found.insert((FileKey::decode(&key)?.path, waiting.marks.slice));
            }
            for key in ledger::unfinished(&buffer) {
                found.extend(being_written(&buffer, &key)?);
            }
            for aside in buffer.asides()? {
                if aside.kind == AsideKind::Damaged {
                    continue;
                }
                let id = (buffer.id(), aside.name.clone());
                let known = self.asides.lock().remove(&id).filter(|it| !it.is_empty());
                let held = known.map_or_else(|| held_in(&buffer, &aside), Ok)?;
                found.extend(held.iter().cloned());
                asides.insert(id, held);
            }
        }
        *self.asides.lock() = asides;
        Ok(found)
    }
}

fn being_written(buffer: &Buffer, key: &[u8]) -> io::Result<Option<Unfinished>> {
    let Task::File(target) = Task::of(key)? else {
        return Ok(None);
    };
    let work = ledger::state(buffer, key)?
        .map(|state| state.work)
        .unwrap_or_default();
    let stored = work.filling.and_then(|filling| filling.times);
    let times = stored.or(work.batch.map(|batch| batch.times));
    Ok(times.map(|times| (target.path, times.slice)))
}

fn held_in(buffer: &Buffer, aside: &Aside) -> io::Result<BTreeSet<Unfinished>> {
    let mut held = BTreeSet::new();
    buffer.read_aside(aside, |key, slice, _| {
        held.insert((FileKey::decode(key)?.path, slice));
        Ok(())
    })?;
    Ok(held)
}
