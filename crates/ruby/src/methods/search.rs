//! The methods that search a string, and those of `Regexp` and `MatchData`.

use std::rc::Rc;

use logchute_event::{Value, pack};
use logchute_regexp::{Flags, Regexp};

use super::pattern::{Search, compile_regexp};
use super::{Called, array};
use crate::budget::Budget;
use crate::error::{Exception, Raises};
use crate::eval::Run;
use crate::object::{Joiner, List, Map, Match, Object, Text};

pub(super) fn call<'a>(
    run: &mut Run<'a, '_>,
    this: &Text<'a>,
    name: &str,
    arguments: &[Object<'a>],
) -> Called<'a> {
    let has_prefix = |it: &Text<'_>| {
        this.accept(it)
            .map(|it| this.starts_with(it) && this.is_boundary(it.len()))
    };
    let has_suffix = |it: &Text<'_>| {
        this.accept(it)
            .map(|it| this.ends_with(it) && this.is_boundary(this.len() - it.len()))
    };
    Ok(Some(match (name, arguments) {
        ("include?", [needle]) => this.find(needle.text()?, 0)?.is_some().into(),
        ("[]" | "slice", [Object::Str(needle)]) => {
            this.find(needle, 0)?.map(|_| needle.clone()).into()
        }
        ("[]" | "slice", [pattern @ Object::Regexp(_), group @ ..]) => {
            match (first(run, this, pattern, 0)?, group) {
                (None, _) => Object::Nil,
                (Some(found), []) => found.group(0).into(),
                (Some(found), _) => return of_match(&run.budget, &found, "[]", group),
            }
        }
        ("start_with?" | "end_with?", _) => {
            for affix in arguments {
                let is_there = match (name, affix) {
                    ("start_with?", Object::Regexp(_)) => {
                        first(run, this, affix, 0)?.is_some_and(|it| it.whole.start == 0)
                    }
                    ("start_with?", _) => has_prefix(affix.text()?)?,
                    _ => has_suffix(affix.text()?)?,
                };
                if is_there {
                    return Ok(Some(true.into()));
                }
            }
            false.into()
        }
        ("delete_prefix" | "delete_suffix", [affix]) if !affix.text()?.is_valid() => {
            this.clone().into()
        }
        ("delete_prefix", [prefix]) if has_prefix(prefix.text()?)? => {
            this.slice(prefix.text()?.len()..this.len()).into()
        }
        ("delete_suffix", [suffix]) if has_suffix(suffix.text()?)? => {
            this.slice(0..this.len() - suffix.text()?.len()).into()
        }
        ("delete_prefix" | "delete_suffix", [_]) => this.clone().into(),
        ("=~", [Object::Nil]) => Object::Nil,
        ("=~", [pattern @ Object::Regexp(_)]) | ("index", [pattern]) => {
            position(first(run, this, pattern, 0)?)
        }
        ("index", [pattern, start]) => {
            match array::start_of(start.int()?, this.character_count()) {
                Some(start) => position(first(run, this, pattern, this.offset_of(start))?),
                None => Object::Nil,
            }
        }
        ("rindex", [pattern]) => position(Search::new(this, pattern)?.last()?),
        ("match" | "match?", [Object::Regexp(regexp)]) => {
            return of_regexp(run, regexp, name, &[this.clone().into()]);
        }
        ("match" | "match?", [source]) => {
            let regexp = compile_regexp(source.text()?, Flags::default())?;
            return of_regexp(run, &regexp, name, &[this.clone().into()]);
        }
        ("scan", [pattern]) => {
            this.check_valid()?;
            let mut items = Vec::new();
            run.note_match(None);
            for found in Search::strict(this, pattern)?.all() {
                let found = found?;
                run.budget.items(1 + found.groups.len())?;
                run.note_match(Some(&found));
                items.push(if found.groups.is_empty() {
                    found.group(0).into()
                } else {
                    found.groups_from(1).into()
                });
            }
            items.into()
        }
        ("sub" | "gsub", [pattern, replacement]) => {
            let limit = if name == "sub" { 1 } else { usize::MAX };
            let (text, last) = substitute(
                &Search::strict(this, pattern)?,
                this,
                replacement,
                limit,
                &run.budget,
            )?;
            run.note_match(last.as_ref());
            text.into()
        }
        _ => return Ok(None),
    }))
}

fn first<'a>(
    run: &mut Run<'a, '_>,
    text: &Text<'a>,
    pattern: &Object<'a>,
    start: usize,
) -> Raises<Option<Rc<Match<'a>>>> {
    let found = Search::new(text, pattern)?.find(start)?;
    if let Object::Regexp(_) = pattern {
        run.note_match(found.as_ref());
    }
    Ok(found)
}

fn position<'a>(found: Option<Rc<Match<'a>>>) -> Object<'a> {
    found
        .map(|it| it.text.slice(0..it.whole.start).character_count())
        .into()
}

