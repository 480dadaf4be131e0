//! The fast paths against plain ones, on generated values.

use proptest::collection::vec;
use proptest::prelude::*;

use crate::json::{self, JsonError, Splitter, Style};
use crate::pack::{self, MapWriter};
use crate::*;

/// A value as a tree, which the code under test never builds.
#[derive(Clone, Debug, PartialEq)]
enum Tree {
    Scalar(Value<'static>),
    Text(Vec<u8>),
    Array(Vec<Tree>),
    Map(Vec<(Vec<u8>, Tree)>),
}

impl Tree {
    fn packed(&self) -> Vec<u8> {
        let mut out = Vec::new();
        match self {
            Self::Scalar(value) => pack::value(&mut out, *value),
            Self::Text(text) => pack::str(&mut out, text),
            Self::Array(items) => {
                pack::array(&mut out, items.len());
                out.extend(items.iter().flat_map(Self::packed));
            }
            Self::Map(fields) => {
                let mut map = MapWriter::new(&mut out);
                for (key, value) in fields {
                    map.key(Value::Str(key)).extend(value.packed());
                }
            }
        }
        out
    }

    fn depth(&self) -> usize {
        match self {
            Self::Array(items) => 1 + items.iter().map(Self::depth).max().unwrap_or(0),
            Self::Map(fields) => 1 + fields.iter().map(|(_, v)| v.depth()).max().unwrap_or(0),
            _ => 0,
        }
    }

    /// The JSON by other means. Each byte of a string stands as the character of that number.
    fn json(&self) -> String {
        let string = |text: &[u8]| serde_json::to_string(&latin1(text)).unwrap();
        match self {
            Self::Scalar(Value::Nil) => "null".into(),
            Self::Scalar(value) => latin1(text::as_text(*value, &mut Vec::new())),
            Self::Text(text) => string(text),
            Self::Array(items) => {
                format!(
                    "[{}]",
                    items.iter().map(Self::json).collect::<Vec<_>>().join(",")
                )
            }
            Self::Map(fields) => {
                let mut members: Vec<(String, String)> = Vec::new();
                for (key, value) in fields.iter().map(|(k, v)| (string(k), v.json())) {
                    match members.iter_mut().find(|(known, _)| *known == key) {
                        Some(member) => member.1 = value,
                        None => members.push((key, value)),
                    }
                }
                let members: Vec<_> = members.iter().map(|(k, v)| format!("{k}:{v}")).collect();
                format!("{{{}}}", members.join(","))
            }
        }
    }
}

fn latin1(bytes: &[u8]) -> String {
    bytes.iter().map(|&byte| char::from(byte)).collect()
}

fn trees() -> impl Strategy<Value = Tree> {
    let byte = prop_oneof![20 => b'a'..=b'z', 1 => any::<u8>(), 1 => 0..=b'"', 1 => Just(b'\\')];
    let text = prop_oneof![8 => vec(byte.clone(), 0..40), 1 => vec(byte, 250..300)];
    let scalar = prop_oneof![
        Just(Value::Nil),
        any::<bool>().prop_map(Value::Bool),
        (any::<u64>(), 0..64).prop_map(|(number, shift)| Value::Uint(number >> shift)),
        (any::<i64>(), 0..64).prop_map(|(number, shift)| Value::from(number >> shift)),
        any::<f64>().prop_map(Value::Float),
    ];
    let key = prop_oneof![9 => text.clone(), 1 => vec(b'a'..b'c', 0..2)];
    let leaf = prop_oneof![scalar.prop_map(Tree::Scalar), text.prop_map(Tree::Text)];
    leaf.prop_recursive(4, 60, 8, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..18).prop_map(Tree::Array),
            vec((key.clone(), inner), 0..18).prop_map(Tree::Map),
        ]
    })
}

fn to_json(packed: &[u8], style: Style) -> String {
    let mut out = Vec::new();
    json::write(packed, style, &mut out);
    latin1(&out)
}

fn packed(json: &str) -> Vec<u8> {
    let mut out = Vec::new();
    json::to_msgpack(json.as_bytes(), DEFAULT_MAX_DEPTH, &mut out).unwrap();
    out
}

