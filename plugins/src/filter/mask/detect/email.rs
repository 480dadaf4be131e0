//! E-mail addresses, also with letters beyond ASCII and with `%40` for the `@`.

use super::{Found, run_end, run_start};

pub(super) fn find(text: &[u8], found: Found<'_>) {
    let mut floor = 0;
    for at in memchr::memchr2_iter(b'@', b'%', text) {
        let domain = match text[at..] {
            [b'@', ..] => at + 1,
            [b'%', b'4', b'0', ..] => at + 3,
            _ => continue,
        };
        let Some(end) = domain_end(text, domain) else {
            continue;
        };
        let start = floor + run_start(&text[floor..], at - floor, is_local);
        // A leading apostrophe is a quote.
        let start = run_end(&text[..at], start, |byte| byte == b'\'');
        if start < at {
            found(start..end);
            floor = end;
        }
    }
}

fn is_letter(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || !byte.is_ascii()
}

fn is_local(byte: u8) -> bool {
    is_letter(byte) || matches!(byte, b'0'..=b'9' | b'.' | b'_' | b'%' | b'+' | b'-' | b'\'')
}

/// The last label must begin with two letters, so `package@1.2.3` is no address.
fn domain_end(text: &[u8], mut at: usize) -> Option<usize> {
    let mut end = None;
    loop {
        let dot = run_end(text, at, |it| {
            is_letter(it) || matches!(it, b'0'..=b'9' | b'-')
        });
        if dot == at || text.get(dot) != Some(&b'.') {
            return end;
        }
        at = dot + 1;
        end = Some(run_end(text, at, is_letter))
            .filter(|letters_end| letters_end - at >= 2)
            .or(end);
    }
}
