//! Sections and parameters.

use std::path::Path;

use super::cursor::{Cursor, is_blank, is_name};
use super::literal::{self, Literal};
use super::reader::Reader;
use crate::report::{Invalid, did_you_mean};
use crate::section::{Body, Entry, Section};

/// Bounds the recursion, through sections and includes together.
const MAX_DEPTH: usize = 64;

const RESERVED_NAMES: [&str; 5] = ["@type", "@id", "@label", "@log_level", "@include"];

/// Parses one source.
pub(super) struct Parser<'a> {
    pub(super) cursor: Cursor<'a>,
    pub(super) reader: &'a mut Reader,
    /// What includes are relative to; `None` forbids them.
    pub(super) folder: Option<&'a Path>,
}

/// A section's name, and where its tag begins.
type OpenTag<'a> = (&'a str, usize);

impl Parser<'_> {
    /// Parses up to the end of the section `open`, or of the source.
    pub(super) fn body(
        &mut self,
        open: Option<OpenTag<'_>>,
        body: &mut Body,
    ) -> Result<(), Invalid> {
        self.reader.depth += 1;
        if self.reader.depth > MAX_DEPTH {
            let message = format!("sections and includes nest more than {MAX_DEPTH} deep");
            return Err(self.cursor.error(self.cursor.offset, message));
        }
        while !self.item(open, body)? {}
        self.reader.depth -= 1;
        Ok(())
    }

    /// Parses one item, and tells whether it ended the body.
    fn item(&mut self, open: Option<OpenTag<'_>>, body: &mut Body) -> Result<bool, Invalid> {
        self.cursor.skip_spacing();
        let start = self.cursor.offset;
        if self.cursor.peek().is_none() {
            return open.map_or(Ok(true), |(name, start)| {
                let message = format!("this <{name}> is never closed; add </{name}>");
                Err(self.cursor.report(start..start + name.len() + 1, message))
            });
        }
        if self.cursor.eat("</") {
            return self.closing_tag(start, open).map(|()| true);
        }
        if self.cursor.eat("<") {
            body.sections.push(self.section(start)?);
        } else {
            self.parameter(open.map(|(name, _)| name), body)?;
        }
        Ok(false)
    }

    fn closing_tag(&mut self, start: usize, open: Option<OpenTag<'_>>) -> Result<(), Invalid> {
        let name = self.cursor.take_while(is_name);
        self.end_of_tag(start)?;
        let message = match open {
            Some((expected, _)) if expected == name => return Ok(()),
            Some((expected, opened)) => {
                let line = self.cursor.span(opened..opened).locate().line;
                format!("expected </{expected}>, to close the <{expected}> of line {line}")
            }
            None => format!("</{name}> closes nothing"),
        };
        Err(self.cursor.report(start..self.cursor.offset, message))
    }

    fn section(&mut self, start: usize) -> Result<Section, Invalid> {
        let name = self.cursor.take_while(is_name);
        if name.is_empty() {
            return Err(self
                .cursor
                .error(start, "expected a section's name after <"));
        }
        self.cursor.skip_blanks();
        let is_quoted = matches!(self.cursor.peek(), Some('"' | '\''));
        let argument = match literal::string(&mut self.cursor, '>')? {
            Literal::Text(text) => text,
            Literal::Nil | Literal::Default => String::new(),
            Literal::Refused(invalid) => return Err(invalid),
        };
        if !is_quoted {
            self.cursor.refuse_strays(start..self.cursor.offset)?;
        }
        let span = self.cursor.span(start..self.cursor.offset + 1);
        self.end_of_tag(start)?;
        let mut body = Body::default();
        self.body(Some((name, start)), &mut body)?;
        let findings = self.reader.findings.clone();
        Ok(Section::new((name, argument), Some(span), body, findings))
    }

    fn end_of_tag(&mut self, start: usize) -> Result<(), Invalid> {
        self.cursor.skip_spacing();
        if !self.cursor.eat(">") {
            return Err(self.cursor.error(start, "expected > to end this tag"));
        }
        self.end_of_line(start, "a tag must have its line to itself")
    }

    fn end_of_line(&mut self, start: usize, otherwise: &str) -> Result<(), Invalid> {
        match self.cursor.at_line_end() {
            true => Ok(()),
            false => Err(self.cursor.error(start, otherwise)),
        }
    }

    fn parameter(&mut self, section: Option<&str>, body: &mut Body) -> Result<(), Invalid> {
        let start = self.cursor.offset;
        let name = self.parameter_name()?;
        let name_span = self.cursor.span(start..self.cursor.offset);
        if matches!(
            section,
            None | Some("source" | "filter" | "match" | "system")
        ) {
            self.refuse_reserved(&name, start)?;
        }
        self.cursor.skip_blanks();
        let value_start = self.cursor.offset;
        let literal = literal::value(&mut self.cursor)?;
        let value_span = self.cursor.span(value_start..self.cursor.offset);
        self.end_of_line(
            value_start,
            "text follows the end of this value; check its quotes, or put all of it in quotes",
        )?;
        let value = match literal {
            Literal::Text(text) => Ok(Some(text)),
            Literal::Nil => Ok(None),
            Literal::Refused(invalid) => Err(invalid),
            Literal::Default => {
                body.entries.retain(|entry| entry.name != name);
                return Ok(());
            }
        };
        if name == "@include" || name == "include" && section.is_none() {
            let include =
                |target: String| self.reader.include(&target, self.folder, &value_span, body);
            return value?.map_or(Ok(()), include);
        }
        let entry = Entry {
            name,
            value,
            name_span,
            value_span,
        };
        self.set(entry, body);
        Ok(())
    }

    fn parameter_name(&mut self) -> Result<String, Invalid> {
        let start = self.cursor.offset;
        if matches!(self.cursor.peek(), Some('"' | '\'')) {
            return match literal::string(&mut self.cursor, '\n')? {
                Literal::Text(name) => Ok(name),
                _ => Err(self.cursor.error(start, "this name has no text")),
            };
        }
        let name = self.cursor.take_while(|c| !is_blank(c) && c != '\n');
        self.cursor.refuse_strays(start..self.cursor.offset)?;
        Ok(name.into())
    }

    /// A misspelt `@label` would send events elsewhere, so this is more than a warning.
    fn refuse_reserved(&self, name: &str, start: usize) -> Result<(), Invalid> {
        if !name.starts_with('@') || RESERVED_NAMES.contains(&name) {
            return Ok(());
        }
        let hint = did_you_mean(name, RESERVED_NAMES);
        Err(self
            .cursor
            .error(start, format!("there is no parameter `{name}`{hint}")))
    }

    fn set(&self, entry: Entry, body: &mut Body) {
        let Some(earlier) = body.entries.iter_mut().find(|old| old.name == entry.name) else {
            body.entries.push(entry);
            return;
        };
        let message = format!(
            "`{}` is set again; this replaces the value at {}",
            entry.shown_name(),
            earlier.name_span.locate()
        );
        self.reader
            .findings
            .warn(Some(entry.name_span.locate()), message);
        *earlier = entry;
    }
}
