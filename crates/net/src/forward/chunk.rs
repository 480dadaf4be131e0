//! The frames that a client sends: PackedForward, plain or compressed.

use std::borrow::Cow;
use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use logchute_conf::choices;
use logchute_core::api::{Position, StreamId};
use logchute_event::pack::{self, MapWriter};
use logchute_event::{Event, Value};

use super::position::{self, PositionOption};

/// The headers and the longest options fit in this, so the payload is copied once.
const ENVELOPE_BYTES: usize = 192;

/// A frame is compressed once and read once, so speed counts for more than size.
const GZIP_LEVEL: flate2::Compression = flate2::Compression::new(3);

choices! {
    /// How the entries of a frame are compressed.
    pub enum Compression { Text = "text", Gzip = "gzip", Zstd = "zstd" }
}

/// Appends an event to the entries of a [`Chunk`].
pub fn push_entry(entries: &mut Vec<u8>, event: Event<'_>) {
    pack::array(entries, 2);
    pack::time(entries, event.time);
    entries.extend_from_slice(event.record.bytes());
}

/// One frame. Sending the same chunk again lets the receiver recognise the repeat.
#[derive(Clone, Debug)]
pub struct Chunk {
    pub(super) bytes: Vec<u8>,
    pub(super) id: Option<String>,
}

impl Chunk {
    /// A frame of `count` entries from [`push_entry`]. With an `id` it asks for an ack.
    pub fn new(
        tag: &str,
        entries: &[u8],
        count: usize,
        id: Option<u128>,
        compression: Compression,
    ) -> io::Result<Self> {
        Self::build(tag, entries, count, id, compression, None)
    }

    /// A frame that asks for an ack, and that a logchute stores once however often it gets it.
    pub fn at(
        position: Position,
        tag: &str,
        entries: &[u8],
        count: usize,
        id: u128,
        compression: Compression,
    ) -> io::Result<Self> {
        let option = Some(PositionOption::At(position));
        Self::build(tag, entries, count, Some(id), compression, option)
    }

    /// A frame without entries, whose ack from a logchute has the last position of `stream`.
    pub fn query(tag: &str, stream: StreamId) -> io::Result<Self> {
        let id = u128::from_be_bytes(crate::random_bytes()?);
        let option = Some(PositionOption::Query(stream));
        Self::build(tag, &[], 0, Some(id), Compression::Text, option)
    }

    fn build(
        tag: &str,
        entries: &[u8],
        count: usize,
        id: Option<u128>,
        compression: Compression,
        position: Option<PositionOption>,
    ) -> io::Result<Self> {
        let position = position.map(PositionOption::encode);
        let id = id.map(|id| BASE64_STANDARD.encode(id.to_be_bytes()));
        let (name, payload) = compress(entries, compression)?;
        let mut bytes = Vec::with_capacity(tag.len() + payload.len() + ENVELOPE_BYTES);
        pack::array(&mut bytes, 3);
        pack::str(&mut bytes, tag);
        pack::value(&mut bytes, Value::Bin(&payload));
        let mut options = MapWriter::new(&mut bytes);
        options.field("size", Value::Uint(count as u64));
        for (key, text) in [
            ("compressed", name),
            ("chunk", id.as_deref()),
            (position::KEY, position.as_deref()),
        ] {
            if let Some(text) = text {
                options.field(key, Value::Str(text.as_bytes()));
            }
        }
        drop(options);
        Ok(Self { bytes, id })
    }

    /// A plain frame that asks for an ack under a random id.
    pub fn acked(tag: &str, entries: &[u8], count: usize) -> io::Result<Self> {
        let id = u128::from_be_bytes(crate::random_bytes()?);
        Self::new(tag, entries, count, Some(id), Compression::Text)
    }

    /// Its length on the wire.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }
}

fn compress(
    entries: &[u8],
    compression: Compression,
) -> io::Result<(Option<&'static str>, Cow<'_, [u8]>)> {
    Ok(match compression {
        Compression::Text => (None, entries.into()),
        Compression::Gzip => {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), GZIP_LEVEL);
            encoder.write_all(entries)?;
            (Some("gzip"), encoder.finish()?.into())
        }
        Compression::Zstd => (
            Some("zstd"),
            zstd::bulk::compress(entries, zstd::DEFAULT_COMPRESSION_LEVEL)?.into(),
        ),
    })
}
