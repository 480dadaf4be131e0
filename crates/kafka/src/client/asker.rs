//! A consumer that joins no group. It asks for metadata, offsets and ranges of messages, and blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::metadata::Metadata;
use rdkafka::{ClientConfig, Message as _, Offset, TopicPartitionList};

use super::observer::{Observer, Subject};
use super::{Connection, ffi};
use crate::read::{Batch, Message, Survey};
use crate::{Error, Offsets, Partition, PrivateOffset, Ranges, Result, Topics};

/// librdkafka would otherwise fetch 64 MiB ahead, and pause for a second once it has.
const FETCHING: [(&str, &str); 4] = [
    // It unpacks a whole answer at once, and logs are often packed ten to one.
    ("fetch.max.bytes", "1048576"),
    ("queued.max.messages.kbytes", "4096"),
    ("queued.min.messages", "20000"),
    ("fetch.queue.backoff.ms", "5"),
];

/// The protocols depend on these. A partition whose offset is gone goes on with what is left.
const FIXED: [(&str, &str); 4] = [
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("auto.offset.reset", "earliest"),
    ("isolation.level", "read_committed"),
];

/// Someone waits for the answers of a survey or a check, so they get less time than a reader's calls.
const SURVEY_TIMEOUT: Duration = Duration::from_secs(6);

/// A consumer that has a group's name, and is no member of it.
pub struct Asker {
    pub(super) consumer: BaseConsumer<Observer>,
    pub(super) group: String,
    pub(super) timeout: Duration,
    /// With no right on the group, its calls only time out. One poll tells why, once.
    is_group_refused: AtomicBool,
}

/// The properties of any consumer in `group`.
pub(super) fn consumer_config(connection: &Connection, group: &str) -> Result<ClientConfig> {
    let mut config = connection.config(&FETCHING)?;
    // This is about sending, but would have to be below `fetch.max.bytes`.
    config.remove("message.max.bytes");
    for (name, value) in FIXED.into_iter().chain([("group.id", group)]) {
        config.set(name, value);
    }
    Ok(config)
}

pub(super) fn list<'a>(
    offsets: impl IntoIterator<Item = (&'a Partition, Offset)>,
) -> TopicPartitionList {
    let entry = |(it, offset): (&Partition, _)| (it.topic.to_string(), it.number, offset);
    offsets.into_iter().map(entry).collect()
}

pub(super) fn list_of(offsets: &Offsets) -> TopicPartitionList {
    list(
        offsets
            .iter()
            .map(|(it, &offset)| (it, Offset::Offset(offset))),
    )
}

/// The names of their topics, for a message.
pub(super) fn topics_of<'a>(partitions: impl IntoIterator<Item = &'a Partition>) -> String {
    let names = BTreeSet::from_iter(partitions.into_iter().map(|it| &*it.topic));
    Vec::from_iter(names).join(" or ")
}

/// The entries of an answer that have an offset.
fn offsets_in(answer: KafkaResult<TopicPartitionList>) -> KafkaResult<Vec<PrivateOffset>> {
    let (answer, mut offsets) = (answer?, Vec::new());
    for entry in answer.elements() {
        entry.error()?;
        if let Offset::Offset(offset) = entry.offset() {
            offsets.push(PrivateOffset {
                partition: Partition::new(entry.topic(), entry.partition()),
                offset,
                metadata: entry.metadata().to_owned(),
            });
        }
    }
    Ok(offsets)
}

/// The offsets that the group of `consumer` has.
pub(super) fn committed(
    consumer: &BaseConsumer<Observer>,
    partitions: &[Partition],
    timeout: Duration,
) -> KafkaResult<Vec<PrivateOffset>> {
    if partitions.is_empty() {
        return Ok(Vec::new());
    }
    let asked = list(partitions.iter().map(|it| (it, Offset::Invalid)));
    offsets_in(consumer.committed_offsets(asked, timeout))
}

pub(super) fn without_metadata(offsets: Vec<PrivateOffset>) -> Offsets {
    offsets
        .into_iter()
        .map(|it| (it.partition, it.offset))
        .collect()
}

/// How many partitions the one topic of an answer has.
pub(super) fn partition_count(answer: KafkaResult<Metadata>) -> KafkaResult<i32> {
    let answer = answer?;
    let topic = answer.topics().first();
    let topic = topic.ok_or(KafkaError::MetadataFetch(Code::UnknownTopic))?;
    match topic.error() {
        Some(error) => Err(KafkaError::MetadataFetch(error.into())),
        None => Ok(topic.partitions().len() as i32),
    }
}

