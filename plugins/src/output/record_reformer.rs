//! `@type record_reformer`: sets fields, and routes each event again under a new tag.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::api::Output;
use logchute_core::{Context, Plugin, Warning};
use logchute_event::{Event, Record, Time, Value, pack};
use logchute_ruby::{Place, Scope};

use super::retag::{Change, Retagger};
use super::unbuffered::Unbuffered;
use crate::record::{Fields, Syntax, parameters_of, renewed_time};

pub(crate) const PLUGIN: Plugin<dyn Output> = Plugin {
    name: "record_reformer",
    summary: "Sets the fields that `<record>` lists, and routes each event again under a new tag. Any \
              other parameter is a field too. Values are those of `record_transformer`, and also \
              take a field by its bare name. A field whose Ruby raises is nil.",
    parameters: &[Settings::DECLARATION],
    configure,
};

/// The parameters that are no fields, besides those that begin with `@`.
#[rustfmt::skip]
const RESERVED: [&str; 9] = [
    "type", "tag", "output_tag", "enable_ruby", "auto_typecast", "renew_record", "keep_keys",
    "remove_keys", "renew_time_key",
];

parameters! {
    /// What happens besides.
    struct Settings {
        /// The new tag, which may hold `${...}`. This or `output_tag` is required.
        tag: Option<String>,
        /// The old name of `tag`.
        output_tag: Option<String>,
        /// Whether `${...}` is [Ruby](filters.md#ruby-expressions).
        enable_ruby: bool = "true",
        /// Whether a value that is one placeholder keeps its type. If not, it becomes a string.
        auto_typecast: bool = "false",
        /// Whether to begin with an empty record.
        renew_record: bool = "false",
        /// The fields that `renew_record` keeps, with commas between them. A missing one is nil.
        keep_keys: Option<String>,
        /// Fields to remove at the end, with commas between them.
        remove_keys: Option<String>,
        /// A field of the new record that holds the event's new time, in whole Unix seconds.
        renew_time_key: Option<String>,
    }
}

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Output>, Invalid> {
    let settings = Settings::read(section)?;
    let syntax = Syntax {
        place: Place::Reformer,
        hostname: context.hostname(),
        has_ruby: settings.enable_ruby,
        keeps_types: settings.auto_typecast,
    };
    let records = section.sections("record");
    let own = parameters_of(std::slice::from_ref(section));
    let own = own.filter(|(_, name)| !name.starts_with('@') && !RESERVED.contains(name));
    let fields = syntax.map(own.chain(parameters_of(&records)));
    let tag = match (&settings.tag, &settings.output_tag) {
        (Some(_), _) => syntax.string(section, "tag"),
        (None, Some(_)) => syntax.string(section, "output_tag"),
        (None, None) => Err(section.missing("tag")),
    };
    if settings.keep_keys.is_some() && !settings.renew_record {
        return Err(section.error("keep_keys", "this needs `renew_record true`"));
    }
    let change = Reformer {
        fields: fields?,
        tag: tag?,
        kept: settings
            .renew_record
            .then(|| keys(section, "keep_keys", &settings.keep_keys)),
        removed: keys(section, "remove_keys", &settings.remove_keys),
        time_key: settings.renew_time_key,
        field_raised: context.warning("field_raised"),
        unlikely_time: context.warning("unlikely_time"),
    };
    let label = context.target_label().map(str::to_owned);
    Ok(Unbuffered::output(
        PLUGIN.name,
        context,
        Retagger { change, label },
    ))
}

fn keys(section: &Section, name: &str, list: &Option<String>) -> Vec<String> {
    let keys: Vec<_> = list
        .iter()
        .flat_map(|it| it.split_terminator(','))
        .map(str::to_owned)
        .collect();
    if keys.iter().any(|key| key.trim() != key) {
        section.warn(
            name,
            "a space beside a comma is part of the field's name, as in Fluentd; take it out",
        );
    }
    keys
}

struct Reformer {
    fields: Fields,
    tag: Fields,
    /// Set under `renew_record`.
    kept: Option<Vec<String>>,
    removed: Vec<String>,
    time_key: Option<String>,
    field_raised: Warning,
    unlikely_time: Warning,
}

impl Change for Reformer {
    const GROUPS_BY_TAG: bool = false;

    fn change(
        &self,
        tag: &str,
        event: Event<'_>,
        out: &mut Vec<u8>,
        new_tag: &mut Vec<u8>,
    ) -> Result<Time, String> {
        let (mut scope, mut added, mut kept) = (Scope::new(tag, event), Vec::new(), Vec::new());
        let written = self
            .tag
            .write((tag, event), &mut scope, &|failure| Err(failure), new_tag);
        written.map_err(|it| it.to_string())?;
        let changed = self.fields.write(
            (tag, event),
            &mut scope,
            &|failure| {
                self.field_raised
                    .raise(1, format_args!("{failure}; the field is nil"));
                Ok(())
            },
            &mut added,
        );
        let mut changed = changed.map_err(|it| it.to_string())?;
        // The tag comes first, so all that its Ruby did to the record stays.
        if changed.is_none() && self.tag.changes_record() {
            scope
                .write(&scope.record(), changed.insert(Vec::new()))
                .map_err(|it| it.to_string())?;
        }
        let mut base = changed.as_deref().map_or(event.record, Record::new);
        if let Some(keys) = &self.kept {
            let fields = keys.iter().map(|key| {
                (
                    Value::Str(key.as_bytes()),
                    base.get(key).unwrap_or(Value::Nil),
                )
            });
            pack::entries(&mut kept, fields);
            base = Record::new(&kept);
        }
        let start = out.len();
        pack::merged(out, base, Record::new(&added));
        let time = match self
            .time_key
            .as_ref()
            .and_then(|key| Record::new(&out[start..]).get(key))
        {
            Some(value) => Time::from_seconds(renewed_time(value, &self.unlikely_time)?.seconds),
            None => event.time,
        };
        if !self.removed.is_empty() {
            let whole = out.split_off(start);
            let is_removed = |key: Value<'_>| {
                self.removed
                    .iter()
                    .any(|it| key.as_bytes() == Some(it.as_bytes()))
            };
            pack::entries(
                out,
                Record::new(&whole).entries().filter(|it| !is_removed(it.0)),
            );
        }
        Ok(time)
    }
}
