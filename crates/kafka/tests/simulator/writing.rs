//! Steps a collector that writes, its senders and the faults at random.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;

use logchute_buffer::disk::FaultyDisk;
use logchute_buffer::{Buffer, Key, Limit};
use logchute_core::Pipeline;
use logchute_kafka::Result;
use logchute_kafka::write::{Publisher, Record, Rules, key_of};
use parking_lot::Mutex;

use crate::broker::Broker;
use crate::clients::{MISSING_TOPIC, ModelConnector, SharedBroker, is_rejected, number_in};
use crate::seeds::Tally;
use crate::{BUFFER, poll};

/// The first is the default topic, which also takes the records of the last.
const TOPICS: [&str; 3] = ["a", "b", MISSING_TOPIC];
const MAX_HEALED_STEPS: u32 = 100_000;

struct Process {
    buffer: Arc<Buffer>,
    publisher: Rc<Publisher<ModelConnector>>,
    jobs: BTreeMap<Key, Pin<Box<dyn Future<Output = Result>>>>,
}

struct Simulation {
    random: fastrand::Rng,
    broker: SharedBroker,
    disk: FaultyDisk,
    /// The topic of each record, and whether it was acknowledged.
    sent: Vec<(usize, bool)>,
}

pub fn simulate(seed: u64, is_verbose: bool) -> Tally {
    // The buffer and the publisher draw from this thread's generator.
    fastrand::seed(seed);
    let mut random = fastrand::Rng::with_seed(!seed);
    let mut simulation = Simulation {
        broker: Arc::new(Mutex::new(Broker::new(random.fork(), is_verbose))),
        disk: FaultyDisk::new(random.u64(..)),
        sent: Vec::new(),
        random,
    };
    let process = simulation.run_with_faults();
    let process = simulation.run_healed(process);
    simulation.judge(&process);
    std::mem::take(&mut simulation.broker.lock().tally)
}

impl Simulation {
    fn note(&self, what: &'static str) {
        self.broker.lock().note(what);
    }

    fn start(&mut self) -> Process {
        let buffer = loop {
            match self.random.bool() {
                true => self.disk.cut_power(),
                false => self.disk.restart(),
            }
            if let Ok(buffer) = Buffer::open(Arc::new(self.disk.clone()), BUFFER) {
                break buffer;
            }
        };
        let warning = Pipeline::default().warning("", "");
        let rules = Rules {
            prefix: String::new(),
            limit: Limit {
                records: self.random.u64(1..8),
                ..Limit::NONE
            },
            max_value_bytes: usize::MAX,
            default_topic: Some(TOPICS[0].to_owned()),
            rejected: warning.clone(),
            at_least_once: warning,
        };
        let connector = ModelConnector(self.broker.clone());
        let publisher = Publisher::new(
            connector,
            (buffer.clone(), Arc::default()),
            rules,
            Arc::default(),
        );
        Process {
            buffer,
            publisher: Rc::new(publisher),
            jobs: BTreeMap::new(),
        }
    }

    fn some_key(&mut self) -> Key {
        key_of(self.random.choice(TOPICS).unwrap().as_bytes())
    }

    fn run_with_faults(&mut self) -> Process {
        let (records, faults) = (self.random.usize(5..50), self.random.u32(5..80));
        self.disk
            .set_failure_rate([0.0, 0.0, 0.03][self.random.usize(..3)]);
        let mut process = self.start();
        while self.sent.len() < records {
            match self.random.u32(..1000) {
                ..50 => self.send(&process),
                number if number < 50 + faults => self.fail(&mut process),
                _ => self.step(&mut process),
            }
            if self.disk.is_dead() {
                match process.publisher.keys_in_doubt().is_empty() {
                    true => self.note("kill"),
                    false => self.note("kill with a batch in doubt"),
                }
                drop(process);
                process = self.start();
            }
        }
        process
    }

    fn run_healed(&mut self, mut process: Process) -> Process {
        self.note("healed");
        self.disk.set_failure_rate(0.0);
        self.disk.restart();
        self.broker.lock().fault_rate = 0.0;
        let mut steps = 0..MAX_HEALED_STEPS;
        while process.buffer.usage().records > 0 || !process.publisher.keys_in_doubt().is_empty() {
            steps.next().expect("the buffer does not drain");
            self.step(&mut process);
        }
        while !self.broker.lock().late_commits.is_empty() {
            self.broker.lock().end_some_transaction();
        }
        // Whatever it has released must stay so.
        self.disk.die_after(0);
        drop(process);
        self.start()
    }

