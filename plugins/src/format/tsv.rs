//! Chosen fields separated by tabs, with nothing escaped.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::api::{Format, LineShape, Scratch};
use logchute_core::{Context, Plugin, Warning};
use logchute_event::{Event, Value, text};
use memchr::memmem::Finder;

use super::Ending;
use super::separators::{LineBreaks, LineEnd, MissingFields, check_delimiter};

pub(crate) const PLUGIN: Plugin<dyn Format> = Plugin {
    name: "tsv",
    summary: "Chosen fields separated by tabs, with nothing escaped.",
    parameters: &[
        Settings::DECLARATION,
        Ending::DECLARATION,
        LineBreaks::DECLARATION,
    ],
    configure,
};

parameters! {
    /// The columns.
    struct Settings {
        /// The fields to write.
        keys: Vec<String>,
        /// What stands between them.
        delimiter: String = "\t",
    }
}

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Format>, Invalid> {
    let Settings { keys, delimiter } = Settings::read(section)?;
    check_delimiter(section, "delimiter", &delimiter);
    Ok(Arc::new(Columns::new(
        (keys, "keys"),
        &delimiter,
        section,
        context,
    )?))
}

/// The values of some fields, as text.
pub(super) struct Columns {
    keys: Vec<String>,
    delimiter: Finder<'static>,
    /// Stands for a field that is nil or missing.
    pub(super) null_value: String,
    end: LineEnd,
    missing_fields: MissingFields,
    /// None if there is no delimiter.
    delimiter_in_field: Option<Warning>,
}

impl Columns {
    /// `parameter` has given the keys, and `section` says how the line ends.
    pub(super) fn new(
        (keys, parameter): (Vec<String>, &str),
        delimiter: &str,
        section: &Section,
        context: &Context,
    ) -> Result<Self, Invalid> {
        Ok(Self {
            delimiter: Finder::new(delimiter).into_owned(),
            null_value: String::new(),
            end: LineEnd::of(section, delimiter, context)?,
            missing_fields: MissingFields::new(&keys, parameter, context),
            delimiter_in_field: (!delimiter.is_empty())
                .then(|| context.warning("delimiter_in_field")),
            keys,
        })
    }
}

impl Format for Columns {
    fn line_shape(&self) -> Option<LineShape> {
        Some(LineShape::Delimited {
            fields: self.keys.clone(),
            delimiter: String::from_utf8_lossy(self.delimiter.needle()).into_owned(),
            null_text: self.null_value.clone(),
            last_takes_rest: false,
        })
    }

    fn write(&self, _: &str, event: Event<'_>, _: &mut Scratch, out: &mut Vec<u8>) {
        let (line_start, mut has_field, mut split_key) = (out.len(), false, None);
        for (column, key) in self.keys.iter().enumerate() {
            if column > 0 {
                out.extend_from_slice(self.delimiter.needle());
            }
            let (start, value) = (out.len(), event.record.get(key));
            has_field |= value.is_some();
            match value {
                None | Some(Value::Nil) => out.extend_from_slice(self.null_value.as_bytes()),
                Some(value) => text::to_s(value, out),
            }
            if self.delimiter.find(&out[start..]).is_some() {
                split_key = Some(key);
            }
        }
        if !has_field {
            self.missing_fields.raise();
        }
        if let (Some(key), Some(warning)) = (split_key, &self.delimiter_in_field) {
            let message = format_args!(
                "the value of `{key}` holds the delimiter, so a reader will see a column too many, \
                 as in Fluentd; choose a delimiter that no value holds, or the `csv` format"
            );
            warning.raise(1, message);
        }
        self.end.write(line_start, out);
    }
}
