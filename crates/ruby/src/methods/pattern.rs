//! Finding a pattern or a string in a text, any number of times.

use std::borrow::Cow;
use std::ops::Range;
use std::rc::Rc;

use logchute_regexp::{Flags, Regexp};

use crate::error::{Raises, error, raise};
use crate::object::{Match, Object, Text};

/// A pattern that is made for an event is compiled for that event.
const MAX_MADE_PATTERN_BYTES: usize = 4096;

/// A high byte of binary data is matched as this plus the byte: a character of private use, which
/// is no letter and has no case.
const STAND_IN: u32 = 0xE000;

pub(crate) fn compile_regexp(source: &Text<'_>, flags: Flags) -> Raises<Regexp> {
    if source.len() > MAX_MADE_PATTERN_BYTES {
        return raise(format!(
            "a pattern is made of more than {MAX_MADE_PATTERN_BYTES} bytes"
        ));
    }
    // The cause would quote the pattern, which may come from the event.
    Regexp::new(source.utf8()?, flags).map_err(|_| error("a String is no valid pattern"))
}

/// A text, and what is looked for in it. All places are bytes of the text.
pub(super) struct Search<'s, 'a> {
    text: &'s Text<'a>,
    needle: Needle<'s, 'a>,
}

enum Needle<'s, 'a> {
    Text(&'s Text<'a>),
    Pattern(&'s Regexp, Subject<'s>),
}

/// The text as the engine takes it.
struct Subject<'s> {
    text: Cow<'s, str>,
    /// Where each stand-in is: in the text, and in this form of it.
    stand_ins: Vec<(u32, u32)>,
}

impl<'s> Subject<'s> {
    fn of(text: &'s Text<'_>, regexp: &Regexp) -> Raises<Self> {
        let mut stand_ins = Vec::new();
        if !text.is_binary || text.is_ascii() {
            return Ok(Self {
                text: text.utf8()?.into(),
                stand_ins,
            });
        }
        let source = regexp.source();
        if !source.is_ascii() || source.contains("\\u") || source.contains("\\p{") {
            return raise(
                "a pattern with UTF-8 meets binary data; call `.force_encoding('UTF-8')` on it first",
            );
        }
        let mut wide = String::with_capacity(text.len());
        for (at, &byte) in text.iter().enumerate() {
            if !byte.is_ascii() {
                stand_ins.push((at as u32, wide.len() as u32));
            }
            wide.extend(char::from_u32(
                u32::from(byte) + if byte.is_ascii() { 0 } else { STAND_IN },
            ));
        }
        Ok(Self {
            text: wide.into(),
            stand_ins,
        })
    }

    // A stand-in is two bytes longer than its byte.

    fn inward(&self, at: usize) -> usize {
        at + 2 * self.stand_ins.partition_point(|it| (it.0 as usize) < at)
    }

    fn outward(&self, place: Range<usize>) -> Range<usize> {
        let outward = |at| at - 2 * self.stand_ins.partition_point(|it| (it.1 as usize) < at);
        outward(place.start)..outward(place.end)
    }
}

impl<'s, 'a> Search<'s, 'a> {
    pub(super) fn new(text: &'s Text<'a>, needle: &'s Object<'a>) -> Raises<Self> {
        match needle {
            Object::Regexp(regexp) => Self::for_pattern(text, regexp),
            Object::Str(needle) => Ok(Self {
                text,
                needle: Needle::Text(needle),
            }),
            other => Err(other.is_not("a Regexp or a String")),
        }
    }

    /// The same for the methods that refuse a string which is not valid.
    pub(super) fn strict(text: &'s Text<'a>, needle: &'s Object<'a>) -> Raises<Self> {
        if let Object::Str(needle) = needle {
            needle.check_valid()?;
        }
        Self::new(text, needle)
    }

    pub(super) fn for_pattern(text: &'s Text<'a>, regexp: &'s Regexp) -> Raises<Self> {
        let needle = Needle::Pattern(regexp, Subject::of(text, regexp)?);
        Ok(Self { text, needle })
    }

    /// The first match that begins at `start` or later.
    pub(super) fn find(&self, start: usize) -> Raises<Option<Rc<Match<'a>>>> {
        let found = |regexp, whole, groups| {
            Rc::new(Match {
                text: self.text.clone(),
                regexp,
                whole,
                groups,
            })
        };
        let (regexp, subject) = match &self.needle {
            Needle::Pattern(regexp, subject) => (*regexp, subject),
            Needle::Text(needle) => {
                let at = self.text.find(needle, start)?;
                return Ok(at.map(|at| found(None, at..at + needle.len(), Vec::new())));
            }
        };
        let captures = regexp.captures_from(&subject.text, subject.inward(start));
        let too_slow = "a pattern takes too many steps on this text; write it without look-around or back-references";
        Ok(captures.map_err(|_| error(too_slow))?.map(|captures| {
            let group = |number| captures.get(number).map(|it| subject.outward(it));
            let groups = (1..=captures.group_count()).map(group).collect();
            found(Some(regexp.clone()), group(0).unwrap_or_default(), groups)
        }))
    }

    /// Every match, from left to right.
    pub(super) fn all(&self) -> impl Iterator<Item = Raises<Rc<Match<'a>>>> {
        let mut next = Some(0);
        std::iter::from_fn(move || {
            let found = self.find(next.take()?).transpose()?;
            if let Ok(Match { whole, .. }) = found.as_deref() {
                next = match whole.is_empty() {
                    true => self
                        .text
                        .character_len(whole.end)
                        .map(|len| whole.end + len),
                    false => Some(whole.end),
                };
            }
            Some(found)
        })
    }

    /// The match that begins last.
    pub(super) fn last(&self) -> Raises<Option<Rc<Match<'a>>>> {
        let (mut last, mut next) = (None, Some(0));
        // A match may be as long as the text, so halving is used in place of trying each place.
        let mut end = self.text.len();
        while let Some(start) = next.filter(|&start| start <= end) {
            let middle = (start..=start.midpoint(end))
                .rfind(|&at| self.text.is_boundary(at))
                .unwrap_or(start);
            match self.find(middle)? {
                Some(found) => {
                    next = self
                        .text
                        .character_len(found.whole.start)
                        .map(|len| found.whole.start + len);
                    last = Some(found);
                }
                None if middle == start => break,
                None => end = middle - 1,
            }
        }
        Ok(last)
    }
}
