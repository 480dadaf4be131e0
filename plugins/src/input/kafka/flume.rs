//! An event as Flume's Kafka channel writes it: the Avro record of a map of headers and a body,
//! with no schema before it.

use logchute_event::Value;
use logchute_event::pack::MapWriter;

/// Appends the headers as a MessagePack map, and returns the body. `None` if it is no such event.
pub fn read<'a>(mut bytes: &'a [u8], headers: &mut Vec<u8>) -> Option<&'a [u8]> {
    let (rest, mut map) = (&mut bytes, MapWriter::new(headers));
    while let Some(count) = Some(long(rest)?).filter(|&it| it != 0) {
        // A negative count is followed by the size of its block.
        if count < 0 {
            long(rest)?;
        }
        for _ in 0..count.unsigned_abs() {
            map.field(sized(rest)?, Value::Str(sized(rest)?));
        }
    }
    sized(rest).filter(|_| rest.is_empty())
}

/// A zigzag integer of variable length.
fn long(rest: &mut &[u8]) -> Option<i64> {
    let mut bits = 0_u64;
    for shift in (0..64).step_by(7) {
        let byte = *rest.split_off_first()?;
        bits |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some((bits >> 1) as i64 ^ -((bits & 1) as i64));
        }
    }
    None
}

fn sized<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(long(rest)?).ok()?;
    rest.split_off(..length)
}

#[cfg(test)]
mod tests {
    use logchute_core::testing::packed;
    use logchute_event::Record;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn headers_come_in_blocks_of_either_kind() {
        let mut headers = Vec::new();
        let body = read(b"\x02\x02a\x021\x01\x06\x02b\x00\x00\x08body", &mut headers);
        assert_eq!(body, Some(&b"body"[..]));
        let expected = packed(r#"{"a":"1","b":""}"#);
        assert!(
            Record::new(&headers)
                .entries()
                .eq(Record::new(&expected).entries())
        );
    }

    #[test]
    fn an_event_that_flume_1_11_wrote_is_read() {
        let written = include_bytes!("../../../../tests/kafka/flume-1.11-event.bin");
        let mut headers = Vec::new();
        let body = read(written, &mut headers).unwrap();
        assert!(body.starts_with(br#"{"n":7,"#) && body.len() == 187);
        let expected =
            packed(r#"{"partition":"0","offset":"0","key":"web1","timestamp":"1798699036000"}"#);
        assert!(
            Record::new(&headers)
                .entries()
                .eq(Record::new(&expected).entries())
        );
    }

    #[test]
    fn other_values_are_no_events() {
        for bytes in [
            &b""[..],
            b"plain text",
            br#"{"a":1}"#,
            b"\x00\x02a!",
            b"\x00\x01",
            &[0xff; 12],
        ] {
            assert_eq!(read(bytes, &mut Vec::new()), None, "{bytes:?}");
        }
    }

    proptest! {
        #[test]
        fn a_body_is_the_end_of_its_value(bytes in prop::collection::vec(0_u8..8, 0..24)) {
            let body = read(&bytes, &mut Vec::new());
            prop_assert!(body.is_none_or(|body| bytes.ends_with(body)));
        }
    }
}
