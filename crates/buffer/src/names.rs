//! The names of the files in a buffer's folder.

use std::sync::atomic::{AtomicU64, Ordering};

pub const FORMAT: &str = "format";
pub const JOURNAL: &str = "journal";
pub const RESERVE: &str = "reserve";

pub const SEGMENT: &str = "segment-";
pub const BODY: &str = "body-";
pub const DRAFT: &str = "draft-";
/// A file of dead letters that is written, but whose records may still be in the queue.
pub const LEAVING: &str = "leaving-";
pub const DEAD_LETTERS: &str = "aside-";
pub const REQUEUE: &str = "requeue-";
pub const DAMAGED: &str = "damaged-";

pub fn numbered(prefix: &str, number: u64) -> String {
    format!("{prefix}{number:016x}")
}

pub fn number(prefix: &str, name: &str) -> Option<u64> {
    u64::from_str_radix(name.strip_prefix(prefix)?, 16).ok()
}

pub fn paired(prefix: &str, first: u64, second: u64) -> String {
    format!("{prefix}{first:016x}-{second:016x}")
}

pub fn pair(prefix: &str, name: &str) -> Option<(u64, u64)> {
    let (first, second) = name.strip_prefix(prefix)?.split_once('-')?;
    Some((number("", first)?, number("", second)?))
}

pub fn draft() -> String {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    numbered(DRAFT, NEXT.fetch_add(1, Ordering::Relaxed))
}
