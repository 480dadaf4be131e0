//! Strings. They never change, so a piece of one shares its bytes.

use std::ops::{Deref, Range};
use std::rc::Rc;

use crate::budget::Budget;
use crate::error::{Raises, error, raise};

/// A string, which is labelled as UTF-8 or as binary. The first need not be valid.
#[derive(Clone)]
pub(crate) struct Text<'a> {
    bytes: Bytes<'a>,
    pub(crate) is_binary: bool,
}

#[derive(Clone)]
enum Bytes<'a> {
    Borrowed(&'a [u8]),
    Shared(Rc<Vec<u8>>, Range<usize>),
}

impl Deref for Text<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.bytes {
            Bytes::Borrowed(bytes) => bytes,
            Bytes::Shared(bytes, place) => &bytes[place.clone()],
        }
    }
}

impl<'a> Text<'a> {
    pub(crate) fn borrowed(bytes: &'a [u8]) -> Self {
        Self {
            bytes: Bytes::Borrowed(bytes),
            is_binary: false,
        }
    }

    pub(crate) fn owned(bytes: Vec<u8>) -> Self {
        let place = 0..bytes.len();
        Self {
            bytes: Bytes::Shared(Rc::new(bytes), place),
            is_binary: false,
        }
    }

    pub(crate) fn labelled(self, is_binary: bool) -> Self {
        Self { is_binary, ..self }
    }

    /// Other bytes with this one's label.
    pub(crate) fn like(&self, bytes: Vec<u8>, budget: &Budget) -> Raises<Self> {
        budget.bytes(bytes.len())?;
        Ok(Self::owned(bytes).labelled(self.is_binary))
    }

    pub(crate) fn slice(&self, place: Range<usize>) -> Self {
        let bytes = match &self.bytes {
            Bytes::Borrowed(bytes) => Bytes::Borrowed(&bytes[place]),
            Bytes::Shared(bytes, own) => Bytes::Shared(
                bytes.clone(),
                own.start + place.start..own.start + place.end,
            ),
        };
        Self {
            bytes,
            is_binary: self.is_binary,
        }
    }

    pub(crate) fn utf8(&self) -> Raises<&str> {
        str::from_utf8(self)
            .map_err(|_| error("a String is not valid UTF-8; call `.scrub` on it first"))
    }

    pub(crate) fn is_valid(&self) -> bool {
        self.is_binary || str::from_utf8(self).is_ok()
    }

    pub(crate) fn check_valid(&self) -> Raises<()> {
        match self.is_binary {
            true => Ok(()),
            false => self.utf8().map(drop),
        }
    }

    /// Whether the two may be compared or joined.
    pub(crate) fn goes_with(&self, other: &Text<'_>) -> bool {
        // The shorter is read first, since a search asks this again for each match.
        let (short, long): (&[u8], &[u8]) = match self.len() < other.len() {
            true => (self, other),
            false => (other, self),
        };
        self.is_binary == other.is_binary || short.is_ascii() || long.is_ascii()
    }

    /// `other`, if it goes with this one.
    pub(crate) fn accept<'t, 'o>(&self, other: &'t Text<'o>) -> Raises<&'t Text<'o>> {
        match self.goes_with(other) {
            true => Ok(other),
            false => mixed_encodings(),
        }
    }

    /// The bytes of each character. An invalid byte is a character of its own.
    pub(crate) fn characters(&self) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        std::iter::from_fn(move || {
            let start = end;
            end += self.character_len(start)?;
            Some(start..end)
        })
    }

    pub(crate) fn character_len(&self, at: usize) -> Option<usize> {
        let len = match *self.get(at)? {
            lead @ 0xC2.. if !self.is_binary => lead.leading_ones() as usize,
            _ => return Some(1),
        };
        let is_valid = self
            .get(at..at + len)
            .is_some_and(|it| str::from_utf8(it).is_ok());
        Some(if is_valid { len } else { 1 })
    }

    /// Whether a character begins at this byte, or the text ends there.
    pub(crate) fn is_boundary(&self, at: usize) -> bool {
        (1..=at.min(3)).all(|back| self.character_len(at - back) <= Some(back))
    }

    pub(crate) fn character_count(&self) -> usize {
        match self.is_binary || self.is_ascii() {
            true => self.len(),
            false => self.characters().count(),
        }
    }

    /// The byte at which a character begins, or the end.
    pub(crate) fn offset_of(&self, character: usize) -> usize {
        self.characters()
            .nth(character)
            .map_or(self.len(), |it| it.start)
    }

    /// The first place of `needle` from a byte on.
    pub(crate) fn find(&self, needle: &Text<'_>, from: usize) -> Raises<Option<usize>> {
        if !self.accept(needle)?.is_valid() {
            return Ok(None);
        }
        let places = memchr::memmem::find_iter(&self[from..], &**needle);
        Ok(places.map(|at| from + at).find(|&at| self.is_boundary(at)))
    }
}

pub(crate) fn mixed_encodings<T>() -> Raises<T> {
    raise("binary data meets UTF-8 text; call `.force_encoding('UTF-8')` on it first")
}

/// Makes one string of several. The first piece that is not ASCII decides the label.
pub(crate) struct Joiner<'b> {
    bytes: Vec<u8>,
    is_binary: bool,
    is_ascii: bool,
    budget: &'b Budget,
}

impl<'b> Joiner<'b> {
    pub(crate) fn new(budget: &'b Budget) -> Self {
        Self {
            bytes: Vec::new(),
            is_binary: false,
            is_ascii: true,
            budget,
        }
    }

    /// One whose result has the label of `text`, if it is all ASCII.
    pub(crate) fn like(text: &Text<'_>, budget: &'b Budget) -> Self {
        Self {
            is_binary: text.is_binary,
            ..Self::new(budget)
        }
    }

    pub(crate) fn push(&mut self, piece: &Text<'_>) -> Raises<()> {
        self.budget.bytes(piece.len())?;
        if !piece.is_ascii() {
            if !self.is_ascii && self.is_binary != piece.is_binary {
                return mixed_encodings();
            }
            (self.is_ascii, self.is_binary) = (false, piece.is_binary);
        }
        self.bytes.extend_from_slice(piece);
        Ok(())
    }

    pub(crate) fn finish<'a>(self) -> Text<'a> {
        Text::owned(self.bytes).labelled(self.is_binary)
    }
}
