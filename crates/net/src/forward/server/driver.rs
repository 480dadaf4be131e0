//! Runs a [`Session`] on a socket.

use std::future::pending;
use std::io::{self, ErrorKind};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures_util::future::poll_immediate;
use logchute_core::api::{Ack, BoxFuture, Connection, Durable, Refusal};
use logchute_event::Time;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;
use tracing::{error, warn};

use super::Server;
use super::acks::PendingAck;
use super::fault::Fault;
use super::hang_up::{EndWatch, abandoned};
use super::link::Link;
use super::session::{Session, Step};
use super::submission::{Scope, Submission};
use crate::budget::{Entry, OUTPUT_WAIT, Reservation, Route};
use crate::listener::{Accepted, Peer};
use crate::socket::Socket;
use crate::{cpu, random_bytes};

/// After reading so much, a connection lets others run.
const TURN_BYTES: usize = 256 << 10;

/// What a connection's task holds beside its frames, roughly.
const TASK_BYTES: usize = 16 << 10;

/// How much more is read after a stop. It covers what the kernel may hold for a sender that wants
/// no acks, and that will therefore never send it again.
const AFTER_STOP_BYTES: usize = 8 << 20;

/// How long closing may take with a peer that does not read.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(30);

/// Speaks the protocol to one peer until the connection is over.
pub async fn serve(peer: &Peer<Server>, accepted: Accepted) {
    let socket = accepted.socket.clone();
    let connection = Arc::clone(&accepted.connection);
    let session = Session::new(
        Arc::clone(&connection),
        &peer.port.current().service.rules,
        random_bytes,
    );
    let end_watch = EndWatch::new(Arc::clone(&connection));
    let mut driver = Driver {
        session: match session {
            Ok(session) => session,
            Err(error) => return error!(%error, "no random bytes for a handshake"),
        },
        peer,
        link: Link::new(accepted, &peer.port.counters),
        connection: &connection,
        end_watch: &end_watch,
        reservation: Reservation::default(),
        tag: String::new(),
        read_ahead: None,
        hostname: None,
        read_at: Instant::now(),
        turn_bytes: 0,
        after_stop_bytes: 0,
        closes_cleanly: false,
    };
    // A re-sent frame is recognised only once its first connection has ended, which may be while
    // the original still waits for room and nothing is being read.
    let watch = async {
        socket.hung_up().await;
        end_watch.note_end(Some(&socket));
        drop(socket);
        pending().await
    };
    tokio::select! {
        biased;
        () = watch => {}
        () = driver.run() => {}
    }
}

struct Driver<'a> {
    session: Session,
    peer: &'a Peer<Server>,
    link: Link<'a>,
    connection: &'a Connection,
    end_watch: &'a EndWatch,
    reservation: Reservation,
    /// The tag of the frame that holds the reservation.
    tag: String,
    /// Counts what was moved out of the socket after its sender hung up.
    read_ahead: Option<Box<Entry>>,
    hostname: Option<String>,
    read_at: Instant,
    turn_bytes: usize,
    after_stop_bytes: usize,
    closes_cleanly: bool,
}

impl Drop for Driver<'_> {
    fn drop(&mut self) {
        self.connection.end();
        if let Some(socket) = self.link.socket.as_ref().filter(|_| !self.closes_cleanly) {
            socket.reset_on_close();
        }
    }
}

