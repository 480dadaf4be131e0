//! `tail` in the real program: kills, reloads, full outputs, and the confs that are shipped.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use logchute_simhdfs::Rule;
use serde_json::{Value, json};

use crate::support::{Setup, free_port, source, wait_until, webhdfs};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn tail(path: &str, tag: &str, lines: &str) -> String {
    format!(
        "<source>\n@type tail\npath {path}\ntag {tag}\nread_from_head true\n{lines}\n\
         <parse>\n@type none\n</parse>\n</source>\n"
    )
}

/// A `<match>` or `<store>` that writes each line as it is, with these lines in its `<buffer>`.
fn output(section: &str, path: &str, buffer: &str) -> String {
    let conf = webhdfs(section, path).replace("@type json", "@type single_value");
    conf.replace(
        "</buffer>",
        &format!("retry_wait 0.05\nretry_max_interval 0.2\n{buffer}\n</buffer>"),
    )
}

fn append(setup: &Setup, name: &str, text: &str) {
    let file = fs::File::options()
        .create(true)
        .append(true)
        .open(setup.path(name));
    file.unwrap().write_all(text.as_bytes()).unwrap();
}

fn numbered(numbers: std::ops::Range<usize>) -> String {
    numbers.map(|number| format!("{number}\n")).collect()
}

/// The sorted numbers in all files of `folder`, once `last` is among them.
fn numbers_up_to(setup: &Setup, folder: &str, last: usize) -> Vec<usize> {
    let mut numbers = Vec::new();
    wait_until(&format!("{folder} has all up to {last}"), || {
        let paths = setup
            .hdfs
            .paths()
            .into_iter()
            .filter(|it| it.starts_with(folder));
        numbers = paths
            .flat_map(|path| setup.lines(&path))
            .flat_map(|it| it.parse())
            .collect();
        numbers.len() > last && numbers.contains(&last)
    });
    numbers.sort_unstable();
    numbers
}

#[test]
fn two_outputs_get_each_line_once_through_kills_and_rotations() {
    let stores = output("store", "/a/x.log", "") + &output("store", "/b/x.log", "");
    let conf = format!(
        "{}{}<match app>\n@type copy\n{stores}</match>",
        source(""),
        tail("app.log", "app", "")
    );
    let (setup, is_done) = (Setup::new(&conf), AtomicBool::new(false));
    let mut collector = setup.start();
    let count = std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let rounds = (0..).take_while(|_| !is_done.load(Ordering::Relaxed));
            let write = |round: usize| {
                append(&setup, "app.log", &numbered(10 * round..10 * round + 10));
                if round % 20 == 19 {
                    let rotated = setup.path(&format!("app.log-{round:08}"));
                    fs::rename(setup.path("app.log"), rotated).unwrap();
                }
                std::thread::sleep(Duration::from_millis(3));
            };
            10 * rounds.map(write).count()
        });
        for _ in 0..12 {
            std::thread::sleep(Duration::from_millis(fastrand::u64(20..250)));
            collector.signal(nix::sys::signal::Signal::SIGKILL);
            collector.wait();
            std::thread::sleep(Duration::from_millis(fastrand::u64(..150)));
            collector = setup.start();
        }
        is_done.store(true, Ordering::Relaxed);
        writer.join().unwrap()
    });
    for folder in ["/a/", "/b/"] {
        assert!(
            numbers_up_to(&setup, folder, count - 1)
                .into_iter()
                .eq(0..count),
            "{folder}"
        );
    }
}

#[test]
fn a_full_output_pauses_its_files_and_no_others() {
    for action in ["block", "throw_exception"] {
        let limit = format!("total_limit_size 100\noverflow_action {action}");
        let matches = output("match full*.log", "/full/x.log", &limit)
            + &output("match **", "/free/x.log", "");
        let setup =
            Setup::new(&(source("") + &tail("*.log", "*", "read_lines_limit 50") + &matches));
        setup.hdfs.restrict("/full", Some(Rule::Denied));
        for file in 0..10 {
            append(
                &setup,
                &format!("full{file}.log"),
                &numbered(100 * file..100 * file + 100),
            );
        }
        let collector = setup.start();
        collector.wait_for_log("the buffer is full");
        append(&setup, "other.log", "0\n");
        assert_eq!(numbers_up_to(&setup, "/free/", 0), [0]);
        fs::remove_file(setup.path("full9.log")).unwrap();
        fs::rename(setup.path("full8.log"), setup.path("full8.log.1")).unwrap();
        setup.hdfs.restrict("/full", None);
        assert!(
            numbers_up_to(&setup, "/full/", 999).into_iter().eq(0..1000),
            "{action}"
        );
    }
}

