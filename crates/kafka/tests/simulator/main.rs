//! A deterministic simulation of both protocols.
//!
//! The readers, the publisher, admission and the buffers are the code that ships. The broker, the
//! disks and the clock are seeded models. Each seed has a faulty phase and a healed one, once for
//! up to three collectors that read, and once for one that writes. After that every message must be
//! in each of its outputs once, and every record in its topic or among the dead letters once.
//!
//! `SEEDS=0..100000` chooses the seeds; a single number replays one and prints what happened.

mod broker;
mod clients;
mod host;
mod outputs;
mod reading;
mod samples;
#[path = "../../../../plugins/tests/simulator/seeds.rs"]
mod seeds;
#[path = "../../../../src/routing/submit.rs"]
mod submit;
mod writing;

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use logchute_buffer::Options;

/// Small, so that segments are sealed and frames are spooled within a few dozen records.
const BUFFER: Options = Options {
    block_bytes: 60,
    held_bytes: 120,
    segment_bytes: 1500,
    segment_blocks: 16,
    reserve_bytes: 1000,
};

/// Polls once. Nothing is ever woken, since the simulation polls at random.
fn poll<T>(future: Pin<&mut (impl Future<Output = T> + ?Sized)>) -> Option<T> {
    match future.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => Some(value),
        Poll::Pending => None,
    }
}

#[test]
fn every_message_is_stored_once_whatever_fails() {
    let expected = [
        "kill with an unstored claim",
        "crash between two outputs",
        "late commit",
        "lost reply",
        "stale membership",
        "transaction timed out",
        "wait for an open transaction",
        "rebalance with a batch in hand",
        "frozen collector expelled",
        "clean stop",
        "pause",
        "refusal",
        "gap",
        "private group expired",
        "at least once",
        "end without messages",
        "watermark",
        "fixed partitions",
    ];
    seeds::run(reading::simulate, &expected);
}

#[test]
fn every_record_is_published_once_whatever_fails() {
    let expected = [
        "kill with a batch in doubt",
        "late commit",
        "lost reply",
        "transaction timed out",
        "job dropped",
        "rejected",
        "given up",
        "kept while in doubt",
        "default topic",
        "at least once",
    ];
    seeds::run(writing::simulate, &expected);
}

#[test]
fn a_seed_always_takes_the_same_course() {
    for simulate in [reading::simulate, writing::simulate] {
        (0..10).for_each(|seed| assert_eq!(simulate(seed, false), simulate(seed, false)));
    }
}
