//! Inputs: where events come from.

pub mod debug_agent;
pub mod forward;
pub mod http;
#[cfg(feature = "kafka")]
pub mod kafka;
pub mod kafka_folders;
pub mod messages;
pub mod monitor_agent;
pub mod prometheus;
pub mod prometheus_monitor;
pub mod sample;
pub mod stock;
pub mod tail;

mod inert;
mod run;
