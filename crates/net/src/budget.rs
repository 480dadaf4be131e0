//! One memory budget for all the large frames that an input is receiving.
//!
//! A frame's size is often unknown until its end, so frames that grow side by side could fill a
//! plain pool and then wait for one another for ever. Beside the pool there is therefore a lane,
//! which one frame at a time may use up to the frame limit. That frame can always finish.
//! Small frames need neither, so nothing that happens here delays them.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// What each connection may hold without asking.
pub const ALLOWANCE_BYTES: usize = 128 << 10;

/// A sender that holds part of the budget has `frame_timeout` for each stretch of this size.
pub const PROGRESS_BYTES: usize = 256 << 10;

/// The pool is handed out in these units.
const UNIT_BYTES: usize = 64 << 10;

/// The pool and the lane.
#[derive(Debug)]
pub struct Budget {
    pool: Arc<Semaphore>,
    lane: Arc<Semaphore>,
    /// A quarter of the pool. Larger frames wait for the lane and leave the pool to the others.
    largest_share: u32,
}

impl Budget {
    /// A budget whose pool holds `pool_bytes`.
    pub fn new(pool_bytes: u64) -> Self {
        let units = u32::try_from(pool_bytes / UNIT_BYTES as u64).unwrap_or(u32::MAX);
        Self {
            pool: Arc::new(Semaphore::new(units as usize)),
            lane: Arc::new(Semaphore::new(1)),
            largest_share: units / 4,
        }
    }
}

/// What one frame holds of a budget. Dropping it gives that back.
#[derive(Debug, Default)]
pub struct Reservation(Holding);

#[derive(Debug, Default)]
enum Holding {
    #[default]
    Nothing,
    Share(OwnedSemaphorePermit),
    Lane(#[expect(dead_code, reason = "held for its drop")] OwnedSemaphorePermit),
}

impl Reservation {
    /// Whether others may be waiting for this frame to finish.
    pub fn is_held(&self) -> bool {
        !matches!(self.0, Holding::Nothing)
    }

    /// Whether the frame may occupy `bytes`.
    pub fn covers(&self, bytes: usize) -> bool {
        matches!(self.0, Holding::Lane(_)) || units(bytes) <= self.share()
    }

    /// Waits until the frame may occupy `bytes`.
    pub async fn cover(&mut self, budget: &Budget, bytes: usize) {
        if self.covers(bytes) {
            return;
        }
        // After a reload, a share of the previous budget cannot grow.
        let same_pool = match &self.0 {
            Holding::Share(share) => Arc::ptr_eq(share.semaphore(), &budget.pool),
            _ => true,
        };
        let may_share = same_pool && units(bytes) <= budget.largest_share;
        let missing = units(bytes) - self.share();
        tokio::select! {
            biased;
            Ok(more) = Arc::clone(&budget.pool).acquire_many_owned(missing), if may_share => {
                match &mut self.0 {
                    Holding::Share(share) => share.merge(more),
                    nothing => *nothing = Holding::Share(more),
                }
            }
            Ok(lane) = Arc::clone(&budget.lane).acquire_owned() => self.0 = Holding::Lane(lane),
        }
    }

    fn share(&self) -> u32 {
        match &self.0 {
            Holding::Share(share) => share.num_permits() as u32,
            _ => 0,
        }
    }
}

fn units(bytes: usize) -> u32 {
    let units = bytes.saturating_sub(ALLOWANCE_BYTES).div_ceil(UNIT_BYTES);
    u32::try_from(units).unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    const MIB: usize = 1 << 20;

    fn reservation(budget: &Budget, bytes: usize) -> Option<Reservation> {
        let mut reservation = Reservation::default();
        reservation.cover(budget, bytes).now_or_never()?;
        Some(reservation)
    }

    #[test]
    fn frames_that_filled_the_pool_together_all_finish() {
        let budget = Budget::new(4 * MIB as u64);
        let share = MIB + ALLOWANCE_BYTES;
        let mut reservations: Vec<_> = (0..4)
            .map(|_| reservation(&budget, share).unwrap())
            .collect();
        while let Some(mut next) = reservations.pop() {
            assert!(next.cover(&budget, 200 * MIB).now_or_never().is_some());
            for other in &mut reservations {
                assert!(other.cover(&budget, 200 * MIB).now_or_never().is_none());
            }
        }
    }

    #[test]
    fn huge_frames_leave_the_pool_to_others_and_small_ones_never_wait() {
        let budget = Budget::new(4 * MIB as u64);
        let _huge = reservation(&budget, 200 * MIB).unwrap();
        assert!(reservation(&budget, 2 * MIB).is_none());
        let held: Vec<_> =
            std::iter::from_fn(|| reservation(&budget, MIB + ALLOWANCE_BYTES)).collect();
        assert_eq!(held.len(), 4);
        assert!(!reservation(&budget, ALLOWANCE_BYTES).unwrap().is_held());
    }

    #[test]
    fn a_frame_in_flight_survives_a_change_of_budget() {
        let mut frame = reservation(&Budget::new(32 * MIB as u64), MIB).unwrap();
        let reloaded = Budget::new(32 * MIB as u64);
        assert!(frame.cover(&reloaded, 2 * MIB).now_or_never().is_some());
        assert!(frame.covers(2 * MIB));
    }
}
