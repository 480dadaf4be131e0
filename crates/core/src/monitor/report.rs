//! The answer of `/status.json`, which the status page and `logchute status` show.
//!
//! Times are Unix seconds. Fields may be added in later releases, but none is changed or removed.

use serde::{Deserialize, Serialize};

use super::history::History;
pub use super::notices::{Notice, Severity};
pub use super::senders::{Acks, Sender};
use super::snapshot::{OutputView, is_in_outage, open_connections, unix_seconds};
pub use super::tail::{Gap, Tail, TailedFile};
use super::{Snapshot, notices, senders};
use crate::api::{BufferStatus, FileStatus, KafkaStatus, OpenFileStatus, TableStatus};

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
    /// The state in a few words: "Healthy", or the title of the worst notice.
    #[serde(default)]
    pub headline: String,
    /// The problems and any advice, each with its kind and next step; the worst first.
    #[serde(default)]
    pub notices: Vec<Notice>,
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
    /// Events are taken, but a notice needs a look.
    Failing,
    /// A buffer holds senders back, or refuses them.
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
    /// The report's `received_rate` at that moment.
    #[serde(default)]
    pub received_rate: f64,
    /// The report's `written_rate` at that moment.
    #[serde(default)]
    pub written_rate: f64,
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
    /// The topics that it reads, if it reads Kafka.
    pub kafka: Option<KafkaStatus>,
    /// The silent senders, then those without acks, then the others; at most a thousand.
    #[serde(default)]
    pub senders: Vec<Sender>,
    /// Whether senders have been forgotten, since there were more than that.
    #[serde(default)]
    pub has_more_senders: bool,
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
    /// Its table in the Hive metastore, if it keeps one.
    #[serde(default)]
    pub table: Option<TableStatus>,
    /// Why a crash may double a batch, if the conf would be exact with more rights.
    pub at_least_once: Option<String>,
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
    /// How many rolled files are written to and not yet finished.
    #[serde(default)]
    pub open_file_count: u64,
    /// Those due soonest; at most a few hundred.
    #[serde(default)]
    pub open_files: Vec<OpenFile>,
}

/// A rolled file that jobs cannot see until it is finished.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct OpenFile {
    /// The name that it is to get.
    pub path: String,
    /// The name that it has now.
    pub hidden_path: String,
    /// The events written to it.
    pub events: u64,
    /// Its length.
    pub bytes: u64,
    /// When it is finished, unless only its size will decide that.
    pub finish: Option<f64>,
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
    /// Whether they are those of an outage, and so perhaps another file's.
    #[serde(default)]
    pub is_outage: bool,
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
        let inputs = Input::all(snapshot);
        let notices = notices::find(snapshot, &inputs);
        let (state, headline) = notices::state(&notices);
        let problems = notices.iter().filter(|notice| notice.state != State::Ok);
        let latest = samples.last().copied().unwrap_or_default();
        Self {
            version: env!("CARGO_PKG_VERSION").into(),
            host: host.into(),
            time: unix_seconds(snapshot.time),
            started: unix_seconds(history.started),
            state,
            problems: problems.map(|notice| notice.text.clone()).collect(),
            headline: headline.into(),
            notices,
            received_rate: latest.received_rate,
            written_rate: latest.written_rate,
            unmatched: routing.unmatched.get(),
            filtered: routing.filtered.get(),
            errors: routing.errors.get(),
            inputs,
            outputs: snapshot.outputs.iter().map(Output::new).collect(),
            history: samples,
        }
    }
}

impl Input {
    /// One for each source of `snapshot`, in its order.
    pub(super) fn all(snapshot: &Snapshot) -> Vec<Self> {
        Vec::from_iter(snapshot.sources().map(|(input, counters)| Self {
            id: input.name.clone(),
            connections: open_connections(&counters),
            events: counters.events.get(),
            bytes: counters.bytes.get(),
            refused_frames: counters.refused_frames.get(),
            invalid_entries: counters.invalid_entries.get(),
            tail: (input.plugin.tail_status()).map(|it| Tail::new(&input.name, it, snapshot.time)),
            kafka: input.plugin.kafka_status(),
            senders: senders::list(&counters.senders, snapshot),
            has_more_senders: counters.senders.is_cut_short(),
        }))
    }
}

impl Output {
    fn new(view: &OutputView) -> Self {
        let status = &view.status;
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
            table: view.table.clone(),
            at_least_once: view.at_least_once.clone(),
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
            files: Vec::from_iter(status.files.iter().map(|file| File::new(file, status))),
            open_file_count: status.open_file_count,
            open_files: status.open_files.iter().map(OpenFile::new).collect(),
        }
    }
}

impl OpenFile {
    fn new(status: &OpenFileStatus) -> Self {
        Self {
            path: status.path.clone(),
            hidden_path: status.hidden_path.clone(),
            events: status.events,
            bytes: status.bytes,
            finish: status.finish.map(unix_seconds),
        }
    }
}

impl File {
    fn new(status: &FileStatus, buffer: &BufferStatus) -> Self {
        Self {
            path: status.path.clone(),
            events: status.events,
            bytes: status.bytes,
            next_flush: unix_seconds(status.next_flush),
            failure: status.retry.as_ref().map(|retry| Failure {
                since: unix_seconds(retry.since),
                attempts: retry.attempts,
                reason: retry.reason.clone(),
                is_outage: is_in_outage(buffer, retry),
            }),
        }
    }
}
