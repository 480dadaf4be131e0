//! Runs records through a codec, on as many cores as are free.

use std::io;
use std::num::NonZeroUsize;
use std::sync::LazyLock;

use logchute_buffer::Records;
use parking_lot::{Condvar, Mutex};

use super::Codec;

/// Smaller pieces would compress badly for the sake of hitting a size exactly.
const MIN_PIECE_BYTES: u64 = 4 << 10;
/// Room for the block that a piece ends in, so that its memory need not double for that.
const BLOCK_SLACK_BYTES: usize = 128 << 10;
/// More threads for one batch would only add to the memory that pieces take.
const MAX_THREADS: usize = 4;

/// One permit per core for the whole process, which also bounds the pieces in memory.
static FREE_CORES: LazyLock<Mutex<usize>> =
    LazyLock::new(|| Mutex::new(std::thread::available_parallelism().map_or(1, NonZeroUsize::get)));
static CORE_FREED: Condvar = Condvar::new();

struct Cores(usize);

impl Cores {
    fn take() -> Self {
        let mut free = FREE_CORES.lock();
        CORE_FREED.wait_while(&mut free, |free| *free == 0);
        let taken = (*free).min(MAX_THREADS);
        *free -= taken;
        Self(taken)
    }
}

impl Drop for Cores {
    fn drop(&mut self) {
        let mut free = FREE_CORES.lock();
        *free += self.0;
        CORE_FREED.notify_all();
        // Fairly, so that a long batch does not keep the others from the cores.
        parking_lot::MutexGuard::unlock_fair(free);
    }
}

/// Regroups blocks into pieces of a wanted size.
struct Pieces<I> {
    blocks: I,
    rest: Records,
}

impl<I: Iterator<Item = io::Result<Records>>> Pieces<I> {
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

/// Gives `write` the encoded pieces of `blocks` in order, and stops once they come to
/// `enough_bytes`. Returns how many records and encoded bytes that was.
pub fn encode(
    codec: &dyn Codec,
    blocks: impl Iterator<Item = io::Result<Records>>,
    enough_bytes: u64,
    mut write: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<(u64, u64)> {
    let mut source = Pieces {
        blocks,
        rest: Records::default(),
    };
    let (mut records, mut bytes) = (0, 0);
    loop {
        let cores = Cores::take();
        let wanted = (enough_bytes - bytes).max(MIN_PIECE_BYTES);
        let (piece_bytes, threads) = match codec.piece_bytes() {
            usize::MAX => (usize::MAX, 1),
            most if wanted < (most * cores.0) as u64 => (most.min(wanted as usize), 1),
            most => (most, cores.0),
        };
        let pieces = std::iter::from_fn(|| source.next(piece_bytes).transpose());
        let pieces: Vec<Records> = pieces.take(threads).collect::<io::Result<_>>()?;
        if pieces.is_empty() {
            return Ok((records, bytes));
        }
        for (piece, encoded) in pieces.iter().zip(encode_each(codec, &pieces)) {
            let encoded = encoded?;
            write(&encoded)?;
            records += piece.lengths.len() as u64;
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
