//! A durable log of records, and what is waiting in it.
//!
//! Records are appended in [`Transaction`]s under opaque keys, read back per key in order, and
//! released once delivered. Small *notes* are stored atomically with releases, for whoever
//! delivers. Every call blocks on a [`Disk`]; there is no thread and no clock in here.
//!
//! # Invariants
//!
//! - A transaction is stored whole or not at all, and is readable only once synced.
//! - The records of one key form a *stream*, numbered without gaps unless the disk damaged some.
//!   A drained stream is forgotten, and its number is never used again.
//! - Segments are in the order of their records. Compaction rewrites neighbours in place.
//! - After a failed write or sync a file is cut back to its synced length before it is used again.
//! - Memory grows with streams and with segments, never with their product: the index that says
//!   where a stream's records lie is at the end of each segment.
//!
//! `docs/buffer-format.md` gives the bytes.

mod append;
mod aside;
mod block_file;
mod body;
mod buffer;
pub mod disk;
mod entry;
mod format;
mod index;
mod journal;
mod names;
mod read;
mod reclaim;
mod records;
mod recovery;
mod reserve;
mod scan;
mod spares;
mod state;
#[cfg(test)]
mod tests;
mod transaction;
mod unsealed;
mod walk;

pub use aside::{Aside, AsideKind};
pub use body::{BodyId, BodyReader, BodyWriter};
pub use buffer::{Buffer, Options};
pub use format::OpenError;
pub use journal::Change;
pub use read::{Batch, Limit, Reader, Span};
pub use records::Records;
pub use state::{Key, Marks, Usage, Waiting};
pub use transaction::{Lane, Receipt, Sealed, Transaction};
