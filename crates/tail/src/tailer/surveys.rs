//! One round of surveys: makes them, lists the folders again, and keeps those that hold.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use logchute_core::api::StreamId;

use super::Tailer;
use crate::content::Content;
use crate::fs::{FileId, if_found};
use crate::listing::Listings;
use crate::names;
use crate::rules::Now;
use crate::survey::{Findings, Survey};
use crate::watch::{Generation, Phase, Watch};

/// The pause before a file that cannot be read is tried again.
pub const ERROR_PAUSE: Duration = Duration::from_secs(5);
/// Where names never hold still, a survey counts at last after this many.
const MAX_UNSETTLED_SURVEYS: u32 = 50;
/// The same where only the folder's time changes, which any other file can cause.
const MAX_WARY_SURVEYS: u32 = 10;

impl Tailer {
    /// Whether [`Tailer::survey`] has work.
    pub fn must_survey(&self, now: Now) -> bool {
        self.unsurveyed.values().any(|&time| time <= now.uptime)
    }

    /// Surveys the watches whose files have moved or changed.
    pub fn survey(&mut self, now: Now) {
        let due = self
            .unsurveyed
            .extract_if(.., |_, time| *time <= now.uptime);
        let due = Vec::from_iter(due.map(|(path, _)| path));
        self.watches.round += 1;
        for path in &due {
            if let Err(error) = self.settle_owner(path, now) {
                tracing::debug!(%path, %error, "the survey will meet this error too");
            }
        }
        let fs = self.fs.clone();
        let (mut listings, mut surveyed) = (Listings::new(&*fs), Vec::new());
        for path in &due {
            if let Some(mut watch) = self.watches.get(path).cloned() {
                let survey = Survey::new(
                    &mut listings,
                    &mut self.open,
                    &self.watches,
                    &self.rules,
                    now,
                );
                let findings = survey.run(&mut watch);
                surveyed.push((watch, findings));
            }
        }
        let mut new_files = HashSet::new();
        for (watch, findings) in surveyed {
            let path = watch.path.clone();
            let checked = findings.and_then(|findings| {
                let holds = self.holds(&watch, &findings, &mut listings, &mut new_files)?;
                Ok(holds.then_some(findings))
            });
            match checked {
                Ok(Some(findings)) => self.accept(watch, findings, now),
                Ok(None) => self.ask_for_survey(&path, Duration::ZERO),
                Err(error) => self.fail(&path, &error, now),
            }
        }
    }

    /// Whether the names stayed the same, and no other watch has taken one of its files in this round.
    fn holds(
        &mut self,
        watch: &Watch,
        findings: &Findings,
        listings: &mut Listings<'_>,
        new_files: &mut HashSet<FileId>,
    ) -> io::Result<bool> {
        let Some(old) = self.watches.get_mut(&watch.path) else {
            return Ok(false);
        };
        // A whole rotation can give each name its inode back, and move a file past the search.
        let is_wary = findings.has_missed && old.activity.unsettled_surveys < MAX_WARY_SURVEYS;
        let mut has_changed = false;
        for prefix in &findings.prefixes {
            has_changed |=
                listings.has_changed(prefix)? || is_wary && listings.is_touched(prefix)?;
        }
        old.activity.unsettled_surveys += 1;
        let owned = watch
            .generations
            .iter()
            .filter(|it| it.phase != Phase::Earlier);
        // A new file may have the inode of one that the watch had.
        let is_new = |new: &&Generation| {
            let mut old = old.generations.iter();
            old.all(|it| (it.stream, it.id) != (new.stream, new.id))
        };
        let new = Vec::from_iter(owned.filter(is_new).map(|it| it.id));
        let holds = !findings.is_outdated
            && (!has_changed || old.activity.unsettled_surveys > MAX_UNSETTLED_SURVEYS)
            && !new.iter().any(|id| new_files.contains(id));
        new_files.extend(new.into_iter().filter(|_| holds));
        Ok(holds)
    }

