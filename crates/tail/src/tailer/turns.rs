//! Gives the watches their turns, one chunk each, so that a busy file starves no other.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use logchute_core::api::Position;

use super::Tailer;
use crate::read::{self, Chunk, Turn};
use crate::records::Flush;
use crate::rules::{Now, Reading};
use crate::survey::{Loss, SHORT_COPY};
use crate::watch::{Generation, Phase, Watch};

const DAMAGED: &str = "its packed form is damaged or cut short";

/// What came of a look at one generation.
enum Step {
    Chunk(Box<Chunk>),
    /// The next generation may be read.
    Next,
    /// The watch waits for a survey, or for its next turn.
    Stop,
}

/// What is left of `limit` in the present period, of which `used` has the start and the sum.
fn allowance(used: &mut (Duration, u64), limit: u64, period: Duration, now: Now) -> u64 {
    if now.uptime - used.0 >= period {
        *used = (now.uptime, 0);
    }
    limit.saturating_sub(used.1)
}

impl Tailer {
    /// Whether any watch waits for a turn.
    pub fn has_turns(&self) -> bool {
        !self.queue.is_empty()
            || !self.awaiting_unpacking.is_empty() && self.open.has_room_to_unpack()
    }

    /// Gives the next watch its turn, which may yield no chunk. If `is_blocked` says that its events
    /// would have to wait, it is held back until [`Tailer::unblock`].
    pub fn next_chunk(&mut self, now: Now, is_blocked: impl FnOnce(&str) -> bool) -> Option<Chunk> {
        let has_room = self.open.has_room_to_unpack();
        let path = self.awaiting_unpacking.pop_front_if(|_| has_room);
        let path = path.or_else(|| self.queue.pop_front())?;
        let activity = &mut self.watches.get_mut(&path)?.activity;
        let is_waiting = activity.is_under_way || activity.must_save || activity.error.is_some();
        if !is_waiting && is_blocked(&path) {
            self.held_back.push(path);
            return None;
        }
        activity.is_queued = false;
        let reading = (!is_waiting).then(|| self.reading_for(&path, now))??;
        let turn = self.turn(&path, &reading, now);
        let rotated = || {
            let generations = self.watches.iter().flat_map(Watch::being_read);
            let rotated = generations.filter(|it| it.phase == Phase::Rotated);
            rotated.map(|it| it.stream).collect()
        };
        self.open.limit(self.rules.max_open_files, rotated);
        let chunk = turn
            .inspect_err(|error| self.fail(&path, error, now))
            .ok()??;
        let activity = &mut self.watches.get_mut(&path)?.activity;
        activity.is_under_way = true;
        activity.bytes_read.1 += chunk.position.end - chunk.position.start;
        activity.records_read.1 += chunk.records.count();
        Some(*chunk)
    }

    /// Queues the watches that were held back, ahead of those that have had turns since.
    pub fn unblock(&mut self) {
        let held_back = self.held_back.drain(..).rev();
        held_back.for_each(|path| self.queue.push_front(path));
    }

    /// Notes that every output has the chunk of `path` at `position`.
    pub fn stored(&mut self, path: &Arc<str>, position: Position) {
        let watch = self.watches.get_mut(path);
        if let Some(generation) = watch.and_then(|it| it.generation(position.stream)) {
            (generation.offset, generation.progress.chunk) = (position.end, None);
            self.watches.unsaved.insert(path.clone());
        }
        self.end_turn(path);
    }

    /// Notes that an output may lack the chunk of `path`, which is then read again.
    pub fn failed(&mut self, path: &Arc<str>) {
        self.end_turn(path);
    }

    fn end_turn(&mut self, path: &Arc<str>) {
        if let Some(watch) = self.watches.get_mut(path) {
            watch.activity.is_under_way = false;
        }
        self.enqueue(path);
    }

    /// Whether a turn could do something though no poll has seen a change.
    pub(super) fn may_have_work(&self, watch: &Watch, now: Now) -> bool {
        watch.being_read().any(|it| {
            let is_due = it.progress.at_end < Some(self.flush_for(watch, it, now));
            it.phase == Phase::Rotated || is_due && it.lag_bytes() > 0
        })
    }

    /// The settings for one turn, or `None` if the watch has used up a limit.
    fn reading_for(&mut self, path: &str, now: Now) -> Option<Reading> {
        let activity = &mut self.watches.get_mut(path)?.activity;
        let mut reading = self.rules.reading.clone();
        if let Some(limit) = self.rules.bytes_per_second {
            let left = allowance(&mut activity.bytes_read, limit, Duration::from_secs(1), now);
            reading.chunk_bytes = reading.chunk_bytes.min(left);
        }
        if let Some(group) = activity.group {
            let files = self.group_sizes.get(&group).copied().unwrap_or(1);
            let share = group.records.div_ceil(files);
            let left = allowance(&mut activity.records_read, share, group.period, now);
            reading.chunk_records = reading.chunk_records.min(left);
        }
        let is_throttled = reading.chunk_bytes == 0 || reading.chunk_records == 0;
        self.status.throttled += u64::from(is_throttled);
        (!is_throttled).then_some(reading)
    }

