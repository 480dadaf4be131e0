//! Query strings and forms. Values stay bytes, since one may be MessagePack.

use bytes::Bytes;
use memchr::memmem;

use super::Rejection;

/// Far beyond any real form; it bounds the table.
const MOST_FIELDS: usize = 256;

/// Named values, in the order they were sent.
#[derive(Debug, Default)]
pub struct Fields(Vec<(Bytes, Bytes)>);

impl Fields {
    /// The last value of that name.
    pub fn get(&self, name: &str) -> Option<&Bytes> {
        self.0
            .iter()
            .rfind(|(key, _)| key == name)
            .map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Bytes, Bytes)> {
        self.0.iter()
    }

    pub fn push(&mut self, name: impl Into<Bytes>, value: Bytes) -> Result<(), Rejection> {
        if self.0.len() == MOST_FIELDS {
            return Err(Rejection::bad(format!(
                "there are more than {MOST_FIELDS} parameters"
            )));
        }
        self.0.push((name.into(), value));
        Ok(())
    }

    /// Adds the fields of `a=1&b=2`.
    pub fn read_urlencoded(&mut self, text: &[u8]) -> Result<(), Rejection> {
        for pair in text
            .split(|&byte| byte == b'&')
            .filter(|pair| !pair.is_empty())
        {
            let mut parts = pair.splitn(2, |&byte| byte == b'=').map(unescape);
            self.push(
                parts.next().unwrap_or_default(),
                parts.next().unwrap_or_default(),
            )?;
        }
        Ok(())
    }

    /// Adds the parts of a `multipart/form-data` body.
    pub fn read_multipart(&mut self, body: &Bytes, content_type: &str) -> Result<(), Rejection> {
        let malformed = || Rejection::bad("the multipart form is malformed");
        let boundary = attribute(content_type, "boundary").ok_or_else(malformed)?;
        let delimiter = format!("\r\n--{boundary}").into_bytes();
        // The first delimiter may come without a line break before it.
        let (_, mut rest) = split(body, &delimiter[2..]).ok_or_else(malformed)?;
        // As in Fluentd, the last delimiter may lack its two dashes.
        while !rest.starts_with(b"--") && !rest.trim_ascii().is_empty() {
            let (part, after) = split(rest, &delimiter).ok_or_else(malformed)?;
            let (head, value) = split(part, b"\r\n\r\n").ok_or_else(malformed)?;
            let head = String::from_utf8_lossy(head);
            let name = head
                .lines()
                .find_map(|line| attribute(line, "name"))
                .unwrap_or_default();
            self.push(name.to_owned(), body.slice_ref(value))?;
            rest = after;
        }
        Ok(())
    }
}

fn unescape(text: &[u8]) -> Bytes {
    let mut plain = Vec::with_capacity(text.len());
    for (index, word) in text.split(|&byte| byte == b'+').enumerate() {
        plain.extend((index > 0).then_some(b' '));
        plain.extend(percent_encoding::percent_decode(word));
    }
    plain.into()
}

fn split<'a>(bytes: &'a [u8], separator: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    let at = memmem::find(bytes, separator)?;
    Some((&bytes[..at], &bytes[at + separator.len()..]))
}

/// The value of `; name="value"` in a header.
fn attribute<'a>(header: &'a str, name: &str) -> Option<&'a str> {
    let mut attributes = header
        .split(';')
        .filter_map(|part| part.trim().split_once('='));
    let (_, value) = attributes.find(|(key, _)| key.eq_ignore_ascii_case(name))?;
    Some(value.trim_matches('"'))
}
