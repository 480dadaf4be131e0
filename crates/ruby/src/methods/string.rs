//! `String` and `Symbol`. Searching, splitting and encodings have their own modules.

use std::collections::HashMap;
use std::ops::Range;

use super::numerals::{self, is_space};
use super::{Called, array, encoding, format, search, split};
use crate::budget::Budget;
use crate::error::{Raises, error, raise};
use crate::eval::Run;
use crate::object::{Joiner, Object, Text};

pub(super) fn call<'a>(
    run: &mut Run<'a, '_>,
    this: &Text<'a>,
    name: &str,
    arguments: &[Object<'a>],
) -> Called<'a> {
    let budget = &run.budget;
    Ok(Some(match (name, arguments) {
        ("to_s" | "+@" | "-@", []) => this.clone().into(),
        ("==" | "!=" | "nil?", _) => return Ok(None),
        ("length" | "size", []) => this.character_count().into(),
        ("empty?", []) => this.is_empty().into(),
        ("to_i", []) => {
            let (number, is_whole) = numerals::integer(this, Some(10))?;
            run.has_guessed_number |= !is_whole;
            number
        }
        ("to_i", [Object::Int(0)]) => numerals::integer(this, None)?.0,
        ("to_i", [radix]) => numerals::integer(this, Some(numerals::radix(radix)?))?.0,
        ("hex", []) => numerals::integer(this, Some(16))?.0,
        ("to_f", []) => numerals::float(this).0.into(),
        ("to_sym", []) => this.check_valid().map(|()| Object::Symbol(this.clone()))?,
        ("+", [other]) => {
            let mut joiner = Joiner::like(this, budget);
            joiner.push(this)?;
            joiner.push(other.text()?)?;
            joiner.finish().into()
        }
        ("*", [count]) => {
            budget.bytes(this.len().saturating_mul(count.count()?))?;
            Text::owned(this.repeat(count.count()?))
                .labelled(this.is_binary)
                .into()
        }
        ("%", [Object::Array(values)]) => format::format(this, &values.items(budget)?, budget)?,
        ("%", [_]) => format::format(this, arguments, budget)?,
        ("<<" | "concat" | "[]=", _) => {
            return raise(
                "a String is not changed in place; use + or `sub`, and assign the result",
            );
        }
        ("upcase" | "downcase" | "capitalize" | "swapcase", []) => {
            recased(this, name, budget)?.into()
        }
        ("casecmp?", [other]) => {
            let folded = |it| recased(&recased(it, "upcase", budget)?, "downcase", budget);
            match other {
                Object::Str(other) if this.goes_with(other) => {
                    (*folded(this)? == *folded(other)?).into()
                }
                _ => Object::Nil,
            }
        }
        ("strip" | "lstrip" | "rstrip", []) => stripped(this, name)?.into(),
        ("chomp", [] | [_]) => this.slice(0..chomped_len(this, arguments.first())?).into(),
        ("chop", []) if this.ends_with(b"\r\n") => this.slice(0..this.len() - 2).into(),
        ("chop", []) => {
            let begins_character = |byte: &u8| this.is_binary || byte & 0xC0 != 0x80;
            this.slice(0..this.iter().rposition(begins_character).unwrap_or(0))
                .into()
        }
        (
            "[]" | "slice",
            [
                Object::Int(_) | Object::Float(_) | Object::Big(_) | Object::Range(_),
                ..,
            ],
        ) => {
            let place = array::place(arguments, this.character_count())?;
            place
                .map(|it| this.slice(this.offset_of(it.start)..this.offset_of(it.end)))
                .into()
        }
        ("byteslice", _) => array::place(arguments, this.len())?
            .map(|it| this.slice(it))
            .into(),
        ("reverse", []) => {
            budget.items(this.len() / 2)?;
            let characters: Vec<_> = this.characters().collect();
            let bytes = characters.into_iter().rev().flat_map(|it| &this[it]);
            this.like(bytes.copied().collect(), budget)?.into()
        }
        ("ljust" | "rjust" | "center", [width, padding @ ..]) => {
            let space = Text::borrowed(b" ");
            padded(
                this,
                name,
                width.int()?,
                padding.first().map_or(Ok(&space), Object::text)?,
                budget,
            )?
            .into()
        }
        ("ord", []) => {
            let len = this
                .character_len(0)
                .ok_or_else(|| error("an empty String has no `ord`"))?;
            i64::from(codes(&this.slice(0..len))?[0]).into()
        }
        ("tr", [from, to]) => translated(this, from.text()?, to.text()?, budget)?.into(),
        ("delete", [set]) => translated(this, set.text()?, &Text::borrowed(b""), budget)?.into(),
        ("count", [set]) => {
            CharacterSet::of(set.text()?, true, budget)?;
            let others = translated(this, set.text()?, &Text::borrowed(b""), budget)?;
            (this.character_count() - others.character_count()).into()
        }
        ("squeeze", [] | [_]) => {
            let set = arguments
                .first()
                .map(|it| CharacterSet::of(this.accept(it.text()?)?, true, budget))
                .transpose()?;
            let mut codes = codes(this)?;
            codes.dedup_by(|code, before| {
                code == before && set.as_ref().is_none_or(|it| it.place_of(*code).is_some())
            });
            from_codes(codes, this.is_binary, budget)?.into()
        }
        ("sum", []) => this
            .iter()
            .fold(0_i64, |sum, &it| (sum + i64::from(it)) & 0xFFFF)
            .into(),
        ("split" | "chars" | "lines" | "partition" | "rpartition", _) => {
            return split::call(run, this, name, arguments);
        }
        _ if let Some(value) = encoding::call(budget, this, name, arguments)? => value,
        _ => return search::call(run, this, name, arguments),
    }))
}