fn printed(print: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut out = Vec::new();
    print(&mut out);
    String::from_utf8(out).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn json_is_what_a_plain_encoder_writes(tree in trees()) {
        prop_assert_eq!(to_json(&tree.packed(), Style::Generate), tree.json());
    }

    #[test]
    fn a_walk_meets_each_key_once_at_any_level(tree in trees()) {
        let mut canonical = Vec::new();
        pack::canonical(&mut canonical, Value::read(&tree.packed()).unwrap());
        prop_assert_eq!(value_len(&canonical), Some(canonical.len()));
        prop_assert_eq!(to_json(&canonical, Style::Generate), tree.json());
    }

    #[test]
    fn json_reads_back_as_it_was_written(tree in trees()) {
        let text: Vec<u8> = tree.json().chars().map(|c| c as u8).collect();
        let mut read = Vec::new();
        json::to_msgpack(&text, DEFAULT_MAX_DEPTH, &mut read).unwrap();
        prop_assert_eq!(to_json(&read, Style::Generate), tree.json());
    }

    #[test]
    fn the_end_of_a_value_is_found_however_it_is_cut(tree in trees(), read_size in 1..20usize) {
        let value = tree.packed();
        let stream = [&value[..], b"\x91\x91\x91"].concat();
        prop_assert_eq!(value_len_within(&stream, tree.depth()), Ok(value.len()));
        prop_assert_eq!(value_len(&value[..value.len() - 1]), None);
        let mut scanner = Scanner::new(tree.depth(), value.len());
        for _ in 0..2 {
            let end = stream.chunks(read_size).find_map(|read| scanner.feed(read).unwrap());
            prop_assert_eq!(end, Some(value.len()));
        }
        if let Some(too_few) = tree.depth().checked_sub(1) {
            prop_assert_eq!(value_len_within(&stream, too_few), Err(ScanError::TooDeep(too_few)));
        }
    }

    #[test]
    fn damaged_bytes_cause_no_panic_and_no_disagreement(
        tree in trees(),
        damage in vec((any::<prop::sample::Index>(), any::<u8>()), 1..4),
    ) {
        let (mut bytes, mut text) = (tree.packed(), tree.json().into_bytes());
        for (at, byte) in damage {
            *at.get_mut(&mut bytes) = byte;
            *at.get_mut(&mut text) = byte;
        }
        let scanned = Scanner::new(usize::MAX, usize::MAX).feed(&bytes);
        prop_assert_eq!(scanned.unwrap_or(None), value_len(&bytes));
        to_json(&bytes, Style::Oj);
        text::to_s(Value::Map(Record::new(&bytes)), &mut Vec::new());
        let mut read = Vec::new();
        let is_read = json::to_msgpack(&text, 8, &mut read).is_ok();
        prop_assert_eq!(value_len(&read), is_read.then_some(read.len()));
    }
}

#[test]
fn a_declared_length_is_refused_before_its_bytes_come() {
    for header in [
        b"\xdb\x00\x10\x00\x00",
        b"\xdd\x00\x10\x00\x00",
        b"\xdf\xff\xff\xff\xff",
    ] {
        let mut scanner = Scanner::new(8, 1 << 20);
        assert_eq!(scanner.feed(&header[..4]), Ok(None));
        assert_eq!(scanner.feed(&header[4..]), Err(ScanError::TooLong(1 << 20)));
    }
    assert_eq!(
        Scanner::new(8, 8).feed(b"\x91\xc1"),
        Err(ScanError::Invalid)
    );
}

