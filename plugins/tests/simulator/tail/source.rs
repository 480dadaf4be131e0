//! Steps the tailer as the input's thread does, and keeps what it had the means to know.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use logchute_buffer::disk::FaultyDisk;
use logchute_core::api::{BoxFuture, Position, Refusal};
use logchute_tail::{Chunk, Now, Tailer};
use parking_lot::Mutex;

use super::files::FOLDER;
use super::log::{Fate, Line, Log, MILLI_NANOS, NAME};
use super::scenario::TailScenario;
use super::small_disk::SmallDisk;
use super::view::View;
use crate::process::{Process, poll};
use crate::sender::stage;
use crate::submit::submit_all;
use crate::verdict::Judge;
use crate::world::World;

/// After the log's end, so many ticks without a chunk show that no more will come.
const CALM_TICKS: u32 = 8;
const CALM_NANOS: i64 = 40_000 * MILLI_NANOS;

struct Frame {
    path: Arc<str>,
    position: Position,
    lines: Vec<usize>,
    stored: BoxFuture<'static, Result<(), Refusal>>,
}

/// What a crash ends.
struct Running {
    tailer: Tailer,
    frames: Vec<Frame>,
    started: i64,
    next_tick: Duration,
    next_refresh: Duration,
    /// The lines that were in a file when it read from that file.
    seen: BTreeSet<usize>,
}

pub struct Source {
    scenario: TailScenario,
    random: Rng,
    view: View,
    pub checkpoint: FaultyDisk,
    running: Option<Running>,
    /// The generations that it has read from, which are therefore in the checkpoint.
    known: BTreeSet<usize>,
    /// Those that were deleted with unread lines while it was down.
    missed: BTreeSet<usize>,
    gaps: u64,
    /// A start has failed after its survey, which may have logged gaps that are not counted here.
    has_uncounted_gaps: bool,
    calm: (u32, i64),
}

impl Source {
    pub fn new(scenario: TailScenario, mut random: Rng, world: &World) -> Self {
        let log = Log::new(
            scenario,
            random.fork(),
            world.now * MILLI_NANOS,
            world.is_verbose,
        );
        Self {
            scenario,
            view: View(Arc::new(Mutex::new(log))),
            checkpoint: FaultyDisk::new(random.u64(..)),
            random,
            running: None,
            known: BTreeSet::new(),
            missed: BTreeSet::new(),
            gaps: 0,
            has_uncounted_gaps: false,
            calm: (0, 0),
        }
    }

    pub fn pass(&mut self, millis: i64) {
        self.view.0.lock().pass(millis * MILLI_NANOS);
    }

    pub fn is_busy(&self) -> bool {
        self.calm.0 < CALM_TICKS || self.view.0.lock().files.now - self.calm.1 < CALM_NANOS
    }

    /// The process has died, and the log goes on without it for a while.
    pub fn crash(&mut self, process: &Process) {
        let running = self.running.take();
        let (log, second) = (&mut *self.view.0.lock(), process.second.as_ref());
        if let Some(running) = running {
            self.gaps += running.tailer.status().gap_count;
            let has = |buffer: &logchute_buffer::Buffer, frame: &Frame| {
                let mut stored = buffer.positions_oldest_first().into_iter();
                stored.any(|it| (it.id, it.end) == (frame.position.stream, frame.position.end))
            };
            let is_split = |frame| {
                second.is_some_and(|it| has(&it.buffer, frame) != has(&process.buffer, frame))
            };
            if running.frames.iter().any(is_split) {
                log.note("crash between two outputs");
            }
        }
        // Until the first checkpoint, a start takes whatever it finds for the log's past.
        if !log.is_racing {
            return;
        }
        let (generation, before) = (log.generation, log.lines.clone());
        for _ in 0..[0, 0, 0, 3, 10, 50][self.random.usize(..6)] {
            log.act();
            log.pass([0, 0, 5, 3000][self.random.usize(..4)] * MILLI_NANOS);
        }
        if log.generation > generation + 1 {
            log.note("several rotations while down");
        }
        for (number, line) in log.lines.iter().enumerate() {
            let is_new = before.get(number).is_none_or(|it| it.fate != line.fate);
            if line.fate == Fate::Destroyed && is_new && log.deleted.contains(&line.generation) {
                self.missed.extend(self.known.get(&line.generation));
            }
        }
        self.calm = (0, log.files.now);
    }

    fn now(&self, started: i64) -> Now {
        let wall = self.view.0.lock().files.now;
        let uptime = Duration::from_nanos((wall - started) as u64);
        Now { uptime, wall }
    }

    fn open(&mut self, process: &Process) -> Option<Running> {
        let (view, started) = (Arc::new(self.view.clone()), self.view.0.lock().files.now);
        let disk = Arc::new(SmallDisk(self.checkpoint.clone()));
        let last_position = |stream| {
            let positions = process.outputs().filter_map(|it| it.last_position(stream));
            positions.max_by_key(|it| it.end)
        };
        let (rules, now) = (self.scenario.rules(view.clone()), self.now(started));
        let tailer = Tailer::open((view, disk), rules, None, &last_position, now);
        self.has_uncounted_gaps |= tailer.is_err() && self.view.0.lock().is_racing;
        let tailer = tailer.ok()?;
        let mut log = self.view.0.lock();
        log.is_racing = true;
        log.did(format_args!("-- the source has started"));
        Some(Running {
            tailer,
            frames: Vec::new(),
            started,
            next_tick: Duration::ZERO,
            next_refresh: self.scenario.refresh_interval,
            seen: BTreeSet::new(),
        })
    }