    fn accept(&mut self, mut watch: Watch, findings: Findings, now: Now) {
        let path = watch.path.clone();
        findings
            .cut
            .iter()
            .for_each(|&stream| self.open.close(stream));
        findings
            .losses
            .iter()
            .for_each(|loss| self.report(&path, loss, now));
        for other in &findings.awaited {
            self.ask_for_survey(other, Duration::ZERO);
        }
        if let Some(pause) = findings.repeat_after {
            self.ask_for_survey(&path, now.uptime + pause);
        }
        if findings.is_rotated {
            tracing::debug!(%path, "the file has been rotated");
            self.status.rotations += 1;
        }
        for generation in &watch.generations {
            if !generation.is_being_read() {
                self.open.close(generation.stream);
            } else if self.open.len() < self.rules.max_open_files {
                // If this fails, the generation's turn says why.
                let _ = self.open.open(&*self.fs, generation);
            }
        }
        let activity = &mut watch.activity;
        (activity.round, activity.unsettled_surveys) = (self.watches.round, 0);
        if activity.error.take().is_some() {
            tracing::info!(%path, "the file can be read again");
        }
        let old = self
            .watches
            .get(&path)
            .map_or(&[][..], |it| &it.generations);
        let is_saved = |new: &Generation| {
            let is_same = |old: &Generation| {
                old.stream == new.stream
                    && !old.fingerprint.is_empty()
                    && old.fingerprint.is_weak() == new.fingerprint.is_weak()
            };
            old.iter().any(is_same)
        };
        watch.activity.must_save |= !watch.generations.iter().all(is_saved);
        self.must_save |= watch.activity.must_save;
        self.watches.put(watch);
        self.enqueue(&path);
    }

    /// Logs an error once, and tries again after a pause.
    pub(super) fn fail(&mut self, path: &Arc<str>, error: &io::Error, now: Now) {
        let Some(watch) = self.watches.get_mut(path) else {
            return;
        };
        let advice = match error.kind() {
            io::ErrorKind::PermissionDenied => {
                "; let the collector's user read the file and its rotations, and list their folder"
            }
            _ => "",
        };
        let reason = format!("{error}{advice}");
        if watch.activity.error.replace(reason.clone()).as_ref() != Some(&reason) {
            tracing::warn!(%path, reason, "a file cannot be read, and will be tried again");
        }
        // Where its end was at the start is not known, so reading from a later end would skip lines.
        (watch.activity.skips_up_to, watch.activity.round) = (None, u64::MAX);
        self.unsurveyed
            .insert(path.clone(), now.uptime + ERROR_PAUSE);
    }

    /// Deals with a file at `path` that another watch has. A link to it, or a rotated name of it,
    /// leaves it with that watch. After any other rename it belongs to `path`.
    fn settle_owner(&mut self, path: &Arc<str>, now: Now) -> io::Result<()> {
        let holder = if_found(self.fs.stat(path))?.and_then(|it| self.watches.holder_of(it.id));
        if holder.is_none_or(|holder| holder == path) {
            return Ok(());
        }
        let target = self.fs.resolve(path)?;
        let mut content = Content::open(&*self.fs, &target)?.ok_or(io::ErrorKind::NotFound)?;
        // The other holder may only have had the inode before.
        let owner = self.watches.owner_of(&mut content)?;
        let Some((owner, generation)) = owner.filter(|(it, _)| it.path != *path) else {
            return Ok(());
        };
        let (other, stream, stat) = (owner.path.clone(), generation.stream, content.opened);
        let (old_name, name) = (names::split(&owner.target).1, names::split(&target).1);
        let is_rotated = names::stamp(old_name, name).is_some()
            || name != old_name && names::family(name) == names::family(old_name);
        let (is_current, is_busy) = (
            generation.phase == Phase::Current,
            owner.activity.is_under_way,
        );
        if is_current && if_found(self.fs.stat(&other))?.is_some_and(|it| it.id == stat.id) {
            (self.watches.get_mut(path))
                .into_iter()
                .for_each(|it| it.activity.link_to = Some(other.clone()));
        } else if is_current || is_busy && !is_rotated {
            self.ask_for_survey(&other, Duration::ZERO);
            self.ask_for_survey(path, Duration::ZERO);
        } else if !is_rotated {
            self.hand_over(stream, &other, path);
        } else if let Some(generation) = self
            .watches
            .get_mut(&other)
            .and_then(|it| it.generation(stream))
        {
            generation.move_to(&target, stat, now.uptime);
            self.enqueue(&other);
        }
        Ok(())
    }

    fn hand_over(&mut self, stream: StreamId, from: &Arc<str>, to: &Arc<str>) {
        let (Some(mut giver), Some(mut taker)) = (
            self.watches.get(from).cloned(),
            self.watches.get(to).cloned(),
        ) else {
            return;
        };
        let moved = giver.generations.extract_if(.., |it| it.stream == stream);
        taker.generations.splice(..0, moved);
        self.watches.put(giver);
        self.watches.ended.retain(|&(_, it)| it != stream);
        self.watches.put(taker);
    }
}