#[test]
fn no_depth_overflows_a_small_stack() {
    let depth = DEFAULT_MAX_DEPTH;
    let in_values = [b"\x81\x01".repeat(depth), vec![0xc0]].concat();
    let in_keys = [vec![0x81; depth], vec![0xc0; depth + 1]].concat();
    let check = move || {
        let expected = r#"{"1":"#.repeat(depth) + "null" + &"}".repeat(depth);
        assert_eq!(to_json(&in_values, Style::Oj), expected);
        assert_eq!(to_json(&packed(&expected), Style::Oj), expected);
        assert!(to_json(&in_keys, Style::Oj).starts_with(r#"{"{{"#));
        let mut again = Vec::new();
        pack::canonical(&mut again, Value::read(&in_values).unwrap());
        assert_eq!(again, in_values);
        let too_deep = json::to_msgpack(&b"[".repeat(100_000), depth, &mut Vec::new());
        assert_eq!(too_deep, Err(JsonError::TooDeep(depth)));
    };
    let thread = std::thread::Builder::new().stack_size(128 * 1024);
    thread.spawn(check).unwrap().join().unwrap();
}

/// Reading each level's contents again would take some 10^10 steps, and so never end.
#[test]
fn a_value_is_not_read_again_at_each_level_above_it() {
    let depth = 100_000;
    for level in [&b"\x81\xa1a"[..], b"\x82\xa1a\0\xa1a"] {
        let bytes = [level.repeat(depth), vec![7]].concat();
        let expected = r#"{"a":"#.repeat(depth) + "7" + &"}".repeat(depth);
        assert!(to_json(&bytes, Style::Oj) == expected);
    }
}

#[test]
fn records_beyond_the_fast_path_come_out_the_same() {
    let field = |n: usize| {
        (
            format!("k{}", n % 2000).into_bytes(),
            Tree::Text(vec![1; n % 50]),
        )
    };
    for len in [600, 2000, 2001, 4000] {
        let tree = Tree::Map((0..len).map(field).collect());
        assert_eq!(to_json(&tree.packed(), Style::Generate), tree.json());
    }
}

#[test]
fn floats_are_written_as_each_of_fluentds_encoders_does() {
    for (number, generate, oj) in [
        (1e15, "1.0e+15", "1000000000000000.0"),
        (999999999999999.0, "999999999999999.0", "999999999999999.0"),
        (
            1234567890123456.8,
            "1234567890123456.8",
            "1234567890123456.8",
        ),
        (
            2f64.powi(63),
            "9.223372036854776e+18",
            "9.223372036854776e+18",
        ),
        (-0.0, "-0.0", "0.0"),
        (1e-4, "0.0001", "0.0001"),
        (-9.5e-5, "-9.5e-05", "-9.5e-05"),
        (5e-324, "5.0e-324", "5.0e-324"),
    ] {
        let packed = Tree::Scalar(Value::Float(number)).packed();
        assert_eq!(to_json(&packed, Style::Generate), generate);
        assert_eq!(to_json(&packed, Style::Oj), oj);
    }
}

#[test]
fn extensions_in_a_record_are_kept() {
    let array = b"\x93\xd7\x00\0\0\0\x05\0\0\0\x07\xd6\xff\0\0\0\x3c\xd5\x09\xab\x01";
    let expected = r#"[5,"1970-01-01T00:01:00.000000000Z","ext:9:ab01"]"#;
    assert_eq!(to_json(array, Style::Oj), expected);
}

#[test]
fn nested_values_print_as_rubys_inspect() {
    let value = packed(r##"{"é😀\u0000\u007f\u001b\n#{#a":[1,null,2.5,{}]}"##);
    let expected = r##"{"\u00E9\u{1F600}\u0000\u007F\e\n\#{#a" => [1, nil, 2.5, {}]}"##;
    assert_eq!(
        printed(|out| text::to_s(Value::read(&value).unwrap(), out)),
        expected
    );
    assert_eq!(
        printed(|out| text::inspect(Value::Bin(b"\xc3\xa9\0"), out)),
        r#""\xC3\xA9\x00""#
    );
}

#[test]
fn json_is_read_as_leniently_as_by_fluentd() {
    let read = |text| to_json(&packed(text), Style::Generate);
    assert_eq!(
        read(" [1e2, /* a */ -0, NaN, \"\t\"] // b"),
        r#"[100.0,0,NaN,"\t"]"#
    );
    assert_eq!(
        packed(r#""\ud83d\ude00\ud83d\u0041""#),
        packed("\"😀\u{fffd}A\"")
    );
    assert_eq!(read("18446744073709551616"), r#""18446744073709551616""#);
    for text in [
        "",
        "[1,]",
        "{\"a\" 1}",
        "[1 2]",
        "nul",
        "\"a",
        "1 2",
        "-",
        "{1:2}",
    ] {
        let mut out = vec![7];
        assert!(
            json::to_msgpack(text.as_bytes(), 8, &mut out).is_err(),
            "{text}"
        );
        assert_eq!(out, [7]);
    }
}

#[test]
fn brackets_inside_strings_do_not_end_a_json_value() {
    let value = br#" ["]\"]\\",{"a":[]}]"#;
    let mut splitter = Splitter::default();
    let end = value.chunks(1).find_map(|byte| splitter.feed(byte));
    assert_eq!((end, splitter.scanned()), (Some(value.len()), 0));
}

#[test]
fn every_form_of_time_is_read() {
    for (bytes, seconds, nanos) in [
        (&b"\x05"[..], 5, 0),
        (b"\xff", -1, 0),
        (
            b"\xcb\x41\xd9\x91\xc9\x8c\xc7\xdf\x3b",
            1_715_938_867,
            123_000_000,
        ),
        (b"\xd7\x00\0\0\0\x05\0\0\0\x07", 5, 7),
        (b"\xc7\x08\x00\0\0\0\x05\x3b\x9a\xca\x01", 6, 1),
        (b"\xd6\xff\0\0\0\x05", 5, 0),
        (b"\xd7\xff\0\0\0\x1d\0\0\0\x05", (1 << 32) + 5, 7),
        (
            b"\xc7\x0c\xff\0\0\0\x07\xff\xff\xff\xff\xff\xff\xff\xfb",
            -5,
            7,
        ),
        (b"\x92\x05\x80", 5, 0),
    ] {
        let time = Time::from_value(Value::read(bytes).unwrap());
        assert_eq!(time, Some(Time { seconds, nanos }), "{bytes:x?}");
    }
    for value in [
        Value::Float(f64::NAN),
        Value::Uint(u64::MAX),
        Value::Ext(0, b"\0"),
    ] {
        assert_eq!(Time::from_value(value), None);
    }
}

#[test]
fn zones_follow_their_rules_at_any_time() {
    let show = |zone: &str, seconds| {
        let zone: Zone = zone.parse().unwrap();
        printed(|out| zone.at(Time::from_seconds(seconds)).iso8601(out))
    };
    assert_eq!(
        show("America/New_York", 1_710_053_999),
        "2024-03-10T01:59:59-05:00"
    );
    assert_eq!(
        show("America/New_York", 1_710_054_000),
        "2024-03-10T03:00:00-04:00"
    );
    assert_eq!(show("-0330", 0), "1969-12-31T20:30:00-03:30");
    assert_eq!(show("+00", 1_715_938_867_000), "56345-12-09T13:16:40+00:00");
    assert!(show("+09:00", i64::MIN).ends_with("+09:00"));
    assert!("Mars/Olympus".parse::<Zone>().is_err());
}

#[test]
fn a_tz_without_rules_for_summer_time_keeps_its_offsets() {
    let hours = |tz, seconds| {
        let moment = jiff::Timestamp::from_second(seconds).unwrap();
        zone::guess(tz).0.to_offset(moment).seconds() / 3600
    };
    let (january, may) = (1_768_519_800, 1_715_938_867);
    assert_eq!(
        (hours("CET-1CEST", january), hours("CET-1CEST", may)),
        (1, 2)
    );
    assert_eq!(hours("Europe/Berln", may), 0);
}

#[test]
fn a_path_finds_and_removes_a_nested_field() {
    let bytes = packed(r#"{"a":0,"a":{"b c":[1,2,{"d":3}]},"$x":4}"#);
    let record = Record::new(&bytes);
    let path = |text: &str| text.parse::<FieldPath>();
    let get = |text| path(text).unwrap().get(record);
    assert_eq!(get("$['a'][\"b c\"][-1]['d']"), Some(Value::Uint(3)));
    assert_eq!(
        (get("$x"), get("$.a.x"), get("$.$x.y")),
        (Some(Value::Uint(4)), None, None)
    );
    for bad in [
        "$.", "$.a b", "$.a[", "$.a[x]", "$['a'", "$[0]x", "$['a'].b",
    ] {
        assert!(path(bad).is_err(), "{bad}");
    }
    let mut rest = Vec::new();
    path("$['a']['b c'][-2]")
        .unwrap()
        .write_without(record, &mut rest);
    assert_eq!(
        to_json(&rest, Style::Oj),
        r#"{"a":{"b c":[1,{"d":3}]},"$x":4}"#
    );
}

#[test]
fn a_quoted_key_may_hold_dots_after_a_dotted_one() {
    let steps = |text: &str| text.parse::<FieldPath>().unwrap().steps().to_vec();
    let expected = ["pod", "labels", "app.io/name", "x"].map(|key| Step::Key(key.into()));
    assert_eq!(steps("$.pod.labels['app.io/name'].x"), expected);
    assert_eq!(steps("$['pod']['labels'][\"app.io/name\"]['x']"), expected);
}

#[test]
fn merging_replaces_in_place_and_repeats_no_key() {
    let (base, over) = (packed(r#"{"a":1,"b":2}"#), packed(r#"{"c":3,"a":4}"#));
    let mut merged = Vec::new();
    pack::merged(&mut merged, Record::new(&base), Record::new(&over));
    assert_eq!(merged, packed(r#"{"a":4,"b":2,"c":3}"#));
}
