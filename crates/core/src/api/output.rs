//! Outputs.

use std::sync::Arc;
use std::time::Instant;

use logchute_conf::Section;
use logchute_event::Event;

use super::{BoxFuture, OutputStatus, Position, Receipt, StartError, StreamId, TableStatus};

/// Resolves once a submitted frame is on disk. Dropping it does not withdraw the frame.
pub type Durable = BoxFuture<'static, Result<(), Refusal>>;

/// Why a frame was not stored. Its sender gets no ack.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

/// A `<match>` or a `<store>`.
pub trait Output: Send + Sync {
    /// Opens the buffer and begins to deliver. Every output of a conf is configured before the
    /// first is started. On a reload, an output takes the buffer of the one it replaces.
    fn start(&self) -> BoxFuture<'_, Result<(), StartError>> {
        Box::pin(async { Ok(()) })
    }

    /// Begins this output's share of a frame.
    fn stage(&self) -> Box<dyn Staging>;

    /// Makes everything that waits due now.
    fn flush(&self) {}

    /// Resolves once nothing waits here or a successor has taken the buffer. After a reload, a
    /// replaced output runs until then and is then stopped.
    fn drained(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }

    /// Flushes if the conf asks for that, and stops by `deadline`. What is left stays on disk.
    fn stop(&self, _deadline: Instant) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }

    /// Counters and backlog at this moment.
    fn status(&self) -> OutputStatus;

    /// The table that it keeps in a metastore, if any.
    fn table_status(&self) -> Option<TableStatus> {
        None
    }

    /// Why a crash may double a batch, if the conf would be exact with more rights.
    fn at_least_once(&self) -> Option<String> {
        None
    }

    /// The `<store>` or `<secondary>` outputs inside this one, which it starts, flushes and stops itself.
    fn stores(&self) -> Vec<Arc<dyn Output>> {
        Vec::new()
    }

    /// The section of each of its stores, unless those are its `<store>`s and its `<secondary>`.
    fn store_sections(&self) -> Option<Vec<Section>> {
        None
    }

    /// The name of the store that gets the events with this tag, if the tag chooses one.
    fn store_for(&self, _tag: &str) -> Option<&str> {
        None
    }

    /// The position of the last frame of `stream` that it has stored or queued.
    fn last_position(&self, stream: StreamId) -> Option<Position> {
        let stores = self.stores().into_iter();
        let positions = stores.filter_map(|store| store.last_position(stream));
        positions.max_by_key(|position| position.end)
    }

    /// Forgets these streams. A crash may bring them back.
    fn forget_positions(&self, streams: &[StreamId]) {
        for store in self.stores() {
            store.forget_positions(streams);
        }
    }

    /// Lets commands such as `check` recognise a kind of output.
    fn as_any(&self) -> &dyn std::any::Any;
}

/// The answer of [`Staging::check`].
pub enum Readiness {
    /// The events can be queued now.
    Ready,
    /// Wait for this, and ask again.
    After(BoxFuture<'static, ()>),
}

impl Readiness {
    /// Ready if all `answers` are. It asks for none after the first that is not.
    pub fn of_all(
        answers: impl IntoIterator<Item = Result<Self, Refusal>>,
    ) -> Result<Self, Refusal> {
        let mut answers = answers.into_iter();
        let unready = answers.find(|answer| !matches!(answer, Ok(Self::Ready)));
        unready.unwrap_or(Ok(Self::Ready))
    }
}

/// One output's share of a frame. Dropping it stores nothing.
pub trait Staging: Send {
    /// Takes a run of events. Outputs that only reroute hand them back through `emitter`.
    fn push(
        &mut self,
        tag: &str,
        events: &[Event<'_>],
        emitter: &mut dyn Emitter,
    ) -> Result<(), Refusal>;

    /// Has `position` stored with the events. It is called before [`Staging::check`].
    fn set_position(&mut self, _position: Position) {}

    /// Whether this output already has the frame with that position.
    fn has_position(&self) -> bool {
        false
    }

    /// Says whether [`Staging::submit`] would queue the events now. Nothing is pushed after this.
    ///
    /// A frame with several outputs asks each, until all are ready in one round, and only then
    /// submits. So asking must reserve nothing, and a `submit` that follows [`Readiness::Ready`]
    /// must neither wait nor refuse for want of room.
    fn check(&mut self, _receipt: Option<&Receipt>) -> Result<Readiness, Refusal> {
        Ok(Readiness::Ready)
    }

    /// Whether this output already has the frame, which is then a re-send.
    fn has_stored(&self, _receipt: &Receipt) -> bool {
        false
    }

    /// Waits for room and queues the events, unless `receipt` or their position shows a re-send.
    /// Dropping the future while it waits stores and counts nothing.
    fn submit(
        self: Box<Self>,
        receipt: Option<Receipt>,
    ) -> BoxFuture<'static, Result<Durable, Refusal>>;
}

/// Takes events back into the routing of the same frame.
pub trait Emitter {
    /// Routes `events` from the top of `label`, or of the current label.
    fn emit(&mut self, label: Option<&str>, tag: &str, events: &[Event<'_>])
    -> Result<(), Refusal>;

    /// Sends an event to the `@ERROR` label, or logs it where there is none.
    fn emit_error(&mut self, tag: &str, event: Event<'_>, reason: &str) -> Result<(), Refusal>;

    /// Whether the source of this frame learns of a refusal, and so can keep the events.
    fn has_ack(&self) -> bool {
        true
    }

    /// How many [`Holder`](super::Holder)s the events of this frame have been in.
    fn holders_passed(&self) -> u8 {
        0
    }
}
