//! A buffer's pending markers, as notes and as an index in memory.
//!
//! - A marker is *pending* from before the first batch for its folder is released, in a note that
//!   outlives a crash.
//! - It is *withheld* by the time that the buffer forgets any events that the folder will lack.
//!   For a drop, that is one commit, so a drop that fails withholds nothing.
//! - A note is removed only if no batch has come for its folder since the round began.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use logchute_buffer::{Buffer, Change};
use logchute_delivery::{MARKER_NOTES, Schedule};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::output::notes;

/// How long a folder that lost data is remembered.
const WITHHELD_SECONDS: i64 = 30 * 86_400;

/// The note of a folder. It is part of the buffer's format.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    /// The end of its span, or the arrival of events that it lost if that is later.
    pub end: i64,
    /// Late events have landed, so a marker that is there is written again.
    pub renews: bool,
    /// Some of its events will never be in it.
    pub is_withheld: bool,
}

impl Pending {
    /// The note that `buffer` has for `folder`.
    pub fn read(buffer: &Buffer, folder: &str) -> Option<Self> {
        notes::read(buffer, &note_name(folder)).unwrap_or_default()
    }

    /// The second that must have been waited for before the note is acted on.
    pub fn due_end(self) -> i64 {
        match self.is_withheld {
            true => self.end.saturating_add(WITHHELD_SECONDS),
            false => self.end,
        }
    }
}

fn note_name(folder: &str) -> Vec<u8> {
    [MARKER_NOTES, folder.as_bytes()].concat()
}

#[derive(Default)]
struct Index {
    /// Every note's [`Pending::due_end`] and folder.
    by_due_end: BTreeSet<(i64, String)>,
    /// Folders that have had a batch since the round began.
    touched: BTreeSet<String>,
    /// Withheld folders that the other collectors may not know of.
    unannounced: BTreeSet<String>,
    /// The bytes that this sink has appended to each path in a folder with a note.
    appended: BTreeMap<String, u64>,
}

pub struct PendingMarkers {
    buffer: Arc<Buffer>,
    schedule: Schedule,
    /// This lock is held from reading a note to changing it, and so across a sync.
    editing: Mutex<()>,
    index: Mutex<Index>,
}

impl PendingMarkers {
    pub fn new(buffer: Arc<Buffer>, schedule: Schedule) -> Self {
        let (editing, index) = Default::default();
        let markers = Self {
            buffer,
            schedule,
            editing,
            index,
        };
        markers.reread();
        markers
    }

    /// Reads the notes again, which the output before a reload may have changed.
    pub fn reread(&self) {
        let _editing = self.editing.lock();
        let (mut by_due_end, mut withheld) = (BTreeSet::new(), BTreeSet::new());
        for (folder, pending) in notes::all::<Pending>(&self.buffer, MARKER_NOTES) {
            let folder = String::from_utf8_lossy(&folder).into_owned();
            if pending.is_withheld {
                withheld.insert(folder.clone());
            }
            by_due_end.insert((pending.due_end(), folder));
        }
        let mut index = self.index.lock();
        (index.by_due_end, index.unannounced) = (by_due_end, withheld);
    }

    pub fn get(&self, folder: &str) -> Option<Pending> {
        Pending::read(&self.buffer, folder)
    }

    /// Notes that events which arrived at `arrival_millis` are in `folder`, or with `is_withheld`
    /// never will be. `span_end` is called if the folder has no note yet.
    pub fn note(
        &self,
        folder: &str,
        span_end: impl FnOnce() -> i64,
        arrival_millis: i64,
        is_withheld: bool,
    ) -> io::Result<()> {
        self.edit(folder, || {
            let change = self.change(folder, span_end, arrival_millis, is_withheld)?;
            change.map_or(Ok(()), |put| self.buffer.commit(vec![put]))
        })
    }

    /// What [`PendingMarkers::note`] commits. It holds only within one [`PendingMarkers::edit`].
    pub fn change(
        &self,
        folder: &str,
        span_end: impl FnOnce() -> i64,
        arrival_millis: i64,
        is_withheld: bool,
    ) -> io::Result<Option<Change>> {
        let old = self.get(folder);
        let was_withheld = old.is_some_and(|old| old.is_withheld);
        let mut end = old.map_or_else(span_end, |old| old.end);
        if is_withheld && !was_withheld {
            // Replayed events may be for a span so old that the loss would be forgotten at once.
            end = end.max(arrival_millis / 1000);
        }
        let pending = Pending {
            end,
            renews: old.is_some_and(|old| old.renews)
                || arrival_millis >= self.schedule.waited_at(end),
            is_withheld: is_withheld || was_withheld,
        };
        let put = || notes::put(note_name(folder), &pending, None);
        (old != Some(pending)).then(put).transpose()
    }

