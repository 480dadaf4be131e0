//! The `tag` of a rule.

use logchute_conf::{Invalid, Section};
use logchute_core::regexp::{Flags, Regexp};

const PLACEHOLDER: &str = r"\$\d+|\$\{[a-z_]+(?:\[[\d.]+\])?\}|__TAG_PARTS\[[\d.]+\]__|__[A-Z_]+__";

/// A tag with its placeholders found once, so that what a record puts into it stays text.
pub(super) struct Template(Vec<Part>);

enum Part {
    Literal(String),
    Group(usize),
    Tag,
    TagAt(usize),
}

impl Template {
    /// Where the rule `has_match`, `$1` is a group of it. Otherwise that is plain text.
    pub(super) fn compile(
        rule: &Section,
        text: &str,
        hostname: &str,
        has_match: bool,
    ) -> Result<Self, Invalid> {
        let pattern = Regexp::new(PLACEHOLDER, Flags::default());
        let pattern = pattern.map_err(|reason| rule.error("tag", reason))?;
        let (mut parts, mut at) = (Vec::new(), 0);
        while let Ok(Some(found)) = pattern.find_at(text, at) {
            parts.push(Part::Literal(text[at..found.start].to_owned()));
            at = found.end;
            let placeholder = &text[found];
            match Part::named(placeholder, hostname) {
                Some(Part::Group(_)) if !has_match => parts.push(Part::Literal(placeholder.into())),
                Some(part) => parts.push(part),
                None if placeholder.contains('.') => {
                    return Err(rule.error("tag", format!("`{placeholder}` cannot take a range")));
                }
                None => rule.warn(
                    "tag",
                    format!("`{placeholder}` is no placeholder and gives nothing"),
                ),
            }
        }
        parts.push(Part::Literal(text[at..].to_owned()));
        Ok(Self(parts))
    }

    pub(super) fn has_groups(&self) -> bool {
        self.0.iter().any(|part| matches!(part, Part::Group(_)))
    }

    pub(super) fn expand(&self, tag: &str, group: impl Fn(usize, &mut String)) -> String {
        let mut out = String::with_capacity(2 * tag.len());
        for part in &self.0 {
            match part {
                Part::Literal(text) => out += text,
                Part::Group(number) => group(*number, &mut out),
                Part::Tag => out += tag,
                Part::TagAt(index) => out += tag.split('.').nth(*index).unwrap_or_default(),
            }
        }
        out
    }
}

impl Part {
    fn named(placeholder: &str, hostname: &str) -> Option<Self> {
        let number = |before, after| {
            placeholder
                .strip_prefix(before)?
                .strip_suffix(after)?
                .parse()
                .ok()
        };
        match placeholder {
            "${tag}" | "__TAG__" => Some(Self::Tag),
            "${hostname}" | "__HOSTNAME__" => Some(Self::Literal(hostname.to_owned())),
            _ if let Some(group @ 1..) = number("$", "") => Some(Self::Group(group)),
            _ => number("${tag_parts[", "]}")
                .or(number("__TAG_PARTS[", "]__"))
                .map(Self::TagAt),
        }
    }
}
