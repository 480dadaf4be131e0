//! Events that have been decoded, and not yet routed.

use std::ops::Range;

use logchute_core::api::{Frame, Refusal, Router};
use logchute_event::pack::{self, MapWriter};
use logchute_event::{Event, Record, Time, Value};

use crate::added_fields::RUN_EVENTS;

/// A batch of this size is worth a frame.
const FULL_BYTES: usize = 128 << 10;

/// One message can be an array, whose elements take one byte there and fifty or more here.
const MAX_BYTES: usize = 128 << 20;

/// What an input does to a record that a parser has made.
#[derive(Clone, Copy, Default)]
pub struct Changes<'a> {
    /// A field to leave out.
    pub removed: Option<&'a str>,
    /// Fields to set, in place where the record has them. One without a name is not set.
    pub added: &'a [(Option<&'a str>, Value<'a>)],
}

impl Changes<'_> {
    fn apply(self, record: Record<'_>, out: &mut Vec<u8>) {
        let added = || (self.added.iter()).filter_map(|&(name, value)| Some((name?, value)));
        if self.removed.is_none() && added().next().is_none() {
            return out.extend_from_slice(record.bytes());
        }
        let mut map = MapWriter::new(out);
        for (key, value) in record.entries() {
            let is = |name: &str| key.as_bytes() == Some(name.as_bytes());
            if !self.removed.is_some_and(is) {
                let own = added().rfind(|(name, _)| is(name));
                pack::value(map.key(key), own.map_or(value, |(_, value)| value));
            }
        }
        for (name, value) in added() {
            if self.removed == Some(name) || record.get(name).is_none() {
                map.field(name, value);
            }
        }
    }
}

#[derive(Debug)]
struct Entry {
    tag: Range<usize>,
    time: Time,
    record: Range<usize>,
}

/// Events with their tags, in the order of their arrival.
#[derive(Debug, Default)]
pub struct Batch {
    tags: String,
    records: Vec<u8>,
    entries: Vec<Entry>,
    /// Messages, or parts of them, that were no events.
    pub invalid: u64,
    /// Events that were left out, since one message had too many.
    pub(super) excess: u64,
}

impl Batch {
    /// Adds an event.
    pub fn push(&mut self, tag: &str, event: Event<'_>, changes: Changes<'_>) {
        if self.memory_bytes() > MAX_BYTES {
            self.excess += 1;
            return;
        }
        let tag = match self.entries.last() {
            Some(last) if self.tags[last.tag.clone()] == *tag => last.tag.clone(),
            _ => {
                self.tags.push_str(tag);
                self.tags.len() - tag.len()..self.tags.len()
            }
        };
        let start = self.records.len();
        changes.apply(event.record, &mut self.records);
        self.entries.push(Entry {
            tag,
            time: event.time,
            record: start..self.records.len(),
        });
    }

    /// Whether it should be submitted before more is added.
    pub fn is_full(&self) -> bool {
        self.memory_bytes() >= FULL_BYTES
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.tags.len() + self.records.len() + self.entries.len() * size_of::<Entry>()
    }

    /// Whether routing it may take long.
    pub(super) fn is_large(&self) -> bool {
        self.memory_bytes() > 4 * FULL_BYTES
    }

    pub(super) fn events(&self) -> impl Iterator<Item = (&str, Event<'_>)> {
        (self.entries.iter()).map(|entry| (self.tag(entry), self.event(entry)))
    }

    /// Routes some of the events into a new frame.
    pub(super) fn frame(
        &self,
        places: Range<usize>,
        router: &dyn Router,
    ) -> Result<Box<dyn Frame>, Refusal> {
        let (mut frame, mut events) = (router.frame(), Vec::new());
        frame.set_without_ack();
        let runs = self.entries[places].chunk_by(|left, right| left.tag == right.tag);
        for run in runs.flat_map(|run| run.chunks(RUN_EVENTS)) {
            events.clear();
            events.extend(run.iter().map(|entry| self.event(entry)));
            frame.emit(self.tag(&run[0]), &events)?;
        }
        Ok(frame)
    }

    fn tag(&self, entry: &Entry) -> &str {
        &self.tags[entry.tag.clone()]
    }

    fn event(&self, entry: &Entry) -> Event<'_> {
        Event {
            time: entry.time,
            record: Record::new(&self.records[entry.record.clone()]),
        }
    }
}
