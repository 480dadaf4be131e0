//! What a running collector tells about itself.
//!
//! Every answer is made from one [`Snapshot`] of the pipeline, taken when it is asked for. The
//! `monitor_agent` and `prometheus` inputs serve the same routes and add their own.

pub mod report;

pub(crate) mod exposition;
pub(crate) mod fluentd;
pub(crate) mod server;

mod history;
mod metrics;
mod page;
mod process;
mod snapshot;

pub(crate) use snapshot::Snapshot;

/// Where `monitor_agent` listens by default, as in Fluentd.
pub const AGENT_PORT: u16 = 24220;
