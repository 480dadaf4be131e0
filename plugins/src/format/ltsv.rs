//! The fields as `label:value`, separated by tabs.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::api::{Format, Scratch};
use logchute_core::{Context, Plugin};
use logchute_event::{Event, text};
use memchr::memmem::Finder;

use super::Ending;
use super::separators::{LineBreaks, LineEnd, Names, check_delimiter};

pub(crate) const PLUGIN: Plugin<dyn Format> = Plugin {
    name: "ltsv",
    summary: "The fields as `label:value`, separated by tabs.",
    parameters: &[
        Settings::DECLARATION,
        Ending::DECLARATION,
        LineBreaks::DECLARATION,
    ],
    configure,
};

parameters! {
    /// The separators.
    struct Settings {
        /// What stands between fields.
        delimiter: String = "\t",
        /// What stands between a label and its value.
        label_delimiter: String = ":",
        /// What a `delimiter` inside a value becomes. Unless set, a space.
        replacement: String = " ",
    }
}

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Format>, Invalid> {
    let settings = Settings::read(section)?;
    check_delimiter(section, "delimiter", &settings.delimiter);
    check_delimiter(section, "label_delimiter", &settings.label_delimiter);
    Ok(Arc::new(Ltsv {
        delimiter: Finder::new(&settings.delimiter).into_owned(),
        labels: Names::new(
            "key",
            [&settings.label_delimiter, &settings.delimiter],
            context,
        ),
        end: LineEnd::of(section, &settings.delimiter, context)?,
        settings,
    }))
}

struct Ltsv {
    settings: Settings,
    delimiter: Finder<'static>,
    labels: Names,
    end: LineEnd,
}

impl Format for Ltsv {
    fn write(&self, _: &str, event: Event<'_>, scratch: &mut Scratch, out: &mut Vec<u8>) {
        let start = out.len();
        for (label, value) in event.record.fields() {
            if out.len() > start {
                out.extend_from_slice(self.delimiter.needle());
            }
            self.labels
                .write(text::as_text(label, &mut scratch.text), out);
            out.extend_from_slice(self.settings.label_delimiter.as_bytes());
            let value = text::as_text(value, &mut scratch.text);
            let mut copied = 0;
            for found in self.delimiter.find_iter(value) {
                out.extend_from_slice(&value[copied..found]);
                out.extend_from_slice(self.settings.replacement.as_bytes());
                copied = found + self.delimiter.needle().len();
            }
            out.extend_from_slice(&value[copied..]);
        }
        self.end.write(start, out);
    }
}
