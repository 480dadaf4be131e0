//! Finds the generations that came and went at a path while nobody looked.

use std::io;

use super::Survey;
use super::relatives::Relative;
use crate::content::Content;
use crate::fingerprint::{Fingerprint, Likeness, QUICK_LIMIT, is_copy_of};
use crate::fs::{FileId, if_allowed, if_found};
use crate::names;
use crate::watch::{Generation, Phase, Watch};

/// The first of a link's targets that may have lines which no generation stands for, and its time.
/// One that was last seen empty counts, since its writer may have been late.
pub(super) fn first_unsettled_target(watch: &Watch, old_target: &str) -> (String, i64) {
    let mut known = watch.generations.iter();
    let shape = names::shape(old_target);
    let is_empty = |it: &&Generation| {
        it.phase != Phase::Earlier && it.fingerprint.is_empty() && names::shape(&it.place) == shape
    };
    match known.clone().find(is_empty) {
        Some(empty) => (empty.place.clone(), empty.modified),
        None => {
            let old = known.clone().rfind(|it| it.place == old_target);
            let since = old.or(known.next_back()).map_or(i64::MIN, |it| it.modified);
            // A generation's time may be that of its packing, or of a late writer.
            let since = since.min(watch.target_modified.unwrap_or(since));
            (old_target.to_owned(), since)
        }
    }
}

impl Survey<'_, '_> {
    /// Adds the rotated files that are newer than the newest known generation among them.
    /// `original` is the file at the path, if the newest may be a copy of it that is under way.
    /// `may_be_replaced` says that the last survey may have seen another file there.
    pub(super) fn add_later(
        &mut self,
        watch: &mut Watch,
        mut original: Option<&mut Content>,
        may_be_replaced: bool,
    ) -> io::Result<()> {
        let mut relatives = self.relatives(&watch.target)?;
        let index_of = |id: &FileId| relatives.iter().position(|it| it.stat.id == *id);
        let has_read_one = (watch.generations.iter())
            .any(|it| it.phase != Phase::Earlier && index_of(&it.id).is_some());
        let mut later = match self.found_in_order.iter().rev().find_map(index_of) {
            Some(newest) => {
                let shape = relatives[newest].shape.clone();
                let older = Vec::from_iter(relatives.drain(..=newest));
                self.add_passed_over(watch, &older)?;
                relatives.retain(|it| it.shape == shape);
                relatives
            }
            None => self.later_by_time(watch, relatives)?,
        };
        // `app-2024-05-17.log` may be another log, if `app.log` has never been seen to become one.
        later.retain(|it| it.has_suffix || has_read_one || may_be_replaced);
        // If the path is itself a rotated name, what was packed there may be the other watch's.
        if !self.watches.related_to(watch).is_empty() {
            later.retain(|it| names::unpacked(&it.path).0 != watch.target);
        }
        for (index, relative) in later.iter().enumerate() {
            let original = original.take_if(|_| index + 1 == later.len());
            self.add_rotated(watch, &relative.path, original)?;
        }
        Ok(())
    }

    /// Adds the files among `older` that were empty when later ones were found. The last is known.
    fn add_passed_over(&mut self, watch: &mut Watch, older: &[Relative]) -> io::Result<()> {
        let (mut next, shape) = (0, older.last().map(|it| &it.shape));
        for relative in older.iter().rev().take_while(|it| Some(&it.shape) == shape) {
            let known = watch
                .generations
                .iter()
                .rposition(|it| it.id == relative.stat.id);
            match known.filter(|_| self.claimed.contains(&relative.stat.id)) {
                Some(index) if watch.generations[index].phase == Phase::Earlier => break,
                Some(index) => next = index,
                None if relative.has_suffix && relative.stat.modified >= watch.later_since => {
                    let count = watch.generations.len();
                    self.add_rotated(watch, &relative.path, None)?;
                    let added = watch.generations.len() - count;
                    watch.generations[next..].rotate_right(added);
                }
                None => break,
            }
        }
        Ok(())
    }

