//! Finding where a frame and its parts end, without going over its bytes again after each read.

use std::ops::Range;

use crate::forward::PositionOption;
use crate::inflate::Method;
use logchute_event::{Cursor, ScanError, Scanner, Token, value_len_within};

use super::fault::Fault;
use super::options::Options;

/// Tags and chunk ids are copied into tables and replies, which must stay small.
pub const LONGEST_NAME_BYTES: usize = 16 << 10;

/// The entries of a Forward frame beyond this many are measured again when they are unpacked.
/// Remembering them all could take four times the frame's own memory.
const REMEMBERED_ENTRIES: usize = 1 << 15;

const NIL: u8 = 0xc0;

/// What a frame may be.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Its size on the wire.
    pub frame_bytes: usize,
    /// The levels of a record.
    pub nesting: usize,
}

/// Finds the end of one value after another, and resumes in one that a read has cut.
#[derive(Debug, Default)]
pub struct Measure {
    cut: Option<Box<Scanner>>,
}

impl Measure {
    /// The length of the value that `bytes` begins with, which lies `levels` above a record.
    #[inline(always)]
    pub fn len(
        &mut self,
        bytes: &[u8],
        limits: Limits,
        levels: usize,
    ) -> Result<Option<usize>, Fault> {
        let depth = limits.nesting + levels;
        let scanner = match &mut self.cut {
            Some(scanner) => scanner,
            None if bytes.is_empty() => return Ok(None),
            None => match value_len_within(bytes, depth) {
                Err(ScanError::Truncated) => {
                    self.cut.insert(Box::new(Scanner::new(depth, usize::MAX)))
                }
                whole => return whole.map(Some).map_err(|error| fault(error, limits)),
            },
        };
        let len = scanner
            .feed(&bytes[scanner.scanned()..])
            .map_err(|error| fault(error, limits))?;
        if len.is_some() {
            self.cut = None;
        }
        Ok(len)
    }

    /// The least length of the unfinished value.
    pub fn at_least(&self) -> usize {
        self.cut.as_ref().map_or(0, |scanner| scanner.at_least())
    }
}

fn fault(error: ScanError, limits: Limits) -> Fault {
    match error {
        ScanError::TooDeep(_) => Fault::TooDeep(limits.nesting),
        _ => Fault::Malformed("it is not MessagePack"),
    }
}

/// A whole frame, as places in its bytes.
#[derive(Debug)]
pub struct Envelope {
    /// Its length.
    pub len: usize,
    /// The tag, still encoded.
    pub tag: Range<usize>,
    /// All between the tag and the options.
    pub payload: Range<usize>,
    /// What the payload is.
    pub body: Body,
    /// The chunk id to acknowledge, encoded.
    pub chunk: Option<Vec<u8>>,
    /// What another logchute says or asks. It comes only with a chunk id.
    pub position: Option<PositionOption>,
}

/// The modes of the protocol.
#[derive(Debug)]
pub enum Body {
    /// The payload is a time and then a record.
    Message,
    /// Entries back to back.
    Entries {
        /// Those that have not been unpacked.
        rest: Range<usize>,
        /// The lengths of the first ones, as far as they are known.
        lengths: std::vec::IntoIter<u32>,
        /// Whether all are known to be well-formed, as in Forward mode but not in PackedForward.
        checked: bool,
    },
    /// Entries back to back, once inflated.
    Compressed(Method, Range<usize>),
    /// Metrics or traces.
    OtherSignal,
}

/// What the bytes begin with.
#[derive(Debug)]
pub enum Found {
    /// Part of a frame, or nothing.
    Incomplete,
    /// One byte that only shows that the sender is alive.
    Heartbeat,
    /// A frame.
    Frame(Envelope),
}

/// The progress through the frame that is arriving.
#[derive(Debug, Default)]
pub struct Framer {
    /// Where the next value starts. Zero until the frame's header has been read.
    at: usize,
    elements: usize,
    elements_done: usize,
    /// Where each element starts, and then where the last one ends.
    bounds: [usize; 5],
    /// Set inside the array of a Forward frame.
    entries_left: Option<u32>,
    entry_lengths: Vec<u32>,
    measure: Measure,
}

impl Framer {
    /// The least length that the arriving frame can have.
    pub fn at_least(&self) -> usize {
        let entries = self
            .entries_left
            .map_or(0, |left| left.saturating_sub(1) as usize);
        self.at
            .saturating_add(self.measure.at_least())
            .saturating_add(entries)
    }

    /// Goes on through `bytes`, which begin at the frame's start. After a frame it starts afresh.
    pub fn advance(&mut self, bytes: &[u8], limits: Limits) -> Result<Found, Fault> {
        if self.at == 0 && bytes.first() == Some(&NIL) {
            return Ok(Found::Heartbeat);
        }
        let whole = self.scan(bytes, limits)?;
        if self.at_least() > limits.frame_bytes {
            return Err(Fault::TooLarge(limits.frame_bytes));
        }
        match whole {
            Some(()) => std::mem::take(self).envelope(bytes).map(Found::Frame),
            None => Ok(Found::Incomplete),
        }
    }

