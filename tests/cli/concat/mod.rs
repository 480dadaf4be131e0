//! The `concat` filter: every piece reaches each output once, and a message stays whole.

mod life_cycle;
mod pressure;

use serde_json::{Value, json};

use crate::support::{Collector, Setup, TIME, free_port, poll, source, wait_until, webhdfs};

/// Joins `S…` with the lines after it, by `+`.
fn concat(lines: &str) -> String {
    format!(
        "<filter **>\n@type concat\nkey log\nseparator +\nmultiline_start_regexp /^S/\n{lines}\n</filter>\n"
    )
}

fn conf(filters: &str) -> String {
    source("") + filters + &webhdfs("match **", "/out")
}

#[track_caller]
fn send(collector: &Collector, lines: &[&str]) {
    let events = lines.iter().map(|line| (TIME, json!({ "log": line })));
    collector.connect().try_send("app", events).unwrap();
}

/// The field `log` of each line of a file, once it has `count`.
#[track_caller]
fn messages(setup: &Setup, path: &str, count: usize) -> Vec<String> {
    let log = |line: &String| {
        let record: Value = serde_json::from_str(line).unwrap();
        record["log"].as_str().unwrap().to_owned()
    };
    // After a kill the output may rename its file, to shut out a write that had no answer.
    let lines = || {
        let files = setup.hdfs.paths().into_iter();
        let files = files.filter(|it| it.split('~').next() == Some(path));
        Vec::from_iter(files.flat_map(|it| setup.lines(&it)))
    };
    let found = poll(|| Some(lines()).filter(|it| it.len() >= count));
    let found = found.unwrap_or_else(|| panic!("{path} has {} lines, not {count}", lines().len()));
    found.iter().map(log).collect()
}

fn label(name: &str, path: &str) -> String {
    format!("<label {name}>\n{}</label>\n", webhdfs("match **", path))
}

#[test]
fn a_timeout_goes_to_its_label_or_to_error_or_on() {
    let labels = label("@LATE", "/late") + &label("@ERROR", "/error");
    for (lines, labels, path) in [
        ("timeout_label @LATE", &*labels, "/late"),
        ("", &labels, "/error"),
        ("", "", "/out"),
    ] {
        let setup = Setup::new(&(conf(&concat(&format!("flush_interval 0.2\n{lines}"))) + labels));
        let collector = setup.start();
        send(&collector, &["S1", "a"]);
        assert_eq!(messages(&setup, path, 1), ["S1+a"]);
        collector.stop();
        assert_eq!(setup.hdfs.paths(), [path]);
    }
}

#[test]
fn the_filters_before_and_after_it_each_run_once() {
    let append = |text| {
        format!(
            "<filter **>\n@type record_transformer\n<record>\nlog ${{record[\"log\"]}}{text}\n</record>\n</filter>\n"
        )
    };
    let setup = Setup::new(&conf(&(append("<") + &concat("") + &append(">"))));
    let collector = setup.start();
    send(&collector, &["S1", "a", "S2"]);
    assert_eq!(messages(&setup, "/out", 1), ["S1<+a<>"]);
}

#[test]
fn a_flush_covers_what_was_acknowledged_just_before_it() {
    let lazy = conf(&(concat("") + &concat("@id second\nmultiline_end_regexp /$/")));
    let setup = Setup::new(&lazy.replace("immediate", "interval\nflush_interval 1000d"));
    let collector = setup.start();
    send(&collector, &["S0"]);
    for number in 1..=10 {
        send(&collector, &["a", &format!("S{number}")]);
        collector.flush();
        assert_eq!(messages(&setup, "/out", number).len(), number);
    }
}

#[test]
fn the_status_accounts_for_every_piece_and_counts_none_as_written_twice() {
    let port = free_port();
    let monitor =
        format!("<source>\n@type monitor_agent\nbind 127.0.0.1\nport {port}\n</source>\n");
    let setup = Setup::new(&(conf(&concat("@id joiner")) + &monitor));
    let collector = setup.start();
    send(&collector, &["S1", "a", "b", "S2", "c"]);
    let counts = || {
        let status = ["status", &format!("127.0.0.1:{port}"), "--json"];
        let printed = setup.command().args(status).output().unwrap();
        let report: Value = serde_json::from_slice(&printed.stdout).unwrap();
        let outputs = report["outputs"].as_array().unwrap();
        let filter = outputs.iter().find(|it| it["id"] == "joiner").unwrap();
        let (events, buffer) = (&filter["events"], &filter["buffer"]);
        let total = &report["history"].as_array().unwrap().last().unwrap()["written"];
        json!([
            events["received"],
            events["written"],
            buffer["waiting_events"],
            total
        ])
    };
    wait_until("the counts add up", || counts() == json!([5, 3, 2, 1]));
}

#[test]
fn checking_a_conf_opens_no_buffer() {
    let setup = Setup::new(&conf(&concat("<buffer>\npath held\n</buffer>")));
    for argument in ["--dry-run", "check"] {
        let output = setup.command().arg(argument).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    assert!(!setup.path("held").exists());
    setup.start().stop();
    assert!(setup.path("held").exists());
}

#[test]
fn workers_with_different_rules_cannot_share_it() {
    let worker = |number| {
        let output = webhdfs("match **", &format!("/{number}"));
        let source = "<source>\n@type sample\ntag app\n</source>";
        format!("<worker {number}>\n{source}\n{output}</worker>\n")
    };
    let system = "<system>\nworkers 2\n</system>\n".to_owned();
    let setup = Setup::new(&(system + &concat("") + &worker(0) + &worker(1)));
    assert!(setup.refusal().contains("give each <worker> a filter"));
}

#[test]
fn a_loop_through_it_is_reported_and_loses_nothing() {
    let filter = concat("multiline_end_regexp /$/");
    let setup =
        Setup::new(&(source("") + &filter + "<match **>\n@type relabel\n@label @ROOT\n</match>"));
    let mut collector = setup.start();
    send(&collector, &["S1"]);
    collector.wait_for_log("in a loop through concat");
    setup.write_conf(&conf(&filter));
    collector.reload();
    assert_eq!(messages(&setup, "/out", 1), ["S1"]);
}
