//! The senders and the process, stepped at random.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use logchute_buffer::disk::FaultyDisk;
use logchute_buffer::{Buffer, Key, Limit, Sealed};
use logchute_core::api::{Connection, OutputCounters, Receipt};
use logchute_delivery::{Exit, Failure, Resends, Sink, Urgency, Verdict};
use logchute_plugins::output::webhdfs::commit_state::{self, MARKERS};
use logchute_plugins::output::webhdfs::writing::WebHdfsSink;
use parking_lot::Mutex;

use crate::cluster::Cluster;
use crate::scenario::{BUFFER, Flavour, SLICE_SECONDS, Scenario};
use crate::verdict::{Event, Judge};
use crate::world::{Closing, Request, Tally, World};

const MAX_STEPS: u32 = 200_000;
/// By then every marker is written that is not held up for good.
const MARKER_PATIENCE_MILLIS: i64 = 600_000;

type Run = Pin<Box<dyn Future<Output = Result<(), Failure>>>>;

/// Sends one frame at a time, and again on a new connection until it has the ack.
struct Sender {
    connection: Arc<Connection>,
    frame: Vec<Event>,
    is_waiting: bool,
}

struct Process {
    buffer: Arc<Buffer>,
    files: Arc<WebHdfsSink<Cluster>>,
    counters: Arc<OutputCounters>,
    started: i64,
    resends: Resends,
    /// Frames that wait for the next sync, and their senders.
    queue: (Vec<Sealed>, Vec<usize>),
    runs: BTreeMap<Key, Run>,
    not_before: BTreeMap<Key, i64>,
}

struct Simulation {
    scenario: Scenario,
    random: fastrand::Rng,
    cluster: Cluster,
    senders: [Sender; 2],
    frames_left: u32,
    judge: Judge,
    is_healed: bool,
    /// When a run other than that of the markers last ended, or the faults did.
    last_change: i64,
}

