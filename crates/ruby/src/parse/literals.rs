//! Numbers, strings, symbols and patterns.

use logchute_regexp::{Flags, Regexp};

use super::{Parsed, Parser, is_name};
use crate::methods::numerals;
use crate::node::{Node, Op};

/// What a backslash and a `#{` mean between the quotes.
#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    Single,
    Double,
    Pattern,
}

impl Parser<'_> {
    pub(super) fn number(&mut self) -> Parsed {
        let start = self.at;
        let is_hex = self.take_while(is_name).starts_with("0x");
        for leaders in [&['.'][..], &['-', '+']] {
            let may_follow =
                leaders == ['.'] || !is_hex && self.code[..self.at].ends_with(['e', 'E']);
            let after = self.rest().strip_prefix(leaders);
            if may_follow && after.is_some_and(|it| it.starts_with(|c: char| c.is_ascii_digit())) {
                self.advance();
                self.take_while(is_name);
            }
        }
        let text = &self.code.as_bytes()[start..self.at];
        let integer = numerals::whole_integer(text, None)
            .ok()
            .and_then(|it| it.as_big());
        let is_float = text.iter().any(|it| b".eE".contains(it));
        let float = || {
            numerals::whole_float(text)
                .ok()
                .filter(|_| is_float)
                .map(Op::Float)
        };
        let op = integer.map(Op::Int).or_else(float);
        op.map(Node::from)
            .ok_or_else(|| self.refuse_from(start, "this is no Integer or Float"))
    }

    /// All of the code, as the inside of a string in double quotes.
    pub(crate) fn template(&mut self) -> Parsed {
        self.string(Quoting::Double, None)
    }

    pub(super) fn quoted(&mut self) -> Parsed {
        let start = self.at;
        let (kind, opener) = match self.rest().as_bytes() {
            [b'"', ..] => (b'Q', 0),
            [b'\'', ..] => (b'q', 0),
            [b'/', ..] => (b'r', 0),
            [b'%', kind @ (b'Q' | b'q' | b'r' | b'w'), mark, ..] if mark.is_ascii_punctuation() => {
                (*kind, 2)
            }
            [b'%', b'(' | b'[' | b'{', ..] => (b'Q', 1),
            [b':', b'"' | b'\'', ..] => {
                self.advance();
                return self
                    .quoted()
                    .and_then(|name| self.node(Op::Call("to_sym"), vec![name]));
            }
            [b':', b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => {
                self.advance();
                return Ok(Op::Symbol(self.word().into()).into());
            }
            _ => return Err(self.unexpected("a value")),
        };
        self.at += opener;
        let opener = self.advance();
        match kind {
            b'Q' => self.string(Quoting::Double, opener),
            b'q' => self.string(Quoting::Single, opener),
            b'r' => self
                .string(Quoting::Pattern, opener)
                .and_then(|source| self.pattern(source, start)),
            _ => {
                let Op::Str(text) = self.string(Quoting::Single, opener)?.op else {
                    return Err(self.unexpected("words"));
                };
                let words = text
                    .split(u8::is_ascii_whitespace)
                    .filter(|it| !it.is_empty());
                self.node(
                    Op::Array,
                    words.map(|it| Op::Str(it.into()).into()).collect(),
                )
            }
        }
    }

    fn pattern(&mut self, source: Node, start: usize) -> Parsed {
        let options = self.take_while(|it| it.is_ascii_alphabetic());
        if options.contains(|it| !"imxou".contains(it)) {
            return Err(self.refuse_from(
                self.at - options.len(),
                "a pattern takes the options i, m and x",
            ));
        }
        let flags = Flags {
            ignore_case: options.contains('i'),
            dot_all: options.contains('m'),
            extended: options.contains('x'),
        };
        let Op::Str(text) = &source.op else {
            return self.node(Op::NewRegexp(flags), vec![source]);
        };
        let regexp = Regexp::new(&String::from_utf8_lossy(text), flags);
        Ok(Op::Regexp(regexp.map_err(|cause| self.refuse_from(start, cause))?).into())
    }

    /// Reads on from an opening quote or bracket to its mate. Without one it reads to the end.
    fn string(&mut self, quoting: Quoting, opener: Option<char>) -> Parsed {
        let start = self.at;
        let closer = opener.map(|it| "([{<".find(it).map_or(it, |at| char::from(b")]}>"[at])));
        let (mut pieces, mut text, mut open) = (Vec::new(), Vec::new(), 0_usize);
        let push = |text: &mut Vec<u8>, it: char| text.extend(it.encode_utf8(&mut [0; 4]).bytes());
        loop {
            let character = match self.advance() {
                next if next == closer && open == 0 => break,
                Some(character) => character,
                None => return Err(self.refuse(start - 1..start, "this is never closed\nin a value without quotes, a # after a space begins a comment")),
            };
            let is_mark = |it| Some(it) == opener || Some(it) == closer;
            match (character, self.peek(), quoting) {
                ('\\', Some(_), Quoting::Double) => self.escape(&mut text)?,
                ('\\', Some(next), _) => {
                    let is_dropped = match quoting {
                        Quoting::Single => next == '\\' || is_mark(next),
                        _ => next == '/' && is_mark(next),
                    };
                    text.extend((!is_dropped).then_some(b'\\'));
                    self.advance();
                    push(&mut text, next);
                }
                ('#', Some('{'), Quoting::Double | Quoting::Pattern) => {
                    self.advance();
                    pieces.extend(
                        (!text.is_empty()).then(|| Op::Str(std::mem::take(&mut text)).into()),
                    );
                    pieces.push(self.nested(|this| this.closed_by("}"))?);
                }
                ('#', Some('$' | '@'), Quoting::Double)
                    if opener.is_some() && self.rest()[1..].starts_with(is_name) =>
                {
                    return Err(self.refuse(
                        self.at - 1..self.at + 1,
                        "write a variable in a string as #{$1}, or the sign itself as \\#",
                    ));
                }
                _ => {
                    if is_mark(character) {
                        open = if Some(character) == closer {
                            open - 1
                        } else {
                            open + 1
                        };
                    }
                    push(&mut text, character);
                }
            }
        }
        if pieces.is_empty() {
            return Ok(Op::Str(text).into());
        }
        pieces.extend((!text.is_empty()).then(|| Op::Str(text).into()));
        self.node(Op::Interpolate, pieces)
    }

    /// Reads what follows a backslash in double quotes.
    fn escape(&mut self, out: &mut Vec<u8>) -> Parsed<()> {
        let start = self.at - 1;
        let invalid =
            |this: &Self| this.refuse_from(start, "this is no escape; write \\\\ for a backslash");
        if let Some(byte) = self.digits(8, 1..=3) {
            out.push(byte as u8);
            return Ok(());
        }
        let character = match self.advance().ok_or_else(|| invalid(self))? {
            '\n' => return Ok(()),
            'x' => {
                out.push(self.digits(16, 1..=2).ok_or_else(|| invalid(self))? as u8);
                return Ok(());
            }
            'u' => {
                let code = match self.take("{") {
                    true => self.digits(16, 1..=6).filter(|_| self.take("}")),
                    false => self.digits(16, 4..=4),
                };
                code.and_then(char::from_u32).ok_or_else(|| invalid(self))?
            }
            'c' | 'C' | 'M' => return Err(invalid(self)),
            other => "abtnvfres"
                .find(other)
                .map_or(other, |at| char::from(b"\x07\x08\t\n\x0b\x0c\r\x1b "[at])),
        };
        out.extend(character.encode_utf8(&mut [0; 4]).bytes());
        Ok(())
    }

    fn digits(&mut self, radix: u32, count: std::ops::RangeInclusive<usize>) -> Option<u32> {
        let rest = self.rest();
        let len = rest
            .chars()
            .take(*count.end())
            .take_while(|it| it.is_digit(radix))
            .count();
        self.at += len;
        u32::from_str_radix(&rest[..len], radix)
            .ok()
            .filter(|_| count.contains(&len))
    }
}
