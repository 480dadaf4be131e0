//! Which paths match: Ruby's globs, with a time in them.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use glob::{MatchOptions, Pattern};
use logchute_conf::{Invalid, Parameters, Section};
use logchute_core::{Context, Warning};
use logchute_event::{Time, Zone};
use logchute_tail::{GroupLimit, Paths};
use parking_lot::Mutex;

use super::groups::Groups;
use super::settings::{GlobPolicy, PathSettings};

const NANOS: i64 = 1_000_000_000;
/// After a long stop, a path with a time in it is tried for each minute of so many seconds.
const MAX_LOOK_BACK_SECONDS: i64 = 31 * 86_400;
/// Each pair of braces multiplies a pattern.
const MAX_ALTERNATIVES: usize = 1024;

/// As in a shell, `*` matches neither a slash nor the dot that hides a file.
const LIKE_RUBY: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

/// One entry of `path` or `exclude_path`, at one time.
#[derive(Clone)]
enum Selector {
    Path(String),
    Glob(Vec<Pattern>),
}

impl Selector {
    fn new(text: &str, policy: GlobPolicy) -> Result<Self, String> {
        let has = |first, second| {
            text.split_once(first)
                .is_some_and(|(_, it)| it.contains(second))
        };
        let is_glob = text.contains('*')
            || policy != GlobPolicy::BackwardCompatible && (text.contains('?') || has('[', ']'))
            || policy == GlobPolicy::Always && has('{', '}');
        if !is_glob {
            return Ok(Self::Path(text.to_owned()));
        }
        let pattern = |text: &String| {
            let pattern = Pattern::new(&from_ruby(text));
            pattern.map_err(|error| format!("`{text}` is no pattern: {}", error.msg))
        };
        let patterns = without_braces(text)?
            .iter()
            .map(pattern)
            .collect::<Result<_, _>>();
        patterns.map(Self::Glob)
    }

    fn matches(&self, path: &str) -> bool {
        match self {
            Self::Path(own) => Path::new(own) == Path::new(path),
            Self::Glob(patterns) => patterns.iter().any(|it| it.matches_with(path, LIKE_RUBY)),
        }
    }
}

/// The texts that `{a,b}` stands for.
fn without_braces(text: &str) -> Result<Vec<String>, String> {
    let (mut open, mut done) = (vec![text.to_owned()], Vec::new());
    while let Some(text) = open.pop() {
        let innermost = text
            .find('}')
            .and_then(|end| Some((text[..end].rfind('{')?, end)));
        match innermost {
            Some((start, end)) => {
                let with = |choice| format!("{}{choice}{}", &text[..start], &text[end + 1..]);
                open.extend(text[start + 1..end].split(',').map(with));
            }
            None => done.push(text),
        }
        if done.len() > MAX_ALTERNATIVES {
            return Err(format!(
                "its braces give over {MAX_ALTERNATIVES} patterns; use `*`"
            ));
        }
    }
    Ok(done)
}

/// Spells a Ruby glob as the `glob` crate does, and as that crate spells the paths that it finds.
fn from_ruby(text: &str) -> String {
    let (mut out, mut characters) = (String::new(), text.chars().peekable());
    while let Some(character) = characters.next() {
        match character {
            '\\' => out += &Pattern::escape(&String::from_iter(characters.next())),
            '[' if characters.next_if_eq(&'^').is_some() => out += "[!",
            '/' if out.ends_with('/') => {}
            '/' if out == "." => out.clear(),
            '*' => {
                let is_double = std::iter::from_fn(|| characters.next_if_eq(&'*')).count() > 0;
                let is_folder =
                    (out.is_empty() || out.ends_with('/')) && characters.peek() == Some(&'/');
                out += if is_double && is_folder { "**" } else { "*" };
            }
            other => out.push(other),
        }
    }
    out
}

/// The entries of one parameter.
struct Selectors {
    texts: Vec<String>,
    /// They hold for all times, if no entry has a time in it.
    fixed: Option<Vec<Selector>>,
}

