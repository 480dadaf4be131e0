//! `logchute drain`.

use std::fs;
use std::path::Path;

use logchute_simhdfs::{Fault, Hop, Rule};
use serde_json::{Value, json};

use crate::support::{Collector, Sender, Setup, free_port, now, source, wait_until};

/// 2024-05-17 09:00 UTC, which is long over, and 2100-01-01, which is far off.
const PAST: i64 = 1_715_936_400;
const FUTURE: i64 = 4_102_444_800;
const AT_ONCE: &str = "flush_mode immediate";
const CONCAT: &str = "<filter **>\n@type concat\nkey message\nseparator +\n\
                      multiline_start_regexp /^S/\nflush_interval 0\n</filter>\n";

fn output(path: &str, lines: &str, buffer: &str) -> String {
    format!(
        "<match **>\n@type webhdfs\n@id out\nnamenode $NAMENODE\npath {path}\n{lines}\n\
         <format>\n@type single_value\n</format>\n<buffer time>\ntimekey_use_utc\n\
         retry_wait 0.05\nretry_max_interval 0.2\nflush_at_shutdown false\n{buffer}\n</buffer>\n\
         </match>\n"
    )
}

fn conf(path: &str, lines: &str, buffer: &str) -> String {
    source("") + &output(path, lines, buffer)
}

#[track_caller]
fn send(collector: &Collector, tag: &str, time: i64, messages: &str) {
    let events = messages
        .split(' ')
        .map(|it| (time, json!({ "message": it })));
    collector.connect().try_send(tag, events).unwrap();
}

/// Whether it succeeded, and all that it printed.
fn try_drain(setup: &Setup, arguments: &[&str]) -> (bool, String) {
    let done = setup.command().arg("drain").args(arguments).output();
    let done = done.unwrap();
    let printed = String::from_utf8([done.stdout, done.stderr].concat()).unwrap();
    (done.status.success(), printed)
}

#[track_caller]
fn drain(setup: &Setup, arguments: &[&str]) -> String {
    let (passed, printed) = try_drain(setup, &[&["--timeout", "1m"], arguments].concat());
    assert!(passed && printed.contains("Nothing is left."), "{printed}");
    printed
}

#[track_caller]
fn assert_fails(setup: &Setup, arguments: &[&str], texts: &[&str]) {
    let (passed, printed) = try_drain(setup, arguments);
    let has_all = texts.iter().all(|text| printed.contains(text));
    assert!(!passed && has_all, "{printed}");
}

#[track_caller]
fn assert_files(setup: &Setup, expected: &[(&str, &str)]) {
    let files = setup.hdfs.files();
    let found = (files.iter()).map(|(path, it)| (path.as_str(), str::from_utf8(it).unwrap()));
    assert_eq!(Vec::from_iter(found), expected);
}

fn has(setup: &Setup, path: &str) -> bool {
    setup.hdfs.read(path).is_some()
}

#[test]
fn after_a_kill_open_files_are_finished_and_due_markers_written() {
    let lines = "<roll>\nidle_timeout 1h\n</roll>\n<complete>\n</complete>";
    let setup = Setup::new(&conf("/r/%Y%m%d/a", lines, AT_ONCE));
    let collector = setup.start();
    send(&collector, "t", FUTURE, "a b");
    wait_until("a hidden file", || {
        setup.hdfs.files().values().any(|it| it == b"a\nb\n")
    });
    setup.hdfs.go_away();
    send(&collector, "t", FUTURE, "c");
    send(&collector, "t", PAST, "d");
    drop(collector);
    setup.hdfs.come_back();

    for _ in ["once", "again"] {
        assert!(drain(&setup, &[]).contains("out in "));
        let expected = [
            ("/r/20240517/_SUCCESS", ""),
            ("/r/20240517/a.0", "d\n"),
            ("/r/21000101/a.0", "a\nb\nc\n"),
        ];
        assert_files(&setup, &expected);
    }
}

