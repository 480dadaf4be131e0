//! `char_encoding`.

use encoding_rs::UTF_8;
use logchute_event::{Cursor, Token, Value, pack};

use crate::parse::charset::Charset;

/// What becomes of the strings in a record.
#[derive(Clone, Copy, Debug)]
pub(super) struct Conversion {
    from: Source,
    /// Whether another encoding than UTF-8 was asked for. Events are always in UTF-8.
    pub(super) has_other_target: bool,
}

#[derive(Clone, Copy, Debug)]
enum Source {
    /// The bytes stay, as a string.
    Text,
    /// The bytes stay, as binary data.
    Binary,
    /// Each byte that is not ASCII is replaced.
    Ascii,
    /// `encoding_rs` would read this as Windows-1252.
    Latin1,
    Other(&'static encoding_rs::Encoding),
}

impl logchute_conf::Value for Conversion {
    fn kind() -> String {
        "encoding, or FROM:TO".to_owned()
    }

    fn parse(text: &str) -> Result<Self, String> {
        let (name, target) = match text.split_once(':') {
            Some((name, target)) => (name, Some(Charset::parse(target)?)),
            None => (text, None),
        };
        let is_named =
            |names: [&str; 2]| names.iter().any(|it| it.eq_ignore_ascii_case(name.trim()));
        let from = match (Charset::parse(name)?.0, target) {
            (None, None) if is_named(["binary", "ascii-8bit"]) => Source::Binary,
            (None, None) => Source::Text,
            (None, Some(_)) => Source::Ascii,
            (Some(from), None) if from == UTF_8 => Source::Text,
            _ if is_named(["iso-8859-1", "iso8859-1"]) => Source::Latin1,
            (Some(from), _) => Source::Other(from),
        };
        let has_other_target = target.is_some_and(|it| it.0 != Some(UTF_8));
        Ok(Self {
            from,
            has_other_target,
        })
    }
}

impl Conversion {
    /// Appends the record with its values converted at any depth, and its keys as they are.
    pub(super) fn write(self, record: &[u8], out: &mut Vec<u8>) {
        let mut cursor = Cursor::new(record);
        // For each open container, how many members are left, and whether it is a map.
        let mut open: Vec<(u64, bool)> = Vec::new();
        loop {
            while open.pop_if(|it| it.0 == 0).is_some() {}
            let is_key = open
                .last()
                .is_some_and(|&(left, is_map)| is_map && left % 2 == 0);
            if let Some((left, _)) = open.last_mut() {
                *left -= 1;
            }
            let before = cursor.rest();
            match cursor.token() {
                None => return,
                Some(Token::Str(bytes) | Token::Bin(bytes)) if !is_key => {
                    self.convert(bytes, out);
                    continue;
                }
                Some(Token::Array(len)) => open.push((len.into(), false)),
                Some(Token::Map(len)) => open.push((2 * u64::from(len), true)),
                Some(_) => {}
            }
            out.extend_from_slice(&before[..before.len() - cursor.rest().len()]);
        }
    }

    fn convert(self, bytes: &[u8], out: &mut Vec<u8>) {
        let ascii = |&byte: &u8| {
            if byte.is_ascii() {
                char::from(byte)
            } else {
                char::REPLACEMENT_CHARACTER
            }
        };
        match self.from {
            Source::Text => pack::str(out, bytes),
            Source::Binary => pack::value(out, Value::Bin(bytes)),
            Source::Ascii => pack::str(out, bytes.iter().map(ascii).collect::<String>()),
            Source::Latin1 => pack::str(out, &*encoding_rs::mem::decode_latin1(bytes)),
            Source::Other(from) => pack::str(out, &*from.decode_without_bom_handling(bytes).0),
        }
    }
}
