//! Personal data goes in by every input, in good and in bad events, and is then looked for.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpStream, UdpSocket};
use std::path::Path;

use logchute_simhdfs::Rule;
use serde_json::json;

use super::{DETECT, label, run};
use crate::support::{Collector, PATIENCE, Setup, free_port, pack, source, wait_until};

const KEY: &str = "the-key-of-the-hash";
/// No detector knows this one. Only a rule for the field `user` does.
const USER: &str = "zebedee";
const EMAIL: &str = "quentin@planted.example";
const TEXT: &str = "quentin@planted.example 4111111111111111 5500-0000-0000-0004 203.0.113.77 \
                    2001:db8::77 Bearer t0kenplanted /a?api_key=s3cretplanted";
const PLANTED: [&str; 9] = [
    KEY,
    USER,
    "quentin",
    "4111111111111111",
    "5500-0000",
    "203.0.113.77",
    "db8::77",
    "t0kenplanted",
    "s3cretplanted",
];

/// A parser that quotes a value for each of its faults.
const PARSE: &str =
    "<parse>\n@type json\ntime_key at\ntime_format %Y-%m-%d\ntypes n:integer\n</parse>";

struct Ports {
    messages: u16,
    syslog: u16,
    http: u16,
    monitor: u16,
}

fn conf(ports: &Ports, error_label: &str) -> String {
    let input = |kind: &str, port: u16, lines: &str| {
        format!("<source>\n@type {kind}\nbind 127.0.0.1\nport {port}\n{lines}\n</source>\n")
    };
    let parsed = format!("tag app.lines\n{PARSE}");
    let inputs = [
        source(""),
        input("tcp", ports.messages, &parsed),
        input("udp", ports.messages, &parsed),
        input("syslog", ports.syslog, "tag app.syslog"),
        input("http", ports.http, PARSE),
        input("monitor_agent", ports.monitor, ""),
        format!("<source>\n@type tail\npath app.log\nread_from_head true\n{parsed}\n</source>\n"),
    ];
    let rules = format!(
        "<filter raw.**>\n@type parser\nkey_name log\n{PARSE}\n</filter>
         <filter raw.text>\n@type mask\n<rule>\n{DETECT}\n</rule>\n</filter>
         <filter app.** raw.fields>\n@type mask\nhash_key_env MASK_KEY
           <rule>\nname text\n{DETECT}\n</rule>\n<rule>\nkeys user\naction hash\n</rule>
         </filter>
         <match **>\n@type webhdfs\nnamenode $NAMENODE\npath /${{tag}}/log
           <buffer tag>\nflush_mode immediate\nretry_max_times 1\nretry_wait 0.05\n</buffer>
         </match>\n"
    );
    inputs.concat() + &rules + error_label
}

