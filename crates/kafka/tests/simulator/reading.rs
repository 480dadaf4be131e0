//! Steps the collectors that read, their producers and the faults at random.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;

use logchute_buffer::Buffer;
use logchute_buffer::disk::FaultyDisk;
use logchute_kafka::read::{Claim, Progress, StateFile, Survey};
use logchute_kafka::{Offsets, Partition, Topics};
use parking_lot::Mutex;

use crate::broker::{Broker, Entry, Log};
use crate::clients::SharedBroker;
use crate::host::{Commands, ModelHost, Told, run_member, run_without_group};
use crate::outputs::{Output, is_for};
use crate::seeds::Tally;
use crate::{BUFFER, poll};

const MAX_HEALED_STEPS: u32 = 30_000;
/// Long enough for an idle reader to claim nothing.
const CALM_MILLIS: i64 = 15_000;

#[derive(Debug)]
pub struct Scenario {
    pub collectors: usize,
    has_group: bool,
    pub starts_at_beginning: bool,
    has_retention: bool,
    disk_faults: f64,
    /// Of a thousand steps, so many are a fault of a process or of the group.
    faults: u32,
    messages: u32,
}

struct Process {
    reader: Pin<Box<dyn Future<Output = ()>>>,
    outputs: Rc<[Output]>,
    commands: Rc<RefCell<Commands>>,
    id: u128,
}

struct Collector {
    /// Those of its state and its two buffers.
    disks: [FaultyDisk; 3],
    process: Option<Process>,
    frozen_until: i64,
}

struct Simulation {
    scenario: Rc<Scenario>,
    random: fastrand::Rng,
    broker: SharedBroker,
    told: Rc<RefCell<Told>>,
    collectors: Vec<Collector>,
    produced: u32,
}

pub fn simulate(seed: u64, is_verbose: bool) -> Tally {
    // The buffers draw from this thread's generator.
    fastrand::seed(seed);
    let mut random = fastrand::Rng::with_seed(!seed);
    let (has_group, starts_at_beginning) = (random.u8(..5) > 0, random.u8(..5) > 0);
    let scenario = Rc::new(Scenario {
        collectors: if has_group { random.usize(1..=3) } else { 1 },
        has_group,
        starts_at_beginning,
        has_retention: starts_at_beginning && random.u8(..5) == 0,
        disk_faults: [0.0, 0.0, 0.02][random.usize(..3)],
        faults: [5, 20, 60][random.usize(..3)],
        messages: random.u32(5..60),
    });
    let mut broker = Broker::new(random.fork(), is_verbose);
    broker.say(format_args!("{scenario:?}"));
    for (topic, count) in [("a", random.i32(1..=3)), ("b", random.i32(0..=1))] {
        (broker.logs).extend((0..count).map(|it| (Partition::new(topic, it), Log::default())));
    }
    // Only a group that has offsets can know that retention has passed them.
    if scenario.has_retention && has_group {
        broker.committed = broker.logs.keys().map(|it| (it.clone(), 0)).collect();
    }
    if !has_group {
        broker.allows_transactions = true;
        broker.note("fixed partitions");
    }
    let mut collector = || Collector {
        disks: [(); 3].map(|()| FaultyDisk::new(random.u64(..))),
        process: None,
        frozen_until: 0,
    };
    Simulation {
        collectors: Vec::from_iter((0..scenario.collectors).map(|_| collector())),
        scenario,
        random,
        broker: Arc::new(Mutex::new(broker)),
        told: Rc::default(),
        produced: 0,
    }
    .run()
}

impl Simulation {
    fn run(mut self) -> Tally {
        let disks = || self.collectors.iter().flat_map(|it| &it.disks);
        disks().for_each(|it| it.set_failure_rate(self.scenario.disk_faults));
        while self.produced < self.scenario.messages {
            match self.random.u32(..1000) {
                ..60 => self.produce(),
                number if number < 60 + self.scenario.faults => self.fail(),
                _ => self.step(),
            }
        }
        self.heal();
        let mut steps = 0..MAX_HEALED_STEPS;
        while !self.is_done() {
            steps.next().expect("the collectors do not finish");
            (0..10).for_each(|_| self.step());
            self.broker.lock().now += 200;
        }
        self.judge();
        std::mem::take(&mut self.broker.lock().tally)
    }

    fn produce(&mut self) {
        let broker = &mut *self.broker.lock();
        let (now, log) = (
            broker.now,
            self.random.choice(broker.logs.values_mut()).unwrap(),
        );
        let entry = match self.random.u8(..12) {
            0 => Entry::Open(self.produced),
            1 | 2 => Entry::Nothing,
            _ => Entry::Message(self.produced),
        };
        if self.random.u8(..3) == 0 {
            commit_open(log, now);
        }
        log.entries.push((entry, now));
        self.produced += 1;
    }

