//! Filters.

use std::sync::Arc;

use logchute_event::{Event, Time};

use super::{Holder, Mask};

/// A `<filter>`.
pub trait Filter: Send + Sync {
    /// Decides on one event. A changed record is appended to `rebuilt` as one MessagePack map.
    ///
    /// What `rebuilt` already holds belongs to earlier events, and must stay as it is.
    fn apply(&self, tag: &str, event: Event<'_>, rebuilt: &mut Vec<u8>) -> Filtered;

    /// The record that goes to `@ERROR` in place of the original, for an event that
    /// [`Filter::apply`] has failed on after changing it.
    fn failed_record(&self, _tag: &str, _event: Event<'_>) -> Option<Vec<u8>> {
        None
    }

    /// Its buffer, if it holds events back. Events then go there instead of to [`Filter::apply`].
    fn holder(&self) -> Option<Arc<dyn Holder>> {
        None
    }

    /// Set if it masks events, so that their text must not get out ahead of it.
    fn mask(&self) -> Option<&dyn Mask> {
        None
    }
}

/// What a filter decided.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Filtered {
    /// The event goes on as it is.
    Keep,
    /// The conf asks for the event to go no further.
    Drop,
    /// The rebuilt record goes on, with this time.
    Replace(Time),
    /// Several rebuilt records go on, which lie one after another, with these times and lengths.
    Split(Vec<(Time, usize)>),
    /// The original event goes to the `@ERROR` label, or is logged where there is none.
    Error {
        /// What was wrong with it.
        reason: String,
        /// What goes on besides: never another error.
        then: Box<Filtered>,
    },
}
