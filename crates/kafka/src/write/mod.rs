//! Moves a buffer's records into topics.
//!
//! | File | Job |
//! |---|---|
//! | `publisher.rs` | One transaction for each batch, and finding out what became of one in doubt |
//! | `rejected.rs` | Which of a batch's records no broker will take |
//! | `intent.rs`, `record.rs` | What the buffer stores: the note of a batch in doubt, keys and records |

mod intent;
mod publisher;
mod record;
mod rejected;

pub use self::publisher::{Fallbacks, Publisher, Rules};
pub use self::record::{Record, key_of, topic_in};
#[cfg(feature = "client")]
pub(crate) use self::rejected::too_large;
use crate::{Result, Transactions};

/// What has become of one message that was produced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Its partition has it.
    Delivered,
    /// The broker will never take it, for this reason.
    Rejected(String),
    /// It was given up since another was rejected.
    Unsent,
}

/// Writes messages, in transactions if it has a transactional id.
#[expect(async_fn_in_trait, reason = "the protocols run on the caller's thread")]
pub trait Producer: Transactions {
    /// How many partitions a topic has.
    async fn partitions(&mut self, topic: &str) -> Result<i32>;

    /// The [size](Record::size) from which the topic is known to reject a message.
    fn size_limit(&self, topic: &str) -> usize;

    /// Sends the records, and waits for the outcome of each. One is unsent only if one is rejected.
    async fn produce(&mut self, topic: &str, records: &[Record<'_>]) -> Result<Vec<Outcome>>;

    /// Ends the transaction, so that `read_committed` readers see none of it.
    async fn abort_transaction(&mut self) -> Result;
}

/// Makes producers.
#[expect(async_fn_in_trait, reason = "the protocols run on the caller's thread")]
pub trait Connector {
    /// Their type.
    type Producer: Producer;

    /// A new one, which has not asked the brokers anything.
    async fn connect(&self, transactional_id: Option<&str>) -> Result<Self::Producer>;
}
