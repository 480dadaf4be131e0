//! Ruby's regular expressions, with their meaning kept and their running time bounded.
//!
//! A pattern is translated, since the same text means something else in Rust. Most then run in
//! linear time. One with look-around, a back-reference or an atomic group needs backtracking, which
//! gives up after a number of steps.

mod class;
#[cfg(test)]
mod tests;
mod translate;

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use fancy_regex::{Regex, RegexBuilder};

pub use translate::Flags;
use translate::{Translation, translate};

/// For texts up to each length, how often to backtrack. One step may read the whole text, so the
/// longer it is, the fewer are allowed.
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
            translation,
            programs: Default::default(),
        };
        compiled.programs[0][0].get_or_init(|| Some(first));
        Ok(Self(Arc::new(compiled)))
    }

    /// The pattern as it was written.
    pub fn source(&self) -> &str {
        &self.0.source
    }

    /// Each name of a group once, with the numbers of the groups that bear it.
    pub fn names(&self) -> &[(String, Vec<usize>)] {
        &self.0.translation.names
    }

    /// Whether the pattern occurs in `text`.
    pub fn is_match(&self, text: &str) -> Result<bool, TooSlow> {
        let found = self.run(text, false, |regex| regex.is_match(text))?;
        match found && self.may_differ_at_end(text) {
            true => self.find_at(text, 0).map(|found| found.is_some()),
            false => Ok(found),
        }
    }

    /// The first match that starts at `start` or later.
    pub fn find_at(&self, text: &str, start: usize) -> Result<Option<Range<usize>>, TooSlow> {
        let find = |regex: &Regex| Ok(regex.find_from_pos(text, start)?.map(|m| m.range()));
        self.search(text, find, |found| found.end)
    }

    /// The first match with its groups.
    pub fn captures<'t>(&self, text: &'t str) -> Result<Option<Captures<'t>>, TooSlow> {
        let capture = |regex: &Regex| Ok(regex.captures(text)?.map(Captures));
        self.search(text, capture, |found| found.get(0).map_or(0, |all| all.end))
    }

    /// Ruby's `^` does not match after a final newline. Saying so needs backtracking, so the exact
    /// form runs only where the quick one may have matched there.
    fn search<T>(
        &self,
        text: &str,
        attempt: impl Fn(&Regex) -> fancy_regex::Result<Option<T>>,
        end_of: impl Fn(&T) -> usize,
    ) -> Result<Option<T>, TooSlow> {
        match self.run(text, false, &attempt)? {
            Some(found) if end_of(&found) == text.len() && self.may_differ_at_end(text) => {
                self.run(text, true, &attempt)
            }
            found => Ok(found),
        }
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
        if self.0.translation.is_quadratic && text.len() > MAX_QUADRATIC_TEXT_BYTES {
            return Err(TooSlow(self.to_string()));
        }
        let Translation { quick, exact, .. } = &self.0.translation;
        let pattern = exact.as_ref().filter(|_| is_exact).unwrap_or(quick);
        let tier = BACKTRACK_LIMITS.partition_point(|&(len, _)| len < text.len());
        let program = &self.0.programs[tier][usize::from(is_exact)];
        let program = program.get_or_init(|| compile(pattern, tier).ok());
        let outcome = program.as_ref().and_then(|regex| attempt(regex).ok());
        outcome.ok_or_else(|| TooSlow(self.to_string()))
    }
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
pub struct Captures<'t>(fancy_regex::Captures<'t, str>);

impl Captures<'_> {
    /// Where a group matched, if it took part. Group 0 is the whole match.
    pub fn get(&self, number: usize) -> Option<Range<usize>> {
        self.0.get(number).map(|group| group.range())
    }

    /// Where the last of these groups that took part matched.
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

impl logchute_conf::Value for Regexp {
    fn kind() -> String {
        "regexp".to_owned()
    }

    fn parse(text: &str) -> Result<Self, String> {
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
