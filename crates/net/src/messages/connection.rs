//! Reads the messages of one connection.

use std::future::poll_fn;
use std::io::{self, Cursor, ErrorKind};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use bytes::BufMut;
use logchute_core::api::Ack;
use tokio::io::{AsyncReadExt, AsyncWriteExt, join, sink};
use tokio::time::timeout;
use tracing::warn;

use super::{Batch, Decoder, Piece, Quoted, Sender, Splitter, Streams, Submitter, hostnames};
use crate::budget::{ALLOWANCE_BYTES, Entry, OUTPUT_WAIT, Reservation, Route};
use crate::inbox::{Inbox, READ_BYTES};
use crate::listener::{Accepted, Current, Peer, Service};
use crate::socket::Socket;
use crate::transport::Transport;
use crate::{Stream, cpu};

/// How much more is read after a stop. It covers what the kernel may hold for a sender.
const AFTER_STOP_BYTES: usize = 8 << 20;

/// What a connection's task holds beside its messages, roughly.
const TASK_BYTES: usize = 16 << 10;

/// How long TLS may take to say goodbye to a peer that does not read.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

impl<D: Decoder> Service for Streams<D> {
    const NAME: &'static str = D::NAME;
    const ANSWERS_HEARTBEATS: bool = false;

    fn transport(&self) -> &Transport {
        &self.transport
    }

    async fn serve(peer: &Peer<Self>, accepted: Accepted) {
        let mut connection = Connection::new(peer, accepted);
        connection.receive().await;
        let submitter = connection.submitter.clone();
        Box::pin(connection.close()).await;
        submitter.settle().await;
    }
}

struct Connection<'a, D> {
    peer: &'a Peer<Streams<D>>,
    stream: Box<dyn Stream>,
    /// `None` once it has been closed early. The stream then gives what was unread.
    socket: Option<Socket>,
    /// Counts what was moved out of the socket then.
    read_ahead: Option<Entry>,
    inbox: Inbox,
    splitter: Splitter,
    reservation: Reservation,
    submitter: Submitter,
    hostname: Option<String>,
    after_stop_bytes: usize,
    /// Whether the sender has done something for which its connection is reset.
    is_refused: bool,
}

impl<'a, D: Decoder> Connection<'a, D> {
    fn new(peer: &'a Peer<Streams<D>>, accepted: Accepted) -> Self {
        let service = Arc::clone(&peer.port.current().service);
        let counters = Arc::clone(&peer.port.counters);
        Self {
            peer,
            stream: accepted.stream,
            socket: Some(accepted.socket),
            read_ahead: None,
            inbox: Inbox::default(),
            splitter: Splitter::new(service.framing.clone(), service.limit_bytes),
            reservation: Reservation::default(),
            submitter: Submitter::new(counters, service.not_stored.clone()),
            hostname: None,
            after_stop_bytes: 0,
            is_refused: false,
        }
    }

    async fn receive(&mut self) {
        let mut has_ended = false;
        while !has_ended && !self.is_refused && self.is_admitted() {
            has_ended = self.read().await == 0;
            // A reload may have come while it waited.
            if !self.inbox.pending().is_empty() && self.is_admitted() {
                // Boxed, or every idle connection would keep room for it.
                Box::pin(self.store(has_ended)).await;
            }
        }
    }

    fn is_admitted(&mut self) -> bool {
        let (current, address) = (self.peer.port.current(), self.peer.address.ip());
        if !current.service.admits(address) {
            let message = format_args!("{address} is refused, since no <client> describes it");
            current.service.sender_denied.raise(1, message);
            self.is_refused = true;
            return false;
        }
        true
    }

    /// Reads once, and returns the length. 0 means that nothing more will come.
    async fn read(&mut self) -> usize {
        let needed = self.inbox.pending().len() + READ_BYTES;
        let read = match needed > ALLOWANCE_BYTES {
            true => Box::pin(self.read_large(needed)).await,
            false => self.read_or_stop().await,
        };
        let (port, address) = (&self.peer.port, self.peer.address.ip());
        let len = read.unwrap_or_else(|error| {
            if error.kind() == ErrorKind::InvalidData {
                warn!(source = D::NAME, peer = %address, %error, "TLS failed on a connection");
            }
            0
        });
        port.counters.bytes.add(len as u64);
        if port.stopping.is_cancelled() {
            self.after_stop_bytes += len;
        }
        len
    }

    /// Reads more of a message that needs memory of the budget, and so has a deadline.
    async fn read_large(&mut self, needed: usize) -> io::Result<usize> {
        let (current, address) = (self.peer.port.current(), self.peer.address.ip());
        let service = &current.service;
        let mut reservation = std::mem::take(&mut self.reservation);
        (reservation.cover(&service.budget, needed, route(&current))).await;
        let len = |read: &io::Result<usize>| *read.as_ref().unwrap_or(&0);
        let read = (reservation.read(service.frame_timeout, self.read_or_stop(), len)).await;
        self.reservation = reservation;
        read.unwrap_or_else(|_| {
            warn!(source = D::NAME, peer = %address, "closing a connection: a large message took longer than `frame_timeout`");
            self.is_refused = true;
            Ok(0)
        })
    }

    async fn read_or_stop(&mut self) -> io::Result<usize> {
        if self.after_stop_bytes >= AFTER_STOP_BYTES {
            return Ok(0);
        }
        let mut stopping = pin!(self.peer.port.stopping.cancelled());
        let read = poll_fn(|context| {
            let mut room = self.inbox.tail(READ_BYTES).limit(READ_BYTES);
            let polled = pin!(self.stream.read_buf(&mut room)).poll(context);
            if polled.is_pending() {
                self.inbox.shrink();
                if stopping.as_mut().poll(context).is_ready()
                    && !self.socket.as_ref().is_some_and(Socket::has_unread)
                {
                    return Poll::Ready(Ok(0));
                }
            }
            polled
        });
        read.await
    }

