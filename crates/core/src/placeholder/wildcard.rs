//! The paths of all collectors, tags and fields at once.

use logchute_event::Zone;

use super::{Part, PathTemplate, strftime};

impl PathTemplate {
    /// The path of `slice` with `wildcard` for all that differs between its files. Without a
    /// slice, that includes the time.
    pub fn with_wildcards(&self, slice: Option<i64>, zone: &Zone, wildcard: char) -> String {
        let text = |part: &Part| match (part, slice) {
            (Part::Text(format), _) if !part.has_time() => strftime(format, 0, zone),
            (Part::Text(format), Some(slice)) => strftime(format, slice, zone),
            (Part::Fixed(text), _) if !text.contains(char::is_control) => text.clone(),
            _ => wildcard.into(),
        };
        let component = |parts: &Vec<Part>| String::from_iter(parts.iter().map(text));
        Vec::from_iter(self.components.iter().map(component)).join("/")
    }
}
