//! Converts an event into a row.
//!
//! A row is part of the buffer's format. It is a MessagePack map from the number of a column to
//! its value, in any order, and a column that it lacks is null. A struct is such a map too.
//!
//! | Type | Value |
//! |---|---|
//! | `boolean`, integers, `binary`, arrays, maps | MessagePack's own |
//! | `float`, `double` | A float of 64 bits |
//! | Strings | A string that is valid UTF-8 |
//! | `decimal` | Binary: the digits as an integer of 16 bytes, big-endian |
//! | `date` | Days since 1970 |
//! | `timestamp` | MessagePack's timestamp of 96 bits |

mod fields;
mod json;
mod number;
pub(crate) mod scalar;
mod show;
pub(crate) mod time;

use logchute_core::api::{ParquetLayout, TimestampType};
use logchute_core::column::{Column, ColumnType, Declared};
use logchute_event::pack::{self, MapWriter};
use logchute_event::{Event, FieldPath, Record, Step, Value, Zone};

pub use fields::Misfit;
use fields::{Remainder, Selector, Target};
pub use show::write_as_json;
use time::TimeRules;

/// The key in the extra column of an event's time that its column cannot hold.
const TIME_KEY: &str = "$time";

/// What the conf says about a table's rows.
#[derive(Clone, Debug)]
pub struct Schema {
    /// The column for the event's time.
    pub time_column: Option<String>,
    /// The column for its tag.
    pub tag_column: Option<String>,
    /// The column for all that no other column holds, as JSON.
    pub extra_column: Option<String>,
    /// The columns that are read from fields.
    pub declared: Vec<Declared>,
    /// How timestamps are stored, which decides their range.
    pub timestamps: TimestampType,
    /// The zone of a time that names none.
    pub zone: Zone,
}

impl Schema {
    /// The columns that the conf does not list: those of the time, the tag and the extra fields.
    fn leading(&self) -> [Option<Column>; 3] {
        let column = |name: &Option<String>, kind| name.clone().map(|name| Column { name, kind });
        [
            column(&self.time_column, ColumnType::Timestamp),
            column(&self.tag_column, ColumnType::String),
            column(&self.extra_column, ColumnType::String),
        ]
    }

    /// The layout of its files.
    pub fn layout(&self, has_dictionaries: bool) -> ParquetLayout {
        let declared = self.declared.iter().map(|it| it.column.clone());
        let columns = self.leading().into_iter().flatten().chain(declared);
        ParquetLayout::new(columns.collect(), self.timestamps, has_dictionaries)
    }
}

/// Makes the rows of one [`Schema`].
pub struct RowFormat {
    time_column: Option<u64>,
    tag_column: Option<u64>,
    extra_column: Option<u64>,
    selector: Selector,
    /// Columns that are read from within an array. That array also stays in the extra column,
    /// since taking an item out would move the others.
    items: Vec<(FieldPath, u64, Target)>,
    times: TimeRules,
    time_misfit: Misfit,
}

impl RowFormat {
    /// Numbers the columns as [`Schema::layout`] does.
    pub fn new(schema: &Schema) -> Self {
        let mut numbers = 0..;
        let [time_column, tag_column, extra_column] =
            schema.leading().map(|it| it.and_then(|_| numbers.next()));
        let (mut selector, mut items) = (Selector::default(), Vec::new());
        for (Declared { column, field }, number) in schema.declared.iter().zip(numbers) {
            let target = Target::new(&column.name, &column.kind);
            let keys = field.steps().iter().map(|step| match step {
                Step::Key(key) => Some(key.as_str()),
                Step::Index(_) => None,
            });
            match keys.collect::<Option<Vec<_>>>() {
                Some(keys) => selector.add(&keys, number, target),
                None => items.push((field.clone(), number, target)),
            }
        }
        Self {
            time_column,
            tag_column,
            extra_column,
            selector,
            items,
            times: TimeRules::new(schema.timestamps, schema.zone.clone()),
            time_misfit: Misfit {
                column: schema.time_column.clone().unwrap_or_default(),
                kind: ColumnType::Timestamp,
            },
        }
    }

    /// Appends the row of `event`, and returns the first column that a value did not fit.
    pub fn write(
        &self,
        tag: &str,
        event: Event<'_>,
        scratch: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) -> Option<&Misfit> {
        scratch.clear();
        let mut remainder = Remainder {
            packed: scratch,
            misfit: None,
            times: &self.times,
            item_values: fields::MAX_ITEM_VALUES,
        };
        let (mut row, mut with_time) = (MapWriter::new(out), Vec::new());
        let mut record = event.record;
        match self.time_column {
            Some(number) if self.times.holds(event.time) => {
                pack::timestamp(row.key(Value::Uint(number)), event.time);
            }
            Some(_) => {
                let mut field = Vec::new();
                MapWriter::new(&mut field).field(TIME_KEY, event.time.seconds.into());
                pack::merged(&mut with_time, record, Record::new(&field));
                (record, remainder.misfit) = (Record::new(&with_time), Some(&self.time_misfit));
            }
            None => {}
        }
        if let Some(number) = self.tag_column {
            pack::str(row.key(Value::Uint(number)), tag);
        }
        for (field, number, target) in &self.items {
            if let Some(value) = field.get(record) {
                target.convert(value, row.key(Value::Uint(*number)), &mut remainder);
                remainder.packed.clear();
            }
        }
        let is_whole = self.selector.convert(record, &mut row, &mut remainder);
        if let Some(number) = self.extra_column.filter(|_| !is_whole) {
            let write = |out: &mut Vec<u8>| json::write(remainder.packed, out);
            scalar::write_string(row.key(Value::Uint(number)), write);
        }
        remainder.misfit
    }
}
