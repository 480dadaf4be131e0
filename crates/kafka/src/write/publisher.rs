//! Writes each batch in one transaction, together with an offset of a private group that names it.
//!
//! - The batch's intent is durable before the commit is asked for.
//! - While a key has an intent, nothing else is sent for it or to its topic, and no record leaves.
//! - A batch in doubt is released if the private group names it once its producer is fenced.
//!   Otherwise its transaction was aborted, and it is sent again.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use logchute_buffer::{Buffer, Change, Key, Limit, Records, Span};
use logchute_core::Warning;
use logchute_core::api::OutputCounters;
use parking_lot::Mutex;

use super::intent::Intent;
use super::rejected::{Limits, Rejected};
use super::{Connector, Outcome, Producer, Record, topic_in};
use crate::{Error, Partition, PrivateOffset, Result, Transactions, is_topic_name};

/// A producer has one transaction at a time. With several, a topic that hangs holds up few others.
const PRODUCERS: u64 = 4;

/// The settings of one output.
#[derive(Clone)]
pub struct Rules {
    /// Begins each transactional id.
    pub prefix: String,
    /// Where a batch ends.
    pub limit: Limit,
    /// `max_send_limit_bytes`.
    pub max_value_bytes: usize,
    /// Takes the records of topics that do not exist.
    pub default_topic: Option<String>,
    /// Counts the records that become dead letters.
    pub rejected: Warning,
    /// Logs the first fallback.
    pub at_least_once: Warning,
}

/// The topics that are written without transactions, each with the reason.
#[derive(Default)]
pub struct Fallbacks(Mutex<BTreeMap<String, String>>);

impl Fallbacks {
    /// One of the reasons.
    pub fn reason(&self) -> Option<String> {
        self.0.lock().values().next().cloned()
    }
}

/// A producer between two batches, unless it has not been made yet or has failed.
type Idle<P> = Arc<tokio::sync::Mutex<Option<P>>>;

/// A transactional id, and whether the producer uses it.
type ProducerName = (String, bool);

/// The protocol of one buffer.
pub struct Publisher<C: Connector> {
    connector: C,
    buffer: Arc<Buffer>,
    counters: Arc<OutputCounters>,
    rules: Rules,
    fallbacks: Arc<Fallbacks>,
    producers: Mutex<BTreeMap<ProducerName, Idle<C::Producer>>>,
}

/// The oldest records of a key.
struct Batch<'a> {
    key: &'a Key,
    span: Span,
    records: Records,
}

impl<C: Connector> Publisher<C> {
    /// Delivers from `buffer`, and counts in `counters`.
    pub fn new(
        connector: C,
        (buffer, counters): (Arc<Buffer>, Arc<OutputCounters>),
        rules: Rules,
        fallbacks: Arc<Fallbacks>,
    ) -> Self {
        Self {
            connector,
            buffer,
            counters,
            rules,
            fallbacks,
            producers: Mutex::default(),
        }
    }

    /// The keys that have a batch in doubt.
    pub fn keys_in_doubt(&self) -> Vec<Key> {
        Intent::all(&self.buffer).map(|(key, _)| key).collect()
    }

    /// Whether `key` is one of them.
    pub fn is_in_doubt(&self, key: &Key) -> bool {
        Intent::exists(&self.buffer, key)
    }

    /// The changes to make if the oldest records of `key` leave another way, unless they must not.
    pub fn withdraw(&self, key: &Key) -> Option<Vec<Change>> {
        // An intent whose sync has failed may still come back.
        (!self.is_in_doubt(key)).then(|| vec![Intent::forget(key)])
    }

    /// Delivers at most one batch of `key`, and releases it.
    pub async fn deliver(&self, key: &Key) -> Result {
        if let Some(intent) = Intent::read(&self.buffer, key)? {
            self.settle(key, intent).await?;
        }
        let Some(planned) = self.buffer.plan(key, self.rules.limit)? else {
            return Ok(());
        };
        let (span, records) = (planned.span, read_records(&self.buffer, planned.span)?);
        let batch = Batch { key, span, records };
        let published = match topic_in(key).filter(|it| is_topic_name(it)) {
            Some(topic) => Some(self.publish(&batch, &topic).await),
            None => None,
        };
        match (published, &self.rules.default_topic) {
            (None | Some(Err(Error::UnknownTopic(_))), Some(topic)) => {
                self.publish(&batch, topic).await
            }
            (Some(published), _) => published,
            (None, None) => {
                let reason = "a topic's name has up to 249 letters, digits, `.`, `_` and `-`";
                let mut rejected = Rejected::default();
                (batch.records.iter()).for_each(|it| rejected.add(it, || reason.to_owned()));
                Ok(self.release(&batch, &rejected)?)
            }
        }
    }

