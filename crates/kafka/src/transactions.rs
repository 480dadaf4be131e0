//! What both directions ask of a transactional producer.

use crate::{Partition, Result};

/// An offset of the private group, which has the name of the transactional id and no members.
///
/// It is set in a transaction, so it tells afterwards whether that was committed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PrivateOffset {
    /// Where it is.
    pub partition: Partition,
    /// The offset.
    pub offset: i64,
    /// The text that is stored with it.
    pub metadata: String,
}

/// A producer with a transactional id.
#[expect(async_fn_in_trait, reason = "the protocols run on the caller's thread")]
pub trait Transactions {
    /// Ends the last transaction of this id one way or the other, and fences its sender.
    async fn init_transactions(&mut self) -> Result;

    /// The committed offsets of the private group in one topic.
    async fn private_offsets(&mut self, topic: &str) -> Result<Vec<PrivateOffset>>;

    /// Begins a transaction that sets these offsets.
    async fn begin_with(&mut self, offsets: &[PrivateOffset]) -> Result;

    /// Commits. After an error it may have taken effect, or may yet.
    async fn commit_transaction(&mut self) -> Result;
}
