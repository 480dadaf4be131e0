//! The deadline of a transfer, which grows with the bytes that it moves.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

/// A slower peer is given up. It is low enough for 16 uploads over a link of 1 Mbit/s.
const MIN_BYTES_PER_SECOND: u32 = 4096;

/// Times one transfer. It may stand still for `timeout`, and fall behind the minimum rate by twice
/// that, so `n` bytes take at most `2 * timeout + n / MIN_BYTES_PER_SECOND`.
pub(super) struct Pace {
    timeout: Duration,
    last: Mutex<Moved>,
}

#[derive(Clone, Copy)]
struct Moved {
    at: Instant,
    /// How far behind the minimum rate the transfer was then. Being ahead earns no credit, or a
    /// fast start would allow the rest to take hours.
    lag: Duration,
}

impl Pace {
    pub fn start(timeout: Duration) -> Self {
        let (at, lag) = (Instant::now(), Duration::ZERO);
        let last = Mutex::new(Moved { at, lag });
        Self { timeout, last }
    }

    pub fn note(&self, bytes: usize) {
        let earned = Duration::from_secs(bytes as u64) / MIN_BYTES_PER_SECOND;
        let (at, mut last) = (Instant::now(), self.last.lock());
        let lag = (last.lag + (at - last.at)).saturating_sub(earned);
        *last = Moved { at, lag };
    }

    /// Resolves, with the reason, once the transfer is to be given up.
    pub async fn overdue(&self) -> String {
        loop {
            let Moved { at, lag } = *self.last.lock();
            let idle = at.elapsed();
            let Some(until_stalled) = self.timeout.checked_sub(idle) else {
                return "no progress and no answer within `read_timeout`".into();
            };
            let Some(until_slow) = self.timeout.saturating_mul(2).checked_sub(lag + idle) else {
                return format!(
                    "it moves less than {MIN_BYTES_PER_SECOND} bytes a second, and has fallen \
                     behind by twice `read_timeout`"
                );
            };
            sleep(until_stalled.min(until_slow)).await;
        }
    }
}