    /// Finds out whether the transaction of a batch in doubt was committed.
    async fn settle(&self, key: &Key, intent: Intent) -> Result {
        let read = async |producer: &mut C::Producer| match producer
            .private_offsets(&intent.topic)
            .await
        {
            // The messages went with their topic, so none can be doubled.
            Err(Error::UnknownTopic(_)) => Ok(Vec::new()),
            offsets => offsets,
        };
        let offsets = self
            .with_producer(&intent.transactional_id, true, read)
            .await?;
        if !offsets.iter().any(|it| it.metadata == intent.metadata) {
            return Ok(self.buffer.commit(vec![Intent::forget(key)])?);
        }
        let (span, records) = (intent.span, read_records(&self.buffer, intent.span)?);
        let rejected = Rejected {
            digests: intent.rejected,
            first_reason: None,
        };
        Ok(self.release(&Batch { key, span, records }, &rejected)?)
    }

    async fn publish(&self, batch: &Batch<'_>, topic: &str) -> Result {
        let slot = xxhash_rust::xxh3::xxh3_64(topic.as_bytes()) % PRODUCERS;
        let buffer_id = u128::from_be_bytes(self.buffer.id());
        let id = format!("{}.{buffer_id:032x}.{slot}", self.rules.prefix);
        loop {
            let is_exact = !self.fallbacks.0.lock().contains_key(topic);
            let send = async |producer: &mut C::Producer| match is_exact {
                true => self.send_once(producer, &id, batch, topic).await,
                false => self.send_at_least_once(producer, batch, topic).await,
            };
            match self.with_producer(&id, is_exact, send).await {
                Err(Error::NoTransactions(reason)) if is_exact && !self.is_in_doubt(batch.key) => {
                    self.fall_back(topic, reason);
                }
                Err(Error::Again(_)) => {}
                result => return result,
            }
        }
    }

    fn fall_back(&self, topic: &str, reason: String) {
        let mut fallbacks = self.fallbacks.0.lock();
        if fallbacks.is_empty() {
            let message = format_args!("a crash may double a batch from now on, since {reason}");
            self.rules.at_least_once.raise(1, message);
        }
        fallbacks.insert(topic.to_owned(), reason);
    }

    /// Runs `work` with the producer of `id` to itself. One that fails or is dropped meanwhile is
    /// not used again, so a producer at rest has no transaction whose end is unknown.
    async fn with_producer<T>(
        &self,
        id: &str,
        is_transactional: bool,
        work: impl AsyncFnOnce(&mut C::Producer) -> Result<T>,
    ) -> Result<T> {
        let name = (id.to_owned(), is_transactional);
        let idle = self.producers.lock().entry(name).or_default().clone();
        let mut idle = idle.lock().await;
        let mut producer = match (idle.take(), is_transactional) {
            (Some(producer), _) => producer,
            (None, false) => self.connector.connect(None).await?,
            (None, true) => {
                let mut producer = self.connector.connect(Some(id)).await?;
                producer.init_transactions().await?;
                producer
            }
        };
        let result = work(&mut producer).await;
        if matches!(result, Ok(_) | Err(Error::UnknownTopic(_))) {
            *idle = Some(producer);
        }
        result
    }

    fn limits(&self, producer: &C::Producer, topic: &str, partitions: i32) -> Limits {
        Limits {
            partitions,
            size: producer.size_limit(topic),
            value_bytes: self.rules.max_value_bytes,
        }
    }

