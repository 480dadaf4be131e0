//! `logchute send --resume`, and folders and parsers for a backfill.

use std::fs;
use std::io::Write;
use std::ops::Range;
use std::process::{Child, Stdio};

use serde_json::json;

use crate::relay::aggregator_conf;
use crate::support::{Collector, Fate, Proxy, Setup, free_port, source, wait_until, webhdfs};

/// So many lines make four frames.
const LINES: usize = 3500;

fn lines(numbers: Range<usize>) -> String {
    numbers.map(|n| format!("{n:0999}\n")).collect()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn spawn(setup: &Setup, port: u16, arguments: &[&str]) -> Child {
    let mut command = setup.command();
    command
        .args(["send", "--port", &port.to_string()])
        .args(arguments);
    command
        .stdin(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

/// What it said, which must be how it ends.
#[track_caller]
fn finish(child: Child, succeeds: bool) -> String {
    let output = child.wait_with_output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.success(), succeeds, "{said}");
    said
}

#[track_caller]
fn resume(setup: &Setup, path: &str) -> String {
    finish(spawn(setup, setup.port, &["--resume", "t", path]), true)
}

fn kill(mut child: Child) {
    child.kill().unwrap();
    child.wait().unwrap();
}

/// The lines that a store has, up to one that is sent now.
#[track_caller]
fn stored(setup: &Setup, collector: &Collector, store: &str) -> String {
    let end = format!("end {}", fastrand::u64(..));
    collector.connect().send("t", json!({ "message": end }));
    let read = || {
        // A kill can make a file go on under its next name.
        let mut files = Vec::from_iter(setup.hdfs.files());
        files.retain(|(path, _)| path.starts_with(store));
        files.sort();
        String::from_iter(files.iter().map(|(_, it)| String::from_utf8_lossy(it)))
    };
    wait_until("the last line", || read().contains(&end));
    let message = |line: &str| line["{\"message\":\"".len()..line.len() - 2].to_owned() + "\n";
    (read()
        .lines()
        .map(message)
        .filter(|it| !it.starts_with("end ")))
    .collect()
}

#[track_caller]
fn assert_stored(setup: &Setup, collector: &Collector, store: &str, expected: &str) {
    let found = stored(setup, collector, store);
    let counts = (found.lines().count(), expected.lines().count());
    assert!(found == expected, "{store} has other lines: {counts:?}");
}

fn setup_with(text: &str) -> Setup {
    let setup = Setup::new(&aggregator_conf(&["a"]));
    fs::write(setup.path("f.log"), text).unwrap();
    setup
}

/// Kills a `send` whose frame of this number has met this fate. The first frame is a query.
fn interrupt(setup: &Setup, frame: usize, fate: Fate) -> Proxy {
    let port = free_port();
    let proxy = Proxy::start(port, setup.port, move |it| {
        if it == frame { fate } else { Fate::Pass }
    });
    let child = spawn(setup, port, &["--resume", "t", "f.log"]);
    proxy.wait_for_frames(frame);
    kill(child);
    proxy
}

#[test]
fn after_a_kill_of_send_and_of_the_collector_a_second_run_stores_the_rest() {
    let setup = setup_with(&lines(0..LINES));
    let collector = setup.start();
    interrupt(&setup, 3, Fate::HoldAck);
    drop(collector);
    let collector = setup.start();
    let said = resume(&setup, "f.log");
    assert!(
        said.contains("f.log: skipped 2098 records as already stored"),
        "{said}"
    );
    assert!(said.contains("acknowledged 1402 events"), "{said}");
    assert!(resume(&setup, "f.log").contains("acknowledged 0 events, and had 3500 records"));
    assert_stored(&setup, &collector, "/a", &lines(0..LINES));
}

#[test]
fn lost_acks_double_nothing() {
    let (setup, port) = (setup_with(&lines(0..LINES)), free_port());
    let collector = setup.start();
    let fate = |frame| {
        if frame % 4 == 2 {
            Fate::LoseAck
        } else {
            Fate::Pass
        }
    };
    let _proxy = Proxy::start(port, setup.port, fate);
    assert!(
        finish(spawn(&setup, port, &["--resume", "t", "f.log"]), true).contains("trying again")
    );
    assert_stored(&setup, &collector, "/a", &lines(0..LINES));
}

#[test]
fn the_last_frame_of_a_killed_run_may_arrive_after_the_next_run_has_asked() {
    let (setup, port) = (setup_with(&lines(0..LINES)), free_port());
    let collector = setup.start();
    let deliver_delayed = interrupt(&setup, 3, Fate::Delay).deliver_delayed();
    let _proxy = Proxy::start(port, setup.port, move |frame| {
        // After the queries for the file's stream and for the next candidate.
        if frame == 3 {
            deliver_delayed();
        }
        Fate::Pass
    });
    finish(spawn(&setup, port, &["--resume", "t", "f.log"]), true);
    collector.wait_for_log("another frame of the same stream");
    assert_stored(&setup, &collector, "/a", &lines(0..LINES));
}

#[test]
fn an_output_that_lacks_the_last_frame_gets_it() {
    let setup = setup_with(&lines(0..LINES));
    let collector = setup.start();
    interrupt(&setup, 2, Fate::HoldAck);
    collector.stop();
    setup.write_conf(&aggregator_conf(&["a", "b"]));
    let collector = setup.start();
    resume(&setup, "f.log");
    assert_stored(&setup, &collector, "/a", &lines(0..LINES));
    assert_stored(&setup, &collector, "/b", &lines(0..LINES));
}

#[test]
fn a_file_is_known_after_it_has_grown_been_renamed_and_been_packed() {
    let setup = setup_with(&lines(0..1500));
    let collector = setup.start();
    resume(&setup, "f.log");
    fs::write(setup.path("f.log.1"), lines(0..1600)).unwrap();
    assert!(resume(&setup, "f.log.1").contains("acknowledged 100 events"));
    fs::write(setup.path("f.log.2.gz"), gzip(&lines(0..LINES))).unwrap();
    resume(&setup, "f.log.2.gz");
    assert_stored(&setup, &collector, "/a", &lines(0..LINES));
}

#[test]
fn another_tag_or_a_run_without_the_option_sends_everything() {
    let setup = setup_with("x\n");
    let collector = setup.start();
    resume(&setup, "f.log");
    finish(spawn(&setup, setup.port, &["--resume", "u", "f.log"]), true);
    finish(spawn(&setup, setup.port, &["t", "f.log"]), true);
    assert_stored(&setup, &collector, "/a", "x\nx\nx\n");
}

#[test]
fn a_line_that_was_unfinished_or_bad_costs_no_other() {
    let setup = setup_with("one\ntw");
    let collector = setup.start();
    resume(&setup, "f.log");
    fs::write(setup.path("f.log"), "one\ntwo\nthree\n").unwrap();
    assert!(resume(&setup, "f.log").contains("line 2: it had no line end"));
    for (second, succeeds) in [("{oops", false), (r#"{"message":"b"}"#, true)] {
        fs::write(
            setup.path("j"),
            format!("{{\"message\":\"a\"}}\n{second}\n"),
        )
        .unwrap();
        finish(
            spawn(&setup, setup.port, &["--resume", "--format=json", "t", "j"]),
            succeeds,
        );
    }
    assert_stored(&setup, &collector, "/a", "one\ntw\no\nthree\na\nb\n");
}

#[test]
fn the_files_of_a_folder_go_in_order_and_all_arrive_though_they_share_a_header() {
    let setup = setup_with("");
    let collector = setup.start();
    fs::create_dir_all(setup.path("logs/b")).unwrap();
    for (name, text) in [
        ("c", "h\n3\n"),
        ("b/x", "h\n2\n2\n"),
        ("a", "h\n1\n"),
        ("d", ""),
        (".e", "5"),
    ] {
        fs::write(setup.path("logs").join(name), text).unwrap();
    }
    std::os::unix::fs::symlink("..", setup.path("logs/b/up")).unwrap();
    std::os::unix::fs::symlink("a", setup.path("logs/current")).unwrap();
    let said = resume(&setup, "logs");
    for warning in [
        ".e: it is hidden",
        "up: it is a link to a folder",
        "current: it is listed",
    ] {
        assert!(said.contains(warning), "{said}");
    }
    fs::write(setup.path("logs/c"), "h\n3\n4\n").unwrap();
    resume(&setup, "logs");
    assert_stored(&setup, &collector, "/a", "h\n1\nh\n2\n2\nh\n3\n4\n");
    let said = finish(spawn(&setup, setup.port, &["t", "logs"]), true);
    assert!(said.contains("acknowledged 8 events"), "{said}");
}

#[test]
fn standard_input_and_a_collector_without_positions_are_refused() {
    let (setup, port) = (setup_with("x\n"), free_port());
    let collector = setup.start();
    let said = finish(spawn(&setup, setup.port, &["--resume", "t"]), false);
    assert!(
        said.contains("can be read again, and standard input is none"),
        "{said}"
    );
    let _proxy = Proxy::start(port, setup.port, |_| Fate::PlainAck);
    let said = finish(spawn(&setup, port, &["--resume", "t", "f.log"]), false);
    assert!(said.contains("keeps no positions"), "{said}");
    assert_stored(&setup, &collector, "/a", "");
}

#[test]
fn old_access_logs_land_in_their_slices() {
    let output = webhdfs("match **", "/%Y%m%d").replace("<buffer []>", "<buffer time>\ntimekey 1d");
    let setup = Setup::new(&(source("") + &output));
    let _collector = setup.start();
    let line = |day| {
        format!("192.0.2.1 - - [{day:02}/Mar/2024:01:00:00 +0900] \"GET /{day} HTTP/1.1\" 200 5\n")
    };
    fs::create_dir(setup.path("old")).unwrap();
    fs::write(setup.path("old/access.log.1"), line(12) + "\u{1}junk\n").unwrap();
    fs::write(
        setup.path("old/access.log.2.gz"),
        gzip(&(line(10) + &line(11))),
    )
    .unwrap();
    let said = finish(
        spawn(
            &setup,
            setup.port,
            &["--resume", "--parser=apache2", "web", "old"],
        ),
        true,
    );
    assert!(
        said.contains("access.log.1, line 2: it does not parse"),
        "{said}"
    );
    for day in 10..=12 {
        let lines = setup.wait_for_lines(&format!("/202403{:02}", day - 1), 1);
        assert!(
            lines[0].contains(&format!(r#""path":"/{day}","code":200"#)),
            "{lines:?}"
        );
    }
    assert!(setup.wait_for_lines("/20240311", 2)[1].contains("junk"));
}
