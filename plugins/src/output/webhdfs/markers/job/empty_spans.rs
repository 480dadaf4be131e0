//! The part of a round that marks the spans without events.

use std::collections::BTreeSet;
use std::sync::Arc;

use logchute_buffer::Buffer;
use logchute_delivery::FlushTiming;
use logchute_webhdfs::Hdfs;
use logchute_webhdfs::commit::{Halt, touch};

use super::Markers;
use crate::output::webhdfs::markers::empty::{Candidate, Run};
use crate::output::webhdfs::markers::pending::Pending;
use crate::output::webhdfs::markers::unfinished::Unfinished;

/// The last step forward of the wall clock.
#[derive(Clone, Copy, Default)]
pub(super) enum Step {
    #[default]
    None,
    /// The clock has not been read since.
    Unread,
    /// The first reading after it.
    To(i64),
}

/// What a round does about a span that may be empty.
enum Look {
    HadData,
    Marked,
    WaitsFor(String),
}

/// The folders that `path` is in.
pub(super) fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(slash, _)| &path[..slash])
}

impl Markers {
    pub fn clock_stepped(&self, step_millis: i64) {
        *self.step.lock() = match step_millis > 0 {
            true => Step::Unread,
            false => Step::None,
        };
    }

    /// When a span without events can be judged. One that the clock has stepped over is waited for
    /// again, since it has not really passed if the clock is wrong.
    pub(super) fn empty_ready_at(&self, end: i64, timing: &FlushTiming) -> i64 {
        let mut step = self.step.lock();
        if matches!(*step, Step::Unread) {
            *step = Step::To(timing.now_millis);
        }
        let waited_at = match *step {
            Step::To(millis) => millis + self.schedule.wait.as_millis() as i64,
            _ => i64::MIN,
        };
        self.ready_at(end, timing).max(waited_at)
    }

    /// There is always a next span, so an output that is being retired stays only for those that
    /// are due.
    pub(super) fn empty_due(&self, timing: &FlushTiming) -> Option<i64> {
        let (empty, now_millis) = (self.empty.as_ref()?, timing.now_millis);
        if !timing.is_finishing && empty.needs_round(now_millis / 1000) {
            return Some(now_millis);
        }
        let due = self.empty_ready_at(empty.earliest_end()?, timing);
        (!timing.is_finishing || due <= now_millis).then_some(due)
    }

    /// Marks the candidates that are empty, and says what holds up any other.
    pub(super) async fn mark_empty(
        &self,
        hdfs: &impl Hdfs,
        mut runs: Vec<Run>,
        unfinished: &BTreeSet<Unfinished>,
        now_millis: i64,
    ) -> Result<Option<String>, Halt> {
        let Some(empty) = &self.empty else {
            return Ok(None);
        };
        // Data in this output's shape will note its own marker. That of an earlier path, or of
        // another output, may not, so it is waited for.
        let (mut open, mut awaited) = (BTreeSet::new(), BTreeSet::new());
        let candidates = runs.iter().flat_map(|run| &run.candidates);
        let folders: BTreeSet<&str> = candidates.map(|it| it.folder.as_str()).collect();
        let is_inside = |(path, _): &&Unfinished| ancestors(path).any(|it| folders.contains(it));
        for (path, slice) in unfinished.iter().filter(is_inside) {
            match self.complete.spans.folder(path, *slice) {
                Some(folder) => _ = open.insert(folder),
                None => awaited.extend(ancestors(path)),
            }
        }
        let (mut result, mut obstacle) = (Ok(()), None);
        'series: for run in &mut runs {
            for candidate in std::mem::take(&mut run.candidates) {
                let Candidate { folder, span } = &candidate;
                let look = match open.contains(folder.as_str()) || empty.is_settled(run, span) {
                    true => Ok(Look::HadData),
                    false if awaited.contains(folder.as_str()) => {
                        Ok(Look::WaitsFor("data of another path".to_owned()))
                    }
                    false => self.look_at(hdfs, &candidate, now_millis).await,
                };
                match look {
                    Ok(Look::HadData) => run.pass(span, true),
                    Ok(Look::Marked) => run.pass(span, false),
                    Ok(Look::WaitsFor(what)) => {
                        obstacle
                            .get_or_insert(format!("the marker in {folder:?} waits for {what}"));
                        break;
                    }
                    Err(Halt::Hdfs(error)) if error.kind.is_cluster_wide() => {
                        result = Err(error.into());
                        break 'series;
                    }
                    Err(halt) => {
                        result = result.and(Err(halt));
                        break;
                    }
                }
            }
        }
        empty.end_round(runs)?;
        result.map(|()| obstacle)
    }

    /// Marks a folder for which nothing was unfinished when the round began, unless it has had data.
    /// The notes are read only now, since a commit makes one before it clears its unfinished entry.
    async fn look_at(
        &self,
        hdfs: &impl Hdfs,
        Candidate { folder, span }: &Candidate,
        now_millis: i64,
    ) -> Result<Look, Halt> {
        let has_note = |buffer: &Arc<Buffer>| Pending::read(buffer, folder).is_some();
        if self.buffers.all().iter().any(has_note) {
            return Ok(Look::HadData);
        }
        if let Some(collectors) = &self.complete.fleet {
            let stragglers = (self.progress).stragglers(hdfs, collectors, span.end, now_millis);
            if let Some(names) = stragglers.await? {
                return Ok(Look::WaitsFor(names));
            }
            if self.progress.withheld_by(folder).is_some() {
                return Ok(Look::HadData);
            }
        }
        let marker = format!("{folder}/{}", self.complete.name);
        if hdfs.status(&marker).await?.is_none() {
            touch(hdfs, &marker).await?;
            self.counters.markers.add(1);
        }
        Ok(Look::Marked)
    }
}
