//! Reads the manifests, in any order of their files, and adds them up.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;

use super::coverage::without_marks;
use super::report::{Collector, Equation, Problem, Report, Standing};
use super::{Cluster, PARALLEL_REQUESTS, Scope, is_visible, list, pieces, split};
use crate::{Checkpoint, Kind, Line, Routing, Row, VERSION};

/// How far the clocks of two hosts may differ, and how late a checkpoint may be.
pub const SLACK_MILLIS: i64 = 300_000;
/// A line has a count for each tag and slice of one minute, so none comes near this.
const MAX_LINE_BYTES: usize = 256 << 20;

/// How often the manifests are read if one is renamed each time.
const MAX_READINGS: usize = 10;
/// Begins the name of one day's folder.
const DAY: &str = "day=";

/// Bytes that one commit put into a file.
#[derive(Clone, Debug)]
pub struct Commit {
    /// Its manifest's place among [`Manifests::all`].
    pub manifest: usize,
    pub number: u64,
    pub at_millis: i64,
    /// `None` among the bytes of another writer.
    pub range: Option<Range<u64>>,
    pub bytes: u64,
    pub xxh3: Option<u64>,
    pub is_in_scope: bool,
}

pub struct Rename {
    pub manifest: usize,
    pub number: u64,
    pub at_millis: i64,
    pub from: String,
    pub to: String,
}

/// The lines of one manifest from one checkpoint to the next.
struct Run {
    end: u64,
    at_millis: i64,
    routing: Routing,
}

/// One buffer's manifest.
#[derive(Default)]
pub struct Manifest {
    id: String,
    host: String,
    output: String,
    /// By their first line.
    runs: BTreeMap<u64, Run>,
    rows: BTreeMap<Row, Equation>,
    pub last: Checkpoint,
    pub last_millis: i64,
}

impl Manifest {
    pub fn standing(&self, now_millis: i64) -> Standing {
        let last = &self.last;
        match last.next_millis {
            Some(next) if now_millis <= next.saturating_add(SLACK_MILLIS) => Standing::Running,
            Some(_) => Standing::Silent,
            None if last.waiting == 0 && last.uncounted == 0 && last.unsettled.is_empty() => {
                Standing::Drained
            }
            None => Standing::Stopped,
        }
    }

    /// Whether its collector may have written more than it has told of.
    pub fn may_be_behind(&self) -> bool {
        self.last.next_millis.is_some()
    }

    /// The lines that it lacks and that could be about `scope`. Days may be deleted from its start.
    fn gaps(&self, scope: &Scope) -> impl Iterator<Item = Range<u64>> {
        let ends = [0].into_iter().chain(self.runs.values().map(|it| it.end));
        let matters = |run: &Run| run.at_millis / 1000 >= scope.slices.start;
        let gaps = ends
            .zip(&self.runs)
            .filter(move |(_, (_, run))| matters(run));
        gaps.map(|(end, (&start, _))| end..start)
            .filter(|it| !it.is_empty())
    }

    /// How much its counters rose between checkpoints within `scope`.
    fn add_routing(&self, scope: &Scope, sum: &mut Routing) {
        let mut before = None::<Routing>;
        for (
            &start,
            Run {
                at_millis, routing, ..
            },
        ) in &self.runs
        {
            let base = match before.replace(*routing) {
                Some(before) if before.started_millis == routing.started_millis => before,
                None if start > 0 => *routing,
                _ => Routing::default(),
            };
            if scope.slices.contains(&(at_millis / 1000)) {
                let add = |sum: &mut u64, now: u64, base| {
                    *sum = sum.saturating_add(now.saturating_sub(base))
                };
                add(&mut sum.filtered, routing.filtered, base.filtered);
                add(&mut sum.unmatched, routing.unmatched, base.unmatched);
                add(&mut sum.errors, routing.errors, base.errors);
                add(&mut sum.kafka_read, routing.kafka_read, base.kafka_read);
                add(
                    &mut sum.kafka_missed,
                    routing.kafka_missed,
                    base.kafka_missed,
                );
            }
        }
    }

