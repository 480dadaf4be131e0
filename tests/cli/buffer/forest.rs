//! The outputs of a `forest` keep the promises of any other.

use std::fs;
use std::io::Write;

use serde_json::{Value, json};

use super::resends::frame;
use super::{AT_ONCE, JSON, Site, send, text};
use crate::support::{TIME, pack, wait_until};

const CASE: &str = "<case db.**>\npath /db/${escaped_tag}\n</case>\n";

fn forest(cases: &str) -> String {
    format!(
        "<match app.**>\n@type forest\nsubtype webhdfs\nremove_prefix app\n<template>\n\
         @id out\nnamenode $NAMENODE\npath /rest/${{tag}}\n{JSON}\n\
         <buffer []>\n@type file\npath buffers/${{tag}}\n{AT_ONCE}\n</buffer>\n</template>\n\
         {cases}</match>\n"
    )
}

#[test]
fn a_backlog_drains_after_a_kill_though_its_tag_does_not_come_and_its_case_has_gone() {
    for cases in [CASE, ""] {
        let site = Site::new(&forest(CASE));
        site.leave_backlog("app.db.eu", 0..3);
        site.leave_backlog("app.web", 3..5);
        site.edit(&forest(cases));
        let _collector = site.start();
        site.expect_in_hdfs("/db/db_eu", 0..3);
        site.expect_in_hdfs("/rest/web", 3..5);
    }
}

#[test]
fn a_frame_that_is_sent_again_after_a_kill_is_stored_once_in_each_case() {
    let by_field = "<match in>\n@type rewrite_tag_filter\n\
                    <rule>\nkey to\npattern /(.+)/\ntag app.$1\n</rule>\n</match>\n";
    let site = Site::new(&(by_field.to_owned() + &forest(CASE)));
    let events = ["db", "web"].map(|to| json!([TIME, { "n": 0, "to": to }]));
    let both = pack(&json!(["in", events, { "chunk": "id" }]));
    let collector = site.start();
    let mut sender = collector.connect();
    sender.stream.write_all(&both).unwrap();
    site.wait_for_lines("/db/db", 1);
    site.wait_for_lines("/rest/web", 1);
    drop(collector);

    let collector = site.start();
    let mut sender = collector.connect();
    sender.exchange(&both, "id").unwrap();
    for (tag, path) in [("app.db", "/db/db"), ("app.web", "/rest/web")] {
        sender.exchange(&frame(tag, 1), "id").unwrap();
        site.expect_in_hdfs(path, 0..2);
    }
}

#[test]
fn a_tailed_line_is_stored_once_through_kills() {
    let tail = "<source>\n@type tail\npath a.log\npos_file a.pos\ntag app.db\n\
                read_from_head true\n<parse>\n@type json\n</parse>\n</source>\n";
    let site = Site::new(&(tail.to_owned() + &forest(CASE)));
    let mut log = fs::File::create(site.path("a.log")).unwrap();
    for first in [0, 3, 6] {
        let _collector = site.start();
        // The input saves its own checkpoint after the first line. The rest rely on the buffer.
        for n in first..first + 3 {
            log.write_all(text(n..n + 1).as_bytes()).unwrap();
            site.expect_in_hdfs("/db/db", 0..n + 1);
        }
    }
}

#[test]
fn a_reload_keeps_each_cases_buffer_and_the_status_shows_them() {
    let site = Site::new(&forest(CASE));
    site.hdfs.go_away();
    let mut collector = site.start();
    send(&collector, "app.db", 0..2);
    let waiting = || {
        let report = site.report();
        let outputs = report["outputs"].as_array().unwrap().iter();
        let buffers = outputs.map(|it| it["buffer"]["waiting_events"].clone());
        Value::from_iter(buffers)
    };
    assert_eq!(waiting(), json!([null, 2, 0]));
    site.edit(&forest(&format!("<case web>\npath /web\n</case>\n{CASE}")));
    collector.reload();
    wait_until("the new case is listed", || {
        waiting() == json!([null, 0, 2, 0])
    });
    send(&collector, "app.web", 0..1);
    send(&collector, "app.db", 2..3);
    site.hdfs.come_back();
    site.expect_in_hdfs("/db/db", 0..3);
    site.expect_in_hdfs("/web", 0..1);
}

#[test]
fn buffers_and_descriptors_do_not_grow_with_the_tags() {
    let site = Site::new(&forest(CASE).replace("immediate", "lazy"));
    let collector = site.start();
    let mut sender = collector.connect();
    let mut descriptors_after = |tags: std::ops::Range<u64>| {
        tags.for_each(|n| sender.send(&format!("app.t{n}"), json!({ "n": n })));
        let open = fs::read_dir(format!("/proc/{}/fd", collector.pid()));
        open.unwrap().count()
    };
    let (few, many) = (descriptors_after(0..5), descriptors_after(5..200));
    assert!(many <= few + 5, "{few} grew to {many}");
    assert_eq!(fs::read_dir(site.path("buffers")).unwrap().count(), 2);
}
