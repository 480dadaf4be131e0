//! Positions: for each source that can be read again, the last range of it that is stored.
//!
//! A position is appended with its records, and moves to the journal when that segment is sealed.
//! Both keep the order in which positions were stored, so that the oldest can be forgotten first.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use crate::Buffer;
use crate::journal::Edit;

/// Says where in its source the records of a transaction were read. The buffer only stores it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// The source. A position replaces any with the same id.
    pub id: u128,
    /// Where the range begins.
    pub start: u64,
    /// Where it ends.
    pub end: u64,
    /// A digest by which the source recognises that place.
    pub check: u64,
}

/// Positions by id, with the order in which they were inserted.
#[derive(Default)]
pub(crate) struct Positions {
    by_id: BTreeMap<u128, (u64, Position)>,
    inserted: u64,
}

impl Positions {
    pub fn insert(&mut self, position: Position) {
        self.by_id.insert(position.id, (self.inserted, position));
        self.inserted += 1;
    }

    pub fn remove(&mut self, id: u128) {
        self.by_id.remove(&id);
    }

    fn contains(&self, id: u128) -> bool {
        self.by_id.contains_key(&id)
    }

    fn oldest_first(&self) -> impl Iterator<Item = Position> + use<> {
        let mut all = Vec::from_iter(self.by_id.values().copied());
        all.sort_unstable_by_key(|&(order, _)| order);
        all.into_iter().map(|(_, position)| position)
    }

    /// The edits that store these positions in the journal.
    pub fn edits(&self) -> impl Iterator<Item = Edit> + use<> {
        self.oldest_first()
            .map(|it| Edit::Position(it.id.to_le_bytes(), it.start, it.end, it.check))
    }
}

/// The changes to the positions that the journal does not have yet.
#[derive(Default)]
pub(crate) struct PositionChanges {
    pub added: Positions,
    removed: BTreeSet<u128>,
}

impl Buffer {
    /// Every position, in the order in which they were stored.
    pub fn positions_oldest_first(&self) -> Vec<Position> {
        let changes = &self.writer.lock().positions;
        let journalled = self.image.lock().positions.oldest_first();
        journalled
            .filter(|it| !changes.removed.contains(&it.id) && !changes.added.contains(it.id))
            .chain(changes.added.oldest_first())
            .collect()
    }

    /// Forgets the positions with these ids. A crash may bring them back.
    pub fn forget_positions(&self, ids: &[u128]) {
        let changes = &mut self.writer.lock().positions;
        let image = self.image.lock();
        for &id in ids {
            changes.added.remove(id);
            changes
                .removed
                .extend(image.positions.contains(id).then_some(id));
        }
    }

    /// Moves `changes` to the journal. Recovery reads positions from no sealed segment.
    pub(crate) fn journal_positions(&self, changes: &mut PositionChanges) -> io::Result<()> {
        let removed = changes.removed.iter();
        let edits: Vec<Edit> = removed
            .map(|id| Edit::ForgetPosition(id.to_le_bytes()))
            .chain(changes.added.edits())
            .collect();
        if !edits.is_empty() {
            self.edit(edits)?;
        }
        *changes = PositionChanges::default();
        Ok(())
    }
}
