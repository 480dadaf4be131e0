//! The kinds of compression.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use super::pool::Pool;
use super::{Codec, PIECE_BYTES, blocks, deflate, lzop};

/// A way to compress, with its block size or command options. The names are stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Compression {
    #[default]
    Text,
    Gzip,
    Bzip2,
    Zstd,
    Deflate,
    SnappyJava(u32),
    HadoopSnappy(u32),
    Lz4(u32),
    Lzop(String),
}

impl Compression {
    pub(super) fn extension(&self) -> &'static str {
        match self {
            Self::Text => "",
            Self::Gzip => ".gz",
            Self::Bzip2 => ".bz2",
            Self::Zstd => ".zst",
            Self::Deflate => ".deflate",
            Self::SnappyJava(_) => ".sz",
            Self::HadoopSnappy(_) => ".snappy",
            Self::Lz4(_) => ".lz4",
            Self::Lzop(_) => ".lzo",
        }
    }

    /// The class in `org.apache.hadoop.io.compress` that reads it.
    pub(super) fn hadoop_class(&self) -> Option<&'static str> {
        match self {
            Self::Gzip => Some("GzipCodec"),
            Self::Bzip2 => Some("BZip2Codec"),
            Self::Zstd => Some("ZStandardCodec"),
            Self::Deflate => Some("DefaultCodec"),
            Self::HadoopSnappy(_) => Some("SnappyCodec"),
            Self::Lz4(_) => Some("Lz4Codec"),
            Self::Text | Self::SnappyJava(_) | Self::Lzop(_) => None,
        }
    }

    /// Appends `data` as one whole stream.
    pub(super) fn compress(&self, data: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Self::Text => out.write_all(data),
            Self::Gzip => deflate::gzip(data, out),
            Self::Bzip2 => bzip2(data, out),
            Self::Zstd => zstd(data, out),
            Self::Deflate => deflate::zlib(data, out),
            Self::SnappyJava(block) => blocks::snappy_java(data, *block, out),
            Self::HadoopSnappy(block) => blocks::hadoop_snappy(data, *block, out),
            Self::Lz4(block) => blocks::hadoop_lz4(data, *block, out),
            Self::Lzop(options) => lzop::run(lzop::PROGRAM, options, data, out),
        }
    }
}

impl Codec for Compression {
    fn piece_bytes(&self) -> usize {
        match self {
            // hadoop-lzo reads only the first stream of a file, so a batch is never split.
            Self::Lzop(_) => usize::MAX,
            _ => PIECE_BYTES,
        }
    }

    fn encode(&self, data: &[u8], _: &[u32], out: &mut Vec<u8>) -> io::Result<()> {
        self.compress(data, out)
    }
}

/// The level is the block size in 100 kB, and the encoder takes eight times that in memory.
pub(super) fn bzip2_level(raw_bytes: usize) -> bzip2::Compression {
    bzip2::Compression::new(raw_bytes.div_ceil(100_000).clamp(1, 9) as u32)
}

fn bzip2(data: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    let mut encoder = bzip2::write::BzEncoder::new(out, bzip2_level(data.len()));
    encoder.write_all(data)?;
    encoder.finish().map(drop)
}

fn zstd(data: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    static ENCODER: Pool<zstd::bulk::Compressor<'static>> = Pool::new(Default::default);
    out.reserve(zstd::zstd_safe::compress_bound(data.len()));
    let start = out.len() as u64;
    let mut end = io::Cursor::new(out);
    end.set_position(start);
    ENCODER.with(|encoder| encoder.compress_to_buffer(data, &mut end).map(drop))
}
