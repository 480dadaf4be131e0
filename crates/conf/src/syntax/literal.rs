//! Values: bare, quoted, and JSON.

use super::cursor::{Cursor, describe_stray, is_blank, is_typographic_quote};
use super::ruby;
use crate::report::Invalid;

/// A value as written.
pub(super) enum Literal {
    Text(String),
    /// `use_nil`
    Nil,
    /// `use_default`
    Default,
    /// Its embedded Ruby has been reported.
    Refused(Invalid),
}

impl Literal {
    fn push(&mut self, character: char) {
        if let Self::Text(text) = self {
            text.push(character);
        }
    }

    fn append(&mut self, other: Self) {
        match (&mut *self, other) {
            (Self::Text(text), Self::Text(more)) => text.push_str(&more),
            (Self::Refused(_), _) | (_, Self::Text(_)) => {}
            (_, other) => *self = other,
        }
    }
}

/// The value of a parameter.
pub(super) fn value(cursor: &mut Cursor<'_>) -> Result<Literal, Invalid> {
    let start = cursor.offset;
    let literal = match cursor.peek() {
        Some('[' | '{') => json(cursor),
        _ => string(cursor, '\n'),
    }?;
    if let Some(at) = cursor.since(start).find(char::REPLACEMENT_CHARACTER) {
        cursor.refuse_strays(start + at..cursor.offset)?;
    }
    Ok(literal)
}

/// A quoted string, or bare text up to `end`, a comment or the end of the line.
pub(super) fn string(cursor: &mut Cursor<'_>, end: char) -> Result<Literal, Invalid> {
    match cursor.peek() {
        Some('"') => double_quoted(cursor),
        Some('\'') => single_quoted(cursor).map(Literal::Text),
        _ => bare(cursor, end).map(Literal::Text),
    }
}

fn bare(cursor: &mut Cursor<'_>, end: char) -> Result<String, Invalid> {
    let start = cursor.offset;
    let line = cursor.take_while(|c| c != '\n' && c != end);
    let mut hashes = line.match_indices('#').map(|(at, _)| at);
    let comment = hashes.find(|&at| line[..at].ends_with(is_blank));
    let text = line[..comment.unwrap_or(line.len())].trim_end_matches(is_blank);
    cursor.offset = start + text.len();
    judge_strays(cursor, start, text)?;
    if text.contains("#{") {
        cursor.warn(start, "`#{...}` is evaluated only inside double quotes");
    }
    Ok(text.into())
}

/// Warns of a stray character inside a bare value, where it may be meant, and refuses one at its
/// edge, where it stands in place of a quote or a space.
fn judge_strays(cursor: &Cursor<'_>, start: usize, text: &str) -> Result<(), Invalid> {
    // A control character by itself is a delimiter, such as Hive's U+0001.
    if text.len() == 1 && text.starts_with(|c: char| c.is_control() && !c.is_whitespace()) {
        return Ok(());
    }
    for (at, character) in text.char_indices() {
        let Some(message) = describe_stray(character) else {
            continue;
        };
        let after = &text[at + character.len_utf8()..];
        let is_quote = is_typographic_quote(character);
        if at == 0 || !is_quote && (after.is_empty() || after.starts_with('#')) {
            cursor.refuse_strays(start + at..cursor.offset)?;
        } else {
            cursor.warn(
                start,
                format!("{message}, or quote the value if it is meant"),
            );
        }
    }
    Ok(())
}

fn single_quoted(cursor: &mut Cursor<'_>) -> Result<String, Invalid> {
    let start = cursor.offset;
    cursor.advance();
    let mut text = String::new();
    loop {
        match cursor.advance() {
            Some('\'') => return Ok(text),
            Some('\\') if cursor.eat("'") => text.push('\''),
            Some('\\') if cursor.eat("\\") => text.push('\\'),
            None | Some('\n') => {
                return Err(cursor.error(start, "this ' is not closed on its line"));
            }
            Some(character) => text.push(character),
        }
    }
}

fn double_quoted(cursor: &mut Cursor<'_>) -> Result<Literal, Invalid> {
    let start = cursor.offset;
    cursor.advance();
    let mut literal = Literal::Text(String::new());
    loop {
        match cursor.advance() {
            Some('"') => return Ok(literal),
            Some('\\') if cursor.eat("\n") => {}
            Some('\\') => literal.push(escape(cursor)?),
            Some('#') if cursor.eat("{") => literal.append(ruby::embedded(cursor)?),
            Some(character) => literal.push(character),
            None => return Err(cursor.error(start, "this \" is never closed")),
        }
    }
}

fn escape(cursor: &mut Cursor<'_>) -> Result<char, Invalid> {
    let start = cursor.offset - 1;
    match cursor.advance() {
        Some('r') => Ok('\r'),
        Some('n') => Ok('\n'),
        Some('t') => Ok('\t'),
        Some('f') => Ok('\u{C}'),
        Some('b') => Ok('\u{8}'),
        Some('0') => {
            if cursor.peek().is_some_and(|next| next.is_ascii_digit()) {
                let message = "this is a NUL followed by digits, as in Fluentd, and not an octal \
                               escape; for Hive's separator write \"\\u0001\"";
                cursor.warn(start, message);
            }
            Ok('\0')
        }
        Some('u') if let Some(character) = code_point(cursor, 4) => Ok(character),
        Some('x') if let Some(ascii) = code_point(cursor, 2).filter(char::is_ascii) => Ok(ascii),
        Some(symbol) if !symbol.is_ascii_alphanumeric() => Ok(symbol),
        _ => Err(cursor.error(
            start,
            "this is no escape; double the backslash, or use single quotes",
        )),
    }
}

/// Reads a character given by so many hex digits.
fn code_point(cursor: &mut Cursor<'_>, digits: usize) -> Option<char> {
    let is_hex = |text: &&str| text.bytes().all(|digit| digit.is_ascii_hexdigit());
    let hex = cursor.rest().get(..digits).filter(is_hex)?;
    cursor.offset += digits;
    char::from_u32(u32::from_str_radix(hex, 16).ok()?)
}

/// An array or object over any number of lines, with comments, in its compact form.
fn json(cursor: &mut Cursor<'_>) -> Result<Literal, Invalid> {
    const ADVICE: &str = "a value that begins with [ or { must be JSON, or else stand in quotes";
    let start = cursor.offset;
    let mut literal = Literal::Text(String::new());
    let (mut depth, mut in_string) = (0_usize, false);
    loop {
        let at = cursor.offset;
        let Some(character) = cursor.advance() else {
            return Err(cursor.error(start, format!("this bracket is never closed; {ADVICE}")));
        };
        match character {
            '#' if in_string && cursor.eat("{") => literal.append(ruby::embedded(cursor)?),
            '#' if !in_string => cursor.skip_line(),
            '/' if !in_string && cursor.eat("/") => cursor.skip_line(),
            _ => literal.push(character),
        }
        match character {
            '"' => in_string = !in_string,
            '\\' if in_string => literal.push(cursor.advance().unwrap_or(' ')),
            _ if in_string => {}
            '[' | '{' => depth += 1,
            ']' | '}' if depth == 1 => break,
            ']' | '}' => depth -= 1,
            _ => cursor.refuse_strays(at..at + character.len_utf8())?,
        }
    }
    let Literal::Text(text) = literal else {
        return Ok(literal);
    };
    match serde_json::from_str::<serde_json::Value>(&text) {
        Ok(value) => Ok(Literal::Text(value.to_string())),
        Err(error) => Err(cursor.error(start, format!("{ADVICE}: {error} of the value"))),
    }
}