/// The text with up to `limit` matches replaced, and the last of them.
fn substitute<'a>(
    search: &Search<'_, 'a>,
    text: &Text<'a>,
    replacement: &Object<'a>,
    limit: usize,
    budget: &Budget,
) -> Raises<(Text<'a>, Option<Rc<Match<'a>>>)> {
    let replacement = match replacement {
        Object::Hash(map) => Object::Hash(map.copy(budget)?),
        other => other.text()?.clone().into(),
    };
    let (mut out, mut end, mut last) = (Joiner::like(text, budget), 0, None);
    for found in search.all().take(limit) {
        let found = found?;
        out.push(&text.slice(end..found.whole.start))?;
        match &replacement {
            Object::Hash(map) => {
                out.push(&Object::from(map.get(&found.group(0).into(), budget)?).to_s(budget)?)?
            }
            other => expand(other.text()?, &found, &mut out)?,
        }
        (end, last) = (found.whole.end, Some(found));
    }
    if last.is_none() {
        return Ok((text.clone(), None));
    }
    out.push(&text.slice(end..text.len()))?;
    Ok((out.finish(), last))
}

/// Writes a replacement, with what `\1` and the like stand for.
fn expand<'a>(replacement: &Text<'a>, found: &Match<'a>, out: &mut Joiner<'_>) -> Raises<()> {
    let mut at = 0;
    while let Some(start) = memchr::memchr(b'\\', &replacement[at..]).map(|it| at + it) {
        out.push(&replacement.slice(at..start))?;
        at = start + 2;
        let piece = match replacement[start + 1..] {
            [b'0' | b'&', ..] => found.group(0),
            [digit @ b'1'..=b'9', ..] => found
                .group((digit - b'0').into())
                .filter(|_| found.names().is_empty()),
            [b'k', b'<', ref rest @ ..] if let Some(len) = memchr::memchr(b'>', rest) => {
                at += len + 2;
                found.named(&rest[..len])?
            }
            [b'`', ..] => Some(found.text.slice(0..found.whole.start)),
            [b'\'', ..] => Some(found.text.slice(found.whole.end..found.text.len())),
            [b'\\', ..] => Some(Text::borrowed(b"\\")),
            _ => {
                at = start + 1;
                Some(Text::borrowed(b"\\"))
            }
        };
        piece.map_or(Ok(()), |it| out.push(&it))?;
    }
    out.push(&replacement.slice(at..replacement.len()))
}

pub(super) fn of_regexp<'a>(
    run: &mut Run<'a, '_>,
    this: &Regexp,
    name: &str,
    arguments: &[Object<'a>],
) -> Called<'a> {
    let found = match (name, arguments) {
        ("source", []) => return Ok(Some(this.source().to_owned().into())),
        ("names", []) => return Ok(Some(names(this.names()))),
        ("match" | "match?" | "=~" | "===", [Object::Str(text) | Object::Symbol(text)]) => {
            Search::for_pattern(text, this)?.find(0)?
        }
        ("match" | "match?" | "=~", [Object::Nil]) | ("===", [_]) => None,
        _ => return Ok(None),
    };
    if name != "match?" {
        run.note_match(found.as_ref());
    }
    Ok(Some(match name {
        "match" => found.map(Object::Match).into(),
        "=~" => position(found),
        _ => found.is_some().into(),
    }))
}

fn names<'a>(names: &[(String, Vec<usize>)]) -> Object<'a> {
    names
        .iter()
        .map(|it| it.0.clone().into())
        .collect::<Vec<_>>()
        .into()
}

pub(super) fn of_match<'a>(
    budget: &Budget,
    this: &Match<'a>,
    name: &str,
    arguments: &[Object<'a>],
) -> Called<'a> {
    Ok(Some(match (name, arguments) {
        ("[]", [Object::Str(name) | Object::Symbol(name)]) => this.named(name)?.into(),
        // Counting from the end does not reach the whole match.
        ("[]", [Object::Int(number)]) if *number < -(this.groups.len() as i64) => Object::Nil,
        ("[]" | "to_a" | "size" | "length" | "values_at", _) => {
            return array::call(budget, &List::of(this.groups_from(0)), name, arguments);
        }
        ("captures", []) => this.groups_from(1).into(),
        ("names", []) => names(this.names()),
        ("named_captures", []) => {
            let pair =
                |it: &(String, _)| Ok((it.0.clone().into(), this.named(it.0.as_bytes())?.into()));
            Object::Hash(Map::of(
                this.names().iter().map(pair).collect::<Raises<Vec<_>>>()?,
                budget,
            )?)
        }
        ("pre_match", []) => this.text.slice(0..this.whole.start).into(),
        ("post_match", []) => this.text.slice(this.whole.end..this.text.len()).into(),
        _ => return Ok(None),
    }))
}

/// A `gsub` that a conf gives as a pattern and a replacement.
pub struct Substitution {
    /// What to look for.
    pub pattern: Regexp,
    /// What to put there, with `\1` or `\k<name>` for a group.
    pub replacement: String,
}

impl Substitution {
    /// Appends `value` as MessagePack, with every match in its text replaced.
    pub fn write(&self, value: Value<'_>, out: &mut Vec<u8>) -> Result<(), Exception> {
        let budget = Budget::for_record(value.as_bytes().map_or(0, <[u8]>::len));
        let text = match Object::from(value) {
            container @ (Object::Array(_) | Object::Hash(_)) => {
                return Err(container.is_not("a String"));
            }
            scalar => scalar.to_s(&budget)?,
        };
        let (search, replacement) = (
            Search::for_pattern(&text, &self.pattern)?,
            self.replacement.as_str().into(),
        );
        match substitute(&search, &text, &replacement, usize::MAX, &budget)? {
            (changed, Some(_)) if value != Value::Nil => {
                Object::Str(changed).pack(out, &budget, 0)?
            }
            _ => pack::value(out, value),
        }
        Ok(())
    }
}
