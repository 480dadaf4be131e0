//! What the `webhdfs` output does around a format, and its v0.12 way to describe a line.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::Context;
use logchute_core::api::{Container, Format, Layout, LineShape, Scratch};
use logchute_event::json::Style;
use logchute_event::{Event, Value, Zone, pack};

use super::json::Json;
use super::out_file::{Headed, Stamp};
use super::separators::{Names, check_delimiter};
use super::time::TimeFormat;
use super::tsv::Columns;
use super::{inject, ltsv, out_file};

/// Parameters that are read only beside `output_data_type`.
const OLD_LINE_ONLY: [&str; 5] = [
    "output_include_time",
    "output_include_tag",
    "field_separator",
    "time_format",
    "null_value",
];

/// Parameters that other outputs took in v0.12 and `webhdfs` never did.
const NEVER_READ: [&str; 3] = ["format", "include_time_key", "include_tag_key"];

/// How MessagePack writes nil.
const NIL: u8 = 0xc0;

parameters! {
    /// The lines.
    pub struct LineSettings {
        /// Whether to end a line that its format left open.
        end_with_newline: bool = "true",
        /// Taken off the start of the tag in the line, but not in the path.
        remove_prefix: Option<String>,
        /// The tag where `remove_prefix` leaves nothing. With `output_data_type`, `tag_missing`.
        default_tag: Option<String>,
        /// The v0.12 way to choose a format: `json`, `ltsv` or `attr:a,b`. A `<format>` overrides it.
        output_data_type: Option<String>,
        /// With `output_data_type`: whether the line begins with the time.
        output_include_time: bool = "true",
        /// With `output_data_type`: whether the tag follows.
        output_include_tag: bool = "true",
        /// With `output_data_type`: `TAB`, `SPACE`, `COMMA`, `SOH` or the separator itself.
        field_separator: String = "TAB",
        /// With `output_data_type`: a `strftime` format for the time. Unless set, ISO 8601.
        time_format: Option<String>,
        /// With `output_data_type`: what stands for a field that is nil, or missing from `attr:`.
        null_value: String = "NULL",
        /// Has no effect, since no record is refused.
        suppress_log_broken_string: bool = "false",
    }
}

/// Reads `<format>`, `<inject>` and the line parameters of a `webhdfs` output.
pub fn for_webhdfs(section: &Section, context: &Context) -> Result<Arc<dyn Format>, Invalid> {
    let settings = LineSettings::read(section)?;
    let has_format = section.section("format").is_some();
    let old_type = settings.output_data_type.as_deref().filter(|_| !has_format);
    warn_of_ignored_parameters(section, old_type.is_some());
    let (format, default_tag) = match old_type {
        Some(data_type) => (
            settings.old_line(data_type, section, context)?,
            "tag_missing",
        ),
        None => {
            let own = section.section_or_empty("format");
            let format = context.configure(
                context.registry().table(),
                &own,
                Some(out_file::PLUGIN.name),
            );
            (inject::around(format, section, context)?, "")
        }
    };
    Ok(Arc::new(Line {
        end_with_newline: settings.end_with_newline && format.container().is_none(),
        remove_prefix: settings.remove_prefix,
        default_tag: settings.default_tag.unwrap_or(default_tag.to_owned()),
        format,
    }))
}

fn warn_of_ignored_parameters(section: &Section, is_old_line: bool) {
    let warn = |keys: &[&str], message: &str| {
        let given = keys.iter().filter(|key| section.get(key).is_some());
        given.for_each(|key| section.warn(key, message));
    };
    warn(
        &NEVER_READ,
        "webhdfs ignores this, as in Fluentd; use <format> and <inject>",
    );
    if !is_old_line {
        let message = "this has no effect, as in Fluentd; set it in <format>";
        warn(&OLD_LINE_ONLY, message);
        warn(&["output_data_type"], "<format> overrides this");
    } else if let Some(inject) = section.section("inject") {
        let message = "this has no effect beside output_data_type, as in Fluentd; use <format>";
        inject.warn("", message);
        inject.ignore();
    }
}

