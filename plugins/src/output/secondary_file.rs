//! `@type secondary_file`: keeps on this machine what an output has given up on.

use std::sync::Arc;

use logchute_conf::{Invalid, Parameters, Section, parameters};
use logchute_core::api::Output;
use logchute_core::{Context, Plugin};
use logchute_delivery::Buffering;

use super::file::Layout;
use crate::codec::{self, Encoding};
use crate::format;

/// The `secondary_file` output.
pub const PLUGIN: Plugin<dyn Output> = Plugin {
    name: "secondary_file",
    summary: "As a `<secondary>`, writes the lines that its primary gave up on to local files.",
    parameters: &[Settings::DECLARATION, codec::Settings::DECLARATION],
    configure,
};

parameters! {
    /// The files. Both names take `${chunk_id}` and the placeholders of the primary's path.
    struct Settings {
        /// Their folder.
        directory: String,
        /// Their name.
        basename: String = "dump.bin",
        /// True adds each batch to one file. False gives each a file, numbered from `.0`.
        append: bool = "false",
    }
}

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Output>, Invalid> {
    let Some(buffering) = Buffering::inherited(section, context) else {
        let message = "`secondary_file` stands only in <secondary>; here, use `file`";
        return Err(section.error("@type", message));
    };
    let settings = Settings::read(section);
    let encoding = Encoding::of_output(
        section,
        context,
        format::configure(section, context, "out_file"),
    );
    let (settings, encoding) = (settings?, encoding?);
    if settings.basename.contains('/') {
        return Err(section.error("basename", "a folder belongs in `directory`"));
    }
    if settings.append && encoding.spec.is_parquet() {
        return Err(section.error("append", "Parquet cannot be appended to; remove this line"));
    }
    let index = if settings.append { "" } else { ".%{index}" };
    let layout = Layout {
        parameter: "directory",
        path: format!("{}/{}{index}", settings.directory, settings.basename),
        encoding,
        buffering,
        late: None,
        roll: None,
    };
    layout.output(PLUGIN.name, section, context, None)
}
