use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;

use logchute_core::api::Input;
use logchute_core::{Context, testing};
use logchute_net::listener::Listener;
use logchute_net::testing::{self as net, REFUSED_TAG, Recorder, UNSYNCED_TAG, until};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;

const JSON: &str = "<parse>\n@type json\n</parse>";

fn section(lines: &str) -> (Section, Context) {
    testing::section(&format!(
        "<source>\nbind 127.0.0.1\nport 0\ntag t\n{lines}\n</source>"
    ))
}

struct Running {
    input: Arc<dyn Input>,
    address: SocketAddr,
    recorder: Recorder,
    context: Context,
}

impl Running {
    async fn start(kind: &str, lines: &str) -> Self {
        let (section, context) = section(lines);
        let refused = |_| panic!("{}", testing::report(&section));
        macro_rules! streams {
            ($service:expr) => {{
                let source = net::Source::serve(Listener::new($service)).await;
                (source.input, source.address, source.recorder)
            }};
        }
        macro_rules! datagrams {
            ($input:expr) => {{
                let (input, recorder) = ($input, Recorder::new());
                input.start(Arc::new(recorder.clone())).await.unwrap();
                let address = input.local_address().unwrap();
                (Arc::new(input) as Arc<dyn Input>, address, recorder)
            }};
        }
        let (input, address, recorder) = match kind {
            "tcp" => streams!(tcp::configure(&section, &context).map_err(refused).unwrap()),
            "udp" => datagrams!(udp::configure(&section, &context).map_err(refused).unwrap()),
            _ => match syslog::configure(&section, &context)
                .map_err(refused)
                .unwrap()
            {
                syslog::Source::Streams(service) => streams!(*service),
                syslog::Source::Datagrams(input) => datagrams!(input),
            },
        };
        assert_eq!(testing::report(&section).trim(), "");
        Self {
            input,
            address,
            recorder,
            context,
        }
    }

    async fn connect(&self, bytes: &[u8]) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).await.unwrap();
        stream.write_all(bytes).await.unwrap();
        stream
    }

    fn send(&self, datagrams: &[&[u8]]) {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        for datagram in datagrams {
            socket.send_to(datagram, self.address).unwrap();
        }
    }

    /// Stops at once, which must store all that was sent.
    async fn finish(&self, lines: &[&str], warnings: &str) {
        self.input.stop().await;
        let found = self.recorder.lines();
        assert_eq!(
            Vec::from_iter(found.iter().map(|it| it.replace('"', ""))),
            lines
        );
        assert_eq!(testing::warnings(&self.context), warnings);
    }
}

#[tokio::test]
async fn bad_long_and_unfinished_messages_are_counted_and_cost_only_themselves() {
    let source = Running::start("tcp", &format!("message_length_limit 20\n{JSON}")).await;
    let long = "x".repeat(200_000);
    let text = format!("\u{feff}{{\"n\":1}}\nbad\n{long}\n{{\"n\":2}}\r\n{{\"n\":3}}");
    drop(source.connect(text.as_bytes()).await);
    until("the end", || source.recorder.events().len() == 3).await;
    let warnings = "unparsed_message 1, message_too_long 1, unfinished_message 1";
    (source.finish(&["t {n:1}", "t {n:2}", "t {n:3}"], warnings)).await;
    let counters = source.input.counters();
    assert_eq!(counters.events.get(), 3);
    assert_eq!(counters.invalid_entries.get(), 2);
}

#[tokio::test]
async fn a_stop_stores_what_open_connections_have_sent() {
    let source = Running::start("tcp", "format none").await;
    let _open = source.connect(b"a\nb").await;
    let lines = ["t {message:a}", "t {message:b}"];
    source.finish(&lines, "unfinished_message 1").await;
}

#[tokio::test]
async fn messagepack_keeps_its_line_feeds_on_both_transports() {
    let lines = ["t {n:10}", "t {n:10}"];
    let source = Running::start("tcp", "format msgpack").await;
    let mut stream = source.connect(b"\x81\xa1n\n\n\x81\xa1n\n\xc1").await;
    assert!(stream.read_u8().await.is_err());
    source.finish(&lines, "bad_framing 1").await;
    let source = Running::start("udp", "format msgpack").await;
    source.send(&[b"\x81\xa1n\n", b"\x81\xa1n\n\n"]);
    source.finish(&lines, "").await;
}

#[tokio::test]
async fn a_refused_event_does_not_take_its_neighbours_with_it() {
    let extract = "source_address_key a\n<extract>\ntag_key k\n</extract>";
    let source = Running::start("tcp", &format!("{extract}\n{JSON}")).await;
    let text = format!(
        "{{\"a\":0,\"k\":5,\"n\":1}}\n{{\"k\":\"{REFUSED_TAG}\"}}\n{{\"k\":\"{UNSYNCED_TAG}\"}}\n{{}}\n"
    );
    drop(source.connect(text.as_bytes()).await);
    let lines = [
        "5 {a:127.0.0.1,n:1}",
        "unsynced {a:127.0.0.1}",
        "t {a:127.0.0.1}",
    ];
    source.finish(&lines, "not_stored 2").await;
    assert_eq!(source.input.counters().events.get(), 2);
}

