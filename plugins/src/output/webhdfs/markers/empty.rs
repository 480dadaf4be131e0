//! `mark_empty`: finds the spans that have passed without events.
//!
//! A *series* is the folders that differ only in their time. A path with a tag or a field at or
//! above its time-named folder has one for each value that has been seen, and any other path has
//! just one. Each series has a cursor, in a note: the first span that has not been looked at.
//!
//! - A series is noted before its first batch is released.
//! - A cursor passes a span only once its folder is marked, or has had data. So a crash repeats a
//!   look, and skips none.
//! - A cursor is never further back than a withheld marker is remembered.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use logchute_buffer::{Buffer, Change};
use logchute_conf::{Invalid, Parameters, Section, parameters};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Spans;
use crate::output::notes;

/// Begins the name of the note of a series; its name follows.
const NOTES: &[u8] = b"series/";
/// A series is named by its folder for this second.
const NAMING_SECOND: i64 = 0;
/// The upper end is below the 30 days for which a folder that lost data is remembered.
const CATCH_UP: Range<Duration> = Duration::from_secs(60)..Duration::from_secs(28 * 86_400 + 1);
/// A round takes about this many spans, so that catching up delays other markers little.
const SPANS_PER_ROUND: usize = 64;

parameters! {
    /// Markers for spans without events.
    pub struct EmptySettings in "<complete>" {
        /// Also makes and marks the folder of a span that had no events.
        mark_empty: bool = "false",
        /// How far back such spans are marked after the collector or HDFS was away; from 1m to 28d.
        empty_catch_up: Duration = "7d",
        /// Where a tag or a field names a folder at or above the time, each value that has been
        /// seen gets empty folders, until its spans have been empty for this long.
        empty_idle_timeout: Duration = "30d",
        /// How many such values get empty folders.
        max_empty_series: NonZeroUsize = "1000",
    }
}

impl EmptySettings {
    /// `None` unless `mark_empty` is on.
    pub(super) fn checked(section: &Section, spans: &Spans) -> Result<Option<Self>, Invalid> {
        let settings = Self::read(section)?;
        if !settings.mark_empty {
            let others = Self::DECLARATION.parameters.iter().skip(1);
            for name in others.map(|it| it.name).filter(|name| section.has(name)) {
                section.warn(name, "no effect without `mark_empty true`");
            }
            return Ok(None);
        }
        if !CATCH_UP.contains(&settings.empty_catch_up) {
            return Err(section.error("empty_catch_up", "expected a time from 1m to 28d"));
        }
        if spans.has_time_between_values() {
            let message = "one folder's name has the time between two tags or fields; \
                           put the time at its start or end, or in a folder of its own";
            return Err(section.error("mark_empty", message));
        }
        Ok(Some(settings))
    }
}

/// The note of a series. It is part of the buffer's format.
#[derive(Serialize, Deserialize)]
enum Note {
    Series1(Cursor),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Cursor {
    /// A second in the first span that has not been looked at.
    next: i64,
    /// `next` before it last jumped. It comes back there if the clock does.
    before_jump: Option<i64>,
    /// The length of the empty spans since the last one with data.
    idle_seconds: i64,
}

impl Cursor {
    fn at(next: i64) -> Self {
        Self {
            next,
            before_jump: None,
            idle_seconds: 0,
        }
    }

