//! A full buffer.

use serde_json::json;

use super::{Site, events, numbers, output, send};
use crate::support::{Collector, TIME, wait_until};

/// HDFS is away, and the buffer is full with the events up to 1200.
fn full(action: &str) -> (Site, Collector) {
    let site = Site::new(&output(
        "**",
        "path /a",
        &format!("total_limit_size 2000\n{action}"),
    ));
    site.hdfs.go_away();
    let collector = site.start();
    send(&collector, "a", 1000..1200);
    (site, collector)
}

#[test]
fn by_default_a_full_buffer_holds_the_sender_until_there_is_room() {
    let (site, collector) = full("");
    let mut sender = collector.connect();
    let waiting = std::thread::spawn(move || sender.try_send("a", events(1200..1210)));
    collector.wait_for_log("the buffer is full");
    site.expect_counts(json!({ "received": 200, "waiting": 200 }));
    assert!(!waiting.is_finished());
    site.hdfs.come_back();
    waiting.join().unwrap().unwrap();
    site.expect_in_hdfs("/a", 1000..1210);
}

#[test]
fn throw_exception_refuses_the_frame_and_stores_none_of_it() {
    let (site, collector) = full("overflow_action throw_exception");
    assert!(collector.connect().try_send("a", events(0..10)).is_err());
    site.hdfs.come_back();
    site.expect_counts(json!({ "received": 210, "written": 200, "refused": 10 }));
    send(&collector, "a", 1200..1210);
    site.expect_in_hdfs("/a", 1000..1210);
}

#[test]
fn drop_oldest_chunk_drops_only_the_oldest_and_counts_them() {
    let (site, collector) = full("overflow_action drop_oldest_chunk");
    for start in (1200..1500).step_by(50) {
        send(&collector, "a", start..start + 50);
    }
    site.hdfs.come_back();
    let landed = || numbers(&site.lines("/a").join("\n"));
    wait_until("the newest has landed", || landed().last() == Some(&1499));
    let first = landed()[0];
    site.expect_in_hdfs("/a", first..1500);
    site.expect_counts(
        json!({ "received": 500, "written": 1500 - first, "dropped": first - 1000 }),
    );
    assert!(collector.log().contains("its oldest events are dropped"));
}

#[test]
fn a_full_buffer_is_written_early_and_drops_nothing_while_hdfs_works() {
    let conf = output(
        "**",
        "path /a",
        "total_limit_size 2000\noverflow_action drop_oldest_chunk",
    );
    let site = Site::new(&conf.replace("immediate", "interval\nflush_interval 1000d"));
    let collector = site.start();
    for start in (1000..1600).step_by(200) {
        send(&collector, "a", start..start + 200);
    }
    collector.stop();
    site.expect_in_hdfs("/a", 1000..1600);
}

#[test]
fn one_file_too_many_is_refused_and_the_others_still_take_events() {
    let site = Site::new(&output("**", "path /${tag}", "max_waiting_files 2"));
    site.hdfs.go_away();
    let collector = site.start();
    send(&collector, "a", 0..1);
    send(&collector, "b", 0..1);
    assert!(collector.connect().try_send("c", events(0..1)).is_err());
    collector.wait_for_log("max_waiting_files");
    send(&collector, "a", 1..2);
    site.hdfs.come_back();
    site.expect_counts(json!({ "received": 4, "written": 3, "refused": 1 }));
    send(&collector, "c", 0..1);
    site.expect_in_hdfs("/c", 0..1);
}

#[test]
fn a_record_over_the_chunk_limit_is_written_whole_with_its_neighbours() {
    let site = Site::new(&output(
        "**",
        "path /${chunk_id}\nappend false",
        "chunk_limit_size 100",
    ));
    let collector = site.start();
    let large = (TIME, json!({ "n": 1, "text": "x".repeat(5000) }));
    let frame = events(0..1).chain([large]).chain(events(2..3));
    collector.connect().try_send("a", frame).unwrap();
    site.expect_counts(json!({ "received": 3, "written": 3 }));
    let paths = site.hdfs.paths();
    let mut files = Vec::from_iter(paths.iter().map(|it| numbers(&site.lines(it).join("\n"))));
    files.sort();
    assert_eq!(files, [[0], [1], [2]]);
}

#[test]
fn a_reload_that_raises_the_limit_lets_in_the_frames_that_wait() {
    let (site, mut collector) = full("");
    let mut sender = collector.connect();
    let waiting = std::thread::spawn(move || sender.try_send("a", events(1200..1210)));
    collector.wait_for_log("the buffer is full");
    site.edit(&output("**", "path /a", "total_limit_size 1m"));
    collector.reload();
    waiting.join().unwrap().unwrap();
    site.expect_counts(json!({ "received": 210, "waiting": 210 }));
}
