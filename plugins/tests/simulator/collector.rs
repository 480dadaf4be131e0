//! Steps the senders, the process and the faults at random.

use std::sync::Arc;
use std::time::Duration;

use logchute_buffer::Buffer;
use logchute_buffer::disk::FaultyDisk;
use logchute_core::api::Refusal;
use logchute_delivery::stepped::JobKind;
use logchute_delivery::{PARTITION_NOTES, Sink};
use logchute_manifest::record::{self, Recorder};
use logchute_plugins::codec;
use logchute_plugins::output::FileKey;
use logchute_plugins::output::webhdfs::commit_state::{self, MARKERS};
use logchute_plugins::output::webhdfs::manifest::{CHECKPOINT, UPLOAD};
use parking_lot::Mutex;

use crate::cluster::Cluster;
use crate::manifest;
use crate::metastore::HiveScenario;
use crate::pacing::Pacing;
use crate::parquet;
use crate::process::Process;
use crate::scenario::{BUFFER, Encoding, Flavour, SLICE_SECONDS, Scenario};
use crate::sender::Sender;
use crate::tail::Source;
use crate::verdict::{Event, Judge};
use crate::world::{Closing, Request, Tally, World};

const MAX_STEPS: u32 = 200_000;
/// This long after the last event's slice, every marker is written that is not held up for good.
const MARKER_PATIENCE_MILLIS: i64 = 900_000;
/// A timer may be this late, which also saves steps while a full buffer is polled.
const LATE_TIMER_MILLIS: i64 = 2000;
/// The same once no records are left. Without a bound, time would leave the range of a file's times.
const LONGEST_IDLE_MILLIS: i64 = 6 * 3_600_000;

const TAIL_SENDER: usize = 2;

struct Simulation {
    scenario: Arc<Scenario>,
    random: fastrand::Rng,
    cluster: Cluster,
    senders: [Sender; 2],
    source: Option<Source>,
    /// Those of the first buffer, the checkpoint and the second buffer. They share one process.
    disks: Vec<FaultyDisk>,
    frames_left: u32,
    judge: Judge,
    pacing: Pacing,
    is_healed: bool,
    /// The highest wall time when a job other than the markers' last ended, or the faults did.
    last_change: i64,
    /// The wall time at which the last job for the markers began that has ended.
    last_marker_job: i64,
    /// When the last job for the table began, and the last that succeeded.
    table_job: i64,
    last_good_table_job: i64,
}

/// Whether an auxiliary job is the table's.
fn is_table_job(key: &[u8]) -> bool {
    !matches!(key, CHECKPOINT | UPLOAD)
}

/// Every seed has a manifest, and one in three has `<hive>`.
pub fn simulate(seed: u64, is_verbose: bool) -> Tally {
    let hive = (seed % 3 == 1).then(|| HiveScenario::draw(&mut fastrand::Rng::with_seed(seed)));
    let manifest_seconds = [30, 300, 3600][(seed / 3 % 3) as usize];
    simulate_with(seed, hive, Some(manifest_seconds), is_verbose)
}

