//! The inputs without an ack, under reloads and overload.

use std::io::{Read, Write};
use std::net::{TcpStream, UdpSocket};

use crate::support::{PATIENCE, Setup, free_port, source, wait_until, webhdfs};

fn input(kind: &str, port: u16, lines: &str) -> String {
    format!("<source>\n@type {kind}\nbind 127.0.0.1\nport {port}\n{lines}\n</source>\n")
}

fn sender(port: u16) -> UdpSocket {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.connect(("127.0.0.1", port)).unwrap();
    socket
}

/// The count of a kind of warning, from the monitoring port.
fn warnings(port: u16, kind: &str) -> usize {
    let (mut stream, mut text) = (
        TcpStream::connect(("127.0.0.1", port)).unwrap(),
        String::new(),
    );
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut text).unwrap();
    let is_it = |line: &&str| line.starts_with("logchute_warnings_total") && line.contains(kind);
    let value = |line: &str| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap();
    text.lines().filter(is_it).map(value).sum()
}

#[test]
fn a_reload_keeps_sockets_and_connections_and_changes_the_settings() {
    let port = free_port();
    let conf = |key: &str| {
        let lines = format!("tag t\nformat none\nmessage_key {key}");
        let inputs = input("tcp", port, &lines) + &input("udp", port, &lines);
        source("") + &inputs + &webhdfs("match **", "/out")
    };
    let setup = Setup::new(&conf("old"));
    let mut collector = setup.start();
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.write_all(b"a\nfirst half, ").unwrap();
    setup.wait_for_lines("/out", 1);
    setup.write_conf(&conf("new"));
    collector.reload();
    stream.write_all(b"second half\n").unwrap();
    setup.wait_for_lines("/out", 2);
    sender(port).send(b"datagram").unwrap();
    let expected = [
        r#"{"old":"a"}"#,
        r#"{"new":"first half, second half"}"#,
        r#"{"new":"datagram"}"#,
    ];
    assert_eq!(setup.wait_for_lines("/out", 3), expected);
    let log = collector.stop();
    assert_eq!(log.matches("listening for datagrams").count(), 1, "{log}");
}

#[cfg(target_os = "linux")]
#[test]
fn every_datagram_is_stored_or_counted_as_dropped_by_the_kernel() {
    use nix::sys::signal::Signal;

    const SENT: usize = 2000;
    let (port, monitor) = (free_port(), free_port());
    let udp = "tag t\nformat none\n<transport udp>\nreceive_buffer_size 16k\n</transport>";
    let inputs = input("udp", port, udp) + &input("monitor_agent", monitor, "");
    let setup = Setup::new(&(source("") + &inputs + &webhdfs("match **", "/out")));
    let (collector, sender) = (setup.start(), sender(port));
    collector.signal(Signal::SIGSTOP);
    for _ in 0..SENT {
        sender.send(b"x").unwrap();
    }
    collector.signal(Signal::SIGCONT);
    collector.wait_for_log("the kernel has dropped datagrams");
    wait_until("all are accounted for", || {
        setup.lines("/out").len() + warnings(monitor, "datagram_dropped") == SENT
    });
}

#[test]
fn datagrams_for_a_full_output_do_not_hold_up_those_for_another() {
    let (port, monitor) = (free_port(), free_port());
    let full = format!(
        "<match t.kern.*>\n@type webhdfs\nnamenode 127.0.0.1:{}\npath /full\n\
         <buffer []>\ntotal_limit_size 1k\n</buffer>\n</match>\n",
        free_port()
    );
    let syslog = input("syslog", port, "tag t\nformat none\nwaiting_limit_size 8k");
    let inputs = source("") + &syslog + &input("monitor_agent", monitor, "");
    let setup = Setup::new(&(inputs + &full + &webhdfs("match **", "/out")));
    let (collector, sender) = (setup.start(), sender(port));
    let message = format!("<0>{}", "x".repeat(1500));
    wait_until("the queue of the full output overflows", || {
        sender.send(message.as_bytes()).unwrap();
        warnings(monitor, "queue_full") > 0
    });
    collector.wait_for_log("the buffer is full");
    sender.send(b"<14>healthy").unwrap();
    let lines = setup.wait_for_lines("/out", 1);
    assert_eq!(lines, [r#"{"message":"healthy"}"#]);
}

#[test]
fn sample_events_are_numbered_without_a_gap_across_a_reload() {
    let sample = "<source>\n@type dummy\ntag t\nrate 15\nsize 2\nauto_increment_key n\n\
                  dummy [{\"a\":0},{\"a\":1}]\n</source>\n";
    let setup = Setup::new(&(source("") + sample + &webhdfs("match **", "/out")));
    let mut collector = setup.start();
    setup.wait_for_lines("/out", 4);
    collector.reload();
    let goal = setup.lines("/out").len() + 10;
    let line = |n| format!(r#"{{"a":{},"n":{n}}}"#, n % 2);
    wait_until("each number has come once", || {
        let lines = setup.lines("/out");
        (0..goal).all(|n| lines.iter().filter(|it| **it == line(n)).count() == 1)
    });
    collector.stop();
    let refusal = Setup::new("<source>\n@type sample\ntag t\nsample [1]\n</source>\n").refusal();
    assert!(refusal.contains("expected a JSON object"), "{refusal}");
}
