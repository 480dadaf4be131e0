//! `<roll>` and `<complete>`.

use std::fs;

use logchute_simhdfs::{Hop, Rule};
use serde_json::json;

use crate::delivery::wait_for_files;
use crate::support::{Collector, Setup, source, wait_until};

/// 2024-05-17 09:00 UTC, which is long over, and 2100-01-01, which is far off.
const PAST: i64 = 1_715_936_400;
const FUTURE: i64 = 4_102_444_800;

fn conf(path: &str, buffer: &str, lines: &str) -> String {
    format!(
        "{}<match **>\n@type webhdfs\nnamenode $NAMENODE\npath {path}\n{lines}\n\
         <format>\n@type single_value\n</format>\n\
         <buffer time>\ntimekey_use_utc\ntimekey_wait 0\nretry_wait 0.05\nretry_max_interval 0.2\n{buffer}\n</buffer>\n</match>\n",
        source("")
    )
}

fn send(collector: &Collector, tag: &str, time: i64, numbers: std::ops::Range<u32>) {
    let events = numbers.map(|number| (time, json!({ "message": number })));
    collector.connect().try_send(tag, events).unwrap();
}

fn text(numbers: std::ops::Range<u32>) -> String {
    numbers.map(|number| format!("{number}\n")).collect()
}

#[test]
fn whole_files_cost_one_create_and_one_rename_also_across_a_kill() {
    let setup = Setup::new(&conf(
        "/r/%Y.log",
        "",
        "<roll>\nrecords 100\nidle_timeout 3\n</roll>",
    ));
    setup.hdfs.go_away();
    let collector = setup.start();
    send(&collector, "t", FUTURE, 0..350);
    drop(collector);
    setup.hdfs.come_back();
    let _collector = setup.start();
    let texts = [0..100, 100..200, 200..300, 300..350].map(text);
    let names = [
        "/r/2100.0.log",
        "/r/2100.1.log",
        "/r/2100.2.log",
        "/r/2100.3.log",
    ];
    wait_for_files(
        &setup,
        &names
            .into_iter()
            .zip(texts.iter().map(String::as_str))
            .collect::<Vec<_>>(),
    );
    let calls = [
        ("CREATE", Hop::DataNode),
        ("RENAME", Hop::NameNode),
        ("APPEND", Hop::DataNode),
    ];
    assert_eq!(
        calls.map(|(operation, hop)| setup.hdfs.count(operation, hop)),
        [4, 4, 0]
    );
}

#[test]
fn an_open_file_stays_hidden_and_goes_on_after_a_kill() {
    let setup = Setup::new(&conf(
        "/r/%Y-%{index}",
        "flush_mode immediate",
        "<roll>\nsize 7\n</roll>",
    ));
    let collector = setup.start();
    send(&collector, "t", FUTURE, 0..2);
    wait_until("a hidden file", || !setup.hdfs.paths().is_empty());
    assert!(setup.hdfs.paths()[0].starts_with("/r/.2100-0~t"));
    drop(collector);
    let collector = setup.start();
    send(&collector, "t", FUTURE, 2..5);
    collector.stop();
    wait_for_files(
        &setup,
        &[("/r/2100-0", "0\n1\n2\n3\n"), ("/r/2100-1", "4\n")],
    );
}

#[test]
fn numbering_goes_on_from_the_buffer_or_else_from_the_folder() {
    let setup = Setup::new(&conf(
        "/r/%Y.log",
        "path buffer",
        "<roll>\nrecords 1\n</roll>",
    ));
    let write = |number| {
        let collector = setup.start();
        send(&collector, "t", PAST, number..number + 1);
        collector.stop();
    };
    write(0);
    setup.hdfs.remove("/r/2024.0.log");
    write(1);
    fs::remove_dir_all(setup.path("buffer")).unwrap();
    write(2);
    wait_for_files(
        &setup,
        &[("/r/2024.1.log", "1\n"), ("/r/2024.2.log", "2\n")],
    );
}

#[test]
fn the_least_recently_used_file_is_finished_beyond_the_limit() {
    let setup = Setup::new(&conf(
        "/r/${tag}.log",
        "flush_mode immediate",
        "<roll>\nmax_open_files 1\n</roll>",
    ));
    let collector = setup.start();
    send(&collector, "old", FUTURE, 0..1);
    wait_until("a hidden file", || !setup.hdfs.paths().is_empty());
    send(&collector, "young", FUTURE, 1..2);
    assert_eq!(setup.wait_for_lines("/r/old.0.log", 1), ["0"]);
    assert_eq!(setup.hdfs.read("/r/young.0.log"), None);
}

