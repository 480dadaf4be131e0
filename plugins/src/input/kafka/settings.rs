//! The parameters of the three inputs.

use std::num::NonZeroUsize;
use std::time::Duration;

use logchute_conf::{Invalid, Parameters, Section, Size, choices, parameters};
use logchute_kafka::client::{Connection, Dialect, Polling, Property};
use logchute_kafka::read::PartitionReader;
use logchute_kafka::{Offsets, Partition};

use super::topics::{Selection, checked_name};

choices! {
    /// Where an event's time is from.
    pub enum TimeSource { Now = "now", Kafka = "kafka", Record = "record" }

    /// Where its tag is from.
    pub enum TagSource { Topic = "topic", Record = "record" }
}

parameters! {
    /// How messages become events.
    pub struct EventSettings {
        /// `json`, `text`, `ltsv`, `msgpack`, or any parser with its parameters beside it. A `<parse>` overrides it.
        pub format: String = "json",
        /// The field for the value, with `format text`.
        pub message_key: String = "message",
        /// Whether a value is an event of Flume's, as its Kafka channel writes them. `format` then parses
        /// the body, and Flume's headers count among the message's.
        pub parse_as_flume_event: bool = "false",
        /// Comes before the tag and a dot.
        pub add_prefix: Option<String>,
        /// Comes after the tag and a dot.
        pub add_suffix: Option<String>,
        /// Whether the tag is the topic, or a field of the record.
        pub tag_source: TagSource = "topic",
        /// That field.
        pub record_tag_key: String = "tag",
        /// The time of reading, the message's timestamp (or the header `timestamp` of an event of Flume's), or a field.
        pub time_source: TimeSource = "now",
        /// The old way to say `time_source record`.
        pub use_record_time: bool = "false",
        /// That field.
        pub record_time_key: String = "time",
        /// Its `strptime` format. Without one, it holds Unix seconds or a time in a common form.
        pub time_format: Option<String>,
        /// The field for the message's key.
        pub kafka_message_key: Option<String>,
        /// Adds each header as a field.
        pub add_headers: bool = "false",
        /// Adds `kafka_topic`, `kafka_partition` and `kafka_offset`.
        pub add_offset_in_record: bool = "false",
    }

    /// How messages are fetched.
    pub struct FetchSettings {
        /// A batch ends at this many messages, and in any case at 4 MiB. It costs one transaction and one sync.
        max_batch_size: Option<NonZeroUsize>,
        /// It ends after this many milliseconds, from 10 to 1000.
        max_wait_time_ms: u64 = "250",
        /// How much is fetched from a partition at once. Unless set, 1 MiB.
        max_bytes: Option<Size>,
        /// How much a broker waits for before it answers.
        min_bytes: Option<Size>,
        /// How long it waits for that. Unless set, half a second.
        max_wait_time: Option<Duration>,
        /// How often new topics and partitions are looked for. 0 stands for 30 seconds.
        refresh_topic_interval: Duration = "0",
    }

    /// The group.
    pub struct GroupSettings {
        /// Names and `/regexps/`, separated by commas.
        topics: String,
        /// Its name. `rdkafka_group` has it as `group.id` in `kafka_configs`.
        consumer_group: Option<String>,
        /// Whether a partition in which the group has no offset is read from its beginning, or from its end.
        /// `rdkafka_group` goes by `auto.offset.reset`, whose default is the end.
        start_from_beginning: Option<bool>,
        /// How long the group waits for a collector that is silent.
        session_timeout: Duration = "30s",
    }

    /// The partitions. They may be in `<topic>` sections instead.
    pub struct PartitionSettings {
        /// Names, separated by commas.
        topics: Vec<String> = "",
        /// The partition that is read in each.
        partition: u16 = "0",
        /// Where the first start begins: -1 is the end, and -2 the beginning. Later starts go on from what is stored,
        /// unless this has changed.
        offset: i64 = "-1",
        /// The old way to name a broker.
        host: Option<String>,
        /// Its port.
        port: Option<u16>,
    }

    /// One partition.
    pub struct TopicSettings in "<topic>" {
        /// Its topic.
        topic: String,
        /// Its number.
        partition: u16 = "0",
        /// As above.
        offset: i64 = "-1",
    }
}

/// Parameters for work that is done otherwise here: every batch is committed, and retries never end.
const WITHOUT_EFFECT: [&str; 10] = [
    "disable_retry_limit",
    "fetcher_max_queue_size",
    "interval",
    "max_wait_ms",
    "offset_commit_interval",
    "offset_commit_threshold",
    "offset_zk_root_node",
    "retry_emit_limit",
    "retry_limit",
    "retry_wait_seconds",
];

const REFRESH_INTERVAL: Duration = Duration::from_secs(30);

/// How a source gets its partitions.
#[derive(Clone, PartialEq, Eq)]
pub enum Mode {
    Group {
        name: String,
        starts_at_beginning: bool,
    },
    /// Each with its `offset`.
    Partitions(Offsets),
}

/// All that decides what a source reads. While a reload leaves this alone, it stays in its group.
#[derive(Clone, PartialEq, Eq)]
pub struct Reading {
    pub connection: Connection,
    pub selection: Selection,
    pub mode: Mode,
    pub polling: Polling,
    pub refresh_interval: Duration,
}

