//! Stops, kills and reloads inside a message.

use std::net::TcpListener;

use super::{concat, conf, messages, send};
use crate::support::{Setup, free_port, source, webhdfs};

#[test]
fn a_message_stays_whole_over_a_stop_a_kill_and_reloads() {
    let running = conf(&concat("flush_interval 0"));
    let setup = Setup::new(&running);
    let collector = setup.start();
    send(&collector, &["S0", "S1", "stop"]);
    collector.stop();
    assert_eq!(setup.lines("/out").len(), 1);
    send(&setup.start(), &["kill"]);
    let mut collector = setup.start();
    send(&collector, &["reload"]);
    collector.reload();
    send(&collector, &["failed"]);

    let port = free_port();
    let _occupied = TcpListener::bind(("127.0.0.1", port)).unwrap();
    let input = format!("<source>\n@type forward\nbind 127.0.0.1\nport {port}\n</source>\n");
    setup.write_conf(&(running.replace("/out", "/never") + &input));
    collector.reload();
    send(&collector, &["end", "S2"]);
    let whole = "S1+stop+kill+reload+failed+end";
    assert_eq!(messages(&setup, "/out", 2), ["S0", whole]);
    collector.stop();
    assert_eq!(setup.hdfs.paths(), ["/out"]);
}

#[test]
fn a_held_message_times_out_after_a_restart() {
    let setup = Setup::new(&conf(&concat("")));
    send(&setup.start(), &["S1", "a"]);
    setup.write_conf(&conf(&concat("flush_interval 0.2")));
    let _collector = setup.start();
    assert_eq!(messages(&setup, "/out", 1), ["S1+a"]);
}

/// The second filter stands first in the conf.
fn two_in_a_row() -> String {
    let second = "<filter **>\n@type concat\nkey log\nseparator /\nn_lines 2\n</filter>\n";
    let output = webhdfs("match **", "/old");
    let relabel = "<match **>\n@type relabel\n@label @SECOND\n</match>\n";
    let first = concat("");
    source("@label @FIRST")
        + &format!(
            "<label @SECOND>\n{second}{output}</label>\n<label @FIRST>\n{first}{relabel}</label>\n"
        )
}

#[test]
fn a_stop_passes_whole_messages_through_two_filters() {
    let setup = Setup::new(&two_in_a_row());
    let collector = setup.start();
    send(&collector, &["S1", "a", "S2", "S3"]);
    collector.stop();
    assert_eq!(setup.lines("/old"), [r#"{"log":"S1+a/S2"}"#]);
}

#[test]
fn filters_that_a_reload_removes_let_their_pieces_go_along_the_old_routes() {
    let setup = Setup::new(&two_in_a_row());
    let mut collector = setup.start();
    send(&collector, &["S1", "a"]);
    setup.write_conf(&conf(""));
    collector.reload();
    send(&collector, &["b"]);
    assert_eq!(messages(&setup, "/old", 1), ["S1+a"]);
    assert_eq!(messages(&setup, "/out", 1), ["b"]);
    collector.stop();
    assert!(!setup.start().stop().contains("no output claims"));
}

#[test]
fn pieces_of_a_filter_that_is_gone_at_a_start_are_reported_and_kept() {
    let setup = Setup::new(&conf(&concat("")));
    let collector = setup.start();
    send(&collector, &["S1", "a"]);
    collector.stop();
    let listed = setup
        .command()
        .args(["buffer", "list", "state"])
        .output()
        .unwrap();
    let listed = String::from_utf8(listed.stdout).unwrap();
    let words = Vec::from_iter(listed.split_whitespace()).join(" ");
    assert!(words.contains("held 2 events 37 B app"), "{listed}");

    setup.write_conf(&conf(""));
    assert!(
        setup
            .start()
            .stop()
            .contains("no output claims this buffer")
    );
    setup.write_conf(&conf(&concat("@id renamed")));
    let _collector = setup.start();
    assert_eq!(messages(&setup, "/out", 1), ["S1+a"]);
}

#[test]
#[cfg(target_os = "linux")]
fn reloads_leave_no_descriptor_of_a_removed_filter_open() {
    let setup = Setup::new(&conf(""));
    let mut collector = setup.start();
    for number in 1..=5 {
        setup.write_conf(&conf(&concat(&format!("@id joiner{number}"))));
        collector.reload();
        send(&collector, &["S"]);
    }
    setup.write_conf(&conf(""));
    collector.reload();
    assert_eq!(messages(&setup, "/out", 5).len(), 5);
    crate::support::wait_until("the filters' files are closed", || {
        let open = std::fs::read_dir(format!("/proc/{}/fd", collector.pid())).unwrap();
        let mut paths = open.flatten().flat_map(|it| it.path().read_link());
        paths.all(|path| !path.to_string_lossy().contains("joiner"))
    });
}
