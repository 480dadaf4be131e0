//! A full output, a crowd of senders or an unread standard output stops nothing else.

use std::io::{BufRead, BufReader, PipeReader, Read, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::json;

use crate::support::{
    Collector, PATIENCE, Setup, TIME, free_port, pack, source, wait_until, webhdfs,
};

fn monitor(port: u16) -> String {
    format!("<source>\n@type monitor_agent\nbind 127.0.0.1\nport {port}\n</source>\n")
}

/// The value of a metric without labels.
fn metric(port: u16, name: &str) -> u64 {
    let (mut stream, mut text) = (
        TcpStream::connect(("127.0.0.1", port)).unwrap(),
        String::new(),
    );
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut text).unwrap();
    let value = text.lines().find_map(|line| line.strip_prefix(name));
    value.unwrap().trim().parse().unwrap()
}

/// A collector whose standard output is a pipe that only the test reads.
fn start_with_pipe(setup: &Setup) -> (Collector, PipeReader) {
    let (reader, writer) = std::io::pipe().unwrap();
    let mut collector = Collector::spawn_with_stdout(&mut setup.command(), setup, writer.into());
    assert!(collector.comes_up());
    (collector, reader)
}

/// Each frame is logged, as no `<match>` takes its tag.
fn log_much(collector: &Collector, lines: usize) {
    let mut sender = collector.connect();
    for number in 0..lines {
        sender.send(&format!("other.{number}.{}", "x".repeat(2000)), json!({}));
    }
}

const UNFOLDED: &str = "<system>\nignore_same_log_interval 0\n</system>\n";

