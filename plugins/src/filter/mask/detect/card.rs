//! Card numbers: 13 to 19 digits that begin with 2 to 6 and pass the Luhn check.
//!
//! Unix times in milliseconds and finer begin with 1, so they are left alone.

use super::{Found, is_digit, number_starts, run_end, run_start};

const MIN_DIGITS: usize = 13;
const MAX_DIGITS: usize = 19;

/// Digits within this many hexadecimal ones are part of a digest or an id.
const DIGEST_DIGITS: usize = 32;

/// How cards group their digits, the longest first.
const GROUPINGS: [&[usize]; 7] = [
    &[4, 4, 4, 4, 3],
    &[4, 4, 4, 4],
    &[4, 4, 4, 3],
    &[4, 4, 4, 2],
    &[4, 4, 4, 1],
    &[4, 6, 5],
    &[4, 6, 4],
];

pub(super) fn find(text: &[u8], found: Found<'_>) {
    let mut end = 0;
    while end < text.len() {
        let run = run_end(text, end, |byte| !is_digit(byte));
        end = run_end(text, run, is_digit);
        if end - run < 4 {
            continue;
        }
        for start in number_starts(text, run).filter(|&at| matches!(text[at], b'2'..=b'6')) {
            let is_valid = |&end: &usize| passes_luhn(&text[start..end]);
            let card_end = match end - start {
                4 => (GROUPINGS.iter())
                    .find_map(|groups| grouped_end(text, end, &groups[1..]).filter(is_valid)),
                MIN_DIGITS..=MAX_DIGITS if stands_alone(text, start) => Some(end).filter(is_valid),
                _ => None,
            };
            if let Some(end) = card_end {
                found(start..end);
            }
        }
    }
}

fn grouped_end(text: &[u8], at: usize, groups: &[usize]) -> Option<usize> {
    groups.iter().try_fold(at, |at, &len| {
        matches!(text.get(at)?, b' ' | b'-' | b'+' | b'.').then_some(())?;
        Some(run_end(text, at + 1, is_digit)).filter(|end| end - at - 1 == len)
    })
}

/// Whether the digits at `start` are neither a fraction nor a part of a digest.
fn stands_alone(text: &[u8], start: usize) -> bool {
    let from = start.saturating_sub(DIGEST_DIGITS);
    let near = &text[from..text.len().min(start + DIGEST_DIGITS)];
    let is_hex = |byte: u8| byte.is_ascii_hexdigit();
    let hex_digits = run_end(near, start - from, is_hex) - run_start(near, start - from, is_hex);
    hex_digits < DIGEST_DIGITS && !matches!(text[..start], [.., b'0'..=b'9', b'.'])
}

fn passes_luhn(number: &[u8]) -> bool {
    const DOUBLED: [u8; 10] = [0, 2, 4, 6, 8, 1, 3, 5, 7, 9];
    let digits = number.iter().rev().filter(|byte| byte.is_ascii_digit());
    let weigh = |(place, byte): (usize, &u8)| match place % 2 {
        0 => byte - b'0',
        _ => DOUBLED[usize::from(byte - b'0')],
    };
    digits.enumerate().map(weigh).sum::<u8>() % 10 == 0
}
