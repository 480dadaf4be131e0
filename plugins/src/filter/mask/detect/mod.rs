//! The built-in detectors: scanners over bytes, whose time is linear in the text.
//!
//! `tests.rs` has the pattern that each is held to.

mod card;
mod email;
mod ip;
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

/// For each byte, a 1 in the lane of its class. The sum over a short text counts every class.
const CLASSES: [u64; 256] = {
    let mut classes = [0; 256];
    let mut byte = 0;
    while byte < classes.len() {
        classes[byte] = match byte as u8 {
            b'0'..=b'9' => 1,
            b'.' => 1 << 8,
            b':' => 1 << 16,
            b'@' | b'%' => 1 << 24,
            b'=' => 1 << 32,
            b'b' | b'B' | b'J' => 1 << 40,
            _ => 0,
        };
        byte += 1;
    }
    classes
};

impl Detectors {
    /// Those for which `text` has the bytes that a match needs. Most values have them for none.
    #[inline]
    pub(super) fn possible_in(text: &[u8]) -> Self {
        if text.len() > usize::from(u8::MAX) {
            return ALL.into_iter().collect();
        }
        let class = |byte: u8| CLASSES[usize::from(byte)];
        let (quads, rest) = text.as_chunks();
        let mut sum = 0;
        for &[a, b, c, d] in quads {
            sum += class(a) + class(b) + class(c) + class(d);
        }
        for &byte in rest {
            sum += class(byte);
        }
        if sum == 0 {
            return Self(0);
        }
        let [digits, dots, colons, ats, equals, initials, ..] = sum.to_le_bytes();
        let bit = |detector: Detector, is_possible: bool| u8::from(is_possible) << detector as u8;
        let may_be_ip = (digits >= 4) & (dots >= 3) | (digits > 0) & (colons >= 2);
        Self(
            bit(Detector::Email, (ats > 0) & (dots > 0))
                | bit(Detector::Card, usize::from(digits) >= card::MIN_DIGITS)
                | bit(Detector::Ip, may_be_ip)
                | bit(Detector::Bearer, (initials > 0) & (text.len() >= 15))
                | bit(Detector::UrlSecret, (equals > 0) | (ats > 0) & (colons > 0)),
        )
    }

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
