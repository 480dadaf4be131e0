//! What a running collector tells about itself.
//!
//! Every answer is made from one [`Snapshot`] of the pipeline, taken when it is asked for. The
//! `monitor_agent` and `prometheus` inputs serve the same routes and add their own. `notices`
//! works out the state.

pub mod fluentd;
pub mod report;

mod exposition;
mod history;
mod metrics;
mod notices;
mod observer;
mod process;
mod senders;
mod snapshot;
mod tail;
mod words;

pub use exposition::{METRICS_CONTENT_TYPE, is_label_name};
pub use metrics::DROPPED_LOG_LINES;
pub use observer::Observer;
pub use snapshot::Snapshot;
pub use words::duration;

/// Where `monitor_agent` listens by default, as in Fluentd.
pub const AGENT_PORT: u16 = 24220;
