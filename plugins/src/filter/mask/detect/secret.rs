//! Bearer tokens, and the secrets in URLs. Only the secret is matched, not the word before it.

use super::{Found, run_end, run_start};

const MIN_TOKEN_BYTES: usize = 8;

/// A parameter is a secret if its name ends in one of these.
#[rustfmt::skip]
pub(super) const SECRET_ENDINGS: [&str; 17] = [
    "auth", "authorization", "credential", "credentials", "jwt", "key", "pass", "passwd",
    "password", "pwd", "secret", "session", "session_id", "sessionid", "sig", "signature", "token",
];

/// What follows `Bearer`, and JSON web tokens wherever they stand.
pub(super) fn find_tokens(text: &[u8], found: Found<'_>) {
    // Text that has been read as a token, or as the header of one, is not read again.
    let (mut bearer_floor, mut web_floor) = (0, 0);
    for at in memchr::memchr3_iter(b'b', b'B', b'J', text) {
        if text[at] == b'J' {
            if at >= web_floor + 2 && text[..at].ends_with(b"ey") {
                web_floor = web_token(text, at - 2, found);
            }
        } else if let Some((word, rest)) = text[at..].split_first_chunk::<6>()
            && word.eq_ignore_ascii_case(b"bearer")
        {
            let start = match rest {
                [b' ' | b'\t', ..] => run_end(text, at + 6, |it| matches!(it, b' ' | b'\t')),
                [b'+', ..] => at + 7,
                [b'%', b'2', b'0', ..] => at + 9,
                _ => continue,
            };
            if start >= bearer_floor {
                bearer_floor = run_end(text, start, is_in_token);
                if bearer_floor - start >= MIN_TOKEN_BYTES {
                    found(start..bearer_floor);
                }
            }
        }
    }
}

/// Reports the token at `start` if there is one, and says where to look for the next.
fn web_token(text: &[u8], start: usize, found: Found<'_>) -> usize {
    let header_end = run_end(text, start, is_base64);
    let (mut end, mut parts) = (header_end, 1);
    // An encrypted token has five parts.
    while parts < 5 && text.get(end) == Some(&b'.') {
        let next = run_end(text, end + 1, is_base64);
        if parts >= 3 && next == end + 1 {
            break;
        }
        (end, parts) = (next, parts + 1);
    }
    if header_end - start < 13 || parts < 3 {
        return header_end;
    }
    found(start..end);
    end
}

fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_')
}

fn is_in_token(byte: u8) -> bool {
    is_base64(byte) || matches!(byte, b'.' | b'~' | b'+' | b'/' | b'=' | b'%')
}

/// The `user:password` before a host, and the values of parameters such as `access_token`.
pub(super) fn find_in_urls(text: &[u8], found: Found<'_>) {
    let mut floor = 0;
    for at in memchr::memchr2_iter(b'=', b':', text) {
        if text[at..].starts_with(b"://") {
            let start = at + 3;
            let end = run_end(text, start, |it| {
                is_in_url(it) && !matches!(it, b'/' | b'?')
            });
            if let Some(len @ 1..) = memchr::memrchr(b'@', &text[start..end]) {
                found(start..start + len);
            }
        } else if text[at] == b'=' && at >= floor && ends_in_secret_name(&text[..at]) {
            floor = run_end(text, at + 1, |it| is_in_url(it) && it != b'&');
            if floor > at + 1 {
                found(at + 1..floor);
            }
        }
    }
}

fn is_in_url(byte: u8) -> bool {
    byte > b' ' && !matches!(byte, b'"' | b'<' | b'>')
}

fn ends_in_secret_name(text: &[u8]) -> bool {
    let is_in_name = |byte| is_base64(byte) || matches!(byte, b'.' | b'[' | b']');
    let (before, name) = text.split_at(run_start(text, text.len(), is_in_name));
    let name = name.strip_suffix(b"]").unwrap_or(name);
    let ends_in = |ending: &&str| {
        let start = name.len().checked_sub(ending.len());
        start.is_some_and(|start| name[start..].eq_ignore_ascii_case(ending.as_bytes()))
    };
    // The backslash is that of `\u0026`, which some writers of JSON put for `&`.
    matches!(before, [] | [.., b'?' | b'&' | b';' | b'#' | b'\\'])
        && SECRET_ENDINGS.iter().any(ends_in)
}