    fn send(&mut self, process: &Process) {
        let (topic, first) = (self.random.usize(..TOPICS.len()), self.sent.len() as u32);
        let numbers = first..first + self.random.u32(1..4);
        let append = || {
            let mut transaction = process.buffer.transaction();
            let lane = transaction.lane(&key_of(TOPICS[topic].as_bytes()))?;
            for number in numbers.clone() {
                let write = |out: &mut Vec<u8>| {
                    Record::default().write_with(out, |it| it.extend(number.to_le_bytes()))
                };
                transaction.push(lane, 0, write)?;
            }
            process.buffer.append(&[transaction.seal(0)?])
        };
        let is_acknowledged = append().is_ok();
        self.sent.extend(numbers.map(|_| (topic, is_acknowledged)));
    }

    fn fail(&mut self, process: &mut Process) {
        let key = self.some_key();
        match self.random.u8(..6) {
            0 => self.disk.die_after(0),
            1 => self.disk.die_after(self.random.u32(1..8)),
            2 if process.jobs.remove(&key).is_some() => self.note("job dropped"),
            3 if !process.jobs.contains_key(&key) => self.give_up(process, &key),
            _ => self.broker.lock().end_some_transaction(),
        }
    }

    /// What the flusher does once the retries of a key have run out.
    fn give_up(
        &self,
        Process {
            buffer, publisher, ..
        }: &Process,
        key: &Key,
    ) {
        let Some(changes) = publisher.withdraw(key) else {
            return self.note("kept while in doubt");
        };
        if let Ok(Some(batch)) = buffer.plan(key, Limit::NONE)
            && buffer
                .move_to_dead_letters(key, batch.span, changes)
                .is_ok()
        {
            self.note("given up");
        }
    }

    fn step(&mut self, process: &mut Process) {
        if !self.broker.lock().late_commits.is_empty() && self.random.u8(..6) == 0 {
            self.broker.lock().end_some_transaction();
        }
        let (key, publisher) = (self.some_key(), process.publisher.clone());
        let own = key.clone();
        let job = process.jobs.entry(key.clone());
        let job = job.or_insert_with(|| Box::pin(async move { publisher.deliver(&own).await }));
        if let Some(result) = poll(job.as_mut()) {
            process.jobs.remove(&key);
            result.iter().for_each(|()| _ = process.buffer.reclaim());
            result
                .err()
                .iter()
                .for_each(|error| self.broker.lock().say(error));
        }
    }

    fn judge(&self, Process { buffer, .. }: &Process) {
        assert_eq!(buffer.usage().records, 0);
        let mut counts = vec![0; self.sent.len()];
        for letters in buffer.dead_letter_files().unwrap() {
            let count = |_: &[u8], _, records: logchute_buffer::Records| {
                let numbers = records
                    .iter()
                    .map(|it| number_in(Record::read(it).unwrap().value));
                numbers.for_each(|it| counts[it as usize] += 1);
                Ok(())
            };
            buffer.read_dead_letters(&letters, count).unwrap();
        }
        let (mut broker, mut last) = (self.broker.lock(), [None; TOPICS.len()]);
        let is_exact = broker.allows_transactions;
        for (topic, number) in std::mem::take(&mut broker.published) {
            let own = self.sent[number as usize].0;
            assert_eq!(
                topic,
                TOPICS[own % 2],
                "record {number} is in the wrong topic"
            );
            assert!(
                last[own].replace(number) < Some(number) || !is_exact,
                "record {number} is out of order or doubled"
            );
            counts[number as usize] += 1;
            if TOPICS[own] == MISSING_TOPIC {
                broker.note("default topic");
            }
        }
        for ((number, count), &(_, is_acknowledged)) in (0..).zip(counts).zip(&self.sent) {
            assert!(count > 0 || !is_acknowledged, "record {number} is lost");
            assert!(count < 2 || !is_exact, "record {number} is doubled");
            if is_rejected(number) {
                broker.note("rejected");
            }
        }
        if !is_exact {
            broker.note("at least once");
        }
    }
}