#[test]
fn a_reload_keeps_the_positions_and_takes_the_new_settings() {
    let conf = |paths| source("") + &tail(paths, "app", "") + &output("match app", "/a.log", "");
    let setup = Setup::new(&conf("a.log"));
    append(&setup, "a.log", "0\n");
    append(&setup, "b.log", "1\n");
    let mut collector = setup.start();
    setup.wait_for_lines("/a.log", 1);
    setup.write_conf(&conf("a.log, b.log"));
    collector.reload();
    setup.wait_for_lines("/a.log", 2);
    append(&setup, "a.log", "2\n");
    setup.wait_for_lines("/a.log", 3);
    collector.stop();
    append(&setup, "b.log", "3\n");
    let _collector = setup.start();
    assert_eq!(setup.wait_for_lines("/a.log", 4), ["0", "1", "2", "3"]);
}

#[test]
fn lines_that_are_left_out_and_gaps_are_logged() {
    let input = tail(
        "*.log",
        "app",
        "max_line_size 20\nenable_stat_watcher false",
    )
    .replace("none", "json");
    let setup = Setup::new(&(source("") + &input + &webhdfs("match app", "/a.log")));
    append(
        &setup,
        "a.log",
        "{\"n\":1}\nno JSON\n\n{\"this is\":\"far too long\"}\n{\"n\":2}\nrest",
    );
    append(&setup, "mac.log", "{}\r{}\r");
    let collector = setup.start();
    setup.wait_for_lines("/a.log", 2);
    fs::write(setup.path("a.log"), "{\"n\":3}\n").unwrap();
    assert_eq!(
        setup.wait_for_lines("/a.log", 3),
        [1, 2, 3].map(|n| json!({ "n": n }).to_string())
    );
    let log = collector.stop();
    for expected in [
        "no JSON",
        "emit_unmatched_lines",
        "`max_line_size`",
        "a gap",
        "bytes=4",
        "no copy",
        "CR alone",
    ] {
        assert!(log.contains(expected), "{expected}: {log}");
    }
}

#[test]
fn a_line_on_which_the_first_line_pattern_gives_up_stays_in_its_record() {
    let parse = "multiline\nformat_firstline /^(a|aa)+\\1$/\nformat1 /(?<message>.*)/";
    let input = tail("a.log", "app", "").replace("none", parse);
    let setup = Setup::new(&(source("") + &input + &webhdfs("match app", "/a.log")));
    let record = format!("aa\n{}!", "a".repeat(60));
    append(&setup, "a.log", &format!("{record}\naa\n"));
    let collector = setup.start();
    let stored: Value = serde_json::from_str(&setup.wait_for_lines("/a.log", 1)[0]).unwrap();
    assert_eq!(stored["message"].as_str().unwrap().trim_end(), record);
    collector.wait_for_log("a line is taken not to match");
}

#[test]
fn a_faulty_source_is_refused_with_the_fix() {
    for (sources, expected) in [
        (tail("x{a,b}*.log", "t", ""), "path_delimiter |"),
        (tail("a", "t", "encoding klingon"), "no known encoding"),
        (
            tail("a", "t", "pos_file p") + &tail("b", "t", "pos_file p"),
            "its own `pos_file`",
        ),
        (
            tail("a", "t", "pos_file td-agent.conf/p"),
            "cannot be opened",
        ),
        (
            tail("a", "t", "").replace("none", "multiline\nformat1 /(?<a>.)/\nformat3 /./"),
            "`format2` is missing",
        ),
    ] {
        let refusal = Setup::new(&(source("") + &sources)).refusal();
        assert!(refusal.contains(expected), "{refusal}");
    }
}

/// Runs an agent's conf on loopback, and returns the records that its aggregator gets.
fn through_agent(
    conf: &str,
    servers: [&str; 2],
    files: &[(&str, &str)],
    count: usize,
) -> Vec<Value> {
    let aggregator = Setup::new(&(source("") + &webhdfs("match **", "/${tag}")));
    let agent = Setup::new("");
    let server = format!("host 127.0.0.1\nport {}", aggregator.port);
    let conf = (conf
        .replace(servers[0], &server)
        .replace(servers[1], &server))
    .replace("bind 127.0.0.1", "")
    .replace(
        "port 24220",
        &format!("bind 127.0.0.1\nport {}", free_port()),
    )
    .replace("/var/log/", "log/");
    agent.write_conf(&conf.replace("</parse>", "</parse>\nmultiline_flush_interval 1"));
    let _running = (aggregator.start(), agent.start());
    for (name, text) in files {
        fs::create_dir_all(agent.path(name).parent().unwrap()).unwrap();
        append(&agent, name, text);
    }
    let mut records = Vec::new();
    wait_until("the records have arrived", || {
        let with_tag = |path: String| {
            let lines = aggregator.lines(&path).into_iter();
            lines.flat_map(move |line| {
                serde_json::from_str(&line).map(|it: Value| json!([path, it]))
            })
        };
        records = aggregator
            .hdfs
            .paths()
            .into_iter()
            .flat_map(with_tag)
            .collect();
        records.len() == count
    });
    records
}

