use std::io::Write;

use clap::Parser;
use logchute_event::{Cursor, Time, Value, json};

use super::files::{Files, Message};
use super::reader;

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    files: Files,
}

/// Each event's time and JSON, and each warning or error.
fn read(options: &[&str], bytes: impl AsRef<[u8]>) -> (Vec<(Time, String)>, String) {
    let files = Command::parse_from([&["send"], options].concat()).files;
    let (mut entries, mut said) = (Vec::new(), String::new());
    let mut collect = |message| match message {
        Message::Batch(batch) => entries.extend(batch.entries),
        Message::Warning(text) | Message::Error(text) => said += &(text + "\n"),
    };
    let file = std::io::Cursor::new(bytes.as_ref().to_vec());
    if let Err(error) = reader::read("f", file, &files, &mut collect) {
        collect(Message::Error(error));
    }
    let (mut cursor, mut events) = (Cursor::new(&entries), Vec::new());
    while cursor.token().is_some() {
        let (time, mut text) = (cursor.value().and_then(Time::from_value), Vec::new());
        json::write(cursor.raw().unwrap(), json::Style::Oj, &mut text);
        events.push((time.unwrap(), String::from_utf8_lossy(&text).into_owned()));
    }
    (events, said)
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