    /// Submits all whole messages, and the unfinished one too if the stream `has_ended`.
    async fn store(&mut self, has_ended: bool) {
        let mut is_done = false;
        while !is_done {
            let current = self.peer.port.current();
            if self.hostname.is_none() && current.service.decoder.needs_hostname() {
                self.hostname = Some(hostnames::look_up(self.peer.address.ip()).await);
            }
            let (mut batch, bytes) = (Batch::default(), self.inbox.pending().len());
            let decode = || self.decode(&current.service, has_ended, &mut batch);
            is_done = cpu::run(bytes > ALLOWANCE_BYTES, decode);
            let (senders, address) = (&self.peer.port.counters.senders, self.peer.address.ip());
            let (events, tags) = (batch.len() as u64, [current.service.decoder.tag()]);
            senders.note(address, Instant::now(), events, &tags, Ack::Unavailable);
            self.submit(batch, &current).await;
        }
        if self.inbox.pending().len() <= READ_BYTES {
            self.reservation = Reservation::default();
        }
        // A sender that always has more must not keep the thread.
        tokio::task::yield_now().await;
    }

    /// Fills `batch` from the inbox. Returns whether no whole message is left there.
    fn decode(&mut self, service: &Streams<D>, has_ended: bool, batch: &mut Batch) -> bool {
        self.splitter.adopt(&service.framing, service.limit_bytes);
        let sender = Sender {
            address: self.peer.address.ip(),
            hostname: self.hostname.as_deref().unwrap_or_default(),
        };
        let (mut rest, mut is_done) = (self.inbox.pending(), false);
        while !is_done && !batch.is_full() {
            let piece = self.splitter.next(&mut rest).or_else(|| {
                is_done = true;
                self.splitter.finish(has_ended.then_some(rest)?)
            });
            if let Some(piece) = piece {
                self.is_refused |= matches!(piece, Piece::Broken(_));
                service.take(piece, sender, batch);
            }
        }
        let used = self.inbox.pending().len() - rest.len();
        self.inbox.consume(used);
        is_done
    }

    async fn submit(&mut self, batch: Batch, current: &Current<Streams<D>>) {
        let (submitter, bytes) = (self.submitter.clone(), batch.memory_bytes());
        let mut submitted = pin!(submitter.submit(batch, &*current.router));
        if timeout(OUTPUT_WAIT, &mut submitted).await.is_ok() {
            return;
        }
        // The output is full. Other connections need the memory and the descriptor.
        let budget = &current.service.budget;
        (self.reservation).wait_for_output(budget, bytes, route(current));
        if let Some(socket) = self.socket.clone() {
            tokio::select! {
                () = &mut submitted => return,
                () = socket.hung_up_while_waiting() => {}
            }
            // Where memory is short, the socket goes on holding the rest.
            if !budget.waiting.is_over_threshold() {
                self.inbox.shrink();
                let held = TASK_BYTES + bytes + self.inbox.pending().len();
                let held = held + self.close_early().await;
                self.read_ahead = Some(budget.waiting.add_closed_connection(held));
            }
        }
        submitted.await;
    }

    /// Moves what a sender that has hung up left unread into memory, and returns its length.
    async fn close_early(&mut self) -> usize {
        let mut unread = Vec::new();
        // An error is the end too: a reset, or TLS without its closing message.
        let _ = self.stream.read_to_end(&mut unread).await;
        let len = unread.len();
        (self.socket, self.stream) = (None, Box::new(join(Cursor::new(unread), sink())));
        len
    }

    async fn close(mut self) {
        match &self.socket {
            Some(socket) if self.is_refused => socket.reset_on_close(),
            // The peer may be gone already.
            _ => drop(timeout(CLOSE_TIMEOUT, self.stream.shutdown()).await),
        }
    }
}

/// The tag of a message is unknown until it is whole, so the source's own stands for it.
fn route<D: Decoder>(current: &Current<Streams<D>>) -> Route<'_> {
    Route {
        router: &*current.router,
        tag: current.service.decoder.tag(),
    }
}

impl<D: Decoder> Streams<D> {
    fn take(&self, piece: Piece<'_>, sender: Sender<'_>, batch: &mut Batch) {
        let address = sender.address;
        match piece {
            Piece::Message(message) => return self.decoder.decode(message, sender, batch),
            Piece::Unfinished(message) => {
                let text = format_args!(
                    "a connection from {address} ended inside a message, which is taken as it is \
                     and may be incomplete; end the last message like the others: {}",
                    Quoted(message)
                );
                self.unfinished_message.raise(1, text);
                return self.decoder.decode(message, sender, batch);
            }
            Piece::TooLong(start) => {
                let text = format_args!(
                    "a message from {address} is dropped, since it is longer than {} bytes; check \
                     how the sender ends its messages, or raise `message_length_limit`: {}",
                    self.limit_bytes,
                    Quoted(start)
                );
                self.message_too_long.raise(1, text);
            }
            Piece::Uncounted(start) => {
                let text = format_args!(
                    "{address} sent text where `frame_type octet_count` needs a length in bytes, \
                     and it is dropped up to the next message: {}",
                    Quoted(start)
                );
                self.bad_framing.raise(1, text);
            }
            Piece::Broken(error) => {
                let text = format_args!("closing a connection from {address}: {error}");
                self.bad_framing.raise(1, text);
            }
        }
        batch.invalid += 1;
    }
}
