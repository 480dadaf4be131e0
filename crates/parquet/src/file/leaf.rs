//! The values of one scalar column in a row group.

use std::mem::take;

use bytes::Bytes;
use logchute_core::api::TimestampType;
use logchute_core::column::ColumnType;
use logchute_event::{Time, Value};
use parquet::data_type::{
    BoolType, ByteArray, ByteArrayType, DataType, DoubleType, FixedLenByteArray,
    FixedLenByteArrayType, FloatType, Int32Type, Int64Type, Int96, Int96Type,
};
use parquet::errors::Result;
use parquet::file::writer::SerializedColumnWriter;

use super::schema::decimal_bytes;
use crate::row::time::DAY_SECONDS;

/// The Julian day of 1970-01-01.
const EPOCH_DAY: i64 = 2_440_588;
/// The writer wants a handle of 32 bytes for each string, so those are made this many at a time.
const BATCH_LEVELS: usize = 4096;

/// How deep a value is defined, and at which depth it repeats.
#[derive(Clone, Copy, Default)]
pub struct Levels {
    pub definition: i16,
    pub repetition: i16,
}

pub struct Leaf {
    /// The levels of a value that is not null, and that repeats the innermost array or map.
    deepest: Levels,
    definitions: Vec<i16>,
    /// Empty outside of arrays and maps.
    repetitions: Vec<i16>,
    values: Values,
}

enum Values {
    Boolean(Vec<bool>),
    Int32(Vec<i32>),
    Int64(Vec<i64>),
    Micros(Vec<i64>),
    Int96(Vec<Int96>),
    Float(Vec<f32>),
    Double(Vec<f64>),
    /// With the bytes that each takes in the file.
    Decimal(Vec<[u8; 16]>, usize),
    /// Back to back, and their lengths.
    Bytes(Vec<u8>, Vec<u32>),
}

fn add<T>(values: &mut Vec<T>, value: T) -> usize {
    values.push(value);
    size_of::<T>()
}

fn integer(value: Value<'_>) -> Option<i64> {
    match value {
        Value::Uint(number) => number.try_into().ok(),
        Value::Int(number) => Some(number),
        _ => None,
    }
}

/// The nanoseconds of the day, and then the Julian day.
fn int96(time: Time) -> Int96 {
    let nanos = time.seconds.rem_euclid(DAY_SECONDS) as u64 * 1_000_000_000 + u64::from(time.nanos);
    let (day, mut value) = (time.seconds.div_euclid(DAY_SECONDS), Int96::new());
    value.set_data(nanos as u32, (nanos >> 32) as u32, (day + EPOCH_DAY) as u32);
    value
}

impl Leaf {
    pub fn new(kind: &ColumnType, deepest: Levels, timestamps: TimestampType) -> Self {
        use ColumnType::{Date, Int, SmallInt, Timestamp, TinyInt};
        let values = match *kind {
            ColumnType::Boolean => Values::Boolean(Vec::new()),
            TinyInt | SmallInt | Int | Date => Values::Int32(Vec::new()),
            ColumnType::BigInt => Values::Int64(Vec::new()),
            Timestamp if timestamps == TimestampType::Int96 => Values::Int96(Vec::new()),
            Timestamp => Values::Micros(Vec::new()),
            ColumnType::Float => Values::Float(Vec::new()),
            ColumnType::Double => Values::Double(Vec::new()),
            ColumnType::Decimal { precision, .. } => {
                Values::Decimal(Vec::new(), decimal_bytes(precision))
            }
            _ => Values::Bytes(Vec::new(), Vec::new()),
        };
        Self {
            deepest,
            definitions: Vec::new(),
            repetitions: Vec::new(),
            values,
        }
    }

    /// Adds the levels of one value or null, and returns their size.
    #[inline]
    pub fn push_levels(&mut self, levels: Levels) -> usize {
        let bytes = add(&mut self.definitions, levels.definition);
        match self.deepest.repetition {
            0 => bytes,
            _ => bytes + add(&mut self.repetitions, levels.repetition),
        }
    }

