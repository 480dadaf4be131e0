//! Ruby's regular expressions, with their meaning kept and their running time bounded.
//!
//! A pattern is translated for `fancy_regex`, since the same text means something else there. That
//! engine runs every pattern, and most in linear time. PCRE2 is tried first in two cases:
//!
//! - for the groups of a match at the start of a short text, which it finds ten times as fast;
//! - for a pattern that needs backtracking, since its steps can be counted against the text's length.
//!
//! Where PCRE2 cannot take the pattern or gives up, `fancy_regex` answers or gives up in turn.
//! Before both, a [`Scanner`] looks for the groups of a pattern that cuts a line into fields.

mod class;
mod pcre;
mod pcre_syntax;
mod scanner;
#[cfg(test)]
mod tests;
mod translate;

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use fancy_regex::{Expr, Regex, RegexBuilder};

use pcre::{GaveUp, Offsets, Program, UNSET};
use scanner::Scanner;
pub use translate::Flags;
use translate::{Translation, translate};

/// PCRE2 may take this many steps, which is a fraction of a second, and [`STEPS_PER_BYTE`] more.
const BASE_STEPS: usize = 1 << 24;

/// Enough for a few dozen repetitions to be tried at every position of the text.
const STEPS_PER_BYTE: usize = 64 * pcre::STEPS_PER_CALLOUT;

/// The longest text that PCRE2 matches without counting steps, which may take quadratic time.
const MAX_SHORT_TEXT_BYTES: usize = 4 << 10;

/// How often PCRE2 may backtrack in such a text before the linear engine takes over.
const SHORT_TEXT_BACKTRACKS: usize = 4 * MAX_SHORT_TEXT_BYTES;

/// For texts up to each length, how often `fancy_regex` may backtrack. One step may read the whole
/// text, so the longer it is, the fewer are allowed.
const BACKTRACK_LIMITS: [(usize, usize); 5] = [
    (4 << 10, 1 << 20),
    (64 << 10, 1 << 17),
    (1 << 20, 1 << 13),
    (16 << 20, 1 << 9),
    (usize::MAX, 1 << 5),
];

/// The longest text for a pattern whose steps no backtrack limit would count.
const MAX_QUADRATIC_TEXT_BYTES: usize = 64 << 10;

/// A match that was abandoned.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0} takes too many steps on this text; write it without look-around or back-references")]
pub struct TooSlow(String);

/// A Ruby regular expression. In a conf it is `/pattern/`, with `i` or `m` after it, or bare.
#[derive(Clone)]
pub struct Regexp(Arc<Compiled>);

struct Compiled {
    source: String,
    flags: Flags,
    translation: Translation,
    is_regular: bool,
    scanner: OnceLock<Option<Scanner>>,
    /// For PCRE2, each compiled on first use: anchored at the start, and with counted steps.
    anchored: OnceLock<Option<Program>>,
    counted: OnceLock<Option<Program>>,
    /// For each backtrack limit, the quick and the exact form, compiled on first use.
    programs: [[OnceLock<Option<Regex>>; 2]; BACKTRACK_LIMITS.len()],
}

impl Regexp {
    /// Compiles a pattern, or says what is wrong with it.
    pub fn new(source: &str, flags: Flags) -> Result<Self, String> {
        let refuse = |reason: String| format!("/{source}/ cannot be used: {reason}");
        let translation = translate(source, flags).map_err(refuse)?;
        let first = compile(&translation.quick, 0).map_err(refuse)?;
        let compiled = Compiled {
            source: source.to_owned(),
            flags,
            is_regular: parse(&translation).is_some_and(|tree| pcre_syntax::is_regular(&tree)),
            translation,
            scanner: OnceLock::new(),
            anchored: OnceLock::new(),
            counted: OnceLock::new(),
            programs: Default::default(),
        };
        compiled.programs[0][0].get_or_init(|| Some(first));
        Ok(Self(Arc::new(compiled)))
    }

    /// The pattern as it was written.
    pub fn source(&self) -> &str {
        &self.0.source
    }

    /// The options that it was compiled with.
    pub fn flags(&self) -> Flags {
        self.0.flags
    }

    /// Each name of a group once, with the numbers of the groups that have it.
    pub fn names(&self) -> &[(String, Vec<usize>)] {
        &self.0.translation.names
    }

    /// Whether the pattern occurs in `text`.
    pub fn is_match(&self, text: &str) -> Result<bool, TooSlow> {
        if self.0.is_regular {
            let found = self.run(text, false, |regex| regex.is_match(text))?;
            if !found || !self.may_differ_at_end(text) {
                return Ok(found);
            }
        }
        self.find_at(text, 0).map(|found| found.is_some())
    }