pub fn simulate_with(
    seed: u64,
    hive: Option<HiveScenario>,
    manifest_seconds: Option<u64>,
    is_verbose: bool,
) -> Tally {
    // The buffer, the connections and the retries draw from this thread's generator.
    fastrand::seed(seed);
    let mut random = fastrand::Rng::with_seed(!seed);
    let scenario = Arc::new(Scenario::draw(&mut random, hive, manifest_seconds));
    let mut world = World::new(
        random.fork(),
        scenario.flavour,
        scenario.hdfs_faults,
        is_verbose,
    );
    world.say(format_args!("{scenario:?}"));
    if let Some(hive) = scenario.hive {
        world.start_metastore(hive);
    }
    let cluster = Cluster {
        world: Arc::new(Mutex::new(world)),
        disk: FaultyDisk::new(random.u64(..)),
    };
    let (mut judge, mut disks) = (Judge::new(scenario.clone()), vec![cluster.disk.clone()]);
    let source = scenario.tail.map(|tail| {
        let world = cluster.world.lock();
        for _ in 0..tail.lines {
            judge.new_event(TAIL_SENDER, "t", world.wall() / 1000);
        }
        let source = Source::new(tail, random.fork(), &world);
        disks.push(source.checkpoint.clone());
        disks.extend(
            tail.has_second_output
                .then(|| FaultyDisk::new(random.u64(..))),
        );
        source
    });
    (disks.iter()).for_each(|it| it.set_failure_rate(scenario.disk_faults));
    Simulation {
        frames_left: scenario.frames,
        judge,
        source,
        disks,
        pacing: Pacing::new(scenario.clone()),
        scenario,
        random,
        cluster,
        senders: [Sender::new(), Sender::new()],
        is_healed: false,
        last_change: 0,
        last_marker_job: 0,
        table_job: 0,
        last_good_table_job: 0,
    }
    .run()
}

impl Simulation {
    fn now(&self) -> i64 {
        self.cluster.world.lock().now
    }

    fn note(&self, what: &'static str) {
        let mut world = self.cluster.world.lock();
        world.say(format_args!("-- {what}"));
        world.count(what, 1);
    }

    fn run(mut self) -> Tally {
        let mut process = self.start();
        let lines = self.scenario.tail.map_or(0, |it| it.lines as u32);
        let faulty_steps = (self.scenario.frames + lines / 2)
            * self.random.u32(10..80)
            * self.scenario.manifest_seconds.map_or(2, |_| 3)
            / 2;
        for step in 0..MAX_STEPS {
            if step == faulty_steps {
                if self.scenario.manifest_seconds.is_some() {
                    manifest::check_running(&self.cluster.world.lock(), &self.scenario);
                }
                self.heal();
            }
            if !self.step(&mut process) {
                self.end(&process);
                let mut world = self.cluster.world.lock();
                let lines = self.source.as_ref().map(|it| it.conclude(&mut world));
                (self.judge).conclude(&world, &process, &lines.unwrap_or_default());
                if let Some(hive) = self.scenario.hive {
                    world.check_partitions(hive);
                    assert_eq!(process.buffer.notes(b"values/"), []);
                }
                world.count("steps", step.into());
                return std::mem::take(&mut world.tally);
            }
            self.judge.watch(&mut self.cluster.world.lock());
            self.cluster.world.lock().watch_partitions();
            if self.disks.iter().any(FaultyDisk::is_dead) {
                self.end(&process);
                self.source.iter_mut().for_each(|it| it.crash(&process));
                drop(process);
                process = self.start();
            }
        }
        panic!("the buffer does not drain");
    }

    fn heal(&mut self) {
        self.note("healed");
        for disk in &self.disks {
            disk.set_failure_rate(0.0);
            disk.set_capacity(None);
            disk.restart();
        }
        let mut world = self.cluster.world.lock();
        (world.fault_rate, world.metastore.fault_rate) = (0.0, 0.0);
        (self.is_healed, self.last_change) = (true, world.highest_wall());
    }

    fn end(&mut self, process: &Process) {
        for sender in &mut self.senders {
            sender.reconnect(i64::MIN);
        }
        let (mut world, counters) = (self.cluster.world.lock(), process.output.counters());
        world.count("fence", counters.fences.get());
        world.count("repair", counters.repairs.get());
        world.count("marker", counters.markers.get());
        world.count("resend", counters.resent.get());
        world.count("dead letter", counters.set_aside.get());
        world.count("dropped", counters.dropped.get());
        world.hanging.clear();
    }

