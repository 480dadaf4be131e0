//! The bytes of an open file, unpacked if its name says that it is packed.

use std::io::{self, Read};
use std::sync::Arc;

use crate::fs::{FileSystem, OpenFile, Stat, if_found};
use crate::names::{self, Packing};

/// A reader goes back by about one line. Going back further unpacks the file from its start.
const HISTORY_BYTES: usize = 512 << 10;
const UNPACK_BYTES: u64 = 64 << 10;

/// An offset after the last byte of any file.
pub const PAST_THE_END: u64 = i64::MAX as u64;

pub struct Content {
    file: Arc<dyn OpenFile>,
    /// As it was when it was opened.
    pub opened: Stat,
    packed: Option<Box<Packed>>,
}

struct Packed {
    packing: Packing,
    /// `None` before the first read.
    decoder: Option<Box<dyn Read + Send>>,
    /// The latest unpacked bytes, and their offset.
    window: Vec<u8>,
    window_start: u64,
    is_damaged: bool,
}

/// Reads a file from its start. Its errors are marked, to tell them from a decoder's.
struct Sequential(Arc<dyn OpenFile>, u64);

impl Read for Sequential {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read_at(into, self.1);
        let read = read.map_err(|error| io::Error::new(io::ErrorKind::ResourceBusy, error))?;
        self.1 += read as u64;
        Ok(read)
    }
}

impl Content {
    /// `None` if there is no such file.
    pub fn open(fs: &dyn FileSystem, path: &str) -> io::Result<Option<Self>> {
        let Some(file) = if_found(fs.open(path))? else {
            return Ok(None);
        };
        let packed = names::unpacked(path).1.map(|it| Box::new(Packed::new(it)));
        let opened = if_found(file.stat())?;
        Ok(opened.map(|opened| Self {
            file,
            opened,
            packed,
        }))
    }

    pub fn stat(&self) -> io::Result<Stat> {
        self.file.stat()
    }

    /// Whether it is shorter than when it was opened.
    pub fn has_shrunk(&self) -> io::Result<bool> {
        Ok(self.stat()?.size < self.opened.size)
    }

    pub fn is_packed(&self) -> bool {
        self.packed.is_some()
    }

    /// Whether the end that a read has reached is a fault in the packed data.
    pub fn is_damaged(&self) -> bool {
        self.packed.as_ref().is_some_and(|it| it.is_damaged)
    }

    /// Drops what has been unpacked.
    pub fn rewind(&mut self) {
        if let Some(packed) = &mut self.packed {
            **packed = Packed::new(packed.packing);
        }
    }

    /// How many bytes it had when it was opened. A packed file is unpacked for that.
    pub fn length(&mut self) -> io::Result<u64> {
        let Some(packed) = &mut self.packed else {
            return Ok(self.opened.size);
        };
        packed.read(&self.file, PAST_THE_END, 1)?;
        Ok(packed.window_start + packed.window.len() as u64)
    }

    /// The end of the hole at `offset`. That of a file such as `lastlog` takes minutes to read.
    pub fn hole_end(&self, offset: u64) -> io::Result<u64> {
        match self.is_packed() {
            true => Ok(offset),
            false => self.file.hole_end(offset),
        }
    }

    /// Appends `length` bytes from `offset`, or all up to the end, and returns how many.
    pub fn append(&mut self, offset: u64, length: usize, out: &mut Vec<u8>) -> io::Result<usize> {
        let start = out.len();
        if let Some(packed) = &mut self.packed {
            let read = packed.read(&self.file, offset, length);
            match read {
                Ok(bytes) => out.extend_from_slice(bytes),
                Err(error) => {
                    packed.decoder = None;
                    return Err(error);
                }
            }
            return Ok(out.len() - start);
        }
        out.resize(start + length, 0);
        let mut filled = 0;
        while filled < length {
            let rest = &mut out[start + filled..];
            match self.file.read_at(rest, offset + filled as u64)? {
                0 => break,
                read => filled += read,
            }
        }
        out.truncate(start + filled);
        Ok(filled)
    }

    pub fn read(&mut self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.append(offset, length, &mut bytes).map(|_| bytes)
    }
}

impl Packed {
    fn new(packing: Packing) -> Self {
        Self {
            packing,
            decoder: None,
            window: Vec::new(),
            window_start: 0,
            is_damaged: false,
        }
    }

    fn read(&mut self, file: &Arc<dyn OpenFile>, offset: u64, length: usize) -> io::Result<&[u8]> {
        if offset < self.window_start || self.decoder.is_none() {
            *self = Self::new(self.packing);
            let bytes = Sequential(file.clone(), 0);
            self.decoder = Some(match self.packing {
                Packing::Gzip => Box::new(flate2::read::MultiGzDecoder::new(bytes)),
                Packing::Zstd => Box::new(zstd::Decoder::new(bytes)?),
                Packing::Bzip2 => Box::new(bzip2::read::MultiBzDecoder::new(bytes)),
            });
        }
        while let Some(decoder) = &mut self.decoder
            && !self.is_damaged
            && self.window_start + (self.window.len() as u64) < offset + length as u64
        {
            let passed = (offset - self.window_start).min(self.window.len() as u64) as usize;
            if passed > 2 * HISTORY_BYTES {
                self.window.drain(..passed - HISTORY_BYTES);
                self.window_start += (passed - HISTORY_BYTES) as u64;
            }
            match decoder.take(UNPACK_BYTES).read_to_end(&mut self.window) {
                Ok(0) => break,
                Ok(_) => {}
                Err(error) if error.kind() == io::ErrorKind::ResourceBusy => return Err(error),
                Err(_) => self.is_damaged = true,
            }
        }
        let rest = self.window.get((offset - self.window_start) as usize..);
        let rest = rest.unwrap_or_default();
        Ok(&rest[..length.min(rest.len())])
    }
}
