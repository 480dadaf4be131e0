//! The job that writes a buffer's markers. Each run of it is a *round*.
//!
//! A marker is written only while nothing for its folder is unfinished or known to be lost, in any
//! buffer of the cluster or at any other collector.

mod departure;
mod empty_spans;

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use logchute_buffer::{Buffer, Change};
use logchute_core::api::{OutputCounters, Watermarks};
use logchute_delivery::{FAR_AHEAD_SECONDS, FlushTiming, Schedule};
use logchute_webhdfs::Hdfs;
use logchute_webhdfs::commit::{Halt, Times, touch};
use parking_lot::Mutex;

use super::collectors::Progress;
use super::empty::EmptySpans;
use super::pending::{Pending, PendingMarkers};
use super::sources::Sources;
use super::unfinished::UnfinishedData;
use super::{Collectors, Complete, verify};
use crate::output::webhdfs::{ClusterBuffers, Rules};
use departure::Departure;
use empty_spans::{Step, ancestors};

/// Markers are due this much later than the last write of their span, so that they usually have
/// nothing to wait for.
const HEAD_START_MILLIS: i64 = 500;
/// A round looks at every waiting file and every marker that is held up. The next one waits a
/// millisecond for this many of them, so that rounds take the same small share of a core at any size.
const ENTRIES_PER_PAUSE_MILLI: usize = 10;

/// The markers of one buffer.
pub struct Markers {
    output: String,
    complete: Complete,
    schedule: Schedule,
    counters: Arc<OutputCounters>,
    buffers: Arc<ClusterBuffers>,
    pending: PendingMarkers,
    unfinished: UnfinishedData,
    progress: Progress,
    sources: Sources,
    empty: Option<EmptySpans>,
    step: Mutex<Step>,
    departure: Mutex<Departure>,
    /// Folders that were verified before the progress that covers them was published.
    verified: Mutex<BTreeSet<String>>,
    /// From the start of the last round to the earliest start of the next.
    pause_millis: Mutex<Range<i64>>,
}

impl Markers {
    /// `None` without `<complete>`.
    pub fn new(
        rules: &Rules,
        buffer: &Arc<Buffer>,
        buffers: &Arc<ClusterBuffers>,
        counters: &Arc<OutputCounters>,
    ) -> Option<Self> {
        let complete = rules.complete.clone()?;
        Some(Self {
            empty: EmptySpans::new(&rules.output, buffer, &complete.spans, rules.schedule.wait),
            step: Mutex::default(),
            departure: Mutex::default(),
            complete,
            output: rules.output.clone(),
            schedule: rules.schedule.clone(),
            counters: counters.clone(),
            buffers: buffers.clone(),
            pending: PendingMarkers::new(buffer.clone(), rules.schedule.clone()),
            unfinished: UnfinishedData::default(),
            progress: Progress::default(),
            sources: Sources::new(Arc::default(), &rules.output),
            verified: Mutex::default(),
            pause_millis: Mutex::default(),
        })
    }

    /// Makes each marker wait until the sources of this output have been read past its span.
    pub fn wait_for(&mut self, watermarks: Arc<Watermarks>) {
        self.sources = Sources::new(watermarks, &self.output);
    }

    /// Reads the notes again, which the output before a reload may have changed.
    pub fn reread(&self) {
        self.pending.reread();
        self.empty.iter().for_each(EmptySpans::reread);
    }

