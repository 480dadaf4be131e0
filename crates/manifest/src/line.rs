//! The lines of a manifest. Readers pass over fields that they do not know.

use serde::{Deserialize, Serialize};

use crate::{Counts, Tally};

/// Raised when a field changes its meaning, or a kind is added.
pub const VERSION: u32 = 1;

/// One line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    /// [`VERSION`].
    pub version: u32,
    /// The manifest's id. A buffer has one manifest at a time.
    pub manifest: String,
    /// Its number within that, from 0.
    pub number: u64,
    /// The collector.
    pub host: String,
    /// The output's name.
    pub output: String,
    /// What it says.
    #[serde(flatten)]
    pub entry: Entry,
    /// The rest of a [`Kind::Checkpoint`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Checkpoint>,
}

/// What a line tells of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Events have entered the buffer.
    Stored,
    /// Bytes are in a file, and the events in them have left the buffer.
    Commit,
    /// A file has a new name.
    Rename,
    /// Events went to `<secondary>`.
    Secondary,
    /// Events became dead letters.
    DeadLetter,
    /// Dead letters were queued again, where they count as stored once more.
    Requeue,
    /// Events were dropped from a full buffer.
    Drop,
    /// Events are gone from the buffer's disk.
    Loss,
    /// Events still waited when this manifest ended, and any later one counts them anew.
    CarryOver,
    /// All that happened before it has been told.
    Checkpoint,
}

/// What happened. It waits as a note in the buffer, so it is part of that format too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// What it is.
    pub kind: Kind,
    /// When, by the collector's clock.
    pub at_millis: i64,
    /// The file of a commit, or the old name in a rename.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The new name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    /// Where a commit's bytes begin. It is unknown among the bytes of another writer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
    /// How many they are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// Their XXH3 of 64 bits, in hex.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub xxh3: Option<String>,
    /// The total of `counts`.
    #[serde(default)]
    pub events: u64,
    /// The earliest second among the events.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first: Option<i64>,
    /// The latest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last: Option<i64>,
    /// The events by tag and slice.
    #[serde(default, skip_serializing_if = "Counts::is_empty")]
    pub counts: Counts,
}

impl Entry {
    /// An entry about the events of `tally`, and about no file.
    pub fn new(kind: Kind, at_millis: i64, tally: Tally) -> Self {
        let (file, to, offset, bytes, xxh3) = Default::default();
        Self {
            kind,
            at_millis,
            file,
            to,
            offset,
            bytes,
            xxh3,
            events: tally.counts.total(),
            first: tally.times.map(|it| it.0),
            last: tally.times.map(|it| it.1),
            counts: tally.counts,
        }
    }

    pub(crate) fn of_counts(kind: Kind, at_millis: i64, counts: Counts) -> Self {
        let times = None;
        Self::new(kind, at_millis, Tally { counts, times })
    }

    /// By how much it changes the number of waiting events, for each of its own.
    pub(crate) fn sign(&self) -> i64 {
        match self.kind {
            Kind::Stored => 1,
            Kind::Requeue | Kind::Rename | Kind::Checkpoint => 0,
            _ => -1,
        }
    }
}

/// The state of a buffer after the lines since the last checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The events that waited at the last one.
    pub waiting_before: u64,
    /// Those that wait now.
    pub waiting: u64,
    /// Further events that wait, and that a later line will count as stored.
    pub uncounted: u64,
    /// When the next checkpoint is due at the latest. There is none if the collector stops.
    pub next_millis: Option<i64>,
    /// The folders in which a write or a rename is under way.
    pub unsettled: Vec<String>,
    /// What never reached an output.
    pub routing: Routing,
}

/// Counts of the whole collector since it started. They are not synced, and a replay repeats them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Routing {
    /// Tells the counts of one process from those of the next.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_millis: Option<i64>,
    /// Events that a filter dropped.
    pub filtered: u64,
    /// Events that no `<match>` took.
    pub unmatched: u64,
    /// Events that went to `@ERROR`.
    pub errors: u64,
    /// Messages that were read from Kafka.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub kafka_read: u64,
    /// Offsets that Kafka deleted before they were stored.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub kafka_missed: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}
