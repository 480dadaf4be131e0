//! Acknowledges frames in order, each once it is synced. [`Acks::poll`] writes the acks.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use crate::Stream;
use logchute_core::api::{Durable, InputCounters, Refusal};

/// Reading stops while this much waits for a sync. At one sync in 5 ms, that allows 400 MB a
/// second.
const WINDOW_BYTES: usize = 2 << 20;
const WINDOW_SUBMISSIONS: usize = 256;

/// A frame that is queued in its outputs and waits for its sync. Several frames that ask for no ack
/// may share one.
pub struct PendingAck {
    /// Resolves once the frame is synced.
    pub durable: Durable,
    /// The reply to send after the sync, if the sender asked for one.
    pub ack: Option<Vec<u8>>,
    /// Its size on the wire.
    pub bytes: usize,
    /// The events in it.
    pub events: u64,
    /// When its last byte was read.
    pub read_at: Instant,
}

/// The writing half of a connection.
#[derive(Default)]
pub struct Acks {
    waiting: VecDeque<PendingAck>,
    waiting_bytes: usize,
    /// The rest of the reply that is being written.
    reply: Option<Vec<u8>>,
    probe: Probe,
}

/// The first byte of the next ack, which is written early to learn whether the sender is there.
#[derive(Default)]
enum Probe {
    #[default]
    None,
    Due(u8),
    Written,
}

impl Acks {
    /// Queues a submission behind the others.
    pub fn push(&mut self, pending: PendingAck) {
        self.waiting_bytes += pending.bytes;
        self.waiting.push_back(pending);
    }

    /// Queues a message of the handshake. Nothing else may be waiting.
    pub fn reply(&mut self, message: Vec<u8>) {
        self.reply = Some(message);
    }

    /// Has the first byte of the next ack written at once, and says whether there will be an ack.
    ///
    /// A sender that has closed answers that with a reset, and one that has only shut down its
    /// writing side does not. Acks with and without a mark begin differently, so unless the
    /// sender has gone, the frame of `next_ack` must be the next that is pushed.
    pub fn probe(&mut self, next_ack: Option<&[u8]>) -> bool {
        let waiting = self.waiting.iter().find_map(|it| it.ack.as_deref());
        let Some(&[first, ..]) = waiting.or(next_ack) else {
            return self.reply.is_some();
        };
        if let Probe::None = self.probe {
            self.probe = Probe::Due(first);
        }
        true
    }

    /// Whether everything has been acknowledged.
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.reply.is_none()
    }

    /// Whether the newest submission still waits for its ack.
    pub fn has_unsent_ack(&self) -> bool {
        self.waiting.back().is_some_and(|it| it.ack.is_some())
    }

    /// Whether enough waits that no more should be read.
    pub fn is_full(&self) -> bool {
        self.waiting_bytes >= WINDOW_BYTES || self.waiting.len() >= WINDOW_SUBMISSIONS
    }

    /// Acknowledges what has become durable. Ready when nothing is left, or a submission has failed.
    pub fn poll(
        &mut self,
        context: &mut Context<'_>,
        stream: &mut dyn Stream,
        counters: &InputCounters,
    ) -> Poll<Result<(), Refusal>> {
        loop {
            if let Some(reply) = &mut self.reply {
                // A sender that has gone needs no reply, and what it sent is stored all the same.
                let _ = ready!(poll_send(context, stream, reply));
                self.reply = None;
            }
            if let Probe::Due(first) = self.probe {
                (self.reply, self.probe) = (Some(vec![first]), Probe::Written);
                continue;
            }
            let Some(first) = self.waiting.front_mut() else {
                self.waiting.shrink_to(4);
                return Poll::Ready(Ok(()));
            };
            if let Err(refusal) = ready!(first.durable.as_mut().poll(context)) {
                *self = Self::default();
                return Poll::Ready(Err(refusal));
            }
            counters.events.add(first.events);
            if first.ack.is_some() {
                counters.ack_latency.observe(first.read_at.elapsed());
            }
            self.waiting_bytes -= first.bytes;
            self.reply = self.waiting.pop_front().and_then(|stored| stored.ack);
            if let (Some(ack), Probe::Written) = (&mut self.reply, &self.probe) {
                ack.remove(0);
                self.probe = Probe::None;
            }
        }
    }
}

/// Sends a reply in a write of its own: Fluentd and Fluent Bit reject one that comes in pieces.
/// Only [`Acks::probe`] splits an ack, and only for a sender that has already hung up.
fn poll_send(
    context: &mut Context<'_>,
    stream: &mut dyn Stream,
    reply: &mut Vec<u8>,
) -> Poll<io::Result<()>> {
    while !reply.is_empty() {
        match ready!(Pin::new(&mut *stream).poll_write(context, reply))? {
            0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
            written => drop(reply.drain(..written)),
        }
    }
    Pin::new(stream).poll_flush(context)
}
