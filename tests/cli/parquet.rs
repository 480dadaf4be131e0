//! Parquet files, read back with Apache's reader.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use logchute_simhdfs::{Fault, Hop, Rule};
use parquet::basic::Compression;
use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::json;

use crate::support::{Collector, Setup, now, poll, source, wait_until};

fn format(lines: &str) -> String {
    format!("<format>\n@type parquet\n{lines}\n</format>")
}

fn conf(lines: &str, columns: &str, buffer: &str) -> String {
    format!(
        "{}<match **>\n@type webhdfs\nnamenode $NAMENODE\nhostname h\npath /t/${{hostname}}.parquet\n\
         {lines}\n{}\n<buffer time>\n@type file\npath buffer\nretry_wait 0.05\n{buffer}\n</buffer>\n</match>\n",
        source(""),
        format(&format!("columns {columns}")),
    )
}

fn reader(bytes: Vec<u8>) -> SerializedFileReader<bytes::Bytes> {
    SerializedFileReader::new(bytes.into()).unwrap()
}

/// Each row as `{name: value, ...}`.
pub fn rows(bytes: Vec<u8>) -> Vec<String> {
    let file = reader(bytes);
    let rows = file.get_row_iter(None).unwrap();
    rows.map(|row| row.unwrap().to_string()).collect()
}

#[track_caller]
fn wait_for_file(setup: &Setup, path: &str) -> Vec<u8> {
    let bytes = poll(|| setup.hdfs.read(path));
    bytes.unwrap_or_else(|| panic!("{path} is not among {:?}", setup.hdfs.paths()))
}

#[track_caller]
fn wait_for_local_rows(setup: &Setup, path: &str) -> Vec<String> {
    rows(poll(|| fs::read(setup.path(path)).ok()).expect(path))
}

/// Sends one frame, whose slice is far from over.
fn send_numbers(collector: &Collector, numbers: std::ops::Range<u64>) {
    let text = |n: u64| format!("{:x}", n.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let events = numbers.map(|n| (now() + 90_000, json!({ "n": n, "text": text(n) })));
    collector.connect().try_send("a", events).unwrap();
}

#[test]
fn events_become_typed_rows_and_a_misfit_is_counted() {
    let columns = "code:int, pod:string=$.k.pod, host:string\ntime_column ts\ntag_column tag";
    let lines = "<inject>\nhostname_key host\nhostname web1\n</inject>";
    let setup = Setup::new(&conf(lines, columns, "timekey_wait 0"));
    let collector = setup.start();
    let records = [
        json!({"code": "200", "k": {"pod": "p"}}),
        json!({"code": "-", "more": 10}),
    ];
    let events = records.map(|record| (1_710_072_000, record));
    collector.connect().try_send("a.b", events).unwrap();

    let bytes = wait_for_file(&setup, "/t/h.0.parquet");
    let codec = reader(bytes.clone())
        .metadata()
        .row_group(0)
        .column(0)
        .compression();
    assert_eq!(codec, Compression::SNAPPY);
    let rows = rows(bytes);
    assert!(rows[0].starts_with("{ts: 2024-03-10 12:00:00"), "{rows:?}");
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| row.split_once(", ").unwrap().1)),
        [
            r#"tag: "a.b", extra: null, code: 200, pod: "p", host: "web1"}"#,
            r#"tag: "a.b", extra: "{"code":"-","more":10}", code: null, pod: null, host: "web1"}"#,
        ]
    );
    let log = collector.stop();
    assert!(
        log.contains("`code` is no valid int") && log.contains("wrong_type"),
        "{log}"
    );
}

#[test]
fn a_flush_interval_finishes_no_file_and_a_signal_does() {
    let setup = Setup::new(&conf("flush_interval 0.01\ncompress zstd", "n:int", ""));
    let collector = setup.start();
    collector.wait_for_log("a flush does not finish a Parquet file");
    (0..20).for_each(|n| send_numbers(&collector, n..n + 1));
    assert_eq!(setup.hdfs.paths(), [""; 0]);
    collector.flush();
    assert_eq!(rows(wait_for_file(&setup, "/t/h.0.parquet")).len(), 20);
}

#[test]
fn a_torn_upload_and_a_lost_reply_leave_only_whole_files() {
    let setup = Setup::new(&conf(
        "<roll>\nrecords 4\n</roll>",
        "n:int\nextra_column false",
        "",
    ));
    setup
        .hdfs
        .inject("CREATE", Hop::DataNode, Fault::CutBody { keep: 30 });
    setup.hdfs.inject("CREATE", Hop::DataNode, Fault::LostReply);
    let collector = setup.start();
    send_numbers(&collector, 0..9);
    let visible = || {
        let files = setup.hdfs.files().into_iter();
        let files = files.filter(|(path, _)| !path.starts_with("/t/."));
        Vec::from_iter(files.map(|(_, bytes)| rows(bytes).join("")))
    };
    wait_until("two files", || visible().len() == 2);
    assert_eq!(
        visible(),
        ["{n: 0}{n: 1}{n: 2}{n: 3}", "{n: 4}{n: 5}{n: 6}{n: 7}"]
    );
}

