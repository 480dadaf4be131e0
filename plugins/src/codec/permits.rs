//! Limits how much the whole process encodes at once, and so the memory that encoding takes.

use std::num::NonZeroUsize;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

/// A holder that makes no progress for this long is blocked, and others get its permits.
const STALL: Duration = Duration::from_secs(2);
/// The same for a row group, in which a column is compressed with no sign of progress.
const ROW_GROUP_STALL: Duration = Duration::from_secs(10);

/// One for each piece that is being encoded.
pub static PIECES: LazyLock<Permits> = LazyLock::new(Permits::one_per_core);
/// One for each open stream. Streams last long, so pieces do not queue behind them.
pub static STREAMS: LazyLock<Permits> = LazyLock::new(Permits::one_per_core);
/// One for each Parquet row group in memory. Those are large, so more cores do not bring more.
pub static ROW_GROUPS: LazyLock<Permits> = LazyLock::new(|| Permits::new(2, ROW_GROUP_STALL));

/// A semaphore that takes its permits back from a holder that is blocked, as on a hung disk.
pub struct Permits {
    total: usize,
    stall: Duration,
    holders: Mutex<Holders>,
    released: Condvar,
}

#[derive(Default)]
struct Holders {
    next_id: u64,
    active: Vec<Holder>,
}

struct Holder {
    id: u64,
    count: usize,
    expires: Instant,
}

/// Permits, which are given back on drop.
pub struct Held<'a> {
    permits: &'a Permits,
    id: u64,
    pub count: usize,
}

impl Permits {
    fn one_per_core() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Self::new(cores, STALL)
    }

    fn new(total: usize, stall: Duration) -> Self {
        let (holders, released) = Default::default();
        Self {
            total,
            stall,
            holders,
            released,
        }
    }

    /// Waits for one permit, and takes up to `most` if they are free.
    pub fn take(&self, most: usize) -> Held<'_> {
        let mut holders = self.holders.lock();
        let free = loop {
            let now = Instant::now();
            holders.active.retain(|holder| holder.expires > now);
            let taken: usize = holders.active.iter().map(|holder| holder.count).sum();
            match holders.active.iter().map(|holder| holder.expires).min() {
                Some(next) if taken >= self.total => self.released.wait_until(&mut holders, next),
                _ => break self.total - taken,
            };
        };
        holders.next_id += 1;
        let held = Held {
            permits: self,
            id: holders.next_id,
            count: free.min(most),
        };
        holders.active.push(held.holder());
        held
    }
}

impl Held<'_> {
    fn holder(&self) -> Holder {
        Holder {
            id: self.id,
            count: self.count,
            expires: Instant::now() + self.permits.stall,
        }
    }

    /// Tells that the holder has made progress.
    pub fn renew(&self) {
        let mut holders = self.permits.holders.lock();
        holders.active.retain(|holder| holder.id != self.id);
        holders.active.push(self.holder());
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        let mut holders = self.permits.holders.lock();
        holders.active.retain(|holder| holder.id != self.id);
        self.permits.released.notify_all();
        // A fair unlock lets those that wait go before the next piece of a long batch.
        MutexGuard::unlock_fair(holders);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn permits_come_back_on_drop() {
        let permits = Permits::new(3, Duration::from_secs(3600));
        let (first, second) = (permits.take(2), permits.take(2));
        assert_eq!((first.count, second.count), (2, 1));
        drop(first);
        assert_eq!(permits.take(3).count, 2);
    }

    #[test]
    fn a_blocked_holder_loses_its_permits() {
        let permits = Permits::new(2, Duration::from_millis(10));
        let _blocked = permits.take(2);
        assert_eq!(permits.take(2).count, 2);
    }
}
