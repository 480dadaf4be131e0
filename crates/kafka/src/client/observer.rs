//! librdkafka's callbacks, and its errors in words that name the fix.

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
use crate::read::Rebalance;
use crate::{Error, Partition};

/// librdkafka's words for a connection that fails, and what to do about them. The first that fits counts.
const ADVICE: &[(&[&str], &str)] = &[
    (
        &["KEYRING:"],
        "Kafka's client cannot read a ticket cache in the kernel's keyring; set KRB5CCNAME=FILE:PATH",
    ),
    (
        &["Unsupported SASL mechanism"],
        "the listener has no such login; check `scram_mechanism`",
    ),
    (
        &["GSSAPI", "SASL handshake failed"],
        "check `principal`, `keytab` and `service_name`, and that the brokers advertise their full names",
    ),
    (
        &["SASL authentication error", "Authentication failed"],
        "the login was refused; check `username`, `password` and `scram_mechanism`",
    ),
    (
        &["certificate verify failed"],
        "`ssl_ca_cert` must hold the brokers' authority, and their certificates must have the names \
         that they advertise",
    ),
    (
        &["certificate required", "bad certificate", "unknown ca"],
        "the brokers want a certificate that they trust; check `ssl_client_cert`",
    ),
    (
        &[
            "Connection refused",
            "Failed to resolve",
            "setup timed out",
            "No route",
        ],
        "check `brokers`, and the addresses that the brokers advertise",
    ),
    (
        &[
            "Disconnected",
            "SSL handshake failed",
            "Invalid response size",
        ],
        "if this lasts, check that the conf and the listener agree on TLS (`ssl_ca_cert`) and on a \
         login (`username` or `principal`)",
    ),
];

/// A broker refuses a login within this time.
const FIRST_WAIT: Duration = Duration::from_secs(1);

pub type Membership = Arc<ConsumerGroupMetadata>;

/// What a call was about, for the message that names a missing right.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    /// The right that the call needs on its topics and its group.
    pub right: &'a str,
    pub topics: &'a str,
    /// The name of the group, which for a private one is also the transactional id.
    pub group: &'a str,
}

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

    pub fn explain(&self, error: &KafkaError, subject: Subject<'_>) -> Error {
        let Subject {
            right,
            topics,
            group,
        } = subject;
        let lacks = |right, what: &str| format!("the login lacks the right {right} on the {what}");
        match error.rdkafka_error_code() {
            Some(Code::TopicAuthorizationFailed) => {
                Error::Topic(lacks(right, &format!("topic {topics}")))
            }
            Some(Code::GroupAuthorizationFailed) => {
                Error::Other(lacks("Read", &format!("group {group}")))
            }
            Some(Code::TransactionalIdAuthorizationFailed) => {
                Error::NoTransactions(lacks("Write", &format!("transactional id {group}")))
            }
            Some(Code::UnknownTopicOrPartition | Code::UnknownTopic) => {
                Error::UnknownTopic(format!("the topic {topics} does not exist; create it"))
            }
            Some(
                code @ (Code::UnknownMemberId
                | Code::IllegalGeneration
                | Code::FencedInstanceId
                | Code::Fenced),
            ) => Error::Other(format!(
                "the brokers have ended a transaction, as they do after a rebalance or a long \
                 silence; nothing is lost by that ({code})"
            )),
            _ if is_silence(error) => Error::Other(self.explain_silence()),
            _ => Error::Other(format!("Kafka answers: {}", words_of(error))),
        }
    }

    fn explain_silence(&self) -> String {
        let Some(reason) = self.last_error.lock().clone() else {
            return format!("the brokers of {} have not answered in time", self.brokers);
        };
        let fits = |(signs, _): &&(&[&str], _)| signs.iter().any(|sign| reason.contains(sign));
        // The time that the attempt took would make each message a new one.
        let cause = reason.split(" (after ").next().unwrap_or_default();
        match ADVICE.iter().find(fits) {
            Some((_, advice)) => format!("cannot connect to {cause}; {advice}"),
            None => format!("cannot connect to {cause}"),
        }
    }
}

/// Whether a call has ended without an answer of the brokers.
fn is_silence(error: &KafkaError) -> bool {
    matches!(
        error.rdkafka_error_code(),
        Some(
            Code::OperationTimedOut
                | Code::TimedOutQueue
                | Code::BrokerTransportFailure
                | Code::AllBrokersDown
                | Code::WaitingForCoordinator
                | Code::Authentication
                | Code::SSL
        )
    )
}

/// An error without the crate's name for the call.
pub fn words_of(error: &KafkaError) -> String {
    match (error, error.rdkafka_error_code()) {
        (KafkaError::Transaction(error), _) => error.string(),
        (_, Some(code)) => code.to_string(),
        (_, None) => error.to_string(),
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
