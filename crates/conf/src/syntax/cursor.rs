//! A position in a source, and errors that name the characters an editor slipped in.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use crate::report::{Findings, Invalid};
use crate::source::{Source, Span};

pub(super) struct Cursor<'a> {
    source: &'a Arc<Source>,
    findings: Findings,
    pub(super) offset: usize,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(source: &'a Arc<Source>, findings: Findings) -> Self {
        Self {
            source,
            findings,
            offset: 0,
        }
    }

    pub(super) fn rest(&self) -> &'a str {
        &self.source.text[self.offset..]
    }

    pub(super) fn since(&self, start: usize) -> &'a str {
        &self.source.text[start..self.offset]
    }

    pub(super) fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    pub(super) fn advance(&mut self) -> Option<char> {
        self.peek().inspect(|next| self.offset += next.len_utf8())
    }

    pub(super) fn eat(&mut self, text: &str) -> bool {
        let found = self.rest().starts_with(text);
        if found {
            self.offset += text.len();
        }
        found
    }

    pub(super) fn take_while(&mut self, accept: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.find(|c| !accept(c)).unwrap_or(rest.len());
        self.offset += length;
        &rest[..length]
    }

    pub(super) fn skip_blanks(&mut self) {
        self.take_while(is_blank);
    }

    pub(super) fn skip_line(&mut self) {
        self.take_while(|c| c != '\n');
    }

    /// Skips blanks, comments and line ends.
    pub(super) fn skip_spacing(&mut self) {
        while self.at_line_end() && self.advance().is_some() {}
    }

    /// Skips blanks and a comment, and tells whether the line ends there.
    pub(super) fn at_line_end(&mut self) -> bool {
        self.skip_blanks();
        if self.eat("#") {
            self.skip_line();
        }
        matches!(self.peek(), None | Some('\n'))
    }

    pub(super) fn span(&self, range: Range<usize>) -> Span {
        Span {
            source: self.source.clone(),
            range,
        }
    }

    pub(super) fn warn(&self, start: usize, message: impl Display) {
        let location = self.span(start..self.offset).locate();
        self.findings.warn(Some(location), message);
    }

    /// Reports an error from `start` to here. A stray character there is the likelier cause.
    pub(super) fn error(&self, start: usize, message: impl Display) -> Invalid {
        let next = self.offset + self.peek().map_or(0, char::len_utf8);
        let line_end = self.source.line_around(start).end;
        match self.refuse_strays(start..next.min(line_end)) {
            Err(invalid) => invalid,
            Ok(()) => self.report(start..self.offset, message),
        }
    }

    /// Fails at the first character in `range` that only looks like syntax.
    pub(super) fn refuse_strays(&self, range: Range<usize>) -> Result<(), Invalid> {
        for (index, character) in self.source.text[range.clone()].char_indices() {
            if let Some(message) = describe_stray(character) {
                let start = range.start + index;
                return Err(self.report(start..start + character.len_utf8(), message));
            }
        }
        Ok(())
    }

    pub(super) fn report(&self, range: Range<usize>, message: impl Display) -> Invalid {
        self.findings
            .error(Some(self.span(range).locate()), message)
    }
}

pub(super) fn is_blank(character: char) -> bool {
    matches!(character, ' ' | '\t')
}

pub(crate) fn is_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

pub(super) fn is_typographic_quote(character: char) -> bool {
    matches!(character, '\u{2018}'..='\u{201F}' | '«' | '»')
}

/// Explains a character that a word processor or a wrong encoding leaves behind.
pub(super) fn describe_stray(character: char) -> Option<String> {
    let (what, fix) = match character {
        ' ' | '\t' | '\n' => return None,
        char::REPLACEMENT_CHARACTER => {
            return Some("this line is not valid UTF-8; save the file as UTF-8".into());
        }
        '\u{A0}' | '\u{2007}' | '\u{202F}' => ("a non-breaking space", "use a plain space"),
        '\u{AD}' | '\u{200B}'..='\u{200F}' | '\u{2060}' | '\u{FEFF}' => {
            ("an invisible character", "delete it")
        }
        c if is_typographic_quote(c) => ("a typographic quote", "use a plain \" or '"),
        c if c.is_control() => ("a control character", "delete it"),
        c if c.is_whitespace() => ("an unusual space", "use a plain space"),
        _ => return None,
    };
    Some(format!(
        "this line has {what} (U+{:04X}); {fix}",
        u32::from(character)
    ))
}