/// The `path` and `exclude_path` of a source.
pub struct Patterns {
    included: Selectors,
    excluded: Selectors,
    policy: GlobPolicy,
    zone: Zone,
    max_age: Option<Duration>,
    groups: Option<Groups>,
    unlisted_folder: Warning,
    unlisted: Mutex<Option<String>>,
}

impl Patterns {
    pub fn configure(section: &Section, context: &Context) -> Result<Self, Invalid> {
        let groups = section.section("group").map(|it| Groups::configure(&it));
        let settings = PathSettings::read(section)?;
        let (delimiter, policy) = (&settings.path_delimiter, settings.glob_policy);
        if ["", "/", "*", "%"].contains(&delimiter.as_str()) {
            return Err(section.error(
                "path_delimiter",
                "paths need this character; use another, such as `|`",
            ));
        }
        let paths = settings
            .path
            .split(delimiter)
            .map(str::trim)
            .filter(|it| !it.is_empty());
        let paths = Vec::from_iter(paths.map(str::to_owned));
        if paths.is_empty() {
            return Err(section.error("path", "name at least one file"));
        }
        let is_cut = paths
            .iter()
            .any(|it| it.matches('{').count() > it.matches('}').count());
        if delimiter == "," && (is_cut || policy == GlobPolicy::Always) {
            let message = "a comma separates paths, also within braces; set `path_delimiter |` \
                           and `glob_policy always`";
            return Err(section.error("path", message));
        }
        let zone = settings
            .path_timezone
            .as_deref()
            .map_or(Ok(Zone::local()), str::parse);
        let selectors = |name, texts: Vec<String>| {
            let all: Result<Vec<_>, _> = texts.iter().map(|it| Selector::new(it, policy)).collect();
            let all = all.map_err(|reason| section.error(name, reason))?;
            let fixed = texts.iter().all(|it| !it.contains('%')).then_some(all);
            Ok(Selectors { texts, fixed })
        };
        Ok(Self {
            included: selectors("path", paths)?,
            excluded: selectors("exclude_path", settings.exclude_path)?,
            zone: zone.map_err(|error| section.error("path_timezone", error))?,
            policy,
            max_age: settings.limit_recently_modified,
            groups: groups.transpose()?,
            unlisted_folder: context.warning("unlisted_folder").quoting_no_event(),
            unlisted: Mutex::default(),
        })
    }

    /// Names a folder that could not be listed when the patterns were last matched.
    pub fn unlisted(&self) -> Option<String> {
        self.unlisted.lock().clone()
    }

    /// The folders that the entries name without a pattern, each with its last slash.
    pub fn plain_folders(&self, now: i64) -> Vec<String> {
        let texts = self.texts_at(&self.included, now / NANOS);
        let folders = texts.filter_map(|text| Some(text[..=text.rfind('/')?].to_owned()));
        folders
            .filter(|it| !it.contains(['*', '?', '[', '{']))
            .collect()
    }

    fn texts_at(&self, selectors: &Selectors, seconds: i64) -> impl Iterator<Item = String> {
        let time = self.zone.at(Time::from_seconds(seconds));
        selectors.texts.iter().map(move |text| time.format(text))
    }

    fn at<'a>(&self, selectors: &'a Selectors, seconds: i64) -> Cow<'a, [Selector]> {
        match &selectors.fixed {
            Some(fixed) => fixed.into(),
            None => (self.texts_at(selectors, seconds))
                .flat_map(|text| Selector::new(&text, self.policy))
                .collect(),
        }
    }

    /// What `selector` finds. A plain path counts even if nothing is there yet.
    fn find(&self, selector: &Selector) -> Vec<String> {
        let patterns = match selector {
            Selector::Path(path) => return vec![path.clone()],
            Selector::Glob(patterns) => patterns,
        };
        let mut found = Vec::new();
        // With the option for hidden files, the crate's search panics at a name that is not UTF-8.
        for result in patterns
            .iter()
            .flat_map(|it| glob::glob(it.as_str()))
            .flatten()
        {
            match result {
                Ok(path) => found.extend(path.into_os_string().into_string()),
                Err(error) => {
                    let message = format!("{:?} cannot be listed: {}", error.path(), error.error());
                    self.unlisted_folder.raise(1, &message);
                    *self.unlisted.lock() = Some(message);
                }
            }
        }
        found.retain(|path| selector.matches(path) && !self.is_too_old(path));
        found
    }

    fn is_too_old(&self, path: &str) -> bool {
        self.max_age.is_some_and(|max_age| {
            let modified = Path::new(path).metadata().and_then(|it| it.modified());
            modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > max_age))
        })
    }
}

