//! Filters that hold events back, such as `concat`.
//!
//! Such a filter lets events go in other groups than they came in, and by timeouts that a replay
//! would not repeat. So a route ends at it, as at an output, and the events are stored there with
//! their frame's receipt or position. What it lets go begins a new frame at the next rule.

use std::sync::Arc;

use logchute_event::Event;

use super::{BoxFuture, Frame, Output, Refusal};

/// The buffer of a filter that holds events.
///
/// [`Output::stop`] leaves what it holds on disk. [`Output::drained`] lets that go, unless a
/// successor has taken the buffer. Both end before the outputs of the same conf are stopped.
pub trait Holder: Output {
    /// Whether events with this tag come here. The others go to [`Filter::apply`](super::Filter::apply).
    fn takes(&self, tag: &str) -> bool;

    /// Lets it pass events on, since every output has started. It drops `onward` when it stops.
    fn connect(&self, onward: Arc<dyn Onward>);

    /// Resolves once the events that it has stored so far are passed on, held, or held up.
    fn caught_up(&self) -> BoxFuture<'_, ()>;
}

/// The routes that lead on from a [`Holder`].
pub trait Onward: Send + Sync {
    /// Routes `runs` into a frame, which is then ready to be submitted. The events have been in
    /// `holders_passed` holders, this one included.
    fn frame(
        &self,
        tag: &str,
        holders_passed: u8,
        runs: &[(Target<'_>, &[Event<'_>])],
    ) -> Result<Box<dyn Frame>, Refusal>;
}

/// Where events go from a [`Holder`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target<'a> {
    /// To the rule after the filter.
    NextRule,
    /// To the top of this label.
    Label(&'a str),
    /// To `@ERROR` for this reason, or to the log where there is none.
    Error(&'a str),
    /// To `@ERROR` for this reason, or to the next rule where there is none.
    ErrorOrNextRule(&'a str),
}