pub(super) fn of_symbol<'a>(
    run: &mut Run<'a, '_>,
    this: &Text<'a>,
    name: &str,
    arguments: &[Object<'a>],
) -> Called<'a> {
    match name {
        "upcase" | "downcase" | "capitalize" | "swapcase" => {
            Ok(Some(Object::Symbol(recased(this, name, &run.budget)?)))
        }
        "name" => Ok(Some(this.clone().into())),
        "to_sym" | "length" | "size" | "empty?" | "[]" | "slice" | "start_with?" | "end_with?"
        | "=~" | "match" | "match?" => call(run, this, name, arguments),
        _ => Ok(None),
    }
}

fn recased<'a>(this: &Text<'a>, how: &str, budget: &Budget) -> Raises<Text<'a>> {
    let goes_up = |is_first: bool, is_lower: bool| match how {
        "capitalize" => is_first,
        "swapcase" => is_lower,
        _ => how == "upcase",
    };
    if this.is_binary || this.is_ascii() {
        let recase = |(at, byte): (usize, &u8)| match goes_up(at == 0, byte.is_ascii_lowercase()) {
            true => byte.to_ascii_uppercase(),
            false => byte.to_ascii_lowercase(),
        };
        return this.like(this.iter().enumerate().map(recase).collect(), budget);
    }
    // By characters, since Ruby gives a final sigma no form of its own.
    let mut text = String::with_capacity(this.len());
    for (at, character) in this.utf8()?.char_indices() {
        let mut upper = character.to_uppercase();
        match (goes_up(at == 0, character.is_lowercase()), how) {
            (true, "capitalize") => text.extend(
                upper
                    .next()
                    .into_iter()
                    .chain(upper.flat_map(char::to_lowercase)),
            ),
            (true, _) => text.extend(upper),
            (false, _) => text.extend(character.to_lowercase()),
        }
    }
    this.like(text.into_bytes(), budget)
}

fn stripped<'a>(this: &Text<'a>, how: &str) -> Raises<Text<'a>> {
    let is_blank = |byte: &&u8| **byte == 0 || is_space(**byte);
    let (mut start, mut end) = (0, this.len());
    if how != "rstrip" {
        start = this.iter().take_while(is_blank).count();
        this.slice(start..start + this.character_len(start).unwrap_or(0))
            .check_valid()?;
    }
    if how != "lstrip" {
        this.check_valid()?;
        end -= this[start..].iter().rev().take_while(is_blank).count();
    }
    Ok(this.slice(start..end))
}

fn chomped_len(this: &Text<'_>, suffix: Option<&Object<'_>>) -> Raises<usize> {
    let suffix = match suffix {
        Some(Object::Nil) => return Ok(this.len()),
        Some(suffix) if suffix.text()?.len() > this.len() => return Ok(this.len()),
        Some(suffix) => &this.accept(suffix.text()?)?[..],
        None => b"\n",
    };
    let mut rest = &this[..];
    match suffix {
        b"\n" => {
            rest = rest.strip_suffix(b"\n").unwrap_or(rest);
            rest = rest.strip_suffix(b"\r").unwrap_or(rest);
        }
        b"" => {
            while let Some(line) = rest.strip_suffix(b"\n") {
                rest = line.strip_suffix(b"\r").unwrap_or(line);
            }
        }
        _ => rest = rest.strip_suffix(suffix).unwrap_or(rest),
    }
    Ok(rest.len())
}