    /// Adds a value that is not null, and returns its size with that of its levels.
    #[inline]
    pub fn push(&mut self, value: Value<'_>, repetition: i16) -> Option<usize> {
        let time = || Time::from_value(value);
        let bytes = match (&mut self.values, value) {
            (Values::Bytes(data, lengths), Value::Str(bytes) | Value::Bin(bytes)) => {
                data.extend_from_slice(bytes);
                bytes.len() + add(lengths, bytes.len() as u32)
            }
            (Values::Boolean(values), Value::Bool(flag)) => add(values, flag),
            (Values::Int32(values), _) => add(values, integer(value)?.try_into().ok()?),
            (Values::Int64(values), _) => add(values, integer(value)?),
            (Values::Micros(values), _) => add(values, time()?.ticks::<1_000_000>()),
            (Values::Int96(values), _) => add(values, int96(time()?)),
            (Values::Float(values), Value::Float(number)) => add(values, number as f32),
            (Values::Double(values), Value::Float(number)) => add(values, number),
            (Values::Decimal(values, _), Value::Bin(bytes)) => add(values, bytes.try_into().ok()?),
            _ => return None,
        };
        let levels = Levels {
            repetition,
            ..self.deepest
        };
        Some(bytes + self.push_levels(levels))
    }

    /// Gives all that it holds to `column`, and is empty again.
    pub fn write(&mut self, column: &mut SerializedColumnWriter<'_>) -> Result<()> {
        let batches = Batches {
            definitions: take(&mut self.definitions),
            repetitions: take(&mut self.repetitions),
            present: self.deepest.definition,
        };
        match &mut self.values {
            Values::Boolean(values) => batches.write::<BoolType>(column, take(values)),
            Values::Int32(values) => batches.write::<Int32Type>(column, take(values)),
            Values::Int64(values) | Values::Micros(values) => {
                batches.write::<Int64Type>(column, take(values))
            }
            Values::Int96(values) => batches.write::<Int96Type>(column, take(values)),
            Values::Float(values) => batches.write::<FloatType>(column, take(values)),
            Values::Double(values) => batches.write::<DoubleType>(column, take(values)),
            Values::Decimal(values, length) => {
                // The footer keeps the least and the greatest, so they must share no larger memory.
                let cut = |bytes: [u8; 16]| FixedLenByteArray::from(bytes[16 - *length..].to_vec());
                batches.write::<FixedLenByteArrayType>(column, take(values).into_iter().map(cut))
            }
            Values::Bytes(data, lengths) => {
                let mut rest = Bytes::from(take(data));
                let next = |length: u32| ByteArray::from(rest.split_to(length as usize));
                batches.write::<ByteArrayType>(column, take(lengths).into_iter().map(next))
            }
        }
    }
}

/// The levels of a column, which are written in batches of whole rows.
struct Batches {
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    /// The definition level of a value that is not null.
    present: i16,
}

impl Batches {
    fn write<T: DataType>(
        &self,
        column: &mut SerializedColumnWriter<'_>,
        values: impl IntoIterator<Item = T::T>,
    ) -> Result<()> {
        let (mut values, mut batch, mut start) = (values.into_iter(), Vec::new(), 0);
        while start < self.definitions.len() {
            let mut end = self.definitions.len().min(start + BATCH_LEVELS);
            while self.repetitions.get(end).is_some_and(|&level| level > 0) {
                end += 1;
            }
            let definitions = &self.definitions[start..end];
            let count = definitions.iter().filter(|&&it| it == self.present).count();
            batch.clear();
            batch.extend(values.by_ref().take(count));
            let repetitions = self.repetitions.get(start..end);
            let writer = column.typed::<T>();
            writer.write_batch(&batch, Some(definitions), repetitions)?;
            start = end;
        }
        Ok(())
    }
}