#[test]
fn a_file_ends_near_its_size() {
    let setup = Setup::new(&conf(
        "<roll>\nsize 100k\n</roll>",
        "n:int, text:string",
        "",
    ));
    let collector = setup.start();
    send_numbers(&collector, 0..20_000);
    for path in ["/t/h.0.parquet", "/t/h.1.parquet"] {
        let bytes = wait_for_file(&setup, path);
        assert!((95_000..115_000).contains(&bytes.len()), "{}", bytes.len());
        assert!(reader(bytes).num_row_groups() <= 3);
    }
    collector.flush();
    let count = || {
        let files = setup.hdfs.files().into_iter();
        let files = files.filter(|(path, _)| path.starts_with("/t/h."));
        files.map(|(_, bytes)| rows(bytes).len()).sum::<usize>()
    };
    wait_until("every row", || count() == 20_000);
}

/// Leaves one row that waits, under columns that the next conf does not have.
fn leave_a_backlog(setup: &Setup) {
    setup.write_conf(&conf("", "n:string, text:string", ""));
    send_numbers(&setup.start(), 0..1);
}

const OLD_ROW: &str = r#"{extra: null, n: "0", text: "0"}"#;

#[test]
fn a_backlog_drains_and_is_exported_under_the_columns_that_it_was_stored_with() {
    let setup = Setup::new("");
    leave_a_backlog(&setup);
    let export = setup
        .command()
        .args(["buffer", "export", "buffer"])
        .output();
    assert_eq!(export.unwrap().stdout, b"{\"n\":\"0\",\"text\":\"0\"}\n");

    setup.write_conf(&conf("", "n:int", ""));
    let collector = setup.start();
    send_numbers(&collector, 1..2);
    collector.flush();
    let files = ["/t/h.0.parquet", "/t/h.1.parquet"].map(|it| rows(wait_for_file(&setup, it)));
    let mut found = files.concat();
    found.sort();
    assert_eq!(
        found,
        [r#"{extra: "{"text":"9e3779b97f4a7c15"}", n: 1}"#, OLD_ROW]
    );
}

#[test]
fn a_secondary_writes_parquet_also_of_rows_from_before_the_columns_changed() {
    let setup = Setup::new("");
    leave_a_backlog(&setup);
    setup.hdfs.restrict("/t", Some(Rule::Denied));
    let secondary = "<secondary>\n@type secondary_file\ndirectory dump\n</secondary>";
    setup.write_conf(&conf(
        secondary,
        "n:int\nextra_column no",
        "retry_max_times 0",
    ));
    let collector = setup.start();
    collector.flush();
    assert_eq!(wait_for_local_rows(&setup, "dump/dump.bin.0"), [OLD_ROW]);
    send_numbers(&collector, 1..2);
    collector.flush();
    assert_eq!(wait_for_local_rows(&setup, "dump/dump.bin.1"), ["{n: 1}"]);
}

/// A conf that writes JSON lines below `folder`.
fn json_conf(folder: &str, lines: &str, buffer: &str) -> String {
    let conf = conf(lines, "?", buffer).replace(&format("columns ?"), "");
    conf.replace("/t/${hostname}.parquet", &format!("{folder}/a.log"))
}

#[test]
fn a_backlog_of_another_format_keeps_its_own_ending_in_a_secondary() {
    let secondary = "<secondary>\n@type secondary_file\ndirectory dump\nbasename a\n</secondary>";
    let (json, parquet) = (
        |lines, buffer| json_conf("/t", lines, buffer),
        |lines, buffer| conf(lines, "n:int", buffer),
    );
    for (old, new, file, start) in [
        (
            json("", ""),
            parquet(secondary, "retry_max_times 0"),
            "dump/a.0.log",
            "20",
        ),
        (
            parquet("", ""),
            json(secondary, "retry_max_times 0"),
            "dump/a.0.parquet",
            "PAR1",
        ),
    ] {
        let setup = Setup::new(&old);
        setup.hdfs.restrict("/t", Some(Rule::Denied));
        send_numbers(&setup.start(), 0..1);
        setup.write_conf(&new);
        let collector = setup.start();
        collector.flush();
        let bytes = poll(|| fs::read(setup.path(file)).ok()).expect(file);
        assert!(bytes.starts_with(start.as_bytes()), "{file}");
        collector.wait_for_log("stored for another format");
    }
}

#[test]
fn rows_are_not_redirected_among_files_of_other_columns_or_another_format() {
    let other_columns = conf("", "text:string", "");
    for (new, may_stay) in [
        (other_columns.clone(), true),
        (other_columns.replace("/t/", "/u/"), false),
        (json_conf("/u", "", ""), false),
    ] {
        let setup = Setup::new("");
        leave_a_backlog(&setup);
        setup.write_conf(&new);
        let mut command = setup.command();
        let output = command
            .args(["buffer", "redirect", "buffer", "--apply"])
            .output()
            .unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        assert_eq!(output.status.success(), may_stay, "{output:?}");
        assert_eq!(text.contains("another <format>"), !may_stay, "{output:?}");
    }
}

#[test]
fn a_partition_that_hides_a_column_is_warned_of() {
    let setup = Setup::new(&conf("", "code:int", "").replace("/t/", "/t/Code=${tag}/"));
    setup.start().wait_for_log("hides the column `Code`");
}

fn local_conf(lines: &str) -> String {
    let format = format("columns n:int\nextra_column false");
    let buffer = "<buffer []>\n@type file\npath buffer\n</buffer>";
    format!(
        "{}<match **>\n@type file\n{lines}\n{format}\n{buffer}\n</match>",
        source("")
    )
}

#[test]
fn the_file_output_rolls_whole_files_under_names_that_end_in_parquet() {
    for (path, second) in [
        ("out/a", "out/a_1.parquet"),
        ("out/a.parquet", "out/a_1.parquet"),
        ("out/a.%{index}.parquet", "out/a.1.parquet"),
        ("out/a.%{index}", "out/a.1.parquet"),
    ] {
        let setup = Setup::new(&local_conf(&format!(
            "path {path}\n<roll>\nrecords 2\n</roll>"
        )));
        let collector = setup.start();
        send_numbers(&collector, 0..5);
        assert_eq!(wait_for_local_rows(&setup, second), ["{n: 2}", "{n: 3}"]);
        collector.stop();
        assert_eq!(fs::read_dir(setup.path("out")).unwrap().count(), 2);
    }
}

#[test]
fn local_files_hold_each_row_once_through_kills() {
    let setup = Setup::new(&local_conf("path out/a\n<roll>\nrecords 1\n</roll>"));
    let visible = || {
        let entries = fs::read_dir(setup.path("out")).into_iter().flatten();
        let paths = entries.map(|it| it.unwrap().path());
        Vec::from_iter(paths.filter(|it| it.extension().is_some_and(|it| it == "parquet")))
    };
    for round in 0..8 {
        let collector = setup.start();
        send_numbers(&collector, round * 40..(round + 1) * 40);
        let before = visible().len();
        wait_until("some files", || {
            visible().len() > before || before as u64 == round * 40 + 40
        });
    }
    let collector = setup.start();
    wait_until("every file", || visible().len() >= 320);
    collector.stop();
    let mut found = Vec::from_iter(visible().iter().flat_map(|it| rows(fs::read(it).unwrap())));
    let mut expected = Vec::from_iter((0..320).map(|n| format!("{{n: {n}}}")));
    found.sort();
    expected.sort();
    assert_eq!(found, expected);
    assert_eq!(fs::read_dir(setup.path("out")).unwrap().count(), 320);
}

#[test]
fn a_conf_that_cannot_give_parquet_is_refused_with_the_fix() {
    let stdout = format!(
        "<match **>\n@type stdout\n{}\n</match>",
        format("columns a:int")
    );
    for (conf, expected) in [
        (
            conf("compress bzip2", "a:int", ""),
            "Parquet takes snappy, gzip or zstd",
        ),
        (conf("", "a:text", ""), "`text` is no type"),
        (
            conf("", "extra:string", ""),
            "give one of them another name",
        ),
        (
            conf("", "a:int\ntime_column true", ""),
            "takes the column's name",
        ),
        (local_conf("path a\nappend true"), "cannot be appended to"),
        (stdout, "Parquet is for files"),
    ] {
        let refusal = Setup::new(&conf).refusal();
        assert!(refusal.contains(expected), "{refusal}");
    }
}

#[test]
fn check_shows_the_sample_as_a_row() {
    let setup = Setup::new(&conf("", "a:int", ""));
    let output = setup
        .command()
        .args(["check", "--record", r#"{"a":"1","b":2}"#])
        .output();
    let shown = String::from_utf8(output.unwrap().stdout).unwrap();
    assert!(shown.contains(r#"{"extra":"{\"b\":2}","a":1}"#), "{shown}");
}

#[test]
fn the_format_that_schema_proposes_takes_the_samples() {
    let setup = Setup::new("");
    let record = json!({"code": "200", "user-agent": "x", "k": {"pod": "p"}, "a rather long name, with a comma": [0.5]});
    let mut command = setup.command();
    let command = command
        .arg("schema")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut schema = command.spawn().unwrap();
    write!(
        schema.stdin.take().unwrap(),
        "\u{feff}Access log\r\n{record}\r\n\r\n"
    )
    .unwrap();
    let proposed = String::from_utf8(schema.wait_with_output().unwrap().stdout).unwrap();

    setup.write_conf(&conf("", "?", "timekey_wait 0").replace(&format("columns ?"), &proposed));
    let collector = setup.start();
    collector.connect().send("a", record);
    let row = rows(wait_for_file(&setup, "/t/h.0.parquet")).remove(0);
    let columns = r#"extra: null, code: 200, user_agent: "x", k: {pod: "p"}, a_rather_long_name_with_a_comma: [0.5]}"#;
    assert!(row.ends_with(columns), "{row}");
}
