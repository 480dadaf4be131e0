//! One memory budget for all the large frames of an input. Small frames need none of it, so
//! nothing that happens here delays them.
//!
//! - **Arriving frames** share a pool. A frame's size is often unknown until its end, so frames
//!   that grow side by side could fill the pool and wait for one another for ever. One frame at a
//!   time may therefore exceed the pool, up to the frame limit, and that frame can always finish.
//! - **A frame that waits for a full output** leaves the pool to the frames for other outputs, and
//!   is counted in `waiting`. Once that is large, further frames for the same output stay unread.
//! - **A sender that stalls** loses its part of the pool, by `deadline`.

mod deadline;
#[cfg(test)]
mod tests;
mod waiting;

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use logchute_core::api::Router;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use deadline::Deadline;
pub use deadline::Stalled;
pub(crate) use waiting::Entry;
use waiting::Waiting;

/// What each connection may hold without a reservation.
pub(crate) const ALLOWANCE_BYTES: usize = 128 << 10;

/// A frame that has waited this long for an output should call [`Reservation::wait_for_output`].
/// Shorter waits are for the disk, and are part of ordinary work.
pub const OUTPUT_WAIT: Duration = Duration::from_millis(100);

/// The pool is handed out in these units.
const UNIT_BYTES: usize = 64 << 10;

/// The memory of one input.
#[derive(Debug)]
pub struct Budget {
    pool: Arc<Semaphore>,
    /// The right to exceed the pool.
    overflow: Arc<Semaphore>,
    /// A quarter of the pool. Larger frames wait for `overflow` and leave the pool to the others.
    largest_share: u32,
    queue_len: Arc<AtomicUsize>,
    pub(crate) waiting: Waiting,
}

impl Budget {
    /// A budget whose pool holds `pool_bytes`.
    pub fn new(pool_bytes: u64) -> Self {
        let units = u32::try_from(pool_bytes / UNIT_BYTES as u64).unwrap_or(u32::MAX);
        Self {
            pool: Arc::new(Semaphore::new(units as usize)),
            overflow: Arc::new(Semaphore::new(1)),
            largest_share: units / 4,
            queue_len: Arc::default(),
            waiting: Waiting::new(pool_bytes),
        }
    }
}

/// Where a frame is going.
#[derive(Clone, Copy)]
pub struct Route<'a> {
    /// The input's router.
    pub router: &'a dyn Router,
    /// The frame's tag.
    pub tag: &'a str,
}

impl Route<'_> {
    /// Where the router cannot name the output, frames with the same tag count as going to one.
    fn output(self) -> String {
        (self.router.output_name(self.tag)).unwrap_or_else(|| self.tag.into())
    }
}

/// What one frame holds of a budget. Dropping it gives that back.
#[derive(Debug, Default)]
pub struct Reservation {
    holding: Holding,
    deadline: Deadline,
}

#[derive(Debug, Default)]
enum Holding {
    #[default]
    Nothing,
    Share(OwnedSemaphorePermit),
    Overflow(#[expect(dead_code, reason = "held for its drop")] OwnedSemaphorePermit),
    Waiting(#[expect(dead_code, reason = "held for its drop")] Box<Entry>),
}

impl Reservation {
    /// Whether others may be waiting for this frame to finish.
    pub(crate) fn is_held(&self) -> bool {
        matches!(self.holding, Holding::Share(_) | Holding::Overflow(_))
    }

    /// Whether the frame may occupy `bytes`.
    pub(crate) fn covers(&self, bytes: usize) -> bool {
        matches!(self.holding, Holding::Overflow(_)) || units(bytes) <= self.share()
    }

    /// Waits until the frame may occupy `bytes`.
    pub async fn cover(&mut self, budget: &Budget, bytes: usize, route: Route<'_>) {
        self.cover_until(budget, bytes, route, pending()).await;
    }

    /// The same, but a full output no longer keeps the frame unread once `is_abandoned` resolves.
    /// Reading it then leads to dropping it, which frees its connection.
    pub async fn cover_until(
        &mut self,
        budget: &Budget,
        bytes: usize,
        route: Route<'_>,
        is_abandoned: impl Future<Output = ()>,
    ) {
        let (mut may_hold_back, waiting) = (!self.is_held(), &budget.waiting);
        let mut is_abandoned = pin!(is_abandoned);
        while !self.covers(bytes) {
            if may_hold_back && waiting.is_over_threshold() {
                let output = route.output();
                tokio::select! {
                    biased;
                    () = waiting.admits(&output) => {}
                    () = &mut is_abandoned => may_hold_back = false,
                }
            }
            self.acquire(budget, bytes).await;
            // The output may have filled up while this frame queued.
            if may_hold_back && waiting.is_over_threshold() && waiting.holds_back(&route.output()) {
                *self = Self::default();
            }
        }
    }

    /// Awaits `read`, whose result has `len` bytes, unless the sender is too slow.
    pub async fn read<T>(
        &mut self,
        frame_timeout: Duration,
        read: impl Future<Output = T>,
        len: impl FnOnce(&T) -> usize,
    ) -> Result<T, Stalled> {
        self.deadline.read(frame_timeout, read, len).await
    }

    /// Leaves the pool to other frames while this one, of `bytes`, waits for room in its output.
    pub fn wait_for_output(&mut self, budget: &Budget, bytes: usize, route: Route<'_>) {
        if self.is_held()
            && let Some(entry) = budget.waiting.add_frame(route.output(), bytes)
        {
            self.holding = Holding::Waiting(Box::new(entry));
        }
    }

    async fn acquire(&mut self, budget: &Budget, bytes: usize) {
        // After a reload, a share of the previous budget cannot grow.
        let same_pool = match &self.holding {
            Holding::Share(share) => Arc::ptr_eq(share.semaphore(), &budget.pool),
            _ => true,
        };
        let may_share = same_pool && units(bytes) <= budget.largest_share;
        let missing = units(bytes) - self.share();
        let (_queued, started) = (Queued::join(&budget.queue_len), Instant::now());
        tokio::select! {
            biased;
            Ok(more) = Arc::clone(&budget.pool).acquire_many_owned(missing), if may_share => {
                match &mut self.holding {
                    Holding::Share(share) => share.merge(more),
                    nothing => *nothing = Holding::Share(more),
                }
            }
            Ok(permit) = Arc::clone(&budget.overflow).acquire_owned() => {
                self.holding = Holding::Overflow(permit);
            }
        }
        (self.deadline).add_queued(started.elapsed(), &budget.queue_len);
    }

    fn share(&self) -> u32 {
        match &self.holding {
            Holding::Share(share) => share.num_permits() as u32,
            _ => 0,
        }
    }
}

/// Counts a frame in the queue for memory.
struct Queued<'a>(&'a AtomicUsize);

impl<'a> Queued<'a> {
    fn join(queue_len: &'a AtomicUsize) -> Self {
        queue_len.fetch_add(1, Ordering::Relaxed);
        Self(queue_len)
    }
}

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

fn units(bytes: usize) -> u32 {
    let units = bytes.saturating_sub(ALLOWANCE_BYTES).div_ceil(UNIT_BYTES);
    u32::try_from(units).unwrap_or(u32::MAX)
}
