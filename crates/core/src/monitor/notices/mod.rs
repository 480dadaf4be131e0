//! The one place that says how a collector is doing. The status page, `logchute status`, `/readyz`
//! and the metrics all show the [`Notice`]s that [`KINDS`] finds.
//!
//! A new kind is a row there, the function that finds it, and a row in `docs/monitoring.md`.

mod collector;
mod input;
mod kafka;
mod output;
mod table;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use super::Snapshot;
use super::exposition::Exposition;
use super::report::{Input, State};
use crate::api::{BufferStatus, OutputStatus, TableStatus};

/// Something that an operator should know.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Notice {
    /// A fixed word such as `outage`.
    pub kind: String,
    /// The kind in a few words.
    pub title: String,
    /// How urgent it is.
    pub severity: Severity,
    /// The state of a collector that has no worse notice.
    pub state: State,
    /// The name of the input or output, unless it is about the whole collector.
    pub plugin: Option<String>,
    /// What is the matter.
    pub text: String,
    /// What follows from it, and what to do. Commands and settings stand in backticks.
    pub next_step: String,
}

/// How urgent a notice is.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The collector is healthy all the same.
    #[default]
    Info,
    /// It needs a look.
    Warning,
    /// Events are lost or not taken.
    Critical,
}

/// The words of a notice.
struct Finding {
    text: String,
    next_step: String,
}

fn finding(text: String, next_step: impl Into<String>) -> Option<Finding> {
    let next_step = next_step.into();
    Some(Finding { text, next_step })
}

/// What a kind looks at.
enum Find {
    Collector(fn(&Snapshot) -> Vec<Finding>),
    Input(fn(&Input) -> Vec<Finding>),
    Output(fn(&OutputStatus, &BufferStatus) -> Option<Finding>),
    Table(fn(&str, &TableStatus) -> Option<Finding>),
    /// Any input or output.
    Plugins(fn(&Snapshot, &[Input]) -> Vec<NamedFinding>),
}

/// A finding, after the name of its plugin.
type NamedFinding = (String, Finding);

struct Kind {
    name: &'static str,
    title: &'static str,
    severity: Severity,
    state: State,
    find: Find,
}

const fn kind(
    name: &'static str,
    title: &'static str,
    severity: Severity,
    state: State,
    find: Find,
) -> Kind {
    Kind {
        name,
        title,
        severity,
        state,
        find,
    }
}

/// The worst come first: the first notice gives the collector its state and its headline.
#[rustfmt::skip]
const KINDS: &[Kind] = {
    use {Severity::*, State::*};
    &[
        kind("disk_failing", "Not taking events", Critical, Blocked, Find::Output(output::disk_failing)),
        kind("buffer_full", "Not taking events", Critical, Blocked, Find::Output(output::buffer_full)),
        kind("too_many_files", "Refusing some events", Critical, Blocked, Find::Output(output::too_many_files)),
        kind("unready", "Starting or stopping", Warning, Unready, Find::Collector(collector::unready)),
        kind("dropping", "Dropping events", Critical, Failing, Find::Output(output::dropping)),
        kind("events_lost", "Losing events", Critical, Failing, Find::Collector(collector::events_lost)),
        kind("data_lost", "Data was lost", Critical, Failing, Find::Output(output::data_lost)),
        kind("kafka_gap", "Kafka deleted unread messages", Critical, Failing, Find::Input(kafka::gap)),
        kind("damaged", "The buffer is damaged", Critical, Failing, Find::Output(output::damaged)),
        kind("outage", "Destination unavailable", Warning, Failing, Find::Output(output::outage)),
        kind("writes_failing", "Writes are failing", Warning, Failing, Find::Output(output::writes_failing)),
        kind("writes_hanging", "Writes are hanging", Warning, Failing, Find::Output(output::writes_hanging)),
        kind("table_conflict", "A table conflicts with the conf", Warning, Failing, Find::Table(table::conflict)),
        kind("metastore_failing", "The metastore is failing", Warning, Failing, Find::Table(table::metastore_failing)),
        kind("manifest_failing", "The manifest is not written", Warning, Failing, Find::Output(output::manifest_failing)),
        kind("kafka_failing", "Kafka cannot be read", Warning, Failing, Find::Input(kafka::failing)),
        kind("lines_missing", "Lines are missing", Warning, Failing, Find::Input(input::lines_missing)),
        kind("dead_letters", "Dead letters are waiting", Warning, Failing, Find::Output(output::dead_letters)),
        kind("dropped", "Events were dropped", Warning, Failing, Find::Output(output::dropped)),
        kind("diverted", "The secondary took events", Warning, Failing, Find::Output(output::diverted)),
        kind("unmatched", "Events match no output", Warning, Failing, Find::Collector(collector::unmatched)),
        kind("reload_failed", "A reload failed", Warning, Failing, Find::Collector(collector::reload_failed)),
        kind("at_least_once", "Not exactly once", Warning, Ok, Find::Plugins(kafka::at_least_once)),
        kind("no_acks", "Senders without acks", Info, Ok, Find::Input(input::no_acks)),
    ]
};

