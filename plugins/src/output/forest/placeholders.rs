//! Turns forest's placeholders into what one output for all tags can take.

use std::sync::LazyLock;

use fancy_regex::{Captures, Regex};
use logchute_conf::{Draft, Invalid};
use logchute_core::Context;
use logchute_core::api::Output;
use logchute_core::placeholder::TagRange;

use super::chunks;

static OF_TAG: LazyLock<Regex> = LazyLock::new(|| {
    let index = r"\[(-?[0-9]+(?:\.\.\.?-?[0-9]+)?)\]";
    let whole = r"\$\{(?:escaped_)?tag\}|__(?:ESCAPED_)?TAG__";
    let pattern = format!(r"\$\{{tag_parts{index}\}}|__TAG_PARTS{index}__|{whole}");
    Regex::new(&pattern).expect("the pattern is fixed")
});

const OF_HOST: [&str; 2] = ["${hostname}", "__HOSTNAME__"];

#[derive(Clone, Copy)]
enum Placeholder<'a> {
    Tag,
    EscapedTag,
    /// With the index or range as it is typed.
    Parts(&'a str),
}

/// What a parameter can do with the tag.
enum Role {
    /// It takes the placeholders of a path.
    Path,
    /// It takes `${tag}` and `${tag_parts[N]}`.
    Text,
    /// It has the tag only to keep the outputs apart.
    Id,
    BufferPath,
    Fixed,
}

/// What the placeholders of one `<template>` or `<case>` become.
pub struct Translation<'a> {
    pub context: &'a Context,
    pub hostname: &'a str,
    pub separator: &'a str,
    /// Stands for the tag in an `@id` and in a buffer's path.
    pub word: String,
    /// The tag, if the `<case>` takes only one.
    pub only_tag: Option<&'a str>,
}

fn substitute(text: &str, mut value: impl FnMut(Placeholder<'_>) -> String) -> String {
    let replaced = OF_TAG.replace_all(text, |found: &Captures<'_, str>| {
        value(match found.get(1).or(found.get(2)) {
            Some(index) => Placeholder::Parts(index.as_str()),
            None if found[0].to_lowercase().contains("escaped") => Placeholder::EscapedTag,
            None => Placeholder::Tag,
        })
    });
    replaced.into_owned()
}

fn has_tag(text: &str) -> bool {
    OF_TAG.is_match(text).unwrap_or(false)
}

fn is_output(section: &Draft) -> bool {
    matches!(section.name.as_str(), "match" | "store" | "secondary")
}

/// Lets each output that is made from `section` have an `@id` of its own.
pub fn vary_ids(section: &mut Draft) {
    for name in ["@id", "id"] {
        if let Some(id) = section.get(name).filter(|id| !has_tag(id)) {
            section.replace(name, format!("{id}-${{tag}}"));
        }
    }
    let outputs = section.sections.iter_mut().filter(|it| is_output(it));
    outputs.for_each(vary_ids);
}

/// Fluentd's forest fills in a rule's placeholders itself, so nothing shortens the tag for them.
fn drop_tag_removal(section: &mut Draft) {
    for name in ["remove_tag_prefix", "remove_tag_regexp"] {
        if section.get(name).is_some() {
            let message = "as in Fluentd, this has no effect in a forest; use its `remove_prefix`";
            section.finish().warn(name, message);
            section.remove(name);
        }
    }
}

/// The role of the parameter `name` in `section`, which is or stands in an output of type `kind`.
fn role(kind: &str, section: &Draft, name: &str) -> Role {
    let place = if is_output(section) {
        ""
    } else {
        &section.name
    };
    match (kind, place, name) {
        (_, "", "@id" | "id") => Role::Id,
        (_, "", "buffer_path") | (_, "buffer", "path") => Role::BufferPath,
        ("webhdfs" | "file", "", "path")
        | ("file", "", "symlink_path")
        | ("secondary_file", "", "directory" | "basename") => Role::Path,
        ("rewrite_tag_filter", "rule", "tag")
        | ("record_reformer", "", "tag" | "output_tag")
        | ("record_reformer", "record", _) => Role::Text,
        _ => Role::Fixed,
    }
}

