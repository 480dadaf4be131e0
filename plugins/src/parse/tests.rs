use logchute_core::testing;

use super::*;

fn configured(body: &str) -> Result<Arc<Parser>, String> {
    let text = format!(
        "<filter>\n<parse>\nestimate_current_event false\n@type {body}\n</parse>\n</filter>"
    );
    let (section, context) = testing::section(&text);
    Parser::configure(&section, &context).map_err(|_| testing::report(&section))
}

/// Each record after its seconds, which are 0 where it has no time.
fn parse_value(body: &str, text: Value<'_>) -> String {
    let mut results = Vec::new();
    configured(body).unwrap().parse(text, |parsed| {
        results.push(match parsed {
            Ok((time, record)) => testing::shown(time.unwrap_or_default(), record.bytes()),
            Err(error) => format!("{error:?}"),
        });
    });
    results.join(", ")
}

fn parse(body: &str, text: &str) -> String {
    parse_value(body, Value::Str(text.as_bytes()))
}

fn time(parameters: &str, text: &str) -> Option<(i64, u32)> {
    let body = format!("regexp\nexpression (?<time>.*)\ntimezone America/New_York\n{parameters}");
    let mut time = None;
    let parser = configured(&body).unwrap();
    parser.parse(Value::Str(text.as_bytes()), |parsed| {
        time = parsed.ok().and_then(|p| p.0)
    });
    time.map(|time| (time.seconds, time.nanos))
}

/// 2024-05-17T09:41:07Z, which is 05:41:07 in New York.
const SECONDS: i64 = testing::TIME.seconds;

#[test]
fn times_are_read_as_by_rubys_strptime() {
    for (format, text, expected) in [
        (
            "%d/%b/%Y:%H:%M:%S %z",
            "17/May/2024:18:41:07 +0900",
            Some((SECONDS, 0)),
        ),
        (
            "%FT%T.%L%:z",
            "2024-05-17T09:41:07.5Z",
            Some((SECONDS, 500_000_000)),
        ),
        (
            "%Y%m%d%H%M%S%L",
            "20240517054107123",
            Some((SECONDS, 123_000_000)),
        ),
        (
            "%a %B %e %r %Z %y",
            "fri MAY 17 02:41:07 am PDT 24",
            Some((SECONDS, 0)),
        ),
        ("%Y %j %T", "2024 138 05:41:07", Some((SECONDS, 0))),
        ("%G-W%V-%u %T", "2024-W20-5 05:41:07", Some((SECONDS, 0))),
        ("%Y %U %w %T", "2024 19 5 05:41:07", Some((SECONDS, 0))),
        ("%Q", "1715938867001", Some((SECONDS, 1_000_000))),
        ("%F", "2024-01-01", Some((1_704_085_200, 0))),
        (
            "%Y-%m-%d %H:%M:%S",
            "2024-05-17 05:41:07 and more",
            Some((SECONDS, 0)),
        ),
        ("%F %T", "2024-05-17", None),
        ("%F", "2024-13-01", None),
        ("%F", "999999999999-01-01", None),
    ] {
        assert_eq!(
            time(&format!("time_format {format}"), text),
            expected,
            "{format}"
        );
    }
}

#[test]
fn a_time_without_a_year_is_in_the_last_twelve_months() {
    let (seconds, _) = time("time_format %b %d", "Jul  1").unwrap();
    let days_ago = (Time::now().seconds - seconds) / 86_400;
    assert!((-7..=359).contains(&days_ago), "{days_ago}");
}

