//! The files beside a log whose names make them its rotations, in order of age.

use std::io;
use std::rc::Rc;

use super::Survey;
use crate::fs::{Stat, if_found};
use crate::listing::Listing;
use crate::names;

/// Files that were packed one after another differ by less than this, whatever their order.
const TELLING_NANOS: i64 = 2_000_000_000;

pub struct Relative {
    pub path: String,
    pub stat: Stat,
    pub shape: String,
    /// Its stamp follows the whole name of the log.
    pub has_suffix: bool,
}

impl Survey<'_, '_> {
    /// The listing of the folder of `path`, on which the survey then depends for all its rotations.
    pub(super) fn look_at(&mut self, path: &str) -> io::Result<Rc<Listing>> {
        let (folder, name) = names::split(path);
        let prefix = format!("{folder}{}", names::stem(name).0);
        if !self.findings.prefixes.contains(&prefix) {
            self.findings.prefixes.push(prefix);
        }
        self.listings.of(folder)
    }

    /// The rotations of `path` and its packed form. Those of each shape are together, oldest first.
    pub(super) fn relatives(&mut self, path: &str) -> io::Result<Vec<Relative>> {
        let (listing, (folder, base)) = (self.look_at(path)?, names::split(path));
        let mut relatives = Vec::new();
        for name in listing.starting_with(names::stem(base).0) {
            let is_packed_form = name != base && names::unpacked(name).0 == base;
            if names::stamp(base, name).is_none() && !is_packed_form {
                continue;
            }
            let path = format!("{folder}{name}");
            if let Some(stat) = if_found(self.listings.fs.stat(&path))? {
                relatives.push(Relative {
                    path,
                    stat,
                    shape: names::shape(name),
                    has_suffix: names::suffix_stamp(base, name).is_some(),
                });
            }
        }
        let numbers = |it: &Relative| names::numbers(names::split(&it.path).1);
        relatives.sort_by_cached_key(|it| (it.shape.clone(), numbers(it)));
        for series in relatives.chunk_by_mut(|left, right| left.shape == right.shape) {
            if !counts_up(base, series) {
                series.reverse();
            }
        }
        Ok(relatives)
    }
}

/// Whether higher numbers are newer. Dates are. Indexes mostly count from the newest, as logrotate's
/// and Docker's do, but Log4j 2 counts from the oldest, and only the files' times show that.
fn counts_up(base: &str, series: &[Relative]) -> bool {
    let (first, last) = (&series[0], &series[series.len() - 1]);
    let stamp = names::stamp(base, names::split(&first.path).1);
    let least_nanos = if first.has_suffix { TELLING_NANOS } else { 1 };
    stamp.is_some_and(names::is_date)
        || series.is_sorted_by_key(|it| it.stat.modified)
            && last.stat.modified - first.stat.modified >= least_nanos
}
