//! Decides whether a frame is new, a re-send or refused, and makes it wait for room.
//!
//! A frame that waits has reserved nothing and is counted nowhere, so it may be dropped at any time.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use logchute_buffer::Sealed;
use logchute_core::api::{Connection, Durable, Position, Readiness, Receipt, Refusal};
use logchute_core::plural::counted;
use tokio::sync::oneshot;

use super::{BufferWriter, Queue, stopped};
use crate::plan::Plan;
use crate::positions::{Order, stored_form};
use crate::resend::Verdict;
use crate::settings::Overflow;

/// How long a frame waits for its twin's connection to end.
const TWIN_WAIT: Duration = Duration::from_secs(1);
/// Frames are admitted up to this much ahead of the disk.
const MAX_QUEUED_BYTES: u64 = 32 << 20;

/// What admission last said to a frame.
#[derive(Default)]
enum Progress {
    #[default]
    Undecided,
    /// It was to wait for this connection to end, which had then brought so many frames.
    WaitedFor(Arc<Connection>, u64),
    /// It is queued even if others have taken the room since, as its other outputs may have it.
    Ready { has_waited: bool },
}

/// The events of a frame that are counted for their time, unless the frame is a re-send.
#[derive(Clone, Copy, Default)]
pub struct Untimely {
    pub late: u64,
    pub out_of_bounds: u64,
}

/// A frame that is being staged or admitted. The buffer is not drained while there is one.
pub struct OpenFrame {
    writer: Arc<BufferWriter>,
    progress: Progress,
    /// Its place in its stream, if its input can read it again.
    pub position: Option<Position>,
    /// False if the buffer's limits do not apply to it.
    pub needs_room: bool,
}

impl Drop for OpenFrame {
    fn drop(&mut self) {
        self.writer.open_frames.fetch_sub(1, Ordering::AcqRel);
    }
}

impl OpenFrame {
    /// The wall clock of its buffer.
    pub fn now_millis(&self) -> i64 {
        self.writer.clock.wall_millis()
    }

    pub fn is_resend(&self, receipt: &Receipt) -> bool {
        let verdict = self.writer.queue.lock().resends.judge(receipt);
        matches!(verdict, Verdict::Resent(_) | Verdict::Overtaken)
    }

    pub fn is_replay(&self) -> bool {
        self.writer.queue.lock().positions.order(self.position) == Order::Replay
    }

    /// Says whether [`OpenFrame::submit`] would queue the frame now. A refusal is counted.
    pub fn check(
        &mut self,
        plan: &Plan,
        sealed: &Sealed,
        receipt: Option<&Receipt>,
    ) -> Result<Readiness, Refusal> {
        let Self {
            writer,
            progress,
            position,
            needs_room,
        } = self;
        let queue = &mut *writer.queue.lock();
        match writer.is_replay(queue, sealed, *position)? {
            true => Ok(Readiness::Ready),
            false => writer.check(queue, progress, needs_room.then_some(plan), sealed, receipt),
        }
    }

    /// Waits for room and queues the frame. The result resolves once the frame is synced.
    pub async fn submit(
        mut self,
        plan: &Plan,
        mut sealed: Sealed,
        receipt: Option<Receipt>,
        untimely: Untimely,
    ) -> Result<Durable, Refusal> {
        let Self {
            writer,
            progress,
            position,
            needs_room,
        } = &mut self;
        let receipt = receipt.as_ref();
        let limits = (*needs_room && !matches!(progress, Progress::Ready { .. })).then_some(plan);
        loop {
            let wait = {
                let queue = &mut *writer.queue.lock();
                if writer.is_replay(queue, &sealed, *position)? {
                    writer.count(&sealed);
                    writer.counters.resent.add(sealed.records());
                    // The answer to an empty frame follows that to the original.
                    return Ok(writer.push(queue, Sealed::default()));
                }
                // A frame that was ready is judged again, as its twin may have been queued since.
                match writer.check(queue, progress, limits, &sealed, receipt)? {
                    Readiness::Ready => {
                        sealed.position = position.map(stored_form);
                        position.inspect(|&it| queue.positions.note(it));
                        return Ok(writer.enqueue(queue, sealed, receipt, untimely));
                    }
                    Readiness::After(wait) => wait,
                }
            };
            wait.await;
        }
    }
}

impl BufferWriter {
    pub fn open_frame(self: &Arc<Self>) -> OpenFrame {
        self.open_frames.fetch_add(1, Ordering::AcqRel);
        OpenFrame {
            writer: self.clone(),
            progress: Progress::default(),
            position: None,
            needs_room: true,
        }
    }

    /// Counts the refusal of a frame.
    fn refuse(&self, sealed: &Sealed, refusal: Refusal) -> Refusal {
        self.count(sealed);
        self.counters.refused.add(sealed.records());
        refusal
    }

    /// Whether the frame is the last that the buffer has of its stream. An earlier one is refused.
    fn is_replay(
        &self,
        queue: &Queue,
        sealed: &Sealed,
        position: Option<Position>,
    ) -> Result<bool, Refusal> {
        match queue.positions.order(position) {
            Order::New => Ok(false),
            Order::Replay if queue.is_closed => Err(self.refuse(sealed, stopped())),
            Order::Replay => Ok(true),
            Order::Behind => {
                let reason = "a later or another frame of the same stream is stored; \
                              its sender has gone on, or two send the same file at once";
                Err(self.refuse(sealed, Refusal(reason.to_owned())))
            }
        }
    }

