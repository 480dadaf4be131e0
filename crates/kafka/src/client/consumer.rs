//! What the consumers share: their properties, and what they make of a poll.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, Message as _, Offset};

use super::lists::{list, offsets_in};
use super::observer::Observer;
use super::{Connection, ffi};
use crate::read::{Batch, Message};
use crate::{Partition, PrivateOffset, Result};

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

/// The properties of any consumer in `group`.
pub fn consumer_config(connection: &Connection, group: &str) -> Result<ClientConfig> {
    let mut config = connection.config(&FETCHING)?;
    // This is about sending, but would have to be below `fetch.max.bytes`.
    config.remove("message.max.bytes");
    for (name, value) in FIXED.into_iter().chain([("group.id", group)]) {
        config.set(name, value);
    }
    Ok(config)
}

/// The offsets that the group of `consumer` has.
pub fn committed(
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

/// Adds a copy of `message` to `batch`.
pub fn push(batch: &mut Batch, message: &BorrowedMessage<'_>, has_headers: bool) {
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

pub fn is_group_refusal(error: &KafkaError) -> bool {
    error.rdkafka_error_code() == Some(Code::GroupAuthorizationFailed)
}

/// Whether librdkafka gets over an error of a poll by itself.
pub fn is_passing(error: &KafkaError) -> bool {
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