#[test]
fn a_running_collector_lets_go_of_what_concat_holds_and_stops() {
    let conf = source("") + CONCAT + &output("/c/%Y%m%d/a", "<complete>\n</complete>", "");
    let setup = Setup::new(&conf.replace("timekey_use_utc", "timekey_use_utc\ntimekey_wait 2d"));
    let (mut collector, time) = (setup.start(), now());
    send(&collector, "t", time, "S1 a S2 b");
    let printed = drain(&setup, &[]);

    assert_eq!(collector.wait().code(), Some(0));
    let day = jiff::Timestamp::from_second(time)
        .unwrap()
        .strftime("%Y%m%d");
    assert_files(&setup, &[(&format!("/c/{day}/a"), "S1+a\nS2+b\n")]);
    let remark = format!("no marker yet in 1 folder, such as /c/{day}");
    assert!(printed.contains(&remark), "{printed}");
}

#[test]
fn a_memory_buffer_is_drained_while_its_collector_runs() {
    let setup = Setup::new(&conf("/a", "", "@type memory"));
    let mut collector = setup.start();
    send(&collector, "t", FUTURE, "a");
    drain(&setup, &[]);
    assert_files(&setup, &[("/a", "a\n")]);
    collector.wait();
    assert_fails(&setup, &[], &["keeps no buffer on disk"]);
}

#[test]
fn with_hdfs_away_it_ends_and_says_what_is_left() {
    for is_running in [true, false] {
        let setup = Setup::new(&conf("/a", "", ""));
        setup.hdfs.go_away();
        let collector = setup.start();
        send(&collector, "t", FUTURE, "a b c");
        let mut collector = Some(collector).filter(|_| is_running);
        let left = ["with 3 events waiting", "3 events for /a", "127.0.0.1"];
        assert_fails(&setup, &["--timeout", "3"], &left);
        collector
            .iter_mut()
            .for_each(|it| assert!(it.wait().success()));

        setup.hdfs.come_back();
        drain(&setup, &[]);
        assert_files(&setup, &[("/a", "a\nb\nc\n")]);
    }
}

#[test]
fn a_file_that_stays_hidden_behind_a_hung_namenode_is_left() {
    let setup = Setup::new(&conf("/a", "<roll>\nidle_timeout 1h\n</roll>", AT_ONCE));
    let collector = setup.start();
    send(&collector, "t", FUTURE, "a");
    wait_until("a hidden file", || !setup.hdfs.paths().is_empty());
    setup
        .hdfs
        .inject("RENAME", Hop::NameNode, Fault::LateRequest);
    assert_fails(&setup, &["--timeout", "3"], &["1 file still hidden"]);
}

#[test]
fn one_folder_that_is_denied_keeps_no_other_from_its_marker() {
    let setup = Setup::new(&conf("/${tag}/%Y/a", "<complete>\n</complete>", ""));
    setup.hdfs.go_away();
    let collector = setup.start();
    for tag in ["denied", "fine"] {
        send(&collector, tag, PAST, "a");
    }
    drop(collector);
    setup.hdfs.come_back();
    setup.hdfs.restrict("/denied", Some(Rule::Denied));
    assert_fails(
        &setup,
        &["--timeout", "12"],
        &["1 event for /denied/2024/a"],
    );
    assert_files(
        &setup,
        &[("/fine/2024/_SUCCESS", ""), ("/fine/2024/a", "a\n")],
    );
}

#[test]
fn dead_letters_are_left_until_they_are_queued_again() {
    let setup = Setup::new(&conf("/d/a", "", "retry_max_times 1\npath buffer"));
    setup.hdfs.restrict("/d", Some(Rule::Denied));
    send(&setup.start(), "t", FUTURE, "a");
    assert_fails(&setup, &[], &["1 file of dead letters"]);

    setup.hdfs.restrict("/d", None);
    let requeued = setup
        .command()
        .args(["buffer", "requeue", "buffer"])
        .output();
    assert!(requeued.unwrap().status.success());
    drain(&setup, &[]);
    assert_files(&setup, &[("/d/a", "a\n")]);
}

#[test]
fn what_goes_to_the_secondary_is_delivered_there() {
    let secondary = "<secondary>\nnamenode $NAMENODE\npath /second\n</secondary>";
    let setup = Setup::new(&conf("/d/a", secondary, "retry_max_times 1"));
    setup.hdfs.restrict("/d", Some(Rule::Denied));
    send(&setup.start(), "t", FUTURE, "a");
    drain(&setup, &[]);
    assert_files(&setup, &[("/second", "a\n")]);
}

