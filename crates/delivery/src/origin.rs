//! The stored form of an [`Origin`]: a MessagePack array of the tag, the slice, and a map from each
//! field to its text. For a manifest, the event's second follows. It is part of the buffer's format.

use std::io;
use std::sync::Arc;

use logchute_buffer::{Buffer, Span};
use logchute_core::placeholder::Origin;
use logchute_event::{FieldPath, Value, pack};

pub fn encode<'a>(
    tag: &str,
    slice: i64,
    fields: impl Iterator<Item = &'a FieldPath>,
    values: &[&[u8]],
) -> Vec<u8> {
    let mut out = Vec::with_capacity(64);
    pack::array(&mut out, 3);
    pack::str(&mut out, tag);
    pack::int(&mut out, slice);
    pack::map(&mut out, values.len());
    for (field, value) in fields.zip(values) {
        pack::str(&mut out, field.to_string());
        pack::str(&mut out, value);
    }
    out
}

/// Replaces `out` by `origin`, which [`encode`] has made, with the event's second.
pub fn with_second(origin: &[u8], second: i64, out: &mut Vec<u8>) {
    out.clear();
    pack::array(out, 4);
    out.extend_from_slice(&origin[1..]);
    pack::int(out, second);
}

/// An origin and its slice. `None` for a record of format 1 or 2, which has none.
pub fn decode(stored: &[u8]) -> Option<(Origin, i64)> {
    let Value::Array(array) = Value::read(stored)? else {
        return None;
    };
    let mut items = array.items();
    let tag = Some(items.next()?.as_str()?.to_owned());
    let slice = match items.next()? {
        Value::Int(slice) => slice,
        Value::Uint(slice) => slice.try_into().ok()?,
        _ => return None,
    };
    let Value::Map(fields) = items.next()? else {
        return None;
    };
    let value = |(field, value): (Value<'_>, Value<'_>)| {
        Some((field.as_str()?.parse().ok()?, value.as_bytes()?.to_vec()))
    };
    let values = fields.entries().filter_map(value).collect();
    Some((Origin { tag, values }, slice))
}

/// The tag and key values of the first record of `span`, unless it is of format 1 or 2.
pub fn first_origin(buffer: &Arc<Buffer>, span: Span) -> io::Result<Option<Origin>> {
    Ok(decode(&buffer.first_origin(span)?).map(|(origin, _)| origin))
}