/// The time in the JSON value `text` for a parser in Berlin, and the kinds of warning that it raised.
fn warned_time(parameters: &str, text: &str) -> (Option<i64>, String) {
    let body = format!("json\ntimezone Europe/Berlin\n{parameters}");
    let (record, kinds) = warned(&body, &format!(r#"{{"time":{text}}}"#));
    (record.split(' ').next().unwrap().parse().ok(), kinds)
}

fn warned(body: &str, text: &str) -> (String, String) {
    let (section, context) = testing::section(&format!(
        "<filter>\n<parse>\n@type {body}\n</parse>\n</filter>"
    ));
    let (parser, mut shown) = (
        Parser::configure(&section, &context).unwrap(),
        String::new(),
    );
    parser.parse(Value::Str(text.as_bytes()), |parsed| {
        if let Ok((time, record)) = parsed {
            shown = testing::shown(time.unwrap(), record.bytes());
        }
    });
    (shown, testing::warnings(&context))
}

#[test]
fn a_time_that_is_probably_misread_keeps_fluentds_value_and_is_counted() {
    let (unlikely, zone) = ("unlikely_time 1", "unknown_zone 1");
    let (guessed, named) = ("time_type string", "time_format %F %T %Z");
    for (parameters, text, seconds, kinds) in [
        ("", "1715938867", SECONDS, ""),
        ("", "1715938867000", SECONDS * 1000, unlikely),
        (
            "time_format %s",
            r#""1715938867000""#,
            SECONDS * 1000,
            unlikely,
        ),
        ("time_format %s%N", "1715938867000123", SECONDS, ""),
        ("time_format %Q", "1715938867000", SECONDS, ""),
        ("", r#""2024-05-17T09:41:07Z""#, 2024, unlikely),
        ("", "20240517", 20_240_517, unlikely),
        ("time_format %Y%m%d", "20240517", 1_715_896_800, ""),
        (
            "time_format %F %z",
            r#""24-05-17 Z""#,
            -61_398_000_000,
            unlikely,
        ),
        ("time_format %F", r#""2024-04-31""#, 1_714_514_400, unlikely),
        (guessed, r#""01-05-2024""#, 1_714_514_400, unlikely),
        (guessed, r#""17-05-2024""#, 1_715_896_800, ""),
        (named, r#""2024-05-17 11:41:07 CEST""#, SECONDS, ""),
        (named, r#""2024-05-17 11:41:07 JST""#, SECONDS, zone),
        (
            guessed,
            r#""2024-05-17 11:41:07 Asia/Tokyo""#,
            SECONDS,
            zone,
        ),
        (guessed, r#""2024-05-17 11:41:07 (JST)""#, SECONDS, unlikely),
        (guessed, r#""2024-05-17 11:41:07 午後""#, SECONDS, unlikely),
        (named, r#""2024-05-17 09:41:07 UTC +2""#, SECONDS, unlikely),
        (named, r#""2024-05-17 09:41:07 GMT DST""#, SECONDS, unlikely),
        (named, r#""2024-05-17 18:41:07 +09 (JST)""#, SECONDS, ""),
        (named, r#""2024-05-17 09:41:07 GMT+0 (UTC)""#, SECONDS, ""),
        (
            "time_format %FT%T",
            r#""2024-05-17T11:41:07.5+02:00""#,
            SECONDS,
            "",
        ),
        (
            "time_format %FT%T",
            r#""2024-05-17T11:41:07.5Z""#,
            SECONDS,
            unlikely,
        ),
    ] {
        assert_eq!(
            warned_time(parameters, text),
            (Some(seconds), kinds.into()),
            "{text}"
        );
    }
    let china = "json\ntimezone Asia/Shanghai\ntime_type string";
    assert_eq!(
        warned(china, r#"{"time":"2024-05-17 17:41:07 CST"}"#).1,
        zone
    );
}

#[test]
fn a_number_or_an_ambiguous_date_is_not_guessed_at() {
    for text in [
        "1801234567",
        "1715938867000",
        "210907",
        "20240517094107123",
        "17-05-24",
        "05/06/2024",
        "2024-05-17 05:41:07 123",
    ] {
        assert_eq!(time("", text), None, "{text}");
    }
    for first in ["%iso8601", "%Y%m%d"] {
        let mixed = format!("time_type mixed\ntime_format_fallbacks {first}, unixtime");
        assert_eq!(time(&mixed, "1801234567"), Some((1_801_234_567, 0)));
        assert_eq!(
            time(&mixed, "1701011234.25"),
            Some((1_701_011_234, 250_000_000))
        );
    }
}

#[test]
fn a_part_that_is_left_out_or_does_not_convert_is_counted() {
    for (body, text, kinds) in [
        ("csv\nkeys a,b", "1,2,\r\n", ""),
        ("csv\nkeys a,b", "1,2\n3,4", "unread_text 1"),
        ("csv\nkeys a,b", "1,2,3", "unread_text 1"),
        ("csv\nkeys a,b", "1;2", "missing_delimiter 1"),
        ("csv\nkeys a", "1;2", ""),
        ("tsv\nkeys a,b", "1,2", "missing_delimiter 1"),
        ("tsv\nkeys a,b,c", "1\t", ""),
        ("ltsv", "a:1\t\n", ""),
        ("ltsv", "a:1\tb", "unread_text 1"),
        (
            "ltsv\ntypes a:integer,b:float,c:bool",
            "a:-1\tb:1e3\tc:No",
            "",
        ),
        (
            "ltsv\ntypes a:integer,b:float,c:bool,d:time",
            "a:1,234\tb:1,5\tc:on\td:x",
            "bad_conversion 4",
        ),
    ] {
        assert_eq!(warned(body, text).1, kinds, "{text}");
    }
}

#[test]
fn a_parameter_that_does_not_mean_what_it_says_is_warned_about() {
    for (body, warning) in [
        (
            "json\ntimezone +09:00\ntime_format %FT%TZ",
            "this Z is a plain letter",
        ),
        ("json\ntime_format %F %I:%M", "add %p"),
        ("json\ntime_format %Y-%M-%d", "for the month write %m"),
        ("json\ntime_format %F %H:%m", "for the minute write %M"),
        ("tsv\nkeys a\ndelimiter \\t", "these 2 characters"),
    ] {
        let (section, context) = testing::section(&format!(
            "<filter>\n<parse>\n@type {body}\n</parse>\n</filter>"
        ));
        assert!(Parser::configure(&section, &context).is_ok());
        assert!(testing::report(&section).contains(warning), "{body}");
    }
}

#[test]
fn common_times_need_no_format() {
    for text in [
        "2024-05-17T09:41:07Z",
        "2024/05/17 05:41:07",
        "2024-05-17 18:41:07.0 +0900 (JST)",
        "20240517T094107Z",
        "Fri, 17 May 2024 09:41:07 GMT",
        "Fri May 17 05:41:07 2024",
        "May 17, 2024 5:41:07 AM",
        "2024-05-17t09:41:07z",
        "20240517054107",
        "240517  5:41:07",
        "17 May 24 05:41:07",
        "17/May/24:05:41:07",
    ] {
        assert_eq!(time("", text), Some((SECONDS, 0)), "{text}");
    }
    assert_eq!((time("", ""), time("", "soon")), (None, None));
}

#[test]
fn mixed_times_try_each_form() {
    let mixed = "time_type mixed\ntime_format float\ntime_format_fallbacks %iso8601";
    assert_eq!(time(mixed, "1715938867.000000001"), Some((SECONDS, 1)));
    assert_eq!(time(mixed, "2024-05-17T09:41:07Z"), Some((SECONDS, 0)));
}

#[test]
fn json_gives_a_record_for_each_element_of_an_array() {
    assert_eq!(
        parse("json", r#"[{"a":1,"time":5.5},2,{}]"#),
        r#"5 {"a":1}, NoMatch, 0 {}"#
    );
    assert_eq!(parse("json", "{broken"), "NoMatch");
    assert_eq!(
        parse("json\ntime_format %F", r#"{"time":"x"}"#),
        r#"BadTime("\"x\"")"#
    );
}

#[test]
fn types_convert_as_leniently_as_ruby() {
    let body = "json\nnull_empty_string\nnull_value_pattern ^-$\n\
                types i:integer,j:integer,f:float,b:bool,s:string,a:array:|,t:time:+09:%F,e:float";
    let text = r#"{"i":" -1_2x","j":"99999999999999999999","f":"1.5e1x","b":"YES","s":[1],
                   "a":"x||y||","t":"1970-01-02","e":"","n":"-"}"#;
    let expected = concat!(
        r#"0 {"i":-12,"j":"99999999999999999999","f":15.0,"b":true,"s":"[1]","#,
        r#""a":["x","","y"],"t":54000,"e":null,"n":null}"#
    );
    assert_eq!(parse(body, text), expected);
}

#[test]
fn separated_values_are_split_as_by_fluentd() {
    for (body, text, expected) in [
        (
            "ltsv",
            "a:1\tb:x:y\tbare\ta:2\t",
            r#"0 {"a":"2","b":"x:y"}"#,
        ),
        (
            "ltsv\ndelimiter \" \"",
            " a:1 \tb:\n",
            r#"0 {"a":"1","b":""}"#,
        ),
        (
            "ltsv\ndelimiter_pattern /; */",
            "a:1;  b:2",
            r#"0 {"a":"1","b":"2"}"#,
        ),
        ("tsv\nkeys a,b", "1\t2\t3", r#"0 {"a":"1","b":"2\t3"}"#),
        (
            "csv\nkeys a,b,c,d",
            "\"x,\"\"\n\",,\"\"\r\nnext",
            r#"0 {"a":"x,\"\n","b":null,"c":"","d":null}"#,
        ),
        (
            "csv\nkeys a,b\nparser_type fast",
            "x\"y",
            r#"0 {"a":"x\"y"}"#,
        ),
        ("none\nmessage_key k", "x", r#"0 {"k":"x"}"#),
    ] {
        assert_eq!(parse(body, text), expected);
    }
    assert_eq!(parse("csv\nkeys a", "x\"y"), "StrayQuote");
}

#[test]
fn access_logs_give_their_fields() {
    let line = r#"h - - [01/Jan/1970:01:00:05 +0100] "GET /a b HTTP/1.1" 200 - "-" "x""#;
    let request = r#""method":"GET","path":"/a b""#;
    let apache2 = r#""code":200,"size":null,"referer":null,"agent":"x""#;
    assert_eq!(
        parse("apache2", line),
        format!(r#"5 {{"host":"h","user":null,{request},{apache2}}}"#)
    );
    let nginx = parse("nginx", &format!("{line} \"::1\""));
    assert!(nginx.contains(request) && nginx.ends_with(r#""http_x_forwarded_for":"::1"}"#));
    assert_eq!(parse("apache", line), "NoMatch");
    let error = parse(
        "apache_error\nutc",
        "[Thu Jan 01 00:00:05.1 1970] [warn] [pid 7] hi",
    );
    assert_eq!(error, r#"5 {"level":"warn","pid":"7","message":"hi"}"#);
}

#[test]
fn binary_data_may_hold_what_a_string_may_not() {
    let body = r"regexp
                 expression /(?<a>\S+) (?<b>.*)/";
    assert_eq!(parse_value(body, Value::Str(b"\xff b")), "InvalidUtf8");
    assert_eq!(
        parse_value(body, Value::Bin(b"\xe3\x81 b")),
        "0 {\"a\":\"\u{fffd}\",\"b\":\"b\"}"
    );
}

#[test]
fn a_parser_that_cannot_work_is_refused() {
    for (body, reason) in [
        ("regexp\nexpression /(a)/", "name at least one group"),
        ("json\ntypes a:int", "`int` is not one of"),
        ("json\ntime_type mixed", "needs time_format"),
        ("grok", "no parser `grok`"),
    ] {
        assert!(configured(body).err().unwrap().contains(reason), "{body}");
    }
}

#[test]
fn messagepack_gives_an_event_for_each_map_and_a_fault_costs_only_what_follows_it() {
    for (bytes, expected) in [
        (&b"\x81\xa1n\n"[..], r#"0 {"n":10}"#),
        (b"\x81\xa4time\x01\r\n", r#"0 {"time":1}"#),
        (b"\x80\x92\x80\x01\x80", "0 {}, 0 {}, NoMatch, 0 {}"),
        (b"\x80\x81\xa1n", "0 {}, NoMatch"),
        (b"\x80\xc1\x80", "0 {}, NoMatch"),
        (b"\xdd\xff\xff\xff\xff", "NoMatch"),
        (b"", "NoMatch"),
    ] {
        assert_eq!(parse_value("msgpack", Value::Str(bytes)), expected);
    }
    let timed = "msgpack\ntime_key t\ntime_type unixtime\ntypes n:string";
    let record = Value::Bin(b"\x82\xa1t\x05\xa1n\x01");
    assert_eq!(parse_value(timed, record), r#"5 {"n":"1"}"#);
    let parser = configured("msgpack").unwrap();
    assert_eq!(parser.rows(b"\x81\xa1n\n\x80").0.count(), 1);
}

proptest::proptest! {
    #[test]
    fn any_bytes_give_only_whole_messagepack_maps(bytes: Vec<u8>, first in 0x80..0xa0_u8) {
        let bytes = [&[first][..], &bytes].concat();
        configured("msgpack").unwrap().parse(Value::Bin(&bytes), |parsed| {
            if let Ok((_, record)) = parsed {
                let bytes = record.bytes();
                assert_eq!(logchute_event::value_len(bytes), Some(bytes.len()));
            }
        });
    }
}
