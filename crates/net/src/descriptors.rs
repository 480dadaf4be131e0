//! Limits the descriptors that connections may hold, so that delivery always has its own.
//!
//! All ports of the process share one count. Its last eighth is kept for ports that hold few
//! connections, so that a crowded port shuts out neither another input nor `/healthz`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::sys::resource::{Resource, getrlimit};
use parking_lot::Mutex;
use tokio::sync::Notify;

/// Delivery keeps a quarter of `ulimit -n`, within these bounds, and at most half.
const RESERVED: std::ops::RangeInclusive<u64> = 128..=4096;

/// The connections of all ports.
static TOTAL: Mutex<u64> = Mutex::new(0);
static CLOSED: Notify = Notify::const_new();

/// The descriptors of one port's connections.
#[derive(Debug, Default)]
pub struct Descriptors(Arc<AtomicU64>);

/// The right to hold one descriptor.
#[derive(Debug)]
pub struct Permit(Arc<AtomicU64>);

impl Descriptors {
    pub fn try_acquire(&self) -> Option<Permit> {
        let limit = open_file_limit();
        let mut total = TOTAL.lock();
        may_open(limit, *total, self.0.load(Ordering::Relaxed)).then(|| {
            *total += 1;
            self.0.fetch_add(1, Ordering::Relaxed);
            Permit(Arc::clone(&self.0))
        })
    }

    pub async fn acquire(&self) -> Permit {
        loop {
            let closed = CLOSED.notified();
            match self.try_acquire() {
                Some(permit) => return permit,
                None => closed.await,
            }
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
        *TOTAL.lock() -= 1;
        CLOSED.notify_waiters();
    }
}

/// It is read each time, since `prlimit` can raise it while the process runs.
pub fn open_file_limit() -> u64 {
    getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft)
}

/// Whether a port that holds `own` of the `total` connections may open another.
fn may_open(open_files: u64, total: u64, own: u64) -> bool {
    let reserved = (open_files / 4).clamp(*RESERVED.start(), *RESERVED.end());
    let allowed = open_files - reserved.min(open_files / 2);
    let holds_few = own < (allowed / 32).max(1);
    total < allowed - if holds_few { 0 } else { allowed / 8 }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What each of several ports gets, if one after the other takes all that it may.
    fn shares(open_files: u64) -> [u64; 6] {
        let mut total = 0;
        [(); 6].map(|()| {
            let own = (0..).find(|&own| !may_open(open_files, total + own, own));
            total += own.unwrap();
            own.unwrap()
        })
    }

    #[test]
    fn crowded_ports_leave_descriptors_to_delivery_and_to_other_ports() {
        assert_eq!(shares(64), [28, 1, 1, 1, 1, 0]);
        assert_eq!(shares(256), [112, 4, 4, 4, 4, 0]);
        assert_eq!(shares(1024), [672, 24, 24, 24, 24, 0]);
        assert_eq!(shares(65_536), [53_760, 1920, 1920, 1920, 1920, 0]);
        assert!(may_open(u64::MAX, 1 << 40, 1 << 40));
    }
}
