//! The text of one file, in whatever encoding an editor saved it, and places in it.

use std::ops::Range;
use std::sync::Arc;

use crate::report::Location;
use crate::secret::{MASK, mask_line};

/// A file's text, with `\n` ending each line and U+FFFD for what could not be decoded.
#[derive(Debug)]
pub(crate) struct Source {
    pub(crate) name: String,
    pub(crate) text: String,
}

impl Source {
    pub(crate) fn decode(name: &str, bytes: &[u8]) -> Self {
        let text = match bytes {
            [0xFF, 0xFE, 0, 0, ..] | [_, 0, 0, 0, ..] => utf32(bytes, u32::from_le_bytes),
            [0, 0, _, _, ..] => utf32(bytes, u32::from_be_bytes),
            [0xFF, 0xFE, ..] | [_, 0, ..] => utf16(bytes, u16::from_le_bytes),
            [0xFE, 0xFF, ..] | [0, _, ..] => utf16(bytes, u16::from_be_bytes),
            _ => String::from_utf8_lossy(bytes).into_owned(),
        };
        // Files joined with `cat` have a byte order mark at the start of a later line.
        let text = text
            .trim_start_matches('\u{FEFF}')
            .trim_end_matches('\u{1A}')
            .replace("\r\n", "\n")
            .replace('\r', "\n")
            .replace("\n\u{FEFF}", "\n");
        Self {
            name: name.into(),
            text,
        }
    }

    /// The bounds of the line that holds `offset`, without its end.
    pub(crate) fn line_around(&self, offset: usize) -> Range<usize> {
        let start = self.text[..offset].rfind('\n').map_or(0, |end| end + 1);
        let length = self.text[offset..].find('\n');
        start..length.map_or(self.text.len(), |length| offset + length)
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> String {
    let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
    String::from_utf16_lossy(&units)
}

fn utf32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> String {
    let decode = |&bytes| char::from_u32(unit(bytes)).unwrap_or(char::REPLACEMENT_CHARACTER);
    bytes.as_chunks().0.iter().map(decode).collect()
}

/// A stretch of a source.
#[derive(Clone)]
pub(crate) struct Span {
    pub(crate) source: Arc<Source>,
    pub(crate) range: Range<usize>,
}

impl Span {
    /// Where the bytes `part` of `text` stand in here. With escapes, only they may be found.
    pub(crate) fn narrowed(&self, text: &str, part: Range<usize>) -> Option<Self> {
        let (own, piece) = (
            &self.source.text[self.range.clone()],
            text.get(part.clone())?,
        );
        let within_whole = own.find(text).map(|at| at + part.start);
        let start = self.range.start + within_whole.or_else(|| own.find(piece))?;
        let (source, range) = (self.source.clone(), start..start + piece.len());
        Some(Self { source, range })
    }

    /// Its first line, fit to be shown.
    pub(crate) fn locate(&self) -> Location {
        let line = self.source.line_around(self.range.start);
        let text = mask_line(&self.source.text[line.clone()]);
        let column = |offset: usize| text.floor_char_boundary(offset - line.start);
        Location {
            file: self.source.name.clone(),
            line: self.source.text[..line.start].matches('\n').count() + 1,
            columns: column(self.range.start)..column(self.range.end),
            text,
        }
    }

    /// The same, for a value that is secret whatever its name.
    pub(crate) fn locate_masked(&self) -> Location {
        let mut location = self.locate();
        location.text.replace_range(location.columns.start.., MASK);
        location.columns.end = location.text.len();
        location
    }
}

/// Leaves out the text, which may hold secrets.
impl std::fmt::Debug for Span {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}", self.locate())
    }
}
