//! librdkafka's errors in words that name the fix.

use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use crate::Error;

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
    // A broker that hangs up gives no reason. The words depend on what the client was doing then.
    (
        &[
            "Disconnected",
            "Send failed",
            "Receive failed",
            "SSL handshake failed",
        ],
        "if this lasts, check that the conf and the listener agree on TLS (`ssl_ca_cert`, \
         `ssl_client_cert`) and on a login (`username` or `principal`)",
    ),
];

/// What a call was about, for the message that names a missing right.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    /// The right that the call needs on its topics and its group.
    pub right: &'a str,
    pub topics: &'a str,
    /// The name of the group, which for a private one is also the transactional id.
    pub group: &'a str,
}

/// An error that the brokers have answered with.
pub fn answer(error: &KafkaError, subject: Subject<'_>) -> Error {
    let Subject {
        right,
        topics,
        group,
    } = subject;
    let lacks = |right, what: &str| format!("the login lacks the right {right} on the {what}");
    match error.rdkafka_error_code() {
        Some(Code::TopicAuthorizationFailed) => {
            Error::Denied(lacks(right, &format!("topic {topics}")))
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
        _ => Error::Other(format!("Kafka answers: {}", words_of(error))),
    }
}

/// Why `brokers` give no answer, by the last error of a connection.
pub fn silence(brokers: &str, last_error: Option<&str>) -> String {
    let Some(reason) = last_error else {
        return format!("the brokers of {brokers} have not answered in time");
    };
    let fits = |(signs, _): &&(&[&str], _)| signs.iter().any(|sign| reason.contains(sign));
    // The time that the attempt took would make each message a new one.
    let cause = reason.split(" (after ").next().unwrap_or_default();
    match ADVICE.iter().find(fits) {
        Some((_, advice)) => format!("cannot connect to {cause}; {advice}"),
        None => format!("cannot connect to {cause}"),
    }
}

/// Whether a call has ended without an answer of the brokers.
pub fn is_silence(error: &KafkaError) -> bool {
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

#[cfg(test)]
mod tests {
    use super::silence;

    #[test]
    fn a_kafka_broker_that_hangs_up_gets_the_same_advice_at_any_moment() {
        for reason in [
            "Disconnected: connection closed by peer: receive 0 after POLLIN",
            "Send failed: error:80000020:system library::Broken pipe",
            "Receive failed: error:0A000126:SSL routines::unexpected eof while reading",
            "Receive failed: Invalid response size 352518912",
            "SSL handshake failed: connection reset by peer",
        ] {
            let message = silence("k1:9093", Some(&format!("ssl://k1:9093/1: {reason}")));
            for parameter in ["`ssl_ca_cert`", "`ssl_client_cert`", "`username`"] {
                assert!(message.contains(parameter), "{message}");
            }
        }
    }
}
