//! Which fields `keys` and `except` name.
//!
//! All paths of a mask lie in one list of steps. A walk keeps the positions in it that the way to
//! the present field has reached, so each field costs one comparison for each path.

use logchute_event::{FieldPath, Step as PathStep};

use super::settings::RuleSet;

/// One entry of `keys` or `except`: the paths that it may mean.
#[derive(Clone, Debug)]
pub(super) struct FieldPattern(Vec<Vec<Step>>);

#[derive(Clone, Debug)]
enum Step {
    /// A key in lower case, split at each `*`. An array on the way to it needs no step.
    Name(Vec<Vec<u8>>),
    Index(i64),
    AnyDepth,
    /// The end of a path, and the rules that it turns on and off.
    End(Selection),
}

impl logchute_conf::Value for FieldPattern {
    fn kind() -> String {
        "field".into()
    }

    fn parse(text: &str) -> Result<Self, String> {
        let name = |name: &str| match name {
            "**" => Step::AnyDepth,
            _ => Step::Name(Vec::from_iter(
                name.to_ascii_lowercase().split('*').map(Vec::from),
            )),
        };
        if text.is_empty() {
            return Err("a field's name is empty".into());
        }
        if !text.starts_with("$.") && !text.starts_with("$[") {
            // `a.b` may be meant as one key or as a path, and a wrong guess would leave it unmasked.
            let mut paths = vec![vec![Step::AnyDepth, name(text)]];
            if text.contains('.') {
                let steps = [Step::AnyDepth].into_iter();
                paths.push(steps.chain(text.split('.').map(name)).collect());
            }
            return Ok(Self(paths));
        }
        let path = text.replace("[*]", "['*']").replace("..", ".**.");
        let path = path.parse::<FieldPath>().map_err(|it| it.to_string())?;
        let step = |step: &PathStep| match step {
            PathStep::Key(key) => name(key),
            PathStep::Index(index) => Step::Index(*index),
        };
        Ok(Self(vec![path.steps().iter().map(step).collect()]))
    }
}

impl FieldPattern {
    /// Whether it looks like several names without commas between them.
    pub(super) fn has_space(&self) -> bool {
        let is_spaced = |pieces: &[Vec<u8>]| pieces.iter().any(|it| it.contains(&b' '));
        matches!(&self.0[0][..], [Step::AnyDepth, Step::Name(pieces)] if is_spaced(pieces))
    }
}

/// The rules whose `keys`, and those whose `except`, name a field or one around it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Selection {
    pub(super) chosen: RuleSet,
    pub(super) excepted: RuleSet,
}

impl Selection {
    pub(super) fn rules(self) -> RuleSet {
        self.chosen & !self.excepted
    }
}

/// The place of a value in its container.
#[derive(Clone, Copy)]
pub(super) enum Place<'a> {
    Key(&'a [u8]),
    /// Its index from the start, and the negative one from the end.
    Element(i64, i64),
}

#[derive(Default)]
pub(super) struct Paths {
    steps: Vec<Step>,
    starts: Vec<usize>,
    /// The rules that have an `except`.
    pub(super) with_except: RuleSet,
}

impl Paths {
    pub(super) fn add(&mut self, rule: RuleSet, keys: &[FieldPattern], except: &[FieldPattern]) {
        for (patterns, chosen, excepted) in [(keys, rule, 0), (except, 0, rule)] {
            for path in patterns.iter().flat_map(|pattern| &pattern.0) {
                self.with_except |= excepted;
                self.starts.push(self.steps.len());
                self.steps.extend_from_slice(path);
                self.steps.push(Step::End(Selection { chosen, excepted }));
            }
        }
    }

    /// Appends the positions at the top of a record.
    pub(super) fn begin(&self, positions: &mut Vec<usize>, selection: &mut Selection) {
        for &start in &self.starts {
            self.reach(start, 0, positions, selection);
        }
    }

    /// Appends the positions that those from `first` on lead to at `place`.
    pub(super) fn advance(
        &self,
        first: usize,
        place: Place<'_>,
        positions: &mut Vec<usize>,
        selection: &mut Selection,
    ) {
        let end = positions.len();
        for index in first..end {
            let at = positions[index];
            let (stays, moves) = match (&self.steps[at], place) {
                (Step::AnyDepth, _) => (true, false),
                (Step::Name(pieces), Place::Key(key)) => (false, is_named(pieces, key)),
                (Step::Name(pieces), Place::Element(..)) => {
                    (true, pieces.iter().all(Vec::is_empty))
                }
                (&Step::Index(wanted), Place::Element(index, from_end)) => {
                    (false, wanted == index || wanted == from_end)
                }
                (Step::Index(_), Place::Key(_)) | (Step::End(_), _) => (false, false),
            };
            if stays {
                self.reach(at, end, positions, selection);
            }
            if moves {
                self.reach(at + 1, end, positions, selection);
            }
        }
    }

    /// The positions from `first` on are in rising order, so none is added twice.
    fn reach(&self, at: usize, first: usize, positions: &mut Vec<usize>, found: &mut Selection) {
        match self.steps[at] {
            Step::End(Selection { chosen, excepted }) => {
                found.chosen |= chosen;
                found.excepted |= excepted;
            }
            _ if positions[first..].last().is_some_and(|&last| last >= at) => {}
            Step::AnyDepth => {
                positions.push(at);
                self.reach(at + 1, first, positions, found);
            }
            _ => positions.push(at),
        }
    }
}

fn is_named(pieces: &[Vec<u8>], key: &[u8]) -> bool {
    let [first, middle @ .., last] = pieces else {
        return key.eq_ignore_ascii_case(&pieces[0]);
    };
    let Some(between) = key.len().checked_sub(first.len() + last.len()) else {
        return false;
    };
    let (head, rest) = key.split_at(first.len());
    let (rest, tail) = rest.split_at(between);
    let mut middle = middle.iter().filter(|piece| !piece.is_empty());
    let after = |rest: &'_ [u8], piece: &[u8]| {
        let mut windows = rest.windows(piece.len());
        Some(windows.position(|it| it.eq_ignore_ascii_case(piece))? + piece.len())
    };
    head.eq_ignore_ascii_case(first)
        && tail.eq_ignore_ascii_case(last)
        && (middle.try_fold(0, |at, piece| Some(at + after(&rest[at..], piece)?))).is_some()
}
