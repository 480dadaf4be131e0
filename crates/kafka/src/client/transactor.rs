//! A producer, and its transactions.

use std::time::Duration;

use rdkafka::consumer::{Consumer, ConsumerGroupMetadata};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::asker::Asker;
use super::explain::{Subject, words_of};
use super::lists::topics_of;
use super::observer::Observer;
use super::{Connection, Shared};
use crate::{Error, Partition, PrivateOffset, Result, Transactions};

/// A producer, and a consumer in the private group. Only a consumer can name a group to it.
pub struct Clients {
    pub producer: BaseProducer<Observer>,
    pub private: Asker,
}

/// [`Clients`] whose transactional id is the name of their private group.
pub struct Transactor(pub(super) Shared<Clients>);

impl Clients {
    /// `config` is the producer's. It may block.
    pub fn transactional(
        connection: &Connection,
        mut config: ClientConfig,
        id: &str,
    ) -> Result<Self> {
        // librdkafka refuses any of these that does not fit a transaction, and else derives them.
        for name in [
            "socket.timeout.ms",
            "enable.idempotence",
            "request.required.acks",
            "message.send.max.retries",
            "max.in.flight",
            "max.in.flight.requests.per.connection",
            "queuing.strategy",
        ] {
            config.remove(name);
        }
        let millis = |name| config.get(name).and_then(|it| it.parse::<u64>().ok());
        let longest = millis("transaction.timeout.ms").unwrap_or(60_000);
        if millis("message.timeout.ms").is_some_and(|it| !(1..=longest).contains(&it)) {
            config.remove("message.timeout.ms");
        }
        Ok(Self {
            producer: connection.create(config.set("transactional.id", id))?,
            private: Asker::new(connection, id)?,
        })
    }

    /// Takes the errors and log lines that librdkafka has queued for the producer.
    pub fn serve(&self) {
        self.producer.poll(Duration::ZERO);
    }

    /// Like [`serve`](Self::serve), for all that a failed call has left.
    fn take_errors(&self) {
        self.producer.poll(Duration::from_millis(10));
    }

    /// Makes a call of the producer that may be repeated, and ends it early if the login is refused.
    pub fn unless_refused<T>(&self, call: impl Fn(Duration) -> KafkaResult<T>) -> KafkaResult<T> {
        (self.producer.context()).unless_refused(self.private.timeout, || self.take_errors(), call)
    }

    /// Why the open transaction can only be aborted, if that is so. A call that does not fit its
    /// state changes nothing, and tells.
    pub fn transaction_error(&self) -> Option<KafkaError> {
        let error = self.producer.begin_transaction().err();
        error.filter(|it| {
            !matches!(
                it.rdkafka_error_code(),
                Some(Code::State | Code::NotConfigured)
            )
        })
    }

    /// The result of a call of the producer.
    pub fn explained<T>(&self, result: KafkaResult<T>, subject: Subject<'_>) -> Result<T> {
        let observer = self.producer.context();
        if result.is_ok() {
            observer.forget_error();
        }
        result.map_err(|error| {
            self.take_errors();
            observer.explain(&error, subject)
        })
    }

    /// The result of a call that only transactions need, about the private group in `topics`.
    fn for_private<T>(&self, result: KafkaResult<T>, topics: &str) -> Result<T> {
        let (right, group) = ("Read", &self.private.group);
        let subject = Subject {
            right,
            topics,
            group,
        };
        let error = result.as_ref().err();
        match error.map(|it| (it, it.rdkafka_error_code())) {
            Some((error, Some(Code::UnsupportedFeature | Code::ClusterAuthorizationFailed))) => {
                Err(Error::NoTransactions(words_of(error)))
            }
            Some((error, Some(Code::GroupAuthorizationFailed))) => {
                let reason = self.producer.context().explain(error, subject);
                Err(Error::NoTransactions(reason.to_string()))
            }
            _ => self.explained(result, subject),
        }
    }

    pub fn init(&self) -> Result {
        let answer = self.unless_refused(|timeout| self.producer.init_transactions(timeout));
        self.for_private(answer, "")
    }

    pub fn send_offsets(
        &self,
        offsets: &TopicPartitionList,
        group: &ConsumerGroupMetadata,
    ) -> KafkaResult<()> {
        (self.producer).send_offsets_to_transaction(offsets, group, self.private.timeout)
    }

    fn begin_with(&self, offsets: &[PrivateOffset]) -> KafkaResult<()> {
        let mut list = TopicPartitionList::new();
        for PrivateOffset {
            partition,
            offset,
            metadata,
        } in offsets
        {
            let mut entry = list.add_partition(&partition.topic, partition.number);
            entry.set_offset(Offset::Offset(*offset))?;
            entry.set_metadata(metadata);
        }
        let group = self.private.consumer.group_metadata();
        self.producer.begin_transaction()?;
        self.send_offsets(&list, &group.ok_or(KafkaError::Global(Code::UnknownGroup))?)
    }
}

impl Transactions for Transactor {
    async fn init_transactions(&mut self) -> Result {
        self.0.call(Clients::init).await
    }

    async fn private_offsets(&mut self, topic: &str) -> Result<Vec<PrivateOffset>> {
        let topic = topic.to_owned();
        let read = move |clients: &Clients| {
            let numbers = 0..clients.private.partitions(&topic)?;
            let partitions = Vec::from_iter(numbers.map(|it| Partition::new(&*topic, it)));
            clients.for_private(clients.private.committed(&partitions), &topic)
        };
        self.0.call(read).await
    }

    async fn begin_with(&mut self, offsets: &[PrivateOffset]) -> Result {
        let offsets = offsets.to_vec();
        let topics = topics_of(offsets.iter().map(|it| &it.partition));
        let begin = move |it: &Clients| it.for_private(it.begin_with(&offsets), &topics);
        self.0.call(begin).await.map_err(not_unknown)
    }

    async fn commit_transaction(&mut self) -> Result {
        let commit =
            |it: &Clients| it.for_private(it.producer.commit_transaction(it.private.timeout), "");
        self.0
            .call(commit)
            .await
            .map_err(|it| Error::Other(it.to_string()))
    }
}

/// A topic that vanishes within a transaction leaves the producer unfit for another.
pub fn not_unknown(error: Error) -> Error {
    match error {
        Error::UnknownTopic(reason) => Error::Topic(reason),
        other => other,
    }
}
