use std::io::Write;

use logchute_event::Time;
use logchute_net::listener::Listener;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::Http;
use logchute_net::testing::{Source, configure, until};

const JSON: &str = "Content-Type: application/json";
const FORM: &str = "Content-Type: application/x-www-form-urlencoded";

async fn start(lines: &str) -> Source {
    Source::start(Http::configure, lines).await
}

async fn begin(source: &Source, target: &str, headers: &[&str], body: &[u8]) -> TcpStream {
    let headers = String::from_iter(headers.iter().map(|header| format!("{header}\r\n")));
    let head = format!(
        "{target} HTTP/1.1\r\n{headers}Content-Length: {}\r\n\r\n",
        body.len()
    );
    let mut stream = TcpStream::connect(source.address).await.unwrap();
    stream
        .write_all(&[head.as_bytes(), body].concat())
        .await
        .unwrap();
    stream.shutdown().await.unwrap();
    stream
}

/// The answer, from its status on.
async fn answer(mut stream: TcpStream) -> String {
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer).await.unwrap();
    String::from_utf8_lossy(&answer).replacen("HTTP/1.1 ", "", 1)
}

async fn ask(source: &Source, target: &str, headers: &[&str], body: impl AsRef<[u8]>) -> String {
    answer(begin(source, target, headers, body.as_ref()).await).await
}

fn compressed<W: Write>(mut encoder: W, text: &str) -> W {
    encoder.write_all(text.as_bytes()).unwrap();
    encoder
}

fn gzip(text: &str) -> Vec<u8> {
    compressed(
        flate2::write::GzEncoder::new(Vec::new(), Default::default()),
        text,
    )
    .finish()
    .unwrap()
}

