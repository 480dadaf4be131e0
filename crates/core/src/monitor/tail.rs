//! The files that a source follows, in the report and in the metrics.

use std::collections::HashSet;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::exposition::{Exposition, Labels};
use super::snapshot::{seconds_between, unix_seconds};
use crate::api::TailStatus;
use crate::plural::counted;

/// A gap is a problem for this long, so that a person who looks once a day sees it.
const GAP_SHOWN_SECONDS: f64 = 86_400.0;

/// The files of a `tail` source.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Tail {
    /// Those of the report's problems that are this source's.
    pub problems: Vec<String>,
    /// How many paths it follows.
    pub followed_files: u64,
    /// How many of them cannot be read.
    pub unreadable_files: u64,
    /// The bytes in all of them that are not stored yet.
    pub lag_bytes: u64,
    /// How often a path has got a new file.
    pub rotations: u64,
    /// How many gaps there have been.
    pub gap_count: u64,
    /// The bytes that are known to be lost in them.
    pub gap_bytes: u64,
    /// Those that cannot be read, then those furthest behind; at most a thousand.
    pub files: Vec<TailedFile>,
    /// The latest gaps, newest first; at most a hundred.
    pub gaps: Vec<Gap>,
}

/// A path that is followed.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct TailedFile {
    /// As the pattern matched it.
    pub path: String,
    /// How far the file that is there now is stored.
    pub offset: u64,
    /// The bytes that are not stored yet, with those of its rotated files.
    pub lag_bytes: u64,
    /// How many rotated files are not finished.
    pub rotated_files: u64,
    /// Why it cannot be read.
    pub error: Option<String>,
}

/// A part of a file that was gone before it could be read.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Gap {
    /// When that was found.
    pub time: f64,
    /// The path that was followed.
    pub path: String,
    /// The bytes that are known to be lost. More may have been written unseen.
    pub bytes: u64,
    /// What had happened to the file.
    pub cause: String,
}

impl Tail {
    pub(super) fn new(id: &str, status: TailStatus, now: SystemTime) -> Self {
        Self {
            problems: problems(id, &status, now),
            followed_files: status.tracked,
            unreadable_files: status.unreadable,
            lag_bytes: status.lag_bytes,
            rotations: status.rotations,
            gap_count: status.gap_count,
            gap_bytes: status.gap_bytes,
            files: Vec::from_iter(status.files.into_iter().map(|file| TailedFile {
                path: file.path.to_string(),
                offset: file.offset,
                lag_bytes: file.lag_bytes,
                rotated_files: file.rotated_files,
                error: file.error,
            })),
            gaps: Vec::from_iter(status.gaps.into_iter().map(|gap| Gap {
                time: unix_seconds(gap.time),
                path: gap.path,
                bytes: gap.bytes,
                cause: gap.cause.into(),
            })),
        }
    }
}

fn problems(id: &str, status: &TailStatus, now: SystemTime) -> Vec<String> {
    let unreadable = status.files.iter().find_map(|file| {
        let (path, reason) = (&file.path, file.error.as_ref()?);
        Some(match status.unreadable {
            ..=1 => format!("{id} cannot read {path:?}: {reason}"),
            count => format!("{id} cannot read {count} files, such as {path:?}: {reason}"),
        })
    });
    let recent = (status.gaps.first())
        .filter(|gap| seconds_between(gap.time, now) < GAP_SHOWN_SECONDS)
        .map(|gap| {
            let (gaps, path, cause) = (counted(status.gap_count, "gap"), &gap.path, gap.cause);
            format!("{id} has found {gaps}, last in {path:?}: {cause}")
        });
    let errors = status.errors.iter().map(|error| format!("{id}: {error}"));
    errors.chain(unreadable).chain(recent).collect()
}

/// Only the listed files and gaps get a series of their own, so their number is bounded.
#[rustfmt::skip]
pub(super) fn add_metrics(out: &mut Exposition, labels: &Labels, status: &TailStatus) {
    for (name, value, help) in [
        ("files", status.tracked, "Paths that are followed."),
        ("open_files", status.open, "Files that are open now."),
        ("unreadable_files", status.unreadable, "Paths that cannot be read."),
        ("errors", status.errors.len() as u64, "Faults that keep files from being found or begun."),
        ("lag_bytes", status.lag_bytes, "Bytes in all files that are not stored yet."),
    ] {
        out.gauge(&format!("logchute_tail_{name}"), help, labels, value);
    }
    for (name, value, help) in [
        ("rotations", status.rotations, "Times that a path has got a new file."),
        ("gaps", status.gap_count, "Parts of files that were gone before they could be read."),
        ("gap_bytes", status.gap_bytes, "Bytes that are known to be lost in gaps."),
    ] {
        out.counter(&format!("logchute_tail_{name}_total"), help, labels, value);
    }
    for file in &status.files {
        let labels = [labels, &[("path", &file.path)]].concat();
        out.gauge("logchute_tail_file_lag_bytes", "Bytes of one path that are not stored yet.", &labels, file.lag_bytes);
    }
    let mut paths = HashSet::new();
    for gap in status.gaps.iter().filter(|gap| paths.insert(&gap.path)) {
        let labels = [labels, &[("path", &gap.path)]].concat();
        out.gauge("logchute_tail_file_last_gap_time_seconds", "When the last gap in one path was found.", &labels, unix_seconds(gap.time));
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_gap_is_a_problem_for_a_day_and_each_path_has_one_series() {
        let at = |hours: u64| SystemTime::UNIX_EPOCH + Duration::from_secs(hours * 3600);
        let gap = |hours| crate::api::Gap {
            time: at(hours),
            path: "/a".into(),
            bytes: 0,
            cause: "it was cut",
        };
        let status = TailStatus {
            gaps: vec![gap(2), gap(1)],
            gap_count: 2,
            ..TailStatus::default()
        };
        let expected = r#"in has found 2 gaps, last in "/a": it was cut"#;
        assert_eq!(problems("in", &status, at(25)), [expected]);
        assert_eq!(problems("in", &status, at(26)), [""; 0]);

        let mut out = Exposition::default();
        add_metrics(&mut out, &[], &status);
        let text = out.finish();
        let series = Vec::from_iter(text.lines().filter(|line| line.contains("path=")));
        let last = r#"logchute_tail_file_last_gap_time_seconds{path="/a"} 7200"#;
        assert_eq!(series, [last]);
    }
}
