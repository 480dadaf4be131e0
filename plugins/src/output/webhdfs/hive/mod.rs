//! `<hive>`: keeps an external table in the Hive metastore, with a partition for each folder.
//!
//! | Module | Job |
//! |---|---|
//! | `settings`, `layout` | Read the conf: the metastore, and the table that the path and format make |
//! | `table` | A table at run time: the values of its folders, and its status |
//! | `partitions` | Notes a pending partition in the commit that follows a file's becoming visible |
//! | `queue`, `job` | Say which partition is due, and register it |
//!
//! # Invariants
//!
//! - A folder with a visible file is registered or has a note, unless the commit protocol has
//!   yet to learn that the file is visible.
//! - Only a folder with a note is registered, and its note is removed only after that was read back.
//! - Writing a file never calls the metastore, and the job that does is an auxiliary one.

mod job;
mod layout;
mod partitions;
mod queue;
mod settings;
mod table;

pub use layout::parquet_table;
pub(super) use partitions::{JOB_PREFIX, Partitions, Saving};
pub(super) use settings::{Files, TablesOfConf};
pub use settings::{Hive, HiveSettings};
pub use table::Table;
