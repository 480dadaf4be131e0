//! `<inject>`: adding the host name, the tag or the time to a record before it is formatted.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, choices, parameters};
use logchute_core::Context;
use logchute_core::api::{Container, Format, Layout, LineShape, Scratch};
use logchute_event::pack::{self, MapWriter};
use logchute_event::{Event, Record, Time, Value};

use super::time::{self, TimeFormat};

choices! {
    /// How the time is injected.
    pub enum TimeType {
        Float = "float",
        Unixtime = "unixtime",
        Millis = "unixtime_millis",
        Micros = "unixtime_micros",
        Nanos = "unixtime_nanos",
        String = "string",
    }
}

parameters! {
    /// Fields to add to each record, or to replace in it.
    pub struct InjectSettings in "<inject>" {
        /// The field for the host name.
        hostname_key: Option<String>,
        /// The host name. Unless set, this host's.
        hostname: Option<String>,
        /// The field for the worker's number, which is always 0.
        worker_id_key: Option<String>,
        /// The field for the tag.
        tag_key flat "tag_key": Option<String>,
        /// The field for the time.
        time_key flat "time_key": Option<String>,
        /// The form of the time. A float is cut to microseconds.
        time_type: TimeType = "float",
        /// A `strftime` format for `time_type string`. Unless set, ISO 8601.
        time_format flat "time_format": Option<String>,
        /// Use the zone of this host.
        localtime flat "localtime": bool = "true",
        /// Use UTC.
        utc flat "utc": bool = "false",
        /// Use this zone: a name such as `Asia/Tokyo` or an offset such as `+09:00`.
        timezone flat "timezone": Option<String>,
    }
}

parameters! {
    /// The v0.12 ways to inject, which count where there is no `<inject>`.
    pub struct FlatInjectSettings {
        /// Add the tag, as the field `tag` unless `tag_key` is set.
        include_tag_key: bool = "false",
        /// Add the time as text, as the field `time` unless `time_key` is set.
        include_time_key: bool = "false",
        /// Give that time in seconds.
        time_as_epoch: bool = "false",
    }
}

type Configured = Result<Arc<dyn Format>, Invalid>;

/// Wraps a format in the `<inject>` of a plugin's section, if it has one.
pub(crate) fn around(format: Configured, section: &Section, context: &Context) -> Configured {
    match section.section("inject") {
        Some(inject) => InjectSettings::read(&inject)?.wrap(format?, &inject, context),
        None => format,
    }
}

/// The same for the plugins that also know the v0.12 parameters.
pub(super) fn around_with_flat_names(
    format: Configured,
    section: &Section,
    context: &Context,
) -> Configured {
    if section.section("inject").is_some() {
        return around(format, section, context);
    }
    let flat = FlatInjectSettings::read(section)?;
    let mut settings = InjectSettings::read_flat(section)?;
    if flat.include_tag_key {
        settings.tag_key.get_or_insert("tag".to_owned());
    }
    if flat.include_time_key || (flat.time_as_epoch && settings.time_key.is_some()) {
        settings.time_key.get_or_insert("time".to_owned());
        settings.time_type = match flat.time_as_epoch {
            true => TimeType::Unixtime,
            false => TimeType::String,
        };
    }
    settings.wrap(format?, section, context)
}

/// Adds the time and then the tag, as the old Kafka outputs do. The time is in seconds, or else in `time_format`.
#[cfg(feature = "kafka")]
pub(crate) fn around_with_time_and_tag(
    format: Arc<dyn Format>,
    (has_time, has_tag): (bool, bool),
    section: &Section,
    context: &Context,
) -> Configured {
    let none = InjectSettings::read(&section.section_or_empty("inject"))?;
    let time_format = section
        .get("time_format")
        .filter(|_| has_time)
        .map(str::to_owned);
    let tag = InjectSettings {
        tag_key: has_tag.then(|| "tag".to_owned()),
        ..none.clone()
    };
    let time = InjectSettings {
        time_key: has_time.then(|| "time".to_owned()),
        time_type: time_format
            .as_ref()
            .map_or(TimeType::Unixtime, |_| TimeType::String),
        time_format,
        ..none
    };
    time.wrap(tag.wrap(format, section, context)?, section, context)
}

impl InjectSettings {
    fn wrap(mut self, format: Arc<dyn Format>, section: &Section, context: &Context) -> Configured {
        let zone = time::zone(
            section,
            self.timezone.as_deref(),
            self.localtime && !self.utc,
        )?;
        let has_text_time = self.time_key.is_some() && self.time_type == TimeType::String;
        if self.time_format.is_some() && !has_text_time {
            let message = "this is for an injected time of type string only, as in Fluentd; \
                           the time of a line is set in <format>";
            section.warn("time_format", message);
        }
        let keys = [
            &self.hostname_key,
            &self.worker_id_key,
            &self.tag_key,
            &self.time_key,
        ];
        if keys.iter().all(|key| key.is_none()) {
            return Ok(format);
        }
        Ok(Arc::new(Inject {
            hostname: self
                .hostname
                .take()
                .unwrap_or(context.hostname().to_owned()),
            time: TimeFormat::new(self.time_format.as_deref(), zone),
            settings: self,
            format,
        }))
    }
}

struct Inject {
    settings: InjectSettings,
    hostname: String,
    time: TimeFormat,
    format: Arc<dyn Format>,
}

impl Inject {
    fn write_fields(&self, tag: &str, time: Time, scratch: &mut Scratch, out: &mut Vec<u8>) {
        let settings = &self.settings;
        let fields = [
            (&settings.hostname_key, Value::Str(self.hostname.as_bytes())),
            (&settings.worker_id_key, Value::Uint(0)),
            (&settings.tag_key, Value::Str(tag.as_bytes())),
            (&settings.time_key, self.time_value(time, scratch)),
        ];
        let mut map = MapWriter::new(out);
        for (key, value) in fields {
            if let Some(key) = key {
                map.field(key, value);
            }
        }
    }

    fn time_value<'a>(&self, time: Time, scratch: &'a mut Scratch) -> Value<'a> {
        match self.settings.time_type {
            TimeType::Float => Value::Float(time.ticks::<1_000_000>() as f64 / 1e6),
            TimeType::Unixtime => time.seconds.into(),
            TimeType::Millis => time.ticks::<1_000>().into(),
            TimeType::Micros => time.ticks::<1_000_000>().into(),
            TimeType::Nanos => time.ticks::<1_000_000_000>().into(),
            TimeType::String => {
                scratch.text.clear();
                self.time
                    .write(time, &mut scratch.injected_time, &mut scratch.text);
                Value::Str(&scratch.text)
            }
        }
    }
}

impl Format for Inject {
    fn line_shape(&self) -> Option<LineShape> {
        self.format.line_shape()
    }

    fn write(&self, tag: &str, event: Event<'_>, scratch: &mut Scratch, out: &mut Vec<u8>) {
        scratch.write_rebuilt(&*self.format, (tag, event), out, |scratch, rebuilt| {
            let mut fields = std::mem::take(&mut scratch.injected);
            fields.clear();
            self.write_fields(tag, event.time, scratch, &mut fields);
            pack::merged(rebuilt, event.record, Record::new(&fields));
            scratch.injected = fields;
        });
    }

    fn sequence_file(&self) -> Option<Layout> {
        self.format.sequence_file()
    }

    fn container(&self) -> Option<Container> {
        self.format.container()
    }
}
