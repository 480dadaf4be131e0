//! What each kind of plugin does once it is configured.
//!
//! An [`Input`] opens a [`Frame`] on the [`Router`] and emits events into it. The router runs them
//! through each [`Filter`] and pushes them into one [`Staging`] per [`Output`]. Submitting the
//! frame gives a [`Durable`], and only when that resolves may the input acknowledge. A frame that
//! comes twice is recognised by its [`Receipt`], or by its [`Position`] if the input can read again.

mod filter;
mod format;
mod holder;
mod input;
mod kafka;
mod mask;
mod output;
mod position;
mod receipt;
mod senders;
mod status;
mod table;
mod tail;
mod watermark;

pub use filter::{Filter, Filtered};
pub use format::{
    Container, Format, Layout, ParquetLayout, Scratch, TimeCache, TimestampType, Unit, ValueClass,
};
pub use futures_util::future::BoxFuture;
pub use holder::{Holder, Onward, Target};
pub use input::{Frame, Input, Router};
pub use kafka::{KafkaStatus, TopicStatus};
pub use mask::{Addresses, Mask, WITHHELD};
pub use output::{Durable, Emitter, Output, Readiness, Refusal, Staging};
pub use position::{Position, PositionPool, StreamId};
pub use receipt::{Connection, Receipt};
pub use senders::{ACK_SETTINGS, Ack, SenderStatus, Senders};
pub use status::{
    Blockage, BufferStatus, ClusterStatus, Count, DeadLetterStatus, FileStatus, Histogram,
    InputCounters, Latest, Losses, OpenFileStatus, OutputCounters, OutputStatus, RetryStatus,
    SECONDS_BOUNDS, WhenFull,
};
pub use table::{LineShape, TableStatus};
pub use tail::{Gap, TailStatus, TailedFile};
pub use watermark::{Watermark, Watermarks};

/// Why a plugin could not start, in words that name the cause and the fix.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StartError(pub String);
