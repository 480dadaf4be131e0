use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use logchute_buffer::disk::MemoryDisk;

use super::*;
use crate::destination::Job;
use crate::testing;

const EVERY_SECOND: &str = "flush_mode immediate\nretry_type periodic\nretry_randomize false";
const HOUR_MILLIS: i64 = 3_600_000;

/// The clocks at `millis` after the start, where the wall clock has stepped by `step`.
fn stepped(millis: i64, step: i64) -> Now {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    Now {
        wall_millis: millis + step,
        instant: *START + Duration::from_millis(millis as u64),
    }
}

fn at(millis: i64) -> Now {
    stepped(millis, 0)
}

/// Counts how often it is asked when a key is due. The tests say how each job ends.
#[derive(Default)]
struct Reviews(AtomicUsize);

impl Sink for Reviews {
    fn due(&self, key: &Key, timing: &FlushTiming) -> Option<i64> {
        self.0.fetch_add(1, Ordering::Relaxed);
        timing.flush_at.or(self.is_auxiliary(key).then_some(0))
    }

    fn is_auxiliary(&self, key: &Key) -> bool {
        **key == *b"+"
    }

    fn deliver(&self, _: &mut Job) -> Result<(), Failure> {
        unreachable!("a scheduler runs no job")
    }
}

fn empty(lines: &str, sink: Arc<Reviews>) -> Scheduler {
    let buffer = Buffer::open(Arc::<MemoryDisk>::default(), Default::default()).unwrap();
    let limits = SlotLimits {
        usual: 16,
        most: 512,
    };
    Scheduler::new(testing::plan(lines), buffer, sink, limits, false, at(0))
}

/// Stores a record for each key.
fn store(scheduler: &mut Scheduler, keys: impl IntoIterator<Item = impl ToString>, now: Now) {
    let mut transaction = scheduler.buffer.transaction();
    for key in keys {
        let lane = transaction.lane(&key.to_string().as_bytes().into());
        let pushed = transaction.push(lane.unwrap(), 0, |out| out.push(b'x'));
        pushed.unwrap();
    }
    let sealed = [transaction.seal(now.wall_millis).unwrap()];
    scheduler.buffer.append(&sealed).unwrap();
    for key in sealed[0].keys() {
        scheduler.wake(key.clone(), now);
    }
}

/// The keys `a`, `b` and `c`, each with a record that is due, and a second between retries.
fn scheduler() -> Scheduler {
    let mut scheduler = empty(EVERY_SECOND, Arc::default());
    store(&mut scheduler, ["a", "b", "c"], at(0));
    scheduler
}

fn start_all(scheduler: &mut Scheduler, now: Now) -> Vec<StartedJob> {
    scheduler.advance(now, 0);
    std::iter::from_fn(|| scheduler.start_next(now, false)).collect()
}

fn fail_at(scheduler: &mut Scheduler, now: Now, failure: &Failure) -> String {
    let mut keys = String::new();
    for StartedJob { key, kind, .. } in start_all(scheduler, now) {
        assert_eq!(kind, JobKind::Deliver);
        scheduler.end(&key, kind, Err(failure.clone()), now);
        keys += &String::from_utf8_lossy(&key);
    }
    keys
}

/// Starts all that may start at `now`, ends each job with `failure`, and returns their keys.
fn fail_round(scheduler: &mut Scheduler, now: i64, failure: &Failure) -> String {
    fail_at(scheduler, at(now), failure)
}

#[test]
fn in_an_outage_one_file_asks_for_all_and_the_files_take_turns() {
    let (mut scheduler, away) = (scheduler(), Failure::Everything("away".into()));
    let rounds = [0, 999, 1000, 2000, 3000, 4000].map(|now| fail_round(&mut scheduler, now, &away));
    assert_eq!(rounds, ["abc", "", "a", "b", "c", "a"]);
}

#[test]
fn a_failure_of_one_file_ends_an_outage_and_delays_only_that_file() {
    let (mut scheduler, denied) = (scheduler(), Failure::file("denied"));
    fail_round(&mut scheduler, 0, &Failure::Everything("away".into()));
    let rounds = [1000, 1001, 2000].map(|now| fail_round(&mut scheduler, now, &denied));
    assert_eq!(rounds, ["a", "bc", "a"]);
}

#[test]
fn retries_keep_their_pace_and_their_timeout_when_the_clock_steps() {
    let failures = [Failure::Everything("away".into()), Failure::file("denied")];
    for step in [-HOUR_MILLIS, 100 * HOUR_MILLIS] {
        for (failure, retried) in failures.iter().zip(["a", "abc"]) {
            let mut scheduler = scheduler();
            fail_round(&mut scheduler, 0, failure);
            let round = |now| fail_at(&mut scheduler, stepped(now, step), failure);
            assert_eq!([500, 1000, 1500].map(round), ["", retried, ""]);
        }
    }
}

#[test]
fn a_step_that_is_undone_between_two_rounds_shortens_no_retry() {
    let (mut scheduler, denied) = (scheduler(), Failure::file("denied"));
    for StartedJob { key, kind, .. } in start_all(&mut scheduler, at(0)) {
        scheduler.end(&key, kind, Err(denied.clone()), stepped(0, -2000));
    }
    let rounds = [500, 1000].map(|now| fail_round(&mut scheduler, now, &denied));
    assert_eq!(rounds, ["", "abc"]);
}

