//! A deterministic simulation of one collector.
//!
//! Staging, admission, the re-send check, the buffer and its writer, the scheduler, the retries, the
//! commit protocol, rolling, markers, partitions and the tailer are the code that ships. The disks,
//! the clocks, the senders, the tailed log, HDFS and the metastore are seeded models. After a faulty
//! phase and a healed one, every acknowledged event and every line of the log must be in HDFS once,
//! whole and in order, every folder must be registered, and the buffer must be empty.
//!
//! `SEEDS=0..100000` chooses the seeds; a single number replays one and prints what happened.

mod cluster;
mod collector;
mod manifest;
mod metastore;
mod pacing;
mod parquet;
mod process;
mod scenario;
mod seeds;
mod sender;
#[path = "../../../src/routing/submit.rs"]
mod submit;
mod tail;
mod topology;
mod verdict;
mod world;

/// `WITHOUT_TAIL=1` gives every seed to the senders.
fn has_file_sources() -> bool {
    std::env::var_os("WITHOUT_TAIL").is_none()
}

#[test]
fn every_acknowledged_event_is_written_once_whatever_fails() {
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
        "partition",
        "shortened partition",
        "metastore outage",
        "lost reply of the metastore",
        "late call to the metastore",
        "column lost to a stale alter",
        "silent cut",
        "Parquet file",
        "backlog under other columns",
        "cut with several frames open",
        "rotation by rename",
        "rotation by copytruncate",
        "rotation by symlink",
        "several rotations while down",
        "change between two calls",
        "file missed by a listing",
        "packed file opened",
        "reused inode",
        "partial line",
        "long line",
        "line between copy and cut",
        "deleted generation",
        "loss that the source could know",
        "refused chunk",
        "chunk read again",
        "crash between two outputs",
    ];
    let is_expected = |&what: &&str| has_file_sources() || what != "rotation by rename";
    let expected = Vec::from_iter(expected.into_iter().take_while(is_expected));
    seeds::run(collector::simulate, &expected);
}

/// They keep their meaning only while the scenarios are drawn as they are now.
#[test]
fn seeds_that_have_found_a_fault_pass() {
    for seed in [
        376, 419, 506, 641, 656, 830, 1082, 2269, 3558, 3609, 3665, 4230, 4656, 619, 706, 2366,
        2998, 6809, 6840, 7262, 8426, 20608, 21746, 24977, 31541, 35573, 45678, 57180, 57854,
        64396, 96976, 97114, 98003, 7889, 33870, 69009, 79019, 82032, 65840, 50992,
    ] {
        collector::simulate_with(seed, None, None, false);
    }
    for seed in [42976, 49651] {
        let hive = metastore::HiveScenario::draw(&mut fastrand::Rng::with_seed(seed));
        collector::simulate_with(seed, Some(hive), None, false);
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
