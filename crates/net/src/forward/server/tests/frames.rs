//! What a session makes of bytes.

use proptest::prelude::*;

use super::*;

const GOOD: &str = r#"["t",1,{"n":1}]"#;
const GZIP: &str = r#"{"compressed":"gzip"}"#;

fn numbered_entries(count: usize) -> Vec<u8> {
    (0..count)
        .flat_map(|n| {
            msgpack(&format!(
                r#"[1,{{"n":{n},"pad":"{}"}}]"#,
                "x".repeat(n % 200)
            ))
        })
        .collect()
}

fn nested(levels: usize) -> String {
    format!("{}1{}", r#"{"a":"#.repeat(levels), "}".repeat(levels))
}

#[test]
fn every_capture_gives_the_same_whole_and_byte_by_byte() {
    for path in captures("", ".bin") {
        let bytes = std::fs::read(&path).unwrap();
        let whole = Bench::new("").play(&bytes);
        assert_eq!(whole.fault, "", "{path:?}");
        assert!(
            whole.events.len() as u64 + whole.other_signals > 0,
            "{path:?}"
        );
        assert_eq!(Bench::new("").play_cut(&bytes, &[1]), whole, "{path:?}");
    }
}

proptest! {
    #[test]
    fn any_cutting_gives_the_same_result_even_of_damaged_bytes(
        paths in prop::collection::vec(prop::sample::select(captures("", ".bin")), 1..4),
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..3),
        sizes in prop::collection::vec(1..700_usize, 1..8),
    ) {
        let mut bytes: Vec<u8> = paths.iter().flat_map(|path| std::fs::read(path).unwrap()).collect();
        for (place, byte) in damage {
            *place.get_mut(&mut bytes) = byte;
        }
        let mut bench = Bench::new("");
        let (mut whole, mut cut) = (bench.play(&bytes), bench.play_cut(&bytes, &sizes));
        // Of two faults in one frame, either may be found first.
        whole.fault.truncate(0);
        cut.fault.truncate(0);
        prop_assert_eq!(whole, cut);
    }
}