    pub fn step(&mut self, process: &Process, judge: &mut Judge, world: &Mutex<World>) {
        let Some(mut running) = self.running.take() else {
            self.running = self.open(process);
            return;
        };
        if self.random.u8(..3) == 0 {
            self.view.0.lock().act();
        }
        self.end_frames(&mut running, judge, world);
        let now = self.now(running.started);
        self.do_what_is_due(&mut running, process, now);
        let whole_lines = self.view.0.lock().whole_lines();
        if let Some(chunk) = running.tailer.next_chunk(now, |_| false) {
            self.submit(&mut running, &chunk, whole_lines, process, judge);
        }
        let is_working = !running.frames.is_empty() || running.tailer.must_save();
        if is_working || !self.view.0.lock().has_ended() {
            self.calm = (0, now.wall);
        }
        self.running = Some(running);
    }

    fn do_what_is_due(&mut self, running: &mut Running, process: &Process, now: Now) {
        let tailer = &mut running.tailer;
        if self.random.u8(..3) == 0 {
            tailer.hint(&format!("{FOLDER}{NAME}"), now);
        }
        if now.uptime >= running.next_tick {
            self.calm.0 += u32::from(!tailer.has_turns() && !tailer.must_survey(now));
            running.next_tick = now.uptime + Duration::from_secs(1);
            tailer.tick(now);
        }
        if now.uptime >= running.next_refresh && self.random.u8(..4) == 0 {
            running.next_refresh = now.uptime + self.scenario.refresh_interval;
            tailer.refresh(now);
        }
        if tailer.must_survey(now) && self.random.u8(..4) > 0 {
            tailer.survey(now);
        }
        if (tailer.must_save() || tailer.has_unsaved() && self.random.u8(..16) == 0)
            && let Ok(ended) = tailer.save()
        {
            process.outputs().for_each(|it| it.forget_positions(&ended));
        }
    }

    fn submit(
        &mut self,
        running: &mut Running,
        chunk: &Chunk,
        whole_lines: usize,
        process: &Process,
        judge: &Judge,
    ) {
        let (log, position) = (&mut *self.view.0.lock(), chunk.position);
        let (path, range) = (chunk.path.clone(), position.start..position.end);
        let stream = position.stream as u16;
        log.did(format_args!("-- {path} gives {range:?} of {stream:04x}"));
        let lines = Vec::from_iter(chunk.texts().filter_map(|it| log.number_of(it)));
        log.did(format_args!("--   lines {lines:?}"));
        lines.iter().for_each(|&it| log.lines[it].was_read = true);
        if chunk.long_lines > 0 {
            log.note("long line");
        }
        if let Some(generation) = lines.first().map(|&it| log.lines[it].generation) {
            self.known.insert(generation);
            let is_there = |it: &Line| it.generation == generation && it.fate == Fate::Wanted;
            let there = (0..whole_lines).filter(|&it| is_there(&log.lines[it]));
            running.seen.extend(there);
        }
        let events = Vec::from_iter(lines.iter().map(|&it| judge.event(it).clone()));
        // A header is filtered out, so its frame reaches no output.
        let outputs = process.outputs().filter(|_| !events.is_empty());
        let stagings = Result::<Vec<_>, Refusal>::from_iter(outputs.map(|output| {
            let mut staging = stage(output, &events)?;
            staging.set_position(position);
            if staging.has_position() {
                log.note("chunk read again");
            }
            Ok(staging)
        }));
        running.frames.push(Frame {
            path,
            position,
            lines,
            stored: Box::pin(async { submit_all(stagings?, None).await?.await }),
        });
    }

    fn end_frames(&mut self, running: &mut Running, judge: &mut Judge, world: &Mutex<World>) {
        let log = &mut *self.view.0.lock();
        running.frames.retain_mut(|frame| {
            match poll(frame.stored.as_mut()) {
                None => return true,
                Some(Ok(())) => {
                    running.tailer.stored(&frame.path, frame.position);
                    for &number in &frame.lines {
                        log.lines[number].is_stored = true;
                        judge.acknowledged(number, &world.lock());
                    }
                }
                Some(Err(refusal)) => {
                    log.did(format_args!("-- {} is refused: {refusal}", frame.path));
                    log.note("refused chunk");
                    running.tailer.failed(&frame.path);
                }
            }
            false
        });
    }

    /// Checks the gaps, and returns what is to have become of each line.
    pub fn conclude(&self, world: &mut World) -> Vec<Line> {
        let (log, running) = (self.view.0.lock(), self.running.as_ref().unwrap());
        let status = running.tailer.status();
        let gaps = self.gaps + status.gap_count;
        let is_known_loss = |(number, line): &(usize, &Line)| {
            let is_known = running.seen.contains(number) || self.missed.contains(&line.generation);
            is_known && line.fate == Fate::Destroyed && !line.was_read
        };
        let losses = log.lines.iter().enumerate().filter(is_known_loss);
        let losses = BTreeSet::from_iter(losses.map(|(_, line)| line.generation));
        assert!(
            gaps >= losses.len() as u64 || self.has_uncounted_gaps,
            "{gaps} gaps are reported for the losses in generations {losses:?}"
        );
        let destructions = ["deleted generation", "line between copy and cut"];
        assert!(
            gaps == 0 || destructions.iter().any(|it| log.tally.contains_key(it)),
            "a gap is reported though nothing is gone: {:?}",
            status.gaps
        );
        assert_eq!(status.lag_bytes, 0, "bytes are left: {:?}", status.files);
        log.tally.iter().for_each(|(it, &n)| world.count(it, n));
        world.count("reused inode", log.files.reused_inodes);
        world.count("gap", gaps);
        world.count("loss that the source could know", losses.len() as u64);
        world.count("seed with a file source", 1);
        log.lines.clone()
    }
}
