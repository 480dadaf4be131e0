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
fn a_time_without_a_year_is_in_the_present_one() {
    let (seconds, _) = time("time_format %b %d", "Jul  1").unwrap();
    assert!(Time::now().seconds.abs_diff(seconds) < 190 * 86_400);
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
