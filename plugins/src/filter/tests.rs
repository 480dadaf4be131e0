use std::sync::Arc;

use logchute_core::api::{Filter, Filtered};
use logchute_core::testing::{self, packed, shown};
use logchute_event::{Event, Record, Time};

fn configured(body: &str) -> (Option<Arc<dyn Filter>>, String) {
    let (section, context) = testing::section(&format!("<filter>\n@type {body}\n</filter>"));
    let filter = context.configure(context.registry().table::<dyn Filter>(), &section, None);
    (filter.ok(), testing::report(&section))
}

fn describe(verdict: Filtered, mut rebuilt: &[u8]) -> String {
    match verdict {
        Filtered::Keep => "keep".into(),
        Filtered::Drop => "drop".into(),
        Filtered::Replace(time) => shown(time, rebuilt),
        Filtered::Split(records) => {
            let show = |(time, len)| shown(time, rebuilt.split_off(..len).unwrap());
            records.into_iter().map(show).collect::<Vec<_>>().join(", ")
        }
        Filtered::Error { then, .. } => format!("error, {}", describe(*then, rebuilt)),
    }
}

/// What becomes of a record with the tag `a.b.c` and the time 9.
fn apply_packed(body: &str, record: &[u8]) -> String {
    let (filter, report) = configured(body);
    let (time, record) = (Time::from_seconds(9), Record::new(record));
    let mut rebuilt = b"earlier".to_vec();
    let verdict = filter
        .expect(&report)
        .apply("a.b.c", Event { time, record }, &mut rebuilt);
    describe(verdict, rebuilt.strip_prefix(b"earlier").unwrap())
}

fn apply(body: &str, json: &str) -> String {
    apply_packed(body, &packed(json))
}

fn condition(kind: &str, key: &str) -> String {
    format!("<{kind}>\nkey {key}\npattern /^1$/\n</{kind}>\n")
}

