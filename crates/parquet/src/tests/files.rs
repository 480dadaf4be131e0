use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use logchute_event::Value;
use logchute_event::pack;
use parquet::basic::ColumnOrder;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use proptest::prelude::*;
use serde_json::Value as Json;

use super::*;
use crate::{FileWriter, PageCodec};

/// A value as a sender may send it.
#[derive(Clone, Debug)]
enum Sent {
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Vec<u8>),
    Array(Vec<Sent>),
    Map(Vec<(String, Sent)>),
}

impl Sent {
    fn pack(&self, out: &mut Vec<u8>) {
        match self {
            Self::Nil => pack::value(out, Value::Nil),
            Self::Bool(flag) => pack::value(out, Value::Bool(*flag)),
            Self::Int(number) => pack::int(out, *number),
            Self::Float(number) => pack::value(out, Value::Float(*number)),
            Self::Text(bytes) => pack::str(out, bytes),
            Self::Array(items) => {
                pack::array(out, items.len());
                items.iter().for_each(|it| it.pack(out));
            }
            Self::Map(entries) => {
                pack::map(out, entries.len());
                for (key, value) in entries {
                    pack::str(out, key);
                    value.pack(out);
                }
            }
        }
    }

    /// The number that it is, or that it spells.
    fn number(&self) -> Option<f64> {
        match self {
            Self::Int(number) => Some(*number as f64),
            Self::Float(number) => Some(*number),
            Self::Text(bytes) => str::from_utf8(bytes).ok()?.trim().parse().ok(),
            _ => None,
        }
    }

    fn is_in_json(&self, json: &Json) -> bool {
        match (self, json) {
            (Self::Nil, Json::Null) => true,
            (Self::Bool(flag), _) => json == flag,
            (Self::Int(number), _) => json == number,
            (Self::Float(number), Json::String(text)) => text.parse() == Ok(*number),
            (Self::Float(number), _) => json == number,
            (Self::Text(bytes), Json::String(text)) => bytes == text.as_bytes(),
            (Self::Text(bytes), _) => json["$base64"] == BASE64_STANDARD.encode(bytes),
            (Self::Array(items), Json::Array(found)) => {
                items.len() == found.len() && items.iter().zip(found).all(|(a, b)| a.is_in_json(b))
            }
            (Self::Map(entries), Json::Object(found)) => {
                let has =
                    |(key, it): &(String, Self)| found.get(key).is_some_and(|f| it.is_in_json(f));
                entries.iter().all(has)
            }
            _ => false,
        }
    }

    /// Whether a reader finds all of it in the column and in its part of the extra column.
    fn is_in(&self, column: Option<&Field>, extra: Option<&Json>) -> bool {
        if extra.is_some_and(|json| self.is_in_json(json)) {
            return true;
        }
        let Some(column) = column else {
            return false;
        };
        let is_integer = |found: i64| match self {
            Self::Int(number) => *number == found,
            _ => self.number() == Some(found as f64),
        };
        match (self, column) {
            (Self::Nil, Field::Null) => true,
            (Self::Bool(flag), Field::Bool(found)) => flag == found,
            (Self::Text(bytes), Field::Bool(found)) => *bytes == found.to_string().as_bytes(),
            (_, Field::Byte(found)) => is_integer((*found).into()),
            (_, Field::Int(found)) => is_integer((*found).into()),
            (_, Field::Long(found)) => is_integer(*found),
            (Self::Int(number), Field::Double(found)) => i128::from(*number) == *found as i128,
            (_, Field::Double(found)) => self.number() == Some(*found),
            (_, Field::Decimal(_)) => self.number() == column.to_string().parse().ok(),
            (Self::Text(bytes), Field::Bytes(found)) => bytes == found.data(),
            (Self::Text(bytes), Field::Str(found)) => bytes == found.as_bytes(),
            (Self::Float(number), Field::Str(found)) => found.parse() == Ok(*number),
            (_, Field::Str(found)) => {
                serde_json::from_str(found).is_ok_and(|it| self.is_in_json(&it))
            }
            (Self::Array(items), Field::ListInternal(list)) => {
                let mut pairs = items.iter().zip(list.elements());
                items.len() == list.len() && pairs.all(|(a, b)| a.is_in(Some(b), None))
            }
            (Self::Map(entries), Field::MapInternal(map)) => entries.iter().all(|(key, value)| {
                let found = map
                    .entries()
                    .iter()
                    .find(|it| it.0 == Field::Str(key.clone()));
                value.is_in(found.map(|it| &it.1), None)
            }),
            (Self::Map(entries), Field::Group(row)) => entries.iter().all(|(key, value)| {
                let found = row.get_column_iter().find(|it| it.0 == key);
                value.is_in(found.map(|it| it.1), extra.and_then(|it| it.get(key)))
            }),
            _ => false,
        }
    }
}

fn entries(value: impl Strategy<Value = Sent>) -> impl Strategy<Value = Sent> {
    prop::collection::btree_map("[a-d]", value, 0..5).prop_map(|it| Sent::Map(Vec::from_iter(it)))
}