    fn start(&mut self) -> Process {
        let is_parquet = self.scenario.encoding == Encoding::Parquet;
        let schema = parquet::schema(is_parquet && self.random.bool());
        let store_layout = |buffer: Arc<Buffer>| match is_parquet {
            true => codec::store_layout(&schema.layout(true), &buffer)
                .ok()
                .map(|()| buffer),
            false => Some(buffer),
        };
        // A sink does this as it is made, but that may not fail here.
        let manifest = self.scenario.manifest();
        let begin_manifest =
            |buffer: Arc<Buffer>| match manifest.as_ref().filter(|_| !record::is_on(&buffer)) {
                Some(it) => Recorder::begin(&buffer, it.identity.clone(), 1)
                    .ok()
                    .map(|()| buffer),
                None => Some(buffer),
            };
        let (buffer, second) = loop {
            match self.random.bool() {
                true => (
                    self.disks.iter().for_each(FaultyDisk::cut_power),
                    self.note("power cut"),
                ),
                false => (
                    self.disks.iter().for_each(FaultyDisk::restart),
                    self.note("start"),
                ),
            };
            if self.scenario.deaths > 0.0 && self.random.u8(..4) == 0 {
                self.some_disk().die_after(self.random.u32(1..12));
            }
            let open = |disk: &FaultyDisk| Buffer::open(Arc::new(disk.clone()), BUFFER);
            let second = || self.disks.get(2).map(open).transpose();
            let first = open(&self.disks[0])
                .ok()
                .and_then(store_layout)
                .and_then(begin_manifest);
            match first.and_then(|first| Some((first, second().ok()?))) {
                Some(buffers) => break buffers,
                None if self.disks.iter().any(FaultyDisk::is_dead) => {
                    self.note("death in recovery")
                }
                None => self.disks.iter().for_each(|it| it.set_capacity(None)),
            }
        };
        self.pacing = Pacing::new(self.scenario.clone());
        let spec = self.scenario.spec(&schema);
        let is_other = |key: &[u8]| FileKey::decode(key).is_ok_and(|it| it.spec != spec);
        if buffer.all_waiting().iter().any(|(key, _)| is_other(key)) {
            self.note("backlog under other columns");
        }
        let seed = self.random.u64(..);
        Process::start(&self.scenario, &self.cluster, buffer, second, &schema, seed)
    }

    fn advance_to(&mut self, time: i64) {
        let millis = (time - self.now()).max(0);
        self.source.iter_mut().for_each(|it| it.pass(millis));
        self.cluster.world.lock().advance_to(time);
        self.senders.iter_mut().for_each(|it| it.advance_to(time));
    }

    /// Takes one step, and says whether anything is left to do.
    fn step(&mut self, process: &mut Process) -> bool {
        if !self.is_healed {
            self.make_trouble(process);
        }
        let time = self.now() + self.random.i64(0..8);
        self.advance_to(time);
        let position = self.random.usize(..2);
        let is_busy = process.jobs.len() > self.cluster.world.lock().hanging.len();
        match self
            .random
            .u8(..if self.source.is_some() { 36 } else { 20 })
        {
            20..=23 if process.second.is_some() => self.append_to_second(process),
            20.. => {
                let source = self.source.as_mut().unwrap();
                source.step(process, &mut self.judge, &self.cluster.world);
            }
            0 => self.serve(process, position),
            1 | 2 => self.append(process),
            3 if self.random.bool() => drop(process.buffer.reclaim()),
            3 => drop(process.buffer.compact()),
            4..=6 => drop(self.start_jobs(process)),
            _ if is_busy => self.advance_job(process),
            7..=12 => self.serve(process, position),
            _ => return self.rest(process),
        }
        true
    }

    fn some_disk(&mut self) -> FaultyDisk {
        self.disks[self.random.usize(..self.disks.len())].clone()
    }

    fn make_trouble(&mut self, process: &Process) {
        let disk = self.some_disk();
        if self.random.f64() < self.scenario.deaths {
            disk.die_after(self.random.u32(..6));
        }
        if self.scenario.fills_disk && self.random.u8(..100) == 0 {
            disk.set_capacity(
                self.random
                    .bool()
                    .then(|| disk.used_bytes() + self.random.u64(..800)),
            );
        }
        if self.scenario.flavour == Flavour::Shared && self.random.u8(..30) == 0 {
            self.write_as_another();
        }
        if self.scenario.steps_clock && self.random.u8(..150) == 0 {
            let size = [2000, 90_000, 3_600_000][self.random.usize(..3)];
            let millis = if self.random.bool() { size } else { -size };
            self.cluster.world.lock().step_clock(millis);
        }
        match self.random.u16(..1000) {
            0 => {
                self.note("flush signal");
                self.pacing.flushed();
                process.output.flush();
            }
            1..=10 => {
                let position = self.random.usize(..2);
                self.reconnect(position);
            }
            _ => {}
        }
    }

