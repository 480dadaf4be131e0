//! The note of a batch whose transaction may be committed. It is part of the buffer's format.

use std::collections::BTreeSet;
use std::io;

use logchute_buffer::{Buffer, Change, Key, Span};
use logchute_delivery::WORK_NOTES;
use serde::{Deserialize, Serialize};

/// The stored form. The variant's name is its version.
#[derive(Serialize, Deserialize)]
enum Note {
    Kafka1(Intent),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Intent {
    pub span: Span,
    pub transactional_id: String,
    /// That of its key, or the default topic in its place.
    pub topic: String,
    /// What the private group has on the topic's partition 0 if the transaction was committed.
    pub metadata: String,
    /// The digests of the records that the transaction lacks, and that become dead letters.
    pub rejected: BTreeSet<u128>,
}

fn name(key: &[u8]) -> Vec<u8> {
    [WORK_NOTES, key].concat()
}

fn decode(note: &[u8]) -> io::Result<Intent> {
    let Note::Kafka1(intent) = rmp_serde::from_slice(note).map_err(io::Error::other)?;
    Ok(intent)
}

impl Intent {
    pub fn exists(buffer: &Buffer, key: &[u8]) -> bool {
        buffer.note(&name(key)).is_some()
    }

    pub fn read(buffer: &Buffer, key: &[u8]) -> io::Result<Option<Self>> {
        buffer.note(&name(key)).as_deref().map(decode).transpose()
    }

    /// Each key that has one, with the intent if that can be read.
    pub fn all(buffer: &Buffer) -> impl Iterator<Item = (Key, Option<Self>)> {
        let notes = buffer.notes(WORK_NOTES).into_iter();
        notes.map(|(key, note)| (key.into(), decode(&note).ok()))
    }

    pub fn save(&self, buffer: &Buffer, key: &[u8]) -> io::Result<()> {
        let value =
            rmp_serde::to_vec_named(&Note::Kafka1(self.clone())).map_err(io::Error::other)?;
        let (name, body) = (name(key), None);
        buffer.commit(vec![
            Change::Claim(self.span),
            Change::Put { name, value, body },
        ])
    }

    /// The change that removes that of `key`.
    pub fn forget(key: &[u8]) -> Change {
        Change::Delete(name(key))
    }
}
