//! An output's settings, format and destination.

use std::sync::Arc;

use logchute_core::api::Format;

use crate::destination::Destination;
use crate::settings::Buffering;

/// What the parts of one output share.
pub struct Plan {
    /// The output's name, for logs.
    pub name: String,
    /// Its `<buffer>`.
    pub buffering: Buffering,
    /// Turns an event into a record.
    pub format: Arc<dyn Format>,
    /// Where records go.
    pub destination: Arc<dyn Destination>,
}