    fn write_as_another(&mut self) {
        let world = &mut *self.cluster.world.lock();
        let path = self
            .scenario
            .path("a", world.wall() / 1000 / SLICE_SECONDS * SLICE_SECONDS);
        let bytes = format!("other {}\n", world.now).into_bytes();
        let lease = self
            .random
            .bool()
            .then(|| (world.now + 30, Closing::Gains(Vec::new())));
        let _ = match world.file(&path) {
            Some(_) => world.apply(Request::Append { path, bytes }, lease),
            None => world.apply(
                Request::Create {
                    path,
                    bytes,
                    overwrites: false,
                },
                lease,
            ),
        };
    }

    /// One in ten is late.
    fn draw_event(&mut self, sender: usize) -> Event {
        let lateness = if self.random.u8(..10) == 0 { 400 } else { 0 };
        let second = self.cluster.world.lock().wall() / 1000 - lateness;
        let tag = ["a", "a", "b"][self.random.usize(..3)];
        self.judge
            .new_event(sender, tag, second / SLICE_SECONDS * SLICE_SECONDS)
    }

    fn reconnect(&mut self, position: usize) {
        let mut delay = [0, 0, 300][self.random.usize(..3)];
        if self.senders[position].is_pipelined() && self.random.u8(..4) == 0 {
            self.note("silent cut");
            delay = 120_000;
        }
        if self.senders[position].open_frames() > 1 {
            self.note("cut with several frames open");
        }
        let now = self.now();
        self.senders[position].reconnect(now + delay);
        self.senders[position].advance_to(now);
    }

    /// Lets one sender and its connection take a step.
    fn serve(&mut self, process: &Process, position: usize) {
        if self.exchange(process, position).is_err() {
            self.note("refused");
            self.senders[position].cut();
            self.reconnect(position);
        }
    }

    fn exchange(&mut self, process: &Process, position: usize) -> Result<(), Refusal> {
        // A sender that pipelines is slow to read its acks.
        if self.senders[position].write_acks()? && (self.scenario.window == 1 || self.random.bool())
        {
            if !self.is_healed && self.random.u8(..6) == 0 {
                self.note("lost ack");
                self.reconnect(position);
            } else {
                for event in self.senders[position].read_ack() {
                    (self.judge).acknowledged(event.number, &self.cluster.world.lock());
                }
            }
        }
        let in_flight = self.senders[position].unacknowledged.len();
        if in_flight < self.scenario.window && self.frames_left > 0 {
            self.frames_left -= 1;
            let events = 0..self.random.u8(1..7);
            let frame = events.map(|_| self.draw_event(position)).collect();
            self.senders[position].unacknowledged.push_back(frame);
        }
        self.senders[position].send(process)?;
        let is_full = process.buffer.usage().bytes >= self.scenario.buffering.total_bytes;
        let waits_for_room = is_full && self.senders[position].is_held_up();
        self.cluster
            .world
            .lock()
            .count("wait for room", waits_for_room.into());
        Ok(())
    }

    fn append(&mut self, process: &Process) {
        let _ = process.output.append_queued();
        self.judge.check_size(&process.buffer);
    }

    fn append_to_second(&mut self, process: &Process) {
        let second = process.second.as_ref().unwrap();
        let _ = second.output.append_queued();
        if self.random.u8(..8) == 0 {
            let _ = second.buffer.compact();
        }
    }