#[test]
fn a_buffer_that_no_output_claims_is_drained_or_else_named() {
    let conf = conf("/%Y/a", "<complete>\n</complete>", "");
    let setup = Setup::new(&conf);
    setup.hdfs.go_away();
    send(&setup.start(), "t", PAST, "a");
    setup.hdfs.come_back();
    setup.write_conf("<match **>\n@type file\npath local\n</match>");
    let left = [
        "with 1 event waiting",
        "no output of this conf delivers to webhdfs",
    ];
    assert_fails(&setup, &[], &left);

    setup.write_conf(&conf.replace("@id out", "@id renamed"));
    drain(&setup, &[]);
    assert_files(&setup, &[("/2024/_SUCCESS", ""), ("/2024/a", "a\n")]);
}

#[test]
fn a_wrong_place_does_not_pass_for_an_empty_buffer() {
    let setup = Setup::new(&conf("/a", "", ""));
    let mut command = setup.command();
    let collector = setup.start_with(command.env("STATE_DIRECTORY", setup.path("service")));
    send(&collector, "t", FUTURE, "a");
    assert_fails(&setup, &[], &["there is no buffer in", "--state-folder"]);
    assert!(!setup.path("state").exists());
    fs::copy(setup.path("td-agent.conf"), setup.path("copy.conf")).unwrap();
    let with_copy = ["--state-folder", "service", "-c", "copy.conf"];
    assert_fails(&setup, &with_copy, &["a collector is using"]);

    drain(&setup, &["--state-folder", "service"]);
    assert_files(&setup, &[("/a", "a\n")]);
}

/// Two collectors, `a` and `b`, whose spans are a second long.
struct Fleet {
    setup: Setup,
    port_of_b: u16,
}

impl Fleet {
    fn new() -> Self {
        Self {
            setup: Setup::new(""),
            port_of_b: free_port(),
        }
    }

    /// The setup, with the conf of the collector `name`.
    fn of(&self, name: &str) -> &Setup {
        let complete = "<complete>\ncollectors a,b\nprogress_folder /p\n</complete>";
        let buffer = "timekey 1\ntimekey_wait 0\nflush_mode immediate\nretry_max_times 3";
        let lines = format!("hostname {name}\n{complete}");
        let mut conf = conf("/c/%s/${hostname}/f", &lines, buffer);
        if name == "b" {
            conf = conf.replace("#{ENV['FORWARD_PORT']}", &self.port_of_b.to_string());
        }
        (self.setup).write_conf(&format!("<system>\nroot_dir {name}\n</system>\n{conf}"));
        &self.setup
    }

    fn send_to_b(&self, time: i64) {
        let event = (time, json!({ "message": "b" }));
        let mut sender = Sender::connect(self.port_of_b);
        sender.try_send("t", [event]).unwrap();
    }

    fn is_marked(&self, time: i64) -> bool {
        has(&self.setup, &format!("/c/{time}/_SUCCESS"))
    }
}

#[test]
fn a_drained_collector_holds_back_no_marker_until_it_returns() {
    let fleet = Fleet::new();
    let (b, a) = (fleet.of("b").start(), fleet.of("a").start());
    // Only `a` knows of this folder, and it leaves before the span is over.
    let only_of_a = now() + 6;
    send(&a, "t", only_of_a, "a");
    drain(fleet.of("a"), &[]);
    drop(a);
    let later = now() + 1;
    fleet.send_to_b(later);
    wait_until("both markers, and no handover", || {
        let is_handed_over = fleet.setup.hdfs.paths().concat().contains("@marker");
        fleet.is_marked(only_of_a) && fleet.is_marked(later) && !is_handed_over
    });

    let a = fleet.of("a").start();
    wait_until("it has rejoined", || !has(&fleet.setup, "/p/a@drained"));
    drop(a);
    let after_its_return = now() + 2;
    fleet.send_to_b(after_its_return);
    b.wait_for_log(&format!(
        "{after_its_return}\\\" waits for the collectors a"
    ));
    assert!(!fleet.is_marked(after_its_return));
}

#[test]
fn the_last_collector_to_be_drained_writes_the_markers_of_both() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.of("a").start(), fleet.of("b").start());
    let time = now() + 5;
    drop(b);
    send(&a, "t", time, "a");
    drop(a);
    wait_until("the span is over", || now() > time + 2);
    drain(fleet.of("a"), &[]);
    assert!(!fleet.is_marked(time));
    drain(fleet.of("b"), &[]);
    assert!(fleet.is_marked(time));
}

