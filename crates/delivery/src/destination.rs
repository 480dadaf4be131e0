//! What an output with a buffer has to supply.

use std::any::Any;
use std::borrow::Cow;
use std::io;
use std::sync::Arc;

use logchute_buffer::{Buffer, Change, Key, Waiting};
use logchute_core::Warning;
use logchute_core::api::{ClusterStatus, OpenFileStatus, OutputCounters, StartError, TableStatus};
use logchute_core::placeholder::{self, PathTemplate};
use logchute_event::FieldPath;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::late::Late;

/// Begins the name of each note in which a sink keeps unfinished work; the key follows.
pub const WORK_NOTES: &[u8] = b"work/";
/// Begins the name of each note of a pending completion marker; the folder follows.
pub const MARKER_NOTES: &[u8] = b"marker/";
/// Begins the name of each note of a pending partition; the folder follows.
pub const PARTITION_NOTES: &[u8] = b"partition/";
/// Begins the name of each note with events that a filter holds.
pub const HELD_NOTES: &[u8] = b"held/";
/// Begins the name of each note with the schema of typed rows; its digest follows.
pub const SCHEMA_NOTES: &[u8] = b"schema/";

/// The path in a key, which is all that follows its first zero byte.
pub fn key_path(key: &[u8]) -> io::Result<Cow<'_, str>> {
    let zero = key.iter().position(|&byte| byte == 0);
    let zero = zero.ok_or_else(|| io::Error::other("the buffer holds a key without a path"))?;
    Ok(String::from_utf8_lossy(&key[zero + 1..]))
}

/// The path in a key, as people are shown it.
pub(crate) fn shown_path(key: &[u8]) -> String {
    key_path(key).map_or_else(|_| "(unknown)".to_owned(), |it| placeholder::display(&it))
}

/// Where a buffer's records go.
pub trait Destination: Any + Send + Sync {
    /// Equal for two outputs if either may deliver the other's backlog. It holds no secret.
    fn identity(&self) -> String;

    /// The name under which it writes, where collectors share a destination.
    fn writer(&self) -> Option<&str> {
        None
    }

    /// The record fields that [`Destination::key`] needs.
    fn fields(&self) -> &[FieldPath] {
        &[]
    }

    /// What the path in its keys is resolved from. Without one, that path is the tag.
    fn template(&self) -> Option<&PathTemplate> {
        None
    }

    /// Counts the events for which a placeholder of its template gives nothing.
    fn empty_placeholders(&self) -> Option<&Warning> {
        None
    }

    /// The key of events with this tag, slice and text of the fields: a header, a zero byte and
    /// a path. It must say all that delivery needs, so that a backlog drains after any change of
    /// the conf.
    fn key(&self, tag: &str, slice: i64, values: &[&[u8]]) -> Key;

    /// Whether its buffer keeps a manifest, for which each record's origin needs its event's time.
    fn has_manifest(&self) -> bool {
        false
    }

    /// Whether Fluentd's chunks for this output hold events, which it formats only as it delivers.
    fn has_chunks_of_events(&self) -> bool {
        false
    }

    /// Its `<late>`. If that can have a path, [`Destination::key_at`] is needed too.
    fn late(&self) -> Option<&Late> {
        None
    }

    /// As [`Destination::key`], with `path` in place of its own template.
    fn key_at(&self, _path: &PathTemplate, tag: &str, slice: i64, values: &[&[u8]]) -> Key {
        self.key(tag, slice, values)
    }

    /// In a `<secondary>`: its own `key`, changed to suit records that were formatted for the
    /// primary's key `stored`. The conf may have had another format then.
    fn adapt_key(&self, key: Key, _stored: &[u8]) -> Key {
        key
    }

    /// What the work under `key` in `buffer` has left at the destination, and the key of its file.
    fn unsettled(&self, buffer: &Buffer, key: &[u8]) -> Option<(Key, Unsettled)> {
        let work = buffer.note(&[WORK_NOTES, key].concat());
        work.map(|_| (key.into(), Unsettled::InDoubt))
    }

    /// Makes the [`Sink`] that delivers from `buffer`, without any network traffic.
    fn carrier(
        &self,
        buffer: Arc<Buffer>,
        counters: Arc<OutputCounters>,
    ) -> Result<Arc<dyn Sink>, StartError>;

    /// The cluster that it writes to, if any.
    fn cluster_status(&self) -> Option<ClusterStatus> {
        None
    }

    /// The table that it keeps in a metastore, if any.
    fn table_status(&self) -> Option<TableStatus> {
        None
    }

    /// Why a crash may double a batch, if the conf would be exact with more rights.
    fn at_least_once(&self) -> Option<String> {
        None
    }
}

/// Delivers from one buffer. No two calls that change anything run at once for one key.
pub trait Sink: Send + Sync {
    /// The keys that have work left from an earlier run, whether or not records wait for them.
    fn unfinished(&self) -> Vec<Key> {
        Vec::new()
    }

    /// The wall time at which `key` is next to be delivered. It must not block. It is asked again
    /// after a job, when records arrive, and when the wall clock steps.
    fn due(&self, _key: &Key, timing: &FlushTiming) -> Option<i64> {
        timing.flush_at
    }

    /// Delivers at most one batch, releases it, and counts it as written. It runs on a thread of
    /// its own and may block.
    fn deliver(&self, job: &mut Job) -> Result<(), Failure>;

