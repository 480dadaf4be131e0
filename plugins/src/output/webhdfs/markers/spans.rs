//! The time-named folders of a path, and the span of time that each stands for.

use std::ops::Range;

use logchute_core::placeholder::PathTemplate;
use logchute_delivery::{Schedule, Slices};

use super::EmptySettings;

/// Stands for a sender's values in a sample path. Escaping leaves it as it is.
const ANY: &str = "\u{fffd}";
/// More than any `${tag[N]}` in a path asks for.
const SAMPLE_TAG_WORDS: usize = 16;
/// Two seconds that differ in every unit of time.
const UNLIKE_SECONDS: [i64; 2] = [1_000_000_000, 1_715_953_531];

/// Where the folder ends in a file's path. `${escaped_tag:/}` gives a component to each word of the
/// tag, so only one side may have a fixed number of them.
#[derive(Clone, Copy, Debug)]
enum Depth {
    /// So many components follow it. It has `own` for a tag of one word, and `per_word` for each more.
    Below {
        below: usize,
        own: usize,
        per_word: usize,
    },
    /// It has so many.
    Own(usize),
}

/// Finds the folder of a file, and its span.
#[derive(Clone, Debug)]
pub struct Spans {
    folder: PathTemplate,
    slices: Slices,
    depth: Depth,
    /// No span is longer.
    longest_seconds: i64,
    /// Set if the folders of empty spans are made too.
    pub(super) empty: Option<EmptySettings>,
}

/// Whether the component `name` can be what a sample's component stands for.
fn fits(name: &str, sample: &str) -> bool {
    match sample.split_once(ANY) {
        None => name == sample,
        // Escaping keeps a value from hiding a folder.
        Some(("", _)) => !name.starts_with(['_', '.']),
        Some((head, _)) => name.starts_with(head),
    }
}

/// A sample's component as the text before its values, the values with all between them, and the
/// text after them.
fn split_at_values(sample: &str) -> Option<(&str, &str, &str)> {
    let (start, end) = (sample.find(ANY)?, sample.rfind(ANY)? + ANY.len());
    Some((&sample[..start], &sample[start..end], &sample[end..]))
}

