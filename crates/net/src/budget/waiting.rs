//! The memory of frames that have arrived and wait for room in an output.

use std::collections::HashMap;

use tokio::sync::watch;

/// What a waiting frame is taken to hold at most. A buffer keeps the rest of it in a file.
const LARGEST_FRAME_BYTES: u64 = 4 << 20;

/// The limit is this many times the threshold, since the frames that were arriving when the
/// threshold was passed must fit too, for several outputs.
const LIMIT_FACTOR: u64 = 4;

/// The frames that wait, by the name of their output.
#[derive(Debug)]
pub struct Waiting {
    usage: watch::Sender<Usage>,
    /// Above this, no large frame is read for an output that has frames waiting.
    threshold_bytes: u64,
}

#[derive(Debug, Default)]
struct Usage {
    bytes: u64,
    frames: HashMap<String, usize>,
}

/// What one frame or connection adds to [`Waiting`]. Dropping it takes that off again.
#[derive(Debug)]
pub struct Entry {
    usage: watch::Sender<Usage>,
    output: Option<String>,
    bytes: u64,
}

impl Waiting {
    pub fn new(threshold_bytes: u64) -> Self {
        Self {
            usage: watch::Sender::default(),
            threshold_bytes: threshold_bytes.max(LARGEST_FRAME_BYTES),
        }
    }

    pub fn is_over_threshold(&self) -> bool {
        self.usage.borrow().bytes >= self.threshold_bytes
    }

    /// Whether a large frame for `output` must be left unread.
    pub fn holds_back(&self, output: &str) -> bool {
        self.is_held_back(&self.usage.borrow(), output)
    }

    /// Resolves once [`holds_back`](Self::holds_back) is false.
    pub async fn admits(&self, output: &str) {
        let mut usage = self.usage.subscribe();
        // The sender is in `self`, so this cannot fail.
        let _ = (usage.wait_for(|usage| !self.is_held_back(usage, output))).await;
    }

    /// Counts a frame that waits for `output`, unless the limit is reached.
    pub fn add_frame(&self, output: String, bytes: usize) -> Option<Entry> {
        let has_room = self.usage.borrow().bytes / LIMIT_FACTOR < self.threshold_bytes;
        has_room.then(|| self.add(Some(output), LARGEST_FRAME_BYTES.min(bytes as u64)))
    }

    /// Counts what is kept of a connection that has been closed.
    pub fn add_closed_connection(&self, bytes: usize) -> Entry {
        self.add(None, bytes as u64)
    }

    fn add(&self, output: Option<String>, bytes: u64) -> Entry {
        // Nobody waits for the usage to grow, so nobody is woken.
        self.usage.send_if_modified(|usage| {
            usage.bytes += bytes;
            if let Some(output) = &output {
                *usage.frames.entry(output.clone()).or_default() += 1;
            }
            false
        });
        Entry {
            usage: self.usage.clone(),
            output,
            bytes,
        }
    }

    fn is_held_back(&self, usage: &Usage, output: &str) -> bool {
        usage.bytes >= self.threshold_bytes && usage.frames.contains_key(output)
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.usage.send_modify(|usage| {
            usage.bytes -= self.bytes;
            if let Some(output) = self.output.take()
                && let Some(frames @ 2..) = usage.frames.remove(&output)
            {
                usage.frames.insert(output, frames - 1);
            }
        });
    }
}
