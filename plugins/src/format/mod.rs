//! Formats: how an event becomes one record of a file.
//!
//! A format refuses no event and only appends, so a frame's records can lie in one buffer. It holds
//! no state: what lasts between events is in the caller's [`Scratch`](logchute_core::api::Scratch), and no lock is needed.
//!
//! Formats wrap one another. From the outside in: `line` under `webhdfs`, `inject`, a head such as
//! that of `out_file`, and the format of the record itself.

pub(crate) mod csv;
pub(crate) mod hash;
pub(crate) mod inject;
pub(crate) mod json;
mod line;
pub(crate) mod ltsv;
pub(crate) mod msgpack;
pub(crate) mod out_file;
pub(crate) mod parquet;
mod separators;
pub(crate) mod sequence_file;
pub(crate) mod single_value;
pub(crate) mod stdout;
#[cfg(test)]
mod tests;
mod time;
pub(crate) mod tsv;

use std::sync::Arc;

use logchute_conf::{Invalid, Naming, Parameters, Section, choices, parameters};
use logchute_core::Context;
use logchute_core::api::Format;

pub use inject::{FlatInjectSettings, InjectSettings};
pub use line::{LineSettings, for_webhdfs};
pub(crate) use separators::check_delimiter;
pub use time::ZoneSettings;

/// Reads `<format>` and `<inject>`, or their v0.12 parameters, for a plugin other than `webhdfs`.
pub fn configure(
    section: &Section,
    context: &Context,
    default_type: &str,
) -> Result<Arc<dyn Format>, Invalid> {
    let own = section.section("format");
    let name = match &own {
        Some(own) => {
            context
                .registry()
                .table::<dyn Format>()
                .select(own, Some(default_type))?
                .name
        }
        None => section.get("format").unwrap_or(default_type),
    };
    let (holder, naming) = match &own {
        Some(own) => (own, Naming::Current),
        None => (section, Naming::Flat),
    };
    let format = match name {
        _ if name == out_file::PLUGIN.name => out_file::configure_local(holder, naming, context),
        _ if name == stdout::PLUGIN.name => stdout::configure(holder, naming, context),
        _ if name == parquet::PLUGIN.name => (parquet::PLUGIN.configure)(holder, context),
        _ => plain(holder, "format", name, context),
    };
    inject::around_with_flat_names(format, section, context)
}

/// Configures a format of lines that wraps no other, which the parameter `key` of `section` has named.
pub(crate) fn plain(
    section: &Section,
    key: &str,
    name: &str,
    context: &Context,
) -> Result<Arc<dyn Format>, Invalid> {
    let others = [
        parquet::PLUGIN.name,
        sequence_file::PLUGIN.name,
        stdout::PLUGIN.name,
    ];
    let plain = context.registry().table::<dyn Format>().plugins.iter();
    let plain = plain.filter(|plugin| !others.contains(&plugin.name));
    let Some(plugin) = plain.clone().find(|plugin| plugin.name == name) else {
        let names = plain
            .map(|plugin| plugin.name)
            .collect::<Vec<_>>()
            .join(", ");
        return Err(section.error(key, format!("`{name}` is not one of {names}")));
    };
    (plugin.configure)(section, context)
}

/// Removes one line end from what was appended after `start`.
fn chomp(out: &mut Vec<u8>, start: usize) {
    for byte in [b'\n', b'\r'] {
        if out[start..].ends_with(&[byte]) {
            out.pop();
        }
    }
}

choices! {
    /// A line end.
    pub enum Newline {
        Lf = "lf",
        Crlf = "crlf",
    }
}

impl Newline {
    fn bytes(self) -> &'static [u8] {
        match self {
            Self::Lf => b"\n",
            Self::Crlf => b"\r\n",
        }
    }
}

parameters! {
    /// How a line ends.
    pub struct Ending {
        /// Whether the format ends the line.
        add_newline: bool = "true",
        /// What it ends the line with.
        newline: Newline = "lf",
    }
}

impl Ending {
    fn of(section: &Section) -> Result<&'static [u8], Invalid> {
        let ending = Self::read(section)?;
        Ok(match ending.add_newline {
            true => ending.newline.bytes(),
            false => b"",
        })
    }
}