    /// Moves a cursor that is out of `reach`, after a long stop or a step of the clock.
    fn jump(&mut self, reach: &Range<i64>, now: i64) {
        let otherwise = if self.next > now { now } else { reach.start };
        let back = self.before_jump.filter(|it| reach.contains(it));
        self.before_jump = Some(self.next);
        self.next = back.unwrap_or(otherwise);
    }
}

struct Series {
    cursor: Cursor,
    /// The span at the cursor.
    span: Range<i64>,
    /// The ends of later spans whose markers have been dealt with, as they had data.
    settled: BTreeSet<i64>,
}

/// A span that is over and waited for, and that may be empty.
#[derive(Debug)]
pub struct Candidate {
    pub folder: String,
    pub span: Range<i64>,
}

/// What one round does with one series.
pub struct Run {
    name: String,
    cursor: Cursor,
    /// Oldest first.
    pub candidates: Vec<Candidate>,
}

impl Run {
    /// Moves the cursor past `span`.
    pub fn pass(&mut self, span: &Range<i64>, had_data: bool) {
        self.cursor.next = span.end;
        self.cursor.idle_seconds = match had_data {
            true => 0,
            false => self.cursor.idle_seconds + (span.end - span.start),
        };
    }
}

#[derive(Default)]
struct Index {
    series: BTreeMap<String, Series>,
    /// The earliest end and the latest start of the spans at the cursors.
    extremes: Option<(i64, i64)>,
    has_warned_of_limit: bool,
    /// The last round skipped spans, which has been warned of.
    is_skipping: bool,
}

impl Index {
    fn find_extremes(&mut self) {
        let spans = self.series.values().map(|it| (it.span.end, it.span.start));
        self.extremes = spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    }
}

/// The series of one buffer.
pub struct EmptySpans {
    output: String,
    buffer: Arc<Buffer>,
    spans: Spans,
    settings: EmptySettings,
    wait_seconds: i64,
    /// The name of the one series of a path that has no other.
    only_series: Option<String>,
    /// This lock is held from reading a series to changing it, and so across a sync.
    editing: Mutex<()>,
    index: Mutex<Index>,
}

fn note_name(series: &str) -> Vec<u8> {
    [NOTES, series.as_bytes()].concat()
}

fn put(series: &str, cursor: Cursor) -> io::Result<Change> {
    notes::put(note_name(series), &Note::Series1(cursor), None)
}

impl EmptySpans {
    /// `None` without `mark_empty`.
    pub fn new(output: &str, buffer: &Arc<Buffer>, spans: &Spans, wait: Duration) -> Option<Self> {
        let empty = Self {
            settings: spans.empty.clone()?,
            output: output.to_owned(),
            buffer: buffer.clone(),
            spans: spans.clone(),
            wait_seconds: wait.as_secs() as i64,
            only_series: spans.only_folder(NAMING_SECOND),
            editing: Mutex::default(),
            index: Mutex::default(),
        };
        empty.reread();
        Some(empty)
    }

    fn series(&self, cursor: Cursor) -> Series {
        Series {
            cursor,
            span: self.spans.around(cursor.next),
            settled: BTreeSet::new(),
        }
    }

    /// Reads the notes again, which the output before a reload may have changed.
    pub fn reread(&self) {
        let _editing = self.editing.lock();
        let read = |(name, Note::Series1(cursor)): (Vec<u8>, Note)| {
            let name = String::from_utf8_lossy(&name).into_owned();
            (name, self.series(cursor))
        };
        let series = notes::all(&self.buffer, NOTES).map(read).collect();
        let mut index = self.index.lock();
        index.series = series;
        index.find_extremes();
    }

    /// Notes that `folder`, which is that of `slice`, has data that arrived at second `arrival`.
    /// A new series begins there and not at `slice`, since the spans between may yet be sent.
    pub fn note_data(&self, folder: &str, slice: i64, arrival: i64) -> io::Result<()> {
        match self.spans.sibling(folder, slice, NAMING_SECOND) {
            Some(name) => self.begin(name, arrival),
            None => Ok(()),
        }
    }

    fn begin(&self, name: String, second: i64) -> io::Result<()> {
        if self.index.lock().series.contains_key(&name) {
            return Ok(());
        }
        let _editing = self.editing.lock();
        let mut index = self.index.lock();
        if index.series.contains_key(&name) {
            return Ok(());
        }
        let is_full = index.series.len() >= self.settings.max_empty_series.get();
        if is_full && self.only_series.is_none() {
            if !std::mem::replace(&mut index.has_warned_of_limit, true) {
                tracing::warn!(
                    output = self.output,
                    folder = self.spans.sibling(&name, NAMING_SECOND, second),
                    "`max_empty_series` is reached, so further tags and values get no empty folders"
                );
            }
            return Ok(());
        }
        drop(index);
        let cursor = Cursor::at(second);
        self.buffer.commit(vec![put(&name, cursor)?])?;
        let series = self.series(cursor);
        let mut index = self.index.lock();
        index.series.insert(name, series);
        index.find_extremes();
        Ok(())
    }

    /// Notes that the marker of `folder`, whose span ends at `end`, has been dealt with.
    pub fn note_settled(&self, folder: &str, end: i64) {
        if let Some(name) = self.spans.sibling(folder, end - 1, NAMING_SECOND)
            && let Some(series) = self.index.lock().series.get_mut(&name)
            && end >= series.span.end
        {
            series.settled.insert(end);
        }
    }

    /// Whether `span` had data whose marker has been dealt with. A job may have moved its folder
    /// away since, so HDFS cannot tell.
    pub fn is_settled(&self, run: &Run, span: &Range<i64>) -> bool {
        let index = self.index.lock();
        let series = index.series.get(&run.name);
        series.is_some_and(|it| it.settled.contains(&span.end))
    }

