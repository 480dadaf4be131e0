//! The clients of the modelled broker. Any request or its reply may be lost.

use std::sync::Arc;
use std::task::Poll;

use logchute_kafka::read::{Batch, Consumer, Member, Message, Rebalance};
use logchute_kafka::write::{Connector, Outcome, Producer, Record};
use logchute_kafka::{
    Error, Offsets, Partition, PrivateOffset, Ranges, Result, Topics, Transactions,
};
use parking_lot::Mutex;

use crate::broker::{Broker, Membership, Transaction};

/// A topic that is never there.
pub const MISSING_TOPIC: &str = "missing";

pub type SharedBroker = Arc<Mutex<Broker>>;

/// Lets anything else happen, a kill too.
pub async fn pause() {
    let mut is_first = true;
    let once = |_: &mut std::task::Context<'_>| match std::mem::take(&mut is_first) {
        true => Poll::Pending,
        false => Poll::Ready(()),
    };
    std::future::poll_fn(once).await;
}

pub fn is_rejected(number: u32) -> bool {
    number % 11 == 10
}

pub fn number_in(value: &[u8]) -> u32 {
    u32::from_le_bytes(value.try_into().unwrap())
}

fn push(batch: &mut Batch, partition: &Partition, (offset, number): (i64, u32)) {
    let value = Some(&number.to_le_bytes()[..]);
    batch.push(
        &partition.topic,
        partition.number,
        Message {
            offset,
            value,
            ..Message::default()
        },
    );
}

pub struct Clients {
    broker: SharedBroker,
    collector: usize,
    transactional_id: String,
    epoch: u32,
    is_subscribed: bool,
    member: Option<u32>,
    positions: Offsets,
}

impl Clients {
    pub fn new(broker: &SharedBroker, collector: usize, transactional_id: &str) -> Self {
        Self {
            broker: broker.clone(),
            collector,
            transactional_id: transactional_id.to_owned(),
            epoch: 0,
            is_subscribed: false,
            member: None,
            positions: Offsets::new(),
        }
    }

    async fn call<T>(&self, request: impl FnOnce(&mut Broker) -> Result<T>) -> Result<T> {
        pause().await;
        if self.broker.lock().fails() {
            return Err(Error::Other("lost request".to_owned()));
        }
        let reply = request(&mut self.broker.lock());
        pause().await;
        let mut broker = self.broker.lock();
        if broker.fails() {
            broker.note("lost reply");
            return Err(Error::Other("lost reply".to_owned()));
        }
        reply
    }

    fn transaction<'a>(&self, broker: &'a mut Broker) -> Result<&'a mut Transaction> {
        broker.transaction(&self.transactional_id, self.epoch)
    }

    /// What the member learns of its group, which may be long after it happened.
    fn hear(&mut self, broker: &mut Broker) -> Option<Rebalance<Membership>> {
        let id = *self
            .member
            .get_or_insert_with(|| broker.join(self.collector));
        let (is_rebalancing, hears) = (broker.is_rebalancing, broker.random.u8(..3) == 0);
        let member = broker.members.get_mut(&id);
        match member.filter(|_| hears) {
            Some(member) if member.assigned.is_some() => member
                .assigned
                .take()
                .map(|(partitions, membership)| Rebalance::Assigned(partitions, membership)),
            Some(member) if is_rebalancing && !member.has_rejoined => {
                member.has_rejoined = true;
                Some(Rebalance::Revoked)
            }
            None if hears => self.member.take().map(|_| Rebalance::Revoked),
            _ => None,
        }
    }
}

/// A member that is closed or killed is gone from the group only after a while.
impl Drop for Clients {
    fn drop(&mut self) {
        let mut broker = self.broker.lock();
        if let Some(member) = self.member.and_then(|it| broker.members.get_mut(&it)) {
            member.collector = usize::MAX;
        }
    }
}

impl Transactions for Clients {
    async fn init_transactions(&mut self) -> Result {
        self.epoch = self.call(|it| it.init(&self.transactional_id)).await?;
        Ok(())
    }

    async fn private_offsets(&mut self, topic: &str) -> Result<Vec<PrivateOffset>> {
        let read = |broker: &mut Broker| {
            let all = broker
                .producers
                .get(&self.transactional_id)
                .into_iter()
                .flat_map(|it| it.private.values());
            Ok(all
                .filter(|it| &*it.partition.topic == topic)
                .cloned()
                .collect())
        };
        self.call(read).await
    }

    async fn begin_with(&mut self, offsets: &[PrivateOffset]) -> Result {
        let begin = |broker: &mut Broker| {
            let private = offsets.to_vec();
            let open = &mut broker.producer(&self.transactional_id, self.epoch)?.open;
            let other = open.replace(Transaction {
                private,
                ..Transaction::default()
            });
            assert!(
                other.is_none(),
                "a producer is used again with its transaction open"
            );
            Ok(())
        };
        self.call(begin).await
    }

    async fn commit_transaction(&mut self) -> Result {
        let commit = |broker: &mut Broker| {
            if !(0..4).any(|_| broker.fails()) {
                return broker.commit(&self.transactional_id, self.epoch);
            }
            broker
                .late_commits
                .push((self.transactional_id.clone(), self.epoch));
            Err(Error::Other("timed out".to_owned()))
        };
        self.call(commit).await
    }
}

impl Consumer for Clients {
    type Membership = Membership;

    async fn log_starts(&mut self, partitions: &[Partition]) -> Result<Offsets> {
        self.call(|broker| {
            Ok(partitions
                .iter()
                .map(|it| (it.clone(), broker.logs[it].start))
                .collect())
        })
        .await
    }

