//! A filter's share of a frame. It adds to the tag how many holders the events have been in.
//!
//! Routes may lead from a holder back to itself. The count ends such a loop, and it keeps a full
//! buffer from waiting for itself: events wait for room only behind those that are as far on.

use logchute_core::api::{
    BoxFuture, Durable, Emitter, Position, Readiness, Receipt, Refusal, Staging,
};
use logchute_event::Event;

use super::store::ROOM_POLL;
use super::{Concat, stored};

/// How many holders one event may pass before that counts as a loop.
const MAX_HOLDERS_PASSED: u8 = 16;

pub(super) struct CountingStaging {
    filter: Concat,
    inner: Box<dyn Staging>,
    /// That of its events. Above 0, this staging and not `inner` makes them wait for room.
    holders_passed: u8,
    is_ready: bool,
}

impl CountingStaging {
    pub fn new(filter: Concat) -> Self {
        Self {
            inner: filter.output.stage(),
            filter,
            holders_passed: 0,
            is_ready: false,
        }
    }

    fn must_wait(&self) -> bool {
        if self.holders_passed == 0 || self.is_ready || self.inner.has_position() {
            return false;
        }
        let own = self.filter.shared.stores.lock().first().cloned();
        own.is_some_and(|store| store.is_full_for(self.holders_passed, self.filter.total_bytes))
    }
}

impl Staging for CountingStaging {
    fn push(
        &mut self,
        tag: &str,
        events: &[Event<'_>],
        emitter: &mut dyn Emitter,
    ) -> Result<(), Refusal> {
        let holders_passed = emitter.holders_passed();
        if holders_passed >= MAX_HOLDERS_PASSED {
            return Err(Refusal(format!(
                "the conf routes events in a loop through {}; see that a rewritten or relabelled \
                 event does not match that filter again",
                self.filter.name
            )));
        }
        // All events of a frame have the same count, so this comes before the first is pushed.
        if holders_passed != self.holders_passed {
            self.inner = self.filter.buffered().stage_without_limit();
            self.holders_passed = holders_passed;
        }
        let tag = stored::counted_tag(holders_passed, tag);
        self.inner.push(&tag, events, emitter)
    }

    fn set_position(&mut self, position: Position) {
        self.inner.set_position(position);
    }

    fn has_position(&self) -> bool {
        self.inner.has_position()
    }

    fn check(&mut self, receipt: Option<&Receipt>) -> Result<Readiness, Refusal> {
        self.is_ready = false;
        if self.must_wait() {
            return Ok(Readiness::After(Box::pin(tokio::time::sleep(ROOM_POLL))));
        }
        self.is_ready = true;
        self.inner.check(receipt)
    }

    fn has_stored(&self, receipt: &Receipt) -> bool {
        self.inner.has_stored(receipt)
    }

    fn submit(
        self: Box<Self>,
        receipt: Option<Receipt>,
    ) -> BoxFuture<'static, Result<Durable, Refusal>> {
        Box::pin(async move {
            while self.must_wait() {
                tokio::time::sleep(ROOM_POLL).await;
            }
            self.inner.submit(receipt).await
        })
    }
}
