//! Events as borrowed MessagePack: scanning, reading and printing them.
//!
//! A record stays in the bytes it arrived in. A [`Scanner`] finds where a value ends, a [`Cursor`]
//! reads it without allocating, and [`pack`] writes new ones.
//!
//! # Invariants
//!
//! - No input causes a panic, and no depth of nesting overflows the stack.
//! - The time to read or print a value does not grow with its depth.
//! - A map is read as Ruby reads it: a repeated key keeps its first place and takes its last value.
//! - [`json`] and [`text`] write the bytes that Fluentd writes.
//!
//! Start reading at [`Record`] in `value.rs`. `json/transcode.rs` is the path that most events take.

mod cursor;
mod fields;
pub mod json;
pub mod pack;
mod path;
mod scan;
pub mod strptime;
#[cfg(test)]
mod tests;
pub mod text;
mod time;
mod value;
mod walk;
mod zone;

pub use cursor::{Cursor, Token};
pub use fields::Fields;
pub use path::{FieldPath, PathError, Step};
pub use scan::{ScanError, Scanner, value_len, value_len_within};
pub use time::Time;
pub use value::{Array, Entries, Items, Record, Value};
pub use zone::{Zone, ZoneError, ZonedTime};

/// How many containers may lie inside one another in a record, itself included, unless set.
pub const DEFAULT_MAX_DEPTH: usize = 512;

/// A record and its time. The tag travels beside a run of events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event<'a> {
    /// When it happened.
    pub time: Time,
    /// What happened.
    pub record: Record<'a>,
}
