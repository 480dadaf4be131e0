//! Hive's types as Parquet's, in the forms that Hive itself writes.

use std::sync::Arc;

use logchute_core::api::{ParquetLayout, TimestampType};
use logchute_core::column::{Column, ColumnType};
use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::Result;
use parquet::schema::types::{Type, TypePtr};

pub fn of(layout: &ParquetLayout) -> Result<Type> {
    let fields = members(layout.columns(), layout.timestamps())?;
    Type::group_type_builder("row").with_fields(fields).build()
}

/// The fewest bytes that hold this many digits and a sign. Hive 3 reads no other form of decimal.
pub fn decimal_bytes(precision: u8) -> usize {
    let bits = 10_u128.pow(precision.into()).ilog2() + 2;
    bits.div_ceil(8) as usize
}

fn members(columns: &[Column], timestamps: TimestampType) -> Result<Vec<TypePtr>> {
    let optional = |it: &Column| field(&it.name, &it.kind, Repetition::OPTIONAL, timestamps);
    columns.iter().map(optional).collect()
}

fn group(
    name: &str,
    repetition: Repetition,
    logical: Option<LogicalType>,
    fields: Vec<TypePtr>,
) -> Result<TypePtr> {
    let group = Type::group_type_builder(name).with_repetition(repetition);
    let group = group.with_logical_type(logical).with_fields(fields);
    group.build().map(Arc::new)
}

fn field(
    name: &str,
    kind: &ColumnType,
    repetition: Repetition,
    timestamps: TimestampType,
) -> Result<TypePtr> {
    let optional = |name, kind| field(name, kind, Repetition::OPTIONAL, timestamps);
    let repeated = |logical, entry_name, entry| {
        let entries = group(entry_name, Repetition::REPEATED, None, entry)?;
        group(name, repetition, Some(logical), vec![entries])
    };
    let plain = |physical| Type::primitive_type_builder(name, physical);
    let annotated = |physical, logical| plain(physical).with_logical_type(Some(logical));
    let scalar = match kind {
        ColumnType::Array(item) => {
            return repeated(LogicalType::List, "list", vec![optional("element", item)?]);
        }
        ColumnType::Map(key, value) => {
            let key = field("key", key, Repetition::REQUIRED, timestamps)?;
            return repeated(
                LogicalType::Map,
                "key_value",
                vec![key, optional("value", value)?],
            );
        }
        ColumnType::Struct(columns) => {
            return group(name, repetition, None, members(columns, timestamps)?);
        }
        ColumnType::Boolean => plain(Physical::BOOLEAN),
        ColumnType::TinyInt => annotated(Physical::INT32, LogicalType::integer(8, true)),
        ColumnType::SmallInt => annotated(Physical::INT32, LogicalType::integer(16, true)),
        ColumnType::Int => plain(Physical::INT32),
        ColumnType::BigInt => plain(Physical::INT64),
        ColumnType::Float => plain(Physical::FLOAT),
        ColumnType::Double => plain(Physical::DOUBLE),
        &ColumnType::Decimal { precision, scale } => {
            let logical = LogicalType::decimal(scale.into(), precision.into());
            annotated(Physical::FIXED_LEN_BYTE_ARRAY, logical)
                .with_length(decimal_bytes(precision) as i32)
                .with_precision(precision.into())
                .with_scale(scale.into())
        }
        ColumnType::String | ColumnType::Varchar(_) | ColumnType::Char(_) => {
            annotated(Physical::BYTE_ARRAY, LogicalType::String)
        }
        ColumnType::Binary => plain(Physical::BYTE_ARRAY),
        ColumnType::Date => annotated(Physical::INT32, LogicalType::Date),
        ColumnType::Timestamp if timestamps == TimestampType::Int96 => plain(Physical::INT96),
        ColumnType::Timestamp => annotated(
            Physical::INT64,
            LogicalType::timestamp(true, TimeUnit::MICROS),
        ),
    };
    scalar.with_repetition(repetition).build().map(Arc::new)
}
