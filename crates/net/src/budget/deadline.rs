//! How long a sender may keep a frame unfinished.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::time::{Instant, timeout};

/// A sender has `frame_timeout` for each so many bytes.
const PROGRESS_BYTES: u32 = 256 << 10;

/// However long a frame has queued for memory, its sender may pause for this part of
/// `frame_timeout`, and for `SHORTEST_PAUSE`.
const PAUSE_DIVISOR: u32 = 60;
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

/// The sender has fallen too far behind.
#[derive(Debug)]
pub struct Stalled;

/// How far a sender is behind the least rate that it must keep up.
#[derive(Debug, Default)]
pub struct Deadline {
    behind: Duration,
    /// How long the frame has queued for memory. Its sender has had that time to send, so while
    /// others queue it is taken off `frame_timeout`. Stalled senders then time out together, and
    /// not one after the other.
    queued: Duration,
    queue_len: Option<Arc<AtomicUsize>>,
}

impl Deadline {
    /// Notes that the frame has spent `time` in the queue whose length is `queue_len`.
    pub fn add_queued(&mut self, time: Duration, queue_len: &Arc<AtomicUsize>) {
        self.queued += time;
        self.queue_len = Some(Arc::clone(queue_len));
    }

    /// Awaits `read`, whose result has `len` bytes.
    pub async fn read<T>(
        &mut self,
        frame_timeout: Duration,
        read: impl Future<Output = T>,
        len: impl FnOnce(&T) -> usize,
    ) -> Result<T, Stalled> {
        let pause = (frame_timeout / PAUSE_DIVISOR).max(SHORTEST_PAUSE);
        let shortened = frame_timeout.saturating_sub(self.queued).max(pause);
        let (mut read, mut check_at) = (pin!(read), shortened);
        let result = loop {
            let started = Instant::now();
            let left = check_at.min(frame_timeout).saturating_sub(self.behind);
            let outcome = timeout(left, read.as_mut()).await;
            self.behind += started.elapsed();
            match outcome {
                Ok(result) => break result,
                Err(_) if self.behind >= frame_timeout || self.others_queue() => {
                    return Err(Stalled);
                }
                Err(_) => check_at = self.behind.saturating_add(pause),
            }
        };
        let bytes = len(&result).try_into().unwrap_or(u32::MAX);
        let earned = (frame_timeout / PROGRESS_BYTES).saturating_mul(bytes);
        self.behind = self.behind.saturating_sub(earned);
        Ok(result)
    }

    fn others_queue(&self) -> bool {
        (self.queue_len.as_ref()).is_some_and(|len| len.load(Ordering::Relaxed) > 0)
    }
}
