//! What the protocol needs from a buffer.

use std::io;

use super::{Batch, State, Stray};
use crate::Body;

/// How much more the current file takes.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    /// At most this many records.
    pub records: u64,
    /// No record after the one that brings the batch to this many bytes.
    pub bytes: u64,
}

/// What is saved together with a state.
#[derive(Debug)]
pub struct Save<H> {
    /// This batch is in HDFS and can be released.
    pub delivered: Option<Batch<H>>,
    /// This file is to be deleted.
    pub stray: Option<Stray>,
    /// This state is parked: it is settled separately, and its batch leaves the queue.
    pub parked: Option<State<H>>,
}

impl<H> Default for Save<H> {
    fn default() -> Self {
        Self {
            delivered: None,
            stray: None,
            parked: None,
        }
    }
}

/// Something that an operator may want to know about the file that comes with it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// It was created.
    Created,
    /// It was published.
    Finished,
    /// A torn write to it is being completed or cut.
    Repaired,
    /// It was renamed to this, to shut out an unanswered write.
    Fenced(String),
    /// Someone else writes to it too.
    Shared,
    /// It lacks bytes that HDFS had confirmed. This comes before the save that forgets them.
    Shrunk,
    /// It begins with another header than ours.
    OtherHeader,
    /// Its lease stays, and later batches go to the next name.
    LeaseStays,
    /// No DataNode that has its last block answers, and later batches go to the next name.
    Unreachable,
    /// APPEND does not work on it, so each batch gets a file.
    NoAppends,
    /// The server lacks this operation, so after a fault events may be written twice.
    Lacks(&'static str),
}

/// The waiting records and the saved state of one path.
pub trait Store {
    /// Stands for the bytes of a batch, also after a restart.
    type Handle: Clone;

    /// Fixes the oldest waiting records as a batch.
    fn take(&mut self, room: Room) -> io::Result<Option<Batch<Self::Handle>>>;

    /// Whether the last batch left behind records that were due with it.
    fn has_backlog(&self) -> bool;

    /// Whether the bytes of `batch` are still at hand, all of them.
    fn is_intact(&mut self, batch: &Batch<Self::Handle>) -> io::Result<bool>;

    /// The bytes of `batch`.
    fn body(&self, batch: &Batch<Self::Handle>) -> io::Result<Body>;

    /// Makes `state` and `save` durable together.
    fn save(&mut self, state: &State<Self::Handle>, save: Save<Self::Handle>) -> io::Result<()>;

    /// A hidden file has been made visible. The next save is the one that forgets it.
    fn note_published(&mut self) {}

    /// Comes before the save that releases the batch, which is in `path` at `offset` after `header`.
    /// Among another writer's bytes the offset is not known.
    fn note_landing(&mut self, _path: &str, _offset: Option<u64>, _header: &[u8]) {}

    /// Comes before the save that knows of a file's new name.
    fn note_rename(&mut self, _from: &str, _to: &str) {}

    /// The visible path of a new hidden file, which may hold [`super::INDEX`].
    fn draw_path(&mut self) -> String;

    /// A random number.
    fn draw_token(&mut self) -> u64;

    /// Reports on the file `path`.
    fn notice(&mut self, notice: Notice, path: &str);
}
