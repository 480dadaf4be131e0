//! Serves HTTP/1 on a connection, for the `http` input and the monitoring ports.
//!
//! - A request's head and a response each have a deadline for the whole.
//! - A client that is refused before its body is read can finish sending, and then read why.

mod query;
mod wire;

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::budget::ALLOWANCE_BYTES;
use crate::listener::Accepted;
use crate::socket::Socket;
use query::Position;
use wire::Wire;

/// How long the rest of a refused body is read, in all and after its last byte.
const LINGER_TIMEOUT: Duration = Duration::from_secs(60);
const LINGER_IDLE_TIMEOUT: Duration = Duration::from_secs(5);
const LINGER_READ_BYTES: usize = 16 << 10;

/// A request whose body has not been read.
pub type Request = hyper::Request<Incoming>;
/// A response with its whole body.
pub type Response = hyper::Response<Full<Bytes>>;

/// A connection to an HTTP client.
pub struct Connection {
    wire: Wire,
    socket: Socket,
}

impl Connection {
    /// Takes an accepted connection.
    pub fn new(accepted: Accepted) -> Self {
        Self {
            wire: Wire::new(accepted.stream),
            socket: accepted.socket,
        }
    }

    /// Answers requests until the connection is over.
    ///
    /// If `answer` leaves some of a body unread, it must use [`close_after`].
    pub async fn serve<F: Future<Output = Response>>(
        &self,
        head_timeout: Option<Duration>,
        stopping: &CancellationToken,
        answer: impl Fn(Request) -> F,
    ) -> hyper::Result<()> {
        let service = service_fn(|request| {
            self.wire.set_position(Position::Past);
            let response = answer(request);
            async move {
                let response = response.await;
                if !response.headers().contains_key(CONNECTION) {
                    self.wire.set_position(Position::Method);
                }
                Ok::<_, Infallible>(response)
            }
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(head_timeout)
            .max_buf_size(ALLOWANCE_BYTES / 2)
            .half_close(true)
            .title_case_headers(true)
            .serve_connection(TokioIo::new(&self.wire), service);
        let served = {
            let mut connection = pin!(connection);
            tokio::select! {
                biased;
                served = connection.as_mut() => served,
                () = stopping.cancelled() => {
                    connection.as_mut().graceful_shutdown();
                    connection.await
                }
            }
        };
        if served.as_ref().err().is_none_or(hyper::Error::is_parse) {
            let linger = timeout(LINGER_TIMEOUT, self.linger());
            stopping.run_until_cancelled(linger).await;
        }
        served
    }

    /// Resolves once the client of a request that waits is known to read no response.
    pub async fn client_gone(&self) {
        self.socket.hung_up_while_waiting().await;
        // A failure to write means the same as the reset that is awaited next.
        let _ = poll_fn(|context| self.wire.poll_probe(context)).await;
        self.socket.reset().await;
    }

    /// Reads to the end. Closing with bytes unread sends a reset, which destroys the response.
    async fn linger(&self) {
        let (mut wire, mut discarded) = (&self.wire, vec![0; LINGER_READ_BYTES]);
        // It may have been shut down already.
        let _ = wire.shutdown().await;
        while let Ok(Ok(1..)) = timeout(LINGER_IDLE_TIMEOUT, wire.read(&mut discarded)).await {}
    }
}

/// Makes `response` the last on its connection.
pub fn close_after(response: &mut Response) {
    let close = HeaderValue::from_static("close");
    response.headers_mut().insert(CONNECTION, close);
}