#[test]
fn a_marker_follows_its_data_and_a_late_event_renews_it() {
    let setup = Setup::new(&conf(
        "/c/${tag}/%Y%m%d/%H.log",
        "",
        "<complete>\n</complete>",
    ));
    setup.hdfs.restrict("/c/stuck", Some(Rule::Denied));
    let collector = setup.start();
    for (tag, time) in [("stuck", PAST), ("open", FUTURE), ("done", PAST)] {
        send(&collector, tag, time, 0..1);
    }
    collector.flush();
    let (done, open) = (
        ("/c/done/20240517/09.log", "0\n"),
        ("/c/open/21000101/00.log", "0\n"),
    );
    wait_for_files(&setup, &[done, ("/c/done/20240517/_SUCCESS", ""), open]);
    setup.hdfs.write("/c/done/20240517/_SUCCESS", b"old");
    send(&collector, "done", PAST, 1..2);
    wait_for_files(
        &setup,
        &[(done.0, "0\n1\n"), ("/c/done/20240517/_SUCCESS", ""), open],
    );
}

#[test]
fn a_marker_waits_for_every_collector_and_names_the_missing_one() {
    let conf = |name: &str| {
        let collectors = "<complete>\ncollectors busy,idle\nprogress_folder /progress\n</complete>";
        let output = conf(
            "/c/%Y%m%d/${hostname}.log",
            "",
            &format!("hostname {name}\n{collectors}"),
        );
        format!("<system>\nroot_dir {name}\n</system>\n{output}")
    };
    let setup = Setup::new(&conf("busy"));
    let collector = setup.start();
    send(&collector, "t", PAST, 0..1);
    collector.wait_for_log("waits for the collectors idle");
    drop(collector);
    setup.write_conf(&conf("idle"));
    let collector = setup.start();
    wait_until("its progress", || {
        setup
            .hdfs
            .paths()
            .iter()
            .any(|path| path.starts_with("/progress/idle@"))
    });
    drop(collector);
    assert_eq!(setup.hdfs.read("/c/20240517/_SUCCESS"), None);

    setup.write_conf(&conf("busy"));
    let _collector = setup.start();
    wait_until("the pending marker", || {
        setup.hdfs.read("/c/20240517/_SUCCESS").is_some()
    });
}

#[test]
fn a_path_without_a_dated_folder_refuses_a_marker() {
    let setup = Setup::new(&conf("/c/%Y%m%d.log", "", "<complete>\n</complete>"));
    assert!(
        setup
            .refusal()
            .contains("needs a folder that is named for a date")
    );
}

#[test]
fn a_full_buffer_is_written_though_its_file_cannot_be_appended_to() {
    let buffer = "flush_mode immediate\ntotal_limit_size 100";
    let setup = Setup::new(&conf("/r/%Y.log", buffer, "<roll>\nsize 1m\n</roll>"));
    setup.hdfs.restrict("/r", Some(Rule::ErasureCoded));
    let collector = setup.start();
    (0..8).for_each(|round| send(&collector, "t", FUTURE, round * 50..round * 50 + 50));
    collector.stop();
    let lines = setup
        .hdfs
        .paths()
        .iter()
        .map(|path| setup.lines(path).len())
        .sum::<usize>();
    assert_eq!(lines, 400);
}

#[test]
fn a_pending_marker_of_an_edited_match_is_written() {
    let conf = conf("/c/%Y%m%d/a.log", "", "<complete>\n</complete>");
    let setup = Setup::new(&conf.replace("timekey_wait 0", "timekey_wait 1h"));
    let collector = setup.start();
    send(&collector, "t", PAST, 0..1);
    collector.stop();
    wait_for_files(&setup, &[("/c/20240517/a.log", "0\n")]);
    setup.write_conf(&conf.replace("<match **>", "<match t>"));
    let _collector = setup.start();
    wait_for_files(
        &setup,
        &[("/c/20240517/_SUCCESS", ""), ("/c/20240517/a.log", "0\n")],
    );
}
