//! librdkafka's callbacks.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, ConsumerGroupMetadata};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{Message, TopicPartitionList};

use super::Connection;
use super::explain::{self, Subject, is_silence};
use crate::read::Rebalance;
use crate::{Error, Partition};

/// A broker refuses a login within this time.
const FIRST_WAIT: Duration = Duration::from_secs(1);

pub type Membership = Arc<ConsumerGroupMetadata>;

/// The context of one client.
pub struct Observer {
    brokers: String,
    shows_log: bool,
    /// Why a connection failed last. A call only says that it has timed out.
    last_error: Mutex<Option<String>>,
    pub rebalance: Mutex<Option<Rebalance<Membership>>>,
    /// The index, the partition and the error of each message that was not delivered.
    pub failures: Mutex<Vec<(usize, i32, Code)>>,
}

impl Observer {
    pub fn new(connection: &Connection) -> Self {
        Self {
            brokers: connection.brokers().to_owned(),
            shows_log: connection.shows_log,
            last_error: Mutex::default(),
            rebalance: Mutex::default(),
            failures: Mutex::default(),
        }
    }

    /// Whether a connection has failed for its login.
    pub fn is_login_refused(&self) -> bool {
        let last_error = self.last_error.lock();
        last_error.as_ref().is_some_and(|it| it.contains("SASL"))
    }

    /// Makes a call that may be repeated, and ends it early if the login is refused. librdkafka would
    /// try that again until `timeout`. `serve` takes the errors that it has queued.
    pub fn unless_refused<T>(
        &self,
        timeout: Duration,
        serve: impl FnOnce(),
        call: impl Fn(Duration) -> KafkaResult<T>,
    ) -> KafkaResult<T> {
        let answer = call(timeout.min(FIRST_WAIT));
        if timeout <= FIRST_WAIT || !answer.as_ref().is_err_and(is_silence) {
            return answer;
        }
        serve();
        match self.is_login_refused() {
            true => answer,
            false => call(timeout - FIRST_WAIT),
        }
    }

    /// The brokers have answered, so an earlier error explains nothing more.
    pub fn forget_error(&self) {
        *self.last_error.lock() = None;
    }

    /// An error of one of this client's calls, in words that name the fix.
    pub fn explain(&self, error: &KafkaError, subject: Subject<'_>) -> Error {
        match is_silence(error) {
            true => Error::Other(explain::silence(
                &self.brokers,
                self.last_error.lock().as_deref(),
            )),
            false => explain::answer(error, subject),
        }
    }
}

impl ClientContext for Observer {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        // A connection that the broker closes is only logged, after the name of its thread.
        if facility == "FAIL" {
            let reason = message.split_once("]: ").map_or(message, |it| it.1);
            *self.last_error.lock() = Some(reason.to_owned());
        }
        match self.shows_log {
            true => tracing::info!(facility, "librdkafka: {message}"),
            false => tracing::debug!(facility, "librdkafka: {message}"),
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        use Code::{Authentication, BrokerTransportFailure, Resolve, SSL};
        if let Some(BrokerTransportFailure | Resolve | Authentication | SSL) =
            error.rdkafka_error_code()
        {
            *self.last_error.lock() = Some(reason.to_owned());
        }
    }

    fn stats_raw(&self, _: &[u8]) {}
}

impl ConsumerContext for Observer {
    /// It fetches nothing. The protocol assigns the partitions once it knows where they begin.
    fn rebalance(
        &self,
        consumer: &BaseConsumer<Self>,
        kind: RDKafkaRespErr,
        partitions: &mut TopicPartitionList,
    ) {
        let is_assigned = kind == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        // Taken later, this could be of a later generation, or name no member and pass unchecked.
        let membership = consumer.group_metadata().filter(|_| is_assigned);
        // These fail only in a client that has a fatal error, which its next poll returns.
        let _ = match is_assigned {
            true => consumer.assign(&TopicPartitionList::new()),
            false => consumer.unassign(),
        };
        let partitions = partitions.elements().into_iter();
        let partitions = partitions.map(|it| Partition::new(it.topic(), it.partition()));
        *self.rebalance.lock() = Some(match membership {
            Some(membership) => Rebalance::Assigned(partitions.collect(), Arc::new(membership)),
            None => Rebalance::Revoked,
        });
    }
}

impl ProducerContext for Observer {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, index: usize) {
        if let Err((error, message)) = result {
            let code = error.rdkafka_error_code().unwrap_or(Code::Unknown);
            self.failures
                .lock()
                .push((index, message.partition(), code));
        }
    }
}
