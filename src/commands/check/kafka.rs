//! The steps of a Kafka source or output: the brokers, the login, the topics and the rights.
//!
//! It joins no group, moves no offset, creates no topic and writes no message.

use logchute_core::Running;
use logchute_core::api::{Input, Output};
use logchute_core::plural::counted;
use logchute_delivery::Buffered;
use logchute_event::{Event, Record, Time};
use logchute_kafka::client::{Asker, Connection, Right, SourceClients, try_transactions};
use logchute_kafka::{Error, is_topic_name, write};
use logchute_plugins::input::kafka::KafkaInput;
use logchute_plugins::output::kafka::KafkaOutput;

use super::report::{self, Step};

/// `None` unless the source reads Kafka.
pub fn check_source(source: &Running<dyn Input>) -> Option<Step> {
    let input = source.plugin.as_any().downcast_ref::<KafkaInput>()?;
    let place = source.section.location().map(|at| format!(" at {at}"));
    report::line(format_args!(
        "<source> {}{}",
        source.kind,
        place.unwrap_or_default()
    ));
    let result = try_source(input);
    report::line("");
    Some(result)
}

/// `None` unless the output writes to Kafka.
pub fn check_output(output: &dyn Output, heading: &str, tag: &str, record: &[u8]) -> Option<Step> {
    let buffered = output.as_any().downcast_ref::<Buffered>()?;
    let kafka = buffered.destination::<KafkaOutput>()?;
    report::line(heading);
    let result = try_output(buffered, kafka, tag, record);
    report::line("");
    Some(result)
}

fn try_source(input: &KafkaInput) -> Step {
    let asker = connect(
        input.connection(),
        input.group().unwrap_or(SourceClients::NO_GROUP),
    )?;
    let found = input
        .find_topics(&asker)
        .map_err(|error| report::fail("topic", error))?;
    for (name, &count) in &found.topics {
        report::ok(
            "topic",
            format!("{name} has {}", counted(count as u64, "partition")),
        );
    }
    let fail = |problem: &Error| match problem {
        Error::UnknownTopic(_) => report::fail("topic", problem),
        _ => report::fail("rights", problem),
    };
    let mut failures = Vec::from_iter(found.problems.iter().map(fail));
    failures.pop().map_or(Ok(()), Err)?;
    let Some(topic) = found.topics.keys().next() else {
        report::warn("topic", "none that this login may see matches `topics` yet");
        return Ok(());
    };
    let Some(group) = input.group() else {
        report::ok("rights", "may read the topics");
        return Ok(());
    };
    asker
        .try_group(topic)
        .map_err(|error| report::fail("rights", error))?;
    report::ok(
        "rights",
        format!("may read the topics, in the group {group}"),
    );
    transactions(try_transactions(input.connection(), group, topic), group)
}

fn try_output(buffered: &Buffered, kafka: &KafkaOutput, tag: &str, record: &[u8]) -> Step {
    let (time, record) = (Time::now(), Record::new(record));
    let preview = buffered.preview(tag, Event { time, record });
    let preview = preview.map_err(|error| report::fail("sample", error))?;
    let (topic, message) = (
        &preview.path,
        write::Record::read(&preview.line).unwrap_or_default(),
    );
    report::note("sample tag", tag);
    report::note("message", String::from_utf8_lossy(message.value));
    let asker = connect(kafka.connection(), SourceClients::NO_GROUP)?;
    if !is_topic_name(topic) {
        let problem = "is no topic's name; give --record the fields that `topic` needs";
        return Err(report::fail("topic", format!("{topic:?} {problem}")));
    }
    match asker.partitions(topic) {
        Ok(count) => report::ok(
            "topic",
            format!("{topic} has {}", counted(count as u64, "partition")),
        ),
        Err(Error::Denied(_)) => {
            let problem = format!("the login lacks the rights Write and Read on the topic {topic}");
            return Err(report::fail("rights", problem));
        }
        Err(error @ Error::UnknownTopic(_)) => {
            return Err(report::fail(
                "topic",
                format!("{error}, unless the brokers do that on demand"),
            ));
        }
        Err(error) => return Err(report::fail("topic", error)),
    }
    (asker.try_topic(topic, Right::Write)).map_err(|error| report::fail("rights", error))?;
    report::ok("rights", format!("may write to {topic}"));
    let may_read = asker.try_topic(topic, Right::Read);
    let tried = may_read.map_err(|error| Error::NoTransactions(error.to_string()));
    let tried = tried.and_then(|()| try_transactions(kafka.connection(), kafka.prefix(), topic));
    transactions(tried, kafka.prefix())
}

fn connect(connection: &Connection, group: &str) -> Step<Asker> {
    connection
        .log_in()
        .map_err(|error| report::fail("login", error))?;
    let asker =
        Asker::for_surveys(connection, group).map_err(|error| report::fail("brokers", error))?;
    let (brokers, _) = asker
        .cluster()
        .map_err(|error| match asker.is_login_refused() {
            true => report::fail("login", error),
            false => report::fail("brokers", error),
        })?;
    report::ok("brokers", brokers.join(", "));
    report::ok("login", connection.describe_login());
    Ok(asker)
}

fn transactions(tried: Result<(), Error>, prefix: &str) -> Step {
    const STEP: &str = "transactions";
    match tried {
        Ok(()) => report::ok(STEP, "allowed, so it is exactly once"),
        Err(Error::NoTransactions(reason)) => report::warn(
            STEP,
            format!(
                "it will be at least once, since {reason}; it needs Write on the transactional ids \
                 and Read on the groups with the prefix `{prefix}.`"
            ),
        ),
        Err(error) => return Err(report::fail(STEP, error)),
    }
    Ok(())
}