    async fn send_once(
        &self,
        producer: &mut C::Producer,
        id: &str,
        batch: &Batch<'_>,
        topic: &str,
    ) -> Result {
        // The private group has one offset for the topic, and another key may still need it.
        if Intent::all(&self.buffer).any(|(_, it)| it.is_some_and(|it| it.topic == topic)) {
            return Err(Error::Topic(format!(
                "another batch for {topic} is in doubt"
            )));
        }
        let Span { stream, end, .. } = batch.span;
        let offset = PrivateOffset {
            partition: Partition::new(topic, 0),
            offset: 0,
            // With a random part, since a copy of this buffer has the same numbers.
            metadata: format!("{stream} {end} {:016x}", fastrand::u64(..)),
        };
        let partitions = producer.partitions(topic).await?;
        let mut rejected = Rejected::default();
        loop {
            let limits = self.limits(producer, topic, partitions);
            let (stored, records) = rejected.sift(batch.records.iter(), limits);
            if records.is_empty() {
                return Ok(self.release(batch, &rejected)?);
            }
            producer.begin_with(std::slice::from_ref(&offset)).await?;
            match producer.produce(topic, &records).await {
                Ok(outcomes) if outcomes.iter().all(|it| *it == Outcome::Delivered) => break,
                // An open transaction would hold up the topic's readers until it times out.
                outcomes => {
                    let aborted = producer.abort_transaction().await;
                    rejected.take(&stored, outcomes?);
                    aborted?;
                }
            }
            if producer.size_limit(topic) < limits.size {
                find_size_limit(producer, &offset, records).await?;
            }
        }
        let intent = Intent {
            span: batch.span,
            transactional_id: id.to_owned(),
            topic: topic.to_owned(),
            metadata: offset.metadata,
            rejected: rejected.digests.clone(),
        };
        intent.save(&self.buffer, batch.key)?;
        producer.commit_transaction().await?;
        Ok(self.release(batch, &rejected)?)
    }

    async fn send_at_least_once(
        &self,
        producer: &mut C::Producer,
        batch: &Batch<'_>,
        topic: &str,
    ) -> Result {
        let partitions = producer.partitions(topic).await?;
        let (mut rejected, mut unsent) =
            (Rejected::default(), Vec::from_iter(batch.records.iter()));
        while !unsent.is_empty() {
            let (stored, records) = rejected.sift(unsent, self.limits(producer, topic, partitions));
            unsent = rejected.take(&stored, producer.produce(topic, &records).await?);
        }
        Ok(self.release(batch, &rejected)?)
    }

    /// Takes a batch out of the queue, in one commit with its dead letters and its intent.
    fn release(
        &self,
        Batch { key, span, records }: &Batch<'_>,
        rejected: &Rejected,
    ) -> io::Result<()> {
        let is_dead = |stored: &[u8]| rejected.contains(stored);
        let written = Vec::from_iter(records.iter().filter(|it| !is_dead(it)).map(<[u8]>::len));
        let dead = records.lengths.len() - written.len();
        if dead == 0 {
            (self.buffer).commit(vec![Change::Release(*span), Intent::forget(key)])?;
        } else {
            let changes = vec![Intent::forget(key)];
            (self.buffer).release_with_dead_letters(key, *span, is_dead, changes)?;
            let reason = rejected.first_reason.as_deref();
            let message = format_args!(
                "an event that Kafka cannot take is set aside as a dead letter: {}; \
                 see `logchute buffer list`, `export` and `requeue`",
                reason.unwrap_or("it was rejected before a restart")
            );
            self.rules.rejected.raise(dead as u64, message);
        }
        let (events, bytes) = (written.len() as u64, written.iter().sum::<usize>() as u64);
        self.counters.written.add(events);
        self.counters.written_bytes.add(bytes);
        self.counters.writes.add(u64::from(events > 0));
        self.counters.set_aside.add(span.end - span.start - events);
        Ok(())
    }
}

/// Has the producer learn which of these records are too large, by bisection in transactions that
/// it aborts. A rejection ends its transaction, so each would otherwise cost a try of the whole batch.
async fn find_size_limit(
    producer: &mut impl Producer,
    offset: &PrivateOffset,
    mut untried: Vec<Record<'_>>,
) -> Result {
    let topic = &*offset.partition.topic;
    untried.sort_by_key(Record::size);
    loop {
        let limit = producer.size_limit(topic);
        untried.retain(|it| it.size() < limit);
        let Some(&middle) = untried.get(untried.len() / 2) else {
            return Ok(());
        };
        producer.begin_with(std::slice::from_ref(offset)).await?;
        let outcomes = producer.produce(topic, &[middle]).await;
        let aborted = producer.abort_transaction().await;
        outcomes.and(aborted)?;
        if middle.size() < producer.size_limit(topic) {
            untried.retain(|it| it.size() > middle.size());
        }
    }
}

/// The intact records of `span`.
fn read_records(buffer: &Arc<Buffer>, span: Span) -> io::Result<Records> {
    let mut records = Records::default();
    for block in buffer.read(span) {
        records.extend(&block?);
    }
    Ok(records)
}
