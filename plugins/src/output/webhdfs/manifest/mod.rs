//! `<manifest>`: keeps a record in HDFS of what became of each event, for `logchute audit`.
//!
//! The record itself is `logchute_manifest`'s. Here, `entries` tells it of commits and renames,
//! `jobs` says when a checkpoint is due, and `upload` appends its lines by the commit protocol.

mod entries;
mod jobs;
mod upload;

use std::time::Duration;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::{Context, Pipeline};
use logchute_delivery::now_millis;
use logchute_manifest::Routing;
use logchute_manifest::record::Identity;

pub(super) use entries::Entries;
pub(super) use jobs::ManifestJobs;
pub use jobs::{CHECKPOINT, UPLOAD};

/// Each checkpoint costs the NameNode an APPEND.
const INTERVALS: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(100)..=Duration::from_secs(3600);

parameters! {
    /// Keeps a record in HDFS of every commit and of what became of every event, which
    /// `logchute audit` compares with the files.
    pub struct ManifestSettings in "<manifest>" {
        /// Its folder, without placeholders. All collectors and outputs may share one.
        path: String,
        /// How often what has happened is appended. With nothing to tell, it is a fifth as often.
        interval: Duration = "60s",
    }
}

/// When this process started.
struct Started(i64);

impl Default for Started {
    fn default() -> Self {
        Self(now_millis())
    }
}

/// What `<manifest>` resolves to.
#[derive(Clone)]
pub struct Manifest {
    /// Where it goes, and whose it is.
    pub identity: Identity,
    /// The least time between two checkpoints.
    pub interval: Duration,
    /// The process whose routing it reports, and when that started.
    pub process: Option<(Pipeline, i64)>,
}

impl Manifest {
    pub(super) fn read(
        section: &Section,
        context: &Context,
        hostname: &str,
    ) -> Result<Self, Invalid> {
        let ManifestSettings { path, interval } = ManifestSettings::read(section)?;
        let names = Vec::from_iter(path.split('/').filter(|it| !it.is_empty()));
        let fault = if !path.starts_with('/') || names.is_empty() {
            "this must be a folder in HDFS that begins with `/`, such as /log/_manifest"
        } else if path.contains(['%', '$']) {
            "this takes no placeholders; each day and collector gets its own files in it"
        } else if path.contains(|it: char| it == ':' || it.is_control())
            || names.iter().any(|it| matches!(*it, "." | ".."))
        {
            "HDFS allows no `:`, `.` or `..` in a path"
        } else if !INTERVALS.contains(&interval) {
            return Err(section.error("interval", "this must be from 0.1s to 1h"));
        } else {
            return Ok(Self {
                identity: Identity {
                    folder: format!("/{}", names.join("/")),
                    host: hostname.to_owned(),
                    output: context.name().to_owned(),
                },
                interval,
                process: Some((context.pipeline(), context.shared::<Started>().0)),
            });
        };
        Err(section.error("path", fault))
    }

    fn routing(&self) -> Routing {
        let of = |(pipeline, started_millis): &(Pipeline, i64)| Routing {
            started_millis: Some(*started_millis),
            filtered: pipeline.routing().filtered.get(),
            unmatched: pipeline.routing().unmatched.get(),
            errors: pipeline.routing().errors.get(),
            kafka_read: pipeline.routing().kafka_read.get(),
            kafka_missed: pipeline.routing().kafka_missed.get(),
        };
        self.process.as_ref().map(of).unwrap_or_default()
    }
}
