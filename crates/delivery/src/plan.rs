//! An output's settings, format and destination.

use std::sync::Arc;

use logchute_core::api::Format;
use logchute_event::FieldPath;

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

impl Plan {
    /// The fields that are stored with each record: those of its key, then those that only the
    /// `<secondary>` needs.
    pub(crate) fn stored_fields(&self) -> impl Iterator<Item = &FieldPath> {
        let secondary = &self.buffering.secondary_fields;
        self.destination.fields().iter().chain(secondary)
    }
}
