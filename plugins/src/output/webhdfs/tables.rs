//! What is remembered about paths with no work under way: changed names, and file numbers.
//!
//! - A path whose name is plain and that has no number needs no entry.
//! - Each of the two tables is capped, and evicts the path whose slices end first.
//! - A retired name is never given out again: evicting a name raises a watermark in the same
//!   commit, and an unlisted path with a slice below it starts under a fresh name.
//! - An evicted number is found again by listing the folder.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use logchute_buffer::{Buffer, Change};
use logchute_webhdfs::commit::{Lasting, Name};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::output::{FileKey, FileKind, notes};

const NAMES: &[u8] = b"name/";
const INDEXES: &[u8] = b"index/";
const EVICTED: &[u8] = b"evicted";

/// How many paths each table holds. Notes are kept in memory, so this bounds them to a few MiB.
pub const CAPACITY: usize = 20_000;

#[derive(Serialize, Deserialize)]
struct Listed {
    lasting: Lasting,
    /// No slice from this second on resolves to the path.
    until: i64,
}

/// The names of a table's notes, in the order in which they are evicted.
type Order = BTreeSet<(i64, Vec<u8>)>;

/// The two tables of one buffer.
pub struct Tables {
    buffer: Arc<Buffer>,
    capacity: usize,
    /// Of numbers and of names, each read at its first change. The lock is held from choosing what
    /// to evict until that is durable.
    orders: Mutex<[Option<Order>; 2]>,
}

fn prefix(file: &FileKey) -> &'static [u8] {
    match file.kind {
        FileKind::Append => NAMES,
        FileKind::Batch | FileKind::Rolled => INDEXES,
    }
}

fn note_name(file: &FileKey) -> Vec<u8> {
    [prefix(file), file.path.as_bytes()].concat()
}

/// The entry that `buffer` has for a path.
pub fn listed(buffer: &Buffer, file: &FileKey) -> io::Result<Option<Lasting>> {
    let listed: Option<Listed> = notes::read(buffer, &note_name(file))?;
    Ok(listed.map(|listed| listed.lasting))
}

impl Tables {
    pub fn new(buffer: Arc<Buffer>, capacity: usize) -> Self {
        Self {
            buffer,
            capacity,
            orders: Mutex::default(),
        }
    }

    /// Where a path goes on whose earliest waiting slice is `slice`. `token` makes a fresh name.
    pub fn lasting(&self, file: &FileKey, slice: i64, token: u64) -> io::Result<Lasting> {
        if let Some(lasting) = listed(&self.buffer, file)? {
            return Ok(lasting);
        }
        let was_evicted = self.watermark()?.is_some_and(|until| slice < until);
        let name = match was_evicted && file.kind == FileKind::Append {
            true => Name::fresh(file.path.clone(), token),
            false => Name::plain(file.path.clone()),
        };
        Ok(Lasting {
            name,
            next_index: None,
        })
    }

    /// Commits `changes`, and lists `lasting` for the path unless that says nothing new.
    pub fn commit(
        &self,
        file: &FileKey,
        lasting: &Lasting,
        until: i64,
        mut changes: Vec<Change>,
    ) -> io::Result<()> {
        let note = note_name(file);
        let old: Option<Listed> = notes::read(&self.buffer, &note)?;
        let is_known = match &old {
            Some(old) => old.lasting == *lasting,
            None => lasting.name.is_plain() && lasting.next_index.is_none(),
        };
        if is_known {
            return self.buffer.commit(changes);
        }
        let is_name = file.kind == FileKind::Append;
        let mut orders = self.orders.lock();
        let slot = &mut orders[usize::from(is_name)];
        // Left empty after a failure, so that it is read from the notes again.
        let mut order = slot.take().unwrap_or_else(|| self.order(prefix(file)));
        let until = old.map_or(until, |old| old.until);
        order.remove(&(until, note.clone()));
        if order.len() >= self.capacity
            && let Some((until, evicted)) = order.pop_first()
        {
            changes.push(Change::Delete(evicted));
            if is_name && self.watermark()? < Some(until) {
                changes.push(notes::put(EVICTED.to_vec(), &until, None)?);
            }
        }
        order.insert((until, note.clone()));
        let lasting = lasting.clone();
        changes.push(notes::put(note, &Listed { lasting, until }, None)?);
        self.buffer.commit(changes)?;
        *slot = Some(order);
        Ok(())
    }

    fn watermark(&self) -> io::Result<Option<i64>> {
        notes::read(&self.buffer, EVICTED)
    }

    fn order(&self, prefix: &[u8]) -> Order {
        notes::all::<Listed>(&self.buffer, prefix)
            .map(|(path, listed)| (listed.until, [prefix, &path].concat()))
            .collect()
    }
}
