//! The markers that a buffer owes. One job per buffer pays all that are due.
//!
//! - A marker is *owed* from before the first batch for its folder is released, in a note that
//!   outlives a crash.
//! - It is written only while nothing for its folder is unfinished, in any buffer of the cluster.
//! - The note goes only after the marker is written, and only if no batch has come meanwhile.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use logchute_buffer::{Buffer, Change};
use logchute_core::api::OutputCounters;
use logchute_delivery::{FAR_AHEAD_SECONDS, FlushTiming, MARKER_NOTES, Schedule};
use logchute_webhdfs::Hdfs;
use logchute_webhdfs::commit::{Halt, Times, touch};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::fleet::Progress;
use super::unfinished::Census;
use super::{Complete, Fleet};
use crate::output::notes;
use crate::output::webhdfs::neighbours::Neighbours;

/// Lets the last write of a span go first, so that the usual case has nothing to wait for.
const HEAD_START_MILLIS: i64 = 500;
/// How long a folder that lost data to damage, a drop or `<secondary>` is remembered.
const WITHHELD_SECONDS: i64 = 30 * 86_400;

/// The note of a folder. It is part of the buffer's format.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Owed {
    /// The end of its span, or the arrival of events that it lost if that is later.
    end: i64,
    /// Late events have landed, so a marker that is there is written again.
    renews: bool,
    /// Some of its events will never be in it.
    is_withheld: bool,
}

