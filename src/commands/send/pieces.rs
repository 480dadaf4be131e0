//! Cutting a file into pieces, which are its lines, JSON objects or MessagePack values.

use std::io::{BufRead, Read};

use logchute_event::json::Splitter;
use logchute_event::{DEFAULT_MAX_DEPTH, Scanner};
use xxhash_rust::xxh3::Xxh3Default;

use super::open::Unpacked;

/// A longer line or value is probably no event.
const MAX_PIECE_BYTES: usize = 64 << 20;

/// Ctrl-Z, which `copy` on Windows appends.
const DOS_END_OF_FILE: u8 = 0x1a;

const NOT_OBJECT: &str = "the file begins as a JSON document, but this is no object or array of \
                          objects. `--format plain` sends its lines as they are";

/// How the pieces of a file follow one another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    /// Lines that end with this byte.
    Lines(u8),
    /// An array is taken apart as it is read, so that it may have any length.
    JsonDocument,
    MessagePack,
}

/// A place between two pieces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Offset {
    /// How much of the unpacked content lies before it.
    pub bytes: u64,
    /// The digest of all that. Collectors store it, so it must stay the same in every release.
    pub check: u64,
}

pub struct Pieces {
    input: Unpacked,
    pub framing: Framing,
    /// The present piece. A line has its line end.
    bytes: Vec<u8>,
    /// The line or record at which the present piece begins.
    number: usize,
    /// The lines or records in the present piece.
    span: usize,
    offset: u64,
    digest: Xxh3Default,
    is_in_array: bool,
}

impl Pieces {
    pub fn new(input: Unpacked, framing: Framing) -> Self {
        Self {
            input,
            framing,
            bytes: Vec::new(),
            number: 1,
            span: 0,
            offset: 0,
            digest: Xxh3Default::new(),
            is_in_array: false,
        }
    }

    /// The present piece. A line is without its end.
    pub fn piece(&self) -> &[u8] {
        match self.framing {
            Framing::Lines(_) => without_marks(&self.bytes),
            _ => &self.bytes,
        }
    }

    /// Whether the present piece is a line that has no end so far.
    pub fn is_unfinished(&self) -> bool {
        matches!(self.framing, Framing::Lines(end) if self.bytes.last() != Some(&end))
    }

    /// Where the present piece is, for a message.
    pub fn place(&self) -> String {
        match self.framing {
            Framing::MessagePack => format!("record {}", self.number),
            _ => format!("line {}", self.number),
        }
    }

    /// How much has been read, which is up to the end of the present piece.
    pub fn read_bytes(&self) -> u64 {
        self.offset
    }

    /// The end of the present piece.
    pub fn offset(&self) -> Offset {
        Offset {
            bytes: self.offset,
            check: self.digest.digest(),
        }
    }

    /// Goes to the next piece, and says whether there is one. A line ends at `stop` at the latest.
    ///
    /// `before_read` is called before any read, since that may wait for a slow writer.
    pub fn advance(&mut self, stop: u64, before_read: &mut dyn FnMut()) -> Result<bool, String> {
        self.number += std::mem::take(&mut self.span);
        self.bytes.clear();
        match self.framing {
            Framing::Lines(end) => self.line(end, stop, before_read),
            Framing::JsonDocument => self.json_object(before_read),
            Framing::MessagePack => self.message_pack(before_read),
        }
    }

    /// Reads on to `bytes` without regard to pieces. `None` if the content is shorter.
    pub fn offset_at(&mut self, bytes: u64) -> Result<Option<Offset>, String> {
        while self.offset < bytes {
            if self.peek(&mut || ())?.is_none() {
                return Ok(None);
            }
            self.consume((bytes - self.offset).min(self.input.buffer().len() as u64) as usize);
        }
        Ok(Some(self.offset()))
    }

