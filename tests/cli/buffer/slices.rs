//! Which file an event goes to, when, and at what cost to HDFS.

use logchute_simhdfs::Hop;
use serde_json::json;

use super::{JSON, Site, output, send};
use crate::support::{TIME, now, wait_until};

fn sliced(path: &str, buffer: &str) -> Site {
    Site::new(&format!(
        "<match **>\n@type webhdfs\nnamenode $NAMENODE\npath {path}\n{JSON}\n\
         <buffer>\n{buffer}\n</buffer>\n</match>\n"
    ))
}

fn uploads(site: &Site) -> [usize; 2] {
    ["CREATE", "APPEND"].map(|operation| site.hdfs.count(operation, Hop::DataNode))
}

#[test]
fn a_waited_slice_costs_one_create_and_a_late_event_one_append() {
    let site = sliced("/%s", "timekey 1\ntimekey_wait 1");
    let collector = site.start();
    let mut sender = collector.connect();
    // Far enough ahead that a busy machine has sent all before the slice is over.
    let second = now() + 6;
    let path = format!("/{second}");
    for n in 0..5 {
        sender.try_send("a", [(second, json!({ "n": n }))]).unwrap();
    }
    site.expect_in_hdfs(&path, 0..5);
    assert!(
        now() >= second + 2,
        "it was written before its wait was over"
    );
    assert_eq!(uploads(&site), [1, 0]);
    assert_eq!(site.hdfs.count("RENAME", Hop::NameNode), 0);
    sender.try_send("a", [(second, json!({ "n": 5 }))]).unwrap();
    site.expect_in_hdfs(&path, 0..6);
    assert_eq!(uploads(&site), [1, 1]);
}

#[test]
fn a_backlog_of_eighty_intervals_drains_as_one_write() {
    let buffer = "flush_mode interval\nflush_interval 0.01\nchunk_limit_records 1\nretry_wait 0.05";
    let site = sliced("/a", &format!("{buffer}\nretry_max_interval 0.2"));
    site.hdfs.go_away();
    let collector = site.start();
    for n in 0..80 {
        send(&collector, "a", n..n + 1);
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    site.hdfs.come_back();
    site.expect_in_hdfs("/a", 0..80);
    assert_eq!(uploads(&site), [1, 0]);
}

#[test]
fn any_value_lands_in_a_visible_file_inside_the_folder_on_every_write() {
    let long = "w".repeat(400);
    let values = ["a b", "東京", "../../x", "a:b", "50%", "_x", "a?b", &long];
    let site = Site::new(&output("**", "path /logs/${$.k[0]}.log", ""));
    let collector = site.start();
    for round in 1..=2 {
        let events = values.map(|value| (TIME, json!({ "n": round, "k": [value] })));
        collector.connect().try_send("a", events).unwrap();
        site.expect_counts(json!({ "received": 8 * round, "written": 8 * round }));
    }
    let paths = site.hdfs.paths();
    assert_eq!(paths.len(), values.len());
    for path in &paths {
        let name = path.strip_prefix("/logs/").unwrap();
        assert!(!name.starts_with(['.', '_']) && !name.contains(['/', ':']) && name.len() <= 255);
        site.expect_in_hdfs(path, [1, 2]);
    }
    for kept in ["/logs/a b.log", "/logs/東京.log"] {
        assert!(paths.iter().any(|path| path == kept), "{paths:?}");
    }
}

#[test]
fn days_follow_the_rules_of_a_named_zone_and_of_the_hosts() {
    // Noon on the day when New York's clocks went forward, and half past midnight in July.
    let events = [
        (1_710_086_400, json!({ "n": 0 })),
        (1_719_808_200, json!({ "n": 1 })),
    ];
    for (zone, host) in [
        ("timekey_zone America/New_York", "UTC"),
        ("", "America/New_York"),
    ] {
        let site = sliced("/%Y%m%d", zone);
        let collector = site.start_with(site.command().env("TZ", host));
        collector.connect().try_send("a", events.clone()).unwrap();
        collector.stop();
        assert_eq!(site.hdfs.paths(), ["/20240310", "/20240701"]);
    }
}

#[test]
fn the_old_utc_alone_decides_the_path() {
    let site = Site::new("<match **>\n@type webhdfs\nnamenode $NAMENODE\npath /%H\nutc\n</match>");
    let collector = site.start_with(site.command().env("TZ", "Asia/Tokyo"));
    send(&collector, "a", 0..1);
    wait_until("the late event is written", || site.hdfs.paths() == ["/12"]);
}
