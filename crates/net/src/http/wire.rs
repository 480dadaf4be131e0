//! The stream between hyper and a client.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Sleep, sleep};

use super::query::Position;
use crate::Stream;

/// How long a client may take to read a whole response.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);

/// Every response begins with this.
const FIRST_BYTE: &[u8] = b"H";

/// A stream that hyper and a request's handler both use, from one task.
pub struct Wire(Mutex<State>);

struct State {
    stream: Box<dyn Stream>,
    position: Position,
    /// What has been read and escaped, and did not fit into hyper's buffer.
    escaped: Bytes,
    /// Whether the next response's first byte has been written already.
    has_probed: bool,
    /// Runs from the first write that has to wait until the response is flushed.
    response_timeout: Option<Pin<Box<Sleep>>>,
}

impl Wire {
    pub fn new(stream: Box<dyn Stream>) -> Self {
        Self(Mutex::new(State {
            stream,
            position: Position::default(),
            escaped: Bytes::new(),
            has_probed: false,
            response_timeout: None,
        }))
    }

    /// Says where in a request the next byte lies.
    pub fn set_position(&self, position: Position) {
        self.0.lock().position = position;
    }

    /// Writes the next response's first byte, unless an earlier response is still being written.
    pub fn poll_probe(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let state = &mut *self.0.lock();
        if !state.has_probed && state.response_timeout.is_none() {
            let written = ready!(Pin::new(&mut state.stream).poll_write(context, FIRST_BYTE))?;
            state.has_probed = written > 0;
        }
        Pin::new(&mut state.stream).poll_flush(context)
    }
}

impl State {
    fn within_timeout<T>(
        &mut self,
        context: &mut Context<'_>,
        polled: Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if polled.is_ready() {
            return polled;
        }
        let timeout =
            (self.response_timeout).get_or_insert_with(|| Box::pin(sleep(RESPONSE_TIMEOUT)));
        ready!(timeout.as_mut().poll(context));
        Poll::Ready(Err(ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for &Wire {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let state = &mut *self.0.lock();
        if state.escaped.is_empty() {
            let start = buffer.filled().len();
            ready!(Pin::new(&mut state.stream).poll_read(context, buffer))?;
            let Some(escaped) = state.position.escape(&buffer.filled()[start..]) else {
                return Poll::Ready(Ok(()));
            };
            buffer.set_filled(start);
            state.escaped = escaped.into();
        }
        let len = state.escaped.len().min(buffer.remaining());
        buffer.put_slice(&state.escaped.split_to(len));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for &Wire {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let state = &mut *self.0.lock();
        if !bytes.is_empty() && std::mem::take(&mut state.has_probed) {
            return Poll::Ready(Ok(FIRST_BYTE.len()));
        }
        let written = Pin::new(&mut state.stream).poll_write(context, bytes);
        state.within_timeout(context, written)
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let state = &mut *self.0.lock();
        let flushed = Pin::new(&mut state.stream).poll_flush(context);
        if flushed.is_ready() {
            state.response_timeout = None;
        }
        state.within_timeout(context, flushed)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let state = &mut *self.0.lock();
        let closed = Pin::new(&mut state.stream).poll_shutdown(context);
        state.within_timeout(context, closed)
    }
}
