//! A buffer of each format, as a killed collector left it, drains in this release.
//!
//! A sample in `tests/buffers` holds the buffer and what HDFS had at that moment. It is named after
//! the format or release that wrote it, and is never changed. `NEW_SAMPLE=tests/buffers/N` makes
//! the samples `N`, `N-markers` and `N-tables`, with the program that `SAMPLE_WRITER` names or
//! else with this one.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use logchute_simhdfs::{Fault, Hop, Rule};
use serde_json::json;

use crate::hive::Metastore;
use crate::parquet::rows;
use crate::support::{Collector, Setup, free_port, pack, poll, source, wait_until};

/// 2100-01-01, so that no slice is over.
const TIME: i64 = 4_102_444_800;

fn conf(lines: &str, retry_wait: &str) -> String {
    format!(
        "{}<match **>\n@type webhdfs\nnamenode $NAMENODE\n{lines}\n<format>\n@type single_value\n</format>\n\
         <buffer>\npath buffer\nflush_mode immediate\nflush_at_shutdown false\nretry_wait {retry_wait}\n</buffer>\n</match>\n",
        source("")
    )
}

fn send(collector: &Collector, text: &str) {
    let frame = json!(["t", TIME, { "message": text }, { "chunk": text }]);
    collector.connect().exchange(&pack(&frame), text).unwrap();
}

/// Starts the program that writes a sample.
fn start_writer(setup: &Setup) -> Collector {
    let Some(program) = std::env::var_os("SAMPLE_WRITER") else {
        return setup.start();
    };
    let (usual, mut command) = (setup.command(), Command::new(program));
    let variables = usual.get_envs().filter_map(|(name, it)| Some((name, it?)));
    setup.start_with(command.envs(variables).current_dir(setup.folder.path()))
}

/// Leaves a retired name, a backlog, an open rolled file, a torn gzip write and receipts.
fn make_history(setup: &Setup) {
    setup.write_conf(&conf("path /plain/a.log", "0.05"));
    let collector = start_writer(setup);
    send(&collector, "written");
    setup.wait_for_lines("/plain/a.log", 1);
    setup
        .hdfs
        .inject("APPEND", Hop::DataNode, Fault::LostRequest);
    send(&collector, "fenced");
    setup.wait_for_lines("/plain/a~g1.log", 2);
    setup.hdfs.restrict("/plain", Some(Rule::Denied));
    send(&collector, "waiting");
    collector.stop();

    setup.write_conf(&conf("path /rolled/a.log\n<roll>\n</roll>", "0.05"));
    let collector = start_writer(setup);
    send(&collector, "open");
    wait_until("the hidden file", || setup.hdfs.paths().len() == 2);
    collector.stop();
    setup.hdfs.restrict("/rolled", Some(Rule::Denied));

    setup.write_conf(&conf("path /packed/a.log\ncompress gzip", "1h"));
    setup
        .hdfs
        .inject("CREATE", Hop::DataNode, Fault::CutBody { keep: 12 });
    let collector = start_writer(setup);
    send(&collector, "torn");
    wait_until("the torn file", || setup.hdfs.paths().len() == 3);
}

/// The conf of the second history, whose events have a slice that is over.
fn marker_conf(lines: &str, buffer: &str) -> String {
    let lines = format!("path /${{tag}}/%Y%m%d/a.log\n<complete>\n</complete>\n{lines}");
    conf(&lines, "1h").replace("</buffer>", &format!("{buffer}\n</buffer>"))
}

fn send_to(collector: &Collector, tag: &str, text: &str) {
    collector.connect().send(tag, json!({ "message": text }));
}

/// Leaves pending markers for dead letters, an open rolled file, a written file, and writes in
/// doubt of which all, a part and nothing has landed.
fn make_marker_history(setup: &Setup) {
    let hdfs = &setup.hdfs;
    hdfs.restrict("/dead", Some(Rule::Denied));
    setup.write_conf(&marker_conf("", "timekey_wait 1h\nretry_max_times 0"));
    let collector = start_writer(setup);
    send_to(&collector, "dead", "first");
    wait_until("the dead letters", || {
        let mut files = fs::read_dir(setup.path("buffer/logchute")).unwrap();
        files.any(|it| {
            it.unwrap()
                .file_name()
                .to_string_lossy()
                .starts_with("aside-")
        })
    });
    collector.stop();

    setup.write_conf(&marker_conf("<roll>\n</roll>", "timekey_wait 1h"));
    let collector = start_writer(setup);
    send_to(&collector, "rolled", "first");
    wait_until("the hidden file", || hdfs.paths().len() == 1);
    collector.stop();
    hdfs.restrict("/rolled", Some(Rule::Denied));

    setup.write_conf(&marker_conf("", "timekey_wait 1h"));
    let collector = start_writer(setup);
    for tag in ["written", "all", "part", "nothing"] {
        send_to(&collector, tag, "first");
        setup.wait_for_lines(&format!("/{tag}/20240310/a.log"), 1);
    }
    for (tag, operation, fault) in [
        ("all", "APPEND", Fault::LateReply),
        ("part", "APPEND", Fault::Stall { keep: 3 }),
        ("nothing", "APPEND", Fault::LateRequest),
        ("created", "CREATE", Fault::LateReply),
    ] {
        let held = hdfs.held();
        hdfs.inject(operation, Hop::DataNode, fault);
        send_to(&collector, tag, "second");
        wait_until("the write is under way", || hdfs.held() > held);
    }
    assert!(hdfs.paths().iter().all(|path| !path.ends_with("_SUCCESS")));
}

