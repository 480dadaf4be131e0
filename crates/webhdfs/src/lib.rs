//! A WebHDFS client, and the protocol that makes each write count once.
//!
//! [`client`] speaks REST and implements [`Hdfs`]. [`commit`] is written against that trait alone,
//! so the simulator runs it unchanged. Neither knows anything of Fluentd or of the buffer's format.
//!
//! # Invariants
//!
//! - The client sends an upload once, and reports whether it can still land ([`Upload`]).
//! - The protocol sends a batch again only when HDFS shows that the earlier copy is not there and
//!   cannot arrive.
//! - No [`Error`] holds a secret.
//!
//! Start reading at [`Hdfs`], then [`commit::Writer::run`].

pub mod client;
pub mod commit;
mod error;
mod hdfs;

pub use client::ClusterStatus;
pub use error::{Error, ErrorKind, Hop};
pub use hdfs::{Body, Entry, Hdfs, Probe, Status, Upload, WriteOp};