    /// Runs `commit`, which may change the note of `folder`, and has the index follow.
    pub fn edit<T>(&self, folder: &str, commit: impl FnOnce() -> T) -> T {
        let _editing = self.editing.lock();
        self.index.lock().touched.insert(folder.to_owned());
        let old = self.get(folder);
        let result = commit();
        let Some(pending) = self.get(folder).filter(|&new| old != Some(new)) else {
            return result;
        };
        let mut index = self.index.lock();
        if let Some(old) = old {
            index.by_due_end.remove(&(old.due_end(), folder.to_owned()));
        }
        index
            .by_due_end
            .insert((pending.due_end(), folder.to_owned()));
        // This is noted again, since a round may have begun during the sync.
        index.touched.insert(folder.to_owned());
        if pending.is_withheld && !old.is_some_and(|old| old.is_withheld) {
            index.unannounced.insert(folder.to_owned());
            tracing::warn!(
                folder,
                "this folder lacks some of its events, so it gets no marker"
            );
        }
        result
    }

    /// Notes that HDFS has confirmed `bytes` more under the names of `path`, which is in `folder`.
    pub fn note_appended(&self, folder: &str, path: &str, bytes: u64) {
        let _editing = self.editing.lock();
        if self.get(folder).is_some_and(|it| !it.is_withheld) {
            *self
                .index
                .lock()
                .appended
                .entry(path.to_owned())
                .or_default() += bytes;
        }
    }

    /// The paths in `folder` that this sink has appended to, with how many bytes.
    pub fn appended(&self, folder: &str) -> Vec<(String, u64)> {
        // `0` follows `/` in ASCII, so this range holds every path below the folder.
        let below = format!("{folder}/")..format!("{folder}0");
        let index = self.index.lock();
        let paths = index.appended.range(below);
        paths.map(|(path, bytes)| (path.clone(), *bytes)).collect()
    }

    /// The folders that are to get a marker, oldest first.
    pub fn unwritten(&self) -> Vec<String> {
        let notes = self.index.lock().by_due_end.clone().into_iter();
        let is_wanted = |folder: &String| self.get(folder).is_some_and(|it| !it.is_withheld);
        notes.map(|(_, folder)| folder).filter(is_wanted).collect()
    }

    pub fn earliest_due_end(&self) -> Option<i64> {
        self.index.lock().by_due_end.first().map(|(end, _)| *end)
    }

    /// Begins a round, and returns the folders whose [`Pending::due_end`] is ready.
    pub fn begin_round(&self, is_ready: impl Fn(i64) -> bool) -> BTreeSet<String> {
        let mut index = self.index.lock();
        index.touched.clear();
        let due = index
            .by_due_end
            .iter()
            .take_while(|(end, _)| is_ready(*end));
        due.map(|(_, folder)| folder.clone()).collect()
    }

    /// Whether `folder` has had a batch since the round began.
    pub fn is_touched(&self, folder: &str) -> bool {
        self.index.lock().touched.contains(folder)
    }

    /// Whether [`Self::next_unannounced`] has one. The scheduler asks, so this waits for no sync.
    pub fn has_unannounced(&self) -> bool {
        !self.index.lock().unannounced.is_empty()
    }

    /// A withheld folder that the other collectors may not know of.
    pub fn next_unannounced(&self) -> Option<String> {
        // The events of a drop are gone a moment before the index has its folder.
        let _editing = self.editing.lock();
        self.index.lock().unannounced.first().cloned()
    }

    pub fn note_announced(&self, folder: &str) {
        self.index.lock().unannounced.remove(folder);
    }

    /// Removes the note of `folder`, unless it has had a batch since the round began.
    pub fn remove(&self, folder: &str) -> io::Result<()> {
        let _editing = self.editing.lock();
        let Some(pending) = self.get(folder).filter(|_| !self.is_touched(folder)) else {
            return Ok(());
        };
        self.buffer
            .commit(vec![Change::Delete(note_name(folder))])?;
        let appended = self.appended(folder);
        let mut index = self.index.lock();
        index
            .by_due_end
            .remove(&(pending.due_end(), folder.to_owned()));
        index.unannounced.remove(folder);
        for (path, _) in appended {
            index.appended.remove(&path);
        }
        Ok(())
    }
}