impl Paths for Patterns {
    fn identity(&self) -> String {
        format!(
            "{:?} {:?} {}",
            self.included.texts, self.excluded.texts, self.policy
        )
    }

    fn expand(&self, since: i64, now: i64) -> Vec<String> {
        *self.unlisted.lock() = None;
        let now = now / NANOS;
        let since = match self.included.fixed {
            Some(_) => now,
            None => (since / NANOS).clamp(now - MAX_LOOK_BACK_SECONDS, now),
        };
        let (mut tried, mut paths) = (BTreeSet::new(), BTreeSet::new());
        for seconds in [now].into_iter().chain((since..now).step_by(60)) {
            for text in self
                .texts_at(&self.included, seconds)
                .filter(|it| tried.insert(it.clone()))
            {
                let excluded = self.at(&self.excluded, seconds);
                let found = Selector::new(&text, self.policy)
                    .into_iter()
                    .flat_map(|it| self.find(&it));
                paths.extend(found.filter(|path| {
                    !excluded.iter().any(|it| it.matches(path))
                        && (seconds == now || Path::new(path).exists())
                }));
            }
        }
        paths.into_iter().collect()
    }

    fn matches(&self, path: &str, now: i64) -> bool {
        let any = |selectors| {
            self.at(selectors, now / NANOS)
                .iter()
                .any(|it| it.matches(path))
        };
        any(&self.included) && !any(&self.excluded)
    }

    fn group(&self, path: &str) -> Option<GroupLimit> {
        self.groups.as_ref()?.limit_of(path)
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    use logchute_core::testing;

    use super::*;

    /// 2024-05-17T09:41:07Z.
    const NOW: i64 = testing::TIME.seconds * NANOS;

    #[test]
    fn patterns_find_what_rubys_do() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().to_str().unwrap();
        std::fs::create_dir_all(format!("{root}/x/y")).unwrap();
        for name in [
            "a.log",
            "b.log",
            ".c.log",
            "[d].txt",
            "x/y/e.log",
            "0515",
            "0516",
        ] {
            std::fs::write(format!("{root}/{name}"), "").unwrap();
        }
        std::fs::write(folder.path().join(OsStr::from_bytes(b"\xff.txt")), "").unwrap();
        for (lines, expected) in [
            ("path @/*.log", "a.log b.log"),
            ("path @//**.log", "a.log b.log"),
            ("path @/.*.log", ".c.log"),
            ("path @/**/*.log\nexclude_path @/a*", "b.log x/y/e.log"),
            ("path @/[d].txt, @/?.log", "?.log [d].txt"),
            ("path @/\\[d]*", "[d].txt"),
            ("path @/[^a].log\nglob_policy extended", "b.log"),
            (
                "path @/{a,x/{y,z}/e}.log\nglob_policy always\npath_delimiter |",
                "a.log x/y/e.log",
            ),
            ("path @/%m%d\npath_timezone +00:00", "0516 0517"),
        ] {
            let conf = format!("<source>\n{}\n</source>", lines.replace('@', root));
            let (section, context) = testing::section(&conf);
            let patterns = Patterns::configure(&section, &context).unwrap();
            let found = patterns.expand(NOW - 86_400 * NANOS, NOW);
            assert!(patterns.matches(found.last().unwrap(), NOW), "{lines}");
            assert_eq!(
                found.join(" ").replace(&format!("{root}/"), ""),
                expected,
                "{lines}"
            );
        }
    }
}
