//! Cuts a text that may hold several records, such as an HTTP body, into one text for each.

use logchute_core::regexp::scrub;
use logchute_core::{Context, Warning};

use super::{Parser, ruby};

/// Ctrl-Z, which `copy` on Windows appends.
const DOS_END_OF_FILE: u8 = 0x1a;

/// How a syntax's records follow one another.
#[derive(Clone, Copy)]
pub(super) enum Framing<'a> {
    /// The text is one record, whatever lines it has.
    Whole,
    Lines,
    /// Lines, of which the first may name the columns.
    Table(Columns<'a>),
    /// A table in which a quoted value may span lines.
    QuotedTable(Columns<'a>),
}

/// The columns of a table.
#[derive(Clone, Copy)]
pub(super) struct Columns<'a> {
    pub(super) keys: &'a [String],
    pub(super) delimiter: &'a str,
}

/// The rows of a text, without their line ends and without blank lines.
#[derive(Clone)]
pub struct Rows<'a> {
    framing: Framing<'a>,
    line_end: u8,
    rest: Option<&'a [u8]>,
}

/// A first row that names the columns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Header {
    /// There is none.
    Absent,
    /// It names them as `keys` does.
    AsKeys,
    /// It names them in another order.
    InOtherOrder,
}

impl<'a> Rows<'a> {
    /// The lines of `text`.
    pub fn lines(text: &'a [u8]) -> Self {
        Self::new(text, Framing::Lines)
    }

    fn new(text: &'a [u8], framing: Framing<'a>) -> Self {
        // Excel for the Mac ends rows with CR. A log line may have one inside, to redraw a progress bar.
        let may_end_with_cr = matches!(framing, Framing::Table(_)) || text.ends_with(b"\r");
        let is_cr = may_end_with_cr && memchr::memchr(b'\n', text).is_none();
        Self {
            framing,
            line_end: if is_cr { b'\r' } else { b'\n' },
            rest: Some(text),
        }
    }
}

impl Parser {
    /// The rows of `text`, and the header that has been left out before them.
    pub fn rows<'a>(&'a self, text: &'a [u8]) -> (Rows<'a>, Header) {
        let framing = match memchr::memchr2(b'\n', b'\r', text) {
            Some(_) => self.syntax.framing(text),
            None => Framing::Whole,
        };
        let all = Rows::new(text, framing);
        let (Framing::Table(columns) | Framing::QuotedTable(columns)) = framing else {
            return (all, Header::Absent);
        };
        let mut after_first = all.clone();
        match after_first.next().map(|first| columns.header(first)) {
            None | Some(Header::Absent) => (all, Header::Absent),
            Some(header) => (after_first, header),
        }
    }
}

impl Columns<'_> {
    fn header(self, row: &[u8]) -> Header {
        let row = scrub(row);
        let names = ruby::split(&row, self.delimiter, usize::MAX).take(self.keys.len());
        let names = Vec::from_iter(names.map(|at| row[at].trim().trim_matches('"').trim()));
        let is_named = |key: &String| names.iter().any(|it| key.eq_ignore_ascii_case(it));
        let is_in_place = |(key, name): (&String, &&str)| key.eq_ignore_ascii_case(name);
        if !self.keys.iter().all(is_named) {
            Header::Absent
        } else if self.keys.iter().zip(&names).all(is_in_place) {
            Header::AsKeys
        } else {
            Header::InOtherOrder
        }
    }
}

impl<'a> Iterator for Rows<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        loop {
            let text = self.rest.take()?;
            let end = match self.framing {
                Framing::Whole => return Some(text),
                Framing::Lines | Framing::Table(_) => memchr::memchr(self.line_end, text),
                Framing::QuotedTable(columns) => quoted_row_end(text, columns.delimiter.as_bytes()),
            };
            self.rest = end.map(|end| &text[end + 1..]);
            let row = &text[..end.unwrap_or(text.len())];
            let row = row.strip_suffix(b"\r").unwrap_or(row);
            // Files joined with `cat` have a byte order mark at the start of a later line.
            let row = row.strip_prefix("\u{feff}".as_bytes()).unwrap_or(row);
            if row
                .iter()
                .any(|byte| ![b' ', b'\r', DOS_END_OF_FILE].contains(byte))
            {
                return Some(row);
            }
        }
    }
}

/// Warns of a row that was probably written with another delimiter.
pub(super) struct MissingDelimiter(Warning);

impl MissingDelimiter {
    pub(super) fn new(context: &Context) -> Self {
        Self(context.warning("missing_delimiter").quoting_no_event())
    }

    pub(super) fn check(&self, row: &[u8], Columns { keys, delimiter }: Columns<'_>) {
        if keys.len() > 1 && memchr::memmem::find(row, delimiter.as_bytes()).is_none() {
            let message = format_args!(
                "a row has no {delimiter:?}, so all of it goes into `{}`, as in Fluentd; \
                 set `delimiter` to what stands between its columns",
                keys[0]
            );
            self.0.raise(1, message);
        }
    }
}

/// The first line end outside quotes. A quote opens a value only at the start of a column.
fn quoted_row_end(text: &[u8], delimiter: &[u8]) -> Option<usize> {
    let (mut is_quoted, mut closed_at) = (false, None);
    for at in memchr::memchr3_iter(b'"', b'\n', b'\r', text) {
        match (text[at], is_quoted) {
            (b'"', true) => (is_quoted, closed_at) = (false, Some(at)),
            (b'"', false) => {
                let is_doubled = closed_at.is_some_and(|closed| closed + 1 == at);
                is_quoted = at == 0 || is_doubled || text[..at].ends_with(delimiter);
            }
            (_, true) => {}
            (_, false) => return Some(at),
        }
    }
    None
}
