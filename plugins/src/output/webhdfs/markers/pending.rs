//! A buffer's pending markers. One job per buffer writes all that are due.
//!
//! - A marker is *pending* from before the first batch for its folder is released, in a note that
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

use super::collectors::Progress;
use super::unfinished::UnfinishedData;
use super::{Collectors, Complete};
use crate::output::notes;
use crate::output::webhdfs::ClusterBuffers;

/// Lets the last write of a span go first, so that the usual case has nothing to wait for.
const HEAD_START_MILLIS: i64 = 500;
/// How long a folder that lost data to damage, a drop or `<secondary>` is remembered.
const WITHHELD_SECONDS: i64 = 30 * 86_400;

/// The note of a folder. It is part of the buffer's format.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Pending {
    /// The end of its span, or the arrival of events that it lost if that is later.
    end: i64,
    /// Late events have landed, so a marker that is there is written again.
    renews: bool,
    /// Some of its events will never be in it.
    is_withheld: bool,
}

impl Pending {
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
struct Cache {
    /// The earliest end among the pending markers, unless it has to be looked up.
    earliest_end: Option<Option<i64>>,
    /// Folders that have had a batch since the job last read the notes.
    touched: BTreeSet<String>,
}

/// The pending markers of one buffer. They also wait for the data of the cluster's other buffers.
pub struct Markers {
    complete: Complete,
    schedule: Schedule,
    counters: Arc<OutputCounters>,
    buffer: Arc<Buffer>,
    unfinished: UnfinishedData,
    /// This lock is held from reading a note to changing it, and so across a sync.
    editing: Mutex<()>,
    cache: Mutex<Cache>,
    progress: Progress,
}

impl Markers {
    pub fn new(
        complete: Complete,
        schedule: Schedule,
        buffer: Arc<Buffer>,
        buffers: Arc<ClusterBuffers>,
        counters: Arc<OutputCounters>,
    ) -> Self {
        let (editing, cache, progress) = Default::default();
        Self {
            complete,
            schedule,
            counters,
            buffer,
            unfinished: UnfinishedData::new(buffers),
            editing,
            cache,
            progress,
        }
    }

    /// Reads the notes again, which the output before a reload may have changed.
    pub fn reread(&self) {
        self.cache.lock().earliest_end = None;
    }

    /// Notes that records of `times` are in the file `path`, or with `is_withheld` never will be.
    pub fn note_pending(&self, path: &str, times: Times, is_withheld: bool) -> io::Result<()> {
        let is_plausible = times.slice <= times.last_millis / 1000 + FAR_AHEAD_SECONDS;
        let folder = self.complete.spans.folder(path, times.slice);
        let Some(folder) = folder.filter(|_| is_plausible) else {
            return Ok(());
        };
        let name = note_name(folder);
        let _editing = self.editing.lock();
        self.cache.lock().touched.insert(folder.to_owned());
        let old: Option<Pending> = notes::read(&self.buffer, &name).unwrap_or_default();
        let mut end = old.map_or_else(
            || self.complete.spans.around(times.slice).end,
            |old| old.end,
        );
        if is_withheld && old.is_none_or(|old| !old.is_withheld) {
            // Replayed events may be for a span so old that the loss would be forgotten at once.
            end = end.max(times.last_millis / 1000);
        }
        let pending = Pending {
            end,
            renews: old.is_some_and(|old| old.renews)
                || times.last_millis >= self.schedule.waited_at(end),
            is_withheld: is_withheld || old.is_some_and(|old| old.is_withheld),
        };
        if old == Some(pending) {
            return Ok(());
        }

        self.buffer
            .commit(vec![notes::put(name, &pending, None)?])?;
        if pending.is_withheld {
            tracing::warn!(
                folder,
                "some events for this folder will not reach it, so it gets no marker"
            );
        }
        // This is noted again, since the job may have begun a round during the sync and not seen the note.
        let mut cache = self.cache.lock();
        cache.touched.insert(folder.to_owned());
        cache.earliest_end = None;
        Ok(())
    }

