//! The answer of `/status.json`, which the status page and `logchute status` show.
//!
//! Times are Unix seconds. Fields may be added in later releases, but none is changed or removed.

use serde::{Deserialize, Serialize};

use super::Snapshot;
use super::history::History;
use super::snapshot::{blockage, failing, longest_failing, open_connections, unix_seconds};
pub use super::tail::{Gap, Tail, TailedFile};
use crate::api::{BufferStatus, FileStatus, OutputStatus};
use crate::plural::counted;

/// Rates are means over this many seconds.
const RECEIVED_SECONDS: f64 = 10.0;
/// Writes come in bursts, usually one a minute.
const WRITTEN_SECONDS: f64 = 60.0;

/// A collector at one moment.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Report {
    /// Its release.
    pub version: String,
    /// The machine it runs on.
    pub host: String,
    /// The moment, by its clock.
    pub time: f64,
    /// When it started.
    pub started: f64,
    /// How it is doing.
    pub state: State,
    /// What keeps the state from being `ok`, a sentence each.
    pub problems: Vec<String>,
    /// Events per second that the inputs have taken in the last ten seconds.
    pub received_rate: f64,
    /// Events per second that the buffers have delivered in the last minute.
    pub written_rate: f64,
    /// Events that no `<match>` took.
    pub unmatched: u64,
    /// Events that a filter dropped.
    pub filtered: u64,
    /// Events that a plugin could not handle.
    pub errors: u64,
    /// The inputs that bring events.
    pub inputs: Vec<Input>,
    /// Each `<match>` and `<store>`.
    pub outputs: Vec<Output>,
    /// The last ten minutes, ending now.
    pub history: Vec<Sample>,
}

/// How a collector is doing.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Events come in and go out.
    #[default]
    Ok,
    /// Some writes fail, a tailed file cannot be read, or data was lost. Events are still taken, and kept.
    Failing,
    /// A buffer takes nothing in.
    Blocked,
    /// It is starting or stopping.
    Unready,
}

/// Totals at one moment.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Sample {
    /// The moment.
    pub time: f64,
    /// Events that the inputs have taken.
    pub received: u64,
    /// Events that outputs with a buffer have delivered.
    pub written: u64,
    /// Bytes in those buffers.
    pub waiting_bytes: u64,
}

/// A `<source>`.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Input {
    /// Its name.
    pub id: String,
    /// Connections that are open.
    pub connections: u64,
    /// Events taken.
    pub events: u64,
    /// Bytes read.
    pub bytes: u64,
    /// Frames that got no ack.
    pub refused_frames: u64,
    /// Entries that were no events.
    pub invalid_entries: u64,
    /// The files that it follows, if it is a `tail`.
    pub tail: Option<Tail>,
}

/// A `<match>` or a `<store>`.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Output {
    /// Its name.
    pub id: String,
    /// Its `@type`.
    #[serde(rename = "type")]
    pub kind: String,
    /// What has become of its events.
    pub events: Events,
    /// The NameNodes it knows.
    pub namenodes: Vec<String>,
    /// The one that answered last, unless the last call reached none.
    pub active_namenode: Option<String>,
    /// Its buffer, if it has one.
    pub buffer: Option<Buffer>,
}

/// An output's events. The first two add up to the others and those that wait.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Events {
    /// Found in the buffer at the start, or queued again.
    pub recovered: u64,
    /// Routed to it.
    pub received: u64,
    /// Confirmed by the destination.
    pub written: u64,
    /// Sent again by a sender, and not stored twice.
    pub resent: u64,
    /// Not stored and not acknowledged.
    pub refused: u64,
    /// Given to `<secondary>`.
    pub diverted: u64,
    /// Kept on disk, outside the queue.
    pub set_aside: u64,
    /// Dropped as the conf asks.
    pub dropped: u64,
    /// Beyond the bounds of `<late>`. These are among the others, and no part of the sum.
    #[serde(default)]
    pub out_of_bounds: u64,
}

/// What waits in an output.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Buffer {
    /// Events not yet delivered.
    pub waiting_events: u64,
    /// Their formatted size.
    pub waiting_bytes: u64,
    /// Files they wait for.
    pub waiting_files: u64,
    /// The buffer's size on disk.
    pub disk_bytes: u64,
    /// `total_limit_size`, which bounds the formatted size.
    pub limit_bytes: u64,
    /// When the oldest waiting event arrived.
    pub oldest: Option<f64>,
    /// The failing files, then those due soonest; at most a few hundred.
    pub files: Vec<File>,
}

/// A file that has events waiting.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct File {
    /// Where they go.
    pub path: String,
    /// How many they are.
    pub events: u64,
    /// Their formatted size.
    pub bytes: u64,
    /// The next attempt to write.
    pub next_flush: f64,
    /// Set while writes fail.
    pub failure: Option<Failure>,
}

/// A run of failed attempts.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Failure {
    /// The first of them.
    pub since: f64,
    /// How many they are.
    pub attempts: u32,
    /// Why the last one failed.
    pub reason: String,
}

impl State {
    /// Whether senders should be pointed at such a collector.
    pub fn is_ready(self) -> bool {
        matches!(self, Self::Ok | Self::Failing)
    }
}