/// Adds a copy of `message` to `batch`.
pub(super) fn push(batch: &mut Batch, message: &BorrowedMessage<'_>, has_headers: bool) {
    let headers = has_headers.then(|| ffi::headers(message)).flatten();
    let copy = Message {
        offset: message.offset(),
        timestamp: message.timestamp().to_millis(),
        key: message.key(),
        value: message.payload(),
        headers: headers.as_deref(),
    };
    batch.push(message.topic(), message.partition(), copy);
}

pub(super) fn is_group_refusal(error: &KafkaError) -> bool {
    error.rdkafka_error_code() == Some(Code::GroupAuthorizationFailed)
}

/// Whether librdkafka gets over an error of a poll by itself.
pub(super) fn is_passing(error: &KafkaError) -> bool {
    use Code::*;
    matches!(
        error,
        KafkaError::MessageConsumption(
            BrokerTransportFailure
                | AllBrokersDown
                | Resolve
                | Authentication
                | SSL
                | OperationTimedOut
        )
    )
}

impl Asker {
    /// One for surveys and checks. It does not wait for open transactions, and so sees the messages in them.
    pub fn for_surveys(connection: &Connection, group: &str) -> Result<Self> {
        let asker = Self::with(connection, group, "read_uncommitted")?;
        let timeout = asker.timeout.min(SURVEY_TIMEOUT);
        Ok(Self { timeout, ..asker })
    }

    pub(super) fn new(connection: &Connection, group: &str) -> Result<Self> {
        Self::with(connection, group, "read_committed")
    }

    fn with(connection: &Connection, group: &str, isolation: &str) -> Result<Self> {
        let mut config = consumer_config(connection, group)?;
        (config.remove("group.instance.id"))
            .set("isolation.level", isolation)
            .set("enable.partition.eof", "true")
            .set("fetch.min.bytes", "1")
            .set("fetch.wait.max.ms", "10");
        Ok(Self {
            consumer: connection.create(&config)?,
            group: group.to_owned(),
            timeout: connection.timeout(),
            is_group_refused: AtomicBool::new(false),
        })
    }

    /// Takes the errors and log lines that librdkafka has queued.
    pub(super) fn serve(&self) {
        while self.poll(Duration::from_millis(1)).is_some() {}
    }

