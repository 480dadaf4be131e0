//! Decompressing a sender's payload piece by piece.
//!
//! Each call does a bounded amount of work, whatever the payload holds. Between calls the caller
//! checks its size limit, claims memory and lets other connections run.

use std::io::{self, ErrorKind};

use flate2::{Decompress, FlushDecompress, Status};
use zstd::stream::raw::{Decoder, Operation};

/// The most that one call produces.
pub const PIECE_BYTES: usize = 64 << 10;

/// Bounds the work of one call on a payload of empty members, which produce nothing.
const MEMBERS_PER_PIECE: usize = 1024;

/// Likewise for empty blocks within a member.
const INPUT_PER_MEMBER_BYTES: usize = 2 * PIECE_BYTES;

/// The largest window that deflate has.
const WINDOW_BITS: u8 = 15;

/// A compression format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// One or more gzip members.
    Gzip,
    /// What HTTP calls deflate.
    Zlib,
    /// Deflate without a header, which some HTTP clients send under that name.
    Deflate,
    /// One or more zstd frames.
    Zstd,
}

enum Engine {
    Flate(Decompress),
    Zstd(Decoder<'static>),
}

impl Engine {
    fn new(method: Method) -> io::Result<Self> {
        Ok(match method {
            Method::Gzip => Self::Flate(Decompress::new_gzip(WINDOW_BITS)),
            Method::Zlib => Self::Flate(Decompress::new(true)),
            Method::Deflate => Self::Flate(Decompress::new(false)),
            Method::Zstd => Self::Zstd(Decoder::new()?),
        })
    }

    /// Returns the bytes read, the bytes written, and whether a member has ended.
    fn run(&mut self, input: &[u8], output: &mut [u8]) -> io::Result<(usize, usize, bool)> {
        match self {
            Self::Flate(state) => {
                let before = (state.total_in(), state.total_out());
                let status = state.decompress(input, output, FlushDecompress::None)?;
                let (read, written) = (state.total_in() - before.0, state.total_out() - before.1);
                Ok((read as usize, written as usize, status == Status::StreamEnd))
            }
            Self::Zstd(state) => {
                let status = state.run_on_buffers(input, output)?;
                Ok((
                    status.bytes_read,
                    status.bytes_written,
                    status.remaining == 0,
                ))
            }
        }
    }
}

/// The progress through one compressed payload.
pub struct Inflater {
    method: Method,
    engine: Engine,
    read: usize,
    produced: usize,
    between_members: bool,
}

impl Inflater {
    /// Stands at the start of a payload.
    pub fn new(method: Method) -> io::Result<Self> {
        Ok(Self {
            method,
            engine: Engine::new(method)?,
            read: 0,
            produced: 0,
            between_members: true,
        })
    }

    /// How many bytes have come out.
    pub fn produced(&self) -> usize {
        self.produced
    }

    /// Appends the next piece of `payload`, the same at every call, and says whether it was the last.
    pub fn inflate(&mut self, payload: &[u8], out: &mut Vec<u8>) -> io::Result<bool> {
        let (start, before) = (out.len(), self.produced);
        out.resize(start + PIECE_BYTES, 0);
        let filled = self.fill(payload, &mut out[start..]);
        out.truncate(start + self.produced - before);
        filled.map(|()| self.is_finished(payload))
    }

    fn is_finished(&self, payload: &[u8]) -> bool {
        self.between_members && self.read == payload.len()
    }

    fn fill(&mut self, payload: &[u8], mut room: &mut [u8]) -> io::Result<()> {
        for _ in 0..MEMBERS_PER_PIECE {
            if self.is_finished(payload) || room.is_empty() {
                break;
            }
            if self.between_members && self.read > 0 && self.method != Method::Zstd {
                self.engine = Engine::new(self.method)?;
            }
            let input = &payload[self.read..payload.len().min(self.read + INPUT_PER_MEMBER_BYTES)];
            let (read, written, ended) = self.engine.run(input, room)?;
            if read + written == 0 && !ended {
                return Err(io::Error::new(ErrorKind::UnexpectedEof, "it is cut short"));
            }
            self.read += read;
            self.produced += written;
            self.between_members = ended;
            room = &mut room[written..];
            if !ended {
                break;
            }
        }
        Ok(())
    }
}
