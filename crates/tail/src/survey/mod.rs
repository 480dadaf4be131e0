//! Finds where the generations of one watch are now, and which new ones there are.
//!
//! 1. A known generation is looked for by its inode, and else by its bytes among the rotated names.
//! 2. Rotated files that are newer than the newest known one are later generations.
//! 3. An unknown file at the path is the current generation, unless it may be another watch's.
//!
//! A survey changes a copy of the watch. That counts only if the names have stayed the same.

mod find;
mod later;
mod relatives;

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use logchute_core::api::StreamId;

pub use find::SHORT_COPY;
pub use relatives::relatives_of;

use crate::content::{Content, PAST_THE_END};
use crate::fingerprint::{Fingerprint, Mark, is_copy_of};
use crate::fs::{FileId, Stat, if_found};
use crate::lines::Charset;
use crate::listing::Listings;
use crate::names;
use crate::open_files::OpenFiles;
use crate::rules::{Now, Rules};
use crate::watch::{Doubt, Generation, Phase, Watch};
use crate::watches::Watches;

/// The cut follows a copy within this time. After it, a file that looks like a copy is read.
const COPY_WAIT: Duration = Duration::from_secs(5);
/// So many generations that are no longer read are kept, to tell later ones from earlier ones.
const KEPT_GENERATIONS: usize = 3;

const OTHER_PACKER: &str =
    "only gzip, zstd and bzip2 are unpacked; pack with one of them, or name it in `exclude_path`";

/// Bytes that could not be read.
pub struct Loss {
    /// How many are known of. There may have been more.
    pub bytes: u64,
    pub cause: &'static str,
}

/// What a survey asks for, besides the changes to its watch.
#[derive(Default)]
pub struct Findings {
    /// It holds only if no path that begins with one of these has changed.
    pub prefixes: Vec<String>,
    /// It does not hold, since the current file was cut meanwhile.
    pub is_outdated: bool,
    /// A generation was not found under any name.
    pub has_missed: bool,
    pub losses: Vec<Loss>,
    pub is_rotated: bool,
    /// Generations whose open file has been cut.
    pub cut: Vec<StreamId>,
    /// These watches must be surveyed before this one can be again.
    pub awaited: Vec<Arc<str>>,
    /// It is to be repeated after this time.
    pub repeat_after: Option<Duration>,
}

pub struct Survey<'a, 'b> {
    listings: &'a mut Listings<'b>,
    open: &'a mut OpenFiles,
    watches: &'a Watches,
    rules: &'a Rules,
    now: Now,
    /// The files that are generations of this watch.
    claimed: HashSet<FileId>,
    /// Those that were known before this survey, oldest first, once all have been looked for.
    found_in_order: Vec<FileId>,
    findings: Findings,
}

impl<'a, 'b> Survey<'a, 'b> {
    pub fn new(
        listings: &'a mut Listings<'b>,
        open: &'a mut OpenFiles,
        watches: &'a Watches,
        rules: &'a Rules,
        now: Now,
    ) -> Self {
        Self {
            listings,
            open,
            watches,
            rules,
            now,
            claimed: HashSet::new(),
            found_in_order: Vec::new(),
            findings: Findings::default(),
        }
    }

    pub fn run(mut self, watch: &mut Watch) -> io::Result<Findings> {
        let fs = self.listings.fs;
        let resolved = if_found(fs.resolve(&watch.path))?;
        let old_target = watch.target.clone();
        watch.target = resolved.clone().unwrap_or_else(|| old_target.clone());
        // The listing comes first, so that the second one shows any rename after this open.
        self.look_at(&watch.target)?;
        let mut at_path = match resolved {
            Some(target) => Content::open(fs, &target)?,
            None => None,
        };
        watch.activity.seen = at_path.as_ref().map(|it| it.opened);
        let was_current = watch.current().map(|it| (it.stream, it.id));
        let was_empty = watch.current().is_some_and(|it| it.fingerprint.is_empty());
        let is_same_file = (was_current.zip(watch.activity.seen))
            .is_some_and(|((_, id), stat)| stat.id.may_be(id));

        // This comes first, since a generation that was empty is dropped if it has moved.
        let (linked_from, linked_since) = later::first_unsettled_target(watch, &old_target);
        let modified = watch.activity.seen.map(|it| it.modified);
        watch.target_modified = modified.or(watch.target_modified);
        let found = self.find_all(watch, at_path.as_mut())?;
        let named = (watch.generations.iter()).filter(|it| found.contains(&it.stream));
        self.found_in_order = named.map(|it| it.id).collect();
        let current = (watch.generations).pop_if(|it| it.phase == Phase::Current);
        self.findings.is_rotated = was_current
            .is_some_and(|(stream, _)| current.as_ref().is_none_or(|it| it.stream != stream));
        // Its writer may not have moved on yet, however long it has been quiet.
        if let Some(left) = was_current.and_then(|(stream, _)| watch.generation(stream)) {
            left.progress.changed_at = Some(self.now.uptime);
        }
        // A new file is marked first, so that its marks show a cut after the look at its copies.
        let unknown = (at_path.as_mut()).filter(|it| !self.claimed.contains(&it.opened.id));
        let head = unknown.map(Fingerprint::of_head).transpose()?;
        let original = at_path.as_mut().filter(|_| is_same_file);
        self.add_later(watch, original, self.findings.is_rotated || was_empty)?;
        self.add_linked_between(watch, (&linked_from, linked_since))?;
        watch.generations.extend(current);
        if let Some(content) = &mut at_path {
            if let Some(head) = head.filter(|_| !self.claimed.contains(&content.opened.id)) {
                self.adopt(watch, content, head)?;
            }
            if let Some(current) = watch.current() {
                // A cut before the first marks were taken shows only in the size.
                self.findings.is_outdated =
                    !current.fingerprint.still_fits(content)? || content.has_shrunk()?;
            }
            self.forget_old(watch);
        }
        if self.findings.repeat_after.is_none() {
            watch.activity.skips_up_to = None;
        }
        Ok(self.findings)
    }