    /// `limits` is `None` for a frame that has been promised room.
    fn check(
        &self,
        queue: &mut Queue,
        progress: &mut Progress,
        limits: Option<&Plan>,
        sealed: &Sealed,
        receipt: Option<&Receipt>,
    ) -> Result<Readiness, Refusal> {
        let refuse = |refusal| self.refuse(sealed, refusal);
        if queue.is_closed {
            return Err(refuse(stopped()));
        }
        let before = std::mem::take(progress);
        if let (Progress::WaitedFor(other, frames), Some(receipt)) = (&before, receipt)
            && !other.has_ended()
        {
            let is_silent = other.frames() == *frames;
            queue.resends.end_wait(receipt, other, is_silent);
        }
        let has_waited = matches!(
            before,
            Progress::WaitedFor(..) | Progress::Ready { has_waited: true }
        );
        // Made before the look at the room, so that it hears of any change after that.
        let room = self.has_room.clone().notified_owned();
        match judge(queue, receipt) {
            Verdict::Resent(_) | Verdict::Overtaken => {}
            Verdict::Unless(other) if !has_waited => {
                *progress = Progress::WaitedFor(other.clone(), other.frames());
                let timeout = self.clock.sleep(TWIN_WAIT);
                return Ok(Readiness::After(Box::pin(async move {
                    tokio::select! {
                        biased;
                        () = other.ended() => {}
                        () = timeout => {}
                    }
                })));
            }
            Verdict::New | Verdict::Unless(_) => {
                if let Some(plan) = limits
                    && !self.has_room_for(queue, plan, sealed).map_err(refuse)?
                {
                    return Ok(Readiness::After(Box::pin(room)));
                }
            }
        }
        *progress = Progress::Ready { has_waited };
        Ok(Readiness::Ready)
    }

    fn has_room_for(
        &self,
        queue: &mut Queue,
        plan: &Plan,
        sealed: &Sealed,
    ) -> Result<bool, Refusal> {
        let newest_plan = queue.newest_plan.upgrade();
        let plan = newest_plan.as_deref().unwrap_or(plan);
        let (usage, buffering) = (self.buffer.usage(), &plan.buffering);
        let max_files = buffering.settings.max_waiting_files.get();
        let adds_file = || sealed.keys().any(|key| self.buffer.waiting(key).is_none());
        let (reason, refuses) = if usage.keys >= max_files && adds_file() {
            (
                format!(
                    "data is waiting for {} (`max_waiting_files`)",
                    counted(max_files, "file")
                ),
                true,
            )
        } else if usage.bytes >= buffering.total_bytes {
            let reason = format!("{} bytes are waiting (`total_limit_size`)", usage.bytes);
            (
                reason,
                buffering.settings.overflow_action == Overflow::Refuse,
            )
        } else if let Some(stall) = queue
            .stall
            .as_ref()
            .filter(|_| buffering.settings.overflow_action == Overflow::Refuse)
        {
            return Err(Refusal(format!(
                "the buffer of {} takes nothing: {stall}",
                plan.name
            )));
        } else {
            let may_fill = usage.bytes + queue.bytes >= buffering.total_bytes;
            return Ok(queue.stall.is_none() && queue.bytes < MAX_QUEUED_BYTES && !may_fill);
        };
        if queue.fullness.replace(reason.clone()).is_none() {
            tracing::warn!(output = plan.name, reason, "the buffer is full");
            self.changed.notify_one();
        }
        match refuses {
            true => Err(Refusal(format!(
                "the buffer of {} is full: {reason}",
                plan.name
            ))),
            false => Ok(false),
        }
    }

    fn count(&self, sealed: &Sealed) {
        self.counters.received.add(sealed.records());
        self.counters.frames.add(1);
    }

    /// Queues a frame. For a re-send, an empty frame is queued, whose answer follows its twin's.
    fn enqueue(
        &self,
        queue: &mut Queue,
        sealed: Sealed,
        receipt: Option<&Receipt>,
        untimely: Untimely,
    ) -> Durable {
        self.count(&sealed);
        let resent = || {
            self.counters.resent.add(sealed.records());
            Sealed::default()
        };
        let (mut sealed, receipt, twin) = match judge(queue, receipt) {
            Verdict::Resent(twin) => (resent(), receipt, Some(twin)),
            Verdict::Overtaken => (resent(), None, None),
            Verdict::New | Verdict::Unless(_) => {
                self.counters.late.add(untimely.late);
                self.counters.out_of_bounds.add(untimely.out_of_bounds);
                (sealed, receipt, None)
            }
        };
        sealed.receipt = receipt.map(|it| queue.resends.note(it, twin, self.clock.instant()));
        self.push(queue, sealed)
    }

    fn push(&self, queue: &mut Queue, sealed: Sealed) -> Durable {
        let (answer, answered) = oneshot::channel();
        queue.bytes += sealed.bytes();
        queue.frames.push(sealed);
        queue.answers.push(answer);
        self.has_work.notify_one();
        Box::pin(async { answered.await.unwrap_or_else(|_| Err(stopped())) })
    }
}

fn judge(queue: &Queue, receipt: Option<&Receipt>) -> Verdict {
    receipt.map_or(Verdict::New, |receipt| queue.resends.judge(receipt))
}
