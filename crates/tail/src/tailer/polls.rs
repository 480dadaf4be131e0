//! Notices changes: by hints, by polling, and by matching the patterns again.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::Tailer;
use crate::fs::if_found;
use crate::names;
use crate::rules::Now;
use crate::watch::{Phase, Watch};

/// So many quiet watches are polled in a tick, in turn. Each costs a call of `stat`.
const POLLS_PER_TICK: usize = 1000;
/// A watch that has changed within this time is polled in every tick.
const BUSY_FOR: Duration = Duration::from_secs(60);
/// A watch whose files are all gone is kept for an hour, in case their file system comes back.
const GONE_NANOS: i64 = 3_600_000_000_000;

impl Tailer {
    /// Polls, and queues the watches whose waits have passed.
    pub fn tick(&mut self, now: Now) {
        self.ticks += 1;
        self.open.pause_unpacking(now.uptime);
        let shifts = self.watches.iter().len().div_ceil(POLLS_PER_TICK);
        let (mut polled, mut queued) = (Vec::new(), Vec::new());
        for (index, watch) in self.watches.iter().enumerate() {
            let is_busy = (watch.activity.changed_at).is_some_and(|at| now.uptime - at < BUSY_FOR);
            if is_busy || index % shifts == self.ticks % shifts {
                polled.push(watch.path.clone());
            }
            if self.may_have_work(watch, now) {
                queued.push(watch.path.clone());
            }
        }
        for path in &polled {
            self.poll(path, now);
            self.poll_finished(path);
        }
        queued.iter().for_each(|path| self.enqueue(path));
    }

    /// Looks at the file at `path`, which may have changed, and says whether it is watched.
    pub fn hint(&mut self, path: &str, now: Now) -> bool {
        let watches = self.watches.at(path);
        watches.map(|it| self.poll(&it, now)).count() > 0
    }

    /// The folders in which a change is worth a hint, spelt as the paths in them are.
    pub fn folders(&self) -> BTreeSet<&str> {
        let paths = self.watches.iter().flat_map(|it| [&*it.path, &it.target]);
        paths.map(|path| names::split(path).0).collect()
    }

    /// Matches the patterns again.
    pub fn refresh(&mut self, now: Now) {
        let matched = self.rules.paths.expand(self.refreshed, now.wall);
        self.add_watches(matched, self.refreshed, None, now);
    }

    /// Watches `matched`, whose rotated files are generations if they were written since `since`.
    pub(super) fn add_watches(
        &mut self,
        matched: Vec<String>,
        since: i64,
        skips_up_to: Option<i64>,
        now: Now,
    ) {
        for path in &matched {
            if self.watches.get(path).is_none() {
                let mut watch = Watch::new(path.as_str().into(), since);
                watch.activity.skips_up_to = skips_up_to;
                self.ask_for_survey(&watch.path, Duration::ZERO);
                self.watches.put(watch);
            }
        }
        // The new watches are not saved yet, so the checkpoint claims only the refresh before.
        self.source.refreshed = std::mem::replace(&mut self.refreshed, now.wall);
        let matched = HashSet::<String>::from_iter(matched);
        let (mut expired, mut doubted) = (Vec::new(), Vec::new());
        self.group_sizes.clear();
        for watch in self.watches.iter_mut() {
            let (path, activity) = (&watch.path, &mut watch.activity);
            let is_missing = !matched.contains(&**path);
            // A file is also missing for a moment while it is rotated.
            activity.is_past = is_missing && !self.rules.paths.matches(path, now.wall);
            activity.group = self.rules.paths.group(path);
            if let Some(group) = activity.group.filter(|_| !is_missing) {
                *self.group_sizes.entry(group).or_default() += 1;
            }
            let is_over = |phase| matches!(phase, Phase::Gone(at) if now.wall - at > GONE_NANOS);
            if is_missing && watch.generations.iter().all(|it| is_over(it.phase)) {
                expired.push(path.clone());
            } else if activity.doubt.is_some()
                || activity.seen.is_none() && !watch.generations.iter().all(|it| it.is_gone())
            {
                doubted.push(path.clone());
            }
        }
        // A path that matched only in the past has not had its first survey yet.
        expired.retain(|path| !self.unsurveyed.contains_key(path));
        expired.iter().for_each(|path| self.watches.remove(path));
        doubted
            .iter()
            .for_each(|path| self.ask_for_survey(path, Duration::ZERO));
    }

    fn poll_finished(&mut self, path: &Arc<str>) {
        let watch = self.watches.get(path);
        let watch = watch.filter(|it| it.activity.error.is_none());
        if let Some(finished) = watch.and_then(Watch::last_finished)
            && let Ok(stat) = self.fs.stat(&finished.place)
            && stat.id == finished.id
            && stat.size > finished.offset
        {
            self.ask_for_survey(path, Duration::ZERO);
        }
    }

    fn poll(&mut self, path: &Arc<str>, now: Now) {
        let Some(watch) = self
            .watches
            .get_mut(path)
            .filter(|it| it.activity.error.is_none())
        else {
            return;
        };
        let Ok(stat) = if_found(self.fs.stat(path)) else {
            return self.ask_for_survey(path, Duration::ZERO);
        };
        if stat == std::mem::replace(&mut watch.activity.seen, stat) {
            return;
        }
        watch.activity.changed_at = Some(now.uptime);
        let current = (watch.generations.last_mut()).filter(|it| it.phase == Phase::Current);
        match current.zip(stat) {
            Some((current, stat)) if current.may_have_grown_to(stat) => {
                (current.progress.polled_size, current.progress.at_end) = (stat.size, None);
                self.enqueue(path);
            }
            _ => self.ask_for_survey(path, Duration::ZERO),
        }
    }
}
