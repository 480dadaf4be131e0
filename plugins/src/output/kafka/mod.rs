//! `@type kafka2` and its kin: writes events to topics from a durable buffer, each once.
//!
//! A key is a topic, and a record is a finished message. `logchute_kafka` has the protocol.

mod message;
mod settings;
mod sink;
#[cfg(test)]
mod tests;
mod value;

use std::sync::Arc;
use std::time::Duration;

use logchute_buffer::{Buffer, Key};
use logchute_conf::{Invalid, Parameters, Section};
use logchute_core::api::{Format, Output, OutputCounters, StartError};
use logchute_core::placeholder::PathTemplate;
use logchute_core::{Context, Plugin};
use logchute_delivery::{
    Buffered, Buffering, Defaults, Destination, FlatSettings, Plan, RetrySettings, Settings, Sink,
};
use logchute_event::{FieldPath, Zone};
use logchute_kafka::client::{Connection, ConnectionSettings, Dialect, SinkConnector};
use logchute_kafka::is_topic_name;
use logchute_kafka::write::{Fallbacks, Publisher, Rules, key_of};

use self::message::MessageFormat;
use self::settings::{MessageSettings, OldValueSettings, TopicSettings};
use self::sink::KafkaSink;
use self::value::ValueFormat;
use crate::format::{InjectSettings, inject};

pub(crate) const PLUGIN: Plugin<dyn Output> = Plugin {
    name: "kafka2",
    summary: "Writes to Kafka's topics, exactly once for `read_committed` readers. Its `<format>` is JSON \
              unless set. It needs the feature `kafka`.",
    parameters: &[
        TopicSettings::DECLARATION,
        MessageSettings::DECLARATION,
        ConnectionSettings::DECLARATION,
        FlatSettings::DECLARATION,
        InjectSettings::DECLARATION,
        Settings::DECLARATION,
        RetrySettings::DECLARATION,
    ],
    configure: |section, context| configure("kafka2", section, context),
};

pub(crate) const RDKAFKA_PLUGIN: Plugin<dyn Output> = Plugin {
    name: "rdkafka2",
    summary: "As `kafka2`, but no format ends its line unless `add_newline` is set. It needs the feature `kafka`.",
    configure: |section, context| configure("rdkafka2", section, context),
    ..PLUGIN
};

pub(crate) const OLD_BUFFERED_PLUGIN: Plugin<dyn Output> = Plugin {
    name: "kafka_buffered",
    summary: "As `kafka2` with all its parameters, but these give the value. It needs the feature `kafka`.",
    parameters: &[OldValueSettings::DECLARATION],
    configure: |section, context| configure("kafka_buffered", section, context),
};

pub(crate) const OLD_PLUGIN: Plugin<dyn Output> = Plugin {
    name: "kafka",
    summary: "As `kafka_buffered`, and flushed at once unless the conf says otherwise. It needs the feature `kafka`.",
    configure: |section, context| configure("kafka", section, context),
    ..OLD_BUFFERED_PLUGIN
};

/// A batch is in memory twice while it is sent, and each producer may have one.
const BATCH_BYTES: u64 = 4 << 20;

/// What gives an event its topic.
enum Naming {
    Template(PathTemplate, Zone),
    /// A field if there is one, else the default topic, else the tag.
    Field(Vec<FieldPath>, Option<String>),
}

/// The destination of a Kafka output.
pub struct KafkaOutput {
    connection: Connection,
    naming: Naming,
    rules: Rules,
    fallbacks: Arc<Fallbacks>,
}

fn configure(
    kind: &'static str,
    section: &Section,
    context: &Context,
) -> Result<Arc<dyn Output>, Invalid> {
    let (is_rdkafka, is_old) = (
        kind == "rdkafka2",
        matches!(kind, "kafka" | "kafka_buffered"),
    );
    let settings = TopicSettings::read(section)?;
    let client_id = if kind == "kafka2" { "fluentd" } else { "kafka" };
    let connection = settings.connection(
        section,
        Dialect {
            client_id,
            is_rdkafka,
        },
    )?;
    let template = settings
        .topic
        .as_deref()
        .map(|it| template(it, context))
        .transpose();
    let template = template.map_err(|it| section.error("topic", it))?;
    let defaults = Defaults {
        is_sliced: false,
        needs_slices: template.as_ref().is_some_and(PathTemplate::has_time),
        timekey: template.as_ref().and_then(PathTemplate::finest_unit),
    };
    let mut buffering = Buffering::read(section, context, defaults)?;
    let buffer = section.section("buffer");
    if kind == "kafka" && buffer.is_none() && !section.has("flush_interval") {
        buffering.schedule.interval = Some(Duration::ZERO);
    }
    let has_default_keys = buffer.is_none_or(|it| it.argument().trim().is_empty());
    let key = &settings.topic_key;
    let reads_field = is_old || buffering.has_chunk_key(key) || has_default_keys && key == "topic";
    let field = reads_field.then(|| key.parse().map_err(|it| section.error("topic_key", it)));
    let default_topic = settings.checked_default_topic(section)?;
    let format = format(section, context, (is_old, is_rdkafka), key, &connection)?;
    let prefix = settings
        .transactional_id_prefix
        .as_deref()
        .or(connection.get("client.id"));
    let output = KafkaOutput {
        rules: Rules {
            prefix: prefix.unwrap_or(client_id).to_owned(),
            limit: buffering.schedule.chunk_limit(BATCH_BYTES),
            max_value_bytes: settings
                .max_send_limit_bytes
                .map_or(usize::MAX, |it| it.0 as usize),
            default_topic: default_topic
                .clone()
                .filter(|_| settings.use_default_for_unknown_topic),
            rejected: context.warning("rejected_event").quoting_no_event(),
            at_least_once: context.warning("at_least_once").quoting_no_event(),
        },
        naming: match template {
            Some(template) => Naming::Template(template, buffering.zone.clone()),
            None => Naming::Field(Vec::from_iter(field.transpose()?), default_topic),
        },
        connection,
        fallbacks: Arc::default(),
    };
    let plan = Plan {
        name: context.name().to_owned(),
        buffering,
        format,
        destination: Arc::new(output),
    };
    Buffered::output(kind, section, context, plan)
}

