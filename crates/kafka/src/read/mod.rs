//! Moves messages into the outputs.
//!
//! | File | Job |
//! |---|---|
//! | `group.rs`, `claim.rs` | A member of a consumer group: it claims a batch, then stores it |
//! | `partitions.rs` | A reader of fixed partitions, whose offsets are positions in the buffers |
//! | `session.rs` | What both do with one set of clients: read, wait for room, store, find gaps |
//! | `state.rs` | What a source keeps on disk |
//! | `progress.rs` | The lag, and the time up to which all is stored |

mod batch;
mod claim;
mod group;
mod partitions;
mod progress;
mod session;
mod state;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use logchute_core::api::{BoxFuture, Frame, Position, Refusal, StreamId};

pub use self::batch::{Batch, Message};
pub use self::claim::Claim;
pub use self::group::GroupReader;
pub use self::partitions::PartitionReader;
pub use self::progress::{Progress, Survey};
pub use self::state::{State, StateFile};
use crate::{Offsets, Partition, Ranges, Result, Topics, Transactions};

/// A change of what the group has given this member. Fetching stops until it is assigned anew.
#[derive(Clone, Debug)]
pub enum Rebalance<M> {
    /// It has nothing.
    Revoked,
    /// It has these partitions, for as long as the brokers accept this membership.
    Assigned(Vec<Partition>, M),
}

/// Reads the messages of committed transactions, and those outside any.
#[expect(async_fn_in_trait, reason = "the protocols run on the caller's thread")]
pub trait Consumer {
    /// The member's id and the group's generation, as they were when the partitions were assigned.
    type Membership;

    /// The first offset that each partition still has.
    async fn log_starts(&mut self, partitions: &[Partition]) -> Result<Offsets>;

    /// The offset up to which each partition can be read.
    async fn log_ends(&mut self, partitions: &[Partition]) -> Result<Offsets>;

    /// The first `most` messages of each range, whoever has its partition.
    async fn fetch(&mut self, ranges: &Ranges, most: usize) -> Result<Batch>;

    /// Makes [`Consumer::poll`] go on from these offsets, and in no other partition.
    fn assign(&mut self, starts: &Offsets) -> Result;

    /// Fills `batch` for a short time, or until a rebalance. This also keeps it in its group.
    async fn poll(&mut self, batch: &mut Batch) -> Result<Option<Rebalance<Self::Membership>>>;
}

/// A consumer in the group that the conf names, with a producer for its transactions.
#[expect(async_fn_in_trait, reason = "the protocols run on the caller's thread")]
pub trait Member: Consumer + Transactions {
    /// Joins the group, or changes what it asks of it.
    fn subscribe(&mut self, topics: &Topics) -> Result;

    /// The group's offsets where it has any, once no open transaction can change them.
    async fn committed(&mut self, partitions: &[Partition]) -> Result<Offsets>;

    /// Adds the group's offsets to the transaction, unless the membership is over.
    async fn send_offsets(&mut self, offsets: &Offsets, membership: &Self::Membership) -> Result;

    /// Sets the group's offsets without a transaction.
    async fn commit(&mut self, offsets: &Offsets) -> Result;
}

/// The collector around a reader.
pub trait Host {
    /// Parses and routes a batch.
    fn frame(&mut self, batch: &Batch) -> std::result::Result<Box<dyn Frame>, Refusal>;

    /// The position of the last frame of `stream` that any output has.
    fn last_position(&self, stream: StreamId) -> Option<Position>;

    /// Those of the conf's topics that exist.
    fn topics(&self) -> Arc<Topics>;

    /// Takes the offsets up to which the assigned partitions are stored, while no batch is in hand.
    /// It returns where the partitions end, if the brokers have told that since the last call.
    fn reached(&mut self, next: &Offsets) -> Option<Offsets>;

    /// Takes what is to be counted, logged or shown.
    fn report(&mut self, event: Report);

    /// Whether the reader is to return as soon as it has stored what it must.
    fn is_stopping(&self) -> bool;

    /// The monotonic clock.
    fn uptime(&self) -> Duration;

    /// Resolves once that has advanced by `duration`.
    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()>;
}

/// What a reader tells its [`Host`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Report {
    /// The frame that was made last is durable.
    Stored,
    /// An output has refused that frame, whose batch will be tried again.
    Refused(Refusal),
    /// Fetching has stopped until the outputs have room, or goes on again.
    Paused(bool),
    /// The brokers have deleted messages before they were stored.
    Gap(Gap),
    /// They have deleted messages of a batch that one output has, and that another may lack.
    GapInStoredBatch(Gap),
    /// A partition has gone back to this offset, as when its topic is made anew.
    Rewound(Partition, i64),
    /// The last claim is gone, and with it any batch that was not stored.
    ClaimExpired,
    /// It stores and then commits from now on, for this reason.
    AtLeastOnce(String),
}

/// Offsets that were gone when they were to be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    /// Where.
    pub partition: Partition,
    /// They are among these.
    pub offsets: Range<i64>,
    /// How many they are. Not each was a message, if the topic has transactions or is compacted.
    pub missed: u64,
}
