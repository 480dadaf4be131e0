//! Converts to and from librdkafka's lists of partitions.

use std::collections::BTreeSet;

use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::metadata::Metadata;
use rdkafka::{Offset, TopicPartitionList};

use crate::{Offsets, Partition, PrivateOffset};

pub fn list<'a>(offsets: impl IntoIterator<Item = (&'a Partition, Offset)>) -> TopicPartitionList {
    let entry = |(it, offset): (&Partition, _)| (it.topic.to_string(), it.number, offset);
    offsets.into_iter().map(entry).collect()
}

pub fn list_of(offsets: &Offsets) -> TopicPartitionList {
    list(
        offsets
            .iter()
            .map(|(it, &offset)| (it, Offset::Offset(offset))),
    )
}

/// The names of their topics, for a message.
pub fn topics_of<'a>(partitions: impl IntoIterator<Item = &'a Partition>) -> String {
    let names = BTreeSet::from_iter(partitions.into_iter().map(|it| &*it.topic));
    Vec::from_iter(names).join(" or ")
}

/// The entries of an answer that have an offset.
pub fn offsets_in(answer: KafkaResult<TopicPartitionList>) -> KafkaResult<Vec<PrivateOffset>> {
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

pub fn without_metadata(offsets: Vec<PrivateOffset>) -> Offsets {
    offsets
        .into_iter()
        .map(|it| (it.partition, it.offset))
        .collect()
}

/// How many partitions the one topic of an answer has.
pub fn partition_count(answer: KafkaResult<Metadata>) -> KafkaResult<i32> {
    let answer = answer?;
    let topic = answer.topics().first();
    let topic = topic.ok_or(KafkaError::MetadataFetch(Code::UnknownTopic))?;
    match topic.error() {
        Some(error) => Err(KafkaError::MetadataFetch(error.into())),
        None => Ok(topic.partitions().len() as i32),
    }
}
