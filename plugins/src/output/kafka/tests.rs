//! The messages that events give. `tests/hadoop` has real brokers.

use logchute_core::testing::{self, TIME, packed};
use logchute_event::Event;
use logchute_kafka::write::Record;

use super::*;

/// The topic and the stored record of an event with the tag `a.b`.
fn stored(kind: &'static str, parameters: &str, json: &str) -> (String, Vec<u8>) {
    let conf = format!("<system>\nroot_dir /nowhere\n</system>\n<match>\n{parameters}\n</match>");
    let (section, context) = testing::section(&conf);
    let output = configure(kind, &section, &context);
    assert_eq!(testing::report(&section), "");
    let (output, record) = (output.unwrap(), packed(json));
    let event = Event {
        time: TIME,
        record: logchute_event::Record::new(&record),
    };
    let buffered = output.as_any().downcast_ref::<Buffered>().unwrap();
    let preview = buffered.preview("a.b", event).unwrap();
    (preview.path, preview.line)
}

fn value(kind: &'static str, parameters: &str, json: &str) -> String {
    let (_, stored) = stored(kind, parameters, json);
    String::from_utf8(Record::read(&stored).unwrap().value.to_vec()).unwrap()
}

#[test]
fn the_topic_is_the_first_of_template_field_default_and_tag() {
    for (kind, parameters, topic) in [
        (
            "kafka2",
            "topic x-${tag[1]}-${other}\ndefault_topic d",
            "x-b-_o",
        ),
        ("kafka2", "default_topic d", "own"),
        ("kafka2", "default_topic d\n<buffer tag>\n</buffer>", "d"),
        ("kafka2", "<buffer tag>\n</buffer>", "a.b"),
        (
            "rdkafka2",
            "topic_key other\n<buffer other>\n</buffer>",
            "_o",
        ),
        ("kafka_buffered", "topic_key other", "_o"),
        ("kafka", "topic_key none", "a.b"),
    ] {
        assert_eq!(
            stored(kind, parameters, r#"{"topic":"own","other":"_o"}"#).0,
            topic,
            "{parameters}"
        );
    }
}

#[test]
fn values_end_as_they_do_in_fluentd() {
    let format = |name| format!("<format>\n@type {name}\n</format>");
    let json = r#"{"message":"x\ty","n":{"m":1}}"#;
    assert_eq!(value("kafka2", &format("json"), json), json);
    assert_eq!(
        value("rdkafka2", &format("json\nadd_newline true"), json),
        format!("{json}\n")
    );
    assert_eq!(
        value("kafka2", &format("ltsv"), r#"{"a":"x\ty","b":null}"#),
        "a:x\\ty\tb:"
    );
    assert_eq!(value("kafka2", &format("single_value"), json), "x\ty\n");
    assert_eq!(value("rdkafka2", &format("single_value"), json), "x\ty");
    assert_eq!(value("kafka2", "record_key $.n", json), r#"{"m":1}"#);
    assert_eq!(value("kafka2", "record_key message", json), r#""x\ty""#);
    let old = "output_include_tag true\noutput_include_time true";
    assert_eq!(
        value("kafka", old, "{}"),
        r#"{"time":1715938867,"tag":"a.b"}"#
    );
    let attributes = format!("{old}\noutput_data_type attr:a,b\nfield_separator COMMA");
    assert_eq!(
        value("kafka_buffered", &attributes, r#"{"b":2}"#),
        "a.b,1715938867,,2"
    );
}

#[test]
fn a_message_takes_its_parts_from_fields_that_the_value_may_leave_out() {
    let parameters = "exclude_message_key\nexclude_partition\nexclude_fields $.n.m\nuse_event_time\n\
                      headers {\"f\":\"1\"}\nheaders_from_record {\"r\":\"$.n.m\"}";
    let (_, stored) = stored(
        "kafka2",
        parameters,
        r#"{"message_key":21,"partition":"3","n":{"m":5}}"#,
    );
    let record = Record::read(&stored).unwrap();
    assert_eq!(
        (record.value, record.key),
        (&br#"{"n":{}}"#[..], Some(&b"21"[..]))
    );
    assert_eq!(
        (record.partition, record.timestamp),
        (Some(3), Some(1_715_938_867_007))
    );
    let headers = testing::shown(TIME, record.headers.unwrap().bytes());
    assert!(headers.ends_with(r#"{"f":"1","r":"5"}"#), "{headers}");
}

#[test]
fn the_partition_minus_one_is_any() {
    let partition = |parameters, json| {
        Record::read(&stored("kafka2", parameters, json).1)
            .unwrap()
            .partition
    };
    assert_eq!(partition("default_partition -1", "{}"), None);
    assert_eq!(
        partition("default_partition 1", r#"{"partition":-1}"#),
        None
    );
    assert_eq!(partition("", r#"{"partition":"x"}"#), Some(-2));
}

#[test]
fn the_partition_key_is_hashed_ahead_of_the_message_key() {
    let hash = |kind, parameters, json| {
        Record::read(&stored(kind, parameters, json).1)
            .unwrap()
            .hash
    };
    let both = r#"{"partition_key":"123456789","message_key":""}"#;
    assert_eq!(hash("kafka2", "", both), Some(0xcbf4_3926));
    assert_eq!(hash("rdkafka2", "", both), Some(0));
    assert_eq!(hash("kafka2", "", "{}"), None);
    // Java's producer gives -973932308 for this key, and drops the sign bit.
    let murmur = hash(
        "kafka2",
        "partitioner_hash_function murmur2",
        r#"{"message_key":"21"}"#,
    );
    assert_eq!(murmur, Some(-973_932_308_i32 as u32 & 0x7fff_ffff));
}