/// The conf of the third history, with Parquet, a metastore and a manifest.
fn table_conf(metastore_port: u16) -> String {
    format!(
        "{}<match **>\n@type webhdfs\n@id table\nnamenode $NAMENODE\nhostname h\n\
         path /t/service=${{tag}}/${{hostname}}.parquet\n\
         <format>\n@type parquet\ncolumns message:string\n</format>\n\
         <hive>\nmetastore thrift://127.0.0.1:{metastore_port}\ntable logs.t\n</hive>\n\
         <manifest>\npath /manifest\ninterval 0.1\n</manifest>\n\
         <buffer time>\n@type file\npath buffer\ntimekey_wait 0\nretry_wait 0.05\n</buffer>\n</match>\n",
        source("")
    )
}

/// Leaves a pending partition, waiting rows, and manifest lines both written and unsent.
fn make_table_history(setup: &Setup) {
    let hdfs = &setup.hdfs;
    setup.write_conf(&table_conf(free_port()));
    let collector = start_writer(setup);
    send_to(&collector, "written", "first");
    wait_until("the manifest has the file's name", || {
        let has_rename = |bytes: &Vec<u8>| String::from_utf8_lossy(bytes).contains("\"rename\"");
        hdfs.files().values().any(has_rename)
    });
    hdfs.restrict("/manifest", Some(Rule::Denied));
    send(&collector, "waiting");
    send_to(&collector, "unsent", "second");
    wait_until("the second file", || {
        hdfs.read("/t/service=unsent/h.0.parquet").is_some()
    });
    collector.wait_for_log("/manifest/");
    collector.stop();
}

fn save(setup: &Setup, sample: &Path) {
    fs::create_dir_all(sample.join("buffer")).unwrap();
    for entry in fs::read_dir(setup.path("buffer/logchute"))
        .unwrap()
        .map(Result::unwrap)
    {
        // The one is all zeros, and the other names a scratch folder.
        if entry.file_name() != "reserve" && entry.file_name() != "owner" {
            fs::copy(entry.path(), sample.join("buffer").join(entry.file_name())).unwrap();
        }
    }
    fs::write(
        sample.join("hdfs.json"),
        json!(setup.hdfs.files()).to_string() + "\n",
    )
    .unwrap();
}

fn restore(sample: &Path, conf: &str) -> Setup {
    let setup = Setup::new(conf);
    fs::create_dir_all(setup.path("buffer/logchute")).unwrap();
    for entry in fs::read_dir(sample.join("buffer"))
        .unwrap()
        .map(Result::unwrap)
    {
        fs::copy(
            entry.path(),
            setup.path("buffer/logchute").join(entry.file_name()),
        )
        .unwrap();
    }
    let files: BTreeMap<String, Vec<u8>> =
        serde_json::from_slice(&fs::read(sample.join("hdfs.json")).unwrap()).unwrap();
    files
        .iter()
        .for_each(|(path, bytes)| setup.hdfs.write(path, bytes));
    setup
}

fn drain(sample: &Path) {
    let setup = restore(sample, &conf("path /plain/a.log", "0.05"));
    let collector = setup.start();
    // Re-sends, of a frame in a sealed segment and of one in the last.
    ["waiting", "torn", "new"]
        .into_iter()
        .for_each(|text| send(&collector, text));
    assert_eq!(
        setup.wait_for_lines("/plain/a~g1.log", 4),
        ["written", "fenced", "waiting", "new"]
    );
    assert_eq!(setup.wait_for_lines("/rolled/a.0.log", 1), ["open"]);
    wait_until("the repaired gzip file", || {
        let (bytes, mut text) = (setup.hdfs.read("/packed/a.log.gz").unwrap(), String::new());
        flate2::read::MultiGzDecoder::new(&bytes[..])
            .read_to_string(&mut text)
            .is_ok()
            && text == "torn\n"
    });
    assert_eq!(setup.hdfs.paths().len(), 3);
}

