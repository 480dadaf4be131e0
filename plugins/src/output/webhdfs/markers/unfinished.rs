//! Finds the data that is not yet in a finished file, in all the buffers of one cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use logchute_buffer::{Aside, AsideKind, Buffer};
use parking_lot::Mutex;

use crate::output::FileKey;
use crate::output::webhdfs::ClusterBuffers;
use crate::output::webhdfs::commit_state::{self, Task};

/// Data that is not finished: the path it is for, and its slice.
pub type Unfinished = (String, i64);

/// What each dead letter holds, by its buffer's id and its name.
type DeadLetters = BTreeMap<([u8; 16], String), BTreeSet<Unfinished>>;

pub struct UnfinishedData {
    buffers: Arc<ClusterBuffers>,
    /// Such a file never changes, so it is read once.
    dead_letters: Mutex<DeadLetters>,
}

impl UnfinishedData {
    pub fn new(buffers: Arc<ClusterBuffers>) -> Self {
        Self {
            buffers,
            dead_letters: Mutex::default(),
        }
    }

    /// All that waits, is being written, or is a dead letter. It is read in the order in which data
    /// moves, so that what moves meanwhile is not missed.
    pub fn find(&self) -> io::Result<BTreeSet<Unfinished>> {
        let (mut found, mut dead_letters) = (BTreeSet::new(), DeadLetters::new());
        for buffer in self.buffers.all() {
            for (key, waiting) in buffer.all_waiting() {
                found.insert((FileKey::decode(&key)?.path, waiting.marks.slice));
            }
            for key in commit_state::unfinished(&buffer) {
                found.extend(being_written(&buffer, &key)?);
            }
            for letter in buffer.asides()? {
                if letter.kind == AsideKind::Damaged {
                    continue;
                }
                let id = (buffer.id(), letter.name.clone());
                let known = self
                    .dead_letters
                    .lock()
                    .remove(&id)
                    .filter(|it| !it.is_empty());
                let held = known.map_or_else(|| held_in(&buffer, &letter), Ok)?;
                found.extend(held.iter().cloned());
                dead_letters.insert(id, held);
            }
        }
        *self.dead_letters.lock() = dead_letters;
        Ok(found)
    }
}

fn being_written(buffer: &Buffer, key: &[u8]) -> io::Result<Option<Unfinished>> {
    let Task::File(file) = Task::of(key)? else {
        return Ok(None);
    };
    let work = commit_state::state(buffer, key)?
        .map(|state| state.work)
        .unwrap_or_default();
    let stored = work.filling.and_then(|filling| filling.times);
    let times = stored.or(work.batch.map(|batch| batch.times));
    Ok(times.map(|times| (file.path, times.slice)))
}

fn held_in(buffer: &Buffer, letter: &Aside) -> io::Result<BTreeSet<Unfinished>> {
    let mut held = BTreeSet::new();
    buffer.read_aside(letter, |key, slice, _| {
        held.insert((FileKey::decode(key)?.path, slice));
        Ok(())
    })?;
    Ok(held)
}
