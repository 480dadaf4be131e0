//! `TIME HOST IDENT[PID]: MESSAGE`.

use std::borrow::Cow;

use logchute_event::Value;

use super::{Message, Syslog, leading_digits, split_once, without_leading_spaces, words};
use crate::parse::time::{Quoted, TimeParser};
use crate::parse::{ParseError, ruby};

/// The length of `Mmm dd hh:mm:ss`.
const TIME_BYTES: usize = 15;

impl Syslog {
    /// Reads what follows the priority.
    pub(super) fn rfc3164<'a>(&self, text: &'a [u8]) -> Result<Message<'a>, ParseError> {
        let (mut message, rest) = self
            .usual_time(text)
            .or_else(|error| self.iso_time(text).ok_or(error))?;
        let (host, rest) = split_once(rest, b' ').ok_or(ParseError::NoMatch)?;
        // An IPv6 address may end in two colons.
        if host.ends_with(b":") && !host.ends_with(b"::") {
            let text = format_args!(
                "a syslog message has no host, so {} is taken for it and the other fields shift, \
                 as in Fluentd; have the sender add its name",
                Quoted(Value::Str(host))
            );
            self.missing_host.raise(1, text);
        }
        message.host = Some(host);
        match self.uses_regexp() {
            true => self.read_to_colon(rest, &mut message),
            false => self.read_first_word(rest, &mut message),
        }
        message.text = message.text.map(ruby::chomp);
        Ok(message)
    }

    fn usual_time<'a>(&self, text: &'a [u8]) -> Result<(Message<'a>, &'a [u8]), ParseError> {
        let found = match self.has_fixed_width_time && !self.uses_regexp() {
            true => fixed_width_time(text),
            false => words(text, self.rfc3164_time.words),
        };
        let (time_text, rest) = found.ok_or(ParseError::NoMatch)?;
        let value = Value::Str(&time_text);
        let time = self.rfc3164_time.parser.parse(value);
        let message = Message {
            time: Some(time.ok_or_else(|| TimeParser::complaint(value))?),
            time_text,
            ..Message::default()
        };
        Ok((message, rest))
    }

    /// rsyslog's own formats for forwarding and for files have the time of RFC 3339.
    fn iso_time<'a>(&self, text: &'a [u8]) -> Option<(Message<'a>, &'a [u8])> {
        let (word, rest) = split_once(text, b' ')?;
        let [_, _, _, _, b'-', _, _, b'-', _, _, b'T', ..] = word else {
            return None;
        };
        let message = Message {
            time: Some(self.iso8601.parse(Value::Str(word))?),
            time_text: word.into(),
            ..Message::default()
        };
        Some((message, rest))
    }

    /// The `regexp` engine: the message is one line, after the first colon wherever that is.
    fn read_to_colon<'a>(&self, text: &'a [u8], message: &mut Message<'a>) {
        let end = memchr::memchr3(b' ', b':', b'[', text).unwrap_or(text.len());
        let (ident, mut rest) = text.split_at(end);
        if let Some(inner) = rest.strip_prefix(b"[")
            && let (pid @ [_, ..], [b']', after @ ..]) = inner.split_at(leading_digits(inner))
        {
            (message.pid, rest) = (Some(pid), after);
        }
        let (skipped, rest) = split_once(rest, b':').unwrap_or((b"", rest));
        let rest = without_leading_spaces(rest);
        let (line, further_lines) = split_once(rest, b'\n').unwrap_or((rest, b""));
        self.note_unread(&[skipped, further_lines]);
        (message.ident, message.text) = (Some(ident), Some(line));
    }

    /// The `string` engine: the message is all after the first word.
    fn read_first_word<'a>(&self, text: &'a [u8], message: &mut Message<'a>) {
        message.text = Some(text);
        let Some((word, rest)) = split_once(text, b' ') else {
            return;
        };
        let colonless = self.settings.support_colonless_ident.then_some(word);
        let Some(word) = word.strip_suffix(b":").or(colonless) else {
            return;
        };
        let with_pid = word.strip_suffix(b"]").and_then(|it| split_once(it, b'['));
        let (ident, pid) = with_pid.unzip();
        (message.ident, message.pid, message.text) = (ident.or(Some(word)), pid, Some(rest));
    }
}

/// `Mmm dd hh:mm:ss`, with or without a fraction, and what follows the space after it.
fn fixed_width_time(text: &[u8]) -> Option<(Cow<'_, [u8]>, &[u8])> {
    let (fraction, rest) = split_once(text.get(TIME_BYTES..)?, b' ')?;
    let time = &text[..TIME_BYTES + fraction.len()];
    matches!(fraction, [] | [b'.', ..]).then_some((time.into(), rest))
}