impl Report {
    /// The report on `snapshot`, from the collector on `host`.
    pub(super) fn new(snapshot: &Snapshot, history: &History, host: &str) -> Self {
        let samples = history.until(snapshot);
        let routing = snapshot.pipeline.routing();
        let inputs = snapshot.sources().map(|(input, counters)| Input {
            id: input.name.clone(),
            connections: open_connections(&counters),
            events: counters.events.get(),
            bytes: counters.bytes.get(),
            refused_frames: counters.refused_frames.get(),
            invalid_entries: counters.invalid_entries.get(),
            tail: (input.plugin.tail_status()).map(|it| Tail::new(&input.name, it, snapshot.time)),
        });
        let inputs: Vec<_> = inputs.collect();
        let (state, problems) = diagnose(snapshot, &inputs);
        let outputs = snapshot.outputs.iter();
        Self {
            version: env!("CARGO_PKG_VERSION").into(),
            host: host.into(),
            time: unix_seconds(snapshot.time),
            started: unix_seconds(history.started),
            state,
            problems,
            received_rate: rate(&samples, RECEIVED_SECONDS, |sample| sample.received),
            written_rate: rate(&samples, WRITTEN_SECONDS, |sample| sample.written),
            unmatched: routing.unmatched.get(),
            filtered: routing.filtered.get(),
            errors: routing.errors.get(),
            inputs,
            outputs: outputs.map(|output| Output::new(&output.status)).collect(),
            history: samples,
        }
    }
}

fn diagnose(snapshot: &Snapshot, inputs: &[Input]) -> (State, Vec<String>) {
    let buffers = || snapshot.buffers();
    let blockages: Vec<_> = buffers().filter_map(|(o, b)| blockage(o, b)).collect();
    let failures = buffers().flat_map(|(o, b)| [failure(o, b), loss(o)]);
    let tails = inputs.iter().flat_map(|input| &input.tail);
    let unread = tails.flat_map(|tail| tail.problems.clone());
    let failures: Vec<_> = failures.flatten().chain(unread).collect();
    match (snapshot.unready(), &blockages[..], &failures[..]) {
        (Some(reason), [], _) => (State::Unready, vec![reason]),
        (None, [], []) => (State::Ok, Vec::new()),
        (None, [], _) => (State::Failing, failures),
        _ => (State::Blocked, [blockages, failures].concat()),
    }
}

fn loss(output: &OutputStatus) -> Option<String> {
    let (id, path) = (&output.id, output.counters.losses.recent()?);
    Some(format!(
        "{id} found that {path:?} lacks data which HDFS had confirmed"
    ))
}

fn failure(output: &OutputStatus, buffer: &BufferStatus) -> Option<String> {
    let (_, retry) = longest_failing(buffer)?;
    let count = failing(buffer).count();
    let is_cut_short = count == buffer.files.len() && (count as u64) < buffer.waiting_files;
    let files = match is_cut_short {
        true => format!("{count} or more files"),
        false => counted(count as u64, "file"),
    };
    Some(format!(
        "{} cannot write {files}: {}",
        output.id, retry.reason
    ))
}

/// A total falls when a reload removes a plugin, so only the rises count.
fn rate(samples: &[Sample], seconds: f64, total: fn(&Sample) -> u64) -> f64 {
    let now = samples.last().map_or(0.0, |last| last.time);
    let start = samples.iter().rposition(|s| now - s.time >= seconds);
    match &samples[start.unwrap_or(0)..] {
        recent @ [first, _, ..] => {
            let rise = |pair: &[Sample]| total(&pair[1]).saturating_sub(total(&pair[0]));
            recent.windows(2).map(rise).sum::<u64>() as f64 / (now - first.time)
        }
        _ => 0.0,
    }
}

impl Output {
    fn new(status: &OutputStatus) -> Self {
        let (counters, cluster) = (&status.counters, status.cluster.clone().unwrap_or_default());
        Self {
            id: status.id.clone(),
            kind: status.kind.into(),
            events: Events {
                recovered: counters.recovered.get(),
                received: counters.received.get(),
                written: counters.written.get(),
                resent: counters.resent.get(),
                refused: counters.refused.get(),
                diverted: counters.diverted.get(),
                set_aside: counters.set_aside.get(),
                dropped: counters.dropped.get(),
                out_of_bounds: counters.out_of_bounds.get(),
            },
            namenodes: cluster.namenodes,
            active_namenode: cluster.active,
            buffer: status.buffer.as_ref().map(Buffer::new),
        }
    }
}

impl Buffer {
    fn new(status: &BufferStatus) -> Self {
        Self {
            waiting_events: status.waiting_events,
            waiting_bytes: status.waiting_bytes,
            waiting_files: status.waiting_files,
            disk_bytes: status.disk_bytes,
            limit_bytes: status.limit_bytes,
            oldest: status.oldest.map(unix_seconds),
            files: status.files.iter().map(File::new).collect(),
        }
    }
}

impl File {
    fn new(status: &FileStatus) -> Self {
        Self {
            path: status.path.clone(),
            events: status.events,
            bytes: status.bytes,
            next_flush: unix_seconds(status.next_flush),
            failure: status.retry.as_ref().map(|retry| Failure {
                since: unix_seconds(retry.since),
                attempts: retry.attempts,
                reason: retry.reason.clone(),
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn received_rate(totals: &[(f64, u64)]) -> f64 {
        let sample = |&(time, received): &(f64, u64)| Sample {
            time,
            received,
            ..Sample::default()
        };
        rate(&Vec::from_iter(totals.iter().map(sample)), 10.0, |s| {
            s.received
        })
    }

    #[test]
    fn a_rate_covers_the_last_ten_seconds_and_ignores_a_total_that_falls() {
        assert_eq!(received_rate(&[(5.0, 70)]), 0.0);
        assert_eq!(received_rate(&[(0.0, 0), (2.0, 8)]), 4.0);
        assert_eq!(received_rate(&[(0.0, 0), (10.0, 900), (20.0, 950)]), 5.0);
        assert_eq!(received_rate(&[(0.0, 900), (5.0, 0), (10.0, 30)]), 3.0);
    }
}
