//! Follows log files through rotations and crashes, so that each line is read once.
//!
//! A *watch* is a path that the conf matches. Each file that has been at that path is a
//! *generation*, and one stream in the sense of [`Position`](logchute_core::api::Position). A
//! *survey* finds where the generations of a watch are now, and which later ones there are.
//!
//! | Module | Job |
//! |---|---|
//! | `tailer` | [`Tailer`], which decides what is polled, surveyed, read and saved |
//! | `watch`, `watches`, `store`, `pos_file` | What is known of each watch; its checkpoint; Fluentd's positions |
//! | `survey`, `names`, `listing` | Where files have gone, and what their names say of their order |
//! | `content`, `fingerprint` | A file's bytes, unpacked if need be; telling files apart by them |
//! | `read`, `lines`, `records` | One turn at a file: bytes to lines, and lines to records |
//! | `fs` | The seam to the file system |
//!
//! Start with `tailer/mod.rs`, and then `survey/mod.rs`.
//!
//! # Invariants
//!
//! - A generation is in the checkpoint, with marks of its first two lines, before those are read.
//! - A watch has one chunk under way, and a chunk that fails is read again with the same range.
//! - An offset moves only once its chunk is durable, so the checkpoint is never ahead of an output.
//! - A survey counts only if the names that it looked at did not change meanwhile.
//! - This crate has no thread and no clock, and it parses nothing.

mod content;
mod fingerprint;
pub mod fs;
mod lines;
mod listing;
mod names;
mod open_files;
mod pos_file;
mod read;
mod records;
mod rules;
mod store;
mod survey;
mod tailer;
#[cfg(test)]
mod tests;
mod watch;
mod watches;

pub use pos_file::PosFile;
pub use read::{Chunk, preview};
pub use records::{Grouping, LineTest, Text};
pub use rules::{GroupLimit, Now, Paths, Reading, Rules};
pub use tailer::Tailer;
