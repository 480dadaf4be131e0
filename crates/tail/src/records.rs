//! Groups lines into the texts of records.

use std::ops::Range;
use std::sync::Arc;

/// Without a first line to go by, a record is given up after this many lines. Each one tests them all.
const MAX_TESTED_LINES: usize = 1000;

/// A question about a text, which still has its line end.
pub type LineTest = Arc<dyn Fn(&[u8]) -> bool + Send + Sync>;

/// Which lines belong together.
#[derive(Clone)]
pub enum Grouping {
    /// Each line is a record.
    Lines,
    /// A record begins at each line that passes.
    FirstLine(LineTest),
    /// A record ends as soon as its lines together pass.
    UntilWhole(LineTest),
}

/// What counts as complete at the end of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flush {
    Nothing,
    /// A record that further lines could continue.
    Record,
    /// Also a line without an end.
    Everything,
}

/// Some lines, in UTF-8 if their encoding is known, and without the last line end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Text<'a> {
    /// A record.
    Record(&'a [u8]),
    /// A line that follows no first line.
    Stray(&'a [u8]),
}

/// The records of one turn.
#[derive(Default)]
pub struct Records {
    /// The complete ones, and then the lines of the one that is open.
    pub text: Vec<u8>,
    /// The place of each complete one in `text`, and whether it is a stray line.
    complete: Vec<(Range<usize>, bool)>,
    /// Where the open one begins.
    open_start: usize,
    open_lines: usize,
    /// The offset in the file up to which everything is in `complete` or skipped.
    pub end: u64,
}

impl Records {
    pub fn starting_at(offset: u64) -> Self {
        Self {
            end: offset,
            ..Self::default()
        }
    }

    pub fn is_open(&self) -> bool {
        self.open_lines > 0
    }

    pub fn count(&self) -> u64 {
        self.complete.len() as u64
    }

    pub fn texts(&self) -> impl Iterator<Item = Text<'_>> {
        self.complete.iter().map(|(range, is_stray)| {
            let text = &self.text[range.clone()];
            let text = text.strip_suffix(b"\n").unwrap_or(text);
            let text = text.strip_suffix(b"\r").unwrap_or(text);
            if *is_stray {
                Text::Stray(text)
            } else {
                Text::Record(text)
            }
        })
    }

    /// Takes the line that has been appended to `text` at `start`, and lies at `line` in the file.
    /// `continues` says that an earlier turn has found it to continue the open record.
    pub fn push(
        &mut self,
        (start, line): (usize, Range<u64>),
        continues: bool,
        grouping: &Grouping,
        max_bytes: usize,
    ) {
        let (is_open, end) = (self.open_lines > 0, self.text.len());
        let (is_complete, is_stray) = match grouping {
            Grouping::Lines => (true, false),
            Grouping::FirstLine(_) if continues && is_open => (false, false),
            Grouping::FirstLine(is_first) if is_first(&self.text[start..]) => {
                self.close(start, line.start, false);
                (false, false)
            }
            Grouping::FirstLine(_) => (!is_open, !is_open),
            Grouping::UntilWhole(is_whole) => {
                let is_whole = !continues && is_whole(&self.text[self.open_start..]);
                (is_whole || self.open_lines + 1 >= MAX_TESTED_LINES, false)
            }
        };
        self.open_lines += 1;
        if is_complete || end - self.open_start >= max_bytes {
            self.close(end, line.end, is_stray);
        }
    }

    /// Passes over bytes that end at `offset`. An open record goes on after them.
    pub fn skip_to(&mut self, offset: u64) {
        if self.open_lines == 0 {
            self.end = offset;
        }
    }

    /// Ends the open record, if there is one, at `offset` in the file.
    pub fn flush(&mut self, offset: u64) {
        self.close(self.text.len(), offset, false);
    }

    fn close(&mut self, end: usize, offset: u64, is_stray: bool) {
        if self.open_lines > 0 {
            self.complete.push((self.open_start..end, is_stray));
        }
        (self.open_start, self.open_lines, self.end) = (end, 0, offset);
    }
}
