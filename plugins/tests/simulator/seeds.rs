//! Runs a simulation for each seed that `SEEDS` names.

use std::collections::BTreeMap;
use std::ops::Range;

const QUICK_SEEDS: Range<u64> = 0..300;
/// Enough to tell one fault from several.
const MAX_FAILURES: usize = 10;

/// How often each thing worth counting has happened.
pub type Tally = BTreeMap<&'static str, u64>;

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

/// `simulate` takes a seed, and whether to print what happens. A simulation that never gets to a
/// repair proves nothing about it, so enough seeds must reach all that is `expected`.
pub fn run(simulate: fn(u64, bool) -> Tally, expected: &[&str]) {
    let seeds = seeds();
    let is_replay = seeds.end - seeds.start == 1;
    let (mut seen, mut failed) = (Tally::new(), Vec::new());
    for seed in seeds.clone() {
        let Ok(tally) = std::panic::catch_unwind(|| simulate(seed, is_replay)) else {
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
    for what in expected
        .iter()
        .filter(|_| seeds.end - seeds.start >= QUICK_SEEDS.end)
    {
        assert!(
            seen.get(what).is_some_and(|&count| count > 0),
            "no seed reached: {what}"
        );
    }
}
