//! Runs records through a codec: in pieces on as many cores as are free, or as one stream.

use std::io;
use std::sync::Arc;

use logchute_buffer::{Buffer, Limit, Records, Span};

use super::stream::Stream;
use super::{Codec, Compression, PIECE_BYTES, Spec, permits};

/// Smaller pieces would compress badly for the sake of hitting a size exactly.
const MIN_PIECE_BYTES: u64 = 4 << 10;
/// Room for the block that a piece ends in, so that its memory need not double for that.
const BLOCK_SLACK_BYTES: usize = 128 << 10;
/// More threads for one batch would only add to the memory that pieces take.
const MAX_THREADS: usize = 4;
/// A stream this close to `enough_bytes` is flushed after each piece, so that its size is known.
/// It is above one piece and the block that the encoder may hold back.
const FLUSH_WITHIN_BYTES: u64 = 4 << 20;

/// Regroups blocks into pieces of a wanted size.
struct Pieces<I> {
    blocks: I,
    rest: Records,
}

impl<I: Iterator<Item = io::Result<Records>>> Pieces<I> {
    fn new(blocks: I) -> Self {
        let rest = Records::default();
        Self { blocks, rest }
    }

    fn next(&mut self, bytes: usize) -> io::Result<Option<Records>> {
        let mut piece = std::mem::take(&mut self.rest);
        if bytes < usize::MAX {
            piece
                .data
                .reserve_exact((bytes + BLOCK_SLACK_BYTES).saturating_sub(piece.data.len()));
        }
        while piece.data.len() < bytes {
            match self.blocks.next() {
                Some(block) => piece.extend(&block?),
                None => break,
            }
        }
        let mut end = piece.data.len();
        let mut count = piece.lengths.len();
        while count > 1 && end - piece.lengths[count - 1] as usize >= bytes {
            count -= 1;
            end -= piece.lengths[count] as usize;
        }
        self.rest = Records {
            data: piece.data.split_off(end),
            lengths: piece.lengths.split_off(count),
        };
        Ok((count > 0).then_some(piece))
    }
}

/// Gives `write` the encoded bytes of the records of `span`, and stops at a record once they come
/// to `enough_bytes`. Returns how many records and encoded bytes that was.
pub(crate) fn encode_batch(
    spec: &Spec,
    buffer: &Arc<Buffer>,
    span: Span,
    enough_bytes: u64,
    write: impl FnMut(&[u8]) -> io::Result<()> + Send,
) -> io::Result<(u64, u64)> {
    if let Some(parquet) = &spec.parquet {
        return parquet.encode((buffer, span), enough_bytes, write);
    }
    if spec.is_streamed() {
        let first_piece = Limit {
            enough_bytes: PIECE_BYTES as u64,
            ..Limit::NONE
        };
        let raw_bytes = buffer.measure(span, first_piece)?.bytes;
        // A smaller batch is one piece anyway, and needs no encoder of its own.
        if raw_bytes >= enough_bytes.clamp(MIN_PIECE_BYTES, PIECE_BYTES as u64) {
            let (compression, blocks) = (&spec.compression, buffer.read(span));
            return encode_stream(compression, blocks, raw_bytes as usize, enough_bytes, write);
        }
    }
    encode(
        &*spec.codec(buffer.id()),
        buffer.read(span),
        enough_bytes,
        write,
    )
}

pub(super) fn encode_stream(
    compression: &Compression,
    blocks: impl Iterator<Item = io::Result<Records>>,
    raw_bytes: usize,
    enough_bytes: u64,
    mut write: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<(u64, u64)> {
    let permit = permits::STREAMS.take(1);
    let (mut source, mut stream) = (Pieces::new(blocks), Stream::new(compression, raw_bytes)?);
    let (mut records, mut bytes) = (0, 0);
    loop {
        let wanted = (enough_bytes - bytes).max(MIN_PIECE_BYTES);
        let Some(piece) = source.next(wanted.min(PIECE_BYTES as u64) as usize)? else {
            break;
        };
        let encoded = stream.encode(&piece.data, wanted < FLUSH_WITHIN_BYTES)?;
        records += piece.lengths.len() as u64;
        bytes += encoded.len() as u64;
        write(&encoded)?;
        permit.renew();
        if bytes >= enough_bytes {
            break;
        }
    }
    let end = stream.finish()?;
    drop(permit);
    write(&end)?;
    Ok((records, bytes + end.len() as u64))
}

/// Gives `write` the encoded pieces of `blocks` in order, and stops once they come to
/// `enough_bytes`. Returns how many records and encoded bytes that was.
pub fn encode(
    codec: &dyn Codec,
    blocks: impl Iterator<Item = io::Result<Records>>,
    enough_bytes: u64,
    mut write: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<(u64, u64)> {
    let mut source = Pieces::new(blocks);
    let (mut records, mut bytes) = (0, 0);
    loop {
        let cores = permits::PIECES.take(MAX_THREADS);
        let wanted = (enough_bytes - bytes).max(MIN_PIECE_BYTES);
        let (piece_bytes, threads) = match codec.piece_bytes() {
            usize::MAX => (usize::MAX, 1),
            most if wanted < (most * cores.count) as u64 => (most.min(wanted as usize), 1),
            most => (most, cores.count),
        };
        let pieces = std::iter::from_fn(|| source.next(piece_bytes).transpose());
        let pieces: Vec<Records> = pieces.take(threads).collect::<io::Result<_>>()?;
        if pieces.is_empty() {
            return Ok((records, bytes));
        }
        let encoded = encode_each(codec, &pieces);
        let counts: Vec<usize> = pieces.iter().map(|piece| piece.lengths.len()).collect();
        // A write may block for good, so it holds only its own bytes.
        drop((pieces, cores));
        for (count, encoded) in counts.into_iter().zip(encoded) {
            let encoded = encoded?;
            write(&encoded)?;
            records += count as u64;
            bytes += encoded.len() as u64;
            if bytes >= enough_bytes {
                return Ok((records, bytes));
            }
        }
    }
}

fn encode_each(codec: &dyn Codec, pieces: &[Records]) -> Vec<io::Result<Vec<u8>>> {
    let encode = |piece: &Records| {
        let mut encoded = Vec::new();
        codec
            .encode(&piece.data, &piece.lengths, &mut encoded)
            .map(|()| encoded)
    };
    std::thread::scope(|scope| {
        let others: Vec<_> = pieces[1..]
            .iter()
            .map(|piece| scope.spawn(|| encode(piece)))
            .collect();
        let first = encode(&pieces[0]);
        let others = others.into_iter().map(|thread| {
            thread
                .join()
                .unwrap_or_else(|_| Err(io::Error::other("the codec failed")))
        });
        std::iter::once(first).chain(others).collect()
    })
}