    /// Starts the jobs that are due, and returns how long it is until the next one is.
    fn start_jobs(&mut self, process: &mut Process) -> Option<Duration> {
        let mut jobs = Vec::new();
        let sleep = process.output.start_jobs(|job| jobs.push(job));
        for job in jobs {
            if process.sink.is_auxiliary(&job.key) {
                if is_table_job(&job.key) {
                    self.table_job = self.now();
                }
                process.spawn(job);
                continue;
            }
            self.pacing.started(process, &job, self.now());
            let mut world = self.cluster.world.lock();
            world.count("parked", commit_state::is_parked(&job.key).into());
            let is_extra = process.jobs_in_slots() >= self.scenario.slots.usual;
            world.count("job beside slow ones", is_extra.into());
            process.spawn(job);
        }
        self.pacing.check_delays(process, self.now());
        sleep
    }

    fn advance_job(&mut self, process: &mut Process) {
        let Some((job, result)) = process.advance(self.random.usize(..process.jobs.len())) else {
            return;
        };
        let world = self.cluster.world.lock();
        if world.is_verbose {
            let file = process.sink.describe(&job.key);
            world.say(format_args!("== {:?} {file}: {result:?}", job.kind));
        }
        if process.sink.is_auxiliary(&job.key) {
            if result.is_ok() && is_table_job(&job.key) {
                self.last_good_table_job = self.table_job;
            }
            return;
        }
        self.pacing.ended(process, &job, &result, world.now);
        match *job.key == *MARKERS && job.kind == JobKind::Deliver {
            true => self.last_marker_job = job.timing.now_millis,
            false => self.last_change = world.highest_wall(),
        }
    }

    /// No job can move, so time jumps. False once nothing is left to happen.
    fn rest(&mut self, process: &mut Process) -> bool {
        let running = process.jobs.len();
        let sleep = self.start_jobs(process);
        if process.jobs.len() > running {
            return true;
        }
        let has_frames = |sender: &Sender| !sender.unacknowledged.is_empty();
        let is_sending = self.frames_left > 0
            || self.senders.iter().any(has_frames)
            || self.source.as_ref().is_some_and(Source::is_busy);
        let world = self.cluster.world.lock();
        let (now, next_event) = (world.now, world.next_event());
        let has_had_time = |wall: i64| wall > self.last_change + MARKER_PATIENCE_MILLIS;
        let is_quiet = self.is_healed && !is_sending && next_event.is_none();
        // Dead letters hold their marker up for good, and its job is repeated for ever.
        let is_held_up = is_quiet && self.judge.only_dead_letters_remain(&process.buffer);
        let (is_done, is_table_settled) = match self.scenario.hive {
            None if self.scenario.manifest_seconds.is_some() => {
                (process.only_watches(world.wall()), true)
            }
            None => (sleep.is_none(), true),
            Some(_) => (
                process.only_watches(world.wall()),
                self.last_good_table_job > world.metastore.last_change
                    && process.buffer.notes(PARTITION_NOTES).is_empty(),
            ),
        };
        let is_over = is_quiet && is_done || is_held_up && has_had_time(self.last_marker_job);
        if is_over && is_table_settled && logchute_manifest::record::is_written(&process.buffer) {
            return false;
        }
        let idle_millis = world.highest_wall() - self.last_change;
        drop(world);
        // With no records left, ever longer sleeps save the steps of the jobs that are repeated until a
        // sweep has ended, or a withheld marker is forgotten.
        let is_empty = is_quiet && process.buffer.usage().records == 0;
        let lateness = match is_empty {
            true => idle_millis.clamp(600_000, LONGEST_IDLE_MILLIS),
            false => LATE_TIMER_MILLIS,
        };
        let lateness = self.random.i64(0..lateness);
        let next_job = sleep.map(|it| now + (it.as_millis() as i64).max(lateness));
        let next_frame = is_sending.then(|| now + self.random.i64(0..8000));
        let times = [next_job, next_frame, next_event];
        self.advance_to(times.into_iter().flatten().min().unwrap_or(now));
        true
    }
}
