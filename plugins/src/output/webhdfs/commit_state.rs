//! The commit protocol's states, as notes in the buffer. All of this output's notes are part of
//! the buffer's format:
//!
//! | Note | Holds |
//! |---|---|
//! | `work/` and a key | the state of a path with a batch or a hidden file under way |
//! | `work/p`, 8 bytes and a key | the same for a parked batch |
//! | `work/s` and a path | a stray hidden file to delete |
//! | `name/` and a path | its name, once that has changed |
//! | `index/` and a path | the number of its next rolled file |
//! | `marker/` and a folder | a pending completion marker |
//! | `series/` and a folder | how far empty spans are marked |
//! | `partition/` and a folder | the values of a pending partition |
//! | `values/` and a key | those of a file under way, if its folder's name is shortened |
//! | `manifest/` | the manifest, until it is in HDFS |
//! | `evicted` | up to when paths may have lost their `name/` note |

use std::io;

use logchute_buffer::{BodyId, Buffer, Change, Key, Marks, Span};
use logchute_delivery::WORK_NOTES;
use logchute_webhdfs::commit::{Lasting, State, Stray, Times, Work};
use serde::{Deserialize, Serialize};

use super::{hive, manifest};
use crate::output::{FileKey, notes};

const PARKED: u8 = b'p';
const STRAY: u8 = b's';
/// The key of the job that writes completion markers.
pub const MARKERS: &[u8] = b"m";

/// Where the bytes of a batch are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Handle {
    /// Its records, while they are in the queue.
    pub span: Option<Span>,
    /// Its bytes, if they are encoded or the batch is parked.
    pub body: Option<BodyId>,
}

/// A stray file, and how long it has been looked for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Sweep {
    /// The file.
    pub stray: Stray,
    /// When it was abandoned.
    pub since_millis: i64,
    /// When to delete it next.
    pub next_millis: i64,
}

impl Sweep {
    /// For a file that is abandoned now.
    pub fn new(stray: Stray, now_millis: i64) -> Self {
        Self {
            stray,
            since_millis: now_millis,
            next_millis: now_millis,
        }
    }

    /// When to look next. That is at once if the clock has been set back to before the search.
    pub fn due(&self, now_millis: i64) -> i64 {
        if now_millis < self.since_millis {
            now_millis
        } else {
            self.next_millis
        }
    }

    pub fn read(buffer: &Buffer, key: &[u8]) -> io::Result<Option<Self>> {
        notes::read(buffer, &notes::work(key))
    }

    /// The key of its job.
    pub fn key(&self) -> Key {
        [&[STRAY], self.stray.path.as_bytes()].concat().into()
    }

    /// The change that stores it.
    pub fn put(&self) -> io::Result<Change> {
        notes::put(notes::work(&self.key()), self, None)
    }
}

/// What a job's key stands for.
pub(super) enum Task {
    /// A path, or a parked batch of it.
    File(FileKey),
    /// A stray file.
    Sweep(String),
    /// The completion markers.
    Markers,
    /// A table in the metastore, and its pending partitions.
    Table,
    /// A checkpoint of the manifest, or its upload.
    Manifest,
}

impl Task {
    /// Reads a job's key.
    pub fn of(key: &[u8]) -> io::Result<Self> {
        match key {
            MARKERS => Ok(Self::Markers),
            manifest::CHECKPOINT | manifest::UPLOAD => Ok(Self::Manifest),
            [hive::JOB_PREFIX, ..] => Ok(Self::Table),
            [STRAY, path @ ..] => Ok(Self::Sweep(String::from_utf8_lossy(path).into_owned())),
            [PARKED, _, _, _, _, _, _, _, _, key @ ..] | key => {
                FileKey::decode(key).map(Self::File)
            }
        }
    }
}

/// A batch's times, as the commit protocol keeps them.
pub(super) fn times(marks: Marks) -> Times {
    Times {
        first_millis: marks.first_millis,
        last_millis: marks.last_millis,
        slice: marks.slice,
    }
}

/// The keys that have work under way.
pub(super) fn unfinished(buffer: &Buffer) -> Vec<Key> {
    let notes = buffer.notes(WORK_NOTES).into_iter();
    notes.map(|(key, _)| key.into()).collect()
}

/// The events in parked batches. It takes no time for other work.
pub(super) fn parked_events(buffer: &Buffer) -> u64 {
    let parked = notes::all::<(Lasting, Work<Handle>)>(buffer, &notes::work(&[PARKED]));
    parked
        .filter_map(|(_, (_, work))| Some(work.batch?.records))
        .sum()
}

/// The saved state of `key`, if it has work under way.
pub(super) fn state(buffer: &Buffer, key: &[u8]) -> io::Result<Option<State<Handle>>> {
    let saved: Option<(Lasting, Work<Handle>)> = notes::read(buffer, &notes::work(key))?;
    Ok(saved.map(|(lasting, work)| State { lasting, work }))
}

/// Whether `key` has a write that must be settled before any other.
pub(super) fn is_in_doubt(buffer: &Buffer, key: &[u8]) -> io::Result<bool> {
    Ok(state(buffer, key)?.is_some_and(|state| state.work.is_in_doubt()))
}

/// The change that stores the work of `key`.
pub(super) fn put_state(key: &[u8], state: &State<Handle>) -> io::Result<Change> {
    let State { lasting, work } = state;
    let body = work.batch.as_ref().and_then(|batch| batch.handle.body);
    match work.is_idle() {
        true => Ok(forget(key)),
        false => notes::put(notes::work(key), &(lasting, work), body),
    }
}

/// The change that ends the work of `key`.
pub(super) fn forget(key: &[u8]) -> Change {
    Change::Delete(notes::work(key))
}

/// The key under which a batch of `key` is parked.
pub(super) fn parked_key(key: &[u8], token: u64) -> Key {
    [&[PARKED], &token.to_be_bytes()[..], key].concat().into()
}

/// Whether `key` is that of a parked batch.
pub fn is_parked(key: &[u8]) -> bool {
    key.first() == Some(&PARKED)
}