    fn scan(&mut self, bytes: &[u8], limits: Limits) -> Result<Option<()>, Fault> {
        if self.at == 0 && !self.enter_frame(bytes)? {
            return Ok(None);
        }
        while self.elements_done < self.elements {
            let is_forward =
                self.elements_done == 1 && bytes.get(self.bounds[1]).is_some_and(is_array);
            if is_forward {
                if !self.scan_entries(bytes, limits)? {
                    return Ok(None);
                }
            } else {
                let Some(len) = self.measure.len(&bytes[self.at..], limits, 0)? else {
                    return Ok(None);
                };
                self.at += len;
            }
            self.elements_done += 1;
            self.bounds[self.elements_done] = self.at;
        }
        Ok(Some(()))
    }

    fn enter_frame(&mut self, bytes: &[u8]) -> Result<bool, Fault> {
        if let Some(first) = bytes.first().filter(|first| !is_array(first)) {
            return Err(Fault::NotForward(guess_protocol(*first)));
        }
        let Some((elements, header_len)) = array_header(bytes) else {
            return Ok(false);
        };
        if !(2..=4).contains(&elements) {
            return Err(Fault::NotForward("a frame must have two to four elements"));
        }
        (self.elements, self.at, self.bounds[0]) = (elements as usize, header_len, header_len);
        Ok(true)
    }

    fn scan_entries(&mut self, bytes: &[u8], limits: Limits) -> Result<bool, Fault> {
        let left = match &mut self.entries_left {
            Some(left) => left,
            None => {
                let Some((entries, header_len)) = array_header(&bytes[self.at..]) else {
                    return Ok(false);
                };
                self.at += header_len;
                self.entries_left.insert(entries)
            }
        };
        while *left > 0 {
            let Some(len) = self.measure.len(&bytes[self.at..], limits, 1)? else {
                return Ok(false);
            };
            self.at += len;
            *left -= 1;
            // The last length is left out, so that a frame of one entry allocates nothing.
            if *left > 0 && self.entry_lengths.len() < REMEMBERED_ENTRIES {
                self.entry_lengths.push(len as u32);
            }
        }
        Ok(true)
    }

    fn envelope(self, bytes: &[u8]) -> Result<Envelope, Fault> {
        let [tag_start, payload_start, second_end, ..] = self.bounds;
        let mut second = Cursor::new(&bytes[payload_start..second_end]);
        let entries = match second.token() {
            Some(Token::Array(_)) => Some((second.rest().len(), true)),
            Some(Token::Str(packed) | Token::Bin(packed)) => Some((packed.len(), false)),
            _ => None,
        };
        let options_index = if entries.is_some() {
            2
        } else {
            self.elements.min(3)
        };
        let payload = payload_start..self.bounds[options_index];
        let options = Options::read(&bytes[payload.end..self.at]);
        if payload_start - tag_start > LONGEST_NAME_BYTES
            || options
                .chunk
                .as_ref()
                .is_some_and(|id| id.len() > LONGEST_NAME_BYTES)
        {
            return Err(Fault::Malformed(
                "its tag or chunk id is longer than 16 KiB",
            ));
        }
        let position = options.position(entries.is_some_and(|(len, _)| len == 0))?;
        let body = match entries {
            _ if options.other_signal => Body::OtherSignal,
            None => Body::Message,
            Some((len, checked)) => {
                let rest = second_end - len..second_end;
                match if checked { None } else { options.method()? } {
                    Some(method) => Body::Compressed(method, rest),
                    None => Body::Entries {
                        rest,
                        lengths: self.entry_lengths.into_iter(),
                        checked,
                    },
                }
            }
        };
        Ok(Envelope {
            len: self.at,
            tag: tag_start..payload_start,
            payload,
            body,
            chunk: options.chunk,
            position,
        })
    }
}

fn is_array(marker: &u8) -> bool {
    matches!(marker, 0x90..=0x9f | 0xdc | 0xdd)
}

/// The number of elements and the length of the header, once that has arrived.
fn array_header(bytes: &[u8]) -> Option<(u32, usize)> {
    let mut cursor = Cursor::new(bytes);
    match cursor.token()? {
        Token::Array(len) => Some((len, bytes.len() - cursor.rest().len())),
        _ => None,
    }
}

fn guess_protocol(first: u8) -> &'static str {
    match first {
        0x16 => "it looks like TLS, which needs <transport tls> in this source",
        b'G' | b'P' | b'H' | b'O' | b'D' => {
            "it looks like HTTP, which needs a source of `@type http`"
        }
        _ => "a frame must be an array",
    }
}
