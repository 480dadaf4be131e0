//! The tag and the field values that a path was resolved from.

use logchute_event::FieldPath;

/// Stands for what a path does not tell, as when it is from before an edit of the conf.
const UNKNOWN: &str = "unknown";

/// As much as is known of the events that share a file.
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
        let value = |wanted| {
            let found = self.values.iter().find(|(field, _)| field == wanted);
            found.map_or(UNKNOWN.as_bytes(), |(_, value)| value.as_slice())
        };
        fields.iter().map(value).collect()
    }
}
