//! Keeps a manifest in the notes of its buffer, until its lines are in the cluster.
//!
//! Whoever releases records only adds an entry, which takes no lock and reads nothing. A checkpoint
//! later turns the entries into lines, and is alone in changing the other notes.
//!
//! | Note, after `manifest/` | Holds |
//! |---|---|
//! | `state` | The manifest's id, folder and next number. Nothing is recorded without it |
//! | `entry/` and a number | An entry, and which records it is about |
//! | `account/` and a stream or a parked batch | What has been counted as stored and still waits |
//! | `lines/` and a number | A body of lines, and the file that they are for |
//! | `requeued/` and a name | A file of dead letters that has its entry, and is about to be removed |
//! | `unfinished` | Nothing. It is there while an upload has a step left |

mod accounts;
mod checkpoint;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use logchute_buffer::{BodyId, Buffer, Change, DeadLetterFile, Span};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use checkpoint::{CheckpointContext, Identity, Lines, Recorder, unsent_lines};

use crate::{Entry, Kind, Tally};

/// Begins the name of each note of an entry that is in no line yet.
pub const ENTRY_NOTES: &[u8] = b"manifest/entry/";
/// Begins the name of each note of lines that are not in the cluster yet.
pub const LINES_NOTES: &[u8] = b"manifest/lines/";
/// An empty note, while an upload is unfinished. Its lines may be in a file that is still hidden.
pub const UNFINISHED_NOTE: &[u8] = b"manifest/unfinished";
const STATE_NOTE: &[u8] = b"manifest/state";
const ACCOUNT_NOTES: &[u8] = b"manifest/account/";
const REQUEUED_NOTES: &[u8] = b"manifest/requeued/";

/// Every note's value, whose name is its version.
#[derive(Serialize, Deserialize)]
enum Stored<T> {
    Manifest1(T),
}

/// The change that stores one of a manifest's notes.
pub fn put(name: Vec<u8>, value: &impl Serialize, body: Option<BodyId>) -> io::Result<Change> {
    let value = rmp_serde::to_vec_named(&Stored::Manifest1(value)).map_err(io::Error::other)?;
    Ok(Change::Put { name, value, body })
}

/// Reads the value of such a note.
pub fn decode<T: DeserializeOwned>(note: &[u8]) -> io::Result<T> {
    let Stored::Manifest1(value) = rmp_serde::from_slice(note).map_err(io::Error::other)?;
    Ok(value)
}

/// The name after the last of those that are `prefix` and a number.
fn next_name(buffer: &Buffer, prefix: &[u8]) -> Vec<u8> {
    // Jobs that commit at the same time see the same last note, and must not take the same name.
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let last = buffer.last_note_name(prefix);
    if let Some(number) = last.and_then(|it| it.try_into().ok()) {
        NEXT.fetch_max(u64::from_be_bytes(number) + 1, Ordering::Relaxed);
    }
    [prefix, &NEXT.fetch_add(1, Ordering::Relaxed).to_be_bytes()].concat()
}

/// The records that an entry is about.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Source {
    /// None that wait.
    Nothing,
    /// These, which leave their queue.
    Queue(Span),
    /// The same, but they go on waiting as the parked batch of this key. That gives no line.
    Parking(Span, #[serde(with = "serde_bytes")] Vec<u8>),
    /// The parked batch of this key, whose counts replace the entry's if they are known.
    Parked(#[serde(with = "serde_bytes")] Vec<u8>),
}

/// Whether `buffer` has a manifest, so that each release needs an entry.
pub fn is_on(buffer: &Buffer) -> bool {
    buffer.last_note_name(STATE_NOTE).is_some()
}

/// Whether all that has happened in `buffer` can be read in the cluster.
pub fn is_written(buffer: &Buffer) -> bool {
    let has = |prefix| buffer.last_note_name(prefix).is_some();
    !(has(LINES_NOTES) || has(UNFINISHED_NOTE) || (has(ENTRY_NOTES) && is_on(buffer)))
}

/// The change that adds an entry.
pub fn entry(buffer: &Buffer, source: Source, entry: Entry) -> io::Result<Change> {
    put(next_name(buffer, ENTRY_NOTES), &(source, entry), None)
}

/// The change to commit with the release of `span` to anywhere but a file, if one is needed.
pub fn exit(
    buffer: &Arc<Buffer>,
    span: Span,
    kind: Kind,
    now_millis: i64,
) -> io::Result<Option<Change>> {
    if !is_on(buffer) {
        return Ok(None);
    }
    let left = Entry::new(kind, now_millis, Tally::of(buffer, span)?);
    entry(buffer, Source::Queue(span), left).map(Some)
}

/// Records once that `letters` are in a queue again, and then has `remove` remove their file.
pub fn requeue(
    buffer: &Buffer,
    letters: &DeadLetterFile,
    now_millis: i64,
    remove: impl FnOnce() -> io::Result<()>,
) -> io::Result<()> {
    if !is_on(buffer) {
        return remove();
    }
    let name = [REQUEUED_NOTES, letters.name.as_bytes()].concat();
    if buffer.note(&name).is_none() {
        let mut tally = Tally::default();
        buffer.read_dead_letters_with_origins(letters, |_, _, records, origins| {
            tally.add_block(records.lengths.len(), &origins);
            Ok(())
        })?;
        let requeued = Entry::new(Kind::Requeue, now_millis, tally);
        let requeued = entry(buffer, Source::Nothing, requeued)?;
        buffer.commit(vec![requeued, put(name.clone(), &(), None)?])?;
    }
    remove()?;
    buffer.commit(vec![Change::Delete(name)])
}
