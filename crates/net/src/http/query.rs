//! Percent-encodes what clients such as `curl -g` leave raw in a query.
//!
//! Fluentd takes `?json={"a":1}`, and hyper's parser refuses it, with no option to allow it.

/// The place in a request's first line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Position {
    #[default]
    Method,
    Path,
    Query,
    /// Headers and bodies pass unchanged.
    Past,
}

impl Position {
    /// Moves over `bytes`, and gives their replacement if they need one.
    pub fn escape(&mut self, bytes: &[u8]) -> Option<Vec<u8>> {
        let (mut escaped, mut copied) = (Vec::new(), 0);
        for (at, &byte) in bytes.iter().enumerate() {
            match (*self, byte) {
                (Self::Method, b'A'..=b'Z') => {}
                (Self::Method, b' ') => *self = Self::Path,
                (Self::Method | Self::Past, _) | (_, ..=b' ') => {
                    *self = Self::Past;
                    break;
                }
                (Self::Path, b'?') => *self = Self::Query,
                (Self::Query, b'"' | b'<' | b'>' | 0x80..) => {
                    escaped.extend_from_slice(&bytes[copied..at]);
                    escaped.extend(percent_encoding::percent_encode_byte(byte).bytes());
                    copied = at + 1;
                }
                (Self::Path | Self::Query, _) => {}
            }
        }
        (copied > 0).then(|| [&escaped, &bytes[copied..]].concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_query_changes_however_the_request_is_cut() {
        let sent = "POST /\"?j={\"é<\":1} HTTP/1.1\r\nA: ?\"\r\n\r\nPOST /?\"";
        let expected = "POST /\"?j={%22%C3%A9%3C%22:1} HTTP/1.1\r\nA: ?\"\r\n\r\nPOST /?\"";
        for size in 1..=sent.len() {
            let mut position = Position::default();
            let pieces = sent.as_bytes().chunks(size);
            let read = pieces.flat_map(|piece| position.escape(piece).unwrap_or(piece.into()));
            assert_eq!(String::from_utf8(read.collect()).unwrap(), expected);
        }
    }
}
