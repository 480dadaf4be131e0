//! Finds the folders that the conf gives the audited slices. Without this, a folder whose whole
//! manifest is deleted would not be looked at.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{Cluster, PARALLEL_REQUESTS, is_visible, list, split};

/// Stands for any text within one component of a path.
pub const WILDCARD: char = '\0';

/// The paths of one output for the audited slices, with a [`WILDCARD`] for all but their time.
#[derive(Clone, Debug, Default)]
pub struct PathPatterns {
    folders: Folder,
    names: BTreeSet<String>,
    /// The folders of the slices just before and after them.
    neighbours: Vec<String>,
}

/// The patterns for what lies in one folder.
#[derive(Clone, Debug, Default)]
struct Folder {
    named: BTreeMap<String, Folder>,
    matched: BTreeMap<String, Folder>,
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((first, others)) = pattern.split_once(WILDCARD) else {
        return pattern == name;
    };
    let (middle, last) = others.rsplit_once(WILDCARD).unwrap_or(("", others));
    let inside = name
        .strip_prefix(first)
        .and_then(|it| it.strip_suffix(last));
    let find = |rest: &'_ str, part: &str| Some(rest.find(part)? + part.len());
    let mut rest = inside;
    for part in middle.split(WILDCARD) {
        rest = rest.and_then(|it| Some(&it[find(it, part)?..]));
    }
    rest.is_some()
}

/// `name` without the marks that a file gets after a fault, such as `~g1`.
pub fn without_marks(name: &str) -> String {
    let is_mark = |(at, _): &(usize, &str)| name[at + 1..].starts_with(['g', 'h', 't']);
    let Some((start, _)) = name.match_indices('~').find(is_mark) else {
        return name.to_owned();
    };
    let end = name[start..].find('.').map_or("", |it| &name[start + it..]);
    [&name[..start], end].concat()
}

impl PathPatterns {
    /// Adds the absolute path of one slice.
    pub fn add(&mut self, path: &str) {
        let (folder, name) = split(path);
        let mut node = &mut self.folders;
        for component in folder.split('/').skip(1) {
            let children = match component.contains(WILDCARD) {
                true => &mut node.matched,
                false => &mut node.named,
            };
            node = children.entry(component.to_owned()).or_default();
        }
        self.names.insert(name.to_owned());
    }

    /// Notes the absolute path of the slice just before or after those that are added.
    pub fn add_neighbour(&mut self, path: &str) {
        self.neighbours.push(split(path).0.to_owned());
    }

    /// Whether this is the name of a file for another time, in a folder that several times share.
    pub(super) fn is_of_another_time(&self, folder: &str, name: &str) -> bool {
        let (name, zeros) = (without_marks(name), |text: &str| {
            text.replace(|it: char| it.is_ascii_digit(), "0")
        });
        self.neighbours.iter().any(|it| matches(it, folder))
            && self
                .names
                .first()
                .is_some_and(|first| matches(&zeros(first), &zeros(&name)))
            && !self.names.iter().any(|pattern| matches(pattern, &name))
    }

    /// The folders that may hold its files.
    pub(super) async fn folders(&self, cluster: &impl Cluster) -> Result<Vec<String>, String> {
        let (mut level, mut found) = (vec![(String::new(), &self.folders)], Vec::new());
        while !level.is_empty() {
            let is_last = |(_, it): &(_, &Folder)| it.named.is_empty() && it.matched.is_empty();
            let (last, inner): (Vec<_>, Vec<_>) = level.into_iter().partition(is_last);
            found.extend(last.into_iter().map(|(path, _)| path));
            let children = stream::iter(inner).map(|(path, it)| it.children(cluster, path));
            level = children.buffered(PARALLEL_REQUESTS).try_concat().await?;
        }
        found.retain(|_| !self.names.is_empty());
        Ok(found)
    }
}

impl Folder {
    async fn children(
        &self,
        cluster: &impl Cluster,
        path: String,
    ) -> Result<Vec<(String, &Self)>, String> {
        let child = |name: &str, folder| (format!("{path}/{name}"), folder);
        // The folders above the data need not be readable.
        if self.named.len() == 1 && self.matched.is_empty() {
            return Ok(self
                .named
                .iter()
                .map(|(name, it)| child(name, it))
                .collect());
        }
        let mut children = Vec::new();
        for listed in list(cluster, &path).await?.iter().filter(|it| it.is_folder) {
            let name = &listed.name;
            let is_match = |(pattern, _): &(&String, _)| is_visible(name) && matches(pattern, name);
            let matched = self.matched.iter().filter(is_match).map(|(_, it)| it);
            children.extend(
                matched
                    .chain(self.named.get(name))
                    .map(|it| child(name, it)),
            );
        }
        Ok(children)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_of_the_same_shape_is_of_another_time() {
        let mut patterns = PathPatterns::default();
        patterns.add("/log/20260101.\0.log");
        assert!(!patterns.is_of_another_time("/log", "20251231.a.log"));
        patterns.add_neighbour("/log/20251231.\0.log");
        let names = [
            "20251231.a.log",
            "20251231.a~g1.log",
            "20260101.a~g1.log",
            "copy.a.log",
        ];
        assert_eq!(
            names.map(|it| patterns.is_of_another_time("/log", it)),
            [true, true, false, false]
        );
    }
}
