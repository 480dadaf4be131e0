//! Where Fluentd does what nobody expects, and existing confs depend on it.

use serde_json::json;

use crate::support::{Setup, TIME, now, source};

fn output(pattern: &str, lines: &str) -> String {
    format!("<match {pattern}>\n@type webhdfs\nnamenode $NAMENODE\n{lines}\n</match>\n")
}

#[test]
fn a_slice_waits_for_its_end_unless_flush_interval_stands_in_the_match() {
    let setup = Setup::new(
        &[
            source(""),
            output("default", "path /default"),
            output(
                "inner",
                "path /inner\n<buffer time>\ntimekey 1d\nflush_interval 1\n</buffer>",
            ),
            output("flat", "path /flat\nflush_interval 1"),
        ]
        .concat(),
    );
    let collector = setup.start();
    let mut sender = collector.connect();
    // Two writes to /flat span a whole interval, in which the others would have been written.
    for round in 1..=2 {
        for tag in ["default", "inner", "flat"] {
            sender.try_send(tag, [(now(), json!({}))]).unwrap();
        }
        setup.wait_for_lines("/flat", round);
    }
    assert_eq!(setup.hdfs.paths(), ["/flat"]);
    assert!(collector.log().contains(r#"text="flush_interval 1""#));
    collector.flush();
    setup.wait_for_lines("/default", 2);
    setup.wait_for_lines("/inner", 2);
}

#[test]
fn paths_and_injected_times_are_local_but_a_lines_time_is_utc() {
    let lines = "path /%H\n<inject>\ntime_key at\ntime_type string\n</inject>";
    let setup = Setup::new(&(source("") + &output("**", lines)));
    let collector = setup.start_with(setup.command().env("TZ", "Asia/Tokyo"));
    collector.connect().send("a", json!({}));
    collector.flush();
    let line = "2024-03-10T12:00:00Z\ta\t{\"at\":\"2024-03-10T21:00:00+09:00\"}";
    assert_eq!(setup.wait_for_lines("/21", 1), [line]);
}

#[test]
fn the_time_zero_means_now() {
    let lines = "path /a\n<format>\n@type out_file\ntime_type unixtime\n</format>";
    let setup = Setup::new(&(source("") + &output("**", lines)));
    let (collector, before) = (setup.start(), now());
    collector.connect().try_send("a", [(0, json!({}))]).unwrap();
    collector.flush();
    let line = setup.wait_for_lines("/a", 1).remove(0);
    let time = line.split('\t').next().unwrap().parse().unwrap();
    assert!((before..=now()).contains(&time), "{line}");
}

#[test]
fn old_parameters_that_fluentd_ignores_are_ignored_with_a_warning() {
    let ignored = [
        "format json",
        "include_time_key true",
        "output_include_tag false",
    ];
    let lines = format!("path /a\n{}", ignored.join("\n"));
    let setup = Setup::new(&(source("") + &output("**", &lines)));
    let collector = setup.start();
    collector
        .connect()
        .try_send("a", [(TIME, json!({}))])
        .unwrap();
    collector.flush();
    assert_eq!(
        setup.wait_for_lines("/a", 1),
        ["2024-03-10T12:00:00Z\ta\t{}"]
    );
    for line in ignored {
        assert!(
            collector.log().contains(&format!("text={line:?}")),
            "{line}"
        );
    }
}
