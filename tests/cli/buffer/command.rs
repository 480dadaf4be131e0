//! `logchute buffer`, and a buffer that the disk has damaged.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use super::{AT_ONCE, JSON, Site, files_below, output, send, text};
use crate::support::{Collector, TIME};

#[test]
fn several_buffers_are_listed_verified_and_exported_beside_a_running_collector() {
    let elsewhere = "@type file\npath elsewhere\nretry_max_times 0";
    let site = Site::new(&(output("a b", "path /${tag}", "") + &output("c", "path /c", elsewhere)));
    site.hdfs.go_away();
    let collector = site.start();
    send(&collector, "a", 0..3);
    send(&collector, "b", 3..5);
    send(&collector, "c", 5..9);
    collector.wait_for_log("the events are set aside");

    let (_, listed) = site.buffer("list state");
    let rows = Vec::from_iter(
        listed
            .lines()
            .map(|it| Vec::from_iter(it.split_whitespace()).join(" ")),
    );
    for row in [
        "waiting 3 events 24 B /a",
        "waiting 2 events 16 B /b",
        "set aside 4 events 32 B /c",
    ] {
        assert!(rows.iter().any(|it| it == row), "{listed}");
    }
    assert!(
        matches!(site.buffer("verify state"), (true, it) if it.contains("5 events are intact"))
    );
    assert_eq!(site.buffer("export state --waiting"), (true, text(0..5)));
    assert_eq!(site.buffer("export state --file /b"), (true, text(3..5)));
    assert_eq!(site.buffer("export elsewhere"), (true, text(5..9)));
    site.hdfs.come_back();
    site.expect_counts(json!({ "received": 5, "written": 5 }));
}

#[test]
fn one_event_is_in_the_singular_and_a_choice_of_no_file_does_not_pass_for_an_empty_buffer() {
    let site = Site::new(&output("**", "path /a", "retry_max_times 0"));
    site.hdfs.go_away();
    let collector = site.start();
    send(&collector, "a", 0..1);
    collector.wait_for_log("the events are set aside");
    collector.stop();
    for (arguments, said) in [
        ("list state", " 1 event  "),
        ("verify state", ": 1 event is intact"),
        (
            "list state --file /b",
            "set aside for the files that --file chooses",
        ),
        (
            "requeue state --file /b",
            "set aside for the files that --file chooses",
        ),
        ("requeue state", "will queue 1 event again"),
    ] {
        let (succeeded, printed) = site.buffer(arguments);
        assert!(succeeded && printed.contains(said), "{printed}");
    }
}

#[test]
fn a_folder_without_a_buffer_is_an_error() {
    let site = Site::new("");
    assert!(matches!(site.buffer("list ."), (false, it) if it.contains("holds no buffer")));
    assert!(matches!(site.buffer("list none"), (false, it) if it.contains("cannot read none")));
}

/// Damages the segment where it first holds `mark`.
fn flip(site: &Site, mark: &str) {
    let files = files_below(&site.path("state"));
    let is_first = |path: &&PathBuf| path.ends_with("segment-0000000000000000");
    let segment = files.iter().find(is_first).unwrap();
    let mut bytes = fs::read(segment).unwrap();
    let place = bytes
        .windows(mark.len())
        .position(|it| it == mark.as_bytes());
    bytes[place.unwrap()] ^= 1;
    fs::write(segment, bytes).unwrap();
}

/// A marked event for `lost.log` and another for `kept.log` wait, in a folder that gets a marker.
fn two_files_wait() -> (Site, Collector) {
    let site = Site::new(&format!(
        "<match **>\n@type webhdfs\nnamenode $NAMENODE\npath /%Y/${{tag}}.log\n<complete>\n</complete>\n\
         {JSON}\n<buffer time,tag>\ntimekey_wait 0\n{AT_ONCE}\n</buffer>\n</match>\n"
    ));
    site.hdfs.go_away();
    let collector = site.start();
    let marked = (TIME, json!({ "mark": "QXZJKVWY" }));
    collector.connect().try_send("lost", [marked]).unwrap();
    send(&collector, "kept", 0..1);
    (site, collector)
}

#[test]
fn damage_to_all_of_a_files_events_is_counted_and_withholds_the_marker() {
    for end in ["none", "stop", "kill"] {
        let (site, collector) = two_files_wait();
        let mut running = Some(collector);
        match end {
            "stop" => drop(running.take().map(Collector::stop)),
            "kill" => running = None,
            _ => {}
        }
        flip(&site, "QXZJKVWY");
        let (succeeded, printed) = site.buffer("verify state");
        assert!(
            !succeeded && printed.contains("1 event of /"),
            "{end}: {printed}"
        );
        let source = if end == "none" {
            "received"
        } else {
            "recovered"
        };
        let collector = running.unwrap_or_else(|| site.start());
        site.hdfs.come_back();
        site.expect_counts(json!({ source: 2, "written": 1, "set_aside": 1 }));
        collector.wait_for_log("so it gets no marker");
        collector.stop();
        assert_eq!(site.hdfs.paths(), ["/2024/kept.log"], "{end}");
    }
}

#[test]
fn damage_that_hides_the_file_fails_verify() {
    for is_killed in [false, true] {
        let (site, collector) = two_files_wait();
        if is_killed {
            drop(collector);
        } else {
            collector.stop();
        }
        flip(&site, "lost.log");
        let (succeeded, printed) = site.buffer("verify state");
        assert!(
            !succeeded && printed.contains("for an unknown file"),
            "{printed}"
        );
    }
}

#[test]
fn damage_to_a_segment_costs_only_the_damaged_events_and_is_reported() {
    let site = Site::new(&output("**", "path /a", ""));
    site.hdfs.go_away();
    let collector = site.start();
    send(&collector, "a", 0..10);
    let marked = (TIME, json!({ "n": 10, "mark": "QXZJKVWY" }));
    collector.connect().try_send("a", [marked]).unwrap();
    send(&collector, "a", 11..20);
    collector.stop();
    flip(&site, "QXZJKVWY");

    assert!(matches!(site.buffer("verify state"), (false, it) if it.contains("1 event of /a")));
    site.hdfs.come_back();
    let collector = site.start();
    site.expect_counts(json!({ "recovered": 20, "written": 19, "set_aside": 1 }));
    site.expect_in_hdfs("/a", (0..10).chain(11..20));
    assert!(collector.stop().contains("the disk damaged an entry"));
    assert!(site.buffer("list state").1.contains("damaged"));
}