#[test]
fn large_frames_of_every_mode_arrive_in_order_and_in_several_steps() {
    let count = 45_000;
    let entries = numbered_entries(count);
    let mut forward = b"\x92\xa1t".to_vec();
    pack::array(&mut forward, count);
    let members: Vec<u8> = entries.chunks(999_999).flat_map(gzip).collect();
    let zstd: Vec<u8> = entries
        .chunks(999_999)
        .flat_map(|piece| zstd::bulk::compress(piece, 1).unwrap())
        .collect();
    let frames = [
        [forward, entries.clone()].concat(),
        packed(&entries, "{}"),
        packed(&members, GZIP),
        packed(&zstd, r#"{"compressed":"zstd"}"#),
    ];
    for frame in frames {
        let mut bench = Bench::new("");
        let outcome = bench.play(&frame);
        assert_eq!((outcome.fault.as_str(), outcome.events.len()), ("", count));
        assert!(
            outcome
                .events
                .iter()
                .enumerate()
                .all(|(n, event)| event.2.starts_with(&format!(r#"{{"n":{n},"#)))
        );
        assert_eq!(bench.recorder.frames.lock().len(), 1);
        assert!(bench.steps > 40);
    }
}

#[test]
fn frames_without_acks_share_a_batch_and_one_with_an_ack_has_its_own() {
    let frames = [
        GOOD,
        r#"["u",[[1,{"n":2}]]]"#,
        r#"["t",1,{"n":3},{"chunk":"c"}]"#,
        GOOD,
        GOOD,
    ];
    let mut bench = Bench::new("");
    let outcome = bench.play(&frames.map(msgpack).concat());
    let sizes: Vec<_> = bench.recorder.frames.lock().iter().map(Vec::len).collect();
    assert_eq!(sizes, [2, 1, 2]);
    assert_eq!(outcome.replies, [msgpack(r#"{"ack":"c"}"#)]);
    assert_eq!(bench.recorder.receipts.lock()[0].frame, 3);
    assert_eq!(bench.recorder.lines()[1], r#"u {"n":2}"#);
}

#[test]
fn a_bad_frame_costs_only_itself_and_names_its_cause() {
    let entry = msgpack(r#"[1,{"n":2}]"#);
    let zipped = gzip(&entry);
    let cases = [
        (b"GET / HTTP/1.1\r\n".to_vec(), "looks like HTTP"),
        (b"\x16\x03\x01".to_vec(), "looks like TLS"),
        (b"\x95".to_vec(), "two to four"),
        (b"\x93\xa1t\xc1".to_vec(), "not MessagePack"),
        (
            b"\x93\xa1t\xc6\xff\xff\xff\xff".to_vec(),
            "chunk_size_limit",
        ),
        (
            b"\x93\xa1t\xdd\xff\xff\xff\xff".to_vec(),
            "chunk_size_limit",
        ),
        (
            b"\x93\xa1t\x01\xdf\xff\xff\xff\xff".to_vec(),
            "chunk_size_limit",
        ),
        (b"\x93\xa1t\x01".to_vec(), "middle of a frame"),
        (
            msgpack(&format!(r#"["t",1,{}]"#, nested(513))),
            "nesting_limit",
        ),
        (
            msgpack(&format!(r#"["t",[[1,{}]]]"#, nested(513))),
            "nesting_limit",
        ),
        (
            packed(&msgpack(&format!("[1,{}]", nested(513))), "{}"),
            "nesting_limit",
        ),
        (
            msgpack(&format!(r#"["{}",1,{{}}]"#, "t".repeat(20_000))),
            "16 KiB",
        ),
        (
            packed(&[&entry[..], &entry[..3]].concat(), "{}"),
            "cut short",
        ),
        (
            packed(&gzip(&[&entry[..], &entry[..3]].concat()), GZIP),
            "cut short",
        ),
        (
            packed(&zipped[..zipped.len() - 1], GZIP),
            "cannot decompress",
        ),
        (packed(&entry, GZIP), "cannot decompress"),
        (packed(&entry, r#"{"compressed":"lz4"}"#), "none of gzip"),
        (
            packed(&gzip(&entry.repeat(20_000)), GZIP),
            "decompression_size_limit",
        ),
        (msgpack(r#"["refused",1,{}]"#), "not this tag"),
    ];
    for (bad, cause) in cases {
        let mut bench = Bench::new("decompression_size_limit 100k");
        let outcome = bench.play(&[msgpack(GOOD), msgpack(GOOD), bad].concat());
        assert!(outcome.fault.contains(cause), "{cause}: {}", outcome.fault);
        assert_eq!(bench.recorder.lines(), [r#"t {"n":1}"#; 2], "{cause}");
    }
}

#[test]
fn a_bad_json_frame_costs_only_itself() {
    let deep = format!(r#"["t",1,{}]"#, nested(513));
    let cases = [
        (r#"["t",1,{"n":}]"#, "invalid JSON"),
        ("{}", "must be an array"),
        (&deep, "nesting_limit"),
        (&"[".repeat(9000), "chunk_size_limit"),
    ];
    for (bad, cause) in cases {
        let outcome =
            Bench::new("chunk_size_limit 8k").play(format!("{GOOD}\n {GOOD}{bad}").as_bytes());
        assert!(outcome.fault.contains(cause), "{cause}: {}", outcome.fault);
        assert_eq!(outcome.events.len(), 2, "{cause}");
    }
    assert_eq!(
        Bench::new("").play(format!("{GOOD}\r\n").as_bytes()).fault,
        ""
    );
}

#[test]
fn a_record_may_be_nested_up_to_the_limit_in_every_mode() {
    let entry = format!("[1,{}]", nested(512));
    let forward = format!(r#"["t",[{entry}]]"#);
    let message = msgpack(&format!(r#"["t",1,{}]"#, nested(512)));
    for frame in [
        message,
        msgpack(&forward),
        packed(&msgpack(&entry), "{}"),
        forward.into_bytes(),
    ] {
        assert_eq!(Bench::new("").play(&frame).events.len(), 1);
    }
}

#[test]
fn an_entry_that_is_no_event_is_counted_and_its_neighbours_are_kept() {
    let frame = r#"["t",[[1,{"n":1}],7,[1],[1,"text"],["noon",{}],[null,{}],[1,{"n":2},"extra"]],{"chunk":"c"}]"#;
    let mut bench = Bench::new("");
    let outcome = bench.play(
        &[
            msgpack(frame),
            vec![0xc0],
            msgpack(r#"[5,1,{}]"#),
            msgpack(r#"["t",1]"#),
        ]
        .concat(),
    );
    assert_eq!(bench.recorder.lines(), [r#"t {"n":1}"#, r#"t {"n":2}"#]);
    assert_eq!(
        (
            outcome.invalid,
            outcome.replies.len(),
            outcome.fault.as_str()
        ),
        (7, 1, "")
    );
    assert_eq!(
        Bench::new("skip_invalid_event false")
            .play(&msgpack(frame))
            .events[1]
            .1,
        NOW
    );
}

#[test]
fn float_times_and_unknown_ext_values_are_accepted_and_time_zero_is_now() {
    let timestamp = b"\x93\xa1t\xd6\xff\x00\x00\x00\x09\x81\xa1x\xd4\x2a\x01".to_vec();
    let outcome = Bench::new("").play(
        &[
            msgpack(r#"["t",5.25,{}]"#),
            timestamp,
            msgpack(r#"["t",0,{}]"#),
        ]
        .concat(),
    );
    let times: Vec<_> = outcome.events.iter().map(|event| event.1).collect();
    assert_eq!(
        times,
        [
            Time {
                seconds: 5,
                nanos: 250_000_000
            },
            Time::from_seconds(9),
            NOW
        ]
    );
}

#[test]
fn tags_are_replaced_and_source_keys_cannot_be_forged() {
    let mut bench =
        Bench::new("tag new\nadd_tag_prefix in\nsource_address_key ip\nsource_hostname_key host");
    bench.play(&msgpack(r#"["t",1,{"ip":"forged","n":1}]"#));
    assert_eq!(
        bench.recorder.lines(),
        [r#"in.new {"ip":"192.0.2.1","n":1,"host":"sender.example"}"#]
    );
}

#[test]
fn the_fingerprint_covers_address_tag_id_and_payload_and_never_changes() {
    let print = |address: [u8; 4], frame: &str| {
        let mut bench = Bench::new("");
        bench.address = address.into();
        bench.play(&msgpack(frame)).fingerprints[0]
    };
    let original = print([10, 0, 0, 1], r#"["t",1,{"n":1},{"chunk":"a"}]"#);
    assert_eq!(original, 39262851415789930820171020539173716009);
    assert_eq!(
        original,
        print([10, 0, 0, 1], r#"["t",1,{"n":1},{"size":1,"chunk":"a"}]"#)
    );
    assert_ne!(
        original,
        print([10, 0, 0, 2], r#"["t",1,{"n":1},{"chunk":"a"}]"#)
    );
    for other in [
        r#"["u",1,{"n":1},{"chunk":"a"}]"#,
        r#"["t",2,{"n":1},{"chunk":"a"}]"#,
        r#"["t",1,{"n":2},{"chunk":"a"}]"#,
        r#"["t",1,{"n":1},{"chunk":"b"}]"#,
    ] {
        assert_ne!(original, print([10, 0, 0, 1], other));
    }
}

#[test]
fn deny_keepalive_ends_the_connection_after_one_frame() {
    let outcome = Bench::new("deny_keepalive true").play(&msgpack(GOOD).repeat(2));
    assert_eq!((outcome.events.len(), outcome.fault.as_str()), (1, ""));
}