#[test]
fn a_collector_with_something_left_still_holds_back_its_fleet() {
    let fleet = Fleet::new();
    let denied = format!("/c/{PAST}/a");
    fleet.setup.hdfs.restrict(&denied, Some(Rule::Denied));
    send(&fleet.of("a").start(), "t", PAST, "a");
    assert_fails(fleet.of("a"), &[], &["dead letters"]);
    assert!(!has(&fleet.setup, "/p/a@drained"));
}

#[test]
fn a_drained_collector_tells_of_the_data_that_is_gone() {
    let fleet = Fleet::new();
    let (a, time) = (fleet.of("a").start(), now() + 3600);
    send(&a, "t", time, "a");
    let file = format!("/c/{time}/a/f");
    fleet.setup.wait_for_lines(&file, 1);
    // The second write shows that the first is confirmed.
    send(&a, "t", time, "b");
    fleet.setup.wait_for_lines(&file, 2);
    wait_until("it can be deleted", || fleet.setup.hdfs.remove(&file));
    drain(fleet.of("a"), &[]);
    let paths = fleet.setup.hdfs.paths().concat();
    assert!(
        paths.contains("/p/a@withheld-") && !paths.contains("@marker"),
        "{paths}"
    );
}

/// Has the buffers below `folder` say that they were used on the host `name`.
fn rename_host(folder: &Path, name: Option<&str>) {
    for entry in fs::read_dir(folder).unwrap() {
        let entry = entry.unwrap();
        if entry.file_type().unwrap().is_dir() {
            rename_host(&entry.path(), name);
        } else if entry.file_name() == "owner" {
            let mut owner: Value =
                serde_json::from_slice(&fs::read(entry.path()).unwrap()).unwrap();
            (owner["host"], owner["writer"]) = (json!(name), json!(name));
            fs::write(entry.path(), owner.to_string()).unwrap();
        }
    }
}

#[test]
fn a_dead_hosts_disk_is_drained_in_its_name_and_with_no_double() {
    let fleet = "<complete>\ncollectors \"#{Socket.gethostname}\"\nprogress_folder /p\n</complete>";
    let buffer = format!("{AT_ONCE}\npath disk/out");
    let output = output("/%Y/${hostname}", fleet, &buffer);
    let setup = Setup::new(&format!(
        "<system>\nroot_dir disk\n</system>\n{}{CONCAT}{output}",
        source("")
    ));
    let collector = setup.start();
    send(&collector, "t", FUTURE, "S1 S2");
    wait_until("the first line", || {
        setup.hdfs.files().values().any(|it| it == b"S1\n")
    });
    let file = setup.hdfs.paths().remove(0);
    // The host dies after this line has landed, and before it can learn that.
    setup.hdfs.inject("APPEND", Hop::DataNode, Fault::LateReply);
    send(&collector, "t", FUTURE, "S3 a");
    setup.wait_for_lines(&file, 2);
    drop(collector);
    fs::rename(setup.path("disk"), setup.path("mounted")).unwrap();

    // This host's own collector runs from the same conf, and is left alone.
    let own = setup.start();
    send(&own, "t", FUTURE, "Sown");
    let from = ["--from", "mounted"];
    rename_host(&setup.path("mounted"), None);
    assert_fails(&setup, &from, &["give --hostname"]);
    rename_host(&setup.path("mounted"), Some("dead"));
    drain(&setup, &from);

    assert_eq!(setup.lines(&file), ["S1", "S2"]);
    assert_eq!(setup.lines("/2100/dead"), ["S3+a"]);
    let mut others = setup.hdfs.paths();
    others.retain(|it| it.ends_with("@drained") || it.starts_with("/2100/") && *it != file);
    assert_eq!(others, ["/2100/dead", "/p/dead@drained"]);
    send(&own, "t", FUTURE, "Sstill");
}

#[test]
fn a_mounted_disk_is_refused_with_another_conf() {
    let conf = conf("/a", "hostname web7", "path disk");
    let setup = Setup::new(&conf);
    send(&setup.start(), "t", FUTURE, "a");
    for (edit, message) in [
        (("web7", "web8"), "wrote as `web7`"),
        (("@id out", "@id other"), "no buffer of other"),
    ] {
        setup.write_conf(&conf.replace(edit.0, edit.1));
        assert_fails(&setup, &["--from", "disk"], &[message]);
    }
    assert_files(&setup, &[]);
}
