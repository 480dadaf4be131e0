//! An accepted TCP socket, which can be watched and reset while TLS reads and writes it.

use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::ops::RangeInclusive;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use logchute_core::api::InputCounters;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use crate::descriptors::Permit;

/// A wait that ends within this time is ordinary, and a hang-up during it changes nothing.
const SHORT_WAIT: Duration = Duration::from_secs(1);

/// How often a half-closed socket is checked for a reset, at first and at last.
const RESET_CHECKS: RangeInclusive<Duration> = Duration::from_millis(10)..=Duration::from_secs(1);

/// A handle on a socket, which closes with the last one.
#[derive(Clone, Debug)]
pub struct Socket(Arc<Open>);

#[derive(Debug)]
struct Open {
    stream: TcpStream,
    counters: Arc<InputCounters>,
    _permit: Permit,
}

impl Drop for Open {
    fn drop(&mut self) {
        self.counters.connections_closed.add(1);
    }
}

/// Makes the close a reset. Fluentd takes minutes to notice a clean close in place of an ack.
pub fn reset_on_close(stream: &TcpStream) {
    // This fails only when the connection is gone already.
    let _ = SockRef::from(stream).set_linger(Some(Duration::ZERO));
}

impl Socket {
    /// Takes an accepted connection, and counts it as open.
    pub fn new(stream: TcpStream, permit: Permit, counters: Arc<InputCounters>) -> Self {
        counters.connections_opened.add(1);
        Self(Arc::new(Open {
            stream,
            counters,
            _permit: permit,
        }))
    }

    /// See [`reset_on_close`].
    pub fn reset_on_close(&self) {
        reset_on_close(&self.0.stream);
    }

    /// Whether the connection was reset or has timed out. An orderly close by the peer is neither.
    pub fn is_broken(&self) -> bool {
        self.0.stream.peer_addr().is_err()
    }

    /// Whether bytes wait in the kernel, which the runtime may not have noticed yet.
    pub fn has_unread(&self) -> bool {
        let peeked = SockRef::from(&self.0.stream).peek(&mut [MaybeUninit::uninit()]);
        matches!(peeked, Ok(1))
    }

    /// A copy of the bytes that a peer that has hung up left in the kernel.
    pub async fn peek_rest(&self) -> Vec<u8> {
        let stream = &self.0.stream;
        let mut rest = vec![0; SockRef::from(stream).recv_buffer_size().unwrap_or(0)];
        let len = stream.peek(&mut rest).await.unwrap_or(0);
        rest.truncate(len);
        rest
    }

    /// Resolves once the peer has closed or reset, even if bytes are unread.
    ///
    /// Systems other than Linux cannot tell, and there only reading finds the end.
    pub async fn hung_up(&self) {
        // Interest in priority data, which the socket is not registered for, leaves only hang-ups.
        #[cfg(target_os = "linux")]
        if let Ok(ready) = self.0.stream.ready(tokio::io::Interest::PRIORITY).await
            && ready.is_read_closed()
        {
            return;
        }
        std::future::pending().await
    }

    /// Like [`hung_up`](Self::hung_up), but only after a wait that is longer than ordinary.
    pub async fn hung_up_while_waiting(&self) {
        tokio::time::sleep(SHORT_WAIT).await;
        self.hung_up().await;
    }

    /// Resolves once the peer has reset the connection, or has stopped answering keepalive probes.
    pub async fn reset(&self) {
        // After a hang-up the socket is always readable, so there is no event to wait for.
        let mut pause = *RESET_CHECKS.start();
        while !self.is_broken() {
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(*RESET_CHECKS.end());
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            ready!(self.0.stream.poll_read_ready(context))?;
            match self.0.stream.try_read_buf(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => return Poll::Ready(result.map(drop)),
            }
        }
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.0.stream.poll_write_ready(context))?;
            match self.0.stream.try_write(bytes) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => return Poll::Ready(result),
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(SockRef::from(&self.0.stream).shutdown(Shutdown::Write))
    }
}
