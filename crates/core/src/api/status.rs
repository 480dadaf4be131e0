//! What plugins count, and how they describe their state.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use super::Senders;

/// A number that only grows.
#[derive(Debug, Default)]
pub struct Count(AtomicU64);

impl Count {
    /// Adds to it.
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Ordering::Relaxed);
    }

    /// Reads it.
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// The upper bounds of a [`Histogram`]'s buckets.
pub const SECONDS_BOUNDS: [f64; 12] = [
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0,
];

/// How long something took, many times over.
#[derive(Debug, Default)]
pub struct Histogram {
    /// One count per bound of [`SECONDS_BOUNDS`] and one for the rest; not cumulative.
    pub buckets: [Count; SECONDS_BOUNDS.len() + 1],
    /// The sum of all durations.
    pub total_micros: Count,
}

impl Histogram {
    /// Counts one duration.
    pub fn observe(&self, duration: Duration) {
        let seconds = duration.as_secs_f64();
        self.buckets[SECONDS_BOUNDS.partition_point(|&bound| bound < seconds)].add(1);
        self.total_micros.add(duration.as_micros() as u64);
    }
}

/// When something last happened, with a text such as its path.
#[derive(Debug, Default)]
pub struct Latest(Mutex<Option<(Instant, String)>>);

impl Latest {
    /// It has happened now.
    pub fn note(&self, text: impl Into<String>) {
        *self.0.lock() = Some((Instant::now(), text.into()));
    }

    /// It no longer matters.
    pub fn clear(&self) {
        *self.0.lock() = None;
    }

    /// Its age and text, if it has happened within `time`.
    pub fn within(&self, time: Duration) -> Option<(Duration, String)> {
        let (instant, text) = self.0.lock().clone()?;
        Some((instant.elapsed(), text)).filter(|(age, _)| *age < time)
    }
}

/// Files or folders that turned out to lack data which the destination had confirmed.
#[derive(Debug, Default)]
pub struct Losses {
    /// How often that was found.
    pub count: Count,
    last: Latest,
}

impl Losses {
    /// Long enough for a person who looks once a day.
    const SHOWN_FOR: Duration = Duration::from_secs(86_400);

    /// Counts a loss in `path`.
    pub fn note(&self, path: &str) {
        self.count.add(1);
        self.last.note(path);
    }

    /// The path of the last loss, if that was within a day.
    pub fn recent(&self) -> Option<String> {
        self.last.within(Self::SHOWN_FOR).map(|(_, path)| path)
    }
}

/// What an input has seen.
#[derive(Debug, Default)]
pub struct InputCounters {
    /// Events in frames that every output took.
    pub events: Count,
    /// Bytes read from senders.
    pub bytes: Count,
    /// Entries that were no events.
    pub invalid_entries: Count,
    /// Group markers, and frames of metrics or traces.
    pub other_signals: Count,
    /// Frames that got no ack: malformed, over a limit, or refused by an output.
    pub refused_frames: Count,
    /// Connections accepted.
    pub connections_opened: Count,
    /// Connections that have ended.
    pub connections_closed: Count,
    /// From the last byte of a frame to its ack.
    pub ack_latency: Histogram,
    /// Who has sent the events.
    pub senders: Senders,
}

/// What an output has done since the process started. All but the last group count events, and
/// `recovered + received = resent + refused + written + diverted + set_aside + dropped + waiting`.
#[derive(Debug, Default)]
pub struct OutputCounters {
    /// Found in the buffer at the start, or queued again.
    pub recovered: Count,
    /// Submitted to this output.
    pub received: Count,
    /// Recognised as a re-send and not stored again.
    pub resent: Count,
    /// Not stored, and not acknowledged.
    pub refused: Count,
    /// Confirmed by the destination.
    pub written: Count,
    /// Given to `<secondary>`.
    pub diverted: Count,
    /// Kept as dead letters.
    pub set_aside: Count,
    /// Dropped because the conf asks for that.
    pub dropped: Count,
    /// Arrived after their slice was over and waited for.
    pub late: Count,
    /// Filed under their arrival, since their time was beyond the bounds of `<late>`.
    pub out_of_bounds: Count,

    /// Frames submitted.
    pub frames: Count,
    /// Formatted bytes stored.
    pub received_bytes: Count,
    /// Batches confirmed.
    pub writes: Count,
    /// Bytes confirmed, after compression.
    pub written_bytes: Count,
    /// Milliseconds spent on writes.
    pub write_millis: Count,
    /// Writes slower than `slow_flush_log_threshold`.
    pub slow_writes: Count,
    /// Attempts that failed.
    pub retries: Count,
    /// Batches given to `<secondary>`.
    pub secondary_writes: Count,
    /// Batches dropped by `drop_oldest_chunk`.
    pub dropped_batches: Count,
    /// Files created.
    pub files_created: Count,
    /// Files published under their final name.
    pub files_finished: Count,
    /// Torn writes completed or cut.
    pub repairs: Count,
    /// Files renamed to shut out an unanswered write.
    pub fences: Count,
    /// Completion markers written.
    pub markers: Count,
    /// Confirmed data that was found to be gone.
    pub losses: Losses,
    /// The file whose events `drop_oldest_chunk` dropped last.
    pub last_drop: Latest,
    /// The file whose events went to `<secondary>` last.
    pub last_diversion: Latest,
    /// Why its manifest cannot be written, while that is so.
    pub manifest_failure: Latest,
    /// Syncs of the buffer.
    pub sync_latency: Histogram,
}

