//! How a section of the conf becomes a plugin.
//!
//! A [`Plugin`] describes one `@type`, a [`Table`] lists those of one kind, and the [`Registry`]
//! holds the tables. A plugin reaches the registry through its [`Context`].

mod context;
mod registry;
mod table;

pub use context::{Common, Context, PluginLevel, Process};
pub use registry::Registry;
pub use table::{Plugin, Reference, Table};
