//! A folder that has lost data gets no completion marker, however the loss shows.

use logchute_simhdfs::Rule;
use serde_json::{Value, json};

use crate::support::{Collector, Setup, TIME, free_port, logchute, source, wait_until};

fn conf(monitor: u16, path: &str, lines: &str) -> String {
    format!(
        "{}<source>\n@type monitor_agent\nbind 127.0.0.1\nport {monitor}\n</source>\n\
         <match **>\n@type webhdfs\nnamenode $NAMENODE\npath /l/%Y/${{tag}}/{path}\n{lines}\n\
         <buffer time>\ntimekey_wait 0\nflush_mode immediate\nretry_wait 0.05\nretry_max_interval 0.2\n</buffer>\n</match>\n",
        source("")
    )
}

fn send(collector: &Collector, tag: &str, time: i64) {
    collector
        .connect()
        .try_send(tag, [(time, json!({}))])
        .unwrap();
}

fn files_of(setup: &Setup, tag: &str) -> Vec<String> {
    let files = setup.hdfs.files().into_iter();
    let of_tag = files.filter(|(path, bytes)| path.contains(tag) && !bytes.is_empty());
    of_tag.map(|(path, _)| path).collect()
}

fn cut(setup: &Setup, file: &str) {
    assert!(setup.hdfs.remove(file));
    setup.hdfs.write(file, b"x");
}

fn report(monitor: u16) -> Value {
    let address = format!("127.0.0.1:{monitor}");
    let printed = logchute().args(["status", &address, "--json"]).output();
    serde_json::from_slice(&printed.unwrap().stdout).unwrap()
}

/// Writes an event tagged `lost`, and has `harm` act on its file while a stuck file in the same
/// folder holds the marker back. Returns whether the folder gets its marker afterwards.
fn is_marked_after(name: &str, lines: &str, harm: impl Fn(&Setup, &Collector, &str)) -> bool {
    let monitor = free_port();
    let setup = Setup::new(&conf(
        monitor,
        name,
        &format!("{lines}\n<complete>\n</complete>"),
    ));
    setup.hdfs.restrict("/l/2024/stuck", Some(Rule::Denied));
    let collector = setup.start();
    send(&collector, "stuck", TIME);
    send(&collector, "lost", TIME);
    wait_until("the first write", || {
        report(monitor)["outputs"][0]["events"]["written"] == 1
    });
    harm(&setup, &collector, &files_of(&setup, "lost")[0]);
    setup.hdfs.restrict("/l/2024/stuck", None);
    wait_until("all is written", || {
        report(monitor)["outputs"][0]["buffer"]["waiting_events"] == 0
    });
    let is_marked = || setup.hdfs.read("/l/2024/_SUCCESS").is_some();
    wait_until("a marker or a warning", || {
        is_marked() || collector.log().contains("gets no marker")
    });
    if !is_marked() {
        wait_until("the status tells of the loss", || {
            let report = report(monitor);
            report["state"] == "failing" && report["problems"].to_string().contains("lacks data")
        });
    }
    collector.stop();
    is_marked()
}

#[test]
fn an_appended_file_that_is_deleted_cut_or_begun_again_withholds_the_marker() {
    assert!(is_marked_after("a.log", "", |_, _, _| {}));
    assert!(!is_marked_after("a.log", "", |setup, _, file| assert!(
        setup.hdfs.remove(file)
    )));
    assert!(!is_marked_after("a.log", "", |setup, _, file| cut(
        setup, file
    )));
    assert!(!is_marked_after("a.log", "", |setup, collector, file| {
        assert!(setup.hdfs.remove(file));
        send(collector, "lost", TIME);
    }));
}

#[test]
fn a_finished_file_may_be_moved_away() {
    let remove = |setup: &Setup, collector: &Collector, _: &str| {
        // A file that goes before its rename is confirmed is a loss. The next file shows that it is.
        send(collector, "lost", TIME);
        setup.wait_for_lines("/l/2024/lost/a.1.log", 1);
        assert!(setup.hdfs.remove("/l/2024/lost/a.0.log"));
    };
    assert!(is_marked_after(
        "a.log",
        "<roll>\nrecords 1\n</roll>",
        remove
    ));
}

#[test]
fn an_open_rolled_file_that_is_deleted_or_cut_withholds_the_marker_for_good() {
    let harms: [fn(&Setup, &str); 2] = [|setup, file| assert!(setup.hdfs.remove(file)), cut];
    for harm in harms {
        let monitor = free_port();
        let conf = conf(monitor, "a.log", "<roll>\n</roll>\n<complete>\n</complete>");
        // The file of a late event stays open for 30 seconds.
        let setup = Setup::new(&conf.replace("timekey_wait 0", "timekey_wait 30"));
        let collector = setup.start();
        send(&collector, "lost", TIME);
        wait_until("the write", || {
            report(monitor)["outputs"][0]["events"]["written"] == 1
        });
        harm(&setup, &files_of(&setup, "lost")[0]);
        assert!(collector.stop().contains("gets no marker"));

        setup.write_conf(&conf);
        let collector = setup.start();
        send(&collector, "late", TIME);
        send(&collector, "other", TIME - 366 * 86_400);
        wait_until("another marker", || {
            setup.hdfs.read("/l/2023/_SUCCESS").is_some()
        });
        collector.stop();
        assert_eq!(setup.hdfs.read("/l/2024/_SUCCESS"), None);
    }
}

#[test]
fn one_collectors_loss_withholds_the_marker_of_the_others() {
    let monitor = free_port();
    let conf = |name: &str| {
        let lines =
            format!("hostname {name}\n<complete>\ncollectors a,b\nprogress_folder /p\n</complete>");
        format!(
            "<system>\nroot_dir {name}\n</system>\n{}",
            conf(monitor, "${hostname}.log", &lines)
        )
    };
    let setup = Setup::new(&conf("a").replace("timekey_wait 0", "timekey_wait 1h"));
    let collector = setup.start();
    send(&collector, "lost", TIME);
    collector.stop();
    for path in ["/l/2024/lost/a.log", "/l/2024/lost", "/l/2024"] {
        assert!(setup.hdfs.remove(path));
    }
    setup.write_conf(&conf("a"));
    let collector = setup.start();
    let is_progress = |path: &String| path.starts_with("/p/a@") && !path.contains("withheld");
    wait_until("its progress", || {
        setup.hdfs.paths().iter().any(is_progress)
    });
    drop(collector);

    setup.write_conf(&conf("b"));
    let collector = setup.start();
    send(&collector, "whole", TIME);
    collector.wait_for_log("the collector a");
    collector.stop();
    assert_eq!(setup.hdfs.read("/l/2024/_SUCCESS"), None);
}