#[test]
fn the_agents_conf_takes_access_lines_and_traces_to_an_aggregator() {
    let conf = fs::read_to_string(format!("{ROOT}/conf/agent.conf")).unwrap();
    let server = |n| format!("host \"#{{ENV['AGGREGATOR_{n}'] || 'aggregator-{n}.example.com'}}\"");
    let access =
        "192.0.2.1 - - [10/Mar/2024:12:00:00 +0000] \"GET /a HTTP/1.1\" 200 5 \"-\" \"curl\"\n";
    let trace = "2024-03-10 12:00:00 ERROR boom\n\tat A.a(A.java:1)";
    let files = [
        ("log/nginx/access.log", access),
        ("log/app/a.log", &format!("{trace}\n")),
    ];
    let conf = conf.replace("path_key file", "path_key file\nrefresh_interval 1");
    let records = through_agent(&conf, [&server(1), &server(2)], &files, 2);
    assert_eq!(
        [&records[0][0], &records[0][1]["path"]],
        ["/access.nginx", "/a"]
    );
    assert_eq!(
        [&records[1][0], &records[1][1]["message"]],
        ["/app.log", trace]
    );
}

#[test]
fn the_daemonsets_conf_joins_split_lines_and_tags_by_namespace() {
    let manifest = fs::read_to_string(format!("{ROOT}/docker/daemonset.yml")).unwrap();
    let conf = manifest
        .split("logchute.conf: |")
        .nth(1)
        .unwrap()
        .split("\n---")
        .next()
        .unwrap();
    let lines = "2024-05-17T09:41:08.1Z stdout P one, \n2024-05-17T11:41:08.2+02:00 stdout F two\n";
    let name = "log/containers/web-0_shop_web-3f1c.log";
    let files = [
        (
            "log/containers/logchute-agent-x_default_logchute-1.log",
            lines,
        ),
        (name, lines),
    ];
    let servers = [
        "host logchute-0.logchute-pods",
        "host logchute-1.logchute-pods",
    ];
    let conf = conf.replace("path_key file", "path_key file\nrefresh_interval 1");
    let expected = json!(["/kubernetes.shop", { "log": "one, two", "file": name }]);
    assert_eq!(through_agent(&conf, servers, &files, 1), [expected]);
}

/// The folders of a stored sample, and where a collector has them.
const SAMPLE_FOLDERS: [(&str, &str); 2] = [
    ("buffer", "buffer/logchute"),
    ("checkpoint", "app.pos.logchute"),
];

fn sample_conf() -> String {
    source("")
        + &tail("app.log", "app", "pos_file app.pos")
        + &output("match app", "/logs/a.log", "path buffer")
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        // The one is all zeros, and the other names a scratch folder.
        if entry.file_name() != "reserve" && entry.file_name() != "owner" {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

/// The sample's file has been rotated since, so it is recognised without its inode.
fn resume(sample: &Path) {
    let setup = Setup::new(&sample_conf());
    for (stored, used) in SAMPLE_FOLDERS {
        copy_folder(&sample.join(stored), &setup.path(used));
    }
    append(
        &setup,
        "app.log.1",
        "sealed\nunsealed\nafter the checkpoint\nunread\n",
    );
    append(&setup, "app.log", "new\n");
    let _collector = setup.start();
    let expected = [
        "sealed",
        "unsealed",
        "after the checkpoint",
        "unread",
        "new",
    ];
    assert_eq!(setup.wait_for_lines("/logs/a.log", 5), expected);
}

/// `NEW_TAIL_SAMPLE=tests/checkpoints/N` keeps the sample. A kept one is never changed.
#[test]
fn a_killed_source_of_every_format_resumes() {
    let setup = Setup::new(&sample_conf());
    setup.hdfs.restrict("/logs", Some(Rule::Denied));
    let store = |line: &str, events: &str| {
        append(&setup, "app.log", line);
        wait_until("the line is stored", || {
            let list = setup
                .command()
                .args(["buffer", "export", "buffer"])
                .output()
                .unwrap();
            String::from_utf8_lossy(&list.stdout).contains(events)
        });
    };
    let collector = setup.start();
    store("sealed\n", "sealed");
    collector.stop();
    let collector = setup.start();
    store("unsealed\n", "unsealed");
    store("after the checkpoint\n", "after");
    drop(collector);
    fs::remove_file(setup.path("app.log")).unwrap();
    let sample = std::env::var_os("NEW_TAIL_SAMPLE").map_or(setup.path("sample"), Into::into);
    for (stored, used) in SAMPLE_FOLDERS {
        copy_folder(&setup.path(used), &sample.join(stored));
    }
    resume(&sample);
    resume(&Path::new(ROOT).join("tests/checkpoints/1"));
}