#[test]
fn grep_joins_its_conditions_as_their_sections_say() {
    let records = ["{}", r#"{"a":1}"#, r#"{"a":1,"b":"1"}"#];
    for (group, kind, expected) in [
        ("", "regexp", ["drop", "drop", "keep"]),
        ("", "exclude", ["keep", "drop", "drop"]),
        ("or", "regexp", ["drop", "keep", "keep"]),
        ("and", "exclude", ["keep", "keep", "drop"]),
    ] {
        let both = condition(kind, "a") + &condition(kind, "b");
        let body = match group {
            "" => format!("grep\n{both}"),
            _ => format!("grep\n<{group}>\n{both}</{group}>"),
        };
        assert_eq!(
            records.map(|record| apply(&body, record)),
            expected,
            "{body}"
        );
    }
    assert_eq!(
        apply(
            "grep\nregexp1 a x y\nexclude20 b z",
            r#"{"a":"x y","b":"z"}"#
        ),
        "drop"
    );
}

#[test]
fn grep_keeps_an_event_that_it_cannot_judge() {
    assert_eq!(
        apply(
            &format!("grep\n{}", condition("regexp", "$.a.b")),
            r#"{"a":"text"}"#
        ),
        "keep"
    );
    let record = format!(r#"{{"a":"{}!"}}"#, "a".repeat(60));
    let body = "grep\nregexp1 a ^(a|aa)+\\1$";
    assert_eq!(warned(body, &record), "keep; undecided 1");
}

/// The verdict on a record, and the warnings that it raised.
fn warned(body: &str, json: &str) -> String {
    let (section, context) = testing::section(&format!("<filter>\n@type {body}\n</filter>"));
    let filter = context.configure(context.registry().table::<dyn Filter>(), &section, None);
    let (filter, record, mut rebuilt) = (filter.unwrap(), packed(json), Vec::new());
    let (time, record) = (testing::TIME, Record::new(&record));
    let verdict = filter.apply("t", Event { time, record }, &mut rebuilt);
    format!(
        "{}; {}",
        describe(verdict, &rebuilt),
        testing::warnings(&context)
    )
}

#[test]
fn a_renewed_time_that_is_no_number_of_seconds_is_counted() {
    let body = "record_transformer\nrenew_time_key t\nremove_keys t";
    for (time, expected) in [
        ("\"1715938867.5\"", "1715938867 {}; "),
        ("1715938867000", "1715938867000 {}; unlikely_time 1"),
        ("\"2024-05-17\"", "2024 {}; unlikely_time 1"),
    ] {
        assert_eq!(warned(body, &format!(r#"{{"t":{time}}}"#)), expected);
    }
}

#[test]
fn a_bare_time_under_enable_ruby_is_the_text_that_ruby_prints() {
    let body = "record_transformer\nenable_ruby\n<record>\nv ${time}\n</record>";
    let local = logchute_event::Zone::local().at(Time::from_seconds(9));
    assert_eq!(apply(body, "{}"), local.format(r#"9 {"v":"%F %T %z"}"#));
}

#[test]
fn the_transformer_fills_placeholders_and_keeps_their_types() {
    let record = r#"<record>
        a ${tag_prefix[1]}|${tag_suffix[-2]}|${tag_parts[9]}|${record["b"]}
        ${tag_parts[0]}2 ${record["b"]}
        j [{"${tag}":"${record[\"a\"]}"}, 2.5]
    </record>"#;
    let of = |option| {
        apply(
            &format!("record_transformer\n{option}\n{record}"),
            r#"{"a":1,"b":[2]}"#,
        )
    };
    assert_eq!(
        of(""),
        r#"9 {"a":"a.b|b.c||[2]","b":[2],"a2":[2],"j":[{"a.b.c":1},2.5]}"#
    );
    assert!(of("auto_typecast false").ends_with(r#""a2":"[2]","j":[{"a.b.c":"1"},2.5]}"#));
}

#[test]
fn the_transformer_renews_and_removes() {
    let body =
        "record_transformer\nrenew_record\nkeep_keys t,m,x\nrenew_time_key t\nremove_keys t,$.m.a";
    assert_eq!(
        apply(body, r#"{"o":0,"m":{"a":1,"b":2},"t":"77.5"}"#),
        r#"77 {"m":{"b":2}}"#
    );
    assert_eq!(apply(body, r#"{"t":true}"#), "error, drop");
}

#[test]
fn ruby_that_is_not_run_is_underlined_in_its_line() {
    for plugin in ["record_transformer\nenable_ruby", "record_modifier\n"] {
        let (filter, report) = configured(&format!(
            "{plugin}\n<record>\nv at ${{tag.upcse}}\n</record>"
        ));
        assert!(filter.is_none(), "{plugin}");
        assert!(
            report.contains("5 | v at ${tag.upcse}\n  |            ^^^^^\n"),
            "{report}"
        );
    }
}

#[test]
fn a_change_in_place_shows_in_an_earlier_field() {
    let fields = "m ${record['a']}\nt ${time}\nu ${record['a'].delete('b'); time.utc.year}";
    let body = format!("record_transformer\nenable_ruby\n<record>\n{fields}\n</record>");
    assert_eq!(
        apply(&body, r#"{"a":{"b":1}}"#),
        r#"9 {"a":{},"m":{},"t":"1970-01-01 00:00:09 UTC","u":1970}"#
    );
}

#[test]
fn an_event_that_raises_goes_to_error_as_far_as_it_got_and_no_further() {
    let fields = "<record>\nb ${record.delete('a')}\nc ${record['x'].strip}\n</record>";
    for (plugin, expected) in [
        ("record_transformer\nenable_ruby", "9 {}"),
        ("record_modifier", r#"9 {"b":1}"#),
    ] {
        let body = format!("{plugin}\n{fields}");
        assert_eq!(apply(&body, r#"{"a":1}"#), "error, drop");
        let (time, record) = (Time::from_seconds(9), packed(r#"{"a":1}"#));
        let event = Event {
            time,
            record: Record::new(&record),
        };
        let failed = configured(&body).0.unwrap().failed_record("t", event);
        assert_eq!(shown(time, &failed.unwrap()), expected);
    }
}

#[test]
fn a_replace_takes_options_and_numbers() {
    let body = "record_modifier\n<replace>\nkey k\nexpression /[a1]/i\nreplace *\n</replace>";
    for (value, expected) in [
        ("\"bA\"", r#"9 {"k":"b*"}"#),
        ("4111", r#"9 {"k":"4***"}"#),
        ("42", r#"9 {"k":42}"#),
        ("[1]", "error, drop"),
    ] {
        assert_eq!(apply(body, &format!(r#"{{"k":{value}}}"#)), expected);
    }
}

#[test]
fn a_parameter_that_fluentd_ignores_beside_format_is_warned_about() {
    let (_, report) = configured("parser\nkey_name m\nformat json\ntime_key t\ntimezone +02:00");
    assert!(report.contains("`timezone` is not used"), "{report}");
    assert!(!report.contains("`time_key` is not used"), "{report}");
}

#[test]
fn the_parser_filter_places_what_it_parsed() {
    let of = |options, json| apply(&format!("parser\nkey_name m\nformat json\n{options}"), json);
    let record = r#"{"m":"{\"a\":1,\"time\":5}","a":0}"#;
    assert_eq!(of("", record), r#"5 {"a":1}"#);
    assert_eq!(
        of("reserve_data\nreserve_time\nremove_key_name_field", record),
        r#"9 {"a":1}"#
    );
    assert_eq!(
        of("hash_value_field h\ninject_key_prefix p_", record),
        r#"5 {"h":{"p_a":1}}"#
    );
    assert_eq!(
        of("reserve_time", r#"{"m":"[{},{\"b\":2}]"}"#),
        r#"9 {}, 9 {"b":2}"#
    );
    assert_eq!(of("", r#"{"m":"x"}"#), "error, drop");
    assert_eq!(
        of("reserve_data\nremove_key_name_field", r#"{"m":"x"}"#),
        r#"error, 9 {"m":"x"}"#
    );
    assert_eq!(
        of("reserve_data\nemit_invalid_record_to_error false", "{}"),
        "9 {}"
    );
}

#[test]
fn reserve_data_keeps_an_event_whose_field_is_an_empty_array() {
    let body = "parser\nkey_name m\nformat json\nreserve_data";
    assert_eq!(apply(body, r#"{"m":"[]"}"#), "keep");
}

#[test]
fn reserve_data_does_not_copy_a_long_array_once_for_each_of_its_elements() {
    let record = packed(&format!(r#"{{"m":"[{}{{}}]"}}"#, "{},".repeat(5999)));
    let outcome = |option: &str| {
        let (filter, report) = configured(&format!(
            "parser\nkey_name m\nformat json\nreserve_data\n{option}"
        ));
        let (time, record, mut rebuilt) = (testing::TIME, Record::new(&record), Vec::new());
        let verdict = filter
            .expect(&report)
            .apply("t", Event { time, record }, &mut rebuilt);
        (verdict, rebuilt.len())
    };
    let (verdict, rebuilt_bytes) = outcome("");
    assert_eq!(rebuilt_bytes, 0);
    assert!(matches!(verdict, Filtered::Error { reason, then }
        if *then == Filtered::Keep && reason.contains("remove_key_name_field")));
    let (verdict, _) = outcome("remove_key_name_field");
    assert!(matches!(verdict, Filtered::Split(records) if records.len() == 6000));
}

#[test]
fn invalid_text_is_parsed_only_on_request() {
    let body = "parser\nkey_name m\nreserve_time\nformat /(?<a>.*)/";
    let record = b"\x81\xa1m\xa2x\xff";
    assert_eq!(apply_packed(body, record), "error, drop");
    assert_eq!(
        apply_packed(&format!("{body}\nreplace_invalid_sequence"), record),
        r#"9 {"a":"x?"}"#
    );
}

#[test]
fn a_filter_that_cannot_work_is_refused() {
    let (regexp, exclude) = (condition("regexp", "a"), condition("exclude", "a"));
    for (body, reason) in [
        (
            format!("grep\n{regexp}{regexp}").as_str(),
            "such a condition already",
        ),
        (
            &format!("grep\n<or>\n{regexp}{exclude}</or>"),
            "but not both",
        ),
        (
            "record_transformer\nkeep_keys a",
            "needs `renew_record true`",
        ),
        ("parser\nkey_name m", "add a <parse>"),
    ] {
        let (filter, report) = configured(body);
        assert!(filter.is_none() && report.contains(reason), "{report}");
    }
}
