//! Masking the matches in one text.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Range;

use logchute_core::regexp::{Regexp, TooSlow};

use super::action::MASKED;
use super::detect::{Detector, Detectors};
use super::settings::{RuleSet, Rules, members};

pub(super) struct Match {
    range: Range<usize>,
    pub(super) rule: usize,
    /// `None` for the rule's pattern.
    pub(super) detector: Option<Detector>,
}

/// Appends what the rules in `set` find in `text`.
#[inline]
pub(super) fn find(
    rules: &Rules,
    set: RuleSet,
    text: &[u8],
    matches: &mut Vec<Match>,
) -> Result<(), TooSlow> {
    let possible = Detectors::possible_in(text);
    match possible.is_empty() && set & rules.with_pattern == 0 {
        true => Ok(()),
        false => search(rules, set, possible, text, matches),
    }
}

fn search(
    rules: &Rules,
    set: RuleSet,
    possible: Detectors,
    text: &[u8],
    matches: &mut Vec<Match>,
) -> Result<(), TooSlow> {
    for rule in members(set) {
        let mut add = |range, detector| {
            matches.push(Match {
                range,
                rule,
                detector,
            });
        };
        for detector in rules.list[rule].detectors.among(possible) {
            detector.find(text, &mut |range| add(range, Some(detector)));
        }
        if let Some(pattern) = &rules.list[rule].pattern {
            find_pattern(pattern, &as_str(text), |range| add(range, None))?;
        }
    }
    Ok(())
}

fn find_pattern(
    pattern: &Regexp,
    text: &str,
    mut add: impl FnMut(Range<usize>),
) -> Result<(), TooSlow> {
    let mut at = 0;
    while at < text.len()
        && let Some(found) = pattern.find_at(text, at)?
    {
        at = text.ceil_char_boundary(found.end.max(found.start + 1));
        if !found.is_empty() {
            add(found);
        }
    }
    Ok(())
}

/// Puts a `?` for each invalid byte, so that offsets stay as they are.
fn as_str(text: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(text) {
        return Cow::Borrowed(text);
    }
    let chunks = text.utf8_chunks();
    Cow::Owned(String::from_iter(chunks.flat_map(|chunk| {
        [chunk.valid(), &"???"[..chunk.invalid().len()]]
    })))
}

/// Appends `text` with its matches masked. Matches that overlap are masked as one.
pub(super) fn rewrite(rules: &Rules, text: &[u8], matches: &mut [Match], out: &mut Vec<u8>) {
    let action = |found: &Match| &rules.list[found.rule].action;
    matches.sort_by_key(|it| (it.range.start, Reverse(it.range.end), action(it).leniency()));
    let (mut copied, mut rest) = (0, &*matches);
    while let Some(first) = rest.split_off_first() {
        out.extend_from_slice(&text[copied..first.range.start]);
        copied = first.range.end;
        let mut is_alone = true;
        while let [next, later @ ..] = rest
            && next.range.start < copied
        {
            is_alone &= next.range == first.range;
            (copied, rest) = (copied.max(next.range.end), later);
        }
        // The part that an action keeps might be what another rule has matched.
        if is_alone || (copied == first.range.end && !action(first).keeps_a_part()) {
            action(first).write(&text[first.range.clone()], first.detector, out);
        } else {
            out.extend_from_slice(MASKED);
        }
    }
    out.extend_from_slice(&text[copied..]);
}
