//! The messages that one job changes, and the events that it lets go. Nothing here is stored yet.

use std::collections::HashMap;
use std::io;

use logchute_buffer::{Buffer, Change, Key};
use logchute_event::{Cursor, Event, Record, Time, Token, Value, pack, text};
use parking_lot::Mutex;

use super::held::{Extent, Index, Totals};
use super::settings::{Mode, Rule};
use super::stored::{self, Outcome, Pieces, StreamDigest};
use crate::parse::ruby;

/// An unfinished message.
#[derive(Default)]
pub(super) struct Message<'a> {
    /// What the notes held when the job began.
    before: Extent,
    /// Whether those notes are still part of it.
    has_notes: bool,
    added: Vec<Event<'a>>,
    /// With `added`. `text_bytes` is kept up only where the mode needs it.
    pub extent: Extent,
}

/// The events that a job lets go.
#[derive(Default)]
pub(super) struct Outgoing {
    pub entries: Vec<u8>,
    pub runs: Vec<(Outcome, usize)>,
    /// How many incoming events they are made of.
    pub pieces: u64,
}

impl Outgoing {
    /// Begins an event, and returns the buffer to which its record must be appended.
    fn begin(&mut self, outcome: Outcome, time: Time, pieces: u64) -> &mut Vec<u8> {
        match self.runs.last_mut() {
            Some((last, count)) if *last == outcome => *count += 1,
            _ => self.runs.push((outcome, 1)),
        }
        self.pieces += pieces;
        stored::begin_entry(&mut self.entries, time);
        &mut self.entries
    }

    pub fn pass(&mut self, outcome: Outcome, event: Event<'_>) {
        self.begin(outcome, event.time, 1)
            .extend_from_slice(event.record.bytes());
    }
}

pub(super) struct Messages<'a> {
    pub rule: &'a Rule,
    pub key: &'a Key,
    pub index: &'a Mutex<Index>,
    buffer: &'a Buffer,
    changed: HashMap<StreamDigest, Message<'a>>,
    /// Those of the buffer when the job began, with its own changes.
    pub totals: Totals,
    pub outgoing: Outgoing,
    /// The joined record of the message that is being let go.
    joined: Vec<u8>,
}

impl<'a> Messages<'a> {
    pub fn new(rule: &'a Rule, key: &'a Key, buffer: &'a Buffer, index: &'a Mutex<Index>) -> Self {
        Self {
            rule,
            key,
            buffer,
            index,
            changed: HashMap::new(),
            totals: index.lock().totals,
            outgoing: Outgoing::default(),
            joined: Vec::new(),
        }
    }

