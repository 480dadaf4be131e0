//! Frames from another logchute.

use super::*;

fn frame(entries: &str, position: &str) -> String {
    format!(r#"["t",[{entries}],{{"chunk":"c","logchute_position":{position}}}]"#)
}

#[test]
fn only_the_ack_of_a_frame_with_a_position_has_the_mark_and_a_query_gets_the_last() {
    let exchanges = [
        (frame("", r#""1 a""#), r#","logchute_position":"1""#),
        (
            frame("[1,{}]", r#""1 a 0 1f 7""#),
            r#","logchute_position":"1""#,
        ),
        (frame("[1,{}]", "null"), ""),
        (frame("[1,{}]", r#""2 a later version""#), ""),
        (
            frame("", r#""1 a""#),
            r#","logchute_position":"1 a 0 1f 7""#,
        ),
        (frame("", r#""1 b""#), r#","logchute_position":"1""#),
    ];
    for encode in [msgpack, |text: &str| text.as_bytes().to_vec()] {
        let frames = exchanges.iter().flat_map(|(frame, _)| encode(frame));
        let outcome = Bench::new("").play(&Vec::from_iter(frames));
        let acks = exchanges
            .iter()
            .map(|(_, mark)| encode(&format!(r#"{{"ack":"c"{mark}}}"#)));
        assert_eq!(outcome.replies, Vec::from_iter(acks));
        assert_eq!((outcome.events.len(), outcome.fault.as_str()), (3, ""));
    }
}

#[test]
fn a_malformed_position_is_refused_and_nothing_of_its_frame_is_stored() {
    let without_chunk = r#"["t",[[1,{}]],{"logchute_position":"1 a 0 1 0"}]"#;
    let cases = [
        (r#""1 a 5 5 0""#, "must end after it starts"),
        (r#""1 a 5 4 0""#, "must end after it starts"),
        (r#""1 a""#, "must have no entries"),
        (r#""1 a 0 1""#, "must be `1 STREAM"),
        (r#""1 a 0 1 0 0""#, "must be `1 STREAM"),
        (r#""1 a 0 10000000000000000 0""#, "must be `1 STREAM"),
        (r#""1""#, "must be `1 STREAM"),
        (r#""""#, "must be `1 STREAM"),
        ("[1]", "must be `1 STREAM"),
    ];
    let cases = cases.map(|(position, cause)| (frame("[1,{}]", position), cause));
    for (frame, cause) in cases
        .into_iter()
        .chain([(without_chunk.into(), "ask for an ack")])
    {
        let outcome = Bench::new("").play(&msgpack(&frame));
        assert!(outcome.fault.contains(cause), "{frame}: {}", outcome.fault);
        assert!(outcome.events.is_empty() && outcome.replies.is_empty());
    }
}