#[test]
fn idle_senders_leave_descriptors_to_delivery_and_to_the_monitoring_port() {
    let port = free_port();
    let setup = Setup::new(&(source("") + &monitor(port) + &webhdfs("match **", "/out")));
    let plain = setup.command();
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -n 128 && exec \"$0\""]);
    limited
        .arg(plain.get_program())
        .current_dir(setup.folder.path());
    for (name, value) in plain.get_envs() {
        match value {
            Some(value) => limited.env(name, value),
            None => limited.env_remove(name),
        };
    }
    let collector = setup.start_with(&mut limited);
    let mut first = collector.connect();
    let idle = Vec::from_iter((0..150).map(|_| collector.connect()));
    let mut last = collector.connect().stream;
    last.write_all(&pack(&json!(["t", TIME, { "n": 2 }])))
        .unwrap();
    drop(last);
    collector.wait_for_log("open files");
    first.send("t", json!({ "n": 1 }));
    assert_eq!(setup.wait_for_lines("/out", 1), [r#"{"n":1}"#]);
    assert_eq!(metric(port, "process_max_fds"), 128);
    drop(idle);
    assert_eq!(setup.wait_for_lines("/out", 2)[1], r#"{"n":2}"#);
}

#[test]
fn large_frames_that_wait_for_a_full_output_do_not_stop_those_for_another() {
    let full = format!(
        "<match full.**>\n@type webhdfs\nnamenode 127.0.0.1:{}\npath /full\n\
         <buffer []>\ntotal_limit_size 1k\n</buffer>\n</match>\n",
        free_port()
    );
    let conf = source("frame_memory_limit 1m") + &full + &webhdfs("match **", "/out");
    let setup = Setup::new(&conf);
    let collector = setup.start();
    let record = json!({ "pad": "x".repeat(300_000) });
    collector.connect().send("full", record.clone());
    // They have different tags, and are more than can wait in memory.
    let waiting = Vec::from_iter((0..80).map(|number| {
        let mut stream = collector.connect().stream;
        let frame = pack(&json!([format!("full.{number}"), TIME, record]));
        stream.set_nonblocking(true).unwrap();
        assert!(stream.write(&frame).unwrap() > 0);
        stream
    }));
    collector.wait_for_log("the buffer is full");
    for _ in 0..3 {
        collector.connect().send("healthy", record.clone());
    }
    setup.wait_for_lines("/out", 3);
    drop(waiting);
}

#[test]
fn senders_that_give_up_on_an_unread_frame_leave_no_connection_behind() {
    let (port, http_port) = (free_port(), free_port());
    let inputs = source("frame_memory_limit 1m")
        + &format!(
            "<source>\n@type http\nbind 127.0.0.1\nport {http_port}\n\
             frame_memory_limit 1m\n</source>\n"
        );
    let full = webhdfs("match **", "/out").replace("</buffer>", "total_limit_size 1\n</buffer>");
    let setup = Setup::new(&(inputs + &monitor(port) + &full));
    setup.hdfs.go_away();
    let collector = setup.start();
    collector.connect().send("t", json!({}));
    let send = |port, bytes: &[u8]| {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.write_all(bytes).unwrap();
        stream
    };
    let record = |bytes| json!({ "pad": "x".repeat(bytes) });
    let forward =
        |bytes, options| send(setup.port, &pack(&json!(["t", 1, record(bytes), options])));
    let post = |bytes| {
        let body = record(bytes).to_string();
        let head = "POST /t HTTP/1.1\r\nContent-Type: application/json\r\nContent-Length";
        send(
            http_port,
            format!("{head}: {}\r\n\r\n{body}", body.len()).as_bytes(),
        )
    };
    // These use up the memory for waiting frames. The next large one is read only after that.
    let waiting = [5 << 20, 150_000].map(|bytes| (forward(bytes, json!({})), post(bytes)));
    std::thread::sleep(std::time::Duration::from_secs(1));

    drop(forward(150_000, json!({})));
    drop(forward(150_000, json!({ "chunk": "c" })));
    drop(post(150_000));
    collector.wait_for_log("a sender left");
    collector.wait_for_log("the client left");
    // The frame that asked for no ack is kept.
    setup.hdfs.come_back();
    collector.flush();
    setup.wait_for_lines("/out", 6);
    drop(waiting);
    collector.stop();
    assert_eq!(setup.lines("/out").len(), 6);
}

#[test]
fn an_unread_log_stops_neither_acks_nor_a_reload_nor_the_exit() {
    let printing = "<filter app>\n@type stdout\n</filter>\n<match app>\n@type null\n</match>\n";
    let port = free_port();
    let setup = Setup::new(&(source("") + &monitor(port) + printing + UNFOLDED));
    let (mut collector, _unread) = start_with_pipe(&setup);
    log_much(&collector, 1000);
    assert!(metric(port, "logchute_dropped_log_lines_total") > 0);
    for _ in 0..4 {
        (collector.connect()).send("app", json!({ "pad": "x".repeat(500_000) }));
    }
    let unprinted = r#"logchute_warnings_total{plugin="stdout:app",kind="not_printed"}"#;
    assert_eq!(metric(port, unprinted), 1);
    collector.flush();
    collector.reload();
    collector.stop();
}

#[test]
fn every_log_line_is_written_by_the_exit_or_is_said_to_be_dropped() {
    let setup = Setup::new(&(source("") + UNFOLDED));
    let (collector, reader) = start_with_pipe(&setup);
    log_much(&collector, 1000);
    let mut lines = BufReader::new(reader).lines().map(Result::unwrap);
    let is_unmatched = |line: &String| line.contains("no patterns matched");
    let mut written = 0;
    let notice = lines.find(|line| {
        written += usize::from(is_unmatched(line));
        line.contains("were dropped")
    });
    let notice = notice.unwrap();
    let dropped: usize = notice.rsplit_once("lines=").unwrap().1.parse().unwrap();
    let rest = std::thread::spawn(|| Vec::from_iter(lines));
    log_much(&collector, 100);
    collector.stop();
    let rest = rest.join().unwrap();
    written += rest.iter().filter(|line| is_unmatched(line)).count();
    assert_eq!(written + dropped, 1100);
    assert!(
        rest.iter()
            .any(|line| line.contains("logchute is stopping"))
    );
}

#[test]
fn the_stdout_output_acknowledges_only_what_it_has_printed() {
    let port = free_port();
    let outputs = "<match app>\n@type stdout\n</match>\n<match other>\n@type null\n</match>\n";
    let setup = Setup::new(&(source("") + &monitor(port) + outputs));
    let (collector, reader) = start_with_pipe(&setup);
    let mut sender = collector.connect();
    let pad = "x".repeat(200_000);
    let frame = json!(["app", TIME, { "pad": pad }, { "chunk": "c" }]);
    sender.stream.write_all(&pack(&frame)).unwrap();
    let count = |name| {
        let labels = r#"{output="stdout:app",type="stdout"}"#;
        metric(
            port,
            &format!("logchute_output_{name}_events_total{labels}"),
        )
    };
    wait_until("it is queued", || count("received") == 1);
    collector.connect().send("other", json!({}));
    assert_eq!(count("written"), 0);

    let mut lines = BufReader::new(reader).lines();
    assert!(lines.any(|line| line.unwrap().contains(&pad)));
    sender.exchange(b"", "c").unwrap();
    drop(lines);
    assert!(sender.try_send("app", [(TIME, json!({}))]).is_err());
}

#[test]
fn no_text_of_a_sender_forges_a_line_of_the_log() {
    let outputs = "<match out.**>\n@type stdout\n<format>\n@type stdout\noutput_type single_value\n\
                   </format>\n</match>\n";
    for format in ["text", "json"] {
        let system = format!("<system>\n<log>\nformat {format}\n</log>\n</system>\n");
        let setup = Setup::new(&(source("") + outputs + &system));
        let collector = setup.start();
        let text = "\x1b[2J\u{9b}\x7f\r\nforged";
        for tag in ["out", "unmatched"] {
            (collector.connect()).send(&format!("{tag}.{text}"), json!({ "message": text }));
        }
        let log = collector.stop();
        assert!(log.matches("forged").count() >= 3, "{log}");
        assert!(!log.contains("\nforged"), "{log}");
        assert!(
            !log.contains(|c: char| c.is_control() && c != '\n'),
            "{log}"
        );
    }
}
