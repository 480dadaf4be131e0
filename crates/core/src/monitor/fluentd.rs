//! The collector in Fluentd's terms, for the dashboards that were made for Fluentd.
//!
//! There are no chunks here. A file with events waiting counts as one: staged until it is due, and
//! queued from then on.

use std::collections::HashSet;
use std::mem::discriminant;
use std::time::SystemTime;

use logchute_conf::Section;
use logchute_event::{Time, Zone};
use serde_json::{Map, Value, json};

use super::Snapshot;
use super::exposition::{Exposition, Labels};
use super::snapshot::{OutputView, longest_failing, seconds_between, unix_seconds};
use crate::api::{BufferStatus, OutputCounters, TailStatus};

/// A plugin, as `monitor_agent` lists it.
pub type Entry = Map<String, Value>;

/// What an [`Entry`] holds besides counters.
#[derive(Clone, Copy, Default)]
pub struct Extras {
    /// The plugin's parameters.
    pub config: bool,
    /// The state of its retries.
    pub retry: bool,
}

/// A `<source>` that asks for some of Fluentd's metrics.
pub struct Metrics {
    /// Which metrics.
    pub set: MetricSet,
    /// Added to each of them.
    pub labels: Vec<(String, String)>,
}

/// A group of Fluentd's metrics.
#[derive(Clone, Copy)]
pub enum MetricSet {
    /// Those of `prometheus_monitor`.
    Status,
    /// Those of `prometheus_output_monitor`.
    OutputStatus {
        /// Totals are gauges too, and not counters.
        gauge_all: bool,
    },
    /// Those of `prometheus_tail_monitor`.
    Tail,
}

