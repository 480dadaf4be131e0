//! Turns a batch of messages into events.

use logchute_conf::{Invalid, Parameters, Section};
use logchute_core::Context;
use logchute_core::api::{Frame, Refusal};
use logchute_event::pack::{self, MapWriter};
use logchute_event::{Event, Record, Time, Value};
use logchute_kafka::Partition;
use logchute_kafka::read::{Batch, Message};

use super::flume;
use super::settings::{EventSettings, TagSource, TimeSource};
use super::syntax::{Syntax, as_value};
use crate::input::run::Run;
use crate::parse::TimeParser;

/// Longer tags are no names, and each would be kept with its file.
const MAX_TAG_BYTES: usize = 1024;

/// How the messages of a source become events.
pub struct Events {
    settings: EventSettings,
    syntax: Syntax,
    record_time: TimeParser,
}

/// What a batch has given.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub messages: u64,
    pub bytes: u64,
    pub events: u64,
    pub errors: u64,
}

/// A message, and where it is from.
#[derive(Clone, Copy)]
struct Origin<'a> {
    partition: &'a Partition,
    message: Message<'a>,
    flume_headers: Option<Record<'a>>,
}

/// The events of one batch on their way into a frame.
struct Emitter<'a> {
    events: &'a Events,
    frame: &'a mut dyn Frame,
    now: Time,
    /// The topic or the field that the tag of `run` is made from, and that tag.
    tag: (String, String),
    run: Run,
    added: Vec<u8>,
    tally: Tally,
}

impl Events {
    pub fn configure(section: &Section, context: &Context) -> Result<Self, Invalid> {
        let mut settings = EventSettings::read(section)?;
        if settings.use_record_time {
            settings.time_source = TimeSource::Record;
        }
        Ok(Self {
            syntax: Syntax::configure(&settings, section, context)?,
            record_time: TimeParser::for_format(settings.time_format.as_deref(), context),
            settings,
        })
    }

    pub fn needs_headers(&self) -> bool {
        self.settings.add_headers
    }

    /// The tag of a topic's events, unless their records choose it.
    pub fn tag_of(&self, topic: &str) -> Option<String> {
        (self.settings.tag_source == TagSource::Topic).then(|| self.affixed(topic))
    }

    fn affixed(&self, name: &str) -> String {
        let parts = [
            self.settings.add_prefix.as_deref(),
            Some(name),
            self.settings.add_suffix.as_deref(),
        ];
        Vec::from_iter(parts.into_iter().flatten().filter(|it| !it.is_empty())).join(".")
    }

    pub fn emit(&self, batch: &Batch, frame: &mut dyn Frame) -> Result<Tally, Refusal> {
        let mut emitter = Emitter {
            events: self,
            frame,
            now: Time::now(),
            tag: Default::default(),
            run: Run::default(),
            added: Vec::new(),
            tally: Tally::default(),
        };
        let (mut parsed, mut headers) = (Vec::new(), Vec::new());
        for (partition, messages) in batch.runs() {
            for message in messages {
                let origin = Origin {
                    partition,
                    message,
                    flume_headers: None,
                };
                emitter.take(origin, &mut parsed, &mut headers)?;
            }
        }
        emitter.flush()?;
        Ok(emitter.tally)
    }

    fn time_of(
        &self,
        origin: Origin<'_>,
        (parsed, record): (Option<Time>, Record<'_>),
        now: Time,
    ) -> Result<Time, String> {
        let key = &self.settings.record_time_key;
        match self.settings.time_source {
            TimeSource::Now => Ok(now),
            TimeSource::Kafka => Ok(origin.time().unwrap_or(now)),
            TimeSource::Record => match record.get(key) {
                Some(Value::Ext(kind, payload)) => Time::from_ext(kind, payload),
                Some(value) => self.record_time.parse(value),
                None => parsed,
            }
            .ok_or_else(|| format!("its field `{key}` is missing, or does not fit `time_format`")),
        }
    }

    /// The topic or the field that an event's tag is made from.
    fn name_of<'a>(&self, origin: Origin<'a>, record: Record<'a>) -> Result<&'a str, String> {
        let key = &self.settings.record_tag_key;
        match self.settings.tag_source {
            TagSource::Topic => Ok(&origin.partition.topic),
            TagSource::Record => (record.get(key).and_then(Value::as_str))
                .filter(|it| (1..=MAX_TAG_BYTES).contains(&it.len()))
                .ok_or_else(|| format!("its field `{key}` is missing, or is no tag")),
        }
    }

    /// Appends the map of the fields that are laid over a record, if the conf asks for any.
    fn write_added(&self, origin: Origin<'_>, out: &mut Vec<u8>) {
        let EventSettings {
            add_offset_in_record,
            add_headers,
            kafka_message_key,
            ..
        } = &self.settings;
        if !add_offset_in_record && !add_headers && kafka_message_key.is_none() {
            return;
        }
        let mut map = MapWriter::new(out);
        if *add_offset_in_record {
            origin.write_place(&mut map);
        }
        if let Some(key) = kafka_message_key {
            map.field(key, origin.message.key.map_or(Value::Nil, as_value));
        }
        let headers = [
            origin.message.headers.map(Record::new),
            origin.flume_headers,
        ];
        for (name, value) in headers
            .into_iter()
            .flatten()
            .filter(|_| *add_headers)
            .flat_map(Record::entries)
        {
            pack::value(map.key(name), value);
        }
    }
}

impl Origin<'_> {
    fn time(self) -> Option<Time> {
        let header = self
            .flume_headers
            .and_then(|it| it.get("timestamp")?.as_str()?.parse().ok());
        let millis: i64 = header.or(self.message.timestamp)?;
        Some(Time {
            seconds: millis.div_euclid(1000),
            nanos: millis.rem_euclid(1000) as u32 * 1_000_000,
        })
    }

