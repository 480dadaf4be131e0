//! What the filter keeps in its buffer. All of this is part of the buffer's format.

use std::io;

use logchute_buffer::{Change, Key};
use logchute_core::api::{Format, Position, Scratch};
use logchute_delivery::{HELD_NOTES, WORK_NOTES};
use logchute_event::{Cursor, Event, Time, Value, pack};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Names the events that are joined with each other: a digest of their key and their identity.
pub(super) type StreamDigest = u128;

/// What staging gives for a tag: the number of holders that the events have been in before, a zero
/// byte, and the tag. The key is the same behind a `c`.
pub(super) fn counted_tag(holders_passed: u8, tag: &str) -> String {
    format!("{holders_passed}\0{tag}")
}

pub(super) fn key(counted_tag: &str) -> Key {
    [b"c", counted_tag.as_bytes()].concat().into()
}

/// The number of holders and the tag in a key.
pub(super) fn decode_key(key: &[u8]) -> Option<(u8, &str)> {
    let (count, tag) = str::from_utf8(key)
        .ok()?
        .strip_prefix('c')?
        .split_once('\0')?;
    Some((count.parse().ok()?, tag))
}

/// Events wait as MessagePack `[time, record]`.
pub(super) struct Entry;

impl Format for Entry {
    fn write(&self, _: &str, event: Event<'_>, _: &mut Scratch, out: &mut Vec<u8>) {
        push_entry(out, event);
    }
}

/// Begins an entry, which its record must follow.
pub(super) fn begin_entry(out: &mut Vec<u8>, time: Time) {
    pack::array(out, 2);
    match u32::try_from(time.seconds) {
        Ok(_) => pack::time(out, time),
        Err(_) => pack::timestamp(out, time),
    }
}

pub(super) fn push_entry(out: &mut Vec<u8>, event: Event<'_>) {
    begin_entry(out, event.time);
    out.extend_from_slice(event.record.bytes());
}

/// The events of entries that lie back to back.
pub(super) fn events(entries: &[u8]) -> io::Result<Vec<Event<'_>>> {
    let (mut cursor, mut events) = (Cursor::new(entries), Vec::new());
    while !cursor.rest().is_empty() {
        let time = cursor
            .token()
            .and_then(|_| Time::from_value(cursor.value()?));
        let (Some(time), Some(Value::Map(record))) = (time, cursor.value()) else {
            return Err(io::Error::other(
                "the buffer holds an entry that is no event",
            ));
        };
        events.push(Event { time, record });
    }
    Ok(events)
}

/// The value of a note. The variant's name is its version.
#[derive(Serialize, Deserialize)]
enum Note<T> {
    Concat1(T),
}

pub(super) fn put(name: Vec<u8>, value: &impl Serialize) -> io::Result<Change> {
    let value = rmp_serde::to_vec_named(&Note::Concat1(value)).map_err(io::Error::other)?;
    let body = None;
    Ok(Change::Put { name, value, body })
}

pub(super) fn decode<T: DeserializeOwned>(note: &[u8]) -> io::Result<T> {
    let Note::Concat1(value) = rmp_serde::from_slice(note).map_err(|error| {
        io::Error::other(format!(
            "the buffer holds a note that this release does not know: {error}"
        ))
    })?;
    Ok(value)
}

/// The pieces that one batch has added to an unfinished message.
#[derive(Serialize, Deserialize)]
pub(super) struct Pieces {
    #[serde(with = "serde_bytes")]
    pub key: Vec<u8>,
    /// This and the next are the conf's, which may have changed when the pieces are joined.
    pub field: String,
    pub separator: String,
    #[serde(with = "serde_bytes")]
    pub entries: Vec<u8>,
}

/// Begins the names of a stream's notes.
pub(super) fn pieces_prefix(stream: StreamDigest) -> Vec<u8> {
    [HELD_NOTES, &stream.to_be_bytes()].concat()
}

pub(super) fn pieces_name(stream: StreamDigest, number: u64) -> Vec<u8> {
    [pieces_prefix(stream), number.to_be_bytes().into()].concat()
}

/// Why an event leaves the filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Outcome {
    /// It is a whole message, no piece at all, or over a limit.
    Passed,
    TimedOut,
    /// A field that the mode looks at is no text.
    NotText,
    /// It is a piece that alone is larger than `buffer_limit_size`.
    Overflowed,
}

/// Events that have left the queue, and that the outputs may or may not have.
#[derive(Serialize, Deserialize)]
pub(super) struct Batch {
    /// Its stream, start and end.
    position: (serde_bytes::ByteArray<16>, u64, u64),
    /// How many of the filter's incoming events it is made of.
    pub pieces: u64,
    /// The outcome of so many events in a row.
    pub runs: Vec<(Outcome, usize)>,
    /// Their entries as one LZ4 block behind its size.
    #[serde(with = "serde_bytes")]
    pub compressed: Vec<u8>,
}

impl Batch {
    pub fn name(key: &[u8]) -> Vec<u8> {
        [WORK_NOTES, key].concat()
    }

    pub fn new(
        at: Position,
        pieces: u64,
        runs: Vec<(Outcome, usize)>,
        entries: &[u8],
    ) -> io::Result<Self> {
        Ok(Self {
            position: (at.stream.to_be_bytes().into(), at.start, at.end),
            pieces,
            runs,
            compressed: lz4::block::compress(entries, None, true)?,
        })
    }

    pub fn position(&self) -> Position {
        let (stream, start, end) = self.position;
        Position {
            stream: u128::from_be_bytes(*stream),
            start,
            end,
            check: 0,
        }
    }

    pub fn entries(&self) -> io::Result<Vec<u8>> {
        lz4::block::decompress(&self.compressed, None)
    }
}
