//! Runs a [`Session`] on a socket.

use std::future::{pending, poll_fn};
use std::io::{self, ErrorKind};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use crate::budget::{PROGRESS_BYTES, Reservation};
use crate::listener::Peer;
use crate::{Stream, random_bytes};
use logchute_core::api::{Connection, Refusal};
use logchute_event::Time;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;
use tracing::{error, warn};

use super::Server;
use super::acks::{Acks, Submitted};
use super::fault::Fault;
use super::session::{Session, Step};
use super::submission::{Scope, Submission};

/// After reading so much, a connection lets others run and its `frame_timeout` starts again.
const TURN_BYTES: usize = PROGRESS_BYTES;

/// How much more is read after a stop. It covers what the kernel may hold for a sender that wants
/// no acks, and that will therefore never send it again.
const AFTER_STOP_BYTES: usize = 8 << 20;

/// How long closing may take with a peer that does not read.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(30);

/// Speaks the protocol to one peer until the connection is over.
pub async fn serve(peer: &Peer<Server>, stream: Box<dyn Stream>) {
    let connection = Connection::open();
    let session = Session::new(
        Arc::clone(&connection),
        &peer.port.current().service.rules,
        random_bytes,
    );
    let mut driver = Driver {
        session: match session {
            Ok(session) => session,
            Err(error) => return error!(%error, "no random bytes for a handshake"),
        },
        link: Link {
            peer,
            stream,
            acks: Acks::default(),
        },
        connection: &connection,
        reservation: Reservation::default(),
        hostname: None,
        read_at: Instant::now(),
        turn_bytes: 0,
        turn_waited: Duration::ZERO,
        after_stop_bytes: 0,
        closes_cleanly: false,
    };
    // A re-sent frame is recognised only once its first connection has ended, which may be while
    // the original still waits for room and nothing is being read.
    let watch = async {
        peer.socket.hung_up().await;
        connection.end();
        pending().await
    };
    tokio::select! {
        biased;
        () = watch => {}
        () = driver.run() => {}
    }
}

/// The socket, with the acks that must keep flowing whatever else the connection waits for.
struct Link<'a> {
    peer: &'a Peer<Server>,
    stream: Box<dyn Stream>,
    acks: Acks,
}

impl Link<'_> {
    fn poll_acks(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Refusal>> {
        self.acks
            .poll(context, &mut *self.stream, &self.peer.port.counters)
    }

    /// Acknowledges until `poll` is ready.
    async fn until<T>(
        &mut self,
        mut poll: impl FnMut(&mut Self, &mut Context<'_>) -> Poll<T>,
    ) -> Result<T, Refusal> {
        poll_fn(|context| {
            let _all_done = self.poll_acks(context)?;
            poll(self, context).map(Ok)
        })
        .await
    }

    async fn during<T>(&mut self, future: impl Future<Output = T>) -> Result<T, Refusal> {
        let mut future = pin!(future);
        self.until(|_, context| future.as_mut().poll(context)).await
    }

    async fn settle(&mut self) -> Result<(), Refusal> {
        poll_fn(|context| self.poll_acks(context)).await
    }
}

struct Driver<'a> {
    session: Session,
    link: Link<'a>,
    connection: &'a Connection,
    reservation: Reservation,
    hostname: Option<String>,
    read_at: Instant,
    turn_bytes: usize,
    /// How long this turn's bytes have been waited for while that held others up.
    turn_waited: Duration,
    after_stop_bytes: usize,
    closes_cleanly: bool,
}

impl Drop for Driver<'_> {
    fn drop(&mut self) {
        self.connection.end();
        if !self.closes_cleanly {
            self.link.peer.socket.reset_on_close();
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
        let current = self.link.peer.port.current();
        let rules = &current.service.rules;
        let needs_hostname =
            rules.settings.source_hostname_key.is_some() && self.session.has_bytes();
        if needs_hostname && self.hostname.is_none() {
            return Ok(None);
        }
        let scope = Scope {
            rules,
            router: &*current.router,
            address: self.link.peer.address.ip(),
            hostname: self.hostname.as_deref().unwrap_or_default(),
            now: Time::now(),
        };
        self.session.step(scope).map(Some)
    }

    async fn look_up_hostname(&mut self) {
        let address = self.link.peer.address.ip();
        let name =
            tokio::task::spawn_blocking(move || dns_lookup::lookup_addr(&address).ok()).await;
        self.hostname = Some(name.ok().flatten().unwrap_or_else(|| address.to_string()));
    }

    async fn make_room(&mut self) -> Result<(), Refusal> {
        let bytes = self.session.memory_bytes();
        if !self.reservation.covers(bytes) {
            let service = Arc::clone(&self.link.peer.port.current().service);
            self.link
                .during(Box::pin(self.reservation.cover(&service.budget, bytes)))
                .await?;
        }
        Ok(())
    }

    /// Reads once. False means that nothing more will come.
    async fn read(&mut self) -> Result<bool, Fault> {
        if self.turn_bytes >= TURN_BYTES {
            (self.turn_bytes, self.turn_waited) = (0, Duration::ZERO);
            self.link.during(tokio::task::yield_now()).await?;
        }
        let peer = self.link.peer;
        let started = Instant::now();
        let read = if self.reservation.is_held() || self.session.is_challenged() {
            let time_limit = peer.port.current().service.rules.settings.frame_timeout;
            let read = Box::pin(timeout(
                time_limit.saturating_sub(self.turn_waited),
                self.read_or_stop(),
            ))
            .await;
            self.turn_waited += started.elapsed();
            read.map_err(|_| Fault::Stalled)??
        } else {
            self.turn_waited = Duration::ZERO;
            self.read_or_stop().await?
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

    async fn read_or_stop(&mut self) -> Result<io::Result<usize>, Refusal> {
        if self.after_stop_bytes >= AFTER_STOP_BYTES {
            return Ok(Ok(0));
        }
        let (session, peer, connection) = (&mut self.session, self.link.peer, self.connection);
        let mut stopping = pin!(peer.port.stopping.cancelled());
        let read = self.link.until(|link, context| {
            let polled = pin!(link.stream.read_buf(&mut session.buffer())).poll(context);
            match polled {
                Poll::Ready(Ok(0) | Err(_)) => connection.end(),
                Poll::Ready(Ok(_)) => {}
                Poll::Pending => {
                    session.rest();
                    if stopping.as_mut().poll(context).is_ready() && !peer.socket.has_unread() {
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
        let peer = self.link.peer;
        if let Some((tag, reason)) = tally.first_invalid {
            warn!(peer = %peer.address.ip(), tag, entries = tally.invalid, "skipped an entry that is no event: {reason}");
        }
        peer.port.counters.invalid_entries.add(tally.invalid);
        peer.port.counters.other_signals.add(tally.other_signals);
        let (bytes, events, read_at) = (tally.bytes, tally.events, self.read_at);
        let durable = self.link.during(frame.submit(receipt)).await??;
        (self.reservation, self.turn_waited) = (Reservation::default(), Duration::ZERO);
        self.link.acks.push(Submitted {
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

    async fn close(&mut self, received: Result<(), Fault>) {
        let peer = self.link.peer;
        let report = |fault: &Fault| {
            peer.port.counters.refused_frames.add(1);
            warn!(peer = %peer.address.ip(), "closing a forward connection: {fault}");
        };
        if let Err(fault) = &received {
            report(fault);
        }
        self.session.discard();
        self.reservation = Reservation::default();
        let settled = match received {
            Ok(()) => Ok(self.link.settle().await),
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
