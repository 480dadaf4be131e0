//! What plugins are written against: their traits, their context, and what they all use.
//!
//! Start with [`api`], which says what each kind of plugin does at run time and when a frame may
//! be acknowledged. [`Plugin`], [`Table`] and [`Context`] turn a section of the conf into a plugin.
//! [`placeholder`] resolves paths, [`regexp`] runs Ruby's patterns, and [`monitor`] turns the
//! plugins' counters into metrics and the status report.
//!
//! # Invariants
//!
//! - This crate knows no plugin and no destination. A plugin gets another from the [`Registry`].
//! - Configuring a plugin has no effect outside the process.
//! - Nothing here opens a socket or writes a file.

pub mod api;
pub mod column;
pub mod field;
pub mod monitor;
pub mod placeholder;
pub mod plural;
pub mod testing;

mod line_queue;
mod pattern;
mod pipeline;
mod plugin;
mod system;
mod warning;

pub use line_queue::LineQueue;
pub use logchute_regexp as regexp;
pub use pattern::Pattern;
pub use pipeline::{Pipeline, Plugins, RoutingCounters, Running};
pub use plugin::{Common, Context, Plugin, PluginLevel, Process, Reference, Registry, Table};
pub use system::{LogLevel, Permission, System};
pub use warning::Warning;
