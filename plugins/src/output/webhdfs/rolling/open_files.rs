//! Keeps the number of hidden files within `max_open_files`.

use std::collections::{BTreeMap, BTreeSet};

use logchute_buffer::Key;

/// The paths that have a hidden file open.
#[derive(Default)]
pub struct OpenFiles {
    /// Those that stay open: the arrival of their last record, and the number of that use.
    staying: BTreeMap<Key, (i64, u64)>,
    /// The same by that number. Arrivals would not do, since the clock may be set back.
    by_use: BTreeMap<u64, Key>,
    uses: u64,
    /// Those that are beyond the limit.
    closing: BTreeSet<Key>,
}

impl OpenFiles {
    /// Notes that `key` has a file open. Beyond `limit`, returns the one to finish for it.
    pub fn note_open(&mut self, key: &Key, last_millis: i64, limit: usize) -> Option<Key> {
        let is_unchanged = self.staying.get(key).is_some_and(|it| it.0 == last_millis);
        if is_unchanged || self.is_closing(key) {
            return None;
        }
        self.note_closed(key);
        self.uses += 1;
        self.staying.insert(key.clone(), (last_millis, self.uses));
        self.by_use.insert(self.uses, key.clone());
        if self.staying.len() <= limit {
            return None;
        }
        let (_, oldest) = self.by_use.pop_first()?;
        self.staying.remove(&oldest);
        self.closing.insert(oldest.clone());
        Some(oldest)
    }

    pub fn note_closed(&mut self, key: &Key) {
        if let Some((_, number)) = self.staying.remove(key) {
            self.by_use.remove(&number);
        }
        self.closing.remove(key);
    }

    pub fn keys(&self) -> Vec<Key> {
        self.staying.keys().chain(&self.closing).cloned().collect()
    }

    pub fn is_closing(&self, key: &Key) -> bool {
        self.closing.contains(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_file_is_closed_though_the_clock_is_set_back() {
        let [a, b, c, d] = [b"a", b"b", b"c", b"d"].map(|name| Key::from(&name[..]));
        let mut files = OpenFiles::default();
        let uses = [
            (&a, 900),
            (&b, 901),
            (&a, 10),
            (&b, 901),
            (&c, 11),
            (&d, 12),
        ];
        let closed = uses.map(|(key, millis)| files.note_open(key, millis, 2));
        assert_eq!(closed, [None, None, None, None, Some(b), Some(a)]);
    }
}