impl LineSettings {
    fn old_line(
        &self,
        data_type: &str,
        section: &Section,
        context: &Context,
    ) -> Result<Arc<dyn Format>, Invalid> {
        let separator = match self.field_separator.as_str() {
            "TAB" => "\t",
            "SPACE" => " ",
            "COMMA" => ",",
            "SOH" => "\x01",
            literal => literal,
        };
        check_delimiter(section, "field_separator", separator);
        let null_value = self.null_value.clone();
        let body: Arc<dyn Format> = if let Some(keys) = data_type.strip_prefix("attr:") {
            let keys = keys.split(',').map(|key| key.trim().to_owned()).collect();
            let defaults = section.section_or_empty("format");
            let mut columns =
                Columns::new((keys, "output_data_type"), separator, &defaults, context)?;
            columns.null_value = null_value;
            Arc::new(columns)
        } else {
            let format = whole_record(data_type, section, context)?;
            Arc::new(NilAsText { null_value, format })
        };
        if self.output_include_time && section.has("utc") && section.has("localtime") {
            return Err(section.error("utc", "keep either `utc` or `localtime`"));
        }
        let time = self.output_include_time.then(|| {
            Stamp::Text(TimeFormat::new(
                self.time_format.as_deref(),
                old_zone(section),
            ))
        });
        Ok(Arc::new(Headed {
            time,
            tag: self
                .output_include_tag
                .then(|| Names::new("tag", [separator; 2], context)),
            delimiter: separator.into(),
            body,
        }))
    }
}

fn whole_record(
    data_type: &str,
    section: &Section,
    context: &Context,
) -> Result<Arc<dyn Format>, Invalid> {
    match data_type {
        "" | "json" => Ok(Arc::new(Json {
            style: Style::Oj,
            ending: b"\n",
        })),
        "ltsv" => (ltsv::PLUGIN.configure)(&section.section_or_empty("format"), context),
        _ => Err(section.error(
            "output_data_type",
            "expected json, ltsv or attr:FIELD,FIELD",
        )),
    }
}

fn old_zone(section: &Section) -> Zone {
    let _ = section.get("utc");
    let localtime = section
        .get("localtime")
        .map(<bool as logchute_conf::Value>::parse);
    if localtime != Some(Ok(true)) {
        return Zone::utc();
    }
    let message = "the time in each line is local, where Fluentd 1.x wrote UTC in spite of this; \
                   remove it to keep UTC there, and paths stay in local time";
    section.warn("localtime", message);
    Zone::local()
}

struct Line {
    end_with_newline: bool,
    remove_prefix: Option<String>,
    default_tag: String,
    format: Arc<dyn Format>,
}

impl Line {
    fn shown_tag<'a>(&'a self, tag: &'a str) -> &'a str {
        let prefix = self.remove_prefix.as_deref();
        match prefix.and_then(|prefix| tag.strip_prefix(prefix)) {
            None => tag,
            Some("" | ".") => &self.default_tag,
            Some(rest) => rest.strip_prefix('.').unwrap_or(rest),
        }
    }
}

impl Format for Line {
    fn line_shape(&self) -> Option<LineShape> {
        self.format.line_shape()
    }

    fn write(&self, tag: &str, event: Event<'_>, scratch: &mut Scratch, out: &mut Vec<u8>) {
        let start = out.len();
        self.format.write(self.shown_tag(tag), event, scratch, out);
        if self.end_with_newline && out[start..].last() != Some(&b'\n') {
            out.push(b'\n');
        }
    }

    fn sequence_file(&self) -> Option<Layout> {
        self.format.sequence_file()
    }

    fn container(&self) -> Option<Container> {
        self.format.container()
    }
}

/// Replaces nil in the fields of the record itself, not in what is nested.
struct NilAsText {
    null_value: String,
    format: Arc<dyn Format>,
}

impl Format for NilAsText {
    fn line_shape(&self) -> Option<LineShape> {
        self.format.line_shape()
    }

    fn write(&self, tag: &str, event: Event<'_>, scratch: &mut Scratch, out: &mut Vec<u8>) {
        if memchr::memchr(NIL, event.record.bytes()).is_none() {
            return self.format.write(tag, event, scratch, out);
        }
        let replaced = event.record.entries().map(|(key, value)| match value {
            Value::Nil => (key, Value::Str(self.null_value.as_bytes())),
            value => (key, value),
        });
        scratch.write_rebuilt(&*self.format, (tag, event), out, |_, rebuilt| {
            pack::entries(rebuilt, replaced);
        });
    }
}
