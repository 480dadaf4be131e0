//! Submissions that wait for their sync, and the replies that follow it.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use crate::Stream;
use logchute_core::api::{Durable, InputCounters, Refusal};

/// A connection is read on while less than this waits. At one sync in 5 ms, that is 400 MB a second.
const WINDOW_BYTES: usize = 2 << 20;
const WINDOW_SUBMISSIONS: usize = 256;

/// A submission that has been submitted.
pub struct Submitted {
    /// Its sync.
    pub durable: Durable,
    /// What to send then.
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
    waiting: VecDeque<Submitted>,
    waiting_bytes: usize,
    /// The rest of the reply that is being written.
    reply: Option<Vec<u8>>,
}

impl Acks {
    /// Queues a submission behind the others.
    pub fn push(&mut self, submitted: Submitted) {
        self.waiting_bytes += submitted.bytes;
        self.waiting.push_back(submitted);
    }

    /// Queues a message of the handshake. Nothing else may be waiting.
    pub fn reply(&mut self, message: Vec<u8>) {
        self.reply = Some(message);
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
        }
    }
}

/// Sends a reply in a write of its own: Fluentd and Fluent Bit reject one that comes in pieces.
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
