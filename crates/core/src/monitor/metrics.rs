//! The `logchute_` metrics. Every label comes from the conf, a fixed set or a limited list of
//! files or topics, never from an event, so the number of series is bounded.

use std::sync::LazyLock;

use super::exposition::{Exposition, Labels};
use super::report::Input;
use super::snapshot::{failing, open_connections};
use super::{Snapshot, notices, senders};
use crate::api::{
    BufferStatus, ClusterStatus, Count, InputCounters, KafkaStatus, Mask, OutputCounters,
    TableStatus,
};

/// Lines of the collector's own log that could not be written.
pub static DROPPED_LOG_LINES: LazyLock<Count> = LazyLock::new(Count::default);

/// Adds all of logchute's own metrics.
pub fn add(out: &mut Exposition, snapshot: &Snapshot) {
    collector(out, snapshot);
    let inputs = Input::all(snapshot);
    notices::add_metrics(out, &notices::find(snapshot, &inputs));
    for ((source, counters), report) in snapshot.sources().zip(&inputs) {
        let labels = [("input", source.name.as_str()), ("type", source.kind)];
        input(out, &labels, &counters);
        senders::add_metrics(out, &labels, &report.senders);
        if let Some(status) = source.plugin.tail_status() {
            super::tail::add_metrics(out, &labels, &status);
        }
        if let Some(status) = &report.kafka {
            kafka(out, &labels, status);
        }
    }
    for status in snapshot.outputs.iter().map(|output| &output.status) {
        let labels = [("output", status.id.as_str()), ("type", status.kind)];
        events(out, &labels, &status.counters);
        if let Some(status_of_buffer) = &status.buffer {
            writes(out, &labels, &status.counters);
            buffer(out, &labels, snapshot, status_of_buffer);
        }
        if let Some(status) = &status.cluster {
            cluster(out, &labels, status);
        }
    }
    for output in &snapshot.outputs {
        if let Some(status) = &output.table {
            let labels = [
                ("output", output.status.id.as_str()),
                ("table", &status.name),
            ];
            table(out, &labels, status);
        }
    }
}

fn counters(out: &mut Exposition, prefix: &str, labels: &Labels, rows: &[(&str, &Count, &str)]) {
    for (name, count, help) in rows {
        out.counter(&format!("{prefix}_{name}_total"), help, labels, count.get());
    }
}

#[rustfmt::skip]
fn kafka(out: &mut Exposition, labels: &Labels, kafka: &KafkaStatus) {
    for topic in &kafka.topics {
        let labels = [labels, &[("topic", &topic.name)]].concat();
        out.gauge("logchute_kafka_lag_messages", "Offsets of a topic that no collector of the group has taken.", &labels, topic.lag);
        out.gauge("logchute_kafka_assigned_partitions", "Partitions of a topic that this collector reads.", &labels, topic.assigned);
    }
    out.counter("logchute_kafka_missed_messages_total", "Offsets that the brokers deleted before they were stored.", labels, kafka.missed_messages);
    out.gauge("logchute_kafka_failing", "1 while the brokers or a topic cannot be read.", labels, u8::from(kafka.error.is_some()));
    out.gauge("logchute_kafka_at_least_once", "1 while the source lacks the rights for transactions.", labels, u8::from(kafka.at_least_once.is_some()));
}

#[rustfmt::skip]
fn table(out: &mut Exposition, labels: &Labels, table: &TableStatus) {
    out.gauge("logchute_table_pending_partitions", "Folders with a visible file that are yet to be registered.", labels, table.pending_partitions);
    out.counter("logchute_table_registrations_total", "Times that a partition was added, or found to be there.", labels, table.registrations);
    out.gauge("logchute_table_conflict", "1 while the table or a partition does not fit the conf.", labels, u8::from(table.conflict.is_some()));
    out.gauge("logchute_table_failing", "1 while the metastore is away or refuses.", labels, u8::from(table.failure.is_some()));
}

#[rustfmt::skip]
fn collector(out: &mut Exposition, snapshot: &Snapshot) {
    out.gauge("logchute_build_info", "The release.", &[("version", env!("CARGO_PKG_VERSION"))], 1);
    let routing = snapshot.pipeline.routing();
    counters(out, "logchute", &[], &[
        ("unmatched_events", &routing.unmatched, "Events that no match took."),
        ("filtered_events", &routing.filtered, "Events that a filter dropped."),
        ("error_events", &routing.errors, "Events that a plugin could not handle."),
        ("reloads", &routing.reloads, "Confs loaded again and put to work."),
        ("failed_reloads", &routing.failed_reloads, "Reloads after which the old conf ran on."),
        ("dropped_log_lines", &DROPPED_LOG_LINES, "Lines of the collector's log that could not be written."),
    ]);
    for filter in snapshot.pipeline.filters() {
        for (rule, count) in filter.plugin.mask().map(Mask::matches).unwrap_or_default() {
            let labels = [("plugin", filter.name.as_str()), ("rule", rule)];
            out.counter("logchute_mask_matches_total", "Fields and pieces of text that a rule has masked.", &labels, count);
        }
    }
    for warning in snapshot.pipeline.warnings() {
        let labels = [("plugin", warning.plugin()), ("kind", warning.kind())];
        out.counter("logchute_warnings_total", "Events that a plugin accepted, but guessed about, changed or dropped.", &labels, warning.count());
    }
}

