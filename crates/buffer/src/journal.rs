//! How far each stream is delivered, the notes, receipts and positions: a checkpoint and later edits.
//!
//! Every entry is written twice. A damaged one would otherwise deliver good records again.

use std::collections::BTreeMap;
use std::io;

use serde::{Deserialize, Serialize};

use crate::disk::{Disk, Draft, File};
use crate::entry::{self, Fields, Tail};
use crate::positions::{Position, Positions};
use crate::receipts::Receipts;
use crate::scan::{Found, Scan};
use crate::{BodyId, Span, names};

const EDITS_PER_ENTRY: usize = 1024;

/// A durable change. Those of one commit take effect together.
#[derive(Clone, Debug)]
pub enum Change {
    /// These records are being delivered, so their numbers are never given to others, even if the
    /// disk loses them.
    Claim(Span),
    /// These records, and all before them in their stream, need not be kept.
    Release(Span),
    /// Stores a note, and with it keeps a body.
    Put {
        /// Its name.
        name: Vec<u8>,
        /// Its content.
        value: Vec<u8>,
        /// A body that lasts as long as a note names it.
        body: Option<BodyId>,
    },
    /// Removes the note of this name.
    Delete(Vec<u8>),
}

/// The stored form of a change. Names and order are part of the format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Edit {
    /// A stream, and the numbers up to which it is released and claimed.
    Stream(u64, u64, u64),
    Put(
        #[serde(with = "serde_bytes")] Vec<u8>,
        #[serde(with = "serde_bytes")] Vec<u8>,
        Option<u64>,
    ),
    Delete(#[serde(with = "serde_bytes")] Vec<u8>),
    Receipt(u64, #[serde(with = "serde_bytes")] [u8; 16]),
    Forget(u64),
    /// Ends a checkpoint: a lower stream that it does not list is wholly delivered.
    Checkpoint(u64),
    /// Its id, start, end and check.
    Position(#[serde(with = "serde_bytes")] [u8; 16], u64, u64, u64),
    ForgetPosition(#[serde(with = "serde_bytes")] [u8; 16]),
}

impl From<Change> for Edit {
    fn from(change: Change) -> Self {
        match change {
            Change::Claim(span) => Self::Stream(span.stream, 0, span.end),
            Change::Release(span) => Self::Stream(span.stream, span.end, span.end),
            Change::Put { name, value, body } => Self::Put(name, value, body.map(|body| body.0)),
            Change::Delete(name) => Self::Delete(name),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Cursor {
    pub released: u64,
    pub claimed: u64,
}

pub(crate) struct Note {
    pub value: Vec<u8>,
    pub body: Option<u64>,
}

/// What the journal adds up to.
#[derive(Default)]
pub(crate) struct Image {
    pub cursors: BTreeMap<u64, Cursor>,
    pub delivered_below: u64,
    pub notes: BTreeMap<Vec<u8>, Note>,
    pub receipts: Receipts,
    pub positions: Positions,
}

impl Image {
    /// Applies one commit, and returns the bodies that it let go of.
    pub fn apply(&mut self, edits: Vec<Edit>) -> Vec<u64> {
        let (mut dropped, mut kept) = (Vec::new(), Vec::new());
        for edit in edits {
            match edit {
                Edit::Stream(stream, released, claimed) => {
                    let cursor = self.cursors.entry(stream).or_default();
                    cursor.released = cursor.released.max(released);
                    cursor.claimed = cursor.claimed.max(claimed);
                }
                Edit::Put(name, value, body) => {
                    kept.extend(body);
                    let old = self.notes.insert(name, Note { value, body });
                    dropped.extend(old.and_then(|note| note.body));
                }
                Edit::Delete(name) => {
                    dropped.extend(self.notes.remove(&name).and_then(|note| note.body));
                }
                Edit::Receipt(id, digest) => self.receipts.insert(id, digest),
                Edit::Forget(id) => self.receipts.remove(id),
                Edit::Position(id, start, end, check) => self.positions.insert(Position {
                    id: u128::from_le_bytes(id),
                    start,
                    end,
                    check,
                }),
                Edit::ForgetPosition(id) => self.positions.remove(u128::from_le_bytes(id)),
                Edit::Checkpoint(next_stream) => self.delivered_below = next_stream,
            }
        }
        dropped.retain(|body| !kept.contains(body));
        dropped
    }

    /// The cursor of a stream, or `None` if all of it is delivered.
    pub fn cursor(&self, stream: u64) -> Option<Cursor> {
        let unlisted = (stream >= self.delivered_below).then(Cursor::default);
        self.cursors.get(&stream).copied().or(unlisted)
    }

    /// The edits that rebuild this image, for the streams that still exist.
    pub fn checkpoint(&mut self, streams: &[u64], next_stream: u64) -> Vec<Edit> {
        let cursor = |stream| self.cursors.get(&stream).copied().unwrap_or_default();
        self.cursors = streams
            .iter()
            .map(|&stream| (stream, cursor(stream)))
            .collect();
        let cursors = self
            .cursors
            .iter()
            .map(|(&id, at)| Edit::Stream(id, at.released, at.claimed));
        let notes = (self.notes.iter())
            .map(|(name, note)| Edit::Put(name.clone(), note.value.clone(), note.body));
        cursors
            .chain(notes)
            .chain(self.receipts.edits())
            .chain(self.positions.edits())
            .chain([Edit::Checkpoint(next_stream)])
            .collect()
    }
}

/// A journal as recovery finds it.
#[derive(Default)]
pub(crate) struct Replay {
    pub image: Image,
    /// Where its last entry begins and ends.
    pub last: std::ops::Range<u64>,
    pub next_number: u64,
    /// Both copies of an entry in the middle are damaged.
    pub has_gap: bool,
}

impl Replay {
    pub fn read(file: &dyn File) -> io::Result<Self> {
        let mut replay = Self::default();
        let mut scan = Scan::new(file, file.size()?);
        while let Some(found) = scan.next()? {
            let Found::Entry(head, payload) = found else {
                continue;
            };
            let mut fields = Fields(&head.meta);
            let (Some(number), Some(start)) = (fields.u64(), fields.u64()) else {
                continue;
            };
            if number >= replay.next_number {
                let Ok(edits) = rmp_serde::from_slice::<Vec<Edit>>(&payload) else {
                    continue;
                };
                replay.has_gap |= number > replay.next_number;
                // A checkpoint with a gap does not list every stream that waits.
                let trusted =
                    |edit: &Edit| !(replay.has_gap && matches!(edit, Edit::Checkpoint(_)));
                let edits = edits.into_iter().filter(trusted).collect();
                replay.image.apply(edits);
                replay.next_number = number.saturating_add(1);
            }
            replay.last = start.min(head.offset)..head.end();
        }
        Ok(replay)
    }
}

pub(crate) struct Journal {
    tail: Tail,
    next_number: u64,
    checkpoint_bytes: u64,
    name_is_synced: bool,
}

fn write_twice(file: &dyn File, start: u64, number: u64, edits: &[Edit]) -> io::Result<u64> {
    let meta = [number.to_le_bytes(), start.to_le_bytes()].concat();
    let payload = rmp_serde::to_vec(edits).map_err(io::Error::other)?;
    let middle = entry::write(file, start, &meta, &payload)?;
    entry::write(file, middle, &meta, &payload)
}

impl Journal {
    pub fn resume(tail: Tail, next_number: u64) -> Self {
        Self {
            tail,
            next_number,
            checkpoint_bytes: 0,
            name_is_synced: true,
        }
    }

    pub fn tail(&self) -> &Tail {
        &self.tail
    }

    pub fn append(&mut self, disk: &dyn Disk, edits: &[Edit]) -> io::Result<()> {
        if !self.name_is_synced {
            disk.sync_names()?;
            self.name_is_synced = true;
        }
        self.tail
            .extend(|file, start| write_twice(file, start, self.next_number, edits))?;
        self.next_number += 1;
        Ok(())
    }

    /// Whether a checkpoint would save enough to be worth its cost.
    pub fn is_overgrown(&self, slack_bytes: u64) -> bool {
        self.tail.synced() > 2 * self.checkpoint_bytes + slack_bytes
    }

    /// Replaces the journal by a checkpoint. After a failure the old one goes on.
    pub fn rewrite(&mut self, disk: &dyn Disk, checkpoint: &[Edit]) -> io::Result<()> {
        let draft = Draft::create(disk)?;
        let file = draft.file.clone();
        let (mut end, mut next_number) = (0, 0);
        for edits in checkpoint.chunks(EDITS_PER_ENTRY) {
            end = write_twice(&*file, end, next_number, edits)?;
            next_number += 1;
        }
        file.sync()?;
        draft.publish(names::JOURNAL)?;
        let tail = Tail::new(file, end);
        *self = Self {
            tail,
            next_number,
            checkpoint_bytes: end,
            name_is_synced: false,
        };
        Ok(())
    }
}