    fn flush_for(&self, watch: &Watch, generation: &Generation, now: Now) -> Flush {
        let is_quiet_for = |wait| generation.is_quiet_for(wait, now.uptime);
        let is_left = generation.phase == Phase::Rotated || watch.activity.is_past;
        // A writer finishes its last line before it writes to the next file.
        let mut later = watch
            .generations
            .iter()
            .skip_while(|it| it.stream != generation.stream)
            .skip(1);
        if is_left && (is_quiet_for(self.rules.rotate_wait) || later.any(|it| it.size > 0)) {
            Flush::Everything
        } else if self.rules.flush_interval.is_some_and(is_quiet_for) {
            Flush::Record
        } else {
            Flush::Nothing
        }
    }

    /// Reads from the oldest generation that has anything.
    fn turn(
        &mut self,
        path: &Arc<str>,
        reading: &Reading,
        now: Now,
    ) -> io::Result<Option<Box<Chunk>>> {
        let count = self.watches.get(path).map_or(0, |it| it.generations.len());
        for index in 0..count {
            match self.step((path, index), reading, now)? {
                Step::Chunk(chunk) => return Ok(Some(chunk)),
                Step::Next => {}
                Step::Stop => break,
            }
        }
        Ok(None)
    }

    fn generation_at(&mut self, (path, index): (&Arc<str>, usize)) -> &mut Generation {
        let watch = self.watches.get_mut(path).expect("the watch has its turn");
        &mut watch.generations[index]
    }

    fn step(&mut self, at: (&Arc<str>, usize), reading: &Reading, now: Now) -> io::Result<Step> {
        let (path, _) = at;
        if !self.generation_at(at).is_being_read() {
            return Ok(Step::Next);
        }
        let mut generation = self.generation_at(at).clone();
        let content = self.open.open(&*self.fs, &generation)?;
        let stat = content.as_ref().map(|it| it.stat()).transpose()?;
        let is_packed = content.is_some_and(|it| it.is_packed());
        if is_packed && !self.open.may_unpack(generation.stream, now.uptime) {
            self.await_unpacking(path);
            return Ok(Step::Stop);
        }
        match stat {
            Some(_) if is_packed => {}
            Some(stat) if stat.size == 0 && generation.size == 0 => {
                generation.observe(stat, now.uptime)
            }
            Some(stat) if stat.size >= generation.size && !generation.fingerprint.is_empty() => {
                generation.observe(stat, now.uptime);
            }
            _ => {
                if stat.is_some_and(|it| it.size < generation.size) {
                    self.open.close(generation.stream);
                }
                self.ask_for_survey(path, Duration::ZERO);
                return Ok(Step::Stop);
            }
        }
        let flush = match (is_packed, self.watches.get(path)) {
            (false, Some(watch)) => self.flush_for(watch, &generation, now),
            _ => Flush::Everything,
        };
        let has_nothing = generation.fingerprint.is_empty()
            || generation.progress.chunk.is_none() && generation.progress.at_end >= Some(flush);
        let content = self
            .open
            .get(generation.stream)
            .ok_or(io::ErrorKind::NotFound)?;
        let turn = match has_nothing {
            true => Turn::AtEnd,
            false => read::turn((path, &mut generation), content, reading, flush)?,
        };
        let is_damaged = content.is_damaged();
        let is_over = is_packed || generation.is_quiet_for(self.rules.rotate_wait, now.uptime);
        let is_finished = generation.phase == Phase::Rotated && is_over;
        if !matches!(turn, Turn::Cut) {
            *self.generation_at(at) = generation;
        } else if !generation.fingerprint.still_fits(content)? {
            // It may be another file with the same name and inode, which no survey would close.
            self.open.close(generation.stream);
        }
        Ok(match turn {
            Turn::Chunk(chunk) => Step::Chunk(chunk),
            Turn::Cut => {
                self.ask_for_survey(path, Duration::ZERO);
                Step::Stop
            }
            Turn::Paused => {
                self.enqueue(path);
                Step::Stop
            }
            Turn::AtEnd => {
                if is_finished {
                    self.finish(at, is_damaged, now);
                }
                Step::Next
            }
        })
    }

    fn await_unpacking(&mut self, path: &Arc<str>) {
        if let Some(watch) = self.watches.get_mut(path) {
            watch.activity.is_queued = true;
            self.awaiting_unpacking.push_back(path.clone());
        }
    }

    fn finish(&mut self, at: (&Arc<str>, usize), is_damaged: bool, now: Now) {
        let (path, generation) = (at.0, self.generation_at(at));
        let (stream, bytes) = (generation.stream, generation.lag_bytes());
        (generation.phase, generation.size) = (Phase::Finished, generation.offset);
        // Only now is it known that a packed copy is shorter than its original was.
        if is_damaged || bytes > 0 {
            let cause = if is_damaged { DAMAGED } else { SHORT_COPY };
            self.report(path, &Loss { bytes, cause }, now);
        }
        self.open.close(stream);
        self.watches.unsaved.insert(path.clone());
        self.watches.ended.push((path.clone(), stream));
    }
}
