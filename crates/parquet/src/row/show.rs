//! Prints a row for people.

use logchute_core::column::{Column, ColumnType};
use logchute_event::pack::{self, MapWriter};
use logchute_event::{Record, Value};

use super::{json, time};

/// Appends a row as a JSON object of its columns that are not null.
pub fn write_as_json(columns: &[Column], row: &[u8], out: &mut Vec<u8>) {
    let mut named = Vec::new();
    write_members(columns, Record::new(row), &mut named);
    json::write(&named, out);
}

fn write_members(columns: &[Column], row: Record<'_>, out: &mut Vec<u8>) {
    let numbered = |(key, value)| match (key, value) {
        (_, Value::Nil) => None,
        (Value::Uint(number), _) => Some((number, columns.get(number as usize)?, value)),
        _ => None,
    };
    let mut present: Vec<_> = row.entries().filter_map(numbered).collect();
    present.sort_by_key(|(number, ..)| *number);
    let mut map = MapWriter::new(out);
    for (_, column, value) in present {
        write_value(
            &column.kind,
            value,
            map.key(Value::Str(column.name.as_bytes())),
        );
    }
}

fn write_value(kind: &ColumnType, value: Value<'_>, out: &mut Vec<u8>) {
    match (kind, value) {
        (ColumnType::Struct(members), Value::Map(map)) => write_members(members, map, out),
        (ColumnType::Array(kind), Value::Array(array)) => {
            pack::array(out, array.items().declared());
            array.items().for_each(|it| write_value(kind, it, out));
        }
        (ColumnType::Map(_, kind), Value::Map(map)) => {
            let mut entries = MapWriter::new(out);
            for (key, value) in map.entries() {
                write_value(kind, value, entries.key(key));
            }
        }
        (ColumnType::Decimal { scale, .. }, Value::Bin(bytes))
            if let Ok(bytes) = bytes.try_into() =>
        {
            pack::str(
                out,
                decimal_text(i128::from_be_bytes(bytes), (*scale).into()),
            );
        }
        (ColumnType::Date, _)
            if let Some(text) = super::number::integer(value).and_then(time::date_text) =>
        {
            pack::str(out, text);
        }
        _ => pack::value(out, value),
    }
}

fn decimal_text(digits: i128, scale: usize) -> String {
    let sign = if digits < 0 { "-" } else { "" };
    let mut text = format!("{sign}{:01$}", digits.unsigned_abs(), scale + 1);
    if scale > 0 {
        text.insert(text.len() - scale, '.');
    }
    text
}
