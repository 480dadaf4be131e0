//! Chosen fields as comma-separated values.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::api::{Format, Scratch};
use logchute_core::field::Field;
use logchute_core::{Context, Plugin};
use logchute_event::{Event, Value, text};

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

fn configure(section: &Section, _: &Context) -> Result<Arc<dyn Format>, Invalid> {
    let mut csv = Csv::read(section)?;
    csv.fields.retain(|field| !field.to_string().is_empty());
    if csv.fields.is_empty() {
        return Err(section.error("fields", "name at least one field"));
    }
    if ["TAB", "\\t"].contains(&csv.delimiter.as_str()) {
        csv.delimiter = "\t".to_owned();
    }
    Ok(Arc::new(csv))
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

impl Format for Csv {
    fn write(&self, _: &str, event: Event<'_>, scratch: &mut Scratch, out: &mut Vec<u8>) {
        for (column, field) in self.fields.iter().enumerate() {
            if column > 0 {
                out.extend_from_slice(self.delimiter.as_bytes());
            }
            let value = field.get(event.record).unwrap_or(Value::Nil);
            let text = text::as_text(value, &mut scratch.text);
            if self.force_quotes || (value != Value::Nil && self.needs_quotes(text)) {
                quote(text, out);
            } else {
                out.extend_from_slice(text);
            }
        }
        if self.add_newline {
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
