//! A log collector that writes Fluentd and Fluent Bit events to HDFS exactly once.
//!
//! A conf is loaded into a `Blueprint`, which has no effect outside the process. A `Collector`
//! starts its plugins, and `routing` carries events between them.
//!
//! # Invariants
//!
//! - Outputs start before the inputs that feed them, and stop after them.
//! - A reload takes effect entirely or not at all, and never splits a frame between two confs.
//! - A frame is durable only once every output that took some of it has stored its share.
//!
//! Start with `commands/mod.rs` for the command line, `collector/mod.rs` for the life of the
//! process, and `routing/frame.rs` to follow an event.

mod allocator;
mod blueprint;
mod collector;
mod commands;
mod conf_source;
mod logging;
mod printable;
mod routing;
mod run;

use blueprint::Blueprint;
use collector::Collector;
pub use commands::main;
// For `tests/releases`.
#[doc(hidden)]
pub use commands::manual::{SYSTEM_PARAMETERS, command_line};
use conf_source::ConfSource;
use logchute_core::Process;
