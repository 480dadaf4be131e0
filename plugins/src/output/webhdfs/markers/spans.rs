//! The time-named folders of a path, and the span of time that each stands for.

use std::ops::Range;

use logchute_core::placeholder::PathTemplate;
use logchute_delivery::{Schedule, Slices};

/// Stands for a sender's values in a sample path. Escaping leaves it as it is.
const ANY: &str = "\u{fffd}";
/// More than any `${tag[N]}` in a path asks for.
const SAMPLE_TAG_WORDS: usize = 16;

/// Finds the folder of a file, and its span.
#[derive(Clone, Debug)]
pub struct Spans {
    folder: PathTemplate,
    slices: Slices,
    /// How many components a file's path has after its folder's.
    depth_below: usize,
    /// No span is longer.
    longest_seconds: i64,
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
        let depth = |path: &PathTemplate| path.resolve("", 0, &slices.zone, &[]).split('/').count();
        let depth_below = depth(path) - depth(&folder);
        Ok(Self {
            folder,
            longest_seconds: period + slices.seconds,
            slices,
            depth_below,
        })
    }

    fn sample(&self, moment: i64) -> String {
        let values = vec![ANY.as_bytes(); self.folder.fields().len()];
        let tag = [ANY; SAMPLE_TAG_WORDS].join(".");
        self.folder.resolve(
            &tag,
            self.slices.around(moment).start,
            &self.slices.zone,
            &values,
        )
    }

    pub(super) fn parent<'a>(&self, path: &'a str) -> Option<&'a str> {
        path.rsplitn(self.depth_below + 1, '/')
            .nth(self.depth_below)
    }

    /// The folder of the file `path`, unless an earlier conf gave it a path of another shape.
    pub(super) fn folder<'a>(&self, path: &'a str, slice: i64) -> Option<&'a str> {
        let (folder, sample) = (self.parent(path)?, self.sample(slice));
        let fits = |(name, sample): (&str, &str)| name == sample || sample.contains(ANY);
        let is_as_deep = folder.split('/').count() == sample.split('/').count();
        (is_as_deep && folder.split('/').zip(sample.split('/')).all(fits)).then_some(folder)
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
    fn a_path_without_a_dated_folder_has_no_spans() {
        for path in ["/l/%Y%m%d.log", "/l/%H/a.log", "/${chunk_id}/%Y/a.log"] {
            assert!(spans(path).is_err(), "{path}");
        }
    }
}
