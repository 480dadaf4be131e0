//! How formatted records become the bytes of a file.
//!
//! A codec encodes pieces that each stand alone and may follow any other piece, so a file stays
//! readable across appends and the pieces of one batch can be encoded in parallel. zstd and
//! bzip2 are the exception: older readers stop after one piece, so a batch is one `stream`.
//! And `parquet` makes a whole file of each batch.

mod blocks;
mod compression;
mod deflate;
mod encode;
mod lzop;
mod parquet;
mod permits;
mod pool;
mod sequence_file;
mod stream;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, Size, choices, parameters};
use logchute_core::Context;
use logchute_core::api::{self, Container, Format, ParquetLayout};
use logchute_core::placeholder::PathTemplate;
use logchute_parquet::PageCodec;
use serde::{Deserialize, Serialize};

use crate::format;
use compression::Compression;
pub use encode::encode;
pub(crate) use encode::encode_batch;
use parquet::ParquetSpec;
pub(crate) use parquet::SizeEstimate;
pub use parquet::{layout_of, store_layout};

released_codec_paths!();

/// Large enough to compress well, small enough to share a batch between cores.
const PIECE_BYTES: usize = 1024 * 1024;

/// Turns records into the bytes of a file.
pub trait Codec: Send + Sync {
    /// The bytes that begin every file.
    fn header(&self) -> Vec<u8> {
        Vec::new()
    }

    /// About how many bytes of records one piece should hold.
    fn piece_bytes(&self) -> usize {
        PIECE_BYTES
    }

    /// Appends one piece. `data` is whole records, of these lengths.
    fn encode(&self, data: &[u8], record_lengths: &[u32], out: &mut Vec<u8>) -> io::Result<()>;
}

/// Names a codec and its options. The default is plain text.
///
/// It is stored in the buffer beside the records, so its serialized form may only be added to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Spec {
    compression: Compression,
    sequence_file: Option<api::Layout>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    parquet: Option<ParquetSpec>,
}

impl Spec {
    /// Parquet files of this layout, which [`store_layout`] must have put in their buffer.
    pub fn parquet(layout: &ParquetLayout, codec: PageCodec) -> Self {
        Self {
            parquet: Some(ParquetSpec::new(layout, codec)),
            ..Self::default()
        }
    }

    /// Whether its files are Parquet. Each is written whole, and cannot be appended to.
    pub fn is_parquet(&self) -> bool {
        self.parquet.is_some()
    }

    /// Whether it can encode the records that were formatted for `other`.
    pub(crate) fn takes_records_of(&self, other: &Self) -> bool {
        let schemas = [self, other].map(|it| it.parquet.as_ref().map(|it| &it.schema));
        schemas[0] == schemas[1] && self.sequence_file.is_some() == other.sequence_file.is_some()
    }

    /// Whether the records are the file's bytes as they are.
    pub fn is_plain(&self) -> bool {
        *self == Self::default()
    }

    /// The usual extension of its compressed text.
    pub(crate) fn extension(&self) -> &'static str {
        self.compression.extension()
    }

    /// The extension by which Hadoop knows how to read its text, unless Hadoop cannot.
    pub(crate) fn hadoop_extension(&self) -> Option<&'static str> {
        let is_foreign = matches!(self.compression, Compression::SnappyJava(_));
        (!is_foreign).then(|| self.extension())
    }

    /// Whether a batch of any size is one zstd frame or one bzip2 stream. A SequenceFile's blocks
    /// each have their own, which every reader expects.
    pub(crate) fn is_streamed(&self) -> bool {
        self.sequence_file.is_none()
            && matches!(self.compression, Compression::Zstd | Compression::Bzip2)
    }

    /// Warns if some readers stop after the first batch of a file. `fix` tells how to give each
    /// batch a file of its own.
    pub(crate) fn warn_of_appending(&self, section: &Section, fix: &str) {
        let readers = match (&self.compression, self.sequence_file) {
            (Compression::Zstd, None) => {
                "Hadoop before 3.2.3 and 3.3.2 fails on a second zstd frame"
            }
            (Compression::Bzip2, None) => "Hadoop 2 may stop at a second bzip2 stream",
            (Compression::Lzop(_), None) => "hadoop-lzo stops at a second lzop stream",
            _ => return,
        };
        let message = format!(
            "{readers}, and each batch that is appended to a file adds one; \
             for such readers use gzip, or {fix}"
        );
        section.warn("compress", message);
    }

    /// The codec. All who append to one SequenceFile must give the same `seed`, its sync marker.
    pub fn codec(&self, seed: [u8; 16]) -> Arc<dyn Codec> {
        let compression = self.compression.clone();
        match self.sequence_file {
            Some(layout) => Arc::new(sequence_file::SequenceFile::new(layout, compression, seed)),
            None => Arc::new(compression),
        }
    }
}

choices! {
    /// The values of `compress`.
    pub enum Compress {
        Text = "text",
        Gzip = "gzip" | "gz",
        Bzip2 = "bzip2",
        Zstd = "zstd",
        Snappy = "snappy",
        HadoopSnappy = "hadoop_snappy",
        LzoCommand = "lzo_command",
        Deflate = "deflate",
        Lz4 = "lz4",
    }
}

