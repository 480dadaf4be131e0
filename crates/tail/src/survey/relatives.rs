//! The files beside a log whose names make them its rotations, in order of age.

use std::io;
use std::rc::Rc;

use super::Survey;
use crate::fs::{FileId, Stat, if_found};
use crate::listing::{Listing, Listings};
use crate::names;

/// Files that were packed one after another differ by less than this, whatever their order.
const TELLING_NANOS: i64 = 2_000_000_000;

pub struct Relative {
    pub path: String,
    pub stat: Stat,
    pub shape: String,
    /// Its stamp follows the whole name of the log.
    pub has_suffix: bool,
    pub is_dated: bool,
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

    /// See [`relatives_of`].
    pub(super) fn relatives(&mut self, path: &str) -> io::Result<Vec<Relative>> {
        self.look_at(path)?;
        relatives_of(self.listings, path, &self.found_in_order)
    }
}

/// The rotations of `path` and its packed form. Those of each shape are together, oldest first.
/// `known` are files whose order is not in doubt, oldest first.
pub fn relatives_of(
    listings: &mut Listings<'_>,
    path: &str,
    known: &[FileId],
) -> io::Result<Vec<Relative>> {
    let (folder, base) = names::split(path);
    let (listing, mut relatives) = (listings.of(folder)?, Vec::new());
    for name in listing.starting_with(names::stem(base).0) {
        let stamp = names::stamp(base, name);
        let is_packed_form = name != base && names::unpacked(name).0 == base;
        if stamp.is_none() && !is_packed_form {
            continue;
        }
        let path = format!("{folder}{name}");
        if let Some(stat) = if_found(listings.fs.stat(&path))? {
            relatives.push(Relative {
                path,
                stat,
                shape: names::shape(name),
                has_suffix: names::suffix_stamp(base, name).is_some(),
                is_dated: stamp.is_some_and(names::is_date),
            });
        }
    }
    let numbers = |it: &Relative| names::numbers(names::split(&it.path).1);
    relatives.sort_by_cached_key(|it| (it.shape.clone(), numbers(it)));
    for series in relatives.chunk_by_mut(|left, right| left.shape == right.shape) {
        let stamp = names::stamp(base, names::split(&series[0].path).1);
        if stamp.is_some_and(names::has_year_last) {
            series.sort_by_key(|it| it.stat.modified);
        } else if !series[0].is_dated && !counts_up(series, known) {
            series.reverse();
        }
    }
    Ok(relatives)
}

/// Whether higher indexes are newer. They mostly count from the newest, as logrotate's and Docker's
/// do, but Log4j 2 counts from the oldest.
fn counts_up(series: &[Relative], known: &[FileId]) -> bool {
    let index_of = |id: &FileId| series.iter().position(|it| it.stat.id == *id);
    if let [oldest, .., newest] = Vec::from_iter(known.iter().filter_map(index_of))[..] {
        return oldest < newest;
    }
    let (first, last) = (&series[0], &series[series.len() - 1]);
    // It is the older files that are packed, and their time may be that of the packing.
    if names::is_packed(&last.path) && !names::is_packed(&first.path) {
        return false;
    }
    let least_nanos = if first.has_suffix { TELLING_NANOS } else { 1 };
    series.is_sorted_by_key(|it| it.stat.modified)
        && last.stat.modified - first.stat.modified >= least_nanos
}
