//! What is known of a watch and its generations. Fields that are not skipped are the checkpoint.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use logchute_core::api::{Position, StreamId};
use serde::{Deserialize, Serialize};

use crate::content::Content;
use crate::fingerprint::{Fingerprint, Mark};
use crate::fs::{FileId, Stat};
use crate::lines::Charset;
use crate::names;
use crate::records::Flush;
use crate::rules::GroupLimit;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// It was rotated before the watch began. It is not read, and shows which generations are later.
    Earlier,
    /// It is at the watch's path.
    Current,
    /// It has left that path, and is read until it has been quiet for a while.
    Rotated,
    /// All of it is stored.
    Finished,
    /// It has not been found since this wall time. A file system that was away may bring it back.
    Gone(i64),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Generation {
    pub stream: StreamId,
    pub phase: Phase,
    /// Where it was last found, without links.
    pub place: String,
    pub id: FileId,
    pub fingerprint: Fingerprint,
    /// Every output has what is before this.
    pub offset: u64,
    /// The most unpacked bytes that it is known to have.
    pub size: u64,
    pub modified: i64,
    /// It is a copy that ends before the last mark of the original, which was cut.
    #[serde(default)]
    pub is_short_copy: bool,
    #[serde(skip)]
    pub progress: Progress,
}

/// What this process has learnt of a generation.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    /// The chunk that is under way, or that must be read again.
    pub chunk: Option<Position>,
    /// The size that a poll saw. It may be that of new content, if the file was cut in between.
    pub polled_size: u64,
    /// When it was last seen to change. `None` until it has been found.
    pub changed_at: Option<Duration>,
    /// Since that change, a turn with this flush has reached the end.
    pub at_end: Option<Flush>,
    /// That has been logged.
    pub ends_lines_with_cr: bool,
    /// Known once a chunk has been read.
    pub charset: Option<Charset>,
    /// A line that is too long, as far as it has been searched for its end.
    pub long_line: Range<u64>,
    /// No line before this ends the record that begins at the offset.
    pub continued_until: u64,
}

impl Generation {
    pub fn new(phase: Phase, place: &str, stat: Stat, fingerprint: Fingerprint) -> Self {
        Self {
            stream: fastrand::u128(..),
            phase,
            place: place.to_owned(),
            id: stat.id,
            fingerprint,
            offset: 0,
            size: if names::is_packed(place) {
                0
            } else {
                stat.size
            },
            modified: stat.modified,
            is_short_copy: false,
            progress: Progress::default(),
        }
    }

    pub fn is_being_read(&self) -> bool {
        matches!(self.phase, Phase::Current | Phase::Rotated)
    }

    pub fn is_gone(&self) -> bool {
        matches!(self.phase, Phase::Gone(_))
    }

    pub fn lag_bytes(&self) -> u64 {
        (self.size.max(self.progress.polled_size)).saturating_sub(self.offset)
    }

    /// What is known to follow the chunk that is under way.
    pub fn unread_bytes(&self, is_cut: bool) -> u64 {
        let polled = if is_cut { 0 } else { self.progress.polled_size };
        let read = self.progress.chunk.map_or(self.offset, |chunk| chunk.end);
        self.size.max(polled).saturating_sub(read)
    }

    /// Whether `stat` needs no survey. A turn still checks that the file was not cut and filled again.
    pub fn may_have_grown_to(&self, stat: Stat) -> bool {
        stat.id == self.id && stat.size >= self.size && !self.fingerprint.is_empty()
    }

    /// Marks its first lines, if it had too few marks. Those few also fit a file that was cut and
    /// filled again, so what was learnt of a long line under them is forgotten.
    pub fn complete_head(&mut self, content: &mut Content) -> io::Result<()> {
        let before = self.fingerprint.clone();
        self.fingerprint.complete_head(content)?;
        if self.fingerprint != before {
            self.progress.long_line = 0..0;
        }
        Ok(())
    }

    /// Notes that it has been found as the file at `path`, which is not that of its watch.
    pub fn move_to(&mut self, path: &str, stat: Stat, uptime: Duration) {
        let is_packed = names::is_packed(path);
        let has_grown = match is_packed {
            // Only its time hints at lines that were added before it was packed.
            true => !names::is_packed(&self.place) && stat.modified > self.modified,
            false => stat.size > self.offset,
        };
        if self.id != stat.id {
            // A copy may end before the place to which a long line was searched.
            (self.progress.at_end, self.progress.long_line) = (None, 0..0);
        }
        (self.place, self.id) = (path.to_owned(), stat.id);
        let size = if is_packed { self.size } else { stat.size };
        self.observe(Stat { size, ..stat }, uptime);
        self.phase = match self.phase {
            Phase::Earlier => Phase::Earlier,
            Phase::Finished if !has_grown => Phase::Finished,
            _ => Phase::Rotated,
        };
    }

