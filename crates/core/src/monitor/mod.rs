//! What a running collector tells about itself.
//!
//! Every answer is made from one [`Snapshot`] of the pipeline, taken when it is asked for. The
//! `monitor_agent` and `prometheus` inputs serve the same routes and add their own.

pub mod exposition;
pub mod fluentd;
pub mod history;
pub mod metrics;
pub mod process;
pub mod report;

mod snapshot;

pub use snapshot::Snapshot;

/// Where `monitor_agent` listens by default, as in Fluentd.
pub const AGENT_PORT: u16 = 24220;
