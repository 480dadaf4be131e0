//! The Parquet of a seed: an event's line is a row, and a restart may add a column.

use bytes::Bytes;
use logchute_core::api::TimestampType;
use logchute_core::column::parse_declared;
use logchute_event::Zone;
use logchute_parquet::Schema;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::RowAccessor;

pub fn schema(has_new_column: bool) -> Schema {
    let columns = ["line:string", "line:string, new:int"][usize::from(has_new_column)];
    Schema {
        time_column: None,
        tag_column: None,
        extra_column: None,
        declared: parse_declared(columns).unwrap(),
        timestamps: TimestampType::Int96,
        zone: Zone::utc(),
    }
}

/// The lines of a whole file.
pub fn text(bytes: &[u8]) -> Option<String> {
    let file = SerializedFileReader::new(Bytes::copy_from_slice(bytes)).ok()?;
    let rows = file.get_row_iter(None).ok()?;
    rows.map(|row| row.ok()?.get_string(0).ok().cloned())
        .collect()
}
