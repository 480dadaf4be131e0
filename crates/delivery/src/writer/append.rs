//! The thread that appends what is queued, syncs, and answers.

use std::io;
use std::time::{Duration, Instant};

use logchute_buffer::{Sealed, disk};
use logchute_core::api::Refusal;

use super::{Answer, BufferWriter};
use crate::resend::Resends;

/// Senders wait meanwhile, and a failed attempt costs little.
const DISK_RETRY: Duration = Duration::from_millis(250);
const EXPIRY_INTERVAL: Duration = Duration::from_secs(60);

impl BufferWriter {
    /// One sync covers every frame that waits, and starts as soon as the last one has ended.
    pub(super) fn write_frames(&self) {
        let mut last_expiry = Instant::now();
        loop {
            let mut queue = self.queue.lock();
            if queue.frames.is_empty() {
                if queue.is_closed {
                    return;
                }
                self.has_work.wait_for(&mut queue, EXPIRY_INTERVAL);
            }
            let (frames, answers) = (
                std::mem::take(&mut queue.frames),
                std::mem::take(&mut queue.answers),
            );
            let is_time = queue.resends.is_overfull() || last_expiry.elapsed() >= EXPIRY_INTERVAL;
            let expired = is_time.then(|| queue.resends.expire(Instant::now()));
            drop(queue);
            if !frames.is_empty() && self.store(&frames, answers).is_err() {
                // Nothing later may be stored or answered, since it may be a re-send of these.
                return self.queue.lock().answers.clear();
            }
            if let Some(expired) = expired {
                self.buffer.forget_receipts(&expired);
                last_expiry = Instant::now();
            }
        }
    }

    /// Appends `frames`, however long the disk takes to mend, unless the writer is closed.
    fn store(&self, frames: &[Sealed], answers: Vec<Answer>) -> io::Result<()> {
        let (mut answers, mut stored, mut at_once) = (answers.into_iter(), 0, frames.len());
        while stored < frames.len() {
            let (group, started) = (&frames[stored..stored + at_once], Instant::now());
            match self.buffer.append(group) {
                Ok(()) => {
                    self.counters.sync_latency.observe(started.elapsed());
                    self.announce(group);
                    answers
                        .by_ref()
                        .take(at_once)
                        .for_each(|answer| _ = answer.send(Ok(())));
                    stored += at_once;
                    at_once = frames.len() - stored;
                }
                // Its spool takes the room that it needs, and draining will make no more.
                Err(error)
                    if at_once == 1
                        && group[0].is_spooled()
                        && disk::is_full(&error)
                        && self.buffer.usage().records == 0 =>
                {
                    self.refuse_all(&frames[stored..], answers);
                    break;
                }
                Err(error) => {
                    self.stall(error)?;
                    // One may fit where all do not.
                    at_once = 1;
                }
            }
        }
        Ok(())
    }

    /// Refuses `frames` and all that are queued behind them, which may be their re-sends.
    fn refuse_all(&self, frames: &[Sealed], answers: impl Iterator<Item = Answer>) {
        let receipts = self.buffer.receipts();
        let queue = &mut *self.queue.lock();
        let events = frames
            .iter()
            .chain(&queue.frames)
            .map(Sealed::records)
            .sum();
        self.counters.refused.add(events);
        let refusal =
            Refusal("a frame is too large for what is free of the buffer's disk".to_owned());
        answers
            .chain(queue.answers.drain(..))
            .for_each(|answer| _ = answer.send(Err(refusal.clone())));
        queue.frames.clear();
        queue.resends = Resends::recover(receipts, Instant::now());
        (queue.bytes, queue.stall) = (0, None);
        self.has_room.notify_waiters();
    }

    fn announce(&self, group: &[Sealed]) {
        let bytes = group.iter().map(Sealed::bytes).sum();
        self.counters.received_bytes.add(bytes);
        let mut queue = self.queue.lock();
        queue.bytes -= bytes;
        queue
            .grown
            .extend(group.iter().flat_map(Sealed::keys).cloned());
        if queue.stall.take().is_some() {
            tracing::info!(
                buffer = self.buffer.disk().describe(),
                "the disk takes events again"
            );
        }
        drop(queue);
        self.news.notify_one();
        self.has_room.notify_waiters();
    }

    fn stall(&self, error: io::Error) -> io::Result<()> {
        let mut queue = self.queue.lock();
        let reason = match disk::is_full(&error) {
            true => "the disk is full".to_owned(),
            false => format!("the disk fails: {error}"),
        };
        if queue.stall.replace(reason.clone()).is_none() {
            let buffer = self.buffer.disk().describe();
            tracing::error!(
                buffer,
                reason,
                "nothing is acknowledged until the buffer can be written"
            );
        }
        self.news.notify_one();
        self.has_room.notify_waiters();
        if queue.is_closed {
            return Err(error);
        }
        self.has_work.wait_for(&mut queue, DISK_RETRY);
        Ok(())
    }
}
