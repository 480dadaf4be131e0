//! Frames that are sent again because their acks were not read.

use std::io::Write;
use std::ops::Range;

use serde_json::json;

use super::{Site, output, send};
use crate::support::{Collector, Sender, TIME, pack};

/// The frame of event `n`. Every frame has the same chunk id, as in Fluent Bit 4.
pub(super) fn frame(tag: &str, n: u64) -> Vec<u8> {
    pack(&json!([tag, [[TIME, { "n": n }]], { "chunk": "id" }]))
}

/// Sends all frames in one write, and reads no ack.
fn pipeline(collector: &Collector, numbers: Range<u64>) -> Sender {
    let mut sender = collector.connect();
    let frames: Vec<_> = numbers.map(|n| frame("a", n)).collect();
    sender.stream.write_all(&frames.concat()).unwrap();
    sender
}

fn exchange_each(collector: &Collector, numbers: Range<u64>) -> Sender {
    let mut sender = collector.connect();
    numbers.for_each(|n| sender.exchange(&frame("a", n), "id").unwrap());
    sender
}

#[test]
fn pipelined_frames_are_stored_once_however_their_connection_ended() {
    for ending in ["reset", "left open", "kill", "stop"] {
        let site = Site::new(&output("**", "path /a", ""));
        let mut collector = site.start();
        let first = pipeline(&collector, 0..40);
        site.expect_counts(json!({ "received": 40, "written": 40 }));
        match ending {
            "reset" => drop(first),
            "left open" => {}
            _ => {
                match ending {
                    "kill" => drop(collector),
                    _ => drop(collector.stop()),
                }
                collector = site.start();
            }
        }
        exchange_each(&collector, 0..41);
        site.expect_in_hdfs("/a", 0..41);
    }
}

#[test]
fn frames_sent_slowly_are_stored_once_if_their_acks_were_left_unread() {
    let site = Site::new(&output("**", "path /a", ""));
    let collector = site.start();
    let mut first = collector.connect();
    for n in 0..3 {
        first.stream.write_all(&frame("a", n)).unwrap();
        site.expect_counts(json!({ "received": n + 1, "written": n + 1 }));
    }
    drop(first);
    exchange_each(&collector, 0..4);
    site.expect_in_hdfs("/a", 0..4);
}

#[test]
fn an_equal_frame_is_stored_again_if_the_ack_of_the_first_was_read() {
    let site = Site::new(&output("**", "path /a", ""));
    let collector = site.start();
    drop(exchange_each(&collector, 0..3));
    exchange_each(&collector, 0..1);
    site.expect_in_hdfs("/a", [0, 1, 2, 0]);
    collector.stop();
    let collector = site.start();
    exchange_each(&collector, 1..2);
    send(&collector, "a", 9..10);
    site.expect_in_hdfs("/a", [0, 1, 2, 0, 1, 9]);
}

/// Fluent Bit's Message mode does this when its `net.io_timeout` passes.
#[test]
fn a_sender_that_closes_before_an_ack_may_repeat_its_earlier_frames_too() {
    let site = Site::new(&output("**", "path /a", "total_limit_size 24"));
    site.hdfs.go_away();
    let collector = site.start();
    let mut first = exchange_each(&collector, 0..3);
    first.stream.write_all(&frame("a", 3)).unwrap();
    collector.wait_for_log("the buffer is full");
    drop(first);
    collector.wait_for_log("a sender left");
    site.hdfs.come_back();
    exchange_each(&collector, 0..5);
    site.expect_in_hdfs("/a", 0..5);
}