    fn pending_markers(&self) -> Vec<(String, Pending)> {
        notes::all(&self.buffer, MARKER_NOTES)
            .filter_map(|(folder, pending)| Some((String::from_utf8(folder).ok()?, pending)))
            .collect()
    }

    /// When a span that ends at `end` can be judged. Senders that could not reach the collector get
    /// `timekey_wait` to catch up.
    fn ready_at(&self, end: i64, timing: &FlushTiming) -> i64 {
        let caught_up = timing.taking_since_millis + self.schedule.wait.as_millis() as i64;
        self.schedule
            .waited_at(end)
            .saturating_add(HEAD_START_MILLIS)
            .max(caught_up)
    }

    pub fn due(&self, timing: &FlushTiming) -> Option<i64> {
        let mut cache = self.cache.lock();
        let earliest = || {
            self.pending_markers()
                .iter()
                .map(|(_, pending)| pending.due_end())
                .min()
        };
        let pending = *cache.earliest_end.get_or_insert_with(earliest);
        // An output that is being retired stays for its markers, and leaves the progress to its successor.
        let progress = self.publishing(timing).map(|_| self.progress.next_end());
        pending
            .into_iter()
            .chain(progress)
            .min()
            .map(|end| self.ready_at(end, timing))
    }

    fn publishing(&self, timing: &FlushTiming) -> Option<&Collectors> {
        self.complete
            .fleet
            .as_ref()
            .filter(|_| !timing.is_finishing)
    }

    /// Writes the markers that are due, and says what holds up any other.
    pub async fn write_due_markers(
        &self,
        hdfs: &impl Hdfs,
        timing: &FlushTiming,
    ) -> Result<Option<String>, Halt> {
        // The order of these two reads matters: a commit records its pending marker before it
        // clears its unfinished entry.
        self.cache.lock().touched.clear();
        let pending = self.pending_markers();
        let unfinished = self.unfinished.find()?;
        let (spans, now_millis) = (&self.complete.spans, timing.now_millis);
        let is_ready = |end| self.ready_at(end, timing) <= now_millis;
        let mut obstacle = None;
        if let Some(collectors) = self.publishing(timing) {
            let progress = &self.progress;
            obstacle = progress
                .publish(hdfs, collectors, spans, &unfinished, is_ready, now_millis)
                .await?;
        }
        let open_folders = unfinished.iter().filter_map(|(path, _)| spans.parent(path));
        let open_folders: BTreeSet<&str> = open_folders.collect();
        let mut result = Ok(());
        for (folder, pending) in pending.into_iter().filter(|(_, it)| is_ready(it.due_end())) {
            let is_open = open_folders.contains(folder.as_str());
            if let Some(missing) = self.missing(hdfs, pending, is_open, now_millis).await? {
                obstacle
                    .get_or_insert_with(|| format!("the marker in {folder:?} waits for {missing}"));
                continue;
            }
            match self.settle(hdfs, &folder, pending).await {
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
        pending: Pending,
        is_open: bool,
        now_millis: i64,
    ) -> Result<Option<String>, Halt> {
        match &self.complete.fleet {
            _ if pending.is_withheld => Ok(None),
            _ if is_open => Ok(Some("data that is waiting, in doubt or set aside".into())),
            Some(collectors) => {
                self.progress
                    .stragglers(hdfs, collectors, pending.end, now_millis)
                    .await
            }
            None => Ok(None),
        }
    }

    async fn settle(&self, hdfs: &impl Hdfs, folder: &str, pending: Pending) -> Result<(), Halt> {
        let marker = format!("{folder}/{}", self.complete.name);
        if !pending.is_withheld && (pending.renews || hdfs.status(&marker).await?.is_none()) {
            touch(hdfs, &marker).await?;
            self.counters.markers.add(1);
        }
        let _editing = self.editing.lock();
        if !self.cache.lock().touched.contains(folder) {
            self.buffer
                .commit(vec![Change::Delete(note_name(folder))])?;
        }
        self.reread();
        Ok(())
    }
}
