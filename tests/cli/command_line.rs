//! The options and signals that service files use, the log, and the generated documents.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::{Sender, Setup, TIME, logchute, source, wait_until, webhdfs};

/// The exit status, and all that was printed.
fn run(command: &mut Command) -> (i32, String) {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text)
}

#[test]
fn a_dry_run_reports_on_the_conf_and_touches_nothing() {
    let setup = Setup::new(&(source("prot 1") + &webhdfs("match **", "/${hostname}")));
    let _taken = TcpListener::bind(("127.0.0.1", setup.port)).unwrap();
    let (status, text) = run(setup.command().arg("--dry-run"));
    assert_eq!(status, 0, "{text}");
    assert!(
        text.contains("td-agent.conf:5:1") && text.contains("mean `port`?"),
        "{text}"
    );
    assert_eq!(setup.folder.path().read_dir().unwrap().count(), 1);
    assert!(setup.hdfs.calls().is_empty());

    let (status, text) = run(setup.command().args(["--dry-run", "-r", "bundler/setup"]));
    assert!(
        status == 0 && text.contains("Ruby libraries are not loaded"),
        "{text}"
    );

    let inline = ["--dry-run", "-i", r"<match a>\n@type s3\n</match>"];
    let (status, text) = run(setup.command().args(inline));
    assert!(
        status == 1 && text.contains("--inline-config:2:7"),
        "{text}"
    );
    let (status, text) = run(setup.command().args(["-c", "absent.conf"]));
    assert!(
        status == 1 && text.contains("cannot read absent.conf"),
        "{text}"
    );
}

#[test]
fn the_include_folder_adds_the_files_that_the_conf_has_not() {
    let setup = Setup::new("@include conf.d/a.conf");
    fs::create_dir(setup.path("conf.d")).unwrap();
    fs::write(setup.path("conf.d/a.conf"), source("")).unwrap();
    fs::write(setup.path("conf.d/b.conf"), "<match>\n@type null\n</match>").unwrap();
    let outcome = run(setup
        .command()
        .arg("--dry-run")
        .env("FLUENT_CONF_INCLUDE_DIR", "conf.d"));
    assert_eq!(outcome, (0, "The conf is valid.\n".into()));
}

#[test]
fn a_port_in_use_stops_the_start_and_names_the_section() {
    let setup = Setup::new(&source(""));
    let _taken = TcpListener::bind(("127.0.0.1", setup.port)).unwrap();
    assert!(
        setup
            .refusal()
            .contains("the <source> at td-agent.conf:1 cannot start")
    );
}

#[test]
fn the_options_of_fluentds_service_files_are_accepted() {
    let setup = Setup::new(&source(""));
    let options = "--config td-agent.conf --plugin plugins -p more --no-supervisor \
        --under-supervisor --use-v1-config --suppress-config-dump --workers 2 --umask 027 \
        -I lib -r bundler/setup -q -q -v --suppress-repeated-stacktrace";
    let collector = setup.start_with(setup.command().args(options.split_whitespace()));
    collector.connect().send("a", json!({}));
    let log = collector.stop();
    assert!(
        log.contains("[warn]: Ruby libraries") && !log.contains("[info]"),
        "{log}"
    );
    let version = concat!("logchute ", env!("CARGO_PKG_VERSION"), "\n");
    assert_eq!(run(logchute().arg("--version")), (0, version.into()));
}

#[test]
fn a_daemon_returns_once_it_listens_or_has_failed() {
    let setup = Setup::new("<source>");
    let daemon = || {
        run(setup
            .command()
            .args(["--log", "log/main.log", "--daemon", "pid"]))
    };
    let (status, text) = daemon();
    assert!(status == 1 && text.contains("never closed"), "{text}");
    assert!(!setup.path("pid").exists());

    setup.write_conf(&source(""));
    assert_eq!(daemon(), (0, String::new()));
    let pid = fs::read_to_string(setup.path("pid")).unwrap();
    let served = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        Sender::connect(setup.port).send("a", json!({}));
        assert_eq!(daemon().0, 1);
        assert_eq!(fs::read_to_string(setup.path("pid")).unwrap(), pid);
    }));
    kill(Pid::from_raw(pid.trim().parse().unwrap()), Signal::SIGTERM).unwrap();
    served.unwrap();
    wait_until("the pid file is gone", || !setup.path("pid").exists());
    let log = fs::read_to_string(setup.path("log/main.log")).unwrap();
    assert!(
        log.contains("never closed") && log.contains("is stopping"),
        "{log}"
    );
}

