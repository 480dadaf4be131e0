//! The format of a message's value. Fluentd's plugin has its own JSON and LTSV, without a line end.

use std::sync::Arc;

use logchute_conf::{Invalid, Section};
use logchute_core::Context;
use logchute_core::api::{Format, Scratch};
use logchute_event::json::{self, Style};
use logchute_event::{Event, Record, Value, pack, text};

use super::settings::OldValueSettings;
use crate::format;

pub enum ValueFormat {
    Json,
    Ltsv,
    MessagePack,
    /// The values of these fields, with this separator.
    Attributes(Vec<String>, u8),
    /// Any other, and whether it keeps its line end.
    Other(Arc<dyn Format>, bool),
}

impl ValueFormat {
    /// Reads `<format>`. With `is_rdkafka`, `add_newline` is off unless it is set.
    pub fn configure(
        section: &Section,
        context: &Context,
        is_rdkafka: bool,
    ) -> Result<Self, Invalid> {
        let own = section.section_or_empty("format");
        let name = context
            .registry()
            .table::<dyn Format>()
            .select(&own, Some("json"))?
            .name;
        // Only `rdkafka2` reads the parameters of a JSON format.
        let sets_newline = own.get("add_newline").is_some() && (is_rdkafka || name != "json");
        match (name, sets_newline) {
            ("json", false) => Ok(Self::Json),
            ("ltsv", _) => Ok(Self::Ltsv),
            ("msgpack", _) => Ok(Self::MessagePack),
            _ => {
                let keeps_newline = !is_rdkafka || sets_newline || name == "out_file";
                Ok(Self::Other(
                    format::plain(&own, "@type", name, context)?,
                    keeps_newline,
                ))
            }
        }
    }

    pub fn configure_old(
        settings: &OldValueSettings,
        section: &Section,
        context: &Context,
    ) -> Result<Self, Invalid> {
        let name = settings.output_data_type.as_str();
        let Some(fields) = name.strip_prefix("attr:") else {
            return Ok(match name {
                "json" => Self::Json,
                "ltsv" => Self::Ltsv,
                "msgpack" => Self::MessagePack,
                _ => Self::Other(
                    format::plain(section, "output_data_type", name, context)?,
                    true,
                ),
            });
        };
        let separator = match settings.field_separator.to_uppercase().as_str() {
            "TAB" => b'\t',
            "SPACE" => b' ',
            "COMMA" => b',',
            "SOH" => 1,
            _ => return Err(section.error("field_separator", "expected TAB, SPACE, COMMA or SOH")),
        };
        let added = [
            ("tag", settings.output_include_tag),
            ("time", settings.output_include_time),
        ];
        let added = added
            .into_iter()
            .filter_map(|(name, is_added)| is_added.then_some(name));
        let listed = fields.split(',').map(str::trim).filter(|it| !it.is_empty());
        Ok(Self::Attributes(
            added.chain(listed).map(str::to_owned).collect(),
            separator,
        ))
    }

    /// Formats the field that `record_key` has picked, which need not be a map.
    pub fn write_field(
        &self,
        tag: &str,
        event: Event<'_>,
        field: Value<'_>,
        scratch: &mut Scratch,
        out: &mut Vec<u8>,
    ) {
        match (self, field) {
            (_, Value::Map(record)) => self.write(tag, Event { record, ..event }, scratch, out),
            (Self::MessagePack, _) => pack::canonical(out, field),
            (Self::Json, _) => {
                scratch.text.clear();
                pack::value(&mut scratch.text, field);
                json::write(&scratch.text, Style::Oj, out);
            }
            _ => text::to_s(field, out),
        }
    }

    pub fn write(&self, tag: &str, event: Event<'_>, scratch: &mut Scratch, out: &mut Vec<u8>) {
        let (record, start) = (event.record, out.len());
        match self {
            Self::Json => json::write(record.bytes(), Style::Oj, out),
            Self::Ltsv => write_ltsv(record, &mut scratch.text, out),
            Self::MessagePack => pack::canonical(out, Value::Map(record)),
            Self::Attributes(fields, separator) => {
                for (index, field) in fields.iter().enumerate() {
                    out.extend((index > 0).then_some(separator));
                    if let Some(value) = record.get(field) {
                        text::to_s(value, out);
                    }
                }
            }
            Self::Other(format, keeps_newline) => {
                format.write(tag, event, scratch, out);
                if !keeps_newline && out[start..].ends_with(b"\n") {
                    out.pop();
                }
            }
        }
    }
}

/// LTSV as Ruby's gem of that name writes it, with escapes.
fn write_ltsv(record: Record<'_>, scratch: &mut Vec<u8>, out: &mut Vec<u8>) {
    for (index, (label, value)) in record.fields().enumerate() {
        out.extend((index > 0).then_some(b'\t'));
        text::to_s(label, out);
        out.push(b':');
        for &byte in text::as_text(value, scratch) {
            match byte {
                b'\\' | b'\n' | b'\r' | b'\t' => out.extend(byte.escape_ascii()),
                _ => out.push(byte),
            }
        }
    }
}
