//! A model of Kafka: logs, transactions with their fencing, and one consumer group.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use logchute_kafka::{Error, Offsets, Partition, PrivateOffset, Result};

use crate::seeds::Tally;

/// What is at an offset.
#[derive(Clone, Copy, PartialEq)]
pub enum Entry {
    Message(u32),
    /// One of a transaction that is open. Nothing from here on can be read yet.
    Open(u32),
    /// The marker of a transaction, or a message of an aborted one.
    Nothing,
}

#[derive(Default)]
pub struct Log {
    pub start: i64,
    /// Each with the time that it came.
    pub entries: Vec<(Entry, i64)>,
}

impl Log {
    pub fn stable_end(&self) -> i64 {
        let open = self
            .entries
            .iter()
            .position(|it| matches!(it.0, Entry::Open(_)));
        open.unwrap_or(self.entries.len()) as i64
    }

    /// The messages that can be read from `from` on, with their offsets.
    pub fn read(&self, from: i64) -> impl Iterator<Item = (i64, u32)> {
        (from.max(self.start)..self.stable_end()).filter_map(|offset| {
            match self.entries[offset as usize].0 {
                Entry::Message(number) => Some((offset, number)),
                _ => None,
            }
        })
    }
}

#[derive(Default)]
pub struct Transaction {
    pub private: Vec<PrivateOffset>,
    pub shared: Offsets,
    pub records: Vec<(String, u32)>,
}

/// What the broker keeps for a transactional id.
#[derive(Default)]
pub struct Producer {
    pub epoch: u32,
    pub open: Option<Transaction>,
    pub private: BTreeMap<Partition, PrivateOffset>,
}

/// A member's id, and the group's generation.
pub type Membership = (u32, u32);

#[derive(Default)]
pub struct Member {
    pub collector: usize,
    /// It has given up its partitions, and waits for the next generation.
    pub has_rejoined: bool,
    /// What it has not been told yet.
    pub assigned: Option<(Vec<Partition>, Membership)>,
}

/// The broker, and the chance and the time that the whole simulation shares.
pub struct Broker {
    pub random: fastrand::Rng,
    pub now: i64,
    pub fault_rate: f64,
    pub allows_transactions: bool,
    pub logs: BTreeMap<Partition, Log>,
    /// The records that `read_committed` readers see, each with its topic.
    pub published: Vec<(String, u32)>,
    pub producers: BTreeMap<String, Producer>,
    /// Commits that are still on their way, each with its id and epoch.
    pub late_commits: Vec<(String, u32)>,
    pub committed: Offsets,
    pub members: BTreeMap<u32, Member>,
    pub generation: u32,
    pub is_rebalancing: bool,
    /// Where each partition was first read from.
    pub first_starts: Offsets,
    /// The ids whose last claim has messages and is not known to be stored.
    pub unstored: BTreeSet<String>,
    pub tally: Tally,
    last_member: u32,
    is_verbose: bool,
}

impl Broker {
    pub fn new(mut random: fastrand::Rng, is_verbose: bool) -> Self {
        Self {
            now: 0,
            fault_rate: [0.0, 0.01, 0.05, 0.15][random.usize(..4)],
            allows_transactions: random.u8(..12) > 0,
            logs: BTreeMap::new(),
            published: Vec::new(),
            producers: BTreeMap::new(),
            late_commits: Vec::new(),
            committed: Offsets::new(),
            members: BTreeMap::new(),
            generation: 0,
            is_rebalancing: false,
            first_starts: Offsets::new(),
            unstored: BTreeSet::new(),
            tally: Tally::new(),
            last_member: 0,
            random,
            is_verbose,
        }
    }

    pub fn say(&self, text: impl Display) {
        if self.is_verbose {
            println!("{:>7} {text}", self.now);
        }
    }

    pub fn note(&mut self, what: &'static str) {
        self.say(format_args!("-- {what}"));
        *self.tally.entry(what).or_default() += 1;
    }

    pub fn fails(&mut self) -> bool {
        self.random.f64() < self.fault_rate
    }

    /// Aborts what is open, and fences its sender.
    pub fn init(&mut self, id: &str) -> Result<u32> {
        if !self.allows_transactions {
            return Err(Error::NoTransactions("no rights".to_owned()));
        }
        let producer = self.producers.entry(id.to_owned()).or_default();
        (producer.epoch, producer.open) = (producer.epoch + 1, None);
        Ok(producer.epoch)
    }

    pub fn producer(&mut self, id: &str, epoch: u32) -> Result<&mut Producer> {
        let producer = self.producers.get_mut(id).filter(|it| it.epoch == epoch);
        producer.ok_or_else(|| Error::Other("fenced".to_owned()))
    }

    pub fn transaction(&mut self, id: &str, epoch: u32) -> Result<&mut Transaction> {
        let open = self.producer(id, epoch)?.open.as_mut();
        open.ok_or_else(|| Error::Other("no transaction".to_owned()))
    }

    pub fn commit(&mut self, id: &str, epoch: u32) -> Result {
        let Transaction {
            private,
            shared,
            records,
        } = std::mem::take(self.transaction(id, epoch)?);
        self.say(format_args!("{id:.8} commits {private:?} {records:?}"));
        if private
            .iter()
            .any(|it| !it.metadata.ends_with(&format!(" {}", it.offset)))
        {
            self.unstored.insert(id.to_owned());
        }
        let producer = self.producer(id, epoch)?;
        producer.open = None;
        (producer.private).extend(private.into_iter().map(|it| (it.partition.clone(), it)));
        self.committed.extend(shared);
        self.published.extend(records);
        Ok(())
    }

    /// One of the late commits arrives, or a transaction times out.
    pub fn end_some_transaction(&mut self) {
        if !self.late_commits.is_empty() && self.random.u8(..8) > 0 {
            let (id, epoch) =
                (self.late_commits).swap_remove(self.random.usize(..self.late_commits.len()));
            if self.commit(&id, epoch).is_ok() {
                self.note("late commit");
            }
            return;
        }
        let open = Vec::from_iter(self.producers.values_mut().filter(|it| it.open.is_some()));
        if let Some(producer) = self.random.choice(open) {
            (producer.epoch, producer.open) = (producer.epoch + 1, None);
            self.note("transaction timed out");
        }
    }

    pub fn check(&mut self, (member, generation): Membership) -> Result {
        if generation != self.generation || !self.members.contains_key(&member) {
            self.note("stale membership");
            return Err(Error::Other("stale membership".to_owned()));
        }
        Ok(())
    }

    pub fn join(&mut self, collector: usize) -> u32 {
        let member = Member {
            collector,
            has_rejoined: true,
            assigned: None,
        };
        self.last_member += 1;
        self.members.insert(self.last_member, member);
        self.is_rebalancing = true;
        self.last_member
    }

    pub fn expel(&mut self, member: u32) {
        self.say(format_args!("member {member} is expelled"));
        self.is_rebalancing |= self.members.remove(&member).is_some();
    }

    /// Begins the next generation, once every member has rejoined.
    pub fn finish_rebalance(&mut self) {
        if !self.is_rebalancing
            || self.members.is_empty()
            || self.members.values().any(|it| !it.has_rejoined)
        {
            return;
        }
        (self.generation, self.is_rebalancing) = (self.generation + 1, false);
        let mut shares = vec![Vec::new(); self.members.len()];
        for partition in self.logs.keys() {
            shares[self.random.usize(..self.members.len())].push(partition.clone());
        }
        for ((&id, member), share) in self.members.iter_mut().zip(shares) {
            (member.has_rejoined, member.assigned) = (false, Some((share, (id, self.generation))));
        }
    }
}
