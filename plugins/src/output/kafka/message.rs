//! Makes the record that waits for an event: its value, key, partition, timestamp and headers.

use std::borrow::Cow;

use logchute_conf::{Invalid, Section};
use logchute_core::api::{Format, Scratch};
use logchute_event::pack::MapWriter;
use logchute_event::{Event, FieldPath, Record, Value, text};
use logchute_kafka::write;

use super::settings::{Hash, MessageSettings};
use super::value::ValueFormat;

/// The partition of a record whose field holds no number. No topic has it, so it is a dead letter.
const NO_PARTITION: i64 = -2;
const ANY_PARTITION: i64 = -1;

pub struct MessageFormat {
    settings: MessageSettings,
    value: ValueFormat,
    /// `None` if librdkafka's own partitioner is to hash the key.
    hash: Option<Hash>,
    excluded: Vec<FieldPath>,
    value_field: Option<FieldPath>,
    header_fields: Vec<(String, FieldPath)>,
}

/// The text of a field, unless Ruby would take its default.
fn text_of<'a>(
    record: Record<'a>,
    field: &str,
    default: &'a Option<String>,
) -> Option<Cow<'a, [u8]>> {
    match record.get(field) {
        None | Some(Value::Nil | Value::Bool(false)) => Some(default.as_ref()?.as_bytes().into()),
        Some(Value::Str(bytes) | Value::Bin(bytes)) => Some(bytes.into()),
        Some(other) => Some(text::as_text(other, &mut Vec::new()).to_vec().into()),
    }
}

impl MessageFormat {
    pub fn new(
        settings: MessageSettings,
        value: ValueFormat,
        (topic_key, has_partitioner): (&str, bool),
        section: &Section,
    ) -> Result<Self, Invalid> {
        let path = |parameter, text: &str| {
            text.parse::<FieldPath>()
                .map_err(|it| section.error(parameter, it))
        };
        let own = [
            (settings.exclude_topic_key, Some(topic_key)),
            (
                settings.exclude_partition_key,
                settings.partition_key_key.as_deref(),
            ),
            (settings.exclude_partition, Some(&settings.partition_key)),
            (
                settings.exclude_message_key,
                Some(&settings.message_key_key),
            ),
        ];
        let own = own
            .into_iter()
            .filter_map(|(is_excluded, name)| name.filter(|_| is_excluded));
        let excluded = own.chain(settings.exclude_fields.iter().map(String::as_str));
        let headers = settings.headers_from_record.iter().flat_map(|it| &it.0);
        let header = |(name, field): &(String, String)| {
            Ok((name.clone(), path("headers_from_record", field)?))
        };
        Ok(Self {
            hash: (!has_partitioner).then_some(settings.partitioner_hash_function),
            excluded: excluded
                .map(|it| path("exclude_fields", it))
                .collect::<Result<_, _>>()?,
            value_field: settings
                .record_key
                .as_deref()
                .map(|it| path("record_key", it))
                .transpose()?,
            header_fields: headers.map(header).collect::<Result<_, _>>()?,
            settings,
            value,
        })
    }

    fn partition(&self, record: Record<'_>) -> Option<i64> {
        let number = |text: Cow<'_, [u8]>| str::from_utf8(&text).ok()?.parse().ok();
        let own = text_of(record, &self.settings.partition_key, &None);
        let own = own.map(|it| number(it).unwrap_or(NO_PARTITION));
        own.or(self.settings.default_partition)
            .filter(|&it| it != ANY_PARTITION)
    }

    fn hash(&self, record: Record<'_>, key: Option<&[u8]>) -> Option<u32> {
        let (field, default) = (
            &self.settings.partition_key_key,
            &self.settings.default_partition_key,
        );
        let own = field
            .as_ref()
            .and_then(|field| text_of(record, field, default));
        let hashed = own.as_deref().or(key)?;
        Some(match self.hash? {
            Hash::Crc32 => crc32fast::hash(hashed),
            Hash::Murmur2 => murmur2::murmur2(hashed, murmur2::KAFKA_SEED) & 0x7fff_ffff,
        })
    }

    /// A map of them, or nothing.
    fn headers(&self, record: Record<'_>) -> Vec<u8> {
        let (mut headers, mut scratch) = (Vec::new(), Vec::new());
        if self.settings.headers.is_some() || !self.header_fields.is_empty() {
            let mut map = MapWriter::new(&mut headers);
            let is_fixed =
                |(name, _): &&(String, String)| self.header_fields.iter().all(|it| it.0 != *name);
            for (name, value) in self
                .settings
                .headers
                .iter()
                .flat_map(|it| &it.0)
                .filter(is_fixed)
            {
                map.field(name, Value::Str(value.as_bytes()));
            }
            for (name, field) in &self.header_fields {
                let value = field.get(record).unwrap_or(Value::Nil);
                map.field(name, Value::Str(text::as_text(value, &mut scratch)));
            }
        }
        headers
    }

    fn write_value(&self, tag: &str, event: Event<'_>, scratch: &mut Scratch, out: &mut Vec<u8>) {
        let mut bytes = Cow::from(event.record.bytes());
        for field in &self.excluded {
            let mut without = Vec::with_capacity(bytes.len());
            field.write_without(Record::new(&bytes), &mut without);
            bytes = without.into();
        }
        let record = Record::new(&bytes);
        match self
            .value_field
            .as_ref()
            .map(|it| it.get(record).unwrap_or(Value::Nil))
        {
            Some(field) => self.value.write_field(tag, event, field, scratch, out),
            None => self
                .value
                .write(tag, Event { record, ..event }, scratch, out),
        }
    }
}

impl Format for MessageFormat {
    fn write(&self, tag: &str, event: Event<'_>, scratch: &mut Scratch, out: &mut Vec<u8>) {
        let (settings, record) = (&self.settings, event.record);
        let key = text_of(
            record,
            &settings.message_key_key,
            &settings.default_message_key,
        );
        let headers = self.headers(record);
        let message = write::Record {
            value: &[],
            key: key.as_deref(),
            partition: self.partition(record),
            hash: self.hash(record, key.as_deref()),
            timestamp: settings
                .use_event_time
                .then(|| event.time.ticks::<1000>().max(1)),
            headers: (!headers.is_empty()).then(|| Record::new(&headers)),
        };
        message.write_with(out, |out| self.write_value(tag, event, scratch, out));
    }
}