    async fn log_ends(&mut self, partitions: &[Partition]) -> Result<Offsets> {
        self.call(|broker| {
            Ok(partitions
                .iter()
                .map(|it| (it.clone(), broker.logs[it].stable_end()))
                .collect())
        })
        .await
    }

    async fn fetch(&mut self, ranges: &Ranges, most: usize) -> Result<Batch> {
        let fetch = |broker: &mut Broker| {
            let mut batch = Batch::default();
            for (partition, range) in ranges {
                let messages = broker.logs[partition]
                    .read(range.start)
                    .take_while(|it| it.0 < range.end);
                messages
                    .take(most)
                    .for_each(|it| push(&mut batch, partition, it));
            }
            if most == 1 && batch.len() < ranges.len() {
                broker.note("end without messages");
            }
            Ok(batch)
        };
        self.call(fetch).await
    }

    fn assign(&mut self, starts: &Offsets) -> Result {
        let mut broker = self.broker.lock();
        broker.say(format_args!(
            "collector {} reads from {starts:?}",
            self.collector
        ));
        for (partition, &start) in starts {
            broker
                .first_starts
                .entry(partition.clone())
                .or_insert(start);
        }
        self.positions = starts.clone();
        Ok(())
    }

    async fn poll(&mut self, batch: &mut Batch) -> Result<Option<Rebalance<Membership>>> {
        pause().await;
        let broker = self.broker.clone();
        let broker = &mut *broker.lock();
        if broker.fails() && broker.random.u8(..8) == 0 {
            return Err(Error::Other("fatal error".to_owned()));
        }
        for (partition, position) in &mut self.positions {
            for (offset, number) in broker.logs[partition]
                .read(*position)
                .take(broker.random.usize(..4))
            {
                push(batch, partition, (offset, number));
                *position = offset + 1;
            }
        }
        let rebalance = self.is_subscribed.then(|| self.hear(broker)).flatten();
        if rebalance.is_some() {
            self.positions.clear();
            if !batch.is_empty() {
                broker.note("rebalance with a batch in hand");
            }
        }
        Ok(rebalance)
    }
}

impl Member for Clients {
    fn subscribe(&mut self, _: &Topics) -> Result {
        self.is_subscribed = true;
        Ok(())
    }

    async fn committed(&mut self, partitions: &[Partition]) -> Result<Offsets> {
        let read = |broker: &mut Broker| {
            let open = broker.producers.values().filter_map(|it| it.open.as_ref());
            if open
                .flat_map(|it| it.shared.keys())
                .any(|it| partitions.contains(it))
            {
                broker.note("wait for an open transaction");
                return Ok(None);
            }
            let known = broker
                .committed
                .iter()
                .filter(|(it, _)| partitions.contains(it));
            Ok(Some(
                known.map(|(it, &offset)| (it.clone(), offset)).collect(),
            ))
        };
        loop {
            if let Some(offsets) = self.call(read).await? {
                return Ok(offsets);
            }
        }
    }

    async fn send_offsets(&mut self, offsets: &Offsets, membership: &Membership) -> Result {
        let send = |broker: &mut Broker| {
            broker.check(*membership)?;
            self.transaction(broker)?.shared = offsets.clone();
            Ok(())
        };
        self.call(send).await
    }

    async fn commit(&mut self, offsets: &Offsets) -> Result {
        let commit = |broker: &mut Broker| {
            broker.check((self.member.unwrap_or(0), broker.generation))?;
            broker.committed.extend(offsets.clone());
            Ok(())
        };
        self.call(commit).await
    }
}

impl Producer for Clients {
    async fn partitions(&mut self, topic: &str) -> Result<i32> {
        let count = |_: &mut Broker| match topic {
            MISSING_TOPIC => Err(Error::UnknownTopic("no such topic".to_owned())),
            _ => Ok(1),
        };
        self.call(count).await
    }

    fn size_limit(&self, _: &str) -> usize {
        usize::MAX
    }

    async fn produce(&mut self, topic: &str, records: &[Record<'_>]) -> Result<Vec<Outcome>> {
        let produce = |broker: &mut Broker| {
            let numbers = Vec::from_iter(records.iter().map(|it| number_in(it.value)));
            let taken = numbers.iter().take_while(|&&it| !is_rejected(it)).count();
            let log = match self.transactional_id.is_empty() {
                true => &mut broker.published,
                false => &mut self.transaction(broker)?.records,
            };
            log.extend(numbers[..taken].iter().map(|&it| (topic.to_owned(), it)));
            let outcome = |index: usize| match index.cmp(&taken) {
                std::cmp::Ordering::Less => Outcome::Delivered,
                std::cmp::Ordering::Equal => Outcome::Rejected("too large".to_owned()),
                std::cmp::Ordering::Greater => Outcome::Unsent,
            };
            Ok((0..numbers.len()).map(outcome).collect())
        };
        self.call(produce).await
    }

    async fn abort_transaction(&mut self) -> Result {
        let abort = |broker: &mut Broker| {
            broker.producer(&self.transactional_id, self.epoch)?.open = None;
            Ok(())
        };
        self.call(abort).await
    }
}

pub struct ModelConnector(pub SharedBroker);

impl Connector for ModelConnector {
    type Producer = Clients;

    async fn connect(&self, transactional_id: Option<&str>) -> Result<Clients> {
        Ok(Clients::new(
            &self.0,
            0,
            transactional_id.unwrap_or_default(),
        ))
    }
}
