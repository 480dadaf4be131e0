//! Fields that an input adds to every record, such as the sender's address.

use std::ops::Range;

use logchute_core::api::{Frame, Refusal};
use logchute_event::pack::{self, MapWriter};
use logchute_event::{Event, Record, Time, Value};

/// How many events an input emits at once: enough to spread the cost of routing, and few enough to
/// stay in the cache.
pub const RUN_EVENTS: usize = 256;

/// The fields to add. Each replaces a field of the same name, which a sender could have forged.
#[derive(Debug, Default)]
pub struct AddedFields {
    fields: Vec<(Vec<u8>, Vec<u8>)>,
}

impl AddedFields {
    /// Adds a field, or changes one that was added before.
    pub fn set(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        let (key, value) = (key.as_ref(), value.as_ref().to_vec());
        match self.fields.iter_mut().find(|(name, _)| name == key) {
            Some(field) => field.1 = value,
            None => self.fields.push((key.to_vec(), value)),
        }
    }

    /// Whether it would change nothing.
    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    /// Appends `record` with the fields set, in place where it has them.
    fn apply(&self, record: Record<'_>, out: &mut Vec<u8>) {
        let mut map = MapWriter::new(out);
        for (key, value) in record.entries() {
            let own = self
                .fields
                .iter()
                .find(|(name, _)| key.as_bytes() == Some(name));
            pack::value(
                map.key(key),
                own.map_or(value, |(_, text)| Value::Str(text)),
            );
        }
        for (key, text) in self
            .fields
            .iter()
            .filter(|(key, _)| record.get(key).is_none())
        {
            pack::str(map.key(Value::Str(key)), text);
        }
    }
}

/// A run of events whose records have the added fields.
#[derive(Debug, Default)]
pub struct ExtendedRun {
    records: Vec<u8>,
    events: Vec<(Time, Range<usize>)>,
}

impl ExtendedRun {
    /// Adds an event, with `added`. Returns its new size.
    pub fn push(&mut self, event: Event<'_>, added: &AddedFields) -> usize {
        let start = self.records.len();
        added.apply(event.record, &mut self.records);
        self.events.push((event.time, start..self.records.len()));
        self.records.len() - start
    }

    /// Emits the events, and is empty afterwards.
    pub fn emit(&mut self, frame: &mut dyn Frame, tag: &str) -> Result<(), Refusal> {
        if self.events.is_empty() {
            return Ok(());
        }
        let record = |place| Record::new(&self.records[place]);
        let events = self.events.drain(..).map(|(time, place)| Event {
            time,
            record: record(place),
        });
        let emitted = frame.emit(tag, &events.collect::<Vec<_>>());
        self.records.clear();
        emitted
    }
}
