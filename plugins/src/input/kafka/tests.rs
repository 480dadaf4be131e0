//! The events that messages give, and the confs that are refused. `tests/hadoop` has real brokers.

use logchute_core::api::{BoxFuture, Durable, Frame, Receipt, Refusal};
use logchute_core::testing::{self, packed, shown};
use logchute_event::{Event, Time};
use logchute_kafka::read::{Batch, Message};

use super::*;

#[derive(Default)]
struct Shown(Vec<String>);

impl Shown {
    fn add(&mut self, tag: &str, Event { mut time, record }: Event<'_>) {
        if (Time::now().seconds - time.seconds).abs() < 600 {
            time.seconds = 0;
        }
        self.0
            .push(format!("{tag} {}", shown(time, record.bytes())));
    }
}

impl Frame for Shown {
    fn emit(&mut self, tag: &str, events: &[Event<'_>]) -> Result<(), Refusal> {
        events.iter().for_each(|&event| self.add(tag, event));
        Ok(())
    }

    fn emit_error(&mut self, tag: &str, event: Event<'_>, _: &str) -> Result<(), Refusal> {
        self.add(&format!("@ERROR {tag}"), event);
        Ok(())
    }

    fn submit(self: Box<Self>, _: Option<Receipt>) -> BoxFuture<'static, Result<Durable, Refusal>> {
        unreachable!("it is only filled")
    }
}

