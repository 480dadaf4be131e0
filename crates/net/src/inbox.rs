//! The bytes that have been read and not yet dealt with.

use crate::budget::ALLOWANCE_BYTES;
use parking_lot::Mutex;

/// How much is read at once, unless a frame is known to need more. A read's worth of a frame and
/// one more read fit in a connection's allowance.
pub const READ_BYTES: usize = ALLOWANCE_BYTES / 2;

/// So few bytes are cheaper to copy than a read buffer is to keep for them.
const FEW_BYTES: usize = 4096;

const MAX_IDLE_BUFFERS: usize = 6;
const LARGEST_IDLE_BYTES: usize = 1 << 20;

/// Read buffers pass from one connection to the next, so that an idle one holds none.
static IDLE_BUFFERS: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

/// A connection's unread bytes.
#[derive(Debug, Default)]
pub struct Inbox {
    bytes: Vec<u8>,
    start: usize,
}

impl Inbox {
    /// What waits.
    pub fn pending(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    /// The buffer to append to, with space for `room` more bytes.
    pub fn tail(&mut self, room: usize) -> &mut Vec<u8> {
        if self.bytes.capacity() <= FEW_BYTES {
            let idle = IDLE_BUFFERS.lock().pop();
            self.move_to(idle.unwrap_or_default());
        }
        self.bytes.drain(..std::mem::take(&mut self.start));
        self.bytes.reserve(room);
        &mut self.bytes
    }

    /// Forgets the first `len` bytes.
    pub fn consume(&mut self, len: usize) {
        self.start += len;
        if self.pending().is_empty() || self.bytes.capacity() > LARGEST_IDLE_BYTES {
            self.shrink();
        }
    }

    /// Gives up a buffer that is much larger than what waits in it.
    pub fn shrink(&mut self) {
        let oversized = match self.pending().len() {
            0..=FEW_BYTES => self.bytes.capacity() > FEW_BYTES,
            len => len <= READ_BYTES && self.bytes.capacity() > ALLOWANCE_BYTES,
        };
        if oversized {
            self.move_to(Vec::new());
        }
    }

    fn move_to(&mut self, mut other: Vec<u8>) {
        other.extend_from_slice(self.pending());
        self.start = 0;
        let mut old = std::mem::replace(&mut self.bytes, other);
        if (READ_BYTES..=LARGEST_IDLE_BYTES).contains(&old.capacity()) {
            old.clear();
            let mut idle = IDLE_BUFFERS.lock();
            if idle.len() < MAX_IDLE_BUFFERS {
                idle.push(old);
            }
        }
    }
}
