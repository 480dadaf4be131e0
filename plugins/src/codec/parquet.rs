//! Turns waiting rows into a whole Parquet file, one row group at a time.
//!
//! A key names its rows' layout by a digest, and a note in the buffer holds that layout. So rows
//! drain under the columns that they were made for, whatever the conf says by then.

use std::io::{self, Write};
use std::sync::Arc;

use logchute_buffer::{Buffer, Change, Records, Span};
use logchute_core::api::{Container, Format, ParquetLayout, StartError};
use logchute_delivery::SCHEMA_NOTES;
use logchute_parquet::{FileWriter, PageCodec};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Spec, permits};

/// The memory that a row group's columns take before they are encoded.
const ROW_GROUP_BYTES: f64 = (32 << 20) as f64;
/// A smaller row group would be mostly footer.
const MIN_ROW_GROUP_BYTES: f64 = (16 << 10) as f64;
/// A file this close to its size is finished, so that it does not end in tiny row groups.
const NEAR_ENOUGH: f64 = 0.95;
/// A file's size over that of its rows, until one has been seen. Access logs come to about this.
const ASSUMED_RATIO: f64 = 0.25;
/// Fewer rows than this say more about the footer than about the data.
const TELLING_BYTES: u64 = 1 << 20;

/// The part of a [`Spec`] for Parquet. It is stored in the buffer.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct ParquetSpec {
    /// The digest of the layout's note, in hex.
    pub schema: String,
    pub codec: PageCodec,
}

/// The note of a layout, whose name is its version.
#[derive(Serialize, Deserialize)]
enum Stored {
    Parquet1(ParquetLayout),
}

/// The digest and the bytes of a layout's note.
fn stored(layout: &ParquetLayout) -> (String, Vec<u8>) {
    let note = Stored::Parquet1(layout.clone());
    let bytes = rmp_serde::to_vec_named(&note).expect("a layout is plain data");
    let digest = xxhash_rust::xxh3::xxh3_128(&bytes);
    (format!("{digest:032x}"), bytes)
}

fn note_name(digest: &str) -> Vec<u8> {
    [SCHEMA_NOTES, digest.as_bytes()].concat()
}

/// The layout of the files of `format`, if they are Parquet.
pub fn layout_of(format: &dyn Format) -> Option<Arc<ParquetLayout>> {
    match format.container()? {
        Container::Parquet(layout) => Some(layout),
        Container::SequenceFile(_) => None,
    }
}

/// Stores a layout in `buffer`, which must come before any row that is made for it.
pub fn store_layout(layout: &ParquetLayout, buffer: &Buffer) -> Result<(), StartError> {
    let (digest, value) = stored(layout);
    let (name, body) = (note_name(&digest), None);
    if buffer.note(&name).is_some() {
        return Ok(());
    }
    let stored = buffer.commit(vec![Change::Put { name, value, body }]);
    stored.map_err(|error| StartError(format!("the buffer cannot store the columns: {error}")))
}

impl ParquetSpec {
    pub fn new(layout: &ParquetLayout, codec: PageCodec) -> Self {
        let schema = stored(layout).0;
        Self { schema, codec }
    }

    fn layout(&self, buffer: &Buffer) -> io::Result<ParquetLayout> {
        let missing = "the buffer lacks the columns of these rows; start it once with the \
                       <format> that they were written under";
        let note = buffer.note(&note_name(&self.schema));
        let note = note.ok_or_else(|| io::Error::other(missing))?;
        let Stored::Parquet1(layout) = rmp_serde::from_slice(&note).map_err(io::Error::other)?;
        Ok(layout)
    }

    /// Gives `write` a whole file of the records of `span`, or of as many as come to about
    /// `enough_bytes`. Returns how many records and bytes that was.
    pub fn encode(
        &self,
        (buffer, span): (&Arc<Buffer>, Span),
        enough_bytes: u64,
        mut write: impl FnMut(&[u8]) -> io::Result<()> + Send,
    ) -> io::Result<(u64, u64)> {
        // It is held for one row group, so that a large file does not make small ones wait.
        let permit = Mutex::new(None::<permits::Held<'_>>);
        let renew = || permit.lock().iter().for_each(permits::Held::renew);
        let out = Calling(|bytes: &[u8]| write(bytes).map(|()| renew()));
        let mut file = FileWriter::new(&self.layout(buffer)?, self.codec, out)?;
        let enough_bytes = enough_bytes as f64;
        let group_for = |bytes: f64| bytes.clamp(MIN_ROW_GROUP_BYTES, ROW_GROUP_BYTES) as usize;
        let (mut records, mut grouped_bytes, mut group_bytes) = (0, 0, group_for(enough_bytes));
        'blocks: for block in buffer.read(span) {
            for row in block?.iter() {
                if file.pending_bytes() == 0 {
                    *permit.lock() = Some(permits::ROW_GROUPS.take(1));
                }
                file.push(row)?;
                records += 1;
                if file.pending_bytes() < group_bytes {
                    continue;
                }
                grouped_bytes += file.pending_bytes();
                file.write_row_group()?;
                *permit.lock() = None;
                let written = file.written_bytes() as f64;
                if written >= enough_bytes * NEAR_ENOUGH {
                    break 'blocks;
                }
                group_bytes = group_for((enough_bytes - written) * grouped_bytes as f64 / written);
            }
            renew();
        }
        Ok((records, file.finish()?))
    }
}

/// A writer that calls a function.
struct Calling<F>(F);

impl<F: FnMut(&[u8]) -> io::Result<()>> Write for Calling<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (self.0)(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Spec {
    /// `records` as people and programs can read them, which for Parquet's rows is as JSON lines.
    pub fn readable(&self, buffer: &Buffer, records: Records) -> io::Result<Vec<u8>> {
        let Some(parquet) = &self.parquet else {
            return Ok(records.data);
        };
        let (layout, mut lines) = (parquet.layout(buffer)?, Vec::new());
        for row in records.iter() {
            logchute_parquet::write_as_json(layout.columns(), row, &mut lines);
            lines.push(b'\n');
        }
        Ok(lines)
    }
}

/// How large a file its waiting rows will make. That must be guessed, since it is written whole.
pub struct SizeEstimate(Mutex<f64>);

impl Default for SizeEstimate {
    fn default() -> Self {
        Self(Mutex::new(ASSUMED_RATIO))
    }
}

impl SizeEstimate {
    /// The size of a file over that of its rows.
    pub fn ratio(&self) -> f64 {
        *self.0.lock()
    }

    /// Learns from a file that was to be of `enough_bytes`.
    pub fn learn(&self, row_bytes: u64, file_bytes: u64, enough_bytes: u64) {
        if row_bytes >= TELLING_BYTES || file_bytes >= enough_bytes / 2 {
            *self.0.lock() = file_bytes as f64 / row_bytes.max(1) as f64;
        }
    }
}
