//! `@type forward` as an output, from one collector to another.

use std::io::Read;
use std::net::{TcpListener, TcpStream};

use logchute_event::value_len;
use serde_json::json;

use crate::support::{PATIENCE, Setup, free_port, poll, source, webhdfs};

fn relay(lines: &str, servers: &[(u16, &str)]) -> Setup {
    let server = |(port, lines): &(u16, &str)| {
        format!("<server>\nhost 127.0.0.1\nport {port}\n{lines}\n</server>\n")
    };
    let servers = String::from_iter(servers.iter().map(server));
    let buffer =
        "<buffer tag>\nflush_mode immediate\nretry_wait 0.05\nretry_max_interval 0.2\n</buffer>";
    Setup::new(&format!(
        "{}<match **>\n@type forward\n{lines}\n{servers}{buffer}\n</match>",
        source("")
    ))
}

fn receiver(lines: &str) -> Setup {
    Setup::new(&(source(lines) + &webhdfs("match **", "/${tag}")))
}

/// Takes a connection and one frame from it, and does not answer.
fn take_frame(listener: &TcpListener) -> (TcpStream, Vec<u8>) {
    let (mut stream, _) = poll(|| listener.accept().ok()).expect("a connection");
    stream.set_nonblocking(false).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut frame = Vec::new();
    while value_len(&frame).is_none() {
        let mut byte = [0];
        stream.read_exact(&mut byte).unwrap();
        frame.extend(byte);
    }
    (stream, frame)
}

#[test]
fn events_arrive_with_their_tags_through_tls_a_handshake_and_compression() {
    let security =
        |name| format!("<security>\nself_hostname {name}\nshared_key sesame\n</security>");
    for options in [
        "compress zstd\nkeepalive true",
        "compress gzip\ntime_as_integer true",
        "require_ack_response false",
    ] {
        let far = receiver(&format!(
            "<transport tls>\ninsecure true\n</transport>\n{}",
            security("far")
        ));
        let near = relay(
            &format!(
                "{options}\ntransport tls\ntls_insecure_mode true\n{}",
                security("near")
            ),
            &[(far.port, "")],
        );
        let (_far, near) = (far.start(), near.start());
        for n in 1..=3 {
            for tag in ["a", "b"] {
                near.connect().send(tag, json!({ "n": n }));
                assert_eq!(
                    far.wait_for_lines(&format!("/{tag}"), n)[n - 1..],
                    [format!(r#"{{"n":{n}}}"#)]
                );
            }
        }
    }
}

#[test]
fn a_repeat_has_the_same_bytes_also_after_a_kill_and_more_events() {
    let listener = TcpListener::bind(("127.0.0.1", free_port())).unwrap();
    listener.set_nonblocking(true).unwrap();
    let near = relay(
        "compress gzip",
        &[(listener.local_addr().unwrap().port(), "")],
    );
    let collector = near.start();
    collector.connect().send("t", json!({ "n": 1 }));
    let (stream, original) = take_frame(&listener);
    collector.connect().send("t", json!({ "n": 2 }));
    drop(stream);
    let (_unanswered, repeat) = take_frame(&listener);
    assert_eq!(repeat, original);
    drop(collector);
    let _collector = near.start();
    assert_eq!(take_frame(&listener).1, original);
}

#[test]
fn batches_that_wait_for_their_acks_hold_back_no_other() {
    let listener = TcpListener::bind(("127.0.0.1", free_port())).unwrap();
    listener.set_nonblocking(true).unwrap();
    let near = relay("", &[(listener.local_addr().unwrap().port(), "")]);
    let collector = near.start();
    // Together they are more than may be in memory for one server.
    let mut unanswered = Vec::new();
    for tag in ["a", "b", "c"] {
        collector
            .connect()
            .send(tag, json!({ "m": "x".repeat(12 << 20) }));
        let (mut stream, _) = poll(|| listener.accept().ok()).expect("a connection");
        stream.set_nonblocking(false).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.read_exact(&mut vec![0; 12 << 20]).unwrap();
        unanswered.push(stream);
    }
}

#[test]
fn the_standby_takes_over_and_hands_back_and_events_wait_while_both_are_away() {
    let (main, standby) = (receiver(""), receiver(""));
    let near = relay(
        "recover_wait 0",
        &[(main.port, ""), (standby.port, "standby")],
    );
    let collector = near.start();
    collector.connect().send("t", json!({ "n": 1 }));
    collector.wait_for_log("cannot connect");
    let _standby = standby.start();
    standby.wait_for_lines("/t", 1);
    let _main = main.start();
    collector.connect().send("t", json!({ "n": 2 }));
    assert_eq!(main.wait_for_lines("/t", 1), [r#"{"n":2}"#]);
    assert_eq!(standby.lines("/t"), [r#"{"n":1}"#]);
}

#[test]
fn a_conf_without_a_usable_server_is_refused() {
    assert!(
        relay("", &[(1, "weight 0")])
            .refusal()
            .contains("add a <server> section")
    );
    assert!(
        relay("<service_discovery>\n</service_discovery>", &[])
            .refusal()
            .contains("not supported")
    );
}