    /// The first match that starts at `start` or later.
    pub fn find_at(&self, text: &str, start: usize) -> Result<Option<Range<usize>>, TooSlow> {
        let find = |regex: &Regex| Ok(regex.find_from_pos(text, start)?.map(|m| m.range()));
        let whole = |offsets: &Offsets| offsets[0][0]..offsets[0][1];
        self.search((text, start), whole, find, |found| found.end)
    }

    /// The first match with its groups.
    pub fn captures(&self, text: &str) -> Result<Option<Captures>, TooSlow> {
        if let Some(captures) = self.captures_at_start(text) {
            return Ok(Some(captures));
        }
        self.captures_from(text, 0)
    }

    /// The first match that starts at `start` or later, with its groups.
    pub fn captures_from(&self, text: &str, start: usize) -> Result<Option<Captures>, TooSlow> {
        let capture = |regex: &Regex| {
            let found = regex.captures_from_pos(text, start)?;
            Ok(found.map(Captures::of_fancy))
        };
        let end_of = |found: &Captures| found.0[0][1];
        self.search((text, start), Captures::of_pcre, capture, end_of)
    }

    /// The fast path of parsers. Without machine code PCRE2 is slower on some patterns.
    fn captures_at_start(&self, text: &str) -> Option<Captures> {
        if let Some(Ok(found)) = self.scanner().map(|scanner| scanner.captures(text)) {
            return found.map(Captures);
        }
        if !self.0.is_regular || text.len() > MAX_SHORT_TEXT_BYTES {
            return None;
        }
        let compile = || {
            let pattern = pcre_syntax::print(&parse(&self.0.translation)?, false)?;
            Program::compile(&pattern, true).filter(Program::is_machine_code)
        };
        let program = self.0.anchored.get_or_init(compile).as_ref()?;
        let found = program.search((text, 0), SHORT_TEXT_BACKTRACKS, Captures::of_pcre);
        found.ok()?
    }

    fn scanner(&self) -> Option<&Scanner> {
        let compile = || Scanner::compile(&parse(&self.0.translation)?);
        self.0.scanner.get_or_init(compile).as_ref()
    }

    /// Ruby's `^` does not match after a final newline. Saying so needs backtracking, so the exact
    /// form runs only where the quick one may have matched there. PCRE2's `^` is Ruby's.
    fn search<T>(
        &self,
        (text, start): (&str, usize),
        from_pcre: impl Fn(&Offsets) -> T,
        with_fancy: impl Fn(&Regex) -> fancy_regex::Result<Option<T>>,
        end_of: impl Fn(&T) -> usize,
    ) -> Result<Option<T>, TooSlow> {
        let is_exact = self.may_differ_at_end(text);
        if self.0.is_regular {
            let found = self.run(text, false, &with_fancy)?;
            if !is_exact || found.as_ref().is_none_or(|it| end_of(it) < text.len()) {
                return Ok(found);
            }
        }
        // On a short text PCRE2's interpreter may take twice as long.
        if text.len() <= MAX_SHORT_TEXT_BYTES
            && self.counted().is_some_and(|it| !it.is_machine_code())
            && let Ok(found) = self.run(text, is_exact, &with_fancy)
        {
            return Ok(found);
        }
        let found = self.search_counted((text, start), from_pcre);
        found.or_else(|GaveUp| {
            // What has used up PCRE2's steps reads much of the text at each backtrack. The usual
            // limit would take seconds to reach, and still not get through a text this long.
            let is_costly = !self.0.is_regular && self.counted().is_some();
            match is_costly && text.len() > MAX_QUADRATIC_TEXT_BYTES {
                true => self.run_within(BACKTRACK_LIMITS.len() - 1, text, is_exact, with_fancy),
                false => self.run(text, is_exact, with_fancy),
            }
        })
    }

    fn search_counted<T>(
        &self,
        (text, start): (&str, usize),
        read: impl Fn(&Offsets) -> T,
    ) -> Result<Option<T>, GaveUp> {
        let steps = BASE_STEPS + STEPS_PER_BYTE * text.len().saturating_sub(start);
        self.counted()
            .ok_or(GaveUp)?
            .search((text, start), steps, read)
    }

    fn counted(&self) -> Option<&Program> {
        let compile = || {
            let pattern = pcre_syntax::print(&parse(&self.0.translation)?, true)?;
            Program::compile(&pattern, false)
        };
        self.0.counted.get_or_init(compile).as_ref()
    }

