//! Parquet: each event is a typed row. `codec/parquet.rs` makes the files.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::api::{Container, Format, ParquetLayout, Scratch, TimestampType};
use logchute_core::column::{self, Declared};
use logchute_core::{Context, Plugin, Warning};
use logchute_event::Event;
use logchute_parquet::{Misfit, RowFormat, Schema};

use super::time;

pub(crate) const PLUGIN: Plugin<dyn Format> = Plugin {
    name: "parquet",
    summary: "A Parquet file, with a row for each event.",
    parameters: &[Settings::DECLARATION],
    configure,
};

/// The ways to say that there is to be no such column.
const OFF: [&str; 7] = ["", "false", "no", "off", "none", "nil", "null"];
const ON: [&str; 3] = ["true", "yes", "on"];

parameters! {
    /// The table. The output's `compress` is `snappy` unless set, or `gzip`, `zstd` or `text`.
    struct Settings {
        /// Each is `name:type` with a type of Hive's, or `name:type=field` for a field of another
        /// name, such as `pod:string=$.kubernetes.pod_name`. Add new ones at the end.
        columns: String,
        /// A timestamp column for the event's time.
        time_column: Option<String>,
        /// A string column for its tag.
        tag_column: Option<String>,
        /// A string column for the fields that have no column and the values that do not fit
        /// theirs, as JSON. With `false` those are dropped.
        extra_column: String = "extra",
        /// How timestamps are stored. Hive 3 reads only `int96`, and most readers can skip data by
        /// time only with `micros`.
        timestamp_type: TimestampType = "int96",
        /// The zone of a time in a field that names none. Unless set, UTC.
        timezone: Option<String>,
        /// Whether repeated values are stored once.
        dictionary: bool = "true",
    }
}

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Format>, Invalid> {
    let settings = Settings::read(section)?;
    let declared = column::parse_declared(&settings.columns);
    let declared = declared.map_err(|reason| section.error("columns", reason))?;
    let mut names = Names {
        section,
        declared: &declared,
        taken: Vec::new(),
    };
    let schema = Schema {
        time_column: names.read("time_column", settings.time_column.as_deref())?,
        tag_column: names.read("tag_column", settings.tag_column.as_deref())?,
        extra_column: names.read("extra_column", Some(&settings.extra_column))?,
        declared,
        timestamps: settings.timestamp_type,
        zone: time::zone(section, settings.timezone.as_deref(), false)?,
    };
    Ok(Arc::new(Rows {
        format: RowFormat::new(&schema),
        layout: Arc::new(schema.layout(settings.dictionary)),
        extra_column: schema.extra_column,
        misfits: context.warning("wrong_type").quoting_no_event(),
    }))
}

/// Reads the names of the columns that `columns` does not list.
struct Names<'a> {
    section: &'a Section,
    declared: &'a [Declared],
    taken: Vec<String>,
}

impl Names<'_> {
    fn read(&mut self, parameter: &str, typed: Option<&str>) -> Result<Option<String>, Invalid> {
        let typed = typed.unwrap_or_default().trim();
        let is_among = |words: &[&str]| words.iter().any(|it| it.eq_ignore_ascii_case(typed));
        let error = |message| self.section.error(parameter, message);
        if is_among(&OFF) {
            return Ok(None);
        } else if is_among(&ON) {
            return Err(error(
                "this takes the column's name, or `false` for none".to_owned(),
            ));
        }
        let name = column::column_name(typed).map_err(error)?;
        if self.taken.contains(&name) || self.declared.iter().any(|it| it.column.name == name) {
            let message = format!(
                "`{parameter}` adds the column `{name}`, and so does another line; give one of them another name"
            );
            let place = if self.section.has(parameter) {
                parameter
            } else {
                "columns"
            };
            return Err(self.section.error(place, message));
        }
        self.taken.push(name.clone());
        Ok(Some(name))
    }
}

struct Rows {
    format: RowFormat,
    layout: Arc<ParquetLayout>,
    extra_column: Option<String>,
    misfits: Warning,
}

impl Rows {
    #[cold]
    fn warn(&self, Misfit { column, kind }: &Misfit) {
        let (fate, place) = match &self.extra_column {
            Some(name) => ("kept in the column ", name.as_str()),
            None => ("dropped, since there is no ", "extra_column"),
        };
        let message = format_args!(
            "a value for the column `{column}` is no valid {kind}, and is {fate}`{place}`; \
             convert it in a filter, or add a column of another type"
        );
        self.misfits.raise(1, message);
    }
}

impl Format for Rows {
    fn write(&self, tag: &str, event: Event<'_>, scratch: &mut Scratch, out: &mut Vec<u8>) {
        if let Some(misfit) = self.format.write(tag, event, &mut scratch.text, out) {
            self.warn(misfit);
        }
    }

    fn container(&self) -> Option<Container> {
        Some(Container::Parquet(self.layout.clone()))
    }
}