#[test]
fn after_a_step_back_new_records_wait_for_their_interval_and_no_longer() {
    let mut scheduler = empty("flush_mode interval\nflush_interval 10s", Arc::default());
    scheduler.flush(at(0));
    scheduler.advance(stepped(500, -HOUR_MILLIS), 0);
    let mut started = Vec::new();
    for now in (1000..=11_000).step_by(1000) {
        let now = stepped(now, -HOUR_MILLIS);
        store(&mut scheduler, ["a"], now);
        started.push(start_all(&mut scheduler, now).len());
    }
    assert_eq!((started[0], started.iter().sum()), (0, 1));
}

#[test]
fn hanging_jobs_make_room_for_a_healthy_file_and_do_not_take_it_again() {
    let mut scheduler = empty(EVERY_SECOND, Arc::default());
    store(&mut scheduler, 0..400, at(0));
    let rounds = [0, 499, 500, 1000, 1500, 2000, 2500];
    let jobs = rounds.map(|now| start_all(&mut scheduler, at(now)));
    assert_eq!(jobs.each_ref().map(Vec::len), [16, 0, 16, 32, 64, 128, 144]);

    for job in jobs.iter().flatten() {
        let timeout = Err(Failure::file("timed out"));
        scheduler.end(&job.key, job.kind, timeout, at(60_000));
    }
    assert_eq!(start_all(&mut scheduler, at(61_000)).len(), 256);
    store(&mut scheduler, ["healthy"], at(61_001));
    assert_eq!(
        fail_round(&mut scheduler, 61_001, &Failure::file("")),
        "healthy"
    );
}

#[test]
fn a_hanging_job_does_not_keep_an_outage_from_ending() {
    let (mut scheduler, away) = (scheduler(), Failure::Everything("away".into()));
    fail_round(&mut scheduler, 0, &away);
    assert_eq!(start_all(&mut scheduler, at(1000)).len(), 1);
    let rounds = [1499, 1500].map(|now| fail_round(&mut scheduler, now, &away));
    assert_eq!(rounds, ["", "b"]);
}

#[test]
fn a_full_buffer_reviews_only_the_files_that_were_not_yet_due() {
    let reviews = Arc::<Reviews>::default();
    let mut scheduler = empty("flush_mode interval\nflush_interval 1h", reviews.clone());
    store(&mut scheduler, 0..1000, at(0));
    scheduler.flush(at(1));
    assert_eq!(reviews.0.swap(0, Ordering::Relaxed), 2000);
    store(&mut scheduler, ["7", "new"], at(2));
    scheduler.flush(at(3));
    assert_eq!(reviews.0.load(Ordering::Relaxed), 3);
    assert!(
        scheduler
            .entries
            .values()
            .all(|it| it.due <= Some((false, 3)))
    );
}

#[test]
fn the_oldest_failing_file_is_dropped_though_another_job_hangs() {
    let lines = format!("{EVERY_SECOND}\noverflow_action drop_oldest_chunk");
    let mut scheduler = empty(&lines, Arc::default());
    store(&mut scheduler, ["hanging"], at(0));
    start_all(&mut scheduler, at(0));
    for (key, now) in [("z", 1), ("a", 2)] {
        store(&mut scheduler, [key], at(now));
        fail_round(&mut scheduler, now, &Failure::file("denied"));
    }
    assert!(scheduler.start_next(at(499), true).is_none());
    let job = scheduler.start_next(at(500), true).unwrap();
    assert_eq!((job.kind, &*job.key), (JobKind::Drop, &b"z"[..]));
}

#[test]
fn an_auxiliary_job_neither_waits_for_an_outage_nor_ends_it() {
    let (mut scheduler, away) = (scheduler(), Failure::Everything("away".into()));
    fail_round(&mut scheduler, 0, &away);
    scheduler.wake(b"+"[..].into(), at(1));
    let job = scheduler.start_next(at(1), false).unwrap();
    scheduler.end(&job.key, job.kind, Ok(()), at(2));
    // The next one hangs, and the files take their turns beside it.
    assert_eq!(scheduler.start_next(at(2), false).unwrap().key, job.key);
    let rounds = [999, 1000, 2000].map(|now| fail_round(&mut scheduler, now, &away));
    assert_eq!(rounds, ["", "a", "b"]);
    assert!(!scheduler.is_idle(at(2001)));
}

#[test]
fn an_auxiliary_job_that_fails_begins_no_outage_and_is_never_given_up() {
    let lines = format!("{EVERY_SECOND}\nretry_max_times 0");
    let (mut scheduler, away) = (
        empty(&lines, Arc::default()),
        Failure::Everything("away".into()),
    );
    scheduler.wake(b"+"[..].into(), at(0));
    let rounds = [0, 999, 1000, 2000].map(|now| fail_round(&mut scheduler, now, &away));
    assert_eq!(rounds, ["+", "", "+", "+"]);
    store(&mut scheduler, ["a", "b"], at(2001));
    assert_eq!(start_all(&mut scheduler, at(2001)).len(), 2);
}
