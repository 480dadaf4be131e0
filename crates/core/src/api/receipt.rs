//! What an input tells the outputs so that they can recognise a re-sent frame.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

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
    /// How many connections this process opened before it.
    serial: u64,
    frames: AtomicU64,
    is_pipelined: AtomicBool,
    is_cut: AtomicBool,
    ended: CancellationToken,
}

impl Connection {
    /// A connection that has just been accepted.
    pub fn open() -> Arc<Self> {
        static OPENED: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self {
            // Random, because receipts outlive the process and a counter would begin again.
            id: fastrand::u64(..),
            serial: OPENED.fetch_add(1, Ordering::Relaxed),
            frames: AtomicU64::new(0),
            is_pipelined: AtomicBool::new(false),
            is_cut: AtomicBool::new(false),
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

    /// How many whole frames it has brought.
    pub fn frames(&self) -> u64 {
        self.frames.load(Ordering::Acquire)
    }

    /// Whether no whole frame has followed `frame`.
    pub fn is_last(&self, frame: u64) -> bool {
        self.frames() == frame
    }

    /// Whether it was opened before `other`.
    pub fn is_older_than(&self, other: &Self) -> bool {
        self.serial < other.serial
    }

    /// Records that the sender has sent more before the ack of a frame was written.
    pub fn mark_pipelined(&self) {
        self.is_pipelined.store(true, Ordering::Release);
    }

    /// Whether the sender is known not to wait for its acks.
    pub fn is_pipelined(&self) -> bool {
        self.is_pipelined.load(Ordering::Acquire)
    }

    /// Records that it ends in some other way than an orderly close by the sender. A sender that
    /// closes with acks unread causes a reset. Call this before [`Connection::end`].
    pub fn mark_cut(&self) {
        self.is_cut.store(true, Ordering::Release);
    }

    /// Whether the sender may have missed other acks than the last.
    pub fn may_have_unread_acks(&self) -> bool {
        self.is_pipelined() || self.is_cut.load(Ordering::Acquire)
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