impl Spans {
    /// The spans of `path`, or why it has none.
    pub fn new(path: &PathTemplate, schedule: &Schedule) -> Result<Self, &'static str> {
        let undated = "<complete> needs a folder that is named for a date in the path, \
                       such as /logs/%Y%m%d/%H/${hostname}.log";
        let folder = path.time_folder().ok_or(undated)?;
        let (period, slices) = folder
            .period_seconds()
            .zip(schedule.slices.clone())
            .ok_or(undated)?;
        if folder.is_drawn() {
            return Err(
                "<complete> needs `${chunk_id}` and `%{uuid}` to stand below the time-named folder",
            );
        }
        let depths = |path: &PathTemplate| {
            ["a", "a.a"].map(|tag| path.resolve(tag, 0, &slices.zone, &[]).split('/').count())
        };
        let ([own, own_of_two], [all, all_of_two]) = (depths(&folder), depths(path));
        let (below, per_word) = (all - own, own_of_two - own);
        let depth = match (per_word, all_of_two - own_of_two == below) {
            (_, true) => Depth::Below {
                below,
                own,
                per_word,
            },
            (0, false) => Depth::Own(own),
            _ => {
                return Err("<complete> needs `${escaped_tag:/}` to stand on one side of the time");
            }
        };
        Ok(Self {
            folder,
            longest_seconds: period + slices.seconds,
            slices,
            depth,
            empty: None,
        })
    }

    fn sample(&self, moment: i64) -> String {
        self.sample_of(&self.folder, SAMPLE_TAG_WORDS, moment)
    }

    /// A sample with as many components as `folder`, if some tag gives that many.
    fn sample_like(&self, folder: &str, moment: i64) -> Option<String> {
        let depth = folder.split('/').count();
        let is_as_deep = |sample: &String| sample.split('/').count() == depth;
        Some(self.sample(moment)).filter(is_as_deep).or_else(|| {
            let Depth::Below { own, per_word, .. } = self.depth else {
                return None;
            };
            let words = 1 + depth.checked_sub(own)?.checked_div(per_word)?;
            Some(self.sample_of(&self.folder, words, moment)).filter(is_as_deep)
        })
    }

    fn sample_of(&self, path: &PathTemplate, tag_words: usize, moment: i64) -> String {
        let values = vec![ANY.as_bytes(); path.fields().len()];
        let tag = vec![ANY; tag_words].join(".");
        let slice = self.slices.around(moment).start;
        path.resolve(&tag, slice, &self.slices.zone, &values)
    }

    /// Whether some file of `path` can be in one of the folders.
    pub(super) fn may_hold(&self, path: &PathTemplate) -> bool {
        let [_, moment] = UNLIKE_SECONDS;
        let may_be_same = |(a, b): (&str, &str)| fits(a, b) || fits(b, a);
        let holds = |folder: &str, file: &String| {
            file.split('/').count() > folder.split('/').count()
                && folder.split('/').zip(file.split('/')).all(may_be_same)
        };
        let samples = |path| (1..=SAMPLE_TAG_WORDS).map(move |it| self.sample_of(path, it, moment));
        let files = Vec::from_iter(samples(path));
        samples(&self.folder).any(|folder| files.iter().any(|file| holds(&folder, file)))
    }

    /// The folder of `moment`, if no tag or field has a say in it.
    pub(super) fn only_folder(&self, moment: i64) -> Option<String> {
        Some(self.sample(moment)).filter(|it| !it.contains(ANY))
    }

    /// Whether a folder's name has the time between two values, which [`Self::sibling`] cannot
    /// tell apart.
    pub(super) fn has_time_between_values(&self) -> bool {
        let [a, b] = UNLIKE_SECONDS.map(|moment| self.sample(moment));
        let values = |sample| split_at_values(sample).map(|(_, values, _)| values);
        (a.split('/').map(values)).ne(b.split('/').map(values))
    }

    /// The folder that the tag and fields of `folder`, which is that of second `from`, have at
    /// second `to`. `None` if `folder` is of another shape.
    pub(super) fn sibling(&self, folder: &str, from: i64, to: i64) -> Option<String> {
        let (from, to) = (
            self.sample_like(folder, from)?,
            self.sample_like(folder, to)?,
        );
        let moved = |((name, from), to): ((&str, &str), &str)| {
            let Some(((head, _, tail), new)) = split_at_values(from).zip(split_at_values(to))
            else {
                return (name == from).then(|| to.to_owned());
            };
            let values = name.strip_prefix(head)?.strip_suffix(tail)?;
            Some([new.0, values, new.2].concat())
        };
        let names = folder.split('/').zip(from.split('/')).zip(to.split('/'));
        Some(names.map(moved).collect::<Option<Vec<_>>>()?.join("/"))
    }

    pub(super) fn parent<'a>(&self, path: &'a str) -> Option<&'a str> {
        match self.depth {
            Depth::Below { below, .. } => path.rsplitn(below + 1, '/').nth(below),
            Depth::Own(own) => Some(&path[..path.match_indices('/').nth(own - 1)?.0]),
        }
    }

    /// The folder of the file `path`, unless an earlier conf gave it a path of another shape.
    pub(super) fn folder<'a>(&self, path: &'a str, slice: i64) -> Option<&'a str> {
        let folder = self.parent(path)?;
        let sample = self.sample_like(folder, slice)?;
        let mut names = folder.split('/').zip(sample.split('/'));
        names
            .all(|(name, sample)| fits(name, sample))
            .then_some(folder)
    }

    /// The seconds whose events go to the same folder as those of `moment`.
    pub fn around(&self, moment: i64) -> Range<i64> {
        let name = self.sample(moment);
        // The last second on the way to `outside` that still has this name.
        let edge = |mut outside: i64| {
            let mut inside = moment;
            while inside.abs_diff(outside) > 1 {
                let middle = inside.midpoint(outside);
                match self.sample(middle) == name {
                    true => inside = middle,
                    false => outside = middle,
                }
            }
            inside
        };
        edge(moment.saturating_sub(self.longest_seconds))
            ..edge(moment.saturating_add(self.longest_seconds)) + 1
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn spans(path: &str) -> Result<Spans, &'static str> {
        let schedule = Schedule {
            slices: Some(Slices {
                seconds: 60,
                zone: "+05:30".parse().unwrap(),
            }),
            wait: Duration::ZERO,
            interval: None,
            chunk_bytes: 1,
            chunk_records: 1,
            spread: 0,
        };
        Spans::new(&PathTemplate::parse(path, "h").unwrap(), &schedule)
    }

    #[test]
    fn the_deepest_time_named_folder_gives_the_span() {
        let hourly = spans("/l/${tag}/%Y%m%d/%H/${hostname}/%M.log").unwrap();
        assert_eq!(hourly.around(1_715_936_400), 1_715_934_600..1_715_938_200);
        let folder = |path| hourly.folder(path, 1_715_936_400);
        assert_eq!(
            folder("/l/web/20240517/14/h/30.log"),
            Some("/l/web/20240517/14")
        );
        assert_eq!(folder("/old/web/20240517/14/h/30.log"), None);
        let monthly = spans("/%Y/%m/%d.log").unwrap().around(1_715_936_400);
        assert_eq!(monthly.end - monthly.start, 31 * 86_400);
    }

    #[test]
    fn a_sibling_has_the_same_values_at_another_time() {
        let spans = spans("/l/${tag}-%Y/d=%m%d.${a}.${b}/x").unwrap();
        let sibling = |folder| spans.sibling(folder, 1_715_936_400, 0);
        let moved = sibling("/l/a.b-2024-2024/d=0517..~2f");
        assert_eq!(moved.unwrap(), "/l/a.b-2024-1970/d=0101..~2f");
        for other in ["/m/a-2024/d=0517.a.b", "/l/a-2024/d=0518.a.b", "/l/a-2024"] {
            assert_eq!(sibling(other), None, "{other}");
        }
        assert!(!spans.has_time_between_values());
        assert!(
            self::spans("/${a}%Y${b}/x")
                .unwrap()
                .has_time_between_values()
        );
    }

    #[test]
    fn a_path_that_cannot_lead_into_a_folder_has_none() {
        let spans = spans("/l/${tag}/%Y%m%d/a").unwrap();
        let may_hold = |path| spans.may_hold(&PathTemplate::parse(path, "h").unwrap());
        for inside in [
            "/l/late/%Y%m%d/a",
            "/l/${tag}/%Y%m%d/late/a",
            "/${k}/x${k}/%Y%m%d/b",
        ] {
            assert!(may_hold(inside), "{inside}");
        }
        for apart in [
            "/l/_late/%Y%m%d/a",
            "/l/${tag}/late/a",
            "/l/${tag}/%Y%m%d",
            "/late/a",
        ] {
            assert!(!may_hold(apart), "{apart}");
        }
        assert_eq!(spans.folder("/l/_late/20240517/a", 1_715_936_400), None);
    }

    #[test]
    fn a_tag_may_give_any_number_of_folders_on_one_side_of_the_time() {
        let above = spans("/l/${escaped_tag:/}/%Y/f").unwrap();
        let below = spans("/l/%Y/${escaped_tag:/}/f").unwrap();
        for words in ["a", "a/b/c"] {
            let folder = format!("/l/{words}/2024");
            let file = format!("{folder}/f");
            assert_eq!(above.folder(&file, 1_715_936_400), Some(&*folder));
            let sibling = above.sibling(&folder, 1_715_936_400, 0);
            assert_eq!(sibling, Some(format!("/l/{words}/1970")));
            let file = format!("/l/2024/{words}/f");
            assert_eq!(below.folder(&file, 1_715_936_400), Some("/l/2024"));
        }
        assert!(above.may_hold(&PathTemplate::parse("/l/very/late/%Y/f", "h").unwrap()));
        assert!(spans("/${escaped_tag:/}/%Y/${escaped_tag:/}/f").is_err());
    }

    #[test]
    fn a_path_without_a_dated_folder_has_no_spans() {
        for path in ["/l/%Y%m%d.log", "/l/%H/a.log", "/${chunk_id}/%Y/a.log"] {
            assert!(spans(path).is_err(), "{path}");
        }
    }
}
