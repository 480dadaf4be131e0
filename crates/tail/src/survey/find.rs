//! Looks for the generations that a watch knows.

use std::collections::HashSet;
use std::io;

use logchute_core::api::StreamId;

use super::relatives::Relative;
use super::{Loss, Survey};
use crate::content::Content;
use crate::fingerprint::{Fingerprint, Likeness, QUICK_LIMIT};
use crate::fs::{FileId, Stat, if_allowed, if_found};
use crate::names;
use crate::watch::{Generation, Phase, Watch};

/// A packer may keep a file's time in whole seconds only.
const TIME_ERROR_NANOS: i64 = 2_000_000_000;

const NOT_FOUND: &str = "it was deleted, or rotated to where it cannot be found";
const NO_COPY: &str = "it was cut, and no copy of it is beside it";
pub const SHORT_COPY: &str = "it was written to between a rotation's copy and its cut";

/// Unpacking a large file to its end is worth it only if it is then read on.
fn limit_for(generation: &Generation, content: &Content) -> u64 {
    match content.is_packed() && !generation.is_being_read() {
        true => QUICK_LIMIT,
        false => u64::MAX,
    }
}

fn is_older(stat: Stat, generation: &Generation) -> bool {
    stat.modified + TIME_ERROR_NANOS < generation.modified
}

impl Survey<'_, '_> {
    /// Brings every generation up to date, and returns those that have a name.
    pub(super) fn find_all(
        &mut self,
        watch: &mut Watch,
        mut at_path: Option<&mut Content>,
    ) -> io::Result<HashSet<StreamId>> {
        let mut found = HashSet::new();
        let mut generations = std::mem::take(&mut watch.generations);
        for (newer, generation) in generations.iter_mut().rev().enumerate() {
            // It has left the path, so a file there that has only its inode and header is a new one.
            let is_unsure = generation.fingerprint.is_weak() && generation.id.born.is_none();
            let has_its_inode = |it: &&mut Content| it.opened.id.may_be(generation.id);
            if newer > 0 && is_unsure && at_path.as_ref().is_some_and(has_its_inode) {
                continue;
            }
            if self.find_by_inode(generation, &watch.target, at_path.as_deref_mut())? {
                found.insert(generation.stream);
            }
        }
        let id_at_path = at_path.map(|it| it.opened.id);
        // Only a file that was at the path can have been cut there. Any other has lent its inode.
        let is_cut = |it: &Generation| {
            (it.phase, &it.place) == (Phase::Current, &watch.target)
                && id_at_path.is_some_and(|id| id.may_be(it.id))
        };
        // A header fits any file, so those that are known by more choose first.
        let mut order = Vec::from_iter(0..generations.len());
        order.sort_by_key(|&index| generations[index].fingerprint.is_weak());
        for index in order {
            let mut earlier = generations[..index].iter().rev();
            let previous = earlier
                .find(|it| found.contains(&it.stream))
                .map(|it| it.id);
            let generation = &mut generations[index];
            if !found.contains(&generation.stream) && !generation.is_gone() {
                let (stream, is_cut) = (generation.stream, is_cut(generation));
                self.findings.cut.extend(is_cut.then_some(stream));
                if self.find_by_content(generation, &watch.target, previous, is_cut)? {
                    found.insert(stream);
                }
            }
        }
        for mut generation in generations {
            let is_cut = is_cut(&generation);
            if found.contains(&generation.stream)
                || generation.is_gone()
                || self.miss(&mut generation, id_at_path, is_cut)?
            {
                watch.generations.push(generation);
            }
        }
        (watch.generations).sort_by_key(|it| it.phase == Phase::Current);
        Ok(found)
    }