    fn fail(&mut self) {
        let index = self.random.usize(..self.collectors.len());
        let (collector, mut broker) = (&mut self.collectors[index], self.broker.lock());
        match self.random.u8(..9) {
            0 | 1 => collector.disks[0].die_after(0),
            2 => self
                .random
                .choice(&collector.disks)
                .unwrap()
                .die_after(self.random.u32(1..10)),
            3 => collector
                .process
                .iter()
                .for_each(|it| it.commands.borrow_mut().is_stopping = true),
            4 => collector.frozen_until = broker.now + self.random.i64(0..5000),
            5 => broker.end_some_transaction(),
            6 if self.scenario.has_retention => {
                let log = self.random.choice(broker.logs.values_mut()).unwrap();
                log.start = self.random.i64(log.start..=log.stable_end());
            }
            6 => broker.is_rebalancing = true,
            _ => {
                if let Some((&id, member)) = self.random.choice(&broker.members) {
                    let owner = self.collectors.get(member.collector);
                    if owner.is_some_and(|it| it.frozen_until > broker.now) {
                        broker.note("frozen collector expelled");
                    }
                    broker.expel(id);
                }
            }
        }
    }

    /// Lets the broker or one part of a collector go on.
    fn step(&mut self) {
        let index = self.random.usize(..self.collectors.len());
        let now = self.tick();
        let collector = &mut self.collectors[index];
        if collector.disks.iter().any(FaultyDisk::is_dead) {
            return self.kill(index);
        }
        let Some(process) = collector
            .process
            .as_mut()
            .filter(|_| collector.frozen_until <= now)
        else {
            return self.start(index);
        };
        match self.random.u8(..16) {
            0..3 => _ = process.outputs[0].stepped.append_queued(),
            3..6 => _ = process.outputs[1].stepped.append_queued(),
            6 => process.commands.borrow_mut().survey = Some(survey(&self.broker.lock())),
            _ if poll(process.reader.as_mut()).is_none() => {}
            _ => {
                self.broker.lock().note("clean stop");
                self.kill(index);
            }
        }
    }

    /// Advances the time, and lets the broker notice who is gone.
    fn tick(&mut self) -> i64 {
        let mut broker = self.broker.lock();
        broker.now += self.random.i64(0..40);
        broker.finish_rebalance();
        let gone = broker
            .members
            .iter()
            .find(|(_, it)| it.collector == usize::MAX)
            .map(|it| *it.0);
        if let Some(member) = gone.filter(|_| self.random.u8(..10) == 0) {
            broker.expel(member);
        }
        if !broker.late_commits.is_empty() && self.random.u8(..6) == 0 {
            broker.end_some_transaction();
        }
        broker.now
    }

    fn kill(&mut self, index: usize) {
        let collector = &mut self.collectors[index];
        // Nothing that is dropped with the process may still reach its disks.
        collector.disks.iter().for_each(|it| it.die_after(0));
        if let Some(Process {
            reader,
            outputs,
            id,
            ..
        }) = collector.process.take()
        {
            drop(reader);
            let (name, broker) = (format!(".{id:032x}"), &mut *self.broker.lock());
            broker.say(format_args!("collector {index} ends"));
            let has_mark = |output: &Output| {
                let last = broker
                    .producers
                    .get(&name)
                    .and_then(|it| Claim::latest(it.private.values().cloned()));
                let marks = output.buffer.positions_oldest_first();
                marks
                    .iter()
                    .any(|it| Some(it.start) == last.as_ref().map(|it| it.number))
            };
            let is_between = has_mark(&outputs[0]) != has_mark(&outputs[1]);
            match (
                broker.unstored.contains(&name),
                broker.producers.get_mut(&name),
            ) {
                (true, _) if is_between => broker.note("crash between two outputs"),
                (true, _) => broker.note("kill with an unstored claim"),
                (false, Some(producer)) if producer.open.is_none() && self.random.u8(..6) == 0 => {
                    producer.private.clear();
                    broker.note("private group expired");
                }
                (false, _) => {}
            }
        }
        let is_power_cut = self.random.bool();
        (collector.disks.iter()).for_each(|it| {
            if is_power_cut {
                it.cut_power()
            } else {
                it.restart()
            }
        });
    }

    fn start(&mut self, index: usize) {
        let collector = &mut self.collectors[index];
        if collector.process.is_some() || self.random.u8(..4) > 0 {
            return;
        }
        let [state, buffers @ ..] = collector.disks.clone();
        let open = |disk| Buffer::open(Arc::new(disk), BUFFER).ok().map(Output::start);
        let outputs: Option<Rc<[Output]>> = buffers.into_iter().map(open).collect();
        let file = StateFile::open(Arc::new(state), None, self.random.u128(..));
        let (Some(outputs), Ok(file)) = (outputs, file) else {
            return;
        };
        let mut topics = Topics::new();
        (self.broker.lock().logs.keys())
            .for_each(|it| *topics.entry(it.topic.clone()).or_default() += 1);
        let (commands, id) = (Rc::<RefCell<Commands>>::default(), file.state().id);
        let host = ModelHost {
            broker: self.broker.clone(),
            scenario: self.scenario.clone(),
            told: self.told.clone(),
            commands: commands.clone(),
            outputs: outputs.clone(),
            topics: Arc::new(topics),
            progress: Progress::default(),
            transactional_id: String::new(),
            last_frame: Vec::new(),
        };
        let reader: Pin<Box<dyn Future<Output = ()>>> = match self.scenario.has_group {
            true => Box::pin(run_member(file, index, host)),
            false => Box::pin(run_without_group(file, host)),
        };
        collector.process = Some(Process {
            reader,
            outputs,
            commands,
            id,
        });
    }

