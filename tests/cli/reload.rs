//! Loading the conf again while senders carry on.

use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use logchute_simhdfs::{Fault, Hop};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Collector, Sender, Setup, TIME, free_port, source, wait_until, webhdfs};

fn writing_to(path: &str) -> String {
    source("") + &webhdfs("match **", path)
}

fn source_on(port: u16) -> String {
    format!("<source>\n@type forward\nbind 127.0.0.1\nport {port}\n</source>\n")
}

/// A port that something else listens on.
fn occupied_port() -> (TcpListener, u16) {
    let port = free_port();
    (TcpListener::bind(("127.0.0.1", port)).unwrap(), port)
}

/// Open files and resident kilobytes, where `/proc` tells.
fn resources(collector: &Collector) -> Option<(usize, usize)> {
    let folder = std::path::PathBuf::from(format!("/proc/{}", collector.pid()));
    let status = std::fs::read_to_string(folder.join("status")).ok()?;
    let resident = status.split("RssAnon:").nth(1)?.split_whitespace().next()?;
    Some((
        folder.join("fd").read_dir().ok()?.count(),
        resident.parse().ok()?,
    ))
}

fn numbers_in_hdfs(setup: &Setup) -> Vec<u64> {
    let number = |line: String| serde_json::from_str::<Value>(&line).ok()?["n"].as_u64();
    let lines = setup
        .hdfs
        .paths()
        .into_iter()
        .flat_map(|path| setup.lines(&path));
    lines.filter_map(number).collect()
}

/// Stops the senders even if the test fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn a_hundred_reloads_under_load_lose_and_double_nothing_and_leak_nothing() {
    let (_listener, occupied) = occupied_port();
    let confs = [
        writing_to("/a"),
        writing_to("/b"),
        "<source>".into(),
        source("@label @L") + "<label @L>\n" + &webhdfs("match **", "/labelled") + "</label>",
        writing_to("/never") + &source_on(occupied),
        source("") + "<match **>\n@type copy\n" + &webhdfs("store", "/b") + "</match>",
        source("") + "<match **>\n@type elasticsearch\n</match>",
        source("") + &webhdfs("match app", "/c"),
        writing_to("/never") + &source_on(occupied),
        writing_to("/a"),
    ];
    let setup = Setup::new(&confs[0]);
    let mut collector = setup.start();
    let (next, acked, done) = (
        AtomicUsize::new(0),
        AtomicUsize::new(0),
        AtomicBool::new(false),
    );
    let mut early = None;
    std::thread::scope(|scope| {
        let _stop = Stop(&done);
        for mut sender in [(); 3].map(|()| collector.connect()) {
            let (next, acked, done) = (&next, &acked, &done);
            scope.spawn(move || {
                while !done.load(Ordering::Relaxed) {
                    let first = next.fetch_add(4, Ordering::Relaxed);
                    let events = (first..first + 4).map(|n| (TIME, json!({ "n": n })));
                    sender
                        .try_send("app", events)
                        .expect("an ack on the same connection");
                    acked.fetch_add(4, Ordering::Relaxed);
                }
            });
        }
        for (round, conf) in confs.iter().cycle().take(100).enumerate() {
            let before = acked.load(Ordering::Relaxed);
            setup.write_conf(conf);
            collector.reload();
            wait_until("more is acked", || {
                acked.load(Ordering::Relaxed) > before + 12
            });
            if round == 29 {
                early = resources(&collector);
            }
        }
    });

    let total = acked.into_inner();
    wait_until("all is delivered", || {
        numbers_in_hdfs(&setup).len() >= total
    });
    if let Some((files, kilobytes)) = early {
        wait_until("the replaced outputs are let go", || {
            resources(&collector)
                .is_some_and(|now| now.0 <= files + 8 && now.1 <= kilobytes + 16_384)
        });
    }
    let log = collector.stop();
    let mut numbers = numbers_in_hdfs(&setup);
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq(0..total as u64));
    assert_eq!(setup.hdfs.paths(), ["/a", "/b", "/c", "/labelled"]);
    assert_eq!(log.matches("reloaded the conf").count(), 60);
    assert_eq!(log.matches("the old one keeps running").count(), 40);
}

#[test]
fn the_backlog_of_a_removed_output_still_drains() {
    let setup = Setup::new(&writing_to("/old"));
    setup.hdfs.go_away();
    let collector = setup.start();
    let mut sender = collector.connect();
    sender.send("app", json!({ "n": 1 }));
    setup.write_conf(&(source("") + "<match **>\n@type null\n</match>"));
    collector.signal(Signal::SIGUSR2);
    collector.wait_for_log("reloaded the conf");
    sender.send("app", json!({ "n": 2 }));
    setup.hdfs.come_back();
    setup.wait_for_lines("/old", 1);
    collector.stop();
    assert_eq!(numbers_in_hdfs(&setup), [1]);
}

#[test]
fn an_output_that_cannot_start_leaves_the_old_conf_running() {
    let setup = Setup::new(&writing_to("/old"));
    let mut collector = setup.start();
    let mut sender = collector.connect();
    let under_a_file = "<buffer []>\n@type file\npath td-agent.conf/buffer";
    let second = webhdfs("match b", "/b").replace("<buffer []>", under_a_file);
    setup.write_conf(&(writing_to("/new") + &second));
    collector.reload();
    collector.wait_for_log("cannot start");
    sender.send("app", json!({}));
    setup.wait_for_lines("/old", 1);
    assert_eq!(setup.hdfs.paths(), ["/old"]);
}

#[test]
fn a_source_moves_to_a_new_port_only_if_that_is_free() {
    let output = "<match **>\n@type null\n</match>\n";
    let setup = Setup::new(&(source("") + output));
    let mut collector = setup.start();
    let mut sender = collector.connect();
    let (listener, port) = occupied_port();
    setup.write_conf(&(source_on(port) + output));
    collector.reload();
    sender.send("app", json!({}));

    drop(listener);
    // Another test may have been between fork and exec, holding the listener.
    wait_until("the port is free", || {
        TcpStream::connect(("127.0.0.1", port)).is_err()
    });
    collector.reload();
    Sender::connect(port).send("app", json!({}));
    assert!(TcpStream::connect(("127.0.0.1", setup.port)).is_err());
}

#[test]
fn a_port_can_pass_to_another_kind_of_source() {
    let setup = Setup::new(&source("").replace("@type forward", "@type http"));
    let mut collector = setup.start();
    setup.write_conf(&source(""));
    collector.reload();
    collector.connect().send("app", json!({}));
}

#[test]
fn a_write_that_hangs_through_a_reload_delays_no_other_file_and_is_not_doubled() {
    let patient = "/${tag}\nread_timeout 1h";
    let setup = Setup::new(&(writing_to(patient) + "<system>\nshutdown_timeout 1h\n</system>"));
    let mut collector = setup.start();
    let mut sender = collector.connect();
    setup.hdfs.inject("CREATE", Hop::DataNode, Fault::LateReply);
    sender.send("stuck", json!({ "n": 1 }));
    wait_until("the write hangs", || setup.hdfs.held() == 1);
    collector.reload();
    sender.send("healthy", json!({ "n": 2 }));
    setup.wait_for_lines("/healthy", 1);
    setup.hdfs.release();
    collector.stop();
    let mut numbers = numbers_in_hdfs(&setup);
    numbers.sort_unstable();
    assert_eq!(numbers, [1, 2]);
}
