//! The local time, the tag and the record, for a person to read.

use std::sync::Arc;

use logchute_conf::{Invalid, Naming, Parameters, Section, parameters};
use logchute_core::api::{Format, Scratch};
use logchute_core::{Context, Plugin};
use logchute_event::{Event, Zone};

use super::separators::Names;
use super::time::TimeFormat;
use super::{chomp, plain};

pub(crate) const PLUGIN: Plugin<dyn Format> = Plugin {
    name: "stdout",
    summary: "The local time, the tag and the record, for a person to read.",
    parameters: &[Settings::DECLARATION],
    configure: |section, context| configure(section, Naming::Current, context),
};

parameters! {
    /// The parts of the line.
    struct Settings {
        /// The format of the record. Its parameters go in the same section.
        output_type flat "output_type": String = "json",
        /// A `strftime` format for the time.
        time_format: String = "%Y-%m-%d %H:%M:%S.%N %z",
    }
}

pub(super) fn configure(
    section: &Section,
    naming: Naming,
    context: &Context,
) -> Result<Arc<dyn Format>, Invalid> {
    let settings = Settings::read_as(section, naming)?;
    Ok(Arc::new(Stdout {
        time: TimeFormat::new(Some(&settings.time_format), Zone::local()),
        tags: Names::new("tag", [""; 2], context),
        body: plain(section, "output_type", &settings.output_type, context)?,
    }))
}

struct Stdout {
    time: TimeFormat,
    tags: Names,
    body: Arc<dyn Format>,
}

impl Format for Stdout {
    fn write(&self, tag: &str, event: Event<'_>, scratch: &mut Scratch, out: &mut Vec<u8>) {
        self.time.write(event.time, &mut scratch.line_time, out);
        out.push(b' ');
        self.tags.write(tag.as_bytes(), out);
        out.extend_from_slice(b": ");
        let start = out.len();
        self.body.write(tag, event, scratch, out);
        chomp(out, start);
        out.push(b'\n');
    }
}
