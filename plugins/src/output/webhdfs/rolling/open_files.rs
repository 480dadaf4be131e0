//! Keeps the number of hidden files within `max_open_files`.

use std::collections::{BTreeMap, BTreeSet};

use logchute_buffer::Key;

#[derive(Default)]
pub struct OpenFiles {
    /// The paths that have a hidden file open, with the time of its last record.
    open: BTreeMap<Key, i64>,
    /// Those of them that are beyond `max_open_files`.
    closing: BTreeSet<Key>,
}

impl OpenFiles {
    /// Notes that `key` has a file open. Beyond `limit`, returns the one to finish for it.
    pub fn note_open(&mut self, key: &Key, last_millis: i64, limit: usize) -> Option<Key> {
        self.open.insert(key.clone(), last_millis);
        if self.open.len() - self.closing.len() <= limit {
            return None;
        }
        let staying = self.open.iter().filter(|(key, _)| !self.is_closing(key));
        let oldest = staying.min_by_key(|(_, used)| **used)?.0.clone();
        self.closing.insert(oldest.clone());
        Some(oldest)
    }

    pub fn note_closed(&mut self, key: &Key) {
        self.open.remove(key);
        self.closing.remove(key);
    }

    pub fn is_closing(&self, key: &Key) -> bool {
        self.closing.contains(key)
    }
}