    /// The folder that is marked for records of `times` in the file `path`.
    fn folder_of<'a>(&self, path: &'a str, times: Times) -> Option<&'a str> {
        let is_plausible = times.slice <= times.last_millis / 1000 + FAR_AHEAD_SECONDS;
        (self.complete.spans.folder(path, times.slice)).filter(|_| is_plausible)
    }

    /// Notes that records of `times` are in the file `path`, or with `is_withheld` never will be.
    pub fn note_pending(&self, path: &str, times: Times, is_withheld: bool) -> io::Result<()> {
        let Some(folder) = self.folder_of(path, times) else {
            return Ok(());
        };
        self.note_data(folder, times)?;
        let span_end = || self.complete.spans.around(times.slice).end;
        self.pending
            .note(folder, span_end, times.last_millis, is_withheld)
    }

    fn note_data(&self, folder: &str, times: Times) -> io::Result<()> {
        let first = times.first_millis / 1000;
        (self.empty.iter()).try_for_each(|it| it.note_data(folder, times.slice, first))
    }

    /// The change which says that records of `times` will never be in the file `path`. It is to be
    /// asked for and committed within [`Markers::guard`].
    pub fn withholding(&self, path: &str, times: Times) -> io::Result<Option<Change>> {
        let span_end = || self.complete.spans.around(times.slice).end;
        self.folder_of(path, times).map_or(Ok(None), |folder| {
            (self.pending).change(folder, span_end, times.last_millis, true)
        })
    }

    /// Runs `commit`, while nothing else changes the note of the folder of `path`.
    pub fn guard<T>(&self, path: &str, times: Times, commit: impl FnOnce() -> T) -> io::Result<T> {
        let Some(folder) = self.folder_of(path, times) else {
            return Ok(commit());
        };
        self.note_data(folder, times)?;
        Ok(self.pending.edit(folder, commit))
    }

    /// Notes that HDFS has confirmed `bytes` more under the names of `path`.
    pub fn note_appended(&self, path: &str, bytes: u64) {
        if let Some(folder) = self.complete.spans.parent(path) {
            self.pending.note_appended(folder, path, bytes);
        }
    }

    /// When a span that ends at `end` can be judged. Senders that could not reach the collector get
    /// `timekey_wait` to catch up, and Kafka is read up to the end of that wait.
    fn ready_at(&self, end: i64, timing: &FlushTiming) -> i64 {
        let caught_up = timing.taking_since_millis + self.schedule.wait.as_millis() as i64;
        let waited_at = self.schedule.waited_at(end);
        let retry_at = self.sources.retry_at(waited_at, timing.now_millis);
        let earliest = waited_at.saturating_add(HEAD_START_MILLIS).max(caught_up);
        retry_at.map_or(earliest, |it| it.max(earliest))
    }

    pub fn due(&self, timing: &FlushTiming) -> Option<i64> {
        let now_millis = timing.now_millis;
        if let Some((_, is_done)) = *self.departure.lock() {
            return (!is_done).then_some(now_millis);
        }
        if self.publishing(timing).is_some() && self.progress.has_work_now() {
            return Some(now_millis);
        }
        let progress = self
            .publishing(timing)
            .map(|_| self.progress.next_end(now_millis));
        let end = self
            .pending
            .earliest_due_end()
            .into_iter()
            .chain(progress)
            .min();
        let must_announce = self.complete.fleet.is_some() && self.pending.has_unannounced();
        let due = match must_announce {
            true => now_millis,
            false => {
                let with_data = end.map(|end| self.ready_at(end, timing));
                with_data.into_iter().chain(self.empty_due(timing)).min()?
            }
        };
        // A pause that lies ahead is from before the clock was set back. A stop does not wait for one.
        let pause = self.pause_millis.lock().clone();
        let is_last_round =
            timing.is_finishing && self.buffers.all().iter().all(|it| it.usage().keys == 0);
        Some(match pause.contains(&now_millis) && !is_last_round {
            true => due.max(pause.end),
            false => due,
        })
    }

    /// An output that is being retired stays for its markers, and leaves the progress to its
    /// successor.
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
        self.sources.read(timing.now_millis);
        let departure = *self.departure.lock();
        if let Some((stage, _)) = departure {
            return self.depart(hdfs, stage, timing).await.map(|()| None);
        }
        if let Some(collectors) = self.publishing(timing) {
            self.progress.rejoin(hdfs, collectors).await?;
            self.take_over(hdfs, |_| true).await?;
        }
        self.round(hdfs, timing).await
    }

    async fn round(&self, hdfs: &impl Hdfs, timing: &FlushTiming) -> Result<Option<String>, Halt> {
        let (spans, now_millis) = (&self.complete.spans, timing.now_millis);
        let is_ready = |end| self.ready_at(end, timing) <= now_millis;
        let publishing =
            (self.publishing(timing)).filter(|_| is_ready(self.progress.next_end(now_millis)));
        // The order of these two reads matters: a commit records its pending marker before it
        // clears its unfinished entry.
        let due = self.pending.begin_round(is_ready);
        let is_empty_ready = |end| self.empty_ready_at(end, timing) <= now_millis;
        let runs = match &self.empty {
            Some(empty) => empty.begin_round(now_millis / 1000, is_empty_ready)?,
            None => Vec::new(),
        };
        let candidates = runs.iter().flat_map(|run| &run.candidates);
        let maybe_empty: BTreeSet<&str> = candidates.map(|it| it.folder.as_str()).collect();
        let is_wanted = |path: &str| {
            publishing.is_some()
                || spans.parent(path).is_some_and(|it| due.contains(it))
                || (!maybe_empty.is_empty() && ancestors(path).any(|it| maybe_empty.contains(it)))
        };
        let (unfinished, entries) = self.unfinished.find(&self.buffers, is_wanted)?;
        let open: BTreeSet<&str> = unfinished
            .iter()
            .filter_map(|(path, _)| spans.parent(path))
            .collect();
        self.pause(now_millis, entries + due.len());

        // The other collectors must learn of a loss before they learn that its span is finished.
        if publishing.is_some() {
            let closed = due.iter().filter(|folder| !open.contains(folder.as_str()));
            self.verify_once(hdfs, closed.collect(), now_millis).await?;
        }
        self.announce_withheld(hdfs).await?;
        let mut obstacle = None;
        if let Some((collectors, read_millis)) = publishing.zip(self.sources.read_up_to(now_millis))
        {
            let mut reached = spans.around(read_millis / 1000).start;
            while !is_ready(reached) {
                reached = spans.around(reached - 1).start;
            }
            let progress = &self.progress;
            obstacle = progress
                .publish(hdfs, collectors, spans, &unfinished, reached, now_millis)
                .await?;
        }

        let (mut result, mut held_up) = (Ok(()), 0);
        for folder in &due {
            // The note is read only now, since the folder may have lost data during this round.
            let Some(pending) = self.pending.get(folder).filter(|it| is_ready(it.due_end())) else {
                continue;
            };
            let is_open = open.contains(folder.as_str());
            if let Some(awaited) = self.awaited(hdfs, pending, is_open, now_millis).await? {
                obstacle
                    .get_or_insert_with(|| format!("the marker in {folder:?} waits for {awaited}"));
                held_up += 1;
                continue;
            }
            match self.settle(hdfs, folder, pending, now_millis).await {
                Err(Halt::Hdfs(error)) if error.kind.is_cluster_wide() => return Err(error.into()),
                // One folder that refuses its marker must not keep the others from theirs.
                settled => result = result.and(settled),
            }
        }
        self.pause(now_millis, entries + held_up);
        let awaited = self.mark_empty(hdfs, runs, &unfinished, now_millis).await?;
        result.map(|()| obstacle.or(awaited))
    }

    fn pause(&self, now_millis: i64, entries: usize) {
        *self.pause_millis.lock() =
            now_millis..now_millis + (entries / ENTRIES_PER_PAUSE_MILLI) as i64;
    }

    async fn verify_once(
        &self,
        hdfs: &impl Hdfs,
        folders: Vec<&String>,
        now_millis: i64,
    ) -> Result<(), Halt> {
        for folder in folders {
            let is_withheld = self.pending.get(folder).is_none_or(|it| it.is_withheld);
            if is_withheld || self.verified.lock().contains(folder) {
                continue;
            }
            match self.is_whole(hdfs, folder, now_millis).await {
                // The attempt to write this folder's marker will report the error.
                Err(Halt::Hdfs(error)) if !error.kind.is_cluster_wide() => {}
                verified => _ = verified?,
            }
            self.verified.lock().insert(folder.clone());
        }
        Ok(())
    }

    async fn announce_withheld(&self, hdfs: &impl Hdfs) -> Result<(), Halt> {
        while let Some(folder) = self.pending.next_unannounced() {
            if let Some(collectors) = &self.complete.fleet {
                touch(hdfs, &collectors.withheld_path(&folder)).await?;
            }
            self.pending.note_announced(&folder);
        }
        Ok(())
    }

    /// What a folder whose time has come still waits for, in words.
    async fn awaited(
        &self,
        hdfs: &impl Hdfs,
        pending: Pending,
        is_open: bool,
        now_millis: i64,
    ) -> Result<Option<String>, Halt> {
        match &self.complete.fleet {
            _ if pending.is_withheld => Ok(None),
            _ if is_open => Ok(Some(
                "data that is waiting, in doubt or a dead letter".into(),
            )),
            Some(collectors) => {
                self.progress
                    .stragglers(hdfs, collectors, pending.end, now_millis)
                    .await
            }
            None => Ok(None),
        }
    }

    /// Whether `folder` still holds what was written to it. If not, its marker is withheld.
    async fn is_whole(
        &self,
        hdfs: &impl Hdfs,
        folder: &str,
        now_millis: i64,
    ) -> Result<bool, Halt> {
        let appended = self.pending.appended(folder);
        let Some(path) = verify::find_loss(hdfs, folder, &appended).await? else {
            return Ok(true);
        };
        // A batch that has come meanwhile may still be in a hidden file. The next round decides.
        if !self.pending.is_touched(folder) {
            self.pending
                .note(folder, || now_millis / 1000, now_millis, true)?;
            self.counters.losses.note(path);
            tracing::error!(
                output = self.output,
                path,
                "data that HDFS had confirmed is gone: it was moved, replaced or deleted"
            );
        }
        Ok(false)
    }

    /// Who else has lost data of `folder`, in words.
    fn withheld_by(&self, folder: &str) -> Option<String> {
        let withholds =
            |buffer: &Arc<Buffer>| Pending::read(buffer, folder).is_some_and(|it| it.is_withheld);
        match self.buffers.all().iter().any(withholds) {
            true => Some("another buffer of this collector".to_owned()),
            false => self.progress.withheld_by(folder),
        }
    }

    /// Writes the marker of `folder` unless it is withheld, and removes its note.
    async fn settle(
        &self,
        hdfs: &impl Hdfs,
        folder: &str,
        pending: Pending,
        now_millis: i64,
    ) -> Result<(), Halt> {
        let marker = format!("{folder}/{}", self.complete.name);
        if pending.is_withheld {
            if let Some(collectors) = &self.complete.fleet {
                hdfs.delete(&collectors.withheld_path(folder)).await?;
            }
        } else if let Some(lost_by) = self.withheld_by(folder) {
            tracing::warn!(
                folder,
                lost_by,
                "this folder lacks some of its events, so it gets no marker"
            );
        } else if pending.renews || hdfs.status(&marker).await?.is_none() {
            if !self.is_whole(hdfs, folder, now_millis).await? {
                return Ok(());
            }
            touch(hdfs, &marker).await?;
            self.counters.markers.add(1);
        }
        self.verified.lock().remove(folder);
        if let Some(empty) = &self.empty {
            empty.note_settled(folder, pending.end);
        }
        Ok(self.pending.remove(folder)?)
    }
}
