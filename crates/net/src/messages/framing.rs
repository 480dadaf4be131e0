//! Finds the messages in a stream. It holds no bytes, and its work does not depend on how the
//! stream is cut into reads.

use logchute_event::{DEFAULT_MAX_DEPTH, ScanError, Scanner};
use memchr::memmem;

/// The most digits in an octet count.
const MAX_DIGITS: usize = 10;

/// How messages follow one another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Framing {
    /// Each ends in this delimiter, which is not empty.
    Delimited(Vec<u8>),
    /// Each follows its length and a space. As RFC 6587 allows, one that begins with `<` is a line.
    OctetCount,
    /// Each is one MessagePack value, which this delimiter may follow.
    MessagePack(Vec<u8>),
}

/// What comes next in a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    /// A whole message.
    Message(&'a [u8]),
    /// The start of a message that is over the limit. The rest of it is skipped.
    TooLong(&'a [u8]),
    /// The start of what stands where an octet count should. It is skipped up to the next count.
    Uncounted(&'a [u8]),
    /// What there is of a message in which the stream ended.
    Unfinished(&'a [u8]),
    /// A fault after which no message can be found. All that follows is skipped.
    Broken(ScanError),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Skipping {
    Nothing,
    ToEndOfMessage,
    Bytes(u64),
    ToNextCount,
    Everything,
}

/// The state of one stream.
#[derive(Debug)]
pub struct Splitter {
    framing: Framing,
    limit_bytes: usize,
    skipping: Skipping,
    /// How many bytes of the unfinished message are known to begin no delimiter.
    searched: usize,
    scanner: Scanner,
}

/// The outcome of one step: a piece, progress without one, or the need for more bytes.
type Step<'a> = Result<Option<Piece<'a>>, NeedsMore>;

struct NeedsMore;

impl Splitter {
    /// A splitter for messages of at most `limit_bytes`, without their delimiter or count.
    pub fn new(framing: Framing, limit_bytes: usize) -> Self {
        Self {
            framing,
            limit_bytes,
            skipping: Skipping::Nothing,
            searched: 0,
            scanner: Scanner::new(DEFAULT_MAX_DEPTH, usize::MAX),
        }
    }

    /// Takes on the settings of a new conf, unless it is in the middle of skipping something.
    pub(super) fn adopt(&mut self, framing: &Framing, limit_bytes: usize) {
        let differs = self.framing != *framing || self.limit_bytes != limit_bytes;
        if differs && self.skipping == Skipping::Nothing {
            *self = Self::new(framing.clone(), limit_bytes);
        }
    }

    /// Takes the next piece off `rest`. What is left must be given again, with any further bytes.
    pub fn next<'a>(&mut self, rest: &mut &'a [u8]) -> Option<Piece<'a>> {
        while !rest.is_empty() {
            let step = match (self.skipping, &self.framing) {
                (Skipping::Everything, _) => self.skip(rest.len() as u64, rest),
                (Skipping::Bytes(count), _) => self.skip(count, rest),
                (Skipping::ToNextCount, _) => self.find_count(rest),
                (Skipping::Nothing, Framing::OctetCount) => self.counted(rest),
                (_, Framing::Delimited(_) | Framing::OctetCount) => self.delimited(rest),
                (_, Framing::MessagePack(_)) => self.packed(rest),
            };
            if let Some(piece) = step.ok()? {
                return Some(piece);
            }
        }
        None
    }

    /// The last piece of a stream that has ended, given what [`Splitter::next`] has left.
    pub fn finish<'a>(&self, rest: &'a [u8]) -> Option<Piece<'a>> {
        let message = match (&self.framing, count(rest)) {
            (Framing::OctetCount, Ok(Some((_, header)))) => &rest[header..],
            _ => rest,
        };
        if self.skipping != Skipping::Nothing || rest.trim_ascii().is_empty() {
            None
        } else if message.len() > self.limit_bytes {
            Some(Piece::TooLong(message))
        } else {
            Some(Piece::Unfinished(message))
        }
    }

    fn skip<'a>(&mut self, count: u64, rest: &mut &'a [u8]) -> Step<'a> {
        let len = count.min(rest.len() as u64);
        *rest = &rest[len as usize..];
        self.skipping = match (self.skipping, count - len) {
            (Skipping::Everything, _) => Skipping::Everything,
            (_, 0) => Skipping::Nothing,
            (_, left) => Skipping::Bytes(left),
        };
        Ok(None)
    }

    fn delimited<'a>(&mut self, rest: &mut &'a [u8]) -> Step<'a> {
        let delimiter = match &self.framing {
            Framing::Delimited(delimiter) => &delimiter[..],
            _ => b"\n",
        };
        let (bytes, from) = (*rest, std::mem::take(&mut self.searched));
        let found = match delimiter {
            [byte] => memchr::memchr(*byte, &bytes[from..]),
            _ => memmem::find(&bytes[from..], delimiter),
        };
        if let Some(end) = found.map(|at| from + at) {
            *rest = &bytes[end + delimiter.len()..];
            return Ok(self.end_message(&bytes[..end]));
        }
        let searched = (bytes.len() + 1).saturating_sub(delimiter.len());
        if self.skipping == Skipping::Nothing && searched <= self.limit_bytes {
            self.searched = searched;
            return Err(NeedsMore);
        }
        *rest = &bytes[searched..];
        self.skip_message(bytes)
    }

    fn counted<'a>(&mut self, rest: &mut &'a [u8]) -> Step<'a> {
        let bytes = *rest;
        match bytes[0] {
            b'<' => return self.delimited(rest),
            // Some senders put these after a message without counting them.
            b'\n' | b'\r' | b' ' | b'\t' | 0 => return self.skip(1, rest),
            _ => {}
        }
        let Some((len, header)) = count(bytes)? else {
            self.skipping = Skipping::ToNextCount;
            return Ok(Some(Piece::Uncounted(bytes)));
        };
        let after_header = &bytes[header..];
        if len > self.limit_bytes as u64 {
            (*rest, self.skipping) = (after_header, Skipping::Bytes(len));
            return Ok(Some(Piece::TooLong(after_header)));
        }
        let (message, after) = (after_header.split_at_checked(len as usize)).ok_or(NeedsMore)?;
        *rest = after;
        Ok(Some(Piece::Message(message)))
    }

    /// Skips to the next line, or to digits that a space and a `<` follow.
    fn find_count<'a>(&mut self, rest: &mut &'a [u8]) -> Step<'a> {
        let bytes = *rest;
        let start = memchr::memchr2_iter(b'\n', b'<', bytes).find_map(|at| {
            if bytes[at] == b'\n' {
                return Some(at + 1);
            }
            let before = bytes[..at].strip_suffix(b" ")?;
            let last = before.iter().rev().take(MAX_DIGITS);
            let digits = last.take_while(|byte| byte.is_ascii_digit()).count();
            (digits > 0).then_some(before.len() - digits)
        });
        let Some(start) = start else {
            *rest = &bytes[bytes.len().saturating_sub(MAX_DIGITS + 1)..];
            return Err(NeedsMore);
        };
        (*rest, self.skipping) = (&bytes[start..], Skipping::Nothing);
        Ok(None)
    }

    fn packed<'a>(&mut self, rest: &mut &'a [u8]) -> Step<'a> {
        let (bytes, scanned) = (*rest, self.scanner.scanned());
        if let (0, Framing::MessagePack(delimiter)) = (scanned, &self.framing) {
            if let Some(after) = bytes.strip_prefix(&delimiter[..]) {
                *rest = after;
                return Ok(None);
            } else if delimiter.starts_with(bytes) {
                return Err(NeedsMore);
            }
        }
        // Of a value that is skipped, the scanned bytes are gone.
        let (kept, gone) = match self.skipping {
            Skipping::Nothing => (scanned, 0),
            _ => (0, scanned),
        };
        match self.scanner.feed(&bytes[kept..]) {
            Ok(Some(len)) => {
                let (message, after) = bytes.split_at(len - gone);
                *rest = after;
                Ok(self.end_message(message))
            }
            Ok(None) if gone == 0 && bytes.len() <= self.limit_bytes => Err(NeedsMore),
            Ok(None) => {
                *rest = &[];
                self.skip_message(bytes)
            }
            Err(error) => {
                self.skipping = Skipping::Everything;
                Ok(Some(Piece::Broken(error)))
            }
        }
    }

    fn end_message<'a>(&mut self, message: &'a [u8]) -> Option<Piece<'a>> {
        match std::mem::replace(&mut self.skipping, Skipping::Nothing) {
            Skipping::Nothing if message.len() > self.limit_bytes => Some(Piece::TooLong(message)),
            Skipping::Nothing => Some(Piece::Message(message)),
            _ => None,
        }
    }

    /// Reports a message that is too long before its end has come, once.
    fn skip_message<'a>(&mut self, start: &'a [u8]) -> Step<'a> {
        match std::mem::replace(&mut self.skipping, Skipping::ToEndOfMessage) {
            Skipping::Nothing => Ok(Some(Piece::TooLong(start))),
            _ => Err(NeedsMore),
        }
    }
}