/// A metric's name after its prefix, the field of an [`Entry`] that it shows, and its help.
type Mapping = (&'static str, &'static str, &'static str);

#[rustfmt::skip]
const BUFFER_GAUGES: [Mapping; 4] = [
    ("buffer_total_bytes", "buffer_total_queued_size", "Bytes waiting."),
    ("buffer_queue_length", "buffer_queue_length", "Files that are due."),
    ("buffer_oldest_timekey", "buffer_oldest_timekey", "The start of the oldest waiting slice."),
    ("buffer_newest_timekey", "buffer_newest_timekey", "The start of the newest waiting slice."),
];
const RETRY_COUNT: Mapping = (
    "retry_count",
    "retry_count",
    "Attempts to write that failed.",
);
#[rustfmt::skip]
const OUTPUT_GAUGES: [Mapping; 5] = [
    ("buffer_stage_length", "buffer_stage_length", "Files that are not yet due."),
    ("buffer_stage_byte_size", "buffer_stage_byte_size", "Bytes for files that are not yet due."),
    ("buffer_queue_byte_size", "buffer_queue_byte_size", "Bytes for files that are due."),
    ("buffer_available_space_ratio", "buffer_available_buffer_space_ratios", "The free part of the buffer, in percent."),
    ("rollback_count", "rollback_count", "Batches kept for another attempt."),
];
#[rustfmt::skip]
const OUTPUT_TOTALS: [Mapping; 7] = [
    RETRY_COUNT,
    ("num_errors", "retry_count", "Attempts to write that failed."),
    ("emit_count", "emit_count", "Frames received."),
    ("emit_records", "emit_records", "Events received."),
    ("write_count", "write_count", "Attempts to write."),
    ("flush_time_count", "flush_time_count", "Milliseconds spent on writes."),
    ("slow_flush_count", "slow_flush_count", "Writes slower than slow_flush_log_threshold."),
];
#[rustfmt::skip]
const TAIL_TOTALS: [Mapping; 4] = [
    ("opened", "opened_file_count", "Files that the source has opened."),
    ("closed", "closed_file_count", "Files that the source has closed."),
    ("rotated", "rotated_file_count", "Rotations that the source has seen."),
    ("throttled", "throttled_log_count", "Reads that a limit of the source has put off."),
];

/// Inputs, outputs and filters, in that order.
pub fn entries(snapshot: &Snapshot, extras: Extras) -> Vec<Entry> {
    let plain = |events: u64, bytes: u64| {
        json!({
            "output_plugin": false,
            "retry_count": null,
            "emit_records": events,
            "emit_size": bytes,
        })
    };
    let inputs = snapshot.inputs.iter().map(|input| {
        let counters = input.plugin.counters();
        let head = head(&input.name, "input", input.kind, &input.section, extras);
        let files = input.plugin.tail_status().as_ref().map(file_counts);
        let totals = plain(counters.events.get(), counters.bytes.get());
        merge([head, totals, files.unwrap_or_default()])
    });
    let outputs = snapshot.real_outputs().map(|view| output(view, extras));
    let filters = snapshot.filters.iter().map(|filter| {
        let head = head(&filter.name, "filter", filter.kind, &filter.section, extras);
        merge([head, plain(filter.passed.get(), 0)])
    });
    inputs.chain(outputs).chain(filters).collect()
}

/// Adds the metrics that the conf asks for. A set that it asks for twice is added once.
pub(super) fn add_metrics(out: &mut Exposition, snapshot: &Snapshot) {
    let inputs = snapshot.inputs.iter();
    let asked = inputs.filter_map(|input| input.plugin.as_any().downcast_ref::<Metrics>());
    let mut added = HashSet::new();
    for Metrics { set, labels } in asked.filter(|asked| added.insert(discriminant(&asked.set))) {
        let labels: Vec<_> = labels
            .iter()
            .map(|(k, v)| (k.as_str(), v.as_str()))
            .collect();
        match *set {
            MetricSet::Status => add_status(out, snapshot, &labels),
            MetricSet::OutputStatus { gauge_all } => {
                add_output_status(out, snapshot, &labels, gauge_all);
            }
            MetricSet::Tail => add_tail(out, snapshot, &labels),
        }
    }
}

fn add_status(out: &mut Exposition, snapshot: &Snapshot, own_labels: &Labels) {
    for view in snapshot.real_outputs() {
        let labels = [
            &labels(own_labels, view)[..],
            &[("plugin_category", "output")],
        ]
        .concat();
        let entry = output(view, Extras::default());
        for (name, help, value) in values(&entry, BUFFER_GAUGES.iter().chain([&RETRY_COUNT])) {
            out.gauge(&format!("fluentd_status_{name}"), help, &labels, value);
        }
    }
}

fn add_output_status(
    out: &mut Exposition,
    snapshot: &Snapshot,
    own_labels: &Labels,
    gauge_all: bool,
) {
    let prefixed = |name: &str| format!("fluentd_output_status_{name}");
    for view in snapshot.real_outputs() {
        let (labels, entry) = (labels(own_labels, view), output(view, Extras::default()));
        for (name, help, value) in values(&entry, BUFFER_GAUGES.iter().chain(&OUTPUT_GAUGES)) {
            out.gauge(&prefixed(name), help, &labels, value);
        }
        for (name, help, value) in values(&entry, OUTPUT_TOTALS.iter()) {
            match gauge_all {
                true => out.gauge(&prefixed(name), help, &labels, value),
                false => out.counter(&prefixed(name), help, &labels, value),
            }
        }
        let failing = view.status.buffer.as_ref().and_then(longest_failing);
        let wait = failing.map(|(file, retry)| seconds_between(retry.since, file.next_flush));
        let help = "Seconds from the first failure to the next attempt.";
        out.gauge(&prefixed("retry_wait"), help, &labels, wait.unwrap_or(0.0));
    }
}

fn add_tail(out: &mut Exposition, snapshot: &Snapshot, own_labels: &Labels) {
    for input in &snapshot.inputs {
        let Some(status) = input.plugin.tail_status() else {
            continue;
        };
        let (id, entry) = (input.name.as_str(), merge([file_counts(&status)]));
        for file in &status.files {
            let labels = [
                ("plugin_id", id),
                ("type", input.kind),
                ("path", &file.path),
            ];
            let labels = [own_labels, &labels].concat();
            let help = "How far the file is stored.";
            out.gauge("fluentd_tail_file_position", help, &labels, file.offset);
            out.gauge("fluentd_tail_file_inode", "Its inode.", &labels, file.inode);
            for (name, help, value) in values(&entry, TAIL_TOTALS.iter()) {
                out.gauge(&format!("fluentd_tail_file_{name}"), help, &labels, value);
            }
        }
    }
}

fn file_counts(status: &TailStatus) -> Value {
    json!({
        "opened_file_count": status.opened,
        "closed_file_count": status.opened.saturating_sub(status.open),
        "rotated_file_count": status.rotations,
        "throttled_log_count": status.throttled,
        "tracked_file_count": status.tracked,
    })
}

fn labels<'a>(own: &Labels<'a>, view: &'a OutputView) -> Vec<(&'a str, &'a str)> {
    [
        own,
        &[("plugin_id", &view.status.id), ("type", view.status.kind)],
    ]
    .concat()
}

