//! What an input tells the outputs so that they can recognise a re-sent frame.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio_util::sync::CancellationToken;

/// The identity of a frame that asks for an ack.
#[derive(Clone, Debug)]
pub struct Receipt {
    /// A digest of the sender's address, the tag, the chunk id and the payload.
    pub fingerprint: u128,
    /// The connection it came on.
    pub connection: Arc<Connection>,
    /// Its number on that connection.
    pub frame: u64,
}

/// A sender's connection, as far as the re-send check needs to know it.
#[derive(Debug)]
pub struct Connection {
    id: u64,
    frames: AtomicU64,
    ended: CancellationToken,
}

impl Connection {
    /// A connection that has just been accepted.
    pub fn open() -> Arc<Self> {
        Arc::new(Self {
            // Random, because receipts outlive the process and a counter would begin again.
            id: fastrand::u64(..),
            frames: AtomicU64::new(0),
            ended: CancellationToken::new(),
        })
    }

    /// Tells this connection from all others, also across restarts.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Counts a whole frame, with or without a chunk id, and returns its number.
    pub fn next_frame(&self) -> u64 {
        self.frames.fetch_add(1, Ordering::AcqRel) + 1
    }

    /// Whether no whole frame has followed `frame`.
    pub fn is_last(&self, frame: u64) -> bool {
        self.frames.load(Ordering::Acquire) == frame
    }

    /// Records that the sender has gone, even if its last frame still waits for room.
    pub fn end(&self) {
        self.ended.cancel();
    }

    /// Whether the sender has gone.
    pub fn has_ended(&self) -> bool {
        self.ended.is_cancelled()
    }

    /// Resolves once the sender has gone.
    pub async fn ended(&self) {
        self.ended.cancelled().await;
    }
}
