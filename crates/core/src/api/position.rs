//! What an input that can read again tells the outputs, so that each stores a frame once.
//!
//! The input labels each frame with the range of its stream that it covers, and each output stores
//! that label in the same sync as the events. The input must keep two rules:
//!
//! - It submits a frame only once the one before it in the stream is durable.
//! - A frame that may be stored somewhere is submitted again with the same range, until it is durable.
//!
//! So only the last frame of a stream can be missing from an output. After a crash the input asks for
//! [`Router::last_position`](super::Router::last_position) and reads that range again. An output
//! that has the frame answers without storing it, and one that is past it refuses it.

use parking_lot::Mutex;

/// Names a stream: the content of one file, or a sender's sequence of batches.
pub type StreamId = u128;

/// The place of a frame in its stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Position {
    /// The stream.
    pub stream: StreamId,
    /// Where the frame begins. That is at or after the end of the frame before.
    pub start: u64,
    /// Where it ends, which is after its start.
    pub end: u64,
    /// A digest by which the input recognises that place, or 0.
    pub check: u64,
}

impl Position {
    /// The position of the first batch of a new stream.
    fn first() -> Self {
        // The keys of a hasher come from the operating system, unlike the seed of `fastrand`.
        let random = || std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
        Self {
            stream: u128::from(random()) << 64 | u128::from(random()),
            start: 0,
            end: 1,
            check: 0,
        }
    }
}

/// Numbers batches that are sent side by side, on as few streams as that takes.
///
/// A batch keeps its stream to itself until it is durable, so a later one can never overtake it
/// there. Its sender must store the position before it first sends the batch.
#[derive(Debug, Default)]
pub struct PositionPool(Mutex<Vec<Position>>);

impl PositionPool {
    /// The position for a new batch.
    pub fn take(&self) -> Position {
        self.0.lock().pop().unwrap_or_else(Position::first)
    }

    /// Frees the stream of a batch that is durable, and that its sender has durably released.
    pub fn give_back(&self, position: Position) {
        self.0.lock().push(Position {
            start: position.end,
            end: position.end + 1,
            ..position
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_is_used_again_only_once_its_batch_is_given_back() {
        let pool = PositionPool::default();
        let (first, second) = (pool.take(), pool.take());
        assert_ne!(first.stream, second.stream);
        pool.give_back(first);
        let third = pool.take();
        assert_eq!((third.stream, third.start), (first.stream, first.end));
        assert!(![first.stream, second.stream].contains(&pool.take().stream));
    }
}
