use logchute_core::testing;
use proptest::prelude::*;

use super::*;

/// The record after its seconds, or the error, and then the warnings.
fn parse_value(settings: &str, text: Value<'_>) -> String {
    let (section, context) = testing::section(&format!(
        "<filter>\n<parse>\n@type syslog\nutc\nestimate_current_event false\n{settings}\n</parse>\n</filter>"
    ));
    let parser = Parser::configure(&section, &context).ok().unwrap();
    let mut shown = String::new();
    parser.parse(text, |parsed| match parsed {
        // The year of RFC 3164 changes, so only the time of day is shown.
        Ok((time, record)) => {
            let seconds = time.unwrap_or_default().seconds % 86_400;
            shown = testing::shown(Time { seconds, nanos: 0 }, record.bytes());
        }
        Err(error) => shown = format!("{error:?}"),
    });
    format!("{shown} {}", testing::warnings(&context))
        .trim()
        .replace('"', "")
}

#[track_caller]
fn check(settings: &str, start: &str, cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        let text = format!("{start}{text}");
        let found = parse_value(settings, Value::Str(text.as_bytes()));
        assert_eq!(found, *expected, "{text:?}");
    }
}

#[test]
#[rustfmt::skip]
fn rfc3164_has_fluentds_fields_and_a_warning_where_those_lose_text() {
    check("", "May  7 00:00:09 ", &[
        ("h app[1]: a: b\r\n", "9 {host:h,ident:app,pid:1,message:a: b}"),
        ("h app no colon", "9 {host:h,ident:app,message:no colon}"),
        ("h sudo :  x", "9 {host:h,ident:sudo,message:x}"),
        ("fe80:: app: x", "9 {host:fe80::,ident:app,message:x}"),
        ("h hello world: foo", "9 {host:h,ident:hello,message:foo} unread_text 1"),
        ("h app[main]: x", "9 {host:h,ident:app,message:x} unread_text 1"),
        ("h app: one\ntwo", "9 {host:h,ident:app,message:one} unread_text 1"),
        ("app[1]: a b", "9 {host:app[1]:,ident:a,message:b} missing_host 1"),
        ("h", "NoMatch"),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_string_engine_keeps_all_text_and_has_its_own_order() {
    let settings = "parser_type string\nwith_priority true\nkeep_time_key true\nmessage_format auto";
    check(settings, "<13>", &[
        ("May  7 00:00:09 h app[x]: a\nb\n", "9 {host:h,pri:13,ident:app,pid:x,message:a\\nb,time:May  7 00:00:09}"),
        ("May 17 00:00:09.25 h hello world: foo", "9 {host:h,pri:13,ident:hello,message:world: foo,time:May 17 00:00:09.25}"),
        ("May 17 00:00:09 h alone", "9 {host:h,pri:13,message:alone,time:May 17 00:00:09}"),
        ("1 1970-01-01T00:00:09Z h é 1 m [a b=\\]x] hi", "9 {host:h,ident:é,pid:1,msgid:m,pri:13,extradata:[a b=]x],message:hi,time:1970-01-01T00:00:09Z}"),
    ]);
    check("parser_engine string\nsupport_colonless_ident false", "May 17 00:00:09 h ", &[
        ("hello world", "9 {host:h,message:hello world}"),
        ("hello: world", "9 {host:h,ident:hello,message:world}"),
    ]);
}

#[test]
#[rustfmt::skip]
fn rfc5424_ends_its_structured_data_where_fluentd_does() {
    let start = "2024-05-17T09:00:09.5+09:00 h a - - ";
    let long = format!("2024-05-17T00:00:09Z h {} 1 m - - x", "a".repeat(49));
    let shifted = format!("9 {{host:{},ident:1,pid:m,msgid:-,extradata:-,message:x}} unread_text 1", "a".repeat(49));
    check("message_format rfc5424", "", &[(&long, &shifted), ("2024-05-17T00:00:09Z h a", "NoMatch")]);
    let record = |rest| format!("9 {{host:h,ident:a,pid:-,msgid:-,extradata:{rest}}}");
    check("message_format rfc5424", start, &[
        ("- a\nb\n", &record("-,message:a\\nb")),
        ("-", &record("-")),
        ("- ", &record("-,message:")),
        ("[a]\n", &record("[a]")),
        ("[a \\] b][c] [d] e", &record("[a \\\\] b][c],message:[d] e")),
        ("[never closed", "NoMatch"),
    ]);
}

#[test]
#[rustfmt::skip]
fn times_for_which_fluentd_drops_the_message_are_read() {
    for engine in ["regexp", "string"] {
        let settings = format!("message_format auto\nwith_priority true\nparser_engine {engine}");
        for (text, start) in [
            ("<13>2024-05-17T09:00:09.123456+09:00 h app: x", "9 {"),
            ("<13>1 - h app - - - x", "0 {"),
        ] {
            let found = parse_value(&settings, Value::Bin(text.as_bytes()));
            assert!(found.starts_with(start) && found.ends_with("message:x}"), "{found}");
        }
    }
    check("", "", &[("not a syslog line at all", "BadTime(\\not a syslog\\)")]);
    check("time_format %Y-%m-%d %T\nkeep_time_key", "", &[
        ("2024-05-17  00:00:09 h a: x", "9 {time:2024-05-17 00:00:09,host:h,ident:a,message:x}"),
    ]);
}

#[test]
fn a_string_must_be_utf8_and_binary_data_need_not() {
    let text = b"May 17 00:00:09 h a: \xff";
    assert_eq!(parse_value("", Value::Str(text)), "InvalidUtf8");
    assert!(parse_value("", Value::Bin(text)).starts_with("9 {host:h"));
}

const PARTS: &[&str] = &[
    "<13>",
    "<",
    ">",
    "1 ",
    "May 17 00:00:09 ",
    "2024-05-17T00:00:09Z ",
    "- ",
    "-",
    " ",
    "a",
    "a ",
    "[",
    "]",
    "[1]",
    "\\",
    ":",
    ".",
    "\n",
    "é",
];

proptest! {
    #[test]
    fn any_text_gives_a_record_or_an_error(
        parts in prop::collection::vec(prop::sample::select(PARTS), 0..16),
        noise in prop::collection::vec(any::<u8>(), 0..4),
        format in prop::sample::select(&["rfc3164", "rfc5424", "auto"][..]),
        engine in prop::sample::select(&["regexp", "string"][..]),
        with_priority: bool,
    ) {
        let settings = format!("message_format {format}\nparser_engine {engine}\nwith_priority {with_priority}");
        let text = [parts.concat().into_bytes(), noise].concat();
        let found = parse_value(&settings, Value::Bin(&text));
        prop_assert!(found.contains("host:") || found.starts_with("NoMatch") || found.starts_with("BadTime"), "{found}");
    }
}