    /// Whether the jobs of `key` ask another service than the destination, and have no records. They
    /// take no slot, and neither wait for an outage nor begin or end one. One that fails is retried
    /// for ever, and is the sink's to report.
    fn is_auxiliary(&self, _key: &Key) -> bool {
        false
    }

    /// The changes that forget the work on `key`, to be made together with releasing its oldest
    /// records to somewhere else. `None` while any of them may have reached the destination.
    fn withdraw(&self, _key: &Key, _exit: Exit) -> Option<Vec<Change>> {
        Some(Vec::new())
    }

    /// Runs `exit`, which withdraws records of `key` [for good](Exit::ForGood) and commits that. A sink
    /// whose changes are to a note that other keys share keeps their jobs from it meanwhile.
    fn guard_exit(
        &self,
        _key: &Key,
        exit: &dyn Fn() -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        exit()
    }

    /// The keys that [`Sink::withdraw`] or any job may have given work since this was last asked.
    fn take_new_keys(&self) -> Vec<Key> {
        Vec::new()
    }

    /// Whether its jobs may go on beside those of the sink that replaces it, for other keys. A sink
    /// whose jobs cannot be dropped needs this, and must keep nothing in memory that both change.
    fn may_overlap_successor(&self) -> bool {
        false
    }

    /// The wall clock has jumped by this much. Every key's due time is asked for again.
    fn clock_stepped(&self, _step_millis: i64) {}

    /// The process is being drained, and goes on to the next stage once no key is due at any time.
    /// So work that cannot be done soon must stop being due, and be among the [`Sink::remarks`].
    fn enter(&self, _stage: DrainStage) {}

    /// What a drain has had to leave undone, in words. None of it may hold events.
    fn remarks(&self) -> Vec<String> {
        Vec::new()
    }

    /// The buffer is about to be closed, and no job runs. `job` has no key, and is dropped soon.
    fn close(&self, _job: &mut Job) {}

    /// Events that have left the queue and are not delivered yet.
    fn held_events(&self) -> u64 {
        0
    }

    /// The keys that have a file which is written to and not yet finished.
    fn open_keys(&self) -> Vec<Key> {
        Vec::new()
    }

    /// That file of `key`, for the status page. It must not block.
    fn open_file(&self, _key: &Key, _timing: &FlushTiming) -> Option<OpenFileStatus> {
        None
    }

    /// `key` in words, for logs and the status page.
    fn describe(&self, key: &Key) -> String {
        shown_path(key)
    }
}

/// How far a drain is. Each stage begins once all sinks have done the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DrainStage {
    /// No more events come in. What waits is delivered, and open files are finished.
    Emptying,
    /// What follows the data is written, as far as it is due. This stage also begins when time
    /// runs short, so data may be left.
    Marking,
    /// No buffer of this process holds anything, which other collectors may be told.
    Leaving,
}

/// Events that are neither only in the queue nor visible at the destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unsettled {
    /// Their write may have landed.
    InDoubt,
    /// They are in a file that is not finished.
    Hidden,
}

/// How records leave a buffer undelivered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// As dead letters, which can be queued again.
    Aside,
    /// To `<secondary>`, or dropped.
    ForGood,
}

/// What the buffer and its schedule say about a key.
#[derive(Clone, Copy, Debug)]
pub struct FlushTiming {
    /// The wall clock.
    pub now_millis: i64,
    /// The records that wait under the key.
    pub waiting: Option<Waiting>,
    /// When the flush settings make those records due.
    pub flush_at: Option<i64>,
    /// A size limit, a full buffer or a signal makes it due, and not just the time.
    pub is_pressed: bool,
    /// The output is about to stop, so open files are to be finished.
    pub is_finishing: bool,
    /// The time since which the buffer has taken frames without a break. A marker waits for senders
    /// that were held up before then to catch up.
    pub taking_since_millis: i64,
}

impl FlushTiming {
    /// For a job that is to take no records.
    pub fn idle(now_millis: i64) -> Self {
        Self {
            now_millis,
            waiting: None,
            flush_at: None,
            is_pressed: false,
            is_finishing: false,
            taking_since_millis: now_millis,
        }
    }
}

/// One call of [`Sink::deliver`].
pub struct Job {
    /// What to deliver.
    pub key: Key,
    /// Why the key is due.
    pub outlook: FlushTiming,
    /// Other keys whose due time this job has changed.
    pub woken: Vec<Key>,
    pub(crate) runtime: Handle,
    pub(crate) cancelled: CancellationToken,
}

impl Job {
    /// Runs `future`, and drops it if the output has to stop first.
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> Result<T, Failure> {
        let finished = self
            .runtime
            .block_on(self.cancelled.run_until_cancelled(future));
        finished
            .ok_or_else(|| Failure::Waiting("the output is stopping or being reloaded".to_owned()))
    }
}

/// Why a job did not get through, in words that hold no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// This key fails; others may not.
    File {
        /// The whole message.
        reason: String,
        /// The part of it that names no server. A failure is logged again only when this changes.
        cause: String,
    },
    /// Every key would fail. Only one is retried then, and the rest resume when it succeeds.
    Everything(String),
    /// Nothing has failed, but the result is not known yet, so the job is repeated soon. This uses
    /// up no attempt and ends no outage.
    Waiting(String),
}

impl Failure {
    /// A [`Failure::File`] whose reason is its cause.
    pub fn file(reason: impl ToString) -> Self {
        let (reason, cause) = (reason.to_string(), reason.to_string());
        Self::File { reason, cause }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::file(error)
    }
}
