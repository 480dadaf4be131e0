//! How far the sources that feed an output have read, as its markers last saw it.

use std::sync::Arc;

use logchute_core::api::{Watermark, Watermarks};
use parking_lot::Mutex;

/// A watermark that holds a marker up is looked at this often.
const POLL_MILLIS: i64 = 1000;

/// A round goes by one reading, taken before it looks at the buffers. A later one could vouch for
/// events that the round has not seen.
pub struct Sources {
    watermarks: Arc<Watermarks>,
    output: String,
    /// When the watermarks were read, and the earliest of them.
    reading: Mutex<(i64, Option<i64>)>,
}

impl Sources {
    pub fn new(watermarks: Arc<Watermarks>, output: &str) -> Self {
        Self {
            reading: Mutex::new((0, watermarks.of_output(output))),
            watermarks,
            output: output.to_owned(),
        }
    }

    pub fn read(&self, now_millis: i64) {
        *self.reading.lock() = (now_millis, self.watermarks.of_output(&self.output));
    }

    /// The wall time up to which they have been read, unless one has not begun.
    pub fn read_up_to(&self, now_millis: i64) -> Option<i64> {
        let watermark = self.reading.lock().1.unwrap_or(now_millis);
        (watermark != Watermark::UNKNOWN).then_some(watermark.min(now_millis))
    }

    /// When to look again, if they have not been read up to `millis`.
    pub fn retry_at(&self, millis: i64, now_millis: i64) -> Option<i64> {
        let (read_at, watermark) = *self.reading.lock();
        // A reading that lies ahead is from before the clock was set back.
        (watermark? < millis).then_some(read_at.min(now_millis) + POLL_MILLIS)
    }
}
