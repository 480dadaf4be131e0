//! `VERSION TIME HOST IDENT PID MSGID STRUCTURED-DATA MESSAGE`.

use std::borrow::Cow;

use logchute_event::Value;

use super::{Message, Syslog, leading_digits, split_once, words};
use crate::parse::time::TimeParser;
use crate::parse::{ParseError, ruby};

/// The longest host, ident, pid and msgid that the standard allows.
const MAX_BYTES: [usize; 4] = [255, 48, 128, 32];

/// Whether what follows a priority begins with a version, and not with a time.
pub(super) fn has_version(text: &[u8]) -> bool {
    !text.starts_with(b"0") && after_version(text).is_some()
}

fn after_version(text: &[u8]) -> Option<&[u8]> {
    let digits = leading_digits(text);
    let (space, rest) = text[digits..].split_first()?;
    (matches!(digits, 1..=3) && space.is_ascii_whitespace()).then_some(rest)
}

impl Syslog {
    /// Reads what follows the priority.
    pub(super) fn rfc5424<'a>(&self, text: &'a [u8]) -> Result<Message<'a>, ParseError> {
        let text = match (self.with_priority, self.uses_regexp()) {
            (false, _) => Some(text),
            (true, true) => after_version(text),
            (true, false) => split_once(text, b' ').map(|(_, rest)| rest),
        };
        let text = text.ok_or(ParseError::NoMatch)?;
        // A sender without a clock writes a dash.
        let has_time = !text.starts_with(b"- ");
        let count = if has_time { self.rfc5424_time.words } else { 1 };
        let (time_text, rest) = words(text, count).ok_or(ParseError::NoMatch)?;
        let value = Value::Str(&time_text);
        let time = has_time.then(|| {
            (self.rfc5424_time.parser.parse(value))
                .or_else(|| self.whole_seconds.parse(value))
                .ok_or_else(|| TimeParser::complaint(value))
        });
        let time = time.transpose()?;
        let message = match self.uses_regexp() {
            true => self.search(rest),
            false => read_words(rest),
        };
        Ok(Message {
            time,
            time_text,
            ..message.ok_or(ParseError::NoMatch)?
        })
    }

    /// The `regexp` engine: the first place from which all fields are as the standard has them.
    fn search<'a>(&self, text: &'a [u8]) -> Option<Message<'a>> {
        let mut may_close = true;
        for space in memchr::memchr_iter(b' ', text) {
            let before = text[..space].iter().rev().take(MAX_BYTES[0]);
            let start = space - before.take_while(|byte| byte.is_ascii_graphic()).count();
            let Some((header, rest)) = valid_header(&text[start..]) else {
                continue;
            };
            let end = match rest.first() {
                Some(b'-') => Some(1).filter(|_| ends_data(&rest[1..])),
                Some(b'[') if may_close => {
                    let end = closing_bracket(rest);
                    // Then no later bracket is closed either, and looking again would be quadratic.
                    may_close = end.is_some();
                    end
                }
                _ => None,
            };
            if let Some(end) = end {
                self.note_unread(&[&text[..start]]);
                let (data, rest) = rest.split_at(end);
                return Some(message(header, data.into(), rest.strip_prefix(b" ")));
            }
        }
        None
    }
}

fn valid_header(mut text: &[u8]) -> Option<([&[u8]; 4], &[u8])> {
    let mut header: [&[u8]; 4] = Default::default();
    for (field, max) in header.iter_mut().zip(MAX_BYTES) {
        let printable = (text.iter().take(max)).take_while(|byte| byte.is_ascii_graphic());
        (*field, text) = text.split_at(printable.count());
        text = text.strip_prefix(b" ").filter(|_| !field.is_empty())?;
    }
    Some((header, text))
}

/// Whether the structured data can end before `rest`.
fn ends_data(rest: &[u8]) -> bool {
    matches!(rest, [b' ', ..] | [] | b"\n" | b"\r\n")
}

/// The length of the structured data that `text` begins with.
fn closing_bracket(text: &[u8]) -> Option<usize> {
    let mut ends = memchr::memchr_iter(b']', text).map(|at| at + 1);
    ends.find(|&end| !text[..end].ends_with(b"\\]") && ends_data(&text[end..]))
}

/// The `string` engine: any four words, and structured data without its backslashes.
fn read_words(mut text: &[u8]) -> Option<Message<'_>> {
    let mut header: [&[u8]; 4] = Default::default();
    for field in &mut header {
        (*field, text) = split_once(text, b' ')?;
    }
    let end = match text.first() {
        Some(b'-') => 1,
        _ => memchr::memmem::find(text, b"] ").map_or(text.len(), |at| at + 1),
    };
    let data = text[..end].iter().copied().filter(|&byte| byte != b'\\');
    Some(message(header, data.collect(), text.get(end + 1..)))
}

fn message<'a>(header: [&'a [u8]; 4], data: Cow<'a, [u8]>, text: Option<&'a [u8]>) -> Message<'a> {
    let [host, ident, pid, msgid] = header.map(Some);
    Message {
        host,
        ident,
        pid,
        msgid,
        extradata: Some(data),
        text: text.map(ruby::chomp),
        ..Message::default()
    }
}
