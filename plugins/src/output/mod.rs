//! Outputs: what a `<match>` can be.

pub mod copy;
pub mod file;
mod file_key;
pub mod forest;
pub mod forward;
#[cfg(feature = "kafka")]
pub mod kafka;
pub mod missing;
mod notes;
pub mod null;
pub(crate) mod record_modifier;
pub(crate) mod record_reformer;
pub mod relabel;
mod retag;
pub mod rewrite_tag_filter;
pub mod secondary_file;
pub mod stdout;
pub mod unbuffered;
pub mod webhdfs;

pub use file_key::{FileKey, FileKind};
