//! JSON to MessagePack.
//!
//! Like Fluentd's parsers, this takes comments, `NaN`, `Infinity`, and strings that hold control
//! characters, needless escapes or invalid UTF-8. Keys keep their order, repeated ones too.

use crate::{Value, pack};

/// The room left for a container's header until its length is known.
const WIDE_HEADER_BYTES: usize = 5;

/// A longer container keeps its wide header, or deep nesting would move the same bytes many times.
const COMPACT_BELOW_BYTES: usize = 4096;

/// Why text is not acceptable JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum JsonError {
    /// The text ends inside a value.
    #[error("the JSON is cut short")]
    Truncated,
    /// Something else stands where JSON needs the thing named.
    #[error("invalid JSON: expected {expected} at byte {offset}")]
    Unexpected {
        /// What could have stood there.
        expected: &'static str,
        /// Where, counted from zero.
        offset: usize,
    },
    /// Containers are nested deeper than the limit given here.
    #[error("the JSON is nested more than {0} levels deep")]
    TooDeep(usize),
}

/// Appends the one JSON value in `text` as MessagePack. An error leaves `out` as it was.
pub fn to_msgpack(text: &[u8], max_depth: usize, out: &mut Vec<u8>) -> Result<(), JsonError> {
    let start = out.len();
    let offset = prefix_to_msgpack(text, max_depth, out)?;
    if offset == text.len() {
        return Ok(());
    }
    out.truncate(start);
    let expected = "the end";
    Err(JsonError::Unexpected { expected, offset })
}

/// Appends the first JSON value in `text` as MessagePack, and returns where the next one starts.
/// An error leaves `out` as it was.
pub fn prefix_to_msgpack(
    text: &[u8],
    max_depth: usize,
    out: &mut Vec<u8>,
) -> Result<usize, JsonError> {
    let start = out.len();
    let mut reader = Reader {
        text,
        at: 0,
        out,
        unescaped: Vec::new(),
    };
    let result = reader.document(max_depth).map(|()| reader.at);
    result.inspect_err(|_| out.truncate(start))
}

struct Reader<'a> {
    text: &'a [u8],
    at: usize,
    out: &'a mut Vec<u8>,
    unescaped: Vec<u8>,
}

/// A container that is being read.
struct Open {
    header_at: usize,
    len: usize,
    closer: u8,
}

impl<'a> Reader<'a> {
    fn document(&mut self, max_depth: usize) -> Result<(), JsonError> {
        let mut outer = Vec::new();
        let mut current: Option<Open> = None;
        loop {
            if let Some(opened) = self.open() {
                outer.extend(current.replace(opened));
                if outer.len() >= max_depth {
                    return Err(JsonError::TooDeep(max_depth));
                }
            } else {
                self.scalar()?;
            }
            loop {
                let Some(open) = &mut current else {
                    self.skip_space();
                    return Ok(());
                };
                if self.next_member(open)? {
                    break;
                }
                self.close(open);
                current = outer.pop();
            }
        }
    }

    fn open(&mut self) -> Option<Open> {
        let closer = match self.skip_space()? {
            b'[' => b']',
            b'{' => b'}',
            _ => return None,
        };
        self.at += 1;
        let header_at = self.out.len();
        self.out.extend_from_slice(&[0; WIDE_HEADER_BYTES]);
        Some(Open {
            header_at,
            len: 0,
            closer,
        })
    }

    /// Moves to the container's next value, or past its end if it has no more.
    fn next_member(&mut self, open: &mut Open) -> Result<bool, JsonError> {
        if self.skip_space() == Some(open.closer) {
            self.at += 1;
            return Ok(false);
        }
        if open.len > 0 {
            self.expect(b',', "a comma or a closing bracket")?;
        }
        if open.closer == b'}' {
            self.string()?;
            self.expect(b':', "a colon")?;
        }
        open.len += 1;
        Ok(true)
    }

    fn close(&mut self, open: &Open) {
        let (fixed, wide) = match open.closer {
            b'}' => (0x80, 0xdf),
            _ => (0x90, 0xdd),
        };
        let (header, body) = (open.header_at, open.header_at + WIDE_HEADER_BYTES);
        if open.len < 16 && self.out.len() - body < COMPACT_BELOW_BYTES {
            self.out[header] = fixed | open.len as u8;
            self.out.drain(header + 1..body);
        } else {
            self.out[header] = wide;
            self.out[header + 1..body].copy_from_slice(&(open.len as u32).to_be_bytes());
        }
    }

