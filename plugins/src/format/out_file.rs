//! The time, the tag and the record as JSON, separated by tabs.

use std::sync::Arc;

use logchute_conf::{Invalid, Naming, Parameters, Section, choices, parameters};
use logchute_core::api::{Format, LineShape, Scratch};
use logchute_core::{Context, Plugin};
use logchute_event::json::Style;
use logchute_event::{Event, text};

use super::Newline;
use super::json::Json;
use super::separators::Names;
use super::time::{TimeFormat, ZoneSettings, fraction};

pub(crate) const PLUGIN: Plugin<dyn Format> = Plugin {
    name: "out_file",
    summary: "The time, the tag and the record as JSON, separated by tabs.",
    parameters: &[Settings::DECLARATION, ZoneSettings::DECLARATION],
    configure,
};

choices! {
    /// How the time is written.
    enum TimeType {
        String = "string",
        Unixtime = "unixtime",
        Float = "float",
    }
}

parameters! {
    /// The parts of the line.
    struct Settings {
        /// Whether the line has the time.
        output_time flat "output_time": bool = "true",
        /// Whether the line has the tag.
        output_tag flat "output_tag": bool = "true",
        /// `SPACE` or `COMMA`. Anything else means a tab.
        delimiter flat "delimiter": String = "TAB",
        /// The time as text, in seconds, or in seconds with a fraction.
        time_type: TimeType = "string",
        /// The v0.12 way to say `time_type unixtime`. It has no effect inside `<format>`.
        time_as_epoch flat "time_as_epoch": bool = "false",
        /// A `strftime` format for the time. Unless set, ISO 8601.
        time_format: Option<String>,
        /// What ends the line.
        newline: Newline = "lf",
    }
}

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Format>, Invalid> {
    build(section, Naming::Current, false, context)
}

/// Only under `webhdfs` is the time in UTC by default.
pub(super) fn configure_local(
    section: &Section,
    naming: Naming,
    context: &Context,
) -> Result<Arc<dyn Format>, Invalid> {
    build(section, naming, true, context)
}

fn build(
    section: &Section,
    naming: Naming,
    local_by_default: bool,
    context: &Context,
) -> Result<Arc<dyn Format>, Invalid> {
    let zone = ZoneSettings::of(section, local_by_default);
    let (settings, zone) = (Settings::read_as(section, naming)?, zone?);
    let is_flat = matches!(naming, Naming::Flat);
    if settings.time_as_epoch && !is_flat {
        let message = "this has no effect in <format>, as in Fluentd; use `time_type unixtime`";
        section.warn("time_as_epoch", message);
    }
    let time = match settings.time_type {
        _ if settings.time_as_epoch && is_flat => Stamp::Seconds,
        TimeType::String => Stamp::Text(TimeFormat::new(settings.time_format.as_deref(), zone)),
        TimeType::Unixtime => Stamp::Seconds,
        TimeType::Float => Stamp::Fractional,
    };
    let delimiter = match settings.delimiter.to_ascii_uppercase() {
        name if name.contains("SPACE") => " ",
        name if name.contains("COMMA") => ",",
        name => {
            if !["TAB", "\t", "\\T"].contains(&name.as_str()) {
                let message = "out_file knows only TAB, SPACE and COMMA, so this means a tab";
                section.warn("delimiter", message);
            }
            "\t"
        }
    };
    Ok(Arc::new(Headed {
        time: settings.output_time.then_some(time),
        tag: settings
            .output_tag
            .then(|| Names::new("tag", [delimiter; 2], context)),
        delimiter: delimiter.into(),
        body: Arc::new(Json {
            style: Style::Generate,
            ending: settings.newline.bytes(),
        }),
    }))
}

/// How the time at the head of a line is written.
pub(super) enum Stamp {
    Text(TimeFormat),
    Seconds,
    Fractional,
}

/// Another format with the time and the tag in front.
pub(super) struct Headed {
    pub(super) time: Option<Stamp>,
    pub(super) tag: Option<Names>,
    pub(super) delimiter: Vec<u8>,
    pub(super) body: Arc<dyn Format>,
}

impl Format for Headed {
    fn line_shape(&self) -> Option<LineShape> {
        let head = [
            self.time.as_ref().map(|_| "time"),
            self.tag.as_ref().map(|_| "tag"),
        ];
        let mut fields = Vec::from_iter(head.into_iter().flatten().map(str::to_owned));
        let (rest, null_text, last_takes_rest) = match self.body.line_shape()? {
            body if fields.is_empty() => return Some(body),
            LineShape::Json => (vec!["record".to_owned()], String::new(), true),
            LineShape::Delimited {
                fields, null_text, ..
            } => (fields, null_text, false),
            LineShape::Csv { .. } => return None,
        };
        fields.extend(rest);
        Some(LineShape::Delimited {
            fields,
            delimiter: String::from_utf8_lossy(&self.delimiter).into_owned(),
            null_text,
            last_takes_rest,
        })
    }

    fn write(&self, tag: &str, event: Event<'_>, scratch: &mut Scratch, out: &mut Vec<u8>) {
        if let Some(stamp) = &self.time {
            let time = event.time;
            match stamp {
                Stamp::Text(format) => format.write(time, &mut scratch.line_time, out),
                Stamp::Seconds => text::integer(time.seconds, out),
                Stamp::Fractional => {
                    text::integer(time.seconds, out);
                    out.push(b'.');
                    fraction(time.nanos, if time.nanos == 0 { 1 } else { 9 }, out);
                }
            }
            out.extend_from_slice(&self.delimiter);
        }
        if let Some(tags) = &self.tag {
            tags.write(tag.as_bytes(), out);
            out.extend_from_slice(&self.delimiter);
        }
        self.body.write(tag, event, scratch, out);
    }
}
