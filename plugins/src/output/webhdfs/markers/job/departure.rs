//! The markers of a collector that `logchute drain` retires, and of one that comes back.
//!
//! It says that it has left only when it holds no data, the others know of its losses, and its
//! folders have been verified.

use std::collections::BTreeSet;

use logchute_core::plural::counted;
use logchute_delivery::{DrainStage, FlushTiming};
use logchute_webhdfs::Hdfs;
use logchute_webhdfs::commit::Halt;

use super::Markers;
use crate::output::webhdfs::markers::Collectors;
use crate::output::webhdfs::markers::handover::Handover;

/// The stage of a drain, and whether its work is done.
pub(super) type Departure = Option<(DrainStage, bool)>;

impl Markers {
    pub fn enter(&self, stage: DrainStage) {
        let has_work = match stage {
            DrainStage::Emptying => false,
            DrainStage::Marking => true,
            DrainStage::Leaving => self.complete.fleet.is_some(),
        };
        *self.departure.lock() = Some((stage, !has_work));
    }

    /// The markers that a drain has not been able to write, in words.
    pub fn remark(&self) -> Option<String> {
        let folders = self.pending.unwritten();
        let (count, first) = (counted(folders.len() as u64, "folder"), folders.first()?);
        Some(format!(
            "no marker yet in {count}, such as {first}; the next start or drain writes those that \
             are due by then"
        ))
    }

    /// Does the work of `stage`. It does not wait for markers that are held up.
    pub(super) async fn depart(
        &self,
        hdfs: &impl Hdfs,
        stage: DrainStage,
        timing: &FlushTiming,
    ) -> Result<(), Halt> {
        // No sender can catch up any more.
        let timing = &FlushTiming {
            taking_since_millis: 0,
            is_finishing: true,
            ..*timing
        };
        match (stage, &self.complete.fleet) {
            (DrainStage::Emptying, _) => return Ok(()),
            (DrainStage::Leaving, Some(collectors)) => self.leave(hdfs, collectors, timing).await?,
            (DrainStage::Marking, Some(_)) => self.verify_all(hdfs, timing.now_millis).await?,
            (_, None) => {}
        }
        let obstacle = self.round(hdfs, timing).await?;
        let has_more = obstacle.is_none() && self.empty_due(timing).is_some();
        if let Some((present, is_done)) = &mut *self.departure.lock()
            && *present == stage
        {
            *is_done = !has_more;
        }
        Ok(())
    }

    /// Looks for losses, which the round then announces. Every buffer has thus done so before one
    /// of them says that the collector has left.
    async fn verify_all(&self, hdfs: &impl Hdfs, now_millis: i64) -> Result<(), Halt> {
        self.pending.begin_round(|_| false);
        let folders = self.pending.unwritten();
        let (unfinished, _) = self.unfinished.find(&self.buffers, |_| true)?;
        let parent = |(path, _): &(String, i64)| Some(self.complete.spans.parent(path)?.to_owned());
        let open: BTreeSet<String> = unfinished.iter().filter_map(parent).collect();
        for folder in folders.iter().filter(|it| !open.contains(*it)) {
            self.is_whole(hdfs, folder, now_millis).await?;
        }
        Ok(())
    }

    async fn leave(
        &self,
        hdfs: &impl Hdfs,
        collectors: &Collectors,
        timing: &FlushTiming,
    ) -> Result<(), Halt> {
        let now_millis = timing.now_millis;
        for folder in self.pending.begin_round(|_| true) {
            if let Some(pending) = self.pending.get(&folder).filter(|it| !it.is_withheld) {
                Handover::write(hdfs, collectors, &folder, pending).await?;
                self.pending.remove(&folder)?;
            }
        }
        collectors.say_drained(hdfs).await?;
        // Of collectors that leave at the same time, the last to list sees that all have left.
        self.progress.list(hdfs, collectors, now_millis).await?;
        let is_due = |end| {
            self.ready_at(end, timing) <= now_millis && self.progress.are_past(collectors, end)
        };
        self.take_over(hdfs, is_due).await
    }

    /// Notes those of the markers that drained collectors have left whose span's end is wanted.
    pub(super) async fn take_over(
        &self,
        hdfs: &impl Hdfs,
        is_wanted: impl Fn(i64) -> bool,
    ) -> Result<(), Halt> {
        for handover in self.progress.take_handovers() {
            let end = handover.end;
            if is_wanted(end)
                && let Some((folder, renews)) = handover.read(hdfs).await?
            {
                let arrival_millis = match renews {
                    true => self.schedule.waited_at(end),
                    false => i64::MIN,
                };
                self.pending.note(&folder, || end, arrival_millis, false)?;
                hdfs.delete(&handover.path).await?;
            }
        }
        Ok(())
    }
}
