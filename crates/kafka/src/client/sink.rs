//! A producer of an output.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer as _, PurgeConfig};

use super::asker::Asker;
use super::explain::Subject;
use super::lists::partition_count;
use super::transactor::{Clients, Transactor, not_unknown};
use super::{Connection, Shared, SourceClients, blocking};
use crate::write::{Connector, Outcome, Producer, Record, too_large};
use crate::{Error, PrivateOffset, Result, Transactions};

const DEFAULTS: [(&str, &str); 2] = [
    // The topic decides what is too large. A broker drops the connection for a request of 100 MB.
    ("message.max.bytes", "67108864"),
    ("message.timeout.ms", "30000"),
];
/// Just under what a topic takes by default.
const PACKET_BYTES: usize = 1_000_000;
/// How long what the brokers have refused is believed, since their settings may change.
const MEMORY: Duration = Duration::from_secs(60);
/// A topic that the broker makes on demand is there after a moment.
const CREATION_PAUSES: [u64; 3] = [100, 300, 600];
/// Each message should end by `message.timeout.ms`. After this long its transaction has expired too.
const SEND_TIMEOUT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(2);

/// Makes the producers of one output.
#[derive(Clone)]
pub struct SinkConnector {
    connection: Connection,
    /// librdkafka's `batch.size`. A topic's limit is on all messages that are sent in one packet, so
    /// this is lowered until they fit.
    packet_bytes: Arc<AtomicUsize>,
    /// For each topic, the smallest message that it has rejected, and when.
    rejected_sizes: Arc<Mutex<HashMap<String, (usize, Instant)>>>,
    /// When a topic was last waited for in vain. Each wait keeps other topics from the producer.
    not_created_at: Arc<Mutex<Option<Instant>>>,
}

/// A producer, with or without a transactional id.
pub struct SinkProducer {
    clients: Transactor,
    connector: SinkConnector,
    /// Its own `batch.size`.
    packet_bytes: usize,
}

impl SinkConnector {
    /// It connects to nothing yet.
    pub fn new(connection: Connection) -> Self {
        let own = connection.get("batch.size").and_then(|it| it.parse().ok());
        Self {
            packet_bytes: Arc::new(own.unwrap_or(PACKET_BYTES).into()),
            rejected_sizes: Arc::default(),
            not_created_at: Arc::default(),
            connection,
        }
    }
}

impl Connector for SinkConnector {
    type Producer = SinkProducer;

    async fn connect(&self, transactional_id: Option<&str>) -> Result<SinkProducer> {
        let (connection, id) = (self.connection.clone(), transactional_id.map(str::to_owned));
        let packet_bytes = self.packet_bytes.load(Ordering::Relaxed);
        let create = move || {
            let mut config = connection.config(&DEFAULTS)?;
            config.set("batch.size", packet_bytes.to_string());
            config.set("delivery.report.only.error", "true");
            match id {
                Some(id) => Clients::transactional(&connection, config, &id),
                None => Ok(Clients {
                    producer: connection.create(&config)?,
                    private: Asker::new(&connection, SourceClients::NO_GROUP)?,
                }),
            }
        };
        Ok(SinkProducer {
            clients: Transactor(blocking(|| create().map(Shared::new)).await?),
            connector: self.clone(),
            packet_bytes,
        })
    }
}

fn writing(topic: &str) -> Subject<'_> {
    Subject {
        right: "Write",
        topics: topic,
        group: "",
    }
}

fn message<'a>(
    topic: &'a str,
    index: usize,
    record: &Record<'a>,
) -> BaseRecord<'a, [u8], [u8], usize> {
    let add =
        |headers: OwnedHeaders,
         (name, value): (logchute_event::Value<'_>, logchute_event::Value<'_>)| {
            let (key, value) = (name.as_str().unwrap_or_default(), value.as_bytes());
            headers.insert(Header { key, value })
        };
    BaseRecord {
        topic,
        partition: record.partition.map(|it| it as i32),
        payload: Some(record.value),
        key: record.key,
        timestamp: record.timestamp,
        headers: record
            .headers
            .map(|it| it.entries().fold(OwnedHeaders::new(), add)),
        delivery_opaque: index,
    }
}

