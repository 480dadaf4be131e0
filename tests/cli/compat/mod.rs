//! The cases in `tests/compat`, whose results were recorded from Fluentd.

mod events;
mod files;
mod steps;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Collector, Setup, free_port, poll};

fn cases() -> impl Iterator<Item = (String, PathBuf)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/compat/cases");
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name().into_string().unwrap(), entry.path()))
}

/// A case, and the surroundings that it runs in.
struct Case<'a> {
    folder: &'a Path,
    /// Its `case.json`.
    settings: Value,
    setup: Setup,
    /// `LOG_DIR`.
    logs: PathBuf,
    /// `INPUT_PORT`.
    input_port: u16,
}

fn read(folder: &Path, name: &str) -> String {
    fs::read_to_string(folder.join(name)).unwrap_or_default()
}

fn settings(folder: &Path) -> Value {
    match read(folder, "case.json").as_str() {
        "" => Value::Null,
        text => serde_json::from_str(text).unwrap(),
    }
}

impl<'a> Case<'a> {
    fn new(folder: &'a Path) -> Self {
        let setup = Setup::new("");
        let logs = setup.folder.path().canonicalize().unwrap().join("logs");
        fs::create_dir(&logs).unwrap();
        Self {
            folder,
            settings: settings(folder),
            setup,
            logs,
            input_port: free_port(),
        }
    }

    fn command(&self) -> Command {
        let mut command = self.setup.command();
        command.arg("-c").arg(self.folder.join("td-agent.conf"));
        command.env("LOG_DIR", &self.logs);
        command.env("INPUT_PORT", self.input_port.to_string());
        for (name, value) in self.settings["env"].as_object().into_iter().flatten() {
            command.env(name, value.as_str().unwrap());
        }
        command
    }

    fn expected(&self) -> Value {
        let hostname = hostname::get().unwrap().into_string().unwrap();
        let logs = self.logs.to_str().unwrap();
        let parts = logs.split(['/', '.']).filter(|part| !part.is_empty());
        let text = read(self.folder, "expected.json")
            .replace("<HOSTNAME>", &hostname)
            .replace("<LOG_DIR>", logs)
            .replace("<LOG_TAG>", &Vec::from_iter(parts).join("."));
        serde_json::from_str(&text).unwrap()
    }
}

fn run_case(folder: &Path) {
    let case = Case::new(folder);
    let (settings, setup, expected) = (&case.settings, &case.setup, case.expected());
    if expected["compression"].to_string().contains("lzop")
        && Command::new("lzop").arg("--version").output().is_err()
    {
        // Past the test harness, which would swallow it.
        let notice = format!("SKIPPED {}: lzop is not installed\n", folder.display());
        return std::io::Write::write_all(&mut std::io::stderr(), notice.as_bytes()).unwrap();
    }

    for step in steps::items(&settings["before"]) {
        steps::perform_stopped(step, &case.logs);
    }
    let mut collector = Collector::spawn(&mut case.command(), setup);
    if !collector.comes_up() {
        assert_eq!(json!({ "refuses_to_start": true }), expected);
        return assert_eq!(collector.wait().code(), Some(1));
    }
    assert!(
        expected["files"].is_object(),
        "it started, but must refuse to"
    );

    let mut sender = collector.connect();
    let mode = settings["mode"].as_str().unwrap_or("message");
    for (frame, chunk) in events::frames(&read(folder, "events.jsonl"), mode) {
        sender.exchange(&frame, &chunk).expect("an ack");
    }
    drop(sender);
    if settings["steps"].is_array() {
        std::thread::sleep(steps::PAUSE);
    }
    for step in steps::items(&settings["steps"]) {
        collector = steps::perform(step, &case, collector);
    }
    collector.flush();
    let observe = || files::observe(setup.hdfs.files(), settings["unordered"] == true);
    poll(|| (observe() == expected).then_some(()));
    let log = collector.stop();
    assert_eq!(observe(), expected, "{log}");
}

fn run_family(family: &str) {
    let members = cases().filter(|(name, _)| name.split('-').next() == Some(family));
    let run = |(name, folder): (String, PathBuf)| {
        (name, std::panic::catch_unwind(|| run_case(&folder)).is_ok())
    };
    // Cases with steps mostly sleep, so they run side by side.
    let (slow, quick): (Vec<_>, Vec<_>) =
        members.partition(|(_, folder)| settings(folder)["steps"].is_array());
    let results: Vec<(String, bool)> = std::thread::scope(|scope| {
        let spawn = |member| scope.spawn(move || run(member));
        let threads = Vec::from_iter(slow.into_iter().map(spawn));
        let joined = threads.into_iter().map(|thread| thread.join().unwrap());
        quick.into_iter().map(run).chain(joined).collect()
    });
    let failed: Vec<_> = results.iter().filter(|(_, passed)| !passed).collect();
    assert!(!results.is_empty() && failed.is_empty(), "{failed:?}");
}

macro_rules! families {
    ($($test:ident: $family:literal,)+) => {
        $(#[test] fn $test() { run_family($family); })+

        #[test]
        fn every_case_is_in_a_family_that_runs() {
            for (name, _) in cases() {
                assert!([$($family),+].contains(&name.split('-').next().unwrap()), "{name}");
            }
        }
    };
}

families! {
    paths_and_slices_are_fluentds: "basic",
    compressed_files_are_fluentds: "compress",
    pieces_are_joined_as_fluentd_joins_them: "concat",
    filters_act_as_fluentds: "filter",
    forest_gives_fluentds_files: "forest",
    formats_are_fluentds: "format",
    the_old_dialect_means_the_same: "legacy",
    record_modifier_gives_fluentds_records: "modifier",
    tcp_and_udp_give_fluentds_events: "net",
    parsers_give_fluentds_records: "parse",
    record_reformer_gives_fluentds_events: "reformer",
    what_fluentd_refuses_is_refused: "refuse",
    routes_are_fluentds: "route",
    ruby_gives_fluentds_values: "ruby",
    stock_blocks_start: "stock",
    the_syntax_means_the_same: "syntax",
    syslog_gives_fluentds_events: "syslog",
    tail_gives_fluentds_events: "tail",
    values_are_printed_as_fluentd_prints_them: "value",
}
