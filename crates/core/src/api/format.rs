//! Formats.

use std::sync::Arc;

use logchute_conf::choices;
use logchute_event::{Event, Record};
use serde::{Deserialize, Serialize};

use super::LineShape;
use crate::column::Column;

/// A `<format>`.
pub trait Format: Send + Sync {
    /// Appends the event's record. No event is refused.
    fn write(&self, tag: &str, event: Event<'_>, scratch: &mut Scratch, out: &mut Vec<u8>);

    /// Set if the records are not lines but go into a SequenceFile.
    fn sequence_file(&self) -> Option<Layout> {
        None
    }

    /// Set if the records are not lines. A format that wraps another must pass this on.
    fn container(&self) -> Option<Container> {
        self.sequence_file().map(Container::SequenceFile)
    }

    /// Set if a table can read its lines. A format that wraps another should pass this on.
    fn line_shape(&self) -> Option<LineShape> {
        None
    }
}

/// A kind of file whose bytes a codec makes from a format's records.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Container {
    /// Each record is a key and a line.
    SequenceFile(Layout),
    /// Each record is a typed row. Such a file is written in one piece, and never appended to.
    Parquet(Arc<ParquetLayout>),
}

/// The schema of a Parquet file. It is stored in the buffer, so its fields may only be added to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ParquetLayout {
    columns: Vec<Column>,
    timestamps: TimestampType,
    has_dictionaries: bool,
}

impl ParquetLayout {
    /// A file with these columns.
    pub fn new(columns: Vec<Column>, timestamps: TimestampType, has_dictionaries: bool) -> Self {
        Self {
            columns,
            timestamps,
            has_dictionaries,
        }
    }

    /// All columns in the file's order. The time, tag and extra columns come first, so that a new
    /// column at the end moves none.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// How timestamps are stored.
    pub fn timestamps(&self) -> TimestampType {
        self.timestamps
    }

    /// Whether repeated values are stored once.
    pub fn has_dictionaries(&self) -> bool {
        self.has_dictionaries
    }
}

choices! {
    /// How Parquet stores a timestamp.
    #[derive(Serialize, Deserialize)]
    #[serde(rename_all = "snake_case")]
    pub enum TimestampType {
        Int96 = "int96",
        Micros = "micros",
    }
}

/// Buffers and caches that last from one event to the next. Any format may use any of them.
#[derive(Debug, Default)]
pub struct Scratch {
    /// The time at the start of a line.
    pub line_time: TimeCache,
    /// The time that `<inject>` adds.
    pub injected_time: TimeCache,
    /// A value's text.
    pub text: Vec<u8>,
    /// The fields of `<inject>`.
    pub injected: Vec<u8>,
    /// A record that was changed before it is formatted.
    pub record: Vec<u8>,
}

impl Scratch {
    /// Formats an event with the record that `rebuild` appends in place of its own.
    pub fn write_rebuilt(
        &mut self,
        format: &dyn Format,
        (tag, event): (&str, Event<'_>),
        out: &mut Vec<u8>,
        rebuild: impl FnOnce(&mut Self, &mut Vec<u8>),
    ) {
        let mut rebuilt = std::mem::take(&mut self.record);
        rebuilt.clear();
        rebuild(self, &mut rebuilt);
        let record = Record::new(&rebuilt);
        format.write(tag, Event { record, ..event }, self, out);
        self.record = rebuilt;
    }
}

/// The text of the last second that a format printed.
#[derive(Debug, Default)]
pub struct TimeCache {
    /// The id of the time format, and the second.
    pub key: Option<(u64, i64)>,
    /// The text, without fractions of a second.
    pub text: Vec<u8>,
    /// Where in `text` each piece between two fractions ends.
    pub ends: Vec<usize>,
}

choices! {
    /// The class of the values.
    #[derive(Hash, Serialize, Deserialize)]
    #[serde(rename_all = "snake_case")]
    pub enum ValueClass {
        Text = "text",
        Bytes = "bytes",
    }
}

choices! {
    /// What is compressed as one.
    #[derive(Hash, Serialize, Deserialize)]
    #[serde(rename_all = "snake_case")]
    pub enum Unit {
        Block = "block",
        Record = "record",
    }
}

/// The variant of a SequenceFile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Layout {
    /// The class of the values.
    pub value: ValueClass,
    /// What is compressed as one, if anything is.
    pub unit: Unit,
}