pub fn simulate(seed: u64, is_verbose: bool) -> Tally {
    // The buffer and the connections draw their ids from this thread's generator.
    fastrand::seed(seed);
    let mut random = fastrand::Rng::with_seed(!seed);
    let scenario = Scenario::draw(&mut random);
    let world = World::new(
        random.fork(),
        scenario.flavour,
        scenario.hdfs_faults,
        is_verbose,
    );
    world.say(format_args!("{scenario:?}"));
    let cluster = Cluster {
        world: Arc::new(Mutex::new(world)),
        disk: FaultyDisk::new(random.u64(..)),
    };
    cluster.disk.set_failure_rate(scenario.disk_faults);
    let sender = || Sender {
        connection: Connection::open(),
        frame: Vec::new(),
        is_waiting: false,
    };
    let (frames_left, judge) = (scenario.frames, Judge::new(scenario.clone()));
    let senders = [sender(), sender()];
    Simulation {
        scenario,
        random,
        cluster,
        senders,
        frames_left,
        judge,
        is_healed: false,
        last_change: 0,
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
        let faulty_steps = self.scenario.frames * self.random.u32(10..80);
        for step in 0..MAX_STEPS {
            if step == faulty_steps {
                self.heal();
            }
            if !self.step(&mut process) {
                self.end(&process);
                self.judge
                    .conclude(&self.cluster.world.lock(), &process.buffer);
                self.cluster.world.lock().count("steps", step.into());
                return std::mem::take(&mut self.cluster.world.lock().tally);
            }
            self.judge.watch(&mut self.cluster.world.lock());
            if self.cluster.disk.is_dead() {
                self.end(&process);
                drop(process);
                process = self.start();
            }
        }
        panic!("the buffer does not drain");
    }

    fn heal(&mut self) {
        self.note("healed");
        (self.is_healed, self.last_change) = (true, self.now());
        self.cluster.disk.set_failure_rate(0.0);
        self.cluster.disk.set_capacity(None);
        self.cluster.disk.restart();
        self.cluster.world.lock().fault_rate = 0.0;
    }

    fn end(&mut self, process: &Process) {
        let (mut world, counters) = (self.cluster.world.lock(), &process.counters);
        world.count("fence", counters.fences.get());
        world.count("repair", counters.repairs.get());
        world.count("marker", counters.markers.get());
        for sender in &mut self.senders {
            (sender.connection, sender.is_waiting) = (Connection::open(), false);
        }
    }

    fn start(&mut self) -> Process {
        let disk = self.cluster.disk.clone();
        let buffer = loop {
            match self.random.bool() {
                true => (disk.cut_power(), self.note("power cut")),
                false => (disk.restart(), self.note("start")),
            };
            if self.scenario.deaths > 0.0 && self.random.u8(..4) == 0 {
                disk.die_after(self.random.u32(1..12));
            }
            match Buffer::open(Arc::new(disk.clone()), BUFFER) {
                Ok(buffer) => break buffer,
                Err(_) if disk.is_dead() => self.note("death in recovery"),
                Err(_) => disk.set_capacity(None),
            }
        };
        let (rules, counters) = (
            Arc::new(self.scenario.rules.clone()),
            Arc::<OutputCounters>::default(),
        );
        let files = WebHdfsSink::new(
            self.cluster.clone(),
            buffer.clone(),
            rules,
            Arc::default(),
            counters.clone(),
            self.random.u64(..),
        );
        Process {
            files: Arc::new(files),
            resends: Resends::recover(buffer.receipts(), Instant::now()),
            started: self.now(),
            buffer,
            counters,
            queue: Default::default(),
            runs: BTreeMap::new(),
            not_before: BTreeMap::new(),
        }
    }

    /// Takes one step, and says whether anything is left to do.
    fn step(&mut self, process: &mut Process) -> bool {
        if !self.is_healed {
            self.make_trouble(process);
        }
        let time = self.now() + self.random.i64(0..8);
        self.cluster.world.lock().advance_to(time);
        let position = self.random.usize(..2);
        match self.random.u8(..20) {
            0 => self.send(process, position),
            1 | 2 => self.sync(process),
            3 if self.random.bool() => drop(process.buffer.reclaim()),
            3 => drop(process.buffer.compact()),
            4..=6 => drop(self.launch(process)),
            _ if !process.runs.is_empty() => self.poll(process),
            7..=9 => self.send(process, position),
            _ => return self.rest(process),
        }
        true
    }

    fn make_trouble(&mut self, process: &mut Process) {
        let disk = self.cluster.disk.clone();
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
        if self.scenario.sets_aside && self.random.u8(..100) == 0 {
            self.set_aside(process);
        }
        if self.scenario.flavour == Flavour::Shared && self.random.u8(..30) == 0 {
            self.write_as_another();
        }
    }

    fn write_as_another(&mut self) {
        let world = &mut *self.cluster.world.lock();
        let path = self
            .scenario
            .path("a", world.now / 1000 / SLICE_SECONDS * SLICE_SECONDS);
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

    fn set_aside(&mut self, process: &Process) {
        let (buffer, files, runs) = (&process.buffer, &process.files, &process.runs);
        if let Some((key, _)) = buffer
            .all_waiting()
            .into_iter()
            .find(|(key, _)| !runs.contains_key(key))
            && let Some(changes) = files.withdraw(&key, Exit::Aside)
            && let Ok(Some(batch)) = buffer.plan(&key, Limit::NONE)
            && buffer.set_aside(&key, batch.span, changes).is_ok()
        {
            self.note("set aside");
        }
    }

    /// One in ten is late.
    fn draw_event(&mut self, sender: usize, now: i64) -> Event {
        let second = now / 1000 - if self.random.u8(..10) == 0 { 400 } else { 0 };
        let slice = second / SLICE_SECONDS * SLICE_SECONDS;
        let tag = ["a", "a", "b"][self.random.usize(..3)];
        let path = self.scenario.path(tag, slice);
        self.judge.new_event(sender, path, slice)
    }

    fn send(&mut self, process: &mut Process, position: usize) {
        let now = self.now();
        if self.senders[position].frame.is_empty() && self.frames_left > 0 {
            self.frames_left -= 1;
            let events = 0..self.random.u8(1..7);
            self.senders[position].frame = events.map(|_| self.draw_event(position, now)).collect();
        }
        let sender = &mut self.senders[position];
        if sender.frame.is_empty() || sender.is_waiting {
            return;
        }
        let (connection, fingerprint) = (sender.connection.clone(), sender.frame[0].number as u128);
        let receipt = Receipt {
            fingerprint,
            frame: connection.next_frame(),
            connection,
        };
        let moved_from = match process.resends.judge(&receipt) {
            Verdict::Resent(from) => Some(from),
            _ => None,
        };
        let mut transaction = process.buffer.transaction();
        let time_bytes = self.scenario.time_bytes();
        let pushed = sender
            .frame
            .iter()
            .filter(|_| moved_from.is_none())
            .try_for_each(|event| {
                let lane = transaction.lane(&self.scenario.key(event.path.clone()))?;
                transaction.push(lane, event.slice, |out| {
                    out.extend([&[0; 8][..time_bytes], event.line().as_bytes()].concat())
                })
            });
        let Ok(mut sealed) = pushed.and_then(|()| transaction.seal(now)) else {
            return sender.reconnect();
        };
        sealed.receipt = Some(process.resends.note(&receipt, moved_from, Instant::now()));
        process.queue.0.push(sealed);
        process.queue.1.push(position);
        sender.is_waiting = true;
        if moved_from.is_some() {
            self.note("resend");
        }
    }

    fn sync(&mut self, process: &mut Process) {
        let (frames, senders) = &mut process.queue;
        if frames.is_empty() || process.buffer.append(frames).is_err() {
            return;
        }
        frames.clear();
        let now = self.now();
        for position in senders.drain(..) {
            let sender = &mut self.senders[position];
            if !self.is_healed && self.random.u8(..6) == 0 {
                sender.reconnect();
            } else {
                self.judge.acknowledged(&sender.frame, now);
                (sender.frame, sender.is_waiting) = (Vec::new(), false);
            }
        }
    }

    /// Starts the runs that are due, and returns when the next one is.
    fn launch(&mut self, process: &mut Process) -> Option<(i64, Key)> {
        let now = self.now();
        let waiting = process.buffer.all_waiting().into_iter().map(|(key, _)| key);
        let keys: BTreeSet<Key> = waiting.chain(process.files.unfinished()).collect();
        let (urgency, mut next) = (Urgency::calm(process.started), None);
        for key in keys {
            let waiting = process.buffer.waiting(&key);
            let outlook = urgency.outlook(&self.scenario.rules.schedule, waiting, 0, now);
            let Some(due) = process.files.due(&key, &outlook) else {
                continue;
            };
            let due = due.max(process.not_before.get(&key).copied().unwrap_or(0));
            if due <= now && !process.runs.contains_key(&key) {
                let (files, own) = (process.files.clone(), key.clone());
                process.runs.insert(
                    key.clone(),
                    Box::pin(async move { files.run(&own, &outlook, &mut Vec::new()).await }),
                );
                self.cluster
                    .world
                    .lock()
                    .count("parked", commit_state::is_parked(&key).into());
            }
            // Data that is set aside holds its marker up for good.
            let has_had_its_time =
                now > process.started.max(self.last_change) + MARKER_PATIENCE_MILLIS;
            let is_held_up = *key == *MARKERS
                && has_had_its_time
                && self.judge.only_asides_remain(&process.buffer);
            next = next
                .into_iter()
                .chain((!is_held_up).then_some((due, key)))
                .min();
        }
        next
    }

    fn poll(&mut self, process: &mut Process) {
        let key = process
            .runs
            .keys()
            .nth(self.random.usize(..process.runs.len()))
            .unwrap()
            .clone();
        let run = process.runs.get_mut(&key).unwrap();
        let Poll::Ready(result) = run.as_mut().poll(&mut Context::from_waker(Waker::noop())) else {
            return;
        };
        self.cluster.world.lock().say(format_args!(
            "== {}: {result:?}",
            process.files.describe(&key)
        ));
        process.runs.remove(&key);
        process.not_before.remove(&key);
        if *key != *MARKERS {
            self.last_change = self.now();
        }
        if result.is_err() {
            let longest = [100, 5000, 60_000][self.random.usize(..3)];
            process
                .not_before
                .insert(key, self.now() + self.random.i64(1..longest));
        } else {
            process.not_before.remove(MARKERS);
        }
    }

    /// Nothing runs, so time jumps. False once nothing is left to happen.
    fn rest(&mut self, process: &mut Process) -> bool {
        let next_run = self.launch(process).map(|(time, _)| time);
        let is_sending = self.frames_left > 0 || self.senders.iter().any(|it| !it.frame.is_empty());
        let mut world = self.cluster.world.lock();
        let next_frame = is_sending.then(|| world.now + self.random.i64(0..8000));
        let next = [next_run, next_frame, world.next_event()]
            .into_iter()
            .flatten()
            .min();
        if process.runs.is_empty() {
            next.inspect(|&time| world.advance_to(time));
        }
        next.is_some()
            || !self.is_healed
            || !process.runs.is_empty() && !self.judge.only_asides_remain(&process.buffer)
    }
}

impl Sender {
    fn reconnect(&mut self) {
        self.connection.end();
        (self.connection, self.is_waiting) = (Connection::open(), false);
    }
}
