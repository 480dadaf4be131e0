//! What a source reports: each file's lag, and the gaps.

use std::time::{Duration, SystemTime};

use logchute_core::api::{Gap, TailStatus, TailedFile};

use super::Tailer;
use crate::rules::Now;
use crate::survey::Loss;
use crate::watch::Watch;

/// Each becomes a row and a series, so there must be a limit.
const MAX_LISTED_FILES: usize = 1000;
const MAX_LISTED_GAPS: usize = 100;

fn lag_bytes(watch: &Watch) -> u64 {
    watch.being_read().map(|it| it.lag_bytes()).sum()
}

impl Tailer {
    /// The source at this moment.
    pub fn status(&self) -> TailStatus {
        let is_shown =
            |it: &&Watch| it.activity.error.is_some() || it.being_read().next().is_some();
        let mut watches = Vec::from_iter(
            self.watches
                .iter()
                .filter(is_shown)
                .map(|it| (it, lag_bytes(it))),
        );
        let (tracked, lag_bytes) = (watches.len() as u64, watches.iter().map(|it| it.1).sum());
        watches.sort_by_key(|&(it, lag)| (it.activity.error.is_none(), std::cmp::Reverse(lag)));
        let describe = |&(watch, lag_bytes): &(&Watch, u64)| TailedFile {
            path: watch.path.clone(),
            inode: watch.current().map_or(0, |it| it.id.inode),
            offset: watch.current().map_or(0, |it| it.offset),
            lag_bytes,
            rotated_files: (watch.being_read().count() - usize::from(watch.current().is_some()))
                as u64,
            error: watch.activity.error.clone(),
        };
        TailStatus {
            files: watches
                .iter()
                .take(MAX_LISTED_FILES)
                .map(describe)
                .collect(),
            tracked,
            unreadable: watches.partition_point(|it| it.0.activity.error.is_some()) as u64,
            lag_bytes,
            opened: self.open.opened,
            open: self.open.len() as u64,
            ..self.status.clone()
        }
    }

    pub(super) fn report(&mut self, path: &str, &Loss { bytes, cause }: &Loss, now: Now) {
        let message = match bytes {
            0 => "a gap: anything that was written to a file after the last look at it is lost",
            _ => "a gap: at least these bytes of a file are lost",
        };
        tracing::warn!(path, bytes, cause, "{message}");
        let status = &mut self.status;
        (status.gap_count, status.gap_bytes) = (status.gap_count + 1, status.gap_bytes + bytes);
        status.gaps.truncate(MAX_LISTED_GAPS - 1);
        let gap = Gap {
            time: SystemTime::UNIX_EPOCH + Duration::from_nanos(now.wall.max(0).cast_unsigned()),
            path: path.to_owned(),
            bytes,
            cause,
        };
        status.gaps.insert(0, gap);
    }
}