    /// Notes the size and time of its plain file.
    pub fn observe(&mut self, stat: Stat, uptime: Duration) {
        self.progress.polled_size = 0;
        let has_changed = (stat.size, stat.modified) != (self.size, self.modified);
        if has_changed || self.progress.changed_at.is_none() {
            (self.size, self.modified) = (stat.size, stat.modified);
            (self.progress.changed_at, self.progress.at_end) = (Some(uptime), None);
        }
    }

    pub fn is_quiet_for(&self, wait: Duration, uptime: Duration) -> bool {
        (self.progress.changed_at).is_some_and(|at| uptime.saturating_sub(at) >= wait)
    }

    /// Notes a chunk that an output may have.
    pub fn begin(&mut self, chunk: Position) {
        self.fingerprint.add(Mark {
            end: chunk.end,
            digest: chunk.check,
        });
        self.size = self.size.max(chunk.end);
        self.progress.chunk = Some(chunk);
    }

    /// Goes on from the last chunk that an output has, which is ahead of a checkpoint.
    pub fn resume(&mut self, last: Position) {
        if last.end <= self.offset {
            return;
        }
        self.offset = last.start;
        match self.is_short_copy {
            // The mark may be of bytes that the copy lacks.
            true => self.progress.chunk = Some(last),
            false => self.begin(last),
        }
        if self.phase == Phase::Finished {
            self.phase = Phase::Rotated;
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Watch {
    /// As the pattern matched it.
    pub path: Arc<str>,
    /// The same without links, when it last led to a file.
    pub target: String,
    /// Oldest first.
    pub generations: Vec<Generation>,
    /// Where no known generation orders them, rotated files are later if they were written since this.
    pub later_since: i64,
    /// The time of its target when the path last led to it. Any later target is written after that.
    #[serde(default)]
    pub target_modified: Option<i64>,
    #[serde(skip)]
    pub activity: Activity,
}

/// What this process is doing with a watch.
#[derive(Clone, Debug, Default)]
pub struct Activity {
    /// What was at its path at the last look.
    pub seen: Option<Stat>,
    /// When that last changed.
    pub changed_at: Option<Duration>,
    /// Until its first survey: a file created up to this wall time is read from its end.
    pub skips_up_to: Option<i64>,
    /// Its pattern has ceased to match, as a date has passed.
    pub is_past: bool,
    /// It waits for a turn, or has a chunk under way.
    pub is_queued: bool,
    pub is_under_way: bool,
    /// The checkpoint lacks a generation or its first marks, so nothing may be read.
    pub must_save: bool,
    /// Surveys in a row during which names changed.
    pub unsettled_surveys: u32,
    /// The round of its last survey.
    pub round: u64,
    pub doubt: Option<Doubt>,
    /// Another watch whose path has led to the same file as this one's.
    pub link_to: Option<Arc<str>>,
    pub error: Option<String>,
    pub group: Option<GroupLimit>,
    /// When the present period of each limit began, and what has been read in it.
    pub bytes_read: (Duration, u64),
    pub records_read: (Duration, u64),
}

/// An unknown file at the path of a watch, which may turn out to be another watch's.
#[derive(Clone, Copy, Debug)]
pub struct Doubt {
    pub stat: Stat,
    /// The last mark of its first lines.
    pub head: Option<Mark>,
    /// The other watches cannot recognise it yet, so their surveys say nothing about it.
    pub is_being_packed: bool,
    /// The round in which it was first seen with those lines.
    pub round: u64,
    /// When it last changed.
    pub since: Duration,
}

impl Watch {
    pub fn new(path: Arc<str>, later_since: i64) -> Self {
        Self {
            target: path.to_string(),
            path,
            generations: Vec::new(),
            later_since,
            target_modified: None,
            activity: Activity::default(),
        }
    }

    pub fn current(&self) -> Option<&Generation> {
        (self.generations.last()).filter(|it| it.phase == Phase::Current)
    }

    /// The latest finished generation, if a writer that has not reopened its log could add to it.
    pub fn last_finished(&self) -> Option<&Generation> {
        let last = (self.generations.iter()).rfind(|it| it.phase == Phase::Finished);
        last.filter(|it| !names::is_packed(&it.place))
    }

    pub fn generation(&mut self, stream: StreamId) -> Option<&mut Generation> {
        self.generations.iter_mut().find(|it| it.stream == stream)
    }

    pub fn being_read(&self) -> impl Iterator<Item = &Generation> {
        self.generations.iter().filter(|it| it.is_being_read())
    }
}
