//! Keeps values from tags and records inside one legal, visible path component.
//!
//! Escapes are `~` and two hex digits, because some DataNodes decode `%` twice.

use std::borrow::Cow;
use std::fmt::Write;

/// The limit of HDFS by default, and of local file systems.
const MAX_COMPONENT_BYTES: usize = 255;
/// What a longer component is cut to, which leaves room for the marks of later names.
const SHORTENED_BYTES: usize = 180;
/// The most that a stand-in for a chunk id, a UUID or an index grows to.
const DRAWN_BYTES: usize = 36;

/// A part of a path component.
pub enum Piece<'a> {
    /// The conf's own text.
    Literal(String),
    /// A sender's bytes.
    Value(Cow<'a, [u8]>),
}

impl Piece<'_> {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Literal(text) => text.as_bytes(),
            Self::Value(value) => value,
        }
    }
}

/// No escape has an `x`, and no value keeps a `~`.
pub fn is_shortened(text: &str) -> bool {
    text.contains("~x")
}

fn escape(value: &[u8], is_table: bool) -> String {
    let mut text = String::with_capacity(value.len());
    for chunk in value.utf8_chunks() {
        for character in chunk.valid().chars() {
            let is_separator = is_table && character == '=';
            match character.is_control() || "/:%~".contains(character) || is_separator {
                true => push_hex(&mut text, character.encode_utf8(&mut [0; 4]).as_bytes()),
                false => text.push(character),
            }
        }
        push_hex(&mut text, chunk.invalid());
    }
    text
}

/// The value that gave `text`, unless it was shortened.
pub fn unescape(text: &str) -> Vec<u8> {
    let mut parts = text.split('~');
    let mut value = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        let byte = part
            .get(..2)
            .and_then(|hex| u8::from_str_radix(hex, 16).ok());
        value.extend(byte);
        value.extend(&part.as_bytes()[byte.map_or(0, |_| 2)..]);
    }
    value
}

/// Undoes only the escape that keeps a component visible, which may have fallen on the conf's text.
pub fn restore_first_character(component: &str) -> String {
    match component.split_at_checked(3) {
        Some(("~2e", rest)) => format!(".{rest}"),
        Some(("~5f", rest)) => format!("_{rest}"),
        _ => component.to_owned(),
    }
}

fn push_hex(text: &mut String, bytes: &[u8]) {
    for byte in bytes {
        let _ = write!(text, "~{byte:02x}");
    }
}

fn shorten(text: String, budget: usize) -> String {
    let digest = format!("~x{:016x}", xxhash_rust::xxh3::xxh3_64(text.as_bytes()));
    if text.len() <= budget.max(digest.len()) {
        return text;
    }
    let head = &text[..text.floor_char_boundary(budget.saturating_sub(digest.len()))];
    let broken_escape = head.rfind('~').filter(|start| start + 3 > head.len());
    format!("{}{digest}", &head[..broken_escape.unwrap_or(head.len())])
}

fn join(pieces: &[Piece<'_>], is_table: bool, value_budget: usize) -> String {
    let text = |piece: &Piece<'_>| match piece {
        Piece::Literal(text) => text.clone(),
        Piece::Value(value) if value_budget == usize::MAX => escape(value, is_table),
        Piece::Value(value) => shorten(escape(value, is_table), value_budget),
    };
    let mut name: String = pieces.iter().map(text).collect();
    let is_value = |piece: &Piece<'_>| matches!(piece, Piece::Value(_));
    // The conf's own dot may hide a name, but no value may turn that into another folder.
    let leaves_folder = matches!(&*name, "." | "..") && pieces.iter().any(is_value);
    if pieces.first().is_some_and(is_value) || leaves_folder {
        match name.as_bytes().first() {
            None => name.push('~'),
            Some(first @ (b'.' | b'_')) => name = format!("~{first:02x}{}", &name[1..]),
            Some(_) => {}
        }
    }
    name
}

fn final_bytes(text: &str) -> usize {
    text.len() + text.matches(char::is_control).count() * (DRAWN_BYTES - 1)
}

/// One path component. In a table's path no value keeps a `=`, since DuckDB finds no partitions at
/// all if one folder has two.
pub fn component(pieces: &[Piece<'_>], is_table: bool) -> String {
    let name = join(pieces, is_table, usize::MAX);
    if final_bytes(&name) <= MAX_COMPONENT_BYTES {
        return name;
    }
    let (mut literal_bytes, mut values) = (0, 0);
    for piece in pieces {
        match piece {
            Piece::Literal(text) => literal_bytes += final_bytes(text),
            Piece::Value(_) => values += 1,
        }
    }
    join(
        pieces,
        is_table,
        SHORTENED_BYTES.saturating_sub(literal_bytes) / values.max(1),
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn name(value: &[u8], after: &str) -> String {
        component(
            &[Piece::Value(value.into()), Piece::Literal(after.to_owned())],
            false,
        )
    }

    #[test]
    fn values_are_escaped_once_and_only_where_they_must_be() {
        for (value, expected) in [
            ("a b", "a b"),
            ("東京", "東京"),
            ("../../x", "~2e.~2f..~2fx"),
            ("a:b", "a~3ab"),
            ("50%", "50~25"),
            ("_x", "~5fx"),
            ("a~g1", "a~7eg1"),
            ("a\n", "a~0a"),
            ("", "~"),
        ] {
            assert_eq!(name(value.as_bytes(), ""), expected);
        }
        assert_eq!(name(b"\xff", ""), "~ff");
        assert_eq!(name(b"", ".log"), "~2elog");
        assert_eq!(
            component(
                &[Piece::Literal("_t-".into()), Piece::Value(Cow::default())],
                false
            ),
            "_t-"
        );
    }

    proptest! {
        #[test]
        fn any_two_values_give_two_legal_visible_names(
            a in prop::collection::vec(any::<u8>(), 1..400),
            b in "[./a~_é]{1,400}",
        ) {
            for name in [name(&a, ".log"), name(b.as_bytes(), ".log")] {
                prop_assert!(name.len() <= MAX_COMPONENT_BYTES && name.ends_with(".log"));
                prop_assert!(!name.starts_with(['.', '_']) && !name.contains(['/', ':', '%']));
                prop_assert!(!name.contains(char::is_control));
            }
            prop_assert_ne!(name(b.as_bytes(), ""), name(format!("{b}a").as_bytes(), ""));
        }
    }
}
