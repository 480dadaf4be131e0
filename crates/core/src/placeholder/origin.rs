//! The tag and the field values that a path was resolved from.

use logchute_event::FieldPath;

use super::{Part, PathTemplate};

/// Stands for a value that was not stored, as for events from before an edit of the conf.
const UNKNOWN: &str = "unknown";

/// The tag and key values of some events, as far as they are known.
#[derive(Debug, Default)]
pub struct Origin {
    /// Their tag, if it is known.
    pub tag: Option<String>,
    /// The text of those of their fields that are known.
    pub values: Vec<(FieldPath, Vec<u8>)>,
}

impl Origin {
    /// Only the tag is known.
    pub fn of_tag(tag: String) -> Self {
        Self {
            tag: Some(tag),
            values: Vec::new(),
        }
    }

    /// Their tag.
    pub fn tag(&self) -> &str {
        self.tag.as_deref().unwrap_or(UNKNOWN)
    }

    /// The text of these fields of theirs.
    pub fn values(&self, fields: &[FieldPath]) -> Vec<&[u8]> {
        let value = |field| self.value(field).unwrap_or(UNKNOWN.as_bytes());
        fields.iter().map(value).collect()
    }

    /// The text of one field, however it is spelt, if it is known.
    pub fn value(&self, wanted: &FieldPath) -> Option<&[u8]> {
        let mut values = self.values.iter();
        let (_, value) = values.find(|(field, _)| field.steps() == wanted.steps())?;
        Some(value)
    }
}

impl PathTemplate {
    /// A placeholder of `other` in which the events that share one of these paths may differ.
    pub fn lacks_for(&self, other: &Self) -> Option<String> {
        let has_tag = self
            .parts()
            .any(|part| matches!(part, Part::Tag | Part::EscapedTag(_)));
        let has_range = |wanted| {
            self.parts()
                .any(|part| matches!(*part, Part::TagRange(range) if range == wanted))
        };
        let has_word = |wanted| {
            self.parts()
                .any(|part| matches!(*part, Part::TagWord(position) if position == wanted))
        };
        let has_field =
            |wanted: &FieldPath| self.fields.iter().any(|it| it.steps() == wanted.steps());
        other.parts().find_map(|part| match *part {
            Part::Tag if !has_tag => Some("`${tag}`".to_owned()),
            Part::TagWord(position) if !has_tag && !has_word(position) => {
                Some(format!("`${{tag[{position}]}}`"))
            }
            Part::TagRange(range) if !has_tag && !has_range(range) => Some(format!("`{range}`")),
            Part::EscapedTag(_) if !has_tag => Some("`${tag}`".to_owned()),
            Part::Field(position) if !has_field(&other.fields[position]) => {
                Some(format!("`${{{}}}`", other.fields[position]))
            }
            _ => None,
        })
    }
}
