//! Reading and writing Kafka exactly once.
//!
//! | Module | Job |
//! |---|---|
//! | [`read`] | Moves messages into the outputs: as a member of a group, or from fixed partitions |
//! | [`write`] | Moves a buffer's records into topics |
//! | `client` | Gives both their clients, from librdkafka. It needs the feature of that name |
//!
//! Start with `read/group.rs` and `write/publisher.rs`. `docs/kafka.md` gives the limits.
//!
//! # Invariants
//!
//! - The protocols reach brokers, disks and clocks only through traits, so the simulator runs them.
//! - Dropping one of their futures at any await is a crash, which they recover from.
//! - After an error the clients are dropped. New ones begin with
//!   [`Transactions::init_transactions`], and only then is a private group's offset believed.

#[cfg(feature = "client")]
pub mod client;
pub mod read;
pub mod write;

mod error;
mod partition;
mod transactions;

pub use error::{Error, Result};
pub use partition::{Offsets, Partition, Ranges, Topics, is_topic_name};
pub use transactions::{PrivateOffset, Transactions};
