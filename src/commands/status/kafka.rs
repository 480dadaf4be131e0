//! The topics of a Kafka source as lines of text.

use indicatif::HumanCount;
use logchute_core::api::{KafkaStatus, TopicStatus};

use super::text::{counts, more};

/// Shows at most `most` topics, those furthest behind first.
pub fn lines(kafka: &KafkaStatus, most: usize) -> Vec<String> {
    let mut topics = Vec::from_iter(&kafka.topics);
    topics.sort_by_key(|topic| std::cmp::Reverse(topic.lag));
    let lag = topics.iter().map(|topic| topic.lag).sum();
    let guarantee = match kafka.at_least_once {
        None => "exactly once",
        Some(_) => "at least once",
    };
    let pause = match kafka.is_waiting_for_room {
        true => ", paused until an output has room",
        false => "",
    };
    let group = kafka.group.as_deref().unwrap_or("none");
    let messages = match topics.is_empty() {
        true => "not known, since no topic has been found".to_owned(),
        false => counts(&[(lag, "behind")], &[(kafka.missed_messages, "missed")]),
    };
    let mut lines = vec![
        format!("  Group     {group}, {guarantee}{pause}"),
        format!("  Messages  {messages}"),
    ];
    topics.truncate(most);
    if !topics.is_empty() {
        lines.extend([String::new(), row("LAG", "PARTITIONS", "TOPIC")]);
    }
    lines.extend(topics.iter().copied().map(topic));
    lines.extend(more(kafka.topics.len() as u64, topics.len()));
    lines
}

fn topic(topic: &TopicStatus) -> String {
    let partitions = format!("{} of {}", topic.assigned, topic.partitions);
    row(&HumanCount(topic.lag).to_string(), &partitions, &topic.name)
}

fn row(lag: &str, partitions: &str, topic: &str) -> String {
    format!("  {lag:<16} {partitions:>15}  {topic}")
}
