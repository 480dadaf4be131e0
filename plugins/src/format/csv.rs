//! Chosen fields as comma-separated values.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::api::{Format, LineShape, Scratch};
use logchute_core::field::Field;
use logchute_core::{Context, Plugin};
use logchute_event::{Event, Value, text};

use super::separators::{MissingFields, check_delimiter};

pub(crate) const PLUGIN: Plugin<dyn Format> = Plugin {
    name: "csv",
    summary: "Chosen fields as comma-separated values.",
    parameters: &[Csv::DECLARATION],
    configure,
};

parameters! {
    /// The columns.
    struct Csv {
        /// The fields to write, by name or as `$.a.b`.
        fields: Vec<Field>,
        /// What stands between them. `TAB` and `\t` mean a tab.
        delimiter: String = ",",
        /// Whether to quote every value, or only those that need it.
        force_quotes: bool = "true",
        /// Whether the format ends the line.
        add_newline: bool = "true",
    }
}

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Format>, Invalid> {
    let mut csv = Csv::read(section)?;
    csv.fields.retain(|field| !field.to_string().is_empty());
    if csv.fields.is_empty() {
        return Err(section.error("fields", "name at least one field"));
    }
    if ["TAB", "\\t"].contains(&csv.delimiter.as_str()) {
        csv.delimiter = "\t".to_owned();
    }
    check_delimiter(section, "delimiter", &csv.delimiter);
    let names: Vec<_> = csv.fields.iter().map(|field| &**field).collect();
    let missing_fields = MissingFields::new(&names, "fields", context);
    Ok(Arc::new(Rows {
        csv,
        missing_fields,
    }))
}

struct Rows {
    csv: Csv,
    missing_fields: MissingFields,
}

impl Csv {
    /// Ruby quotes a value that holds any one character of the delimiter.
    fn needs_quotes(&self, value: &[u8]) -> bool {
        let holds = |character: char| {
            let mut bytes = [0; 4];
            memchr::memmem::find(value, character.encode_utf8(&mut bytes).as_bytes()).is_some()
        };
        value.is_empty()
            || memchr::memchr3(b'"', b'\r', b'\n', value).is_some()
            || self.delimiter.chars().any(holds)
    }
}

impl Format for Rows {
    fn line_shape(&self) -> Option<LineShape> {
        Some(LineShape::Csv {
            fields: self.csv.fields.iter().map(|it| it.to_string()).collect(),
            delimiter: self.csv.delimiter.clone(),
        })
    }

    fn write(&self, _: &str, event: Event<'_>, scratch: &mut Scratch, out: &mut Vec<u8>) {
        let (csv, mut has_field) = (&self.csv, false);
        for (column, field) in csv.fields.iter().enumerate() {
            if column > 0 {
                out.extend_from_slice(csv.delimiter.as_bytes());
            }
            let value = field.get(event.record).unwrap_or(Value::Nil);
            has_field |= value != Value::Nil;
            let text = text::as_text(value, &mut scratch.text);
            if csv.force_quotes || (value != Value::Nil && csv.needs_quotes(text)) {
                quote(text, out);
            } else {
                out.extend_from_slice(text);
            }
        }
        if !has_field {
            self.missing_fields.raise();
        }
        if csv.add_newline {
            out.push(b'\n');
        }
    }
}

fn quote(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    let mut copied = 0;
    for quote in memchr::memchr_iter(b'"', text) {
        // The next run begins with the same quote, which doubles it.
        out.extend_from_slice(&text[copied..=quote]);
        copied = quote;
    }
    out.extend_from_slice(&text[copied..]);
    out.push(b'"');
}
