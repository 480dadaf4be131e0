//! One zstd frame or one bzip2 stream that is written a piece at a time.
//!
//! Hadoop before 3.2.3 fails on a second zstd frame in a file, and Hadoop 2 does not read
//! concatenated bzip2 streams whole. So a batch is never more than one.

use std::io::{self, Write};

use super::compression::{Compression, bzip2_level};

/// 1 MiB, which is what a piece that stands alone has. It bounds the encoder's memory.
const ZSTD_WINDOW_LOG: u32 = 20;

pub enum Stream {
    Zstd(zstd::Encoder<'static, Vec<u8>>),
    Bzip2(bzip2::write::BzEncoder<Vec<u8>>),
}

impl Stream {
    /// Begins a stream for about `raw_bytes`. `compression` is bzip2, or else zstd is used.
    pub fn new(compression: &Compression, raw_bytes: usize) -> io::Result<Self> {
        if *compression == Compression::Bzip2 {
            let encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2_level(raw_bytes));
            return Ok(Self::Bzip2(encoder));
        }
        let mut encoder = zstd::Encoder::new(Vec::new(), zstd::DEFAULT_COMPRESSION_LEVEL)?;
        encoder.window_log(ZSTD_WINDOW_LOG)?;
        Ok(Self::Zstd(encoder))
    }

    /// Adds `data`, and returns the output that is ready. Without `flush`, up to one block stays
    /// in the encoder.
    pub fn encode(&mut self, data: &[u8], flush: bool) -> io::Result<Vec<u8>> {
        let encoder: &mut dyn Write = match self {
            Self::Zstd(encoder) => encoder,
            Self::Bzip2(encoder) => encoder,
        };
        encoder.write_all(data)?;
        if flush {
            encoder.flush()?;
        }
        Ok(std::mem::take(match self {
            Self::Zstd(encoder) => encoder.get_mut(),
            Self::Bzip2(encoder) => encoder.get_mut(),
        }))
    }

    /// Ends the stream, and returns the rest of its output.
    pub fn finish(self) -> io::Result<Vec<u8>> {
        match self {
            Self::Zstd(encoder) => encoder.finish(),
            Self::Bzip2(encoder) => encoder.finish(),
        }
    }
}
