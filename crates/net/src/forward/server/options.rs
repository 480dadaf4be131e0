//! The options at the end of a frame. Those that are not known are passed over.

use logchute_event::Value;

use super::fault::Fault;
use crate::forward::position::{self, PositionOption};
use crate::inflate::Method;

#[derive(Default)]
pub struct Options<'a> {
    pub chunk: Option<Vec<u8>>,
    compressed: Option<&'a [u8]>,
    pub other_signal: bool,
    position: Option<Value<'a>>,
}

impl<'a> Options<'a> {
    pub fn read(bytes: &'a [u8]) -> Self {
        let mut options = Self::default();
        let Some(Value::Map(map)) = Value::read(bytes) else {
            return options;
        };
        for (key, value) in map.entries() {
            match (key.as_bytes(), value) {
                (_, Value::Nil) => {}
                // Clients reject an ack whose id is binary, whatever they sent.
                (Some(b"chunk"), id) => {
                    let id = id.as_bytes().map_or(id, Value::Str);
                    logchute_event::pack::value(options.chunk.insert(Vec::new()), id);
                }
                (Some(b"compressed"), name) => options.compressed = name.as_bytes(),
                (Some(b"fluent_signal"), Value::Uint(signal)) => options.other_signal = signal != 0,
                (Some(key), _) if key == position::KEY.as_bytes() => options.position = Some(value),
                _ => {}
            }
        }
        options
    }

    /// The position, or the question about one, of a frame that `is_empty` or not.
    pub fn position(&self, is_empty: bool) -> Result<Option<PositionOption>, Fault> {
        let decoded = self.position.map_or(Ok(None), PositionOption::decode);
        match decoded.map_err(Fault::Malformed)? {
            Some(_) if self.chunk.is_none() => Err(Fault::Malformed(
                "a frame with `logchute_position` must ask for an ack with `chunk`",
            )),
            Some(PositionOption::Query(_)) if !is_empty => Err(Fault::Malformed(
                "its `logchute_position` has no range, so it must have no entries",
            )),
            position => Ok(position),
        }
    }

    pub fn method(&self) -> Result<Option<Method>, Fault> {
        match self.compressed {
            None | Some(b"text" | b"") => Ok(None),
            Some(b"gzip") => Ok(Some(Method::Gzip)),
            Some(b"zstd") => Ok(Some(Method::Zstd)),
            Some(_) => Err(Fault::Malformed(
                "`compressed` is none of gzip, zstd and text",
            )),
        }
    }
}
