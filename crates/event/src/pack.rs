//! Appending MessagePack to a buffer, in its shortest form.

use rmp::encode;

use crate::time::{EVENT_TIME, TIMESTAMP};
use crate::walk::{Visit, walk};
use crate::{Record, Time, Value, fields};

// The results that are dropped here come from writes to a `Vec`, which cannot fail.

/// Appends a string, which need not be valid UTF-8.
#[inline]
pub fn str(out: &mut Vec<u8>, text: impl AsRef<[u8]>) {
    let text = text.as_ref();
    match text.len() {
        len @ ..32 => out.push(0xa0 | len as u8),
        len @ ..256 => out.extend_from_slice(&[0xd9, len as u8]),
        len => long_str_header(out, len),
    }
    out.extend_from_slice(text);
}

#[inline(never)]
fn long_str_header(out: &mut Vec<u8>, len: usize) {
    let _ = encode::write_str_len(out, len as u32);
}

/// Appends a signed integer.
pub fn int(out: &mut Vec<u8>, number: i64) {
    let _ = encode::write_sint(out, number);
}

/// Appends the header of an array, which `len` values must follow.
pub fn array(out: &mut Vec<u8>, len: usize) {
    let _ = encode::write_array_len(out, len as u32);
}

/// Appends the header of a map, which `len` keys and values must follow.
pub fn map(out: &mut Vec<u8>, len: usize) {
    let _ = encode::write_map_len(out, len as u32);
}

/// Appends an EventTime, or whole seconds for a time outside its range of 1970 to 2106.
pub fn time(out: &mut Vec<u8>, time: Time) {
    match u32::try_from(time.seconds) {
        Ok(seconds) => {
            let payload = u64::from(seconds) << 32 | u64::from(time.nanos);
            value(out, Value::Ext(EVENT_TIME, &payload.to_be_bytes()));
        }
        Err(_) => int(out, time.seconds),
    }
}

/// Appends MessagePack's own timestamp in its 96-bit form, which holds any time.
pub fn timestamp(out: &mut Vec<u8>, time: Time) {
    let mut payload = [0; 12];
    payload[..4].copy_from_slice(&time.nanos.to_be_bytes());
    payload[4..].copy_from_slice(&time.seconds.to_be_bytes());
    value(out, Value::Ext(TIMESTAMP, &payload));
}

/// Appends any value. A container is copied as it is.
#[inline]
pub fn value(out: &mut Vec<u8>, value: Value<'_>) {
    match value {
        Value::Str(text) => str(out, text),
        other => any_value(out, other),
    }
}

fn any_value(out: &mut Vec<u8>, value: Value<'_>) {
    match value {
        Value::Nil => drop(encode::write_nil(out)),
        Value::Bool(flag) => drop(encode::write_bool(out, flag)),
        Value::Uint(number) => drop(encode::write_uint(out, number)),
        Value::Int(number) => int(out, number),
        Value::Float(number) => drop(encode::write_f64(out, number)),
        Value::Str(text) => str(out, text),
        Value::Bin(bytes) => drop(encode::write_bin(out, bytes)),
        Value::Ext(kind, bytes) => {
            let _ = encode::write_ext_meta(out, bytes.len() as u32, kind);
            out.extend_from_slice(bytes);
        }
        Value::Array(array) => out.extend_from_slice(array.bytes()),
        Value::Map(record) => out.extend_from_slice(record.bytes()),
    }
}

/// Appends a value as Fluentd would write it again: in the shortest form, with 64-bit floats,
/// without repeated keys, and with an EventTime inside it as whole seconds.
pub fn canonical(out: &mut Vec<u8>, root: Value<'_>) {
    walk(root, |visit| match visit {
        Visit::Scalar(scalar) if let Some(time) = scalar.as_event_time() => int(out, time.seconds),
        Visit::Scalar(scalar) => value(out, scalar),
        Visit::Key(key) => value(out, key),
        Visit::Array(len) => array(out, len),
        Visit::Map(len) => map(out, len),
        Visit::Between | Visit::ArrayEnd | Visit::MapEnd => {}
    });
}

/// Appends one map with the fields of both. Those of `over` replace those of `base` in place.
pub fn merged(out: &mut Vec<u8>, base: Record<'_>, over: Record<'_>) {
    let start = out.len();
    let (base, over) = (base.entries(), over.entries());
    map(out, base.declared() + over.declared());
    out.extend_from_slice(base.bytes());
    out.extend_from_slice(over.bytes());
    if fields::may_repeat(Record::new(&out[start..])) {
        let both = out.split_off(start);
        entries(out, Record::new(&both).fields());
    }
}

/// Appends a map of these keys and values.
pub fn entries<'a>(out: &mut Vec<u8>, entries: impl IntoIterator<Item = (Value<'a>, Value<'a>)>) {
    let mut map = MapWriter::new(out);
    for (key, field) in entries {
        value(map.key(key), field);
    }
}

/// Appends a map whose length is not known beforehand. The map is whole once this is dropped.
#[derive(Debug)]
pub struct MapWriter<'a> {
    out: &'a mut Vec<u8>,
    header_at: usize,
    len: usize,
}

impl<'a> MapWriter<'a> {
    /// Begins a map at the end of `out`.
    #[inline]
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        let header_at = out.len();
        out.push(0);
        Self {
            out,
            header_at,
            len: 0,
        }
    }

    /// Adds a key, and returns the buffer to which its one value must be appended.
    #[inline]
    pub fn key(&mut self, key: Value<'_>) -> &mut Vec<u8> {
        self.len += 1;
        value(self.out, key);
        self.out
    }

    /// Adds a string key and its value.
    #[inline]
    pub fn field(&mut self, key: impl AsRef<[u8]>, field: Value<'_>) {
        value(self.key(Value::Str(key.as_ref())), field);
    }
}

impl Drop for MapWriter<'_> {
    fn drop(&mut self) {
        if self.len < 16 {
            self.out[self.header_at] = 0x80 | self.len as u8;
            return;
        }
        let end = self.out.len();
        map(self.out, self.len);
        self.out.swap(self.header_at, end);
        let wider_by = self.out.len() - end - 1;
        self.out[self.header_at + 1..].rotate_right(wider_by);
        self.out.pop();
    }
}
