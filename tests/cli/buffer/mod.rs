//! What every output with a buffer promises, whatever happens to the process, the conf or HDFS.

mod command;
mod file;
mod fluentd_chunks;
mod folders;
mod forest;
mod late;
mod limits;
mod redirect;
mod removed;
mod resends;
mod retries;
mod secondary;
mod several_outputs;
mod slices;

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{Collector, Setup, TIME, free_port, logchute, poll, source};

const JSON: &str = "<format>\n@type json\n</format>";
const AT_ONCE: &str = "flush_mode immediate\nretry_wait 0.05\nretry_max_interval 0.2";

/// A `webhdfs` output of JSON lines that writes and retries at once.
fn output(pattern: &str, lines: &str, buffer: &str) -> String {
    format!(
        "<match {pattern}>\n@type webhdfs\nnamenode $NAMENODE\n{lines}\n{JSON}\n\
         <buffer []>\n{AT_ONCE}\n{buffer}\n</buffer>\n</match>\n"
    )
}

/// A setup whose collectors can be asked for their status.
struct Site {
    setup: Setup,
    monitor: u16,
}

impl Deref for Site {
    type Target = Setup;

    fn deref(&self) -> &Setup {
        &self.setup
    }
}

impl Site {
    fn new(outputs: &str) -> Self {
        let site = Self {
            setup: Setup::new(""),
            monitor: free_port(),
        };
        site.edit(outputs);
        site
    }

    fn edit(&self, outputs: &str) {
        let port = self.monitor;
        let monitor =
            format!("<source>\n@type monitor_agent\nbind 127.0.0.1\nport {port}\n</source>\n");
        self.write_conf(&(source("") + &monitor + outputs));
    }

    /// Has a collector take these events while HDFS is away, and kills it.
    fn leave_backlog(&self, tag: &str, numbers: Range<u64>) {
        self.hdfs.go_away();
        send(&self.start(), tag, numbers);
        self.hdfs.come_back();
    }

    /// Waits until the counters of [`Site::status`] add up and have these values; those not named are 0.
    #[track_caller]
    fn expect_counts(&self, expected: Value) {
        let mut last = Value::Null;
        let found = poll(|| {
            let output = self.status();
            let mut counts = output["events"].as_object().unwrap().clone();
            counts.insert("waiting".into(), output["buffer"]["waiting_events"].clone());
            counts.retain(|_, count| count != 0);
            last = counts.into();
            (last == expected).then_some(())
        });
        assert!(found.is_some(), "the counters are {last}, not {expected}");
        let count = |name: &str| last[name].as_u64().unwrap_or(0);
        let fates = [
            "resent",
            "refused",
            "written",
            "diverted",
            "set_aside",
            "dropped",
            "waiting",
        ];
        let ended: u64 = fates.map(count).iter().sum();
        assert_eq!(count("recovered") + count("received"), ended);
    }

    /// What `logchute status --json` prints.
    fn report(&self) -> Value {
        let address = format!("127.0.0.1:{}", self.monitor);
        let printed = logchute()
            .args(["status", &address, "--json"])
            .output()
            .unwrap();
        serde_json::from_slice(&printed.stdout).unwrap()
    }

    /// The part of the report for the first output with a buffer.
    fn status(&self) -> Value {
        let report = self.report();
        let mut outputs = report["outputs"].as_array().unwrap().iter();
        outputs.find(|it| it["buffer"].is_object()).unwrap().clone()
    }

    /// Runs `logchute buffer`, and gives whether it succeeded and all that it printed.
    fn buffer(&self, arguments: &str) -> (bool, String) {
        let mut command = self.command();
        let done = command
            .arg("buffer")
            .args(arguments.split(' '))
            .output()
            .unwrap();
        let text = String::from_utf8([done.stdout, done.stderr].concat()).unwrap();
        (done.status.success(), text)
    }

    #[track_caller]
    fn expect_in_hdfs(&self, path: &str, expected: impl IntoIterator<Item = u64>) {
        let expected = Vec::from_iter(expected);
        let lines = self.wait_for_lines(path, expected.len());
        assert_eq!(numbers(&lines.join("\n")), expected, "in {path}");
    }

    /// The text of each file below a local folder, by its name there.
    fn local_files(&self, folder: &str) -> BTreeMap<String, String> {
        let folder = self.path(folder);
        let read = |path: PathBuf| {
            let name = path.strip_prefix(&folder).unwrap().display().to_string();
            let mut bytes = fs::read(&path).unwrap_or_default();
            if name.ends_with(".gz") {
                let packed = std::mem::take(&mut bytes);
                let _ = flate2::read::MultiGzDecoder::new(&packed[..]).read_to_end(&mut bytes);
            }
            (name, String::from_utf8_lossy(&bytes).into_owned())
        };
        files_below(&folder).into_iter().map(read).collect()
    }

    #[track_caller]
    fn expect_local(&self, folder: &str, expected: &[(&str, &str)]) {
        let expected = expected
            .iter()
            .map(|&(name, text)| (name.into(), text.into()));
        let expected: BTreeMap<String, String> = expected.collect();
        poll(|| (self.local_files(folder) == expected).then_some(()));
        assert_eq!(self.local_files(folder), expected);
    }
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    let below = |path: PathBuf| {
        if path.is_dir() {
            files_below(&path)
        } else {
            vec![path]
        }
    };
    let mut files: Vec<_> = entries.flat_map(|it| below(it.unwrap().path())).collect();
    files.sort();
    files
}

fn events(numbers: Range<u64>) -> impl Iterator<Item = (i64, Value)> {
    numbers.map(|n| (TIME, json!({ "n": n })))
}

#[track_caller]
fn send(collector: &Collector, tag: &str, numbers: Range<u64>) {
    collector.connect().try_send(tag, events(numbers)).unwrap();
}

fn numbers(lines: &str) -> Vec<u64> {
    let number = |line| {
        serde_json::from_str::<Value>(line).unwrap()["n"]
            .as_u64()
            .unwrap()
    };
    lines.lines().map(number).collect()
}

/// The lines that [`events`] become.
fn text(numbers: Range<u64>) -> String {
    events(numbers)
        .map(|(_, record)| format!("{record}\n"))
        .collect()
}
