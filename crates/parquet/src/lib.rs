//! Turns events into typed rows, and rows into Parquet files.
//!
//! A [`RowFormat`] converts an event as it arrives, and the row waits in the buffer. A
//! [`FileWriter`] later turns a file's rows into row groups. [`Proposal`] suggests columns for
//! sample records.
//!
//! # Invariants
//!
//! - Whatever a record holds is in a column or in the extra column.
//! - A row holds only values that Hive, Spark, DuckDB and pyarrow all read alike.
//! - A writer holds one row group, whatever the size of its file.
//!
//! Start reading at `row/mod.rs`, which also gives the stored form of a row.

mod file;
mod proposal;
mod row;
#[cfg(test)]
mod tests;

pub use file::{FileWriter, PageCodec};
pub use proposal::Proposal;
pub use row::{Misfit, RowFormat, Schema, write_as_json};
