//! Chunks that hold events and not finished records, as those of the Kafka outputs do.

use std::io;

use logchute_buffer::{Key, Transaction};
use logchute_core::api::Scratch;
use logchute_core::placeholder::Origin;
use logchute_event::{DEFAULT_MAX_DEPTH, Event, Time, Value, text, value_len_within};

use super::chunk::Chunk;
use super::framing::Framing;
use super::{damage, source};
use crate::origin;
use crate::plan::Plan;
use crate::writer::BufferWriter;

/// Keys and formats each event, and returns the key of the last.
pub fn import(plan: &Plan, writer: &BufferWriter, chunk: &Chunk) -> io::Result<Key> {
    let (shared, _) = chunk.origin(&[])?.unwrap_or((Origin::default(), 0));
    let (tag, fields) = (shared.tag(), plan.destination.fields());
    let (mut key, mut scratch) = (Key::default(), Scratch::default());
    let fill = |transaction: &mut Transaction| {
        Framing::Packed(0).split(chunk.open()?, |entry| {
            let event =
                event_in(entry).ok_or_else(|| damage("it holds something else than events"))?;
            let mut values = vec![Vec::new(); fields.len()];
            for (field, text) in fields.iter().zip(&mut values) {
                field.get(event.record).inspect(|&it| text::to_s(it, text));
            }
            let values = Vec::from_iter(values.iter().map(Vec::as_slice));
            let slice = plan.buffering.schedule.slice_of(event.time.seconds);
            key = plan.destination.key(tag, slice, &values);
            let lane = transaction.lane(&key)?;
            transaction.set_origin(lane, &origin::encode(tag, slice, fields.iter(), &values));
            let write = |out: &mut Vec<u8>| plan.format.write(tag, event, &mut scratch, out);
            transaction.push(lane, slice, write)
        })
    };
    source(chunk).import(writer, &writer.counters().recovered, fill)?;
    Ok(key)
}

fn event_in(entry: &[u8]) -> Option<Event<'_>> {
    value_len_within(entry, DEFAULT_MAX_DEPTH + 1).ok()?;
    let Value::Array(pair) = Value::read(entry)? else {
        return None;
    };
    let time = Time::from_value(pair.get(0)?)?;
    match pair.get(1)? {
        Value::Map(record) => Some(Event { time, record }),
        _ => None,
    }
}