    fn report(&self, scope: &Scope, report: &mut Report) {
        let (Self { host, id, .. }, standing) = (self, self.standing(scope.now_millis));
        for Range { start, end } in self.gaps(scope) {
            let mut detail = format!("its manifest {id} lacks the lines {start} to {}", end - 1);
            if start == 0 {
                detail += "; if old days were deleted on purpose, give a later --from";
            }
            report.find(Problem::BrokenManifest, host, detail);
        }
        let output = report.outputs.entry(self.output.clone()).or_default();
        let (mut total, mut is_negative) = (Equation::default(), false);
        for (row, &(mut equation)) in &self.rows {
            equation.settle_requeues();
            is_negative |= equation.waiting < 0;
            *output.rows.entry(row.clone()).or_default() += equation;
            total += equation;
        }
        output.total += total;
        self.add_routing(scope, &mut output.approximate);
        let last_second = self.last_millis / 1000;
        let is_over = !self.may_be_behind() && last_second < scope.slices.start;
        if self.rows.is_empty() && is_over {
            return;
        }
        output.collectors.push(Collector {
            host: host.clone(),
            manifest: id.clone(),
            standing,
            at_millis: self.last_millis,
            waiting: self.last.waiting.saturating_add(self.last.uncounted),
        });
        if is_negative {
            let detail = format!("its manifest {id} has events leave that it never stored");
            report.find(Problem::BrokenManifest, host, detail);
        }
        if total.lost > 0 {
            let detail = format!(
                "{} events vanished from its buffer; see its log",
                total.lost
            );
            report.find(Problem::Lost, host, detail);
        }
        if standing == Standing::Silent && (last_second < scope.slices.end || total.waiting > 0) {
            let detail = format!(
                "its manifest {id} stops early, so what it stored after that is unknown; start the \
                 collector, or drain its buffer"
            );
            report.find(Problem::StopsEarly, host, detail);
        }
    }
}

/// All manifests that were read.
#[derive(Default)]
pub struct Manifests {
    pub all: Vec<Manifest>,
    places: HashMap<String, usize>,
    /// By the name that their file had then.
    pub commits: HashMap<String, Vec<Commit>>,
    pub renames: Vec<Rename>,
    /// The findings about single lines.
    faults: Report,
}

/// The first field that any version has.
#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

/// A manifest's file, as far as it has been read.
#[derive(Default)]
struct Reading {
    /// The end of a line whose start has been read.
    rest: Vec<u8>,
    /// The lines since the last checkpoint. They count only with the next, since a write may be
    /// under way.
    run: Vec<Line>,
    line_number: u64,
}

/// The files in the folders of manifests, with their lengths.
async fn files(cluster: &impl Cluster, scope: &Scope) -> Result<Vec<(String, u64)>, String> {
    let mut days = Vec::new();
    for folder in &scope.folders {
        for listed in list(cluster, folder).await? {
            if listed.is_folder && listed.name.starts_with(DAY) {
                days.push(format!("{folder}/{}", listed.name));
            }
        }
    }
    let files_of = |day: String| async move {
        let listed = list(cluster, &day).await?.into_iter();
        let listed = listed.filter(|it| !it.is_folder && is_visible(&it.name));
        Ok::<_, String>(Vec::from_iter(
            listed.map(|it| (format!("{day}/{}", it.name), it.length)),
        ))
    };
    let listings = stream::iter(days).map(files_of).buffered(PARALLEL_REQUESTS);
    let mut files = listings.try_concat().await?;
    let Some(first_day) = &scope.first_day else {
        return Ok(files);
    };
    // A collector that fell silent before these days may hold events of them.
    let mut last_days = HashMap::<String, String>::new();
    for (day, name) in files.iter().map(|(path, _)| day_and_name(path)) {
        let last = last_days.entry(name).or_default();
        *last = day.max(last).to_owned();
    }
    files.retain(|(path, _)| {
        let (day, name) = day_and_name(path);
        day >= first_day.as_str() || day == last_days[&name]
    });
    Ok(files)
}

/// The day of a manifest's file, and the name that all its files share.
fn day_and_name(path: &str) -> (&str, String) {
    let (folder, name) = split(path);
    (&split(folder).1[DAY.len()..], without_marks(name))
}

