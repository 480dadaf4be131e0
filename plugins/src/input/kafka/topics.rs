//! Which topics a source reads.

use std::collections::BTreeSet;
use std::sync::Arc;

use logchute_core::regexp::{Flags, Regexp};
use logchute_kafka::client::{Asker, Right};
use logchute_kafka::{Error, Topics, is_topic_name};

/// The value of `topics`.
#[derive(Clone, Default)]
pub struct Selection {
    names: BTreeSet<Arc<str>>,
    patterns: Vec<Regexp>,
}

/// What the brokers have of a [`Selection`].
#[derive(Default)]
pub struct Found {
    /// Those that can be read.
    pub topics: Topics,
    /// Why each of the others cannot.
    pub problems: Vec<Error>,
}

impl PartialEq for Selection {
    fn eq(&self, other: &Self) -> bool {
        let sources =
            |it: &Self| Vec::from_iter(it.patterns.iter().map(|it| it.source().to_owned()));
        self.names == other.names && sources(self) == sources(other)
    }
}

impl Eq for Selection {}

pub fn checked_name(name: &str) -> Result<Arc<str>, String> {
    match is_topic_name(name) {
        true => Ok(name.into()),
        false => Err(format!(
            "`{name}` is no topic's name, which has letters, digits, `.`, `_` and `-`; separate topics \
             with commas, and in a group put a pattern between slashes"
        )),
    }
}

impl Selection {
    pub fn of(names: impl IntoIterator<Item = Arc<str>>) -> Self {
        Self {
            names: names.into_iter().collect(),
            patterns: Vec::new(),
        }
    }

    /// Reads names and patterns. A comma within a pattern, as in `/a{1,2}/`, separates nothing.
    /// If `is_anchored`, a pattern must match from a name's beginning.
    pub fn parse(text: &str, is_anchored: bool) -> Result<Self, String> {
        let (mut selection, mut item) = (Self::default(), String::new());
        for piece in text.split(',') {
            item += piece;
            match item.trim().strip_prefix('/').map(|it| it.strip_suffix('/')) {
                Some(None) => {
                    item.push(',');
                    continue;
                }
                Some(Some(source)) => {
                    let source = if is_anchored {
                        &format!("^(?:{source})")
                    } else {
                        source
                    };
                    selection
                        .patterns
                        .push(Regexp::new(source, Flags::default())?);
                }
                None if item.trim().is_empty() => {}
                None => _ = selection.names.insert(checked_name(item.trim())?),
            }
            item.clear();
        }
        match (
            item.is_empty(),
            selection.names.is_empty() && selection.patterns.is_empty(),
        ) {
            (false, _) => Err("a pattern must end with a slash".to_owned()),
            (true, true) => Err("name at least one topic".to_owned()),
            (true, false) => Ok(selection),
        }
    }

    /// All its topics, unless it has a pattern.
    pub fn names(&self) -> Option<impl Iterator<Item = &str>> {
        (self.patterns.is_empty()).then(|| self.names.iter().map(|it| &**it))
    }

    /// Kafka's own topics are read only by name.
    fn has_pattern_for(&self, topic: &str) -> bool {
        !topic.starts_with("__")
            && self
                .patterns
                .iter()
                .any(|it| it.is_match(topic) == Ok(true))
    }

    /// Asks the brokers. The right to read is not asked for again in the topics that are `known`.
    pub fn find(&self, asker: &Asker, known: &Topics) -> Result<Found, Error> {
        let mut counts = Vec::new();
        if !self.patterns.is_empty() {
            let all = asker.cluster()?.1.into_iter();
            let matched =
                all.filter(|(it, _)| self.has_pattern_for(it) && !self.names.contains(it));
            counts.extend(matched.map(|(name, count)| (name, Ok(count))));
        }
        let named = self
            .names
            .iter()
            .map(|it| (it.clone(), asker.partitions(it)));
        let mut found = Found::default();
        for (name, count) in counts.into_iter().chain(named) {
            let readable = |count| match known.contains_key(&name) {
                true => Ok(count),
                false => asker.try_topic(&name, Right::Read).map(|()| count),
            };
            match count.and_then(readable) {
                Ok(count) => _ = found.topics.insert(name, count),
                Err(error @ (Error::UnknownTopic(_) | Error::Denied(_))) => {
                    found.problems.push(error)
                }
                Err(error) => return Err(error),
            }
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_anchored_pattern_matches_only_beginnings() {
        let matches = |is_anchored| {
            let selection = Selection::parse("/a|log/", is_anchored).unwrap();
            ["logs", "syslog"].map(|it| selection.has_pattern_for(it))
        };
        assert_eq!(
            [matches(true), matches(false)],
            [[true, false], [true, true]]
        );
    }

    #[test]
    fn names_and_patterns_mix_and_a_pattern_may_have_a_comma() {
        let selection = Selection::parse(r" a , /^b\d{1,2}$/,,c,", false).unwrap();
        assert_eq!(selection.names, ["a".into(), "c".into()].into());
        let matched = ["b12", "b123", "a"].map(|it| selection.has_pattern_for(it));
        assert_eq!(matched, [true, false, false]);
        assert!(
            !Selection::parse("/.*/", false)
                .unwrap()
                .has_pattern_for("__consumer_offsets")
        );
        for (text, cause) in [
            ("a b", "commas"),
            ("a;b", "commas"),
            ("/a", "slash"),
            (" ", "one topic"),
        ] {
            assert!(
                Selection::parse(text, false).is_err_and(|it| it.contains(cause)),
                "{text}"
            );
        }
    }
}
