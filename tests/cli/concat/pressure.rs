//! Kills under load, and outputs that are full.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;

use super::{concat, conf, messages, send};
use crate::support::{PATIENCE, Sender, Setup, TIME, pack, poll, source, wait_until, webhdfs};

const PIECES_PER_MESSAGE: usize = 5;
/// So most frames begin and end inside a message.
const PIECES_PER_FRAME: usize = 13;

fn piece(tag: &str, number: usize) -> String {
    let start = if number.is_multiple_of(PIECES_PER_MESSAGE) {
        "S"
    } else {
        ""
    };
    format!("{start}{tag}:{number}")
}

/// Sends each frame until it has its ack, as Fluentd does, and returns the messages that are whole.
fn send_until(is_done: &AtomicBool, port: u16, tag: &str) -> Vec<String> {
    let (mut sent, mut sender) = (0, None::<Sender>);
    while !is_done.load(Ordering::Relaxed) {
        let events =
            (sent..sent + PIECES_PER_FRAME).map(|it| json!([TIME, { "log": piece(tag, it) }]));
        let chunk = format!("{tag}-{sent}");
        let frame = pack(&json!([tag, Vec::from_iter(events), { "chunk": chunk }]));
        let attempt = || {
            let connect = || {
                TcpStream::connect(("127.0.0.1", port))
                    .ok()
                    .map(|stream| Sender { stream })
            };
            let mut connected = sender.take().or_else(connect)?;
            connected.stream.set_read_timeout(Some(PATIENCE)).ok()?;
            connected.exchange(&frame, &chunk).ok().map(|()| connected)
        };
        sender = Some(poll(attempt).expect("an ack"));
        sent += PIECES_PER_FRAME;
    }
    whole_messages(&Vec::from_iter((0..sent).map(|number| piece(tag, number))))
}

/// All but the last, which the filter still holds.
fn whole_messages(pieces: &[String]) -> Vec<String> {
    let mut messages = Vec::from_iter(pieces.chunks(PIECES_PER_MESSAGE).map(|it| it.join("+")));
    messages.pop();
    messages
}

fn by_tag(messages: Vec<String>) -> BTreeMap<String, Vec<String>> {
    let mut by_tag = BTreeMap::<_, Vec<_>>::new();
    for message in messages {
        let tag = message.split(':').next().unwrap().to_owned();
        by_tag.entry(tag).or_default().push(message);
    }
    by_tag
}

#[test]
fn kills_and_reloads_under_load_leave_each_message_whole_and_once_in_both_outputs() {
    let stores = webhdfs("store", "/one") + &webhdfs("store", "/two");
    let filter = concat("flush_interval 0");
    let setup = Setup::new(&format!(
        "{}{filter}<match **>\n@type copy\n{stores}</match>",
        source("")
    ));
    let (is_done, port) = (&AtomicBool::new(false), setup.port);
    let (collector, expected) = std::thread::scope(|scope| {
        let senders =
            ["a", "b", "c"].map(|tag| scope.spawn(move || send_until(is_done, port, tag)));
        for round in 0..25 {
            let collector = setup.start();
            std::thread::sleep(Duration::from_millis(fastrand::u64(20..120)));
            if round % 3 == 0 {
                collector.signal(Signal::SIGHUP);
                std::thread::sleep(Duration::from_millis(fastrand::u64(0..80)));
            }
        }
        let collector = setup.start();
        is_done.store(true, Ordering::Relaxed);
        (collector, senders.map(|it| it.join().unwrap()).concat())
    });
    assert!(expected.len() > 25, "there was no load");
    for path in ["/one", "/two"] {
        messages(&setup, path, expected.len());
    }
    collector.stop();
    for path in ["/one", "/two"] {
        let found = messages(&setup, path, 0);
        assert_eq!(found.len(), expected.len());
        assert!(by_tag(found) == by_tag(expected.clone()), "{path} differs");
    }
}

#[test]
fn kills_leave_each_message_of_a_tailed_file_whole_and_once() {
    let tail = "<source>\n@type tail\npath app.log\ntag app\nread_from_head true\n\
                <parse>\n@type none\nmessage_key log\n</parse>\n</source>\n";
    let setup = Setup::new(&(conf(&concat("flush_interval 0")) + tail));
    let (mut file, mut pieces) = (File::create(setup.path("app.log")).unwrap(), Vec::new());
    for _ in 0..20 {
        let _collector = setup.start();
        for _ in 0..fastrand::usize(10..100) {
            for _ in 0..PIECES_PER_FRAME {
                pieces.push(piece("app", pieces.len()));
                writeln!(file, "{}", pieces[pieces.len() - 1]).unwrap();
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }
    let collector = setup.start();
    let expected = whole_messages(&pieces);
    messages(&setup, "/out", expected.len());
    collector.stop();
    assert!(messages(&setup, "/out", 0) == expected);
}

/// The output is full after its first frame.
fn with_small_output(filters: &str) -> String {
    let buffer = "immediate\ntotal_limit_size 1\nretry_wait 0.05\nretry_max_interval 0.2";
    conf(filters).replace("immediate", buffer)
}

#[test]
fn a_full_output_holds_up_neither_a_reload_nor_a_stop_and_splits_no_message() {
    let filter = concat("flush_interval 2\n<buffer>\ntotal_limit_size 100\n</buffer>");
    let system = "<system>\nshutdown_timeout 50\n</system>\n".to_owned();
    let setup = Setup::new(&(system + &with_small_output(&filter)));
    setup.hdfs.go_away();
    let mut collector = setup.start();
    send(&collector, &["S1", "S2"]);
    collector.wait_for_log("no file can be written");
    send(&collector, &["S3", "a"]);
    collector.wait_for_log("the buffer is full output=\"webhdfs");
    // The batch with S2 waits for the output, and this waits behind it for longer than the timeout.
    let long = "b".repeat(100);
    send(&collector, &[&long, "S4"]);
    let mut sender = collector.connect();
    let waiting =
        std::thread::spawn(move || sender.try_send("app", [(TIME, json!({ "log": "c" }))]));
    collector.wait_for_log("the buffer is full output=\"concat");
    collector.reload();
    std::thread::sleep(Duration::from_millis(2500));
    assert!(!waiting.is_finished());
    setup.hdfs.come_back();
    waiting.join().unwrap().unwrap();
    assert_eq!(
        messages(&setup, "/out", 4),
        ["S1", "S2", &format!("S3+a+{long}"), "S4+c"]
    );

    setup.hdfs.go_away();
    send(&collector, &["S5", "S6"]);
    send(&collector, &["S7", "d"]);
    assert!(!collector.stop().contains("`shutdown_timeout` has passed"));
    setup.hdfs.come_back();
    let _collector = setup.start();
    assert_eq!(messages(&setup, "/out", 7)[4..], ["S5", "S6", "S7+d"]);
}

#[test]
fn a_full_filter_that_its_own_events_come_back_to_does_not_wait_for_itself() {
    let filter = concat("multiline_end_regexp /$/\n<buffer>\ntotal_limit_size 1\n</buffer>");
    let rewrite = "<match app>\n@type rewrite_tag_filter\n<rule>\nkey log\npattern /./\ntag again\n</rule>\n</match>\n";
    let setup = Setup::new(&conf(&(filter + rewrite)));
    let collector = setup.start();
    // Each frame is more than one batch, so the buffer is still full when the first comes back.
    let line = "S".repeat(600_000);
    for _ in 0..2 {
        send(&collector, &[&line, &line, &line]);
    }
    wait_until("all have landed", || setup.lines("/out").len() == 6);
}
