//! A durable log of records, and what is waiting in it.
//!
//! Records are appended in [`Transaction`]s under opaque keys, read back per key in order, and
//! released once delivered. A record may have an opaque *origin*. Small *notes* are stored
//! atomically with releases, for whoever delivers. Every call blocks on a [`Disk`](disk::Disk);
//! this crate has no thread and no clock.
//!
//! # Invariants
//!
//! - A transaction is stored whole or not at all, with its [`Receipt`] and its [`Position`], and is
//!   readable only once synced.
//! - The records of one key form a *stream*, numbered without gaps unless the disk damaged some.
//!   A drained stream is forgotten, and its number is never used again.
//! - Segments are in the order of their records. Compaction merges adjacent ones in place.
//! - After a failed write or sync a file is cut back to its synced length before it is used again.
//! - Nothing is appended to a file that the next process would not find.
//! - Memory grows with streams and with segments, never with their product: the index that says
//!   where a stream's records lie is at the end of each segment.
//!
//! Start with `append.rs` for the way in, `read.rs` for the way out, and `recovery.rs` for what
//! happens after a crash. `docs/buffer-format.md` gives the bytes.

mod append;
mod block_file;
mod body;
mod buffer;
mod compat;
mod dead_letter;
pub mod disk;
mod entry;
mod format;
mod index;
mod journal;
mod names;
mod origins;
mod pool;
mod positions;
mod read;
mod receipts;
mod reclaim;
mod records;
mod recovery;
mod reserve;
mod restore;
mod scan;
mod state;
#[cfg(test)]
mod tests;
mod transaction;
mod unsealed;
mod walk;

pub use body::{BodyId, BodyReader, BodyWriter};
pub use buffer::{Buffer, Options};
#[doc(hidden)]
pub use compat::*;
pub use dead_letter::{DeadLetterFile, DeadLetterKind};
pub use format::OpenError;
pub use journal::Change;
pub use origins::Origins;
pub use positions::Position;
pub use read::{Limit, Reader, Span, VerifiedSpan};
pub use receipts::Receipt;
pub use records::Records;
pub use state::{Key, Marks, Usage, Waiting};
pub use transaction::{Lane, Sealed, Transaction};
