//! The pipeline at one moment.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use logchute_conf::Section;

use super::notices;
use crate::api::{
    BufferStatus, FileStatus, Filter, Input, InputCounters, Output, OutputStatus, RetryStatus,
    TableStatus,
};
use crate::pipeline::{Pipeline, Running};

/// The inputs that do nothing or report on the collector, and that no sender talks to.
const MONITORS: [&str; 7] = [
    "obsolete_plugins",
    "fluent_package_update_notifier",
    "monitor_agent",
    "prometheus",
    "prometheus_monitor",
    "prometheus_output_monitor",
    "prometheus_tail_monitor",
];

/// Every plugin, with the state of each output.
pub struct Snapshot {
    /// When it was taken.
    pub(super) time: SystemTime,
    /// The same on the monotonic clock.
    pub(super) instant: Instant,
    /// What it was taken of.
    pub pipeline: Pipeline,
    /// Each `<source>`.
    pub(super) inputs: Vec<Running<dyn Input>>,
    /// Each `<filter>`.
    pub(super) filters: Vec<Running<dyn Filter>>,
    /// Each output is followed by those inside it. No name comes twice.
    pub(super) outputs: Vec<OutputView>,
}

/// A `<match>`, a `<store>` or a `<secondary>`.
pub struct OutputView {
    pub status: OutputStatus,
    pub section: Section,
    pub table: Option<TableStatus>,
    pub at_least_once: Option<String>,
}

impl OutputView {
    /// Whether it is the buffer of a filter, whose events go on to the real outputs.
    pub(super) fn is_filter(&self) -> bool {
        self.section.name() == "filter"
    }
}

impl Snapshot {
    /// Asks each plugin for its state.
    pub(super) fn take(pipeline: &Pipeline) -> Self {
        let mut outputs = Vec::new();
        for running in pipeline.outputs() {
            flatten(&*running.plugin, running.section, &mut outputs);
        }
        let mut names = HashSet::new();
        outputs.retain(|output| names.insert(output.status.id.clone()));
        Self {
            time: SystemTime::now(),
            instant: Instant::now(),
            pipeline: pipeline.clone(),
            inputs: pipeline.inputs(),
            filters: pipeline.filters(),
            outputs,
        }
    }

    /// The inputs that bring events, with their counters.
    pub(super) fn sources(
        &self,
    ) -> impl Iterator<Item = (&Running<dyn Input>, Arc<InputCounters>)> {
        (self.inputs.iter())
            .map(|input| (input, input.plugin.counters()))
            .filter(|(input, counters)| {
                !MONITORS.contains(&input.kind) || counters.events.get() > 0
            })
    }

    /// The outputs, without the buffers of filters.
    pub(super) fn real_outputs(&self) -> impl Iterator<Item = &OutputView> {
        self.outputs.iter().filter(|view| !view.is_filter())
    }

    /// The outputs that have a buffer.
    pub(super) fn buffers(&self) -> impl Iterator<Item = (&OutputStatus, &BufferStatus)> {
        let statuses = self.outputs.iter().map(|output| &output.status);
        statuses.filter_map(|status| Some((status, status.buffer.as_ref()?)))
    }

    /// Why senders should go elsewhere for now, if they should.
    pub fn unready(&self) -> Option<String> {
        let notices = notices::find(self, &[]).into_iter();
        let mut reasons = notices.filter(|notice| !notice.state.is_ready());
        reasons.next().map(|notice| notice.text)
    }

    /// How many seconds ago the oldest waiting event arrived.
    pub(super) fn oldest_age(&self, buffer: &BufferStatus) -> Option<f64> {
        Some(seconds_between(buffer.oldest?, self.time))
    }
}

fn flatten(output: &dyn Output, section: Section, into: &mut Vec<OutputView>) {
    let inner_sections = (output.store_sections())
        .unwrap_or_else(|| section.sections_among(&["store", "secondary"]));
    into.push(OutputView {
        status: output.status(),
        table: output.table_status(),
        at_least_once: output.at_least_once(),
        section,
    });
    for (store, section) in output.stores().iter().zip(inner_sections) {
        flatten(&**store, section, into);
    }
}

/// Whether a file fails only because every file would.
pub fn is_in_outage(buffer: &BufferStatus, retry: &RetryStatus) -> bool {
    (buffer.outage.as_ref()).is_some_and(|outage| outage.reason == retry.reason)
}

/// The listed files whose last write failed.
pub fn failing(buffer: &BufferStatus) -> impl Iterator<Item = (&FileStatus, &RetryStatus)> {
    (buffer.files.iter()).filter_map(|file| Some((file, file.retry.as_ref()?)))
}

/// The file that has been failing longest.
pub fn longest_failing(buffer: &BufferStatus) -> Option<(&FileStatus, &RetryStatus)> {
    failing(buffer).min_by_key(|(_, retry)| retry.since)
}

/// Connections that have not ended.
pub fn open_connections(counters: &InputCounters) -> u64 {
    let closed = counters.connections_closed.get();
    counters.connections_opened.get().saturating_sub(closed)
}

/// To the millisecond, and zero if the clock has gone back.
pub fn seconds_between(earlier: SystemTime, later: SystemTime) -> f64 {
    let time = later.duration_since(earlier).unwrap_or_default();
    time.as_millis() as f64 / 1e3
}

pub fn unix_seconds(time: SystemTime) -> f64 {
    seconds_between(UNIX_EPOCH, time)
}
