//! `<manifest>` and `logchute audit`.

use logchute_simhdfs::{Fault, Hop, Rule};
use serde_json::{Value, json};

use crate::support::{Collector, Setup, poll, source, wait_until};

/// 2024-03-10T12:00:00Z.
const NOON: i64 = 1_710_072_000;
const DAY: [&str; 4] = ["--from", "2024-03-10", "--to", "2024-03-11"];
const FILE: &str = "/log/a/20240310/12.h.log";

fn conf_with(path: &str, lines: &str, buffer: &str) -> String {
    format!(
        "{}<filter noise>\n@type grep\n<exclude>\nkey n\npattern /./\n</exclude>\n</filter>\n\
         <match **>\n@type webhdfs\n@id hdfs\nnamenode $NAMENODE\nhostname h\npath {path}\n{lines}\n\
         <manifest>\npath /log/_manifest/\ninterval 0.1\n</manifest>\n\
         <buffer time>\n@type file\npath buffer\ntimekey_use_utc true\ntimekey_wait 0\n\
         flush_mode immediate\nretry_wait 0.05\nretry_max_interval 0.2\n{buffer}\n</buffer>\n</match>\n",
        source("")
    )
}

fn conf(lines: &str, buffer: &str) -> String {
    conf_with("/log/${tag}/%Y%m%d/%H.${hostname}.log", lines, buffer)
}

fn send(collector: &Collector, tag: &str, seconds: &[i64]) {
    let events = seconds
        .iter()
        .map(|it| (NOON + it, json!({ "n": "private" })));
    collector.connect().try_send(tag, events).unwrap();
}

/// The exit status and the output.
fn audit(setup: &Setup, arguments: &[&str]) -> (i32, String) {
    let output = setup
        .command()
        .arg("audit")
        .args(arguments)
        .output()
        .unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text)
}

/// The one output of a day that adds up, with every byte compared.
#[track_caller]
fn audited(setup: &Setup) -> Value {
    let (status, text) = audit(setup, &[&DAY[..], &["--verify", "--json"]].concat());
    assert_eq!(status, 0, "{text}");
    serde_json::from_str::<Value>(&text).unwrap()["clusters"][0]["report"]["outputs"]["hdfs"].take()
}

/// The terms that are not 0.
fn terms(equation: &Value) -> String {
    let terms = equation
        .as_object()
        .unwrap()
        .iter()
        .filter(|(_, it)| *it != 0);
    Vec::from_iter(terms.map(|(name, value)| format!("{name} {value}"))).join(", ")
}

#[track_caller]
fn wait_for_total(setup: &Setup, expected: &str) {
    poll(|| (terms(&audited(setup)["total"]) == expected).then_some(()));
    assert_eq!(terms(&audited(setup)["total"]), expected);
}

fn wait_for_a_manifest(setup: &Setup) {
    wait_until("a manifest", || !manifest_text(setup).is_empty());
}

fn manifest_text(setup: &Setup) -> String {
    let files = setup
        .hdfs
        .files()
        .into_iter()
        .filter(|(path, _)| path.starts_with("/log/_manifest/"));
    String::from_iter(files.map(|(_, bytes)| String::from_utf8(bytes).unwrap()))
}

/// Replaces a file.
fn put(setup: &Setup, path: &str, bytes: &[u8]) {
    setup.hdfs.remove(path);
    setup.hdfs.write(path, bytes);
}

