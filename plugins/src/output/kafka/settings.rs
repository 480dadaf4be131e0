//! The parameters of the Kafka outputs.

use logchute_conf::{Invalid, Pairs, Section, Size, choices, parameters};
use logchute_kafka::client::{Connection, Dialect};

choices! {
    /// How a key chooses a partition.
    pub enum Hash { Crc32 = "crc32", Murmur2 = "murmur2" }
}

parameters! {
    /// Where messages go.
    pub struct TopicSettings {
        /// The topic, with any of a path's placeholders. Without it: the field `topic_key`, else `default_topic`, else the tag.
        pub topic: Option<String>,
        /// That field. It counts if it is a chunk key, as `topic` is where `<buffer>` lists none.
        pub topic_key: String = "topic",
        /// The topic of events that have no such field.
        pub default_topic: Option<String>,
        /// Whether that also takes the events of topics that do not exist.
        pub use_default_for_unknown_topic: bool = "false",
        /// Begins the names of the output's transactional ids and private groups. Unless set, `client_id`.
        pub transactional_id_prefix: Option<String>,
        /// A longer value becomes a dead letter.
        pub max_send_limit_bytes: Option<Size>,
        /// `gzip`, `snappy`, `lz4` or `zstd`.
        compression_codec: Option<String>,
        /// How many replicas must have a message; -1 is all. It counts only without the rights for transactions.
        required_acks: i64 = "-1",
        /// How long the broker waits for them.
        ack_timeout: Option<std::time::Duration>,
        /// Whether the producer's own retries double nothing. It counts only without those rights too.
        idempotent: bool = "false",
    }

    /// What a message takes from its record.
    pub struct MessageSettings {
        /// The field that holds its key.
        pub message_key_key: String = "message_key",
        /// The key where there is none.
        pub default_message_key: Option<String>,
        /// The field whose hash chooses the partition, in place of the key's. Unless set, `partition_key`, and none for `rdkafka2`.
        pub partition_key_key: Option<String>,
        /// What is hashed where there is none.
        pub default_partition_key: Option<String>,
        /// The field that holds the partition's number.
        pub partition_key: String = "partition",
        /// The partition where there is none. -1 stands for any, there too.
        pub default_partition: Option<i64>,
        /// `crc32` as in Fluentd, or `murmur2` as in Java's producer.
        pub partitioner_hash_function: Hash = "crc32",
        /// Leaves the field `topic_key` out of the value.
        pub exclude_topic_key: bool = "false",
        /// The same for `message_key_key`.
        pub exclude_message_key: bool = "false",
        /// The same for `partition_key_key`.
        pub exclude_partition_key: bool = "false",
        /// The same for `partition_key`.
        pub exclude_partition: bool = "false",
        /// Further fields to leave out, such as `$.a.b`.
        pub exclude_fields: Vec<String> = "",
        /// The one field that is formatted in place of the record.
        pub record_key: Option<String>,
        /// Headers for every message.
        pub headers: Option<Pairs<String>>,
        /// Headers, each with the field that holds its value.
        pub headers_from_record: Option<Pairs<String>>,
        /// Whether its timestamp is the event's time, and not that of sending.
        pub use_event_time: bool = "false",
    }

    /// The value, in the old outputs.
    pub struct OldValueSettings {
        /// `json`, `ltsv`, `msgpack`, `attr:a,b`, or a format with its parameters beside it.
        pub output_data_type: String = "json",
        /// Adds the field `tag`.
        pub output_include_tag: bool = "false",
        /// Adds the field `time`, in seconds.
        pub output_include_time: bool = "false",
        /// Or else in this `strftime` format.
        _time_format as "time_format": Option<String>,
        /// For `attr:`: `TAB`, `SPACE`, `COMMA` or `SOH`.
        pub field_separator: String = "TAB",
    }
}

/// Parameters for work that the buffer or librdkafka does otherwise here.
const WITHOUT_EFFECT: [&str; 14] = [
    "enqueue_retry_backoff",
    "exception_backup",
    "kafka_agg_max_bytes",
    "kafka_agg_max_messages",
    "max_buffer_bytesize",
    "max_buffer_size",
    "max_enqueue_retries",
    "max_send_retries",
    "rdkafka_buffering_max_ms",
    "rdkafka_delivery_handle_poll_timeout",
    "resolve_seed_brokers",
    "share_producer",
    "unrecoverable_error_codes",
    "zookeeper_path",
];

/// Parameters by which Fluentd drops events that it cannot deliver.
const DISCARDING: [&str; 3] = [
    "discard_kafka_delivery_failed",
    "discard_kafka_delivery_failed_regex",
    "ignore_exceptions",
];

impl TopicSettings {
    pub fn connection(&self, section: &Section, dialect: Dialect) -> Result<Connection, Invalid> {
        WITHOUT_EFFECT.iter().for_each(|name| _ = section.get(name));
        for name in DISCARDING
            .into_iter()
            .filter(|it| section.get(it).is_some_and(|it| it != "false"))
        {
            let message = "nothing is discarded here: events are retried, or kept as dead letters";
            section.warn(name, message);
        }
        let raw = |parameter, property| {
            (
                parameter,
                property,
                section.get(parameter).map(str::to_owned),
            )
        };
        let acks = if self.idempotent {
            -1
        } else {
            self.required_acks
        };
        let own = vec![
            (
                "compression_codec",
                "compression.codec",
                self.compression_codec
                    .as_ref()
                    .map(|it| it.to_lowercase())
                    .filter(|it| !it.is_empty()),
            ),
            // Without any ack, a batch would be released that no broker has.
            (
                "required_acks",
                "request.required.acks",
                Some(if acks == 0 { 1 } else { acks }.to_string()),
            ),
            (
                "ack_timeout",
                "request.timeout.ms",
                self.ack_timeout.map(|it| it.as_millis().to_string()),
            ),
            (
                "idempotent",
                "enable.idempotence",
                Some(self.idempotent.to_string()),
            ),
            raw(
                "rdkafka_buffering_max_messages",
                "queue.buffering.max.messages",
            ),
            raw("rdkafka_message_max_bytes", "message.max.bytes"),
            raw("rdkafka_message_max_num", "batch.num.messages"),
        ];
        Connection::configure(section, dialect, own)
    }
}
