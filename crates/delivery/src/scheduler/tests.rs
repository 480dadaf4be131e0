use logchute_buffer::disk::MemoryDisk;

use super::*;
use crate::destination::Destination;
use crate::testing::{self, Nowhere};

/// The keys `a`, `b` and `c`, each with a record that is due, and a second between retries.
fn scheduler() -> Scheduler {
    let plan = testing::plan("flush_mode immediate\nretry_type periodic\nretry_randomize false");
    let buffer = Buffer::open(Arc::<MemoryDisk>::default(), Default::default()).unwrap();
    let mut transaction = buffer.transaction();
    for tag in ["a", "b", "c"] {
        let lane = transaction.lane(&Nowhere.key(tag, 0, &[])).unwrap();
        transaction.push(lane, 0, |out| out.push(b'x')).unwrap();
    }
    buffer.append(&[transaction.seal(0).unwrap()]).unwrap();
    let mut scheduler = Scheduler::new(plan, buffer, Arc::new(Nowhere), false);
    scheduler.load(0);
    scheduler
}

/// Starts all that may start at `now`, ends each job with `failure`, and returns their keys.
fn fail_round(scheduler: &mut Scheduler, now: i64, failure: &Failure) -> String {
    let jobs = Vec::from_iter(std::iter::from_fn(|| scheduler.start_next(now, false)));
    let mut keys = String::new();
    for StartedJob { key, kind, .. } in jobs {
        scheduler.end(&key, kind, Err(failure.clone()), now);
        keys += &String::from_utf8_lossy(&key);
    }
    keys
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
