//! The notes in which sinks keep their state. They are part of the buffer's format.

use std::io;

use logchute_buffer::{BodyId, Buffer, Change};
use logchute_delivery::WORK_NOTES;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The name of the note that holds the unfinished work of `key`.
pub fn work(key: &[u8]) -> Vec<u8> {
    [WORK_NOTES, key].concat()
}

pub fn read<T: DeserializeOwned>(buffer: &Buffer, name: &[u8]) -> io::Result<Option<T>> {
    let decode = |note: Vec<u8>| rmp_serde::from_slice(&note).map_err(io::Error::other);
    buffer.note(name).map(decode).transpose()
}

/// Each readable note whose name begins with `prefix`, with the rest of its name.
pub fn all<T: DeserializeOwned>(
    buffer: &Buffer,
    prefix: &[u8],
) -> impl Iterator<Item = (Vec<u8>, T)> + use<T> {
    let decode = |(name, note): (_, Vec<u8>)| Some((name, rmp_serde::from_slice(&note).ok()?));
    buffer.notes(prefix).into_iter().filter_map(decode)
}

/// The change that stores `value` with its field names. The note keeps `body` on disk.
pub fn put(name: Vec<u8>, value: &impl Serialize, body: Option<BodyId>) -> io::Result<Change> {
    let value = rmp_serde::to_vec_named(value).map_err(io::Error::other)?;
    Ok(Change::Put { name, value, body })
}