parameters! {
    /// How files are compressed.
    pub struct Settings {
        /// The codec. `snappy` is snappy-java's framing, which Hadoop cannot read; `hadoop_snappy`,
        /// `deflate` and `lz4` are Hadoop's own. `lzo_command` runs `lzop`. For Parquet it is
        /// `snappy` unless set.
        compress: Compress = "text",
        /// Added to the path in place of the codec's own: `.gz`, `.bz2`, `.zst`, `.sz`, `.snappy`,
        /// `.lzo`, `.deflate` or `.lz4`, and none for a SequenceFile or Parquet.
        extension: Option<String>,
        /// The bytes in one block of `snappy` (32k unless set), `hadoop_snappy` or `lz4`. For the
        /// last two it is capped so that a block fits the 256 KiB buffer of Hadoop's reader.
        block_size: Option<Size>,
        /// The options for `lzop`, separated by spaces. No shell reads them.
        command_parameter: String = "-qf1",
    }
}

/// All that decides the bytes of an output's files.
#[derive(Clone)]
pub struct Encoding {
    /// Turns an event into a record.
    pub format: Arc<dyn Format>,
    /// Turns records into the bytes of a file.
    pub spec: Spec,
    /// What to add to the path.
    pub extension: String,
}

impl Encoding {
    /// Reads the format and the codec of a `webhdfs` output.
    pub fn configure(section: &Section, context: &Context) -> Result<Self, Invalid> {
        Self::of_output(section, context, format::for_webhdfs(section, context))
    }

    /// As [`Encoding::with_format`], but a `<secondary>` writes Parquet if its primary does.
    pub(crate) fn of_output(
        section: &Section,
        context: &Context,
        format: Result<Arc<dyn Format>, Invalid>,
    ) -> Result<Self, Invalid> {
        let primary = logchute_delivery::primary_format(section, context);
        let inherited = primary.filter(|it| layout_of(&**it).is_some());
        Self::with_format(section, format.map(|own| inherited.unwrap_or(own)))
    }

    /// Gives a path what these files need of it: the extension, and a table's names for partitions.
    pub(crate) fn complete_path(&self, path: &mut PathTemplate) {
        path.push_fixed(&self.extension);
        if self.spec.is_parquet() {
            path.name_as_table();
        }
    }

    /// Reads the codec of an output whose format has been read.
    pub fn with_format(
        section: &Section,
        format: Result<Arc<dyn Format>, Invalid>,
    ) -> Result<Self, Invalid> {
        let settings = Settings::read(section)?;
        let format = format?;
        let sequence_file = match format.container() {
            None => None,
            Some(Container::SequenceFile(layout)) => Some(layout),
            Some(Container::Parquet(layout)) => {
                return Ok(Self {
                    spec: Spec::parquet(&layout, settings.page_codec(section)?),
                    extension: settings.extension.unwrap_or_default(),
                    format,
                });
            }
        };
        let compression = settings.compression(section, sequence_file.is_some())?;
        let own_extension = match sequence_file {
            Some(_) => "",
            None => compression.extension(),
        };
        Ok(Self {
            format,
            extension: settings.extension.unwrap_or(own_extension.to_owned()),
            spec: Spec {
                compression,
                sequence_file,
                parquet: None,
            },
        })
    }
}

impl Settings {
    fn page_codec(&self, section: &Section) -> Result<PageCodec, Invalid> {
        Ok(match self.compress {
            Compress::Text if section.has("compress") => PageCodec::None,
            Compress::Text | Compress::Snappy | Compress::HadoopSnappy => PageCodec::Snappy,
            Compress::Gzip => PageCodec::Gzip,
            Compress::Zstd => PageCodec::Zstd,
            _ => {
                let message = "Parquet takes snappy, gzip or zstd, or text for no compression";
                return Err(section.error("compress", message));
            }
        })
    }

    fn compression(&self, section: &Section, in_sequence: bool) -> Result<Compression, Invalid> {
        let block_size = |default: u32, most: u32| match self.block_size {
            Some(Size(0)) => Err(section.error("block_size", "a block must hold at least 1 byte")),
            Some(Size(size)) => Ok(size.min(most.into()) as u32),
            None => Ok(default),
        };
        let hadoop_block = || block_size(blocks::HADOOP_BLOCK, blocks::HADOOP_BLOCK);
        Ok(match self.compress {
            Compress::Text => Compression::Text,
            Compress::Gzip => Compression::Gzip,
            Compress::Bzip2 => Compression::Bzip2,
            Compress::Zstd => Compression::Zstd,
            Compress::Deflate => Compression::Deflate,
            Compress::Lz4 => Compression::Lz4(hadoop_block()?),
            Compress::Snappy if !in_sequence => {
                Compression::SnappyJava(block_size(32 * 1024, PIECE_BYTES as u32)?)
            }
            Compress::Snappy | Compress::HadoopSnappy => Compression::HadoopSnappy(hadoop_block()?),
            Compress::LzoCommand if in_sequence => {
                let message = "a SequenceFile cannot hold lzop data; use hadoop_snappy or lz4";
                return Err(section.error("compress", message));
            }
            Compress::LzoCommand if !lzop::is_installed() => {
                let message = "lzo_command needs `lzop` in PATH; install the lzop package";
                return Err(section.error("compress", message));
            }
            Compress::LzoCommand => Compression::Lzop(self.command_parameter.clone()),
        })
    }
}