fn request(port: u16, head: &str, body: &str) -> String {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let length = body.len();
    let request = format!("{head} HTTP/1.0\r\nContent-Length: {length}\r\n\r\n{body}");
    stream.write_all(request.as_bytes()).unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

/// Lines that cannot be parsed, have a bad time, have a bad number, and are good.
fn lines() -> [String; 4] {
    let both = format!("{USER} {TEXT}");
    [
        both.clone(),
        json!({ "at": both }).to_string(),
        json!({ "n": both, "user": USER }).to_string(),
        json!({ "user": USER, "a": [{ EMAIL: TEXT }], "card": 4111111111111111_u64 }).to_string(),
    ]
}

/// Sends by every input, and gives the replies.
fn plant(setup: &Setup, collector: &Collector, ports: &Ports) -> String {
    let (mut sender, mut replies) = (collector.connect(), String::new());
    let datagrams = UdpSocket::bind("127.0.0.1:0").unwrap();
    let send_to = |port, text: &str| datagrams.send_to(text.as_bytes(), ("127.0.0.1", port));
    let mut stream = TcpStream::connect(("127.0.0.1", ports.messages)).unwrap();
    for line in lines() {
        sender.send("raw.fields", json!({ "log": line }));
        writeln!(stream, "{line}").unwrap();
        send_to(ports.messages, &line).unwrap();
        replies += &request(ports.http, &format!("POST /app.x+{EMAIL}"), &line);
    }
    write!(stream, "{USER} {TEXT}").unwrap();
    send_to(ports.syslog, &format!("{USER} {TEXT}")).unwrap();
    send_to(
        ports.syslog,
        &format!("<13>May 17 09:41:07 host app: {TEXT}"),
    )
    .unwrap();
    fs::write(setup.path("next.log"), lines().join("\n") + "\n").unwrap();
    fs::rename(setup.path("next.log"), setup.path("app.log")).unwrap();

    sender.send("raw.text", json!({ "log": TEXT }));
    sender.send(
        "raw.text",
        json!({ "log": json!({ "at": TEXT }).to_string() }),
    );
    sender.send("app.denied", json!({ "user": USER, "text": TEXT }));
    sender.send("app.203.0.113.77", json!({}));
    let no_event = json!([format!("app {EMAIL}"), [[1, TEXT]], { "chunk": "a" }]);
    sender.exchange(&pack(&no_event), "a").unwrap();
    // A record whose key is an array cannot be masked, and is acknowledged all the same.
    let record = [b"\x81", &pack(&json!([TEXT]))[..], b"\x01"].concat();
    let options = pack(&json!({ "chunk": "b" }));
    let frame = [b"\x94\xa3app\x01", &record[..], &options].concat();
    sender.exchange(&frame, "b").unwrap();
    sender.stream.write_all(TEXT.as_bytes()).unwrap();
    replies
}

fn files_below(folder: &Path) -> String {
    let read = |entry: std::io::Result<fs::DirEntry>| {
        let path = entry.unwrap().path();
        let bytes = fs::read(&path).unwrap_or_default();
        let inner = path.is_dir().then(|| files_below(&path));
        format!(
            "{path:?}{}",
            inner.unwrap_or(String::from_utf8_lossy(&bytes).into())
        )
    };
    fs::read_dir(folder).unwrap().map(read).collect()
}

#[track_caller]
fn assert_clean(place: &str, text: &str, proof: &str) {
    for planted in PLANTED {
        assert!(!text.contains(planted), "{planted} is in {place}:\n{text}");
    }
    assert!(text.contains(proof), "{place} lacks {proof}:\n{text}");
}

#[test]
fn nothing_planted_is_in_hdfs_the_buffer_the_dead_letters_or_the_log() {
    for error_label in [String::new(), label("@ERROR", "", "/error")] {
        let ports = Ports {
            messages: free_port(),
            syslog: free_port(),
            http: free_port(),
            monitor: free_port(),
        };
        let setup = Setup::new(&conf(&ports, &error_label));
        setup.hdfs.restrict("/app.denied", Some(Rule::Denied));
        let start = || setup.start_with(setup.command().arg("-vv").env("MASK_KEY", KEY));
        let get = |route: &str| request(ports.monitor, &format!("GET {route}"), "");

        let mut collector = start();
        let replies = plant(&setup, &collector, &ports);
        assert_clean("the replies", &replies, "400 Bad Request");
        // Two good lines each from tcp, udp and tail.
        setup.wait_for_lines("/app.lines/log", 6);
        setup.wait_for_lines("/app.syslog.user.notice/log", 1);
        for said in [
            "unmatched_line",
            "unparsed_message",
            "unfinished_message",
            "bad_conversion",
            "unmaskable",
            "withheld_event",
            "skipped an entry",
            "closing a forward connection",
            "the events are set aside",
        ] {
            collector.wait_for_log(said);
        }
        collector.reload();
        let pages = ["/metrics", "/api/plugins.json", "/api/config.json"].map(get);
        assert_clean("the monitoring pages", &pages.concat(), "rule=\"text\"");
        assert!(!pages[0].contains("rule=\"text\"} 0"), "{}", pages[0]);

        // The cluster fails, and the collector is killed with events in its buffer.
        setup.hdfs.set_safe_mode(true);
        (collector.connect()).send("app.late", json!({ "user": USER, "text": TEXT }));
        let mut log = collector.log();
        drop(collector);
        let (_, buffer) = run(&setup, &["buffer", "export", "state"]);
        assert_clean("the unpacked buffer", &buffer, "app.late");
        let (_, dead_letters) = run(&setup, &["buffer", "export", "state", "--aside"]);
        assert_clean("the dead letters", &dead_letters, "Bearer [bearer]");
        assert_clean("the state", &files_below(&setup.path("state")), "journal");

        setup.hdfs.set_safe_mode(false);
        let collector = start();
        collector
            .connect()
            .send("app.last", json!({ "text": TEXT }));
        let has_errors = || error_label.is_empty() || setup.lines("/error").len() >= 4;
        wait_until("the errors are written", has_errors);
        setup.wait_for_lines("/app.last/log", 1);
        log += &collector.stop();
        assert_clean("the log", &log, "an error event");
        let paths = setup.hdfs.paths().into_iter();
        let hdfs = String::from_iter(paths.map(|it| setup.lines(&it).concat() + &it));
        assert_clean("HDFS", &hdfs, "[email] [card] [card] [ip] [ip]");
    }
}

#[test]
fn the_reply_to_a_routing_loop_does_not_quote_a_tag_made_from_a_field() {
    let port = free_port();
    let setup = Setup::new(&format!(
        "<source>\n@type http\nbind 127.0.0.1\nport {port}\n{PARSE}\n</source>
         <filter done>\n@type mask\n<rule>\n{DETECT}\n</rule>\n</filter>
         <match **>\n@type record_reformer\ntag app.${{to}}\n</match>\n{}",
        source("")
    ));
    let _collector = setup.start();
    let reply = request(port, "POST /app", &json!({ "to": EMAIL }).to_string());
    assert_clean("the reply", &reply, "in a loop");
}

#[test]
fn the_status_shows_no_tag_as_its_sender_gave_it() {
    let (http, monitor) = (free_port(), free_port());
    let setup = Setup::new(&format!(
        "<source>\n@type http\nbind 127.0.0.1\nport {http}\n</source>
         <source>\n@type monitor_agent\nbind 127.0.0.1\nport {monitor}\n</source>
         <filter **>\n@type mask\n<rule>\n{DETECT}\n</rule>\n</filter>
         <match **>\n@type null\n</match>\n{}",
        source("")
    ));
    let _collector = setup.start();
    request(http, &format!("POST /{EMAIL}?json={{}}"), "");
    let status = request(monitor, "GET /status.json", "");
    assert_clean("the status", &status, r#""address":"127.0.0.1""#);
}