    /// Without a known generation to go by, the files' times decide. The newest of the earlier
    /// files is noted, so that the names decide from now on.
    fn later_by_time(
        &mut self,
        watch: &mut Watch,
        mut relatives: Vec<Relative>,
    ) -> io::Result<Vec<Relative>> {
        let is_rotation =
            |it: &Relative| it.has_suffix || it.is_dated || names::is_packed(&it.path);
        relatives.retain(|it| is_rotation(it) && !self.claimed.contains(&it.stat.id));
        let is_earlier = |it: &mut Relative| it.stat.modified < watch.later_since;
        let earlier = Vec::from_iter(relatives.extract_if(.., is_earlier));
        watch.later_since = match earlier.is_empty() {
            true => i64::MIN,
            false => watch.later_since.min(self.now.wall),
        };
        // Of several shapes, as after a change of logrotate's settings, the one in use is the newest.
        let latest = earlier.iter().max_by_key(|it| it.stat.modified);
        let newest = latest.and_then(|latest| earlier.iter().rfind(|it| it.shape == latest.shape));
        if let Some(&Relative { ref path, stat, .. }) = newest {
            // It is not to be read, so the right to do so is not needed.
            let fingerprint = match if_allowed(Content::open(self.listings.fs, path))?.flatten() {
                Some(mut content) => Fingerprint::of_whole(&mut content)?,
                None => Fingerprint::default(),
            };
            let mut generation = Generation::new(Phase::Earlier, path, stat, fingerprint);
            generation.offset = stat.size;
            self.claimed.insert(stat.id);
            watch.generations.insert(0, generation);
        }
        Ok(relatives)
    }

    /// Adds the files that a link has led to between `old_target` and its present one, as far as
    /// their names show that. Files that were last written before `since` are from an earlier series.
    pub(super) fn add_linked_between(
        &mut self,
        watch: &mut Watch,
        (old_target, since): (&str, i64),
    ) -> io::Result<()> {
        let target = watch.target.clone();
        let ((folder, new), (old_folder, old)) = (names::split(&target), names::split(old_target));
        let shape = names::shape(new);
        let is_series = new != old && folder == old_folder && names::shape(old) == shape;
        if !is_series {
            return Ok(());
        }
        let prefix = new
            .split(|it: char| it.is_ascii_digit())
            .next()
            .unwrap_or(new);
        self.findings.prefixes.push(format!("{folder}{prefix}"));
        let (listing, range) = (
            self.listings.of(folder)?,
            names::numbers(old)..names::numbers(new),
        );
        let mut between = Vec::from_iter(listing.starting_with(prefix));
        between.retain(|name| names::shape(name) == shape && range.contains(&names::numbers(name)));
        between.sort_by_cached_key(|name| names::numbers(name));
        for path in between.into_iter().map(|name| format!("{folder}{name}")) {
            // Such a file is read by the watch of its own name, which may have begun already.
            let own = self.watches.get(names::unpacked(&path).0);
            if own.is_some_and(|it| !it.generations.is_empty())
                || self.rules.paths.matches(&path, self.now.wall)
            {
                continue;
            }
            if if_found(self.listings.fs.stat(&path))?.is_some_and(|it| it.modified >= since) {
                self.add_rotated(watch, &path, None)?;
            }
        }
        Ok(())
    }

    fn add_rotated(
        &mut self,
        watch: &mut Watch,
        path: &str,
        original: Option<&mut Content>,
    ) -> io::Result<()> {
        let Some(mut content) = Content::open(self.listings.fs, path)? else {
            return Ok(());
        };
        let (stat, fingerprint) = (content.opened, Fingerprint::of_whole(&mut content)?);
        // A link's old target may get its first line late, and no later survey would look for it.
        let is_old_target =
            !content.is_packed() && names::shape(path) == names::shape(&watch.target);
        if fingerprint.is_empty() && !is_old_target
            || self.claimed.contains(&stat.id)
            || (self.watches.owner_of(&mut content)?).is_some_and(|(it, _)| it.path != watch.path)
            || original.map_or(Ok(false), |it| is_copy_of(&mut content, it))?
            || is_packed_form(watch, path, &mut content)?
        {
            return Ok(());
        }
        let mut generation = Generation::new(Phase::Rotated, path, stat, fingerprint);
        generation.move_to(path, stat, self.now.uptime);
        self.claimed.insert(stat.id);
        watch.generations.push(generation);
        Ok(())
    }
}

/// Whether `content` is being packed from a generation that has a temporary name, as Logback does it.
fn is_packed_form(watch: &Watch, path: &str, content: &mut Content) -> io::Result<bool> {
    let (_, base) = names::split(&watch.target);
    for generation in watch.generations.iter().filter(|it| !it.is_gone()) {
        let (_, name) = names::split(&generation.place);
        let is_temporary = name != base
            && !names::is_packed(name)
            && names::stamp(base, name).is_none()
            && names::shape(name) != names::shape(names::split(path).1);
        if content.is_packed()
            && is_temporary
            && !generation.fingerprint.is_empty()
            && generation.fingerprint.compare(content, QUICK_LIMIT)? > Likeness::None
        {
            return Ok(true);
        }
    }
    Ok(false)
}
