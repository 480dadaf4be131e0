//! A consumer that joins no group. It asks for metadata, offsets and ranges of messages, and blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::metadata::Metadata;
use rdkafka::{Message as _, Offset};

use super::Connection;
use super::consumer::{committed, consumer_config, is_group_refusal, is_passing, push};
use super::explain::Subject;
use super::lists::{list, offsets_in, partition_count, topics_of, without_metadata};
use super::observer::Observer;
use crate::read::{Batch, Survey};
use crate::{Error, Offsets, Partition, PrivateOffset, Ranges, Result, Topics};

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
