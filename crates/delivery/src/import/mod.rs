//! Imports records from a file into a buffer exactly once, also across a crash.
//!
//! The records are stored together with a receipt for their source. Receipts expire, so a note
//! then replaces it, and lasts until the source is removed.

pub mod fluentd;

use std::collections::HashMap;
use std::io;

use logchute_buffer::{
    Buffer, Change, DeadLetterFile, Key, Origins, Receipt, Records, Transaction,
};
use logchute_core::api::Count;

use crate::clock::now_millis;
use crate::writer::BufferWriter;

const NOTES: &[u8] = b"taken/";

/// Names a source of records. No other source, earlier or later, has the same name.
pub struct Source {
    note: Vec<u8>,
    receipt: Receipt,
}

impl Source {
    pub fn named(name: &str) -> Self {
        let digest = xxhash_rust::xxh3::xxh3_128(name.as_bytes());
        Self {
            note: [NOTES, name.as_bytes()].concat(),
            receipt: Receipt {
                connection: digest as u64,
                fingerprint: digest.to_le_bytes(),
                moved_from: None,
            },
        }
    }

    fn has_receipt(&self, buffer: &Buffer) -> bool {
        buffer.receipt(self.receipt.connection) == Some(self.receipt.fingerprint)
    }

    pub fn is_imported(&self, buffer: &Buffer) -> bool {
        buffer.note(&self.note).is_some() || self.has_receipt(buffer)
    }

    /// Stores what `fill` gives and adds it to `count`, unless that has been done before.
    pub fn import(
        &self,
        writer: &BufferWriter,
        count: &Count,
        fill: impl FnOnce(&mut Transaction) -> io::Result<()>,
    ) -> io::Result<()> {
        let (buffer, _lock) = (writer.buffer(), writer.lock_for_import()?);
        if buffer.note(&self.note).is_some() {
            return Ok(());
        }
        if !self.has_receipt(buffer) {
            let mut transaction = buffer.transaction();
            fill(&mut transaction)?;
            let mut sealed = transaction.seal(now_millis())?;
            sealed.receipt = Some(self.receipt);
            buffer.append(std::slice::from_ref(&sealed))?;
            count.add(sealed.records());
            writer.announce_keys(sealed.keys());
        }
        buffer.commit(vec![Change::Put {
            name: self.note.clone(),
            value: Vec::new(),
            body: None,
        }])?;
        buffer.forget_receipts(&[self.receipt.connection]);
        Ok(())
    }

    /// To be called once the source is durably gone.
    pub fn forget(&self, buffer: &Buffer) -> io::Result<()> {
        buffer.commit(vec![Change::Delete(self.note.clone())])
    }
}

/// Whose queue dead letters go into.
#[derive(Clone, Copy)]
pub enum Queue {
    /// That of an output, which stores them anew.
    Primary,
    /// That of their `<secondary>`. The manifest has told of that when they left.
    Secondary,
}

/// Moves dead letters of the buffer `from` into the queue of `to`. `rekey` gives their new key and
/// slice from their old key, the least slice of their block, and their stored origin.
pub fn dead_letters(
    (from, letters): (&Buffer, &DeadLetterFile),
    (to, count): (&BufferWriter, &Count),
    queue: Queue,
    mut rekey: impl FnMut(&[u8], i64, &[u8]) -> (Key, i64),
) -> io::Result<()> {
    let id = u128::from_be_bytes(from.id());
    let source = Source::named(&format!("{id:032x}/{}", letters.name));
    let mut damaged_bytes = 0;
    source.import(to, count, |transaction| {
        let copy = |key: &[u8], block_slice, records: Records, origins: Origins| {
            let mut lanes = HashMap::new();
            for (record, origin) in records.iter().zip(origins.iter()) {
                let (lane, slice) = match lanes.get(origin) {
                    Some(&known) => known,
                    None => {
                        let (key, slice) = rekey(key, block_slice, origin);
                        *lanes
                            .entry(origin)
                            .or_insert((transaction.lane(&key)?, slice))
                    }
                };
                transaction.set_origin(lane, origin);
                transaction.push(lane, slice, |out| out.extend(record))?;
            }
            Ok(())
        };
        damaged_bytes = from.read_dead_letters_with_origins(letters, copy)?;
        Ok(())
    })?;
    let remove = || from.remove_dead_letters(letters, damaged_bytes);
    match queue {
        Queue::Secondary => remove()?,
        Queue::Primary => logchute_manifest::record::requeue(from, letters, now_millis(), remove)?,
    }
    source.forget(to.buffer())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use logchute_buffer::Options;
    use logchute_buffer::disk::MemoryDisk;

    use super::*;

    fn fill(transaction: &mut Transaction) -> io::Result<()> {
        let lane = transaction.lane(&Key::from(&b"key"[..]))?;
        transaction.push(lane, 0, |out| out.extend(b"record"))
    }

    #[test]
    fn a_source_is_imported_once_though_the_process_died_before_its_note() {
        let (disk, source) = (Arc::new(MemoryDisk::default()), Source::named("chunk"));
        let first = Buffer::open(disk.clone(), Options::default()).unwrap();
        let mut transaction = first.transaction();
        fill(&mut transaction).unwrap();
        let mut sealed = transaction.seal(0).unwrap();
        sealed.receipt = Some(source.receipt);
        first.append(&[sealed]).unwrap();

        for _ in ["by its receipt", "by its note"] {
            let buffer = Buffer::open(disk.clone(), Options::default()).unwrap();
            let (writer, count) = (BufferWriter::open(buffer).unwrap(), Count::default());
            assert!(source.is_imported(writer.buffer()));
            source.import(&writer, &count, fill).unwrap();
            assert_eq!((count.get(), writer.buffer().usage().records), (0, 1));
            writer.close_if_unused();
        }
    }
}
