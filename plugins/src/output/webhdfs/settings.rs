//! What the conf says about the files of a `webhdfs` output.

use std::time::Duration;

use logchute_conf::{Invalid, Section, parameters};
use logchute_core::placeholder::PathTemplate;
use logchute_delivery::{Defaults, Schedule};
use logchute_event::Zone;
use logchute_webhdfs::commit;

use super::markers::Complete;
use super::rolling::RollSettings;
use crate::output::FileKind;

parameters! {
    /// The files.
    pub struct Settings {
        /// Takes strftime, `${hostname}`, `${tag}`, `${tag[N]}`, `${tag[1..-1]}`,
        /// `${escaped_tag:-}` (the tag with `-` for each dot), `${key}`, `${$.nested.key}`,
        /// `${chunk_id}`, `%{uuid}`, and with `<roll>` `%{index}`. Put the host name in it, so
        /// that each collector has its own files.
        pub path: String,
        /// False writes each batch as a file of its own, hidden until it is whole. The path then
        /// needs `${chunk_id}`.
        pub append: bool = "true",
        /// The value of `${hostname}`, if not this machine's name.
        pub hostname: Option<String>,
        /// How long a file that stays open, or whose DataNodes stay away, may hold up later batches
        /// before they go to the next name. It should be above the NameNode's soft lease limit,
        /// which is one minute.
        pub lease_timeout: Duration = "90s",
    }
}

/// What the conf says about an output's files.
#[derive(Clone, Debug)]
pub struct Rules {
    /// The output's name, for logs.
    pub output: String,
    /// The value of `${hostname}`.
    pub hostname: String,
    /// The flush settings.
    pub schedule: Schedule,
    /// How long a lease, or a file whose DataNodes are away, may hold up later batches.
    pub lease_timeout: Duration,
    /// For how long slices resolve to one path; `None` for no limit.
    pub period_seconds: Option<i64>,
    /// How many paths' names are remembered, and how many paths' numbers.
    pub table_capacity: usize,
    /// `<roll>`.
    pub roll: Option<RollSettings>,
    /// `<complete>`.
    pub complete: Option<Complete>,
}

/// As in Fluentd's plugin, a slice is the finest unit in the path, and else a day.
pub(super) fn buffer_defaults(template: Option<&PathTemplate>) -> Defaults {
    let timekey = template.and_then(PathTemplate::finest_unit);
    Defaults {
        is_sliced: true,
        needs_slices: template.is_some_and(PathTemplate::has_time),
        timekey: timekey.or(Some(Duration::from_secs(86_400))),
    }
}

/// Values cannot make a path illegal, so one sample shows whether the conf's own text does.
pub(super) fn check_path(
    section: &Section,
    template: &PathTemplate,
    hostname: &str,
) -> Result<(), Invalid> {
    let sample = template.resolve("tag", 0, &Zone::utc(), &[]);
    let (folder, name) = sample.rsplit_once('/').unwrap_or_default();
    let fault = if !sample.starts_with('/') {
        "the path must begin with `/`"
    } else if name.is_empty() {
        "the path must end in a file's name"
    } else if sample.contains(':') {
        "HDFS allows no `:` in a path; for a time write `%H%M`"
    } else if sample.split('/').any(|name| name == "." || name == "..") {
        "HDFS allows no `.` or `..` in a path"
    } else if folder.contains(commit::INDEX) || name.matches(commit::INDEX).count() > 1 {
        "`%{index}` may stand once, in the file's name"
    } else {
        let short_name = hostname.split('.').next().unwrap_or(hostname);
        if !template.is_drawn() && !sample.contains(short_name) {
            let message = "the path lacks the host name, so a second collector would write the \
                           same files; add `${hostname}`";
            section.warn("path", message);
        }
        return Ok(());
    };
    Err(section.error("path", fault))
}

pub(super) fn file_kind(
    section: &Section,
    settings: &Settings,
    template: &PathTemplate,
    rolls: bool,
) -> Result<FileKind, Invalid> {
    if rolls {
        Ok(FileKind::Rolled)
    } else if template.has_index() {
        Err(section.error(
            "path",
            "`%{index}` numbers rolled files; add a <roll> section",
        ))
    } else if !settings.append && !template.has_chunk_id() {
        Err(section.error("path", "with `append false` the path needs `${chunk_id}`"))
    } else {
        Ok(if template.is_drawn() {
            FileKind::Batch
        } else {
            FileKind::Append
        })
    }
}