fn drain(setup: &Setup) {
    let output = setup.command().arg("drain").output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

/// A drained collector that has written `FILE` in two batches, and two other files.
fn written() -> Setup {
    let setup = Setup::new(&conf("", ""));
    let collector = setup.start();
    send(&collector, "a", &[7, 3, 5]);
    setup.wait_for_lines(FILE, 3);
    send(&collector, "a", &[9, 3600, 86_400]);
    send(&collector, "noise", &[0]);
    drain(&setup);
    setup
}

#[test]
fn the_events_of_a_day_add_up_by_tag_and_slice() {
    let setup = written();
    let output = audited(&setup);
    let rows = Vec::from_iter(output["rows"].as_array().unwrap().iter().map(terms));
    let row =
        |slice, events| format!(r#"tag "a", slice {slice}, stored {events}, delivered {events}"#);
    assert_eq!(rows, [row(NOON, 4), row(NOON + 3600, 1)]);
    assert_eq!(output["collectors"][0]["standing"], "drained");

    let (status, text) = audit(&setup, &[]);
    let total = text.lines().find(|it| it.contains("Total")).unwrap();
    assert_eq!(
        Vec::from_iter(total.split_whitespace()),
        ["Total", "6", "6", "0", "0", "0", "0", "0"]
    );
    assert!(
        status == 0 && text.contains("1 filtered out") && text.ends_with("It all adds up.\n"),
        "{text}"
    );

    let manifest = manifest_text(&setup);
    let commit: Value =
        serde_json::from_str(manifest.lines().find(|it| it.contains(FILE)).unwrap()).unwrap();
    let fields =
        ["version", "offset", "events", "first", "last"].map(|it| commit[it].as_i64().unwrap());
    assert_eq!(fields, [1, 0, 3, NOON + 3, NOON + 7]);
    assert!(!manifest.contains("private"));
}

#[test]
fn each_change_to_the_files_is_named_with_status_1() {
    let setup = written();
    let (hdfs, bytes) = (&setup.hdfs, setup.hdfs.read(FILE).unwrap());
    let (length, line) = (bytes.len(), bytes.len() / 4);
    let expect = |expected: &str| {
        let (status, text) = audit(&setup, &[&DAY[..], &["--verify"]].concat());
        assert!(status == 1 && text.contains(expected), "{text}");
        put(&setup, FILE, &bytes);
    };
    let mut flipped = bytes.clone();
    flipped[length - 2] ^= 1;
    put(&setup, FILE, &flipped);
    expect(&format!(
        "changed      {FILE}: its bytes {} to {} have",
        3 * line,
        length - 1
    ));
    put(&setup, FILE, &bytes[..line]);
    expect(&format!("shorter      {FILE}: it has {line} bytes"));
    put(&setup, FILE, &bytes.repeat(2));
    expect(&format!("longer       {FILE}"));
    hdfs.remove(FILE);
    expect(&format!("missing      {FILE}"));
    put(&setup, "/log/b/20240310/copy.log", &bytes);
    expect("unlisted     /log/b/20240310/copy.log");
    hdfs.remove("/log/b/20240310/copy.log");
    put(&setup, "/log/b/20240310/99.h.log", &bytes);
    expect("unlisted     /log/b/20240310/99.h.log");
    hdfs.remove("/log/b/20240310/99.h.log");
    put(&setup, "/log/b/20240309/copy.log", &bytes);
    audited(&setup);
}

/// Writes two events, has `change` edit their file, and writes three more.
fn changed_in_between(change: impl Fn(&Setup)) -> Setup {
    let setup = Setup::new(&conf("", ""));
    let collector = setup.start();
    send(&collector, "a", &[0, 1]);
    wait_for_a_manifest(&setup);
    wait_for_total(&setup, "stored 2, delivered 2");
    change(&setup);
    send(&collector, "a", &[2, 3, 4]);
    drain(&setup);
    setup
}

#[test]
fn a_file_that_was_deleted_and_made_again_is_named() {
    let setup = changed_in_between(|setup| _ = setup.hdfs.remove(FILE));
    let (status, text) = audit(&setup, &DAY);
    assert!(status == 1 && text.contains("deleted or cut"), "{text}");
}

#[test]
fn bytes_among_those_of_another_writer_are_not_vouched_for() {
    let setup = changed_in_between(|setup| setup.hdfs.write(FILE, b"foreign\n"));
    let (status, text) = audit(&setup, &["--verify"]);
    assert!(status == 2 && text.contains("another writer's"), "{text}");
    let bytes = setup.hdfs.read(FILE).unwrap();
    put(&setup, FILE, &bytes[..bytes.len() / 2]);
    let (status, text) = audit(&setup, &[]);
    assert!(status == 1 && text.contains("shorter"), "{text}");
}

#[test]
fn a_hidden_file_that_is_deleted_is_missing() {
    let conf = conf("<roll>\n</roll>", "flush_at_shutdown false");
    let setup = Setup::new(&conf.replace("timekey_wait 0", "timekey_wait 10000d"));
    let collector = setup.start();
    send(&collector, "a", &[0]);
    wait_for_a_manifest(&setup);
    wait_for_total(&setup, "stored 1, delivered 1");
    drop(collector);
    let paths = setup.hdfs.paths();
    setup
        .hdfs
        .remove(paths.iter().find(|it| it.contains("~t")).unwrap());
    let (status, text) = audit(&setup, &DAY);
    assert!(status == 1 && text.contains("missing"), "{text}");
}

#[test]
fn an_output_with_longer_slices_does_not_widen_the_span_of_another() {
    let daily = conf_with("/daily/%Y%m%d.log", "", "").replace(&source(""), "");
    let daily = daily
        .replace("@id hdfs", "@id daily")
        .replace("path buffer", "path daily");
    let setup = Setup::new(&(conf("", "").replace("<match **>", "<match a>") + &daily));
    send(&setup.start(), "a", &[0, 3600]);
    drain(&setup);
    let (_, text) = audit(&setup, &["--from", "2024-03-10 13:00", "--json"]);
    let report: Value = serde_json::from_str(&text).unwrap();
    let total = &report["clusters"][0]["report"]["outputs"]["hdfs"]["total"];
    assert_eq!(terms(total), "stored 1, delivered 1");
}

#[test]
fn a_manifest_that_is_changed_or_deleted_is_named_with_status_1() {
    let setup = written();
    let paths = setup.hdfs.paths();
    let (path, text) = (
        paths.iter().find(|it| it.ends_with(".jsonl")).unwrap(),
        manifest_text(&setup),
    );
    let expect = |expected: &str| {
        let (status, text) = audit(&setup, &DAY);
        assert!(status == 1 && text.contains(expected), "{text}");
    };
    put(&setup, path, text.split_once('\n').unwrap().1.as_bytes());
    expect("lacks the lines 0 to 0");
    put(
        &setup,
        path,
        text.replacen(r#""events":3"#, r#""events":2"#, 1)
            .as_bytes(),
    );
    expect("do not add up");
    setup.hdfs.remove(path);
    expect(&format!("unlisted     {FILE}"));
}

#[test]
fn every_kind_of_file_is_verified_after_a_fence_a_torn_write_and_a_kill() {
    for (path, lines) in [
        ("/log/a.log", "compress gzip"),
        ("/log/a.log", "<roll>\nrecords 4\n</roll>"),
        ("/log/a.${chunk_id}.log", "append false"),
        ("/log/a.seq", "<format>\n@type sequence_file\n</format>"),
        (
            "/log/a.parquet",
            "<format>\n@type parquet\ncolumns n:string\n</format>",
        ),
    ] {
        let setup = Setup::new(&conf_with(path, lines, ""));
        let collector = setup.start();
        wait_for_a_manifest(&setup);
        send(&collector, "a", &[0]);
        wait_for_total(&setup, "stored 1, delivered 1");
        // The manifest's own writes meet these too.
        for fault in [
            Fault::LostRequest,
            Fault::CutBody { keep: 9 },
            Fault::LostReply,
        ] {
            setup.hdfs.inject("APPEND", Hop::DataNode, fault);
            send(&collector, "b", &[1, 2]);
            audited(&setup);
        }
        drop(collector);
        drain(&setup);
        assert_eq!(
            terms(&audited(&setup)["total"]),
            "stored 7, delivered 7",
            "{lines}"
        );

        let (path, mut bytes) = setup.hdfs.files().into_iter().next_back().unwrap();
        bytes[1] ^= 1;
        put(&setup, &path, &bytes);
        let (status, text) = audit(&setup, &["--verify"]);
        assert!(
            status == 1 && text.contains(&format!("{path}: its bytes 0 to ")),
            "{text}"
        );
    }
}

#[test]
fn events_that_wait_become_dead_letters_and_are_queued_again_count_once() {
    let setup = Setup::new(&conf("", ""));
    setup.hdfs.restrict("/log/a", Some(Rule::Denied));
    let collector = setup.start();
    send(&collector, "a", &[0, 1]);
    collector.stop();
    assert_eq!(terms(&audited(&setup)["total"]), "stored 2, waiting 2");

    setup.write_conf(&conf("", "retry_max_times 0"));
    let _collector = setup.start();
    wait_for_total(&setup, "stored 2, dead_letters 2");
    setup.hdfs.restrict("/log/a", None);
    assert!(
        setup
            .command()
            .args(["buffer", "requeue", "buffer"])
            .output()
            .unwrap()
            .status
            .success()
    );
    wait_for_total(&setup, "stored 2, delivered 2");
}

#[test]
fn events_for_the_secondary_and_dropped_ones_are_counted() {
    let secondary = "<secondary>\n@type secondary_file\ndirectory dump\n</secondary>";
    let dropping = "total_limit_size 10\noverflow_action drop_oldest_chunk";
    for (conf, expected) in [
        (conf(secondary, "retry_max_times 0"), "secondary"),
        (conf("", dropping), "dropped"),
    ] {
        let setup = Setup::new(&conf);
        setup.hdfs.restrict("/log/a", Some(Rule::Denied));
        let collector = setup.start();
        send(&collector, "a", &[0]);
        send(&collector, "b", &[0]);
        wait_for_a_manifest(&setup);
        wait_for_total(&setup, &format!("stored 2, delivered 1, {expected} 1"));
    }
}

#[test]
fn events_that_vanish_from_a_stopped_buffer_are_lost() {
    let setup = Setup::new(&conf("", ""));
    setup.hdfs.restrict("/log/a", Some(Rule::Denied));
    let collector = setup.start();
    send(&collector, "a", &[0, 1]);
    collector.stop();
    for entry in std::fs::read_dir(setup.path("buffer/logchute"))
        .unwrap()
        .map(Result::unwrap)
    {
        if entry.file_name().to_string_lossy().starts_with("segment-") {
            std::fs::remove_file(entry.path()).unwrap();
        }
    }
    setup.hdfs.restrict("/log/a", None);
    setup.start().stop();
    let (status, text) = audit(&setup, &DAY);
    assert!(
        status == 1 && text.contains("h: 2 events vanished"),
        "{text}"
    );
}

#[test]
fn a_manifest_that_cannot_be_written_delays_no_data_and_fails_a_drain() {
    let setup = Setup::new(&conf("", ""));
    setup.hdfs.restrict("/log/_manifest", Some(Rule::Denied));
    let collector = setup.start();
    collector.wait_for_log("the manifest cannot be written");
    send(&collector, "a", &[0]);
    setup.wait_for_lines(FILE, 1);
    let drained = setup
        .command()
        .args(["drain", "--timeout", "2"])
        .output()
        .unwrap();
    let said = String::from_utf8([drained.stdout, drained.stderr].concat()).unwrap();
    assert!(
        !drained.status.success() && said.contains("manifest"),
        "{said}"
    );
    drop(collector);
    setup.hdfs.restrict("/log/_manifest", None);
    drain(&setup);
    assert_eq!(terms(&audited(&setup)["total"]), "stored 1, delivered 1");
}

/// `tests/manifests/1.jsonl` is a manifest of version 1 whose collector was killed. It is never changed.
#[test]
fn a_stored_manifest_that_stops_early_gives_status_2() {
    let setup = Setup::new(&conf("", ""));
    put(
        &setup,
        "/log/_manifest/day=2024-03-10/h.jsonl",
        include_bytes!("../manifests/1.jsonl"),
    );
    put(&setup, FILE, b"one\ntwo\n");
    let (status, text) = audit(&setup, &[&DAY[..], &["--verify"]].concat());
    assert!(status == 2 && text.contains("stops early  h:"), "{text}");
    let total = text.lines().find(|it| it.contains("Total")).unwrap();
    assert_eq!(
        Vec::from_iter(total.split_whitespace())[1..4],
        ["3", "2", "1"]
    );
    // It may have taken events of any later day, and have written more before it was killed.
    put(&setup, "/log/a/20240310/13.h.log", b"three\n");
    for from in ["2024-03-10 00:00:00 +00:00", "2025-01-01"] {
        let (status, text) = audit(&setup, &["--from", from]);
        assert!(status == 2 && text.contains("stops early  h:"), "{text}");
    }
}

#[test]
fn what_cannot_be_audited_gives_status_2_and_the_cause() {
    let setup = Setup::new(&conf("", ""));
    let expect = |arguments: &[&str], expected: &str| {
        let (status, text) = audit(&setup, arguments);
        assert!(status == 2 && text.contains(expected), "{text}");
    };
    expect(&DAY, "holds no manifest");
    expect(
        &["--from", "2024-03-10", "--to", "2024/03/10"],
        "for one day, give the next",
    );
    expect(&["--to", "2024-03-10"], "--from");
    expect(&["--from", "10.03.2024"], "write the year first");
    put(
        &setup,
        "/log/_manifest/day=2024-03-10/h.jsonl",
        b"{\"version\":99}\n",
    );
    expect(&DAY, "a newer logchute");
    setup.write_conf(&format!(
        "{}{}",
        source(""),
        crate::support::webhdfs("match **", "/a")
    ));
    expect(&DAY, "has a <manifest>");
}

#[test]
fn check_tries_the_folder_of_the_manifest() {
    let setup = Setup::new(&conf("", ""));
    setup.hdfs.write("/log/_manifest/day=2024-03-10/other", b"");
    let check = || setup.command().arg("check").output().unwrap();
    assert!(check().status.success());
    setup.hdfs.restrict("/log/_manifest", Some(Rule::Denied));
    let output = check();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(text.contains("manifest     /log/_manifest"), "{text}");
    assert_eq!(output.status.code(), Some(1), "{text}");
}