    fn scalar(&mut self) -> Result<(), JsonError> {
        let rest = self.rest();
        if rest.starts_with(b"\"") {
            return self.string();
        }
        let in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        let word = &rest[..rest.iter().take_while(in_word).count()];
        let value = match word {
            b"null" => Value::Nil,
            b"true" => Value::Bool(true),
            b"false" => Value::Bool(false),
            b"NaN" => Value::Float(f64::NAN),
            b"Infinity" => Value::Float(f64::INFINITY),
            b"-Infinity" => Value::Float(f64::NEG_INFINITY),
            _ => number(word).ok_or_else(|| self.unexpected("a value"))?,
        };
        self.at += word.len();
        pack::value(self.out, value);
        Ok(())
    }

    fn string(&mut self) -> Result<(), JsonError> {
        self.expect(b'"', "a string")?;
        self.unescaped.clear();
        loop {
            let rest = self.rest();
            let stop = memchr::memchr2(b'"', b'\\', rest).ok_or(JsonError::Truncated)?;
            self.at += stop + 1;
            if rest[stop] == b'"' && self.unescaped.is_empty() {
                pack::str(self.out, &rest[..stop]);
                return Ok(());
            }
            self.unescaped.extend_from_slice(&rest[..stop]);
            if rest[stop] == b'"' {
                pack::str(self.out, &self.unescaped);
                return Ok(());
            }
            let character = self.escape()?;
            let mut bytes = [0; 4];
            self.unescaped
                .extend(character.encode_utf8(&mut bytes).bytes());
        }
    }

    /// Reads what follows a backslash.
    fn escape(&mut self) -> Result<char, JsonError> {
        let character = match self.rest().first() {
            Some(b'u') => return self.unicode_escape(),
            Some(b'b') => '\x08',
            Some(b'f') => '\x0c',
            Some(b'n') => '\n',
            Some(b'r') => '\r',
            Some(b't') => '\t',
            Some(&byte) if byte.is_ascii() => byte.into(),
            _ => return Err(self.unexpected("an escape")),
        };
        self.at += 1;
        Ok(character)
    }

    fn unicode_escape(&mut self) -> Result<char, JsonError> {
        let first = code_unit(self.rest()).ok_or_else(|| self.unexpected("four hex digits"))?;
        self.at += 5;
        let second = self.rest().strip_prefix(b"\\").and_then(code_unit);
        let decoded = char::decode_utf16([first].into_iter().chain(second)).next();
        let character = decoded.and_then(Result::ok);
        let character = character.unwrap_or(char::REPLACEMENT_CHARACTER);
        self.at += 6 * (character.len_utf16() - 1);
        Ok(character)
    }

    fn expect(&mut self, byte: u8, name: &'static str) -> Result<(), JsonError> {
        if self.skip_space() != Some(byte) {
            return Err(self.unexpected(name));
        }
        self.at += 1;
        Ok(())
    }

    /// Steps over white space and comments, and returns the byte after them.
    fn skip_space(&mut self) -> Option<u8> {
        loop {
            self.at += match self.rest() {
                [b' ' | b'\t' | b'\r' | b'\n', ..] => 1,
                [b'/', b'*', rest @ ..] => memchr::memmem::find(rest, b"*/")? + 4,
                [b'/', b'/', rest @ ..] => memchr::memchr(b'\n', rest).unwrap_or(rest.len()) + 2,
                rest => return rest.first().copied(),
            };
        }
    }

    fn rest(&self) -> &'a [u8] {
        &self.text[self.at..]
    }

    fn unexpected(&self, expected: &'static str) -> JsonError {
        let offset = self.at;
        match self.rest() {
            [] => JsonError::Truncated,
            _ => JsonError::Unexpected { expected, offset },
        }
    }
}

/// Reads `u` and four hex digits.
fn code_unit(text: &[u8]) -> Option<u16> {
    let mut digits = text.strip_prefix(b"u")?.get(..4)?.iter();
    digits.try_fold(0, |unit, &digit| {
        Some(unit << 4 | char::from(digit).to_digit(16)? as u16)
    })
}

/// An integer beyond 64 bits becomes a string, which unlike a float keeps its digits.
fn number(word: &[u8]) -> Option<Value<'_>> {
    let digits = word.strip_prefix(b"-").unwrap_or(word);
    if !matches!(
        digits,
        [b'0'] | [b'0', b'.' | b'e' | b'E', ..] | [b'1'..=b'9', ..]
    ) {
        return None;
    }
    let text = str::from_utf8(word).ok()?;
    if !digits.iter().all(u8::is_ascii_digit) {
        let number = text.parse().ok().filter(|_| !text.ends_with('.'));
        return number.map(Value::Float);
    }
    let integer = text.parse().map(Value::Uint);
    let integer = integer.or_else(|_| text.parse().map(Value::Int));
    Some(integer.unwrap_or(Value::Str(word)))
}
