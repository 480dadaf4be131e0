//! Keys and records as a Kafka output stores them. They are part of the buffer's format.

use logchute_buffer::Key;
use logchute_event::{Value, pack};

const KEY_HEADER: &[u8] = b"k\0";
/// A longer name is no topic's either, and would only make the key long.
const MAX_NAME_BYTES: usize = 256;
/// MessagePack's mark for binary data with a length of four bytes.
const BIN_32: u8 = 0xc6;

/// The key of the records for a topic.
pub fn key_of(topic: &[u8]) -> Key {
    let name = &topic[..topic.len().min(MAX_NAME_BYTES)];
    [KEY_HEADER, name].concat().into()
}

/// The topic of a key, if that is a Kafka output's.
pub fn topic_in(key: &[u8]) -> Option<String> {
    Some(String::from_utf8_lossy(key.strip_prefix(KEY_HEADER)?).into_owned())
}

/// A message that waits: the MessagePack array `[value, key, partition, hash, timestamp, headers]`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Record<'a> {
    /// The formatted event.
    pub value: &'a [u8],
    /// The message's key.
    pub key: Option<&'a [u8]>,
    /// The partition that it must go to.
    pub partition: Option<i64>,
    /// Chooses the partition otherwise, by its remainder. Without either, any will do.
    pub hash: Option<u32>,
    /// In Unix milliseconds. Without one, it gets the time at which it is sent.
    pub timestamp: Option<i64>,
    /// A map of strings to strings or nil.
    pub headers: Option<logchute_event::Record<'a>>,
}

impl<'a> Record<'a> {
    /// Appends its stored form. The value is what `write_value` appends, which saves a copy.
    pub fn write_with(&self, out: &mut Vec<u8>, write_value: impl FnOnce(&mut Vec<u8>)) {
        pack::array(out, 6);
        out.extend([BIN_32, 0, 0, 0, 0]);
        let start = out.len();
        write_value(out);
        let length = (out.len() - start) as u32;
        out[start - 4..start].copy_from_slice(&length.to_be_bytes());
        let rest = [
            self.key.map(Value::Bin),
            self.partition.map(Value::from),
            self.hash.map(|it| Value::Uint(it.into())),
            self.timestamp.map(Value::from),
            self.headers.map(Value::Map),
        ];
        (rest.into_iter()).for_each(|it| pack::value(out, it.unwrap_or(Value::Nil)));
    }

    /// Reads the stored form.
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let Value::Array(array) = Value::read(bytes)? else {
            return None;
        };
        let integer = |value| match value {
            Value::Uint(number) => i64::try_from(number).ok(),
            Value::Int(number) => Some(number),
            _ => None,
        };
        let mut items = array.items();
        Some(Self {
            value: items.next()?.as_bytes()?,
            key: items.next()?.as_bytes(),
            partition: integer(items.next()?),
            hash: integer(items.next()?).map(|it| it as u32),
            timestamp: integer(items.next()?),
            headers: match items.next()? {
                Value::Map(headers) => Some(headers),
                _ => None,
            },
        })
    }

    /// About what it counts towards a topic's `max.message.bytes`.
    pub fn size(&self) -> usize {
        let headers = self.headers.map_or(0, |it| it.bytes().len());
        self.value.len() + self.key.map_or(0, <[u8]>::len) + headers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_stays_the_same() {
        let record = Record {
            value: b"v",
            key: Some(b"k"),
            partition: None,
            hash: Some(u32::MAX),
            timestamp: Some(5),
            headers: Some(logchute_event::Record::new(b"\x81\xa1h\xc0")),
        };
        let mut stored = Vec::new();
        record.write_with(&mut stored, |out| out.extend(record.value));
        let expected = b"\x96\xc6\0\0\0\x01v\xc4\x01k\xc0\xce\xff\xff\xff\xff\x05\x81\xa1h\xc0";
        assert_eq!(stored, expected);
        assert_eq!(Record::read(expected), Some(record));
    }
}