/// The count that `bytes` begins with, and its length with the space.
fn count(bytes: &[u8]) -> Result<Option<(u64, usize)>, NeedsMore> {
    let digits = (bytes.iter().take(MAX_DIGITS)).take_while(|byte| byte.is_ascii_digit());
    let add = |(sum, len), digit: &u8| (sum * 10 + u64::from(digit - b'0'), len + 1);
    let (number, len) = digits.fold((0, 0), add);
    let is_count = *bytes.get(len).ok_or(NeedsMore)? == b' ' && len > 0;
    Ok(is_count.then_some((number, len + 1)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const LIMIT: usize = 12;

    /// The pieces of a stream that arrives `step` bytes at a time.
    fn pieces(framing: &Framing, stream: &[u8], step: usize) -> Vec<String> {
        let show = |piece| match piece {
            Piece::Message(bytes) => bytes.escape_ascii().to_string(),
            Piece::Unfinished(bytes) => format!("{}...", bytes.escape_ascii()),
            Piece::TooLong(_) => "LONG".into(),
            Piece::Uncounted(_) => "UNCOUNTED".into(),
            Piece::Broken(_) => "BROKEN".into(),
        };
        let mut splitter = Splitter::new(framing.clone(), LIMIT);
        let (mut start, mut found) = (0, Vec::new());
        for end in (0..stream.len()).step_by(step) {
            let end = stream.len().min(end + step);
            let mut rest = &stream[start..end];
            found.extend(std::iter::from_fn(|| splitter.next(&mut rest)).map(show));
            assert!(rest.len() <= LIMIT + MAX_DIGITS + 1, "too much is held");
            start = end - rest.len();
        }
        found.extend(splitter.finish(&stream[start..]).map(show));
        found
    }

    #[track_caller]
    fn check(framing: Framing, stream: &[u8], expected: &[&str]) {
        for step in 1..=stream.len() {
            assert_eq!(pieces(&framing, stream, step), expected, "by {step}");
        }
    }

    #[test]
    fn a_long_message_costs_only_itself_and_the_last_needs_no_delimiter() {
        check(
            Framing::Delimited(b"||".into()),
            b"a|b||||123456789012||1234567890123||x|123456789012345678||c\r||end|",
            &["a|b", "", "123456789012", "LONG", "LONG", "c\\r", "end|..."],
        );
    }

    #[test]
    fn counted_messages_hold_any_bytes_and_a_wrong_count_costs_only_its_message() {
        check(
            Framing::OctetCount,
            b"5 <1>a\n\n13 <1>4567890123<2>line\n4 <3>cut short4 <4>d99999999999 x\n9 <5>",
            &[
                "<1>a\\n",
                "LONG",
                "<2>line",
                "<3>c",
                "UNCOUNTED",
                "<4>d",
                "UNCOUNTED",
                "<5>...",
            ],
        );
    }

    #[test]
    fn messagepack_is_not_split_at_a_line_feed() {
        check(
            Framing::MessagePack(b"\n".into()),
            b"\x81\xa1n\n\n\x80\xad1234567\n90123\x81\xa1\n\x01\x91\xc1\x80",
            &[
                "\\x81\\xa1n\\n",
                "\\x80",
                "LONG",
                "\\x81\\xa1\\n\\x01",
                "BROKEN",
            ],
        );
    }

    proptest! {
        #[test]
        fn any_stream_gives_the_same_messages_however_it_is_cut(
            stream in prop::collection::vec(
                prop_oneof![4 => prop::sample::select(&b"0129 <\n|a\x81\x92\xa3"[..]), 1 => any::<u8>()],
                1..120,
            ),
            step in 1..20_usize,
        ) {
            for framing in [
                Framing::Delimited(b"\n".into()),
                Framing::Delimited(b"|a|".into()),
                Framing::OctetCount,
                Framing::MessagePack(b"||".into()),
            ] {
                // A value may be seen to be too long before it is seen to be broken.
                let of = |step| pieces(&framing, &stream, step).join(",");
                let (cut, whole) = (of(step), of(stream.len()));
                prop_assert!(cut == whole || cut.replace("LONG,BROKEN", "BROKEN") == whole, "{cut} {whole}");
            }
        }
    }
}