impl Translation<'_> {
    /// Translates all values in `section`, which stands in an output of type `outer_kind`.
    pub fn apply(&self, section: &mut Draft, outer_kind: &str) -> Result<(), Invalid> {
        let named = section.get("@type").or(section.get("type"));
        let kind = named.filter(|_| is_output(section)).unwrap_or(outer_kind);
        let kind = kind.to_owned();
        let outputs = self.context.registry().table::<dyn Output>();
        if outputs.find(&kind).is_none() && !has_tag(&kind) {
            // The missing type is reported when the output is configured.
            return Ok(());
        }
        if kind == "rewrite_tag_filter" {
            drop_tag_removal(section);
        }
        let mut results = Vec::new();
        for (name, typed) in section.parameters() {
            let with_host = |text: String, name: &&str| text.replace(name, self.hostname);
            let typed = OF_HOST.iter().fold(typed, with_host);
            let translated = self.translate(&kind, section, &name, typed);
            results.push(translated.map(|value| section.replace(&name, value)));
        }
        let inner = section.sections.iter_mut();
        results.extend(inner.map(|inner| self.apply(inner, &kind)));
        results.into_iter().collect()
    }

    fn translate(
        &self,
        kind: &str,
        section: &Draft,
        name: &str,
        typed: String,
    ) -> Result<String, Invalid> {
        if !has_tag(&typed) {
            return Ok(typed);
        }
        let role = role(kind, section, name);
        // Unless it is told otherwise, Fluentd's `file` keeps its chunks beside the files.
        if matches!(role, Role::BufferPath) || (kind, name) == ("file", "path") {
            let pieces = substitute(&typed, |_| chunks::ANY_TAG.into());
            chunks::warn_of_leftovers(&section.finish(), name, &pieces);
        }
        let mut is_possible = true;
        let value = substitute(&typed, |placeholder| {
            let value = match role {
                Role::Path => Some(self.in_path(placeholder)),
                Role::Id | Role::BufferPath => Some(self.word.clone()),
                Role::Text => self.known(placeholder).or(in_text(kind, placeholder)),
                Role::Fixed => self.known(placeholder),
            };
            is_possible &= value.is_some();
            value.unwrap_or_default()
        });
        if is_possible {
            return Ok(value);
        }
        let fault = match role {
            Role::Text => "takes only `${tag}` and `${tag_parts[N]}` with N from 0",
            _ => "cannot depend on the tag",
        };
        let message = format!(
            "`{name}` {fault}, since one output serves all tags of a <template> or <case>\n\
             move it into a <case> for each tag, where the placeholder works:\n  \
             <case THE.TAG>\n    {name} VALUE\n  </case>"
        );
        Err(section.error(name, message))
    }

    fn in_path(&self, placeholder: Placeholder<'_>) -> String {
        match placeholder {
            Placeholder::Tag => "${tag}".into(),
            Placeholder::EscapedTag => format!("${{escaped_tag:{}}}", self.separator),
            Placeholder::Parts(index) => format!("${{tag[{index}]}}"),
        }
    }

    /// Its text, if that is the same for every event.
    fn known(&self, placeholder: Placeholder<'_>) -> Option<String> {
        let tag = self.only_tag?;
        Some(match placeholder {
            Placeholder::Tag => tag.into(),
            Placeholder::EscapedTag => tag.replace('.', self.separator),
            Placeholder::Parts(index) => {
                let range = TagRange::parse(index);
                let range = range.or_else(|| TagRange::parse(&format!("{index}..{index}")))?;
                range.of(tag).into()
            }
        })
    }
}

fn in_text(kind: &str, placeholder: Placeholder<'_>) -> Option<String> {
    let is_taken = |index: &str| {
        let position = index.parse::<isize>();
        position.is_ok_and(|position| position >= 0 || kind == "record_reformer")
    };
    match placeholder {
        Placeholder::Tag => Some("${tag}".into()),
        Placeholder::Parts(index) if is_taken(index) => Some(format!("${{tag_parts[{index}]}}")),
        _ => None,
    }
}