    fn find_by_inode(
        &mut self,
        generation: &mut Generation,
        target: &str,
        at_path: Option<&mut Content>,
    ) -> io::Result<bool> {
        // One that could not be read has no marks, so a new file with its inode would pass for it.
        let at_path =
            at_path.filter(|_| generation.offset == 0 || !generation.fingerprint.is_empty());
        if let Some(content) = at_path.filter(|it| it.opened.id.may_be(generation.id)) {
            let is_found = self.take_if_same(generation, target, content)?;
            if is_found && !content.is_packed() {
                generation.phase = Phase::Current;
            }
            return Ok(is_found);
        }
        if let Some(content) = self.open.get(generation.stream) {
            generation.complete_head(content)?;
        }
        // Only the inode would speak for the file, and any new file may have got that.
        // The target of a link keeps its name, which speaks for it too.
        let is_unsure = generation.fingerprint.is_empty() && generation.id.born.is_none();
        let is_old_target =
            generation.place != target && names::shape(&generation.place) == names::shape(target);
        if is_unsure && !is_old_target {
            return Ok(false);
        }
        let (listing, fs) = (self.look_at(&generation.place)?, self.listings.fs);
        let folder = names::split(&generation.place).0;
        // A later target may have got both its inode and its header.
        let keeps_name =
            is_old_target && generation.fingerprint.is_weak() && generation.id.born.is_none();
        let listed = listing.name_of(generation.id.inode).filter(|_| !keeps_name);
        let paths = [
            Some(generation.place.clone()),
            listed.map(|it| format!("{folder}{it}")),
        ];
        for path in paths.into_iter().flatten() {
            let stat = if_found(fs.stat(&path))?;
            let Some(stat) = stat.filter(|it| it.id.may_be(generation.id)) else {
                continue;
            };
            let is_done = matches!(generation.phase, Phase::Earlier | Phase::Finished);
            if is_done && stat.modified == generation.modified && self.claimed.insert(stat.id) {
                (generation.place, generation.id) = (path, stat.id);
                return Ok(true);
            }
            if let Some(mut content) = self.open_candidate(generation, &path, stat)?
                && content.opened.id == stat.id
                && self.take_if_same(generation, &path, &mut content)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A file that this user may not read holds the watch up only if it may have unread lines.
    fn open_candidate(
        &self,
        generation: &Generation,
        path: &str,
        stat: Stat,
    ) -> io::Result<Option<Content>> {
        let content = Content::open(self.listings.fs, path);
        match generation.is_being_read() && !is_older(stat, generation) {
            true => content,
            false => if_allowed(content).map(Option::flatten),
        }
    }

    fn take_if_same(
        &mut self,
        generation: &mut Generation,
        path: &str,
        content: &mut Content,
    ) -> io::Result<bool> {
        let is_same =
            !self.claimed.contains(&content.opened.id) && generation.fingerprint.is_in(content)?;
        if is_same {
            generation.complete_head(content)?;
            self.take(generation, path, content.opened);
        }
        Ok(is_same)
    }

    fn take(&mut self, generation: &mut Generation, path: &str, stat: Stat) {
        self.claimed.insert(stat.id);
        generation.move_to(path, stat, self.now.uptime);
    }

    /// Looks for a copy or a packed form. `previous` is the file of the generation before.
    fn find_by_content(
        &mut self,
        generation: &mut Generation,
        target: &str,
        previous: Option<FileId>,
        is_cut: bool,
    ) -> io::Result<bool> {
        if generation.fingerprint.is_empty() {
            return Ok(false);
        }
        // A longer file with the same header would be read from this one's offset.
        let is_one_line = generation.is_short_copy && generation.fingerprint.is_weak();
        let mut best = (Likeness::None, None);
        for relative in self.candidates(generation, target, previous)? {
            let content = self.open_candidate(generation, &relative.path, relative.stat)?;
            let Some(mut content) = content else {
                continue;
            };
            let limit = limit_for(generation, &content);
            let likeness = generation.fingerprint.compare(&mut content, limit)?;
            // A copy lacks what was written between it and the cut, which may have been read.
            let may_be = likeness == Likeness::Same || is_cut;
            if likeness > best.0
                && may_be
                && !(is_one_line && Fingerprint::goes_on_after_first_line(&mut content)?)
                && (generation.phase == Phase::Earlier
                    || self
                        .watches
                        .owner_of(&mut content)?
                        .is_none_or(|(_, it)| it.stream == generation.stream))
            {
                best = (likeness, Some((relative.path, content)));
            }
            if best.0 == Likeness::Same {
                break;
            }
        }
        let (likeness, Some((path, mut content))) = best else {
            return Ok(false);
        };
        let stat = content.opened;
        if let Likeness::Shorter(marks) = likeness {
            generation.fingerprint.truncate(marks);
            generation.is_short_copy = true;
        } else {
            // With only its header, it would pass for the next copy that gets this inode.
            generation.complete_head(&mut content)?;
        }
        let bytes = generation
            .unread_bytes(is_cut)
            .min(generation.size.saturating_sub(stat.size));
        if is_cut && bytes > 0 && !names::is_packed(&path) {
            let cause = SHORT_COPY;
            self.findings.losses.push(Loss { bytes, cause });
        }
        self.take(generation, &path, stat);
        Ok(true)
    }

    /// The unclaimed files that a generation may have become. Generations can begin alike, so the
    /// likeliest come first: the oldest that follows `previous` and is not older than the generation.
    fn candidates(
        &mut self,
        generation: &Generation,
        target: &str,
        previous: Option<FileId>,
    ) -> io::Result<Vec<Relative>> {
        let (folder, name) = names::split(&generation.place);
        let family = format!("{folder}{}", names::family(name));
        let mut relatives = self.relatives(target)?;
        if family != target {
            relatives.extend(self.relatives(&family)?);
        }
        let before = relatives.iter().position(|it| Some(it.stat.id) == previous);
        let mut earlier = Vec::from_iter(relatives.drain(..before.unwrap_or(0)));
        // A header would also fit the files that are earlier by both name and time.
        let is_weak = generation.fingerprint.is_weak();
        earlier.retain(|it| !is_weak || it.stat.modified >= generation.modified);
        relatives.extend(earlier);
        // It would fit a link's new target too, which no earlier target becomes.
        relatives.retain(|it| !is_weak || it.path != target || generation.place == target);
        relatives.retain(|it| !self.claimed.contains(&it.stat.id));
        relatives.sort_by_key(|it| is_older(it.stat, generation));
        Ok(relatives)
    }

    /// Deals with a generation that has no name, and says whether it is to be kept.
    fn miss(
        &mut self,
        generation: &mut Generation,
        id_at_path: Option<FileId>,
        is_cut: bool,
    ) -> io::Result<bool> {
        self.findings.has_missed |= !generation.fingerprint.is_empty();
        if !is_cut
            && let Some(content) = self.open.get(generation.stream)
            && generation.fingerprint.still_fits(content)?
            && !generation.fingerprint.is_empty()
        {
            generation.phase = Phase::Rotated;
            return Ok(true);
        }
        if generation.fingerprint.is_empty() || generation.phase == Phase::Earlier {
            return Ok(false);
        }
        let bytes = generation.unread_bytes(is_cut);
        // A file that is deleted under our eyes, with nothing unread, has most likely ended there.
        let progress = &generation.progress;
        let has_known_size = !names::is_packed(&generation.place) || progress.at_end.is_some();
        let has_ended = id_at_path.is_none() && progress.changed_at.is_some() && has_known_size;
        if generation.is_being_read() && (bytes > 0 || !has_ended) {
            let cause = if is_cut { NO_COPY } else { NOT_FOUND };
            self.findings.losses.push(Loss { bytes, cause });
        }
        generation.phase = Phase::Gone(self.now.wall);
        Ok(true)
    }
}
