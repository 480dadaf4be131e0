//! The checkpoint: notes in a buffer that holds no records, which gives it checksums and atomic commits.

use std::io;
use std::sync::Arc;

use logchute_buffer::disk::Disk;
use logchute_buffer::{Buffer, Change, Options};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::watch::Watch;

const SOURCE_NOTE: &[u8] = b"source";
/// Begins the name of each watch's note; its path follows.
const WATCH_NOTES: &[u8] = b"watch/";
/// A checkpoint is small, and so is the room that it needs on a full disk.
const RESERVE_BYTES: u64 = 1 << 20;

/// The value of a note. The variant's name is its version.
#[derive(Serialize, Deserialize)]
enum Stored<T> {
    Tail1(T),
}

/// What is known of the source as a whole.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Source {
    /// See [`Paths::identity`](crate::Paths::identity).
    pub paths: String,
    /// Every file that matched at this wall time has a watch.
    pub refreshed: i64,
    /// The digests of the last `pos_file`s that were read or written, which are not read again.
    pub pos_files: Vec<u64>,
}

pub struct Store(Arc<Buffer>);

fn decode<T: DeserializeOwned>(value: &[u8]) -> io::Result<T> {
    match rmp_serde::from_slice(value) {
        Ok(Stored::Tail1(value)) => Ok(value),
        Err(error) => Err(io::Error::other(format!(
            "a later release wrote it, or it is no checkpoint of `tail` ({error})"
        ))),
    }
}

fn put(name: Vec<u8>, value: impl Serialize) -> io::Result<Change> {
    let value = rmp_serde::to_vec(&Stored::Tail1(value)).map_err(io::Error::other)?;
    let body = None;
    Ok(Change::Put { name, value, body })
}

impl Store {
    pub fn open(disk: Arc<dyn Disk>) -> io::Result<Self> {
        let options = Options {
            reserve_bytes: RESERVE_BYTES.min(disk.capacity().map_or(u64::MAX, |it| it / 64)),
            ..Options::default()
        };
        Buffer::open(disk, options)
            .map(Self)
            .map_err(io::Error::other)
    }

    /// `None` before the first save.
    pub fn source(&self) -> io::Result<Option<Source>> {
        self.0.note(SOURCE_NOTE).as_deref().map(decode).transpose()
    }

    pub fn watches(&self) -> io::Result<Vec<Watch>> {
        let notes = self.0.notes(WATCH_NOTES).into_iter();
        notes.map(|(_, value)| decode(&value)).collect()
    }

    /// Saves all or nothing. A watch without generations needs no note.
    pub fn save<'a>(
        &self,
        source: &Source,
        watches: impl Iterator<Item = (&'a str, Option<&'a Watch>)>,
    ) -> io::Result<()> {
        let mut changes = vec![put(SOURCE_NOTE.to_vec(), source)?];
        for (path, watch) in watches {
            let name = [WATCH_NOTES, path.as_bytes()].concat();
            changes.push(match watch.filter(|it| !it.generations.is_empty()) {
                Some(watch) => put(name, watch)?,
                None => Change::Delete(name),
            });
        }
        self.0.restore()?;
        self.0.commit(changes)
    }

    /// Lets another process have the folder.
    pub fn close(&self) {
        self.0.close();
    }
}