#[tokio::test]
async fn only_the_clients_of_a_security_section_may_send() {
    let only = |network| format!("{JSON}\n<security>\n<client>\n{network}\n</client>\n</security>");
    let source = Running::start("tcp", &only("network 192.0.2.0/24")).await;
    let _stream = source.connect(b"{}\n").await;
    source.finish(&[], "sender_denied 1").await;
    let source = Running::start("tcp", &only("host 127.0.0.1")).await;
    let _stream = source.connect(b"{}\n").await;
    source.finish(&["t {}"], "").await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_sender_that_leaves_while_the_output_is_full_frees_its_descriptor_and_loses_nothing() {
    let source = Running::start("tcp", JSON).await;
    let counters = source.input.counters();
    source.recorder.has_room.send_replace(false);
    let mut stream = source.connect(b"{\"n\":1}\n").await;
    until("a read", || counters.bytes.get() > 0).await;
    stream.write_all(b"{\"n\":2}\n").await.unwrap();
    drop(stream);
    until("the close", || counters.connections_closed.get() == 1).await;
    source.recorder.has_room.send_replace(true);
    source.finish(&["t {n:1}", "t {n:2}"], "").await;
}

#[tokio::test]
async fn a_stalled_large_message_gives_its_memory_to_the_next() {
    let settings = "format none\nframe_memory_limit 0\nframe_timeout 1s";
    let source = Running::start("tcp", settings).await;
    let mut stalled = source.connect(&[b'x'; 100_000]).await;
    assert!(stalled.read_u8().await.is_err());
    let _next = source
        .connect(&[&[b'y'; 100_000][..], b"\n"].concat())
        .await;
    let lines = ["x", "y"].map(|it| format!("t {{message:{}}}", it.repeat(100_000)));
    (source.finish(&[&lines[0], &lines[1]], "unfinished_message 1")).await;
}

#[tokio::test]
async fn what_a_full_output_leaves_at_a_stop_is_counted() {
    let (tcp, udp) = tokio::join!(Running::start("tcp", JSON), Running::start("udp", JSON));
    for source in [&tcp, &udp] {
        source.recorder.has_room.send_replace(false);
    }
    let _stream = tcp.connect(b"{}\n{}\n").await;
    udp.send(&[b"{}"]);
    until("a read", || udp.input.counters().bytes.get() > 0).await;
    udp.send(&[b"{}", b"{}"]);
    tokio::join!(
        tcp.finish(&[], "not_stored 2"),
        udp.finish(&[], "not_stored 3")
    );
}

#[tokio::test]
async fn a_long_datagram_is_cut_as_in_fluentd_and_counted() {
    let settings = "format none\nmessage_length_limit 9\nbody_size_limit 4";
    let source = Running::start("udp", settings).await;
    source.send(&[b"1234\n", b"123456", b""]);
    let lines = ["t {message:1234}", "t {message:1234}", "t {message:}"];
    source.finish(&lines, "message_cut 1").await;
}

#[tokio::test]
async fn syslog_takes_the_priority_itself_for_a_parser_that_does_not() {
    let settings = "facility_key f\n<parse>\n@type none\nwith_priority true\n</parse>";
    let source = Running::start("syslog", settings).await;
    source.send(&[b"<14>a\r\n", b"<999>b", b"<14>c\nd", b"<>e"]);
    let lines = [
        "t.user.info {message:a,f:user}",
        "t..debug {message:b,f:null}",
        "t.user.info {message:c,f:user}",
    ];
    (source.finish(&lines, "unparsed_message 1, unread_text 1")).await;
}

#[tokio::test]
async fn syslog_on_a_connection_has_the_old_dialect_and_no_datagram_limit() {
    let settings = "protocol_type tcp\nframe_type octet_count\nmessage_format rfc5424\n\
                    message_length_limit 5\nemit_unmatched_lines";
    let source = Running::start("syslog", settings).await;
    let _stream = source
        .connect(b"21 <14>1 - h a - - - hi\nnoise\n3 bad")
        .await;
    let lines = [
        "t.user.info {host:h,ident:a,pid:-,msgid:-,extradata:-,message:hi}",
        "t.unmatched {unmatched_line:bad}",
    ];
    (source.finish(&lines, "unparsed_message 1, bad_framing 1")).await;
}

#[test]
fn contradictions_are_refused() {
    for (lines, expected) in [
        (
            "protocol_type udp\n<transport tls>\n</transport>",
            "contradicts",
        ),
        ("<transport sctp>\n</transport>", "write udp, tcp or tls"),
        ("send_keepalive_packet", "needs <transport tcp>"),
        ("include_source_host\nsource_address_key a", "does the same"),
        ("source_hostname_key h\nresolve_hostname no", "to be true"),
        ("protocol_type tcp\ndelimiter ''", "must not be empty"),
        ("protocol_type tcp\n<security>\n</security>", "<client>"),
        ("<security>\n</security>", "needs <transport tcp>"),
    ] {
        let (section, context) = section(lines);
        assert!(syslog::configure(&section, &context).is_err(), "{lines}");
        let report = testing::report(&section);
        assert!(report.contains(expected), "{report}");
    }
}