impl SinkProducer {
    /// Returns the index, the partition and the error of each record that was not delivered.
    async fn send(&self, topic: &str, records: &[Record<'_>]) -> Result<Vec<(usize, i32, Code)>> {
        let (producer, mut failures) = (&self.clients.0.producer, Vec::new());
        let started = Instant::now();
        for (index, record) in records.iter().enumerate() {
            while let Err((error, _)) = producer.send(message(topic, index, record)) {
                match error.rdkafka_error_code().unwrap_or(Code::Unknown) {
                    Code::QueueFull => self.poll(topic, started).await?,
                    code => {
                        failures.push((index, -1, code));
                        break;
                    }
                }
            }
        }
        // The crate's own wait takes at least 100 ms.
        while producer.flush(Duration::ZERO).is_err() || producer.in_flight_count() > 0 {
            // After a failure librdkafka may queue a retry that it never sends or gives up.
            if !producer.context().failures.lock().is_empty() {
                producer.purge(PurgeConfig::default().queue());
            }
            self.poll(topic, started).await?;
        }
        failures.append(&mut producer.context().failures.lock());
        Ok(failures)
    }

    async fn poll(&self, topic: &str, started: Instant) -> Result {
        if started.elapsed() > SEND_TIMEOUT {
            let timed_out = Err(KafkaError::Global(Code::OperationTimedOut));
            return self.clients.0.explained(timed_out, writing(topic));
        }
        self.clients.0.producer.poll(POLL);
        tokio::task::yield_now().await;
        Ok(())
    }

    /// Says which of the records that were too large are so by themselves. If none is known to be,
    /// the next producer sends smaller packets.
    fn judge_sizes(
        &self,
        topic: &str,
        records: &[Record<'_>],
        failures: &[(usize, i32)],
    ) -> Result<Vec<usize>> {
        let mut by_partition = HashMap::<i32, (usize, usize)>::new();
        for &(index, partition) in failures {
            let (count, bytes) = by_partition.entry(partition).or_default();
            (*count, *bytes) = (*count + 1, *bytes + records[index].size());
        }
        let (own, next) = (self.packet_bytes, &self.connector.packet_bytes);
        let was_alone = |&&(index, partition): &&(usize, i32)| {
            partition < 0 || by_partition[&partition].0 == 1 || records[index].size().max(1) >= own
        };
        let alone = Vec::from_iter(failures.iter().filter(was_alone).map(|it| it.0));
        let Some(smallest) = alone.iter().map(|&it| records[it].size()).min() else {
            let least = by_partition.values().map(|it| it.1).fold(own, usize::min);
            next.fetch_min((least / 2).max(1), Ordering::Relaxed);
            return Err(Error::Again(format!("{topic} takes only smaller packets")));
        };
        let mut rejected_sizes = self.connector.rejected_sizes.lock();
        rejected_sizes.insert(topic.to_owned(), (smallest, Instant::now()));
        Ok(alone)
    }
}

impl Producer for SinkProducer {
    async fn partitions(&mut self, topic: &str) -> Result<i32> {
        let (topic, connection) = (topic.to_owned(), self.connector.connection.clone());
        let not_created_at = self.connector.not_created_at.clone();
        let ask = move |it: &Clients| {
            connection.log_in()?;
            it.private.poll(Duration::ZERO);
            let fetch = |timeout| it.producer.client().fetch_metadata(Some(&topic), timeout);
            let ask = || partition_count(it.unless_refused(fetch));
            let is_missing = |error: &KafkaError| {
                let code = error.rdkafka_error_code();
                matches!(
                    code,
                    Some(Code::UnknownTopicOrPartition | Code::LeaderNotAvailable)
                )
            };
            let mut answer = ask();
            if not_created_at
                .lock()
                .is_none_or(|at| at.elapsed() >= MEMORY)
            {
                for millis in CREATION_PAUSES {
                    if answer.as_ref().is_err_and(is_missing) {
                        std::thread::sleep(Duration::from_millis(millis));
                        answer = ask();
                    }
                }
                if answer.as_ref().is_err_and(is_missing) {
                    *not_created_at.lock() = Some(Instant::now());
                }
            }
            it.explained(answer, writing(&topic))
        };
        self.clients.0.call(ask).await
    }

    fn size_limit(&self, topic: &str) -> usize {
        let known = self.connector.rejected_sizes.lock().get(topic).copied();
        let known = known.filter(|(_, at)| at.elapsed() < MEMORY);
        known.map_or(usize::MAX, |(size, _)| size)
    }

    async fn produce(&mut self, topic: &str, records: &[Record<'_>]) -> Result<Vec<Outcome>> {
        let mut outcomes = vec![Outcome::Delivered; records.len()];
        let (mut oversized, mut other) = (Vec::new(), None);
        for (index, partition, code) in self.send(topic, records).await? {
            outcomes[index] = Outcome::Unsent;
            match code {
                Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => {
                    oversized.push((index, partition))
                }
                Code::InvalidRecord | Code::InvalidTimestamp => {
                    let reason = "a compacted topic needs a key, and a topic may limit timestamps";
                    outcomes[index] =
                        Outcome::Rejected(format!("the broker answers {code}; {reason}"));
                }
                // These only follow from another message's failure.
                Code::PurgeQueue | Code::PurgeInflight | Code::State => {
                    _ = other.get_or_insert(code)
                }
                _ => other = Some(code),
            }
        }
        if !oversized.is_empty() {
            for index in self.judge_sizes(topic, records, &oversized)? {
                outcomes[index] = Outcome::Rejected(too_large(&records[index]));
            }
        }
        match other.filter(|_| !outcomes.iter().any(|it| matches!(it, Outcome::Rejected(_)))) {
            None => Ok(outcomes),
            Some(code) => {
                // A refusal of the whole transaction only purges its messages.
                let cause = self.clients.0.transaction_error();
                let failed = Err(cause.unwrap_or(KafkaError::MessageProduction(code)));
                let explained = self.clients.0.explained(failed, writing(topic));
                explained.map_err(|it| Error::Topic(it.to_string()))
            }
        }
    }

    async fn abort_transaction(&mut self) -> Result {
        let abort = |it: &Clients| {
            let aborted = it.producer.abort_transaction(it.private.timeout);
            it.explained(aborted, writing(""))
        };
        self.clients.0.call(abort).await.map_err(not_unknown)?;
        // librdkafka would go on counting after a refused packet, and the broker would refuse the gap.
        let id = self.clients.0.private.group.clone();
        *self = self.connector.connect(Some(&id)).await?;
        self.init_transactions().await
    }
}

impl Transactions for SinkProducer {
    async fn init_transactions(&mut self) -> Result {
        self.clients.init_transactions().await
    }

    async fn private_offsets(&mut self, topic: &str) -> Result<Vec<PrivateOffset>> {
        self.clients.private_offsets(topic).await
    }

    async fn begin_with(&mut self, offsets: &[PrivateOffset]) -> Result {
        // Only the private group's offset needs the right Read on a topic that is written to.
        self.clients
            .begin_with(offsets)
            .await
            .map_err(|error| match error {
                Error::Denied(reason) => Error::NoTransactions(reason),
                other => other,
            })
    }

    async fn commit_transaction(&mut self) -> Result {
        self.clients.commit_transaction().await
    }
}
