//! Topics, partitions and their offsets.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// One partition of a topic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Partition {
    /// The topic's name.
    pub topic: Arc<str>,
    /// Its number there, from 0.
    pub number: i32,
}

impl Partition {
    /// The partition of `topic` with this number.
    pub fn new(topic: impl Into<Arc<str>>, number: i32) -> Self {
        let topic = topic.into();
        Self { topic, number }
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "partition {} of {}", self.number, self.topic)
    }
}

/// An offset in each of several partitions.
pub type Offsets = BTreeMap<Partition, i64>;

/// A range of offsets in each of several partitions.
pub type Ranges = BTreeMap<Partition, Range<i64>>;

/// How many partitions each of several topics has.
pub type Topics = BTreeMap<Arc<str>, i32>;

/// Whether a broker would take this name for a topic.
pub fn is_topic_name(name: &str) -> bool {
    let is_legal = |it: u8| it.is_ascii_alphanumeric() || b"._-".contains(&it);
    !matches!(name, "" | "." | "..") && name.len() <= 249 && name.bytes().all(is_legal)
}