impl Manifests {
    pub async fn read(cluster: &impl Cluster, scope: &Scope) -> Result<Self, String> {
        let mut listed = files(cluster, scope).await?;
        for _ in 1..MAX_READINGS {
            let error = match Self::read_files(cluster, scope, &listed).await {
                Err(error) => error,
                read => return read,
            };
            // A running collector renames its file to shut out a late write.
            let before = std::mem::replace(&mut listed, files(cluster, scope).await?);
            let paths: HashSet<&String> = listed.iter().map(|(path, _)| path).collect();
            if before.iter().all(|(path, _)| paths.contains(path)) {
                return Err(error);
            }
        }
        Self::read_files(cluster, scope, &listed).await
    }

    async fn read_files(
        cluster: &impl Cluster,
        scope: &Scope,
        files: &[(String, u64)],
    ) -> Result<Self, String> {
        let mut manifests = Self::default();
        let requests = files
            .iter()
            .flat_map(|(path, length)| pieces(0..*length).map(move |it| (path, it)));
        let read = |(path, range): (_, Range<u64>)| async move {
            let path: &String = path;
            Ok::<_, String>((path, range.start, cluster.read(path, range).await?))
        };
        let mut pieces = stream::iter(requests).map(read).buffered(PARALLEL_REQUESTS);
        let mut reading = Reading::default();
        while let Some((path, offset, bytes)) = pieces.try_next().await? {
            if offset == 0 {
                reading = Reading::default();
            }
            for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
                reading.rest.extend_from_slice(piece);
                if piece.ends_with(b"\n") || reading.rest.len() > MAX_LINE_BYTES {
                    manifests.take_line(path, &mut reading, scope)?;
                }
            }
        }
        Ok(manifests)
    }

    fn take_line(
        &mut self,
        path: &str,
        reading: &mut Reading,
        scope: &Scope,
    ) -> Result<(), String> {
        let text = std::mem::take(&mut reading.rest);
        reading.line_number += 1;
        let line = match serde_json::from_slice::<Line>(&text) {
            Ok(line) if line.version == VERSION => line,
            _ if let Ok(Versioned { version }) = serde_json::from_slice(&text)
                && version > VERSION =>
            {
                return Err(format!(
                    "{path} has version {version}; audit it with a newer logchute"
                ));
            }
            _ => {
                // A file that is no manifest gets one finding, and not one for each line.
                if self
                    .faults
                    .findings
                    .last()
                    .is_none_or(|it| it.subject != path)
                {
                    let detail =
                        format!("its line {} is no line of a manifest", reading.line_number);
                    self.faults.find(Problem::BrokenManifest, path, detail);
                }
                return Ok(());
            }
        };
        let follows = |last: &Line| {
            last.manifest == line.manifest && last.number.checked_add(1) == Some(line.number)
        };
        if !reading.run.last().is_none_or(follows) {
            reading.run.clear();
        }
        let is_last = line.checkpoint.is_some();
        reading.run.push(line);
        if is_last {
            self.take_run(path, std::mem::take(&mut reading.run), scope);
        }
        Ok(())
    }

    fn take_run(&mut self, path: &str, mut lines: Vec<Line>, scope: &Scope) {
        let start = lines[0].number;
        let Some(Line {
            checkpoint: Some(checkpoint),
            manifest: id,
            number,
            host,
            output,
            entry,
            ..
        }) = lines.pop()
        else {
            return;
        };
        let place = *self.places.entry(id.clone()).or_insert(self.all.len());
        self.all.resize_with(self.places.len(), Manifest::default);
        let manifest = &mut self.all[place];
        if manifest.runs.contains_key(&start) {
            return;
        }
        let change = |it: &Line| i128::from(it.entry.sign()) * i128::from(it.entry.counts.total());
        let change: i128 = lines.iter().map(change).sum();
        if i128::from(checkpoint.waiting_before) + change != checkpoint.waiting.into()
            || lines
                .iter()
                .any(|it| it.entry.events != it.entry.counts.total())
        {
            let detail = format!("its lines numbered {start} to {number} do not add up");
            self.faults.find(Problem::BrokenManifest, path, detail);
        }
        let (end, at_millis, routing) = (
            number.saturating_add(1),
            entry.at_millis,
            checkpoint.routing,
        );
        if manifest
            .runs
            .last_key_value()
            .is_none_or(|(&last, _)| last < start)
        {
            (manifest.id, manifest.host, manifest.output) = (id, host, output);
            (manifest.last, manifest.last_millis) = (checkpoint, at_millis);
        }
        manifest.runs.insert(
            start,
            Run {
                end,
                at_millis,
                routing,
            },
        );
        for line in lines {
            self.take_entry(place, line, scope);
        }
    }

    fn take_entry(&mut self, manifest: usize, line: Line, scope: &Scope) {
        let (number, output, entry) = (line.number, line.output, line.entry);
        let (rows, mut is_in_scope) = (&mut self.all[manifest].rows, false);
        for (row, events) in entry
            .counts
            .iter()
            .filter(|(row, _)| scope.has(&output, row.slice))
        {
            let events = events.try_into().unwrap_or(i64::MAX);
            *rows.entry(row.clone()).or_default() += Equation::of(entry.kind, events);
            is_in_scope = true;
        }
        let at_millis = entry.at_millis;
        match (entry.kind, entry.file, entry.to) {
            (Kind::Commit, Some(file), _) => self.commits.entry(file).or_default().push(Commit {
                manifest,
                number,
                at_millis,
                range: (entry.offset.zip(entry.bytes))
                    .map(|(at, bytes)| at..at.saturating_add(bytes)),
                bytes: entry.bytes.unwrap_or(0),
                xxh3: entry.xxh3.and_then(|it| u64::from_str_radix(&it, 16).ok()),
                is_in_scope,
            }),
            (Kind::Rename, Some(from), Some(to)) => self.renames.push(Rename {
                manifest,
                number,
                at_millis,
                from,
                to,
            }),
            _ => {}
        }
    }

    /// The equations, and what is wrong with the manifests themselves.
    pub fn report(&self, scope: &Scope) -> Report {
        let mut report = self.faults.clone();
        for manifest in &self.all {
            manifest.report(scope, &mut report);
        }
        for output in report.outputs.values_mut() {
            output
                .collectors
                .sort_by(|a, b| (&a.host, a.at_millis).cmp(&(&b.host, b.at_millis)));
        }
        report
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures_util::FutureExt;

    use super::super::Listed;
    use super::*;

    const MANIFEST: &[u8] = include_bytes!("../../../../tests/manifests/1.jsonl");

    /// One manifest, which is renamed just before each of so many reads.
    struct Fenced(Cell<usize>);

    impl Cluster for Fenced {
        async fn list(&self, folder: &str) -> Result<Vec<Listed>, String> {
            let is_folder = folder == "/m";
            let file = format!("h~g{}.jsonl", self.0.get());
            Ok(vec![Listed {
                name: if is_folder { "day=1".to_owned() } else { file },
                length: MANIFEST.len() as u64,
                is_folder,
                modified_millis: None,
            }])
        }

        async fn read(&self, _: &str, _: Range<u64>) -> Result<Vec<u8>, String> {
            match self.0.replace(self.0.get().saturating_sub(1)) {
                0 => Ok(MANIFEST.to_vec()),
                _ => Err("it is gone".to_owned()),
            }
        }
    }

    #[test]
    fn a_manifest_that_is_renamed_before_it_is_read_is_found_again() {
        let scope = Scope {
            folders: ["/m".to_owned()].into(),
            slices: i64::MIN..i64::MAX,
            first_slices: BTreeMap::new(),
            paths: Vec::new(),
            first_day: None,
            now_millis: 0,
        };
        for (renames, expected) in [(3, Some(1)), (MAX_READINGS, None)] {
            let cluster = Fenced(renames.into());
            let read = Manifests::read(&cluster, &scope).now_or_never().unwrap();
            assert_eq!(read.ok().map(|it| it.all.len()), expected);
        }
    }
}