    fn may_differ_at_end(&self, text: &str) -> bool {
        self.0.translation.exact.is_some() && text.ends_with('\n')
    }

    fn run<T>(
        &self,
        text: &str,
        is_exact: bool,
        attempt: impl Fn(&Regex) -> fancy_regex::Result<T>,
    ) -> Result<T, TooSlow> {
        let tier = BACKTRACK_LIMITS.partition_point(|&(len, _)| len < text.len());
        self.run_within(tier, text, is_exact, attempt)
    }

    /// `tier` is a place in [`BACKTRACK_LIMITS`].
    fn run_within<T>(
        &self,
        tier: usize,
        text: &str,
        is_exact: bool,
        attempt: impl Fn(&Regex) -> fancy_regex::Result<T>,
    ) -> Result<T, TooSlow> {
        if self.0.translation.is_quadratic && text.len() > MAX_QUADRATIC_TEXT_BYTES {
            return Err(TooSlow(self.to_string()));
        }
        let Translation { quick, exact, .. } = &self.0.translation;
        let pattern = exact.as_ref().filter(|_| is_exact).unwrap_or(quick);
        let program = &self.0.programs[tier][usize::from(is_exact)];
        let program = program.get_or_init(|| compile(pattern, tier).ok());
        let outcome = program.as_ref().and_then(|regex| attempt(regex).ok());
        outcome.ok_or_else(|| TooSlow(self.to_string()))
    }
}

fn parse(translation: &Translation) -> Option<Expr> {
    Some(Expr::parse_tree(&translation.quick).ok()?.expr)
}

fn compile(pattern: &str, tier: usize) -> Result<Regex, String> {
    let mut builder = RegexBuilder::new(pattern);
    let built = builder.backtrack_limit(BACKTRACK_LIMITS[tier].1).build();
    built.map_err(|error| match error {
        // The position would be one in the translation.
        fancy_regex::Error::ParseError(_, cause) => cause.to_string(),
        other => other.to_string(),
    })
}

/// A match.
#[derive(Debug, PartialEq, Eq)]
pub struct Captures(Box<Offsets>);

impl Captures {
    fn of_pcre(offsets: &Offsets) -> Self {
        Self(offsets.into())
    }

    fn of_fancy(captures: fancy_regex::Captures<'_, str>) -> Self {
        let groups = captures.iter();
        let offsets = groups.map(|group| group.map_or([UNSET; 2], |it| [it.start(), it.end()]));
        Self(offsets.collect())
    }

    /// How many groups the pattern has, besides the whole match.
    pub fn group_count(&self) -> usize {
        self.0.len() - 1
    }

    /// Where a group matched, if it took part. Group 0 is the whole match.
    #[inline]
    pub fn get(&self, number: usize) -> Option<Range<usize>> {
        let &[start, end] = self.0.get(number)?;
        (start != UNSET).then_some(start..end)
    }

    /// Where the last of these groups that took part matched.
    #[inline]
    pub fn last_of(&self, numbers: &[usize]) -> Option<Range<usize>> {
        numbers.iter().rev().find_map(|&number| self.get(number))
    }
}

/// Bytes as text, with a `?` for each invalid sequence, as Fluentd matches them.
pub fn scrub(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes) {
        return Cow::Borrowed(text);
    }
    let chunks = bytes.utf8_chunks();
    let pieces = chunks.flat_map(|chunk| [chunk.valid(), &"?"[..chunk.invalid().len().min(1)]]);
    Cow::Owned(pieces.collect())
}

impl fmt::Display for Regexp {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Flags {
            ignore_case,
            dot_all,
            ..
        } = self.0.flags;
        let (i, m) = (
            if ignore_case { "i" } else { "" },
            if dot_all { "m" } else { "" },
        );
        write!(out, "/{}/{i}{m}", self.0.source)
    }
}

impl fmt::Debug for Regexp {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

/// Reads a pattern as a conf writes it.
impl FromStr for Regexp {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some(rest) = text.strip_prefix('/') else {
            return Self::new(text, Flags::default());
        };
        // Fluentd reads `/v1` as the empty pattern, with which an <exclude> drops every event.
        let closed = rest.rsplit_once('/');
        let Some((source, options)) = closed.filter(|(_, options)| options.len() <= "im".len())
        else {
            return Err(format!(
                "`{text}` begins with a slash, so it must end with one; write \\/ for a slash itself"
            ));
        };
        // Fluentd takes no notice of any other letter, `x` included.
        let flags = Flags {
            ignore_case: options.contains('i'),
            dot_all: options.contains('m'),
            extended: false,
        };
        Self::new(source, flags)
    }
}
