//! What the conf and the clocks tell a [`Tailer`](crate::Tailer).

use std::sync::Arc;
use std::time::Duration;

use encoding_rs::Encoding;

use crate::records::Grouping;

/// Both clocks at one moment. Every wait is measured by the first.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// The time since some start.
    pub uptime: Duration,
    /// Unix nanoseconds, which are compared with the times of files.
    pub wall: i64,
}

/// The paths that a source is to read.
pub trait Paths: Send + Sync {
    /// Changes when the patterns are edited.
    fn identity(&self) -> String;

    /// The paths that match now, or matched at a time from `since` on if patterns hold a time.
    fn expand(&self, since: i64, now: i64) -> Vec<String>;

    /// Whether a file at `path` would match now, however old it is.
    fn matches(&self, path: &str, now: i64) -> bool;

    /// The limit that a file at `path` shares with others.
    fn group(&self, _path: &str) -> Option<GroupLimit> {
        None
    }
}

/// How many records the files of a group may give in each period, in equal shares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct GroupLimit {
    /// Tells the group from others.
    pub number: usize,
    /// The records of all its files.
    pub records: u64,
    /// The period.
    pub period: Duration,
}

/// How the bytes of a file become records.
#[derive(Clone)]
pub struct Reading {
    /// That of a file without a byte order mark. With `None`, bytes are passed on as they are.
    pub encoding: Option<&'static Encoding>,
    /// A longer line is skipped, and a record of several lines ends at this size.
    pub max_line_bytes: usize,
    /// Which lines belong together.
    pub grouping: Grouping,
    /// A chunk ends at the first record after this many bytes.
    pub chunk_bytes: u64,
    /// Or at this many records.
    pub chunk_records: u64,
}

/// The settings of one source.
#[derive(Clone)]
pub struct Rules {
    /// What to read.
    pub paths: Arc<dyn Paths>,
    /// How to read it.
    pub reading: Reading,
    /// Whether to read what files held before the source first saw their pattern.
    pub read_from_head: bool,
    /// A rotated file is finished once it has not changed for this long.
    pub rotate_wait: Duration,
    /// A record of several lines is complete once its file has not changed for this long.
    pub flush_interval: Option<Duration>,
    /// How much may be read from one watch in a second.
    pub bytes_per_second: Option<u64>,
    /// How many files stay open between turns.
    pub max_open_files: usize,
}
