//! A Hadoop SequenceFile: the time in milliseconds as key, the line as value.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::api::{Format, Layout, LineShape, Scratch, Unit, ValueClass};
use logchute_core::{Context, Plugin};
use logchute_event::Event;

use super::{chomp, msgpack, plain};

pub(crate) const PLUGIN: Plugin<dyn Format> = Plugin {
    name: "sequence_file",
    summary: "A Hadoop SequenceFile: the time in milliseconds as key, the line as value.",
    parameters: &[Settings::DECLARATION],
    configure,
};

parameters! {
    /// The variant.
    struct Settings {
        /// The format of the line, which loses its line end. Its parameters go in the same section.
        line_format: String = "out_file",
        /// Whether the values are `Text` or `BytesWritable`.
        value_type: ValueClass = "text",
        /// Whether the output's `compress` works on blocks of records or on each value.
        compression_type: Unit = "block",
    }
}

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Format>, Invalid> {
    let settings = Settings::read(section)?;
    Ok(Arc::new(Keyed {
        line: plain(section, "line_format", &settings.line_format, context)?,
        is_text: settings.line_format != msgpack::PLUGIN.name,
        layout: Layout {
            value: settings.value_type,
            unit: settings.compression_type,
        },
    }))
}

/// A line with its key in front, for the codec to take apart.
struct Keyed {
    line: Arc<dyn Format>,
    is_text: bool,
    layout: Layout,
}

impl Format for Keyed {
    fn line_shape(&self) -> Option<LineShape> {
        self.line.line_shape()
    }

    fn write(&self, tag: &str, event: Event<'_>, scratch: &mut Scratch, out: &mut Vec<u8>) {
        out.extend(event.time.ticks::<1_000>().to_be_bytes());
        let start = out.len();
        self.line.write(tag, event, scratch, out);
        if self.is_text {
            chomp(out, start);
        }
    }

    fn sequence_file(&self) -> Option<Layout> {
        Some(self.layout)
    }
}