#[tokio::test]
async fn every_way_of_posting_gives_the_same_events() {
    let both = r#"[{"a":"x y"},{"b":200}]"#;
    let zlib = compressed(
        flate2::write::ZlibEncoder::new(Vec::new(), Default::default()),
        both,
    )
    .finish()
    .unwrap();
    let raw = compressed(
        flate2::write::DeflateEncoder::new(Vec::new(), Default::default()),
        both,
    )
    .finish()
    .unwrap();
    let multipart = format!(
        "--B\r\nContent-Disposition: form-data; filename=\"f\"; name=\"json\"\r\n\r\n{both}\r\n--B--\r\n"
    );
    let open_ended = multipart.replace("--B--", "--B");
    let cases: [(&str, &[&str], &[u8]); 18] = [
        ("", &[JSON, "Content-Encoding: UTF-8"], both.as_bytes()),
        (
            "",
            &[JSON, "Content-Encoding: gzip, ISO-8859-1"],
            &gzip(both),
        ),
        (
            "",
            &["Content-Type: application/json-patch+json"],
            both.as_bytes(),
        ),
        (
            "",
            &["Content-Type: application/jsonl"],
            b"{\"a\":\"x y\"}\n{\"b\":200}",
        ),
        ("", &[JSON], b"\xef\xbb\xbf[{\"a\":\"x y\"},{\"b\":200}]"),
        (r#"?json=[{"a":"x+y"},{"b":200}]"#, &[], b""),
        (
            "",
            &["Content-Type: multipart/form-data; boundary=B"],
            open_ended.as_bytes(),
        ),
        ("", &[JSON], both.as_bytes()),
        ("", &[FORM], br#"other=1&json=[{"a":"x+y"},%7B"b":200}]"#),
        (
            "?json=%5B%7B%22a%22:%22x%20y%22%7D,%7B%22b%22:200%7D%5D",
            &[],
            b"",
        ),
        ("", &[FORM], b"msgpack=%92%81%a1a%a3x+y\x81\xa1b\xcc\xc8"),
        (
            "",
            &["Content-Type: application/msgpack"],
            b"\x81\xa1a\xa3x y\x81\xa1b\xcc\xc8",
        ),
        (
            "",
            &["Content-Type: application/x-ndjson"],
            b"{\"a\":\"x y\"}\r\n\n{\"b\":200}",
        ),
        (
            "",
            &["Content-Type: multipart/form-data; boundary=\"B\""],
            multipart.as_bytes(),
        ),
        ("", &[JSON, "Content-Encoding: gzip"], &gzip(both)),
        ("", &[JSON, "Content-Encoding: deflate"], &zlib),
        ("", &[JSON, "Content-Encoding: deflate"], &raw),
        (
            "/",
            &["Content-Type: Application/JSON; charset=utf-8"],
            both.as_bytes(),
        ),
    ];
    for (rest, headers, body) in cases {
        let source = start("").await;
        let answer = ask(&source, &format!("POST /app/web{rest}"), headers, body).await;
        assert!(answer.starts_with("200"), "{headers:?}: {answer}");
        assert_eq!(
            source.recorder.lines(),
            [r#"app.web {"a":"x y"}"#, r#"app.web {"b":200}"#],
            "{headers:?}"
        );
    }
}

#[tokio::test]
async fn the_answer_waits_for_the_sync_and_a_stop_waits_for_the_answer() {
    let source = start("").await;
    source.recorder.syncs.send_replace(false);
    let stream = begin(&source, "POST /t", &[JSON], b"{}").await;
    until("it is submitted", || source.recorder.events().len() == 1).await;
    assert!(stream.try_read(&mut [0]).is_err());
    tokio::join!(source.input.stop(), async {
        source.recorder.syncs.send_replace(true)
    });
    assert!(answer(stream).await.starts_with("200"));
}

#[tokio::test]
async fn raw_queries_are_read_in_each_request_of_a_connection_and_bodies_stay_as_they_are() {
    let source = start("").await;
    let mut stream = TcpStream::connect(source.address).await.unwrap();
    let raw = "POST /t?json={\"a\":\"<é>\"} HTTP/1.1\r\n\r\n";
    let form =
        format!("POST /t HTTP/1.1\r\n{FORM}\r\nContent-Length: 19\r\n\r\nA /?\"&json={{\"b\":12}}");
    for request in [raw, &form, raw] {
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.push(stream.read_u8().await.unwrap());
        }
        assert!(head.starts_with(b"HTTP/1.1 200"));
    }
    let expected = [r#"t {"a":"<é>"}"#, r#"t {"b":12}"#, r#"t {"a":"<é>"}"#];
    assert_eq!(source.recorder.lines(), expected);
}

#[tokio::test]
async fn a_client_that_sends_its_whole_body_first_can_read_an_early_refusal() {
    let source = start("body_size_limit 1k\ncors_allow_origins https://a.test").await;
    let body = vec![b' '; 20 << 20];
    for (header, status) in [
        (JSON, "413"),
        ("Origin: https://b.test", "403"),
        ("no header", "400"),
    ] {
        let answer = ask(&source, "POST /t", &[header], &body).await;
        assert!(answer.starts_with(status), "{answer}");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_waiting_request_is_dropped_if_its_client_leaves_and_answered_if_it_only_half_closes() {
    let source = start("").await;
    source.recorder.has_room.send_replace(false);
    drop(begin(&source, "POST /left", &[JSON], b"{}").await);
    let waiting = begin(&source, "POST /waited", &[JSON], b"{}").await;
    let counters = source.input.counters();
    until("one is closed", || counters.connections_closed.get() == 1).await;
    waiting.readable().await.unwrap();
    source.recorder.has_room.send_replace(true);
    assert!(answer(waiting).await.starts_with("200 OK"));
    assert_eq!(source.recorder.lines(), ["waited {}"]);
}

#[tokio::test]
async fn what_fluentd_passes_over_in_silence_is_counted() {
    let (section, context) =
        logchute_core::testing::section("<source>\nbind 127.0.0.1\nport 0\n</source>");
    let http = Http::configure(&section, &context).unwrap();
    let source = Source::serve(Listener::new(http)).await;
    for (target, header, body, kind) in [
        ("GET /t?json={}", FORM, "", "not_posted"),
        (
            "POST /t",
            "Content-Encoding: latin1",
            "",
            "unknown_encoding",
        ),
        ("POST /t?json={}", FORM, "json={}", "unread_parameter"),
        ("POST /t?time=20240517", JSON, "{}", "unlikely_time"),
    ] {
        assert_eq!(context.warning(kind).count(), 0);
        ask(&source, target, &[header], body).await;
        assert_eq!(context.warning(kind).count(), 1, "{kind}");
    }
}

#[tokio::test]
async fn the_time_comes_from_the_url_or_else_from_the_record() {
    let source = start("").await;
    ask(&source, "POST /t?time=5.25", &[JSON], r#"{"time":7}"#).await;
    ask(
        &source,
        "POST /t",
        &[JSON],
        r#"[{"time":7,"n":1},{"time":null}]"#,
    )
    .await;
    let times = Vec::from_iter(source.recorder.events().iter().map(|event| event.1));
    assert_eq!(
        times[..2],
        [
            Time {
                seconds: 5,
                nanos: 250_000_000
            },
            Time::from_seconds(7)
        ]
    );
    assert!(times[2].seconds > 1_700_000_000);
    assert_eq!(
        source.recorder.lines(),
        [r#"t {"time":7}"#, r#"t {"n":1}"#, "t {}"]
    );
}

#[tokio::test]
async fn a_date_is_not_taken_for_seconds_whether_it_is_a_string_or_binary_data() {
    let source = start("").await;
    for header in [&b"\xaa"[..], b"\xc4\x0a"] {
        let body = [b"\x81\xa4time", header, b"2024-03-10"].concat();
        let answer = ask(
            &source,
            "POST /t",
            &["Content-Type: application/msgpack"],
            body,
        )
        .await;
        assert!(answer.contains("must hold Unix seconds"), "{answer}");
    }
    assert_eq!(source.recorder.events(), []);
}

#[tokio::test]
async fn headers_parameters_and_the_address_are_added() {
    let source =
        start("add_http_headers\nadd_query_params\nadd_remote_addr\nadd_tag_prefix in").await;
    ask(&source, "POST /t?my-key=a+b", &[JSON], "{}").await;
    let fields =
        r#""HTTP_CONTENT_TYPE":"application/json","HTTP_CONTENT_LENGTH":"2","QUERY_MY_KEY":"a b""#;
    assert_eq!(
        source.recorder.lines(),
        [format!(r#"in.t {{{fields},"REMOTE_ADDR":"127.0.0.1"}}"#)]
    );
    ask(
        &source,
        "POST /t",
        &[JSON, "X-Forwarded-For: 192.0.2.7, 10.0.0.1"],
        "{}",
    )
    .await;
    assert!(source.recorder.lines()[1].ends_with(r#""REMOTE_ADDR":"192.0.2.7"}"#));
}

#[tokio::test]
async fn a_rejection_names_its_cause_and_stores_nothing() {
    let source = start("body_size_limit 2k\ndecompression_size_limit 100k\nadd_remote_addr").await;
    let zipped = [JSON, "Content-Encoding: gzip"];
    let many = gzip(&format!("[{}{{}}]", "{},".repeat(20_000)));
    let cases: [(_, &[&str], &[u8], _, _); 12] = [
        ("/t", &[], b"{}", "400", "'json', 'ndjson' or 'msgpack'"),
        ("/t", &[JSON], b"{\"a\":", "400", "cut short"),
        ("/t", &[JSON], b"7", "400", "not a map"),
        ("/t", &[FORM], b"msgpack=%80%81", "400", "cut short"),
        (
            "/t",
            &[JSON],
            br#"[{},{"time":"2024-03-10T12:00:00Z"}]"#,
            "400",
            "time",
        ),
        ("/t?time=noon", &[JSON], b"{}", "400", "time"),
        ("/t", &zipped, b"{}", "400", "decompress"),
        ("/t", &[JSON, "Content-Encoding: br"], b"{}", "415", "gzip"),
        ("/t", &[JSON], &[b' '; 3000], "413", "body_size_limit"),
        (
            "/t",
            &zipped,
            &gzip(&" ".repeat(200_000)),
            "413",
            "decompression_size_limit",
        ),
        ("/t", &zipped, &many, "413", "decompression_size_limit"),
        ("/refused", &[JSON], b"{}", "500", "not this tag"),
    ];
    for (path, headers, body, status, cause) in cases {
        let answer = ask(&source, &format!("POST {path}"), headers, body).await;
        assert!(
            answer.starts_with(status) && answer.contains(cause),
            "{cause}: {answer}"
        );
    }
    assert_eq!(
        (
            source.recorder.events().len(),
            source.input.counters().refused_frames.get()
        ),
        (0, 12)
    );
    assert!(
        ask(&source, "POST /unsynced", &[JSON], "{}")
            .await
            .starts_with("500")
    );
}

#[tokio::test]
async fn a_line_that_is_no_event_is_counted_and_the_other_lines_are_kept() {
    let source = start("use_204_response").await;
    let body = format!("{}{{broken\n7\n", "{\"n\":1}\n".repeat(5000));
    assert!(
        ask(
            &source,
            "POST /t",
            &["Content-Type: application/x-ndjson"],
            body
        )
        .await
        .starts_with("204")
    );
    assert_eq!(
        (
            source.recorder.events().len(),
            source.input.counters().invalid_entries.get()
        ),
        (5000, 2)
    );
}

#[tokio::test]
async fn only_listed_origins_may_post_from_a_browser() {
    let source = start("cors_allow_origins https://*.example.com,https://a.test\ncors_allow_credentials\nrespond_with_empty_img").await;
    for (origin, allowed) in [
        ("https://x.example.com", true),
        ("https://a.test", true),
        ("https://a.test.other", false),
    ] {
        let headers = [
            JSON,
            "Access-Control-Request-Method: POST",
            &format!("Origin: {origin}"),
        ];
        for method in ["OPTIONS", "POST"] {
            let answer = ask(&source, &format!("{method} /t"), &headers, "{}").await;
            assert!(
                answer.starts_with(if allowed { "200" } else { "403" }),
                "{answer}"
            );
            assert_eq!(
                answer.contains(&format!("Access-Control-Allow-Origin: {origin}\r\n")),
                allowed
            );
            assert_eq!(answer.contains("GIF89a"), allowed && method == "POST");
        }
    }
    assert!(ask(&source, "GET /", &[], "").await.starts_with("200"));
    assert_eq!(source.recorder.events().len(), 2);
    assert!(
        configure(
            Http::configure,
            "cors_allow_origins *\ncors_allow_credentials"
        )
        .is_err()
    );
}

#[tokio::test]
async fn idle_connections_and_stalled_bodies_are_ended() {
    for (limit, sent, expected) in [
        ("keepalive_timeout", "", ""),
        (
            "frame_timeout",
            "POST /t HTTP/1.1\r\nContent-Length: 9\r\n\r\n{",
            "408",
        ),
    ] {
        let source = start(&format!("{limit} 0.05")).await;
        let mut stream = TcpStream::connect(source.address).await.unwrap();
        stream.write_all(sent.as_bytes()).await.unwrap();
        assert!(answer(stream).await.starts_with(expected));
    }
}

#[tokio::test]
async fn parse_sections_and_the_old_format_decide_how_a_body_is_read() {
    let regexp = r"/^(?<time>\d+) (?<word>.*)$/";
    let cases = [
        (
            format!("<parse>\n@type regexp\nexpression {regexp}\ntime_type unixtime\n</parse>"),
            "60 hello",
        ),
        (format!("format {regexp}\ntime_format %s"), "60 hello"),
        (
            "<parse>\ntime_key at\ntime_format %F %R %z\n</parse>".into(),
            r#"{"at":"1970-01-01 00:01 +0000","word":"hello"}"#,
        ),
        (
            "time_key at\ntime_format %F %R %z".into(),
            r#"{"at":"1970-01-01 00:01 +0000","word":"hello"}"#,
        ),
        ("format default".into(), r#"{"time":60,"word":"hello"}"#),
    ];
    for (lines, body) in cases {
        let source = start(&lines).await;
        assert!(
            ask(&source, "POST /t", &[JSON], body)
                .await
                .starts_with("200"),
            "{lines}"
        );
        assert!(
            ask(&source, "POST /t", &[JSON], "other")
                .await
                .starts_with("400"),
            "{lines}"
        );
        assert_eq!(
            source.recorder.events(),
            [(
                "t".into(),
                Time::from_seconds(60),
                r#"{"word":"hello"}"#.into()
            )]
        );
    }
}

#[tokio::test]
async fn each_row_of_a_body_is_an_event() {
    let two = [r#"t {"a":"1","b":"x"}"#, r#"t {"a":"2","b":"y"}"#].as_slice();
    let (csv, tsv) = ("@type csv\nkeys a,b", "@type tsv\nkeys a,b");
    let regexp = r"@type regexp
        expression /^(?<a>\d) (?<b>.*)$/";
    let spanning = [r#"t {"a":"1","b":"x\n2 y"}"#].as_slice();
    for (parser, body, expected, skipped) in [
        (csv, "1,x\n2,y\n", two, 0),
        (csv, "1,x\r2,y", two, 0),
        (csv, "\u{feff}A,B\r\n\r\n1,x\r\n\"2\",y\r\n", two, 1),
        (csv, "1,\"x\n2 y\"\n", spanning, 0),
        (
            csv,
            "\"\"\"\n\",x\n2,y",
            &[r#"t {"a":"\"\n","b":"x"}"#, two[1]],
            0,
        ),
        (tsv, "a\tb\n1\tx\r\n2\ty\r\n", two, 1),
        (tsv, "1\tx\r2\ty", two, 0),
        (tsv, "1\tx\r\n\u{feff}2\ty\r\n\u{1a}", two, 0),
        (regexp, "1 x\r2 y\r", two, 0),
        (regexp, "1 x\ry", &[r#"t {"a":"1","b":"x\ry"}"#], 0),
        ("@type ltsv", "a:1\tb:x\n\na:2\tb:y\n", two, 0),
        (regexp, "1 x\r\n2 y\r\n", two, 0),
        (regexp, "title\n1 x\n2 y", two, 1),
        (&format!("{regexp}m"), "1 x\n2 y", spanning, 0),
        (
            "@type json",
            "{\"a\":\"1\",\"b\":\"x\"}\n{\n{\"a\":\"2\",\"b\":\"y\"}",
            two,
            1,
        ),
        (
            "@type json",
            "{\n\"a\":\"1\",\n\"b\":\"x\"}\n",
            &two[..1],
            0,
        ),
        ("@type none", "1\n2\n", &[r#"t {"message":"1\n2\n"}"#], 0),
    ] {
        let source = start(&format!("<parse>\n{parser}\n</parse>")).await;
        let answer = ask(&source, "POST /t", &[], body).await;
        assert!(answer.starts_with("200"), "{body:?}: {answer}");
        assert_eq!(source.recorder.lines(), expected, "{body:?}");
        assert_eq!(
            source.input.counters().invalid_entries.get(),
            skipped,
            "{body:?}"
        );
    }
}

#[tokio::test]
async fn a_body_gives_the_same_events_however_it_was_saved() {
    let utf_16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let lines = "{\"a\":\"é\",\"b\":\"1\"}\r\n".repeat(2);
    for (conf, body) in [
        ("", lines.clone().into_bytes()),
        ("", lines.replace('\n', "").into_bytes()),
        ("", utf_16(&format!("\u{feff}{lines}"))),
        ("format tsv\nkeys a,b", utf_16("\u{feff}é\t1\r\né\t1\r\n")),
    ] {
        let source = start(conf).await;
        ask(&source, "POST /t", &[JSON], &body).await;
        let expected = [r#"t {"a":"é","b":"1"}"#; 2];
        assert_eq!(source.recorder.lines(), expected, "{body:?}");
    }
}

#[tokio::test]
async fn a_header_in_another_order_than_the_keys_is_refused() {
    let source = start("format csv\nkeys a,b").await;
    let answer = ask(&source, "POST /t", &[], "b,a\nx,1\n").await;
    assert!(answer.starts_with("400") && answer.contains("another order"));
    assert_eq!(source.recorder.events(), []);
}

#[tokio::test]
async fn access_logs_are_read_line_by_line_and_a_broken_row_is_named() {
    let line =
        "192.0.2.1 - - [10/Mar/2024:12:00:00 +0000] \"GET / HTTP/1.1\" 200 5 \"-\" \"curl\"\n";
    for parser in ["apache", "apache2", "nginx"] {
        let source = start(&format!("format {parser}")).await;
        ask(&source, "POST /t", &[], line.repeat(3)).await;
        assert_eq!(source.recorder.events().len(), 3, "{parser}");
    }
    let source = start("format csv\nkeys a,b").await;
    let answer = ask(&source, "POST /t", &[], "1,x\n2,5\" disk\n3,z").await;
    assert!(
        answer.starts_with("400") && answer.contains("row 2"),
        "{answer}"
    );
    assert_eq!(source.recorder.events(), []);
}