impl Driver<'_> {
    async fn run(&mut self) {
        let received = self.receive().await;
        // Boxed, or every idle connection would keep room for it.
        Box::pin(self.close(received)).await;
    }

    async fn receive(&mut self) -> Result<(), Fault> {
        loop {
            match self.step()? {
                None => Box::pin(self.look_up_hostname()).await,
                Some(Step::Read) => {
                    self.make_room().await?;
                    if !self.read().await? {
                        return self.session.finish();
                    }
                }
                Some(Step::Busy) => {
                    self.link.during(tokio::task::yield_now()).await?;
                    self.make_room().await?;
                }
                Some(Step::Reply(message)) => {
                    self.link.acks.reply(message);
                    self.link.settle().await?;
                }
                Some(Step::Submit(submission)) => self.submit(submission).await?,
                Some(Step::Close) => return Ok(()),
            }
        }
    }

    /// The session's next step, unless the sender's name has to be looked up first.
    fn step(&mut self) -> Result<Option<Step>, Fault> {
        let current = self.peer.port.current();
        let rules = &current.service.rules;
        let needs_hostname =
            rules.settings.source_hostname_key.is_some() && self.session.has_bytes();
        if needs_hostname && self.hostname.is_none() {
            return Ok(None);
        }
        let scope = Scope {
            rules,
            router: &*current.router,
            address: self.peer.address.ip(),
            hostname: self.hostname.as_deref().unwrap_or_default(),
            now: Time::now(),
        };
        cpu::run(self.session.has_large_frame(), || self.session.step(scope)).map(Some)
    }

    async fn look_up_hostname(&mut self) {
        let address = self.peer.address.ip();
        let name =
            tokio::task::spawn_blocking(move || dns_lookup::lookup_addr(&address).ok()).await;
        self.hostname = Some(name.ok().flatten().unwrap_or_else(|| address.to_string()));
    }

    async fn make_room(&mut self) -> Result<(), Refusal> {
        let bytes = self.session.memory_bytes();
        match self.reservation.covers(bytes) {
            true => Ok(()),
            false => Box::pin(self.reserve(bytes)).await,
        }
    }

    async fn reserve(&mut self, bytes: usize) -> Result<(), Refusal> {
        let current = self.peer.port.current();
        if !self.reservation.is_held() {
            let tag = current.service.rules.tag(self.session.arriving_tag());
            self.tag = tag.unwrap_or_default().into_owned();
        }
        let route = Route {
            router: &*current.router,
            tag: &self.tag,
        };
        let (budget, limits) = (&current.service.budget, current.service.rules.limits());
        let is_abandoned = abandoned(
            self.link.socket.clone(),
            self.session.arriving_bytes(),
            limits,
        );
        let covered = (self.reservation).cover_until(budget, bytes, route, is_abandoned);
        self.link.during(covered).await
    }

    /// Reads once. False means that nothing more will come.
    async fn read(&mut self) -> Result<bool, Fault> {
        if self.turn_bytes >= TURN_BYTES {
            self.turn_bytes = 0;
            self.link.during(tokio::task::yield_now()).await?;
        }
        let peer = self.peer;
        let read = match self.reservation.is_held() || self.session.is_challenged() {
            true => Box::pin(self.read_in_time()).await?,
            false => self.read_or_stop().await?,
        };
        let len = read.unwrap_or_else(|error| {
            if error.kind() == ErrorKind::InvalidData {
                warn!(peer = %peer.address.ip(), %error, "TLS failed on a forward connection");
            }
            0
        });
        self.read_at = Instant::now();
        self.turn_bytes += len;
        peer.port.counters.bytes.add(len as u64);
        if peer.port.stopping.is_cancelled() {
            self.after_stop_bytes += len;
        }
        Ok(len > 0)
    }

    async fn read_in_time(&mut self) -> Result<io::Result<usize>, Fault> {
        let frame_timeout = (self.peer.port.current().service.rules.settings).frame_timeout;
        let len = |read: &Result<io::Result<usize>, Refusal>| match read {
            Ok(Ok(len)) => *len,
            _ => 0,
        };
        let mut reservation = std::mem::take(&mut self.reservation);
        let read = (reservation.read(frame_timeout, self.read_or_stop(), len)).await;
        self.reservation = reservation;
        Ok(read.map_err(|_| Fault::Stalled)??)
    }

    async fn read_or_stop(&mut self) -> Result<io::Result<usize>, Refusal> {
        if self.after_stop_bytes >= AFTER_STOP_BYTES {
            return Ok(Ok(0));
        }
        let (session, peer, end_watch) = (&mut self.session, self.peer, self.end_watch);
        let mut stopping = pin!(peer.port.stopping.cancelled());
        let read = self.link.until(|link, context| {
            end_watch.set_owes_ack(link.acks.has_unsent_ack());
            let polled = pin!(link.stream.read_buf(&mut session.buffer())).poll(context);
            match polled {
                Poll::Ready(Ok(0) | Err(_)) => end_watch.note_end(link.socket.as_ref()),
                Poll::Ready(Ok(_)) => {}
                Poll::Pending => {
                    session.rest();
                    if stopping.as_mut().poll(context).is_ready()
                        && !link.socket.as_ref().is_some_and(Socket::has_unread)
                    {
                        return Poll::Ready(Ok(0));
                    }
                }
            }
            polled
        });
        read.await
    }

    async fn submit(&mut self, submission: Submission) -> Result<(), Refusal> {
        let Submission {
            frame,
            receipt,
            ack,
            tally,
        } = submission;
        let peer = self.peer;
        if let Some((tag, reason)) = tally.first_invalid {
            warn!(peer = %peer.address.ip(), tag, entries = tally.invalid, "skipped an entry that is no event: {reason}");
        }
        peer.port.counters.invalid_entries.add(tally.invalid);
        peer.port.counters.other_signals.add(tally.other_signals);
        let asked = ack.as_ref().map_or(Ack::NotAsked, |_| Ack::Asked);
        let (senders, address) = (&peer.port.counters.senders, peer.address.ip());
        senders.note(address, self.read_at, tally.events, &tally.tags, asked);
        if ack.is_some() && (self.session.has_bytes() || self.link.acks.has_unsent_ack()) {
            self.connection.mark_pipelined();
        }
        self.end_watch.set_owes_ack(ack.is_some());
        let (bytes, events, read_at) = (tally.bytes, tally.events, self.read_at);
        let durable = if ack.is_some() && self.link.is_sender_gone {
            None
        } else {
            let mut queued = frame.submit(receipt);
            match self.link.during(poll_immediate(&mut queued)).await? {
                Some(durable) => Some(durable?),
                None => Box::pin(self.wait_for_room(queued, ack.as_deref(), bytes)).await?,
            }
        };
        self.reservation = Reservation::default();
        let Some(durable) = durable else {
            peer.port.counters.refused_frames.add(1);
            warn!(peer = %peer.address.ip(), "a sender left while its frame waited for room in an output; the frame is neither stored nor acknowledged");
            return Ok(());
        };
        self.link.acks.push(PendingAck {
            durable,
            ack,
            bytes,
            events,
            read_at,
        });
        let has_room = |link: &mut Link<'_>, _: &mut Context<'_>| match link.acks.is_full() {
            true => Poll::Pending,
            false => Poll::Ready(()),
        };
        self.link.until(has_room).await
    }

    /// Waits for a frame to be queued. If it asks for an ack and its sender goes, it is dropped, as
    /// it will be sent again. Other frames are kept, since their senders write and close.
    async fn wait_for_room(
        &mut self,
        mut queued: BoxFuture<'static, Result<Durable, Refusal>>,
        ack: Option<&[u8]>,
        bytes: usize,
    ) -> Result<Option<Durable>, Refusal> {
        if let Ok(durable) = self.link.during(timeout(OUTPUT_WAIT, &mut queued)).await? {
            return durable.map(Some);
        }
        let current = self.peer.port.current();
        let budget = &current.service.budget;
        let route = Route {
            router: &*current.router,
            tag: &self.tag,
        };
        let needs_counting = !self.reservation.is_held();
        self.reservation.wait_for_output(budget, bytes, route);
        let poll = |_: &mut Link<'_>, context: &mut Context<'_>| queued.as_mut().poll(context);
        if let Some(durable) = self.link.until_hang_up(ack, poll).await? {
            return durable.map(Some);
        }
        if ack.is_some() {
            return Ok(None);
        }
        // Where memory is short, the socket goes on holding the rest.
        if self.read_ahead.is_none() && !budget.waiting.is_over_threshold() {
            let read = self.session.unsubmitted_bytes();
            let mut held = TASK_BYTES + read.len() + if needs_counting { bytes } else { 0 };
            held += self.link.read_ahead(read).await;
            self.read_ahead = Some(Box::new(budget.waiting.add_closed_connection(held)));
        }
        self.link.during(queued).await?.map(Some)
    }

    /// Waits for the last syncs, without the socket once its sender has no use for it.
    async fn settle_last(&mut self) -> Result<(), Refusal> {
        let settled = |link: &mut Link<'_>, _: &mut Context<'_>| match link.acks.is_empty() {
            true => Poll::Ready(()),
            false => Poll::Pending,
        };
        if self.link.until_hang_up(None, settled).await?.is_none() {
            self.link.close_socket();
        }
        self.link.settle().await
    }

    async fn close(&mut self, received: Result<(), Fault>) {
        let peer = self.peer;
        let report = |fault: &Fault| {
            peer.port.counters.refused_frames.add(1);
            warn!(peer = %peer.address.ip(), "closing a forward connection: {fault}");
        };
        if let Err(fault) = &received {
            report(fault);
        }
        if received.is_err() || !self.connection.has_ended() {
            self.connection.mark_cut();
        }
        self.session.discard();
        self.reservation = Reservation::default();
        let settled = match received {
            Ok(()) => Ok(self.settle_last().await),
            Err(_) => timeout(CLOSE_TIMEOUT, self.link.settle()).await,
        };
        if let Ok(Err(refusal)) = &settled {
            report(&refusal.clone().into());
        }
        // A sender that is denied has been told why, and a reset could overtake that.
        self.closes_cleanly = matches!(
            (received, settled),
            (Ok(()) | Err(Fault::Denied(_)), Ok(Ok(())))
        );
        if self.closes_cleanly {
            self.connection.end();
            // The peer may be gone already.
            let _ = timeout(CLOSE_TIMEOUT, self.link.stream.shutdown()).await;
        }
    }
}
