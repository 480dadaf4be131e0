//! Keys in the order of a time, in two groups.

use std::collections::BTreeSet;

use logchute_buffer::Key;

/// Whether a key is in the second group, and its time.
pub type Position = Option<(bool, i64)>;

#[derive(Default)]
pub struct Index([BTreeSet<(i64, Key)>; 2]);

impl Index {
    /// Moves `key` from `position`, which its owner keeps, to `new`.
    pub fn place(&mut self, key: &Key, position: &mut Position, new: Position) {
        if *position == new {
            return;
        }
        if let Some((group, time)) = std::mem::replace(position, new) {
            self.0[usize::from(group)].remove(&(time, key.clone()));
        }
        if let Some((group, time)) = new {
            self.0[usize::from(group)].insert((time, key.clone()));
        }
    }

    /// The earliest key of a group.
    pub fn first(&self, group: bool) -> Option<(i64, &Key)> {
        let (time, key) = self.0[usize::from(group)].first()?;
        Some((*time, key))
    }
}