#[rustfmt::skip]
fn input(out: &mut Exposition, labels: &Labels, input: &InputCounters) {
    counters(out, "logchute_input", labels, &[
        ("events", &input.events, "Events in frames that every output took."),
        ("bytes", &input.bytes, "Bytes read from senders."),
        ("invalid_entries", &input.invalid_entries, "Entries that were no events."),
        ("other_signals", &input.other_signals, "Group markers, and frames of metrics or traces."),
        ("refused_frames", &input.refused_frames, "Frames that got no ack."),
        ("connections", &input.connections_opened, "Connections accepted."),
    ]);
    out.gauge("logchute_input_open_connections", "Connections open now.", labels, open_connections(input));
    out.histogram("logchute_input_ack_seconds", "From the last byte of a frame to its ack.", labels, &input.ack_latency);
}

#[rustfmt::skip]
fn events(out: &mut Exposition, labels: &Labels, output: &OutputCounters) {
    counters(out, "logchute_output", labels, &[
        ("recovered_events", &output.recovered, "Events found in the buffer at the start, or queued again."),
        ("received_events", &output.received, "Events routed to the output."),
        ("written_events", &output.written, "Events that the destination has confirmed."),
        ("resent_events", &output.resent, "Events that a sender sent again, and that were not stored twice."),
        ("refused_events", &output.refused, "Events not stored and not acknowledged."),
        ("diverted_events", &output.diverted, "Events given to the secondary output."),
        ("set_aside_events", &output.set_aside, "Events kept on disk, outside the queue."),
        ("dropped_events", &output.dropped, "Events dropped as the conf asks."),
    ]);
}

#[rustfmt::skip]
fn writes(out: &mut Exposition, labels: &Labels, output: &OutputCounters) {
    counters(out, "logchute_output", labels, &[
        ("late_events", &output.late, "Events that came after their slice was over and waited for."),
        ("out_of_bounds_events", &output.out_of_bounds, "Events beyond max_age or max_lead, which were filed under their arrival."),
        ("received_bytes", &output.received_bytes, "Formatted bytes stored."),
        ("written_bytes", &output.written_bytes, "Bytes confirmed, after compression."),
        ("writes", &output.writes, "Batches confirmed."),
        ("retries", &output.retries, "Attempts to write that failed."),
        ("files_created", &output.files_created, "Files created."),
        ("files_finished", &output.files_finished, "Files published under their final name."),
        ("markers", &output.markers, "Completion markers written."),
        ("losses", &output.losses.count, "Times that data which HDFS had confirmed was found to be gone."),
        ("repairs", &output.repairs, "Torn writes completed or cut."),
        ("fences", &output.fences, "Files renamed to shut out an unanswered write."),
    ]);
    let seconds = output.write_millis.get() as f64 / 1e3;
    out.counter("logchute_output_write_seconds_total", "Time spent on writes.", labels, seconds);
    out.histogram("logchute_buffer_sync_seconds", "Syncs of the buffer.", labels, &output.sync_latency);
}

#[rustfmt::skip]
fn buffer(out: &mut Exposition, labels: &Labels, snapshot: &Snapshot, buffer: &BufferStatus) {
    for (name, value, help) in [
        ("waiting_events", buffer.waiting_events, "Events not yet delivered."),
        ("waiting_bytes", buffer.waiting_bytes, "The formatted size of those events."),
        ("waiting_files", buffer.waiting_files, "Files that have events waiting."),
        ("due_files", buffer.due_files, "Files whose time to be written has come."),
        ("failing_files", failing(buffer).count() as u64, "Files whose last write failed, up to a few hundred."),
        ("open_files", buffer.open_file_count, "Rolled files that are not yet finished."),
        ("dead_letter_files", buffer.dead_letters.iter().map(|it| it.files).sum(), "Files of events whose retries ran out."),
        ("disk_bytes", buffer.disk_bytes, "The size of the buffer on disk."),
        ("limit_bytes", buffer.limit_bytes, "The buffer's total_limit_size."),
        ("blocked", buffer.blocked.is_some().into(), "1 while the buffer holds senders back or refuses them."),
    ] {
        out.gauge(&format!("logchute_buffer_{name}"), help, labels, value);
    }
    let age = snapshot.oldest_age(buffer).unwrap_or_default();
    out.gauge("logchute_buffer_oldest_age_seconds", "How long the oldest undelivered event has waited.", labels, age);
}

#[rustfmt::skip]
fn cluster(out: &mut Exposition, labels: &Labels, cluster: &ClusterStatus) {
    for &(op, outcome, count) in &cluster.calls {
        let labels = [labels, &[("op", op), ("outcome", outcome)]].concat();
        out.counter("logchute_hdfs_calls_total", "WebHDFS calls.", &labels, count);
    }
    for namenode in &cluster.namenodes {
        let labels = [labels, &[("namenode", namenode)]].concat();
        let is_active = u8::from(cluster.active.as_ref() == Some(namenode));
        out.gauge("logchute_hdfs_namenode_active", "1 for the NameNode that answered the last call.", &labels, is_active);
    }
    out.counter("logchute_hdfs_failovers_total", "Changes of the active NameNode.", labels, cluster.failovers);
}
