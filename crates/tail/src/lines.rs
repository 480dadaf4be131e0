//! Cuts a file into lines from an offset on, and holds no line that is too long.

use std::io;
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::content::Content;

/// The first read of a turn is small, since most turns find a few lines.
const READ_BYTES: Range<usize> = 4 << 10..128 << 10;
/// A turn passes over this much of a long line, and then lets other files have theirs.
const SKIPPED_BYTES_PER_TURN: u64 = 16 << 20;
/// Where a file is read from its end, the start of an unfinished line is looked for in this much.
const LAST_LINE_BYTES: u64 = 64 << 10;

/// How one file is encoded.
#[derive(Clone, Copy, Debug)]
pub struct Charset {
    /// `None` if its bytes are passed on as they are.
    encoding: Option<&'static Encoding>,
    mark_bytes: u64,
}

impl Charset {
    /// A byte order mark counts before the `named` encoding.
    pub fn of(content: &mut Content, named: Option<&'static Encoding>) -> io::Result<Self> {
        let marked = Encoding::for_bom(&content.read(0, 3)?);
        let encoding = marked.map(|(encoding, _)| encoding).or(named);
        Ok(Self {
            encoding: encoding.filter(|&it| it != UTF_8),
            mark_bytes: marked.map_or(0, |(_, length)| length as u64),
        })
    }

    fn line_end(self) -> &'static [u8] {
        match self.encoding {
            Some(it) if it == UTF_16LE => b"\n\0",
            Some(it) if it == UTF_16BE => b"\0\n",
            _ => b"\n",
        }
    }

    /// The length of the first line of `bytes`, which begin with a character.
    fn line_length(self, bytes: &[u8]) -> Option<usize> {
        match self.line_end() {
            [byte] => memchr::memchr(*byte, bytes).map(|at| at + 1),
            unit => (bytes.chunks_exact(2).position(|it| it == unit)).map(|at| 2 * at + 2),
        }
    }

    /// Appends `line` as UTF-8.
    pub fn decode(self, line: &[u8], out: &mut Vec<u8>) {
        match self.encoding {
            Some(encoding) => out.extend(encoding.decode_without_bom_handling(line).0.bytes()),
            None => out.extend_from_slice(line),
        }
    }

    /// Where the last line that ends by `end` does so, or `end` if none is near.
    pub fn last_line_end(self, content: &mut Content, end: u64) -> io::Result<u64> {
        let unit = self.line_end();
        let start = end.saturating_sub(LAST_LINE_BYTES) & !1;
        let bytes = content.read(start, (end - start) as usize)?;
        Ok(
            match bytes.chunks_exact(unit.len()).rposition(|it| it == unit) {
                Some(at) => start + ((at + 1) * unit.len()) as u64,
                None if start == 0 => 0,
                None => end - end % unit.len() as u64,
            },
        )
    }
}

pub enum Line<'a> {
    /// With its line end.
    Whole(&'a [u8]),
    /// The file ends in a line without an end, or with nothing after the last line.
    Rest(&'a [u8]),
    TooLong,
    /// The file ends in a line that is too long.
    TooLongRest,
    /// The end of a long line has not been reached in this turn.
    Pause,
}

pub struct Lines<'a> {
    content: &'a mut Content,
    charset: Charset,
    max_line_bytes: usize,
    /// Nothing is read from here on.
    end: Option<u64>,
    /// Where the next line begins.
    pub offset: u64,
    /// Has the bytes from `offset` on, after the `taken` ones.
    buffer: Vec<u8>,
    taken: usize,
    read_bytes: usize,
    /// See [`Progress::long_line`](crate::watch::Progress::long_line).
    long_line: &'a mut Range<u64>,
}

impl<'a> Lines<'a> {
    pub fn new(
        content: &'a mut Content,
        charset: Charset,
        (offset, end): (u64, Option<u64>),
        max_line_bytes: usize,
        long_line: &'a mut Range<u64>,
    ) -> Self {
        Self {
            content,
            charset,
            max_line_bytes,
            end,
            offset: offset.max(charset.mark_bytes),
            buffer: Vec::new(),
            taken: 0,
            read_bytes: READ_BYTES.start,
            long_line,
        }
    }

    /// Passes over the NULs at the start of a file. A writer that does not append leaves them
    /// when its file is cut.
    pub fn skip_hole(&mut self) -> io::Result<()> {
        while self.charset.line_end().len() == 1 && self.fill()? {
            self.taken = self.buffer.iter().take_while(|&&byte| byte == 0).count();
            self.offset += self.taken as u64;
            if self.taken < self.buffer.len() {
                break;
            }
            self.offset += self.hole_length(self.offset)?;
        }
        Ok(())
    }

    /// How much from `offset` on need not be read. It is even, so UTF-16 stays in step.
    fn hole_length(&self, offset: u64) -> io::Result<u64> {
        let end = self.content.hole_end(offset)?;
        Ok(end.min(self.end.unwrap_or(end)).saturating_sub(offset) & !1)
    }

    pub fn next(&mut self) -> io::Result<Line<'_>> {
        if self.long_line.start == self.offset && !self.long_line.is_empty() && self.end.is_none() {
            return self.skip(self.long_line.end);
        }
        let mut searched = 0;
        loop {
            let rest = &self.buffer[self.taken..];
            let (found, held) = (self.charset.line_length(&rest[searched..]), rest.len());
            if let Some(length) = found.map(|length| searched + length) {
                let is_too_long = length > self.max_line_bytes;
                let line = self.take(length);
                return Ok(if is_too_long {
                    Line::TooLong
                } else {
                    Line::Whole(line)
                });
            }
            searched = held & !1;
            if held > self.max_line_bytes {
                return self.skip(self.offset + searched as u64);
            }
            if !self.fill()? {
                return Ok(Line::Rest(self.take(held)));
            }
        }
    }

    fn take(&mut self, length: usize) -> &[u8] {
        self.taken += length;
        self.offset += length as u64;
        &self.buffer[self.taken - length..self.taken]
    }

    /// Searches the line at the offset for its end, which is not before `from`.
    fn skip(&mut self, from: u64) -> io::Result<Line<'_>> {
        *self.long_line = self.offset..from;
        loop {
            (self.offset, self.taken) = (self.long_line.end, self.buffer.len());
            if self.end.is_none() && self.offset - from > SKIPPED_BYTES_PER_TURN {
                return Ok(Line::Pause);
            }
            self.fill()?;
            if let Some(length) = self.charset.line_length(&self.buffer) {
                self.take(length);
                return Ok(Line::TooLong);
            }
            if self.buffer.len() < 2 {
                self.take(self.buffer.len());
                return Ok(Line::TooLongRest);
            }
            self.long_line.end += self.buffer.len() as u64 & !1;
            self.long_line.end += self.hole_length(self.long_line.end)?;
        }
    }

    /// Reads on, and says whether there was more.
    fn fill(&mut self) -> io::Result<bool> {
        self.buffer.drain(..std::mem::take(&mut self.taken));
        let from = self.offset + self.buffer.len() as u64;
        let left = self.end.map_or(u64::MAX, |end| end.saturating_sub(from));
        let length = left.min(self.read_bytes as u64) as usize;
        self.read_bytes = (4 * self.read_bytes).min(READ_BYTES.end);
        Ok(self.content.append(from, length, &mut self.buffer)? > 0)
    }
}
