use std::future::pending;
use std::pin::pin;
use std::sync::LazyLock;

use futures_util::FutureExt;

use super::*;
use crate::testing::Recorder;

const MIB: usize = 1 << 20;

fn to(tag: &str) -> Route<'_> {
    static ROUTER: LazyLock<Recorder> = LazyLock::new(Recorder::new);
    let router = &*ROUTER;
    Route { router, tag }
}

fn grows(reservation: &mut Reservation, budget: &Budget, bytes: usize) -> bool {
    let covered = reservation.cover(budget, bytes, to("t"));
    covered.now_or_never().is_some()
}

fn reserve_for(tag: &str, budget: &Budget, bytes: usize) -> Option<Reservation> {
    let mut reservation = Reservation::default();
    reservation.cover(budget, bytes, to(tag)).now_or_never()?;
    Some(reservation)
}

fn reserve(budget: &Budget, bytes: usize) -> Option<Reservation> {
    reserve_for("t", budget, bytes)
}

#[test]
fn frames_that_filled_the_pool_together_all_finish() {
    let budget = Budget::new(4 * MIB as u64);
    let share = MIB + ALLOWANCE_BYTES;
    let mut frames: Vec<_> = (0..4).map(|_| reserve(&budget, share).unwrap()).collect();
    while let Some(mut next) = frames.pop() {
        assert!(grows(&mut next, &budget, 200 * MIB));
        for other in &mut frames {
            assert!(!grows(other, &budget, 200 * MIB));
        }
    }
}

#[test]
fn huge_frames_leave_the_pool_to_others_and_small_ones_never_wait() {
    let budget = Budget::new(4 * MIB as u64);
    let _huge = reserve(&budget, 200 * MIB).unwrap();
    assert!(reserve(&budget, 2 * MIB).is_none());
    let held: Vec<_> = std::iter::from_fn(|| reserve(&budget, MIB + ALLOWANCE_BYTES)).collect();
    assert_eq!(held.len(), 4);
    assert!(!reserve(&budget, ALLOWANCE_BYTES).unwrap().is_held());
}

#[test]
fn a_frame_in_flight_survives_a_change_of_budget() {
    let mut frame = reserve(&Budget::new(32 * MIB as u64), MIB).unwrap();
    assert!(grows(&mut frame, &Budget::new(32 * MIB as u64), 2 * MIB));
    assert!(frame.covers(2 * MIB));
}

/// As many frames of 1 MiB as are read for outputs that take none.
fn waiting_frames(budget: &Budget, mut tag: impl FnMut() -> String) -> Vec<Reservation> {
    let frames = std::iter::from_fn(|| {
        let tag = tag();
        let mut frame = reserve_for(&tag, budget, MIB)?;
        frame.wait_for_output(budget, MIB, to(&tag));
        Some(frame)
    });
    frames.take(1000).collect()
}

#[test]
fn frames_for_a_full_output_are_bounded_and_leave_the_pool_to_others() {
    let budget = Budget::new(8 * MIB as u64);
    let mut waiting = waiting_frames(&budget, || "full".into());
    assert_eq!(waiting.len(), 8);
    let healthy: Vec<_> = std::iter::from_fn(|| reserve(&budget, MIB + ALLOWANCE_BYTES)).collect();
    assert_eq!(healthy.len(), 9);
    drop(healthy);

    let mut late = Reservation::default();
    let mut covered = pin!(late.cover(&budget, MIB, to("full")));
    assert!(covered.as_mut().now_or_never().is_none());
    waiting.pop();
    assert!(covered.now_or_never().is_some());
}

#[test]
fn waiting_frames_are_bounded_even_if_no_two_are_known_to_share_an_output() {
    let (budget, mut tags) = (Budget::new(8 * MIB as u64), 0..);
    let waiting = waiting_frames(&budget, || tags.next().unwrap().to_string());
    assert_eq!(waiting.len(), 4 * 8 + 9 + 1);
}

#[tokio::test]
async fn time_in_the_queue_counts_against_a_silent_sender_only_while_others_queue() {
    let frame_timeout = Duration::from_secs(12);
    for (others, expected) in [(0, false), (1, true)] {
        let mut deadline = Deadline::default();
        deadline.add_queued(frame_timeout, &Arc::new(AtomicUsize::new(others)));
        let read = deadline.read(frame_timeout, pending::<()>(), |()| 0);
        let ended = tokio::time::timeout(frame_timeout / 20, read).await.is_ok();
        assert_eq!(ended, expected);
    }
}

#[tokio::test]
async fn a_sender_that_drips_is_stalled() {
    let (mut deadline, step) = (Deadline::default(), Duration::from_millis(5));
    for _ in 0..100 {
        let read = deadline.read(step * 10, tokio::time::sleep(step), |()| 1);
        if read.await.is_err() {
            return;
        }
    }
    panic!("single bytes kept the frame alive");
}