    fn line(&mut self, end: u8, stop: u64, before_read: &mut dyn FnMut()) -> Result<bool, String> {
        if !self.input.buffer().contains(&end) {
            before_read();
        }
        let limit = (stop - self.offset).min(MAX_PIECE_BYTES as u64);
        let read = (self.input.by_ref().take(limit)).read_until(end, &mut self.bytes);
        if read.map_err(|error| error.to_string())? == MAX_PIECE_BYTES {
            return Err(too_long());
        }
        self.offset += self.bytes.len() as u64;
        self.digest.update(&self.bytes);
        self.span = usize::from(!self.is_unfinished());
        Ok(!self.bytes.is_empty())
    }

    fn json_object(&mut self, before_read: &mut dyn FnMut()) -> Result<bool, String> {
        while let Some(byte) = self.peek(before_read)? {
            match (byte, self.is_in_array) {
                (b'{', _) => {
                    let mut splitter = Splitter::default();
                    self.take_value(|bytes| Ok(splitter.feed(bytes)), before_read)?;
                    self.span = self.bytes.iter().filter(|&&byte| byte == b'\n').count();
                    return Ok(true);
                }
                (b'[', false) | (b']', true) => self.is_in_array = !self.is_in_array,
                (b'\n', _) => self.number += 1,
                (b',' | b' ' | b'\t' | b'\r' | DOS_END_OF_FILE, _) => {}
                _ => return Err(NOT_OBJECT.into()),
            }
            self.consume(1);
        }
        match self.is_in_array {
            true => Err("the file ends inside its JSON array".into()),
            false => Ok(false),
        }
    }

    fn message_pack(&mut self, before_read: &mut dyn FnMut()) -> Result<bool, String> {
        loop {
            match self.peek(before_read)? {
                None => return Ok(false),
                // `end_with_newline` puts one after each record.
                Some(b'\n') => self.consume(1),
                Some(_) => break,
            }
        }
        let mut scanner = Scanner::new(DEFAULT_MAX_DEPTH + 1, MAX_PIECE_BYTES);
        let feed = |bytes: &[u8]| scanner.feed(bytes).map_err(|error| error.to_string());
        self.take_value(feed, before_read)?;
        self.span = 1;
        Ok(true)
    }

    /// Reads one value. `feed` gives its length once it has seen the end.
    fn take_value(
        &mut self,
        mut feed: impl FnMut(&[u8]) -> Result<Option<usize>, String>,
        before_read: &mut dyn FnMut(),
    ) -> Result<(), String> {
        while self.bytes.len() < MAX_PIECE_BYTES {
            self.peek(before_read)?
                .ok_or("the file ends inside this value")?;
            let bytes = self.input.buffer();
            let whole_len = feed(bytes)?;
            let taken = whole_len.map_or(bytes.len(), |len| len - self.bytes.len());
            self.bytes.extend_from_slice(&bytes[..taken]);
            self.consume(taken);
            if whole_len.is_some() {
                return Ok(());
            }
        }
        Err(too_long())
    }

    fn peek(&mut self, before_read: &mut dyn FnMut()) -> Result<Option<u8>, String> {
        if self.input.buffer().is_empty() {
            before_read();
        }
        let bytes = self.input.fill_buf().map_err(|error| error.to_string())?;
        Ok(bytes.first().copied())
    }

    fn consume(&mut self, len: usize) {
        self.digest.update(&self.input.buffer()[..len]);
        self.offset += len as u64;
        self.input.consume(len);
    }
}

fn too_long() -> String {
    format!("it is longer than {} MiB", MAX_PIECE_BYTES >> 20)
}

/// Files joined with `cat` have a byte order mark at the start of a later line.
pub fn without_marks(line: &[u8]) -> &[u8] {
    let mut line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    line = line.strip_suffix(&[DOS_END_OF_FILE]).unwrap_or(line);
    line = line.strip_suffix(b"\n").unwrap_or(line);
    while let Some(shorter) = line.strip_suffix(b"\r") {
        line = shorter;
    }
    line
}
