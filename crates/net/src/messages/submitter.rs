//! Hands batches to the outputs, and counts every event as stored or as lost.

use std::sync::Arc;

use logchute_core::Warning;
use logchute_core::api::{Frame, InputCounters, Refusal, Router};
use tokio::sync::Semaphore;

use super::Batch;
use crate::cpu;

/// How many frames may wait for their sync while more is read.
const WINDOW_FRAMES: u32 = 16;

/// Submits batches one after the other, for an input that has no ack to give.
#[derive(Clone)]
pub struct Submitter {
    counters: Arc<InputCounters>,
    not_stored: Warning,
    window: Arc<Semaphore>,
}

/// Events that count as lost if this is dropped, which happens when a stop gives up waiting.
struct Unsubmitted<'a>(usize, &'a Submitter);

impl Drop for Unsubmitted<'_> {
    fn drop(&mut self) {
        self.1.abandon(self.0);
    }
}

impl Submitter {
    /// The kind of the warning that counts lost events.
    pub const NOT_STORED: &str = "not_stored";

    /// A submitter that counts in `counters`, and in a warning of the kind [`Self::NOT_STORED`].
    pub fn new(counters: Arc<InputCounters>, not_stored: Warning) -> Self {
        Self {
            counters,
            not_stored,
            window: Arc::new(Semaphore::new(WINDOW_FRAMES as usize)),
        }
    }

    /// Waits for room in the outputs, and queues the events there.
    pub async fn submit(&self, batch: Batch, router: &dyn Router) {
        self.count_omissions(&batch);
        let len = batch.len();
        if len == 0 {
            return;
        }
        let mut unsubmitted = Unsubmitted(len, self);
        if let Ok(frame) = cpu::run(batch.is_large(), || batch.frame(0..len, router)) {
            drop(batch);
            self.queue(Ok(frame), len).await;
            unsubmitted.0 = 0;
            return;
        }
        // A refusal spoils the whole frame, and may be the fault of one event.
        for place in 0..len {
            let frame = cpu::run(batch.is_large(), || batch.frame(place..place + 1, router));
            self.queue(frame, 1).await;
            unsubmitted.0 -= 1;
        }
    }

    /// Resolves once all that has been submitted is on disk, or has failed.
    pub async fn settle(&self) {
        // The semaphore is never closed.
        let _ = self.window.acquire_many(WINDOW_FRAMES).await;
    }

    /// Counts what was decoded and did not become an event of the batch.
    pub(super) fn count_omissions(&self, batch: &Batch) {
        self.counters.invalid_entries.add(batch.invalid);
        if batch.excess > 0 {
            let message = "one message holds too many records, and the last of them are lost; \
                           send smaller arrays";
            self.not_stored.raise(batch.excess, message);
        }
    }

    /// Counts events that a stop leaves behind.
    pub(super) fn abandon(&self, events: usize) {
        if events > 0 {
            let message = "events are lost, since the input stopped while their output was full";
            self.not_stored.raise(events as u64, message);
        }
    }

    async fn queue(&self, frame: Result<Box<dyn Frame>, Refusal>, events: usize) {
        let place = Arc::clone(&self.window).acquire_owned().await;
        let queued = match frame {
            Ok(frame) => frame.submit(None).await,
            Err(refusal) => Err(refusal),
        };
        let durable = match queued {
            Ok(durable) => durable,
            Err(refusal) => return self.count_refusal(events, &refusal),
        };
        let submitter = self.clone();
        tokio::spawn(async move {
            match durable.await {
                Ok(()) => submitter.counters.events.add(events as u64),
                Err(refusal) => submitter.count_refusal(events, &refusal),
            }
            drop(place);
        });
    }

    fn count_refusal(&self, events: usize, refusal: &Refusal) {
        self.counters.refused_frames.add(1);
        let message = format_args!("events are lost, since this input has no ack: {refusal}");
        self.not_stored.raise(events as u64, message);
    }
}
