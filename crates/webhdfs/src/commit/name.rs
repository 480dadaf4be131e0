//! The file names of one path: the plain one, and those with marks that follow it.
//!
//! A mark is `~` and a letter that is no hex digit, which no escaped value can give.

use std::fmt::{self, Write};

use logchute_core::placeholder::INDEX;
use serde::{Deserialize, Serialize};

/// HDFS's default for `dfs.namenode.fs-limits.max-component-length`.
const MAX_COMPONENT_BYTES: usize = 255;
/// A longer word after the last dot is taken for a part of the stem.
const MAX_EXTENSION_BYTES: usize = 8;
/// Hadoop picks a codec by these, so they stay last, and the extension before them stays too.
const CODEC_EXTENSIONS: [&str; 8] = ["gz", "bz2", "zst", "sz", "snappy", "lzo", "lz4", "deflate"];

/// What is put around the name of a file that is not finished.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InUse {
    /// Before it.
    pub prefix: String,
    /// After it.
    pub suffix: String,
}

impl Default for InUse {
    fn default() -> Self {
        Self {
            prefix: ".".to_owned(),
            suffix: ".tmp".to_owned(),
        }
    }
}

/// A path with its marks. It displays as the file's path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Name {
    path: String,
    /// `~h`: this collector left the plain name to another.
    writer: Option<String>,
    /// `~t`: random, where a name must be new and no counter can say which is.
    token: Option<u64>,
    /// `~g`: how many names were retired before this one.
    generation: u64,
    /// The token of the next name. A parked batch has one, as later batches take the next generation.
    #[serde(rename = "detour")]
    next_token: Option<u64>,
    in_use: Option<InUse>,
}

impl Name {
    /// The path as it is.
    pub fn plain(path: String) -> Self {
        Self {
            path,
            writer: None,
            token: None,
            generation: 0,
            next_token: None,
            in_use: None,
        }
    }

    /// A name for `path` that has never been used.
    pub fn fresh(path: String, token: u64) -> Self {
        Self {
            token: Some(token),
            ..Self::plain(path)
        }
    }

    /// Whether it has no marks.
    pub fn is_plain(&self) -> bool {
        self.writer.is_none() && self.token.is_none() && self.generation == 0
    }

    /// Whether `other`, of the same path, was retired on the way to this name.
    pub fn is_after(&self, other: &Self) -> bool {
        let order = |name: &Self| (name.writer.is_some(), name.token.is_some(), name.generation);
        order(self) > order(other)
    }

    pub(super) fn hidden(path: String, token: u64, in_use: InUse) -> Self {
        Self {
            in_use: Some(in_use),
            ..Self::fresh(path, token)
        }
    }

    pub(super) fn next(&self) -> Self {
        let token = self.next_token.or(self.token);
        Self {
            token,
            next_token: None,
            generation: self.generation + 1,
            ..self.clone()
        }
    }

    pub(super) fn with_next_token(&self, token: u64) -> Self {
        Self {
            next_token: Some(token),
            ..self.clone()
        }
    }

