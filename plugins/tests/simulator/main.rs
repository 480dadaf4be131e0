//! A deterministic simulation of one collector.
//!
//! Staging, admission, the re-send check, the buffer and its writer, the scheduler, the retries, the
//! commit protocol, rolling and markers are the code that ships. The disk, the clocks, the senders
//! and HDFS are seeded models. After a faulty phase and a healed one, every acknowledged event must
//! be in HDFS once, whole and in order, and the buffer must be empty.
//!
//! `SEEDS=0..100000` chooses the seeds; a single number replays one and prints what happened.

mod cluster;
mod collector;
mod pacing;
mod process;
mod scenario;
mod sender;
mod topology;
mod verdict;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;

const QUICK_SEEDS: Range<u64> = 0..400;
/// Enough to tell one fault from several.
const MAX_FAILURES: usize = 10;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("SEEDS") else {
        return QUICK_SEEDS;
    };
    let number = |text: &str| text.parse::<u64>().expect("SEEDS is N or FIRST..END");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

#[test]
fn every_acknowledged_event_is_written_once_whatever_fails() {
    let seeds = seeds();
    let is_replay = seeds.end - seeds.start == 1;
    let mut seen = BTreeMap::new();
    let mut failed = Vec::new();
    for seed in seeds.clone() {
        let Ok(tally) = std::panic::catch_unwind(|| collector::simulate(seed, is_replay)) else {
            eprintln!("seed {seed} failed; SEEDS={seed} replays it");
            failed.push(seed);
            assert!(failed.len() < MAX_FAILURES, "seeds {failed:?} failed");
            continue;
        };
        for (what, count) in tally {
            *seen.entry(what).or_insert(0) += count;
        }
    }
    assert!(failed.is_empty(), "seeds {failed:?} failed");
    println!("seeds {seeds:?}: {seen:#?}");
    // A simulation that never gets to a repair proves nothing about it.
    let expected = [
        "fence",
        "repair",
        "truncate",
        "replace",
        "parked",
        "swept",
        "marker",
        "resend",
        "late request",
        "sibling",
        "dead letter",
        "dropped",
        "wait for room",
        "clock step",
        "hanging request",
        "job beside slow ones",
        "deposed NameNode",
        "error hidden by a Router",
        "death in recovery",
    ];
    for what in expected
        .into_iter()
        .filter(|_| seeds.end - seeds.start >= QUICK_SEEDS.end)
    {
        assert!(
            seen.get(what).is_some_and(|&count| count > 0),
            "no seed reached: {what}"
        );
    }
}

#[test]
fn seeds_that_have_found_a_fault_pass() {
    for seed in [1014, 1571, 6648, 7872, 109_143] {
        collector::simulate(seed, false);
    }
}

#[test]
fn a_seed_always_takes_the_same_course() {
    for seed in 0..10 {
        assert_eq!(
            collector::simulate(seed, false),
            collector::simulate(seed, false)
        );
    }
}
