//! Cuts a text that may hold several records, such as an HTTP body, into one text for each.

use logchute_event::Value;

use super::Parser;

/// How a syntax's records follow one another.
#[derive(Clone, Copy)]
pub(super) enum Framing<'a> {
    /// The text is one record, whatever lines it has.
    Whole,
    Lines,
    /// Lines, of which the first may name the columns.
    Table,
    /// A table with this delimiter, in which a quoted value may span lines.
    QuotedTable(&'a str),
}

/// The rows of a text, without their line ends and without blank lines.
#[derive(Clone)]
pub struct Rows<'a> {
    framing: Framing<'a>,
    rest: Option<&'a [u8]>,
}

impl Parser {
    /// The rows of `text`, and whether a header that repeats `keys` has been left out before them.
    pub fn rows<'a>(&'a self, text: &'a [u8]) -> (Rows<'a>, bool) {
        let framing = match memchr::memchr2(b'\n', b'\r', text) {
            Some(_) => self.syntax.framing(text),
            None => Framing::Whole,
        };
        let all = Rows {
            framing,
            rest: Some(text),
        };
        let mut after_first = all.clone();
        let has_header = matches!(framing, Framing::Table | Framing::QuotedTable(_))
            && after_first
                .next()
                .is_some_and(|first| self.is_header(first));
        (if has_header { after_first } else { all }, has_header)
    }

    fn is_header(&self, row: &[u8]) -> bool {
        let mut fields = Vec::new();
        let split = self.syntax.split(Value::Bin(row), &mut fields);
        let (Ok(()), Some(Value::Map(record))) = (split, Value::read(&fields)) else {
            return false;
        };
        record.entries().all(|(key, value)| {
            let names = key.as_bytes().zip(value.as_bytes());
            names.is_some_and(|(key, value)| key.eq_ignore_ascii_case(value.trim_ascii()))
        })
    }
}

impl<'a> Iterator for Rows<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        loop {
            let text = self.rest.take()?;
            let end = match self.framing {
                Framing::Whole => return Some(text),
                Framing::Lines | Framing::Table => memchr::memchr(b'\n', text),
                Framing::QuotedTable(delimiter) => quoted_row_end(text, delimiter.as_bytes()),
            };
            self.rest = end.map(|end| &text[end + 1..]);
            let row = &text[..end.unwrap_or(text.len())];
            let row = row.strip_suffix(b"\r").unwrap_or(row);
            if row.iter().any(|&byte| byte != b' ') {
                return Some(row);
            }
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