/// An output at one moment.
#[derive(Clone, Debug, Default)]
pub struct OutputStatus {
    /// Its `@type`.
    pub kind: &'static str,
    /// Its `@id`, or a name derived from its place in the conf.
    pub id: String,
    /// Its counters, which a reload keeps.
    pub counters: Arc<OutputCounters>,
    /// Its buffer, if it has one.
    pub buffer: Option<BufferStatus>,
    /// The cluster it writes to, if any.
    pub cluster: Option<ClusterStatus>,
}

/// What an output knows of the servers that it writes to.
#[derive(Clone, Debug, Default)]
pub struct ClusterStatus {
    /// The configured NameNodes or gateways, as `host:port`.
    pub namenodes: Vec<String>,
    /// The one that answered last, unless the last call reached none.
    pub active: Option<String>,
    /// How often another one took over.
    pub failovers: u64,
    /// Calls so far, as operation, outcome and count. Both names come from fixed sets.
    pub calls: Vec<(&'static str, &'static str, u64)>,
}

/// A buffer at one moment.
#[derive(Clone, Debug, Default)]
pub struct BufferStatus {
    /// Events not yet delivered.
    pub waiting_events: u64,
    /// Their formatted size.
    pub waiting_bytes: u64,
    /// Files they wait for.
    pub waiting_files: u64,
    /// How many of those files are due.
    pub due_files: u64,
    /// The bytes that wait for those.
    pub due_bytes: u64,
    /// The size of the log on disk.
    pub disk_bytes: u64,
    /// `total_limit_size`.
    pub limit_bytes: u64,
    /// When the oldest waiting event arrived.
    pub oldest: Option<SystemTime>,
    /// The starts of the waiting slices, in Unix seconds and in order.
    pub slices: Vec<i64>,
    /// Why frames wait or are refused at the moment.
    pub blocked: Option<String>,
    /// The kind of that reason.
    pub blockage: Option<Blockage>,
    /// Its `overflow_action`.
    pub when_full: WhenFull,
    /// Set while files are due and every one of them would fail.
    pub outage: Option<RetryStatus>,
    /// The files whose write takes far longer than it should, and how long it has taken.
    pub hanging: Vec<(String, Duration)>,
    /// What lies outside the queue, for each folder that the output delivers from.
    pub dead_letters: Vec<DeadLetterStatus>,
    /// How many rolled files are not yet finished.
    pub open_file_count: u64,
    /// Those due soonest; at most a few hundred.
    pub open_files: Vec<OpenFileStatus>,
    /// The failing files, then those due soonest; at most a few hundred.
    pub files: Vec<FileStatus>,
}

/// What keeps a buffer from taking frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blockage {
    /// Its disk is full or fails.
    Disk,
    /// `total_limit_size` is reached.
    Bytes,
    /// `max_waiting_files` is reached. Frames for the files that wait are still taken.
    Files {
        /// That setting.
        limit: u64,
    },
}

/// What a full buffer does with a frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WhenFull {
    /// It makes the frame wait.
    #[default]
    Wait,
    /// It refuses the frame.
    Refuse,
    /// It drops older events for it.
    DropOldest,
}

/// The files of one buffer that are outside its queue.
#[derive(Clone, Debug, Default)]
pub struct DeadLetterStatus {
    /// Where they are, unless that is in memory.
    pub folder: Option<String>,
    /// Files of events whose retries ran out.
    pub files: u64,
    /// Files of entries that failed their checksum.
    pub damaged_files: u64,
}

/// A rolled file that is not yet finished.
#[derive(Clone, Debug, Default)]
pub struct OpenFileStatus {
    /// The name that it is to get.
    pub path: String,
    /// The name that it has now.
    pub hidden_path: String,
    /// The events written to it.
    pub events: u64,
    /// Its length.
    pub bytes: u64,
    /// When it is finished, unless only its size will decide that.
    pub finish: Option<SystemTime>,
}

/// A file that has data waiting.
#[derive(Clone, Debug)]
pub struct FileStatus {
    /// Where the data goes.
    pub path: String,
    /// Events waiting.
    pub events: u64,
    /// Their formatted size.
    pub bytes: u64,
    /// The next attempt to write.
    pub next_flush: SystemTime,
    /// Set while writes fail.
    pub retry: Option<RetryStatus>,
}

/// A run of failed attempts.
#[derive(Clone, Debug)]
pub struct RetryStatus {
    /// The first failure.
    pub since: SystemTime,
    /// How many have failed.
    pub attempts: u32,
    /// Why the last one did.
    pub reason: String,
}
