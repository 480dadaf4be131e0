//! Turning entries into events, and handing those to the router in runs.

use std::net::IpAddr;

use logchute_core::api::{Frame, Receipt, Refusal, Router, Senders};
use logchute_event::{Cursor, Event, Record, Time, Token, Value};

use super::settings::Rules;
use crate::added_fields::{AddedFields, ExtendedRun, RUN_EVENTS};

/// Fluent Bit's group start and end are entries with these seconds, signed or not.
const GROUP_MARKERS: [i64; 4] = [-1, -2, 0xffff_ffff, 0xffff_fffe];

/// Only a very large record makes a run larger than this, and formatting it can take long.
const LARGE_RUN_BYTES: usize = 768 << 10;

/// What a session needs from its caller for one step.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    /// The source's settings.
    pub rules: &'a Rules,
    /// Where events go.
    pub router: &'a dyn Router,
    /// The sender.
    pub address: IpAddr,
    /// Its name, if `source_hostname_key` asks for that.
    pub hostname: &'a str,
    /// The time for events that have none.
    pub now: Time,
}

/// What a submission held.
#[derive(Debug, Default)]
pub struct Tally {
    /// Bytes on the wire.
    pub bytes: usize,
    /// Events emitted.
    pub events: u64,
    /// Group markers, and frames of metrics or traces.
    pub other_signals: u64,
    /// Entries that were no events.
    pub invalid: u64,
    /// The tag of the first of those, and what was wrong with it.
    pub first_invalid: Option<(String, &'static str)>,
    /// The first few tags of the events, for the list of senders.
    pub tags: Vec<String>,
}

impl Tally {
    fn note_tag(&mut self, tag: &str) {
        let tag = Senders::shorten(tag);
        // One more than the list keeps shows that there are more.
        if self.tags.len() <= Senders::MAX_TAGS && !self.tags.iter().any(|known| known == tag) {
            self.tags.push(tag.to_owned());
        }
    }
}

/// The events of one frame, or of several that ask for no ack.
pub struct Submission {
    /// The events, to be submitted.
    pub frame: Box<dyn Frame>,
    /// What to submit them with.
    pub receipt: Option<Receipt>,
    /// What to send once they are durable.
    pub ack: Option<Vec<u8>>,
    /// What to count.
    pub tally: Tally,
}

impl Submission {
    pub(super) fn new(router: &dyn Router) -> Self {
        Self {
            frame: router.frame(),
            receipt: None,
            ack: None,
            tally: Tally::default(),
        }
    }
}

/// Events with one tag on their way into a submission. They borrow the bytes that were read.
pub struct Run<'a> {
    submission: &'a mut Submission,
    scope: Scope<'a>,
    tag: Option<&'a [u8]>,
    events: Vec<Event<'a>>,
}

impl<'a> Run<'a> {
    /// Begins a run, which must be flushed in the end.
    pub fn new(submission: &'a mut Submission, scope: Scope<'a>) -> Self {
        Self {
            submission,
            scope,
            tag: None,
            events: Vec::new(),
        }
    }

    /// Sets the tag of what follows, from its encoding.
    pub fn set_tag(&mut self, encoded: &'a [u8]) -> Result<(), Refusal> {
        let tag = Value::read(encoded).and_then(Value::as_bytes);
        if tag != self.tag {
            self.flush()?;
            self.tag = tag;
        }
        Ok(())
    }

    /// Takes one whole `[time, record]`.
    #[inline]
    pub fn push_entry(&mut self, entry: &'a [u8]) -> Result<(), Refusal> {
        let mut cursor = Cursor::new(entry);
        match cursor.token() {
            Some(Token::Array(2)) => self.push_pair(cursor.rest()),
            Some(Token::Array(3..)) => {
                let elements = cursor.rest();
                cursor.raw();
                cursor.raw();
                self.push_pair(&elements[..elements.len() - cursor.rest().len()])
            }
            _ => {
                self.skip(1, "it is not a pair of a time and a record");
                Ok(())
            }
        }
    }

    /// Takes a time followed by a record and nothing else, so that the record needs no measuring.
    #[inline]
    pub fn push_pair(&mut self, pair: &'a [u8]) -> Result<(), Refusal> {
        let mut cursor = Cursor::new(pair);
        let time = match cursor.value() {
            Some(Value::Nil) if !self.scope.rules.settings.skip_invalid_event => {
                Some(self.scope.now)
            }
            value => value.and_then(Time::from_value),
        };
        let record = Record::new(cursor.rest());
        match (time, cursor.token()) {
            (Some(time), _) if GROUP_MARKERS.contains(&time.seconds) => self.count_other_signal(),
            (Some(time), Some(Token::Map(_))) => {
                let time = if time.seconds == 0 {
                    self.scope.now
                } else {
                    time
                };
                self.events.push(Event { time, record });
            }
            (Some(_), _) => self.skip(1, "its record is not a map"),
            (None, _) => self.skip(1, "its time is neither a number nor an EventTime"),
        }
        if self.events.len() == RUN_EVENTS {
            self.flush()?;
        }
        Ok(())
    }

    /// Counts something that is sent like events and is none.
    pub fn count_other_signal(&mut self) {
        self.submission.tally.other_signals += 1;
    }

    /// Emits what has been taken.
    pub fn flush(&mut self) -> Result<(), Refusal> {
        if self.events.is_empty() {
            return Ok(());
        }
        match self.scope.rules.tag(self.tag) {
            Some(tag) => {
                let (frame, events) = (&mut *self.submission.frame, &self.events);
                let mut emit = || emit(frame, &tag, events, &self.scope.added());
                let bytes: usize = events.iter().map(|it| it.record.bytes().len()).sum();
                match bytes > LARGE_RUN_BYTES {
                    true => crate::cpu::block(emit)?,
                    false => emit()?,
                }
                self.submission.tally.events += self.events.len() as u64;
                self.submission.tally.note_tag(&tag);
            }
            None => self.skip(self.events.len() as u64, "its tag is not a string"),
        }
        self.events.clear();
        Ok(())
    }

    #[cold]
    fn skip(&mut self, entries: u64, reason: &'static str) {
        let tag = || String::from_utf8_lossy(self.tag.unwrap_or_default()).into_owned();
        self.submission.tally.invalid += entries;
        self.submission
            .tally
            .first_invalid
            .get_or_insert_with(|| (tag(), reason));
    }
}

impl Scope<'_> {
    fn added(&self) -> AddedFields {
        let mut added = AddedFields::default();
        if let Some(key) = &self.rules.settings.source_address_key {
            added.set(key, self.address.to_string());
        }
        if let Some(key) = &self.rules.settings.source_hostname_key {
            added.set(key, self.hostname);
        }
        added
    }
}

fn emit(
    frame: &mut dyn Frame,
    tag: &str,
    events: &[Event<'_>],
    added: &AddedFields,
) -> Result<(), Refusal> {
    if added.is_empty() {
        return frame.emit(tag, events);
    }
    let mut extended = ExtendedRun::default();
    for event in events {
        extended.push(*event, added);
    }
    extended.emit(frame, tag)
}
