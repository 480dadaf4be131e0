mod conversions;
mod files;
mod proposals;

use logchute_core::api::TimestampType;
use logchute_core::column::parse_declared;
use logchute_event::{DEFAULT_MAX_DEPTH, Event, Record, Time, Zone, json};

use crate::{RowFormat, Schema};

fn schema(columns: &str) -> Schema {
    Schema {
        time_column: None,
        tag_column: None,
        extra_column: Some("extra".to_owned()),
        declared: parse_declared(columns).unwrap(),
        timestamps: TimestampType::Int96,
        zone: Zone::utc(),
    }
}

fn packed(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut out = Vec::new();
    json::to_msgpack(text.as_ref(), DEFAULT_MAX_DEPTH, &mut out).unwrap();
    out
}

/// The row, and the column that a value did not fit.
fn row(schema: &Schema, time: Time, record: &[u8]) -> (Vec<u8>, Option<String>) {
    let (format, record, mut row) = (RowFormat::new(schema), Record::new(record), Vec::new());
    let misfit = format.write("a.b", Event { time, record }, &mut Vec::new(), &mut row);
    (row, misfit.map(|it| it.column.clone()))
}