    pub(super) fn sibling(&self, writer: &str) -> Self {
        match self.writer.is_none() && self.next_token.is_none() {
            true => Self {
                writer: Some(writer.to_owned()),
                generation: 0,
                ..self.clone()
            },
            false => self.next(),
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (folder, stem, extension) = split(&self.path);
        let (prefix, suffix) = self
            .in_use
            .as_ref()
            .map_or(("", ""), |it| (&it.prefix, &it.suffix));
        let mut end = String::new();
        if let Some(writer) = &self.writer {
            write!(end, "~h{writer}")?;
        }
        if let Some(token) = self.token {
            write!(end, "~t{token:016x}")?;
        }
        if self.generation > 0 {
            write!(end, "~g{}", self.generation)?;
        }
        write!(end, "{extension}{suffix}")?;
        if prefix.len() + stem.len() + end.len() <= MAX_COMPONENT_BYTES {
            return write!(f, "{folder}{prefix}{stem}{end}");
        }
        let digest = format!("~x{:016x}", xxhash_rust::xxh3::xxh3_64(stem.as_bytes()));
        let room = MAX_COMPONENT_BYTES.saturating_sub(prefix.len() + digest.len() + end.len());
        write!(
            f,
            "{folder}{prefix}{}{digest}{end}",
            &stem[..stem.floor_char_boundary(room)]
        )
    }
}

/// The folder with its last slash, the stem, and the extension with its dot.
pub(super) fn split(path: &str) -> (&str, &str, &str) {
    fn without_extension(name: &str) -> Option<(&str, &str)> {
        let (stem, extension) = name.rsplit_once('.')?;
        let is_word = extension.starts_with(|first: char| first.is_ascii_alphabetic())
            && extension.bytes().all(|byte| byte.is_ascii_alphanumeric());
        (!stem.is_empty() && is_word && extension.len() <= MAX_EXTENSION_BYTES)
            .then_some((stem, extension))
    }
    let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
    let stem = match without_extension(name) {
        Some((stem, last)) if CODEC_EXTENSIONS.contains(&last) => {
            without_extension(stem).map_or(stem, |(stem, _)| stem)
        }
        Some((stem, _)) => stem,
        None => name,
    };
    (folder, stem, &name[stem.len()..])
}

/// Puts the place for a number before the extension of `path`.
pub fn with_index(path: &str) -> String {
    let (folder, stem, extension) = split(path);
    format!("{folder}{stem}.{INDEX}{extension}")
}

/// Whether the visible file `name` is the plain name of `path`, or that name with marks.
pub fn is_name_of(name: &str, path: &str) -> bool {
    let (_, stem, extension) = split(path);
    let Some(marked) = name.strip_suffix(extension) else {
        return false;
    };
    let has_stem_before = |(mark, _)| {
        let (head, marks): (&str, &str) = marked.split_at(mark);
        head == stem || (marks.starts_with("~x") && stem.starts_with(head))
    };
    marked == stem || marked.match_indices('~').any(has_stem_before)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(path: &str) -> String {
        Name::plain(path.to_owned()).next().to_string()
    }

    #[test]
    fn marks_go_before_the_extensions_that_readers_look_at() {
        assert_eq!(next("/d/a.log"), "/d/a~g1.log");
        assert_eq!(next("/d/a.20240517.json.gz"), "/d/a.20240517~g1.json.gz");
        assert_eq!(next("/d.x/a.20240517"), "/d.x/a.20240517~g1");
        assert_eq!(
            with_index("/d/a.log.gz").replace(INDEX, "7"),
            "/d/a.7.log.gz"
        );
        let sibling = Name::plain("/a.log".to_owned()).next().sibling("host-1f");
        assert_eq!(sibling.to_string(), "/a~hhost-1f.log");
        assert_eq!(sibling.sibling("host-1f").to_string(), "/a~hhost-1f~g1.log");
        let hidden = Name::hidden("/a.log".to_owned(), 0xab, InUse::default());
        assert_eq!(hidden.to_string(), "/.a~t00000000000000ab.log.tmp");
    }

    #[test]
    fn a_path_knows_its_names() {
        for path in ["/a.log.gz".to_owned(), format!("/{}.log", "a".repeat(251))] {
            assert!(is_name_of(&path[1..], &path) && is_name_of(&next(&path)[1..], &path));
            assert!(!is_name_of("ab.log.gz", &path) && !is_name_of("b~g1.log", &path));
        }
    }

    #[test]
    fn a_mark_never_makes_a_name_too_long_or_two_names_equal() {
        let long = |last: char| next(&format!("/{}{last}.log", "é".repeat(125)));
        assert!(long('a').len() <= 1 + MAX_COMPONENT_BYTES && long('a').ends_with("~g1.log"));
        assert_ne!(long('a'), long('b'));
    }
}
