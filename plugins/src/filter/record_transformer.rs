//! `@type record_transformer`: adds, replaces and removes fields.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::api::{Filter, Filtered};
use logchute_core::field::Field;
use logchute_core::{Context, Plugin, Warning};
use logchute_event::pack::{self, MapWriter};
use logchute_event::{Event, Record};
use logchute_ruby::{Place, Scope};

use crate::record::{Fields, Syntax, parameters_of, rejected, renewed_time};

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
        /// Whether `${...}` is [Ruby](filters.md#ruby-expressions), and the text around it a Ruby string.
        enable_ruby: bool = "false",
    }
}

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Filter>, Invalid> {
    let settings = Settings::read(section)?;
    let syntax = Syntax {
        place: Place::Transformer,
        hostname: context.hostname(),
        has_ruby: settings.enable_ruby,
        keeps_types: settings.auto_typecast,
    };
    let additions = syntax.map(parameters_of(&section.sections("record")));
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
    additions: Fields,
    unlikely_time: Warning,
}

impl Filter for Transformer {
    fn apply(&self, tag: &str, event: Event<'_>, rebuilt: &mut Vec<u8>) -> Filtered {
        let start = rebuilt.len();
        let mut scratch = Vec::with_capacity(event.record.bytes().len() + USUAL_ADDITION_BYTES);
        let mut scope = Scope::new(tag, event);
        let changed =
            match self
                .additions
                .write((tag, event), &mut scope, &|it| Err(it), &mut scratch)
            {
                Ok(changed) => changed,
                Err(failure) => return failure.into(),
            };
        let (added_len, base) = (
            scratch.len(),
            changed.as_deref().map_or(event.record, Record::new),
        );
        if self.settings.renew_record {
            self.write_kept(base, &mut scratch);
        }
        let (added, kept) = scratch.split_at(added_len);
        let base = match self.settings.renew_record {
            true => Record::new(kept),
            false => base,
        };
        pack::merged(rebuilt, base, Record::new(added));
        let key = self.settings.renew_time_key.as_ref();
        let value = key.and_then(|key| Record::new(&rebuilt[start..]).get(key));
        let time = match value.map_or(Ok(event.time), |it| renewed_time(it, &self.unlikely_time)) {
            Ok(time) => time,
            Err(reason) => {
                rebuilt.truncate(start);
                return rejected(reason);
            }
        };
        for field in &self.settings.remove_keys {
            scratch.clear();
            field.write_without(Record::new(&rebuilt[start..]), &mut scratch);
            rebuilt.truncate(start);
            rebuilt.extend_from_slice(&scratch);
        }
        Filtered::Replace(time)
    }

    fn failed_record(&self, tag: &str, event: Event<'_>) -> Option<Vec<u8>> {
        if !self.additions.changes_record() {
            return None;
        }
        let (mut scope, mut record) = (Scope::new(tag, event), Vec::new());
        // The failure is known already. What counts here is what the Ruby did before it.
        let _ = self
            .additions
            .write((tag, event), &mut scope, &|it| Err(it), &mut Vec::new());
        scope
            .write(&scope.record(), &mut record)
            .ok()
            .map(|()| record)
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
}