fn padded<'a>(
    this: &Text<'a>,
    how: &str,
    width: i64,
    padding: &Text<'a>,
    budget: &Budget,
) -> Raises<Text<'a>> {
    if this.accept(padding)?.is_empty() {
        return raise("a padding is empty");
    }
    let missing = usize::try_from(width)
        .unwrap_or(0)
        .saturating_sub(this.character_count());
    let before = match how {
        "ljust" => 0,
        "rjust" => missing,
        _ => missing / 2,
    };
    budget.bytes(missing)?;
    let characters: Vec<Range<usize>> = padding.characters().take(missing).collect();
    let fill = |count| {
        characters
            .iter()
            .cycle()
            .take(count)
            .map(|it| padding.slice(it.clone()))
    };
    let mut joiner = Joiner::like(this, budget);
    let mut pieces = fill(before)
        .chain([this.clone()])
        .chain(fill(missing - before));
    pieces.try_for_each(|it| joiner.push(&it))?;
    Ok(joiner.finish())
}

/// The number of each character.
fn codes(text: &Text<'_>) -> Raises<Vec<u32>> {
    Ok(match text.is_binary {
        true => text.iter().map(|&it| it.into()).collect(),
        false => text.utf8()?.chars().map(u32::from).collect(),
    })
}

fn from_codes<'a>(codes: Vec<u32>, is_binary: bool, budget: &Budget) -> Raises<Text<'a>> {
    budget.bytes(codes.len())?;
    let bytes = match is_binary {
        true => codes.into_iter().map(|it| it as u8).collect(),
        false => codes
            .into_iter()
            .filter_map(char::from_u32)
            .collect::<String>()
            .into_bytes(),
    };
    Ok(Text::owned(bytes).labelled(is_binary))
}

/// Characters as `tr` and `delete` list them, such as `^a-z_`.
struct CharacterSet {
    codes: Vec<u32>,
    places: HashMap<u32, usize>,
    is_negated: bool,
}

impl CharacterSet {
    fn of(text: &Text<'_>, may_negate: bool, budget: &Budget) -> Raises<Self> {
        const MARKS: [u32; 3] = ['\\' as u32, '-' as u32, '^' as u32];
        let listed = codes(text)?;
        let is_negated = may_negate && listed.len() > 1 && text[0] == b'^';
        let (mut rest, mut codes) = (&listed[usize::from(is_negated)..], Vec::new());
        while let Some(mut first) = rest.split_off_first().copied() {
            if first == MARKS[0]
                && let Some(&next) = rest.first().filter(|it| MARKS.contains(it))
            {
                (first, rest) = (next, &rest[1..]);
            }
            let mut last = first;
            if let [dash, end, after @ ..] = rest
                && *dash == MARKS[1]
            {
                (last, rest) = (*end, after);
            }
            let span = last
                .checked_sub(first)
                .ok_or_else(|| error("a range of characters runs backwards"))?;
            budget.items(span as usize + 1)?;
            codes.extend(first..=last);
        }
        let places = codes.iter().copied().zip(0..).collect();
        Ok(Self {
            codes,
            places,
            is_negated,
        })
    }

    /// What a negated set has is beyond every place.
    fn place_of(&self, code: u32) -> Option<usize> {
        match (self.places.get(&code), self.is_negated) {
            (place, false) => place.copied(),
            (place, true) => place.is_none().then_some(usize::MAX),
        }
    }
}

fn translated<'a>(
    this: &Text<'a>,
    from: &Text<'a>,
    to: &Text<'a>,
    budget: &Budget,
) -> Raises<Text<'a>> {
    if this.is_empty() || from.is_empty() && this.is_valid() {
        return Ok(this.clone());
    }
    let is_binary = if this.accept(to)?.is_ascii() {
        this.is_binary
    } else {
        to.is_binary
    };
    let from = CharacterSet::of(this.accept(from)?, true, budget)?;
    let to = CharacterSet::of(to, false, budget)?.codes;
    // A text in which nothing is replaced keeps its label.
    if is_binary != this.is_binary && this.iter().all(|&it| from.place_of(it.into()).is_none()) {
        return Ok(this.clone());
    }
    let translate = |code| match from.place_of(code) {
        Some(place) => to.get(place).or(to.last()).copied(),
        None => Some(code),
    };
    from_codes(
        codes(this)?.into_iter().filter_map(translate).collect(),
        is_binary,
        budget,
    )
}
