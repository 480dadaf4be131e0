//! The fast path from MessagePack to JSON, for the records that logs are made of.
//!
//! Input and output both lie in padded per-thread buffers, so a string is checked and copied in
//! whole blocks with no loop over its tail. Whatever is unusual (a key that may be repeated or is no
//! string, an extension, a huge record) makes it give up, and `write_any` starts again.

use std::cell::RefCell;

use super::escape::{BLOCK, MAX_ESCAPE, clean_prefix, escape};
use super::write::{Style, float};
use crate::fields::fingerprint;
use crate::{Cursor, Token};

/// Bounds the buffers of a thread, which take seven times this.
const MAX_PACKED: usize = 64 * 1024;

/// Bounds the search for a repeated key, which is quadratic.
const MAX_KEYS: usize = 512;

/// Room to overshoot the end of a buffer in.
const PADDING: usize = 4 * BLOCK;

#[derive(Default)]
struct Buffers {
    input: Vec<u8>,
    output: Vec<u8>,
    number: Vec<u8>,
    outer: Vec<Open>,
    /// The fingerprints of the keys of all open maps.
    keys: Vec<u32>,
}

/// A container that is being written.
#[derive(Clone, Copy, Default)]
struct Open {
    left: u32,
    closer: u8,
    /// Where this map's part of [`Buffers::keys`] starts.
    first_key: usize,
    /// One bit per fingerprint met, so most keys need no search.
    key_bits: u64,
}

thread_local! {
    static BUFFERS: RefCell<Buffers> = RefCell::default();
}

/// Appends the JSON, or returns false and appends nothing.
pub(super) fn try_write(packed: &[u8], style: Style, out: &mut Vec<u8>) -> bool {
    packed.len() <= MAX_PACKED
        && BUFFERS.with_borrow_mut(|buffers| {
            buffers.load(packed);
            let len = buffers.transcode(packed.len(), style);
            len.map(|len| out.extend_from_slice(&buffers.output[..len]))
                .is_some()
        })
}

impl Buffers {
    fn load(&mut self, packed: &[u8]) {
        if self.input.len() < packed.len() + PADDING {
            self.input.resize(packed.len() + PADDING, 0);
            // No token grows more than a control character or `false,` does.
            self.output.resize(packed.len() * MAX_ESCAPE + PADDING, 0);
        }
        self.input[..packed.len()].copy_from_slice(packed);
        self.outer.clear();
        self.keys.clear();
    }

    /// Every value is followed by a comma, which the end of its container overwrites.
    fn transcode(&mut self, len: usize, style: Style) -> Option<usize> {
        let mut cursor = Cursor::new(&self.input[..len]);
        let mut line = Line {
            input: &self.input,
            output: &mut self.output,
            len: 0,
        };
        let mut open = Open::default();
        loop {
            match cursor.token()? {
                Token::Str(text) | Token::Bin(text) => line.string(text, b',')?,
                Token::Uint(number) => line.bare(itoa::Buffer::new().format(number).as_bytes())?,
                Token::Int(number) => line.bare(itoa::Buffer::new().format(number).as_bytes())?,
                Token::Float(number) => {
                    self.number.clear();
                    float(number, style, &mut self.number);
                    line.bare(&self.number)?;
                }
                Token::Nil => line.put(*b"null,")?,
                Token::Bool(true) => line.put(*b"true,")?,
                Token::Bool(false) => line.put(*b"false,")?,
                Token::Array(0) => line.put(*b"[],")?,
                Token::Map(0) => line.put(*b"{},")?,
                token @ (Token::Array(left) | Token::Map(left)) => {
                    let [opener, closer] = *if let Token::Map(_) = token {
                        b"{}"
                    } else {
                        b"[]"
                    };
                    line.put([opener])?;
                    self.outer.push(open);
                    open = Open::new(left, closer, self.keys.len());
                }
                Token::Ext(..) => return None,
            }
            while open.left == 0 {
                line.len -= 1;
                let Some(parent) = self.outer.pop() else {
                    return Some(line.len);
                };
                line.put([open.closer, b','])?;
                self.keys.truncate(open.first_key);
                open = parent;
            }
            open.left -= 1;
            if open.closer == b'}' {
                line.string(open.next_key(&mut cursor, &mut self.keys)?, b':')?;
            }
        }
    }
}

impl Open {
    fn new(left: u32, closer: u8, first_key: usize) -> Self {
        Self {
            left,
            closer,
            first_key,
            key_bits: 0,
        }
    }

    /// Reads a key that is certain to be a string new to this map.
    #[inline(always)]
    fn next_key<'a>(&mut self, cursor: &mut Cursor<'a>, keys: &mut Vec<u32>) -> Option<&'a [u8]> {
        let (Token::Str(key) | Token::Bin(key)) = cursor.token()? else {
            return None;
        };
        let print = fingerprint(key);
        let bit = 1 << (print >> 26);
        if self.key_bits & bit != 0 {
            let earlier = &keys[self.first_key..];
            if earlier.len() > MAX_KEYS || earlier.contains(&print) {
                return None;
            }
        }
        self.key_bits |= bit;
        keys.push(print);
        Some(key)
    }
}

/// The JSON so far.
struct Line<'a> {
    input: &'a [u8],
    output: &'a mut [u8],
    len: usize,
}

impl Line<'_> {
    #[inline(always)]
    fn put<const N: usize>(&mut self, bytes: [u8; N]) -> Option<()> {
        self.put_part(bytes, N)
    }

    /// Writes all of `bytes`, which is quicker, and keeps the first `len`.
    #[inline(always)]
    fn put_part<const N: usize>(&mut self, bytes: [u8; N], len: usize) -> Option<()> {
        *self.output.get_mut(self.len..)?.first_chunk_mut()? = bytes;
        self.len += len;
        Some(())
    }

    #[inline(always)]
    fn bare(&mut self, text: &[u8]) -> Option<()> {
        let end = self.len + text.len();
        self.output.get_mut(self.len..end)?.copy_from_slice(text);
        self.len = end;
        self.put([b','])
    }

    /// Writes `text`, which lies in `input`, in quotes and with `separator` after it.
    #[inline(always)]
    fn string(&mut self, text: &[u8], separator: u8) -> Option<()> {
        let mut at = text.as_ptr().addr() - self.input.as_ptr().addr();
        let end = at + text.len();
        self.put([b'"'])?;
        loop {
            let block = self.input.get(at..)?.first_chunk()?;
            let clean = clean_prefix(block);
            if clean >= end - at {
                self.put_part(*block, end - at)?;
                return self.put([b'"', separator]);
            }
            if clean == BLOCK {
                self.put(*block)?;
                at += BLOCK;
            } else {
                let (escaped, len) = escape(block[clean % BLOCK]);
                self.put_part(*block, clean)?;
                self.put_part(escaped, len)?;
                at += clean + 1;
            }
        }
    }
}
