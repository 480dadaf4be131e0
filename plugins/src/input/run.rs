//! Events of one tag that an input has made, and emits together.

use logchute_core::api::{Frame, Refusal};
use logchute_event::{Event, Record, Time};

/// Events are emitted in runs of this many, so that their bytes stay in the cache.
const RUN_EVENTS: usize = 512;

#[derive(Default)]
pub struct Run {
    records: Vec<u8>,
    /// The time of each event, and where its record ends.
    events: Vec<(Time, usize)>,
}

impl Run {
    /// Adds an event whose record `write` appends.
    pub fn push(&mut self, time: Time, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.records);
        self.events.push((time, self.records.len()));
    }

    pub fn is_full(&self) -> bool {
        self.events.len() >= RUN_EVENTS
    }

    /// Empties it into `frame`, and says how many events it had.
    pub fn emit(&mut self, frame: &mut dyn Frame, tag: &str) -> Result<u64, Refusal> {
        let mut start = 0;
        let events = Vec::from_iter(self.events.drain(..).map(|(time, end)| Event {
            time,
            record: Record::new(&self.records[std::mem::replace(&mut start, end)..end]),
        }));
        if !events.is_empty() {
            frame.emit(tag, &events)?;
        }
        let count = events.len() as u64;
        self.records.clear();
        Ok(count)
    }
}