/// The events of these values at the offsets from 7 on. The time of reading shows as 0.
fn events(parameters: &str, values: &[&[u8]]) -> Vec<String> {
    let (section, context) = testing::section(&format!("<source>\n{parameters}\n</source>"));
    let events = Events::configure(&section, &context).unwrap();
    let (mut batch, headers, mut frame) =
        (Batch::default(), packed(r#"{"h":"1"}"#), Shown::default());
    for (offset, &value) in (7..).zip(values) {
        let (timestamp, key, headers) = (Some(5500), Some(&b"k"[..]), Some(&headers[..]));
        batch.push(
            "t",
            2,
            Message {
                offset,
                timestamp,
                key,
                value: Some(value),
                headers,
            },
        );
    }
    events.emit(&batch, &mut frame).unwrap();
    frame.0
}

#[test]
fn each_format_keeps_all_fields() {
    let expected = [r#"t 0 {"time":"x","a":null}"#];
    assert_eq!(events("", &[br#"{"time":"x","a":null}"#]), expected);
    assert_eq!(events("format ltsv", &[b"time:x\ta:\n"]), expected);
    assert_eq!(
        events(
            "<parse>\n@type msgpack\n</parse>",
            &[b"\x82\xa4time\xa1x\xa1a\xc0"]
        ),
        expected
    );
    assert_eq!(
        events("format ltsv", &[br"a:1\t2:\\n"]),
        [r#"t 0 {"a":"1\t2:\\n"}"#]
    );
    assert_eq!(
        events("format text\nmessage_key m", &[b"{"]),
        [r#"t 0 {"m":"{"}"#]
    );
    let regexp = "format regexp\nexpression /(?<a>.)-/";
    assert_eq!(events(regexp, &[b"x-"]), [r#"t 0 {"a":"x"}"#]);
}

#[test]
fn the_place_the_key_and_the_headers_are_laid_over_the_record() {
    let parameters =
        "add_offset_in_record\nadd_headers\nkafka_message_key key\nadd_prefix p\nadd_suffix s";
    let expected = r#"p.t.s 0 {"h":"1","a":1,"kafka_topic":"t","kafka_partition":2,"kafka_offset":7,"key":"k"}"#;
    assert_eq!(events(parameters, &[br#"{"h":0,"a":1}"#]), [expected]);
}

#[test]
fn the_time_and_the_tag_come_from_where_the_conf_says() {
    assert_eq!(events("time_source kafka", &[b"{}"]), ["t 5 {}"]);
    let values: [&[u8]; 2] = [
        br#"{"tag":"a","time":9.5}"#,
        br#"{"tag":"b","time":"1970-01-01T00:00:08Z"}"#,
    ];
    let shown = events("use_record_time\ntag_source record", &values);
    assert_eq!(
        Vec::from_iter(shown.iter().map(|it| &it[..3])),
        ["a 9", "b 8"]
    );
    let parsed = "time_source record\ntime_format %s\nformat /(?<time>.) (?<a>.)/";
    assert_eq!(events(parsed, &[b"3 x"]), [r#"t 3 {"a":"x"}"#]);
}

#[test]
fn an_event_of_flumes_has_its_own_time_and_headers() {
    let parameters = "parse_as_flume_event\nformat text\nadd_headers\ntime_source kafka";
    let event = b"\x02\x12timestamp\x089000\x00\x04hi";
    assert_eq!(
        events(parameters, &[event]),
        [r#"t 9 {"message":"hi","h":"1","timestamp":"9000"}"#]
    );
}

#[test]
fn a_message_that_gives_no_event_goes_to_error_with_its_place() {
    for (parameters, value) in [
        ("", "{"),
        ("", "[1]"),
        ("", ""),
        ("format ltsv", "text"),
        ("format msgpack", "12"),
        ("format apache2", "text"),
        ("parse_as_flume_event", "text"),
        ("time_source record", "{}"),
        ("tag_source record", "{}"),
    ] {
        let place = r#""kafka_topic":"t","kafka_partition":2,"kafka_offset":7"#;
        let expected = format!(r#"@ERROR t 0 {{{place},"message":"{value}"}}"#);
        assert_eq!(
            events(parameters, &[value.as_bytes()]),
            [expected],
            "{parameters}"
        );
    }
}

#[test]
fn an_error_keeps_the_key_and_the_headers_that_the_conf_asks_for() {
    let place = r#""kafka_topic":"t","kafka_partition":2,"kafka_offset":7"#;
    assert_eq!(
        events(
            "add_offset_in_record\nadd_headers\nkafka_message_key key",
            &[b"{"]
        ),
        [format!(
            r#"@ERROR t 0 {{{place},"message":"{{","key":"k","h":"1"}}"#
        )]
    );
}

fn report(plugin: &Plugin<dyn Input>, parameters: &str) -> String {
    let conf = format!("<system>\nroot_dir /nowhere\n</system>\n<source>\n{parameters}\n</source>");
    let (section, context) = testing::section(&conf);
    if (plugin.configure)(&section, &context).is_err() {
        section.ignore();
    }
    testing::report(&section)
}

#[test]
fn a_conf_that_cannot_work_names_its_cause_and_no_secret() {
    for (parameters, cause) in [
        ("username u\npassword hunter2", "a password needs TLS"),
        (
            "username u\npassword hunter2\nkafka_configs fetch.min.bytes:1",
            "a password needs TLS",
        ),
        ("kafka_configs a:b,sasl.password=hunter2", "key:value"),
        ("kafka_configs max.poll.interval.ms:1000", "must be >="),
        ("brokers a:9092 b:9092", "commas"),
        ("brokers SSL://a:9092,b:port", "HOST:PORT"),
        ("username u", "both `username` and `password`"),
        (
            "username u\npassword hunter2\nscram_mechanism md5",
            "sha256 or sha512",
        ),
        ("keytab /k", "set `principal`"),
        ("ssl_client_cert /c", "go together"),
        (
            r#"kafka_configs {"sasl.password":"hunter2","no.such":1}"#,
            "no.such",
        ),
        (
            "kafka_configs {\n\"sasl.password\": \"hunter2\" x\n}",
            "kafka_configs",
        ),
        (
            r#"kafka_configs {"partition.assignment.strategy":"cooperative-sticky"}"#,
            "is ignored",
        ),
    ] {
        let conf = format!("topics t\nconsumer_group g\n{parameters}");
        let text = format!("<source>\n{conf}\n</source>");
        let report = match logchute_conf::Conf::parse("test.conf", text.as_bytes()) {
            Ok(_) => report(&GROUP_PLUGIN, &conf),
            Err(report) => format!("kafka_configs {report}"),
        };
        assert!(
            report.contains(cause) && !report.contains("hunter2"),
            "{report}"
        );
    }
    assert!(report(&RDKAFKA_PLUGIN, "topics t").contains("group.id"));
    assert!(report(&PARTITIONS_PLUGIN, "topics t\noffset_zookeeper z").contains("next_offset"));
    let typed = "topics t\nconsumer_group g\nusername u\npassword p\nscram_mechanism SCRAM-SHA-512\n\
                 ssl_ca_certs_from_system true\noffset_commit_interval 5\nretry_emit_limit 3";
    assert_eq!(report(&GROUP_PLUGIN, typed), "");
    for lines in [
        "username ''\npassword ''\nscram_mechanism ''\nprincipal ''\nkeytab ''\nzookeeper ''",
        "brokers SSL://a:9093, [::1]:9092,b",
        "session_timeout 600",
        r#"kafka_configs {"message.timeout.ms":300000,"max.in.flight":10,"message.max.bytes":9000000}"#,
    ] {
        let conf = format!("topics t\nconsumer_group g\n{lines}");
        assert_eq!(report(&GROUP_PLUGIN, &conf), "", "{lines}");
    }
}