    /// The message of `stream`, which from now on counts as just heard of.
    pub fn get(&mut self, stream: StreamDigest) -> &mut Message<'a> {
        self.changed.entry(stream).or_insert_with(|| {
            let before = self.index.lock().extent(self.key, stream);
            Message {
                before,
                has_notes: before.notes > 0,
                added: Vec::new(),
                extent: before,
            }
        })
    }

    pub fn is_changed(&self, stream: StreamDigest) -> bool {
        self.changed.contains_key(&stream)
    }

    pub fn changed_streams(&self) -> Vec<StreamDigest> {
        self.changed.keys().copied().collect()
    }

    pub fn add(&mut self, stream: StreamDigest, piece: Event<'a>) {
        let message = self.get(stream);
        let old = message.extent;
        message.added.push(piece);
        message.extent.pieces += 1;
        message.extent.bytes += piece.record.bytes().len() as u64;
        let new = message.extent;
        self.totals.replace(old, new);
    }

    /// Empties the message of `stream`, and returns how many pieces it had.
    pub fn clear(&mut self, stream: StreamDigest) -> u64 {
        let message = self.get(stream);
        message.has_notes = false;
        message.added.clear();
        let old = std::mem::take(&mut message.extent);
        self.totals.replace(old, Extent::default());
        old.pieces
    }

    /// Lets a message go that `cause` has ended, and returns the time that it gets. As in Fluentd,
    /// its record is that of its first piece, laid over that of `cause`.
    pub fn finish(&mut self, stream: StreamDigest, cause: Event<'_>) -> io::Result<Time> {
        let Some(first_time) = self.join(stream)? else {
            return Ok(cause.time);
        };
        let (rule, pieces) = (self.rule, self.clear(stream));
        let time = if rule.settings.use_first_timestamp {
            first_time
        } else {
            cause.time
        };
        let out = self.outgoing.begin(Outcome::Passed, time, pieces);
        let start = out.len();
        pack::merged(out, cause.record, Record::new(&self.joined));
        let mark = match &rule.mode {
            Mode::Partial { key, .. } | Mode::Cri { logtag: key, .. } => Some(key.as_bytes()),
            Mode::Metadata { .. } => None,
            Mode::Count(_) | Mode::Patterns { .. } => return Ok(time),
        };
        let merged = out.split_off(start);
        let is_removed = |name: Value<'_>| {
            (rule.removed_fields.iter()).any(|it| Some(it.as_bytes()) == name.as_bytes())
        };
        let kept = Record::new(&merged)
            .entries()
            .filter(|&(name, _)| !is_removed(name));
        // A mark that is kept is that of the last piece.
        let fields = kept.map(|(name, value)| {
            let mark = mark.filter(|&it| name.as_bytes() == Some(it));
            (
                name,
                mark.and_then(|it| cause.record.get(it)).unwrap_or(value),
            )
        });
        pack::entries(out, fields);
        Ok(time)
    }

    /// Lets an unfinished message go, at `time` or else at that of its first piece.
    pub fn release(
        &mut self,
        stream: StreamDigest,
        outcome: Outcome,
        time: Option<Time>,
    ) -> io::Result<()> {
        if let Some(first_time) = self.join(stream)? {
            let pieces = self.clear(stream);
            let out = self
                .outgoing
                .begin(outcome, time.unwrap_or(first_time), pieces);
            out.extend_from_slice(&self.joined);
        }
        Ok(())
    }

    /// Makes `joined` the first piece's record with the text of all, and returns that piece's time.
    fn join(&mut self, stream: StreamDigest) -> io::Result<Option<Time>> {
        let notes = match self.get(stream).has_notes {
            true => self.buffer.notes(&stored::pieces_prefix(stream)),
            false => Vec::new(),
        };
        let notes = notes.iter().map(|(_, note)| stored::decode(note));
        let notes: Vec<Pieces> = notes.collect::<io::Result<_>>()?;
        let mut pieces = Vec::new();
        for note in &notes {
            pieces.extend(stored::events(&note.entries)?);
        }
        pieces.extend(&self.changed[&stream].added);
        let Some(&first) = pieces.first() else {
            self.clear(stream);
            return Ok(None);
        };
        if let Mode::Metadata { ordinal, .. } = &self.rule.mode {
            pieces.sort_by_cached_key(|piece| piece.record.get(ordinal).map_or(0, to_integer));
        }
        let (field, separator) = match notes.first() {
            Some(note) => (note.field.as_bytes(), note.separator.as_bytes()),
            None => (
                self.rule.settings.key.as_bytes(),
                self.rule.separator().as_bytes(),
            ),
        };
        let values = pieces.iter().filter_map(|piece| piece.record.get(field));
        let text = join_values(values, separator);
        let fields =
            first
                .record
                .fields()
                .map(|(name, value)| match name.as_bytes() == Some(field) {
                    true => (name, Value::Str(&text)),
                    false => (name, value),
                });
        self.joined.clear();
        pack::entries(&mut self.joined, fields);
        Ok(Some(first.time))
    }

    /// The changes to the notes, and what each changed message is after them. No piece is written twice.
    pub fn changes(&self) -> io::Result<(Vec<Change>, HashMap<StreamDigest, Extent>)> {
        let (mut changes, mut extents) = (Vec::new(), HashMap::new());
        for (&stream, message) in &self.changed {
            let mut extent = message.before;
            if !message.has_notes {
                let names = (0..extent.notes).map(|number| stored::pieces_name(stream, number));
                changes.extend(names.map(Change::Delete));
                extent = Extent::default();
            }
            if !message.added.is_empty() {
                let mut entries = Vec::new();
                (message.added.iter()).for_each(|&piece| stored::push_entry(&mut entries, piece));
                let pieces = Pieces {
                    key: self.key.to_vec(),
                    field: self.rule.settings.key.clone(),
                    separator: self.rule.separator().to_owned(),
                    entries,
                };
                changes.push(stored::put(
                    stored::pieces_name(stream, extent.notes),
                    &pieces,
                )?);
                extent.add_note(&message.added);
            }
            extents.insert(stream, extent);
        }
        Ok((changes, extents))
    }
}

/// Ruby's `to_i`, with 0 for what has none.
fn to_integer(value: Value<'_>) -> i128 {
    match value.as_bytes().map_or(Some(value), |it| ruby::to_i(it)) {
        Some(Value::Uint(number)) => number.into(),
        Some(Value::Int(number)) => number.into(),
        Some(Value::Float(number)) => number as i128,
        _ => 0,
    }
}

/// Ruby's `Array#join`, which also joins the arrays inside.
fn join_values<'a>(values: impl Iterator<Item = Value<'a>>, separator: &[u8]) -> Vec<u8> {
    let (mut joined, mut is_first) = (Vec::new(), true);
    let mut push = |value| {
        if !std::mem::take(&mut is_first) {
            joined.extend_from_slice(separator);
        }
        text::to_s(value, &mut joined);
    };
    for value in values {
        let Value::Array(array) = value else {
            push(value);
            continue;
        };
        let mut cursor = Cursor::new(array.bytes());
        std::iter::from_fn(|| next_leaf(&mut cursor)).for_each(&mut push);
    }
    joined
}

/// The next value that is no array, in one pass however deep they are. An empty array counts as nil.
fn next_leaf<'a>(cursor: &mut Cursor<'a>) -> Option<Value<'a>> {
    loop {
        let mut ahead = Cursor::new(cursor.rest());
        let Token::Array(len) = ahead.token()? else {
            return cursor.value();
        };
        *cursor = ahead;
        if len == 0 {
            return Some(Value::Nil);
        }
    }
}