#[test]
fn usr1_reopens_a_log_that_has_been_moved() {
    let setup = Setup::new(&format!(
        "<system>\n<log>\nformat json\n</log>\n</system>\n{}",
        source("")
    ));
    let collector = setup.start_with(setup.command().args(["-o", "log"]));
    fs::rename(setup.path("log"), setup.path("log.1")).unwrap();
    collector.flush();
    wait_until("there is a new log", || setup.path("log").exists());
    collector.connect().send("stray", json!({}));
    assert_eq!(collector.stop(), "");
    let log = fs::read_to_string(setup.path("log")).unwrap();
    let first: Value = serde_json::from_str(log.lines().next().unwrap()).unwrap();
    assert_eq!(
        (&first["level"], &first["tag"]),
        (&json!("warn"), &json!("stray"))
    );
}

#[test]
fn the_stdout_output_writes_where_the_log_goes() {
    let setup = Setup::new(&(source("") + "<match **>\n@type stdout\n</match>"));
    let collector = setup.start_with(setup.command().args(["--log", "log"]));
    collector.connect().send("a", json!({ "n": 1 }));
    assert_eq!(collector.stop(), "");
    assert!(
        fs::read_to_string(setup.path("log"))
            .unwrap()
            .contains(r#"a: {"n":1}"#)
    );
}

#[test]
fn a_plugins_log_level_overrides_the_systems() {
    let quiet = "<system>\nlog_level error\n</system>\n";
    let log = |lines| Setup::new(&(source(lines) + quiet)).start().stop();
    assert_eq!(log(""), "");
    let log = log("@log_level info");
    assert!(
        log.contains("listening") && !log.contains("now running"),
        "{log}"
    );
}

#[test]
fn with_hdfs_away_int_ends_the_process_and_a_start_without_sources_drains_the_buffer() {
    let output = webhdfs("match **", "/a").replace("<buffer []>", "<buffer []>\nflush_at_shutdown");
    let setup = Setup::new(&(source("") + &output + "<system>\nshutdown_timeout 1s\n</system>"));
    setup.hdfs.go_away();
    let mut collector = setup.start();
    let mut idle = collector.connect();
    idle.send("a", json!({ "n": 1 }));
    collector.signal(Signal::SIGINT);
    assert_eq!(collector.wait().code(), Some(0));

    setup.hdfs.come_back();
    let _collector = setup.start_with(setup.command().arg("--without-source"));
    assert_eq!(setup.wait_for_lines("/a", 1), [r#"{"n":1}"#]);
    assert!(TcpStream::connect(("127.0.0.1", setup.port)).is_err());
}

#[test]
fn term_ends_the_process_while_a_sender_waits_for_room_and_hdfs_hangs() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let output = webhdfs("match **", "/a")
        .replace("$NAMENODE", &silent.local_addr().unwrap().to_string())
        .replace("<buffer []>", "<buffer []>\ntotal_limit_size 1");
    let system = "<system>\nshutdown_timeout 1s\n</system>";
    let setup = Setup::new(&(source("") + &output + system));
    let collector = setup.start();
    let mut sender = collector.connect();
    sender.send("a", json!({}));
    let waiting = std::thread::spawn(move || sender.try_send("a", [(TIME, json!({}))]));
    collector.wait_for_log("full");
    collector.stop();
    assert!(waiting.join().unwrap().is_err());
}

#[test]
fn completions_and_the_man_page_name_the_options() {
    let (status, script) = run(logchute().args(["completions", "bash"]));
    assert!(status == 0 && script.contains("--dry-run"));
    let (status, page) = run(logchute().arg("man"));
    assert!(status == 0 && page.contains(".TH logchute 1") && page.contains(r"dry\-run"));
}

#[test]
fn the_parameter_reference_is_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/parameters.md");
    let (_, page) = run(logchute().arg("parameters"));
    let has_all_plugins = cfg!(feature = "kafka");
    if has_all_plugins && std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &page).unwrap();
    }
    let stored = fs::read_to_string(path).unwrap();
    let mut rows = page
        .lines()
        .filter(|it| it.starts_with("| `") || it.starts_with('#'));
    let is_current = match has_all_plugins {
        true => stored == page,
        false => rows.all(|row| stored.contains(row)),
    };
    assert!(
        is_current,
        "run `UPDATE_DOCS=1 cargo test --features kafka --test cli parameter_reference`"
    );
}
