//! Writes rows as a Parquet file, with the choices that old readers need.

mod footer;
mod leaf;
mod schema;
mod shred;

use std::io::{self, Write};
use std::sync::Arc;

use logchute_core::api::ParquetLayout;
use logchute_event::Record;
use parquet::basic::{Compression, GzipLevel, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{WriterProperties, WriterVersion};
use parquet::file::writer::SerializedFileWriter;
use serde::{Deserialize, Serialize};

use footer::Output;
use shred::Members;

/// The level of gzipped text files.
const GZIP_LEVEL: u32 = 5;
/// zstd's own default.
const ZSTD_LEVEL: i32 = 3;

/// How the pages of a file are compressed. The names are stored in the buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PageCodec {
    /// Not at all.
    None,
    /// With Snappy, which every reader has.
    Snappy,
    /// With gzip.
    Gzip,
    /// With zstd, for which old Hive needs Hadoop's native library.
    Zstd,
}

/// Gathers rows into columns, and writes those as a row group when it is told to.
pub struct FileWriter<W: Write + Send> {
    file: SerializedFileWriter<Output<W>>,
    columns: Members,
    pending_bytes: usize,
}

/// Keeps the kind of an error of the disk's, by which a full disk is recognised.
fn io_error(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |it| *it),
        other => io::Error::other(other),
    }
}

fn properties(layout: &ParquetLayout, codec: PageCodec) -> Result<WriterProperties, ParquetError> {
    let compression = match codec {
        PageCodec::None => Compression::UNCOMPRESSED,
        PageCodec::Snappy => Compression::SNAPPY,
        PageCodec::Gzip => Compression::GZIP(GzipLevel::try_new(GZIP_LEVEL)?),
        PageCodec::Zstd => Compression::ZSTD(ZstdLevel::try_new(ZSTD_LEVEL)?),
    };
    // Hive looks for these, and would otherwise go by its own zone and an older calendar.
    let for_hive = [
        ("writer.time.zone", "UTC"),
        ("writer.date.proleptic", "true"),
    ];
    let for_hive = for_hive.map(|(key, value)| KeyValue::new(key.to_owned(), value.to_owned()));
    Ok(WriterProperties::builder()
        .set_writer_version(WriterVersion::PARQUET_1_0)
        .set_compression(compression)
        .set_dictionary_enabled(layout.has_dictionaries())
        .set_key_value_metadata(Some(for_hive.into()))
        .build())
}

impl<W: Write + Send> FileWriter<W> {
    /// Begins a file in `out`.
    pub fn new(layout: &ParquetLayout, codec: PageCodec, out: W) -> io::Result<Self> {
        let begin = || {
            let (schema, properties) = (schema::of(layout)?, properties(layout, codec)?);
            SerializedFileWriter::new(Output::new(out), Arc::new(schema), Arc::new(properties))
        };
        Ok(Self {
            file: begin().map_err(io_error)?,
            columns: Members::of_row(layout),
            pending_bytes: 0,
        })
    }

    /// Adds a row that was made for this layout.
    pub fn push(&mut self, row: &[u8]) -> io::Result<()> {
        let bytes = self.columns.push_row(Record::new(row));
        let bytes = bytes.ok_or_else(|| io::Error::other("a row does not match its schema"))?;
        self.pending_bytes += bytes;
        Ok(())
    }

    /// The memory that the rows since the last row group take.
    pub fn pending_bytes(&self) -> usize {
        self.pending_bytes
    }

    /// The size of the file so far.
    pub fn written_bytes(&self) -> u64 {
        self.file.bytes_written() as u64
    }

    /// Writes the pending rows, if there are any, and frees their memory.
    pub fn write_row_group(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.pending_bytes) == 0 {
            return Ok(());
        }
        let mut write = || {
            let mut group = self.file.next_row_group()?;
            self.columns.each_leaf(&mut |leaf| {
                let missing = || ParquetError::General("the schema lacks a column".to_owned());
                let mut column = group.next_column()?.ok_or_else(missing)?;
                leaf.write(&mut column)?;
                column.close()
            })?;
            group.close().map(drop)
        };
        write().map_err(io_error)
    }

    /// Ends the file, and returns its size.
    pub fn finish(mut self) -> io::Result<u64> {
        self.write_row_group()?;
        self.file.inner_mut().begin_footer();
        self.file.finish().map_err(io_error)?;
        let columns = self.file.schema_descr().num_columns();
        self.file.inner_mut().end_footer(columns)?;
        Ok(self.written_bytes())
    }
}