    /// Takes the unknown file at the path for the current generation, if nothing speaks against that.
    fn adopt(
        &mut self,
        watch: &mut Watch,
        content: &mut Content,
        head: Fingerprint,
    ) -> io::Result<()> {
        if names::is_packed_otherwise(&watch.target) {
            return Err(io::Error::other(OTHER_PACKER));
        }
        let owner = self.watches.owner_of(content)?;
        if owner.is_some_and(|(owner, _)| owner.path != watch.path) {
            watch.activity.doubt = None;
            return Ok(());
        }
        if !self.is_of_no_other(watch, content, head.last())? {
            return Ok(());
        }
        let stat = content.opened;
        let mut new = Generation::new(Phase::Current, &watch.target, stat, head);
        let born = stat.id.born.unwrap_or(i64::MIN);
        let skips = watch.activity.skips_up_to.is_some_and(|time| born <= time);
        match (content.is_packed(), skips) {
            (true, true) => (new.phase, new.offset) = (Phase::Finished, PAST_THE_END),
            (true, false) => new.phase = Phase::Rotated,
            (false, true) => {
                let charset = Charset::of(content, self.rules.reading.encoding)?;
                new.offset = charset.last_line_end(content, stat.size)?;
                new.fingerprint.mark(content, new.offset)?;
            }
            (false, false) => {}
        }
        let size = new.size;
        new.observe(Stat { size, ..stat }, self.now.uptime);
        watch.generations.push(new);
        watch.activity.doubt = None;
        Ok(())
    }

    /// A pattern such as `app.log*` matches copies and packed forms of files that other watches have
    /// read. So those watches look first, and a copy whose original is not cut yet waits.
    fn is_of_no_other(
        &mut self,
        watch: &mut Watch,
        content: &mut Content,
        head: Option<Mark>,
    ) -> io::Result<bool> {
        let (stat, uptime) = (content.opened, self.now.uptime);
        let related = self.watches.related_to(watch);
        let (folder, name) = names::split(&watch.target);
        let is_being_packed = self.listings.of(folder)?.is_being_packed(name);
        // A survey that saw it empty, or saw another file with its inode, says nothing about it.
        let is_same = |it: &Doubt| (it.stat.id, it.head) == (stat.id, head) && !it.is_being_packed;
        let known = watch.activity.doubt.filter(is_same);
        let doubt = Doubt {
            stat,
            head,
            is_being_packed,
            round: known.map_or(self.watches.round, |it| it.round),
            since: (known.filter(|it| it.stat == stat)).map_or(uptime, |it| it.since),
        };
        watch.activity.doubt = Some(doubt);
        if is_being_packed {
            return Ok(false);
        }
        let awaited = related.iter().filter(|it| it.activity.round <= doubt.round);
        self.findings.awaited = awaited.map(|it| it.path.clone()).collect();
        if !self.findings.awaited.is_empty() {
            self.findings.repeat_after = Some(Duration::ZERO);
            return Ok(false);
        }
        // Only its inode would stand for an empty file, and the next copy may get that.
        if stat.size == 0 && !related.is_empty() {
            return Ok(false);
        }
        if watch.activity.skips_up_to.is_some() {
            return Ok(true);
        }
        for current in related.iter().filter_map(|it| it.current()) {
            let Some(mut original) = Content::open(self.listings.fs, &current.place)? else {
                continue;
            };
            let is_copy = is_copy_of(content, &mut original)?;
            if is_copy && uptime - doubt.since < COPY_WAIT {
                self.findings.repeat_after = Some(COPY_WAIT);
                return Ok(false);
            }
            if !current.fingerprint.still_fits(&mut original)? {
                watch.activity.doubt = None;
                self.findings.repeat_after = Some(Duration::ZERO);
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Drops old generations, but none that a pattern matches, which would be read again.
    fn forget_old(&self, watch: &mut Watch) {
        let (folder, _) = names::split(&watch.path);
        let (mut gone, mut done) = (0, 0);
        let mut is_kept = |generation: &Generation| {
            let count = if generation.is_gone() {
                &mut gone
            } else {
                &mut done
            };
            *count += usize::from(!generation.is_being_read());
            let beside = format!("{folder}{}", names::split(&generation.place).1);
            let is_matched = |path: &str| self.rules.paths.matches(path, self.now.wall);
            generation.is_being_read()
                || *count <= KEPT_GENERATIONS
                || !generation.is_gone() && (is_matched(&beside) || is_matched(&generation.place))
        };
        let mut kept = Vec::new();
        for generation in std::mem::take(&mut watch.generations).into_iter().rev() {
            match is_kept(&generation) {
                true => kept.push(generation),
                false => watch.later_since = watch.later_since.max(generation.modified + 1),
            }
        }
        kept.reverse();
        watch.generations = kept;
    }
}