impl Owed {
    /// The second that must have been waited for before the note is acted on.
    fn due_end(self) -> i64 {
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
struct Book {
    /// The earliest end among the owed markers, unless it has to be looked up.
    earliest_end: Option<Option<i64>>,
    /// Folders that have had a batch since the job last read the notes.
    touched: BTreeSet<String>,
}

/// The markers that one buffer owes. They wait for the data of its neighbours too.
pub struct Markers {
    complete: Complete,
    schedule: Schedule,
    counters: Arc<OutputCounters>,
    buffer: Arc<Buffer>,
    census: Census,
    /// Held from reading a note to changing it. Unlike the book, it is held across a sync.
    editing: Mutex<()>,
    book: Mutex<Book>,
    progress: Progress,
}

impl Markers {
    pub fn new(
        complete: Complete,
        schedule: Schedule,
        buffer: Arc<Buffer>,
        neighbours: Arc<Neighbours>,
        counters: Arc<OutputCounters>,
    ) -> Self {
        let (editing, book, progress) = Default::default();
        Self {
            complete,
            schedule,
            counters,
            buffer,
            census: Census::new(neighbours),
            editing,
            book,
            progress,
        }
    }

    /// Goes by the notes again, which the output before a reload may have changed.
    pub fn reread(&self) {
        self.book.lock().earliest_end = None;
    }

    /// Notes that records of `times` are in the file `path`, or with `is_withheld` never will be.
    pub fn owe(&self, path: &str, times: Times, is_withheld: bool) -> io::Result<()> {
        let is_plausible = times.slice <= times.last_millis / 1000 + FAR_AHEAD_SECONDS;
        let folder = self.complete.spans.folder(path, times.slice);
        let Some(folder) = folder.filter(|_| is_plausible) else {
            return Ok(());
        };
        let name = note_name(folder);
        let _editing = self.editing.lock();
        self.book.lock().touched.insert(folder.to_owned());
        let old: Option<Owed> = notes::read(&self.buffer, &name).unwrap_or_default();
        let mut end = old.map_or_else(
            || self.complete.spans.around(times.slice).end,
            |old| old.end,
        );
        if is_withheld && old.is_none_or(|old| !old.is_withheld) {
            // Replayed events may be for a span so old that the loss would be forgotten at once.
            end = end.max(times.last_millis / 1000);
        }
        let owed = Owed {
            end,
            renews: old.is_some_and(|old| old.renews)
                || times.last_millis >= self.schedule.waited_at(end),
            is_withheld: is_withheld || old.is_some_and(|old| old.is_withheld),
        };
        if old == Some(owed) {
            return Ok(());
        }

        self.buffer.commit(vec![notes::put(name, &owed, None)?])?;
        if owed.is_withheld {
            tracing::warn!(
                folder,
                "some events for this folder will not reach it, so it gets no marker"
            );
        }
        // Again, since the job may have begun a round during the sync and not seen the note.
        let mut book = self.book.lock();
        book.touched.insert(folder.to_owned());
        book.earliest_end = None;
        Ok(())
    }

    fn owed(&self) -> Vec<(String, Owed)> {
        notes::all(&self.buffer, MARKER_NOTES)
            .filter_map(|(folder, owed)| Some((String::from_utf8(folder).ok()?, owed)))
            .collect()
    }

    /// When a span that ends at `end` can be judged. Senders that could not reach the collector get
    /// `timekey_wait` to catch up.
    fn ready_at(&self, end: i64, outlook: &FlushTiming) -> i64 {
        let caught_up = outlook.taking_since_millis + self.schedule.wait.as_millis() as i64;
        self.schedule
            .waited_at(end)
            .saturating_add(HEAD_START_MILLIS)
            .max(caught_up)
    }

    pub fn due(&self, outlook: &FlushTiming) -> Option<i64> {
        let mut book = self.book.lock();
        let earliest = || self.owed().iter().map(|(_, owed)| owed.due_end()).min();
        let owed = *book.earliest_end.get_or_insert_with(earliest);
        // An output that is being retired stays for its markers, and leaves the progress to its successor.
        let progress = self.publishing(outlook).map(|_| self.progress.next_end());
        owed.into_iter()
            .chain(progress)
            .min()
            .map(|end| self.ready_at(end, outlook))
    }

    fn publishing(&self, outlook: &FlushTiming) -> Option<&Fleet> {
        self.complete
            .fleet
            .as_ref()
            .filter(|_| !outlook.is_finishing)
    }

    /// Writes the markers that are due, and says what holds up any other.
    pub async fn pay(
        &self,
        hdfs: &impl Hdfs,
        outlook: &FlushTiming,
    ) -> Result<Option<String>, Halt> {
        // In this order: a batch is owed for before it stops being unfinished.
        self.book.lock().touched.clear();
        let owed = self.owed();
        let unfinished = self.census.take()?;
        let (spans, now_millis) = (&self.complete.spans, outlook.now_millis);
        let is_ready = |end| self.ready_at(end, outlook) <= now_millis;
        let mut obstacle = None;
        if let Some(fleet) = self.publishing(outlook) {
            let progress = &self.progress;
            obstacle = progress
                .publish(hdfs, fleet, spans, &unfinished, is_ready, now_millis)
                .await?;
        }
        let open_folders = unfinished.iter().filter_map(|(path, _)| spans.parent(path));
        let open_folders: BTreeSet<&str> = open_folders.collect();
        let mut result = Ok(());
        for (folder, owed) in owed.into_iter().filter(|(_, it)| is_ready(it.due_end())) {
            let is_open = open_folders.contains(folder.as_str());
            if let Some(missing) = self.missing(hdfs, owed, is_open, now_millis).await? {
                obstacle
                    .get_or_insert_with(|| format!("the marker in {folder:?} waits for {missing}"));
                continue;
            }
            match self.settle(hdfs, &folder, owed).await {
                Err(Halt::Hdfs(error)) if error.kind.is_cluster_wide() => return Err(error.into()),
                // One folder that refuses its marker must not keep the others from theirs.
                settled => result = result.and(settled),
            }
        }
        result.map(|()| obstacle)
    }

    /// What a folder whose time has come still waits for, in words.
    async fn missing(
        &self,
        hdfs: &impl Hdfs,
        owed: Owed,
        is_open: bool,
        now_millis: i64,
    ) -> Result<Option<String>, Halt> {
        match &self.complete.fleet {
            _ if owed.is_withheld => Ok(None),
            _ if is_open => Ok(Some("data that is waiting, in doubt or set aside".into())),
            Some(fleet) => {
                self.progress
                    .stragglers(hdfs, fleet, owed.end, now_millis)
                    .await
            }
            None => Ok(None),
        }
    }

    async fn settle(&self, hdfs: &impl Hdfs, folder: &str, owed: Owed) -> Result<(), Halt> {
        let marker = format!("{folder}/{}", self.complete.name);
        if !owed.is_withheld && (owed.renews || hdfs.status(&marker).await?.is_none()) {
            touch(hdfs, &marker).await?;
            self.counters.markers.add(1);
        }
        let _editing = self.editing.lock();
        if !self.book.lock().touched.contains(folder) {
            self.buffer
                .commit(vec![Change::Delete(note_name(folder))])?;
        }
        self.reread();
        Ok(())
    }
}