fn template(topic: &str, context: &Context) -> Result<PathTemplate, String> {
    let template = PathTemplate::parse(topic, context.hostname())?;
    let values = vec![&b"a"[..]; template.fields().len()];
    let sample = template.resolve_name("a.a.a.a.a.a.a.a.a.a", 0, &Zone::utc(), &values);
    match str::from_utf8(&sample).is_ok_and(is_topic_name) {
        true => Ok(template),
        false => Err(NOT_A_TOPIC.to_owned()),
    }
}

const NOT_A_TOPIC: &str =
    "this gives no topic's name, which has up to 249 letters, digits, `.`, `_` and `-`";

impl TopicSettings {
    fn checked_default_topic(&self, section: &Section) -> Result<Option<String>, Invalid> {
        match self.default_topic.as_ref().filter(|it| !it.is_empty()) {
            Some(name) if !is_topic_name(name) => Err(section.error("default_topic", NOT_A_TOPIC)),
            None if self.use_default_for_unknown_topic => Err(section.error(
                "use_default_for_unknown_topic",
                "this needs `default_topic`",
            )),
            name => Ok(name.cloned()),
        }
    }
}

fn format(
    section: &Section,
    context: &Context,
    (is_old, is_rdkafka): (bool, bool),
    topic_key: &str,
    connection: &Connection,
) -> Result<Arc<dyn Format>, Invalid> {
    let mut settings = MessageSettings::read(section)?;
    if !is_rdkafka {
        settings
            .partition_key_key
            .get_or_insert("partition_key".to_owned());
    }
    let own = (topic_key, connection.get("partitioner").is_some());
    let message = |value| Ok(Arc::new(MessageFormat::new(settings, value, own, section)?) as _);
    if !is_old {
        let value = ValueFormat::configure(section, context, is_rdkafka);
        return inject::around(value.and_then(message), section, context);
    }
    let old = OldValueSettings::read(section)?;
    let format = message(ValueFormat::configure_old(&old, section, context)?)?;
    let added = (old.output_include_time, old.output_include_tag);
    inject::around_with_time_and_tag(format, added, section, context)
}

impl KafkaOutput {
    /// How it reaches the brokers.
    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// What its transactional ids begin with, before a dot.
    pub fn prefix(&self) -> &str {
        &self.rules.prefix
    }
}

impl Destination for KafkaOutput {
    fn identity(&self) -> String {
        let mut brokers = Vec::from_iter(self.connection.brokers().split(',').map(str::trim));
        brokers.sort_unstable();
        brokers.join(",")
    }

    fn fields(&self) -> &[FieldPath] {
        match &self.naming {
            Naming::Template(template, _) => template.fields(),
            Naming::Field(field, _) => field,
        }
    }

    fn key(&self, tag: &str, slice: i64, values: &[&[u8]]) -> Key {
        match &self.naming {
            Naming::Template(template, zone) => {
                key_of(&template.resolve_name(tag, slice, zone, values))
            }
            Naming::Field(_, default) => {
                let own = values.first().copied().filter(|it| !it.is_empty());
                key_of(own.unwrap_or(default.as_deref().unwrap_or(tag).as_bytes()))
            }
        }
    }

    fn has_chunks_of_events(&self) -> bool {
        true
    }

    fn carrier(
        &self,
        buffer: Arc<Buffer>,
        counters: Arc<OutputCounters>,
    ) -> Result<Arc<dyn Sink>, StartError> {
        let (connector, rules) = (
            SinkConnector::new(self.connection.clone()),
            self.rules.clone(),
        );
        let publisher =
            Publisher::new(connector, (buffer, counters), rules, self.fallbacks.clone());
        Ok(Arc::new(KafkaSink(publisher)))
    }

    fn at_least_once(&self) -> Option<String> {
        self.fallbacks.reason()
    }
}