impl Kind {
    fn notice(&self, plugin: Option<&String>, finding: Finding) -> Notice {
        Notice {
            kind: self.name.into(),
            title: self.title.into(),
            severity: self.severity,
            state: self.state,
            plugin: plugin.cloned(),
            text: finding.text,
            next_step: finding.next_step,
        }
    }
}

/// Every notice, the worst first.
pub(super) fn find(snapshot: &Snapshot, inputs: &[Input]) -> Vec<Notice> {
    let mut notices = Vec::new();
    for kind in KINDS {
        let mut add = |plugin: Option<&String>, findings: Vec<Finding>| {
            notices.extend(findings.into_iter().map(|it| kind.notice(plugin, it)));
        };
        match kind.find {
            Find::Collector(find) => add(None, find(snapshot)),
            Find::Input(find) => inputs.iter().for_each(|it| add(Some(&it.id), find(it))),
            Find::Output(find) => snapshot.buffers().for_each(|(output, buffer)| {
                add(Some(&output.id), Vec::from_iter(find(output, buffer)));
            }),
            Find::Plugins(find) => (find(snapshot, inputs).into_iter())
                .for_each(|(id, finding)| add(Some(&id), vec![finding])),
            Find::Table(find) => snapshot.outputs.iter().for_each(|output| {
                let id = &output.status.id;
                add(
                    Some(id),
                    Vec::from_iter(output.table.as_ref().and_then(|it| find(id, it))),
                );
            }),
        }
    }
    notices
}

/// The state of a collector with these notices, and that state in a few words.
pub(super) fn state(notices: &[Notice]) -> (State, &str) {
    match notices.first().filter(|worst| worst.state != State::Ok) {
        Some(worst) => (worst.state, &worst.title),
        None => (State::Ok, "Healthy"),
    }
}

/// Every state and kind has a series at all times, so that an alert can tell none from no data.
#[rustfmt::skip]
pub(super) fn add_metrics(out: &mut Exposition, notices: &[Notice]) {
    let (now, _) = state(notices);
    out.gauge("logchute_ready", "1 while events are taken.", &[], u8::from(now.is_ready()));
    for state in [State::Ok, State::Failing, State::Blocked, State::Unready] {
        let name = format!("{state:?}").to_lowercase();
        out.gauge("logchute_state", "1 for the collector's state.", &[("state", &name)], u8::from(state == now));
    }
    for kind in KINDS {
        let severity = format!("{:?}", kind.severity).to_lowercase();
        let count = notices.iter().filter(|notice| notice.kind == kind.name).count();
        out.gauge("logchute_notices", "Notices on the status page.", &[("kind", kind.name), ("severity", &severity)], count);
    }
}
