//! Decides whether a frame is new, a re-send or refused, and makes it wait for room.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use logchute_buffer::Sealed;
use logchute_core::api::{Durable, Receipt, Refusal};
use logchute_core::plural::counted;
use tokio::sync::oneshot;

use super::{BufferWriter, Queue, stopped};
use crate::plan::Plan;
use crate::resend::Verdict;
use crate::settings::Overflow;

/// How long a frame waits for its twin's connection to end before it is stored as new.
const TWIN_WAIT: Duration = Duration::from_secs(1);
/// Frames are admitted up to this much ahead of the disk.
const MAX_QUEUED_BYTES: u64 = 32 << 20;

type Answered = oneshot::Receiver<Result<(), Refusal>>;

/// How a frame came into the queue.
enum Admitted {
    New(Answered),
    /// An empty frame stands in its place.
    Resent(Answered),
}

/// A frame that is being staged or admitted. The buffer is not drained while there is one.
pub struct OpenFrame(Arc<BufferWriter>);

impl Drop for OpenFrame {
    fn drop(&mut self) {
        self.0.open_frames.fetch_sub(1, Ordering::AcqRel);
    }
}

impl OpenFrame {
    /// The wall clock of its buffer.
    pub fn now_millis(&self) -> i64 {
        self.0.clock.wall_millis()
    }

    /// Waits for room and queues the frame. The result resolves once the frame is synced.
    pub async fn submit(
        self,
        plan: &Plan,
        sealed: Sealed,
        receipt: Option<Receipt>,
        late_events: u64,
    ) -> Result<Durable, Refusal> {
        let Self(writer) = &self;
        let (counters, events) = (&writer.counters, sealed.records());
        let admitted = writer.admit(plan, sealed, receipt).await;
        counters.received.add(events);
        counters.frames.add(1);
        let answer = match admitted.inspect_err(|_| counters.refused.add(events))? {
            Admitted::New(answer) => {
                counters.late.add(late_events);
                answer
            }
            Admitted::Resent(answer) => {
                counters.resent.add(events);
                answer
            }
        };
        Ok(Box::pin(async {
            answer.await.unwrap_or_else(|_| Err(stopped()))
        }))
    }
}

impl BufferWriter {
    pub fn open_frame(self: &Arc<Self>) -> OpenFrame {
        self.open_frames.fetch_add(1, Ordering::AcqRel);
        OpenFrame(self.clone())
    }

    async fn admit(
        &self,
        plan: &Plan,
        sealed: Sealed,
        receipt: Option<Receipt>,
    ) -> Result<Admitted, Refusal> {
        let mut has_waited_for_twin = false;
        loop {
            let has_room = self.has_room.notified();
            let twin = {
                let mut queue = self.queue.lock();
                if queue.is_closed {
                    return Err(stopped());
                }
                let verdict = receipt.as_ref().map(|it| queue.resends.judge(it));
                match verdict.unwrap_or(Verdict::New) {
                    Verdict::Overtaken => {
                        let answer = self.enqueue(&mut queue, Sealed::default(), None, None);
                        return Ok(Admitted::Resent(answer));
                    }
                    Verdict::Resent(from) => {
                        let answer =
                            self.enqueue(&mut queue, Sealed::default(), receipt, Some(from));
                        return Ok(Admitted::Resent(answer));
                    }
                    Verdict::Unless(connection) if !has_waited_for_twin => Some(connection),
                    _ if self.has_room_for(&mut queue, plan, &sealed)? => {
                        let answer = self.enqueue(&mut queue, sealed, receipt, None);
                        return Ok(Admitted::New(answer));
                    }
                    _ => None,
                }
            };
            has_waited_for_twin = twin.is_some();
            match twin {
                Some(connection) => tokio::select! {
                    biased;
                    () = connection.ended() => {}
                    () = self.clock.sleep(TWIN_WAIT) => {}
                },
                None => has_room.await,
            }
        }
    }

    fn has_room_for(
        &self,
        queue: &mut Queue,
        plan: &Plan,
        sealed: &Sealed,
    ) -> Result<bool, Refusal> {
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

    fn enqueue(
        &self,
        queue: &mut Queue,
        mut sealed: Sealed,
        receipt: Option<Receipt>,
        moved_from: Option<u64>,
    ) -> Answered {
        sealed.receipt =
            receipt.map(|it| queue.resends.note(&it, moved_from, self.clock.instant()));
        let (answer, answered) = oneshot::channel();
        queue.bytes += sealed.bytes();
        queue.frames.push(sealed);
        queue.answers.push(answer);
        self.has_work.notify_one();
        answered
    }
}
