//! No crash and no edit of the conf strands a backlog.

use serde_json::json;

use super::{Site, events, output, send};
use crate::support::{Setup, pack, source, webhdfs};

#[test]
fn after_a_kill_the_backlog_goes_where_it_was_meant_to_though_the_path_was_edited() {
    let site = Site::new(&output("**", "path /old\ncompress text", ""));
    site.leave_backlog("a", 0..100);
    site.edit(&output("**", "path /new", ""));
    let collector = site.start();
    send(&collector, "a", 100..110);
    site.expect_counts(json!({ "recovered": 100, "received": 10, "written": 110 }));
    site.expect_in_hdfs("/old", 0..100);
    site.expect_in_hdfs("/new", 100..110);
}

#[test]
fn a_folder_that_an_edit_left_unclaimed_is_drained_once() {
    let at = |folder| format!("@type file\npath {folder}");
    for (before, after) in [
        (output("a", "path /a", ""), output("a b", "path /a", "")),
        (
            output("a", "path /a\n@id one", ""),
            output("a", "path /a\n@id two", ""),
        ),
        (
            output("a", "path /a", &at("one")),
            output("a", "path /a", &at("two")),
        ),
        (
            output("a", "path /a", &at("one/a.*.log")),
            output("a", "path /a", ""),
        ),
    ] {
        let site = Site::new(&before);
        site.leave_backlog("a", 0..50);
        site.edit(&after);
        let collector = site.start();
        collector.wait_for_log("the unclaimed buffer is drained");
        site.expect_counts(json!({ "recovered": 50, "written": 50 }));
        drop(collector);
        assert!(!site.start().stop().contains("no output claims"));
        site.expect_in_hdfs("/a", 0..50);
    }
}

#[test]
fn a_buffer_that_is_reached_by_a_symbolic_link_stays_with_its_own_output() {
    let site = Site::new(&(output("a", "path /a", "") + &output("b", "path /b\n@id second", "")));
    site.leave_backlog("b", 0..5);
    let (usual, moved) = (site.path("state/logchute/second"), site.path("larger-disk"));
    std::fs::rename(&usual, &moved).unwrap();
    std::os::unix::fs::symlink(moved, usual).unwrap();
    let collector = site.start();
    site.expect_in_hdfs("/b", 0..5);
    assert!(!collector.stop().contains("no output claims"));
}

#[test]
fn the_backlog_of_a_removed_cluster_is_reported_and_kept_until_it_is_back() {
    let site = Site::new(&output("a", "path /a", ""));
    site.leave_backlog("a", 0..7);
    let other = logchute_simhdfs::SimHdfs::start();
    let elsewhere = output("b", "path /b", "").replace("$NAMENODE", &other.namenode());
    for conf in [
        elsewhere.as_str(),
        "<match **>\n@type file\npath out\n</match>",
    ] {
        site.edit(conf);
        let log = site.start().stop();
        let line = log
            .lines()
            .find(|it| it.contains("no output claims this buffer"));
        assert!(line.is_some_and(|it| it.contains("events=7")), "{log}");
    }
    assert!(other.paths().is_empty());
    site.edit(&(elsewhere + &output("c", "path /c", "")));
    let _collector = site.start();
    site.expect_in_hdfs("/a", 0..7);
}

#[test]
fn a_backlog_is_never_given_to_an_output_of_another_type() {
    for (id, buffer) in [("@id out", ""), ("", "@type file\npath kept")] {
        let site = Site::new("");
        let path = site.path("a").display().to_string();
        let hdfs = output("**", &format!("{id}\npath {path}"), buffer);
        site.edit(&hdfs);
        site.leave_backlog("a", 0..7);
        site.edit(&hdfs.replace("@type webhdfs\nnamenode $NAMENODE", "@type file"));
        let collector = site.start();
        collector.wait_for_log("no output claims this buffer");
        site.expect_counts(json!({}));
        drop(collector);
        site.edit(&hdfs);
        let _collector = site.start();
        site.expect_in_hdfs(&path, 0..7);
    }
}

#[test]
fn a_second_process_cannot_have_a_folder_that_is_in_use() {
    let site = Site::new(&output("**", "path /a", ""));
    let first = site.start();
    site.write_conf(&output("**", "path /a", ""));
    assert!(site.refusal().contains("another process is using it"));
    send(&first, "a", 0..3);
    site.expect_in_hdfs("/a", 0..3);
}

#[test]
fn term_with_hdfs_away_keeps_the_default_buffer_and_says_what_a_memory_buffer_loses() {
    let conf = output("disk", "path /disk", "") + &output("memory", "path /m", "@type memory");
    let site = Site::new(&conf);
    site.hdfs.go_away();
    let collector = site.start();
    send(&collector, "disk", 0..5);
    send(&collector, "memory", 0..2);
    let log = collector.stop();
    assert!(log.contains("events stay for the next start"), "{log}");
    assert!(
        log.contains("events in the memory buffer are lost"),
        "{log}"
    );
    site.hdfs.come_back();
    site.start().stop();
    assert_eq!(site.hdfs.paths(), ["/disk"]);
    site.expect_in_hdfs("/disk", 0..5);
}

#[test]
fn a_frame_re_sent_after_a_kill_is_stored_once_by_each_store_that_has_it_and_by_a_new_one() {
    let copy = |paths: &[&str]| {
        let stores: String = paths.iter().map(|path| webhdfs("store", path)).collect();
        format!("<match **>\n@type copy\n{stores}</match>\n")
    };
    let site = Site::new(&copy(&["/a", "/b"]));
    let frame = pack(&json!(["t", Vec::from_iter(events(0..10)), { "chunk": "c" }]));
    site.hdfs.go_away();
    let collector = site.start();
    let mut sender = collector.connect();
    sender.exchange(&frame, "c").unwrap();
    drop((collector, sender));

    site.hdfs.come_back();
    site.edit(&copy(&["/a", "/b", "/c"]));
    let collector = site.start();
    collector.connect().exchange(&frame, "c").unwrap();
    site.expect_counts(json!({ "recovered": 10, "received": 10, "written": 10, "resent": 10 }));
    collector.stop();
    for path in ["/a", "/b", "/c"] {
        site.expect_in_hdfs(path, 0..10);
    }
}

#[test]
fn a_size_or_time_that_fluentd_misreads_is_read_right_or_refused() {
    let setup = Setup::new(&(source("") + &output("**", "path /a", "total_limit_size lots")));
    assert!(setup.refusal().contains("lots"));
    let site = Site::new(&output(
        "**",
        "path /%H%M",
        "timekey 0.5h\ntotal_limit_size 1.5g",
    ));
    let collector = site.start();
    let event = (crate::support::TIME + 45 * 60, json!({ "n": 0 }));
    collector.connect().try_send("a", [event]).unwrap();
    site.expect_in_hdfs("/1230", [0]);
    assert_eq!(site.status()["buffer"]["limit_bytes"], 3 << 29);
}
