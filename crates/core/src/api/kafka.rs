//! How an input that reads Kafka describes its state.

use serde::{Deserialize, Serialize};

/// A Kafka source at one moment. Counts are since the process started.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct KafkaStatus {
    /// Its consumer group, if it has one.
    pub group: Option<String>,
    /// The topics that it reads, as the brokers last described them.
    pub topics: Vec<TopicStatus>,
    /// Why it cannot read, or cannot read all of them.
    pub error: Option<String>,
    /// Why a crash may double a batch, if it may.
    pub at_least_once: Option<String>,
    /// Whether it has stopped fetching until an output has room.
    pub is_waiting_for_room: bool,
    /// Offsets that the brokers deleted before they were stored.
    pub missed_messages: u64,
    /// The last such range in words, for a day after it was found.
    pub last_gap: Option<String>,
}

/// One topic of a source.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
pub struct TopicStatus {
    /// Its name.
    pub name: String,
    /// How many partitions it has.
    pub partitions: u64,
    /// How many of them this collector reads.
    pub assigned: u64,
    /// The offsets in all its partitions that no collector of the group has taken.
    pub lag: u64,
}