fn records() -> impl Strategy<Value = Vec<Sent>> {
    let scalar = prop_oneof![
        Just(Sent::Nil),
        any::<bool>().prop_map(Sent::Bool),
        prop_oneof![-200..200_i64, any::<i64>()].prop_map(Sent::Int),
        prop_oneof![
            (-900..900).prop_map(|it| f64::from(it) / 8.0),
            prop::num::f64::NORMAL | prop::num::f64::INFINITE
        ]
        .prop_map(Sent::Float),
        "true|-?[0-9]{1,4}(\\.[0-9]{1,3})?|\\PC{0,5}".prop_map(|it| Sent::Text(it.into())),
        prop::collection::vec(any::<u8>(), 0..4).prop_map(Sent::Text),
    ];
    let value = scalar.prop_recursive(3, 20, 4, |inner| {
        let array = prop::collection::vec(inner.clone(), 0..4).prop_map(Sent::Array);
        prop_oneof![array, entries(inner)]
    });
    prop::collection::vec(entries(value), 1..20)
}

/// Three columns, so that the field `d` has none.
fn columns() -> impl Strategy<Value = String> {
    let scalars = "boolean tinyint int bigint double decimal(6,2) string varchar(3) binary";
    let scalar = prop::sample::select(Vec::from_iter(scalars.split(' ').map(str::to_owned)));
    let kind = scalar.prop_recursive(3, 8, 2, |inner| {
        prop_oneof![
            inner.clone().prop_map(|it| format!("array<{it}>")),
            inner.clone().prop_map(|it| format!("map<string,{it}>")),
            (inner.clone(), inner).prop_map(|(a, b)| format!("struct<a:{a},b:{b}>")),
        ]
    });
    [kind.clone(), kind.clone(), kind].prop_map(|[a, b, c]| format!("a:{a},b:{b},c:{c}"))
}

fn file(schema: &Schema, records: &[Vec<u8>], group_rows: usize) -> SerializedFileReader<Bytes> {
    let mut bytes = Vec::new();
    let mut writer = FileWriter::new(&schema.layout(true), PageCodec::Snappy, &mut bytes).unwrap();
    for group in records.chunks(group_rows) {
        for record in group {
            writer
                .push(&row(schema, Time::default(), record).0)
                .unwrap();
        }
        writer.write_row_group().unwrap();
    }
    assert_eq!(writer.finish().unwrap(), bytes.len() as u64);
    SerializedFileReader::new(Bytes::from(bytes)).unwrap()
}

proptest! {
    #[test]
    fn the_columns_and_the_extra_column_together_lose_no_field(
        columns in columns(),
        records in records(),
    ) {
        let pack = |sent: &Sent| {
            let mut out = Vec::new();
            sent.pack(&mut out);
            out
        };
        let file = file(&schema(&columns), &Vec::from_iter(records.iter().map(pack)), 7);
        let rows: Vec<_> = file.get_row_iter(None).unwrap().map(Result::unwrap).collect();
        prop_assert_eq!(rows.len(), records.len());
        for (sent, row) in records.iter().zip(rows) {
            let extra = match row.get_column_iter().next().unwrap().1 {
                Field::Str(text) => Some(serde_json::from_str::<Json>(text).unwrap()),
                _ => None,
            };
            let row = Field::Group(row);
            prop_assert!(sent.is_in(Some(&row), extra.as_ref()), "{:?} gave {}", sent, row);
        }
    }
}

#[test]
fn a_long_array_is_not_cut_between_two_batches() {
    let record = packed(format!(r#"{{"a":{:?}}}"#, [7; 3000]));
    let file = file(&schema("a:array<string>"), &vec![record; 5], 5);
    let length = |row: parquet::record::Row| match row.get_column_iter().nth(1).unwrap().1 {
        Field::ListInternal(list) => list.len(),
        _ => 0,
    };
    let rows = file.get_row_iter(None).unwrap().map(Result::unwrap);
    assert_eq!(Vec::from_iter(rows.map(length)), [3000; 5]);
}

#[test]
fn each_row_group_has_statistics_and_a_dictionary() {
    let records = [1, 5, 3, 9].map(|it| packed(format!(r#"{{"a":{it}}}"#)));
    let file = file(&schema("a:int"), &records, 2);
    for (group, bounds) in file.metadata().row_groups().iter().zip([[1, 5], [3, 9]]) {
        let (column, bounds) = (group.column(1), bounds.map(i32::to_le_bytes));
        let statistics = column.statistics().unwrap();
        assert_eq!(statistics.min_bytes_opt().unwrap(), bounds[0]);
        assert_eq!(statistics.max_bytes_opt().unwrap(), bounds[1]);
        assert!(column.dictionary_page_offset().is_some());
    }
    assert_eq!(file.num_row_groups(), 2);
}

#[test]
fn floats_have_the_order_that_hive_3_knows() {
    let file = file(
        &schema("a:float, b:array<double>, c:timestamp"),
        &[packed("{}")],
        1,
    );
    let orders = file.metadata().file_metadata().column_orders().unwrap();
    let is_old = |order| matches!(order, &ColumnOrder::TYPE_DEFINED_ORDER(_));
    assert_eq!(
        Vec::from_iter(orders.iter().map(is_old)),
        [true, true, true, false]
    );
}

#[test]
fn a_row_of_another_schema_is_refused_and_a_full_disk_keeps_its_kind() {
    let layout = schema("a:int").layout(true);
    let other = row(
        &schema("a:string"),
        Time::default(),
        &packed(r#"{"a":"x"}"#),
    )
    .0;
    let mut writer = FileWriter::new(&layout, PageCodec::None, Vec::new()).unwrap();
    assert!(writer.push(&other).is_err());

    let full = std::fs::File::options().write(true).open("/dev/full");
    let writer = FileWriter::new(&layout, PageCodec::None, full.unwrap()).unwrap();
    assert_eq!(
        writer.finish().unwrap_err().kind(),
        std::io::ErrorKind::StorageFull
    );
}
