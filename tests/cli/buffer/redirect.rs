//! `logchute buffer redirect`.

use logchute_simhdfs::{Fault, Hop, Rule, SimHdfs};
use serde_json::json;

use super::{Site, output, send, text};
use crate::delivery::wait_for_files;
use crate::support::{TIME, wait_until};

fn conf(path: &str, buffer: &str) -> String {
    output("**", &format!("@id out\npath {path}"), buffer)
}

#[track_caller]
fn redirect(site: &Site, arguments: &str, passes: bool, texts: &[&str]) {
    let (passed, printed) = site.buffer(format!("redirect state {arguments}").trim_end());
    let has_all = texts.iter().all(|text| printed.contains(text));
    assert!(passed == passes && has_all, "{printed}");
}

#[test]
fn a_backlog_gets_the_new_path_after_a_dry_run_that_changes_nothing() {
    let site = Site::new(&conf("/wrong/%Y%m%d", ""));
    site.hdfs.restrict("/wrong", Some(Rule::Denied));
    let collector = site.start();
    send(&collector, "a", 0..2);
    send(&collector, "b", 2..3);
    send(&collector, "a", 3..4);
    collector.wait_for_log("a write failed");
    site.edit(&conf("/right/${tag}/%Y%m%d", ""));
    let plan = "would move 3 events: /wrong/20240310 -> /right/a/20240310";
    // A running collector has a write in doubt for a moment in each of its attempts.
    wait_until("the dry run", || {
        site.buffer("redirect state").1.contains(plan)
    });
    redirect(&site, "--apply", false, &["a collector is using"]);
    drop(collector);
    assert!(site.buffer("list state").1.contains("/wrong/20240310"));

    redirect(&site, "--apply", true, &["moved 3 events", "moved 1 event"]);
    redirect(&site, "--apply", true, &["no change for 4 events"]);
    site.hdfs.restrict("/wrong", None);
    let _collector = site.start();
    let of_a = text(0..2) + &text(3..4);
    wait_for_files(
        &site,
        &[
            ("/right/a/20240310", &of_a),
            ("/right/b/20240310", &text(2..3)),
        ],
    );
}

#[test]
fn dead_letters_move_too_and_file_chooses_among_them() {
    let site = Site::new(&conf("/wrong/${tag}", "retry_max_times 1"));
    site.hdfs.restrict("/wrong", Some(Rule::Denied));
    let collector = site.start();
    send(&collector, "a", 0..2);
    send(&collector, "b", 2..3);
    site.expect_counts(json!({ "received": 3, "set_aside": 3 }));
    drop(collector);
    site.edit(&conf("/right/${tag}", ""));
    redirect(&site, "--apply --file /wrong/a", true, &["moved 2 events"]);
    let _collector = site.start();
    wait_for_files(&site, &[("/right/a", &text(0..2))]);
    assert!(site.buffer("list state").1.contains("/wrong/b"));
}

/// Events 0 and 1 have landed in `/wrong`, the second unknown to the buffer, and 2 waits behind it.
fn with_a_write_in_doubt() -> Site {
    let site = Site::new(&conf("/wrong", ""));
    let collector = site.start();
    send(&collector, "a", 0..1);
    site.expect_counts(json!({ "received": 1, "written": 1 }));
    site.hdfs.inject("APPEND", Hop::DataNode, Fault::LateReply);
    send(&collector, "a", 1..2);
    site.wait_for_lines("/wrong", 2);
    send(&collector, "a", 2..3);
    site
}

#[test]
fn a_write_in_doubt_is_settled_first_or_named() {
    let site = with_a_write_in_doubt();
    site.edit(&conf("/right", ""));
    let named = ["stays at /wrong: a write is in doubt"];
    redirect(&site, "", false, &named);
    site.hdfs.go_away();
    redirect(&site, "--apply --timeout 1", false, &named);
    site.hdfs.come_back();
    redirect(
        &site,
        "--apply",
        true,
        &["settled a write to /wrong", "moved 1 event"],
    );
    let _collector = site.start();
    wait_for_files(&site, &[("/right", &text(2..3)), ("/wrong", &text(0..2))]);
}

#[test]
fn a_backlog_for_another_cluster_moves_once_the_old_one_has_settled_its_writes() {
    let (site, right) = (with_a_write_in_doubt(), SimHdfs::start());
    let new = conf("/wrong", "").replace("@id out", "@id new");
    let new = new.replace("$NAMENODE", &right.namenode());
    site.edit(&new);
    redirect(&site, "--apply", false, &["give --to and one of: new"]);
    redirect(
        &site,
        "--apply --to new",
        false,
        &["the old cluster is in doubt"],
    );
    site.edit(&conf("/wrong", ""));
    redirect(
        &site,
        "--apply",
        true,
        &["settled a write", "no change for 1 event"],
    );
    site.edit(&new);
    redirect(&site, "--apply --to new", true, &["moved 1 event"]);

    site.start().stop();
    assert_eq!(right.read("/wrong").unwrap(), text(2..3).as_bytes());
    wait_for_files(&site, &[("/wrong", &text(0..2))]);
}

#[test]
fn records_that_cannot_take_the_new_path_are_named_and_stay() {
    let site = Site::new(&conf("/wrong", ""));
    site.leave_backlog("a", 0..2);
    for (path, reason) in [
        ("/right\ncompress gzip", "stored for another <format>"),
        ("/right/%Y", "stored without slices"),
    ] {
        site.edit(&conf(path, ""));
        redirect(&site, "--apply", false, &[reason]);
    }
    let _collector = site.start();
    wait_for_files(&site, &[("/wrong", &text(0..2))]);
}

#[test]
fn late_data_keeps_its_own_path() {
    let conf = |path, late| {
        conf(
            &format!("{path}\n<late>\nmax_lead 1h\npath {late}\n</late>"),
            "",
        )
    };
    let site = Site::new(&conf("/wrong", "/late"));
    site.hdfs.go_away();
    let events = [(TIME, json!({ "n": 0 })), (TIME * 2, json!({ "n": 1 }))];
    site.start().connect().try_send("a", events).unwrap();
    site.hdfs.come_back();
    site.edit(&conf("/right", "/late"));
    redirect(
        &site,
        "--apply",
        true,
        &["moved 1 event", "no change for 1 event"],
    );
    site.edit(&conf("/right", "/tardy"));
    redirect(
        &site,
        "--apply --late --file /late",
        true,
        &["/late -> /tardy"],
    );
    let _collector = site.start();
    wait_for_files(&site, &[("/right", &text(0..1)), ("/tardy", &text(1..2))]);
}
