//! Receipts: the digests of stored frames, by which their owner recognises a re-send.
//!
//! A receipt is appended with its frame, and moves to the journal when that segment is sealed.
//! Both keep the order in which receipts were stored, so that the oldest can be forgotten first.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use crate::Buffer;
use crate::journal::Edit;

/// Identifies the frame that a transaction holds, so that a re-send can be recognised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt {
    /// The receipt's id, which its owner derives from the connection. It replaces any receipt
    /// with the same id.
    pub connection: u64,
    /// A digest of the frame.
    pub fingerprint: [u8; 16],
    /// The id of a receipt that is forgotten as this one is stored.
    pub moved_from: Option<u64>,
}

/// Digests by id, with the order in which they were inserted.
#[derive(Default)]
pub(crate) struct Receipts {
    by_id: BTreeMap<u64, (u64, [u8; 16])>,
    inserted: u64,
}

impl Receipts {
    pub fn insert(&mut self, id: u64, digest: [u8; 16]) {
        self.by_id.insert(id, (self.inserted, digest));
        self.inserted += 1;
    }

    pub fn remove(&mut self, id: u64) {
        self.by_id.remove(&id);
    }

    fn get(&self, id: u64) -> Option<[u8; 16]> {
        self.by_id.get(&id).map(|&(_, digest)| digest)
    }

    fn oldest_first(&self) -> impl Iterator<Item = (u64, [u8; 16])> + use<> {
        let mut all = Vec::from_iter(self.by_id.iter().map(|(&id, &entry)| (id, entry)));
        all.sort_unstable_by_key(|&(_, (order, _))| order);
        all.into_iter().map(|(id, (_, digest))| (id, digest))
    }

    /// The edits that store these receipts in the journal.
    pub fn edits(&self) -> impl Iterator<Item = Edit> + use<> {
        self.oldest_first()
            .map(|(id, digest)| Edit::Receipt(id, digest))
    }
}

/// The changes to the receipts that the journal does not have yet.
#[derive(Default)]
pub(crate) struct ReceiptChanges {
    added: Receipts,
    /// The journal's receipts with these ids are forgotten or replaced.
    removed: BTreeSet<u64>,
}

impl ReceiptChanges {
    pub fn add(&mut self, receipt: Receipt) {
        if let Some(id) = receipt.moved_from {
            self.remove(id);
        }
        self.added.insert(receipt.connection, receipt.fingerprint);
    }

    fn remove(&mut self, id: u64) {
        self.added.remove(id);
        self.removed.insert(id);
    }

    fn hides(&self, id: u64) -> bool {
        self.removed.contains(&id) || self.added.get(id).is_some()
    }
}

impl Buffer {
    /// The digest in the receipt with this id.
    pub fn receipt(&self, id: u64) -> Option<[u8; 16]> {
        let changes = &self.writer.lock().receipts;
        match changes.hides(id) {
            true => changes.added.get(id),
            false => self.image.lock().receipts.get(id),
        }
    }

    /// The id and digest of every receipt, in the order in which they were stored.
    pub fn receipts_oldest_first(&self) -> Vec<(u64, [u8; 16])> {
        let changes = &self.writer.lock().receipts;
        let journalled = self.image.lock().receipts.oldest_first();
        journalled
            .filter(|&(id, _)| !changes.hides(id))
            .chain(changes.added.oldest_first())
            .collect()
    }

    /// The digest of every receipt, by its id.
    pub fn receipts(&self) -> BTreeMap<u64, [u8; 16]> {
        self.receipts_oldest_first().into_iter().collect()
    }

    /// Forgets the receipts with these ids. A crash may bring them back.
    pub fn forget_receipts(&self, ids: &[u64]) {
        let changes = &mut self.writer.lock().receipts;
        ids.iter().for_each(|&id| changes.remove(id));
    }

    /// Moves `changes` to the journal. Recovery reads receipts from no sealed segment.
    pub(crate) fn journal_receipts(&self, changes: &mut ReceiptChanges) -> io::Result<()> {
        let image = self.image.lock();
        let removed = changes.removed.iter().copied();
        let edits: Vec<Edit> = removed
            .filter(|&id| image.receipts.get(id).is_some())
            .map(Edit::Forget)
            .chain(changes.added.edits())
            .collect();
        drop(image);
        if !edits.is_empty() {
            self.edit(edits)?;
        }
        *changes = ReceiptChanges::default();
        Ok(())
    }
}
