//! Appends what is queued, syncs, and answers.

use std::io;
use std::time::{Duration, Instant};

use logchute_buffer::{Sealed, disk};
use logchute_core::api::Refusal;

use super::{Answer, BufferWriter, Queue};
use crate::positions::Positions;

/// Senders wait meanwhile, and a failed attempt costs little.
const DISK_RETRY: Duration = Duration::from_millis(250);
/// How often old receipts are looked for.
const EXPIRY_INTERVAL: Duration = Duration::from_secs(60);
/// How often the whole folder is checked. Each append checks the file that it writes to.
const FOLDER_CHECK_INTERVAL: Duration = Duration::from_secs(1);

impl BufferWriter {
    /// The writer's thread. A sync starts as soon as the last one has ended.
    pub(super) fn append_until_closed(&self) {
        let mut last_check = self.clock.instant();
        loop {
            if self.clock.instant() - last_check >= FOLDER_CHECK_INTERVAL {
                self.check_folder();
                last_check = self.clock.instant();
            }
            let mut queue = self.queue.lock();
            if queue.frames.is_empty() {
                if queue.is_closed {
                    return;
                }
                self.has_work.wait_for(&mut queue, FOLDER_CHECK_INTERVAL);
            }
            drop(queue);
            if self.append_queued().is_err() {
                let mut queue = self.queue.lock();
                if queue.is_closed {
                    // No later frame may be stored or answered, since it may be a re-send of these.
                    return queue.answers.clear();
                }
                self.has_work.wait_for(&mut queue, DISK_RETRY);
            }
        }
    }

    /// Appends the queued frames with one sync, and then answers them. This is the only place
    /// where a frame is cleared for its ack. After an error the frames are still queued.
    pub fn append_queued(&self) -> io::Result<()> {
        let mut queue = self.queue.lock();
        // On a disk that has failed, one frame may fit where all do not.
        let (count, expired) = match queue.stall {
            Some(_) => (queue.frames.len().min(1), Vec::new()),
            None => (queue.frames.len(), self.expire_receipts(&mut queue)),
        };
        let frames: Vec<Sealed> = queue.frames.drain(..count).collect();
        let answers: Vec<Answer> = queue.answers.drain(..count).collect();
        let forgotten = queue.positions.take_forgotten();
        drop(queue);
        // This comes first, since one of the frames may take up a forgotten stream again.
        if !forgotten.is_empty() {
            self.buffer.forget_positions(&forgotten);
        }
        let appended = match count {
            0 => Ok(()),
            _ => self.append(frames, answers),
        };
        if !expired.is_empty() {
            self.buffer.forget_receipts(&expired);
        }
        appended
    }

    /// Restores the folder if need be, and admits no frame while that fails.
    fn check_folder(&self) {
        let restored = self.buffer.restore();
        let queue = &mut *self.queue.lock();
        match restored {
            Err(error) => self.stall(queue, &error),
            // Frames that are queued end the stall once they are stored.
            Ok(()) if queue.frames.is_empty() && queue.stall.is_some() => self.resume(queue),
            Ok(()) => {}
        }
    }

    fn append(&self, frames: Vec<Sealed>, answers: Vec<Answer>) -> io::Result<()> {
        let started = Instant::now();
        match self.buffer.append(&frames) {
            Ok(()) => {
                self.counters.sync_latency.observe(started.elapsed());
                self.announce(&frames);
                for answer in answers {
                    let _ = answer.send(Ok(()));
                }
            }
            // The frame's own spool file fills the disk, so waiting for a flush would not help.
            Err(error)
                if matches!(&frames[..], [frame] if frame.is_spooled())
                    && disk::is_full(&error)
                    && self.buffer.usage().records == 0 =>
            {
                self.refuse_all(&frames, answers);
            }
            Err(error) => {
                let queue = &mut *self.queue.lock();
                queue.frames.splice(..0, frames);
                queue.answers.splice(..0, answers);
                self.stall(queue, &error);
                return Err(error);
            }
        }
        Ok(())
    }

    /// Takes old receipts out of the re-send check, if it is time, and returns them.
    fn expire_receipts(&self, queue: &mut Queue) -> Vec<u64> {
        let now = self.clock.instant();
        let last = *queue.last_expiry.get_or_insert(now);
        if now - last < EXPIRY_INTERVAL && !queue.resends.is_overfull() {
            return Vec::new();
        }
        queue.last_expiry = Some(now);
        queue.resends.expire(now)
    }

    /// Refuses `frames` and all that are queued behind them, which may be their re-sends.
    fn refuse_all(&self, frames: &[Sealed], answers: Vec<Answer>) {
        let receipts = self.buffer.receipts_oldest_first();
        let positions = Positions::recover(self.buffer.positions_oldest_first());
        let queue = &mut *self.queue.lock();
        let refused = frames.iter().chain(&queue.frames);
        self.counters
            .refused
            .add(refused.map(Sealed::records).sum());
        let refusal =
            Refusal("a frame is too large for what is free of the buffer's disk".to_owned());
        for answer in answers.into_iter().chain(queue.answers.drain(..)) {
            let _ = answer.send(Err(refusal.clone()));
        }
        queue.frames.clear();
        queue.resends.reset_to(receipts, self.clock.instant());
        (queue.bytes, queue.stall, queue.positions) = (0, None, positions);
        self.has_room.notify_waiters();
    }

    /// Tells the flusher and the waiting frames that `group` is stored.
    fn announce(&self, group: &[Sealed]) {
        let bytes = group.iter().map(Sealed::bytes).sum();
        self.counters.received_bytes.add(bytes);
        let mut queue = self.queue.lock();
        queue.bytes -= bytes;
        queue
            .grown
            .extend(group.iter().flat_map(Sealed::keys).cloned());
        self.resume(&mut queue);
    }

    /// Ends any stall, and wakes the flusher and the waiting frames.
    fn resume(&self, queue: &mut Queue) {
        if queue.stall.take().is_some() {
            tracing::info!(
                buffer = self.buffer.disk().describe(),
                "the disk takes events again"
            );
        }
        self.changed.notify_one();
        self.has_room.notify_waiters();
    }

    /// Admits no more frames, since the disk fails.
    fn stall(&self, queue: &mut Queue, error: &io::Error) {
        let reason = match disk::is_full(error) {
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
        self.changed.notify_one();
        self.has_room.notify_waiters();
    }
}
