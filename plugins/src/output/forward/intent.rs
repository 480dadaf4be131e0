//! The note that fixes a batch before it is sent. It is part of the buffer's format.
//!
//! | Note | Holds |
//! |---|---|
//! | `work/` and a key | the batch at the head of that tag's queue |
//! | `work/p`, a stream in 32 hex digits and a key | a parked batch, whose entries are a body |

use std::io;

use logchute_buffer::{BodyId, Buffer, Change, Key, Span};
use logchute_core::api::Position;
use serde::{Deserialize, Serialize};

use crate::output::{FileKey, notes};

const PARKED: &str = "p";
/// What stands before the tag's key in a parked one. It has no zero byte, as a key's header must not.
const PARKED_PREFIX_BYTES: usize = PARKED.len() + 32;

/// The stored form. The variant's name is its version.
#[derive(Serialize, Deserialize)]
enum Note {
    Forward1 {
        span: Span,
        id: [u8; 16],
        compression: String,
        server: Option<String>,
    },
    Forward2(Intent),
}

/// A batch, with all that is needed to build the same frame again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Intent {
    pub entries: Entries,
    pub id: [u8; 16],
    pub compression: String,
    pub position: Option<Position>,
    /// The server that may have stored it.
    pub server: Option<String>,
    /// That server had acknowledged a frame without the mark, so waiting for it gains nothing.
    pub is_server_plain: bool,
}

/// Where the entries of a batch are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Entries {
    Queued(Span),
    Parked {
        body: BodyId,
        events: u64,
        bytes: u64,
    },
}

impl From<Note> for Intent {
    fn from(note: Note) -> Self {
        match note {
            Note::Forward2(intent) => intent,
            Note::Forward1 {
                span,
                id,
                compression,
                server,
            } => Self {
                entries: Entries::Queued(span),
                id,
                compression,
                position: None,
                server,
                is_server_plain: false,
            },
        }
    }
}

impl Intent {
    pub fn read(buffer: &Buffer, key: &[u8]) -> io::Result<Option<Self>> {
        Ok(notes::read::<Note>(buffer, &notes::work(key))?.map(Self::from))
    }

    /// The changes that store it.
    pub fn put(&self, key: &[u8]) -> io::Result<Vec<Change>> {
        let (name, note) = (notes::work(key), Note::Forward2(self.clone()));
        Ok(match self.entries {
            Entries::Queued(span) => vec![Change::Claim(span), notes::put(name, &note, None)?],
            Entries::Parked { body, .. } => vec![notes::put(name, &note, Some(body))?],
        })
    }

    /// The changes that remove it and its entries.
    pub fn release(&self, key: &[u8]) -> Vec<Change> {
        match self.entries {
            Entries::Queued(span) => vec![Change::Release(span), forget(key)],
            Entries::Parked { .. } => vec![forget(key)],
        }
    }
}

/// The change that removes the note of `key`.
pub fn forget(key: &[u8]) -> Change {
    Change::Delete(notes::work(key))
}

/// The key under which a batch of `key` is parked.
pub fn parked_key(key: &[u8], position: Position) -> Key {
    let prefix = format!("{PARKED}{:032x}", position.stream);
    [prefix.as_bytes(), key].concat().into()
}

pub fn is_parked(key: &[u8]) -> bool {
    key.starts_with(PARKED.as_bytes())
}

/// The parked batches, with their keys.
pub fn parked(buffer: &Buffer) -> impl Iterator<Item = (Key, Intent)> + use<> {
    let notes = notes::all::<Note>(buffer, &notes::work(PARKED.as_bytes()));
    notes.map(|(rest, note)| ([PARKED.as_bytes(), &rest].concat().into(), note.into()))
}

/// The tag in a key, parked or not.
pub fn tag(key: &[u8]) -> io::Result<String> {
    let prefix_bytes = if is_parked(key) {
        PARKED_PREFIX_BYTES
    } else {
        0
    };
    Ok(FileKey::decode(key.get(prefix_bytes..).unwrap_or_default())?.path)
}