fn values<'a>(
    entry: &'a Entry,
    mappings: impl Iterator<Item = &'a Mapping>,
) -> impl Iterator<Item = (&'static str, &'static str, &'a Value)> {
    mappings.filter_map(|&(name, field, help)| Some((name, help, entry.get(field)?)))
}

fn merge(parts: impl IntoIterator<Item = Value>) -> Entry {
    let fields = |part| match part {
        Value::Object(fields) => fields,
        _ => Map::new(),
    };
    parts.into_iter().flat_map(fields).collect()
}

fn head(id: &str, category: &str, kind: &str, section: &Section, extras: Extras) -> Value {
    let mut head = json!({"plugin_id": id, "plugin_category": category, "type": kind});
    if extras.config {
        head["config"] = section.dump().into_iter().collect();
    }
    head
}

fn output(view: &OutputView, extras: Extras) -> Entry {
    let (status, buffer) = (&view.status, view.status.buffer.as_ref());
    let retry = extras.retry.then(|| json!({"retry": retry(buffer)}));
    merge([
        head(&status.id, "output", status.kind, &view.section, extras),
        json!({"output_plugin": !matches!(status.kind, "copy" | "forest")}),
        totals(&status.counters),
        buffer.map(backlog).unwrap_or_default(),
        retry.unwrap_or_default(),
    ])
}

fn totals(counters: &OutputCounters) -> Value {
    let retries = counters.retries.get();
    json!({
        "retry_count": retries,
        "emit_records": counters.received.get(),
        "emit_size": counters.received_bytes.get(),
        "emit_count": counters.frames.get(),
        "write_count": counters.writes.get() + retries,
        "write_secondary_count": counters.secondary_writes.get(),
        "rollback_count": retries,
        "slow_flush_count": counters.slow_writes.get(),
        "flush_time_count": counters.write_millis.get(),
        "drop_oldest_chunk_count": counters.dropped_batches.get(),
    })
}

fn backlog(buffer: &BufferStatus) -> Value {
    let used = buffer.waiting_bytes as f64 / buffer.limit_bytes.max(1) as f64;
    let mut fields = json!({
        "buffer_queue_length": buffer.due_files,
        "buffer_timekeys": buffer.slices,
        "buffer_total_queued_size": buffer.waiting_bytes,
        "buffer_stage_length": buffer.waiting_files.saturating_sub(buffer.due_files),
        "buffer_stage_byte_size": buffer.waiting_bytes.saturating_sub(buffer.due_bytes),
        "buffer_queue_byte_size": buffer.due_bytes,
        "buffer_available_buffer_space_ratios": ((1.0 - used).max(0.0) * 1000.0).round() / 10.0,
    });
    if let (Some(oldest), Some(newest)) = (buffer.slices.first(), buffer.slices.last()) {
        fields["buffer_oldest_timekey"] = json!(oldest);
        fields["buffer_newest_timekey"] = json!(newest);
    }
    fields
}

/// Fluentd has one retry state per output. The file that has failed longest stands for it.
fn retry(buffer: Option<&BufferStatus>) -> Value {
    let text = |time: SystemTime| {
        let local = Zone::local().at(Time::from_seconds(unix_seconds(time) as i64));
        local.format("%Y-%m-%d %H:%M:%S %z")
    };
    match buffer.and_then(longest_failing) {
        Some((file, retry)) => json!({
            "start": text(retry.since),
            "steps": retry.attempts.saturating_sub(1),
            "next_time": text(file.next_flush),
        }),
        None => json!({}),
    }
}
