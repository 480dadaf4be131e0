use logchute_core::api::Scratch;
use logchute_core::testing::{self, TIME, packed};
use logchute_event::{Event, Record, Time};

use super::*;

/// A `webhdfs` output's format, and what was said of its parameters.
fn configured(body: &str) -> (Result<Arc<dyn Format>, Invalid>, String) {
    let (section, context) = testing::section(&format!("<match>\n{body}\n</match>"));
    (for_webhdfs(&section, &context), testing::report(&section))
}

fn record_of(body: &str, tag: &str, record: &[u8]) -> Vec<u8> {
    let (format, report) = configured(body);
    let (mut out, record) = (Vec::new(), Record::new(record));
    let event = Event { time: TIME, record };
    format
        .expect(&report)
        .write(tag, event, &mut Scratch::default(), &mut out);
    out
}

fn line(body: &str, json: &str) -> String {
    String::from_utf8(record_of(body, "app.web", &packed(json))).unwrap()
}

fn format(parameters: &str) -> String {
    format!("<format>\n@type {parameters}\n</format>")
}

#[test]
fn the_default_line_is_time_tag_and_json_in_utc() {
    assert_eq!(
        line("", r#"{"a":1e15}"#),
        "2024-05-17T09:41:07Z\tapp.web\t{\"a\":1.0e+15}\n"
    );
}

#[test]
fn each_format_writes_its_line() {
    let record = r#"{"a":"x\t\"y\",","n":null,"m":{"k":[1.0]},"e":""}"#;
    for (parameters, expected) in [
        ("json\nnewline crlf", format!("{record}\r\n").as_str()),
        ("ltsv", "a:x \"y\",\tn:\tm:{\"k\" => [1.0]}\te:\n"),
        (
            "csv\nfields a,n,$.m.k[0]",
            "\"x\t\"\"y\"\",\",\"\",\"1.0\"\n",
        ),
        ("csv\nfields e,n,$.m.k\nforce_quotes false", "\"\",,[1.0]\n"),
        ("tsv\nkeys n,a,z\ndelimiter ;", ";x\t\"y\",;\n"),
        ("single_value\nmessage_key m", "{\"k\" => [1.0]}\n"),
        (
            "hash",
            "{\"a\" => \"x\\t\\\"y\\\",\", \"n\" => nil, \"m\" => {\"k\" => [1.0]}, \"e\" => \"\"}\n",
        ),
    ] {
        assert_eq!(line(&format(parameters), record), expected);
    }
    let loose = b"\xde\0\x02\xd9\x01a\x01\xa1a\xcd\0\x02";
    let body = format("msgpack") + "\nend_with_newline false";
    assert_eq!(record_of(&body, "t", loose), b"\x81\xa1a\x02");
}

#[test]
fn out_file_writes_the_records_that_fluentd_drops() {
    let bare = format("out_file\noutput_time false\noutput_tag false");
    let deep = r#"{"a":"#.repeat(512) + "1" + &"}".repeat(512);
    for json in [r#"{"a":NaN,"b":Infinity,"c":-Infinity}"#, &deep] {
        assert_eq!(line(&bare, json), format!("{json}\n"));
    }
    assert_eq!(
        record_of(&bare, "t", b"\x81\xa1a\xa1\xff"),
        b"{\"a\":\"\xff\"}\n"
    );
}

#[test]
fn text_formats_write_non_ascii_from_both_a_bin_and_a_str() {
    let record = b"\x82\xa1a\xc4\x02\xc3\xa9\xa1b\xa2\xc3\xbc";
    for (parameters, expected) in [
        ("ltsv", "a:é\tb:ü\n"),
        ("csv\nfields a,b", "\"é\",\"ü\"\n"),
        ("tsv\nkeys a,b", "é\tü\n"),
    ] {
        assert_eq!(
            record_of(&format(parameters), "t", record),
            expected.as_bytes()
        );
    }
}

#[test]
fn a_fraction_belongs_to_its_own_event_and_a_cache_to_its_own_format() {
    let of = |time_format: &str| {
        let parameters = format!("out_file\noutput_tag false\ntime_format {time_format}");
        configured(&format(&parameters)).0.unwrap()
    };
    let (fractions, seconds) = (of("%S.%L|%6N|%12N|%%N"), of("%M"));
    let (mut scratch, mut out) = (Scratch::default(), Vec::new());
    for (format, nanos) in [(&fractions, 123_456_789), (&fractions, 0), (&seconds, 0)] {
        let (time, record) = (Time { nanos, ..TIME }, Record::new(b"\x80"));
        format.write("t", Event { time, record }, &mut scratch, &mut out);
    }
    let expected = "07.123|123456|123456789000|%N\t{}\n07.000|000000|000000000000|%N\t{}\n41\t{}\n";
    assert_eq!(String::from_utf8(out).unwrap(), expected);
}

#[test]
fn a_float_time_keeps_a_fraction_below_a_tenth() {
    let written = line(&format("out_file\ntime_type float\ndelimiter comma"), "{}");
    assert_eq!(written, "1715938867.007080900,app.web,{}\n");
}

#[test]
fn injected_fields_replace_in_place() {
    let inject = |more| {
        format!(
            "{}\n<inject>\ntime_key t\n{more}\n</inject>",
            format("json")
        )
    };
    let written = line(
        &inject("tag_key g\nhostname_key h\nhostname x"),
        r#"{"t":0,"a":1}"#,
    );
    assert_eq!(
        written,
        "{\"t\":1715938867.00708,\"a\":1,\"h\":\"x\",\"g\":\"app.web\"}\n"
    );
    let written = line(&inject("time_type string\ntimezone Asia/Tokyo"), "{}");
    assert_eq!(written, "{\"t\":\"2024-05-17T18:41:07+09:00\"}\n");
}

#[test]
fn attr_writes_the_time_the_tag_and_the_named_fields_once() {
    let body = "output_data_type attr:b,x,n\nfield_separator SOH\nnull_value -\nremove_prefix app";
    let written = line(body, r#"{"a":1,"b":"two","n":null}"#);
    assert_eq!(written, "2024-05-17T09:41:07Z\x01web\x01two\x01-\x01-\n");
}

#[test]
fn old_lines_name_nil_and_a_missing_tag() {
    let body = "output_data_type json\noutput_include_time false\nremove_prefix app.web";
    let written = line(body, r#"{"n":null,"m":[null]}"#);
    assert_eq!(written, "tag_missing\t{\"n\":\"NULL\",\"m\":[null]}\n");
}

#[test]
fn old_localtime_is_honoured_with_a_warning() {
    let body = "output_data_type json\nlocaltime";
    let mut local = Vec::new();
    logchute_event::Zone::local().at(TIME).iso8601(&mut local);
    assert!(line(body, "{}").as_bytes().starts_with(&local));
    assert!(configured(body).1.contains("Fluentd 1.x wrote UTC"));
}

#[test]
fn a_sequence_file_record_is_the_time_and_the_open_line() {
    let record = record_of(&format("sequence_file\nline_format json"), "t", b"\x80");
    assert_eq!(
        record,
        [&1_715_938_867_007i64.to_be_bytes()[..], b"{}"].concat()
    );
}

#[test]
fn what_has_no_effect_or_cannot_work_is_named() {
    for (body, starts, finding) in [
        ("format json", true, "webhdfs ignores this"),
        ("output_include_tag false", true, "has no effect"),
        ("output_data_type xml", false, "expected json, ltsv or attr"),
        (
            &format("out_file\ntimezone Tokyo"),
            false,
            "not a time zone",
        ),
        (&format("out_file\nutc\nlocaltime"), false, "contradicts"),
        (
            &format("sequence_file\nline_format sequence_file"),
            false,
            "is not one of",
        ),
    ] {
        let (format, report) = configured(body);
        assert!(
            format.is_ok() == starts && report.contains(finding),
            "{report}"
        );
    }
}

/// The line of an output other than `webhdfs` for an empty record, and what was said of its conf.
fn flat_line(body: &str) -> (String, String) {
    let (section, context) = testing::section(&format!("<match>\nutc\n{body}\n</match>"));
    let (mut out, record) = (Vec::new(), Record::new(b"\x80"));
    let format = configure(&section, &context, "out_file").unwrap();
    format.write(
        "t",
        Event { time: TIME, record },
        &mut Scratch::default(),
        &mut out,
    );
    (String::from_utf8(out).unwrap(), testing::report(&section))
}

#[test]
fn other_outputs_take_the_v012_names() {
    let (line, _) = flat_line("format ltsv\ninclude_tag_key\ninclude_time_key");
    assert_eq!(line, "tag:t\ttime:2024-05-17T09:41:07Z\n");
}

#[test]
fn a_v012_time_format_is_for_the_injected_time_alone() {
    let (line, _) = flat_line("time_format %H\ninclude_time_key\noutput_tag false");
    assert_eq!(line, "2024-05-17T09:41:07Z\t{\"time\":\"09\"}\n");
    let (line, report) = flat_line("time_format %H");
    assert_eq!(line, "2024-05-17T09:41:07Z\tt\t{}\n");
    assert!(report.contains("for an injected time"), "{report}");
}

#[test]
fn an_old_name_inside_format_only_warns_as_fluentd_ignores_it() {
    for (old, advice) in [("type ltsv", "`@type`"), ("time_as_epoch", "time_type")] {
        let body = format!("<format>\n{old}\n</format>");
        assert_eq!(line(&body, "{}"), line("", "{}"));
        let (_, report) = configured(&body);
        assert!(report.contains(advice), "{report}");
    }
}

#[test]
fn an_old_line_takes_only_one_of_utc_and_localtime() {
    let (format, report) = configured("output_data_type json\nutc\nlocaltime");
    assert!(format.is_err() && report.contains("either"), "{report}");
}

/// The line of an event, and the warnings that it raised.
fn warned_line(body: &str, tag: &str, json: &str) -> (String, String) {
    let (section, context) = testing::section(&format!("<match>\n{body}\n</match>"));
    let (format, record, mut out) = (
        for_webhdfs(&section, &context).unwrap(),
        packed(json),
        Vec::new(),
    );
    let (time, record) = (TIME, Record::new(&record));
    format.write(
        tag,
        Event { time, record },
        &mut Scratch::default(),
        &mut out,
    );
    (String::from_utf8(out).unwrap(), testing::warnings(&context))
}

#[test]
fn no_tag_or_key_can_forge_a_line() {
    for body in ["", "output_data_type json", &format("stdout")] {
        let (line, warnings) = warned_line(body, "a\r\nb\u{1b}", "{}");
        assert!(
            line.contains(r"a\r\nb\x1b") && line.lines().count() == 1,
            "{line}"
        );
        assert_eq!(warnings, "control_in_name 1");
    }
    let (line, warnings) = warned_line(&format("ltsv"), "t", r#"{"a\nb":1}"#);
    assert_eq!((&*line, &*warnings), ("a\\nb:1\n", "control_in_name 1"));
    assert_eq!(warned_line("", "a\tb", "{}").1, "delimiter_in_field 1");
}

#[test]
fn a_value_that_breaks_its_line_keeps_fluentds_bytes_and_is_counted() {
    let (split, shifted, missing) = (
        "line_break_in_value 1",
        "delimiter_in_field 1",
        "missing_field 1",
    );
    for (parameters, record, line, warnings) in [
        ("ltsv", r#"{"a":"x\ny"}"#, "a:x\ny\n", split),
        (
            "ltsv\nescape_line_breaks",
            r#"{"a":"x\r\ny"}"#,
            "a:x\\r\\ny\n",
            "",
        ),
        ("ltsv", r#"{"a:b":1}"#, "a:b:1\n", shifted),
        ("tsv\nkeys a,b", r#"{"a":"x\ry"}"#, "x\ry\t\n", split),
        ("tsv\nkeys a,b", r#"{"a":"x\ty"}"#, "x\ty\t\n", shifted),
        ("tsv\nkeys a,b", r#"{"A":1}"#, "\t\n", missing),
        ("csv\nfields a", r#"{"A":1}"#, "\"\"\n", missing),
        ("single_value", r#"{"log":"x"}"#, "\n", missing),
        ("single_value", r#"{"message":"x\n"}"#, "x\n\n", split),
        (
            "single_value\nadd_newline false",
            r#"{"message":"x\r\n"}"#,
            "x\r\n",
            "",
        ),
        (
            "single_value\nadd_newline false\nescape_line_breaks",
            r#"{"message":"x\ny\n"}"#,
            "x\\ny\n",
            "",
        ),
    ] {
        let expected = (line.to_owned(), warnings.to_owned());
        assert_eq!(
            warned_line(&format(parameters), "t", record),
            expected,
            "{parameters}"
        );
    }
    let body = format("sequence_file\nline_format ltsv");
    let (section, context) = testing::section(&format!("<match>\n{body}\n</match>"));
    let _format = for_webhdfs(&section, &context).unwrap();
    let possible = context.pipeline().warnings();
    assert!(possible.iter().all(|it| it.kind() != "line_break_in_value"));
}

#[test]
fn a_delimiter_that_is_spelled_out_is_warned_about() {
    for body in [
        &format("ltsv\ndelimiter \\001"),
        &format("tsv\nkeys a\ndelimiter TAB"),
        "output_data_type json\nfield_separator '\\t'",
    ] {
        let (format, report) = configured(body);
        assert!(
            format.is_ok() && report.contains("use double quotes"),
            "{report}"
        );
    }
}