    /// The seconds within which a cursor may be.
    fn reach(&self, now: i64) -> Range<i64> {
        let catch_up = self.settings.empty_catch_up.as_secs() as i64;
        now - self.wait_seconds - catch_up..now + catch_up
    }

    /// Whether a series must be begun, or brought back from where a wrong clock has left it.
    pub fn needs_round(&self, now: i64) -> bool {
        let index = self.index.lock();
        let is_missing = |name: &String| !index.series.contains_key(name);
        self.only_series.as_ref().is_some_and(is_missing)
            || (index.extremes).is_some_and(|(_, start)| start >= self.reach(now).end)
    }

    /// The end of the first span that has not been looked at.
    pub fn earliest_end(&self) -> Option<i64> {
        self.index.lock().extremes.map(|(end, _)| end)
    }

    /// The work of a round at second `now`. It changes no cursor before [`Self::end_round`].
    pub fn begin_round(&self, now: i64, is_ready: impl Fn(i64) -> bool) -> io::Result<Vec<Run>> {
        if let Some(name) = &self.only_series {
            self.begin(name.clone(), now)?;
        }
        let reach = self.reach(now);
        let is_in_reach = |span: &Range<i64>| span.end > reach.start && span.start < reach.end;
        let has_work = |series: &Series| {
            let span = &series.span;
            is_ready(span.end) || span.start >= reach.end
        };
        let working: Vec<_> = (self.index.lock().series.iter())
            .filter(|(_, series)| has_work(series))
            .map(|(name, it)| (name.clone(), it.cursor, it.span.clone()))
            .collect();
        let spans_per_series = SPANS_PER_ROUND.div_ceil(working.len().max(1));
        let mut skipped = false;
        let run = |(name, mut cursor, mut span): (String, Cursor, Range<i64>)| {
            if !is_in_reach(&span) {
                cursor.jump(&reach, now);
                skipped |= cursor.next == reach.start;
                span = self.spans.around(cursor.next);
            }
            let mut candidates = Vec::new();
            while candidates.len() < spans_per_series
                && is_ready(span.end)
                && let Some(folder) = self.spans.sibling(&name, NAMING_SECOND, span.start)
            {
                let next = self.spans.around(span.end);
                candidates.push(Candidate {
                    folder,
                    span: std::mem::replace(&mut span, next),
                });
            }
            Run {
                name,
                cursor,
                candidates,
            }
        };
        let runs = working.into_iter().map(run).collect();
        let mut index = self.index.lock();
        if !std::mem::replace(&mut index.is_skipping, skipped) && skipped {
            tracing::warn!(
                output = self.output,
                "empty spans that are further back than `empty_catch_up` get no marker"
            );
        }
        Ok(runs)
    }

