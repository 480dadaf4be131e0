//! What `logchute buffer` shows of a filter's buffer.

use std::collections::BTreeMap;
use std::io;

use logchute_buffer::{Buffer, Key, Records};
use logchute_delivery::{HELD_NOTES, WORK_NOTES};

use super::stored::{self, Batch, Pieces};

/// The tag in `key`, if that is a key of a `concat` filter's buffer.
pub fn tag_in_key(key: &[u8]) -> Option<&str> {
    stored::decode_key(key).map(|(_, tag)| tag)
}

/// By key, the events that have left the queue of a `concat` filter and are not passed on yet.
pub fn held_events(buffer: &Buffer) -> io::Result<BTreeMap<Key, Records>> {
    let mut held = BTreeMap::<Key, Records>::new();
    let mut add = |key: Vec<u8>, entries: &[u8]| {
        let records = held.entry(key.into()).or_default();
        for event in stored::events(entries)? {
            let start = records.data.len();
            stored::push_entry(&mut records.data, event);
            records.lengths.push((records.data.len() - start) as u32);
        }
        io::Result::Ok(())
    };
    for (key, note) in buffer.notes(WORK_NOTES) {
        if tag_in_key(&key).is_some() {
            add(key, &stored::decode::<Batch>(&note)?.entries()?)?;
        }
    }
    for (_, note) in buffer.notes(HELD_NOTES) {
        let pieces: Pieces = stored::decode(&note)?;
        add(pieces.key, &pieces.entries)?;
    }
    Ok(held)
}