    pub(super) fn poll(&self, timeout: Duration) -> Option<KafkaResult<BorrowedMessage<'_>>> {
        let polled = self.consumer.poll(timeout)?;
        if polled.as_ref().is_err_and(is_group_refusal) {
            self.is_group_refused.store(true, Ordering::Relaxed);
        }
        Some(polled)
    }

    /// Whether the last call has failed for its login.
    pub fn is_login_refused(&self) -> bool {
        self.consumer.context().is_login_refused()
    }

    /// The result of a call that needs `right` on `topics`.
    pub(super) fn explained<T>(
        &self,
        result: KafkaResult<T>,
        right: &str,
        topics: &str,
    ) -> Result<T> {
        let (observer, group) = (self.consumer.context(), &self.group);
        if result.is_ok() {
            observer.forget_error();
        }
        self.serve();
        result.map_err(|error| {
            observer.explain(
                &error,
                Subject {
                    right,
                    topics,
                    group,
                },
            )
        })
    }

    /// The addresses that the brokers advertise, and the topics that this login may see.
    pub fn cluster(&self) -> Result<(Vec<String>, Topics)> {
        let answer = self.explained(self.metadata(None), "Describe", "")?;
        let brokers = answer.brokers().iter();
        let topics = answer.topics().iter().filter(|it| it.error().is_none());
        Ok((
            Vec::from_iter(brokers.map(|it| format!("{}:{}", it.host(), it.port()))),
            Topics::from_iter(topics.map(|it| (it.name().into(), it.partitions().len() as i32))),
        ))
    }

    /// How many partitions a topic has. This does not create it.
    pub fn partitions(&self, topic: &str) -> Result<i32> {
        self.explained(partition_count(self.metadata(Some(topic))), "Read", topic)
    }

    fn metadata(&self, topic: Option<&str>) -> KafkaResult<Metadata> {
        let fetch = |timeout| self.consumer.fetch_metadata(topic, timeout);
        (self.consumer.context()).unless_refused(self.timeout, || self.serve(), fetch)
    }

    /// Where the partitions end, and where its group is in them if `has_group`.
    pub fn survey(&self, partitions: &[Partition], has_group: bool, millis: i64) -> Result<Survey> {
        let ends = self.log_offsets(partitions, Offset::End)?;
        let mut starts = self.log_offsets(partitions, Offset::Beginning)?;
        if has_group {
            let committed = self.committed(partitions).map(without_metadata);
            for (partition, offset) in self.explained(committed, "Read", &topics_of(partitions))? {
                starts
                    .entry(partition)
                    .and_modify(|start| *start = offset.max(*start));
            }
        }
        Ok(Survey {
            millis,
            ends,
            starts,
        })
    }

    /// The offsets that its group has.
    pub(super) fn committed(&self, partitions: &[Partition]) -> KafkaResult<Vec<PrivateOffset>> {
        let ask = |timeout| {
            committed(&self.consumer, partitions, timeout).map_err(|error| {
                self.serve();
                match self.is_group_refused.load(Ordering::Relaxed) {
                    true => KafkaError::Global(Code::GroupAuthorizationFailed),
                    false => error,
                }
            })
        };
        (self.consumer.context()).unless_refused(self.timeout, || self.serve(), ask)
    }

    /// The beginning or the end of each partition.
    pub(super) fn log_offsets(&self, partitions: &[Partition], which: Offset) -> Result<Offsets> {
        if partitions.is_empty() {
            return Ok(Offsets::new());
        }
        let asked = list(partitions.iter().map(|it| (it, which)));
        let answer = offsets_in(self.consumer.offsets_for_times(asked, self.timeout));
        let offsets = without_metadata(self.explained(answer, "Read", &topics_of(partitions))?);
        match partitions.iter().find(|it| !offsets.contains_key(it)) {
            Some(partition) => Err(Error::Topic(format!("{partition} has no leader"))),
            None => Ok(offsets),
        }
    }

    /// The first `most` messages of each range.
    pub(super) fn fetch(&self, ranges: &Ranges, most: usize, has_headers: bool) -> Result<Batch> {
        let mut batch = Batch::default();
        // The crate tells the end of a partition by its number alone, so each topic has a turn.
        for topic in BTreeSet::from_iter(ranges.keys().map(|it| &it.topic)) {
            let own = ranges.iter().filter(|(it, _)| it.topic == *topic);
            let mut open =
                BTreeMap::from_iter(own.map(|(it, range)| (it.clone(), (range.clone(), most))));
            self.read_to_end(&mut open, &mut batch, has_headers)?;
            // A new leader may tell an end that is too early, but only until it answers this.
            self.log_offsets(&Vec::from_iter(open.keys().cloned()), Offset::End)?;
            self.read_to_end(&mut open, &mut batch, has_headers)?;
        }
        Ok(batch)
    }

    /// Reads ranges of one topic, each with how many messages it may still give. It leaves the rest
    /// of those whose partition has ended before their last offset.
    fn read_to_end(
        &self,
        open: &mut BTreeMap<Partition, (Range<i64>, usize)>,
        batch: &mut Batch,
        has_headers: bool,
    ) -> Result {
        let Some(topic) = open.keys().next().map(|it| it.topic.clone()) else {
            return Ok(());
        };
        let starts = list(
            open.iter()
                .map(|(it, (range, _))| (it, Offset::Offset(range.start))),
        );
        let mut reading = BTreeSet::from_iter(open.keys().map(|it| it.number));
        let mut deadline = Instant::now() + self.timeout;
        let mut result = self.consumer.assign(&starts);
        while result.is_ok() && !reading.is_empty() {
            match self.poll(deadline.saturating_duration_since(Instant::now())) {
                Some(Ok(message))
                    if message.topic() == &*topic && reading.contains(&message.partition()) =>
                {
                    deadline = Instant::now() + self.timeout;
                    let (partition, offset) = (
                        Partition::new(topic.clone(), message.partition()),
                        message.offset(),
                    );
                    let Some((range, room)) = open.get_mut(&partition) else {
                        continue;
                    };
                    if range.contains(&offset) {
                        push(batch, &message, has_headers);
                        *room -= 1;
                    }
                    range.start = range.start.max(offset + 1);
                    if range.is_empty() || *room == 0 {
                        reading.remove(&partition.number);
                        open.remove(&partition);
                    }
                }
                Some(Err(KafkaError::PartitionEOF(number))) => _ = reading.remove(&number),
                // Its group is only a name here.
                Some(Err(KafkaError::MessageConsumption(Code::GroupAuthorizationFailed))) => {}
                Some(Err(error)) if !is_passing(&error) => result = Err(error),
                _ if Instant::now() >= deadline => {
                    result = Err(KafkaError::Global(Code::OperationTimedOut))
                }
                _ => {}
            }
        }
        let unassigned = self.consumer.unassign();
        self.explained(result.and(unassigned), "Read", &topic)
    }
}
