//! Deflate in its two wrappings.

use std::io;

use flate2::{Compress, Compression, FlushCompress, Status};

use super::pool::Pool;

/// The fastest level whose output on access logs is within 10% of the size at zlib's default.
const LEVEL: Compression = Compression::new(5);

/// The largest window, 32 KiB.
const WINDOW_BITS: u8 = 15;

static GZIP: Pool<Compress> = Pool::new(|| Compress::new_gzip(LEVEL, WINDOW_BITS));
static ZLIB: Pool<Compress> = Pool::new(|| Compress::new(LEVEL, true));

/// Appends one gzip member.
pub(super) fn gzip(data: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    GZIP.with(|encoder| deflate(encoder, data, out))
}

/// Appends one zlib stream, which is what Hadoop calls deflate.
pub(super) fn zlib(data: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    ZLIB.with(|encoder| deflate(encoder, data, out))
}

fn deflate(encoder: &mut Compress, data: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    encoder.reset();
    loop {
        let rest = &data[encoder.total_in() as usize..];
        out.reserve(rest.len() / 4 + 1024);
        if encoder.compress_vec(rest, out, FlushCompress::Finish)? == Status::StreamEnd {
            return Ok(());
        }
    }
}