    fn write_place(self, map: &mut MapWriter<'_>) {
        map.field("kafka_topic", Value::Str(self.partition.topic.as_bytes()));
        map.field("kafka_partition", i64::from(self.partition.number).into());
        map.field("kafka_offset", self.message.offset.into());
    }
}

impl Emitter<'_> {
    fn take(
        &mut self,
        origin: Origin<'_>,
        scratch: &mut Vec<u8>,
        headers: &mut Vec<u8>,
    ) -> Result<(), Refusal> {
        let (events, mut value) = (self.events, origin.message.value);
        self.tally.messages += 1;
        self.tally.bytes += value.map_or(0, <[u8]>::len) as u64;
        if events.settings.parse_as_flume_event {
            headers.clear();
            value = value.and_then(|it| flume::read(it, headers));
            if value.is_none() {
                return self.fail(origin, "it is no event of Flume's");
            }
        }
        let origin = Origin {
            flume_headers: events
                .settings
                .parse_as_flume_event
                .then(|| Record::new(headers)),
            ..origin
        };
        let mut result = Ok(());
        events.syntax.parse(value, scratch, |parsed| {
            let now = self.now;
            let event = parsed.and_then(|it| {
                Ok((
                    events.name_of(origin, it.1)?,
                    events.time_of(origin, it, now)?,
                    it.1,
                ))
            });
            let emitted = match event {
                Ok((name, time, record)) => self.push(name, origin, Event { time, record }),
                Err(reason) => self.fail(origin, &reason),
            };
            result = std::mem::replace(&mut result, Ok(())).and(emitted);
        });
        result
    }

    fn push(&mut self, name: &str, origin: Origin<'_>, event: Event<'_>) -> Result<(), Refusal> {
        if self.run.is_full() || self.tag.0 != name {
            self.flush()?;
            self.tag = (name.to_owned(), self.events.affixed(name));
        }
        self.added.clear();
        self.events.write_added(origin, &mut self.added);
        self.run
            .push(event.time, |out| match self.added.is_empty() {
                true => out.extend_from_slice(event.record.bytes()),
                false => pack::merged(out, event.record, Record::new(&self.added)),
            });
        Ok(())
    }

    fn flush(&mut self) -> Result<(), Refusal> {
        self.tally.events += self.run.emit(self.frame, &self.tag.1)?;
        Ok(())
    }

    /// Sends a message to `@ERROR`, with its place first, since the log shows only the beginning.
    fn fail(&mut self, origin: Origin<'_>, reason: &str) -> Result<(), Refusal> {
        let mut bytes = Vec::new();
        let mut map = MapWriter::new(&mut bytes);
        origin.write_place(&mut map);
        map.field("message", origin.message.value.map_or(Value::Nil, as_value));
        drop(map);
        // A tombstone has nothing but its key.
        self.added.clear();
        self.events.write_added(origin, &mut self.added);
        if !self.added.is_empty() {
            let own = std::mem::take(&mut bytes);
            let (own, added) = (Record::new(&own), Record::new(&self.added));
            let mut map = MapWriter::new(&mut bytes);
            let is_free = |(name, _): &(Value<'_>, _)| own.entries().all(|it| it.0 != *name);
            for (name, value) in own.entries().chain(added.entries().filter(is_free)) {
                pack::value(map.key(name), value);
            }
        }
        let time = origin
            .time()
            .filter(|_| self.events.settings.time_source == TimeSource::Kafka);
        let (time, record) = (time.unwrap_or(self.now), Record::new(&bytes));
        let tag = self.events.affixed(&origin.partition.topic);
        self.tally.errors += 1;
        (self.frame).emit_error(
            &tag,
            Event { time, record },
            &format!("a message gives no event: {reason}"),
        )
    }
}
