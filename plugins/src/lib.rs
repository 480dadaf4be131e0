//! The inputs, filters, parsers, formats, codecs and outputs of logchute.
//!
//! [`api`] says what each kind does at run time, and [`table`] lists every `@type`.

pub mod api;
pub mod buffered;
pub mod codec;
pub mod forward;
pub mod input;
pub mod monitor;
pub mod net;
pub mod output;
pub mod plural;
pub mod table;

mod advice;
mod context;
mod field;
mod filter;
mod format;
mod parse;
mod pattern;
mod pipeline;
mod plugin;
mod regexp;
mod system;
#[cfg(test)]
mod testing;

pub use context::{Common, Context, PluginLevel, Process};
pub use pattern::Pattern;
pub use pipeline::{Pipeline, Plugins, RoutingCounters, Running};
pub use plugin::{Plugin, Reference, Table};
pub use system::{LogLevel, Permission, System};

/// Compiles the guide's example.
#[cfg(doctest)]
#[doc = include_str!("../../docs/plugins.md")]
struct Guide;
