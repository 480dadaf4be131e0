//! What a collector tells about the files that it follows.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use serde_json::{Value, json};

use super::{NULL, Watched};
use crate::support::wait_until;

pub const SOURCE: &str = "<source>\n@type tail\n@id files\npath *.log,loop\ntag a\n\
    refresh_interval 0.2\n<parse>\n@type none\n</parse>\n</source>\n";

/// Has one line read, and replaces it with another in place, of which no copy is kept.
pub fn make_gap(watched: &Watched, name: &str) {
    let events = "logchute_input_events_total{input=\"files\"";
    fs::write(watched.setup.path(name), "the first line\n").unwrap();
    watched.wait_for_metric(events, 1.0);
    fs::write(watched.setup.path(name), "another\n").unwrap();
    watched.wait_for_metric(events, 2.0);
    watched.wait_for_metric("logchute_tail_gaps_total{", 1.0);
}

fn tail(watched: &Watched) -> Value {
    watched.json("/status.json")["inputs"][1]["tail"].take()
}

fn status_text(watched: &Watched) -> String {
    let text = String::from_utf8(watched.status(&[]).stdout).unwrap();
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[test]
fn each_files_lag_is_shown_also_in_fluentds_terms() {
    let monitor =
        "<source>\n@type prometheus_tail_monitor\n<labels>\nhost h\n</labels>\n</source>\n";
    let watched = Watched::agent(&[SOURCE, monitor, NULL].concat());
    fs::write(watched.setup.path("a.log"), "whole\n").unwrap();
    fs::write(watched.setup.path("b.log"), "one\nunfinished").unwrap();
    let file = |path, offset, lag| json!({"path": path, "offset": offset, "lag_bytes": lag, "rotated_files": 0, "error": null});
    let files = json!([file("b.log", 4, 10), file("a.log", 6, 0)]);
    wait_until("both files are listed", || tail(&watched)["files"] == files);

    let text = status_text(&watched);
    assert!(text.contains(": healthy"), "{text}");
    assert!(
        text.contains("2 followed Lag 10 B LAG OFFSET FILE 10 B 4 b.log 0 B 6 a.log"),
        "{text}"
    );
    let own = r#"logchute_tail_file_lag_bytes{input="files",type="tail",path="b.log"}"#;
    assert_eq!(watched.metric(own), 10.0);
    assert_eq!(watched.metric("logchute_tail_lag_bytes{"), 10.0);

    let labels = r#"{host="h",plugin_id="files",type="tail",path="b.log"}"#;
    let fluentds = |name| watched.metric(&format!("fluentd_tail_file_{name}{labels}"));
    let inode = watched.setup.path("b.log").metadata().unwrap().ino();
    assert_eq!(
        ["position", "inode", "rotated"].map(fluentds),
        [4.0, inode as f64, 0.0]
    );
    let entry = &watched.plugins("@id=files")[0];
    assert_eq!(entry["tracked_file_count"], 2);
    assert_eq!(entry["opened_file_count"], 2);
    assert_eq!(entry["closed_file_count"], 0);
    assert_eq!(watched.json("/status.json")["inputs"][2], Value::Null);
}

#[test]
fn a_gap_is_shown_and_its_path_stays_text() {
    let watched = Watched::agent(&[SOURCE, NULL].concat());
    let name = "a\"\n\u{1b}[2J.log";
    make_gap(&watched, name);

    assert_eq!(watched.json("/status.json")["state"], "failing");
    assert_eq!(tail(&watched)["gaps"][0]["path"], name);
    let text = status_text(&watched);
    assert!(
        text.contains("lines are missing ! files has found 1 gap"),
        "{text}"
    );
    assert!(
        text.contains("GAP FOUND") && !text.contains('\u{1b}'),
        "{text}"
    );
    let series =
        r#"logchute_tail_file_last_gap_time_seconds{input="files",type="tail",path="a\"\n"#;
    assert!(watched.metric(series) > 1e9);
    assert!(watched.status(&["--ready"]).status.success());
}

#[test]
fn a_file_is_a_problem_for_as_long_as_it_cannot_be_read() {
    let watched = Watched::agent(&[SOURCE, NULL].concat());
    // Not even root can read a link to itself.
    let path = watched.setup.path("loop");
    symlink("loop", &path).unwrap();
    watched.wait_for_metric("logchute_tail_unreadable_files{", 1.0);
    let text = status_text(&watched);
    assert!(
        text.contains(r#"lines are missing ! files cannot read "loop": "#),
        "{text}"
    );

    assert!(text.contains("unknown 0 loop ! cannot be read"), "{text}");

    fs::remove_file(&path).unwrap();
    fs::write(&path, "a line\n").unwrap();
    watched.wait_for_metric("logchute_tail_unreadable_files{", 0.0);
    assert_eq!(watched.json("/status.json")["state"], "ok");
}
