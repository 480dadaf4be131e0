//! Events by tag and slice.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use logchute_buffer::{Buffer, Origins, Span};
use logchute_event::{Time, Value};
use serde::{Deserialize, Serialize};

/// An output without slices is counted by the hour.
pub const UNSLICED_SECONDS: i64 = 3600;

/// A tag and a slice. They are unknown for a damaged record, and for one of an old buffer format.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Row {
    /// The tag.
    pub tag: Option<String>,
    /// The slice's first second.
    pub slice: Option<i64>,
}

/// How many events there are of each [`Row`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Count>", into = "Vec<Count>")]
pub struct Counts(BTreeMap<Row, u64>);

#[derive(Serialize, Deserialize)]
struct Count {
    tag: Option<String>,
    slice: Option<i64>,
    events: u64,
}

impl From<Vec<Count>> for Counts {
    fn from(list: Vec<Count>) -> Self {
        let mut counts = Self::default();
        for Count { tag, slice, events } in list {
            counts.add(Row { tag, slice }, events);
        }
        counts
    }
}

impl From<Counts> for Vec<Count> {
    fn from(counts: Counts) -> Self {
        let count = |(Row { tag, slice }, events)| Count { tag, slice, events };
        counts.0.into_iter().map(count).collect()
    }
}

impl Counts {
    /// Each row that has events.
    pub fn iter(&self) -> impl Iterator<Item = (&Row, u64)> {
        self.0.iter().map(|(row, &events)| (row, events))
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The events of all rows.
    pub fn total(&self) -> u64 {
        self.0.values().fold(0, |sum, &it| sum.saturating_add(it))
    }

    pub(crate) fn add(&mut self, row: Row, events: u64) {
        if events > 0 {
            let sum = self.0.entry(row).or_default();
            *sum = sum.saturating_add(events);
        }
    }

    pub(crate) fn add_all(&mut self, other: &Self) {
        for (row, events) in other.iter() {
            self.add(row.clone(), events);
        }
    }

    /// Takes `other` away as far as it can, and returns the rest of it.
    pub(crate) fn take(&mut self, other: &Self) -> Self {
        let mut rest = Self::default();
        for (row, events) in other.iter() {
            let held = self.0.remove(row).unwrap_or(0);
            self.add(row.clone(), held.saturating_sub(events));
            rest.add(row.clone(), events.saturating_sub(held));
        }
        rest
    }
}

/// What the origins of some records say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// Their counts.
    pub counts: Counts,
    /// The earliest and the latest second among their events.
    pub times: Option<(i64, i64)>,
}

/// The row and the event's second in a stored origin: `[tag, slice, fields, second]`.
fn read_origin(origin: &[u8]) -> Option<(Row, Option<i64>)> {
    let Value::Array(items) = Value::read(origin)? else {
        return None;
    };
    let mut items = items.items();
    let seconds = |value| Time::from_value(value).map(|it| it.seconds);
    let tag = items.next()?.as_str().map(str::to_owned);
    let slice = items.next().and_then(seconds).filter(|&it| it != i64::MIN);
    let second = items.nth(1).and_then(seconds);
    let hour = second.map(|it| it.saturating_sub(it.rem_euclid(UNSLICED_SECONDS)));
    let slice = slice.or(hour);
    Some((Row { tag, slice }, second))
}

impl Tally {
    /// Reads the intact records of `span`, which must not be released meanwhile.
    pub fn of(buffer: &Arc<Buffer>, span: Span) -> io::Result<Self> {
        let (mut tally, mut reader) = (Self::default(), buffer.read(span));
        while let Some((records, origins)) = reader.next_with_origins()? {
            tally.add_block(records.lengths.len(), &origins);
        }
        Ok(tally)
    }

    /// Adds a block of this many records.
    pub fn add_block(&mut self, records: usize, origins: &Origins) {
        for (origin, events) in origins.runs(records) {
            let (row, second) = read_origin(origin).unwrap_or_default();
            self.counts.add(row, events as u64);
            self.include(second.map(|it| (it, it)));
        }
    }

    pub(crate) fn include(&mut self, times: Option<(i64, i64)>) {
        let widen = |a: (i64, i64), b: (i64, i64)| (a.0.min(b.0), a.1.max(b.1));
        self.times = self.times.into_iter().chain(times).reduce(widen);
    }
}
