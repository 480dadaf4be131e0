//! The methods that cut a string into pieces.

use std::ops::Range;

use super::Called;
use super::numerals::is_space;
use super::pattern::Search;
use crate::budget::Budget;
use crate::error::Raises;
use crate::eval::Run;
use crate::object::{Object, Text};

/// The pieces of a text, each paid for before it is kept.
struct Pieces<'p, 'a> {
    text: &'p Text<'a>,
    budget: &'p Budget,
    items: Vec<Object<'a>>,
}

pub(super) fn call<'a>(
    run: &mut Run<'a, '_>,
    text: &Text<'a>,
    name: &str,
    arguments: &[Object<'a>],
) -> Called<'a> {
    let mut pieces = Pieces {
        text,
        budget: &run.budget,
        items: Vec::new(),
    };
    match (name, arguments) {
        ("chars", []) => text.characters().try_for_each(|it| pieces.push(it))?,
        ("lines", []) => {
            let mut start = 0;
            for line in text.split_inclusive(|&it| it == b'\n') {
                pieces.push(start..start + line.len())?;
                start += line.len();
            }
        }
        ("partition" | "rpartition", [separator]) => {
            let search = Search::new(text, separator)?;
            let (found, otherwise) = match name {
                "partition" => (search.find(0)?, text.len()),
                _ => (search.last()?, 0),
            };
            let gap = found.map_or(otherwise..otherwise, |it| it.whole.clone());
            let places = [0..gap.start, gap.clone(), gap.end..text.len()];
            places.into_iter().try_for_each(|it| pieces.push(it))?;
        }
        ("split", _) => {
            let limit = arguments.get(1).map_or(Ok(0), Object::int)?;
            pieces.split(arguments.first().unwrap_or(&Object::Nil), limit)?;
        }
        _ => return Ok(None),
    }
    Ok(Some(pieces.items.into()))
}

impl<'a> Pieces<'_, 'a> {
    fn push(&mut self, place: Range<usize>) -> Raises<()> {
        self.budget.items(1)?;
        self.items.push(self.text.slice(place).into());
        Ok(())
    }

    /// A limit of 0 drops the empty pieces at the end, and one below 0 keeps them.
    fn split(&mut self, separator: &Object<'a>, limit: i64) -> Raises<()> {
        let cuts = if limit > 0 {
            limit as usize - 1
        } else {
            usize::MAX
        };
        let rest = match separator {
            _ if cuts == 0 => 0,
            Object::Nil => self.at_spaces(cuts)?,
            Object::Str(space) if **space == *b" " => self.at_spaces(cuts)?,
            _ => self.at_matches(&Search::strict(self.text, separator)?, cuts)?,
        };
        if !self.text.is_empty() {
            self.push(rest..self.text.len())?;
        }
        let is_empty = |it: &mut Object<'_>| it.text().is_ok_and(|it| it.is_empty());
        while limit == 0 && self.items.pop_if(is_empty).is_some() {}
        Ok(())
    }

    /// Makes up to `cuts` pieces, and gives where the rest begins.
    fn at_spaces(&mut self, cuts: usize) -> Raises<usize> {
        self.text.check_valid()?;
        let text = self.text;
        let run_end = |start: usize, is_blank| {
            start
                + text[start..]
                    .iter()
                    .take_while(|&&it| (it == 0 || is_space(it)) == is_blank)
                    .count()
        };
        let mut start = run_end(0, true);
        for _ in 0..cuts {
            let end = run_end(start, false);
            if end == text.len() {
                break;
            }
            self.push(start..end)?;
            start = run_end(end, true);
        }
        Ok(start)
    }

    /// The same. The groups of a match are pieces too.
    fn at_matches(&mut self, search: &Search<'_, 'a>, cuts: usize) -> Raises<usize> {
        self.text.check_valid()?;
        let mut start = 0;
        for _ in 0..cuts {
            let mut found = search.find(start)?;
            // An empty match right at the start of a piece cuts nothing.
            if found.as_ref().is_some_and(|it| it.whole.end == start) {
                found = self
                    .text
                    .character_len(start)
                    .map_or(Ok(None), |len| search.find(start + len))?;
            }
            let Some(found) = found else {
                break;
            };
            self.push(start..found.whole.start)?;
            found
                .groups
                .iter()
                .flatten()
                .try_for_each(|it| self.push(it.clone()))?;
            start = found.whole.end;
        }
        Ok(start)
    }
}
