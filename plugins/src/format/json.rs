//! The record as one line of JSON.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::api::{Format, LineShape, Scratch};
use logchute_core::{Context, Plugin};
use logchute_event::Event;
use logchute_event::json::{self, Style};

use super::Ending;

pub(crate) const PLUGIN: Plugin<dyn Format> = Plugin {
    name: "json",
    summary: "The record as one line of JSON.",
    parameters: &[Settings::DECLARATION, Ending::DECLARATION],
    configure,
};

parameters! {
    /// The encoder.
    struct Settings {
        /// Whose floats to write: `oj` has `1000000000000000.0` where any other has `1.0e+15`.
        json_parser: String = "oj",
    }
}

fn configure(section: &Section, _: &Context) -> Result<Arc<dyn Format>, Invalid> {
    let style = match Settings::read(section)?.json_parser.as_str() {
        "oj" => Style::Oj,
        _ => Style::Generate,
    };
    let ending = Ending::of(section)?;
    Ok(Arc::new(Json { style, ending }))
}

pub(super) struct Json {
    pub(super) style: Style,
    pub(super) ending: &'static [u8],
}

impl Format for Json {
    fn line_shape(&self) -> Option<LineShape> {
        Some(LineShape::Json)
    }

    fn write(&self, _: &str, event: Event<'_>, _: &mut Scratch, out: &mut Vec<u8>) {
        json::write(event.record.bytes(), self.style, out);
        out.extend_from_slice(self.ending);
    }
}
