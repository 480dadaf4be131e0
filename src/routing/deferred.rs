//! A copy of a run of events, for an output that cannot take it yet.

use logchute_event::{Event, Record, Time};

pub(super) struct DeferredRun {
    tag: String,
    /// The records, back to back.
    bytes: Vec<u8>,
    /// The time of each, and the length of its record.
    events: Vec<(Time, usize)>,
}

impl DeferredRun {
    pub(super) fn new(tag: &str, events: &[Event<'_>]) -> Self {
        let mut bytes = Vec::new();
        let copy = |event: &Event<'_>| {
            bytes.extend_from_slice(event.record.bytes());
            (event.time, event.record.bytes().len())
        };
        Self {
            tag: tag.to_owned(),
            events: events.iter().map(copy).collect(),
            bytes,
        }
    }

    pub(super) fn tag(&self) -> &str {
        &self.tag
    }

    pub(super) fn events(&self) -> Vec<Event<'_>> {
        let mut end = 0;
        let event = |&(time, length): &(Time, usize)| {
            end += length;
            let record = Record::new(&self.bytes[end - length..end]);
            Event { time, record }
        };
        self.events.iter().map(event).collect()
    }
}
