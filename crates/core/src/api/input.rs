//! Inputs, and the router they feed.

use std::sync::Arc;
use std::time::Instant;

use logchute_event::Event;

use super::{
    BoxFuture, Durable, InputCounters, KafkaStatus, Position, Readiness, Receipt, Refusal,
    StartError, StreamId, TailStatus, Watermark,
};

/// A `<source>`.
pub trait Input: Send + Sync {
    /// Opens the sockets and serves them in the background.
    fn start(&self, router: Arc<dyn Router>) -> BoxFuture<'_, Result<(), StartError>>;

    /// On a reload, takes the sockets and connections of `running`, whose router stays valid.
    ///
    /// False means that they do not suit this input, which is then started in the usual way.
    fn take_over(&self, running: &dyn Input, router: Arc<dyn Router>) -> bool;

    /// Stops reading, and resolves once what has been read is stored or refused.
    fn stop(&self) -> BoxFuture<'_, ()>;

    /// Comes before [`Input::stop`] when the collector leaves for good. It stores what the source
    /// has given to this collector alone, and says what is left of that at `deadline`.
    fn drain(&self, _deadline: Instant) -> BoxFuture<'_, Option<String>> {
        Box::pin(async { None })
    }

    /// What this input has received.
    fn counters(&self) -> Arc<InputCounters>;

    /// The files that it follows, if it is an input of that kind.
    fn tail_status(&self) -> Option<TailStatus> {
        None
    }

    /// The topics that it reads, if it is an input of that kind.
    fn kafka_status(&self) -> Option<KafkaStatus> {
        None
    }

    /// How far it has read, if completion markers are to wait for it.
    fn watermark(&self) -> Option<&Watermark> {
        None
    }

    /// Lets [`Input::take_over`] recognise its own kind.
    fn as_any(&self) -> &dyn std::any::Any;
}

/// The way from an input to the outputs.
pub trait Router: Send + Sync {
    /// Begins a group of events that is stored entirely or not at all.
    fn frame(&self) -> Box<dyn Frame>;

    /// The name of the output that stores events with this tag, if the tag alone tells that.
    ///
    /// An input asks only while an output is full, to leave further frames for it unread.
    fn output_name(&self, _tag: &str) -> Option<String> {
        None
    }

    /// The position of the last frame of `stream` that any output has stored or queued.
    fn last_position(&self, _stream: StreamId) -> Option<Position> {
        None
    }

    /// Lets the outputs forget these streams, of which no frame will be submitted again.
    fn forget_positions(&self, _streams: &[StreamId]) {}
}

/// Events on their way to the outputs. Dropping it stores nothing.
pub trait Frame: Send {
    /// Routes, filters and formats a run of events, on the calling thread.
    fn emit(&mut self, tag: &str, events: &[Event<'_>]) -> Result<(), Refusal>;

    /// Sends an event that the input could not parse to `@ERROR`, or logs it where there is none.
    fn emit_error(&mut self, _tag: &str, _event: Event<'_>, reason: &str) -> Result<(), Refusal> {
        Err(Refusal(reason.to_owned()))
    }

    /// Labels the frame with its place in a stream, which then counts instead of any receipt.
    fn set_position(&mut self, _position: Position) {}

    /// Says that the source cannot keep these events if they are refused. Call it before any `emit`.
    fn set_without_ack(&mut self) {}

    /// Says whether every output has room now, and reserves nothing. Nothing is emitted after this.
    fn check(&mut self) -> Result<Readiness, Refusal> {
        Ok(Readiness::Ready)
    }

    /// Waits until every output has room, and then queues the frame in all of them, behind those
    /// submitted before it. Dropping the future while it waits for room stores nothing.
    fn submit(
        self: Box<Self>,
        receipt: Option<Receipt>,
    ) -> BoxFuture<'static, Result<Durable, Refusal>>;
}
