//! Keeps a fault that repeats from flooding the log.

use std::collections::HashMap;
use std::time::Instant;

use super::line::Line;

/// How many different lines one place in the code may log in an interval.
const MAX_LINES_PER_SITE: usize = 200;

/// A line that has been logged, and how often it has come since.
struct Repeats {
    line: Line,
    count: u64,
}

/// What one place in the code has logged in its current interval.
struct Site {
    ends: Instant,
    seen: HashMap<String, Repeats>,
    /// The last of the lines for which `seen` had no room.
    overflow: Option<Repeats>,
}

/// The sites that are in an interval, by their place in the code.
#[derive(Default)]
pub(super) struct Folding(HashMap<&'static str, Site>);

impl Folding {
    /// Whether `line` is only counted. An interval that it begins lasts until `ends`.
    pub(super) fn folds(&mut self, site: &'static str, line: &Line, ends: Instant) -> bool {
        let site = self.0.entry(site).or_insert_with(|| Site {
            ends,
            seen: HashMap::new(),
            overflow: None,
        });
        let text = line.text();
        if let Some(repeats) = site.seen.get_mut(&text) {
            repeats.count += 1;
            return true;
        }
        let line = line.clone();
        if site.seen.len() < MAX_LINES_PER_SITE {
            site.seen.insert(text, Repeats { line, count: 0 });
            return false;
        }
        let count = site.overflow.as_ref().map_or(1, |more| more.count + 1);
        site.overflow = Some(Repeats { line, count });
        true
    }

    /// Ends the intervals that are over at `now`, or all, and gives a line for each count.
    pub(super) fn take_repeats(&mut self, now: Option<Instant>) -> Vec<Line> {
        let mut lines = Vec::new();
        for (_, site) in self
            .0
            .extract_if(|_, site| now.is_none_or(|now| site.ends <= now))
        {
            let same = site.seen.into_values().map(|repeats| ("repeated", repeats));
            let similar = site.overflow.map(|repeats| ("similar_lines", repeats));
            for (field, Repeats { mut line, count }) in same.chain(similar) {
                if count > 0 {
                    line.fields.insert(field.into(), count.into());
                    lines.push(line);
                }
            }
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn line(message: impl ToString) -> Line {
        Line {
            level: tracing::Level::WARN,
            message: message.to_string(),
            fields: Default::default(),
            may_be_event: false,
        }
    }

    fn texts(lines: Vec<Line>) -> Vec<String> {
        lines.iter().map(Line::text).collect()
    }

    #[test]
    fn repeats_are_counted_until_the_interval_ends() {
        let (mut folding, start) = (Folding::default(), Instant::now());
        let ends = start + Duration::from_secs(60);
        let folded = ["a", "a", "b", "a"].map(|text| folding.folds("site", &line(text), ends));
        assert_eq!(folded, [false, true, false, true]);
        assert!(folding.take_repeats(Some(start)).is_empty());
        assert_eq!(texts(folding.take_repeats(Some(ends))), ["a repeated=2"]);
        assert!(!folding.folds("site", &line("a"), ends));
    }

    #[test]
    fn a_flood_of_different_lines_is_bounded_and_silences_no_other_site() {
        let (mut folding, ends) = (Folding::default(), Instant::now());
        let logged = (0..1000).filter(|number| !folding.folds("site", &line(number), ends));
        assert_eq!(logged.count(), MAX_LINES_PER_SITE);
        assert!(!folding.folds("other", &line("x"), ends));
        assert_eq!(texts(folding.take_repeats(None)), ["999 similar_lines=800"]);
    }

    #[test]
    fn no_value_can_begin_a_line_of_its_own() {
        let mut forged = line("a\nb\u{1b}");
        forged.fields.insert("tag".into(), "c\nd".into());
        assert_eq!(forged.text(), r#"a\nb\u{1b} tag="c\nd""#);
    }
}
