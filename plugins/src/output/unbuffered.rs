//! The common part of outputs that store nothing.

use std::sync::Arc;

use logchute_core::Context;
use logchute_core::api::{
    BoxFuture, Durable, Emitter, Output, OutputCounters, OutputStatus, Receipt, Refusal, Staging,
};
use logchute_event::Event;

/// What such an output does with events.
pub trait Handler: Send + Sync + 'static {
    /// Whether the events that it takes count as written. If not, they count as dropped.
    fn writes(&self) -> bool {
        true
    }

    /// Deals with a run of events at once.
    fn handle(
        &self,
        tag: &str,
        events: &[Event<'_>],
        emitter: &mut dyn Emitter,
    ) -> Result<(), Refusal>;
}

/// The status of an output of type `kind` that has no buffer of its own.
pub(super) fn status(kind: &'static str, context: &Context) -> OutputStatus {
    OutputStatus {
        kind,
        id: context.name().into(),
        counters: context.kept(),
        ..OutputStatus::default()
    }
}

/// Counts a frame whose events are written as soon as they are received.
pub(super) fn count_frame(counters: &OutputCounters, events: u64) {
    counters.frames.add(1);
    counters.received.add(events);
    counters.written.add(events);
}

/// An output made from a [`Handler`].
pub struct Unbuffered<H> {
    status: OutputStatus,
    handler: Arc<H>,
}

impl<H: Handler> Unbuffered<H> {
    /// An output of type `kind` that counts events and gives them to `handler`.
    pub fn output(kind: &'static str, context: &Context, handler: H) -> Arc<dyn Output> {
        let status = status(kind, context);
        let handler = Arc::new(handler);
        Arc::new(Self { status, handler })
    }
}

impl<H: Handler> Output for Unbuffered<H> {
    fn stage(&self) -> Box<dyn Staging> {
        Box::new(Handled {
            handler: self.handler.clone(),
            counters: self.status.counters.clone(),
            events: 0,
        })
    }

    fn status(&self) -> OutputStatus {
        self.status.clone()
    }

    fn as_any(&self) -> &dyn std::any::Any {
        self
    }
}

struct Handled<H> {
    handler: Arc<H>,
    counters: Arc<OutputCounters>,
    events: u64,
}

impl<H: Handler> Staging for Handled<H> {
    fn push(
        &mut self,
        tag: &str,
        events: &[Event<'_>],
        emitter: &mut dyn Emitter,
    ) -> Result<(), Refusal> {
        self.handler.handle(tag, events, emitter)?;
        self.events += events.len() as u64;
        Ok(())
    }

    fn submit(self: Box<Self>, _: Option<Receipt>) -> BoxFuture<'static, Result<Durable, Refusal>> {
        if self.handler.writes() {
            count_frame(&self.counters, self.events);
        } else {
            self.counters.received.add(self.events);
            self.counters.dropped.add(self.events);
        }
        Box::pin(async { Ok(Box::pin(async { Ok(()) }) as Durable) })
    }
}