impl Reading {
    pub fn of_group(
        section: &Section,
        is_rdkafka: bool,
        has_headers: bool,
    ) -> Result<Self, Invalid> {
        let (fetch, group) = (FetchSettings::read(section), GroupSettings::read(section));
        let (fetch, group) = (fetch?, group?);
        let reset = match group.start_from_beginning.unwrap_or(!is_rdkafka) {
            true => "earliest",
            false => "latest",
        };
        let timeout = group.session_timeout.as_millis();
        let own = vec![
            ("consumer_group", "group.id", group.consumer_group),
            (
                "start_from_beginning",
                "auto.offset.reset",
                Some(reset.to_owned()),
            ),
            (
                "session_timeout",
                "session.timeout.ms",
                Some(timeout.to_string()),
            ),
            (
                "session_timeout",
                "max.poll.interval.ms",
                Some(timeout.max(300_000).to_string()),
            ),
            (
                "refresh_topic_interval",
                "topic.metadata.refresh.interval.ms",
                Some(
                    fetch
                        .refresh_interval()
                        .as_millis()
                        .clamp(1000, 3_600_000)
                        .to_string(),
                ),
            ),
            (
                "session_timeout",
                "heartbeat.interval.ms",
                Some((timeout / 10).clamp(1, 1000).to_string()),
            ),
        ];
        let connection = fetch.connection(section, is_rdkafka, own)?;
        let name = connection.get("group.id").filter(|it| !it.is_empty());
        let name = name.ok_or_else(|| match is_rdkafka {
            true => section.error("kafka_configs", "set `group.id` in `kafka_configs`"),
            false => section.missing("consumer_group"),
        })?;
        let reset = connection
            .get("auto.offset.reset")
            .unwrap_or_default()
            .to_lowercase();
        let mode = Mode::Group {
            name: name.to_owned(),
            starts_at_beginning: !matches!(&*reset, "latest" | "largest" | "end"),
        };
        let selection = Selection::parse(&group.topics, is_rdkafka)
            .map_err(|it| section.error("topics", it))?;
        Ok(fetch.reading(connection, selection, mode, has_headers))
    }

    pub fn of_partitions(section: &Section, has_headers: bool) -> Result<Self, Invalid> {
        let (fetch, own) = (
            FetchSettings::read(section),
            PartitionSettings::read(section),
        );
        let (fetch, own) = (fetch?, own?);
        if section.has("offset_zookeeper") {
            let message = "logchute keeps the offsets itself and does not read ZooKeeper; remove this, \
                           and give each <topic> its `next_offset` from there as `offset`";
            return Err(section.error("offset_zookeeper", message));
        }
        let wanted = own.wanted(section)?;
        let address = (own.host.is_some() || own.port.is_some()).then(|| {
            let host = own.host.as_deref().unwrap_or("localhost");
            format!("{host}:{}", own.port.unwrap_or(9092))
        });
        let connection =
            fetch.connection(section, false, vec![("host", "bootstrap.servers", address)])?;
        let selection = Selection::of(wanted.keys().map(|it| it.topic.clone()));
        Ok(fetch.reading(connection, selection, Mode::Partitions(wanted), has_headers))
    }

    pub fn group(&self) -> Option<&str> {
        match &self.mode {
            Mode::Group { name, .. } => Some(name),
            Mode::Partitions(_) => None,
        }
    }
}

impl FetchSettings {
    fn refresh_interval(&self) -> Duration {
        let interval = Some(self.refresh_topic_interval).filter(|it| !it.is_zero());
        interval.unwrap_or(REFRESH_INTERVAL)
    }

    fn connection(
        &self,
        section: &Section,
        is_rdkafka: bool,
        mut own: Vec<Property>,
    ) -> Result<Connection, Invalid> {
        WITHOUT_EFFECT.iter().for_each(|name| _ = section.get(name));
        let bytes = |size: Option<Size>| Some(size?.0.max(1).to_string());
        own.extend([
            (
                "max_bytes",
                "max.partition.fetch.bytes",
                bytes(self.max_bytes),
            ),
            ("min_bytes", "fetch.min.bytes", bytes(self.min_bytes)),
            (
                "max_wait_time",
                "fetch.wait.max.ms",
                self.max_wait_time
                    .map(|it| it.as_millis().max(10).to_string()),
            ),
        ]);
        let client_id = "kafka";
        Connection::configure(
            section,
            Dialect {
                client_id,
                is_rdkafka,
            },
            own,
        )
    }

    fn reading(
        &self,
        connection: Connection,
        selection: Selection,
        mode: Mode,
        has_headers: bool,
    ) -> Reading {
        Reading {
            connection,
            selection,
            mode,
            polling: Polling {
                max_messages: self.max_batch_size.map_or(usize::MAX, NonZeroUsize::get),
                max_wait: Duration::from_millis(self.max_wait_time_ms.clamp(10, 1000)),
                has_headers,
            },
            refresh_interval: self.refresh_interval(),
        }
    }
}

impl PartitionSettings {
    fn wanted(&self, section: &Section) -> Result<Offsets, Invalid> {
        let entry = |section: &Section, key, topic: &str, partition: u16, offset| {
            if offset < PartitionReader::BEGINNING {
                return Err(section.error(
                    "offset",
                    "expected an offset, -1 for the end or -2 for the beginning",
                ));
            }
            let topic = checked_name(topic).map_err(|it| section.error(key, it))?;
            Ok((Partition::new(topic, partition.into()), offset))
        };
        let listed = self
            .topics
            .iter()
            .map(|it| entry(section, "topics", it, self.partition, self.offset));
        let mut wanted = listed.collect::<Result<Offsets, _>>()?;
        // As in Fluentd, the sections count only without `topics`.
        let sections = if wanted.is_empty() {
            section.sections("topic")
        } else {
            Vec::new()
        };
        for own in sections {
            let TopicSettings {
                topic,
                partition,
                offset,
            } = TopicSettings::read(&own)?;
            wanted.extend([entry(&own, "topic", &topic, partition, offset)?]);
        }
        match wanted.is_empty() {
            true => Err(section.missing("topics")),
            false => Ok(wanted),
        }
    }
}
