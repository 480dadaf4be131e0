use std::collections::HashMap;
use std::io::Write;

use clap::Parser;
use logchute_core::api::{Position, StreamId};
use logchute_event::{Cursor, Time, Value, json};

use super::files::{Files, Message};
use super::reader;
use super::resume::{self, Found};

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    files: Files,
}

/// Each event's time and JSON, and each warning or error.
fn read(options: &[&str], bytes: impl AsRef<[u8]>) -> (Vec<(Time, String)>, String) {
    let files = Command::parse_from([&["send"], options].concat()).files;
    let (mut entries, mut said) = (Vec::new(), String::new());
    let mut collect = |message| {
        match message {
            Message::Batch(batch) => entries.extend(batch.entries),
            Message::Warning(text) | Message::End(Err(text)) => said += &(text + "\n"),
            _ => {}
        }
        true
    };
    let file = std::io::Cursor::new(bytes.as_ref().to_vec());
    let end = (files.parser.configure(files.time_key.as_deref()))
        .and_then(|it| reader::read("f", file, (&files, it.as_deref()), None, &mut collect));
    collect(Message::End(end));
    (decode(&entries), said)
}

fn decode(entries: &[u8]) -> Vec<(Time, String)> {
    let (mut cursor, mut events) = (Cursor::new(entries), Vec::new());
    while cursor.token().is_some() {
        let (time, mut text) = (cursor.value().and_then(Time::from_value), Vec::new());
        json::write(cursor.raw().unwrap(), json::Style::Oj, &mut text);
        events.push((time.unwrap(), String::from_utf8_lossy(&text).into_owned()));
    }
    events
}

