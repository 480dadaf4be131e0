use std::io::Write;

use logchute_event::Time;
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
    let cases: [(&str, &[&str], &[u8]); 11] = [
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
