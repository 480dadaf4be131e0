//! The built-in detectors: scanners over bytes, whose time is linear in the text.
//!
//! `tests.rs` has the pattern that each is held to.

mod card;
mod email;
mod ip;
mod prefilter;
mod secret;
#[cfg(test)]
mod tests;

use std::ops::Range;

use logchute_conf::choices;

choices! {
    /// A kind of text.
    pub(super) enum Detector {
        Email = "email",
        Card = "card",
        Ip = "ip",
        Bearer = "bearer",
        UrlSecret = "url_secret",
    }
}

const ALL: [Detector; 5] = [
    Detector::Email,
    Detector::Card,
    Detector::Ip,
    Detector::Bearer,
    Detector::UrlSecret,
];

/// Takes each match.
type Found<'a> = &'a mut dyn FnMut(Range<usize>);

impl Detector {
    /// Reports each match. They may overlap, and come in any order.
    pub(super) fn find(self, text: &[u8], found: Found<'_>) {
        match self {
            Self::Email => email::find(text, found),
            Self::Card => card::find(text, found),
            Self::Ip => ip::find(text, found),
            Self::Bearer => secret::find_tokens(text, found),
            Self::UrlSecret => secret::find_in_urls(text, found),
        }
    }

    pub(super) fn label(self) -> &'static [u8] {
        match self {
            Self::Email => b"[email]",
            Self::Card => b"[card]",
            Self::Ip => b"[ip]",
            Self::Bearer => b"[bearer]",
            Self::UrlSecret => b"[url_secret]",
        }
    }
}

/// A set of detectors.
#[derive(Clone, Copy)]
pub(super) struct Detectors(u8);

impl Detectors {
    #[inline]
    pub(super) fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Those that are in both sets.
    pub(super) fn among(self, other: Self) -> impl Iterator<Item = Detector> {
        super::settings::members((self.0 & other.0).into()).map(|number| ALL[number])
    }
}

impl FromIterator<Detector> for Detectors {
    fn from_iter<T: IntoIterator<Item = Detector>>(detectors: T) -> Self {
        Self((detectors.into_iter()).fold(0, |set, detector| set | 1 << detector as u8))
    }
}

/// Where the bytes from `start` on stop being of a class.
#[inline(always)]
fn run_end(text: &[u8], start: usize, is_member: impl Fn(u8) -> bool) -> usize {
    let mut end = start;
    while end < text.len() && is_member(text[end]) {
        end += 1;
    }
    end
}

/// Where the bytes of a class before `end` begin.
#[inline(always)]
fn run_start(text: &[u8], end: usize, is_member: impl Fn(u8) -> bool) -> usize {
    let mut start = end;
    while start > 0 && is_member(text[start - 1]) {
        start -= 1;
    }
    start
}

#[inline(always)]
fn is_digit(byte: u8) -> bool {
    byte.is_ascii_digit()
}

/// Where a number may begin in the run of digits at `start`: there, or after an escape like `%20`.
#[inline(always)]
fn number_starts(text: &[u8], start: usize) -> impl Iterator<Item = usize> {
    let is_escape = start > 0
        && text[start - 1] == b'%'
        && matches!(text[start..], [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', ..]);
    [start, start + 2]
        .into_iter()
        .take(1 + usize::from(is_escape))
}