fn records(options: &[&str], bytes: impl AsRef<[u8]>) -> (String, String) {
    let (events, said) = read(options, bytes);
    (events.into_iter().map(|(_, json)| json).collect(), said)
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn the_same_events_come_from_a_file_however_it_was_saved() {
    let (first, second) = (r#"{"a":"é]"}"#, r#"{"b":[2]}"#);
    let lines = format!("{first}\n{second}\n");
    let marked = format!("\u{feff}{}", lines.replace('\n', "\r\n"));
    let mut bzip2 = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    bzip2.write_all(lines.as_bytes()).unwrap();
    let saved: [Vec<u8>; _] = [
        [gzip(first), gzip("\n"), gzip(second)].concat(),
        zstd::encode_all(lines.as_bytes(), 1).unwrap(),
        bzip2.finish().unwrap(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        lines.replace('\n', "\r").into(),
        format!("\n \t\n{lines}\u{1a}").into(),
        format!("[{first},{second}]").into(),
        format!("\u{feff}[\r\n  {first},\r\n  {second}\r\n]\r\n").into(),
        format!("{first}\n[{second}]\n").into(),
        lines.replace('{', "{\n  ").into(),
        lines.replace(':', ":\n").into(),
        b"\x81\xa1a\xa3\xc3\xa9]\n\x81\xa1b\x91\x02".into(),
    ];
    for (index, bytes) in saved.iter().enumerate() {
        let expected = (format!("{first}{second}"), String::new());
        assert_eq!(records(&[], bytes), expected, "form {index}");
    }
}

#[test]
fn an_array_may_be_longer_than_a_read() {
    let element = format!(r#"{{"a":"{}"}}"#, "x".repeat(1000));
    let array = format!("[{}]", vec![element.as_str(); 2500].join(","));
    assert!(records(&[], array) == (element.repeat(2500), String::new()));
}

#[test]
fn a_dump_gives_its_records_with_their_times() {
    let expected = vec![(Time::from_seconds(60), r#"{"n":1}"#.to_owned()); 2];
    let entries = b"\x92\xd7\0\0\0\0\x3c\0\0\0\0\x81\xa1n\x01".repeat(2);
    assert_eq!(read(&[], entries), (expected.clone(), String::new()));
    let (events, said) = read(&[], "1970-01-01T01:01:00+01:00\tapp\t{\"n\":1}\n".repeat(2));
    assert_eq!(events, expected);
    assert!(
        said.contains("f, 2 times in all: it is a time, a tag"),
        "{said}"
    );
}

#[test]
fn a_plain_line_that_begins_with_a_bracket_stays_plain() {
    let expected = r#"{"message":"[1] a"}{"message":"[2]"}"#;
    assert_eq!(records(&[], "[1] a\n[2]"), (expected.into(), String::new()));
    assert_eq!(
        records(&[], "one stray\0NUL").0,
        r#"{"message":"one stray\u0000NUL"}"#
    );
    let plain = records(&["--format", "plain"], "[{\"a\":\0");
    assert_eq!(plain.0, r#"{"message":"[{\"a\":\u0000"}"#);
}

#[test]
fn what_cannot_be_read_as_it_is_meant_is_named() {
    let cut_gzip = gzip("a\n");
    for (bytes, events, cause) in [
        (&b"\xfd7zXZ\0\0\x04"[..], 0, "f: it is not text"),
        (b"a\0b\0\n\0", 0, "f: it is not text"),
        (&cut_gzip[..cut_gzip.len() - 4], 0, "f: unexpected end"),
        (
            b"[{\"a\":1},\n7]",
            1,
            "f, line 2: the file begins as a JSON",
        ),
        (b"[{\"a\":1},", 1, "ends inside its JSON array"),
        (
            b"\x92\x01\x80\x92\x01",
            1,
            "f, record 2: the file ends inside",
        ),
        (b"a\n{\"a\":1},\n", 2, "f, line 2: it begins like JSON"),
        (b"first\n\0{\"a\":1}\n", 2, "f, line 2: it begins like JSON"),
        (b"caf\xe9\n", 1, "f, line 1: it is not UTF-8"),
    ] {
        let (sent, said) = read(&[], bytes);
        assert!(
            sent.len() == events && said.contains(cause),
            "{cause}: {said}"
        );
    }
}

#[test]
fn a_unix_time_is_read_in_the_one_unit_that_gives_a_date_of_our_time() {
    let time = |text| {
        let (events, said) = read(&["--time-key", "t"], format!(r#"{{"t":{text}}}"#));
        (events.first().map(|(time, _)| time.ticks::<1000>()), said)
    };
    for (text, warning) in [
        ("1793700000.123", ""),
        ("\"1793700000.123\"", ""),
        ("1793700000123", "milliseconds"),
        ("\"1793700000123\"", "milliseconds"),
        ("1793700000123456", "microseconds"),
        ("1793700000123456789", "nanoseconds"),
    ] {
        let (millis, said) = time(text);
        assert_eq!(millis, Some(1_793_700_000_123), "{text}");
        assert!(said.contains(warning) && said.is_empty() == warning.is_empty());
    }
    assert!(time("20240517").1.contains("before 1999"));
    for date in ["202405170941", "20240517094107", "\"2024-05-17 09:41:07\""] {
        assert_eq!(time(date).0, None, "{date}");
    }
    assert_eq!(super::time::read(Value::Str(b"inf")), None);
}

#[test]
fn a_line_that_does_not_parse_is_sent_plain_with_the_time_of_its_neighbour() {
    let options = [
        "--parser=regexp",
        r##"--expression=^(?<time>\S+ \S+) "#{(?<user>\w+)}"$"##,
        "--time-format=%d.%m.%Y %H:%M",
        "--timezone",
        "-01:00",
    ];
    let text = "cut\n01.01.1999 00:00 \"#{a}\"\n01.01.1999 00:01 \"#{b}\"\nsoon now \"#{c}\"\n";
    let (events, said) = read(&options, text);
    let expected = [
        (0, r#"{"message":"cut"}"#),
        (0, r#"{"user":"a"}"#),
        (60, r#"{"user":"b"}"#),
        (60, r##"{"message":"soon now \"#{c}\""}"##),
    ];
    let at =
        |(seconds, json): (i64, &str)| (Time::from_seconds(915_152_400 + seconds), json.into());
    assert_eq!(events, expected.map(at), "{said}");
    assert!(said.contains("f, line 1: it does not parse") && said.contains("2 times in all"));
}

#[test]
fn a_parser_that_does_not_fit_is_named() {
    for (options, events, cause) in [
        (
            &["--parser=apache2"][..],
            0,
            "f: none of its first lines parses",
        ),
        (&["--parser=ngnix"], 0, "did you mean `nginx`"),
        (&["--parser=regexp"], 0, "needs the parameter `expression`"),
        (&["--parser=json", "--timezone=Mars"], 0, "Mars"),
        (
            &["--parser=csv", "--parser-option=keys=a,b"],
            1,
            "line 1: it names the columns",
        ),
        (
            &["--parser=csv", "--parser-option=keys=b,a"],
            0,
            "in another order",
        ),
        (&["--parser=none"], 2, "line 1: the parser finds no time"),
    ] {
        let (sent, said) = read(options, "a,b\n1,2\n");
        assert!(
            sent.len() == events && said.contains(cause),
            "{cause}: {said}"
        );
    }
}

/// A collector that is resumed against.
#[derive(Default)]
struct Collector {
    positions: HashMap<StreamId, Position>,
    records: String,
    queries: usize,
}

impl Collector {
    fn resume(&mut self, bytes: impl AsRef<[u8]>) {
        let files = Command::parse_from(["send", "--resume"]).files;
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes.as_ref()).unwrap();
        let found = resume::find("t", &file, &files, |stream| {
            self.queries += 1;
            Ok(self.positions.get(&stream).copied())
        });
        let Found::Stream(resume) = found.unwrap() else {
            return;
        };
        let mut store = |message| {
            if let Message::Batch(batch) = message {
                let position = batch.position.unwrap();
                let last = self.positions.insert(position.stream, position);
                assert_eq!(last == Some(position), batch.is_repeat);
                if !batch.is_repeat {
                    assert_eq!(last.map_or(0, |last| last.end), position.start);
                    let events = decode(&batch.entries).into_iter();
                    self.records.extend(events.map(|(_, json)| json));
                }
            }
            true
        };
        // A file that is cut inside a value gives an error after its whole ones.
        let _ = reader::read("f", file, (&files, None), Some(resume), &mut store);
    }
}

#[test]
fn a_file_of_any_form_is_stored_once_however_it_grows() {
    let (one, two, three) = (r#"{"n":1}"#, r#"{"n":2}"#, r#"{"n":3}"#);
    let forms: [[Vec<u8>; 3]; _] = [
        [
            one.into(),
            format!("\r\n\n{two}\r").into(),
            format!("\n{three}\n").into(),
        ],
        [
            format!("[\n{one}").into(),
            format!(",\n{two},{{").into(),
            b"\"n\":3}]".into(),
        ],
        [
            b"\x81\xa1n\x01".into(),
            b"\n\x81\xa1n\x02\x81".into(),
            b"\xa1n\x03".into(),
        ],
    ];
    for (index, parts) in forms.iter().enumerate() {
        let mut collector = Collector::default();
        for count in [1, 1, 2, 2, 3, 3] {
            collector.resume(parts[..count].concat());
            assert_eq!(
                collector.records,
                [one, two, three][..count].concat(),
                "form {index}"
            );
        }
    }
}

#[test]
fn files_that_share_a_header_cost_a_few_queries_each() {
    let mut collector = Collector::default();
    for _ in 0..2 {
        (0..100).for_each(|n| collector.resume(format!("name\nunit\n{n}\n")));
        assert_eq!(collector.records.matches("message").count(), 300);
    }
    assert!(collector.queries <= 2 * 100 * 3, "{}", collector.queries);
}

#[test]
fn every_release_gives_a_file_the_same_position() {
    let mut collector = Collector::default();
    collector.resume("one\ntwo\n");
    let position = Position {
        stream: 0xa9ea_6236_bea6_b810_7539_d566_5475_40f1,
        start: 0,
        end: 8,
        check: 0x6e62_8429_ca24_c01d,
    };
    assert_eq!(
        Vec::from_iter(collector.positions.into_values()),
        [position]
    );
}