fn drain_markers(sample: &Path) {
    let setup = restore(sample, &marker_conf("", "timekey_wait 0"));
    let _collector = setup.start();
    let mut expected = BTreeMap::new();
    let mut expect = |files: &[(&str, &str, &str)]| {
        for (tag, name, text) in files {
            expected.insert(format!("/{tag}/20240310/{name}"), text.to_string());
            expected.insert(format!("/{tag}/20240310/_SUCCESS"), String::new());
        }
        let found = || -> BTreeMap<_, _> {
            let files = setup.hdfs.files().into_iter();
            let text = |(path, bytes)| (path, String::from_utf8(bytes).unwrap());
            files.map(text).collect()
        };
        poll(|| (found() == expected).then_some(()));
        assert_eq!(found(), expected, "{}", sample.display());
    };
    expect(&[
        ("written", "a.log", "first\n"),
        ("rolled", "a.0.log", "first\n"),
        ("all", "a.log", "first\nsecond\n"),
        ("part", "a.log", "first\nsecond\n"),
        ("nothing", "a~g1.log", "first\nsecond\n"),
        ("created", "a.log", "second\n"),
    ]);
    let requeue = setup
        .command()
        .args(["buffer", "requeue", "buffer"])
        .output();
    assert!(requeue.unwrap().status.success());
    expect(&[("dead", "a.log", "first\n")]);
}

fn drain_tables(sample: &Path) {
    let metastore = Metastore::start();
    let setup = restore(sample, &table_conf(metastore.port));
    let run = |arguments: &[&str]| {
        let output = setup.command().args(arguments).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        output.stdout
    };
    run(&["drain"]);
    let expected = [("t", "waiting"), ("unsent", "second"), ("written", "first")];
    for (service, text) in expected {
        let file = setup
            .hdfs
            .read(&format!("/t/service={service}/h.0.parquet"));
        let row = format!("{{extra: null, message: \"{text}\"}}");
        assert_eq!(rows(file.unwrap()), [row]);
    }
    let partitions = metastore.wait_for_partitions(3).into_iter();
    let mut services = Vec::from_iter(partitions.map(|(service, _)| service));
    services.sort();
    assert_eq!(services, expected.map(|(service, _)| service));
    let span = ["--from", "2024-01-01", "--to", "2101-01-01"];
    let audit = run(&[&["audit", "--verify", "--json"], &span[..]].concat());
    let audit: serde_json::Value = serde_json::from_slice(&audit).unwrap();
    let total = &audit["clusters"][0]["report"]["outputs"]["table"]["total"];
    assert_eq!([&total["stored"], &total["delivered"]], [3, 3]);
}

#[test]
fn the_sample_of_every_format_drains() {
    let samples =
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/buffers")).unwrap();
    let folders: Vec<_> = samples
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_dir())
        .collect();
    assert!(!folders.is_empty());
    for sample in &folders {
        let name = sample.file_name().unwrap().to_str().unwrap();
        match name.rsplit_once('-') {
            Some((_, "markers")) => drain_markers(sample),
            Some((_, "tables")) => drain_tables(sample),
            _ => drain(sample),
        }
    }
}

#[test]
fn dead_letters_of_every_format_reach_a_secondary_under_their_tag() {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/buffers");
    for (sample, has_origins) in [("1", false), ("d766c68", false), ("3", true)] {
        let secondary = "<secondary>\n@type secondary_file\ndirectory dump\n\
                         basename ${tag}.%Y%m%d\n</secondary>";
        let conf = marker_conf(secondary, "retry_max_times 0");
        let setup = restore(&samples.join(format!("{sample}-markers")), &conf);
        setup.hdfs.restrict("/dead", Some(Rule::Denied));
        let mut requeue = setup.command();
        let requeued = requeue.args(["buffer", "requeue", "buffer"]).output();
        assert!(requeued.unwrap().status.success());
        let collector = setup.start();
        wait_until("the dump", || {
            fs::read(setup.path("dump/dead.20240310.0")).is_ok_and(|it| it == b"first\n")
        });
        let is_guessed = collector.stop().contains("stored by an older release");
        assert_eq!(is_guessed, !has_origins, "{sample}");
    }
}

#[test]
fn a_sample_made_now_drains() {
    let setup = Setup::new("");
    make_history(&setup);
    let sample = std::env::var_os("NEW_SAMPLE").map_or(setup.path("sample"), Into::into);
    save(&setup, &sample);
    drain(&sample);
}

#[test]
fn a_sample_with_markers_made_now_drains() {
    let setup = Setup::new("");
    make_marker_history(&setup);
    let named = |name| PathBuf::from(format!("{name}-markers"));
    let sample = std::env::var("NEW_SAMPLE").map_or(setup.path("sample"), named);
    save(&setup, &sample);
    drain_markers(&sample);
}

#[test]
fn a_sample_with_tables_made_now_drains() {
    let setup = Setup::new("");
    make_table_history(&setup);
    let named = |name| PathBuf::from(format!("{name}-tables"));
    let sample = std::env::var("NEW_SAMPLE").map_or(setup.path("sample"), named);
    save(&setup, &sample);
    drain_tables(&sample);
}