    fn heal(&mut self) {
        for index in 0..self.collectors.len() {
            if self.collectors[index].disks.iter().any(FaultyDisk::is_dead) {
                self.kill(index);
            }
            for disk in &self.collectors[index].disks {
                disk.set_failure_rate(0.0);
                disk.restart();
            }
        }
        let broker = &mut *self.broker.lock();
        broker.note("healed");
        broker.fault_rate = 0.0;
        broker
            .logs
            .values_mut()
            .for_each(|it| commit_open(it, broker.now));
        self.told.borrow_mut().stored_at = broker.now;
    }

    /// Whether every partition is read to its end, and nothing has been stored for a while.
    fn is_done(&self) -> bool {
        let broker = self.broker.lock();
        let is_read = |(partition, log): (&Partition, &Log)| {
            let next = broker
                .committed
                .get(partition)
                .map_or(log.start, |&it| it.max(log.start));
            !self.scenario.has_group || next == log.stable_end()
        };
        let has_stored = |(partition, log): (&Partition, &Log)| {
            let first = broker.first_starts.get(partition);
            first.is_some_and(|&first| {
                log.read(first)
                    .all(|it| self.told.borrow().stored.contains(&it.1))
            })
        };
        let calm_millis = broker.now - self.told.borrow().stored_at;
        let is_complete = broker.logs.iter().all(is_read) && broker.logs.iter().all(has_stored);
        self.collectors.iter().all(|it| it.process.is_some())
            && calm_millis
                > if is_complete {
                    CALM_MILLIS * self.collectors.len() as i64
                } else {
                    40 * CALM_MILLIS
                }
    }

    fn judge(&self) {
        let (broker, told) = (self.broker.lock(), self.told.borrow());
        for output in 0..2 {
            let mut counts = BTreeMap::<u32, u32>::new();
            for process in self.collectors.iter().flat_map(|it| &it.process) {
                let numbers = process.outputs[output].numbers();
                numbers
                    .iter()
                    .for_each(|&it| *counts.entry(it).or_default() += 1);
            }
            for (partition, log) in &broker.logs {
                for (offset, &(entry, _)) in (0..).zip(&log.entries) {
                    let Entry::Message(number) = entry else {
                        continue;
                    };
                    let count = counts.remove(&number).unwrap_or(0);
                    let is_in_gap = told
                        .gaps
                        .iter()
                        .any(|it| it.partition == *partition && it.offsets.contains(&offset));
                    let is_before = !self.scenario.starts_at_beginning
                        && offset < broker.first_starts[partition];
                    let is_due = is_for(output, number) && !is_in_gap && !is_before;
                    assert!(
                        count > 0 || !is_due,
                        "message {number} is lost from output {output}"
                    );
                    assert!(
                        count < 2 || !broker.allows_transactions,
                        "message {number} is doubled in output {output}"
                    );
                }
            }
            assert_eq!(counts, BTreeMap::new(), "these were never committed");
        }
        for (partition, log) in broker.logs.iter().filter(|_| self.scenario.has_group) {
            let next = broker
                .committed
                .get(partition)
                .copied()
                .unwrap_or(log.start);
            assert_eq!(next, log.stable_end(), "{partition} keeps a lag");
        }
        for producer in broker.producers.values() {
            let last = Claim::latest(producer.private.values().cloned());
            assert!(
                last.as_ref().is_none_or(Claim::is_empty),
                "an idle collector leaves {last:?} to recover"
            );
        }
    }
}

/// Commits the open transactions of a log's own producers.
fn commit_open(log: &mut Log, now: i64) {
    let end = log.stable_end() as usize;
    for (entry, _) in &mut log.entries[end..] {
        if let Entry::Open(number) = *entry {
            *entry = Entry::Message(number);
        }
    }
    log.entries
        .extend((end < log.entries.len()).then_some((Entry::Nothing, now)));
}

fn survey(broker: &Broker) -> Survey {
    let each = |offset: &dyn Fn(&Partition, &Log) -> i64| {
        Offsets::from_iter(
            broker
                .logs
                .iter()
                .map(|(it, log)| (it.clone(), offset(it, log))),
        )
    };
    Survey {
        millis: broker.now,
        ends: each(&|_, log| log.entries.len() as i64),
        starts: each(&|it, log| {
            broker
                .committed
                .get(it)
                .map_or(log.start, |&it| it.max(log.start))
        }),
    }
}
