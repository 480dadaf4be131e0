//! IPv4 and IPv6 addresses.

use super::{Found, is_digit, number_starts, run_end, run_start};

pub(super) fn find(text: &[u8], found: Found<'_>) {
    let mut floor = 0;
    for at in memchr::memchr2_iter(b'.', b':', text) {
        if at < floor {
            continue;
        }
        let address = match text[at] {
            b'.' => {
                let run = run_start(text, at, is_digit);
                let mut starts = number_starts(text, run).filter(|&start| start >= floor);
                starts.find_map(|start| Some(start..v4_end(text, start)?))
            }
            _ => v6_start(text, at)
                .filter(|&start| start >= floor)
                .and_then(|start| Some(start..v6_end(text, start)?))
                // Without a digit it is more likely a name, such as `Face::add`.
                .filter(|range| text[range.clone()].iter().any(u8::is_ascii_digit)),
        };
        if let Some(address) = address {
            floor = address.end;
            found(address);
        }
    }
}

fn v4_end(text: &[u8], mut at: usize) -> Option<usize> {
    for octet in 0..4 {
        if octet > 0 {
            (text.get(at) == Some(&b'.')).then_some(())?;
            at += 1;
        }
        let end = run_end(text, at, is_digit);
        match text[at..end] {
            [_] | [_, _] => {}
            [a, b, c] if u32::from_be_bytes([0, a, b, c]) <= u32::from_be_bytes(*b"\x00255") => {}
            _ => return None,
        }
        at = end;
    }
    Some(at)
}

/// Where an address would begin whose first colon is at `colon`. A group of four digits may follow
/// a letter, as it does after `\n` or a colour code. A shorter one would be the `d` of `std::`.
fn v6_start(text: &[u8], colon: usize) -> Option<usize> {
    let start = run_start(text, colon, is_hex).max(colon.saturating_sub(4));
    (colon - start == 4 || start == 0 || !text[start - 1].is_ascii_alphanumeric()).then_some(start)
}

/// The end of the longest address at `at` that no letter or digit follows.
fn v6_end(text: &[u8], mut at: usize) -> Option<usize> {
    let ends_word = |at: usize| !text.get(at).is_some_and(u8::is_ascii_alphanumeric);
    let (mut groups, mut has_gap, mut end) = (0, false, None);
    loop {
        if !has_gap && groups < 8 && text[at..].starts_with(b"::") {
            (has_gap, at) = (true, at + 2);
            end = Some(at).filter(|&at| ends_word(at));
        } else if groups > 0 {
            if text.get(at) != Some(&b':') {
                return end;
            }
            at += 1;
        }
        let may_end_with = |groups| if has_gap { groups < 8 } else { groups == 8 };
        if may_end_with(groups + 2)
            && let Some(end) = v4_end(text, at)
        {
            return Some(end);
        }
        let digits = run_end(text, at, is_hex) - at;
        if !(1..=4).contains(&digits) || groups == 8 {
            return end;
        }
        (at, groups) = (at + digits, groups + 1);
        if may_end_with(groups) && ends_word(at) {
            end = Some(at);
        }
    }
}

fn is_hex(byte: u8) -> bool {
    byte.is_ascii_hexdigit()
}
