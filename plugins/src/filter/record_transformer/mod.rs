//! `@type record_transformer`: adds, replaces and removes fields.

mod ruby;
mod template;

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::api::{Filter, Filtered};
use logchute_core::field::Field;
use logchute_core::{Context, Plugin, Warning};
use logchute_event::pack::{self, MapWriter};
use logchute_event::{Event, Record, Time, Value};

use crate::parse::ruby::{is_decimal, to_f};
use template::{Compiler, Template};

pub(crate) const PLUGIN: Plugin<dyn Filter> = Plugin {
    name: "record_transformer",
    summary: "Sets the fields that `<record>` lists. A name or value may hold `${tag}`, \
              `${tag_parts[N]}`, `${tag_prefix[N]}`, `${tag_suffix[N]}`, `${hostname}`, `${time}` \
              and `${record[\"key\"]}`, and a value may be a JSON array or object.",
    parameters: &[Settings::DECLARATION],
    configure,
};

/// Room for a few short fields, so that most events allocate once.
const USUAL_ADDITION_BYTES: usize = 64;

parameters! {
    /// What happens besides.
    struct Settings {
        /// Fields to remove at the end, by name or as `$.a.b`.
        remove_keys: Vec<Field> = "",
        /// Whether to begin with an empty record.
        renew_record: bool = "false",
        /// The fields that `renew_record` keeps.
        keep_keys: Option<Vec<String>>,
        /// A field of the new record that holds the event's new time, in Unix seconds.
        renew_time_key: Option<String>,
        /// Whether a value that is one placeholder keeps its type. If not, it becomes a string.
        auto_typecast: bool = "true",
        /// Also allows `record['a']['b']`, `record.dig('a', 0)`, `tag_parts.first` and `.last`, and
        /// `time`, `time.utc` or `time.getutc` with `.to_i`, `.to_f`, `.to_s`, `.iso8601` or
        /// `.strftime('...')`. Any other Ruby is refused.
        enable_ruby: bool = "false",
    }
}

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Filter>, Invalid> {
    let settings = Settings::read(section)?;
    let compiler = Compiler {
        hostname: context.hostname(),
        keeps_types: settings.auto_typecast,
        ruby: settings.enable_ruby.then(ruby::Expressions::default),
    };
    let additions = compiler.records(&section.sections("record"));
    if settings.keep_keys.is_some() && !settings.renew_record {
        return Err(section.error("keep_keys", "this needs `renew_record true`"));
    }
    Ok(Arc::new(Transformer {
        additions: additions?,
        unlikely_time: context.warning("unlikely_time"),
        settings,
    }))
}

struct Transformer {
    settings: Settings,
    additions: Template,
    unlikely_time: Warning,
}

impl Filter for Transformer {
    fn apply(&self, tag: &str, event: Event<'_>, rebuilt: &mut Vec<u8>) -> Filtered {
        let start = rebuilt.len();
        let mut scratch = Vec::with_capacity(event.record.bytes().len() + USUAL_ADDITION_BYTES);
        if self.settings.renew_record {
            self.write_kept(event.record, &mut scratch);
        }
        let kept_len = scratch.len();
        self.additions.write(tag, event, &mut scratch);
        let (kept, added) = scratch.split_at(kept_len);
        let base = match self.settings.renew_record {
            true => Record::new(kept),
            false => event.record,
        };
        pack::merged(rebuilt, base, Record::new(added));
        let Some(time) = self.time(Record::new(&rebuilt[start..]), event.time) else {
            rebuilt.truncate(start);
            return Filtered::Error {
                reason: "the field that renew_time_key names is not a number of seconds".into(),
                then: Box::new(Filtered::Drop),
            };
        };
        for field in &self.settings.remove_keys {
            scratch.clear();
            field.write_without(Record::new(&rebuilt[start..]), &mut scratch);
            rebuilt.truncate(start);
            rebuilt.extend_from_slice(&scratch);
        }
        Filtered::Replace(time)
    }
}

impl Transformer {
    fn write_kept(&self, record: Record<'_>, out: &mut Vec<u8>) {
        let mut map = MapWriter::new(out);
        for key in self.settings.keep_keys.iter().flatten() {
            if let Some(value) = record.get(key) {
                map.field(key, value);
            }
        }
    }

    fn time(&self, record: Record<'_>, own: Time) -> Option<Time> {
        let key = self.settings.renew_time_key.as_ref();
        let Some(value) = key.and_then(|key| record.get(key)) else {
            return Some(own);
        };
        // Ruby takes the float's exact value and cuts it off, so `.123` may give 122 ms.
        let seconds = to_f(value)?;
        let nanos = ((seconds - seconds.floor()) * 1e9) as u32;
        let time = Time {
            nanos: nanos.min(999_999_999),
            ..Time::from_float(seconds.floor())?
        };
        let is_text = value.as_bytes().is_some_and(|text| !is_decimal(text));
        if is_text || value == Value::Nil || time.is_too_large_for_seconds() {
            let message = format_args!(
                "the field that renew_time_key names is read as {} Unix seconds, as in Fluentd; \
                 read a date or milliseconds with a `parser` filter and its `time_format`",
                time.seconds
            );
            self.unlikely_time.raise(1, message);
        }
        Some(time)
    }
}
