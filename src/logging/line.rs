//! One line of the log, as text, as JSON and as an event.

use std::fmt::{Debug, Write};

use logchute_event::{DEFAULT_MAX_DEPTH, Time, ZonedTime, json};
use serde_json::{Map, Value};
use tracing::Level;
use tracing::field::{Field, Visit};

use super::{Format, Settings};
use crate::printable::printable;

/// A line of the log, to be routed.
pub struct LogEvent {
    /// `fluent.` and the level.
    pub tag: &'static str,
    /// When it was logged.
    pub time: Time,
    /// Its fields and its `message`, in MessagePack.
    pub record: Vec<u8>,
}

#[derive(Clone, Debug)]
pub(super) struct Line {
    pub(super) level: Level,
    pub(super) message: String,
    pub(super) fields: Map<String, Value>,
    pub(super) may_be_event: bool,
}

impl Line {
    pub(super) fn new(event: &tracing::Event<'_>, may_be_event: bool) -> Self {
        let mut line = Self {
            level: *event.metadata().level(),
            message: String::new(),
            fields: Map::new(),
            may_be_event,
        };
        event.record(&mut line);
        line
    }

    /// The message and the fields. Control characters are escaped, so no value can forge a line.
    pub(super) fn text(&self) -> String {
        let mut text = self.message.clone();
        for (name, value) in &self.fields {
            let _ = write!(text, " {name}={value}");
        }
        printable(&text)
    }

    pub(super) fn render(&self, settings: &Settings, now: &ZonedTime) -> String {
        let time = now.format(&settings.time_format);
        let level = self.tag().trim_start_matches("fluent.");
        if settings.format == Format::Text {
            return format!("{time} [{level}]: {}\n", self.text());
        }
        let own = [
            ("time", &*time),
            ("level", level),
            ("message", &self.message),
        ];
        let mut object: Map<_, _> = own
            .map(|(key, text)| (key.into(), text.into()))
            .into_iter()
            .collect();
        for (name, value) in &self.fields {
            let prefix = if object.contains_key(name) {
                "event_"
            } else {
                ""
            };
            object.insert(format!("{prefix}{name}"), value.clone());
        }
        // JSON allows DEL and the C1 controls in a string, and a terminal obeys them.
        let mut line = String::new();
        for c in Value::Object(object).to_string().chars() {
            match c.is_control() {
                true => _ = write!(line, "\\u{:04x}", u32::from(c)),
                false => line.push(c),
            }
        }
        line + "\n"
    }

    pub(super) fn to_event(&self, time: Time) -> LogEvent {
        let mut fields = self.fields.clone();
        fields.insert("message".into(), self.text().into());
        let mut record = Vec::new();
        let text = Value::Object(fields).to_string();
        json::to_msgpack(text.as_bytes(), DEFAULT_MAX_DEPTH, &mut record)
            .expect("serde_json writes JSON");
        LogEvent {
            tag: self.tag(),
            time,
            record,
        }
    }

    fn tag(&self) -> &'static str {
        match self.level {
            Level::ERROR => "fluent.error",
            Level::WARN => "fluent.warn",
            Level::INFO => "fluent.info",
            Level::DEBUG => "fluent.debug",
            Level::TRACE => "fluent.trace",
        }
    }

    fn set(&mut self, field: &Field, value: impl Into<Value>) {
        match (field.name(), value.into()) {
            ("message", Value::String(message)) => self.message = message,
            (name, value) => _ = self.fields.insert(name.into(), value),
        }
    }
}

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.set(field, format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field, value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.set(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field, value);
    }
}
