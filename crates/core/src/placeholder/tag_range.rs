//! Several parts of a tag, as in `${tag[1..-1]}`.

use std::fmt;

/// A range of parts, with Ruby's rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TagRange {
    first: isize,
    last: isize,
    excludes_last: bool,
}

impl TagRange {
    /// Reads `1..-1` or `0...2`.
    pub fn parse(text: &str) -> Option<Self> {
        let (first, rest) = text.split_once("..")?;
        let excluded = rest.strip_prefix('.');
        Some(Self {
            first: first.parse().ok()?,
            last: excluded.unwrap_or(rest).parse().ok()?,
            excludes_last: excluded.is_some(),
        })
    }

    /// Those parts of `tag`, with the dots between them.
    pub fn of(self, tag: &str) -> &str {
        let tag = tag.trim_end_matches('.');
        let count = tag.split('.').count() as isize;
        let from_start = |index: isize| if index < 0 { index + count } else { index };
        let first = from_start(self.first);
        let end = from_start(self.last).saturating_add(isize::from(!self.excludes_last));
        let end = end.min(count);
        if first < 0 || first >= end {
            return "";
        }
        let offset = |parts: isize| -> usize {
            let before = tag.split('.').take(parts.unsigned_abs());
            before.map(|part| part.len() + 1).sum()
        };
        &tag[offset(first)..offset(end) - 1]
    }
}

impl fmt::Display for TagRange {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dots = if self.excludes_last { "..." } else { ".." };
        write!(out, "${{tag[{}{dots}{}]}}", self.first, self.last)
    }
}