    /// Stores the cursors. It forgets the series that are idle, or are of an earlier path.
    pub fn end_round(&self, runs: Vec<Run>) -> io::Result<()> {
        let _editing = self.editing.lock();
        let idle_timeout = self.settings.empty_idle_timeout.as_secs() as i64;
        let (mut changes, mut moved) = (Vec::new(), Vec::new());
        for Run { name, cursor, .. } in runs {
            let is_idle = self.only_series.is_none() && cursor.idle_seconds > idle_timeout;
            let fits = self.spans.sibling(&name, NAMING_SECOND, cursor.next);
            let old = self.index.lock().series.get(&name).map(|it| it.cursor);
            if is_idle || fits.is_none() {
                changes.push(Change::Delete(note_name(&name)));
                moved.push((name, None));
            } else if old != Some(cursor) {
                changes.push(put(&name, cursor)?);
                moved.push((name, Some(self.series(cursor))));
            }
        }
        if changes.is_empty() {
            return Ok(());
        }
        self.buffer.commit(changes)?;
        let mut index = self.index.lock();
        for (name, series) in moved {
            if let (Some(mut old), Some(mut series)) = (index.series.remove(&name), series) {
                series.settled = old.settled.split_off(&series.span.end);
                index.series.insert(name, series);
            }
        }
        index.find_extremes();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use logchute_buffer::Options;
    use logchute_buffer::disk::MemoryDisk;
    use logchute_core::placeholder::PathTemplate;
    use logchute_core::testing;
    use logchute_delivery::{Schedule, Slices};
    use logchute_event::Zone;

    use super::*;

    const HOUR: i64 = 3600;
    /// 2024-05-17 00:00 UTC.
    const DAY: i64 = 1_715_904_000;

    fn buffer() -> Arc<Buffer> {
        Buffer::open(Arc::new(MemoryDisk::default()), Options::default()).unwrap()
    }

    fn open(buffer: &Arc<Buffer>, path: &str, lines: &str) -> EmptySpans {
        let schedule = Schedule {
            slices: Some(Slices {
                seconds: HOUR,
                zone: Zone::utc(),
            }),
            wait: Duration::ZERO,
            interval: None,
            chunk_bytes: 1,
            chunk_records: 1,
            spread: 0,
        };
        let mut spans = Spans::new(&PathTemplate::parse(path, "h").unwrap(), &schedule).unwrap();
        let (section, _) = testing::section(&format!("<match>\nmark_empty\n{lines}\n</match>"));
        spans.empty = EmptySettings::checked(&section, &spans).unwrap();
        EmptySpans::new("out", buffer, &spans, schedule.wait).unwrap()
    }

    /// Runs all rounds that are due at `now`, and gives the folders that they take for empty.
    fn marked_at(empty: &EmptySpans, now: i64) -> Vec<String> {
        let mut marked = Vec::new();
        while empty.needs_round(now) || empty.earliest_end().is_some_and(|end| end <= now) {
            let mut runs = empty.begin_round(now, |end| end <= now).unwrap();
            for run in &mut runs {
                for candidate in std::mem::take(&mut run.candidates) {
                    let had_data = empty.is_settled(run, &candidate.span);
                    run.pass(&candidate.span, had_data);
                    marked.extend((!had_data).then_some(candidate.folder));
                }
            }
            empty.end_round(runs).unwrap();
        }
        marked
    }

    #[test]
    fn spans_are_marked_from_the_first_start_on_and_as_far_back_as_the_limit() {
        let buffer = buffer();
        let start = || open(&buffer, "/%Y%m%d/%H/${tag}/a", "empty_catch_up 2h");
        assert_eq!(marked_at(&start(), DAY + 5), [""; 0]);
        assert_eq!(marked_at(&start(), DAY + HOUR), ["/20240517/00"]);
        assert_eq!(marked_at(&start(), DAY + HOUR + 5), [""; 0]);
        let after_a_stop = marked_at(&start(), DAY + 10 * HOUR + 5);
        assert_eq!(after_a_stop, ["/20240517/08", "/20240517/09"]);
    }

    #[test]
    fn a_clock_that_was_far_off_leaves_no_gap_and_repeats_no_span() {
        for wrong in [DAY + 9000 * HOUR, 5] {
            let empty = open(&buffer(), "/%Y%m%d%H/a", "empty_catch_up 5h");
            marked_at(&empty, DAY);
            assert_eq!(marked_at(&empty, DAY + HOUR), ["/2024051700"]);
            marked_at(&empty, wrong);
            let marked = marked_at(&empty, DAY + 3 * HOUR);
            assert_eq!(marked, ["/2024051701", "/2024051702"], "{wrong}");
        }
    }

    #[test]
    fn a_series_lasts_from_its_first_arrival_until_it_is_idle() {
        let lines = "empty_idle_timeout 90m\nmax_empty_series 1";
        let empty = open(&buffer(), "/t=${tag}/%Y%m%d%H/a", lines);
        assert_eq!(marked_at(&empty, DAY), [""; 0]);
        for folder in ["/t=a.b/2024051620", "/t=over/2024051620"] {
            empty.note_data(folder, DAY - 4 * HOUR, DAY).unwrap();
        }
        empty.note_settled("/t=a.b/2024051701", DAY + 2 * HOUR);
        let marked: Vec<_> = (1..9)
            .flat_map(|hours| marked_at(&empty, DAY + hours * HOUR))
            .collect();
        let hours = ["00", "02", "03"].map(|hour| format!("/t=a.b/20240517{hour}"));
        assert_eq!(marked, hours);
        assert!(empty.buffer.notes(NOTES).is_empty());
    }

    #[test]
    fn the_series_of_an_earlier_path_is_forgotten() {
        let buffer = buffer();
        marked_at(&open(&buffer, "/old/%Y%m%d%H/a", ""), DAY);
        let empty = open(&buffer, "/new/%Y%m%d%H/a", "");
        assert_eq!(marked_at(&empty, DAY + HOUR), [""; 0]);
        assert_eq!(marked_at(&empty, DAY + 2 * HOUR), ["/new/2024051701"]);
        assert_eq!(buffer.notes(NOTES).len(), 1);
    }
}
