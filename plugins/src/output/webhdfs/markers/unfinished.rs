//! Finds the data that is not yet in a finished file, in all the buffers of one cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use logchute_buffer::{Buffer, DeadLetterFile, DeadLetterKind};
use parking_lot::Mutex;

use crate::output::FileKey;
use crate::output::webhdfs::ClusterBuffers;
use crate::output::webhdfs::commit_state::{self, Task};

/// Data that is not finished: the path it is for, and its slice.
pub type Unfinished = (String, i64);

/// What each dead letter holds, by its buffer's id and its name.
type DeadLetters = BTreeMap<([u8; 16], String), BTreeSet<Unfinished>>;

#[derive(Default)]
pub struct UnfinishedData {
    /// A file of dead letters never changes, so it is read once.
    dead_letters: Mutex<DeadLetters>,
}

impl UnfinishedData {
    /// What waits, is being written, or is a dead letter for the paths that are wanted, and how
    /// many entries were looked at. They are read in the order in which data moves, so that what
    /// moves meanwhile is not missed.
    pub fn find(
        &self,
        buffers: &ClusterBuffers,
        is_wanted: impl Fn(&str) -> bool,
    ) -> io::Result<(BTreeSet<Unfinished>, usize)> {
        let (mut found, mut dead_letters, mut entries) = (BTreeSet::new(), DeadLetters::new(), 0);
        let mut look_at = |path: &str| {
            entries += 1;
            is_wanted(path)
        };
        for buffer in buffers.all() {
            for (key, waiting) in buffer.all_waiting() {
                let path = FileKey::decode(&key)?.path;
                if look_at(&path) {
                    found.insert((path, waiting.marks.slice));
                }
            }
            for key in commit_state::unfinished(&buffer) {
                if let Task::File(file) = Task::of(&key)?
                    && look_at(&file.path)
                {
                    found.extend(slice_being_written(&buffer, &key)?.map(|it| (file.path, it)));
                }
            }
            for file in buffer.dead_letter_files()? {
                if file.kind == DeadLetterKind::Damaged {
                    continue;
                }
                let id = (buffer.id(), file.name.clone());
                let known = self.dead_letters.lock().remove(&id);
                let known = known.filter(|it| !it.is_empty());
                let held = known.map_or_else(|| held_in(&buffer, &file), Ok)?;
                found.extend(held.iter().filter(|(path, _)| look_at(path)).cloned());
                dead_letters.insert(id, held);
            }
        }
        *self.dead_letters.lock() = dead_letters;
        Ok((found, entries))
    }
}

fn slice_being_written(buffer: &Buffer, key: &[u8]) -> io::Result<Option<i64>> {
    let state = commit_state::state(buffer, key)?;
    let work = state.map(|state| state.work).unwrap_or_default();
    let stored = work.filling.and_then(|filling| filling.times);
    let times = stored.or(work.batch.map(|batch| batch.times));
    Ok(times.map(|times| times.slice))
}

fn held_in(buffer: &Buffer, file: &DeadLetterFile) -> io::Result<BTreeSet<Unfinished>> {
    let mut held = BTreeSet::new();
    buffer.read_dead_letters(file, |key, slice, _| {
        held.insert((FileKey::decode(key)?.path, slice));
        Ok(())
    })?;
    Ok(held)
}
