//! A buffer whose folder is removed while the collector runs.

use std::fs;
use std::io::Write;

use serde_json::json;

use super::resends::frame;
use super::{Site, output, send};
use crate::support::wait_until;

fn site() -> Site {
    let site = Site::new(&output("**", "path /a", "path kept"));
    site.hdfs.go_away();
    site
}

#[test]
fn the_folder_is_put_back_and_only_sealed_segments_are_lost() {
    let site = site();
    let collector = site.start();
    send(&collector, "a", 0..2);
    collector.stop();
    let collector = site.start();
    send(&collector, "a", 2..4);
    fs::rename(site.path("kept"), site.path("gone")).unwrap();
    fs::remove_dir_all(site.path("gone")).unwrap();
    send(&collector, "a", 4..6);
    collector.wait_for_log("the events that waited in them are lost");
    drop(collector);

    site.hdfs.come_back();
    let _collector = site.start();
    site.expect_in_hdfs("/a", 2..6);
    site.expect_counts(json!({ "recovered": 6, "written": 4, "set_aside": 2 }));
}

#[test]
fn while_the_folder_cannot_be_put_back_nothing_is_acknowledged_but_the_backlog_drains() {
    let site = site();
    let collector = site.start();
    send(&collector, "a", 0..2);
    fs::write(site.path("in the way"), "").unwrap();
    fs::rename(site.path("kept"), site.path("gone")).unwrap();
    fs::rename(site.path("in the way"), site.path("kept")).unwrap();
    fs::remove_dir_all(site.path("gone")).unwrap();
    wait_until("the status says so", || {
        let report = site.report();
        report["state"] == "blocked" && report["problems"].to_string().contains("be put back")
    });
    let mut sender = collector.connect();
    sender.stream.write_all(&frame("a", 2)).unwrap();
    site.hdfs.come_back();
    site.expect_counts(json!({ "received": 2, "written": 2 }));

    fs::remove_file(site.path("kept")).unwrap();
    sender.exchange(&[], "id").unwrap();
    site.expect_in_hdfs("/a", 0..3);
    assert_ne!(site.report()["state"], "blocked");
}
