//! How an input that follows files describes its state.

use std::sync::Arc;
use std::time::SystemTime;

/// The files of one source at one moment. Counts are since the process started.
#[derive(Clone, Debug, Default)]
pub struct TailStatus {
    /// Those that cannot be read, then those furthest behind; at most a thousand.
    pub files: Vec<TailedFile>,
    /// How many paths are followed.
    pub tracked: u64,
    /// How many of them cannot be read.
    pub unreadable: u64,
    /// What keeps files from being found or begun, such as a folder that cannot be listed.
    pub errors: Vec<String>,
    /// The bytes in all of them that are not stored yet.
    pub lag_bytes: u64,
    /// The latest gaps, newest first; at most a hundred.
    pub gaps: Vec<Gap>,
    /// How many gaps there have been.
    pub gap_count: u64,
    /// The bytes that are known to be lost in them.
    pub gap_bytes: u64,
    /// How often a path has got a new file.
    pub rotations: u64,
    /// How often a file has been opened to be read.
    pub opened: u64,
    /// How many are open now.
    pub open: u64,
    /// Turns that a limit on the rate has put off.
    pub throttled: u64,
}

/// A path that is followed.
#[derive(Clone, Debug)]
pub struct TailedFile {
    /// As the pattern matched it.
    pub path: Arc<str>,
    /// That of the file that is there now, or 0.
    pub inode: u64,
    /// How far the file that is there now is stored.
    pub offset: u64,
    /// The bytes that are not stored yet, with those of its rotated files.
    pub lag_bytes: u64,
    /// How many rotated files are not finished.
    pub rotated_files: u64,
    /// Why it cannot be read.
    pub error: Option<String>,
}

/// A part of a file that was gone before it could be read.
#[derive(Clone, Debug)]
pub struct Gap {
    /// When that was found.
    pub time: SystemTime,
    /// The path that was followed.
    pub path: String,
    /// The bytes that are known to be lost. More may have been written unseen.
    pub bytes: u64,
    /// What had happened to the file.
    pub cause: &'static str,
}
