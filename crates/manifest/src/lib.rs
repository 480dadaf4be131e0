//! The manifest: a record of what became of each event of a buffer, and the audit that reads it.
//!
//! [`record`] keeps the record in the buffer and makes JSON lines of it. [`audit`] adds those
//! lines up and compares them with the files. Neither knows how a cluster is reached.
//!
//! # Invariants
//!
//! - An entry is stored in the same commit as the release or the rename that it tells of.
//! - Each record is counted as stored once: while it waits, or else as it leaves.
//! - A manifest's lines are numbered without gaps, and each run of them ends in a checkpoint.
//! - No line holds anything of a record but its tag and its time.
//!
//! Start with `line.rs`, which is the format that `docs/audit.md` describes.

pub mod audit;
mod counts;
mod line;
pub mod record;

pub use counts::{Counts, Row, Tally, UNSLICED_SECONDS};
pub use line::{Checkpoint, Entry, Kind, Line, Routing, VERSION};
