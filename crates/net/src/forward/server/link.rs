//! A connection's socket, with the acks that must keep flowing whatever else it waits for.

use std::future::poll_fn;
use std::io::Cursor;
use std::pin::pin;
use std::task::{Context, Poll};

use logchute_core::api::{InputCounters, Refusal};
use tokio::io::{AsyncReadExt, empty, join, sink};

use super::acks::Acks;
use crate::Stream;
use crate::listener::Accepted;
use crate::socket::Socket;

pub struct Link<'a> {
    pub stream: Box<dyn Stream>,
    pub acks: Acks,
    /// `None` once it has been closed early. The stream then gives what was unread.
    pub socket: Option<Socket>,
    /// Whether the sender is known to read no ack.
    pub is_sender_gone: bool,
    counters: &'a InputCounters,
}

impl<'a> Link<'a> {
    pub fn new(accepted: Accepted, counters: &'a InputCounters) -> Self {
        Self {
            stream: accepted.stream,
            acks: Acks::default(),
            socket: Some(accepted.socket),
            is_sender_gone: false,
            counters,
        }
    }

    /// Acknowledges until `poll` is ready.
    pub async fn until<T>(
        &mut self,
        mut poll: impl FnMut(&mut Self, &mut Context<'_>) -> Poll<T>,
    ) -> Result<T, Refusal> {
        poll_fn(|context| {
            let _all_done = self.poll_acks(context)?;
            poll(self, context).map(Ok)
        })
        .await
    }

    /// Acknowledges until `future` is ready.
    pub async fn during<T>(&mut self, future: impl Future<Output = T>) -> Result<T, Refusal> {
        let mut future = pin!(future);
        self.until(|_, context| future.as_mut().poll(context)).await
    }

    /// Acknowledges until nothing is left.
    pub async fn settle(&mut self) -> Result<(), Refusal> {
        poll_fn(|context| self.poll_acks(context)).await
    }

    /// Like [`until`](Self::until), but gives `None` once the sender has hung up and waits for no
    /// ack. `next_ack` is that of a frame that is not yet among the acks.
    pub async fn until_hang_up<T>(
        &mut self,
        next_ack: Option<&[u8]>,
        mut poll: impl FnMut(&mut Self, &mut Context<'_>) -> Poll<T>,
    ) -> Result<Option<T>, Refusal> {
        let Some(socket) = self.socket.clone().filter(|_| !self.is_sender_gone) else {
            return Ok(None);
        };
        let hung_up = socket.hung_up_while_waiting();
        if let Some(ready) = self.until_or(&mut poll, hung_up).await? {
            return Ok(Some(ready));
        }
        if !self.acks.probe(next_ack) {
            return Ok(None);
        }
        let ready = self.until_or(&mut poll, socket.reset()).await?;
        self.is_sender_gone = ready.is_none();
        Ok(ready)
    }

    /// Moves what a sender that has hung up left unread into memory, and returns its length.
    ///
    /// The socket is closed, unless a frame in that or in the `bytes` before it may ask for an ack.
    pub async fn read_ahead(&mut self, mut bytes: Vec<u8>) -> usize {
        let start = bytes.len();
        // An error is the end too: a reset, or TLS without its closing message.
        let _ = self.stream.read_to_end(&mut bytes).await;
        let may_want_ack = memchr::memmem::find(&bytes, b"chunk").is_some();
        let unread = Cursor::new(bytes.split_off(start));
        let len = unread.get_ref().len();
        if may_want_ack && !self.is_sender_gone {
            let stream = std::mem::replace(&mut self.stream, Box::new(empty()));
            self.stream = Box::new(join(unread, stream));
        } else {
            self.close_socket();
            self.stream = Box::new(join(unread, sink()));
        }
        len
    }

    /// Frees the descriptor. Acks are discarded from now on.
    pub fn close_socket(&mut self) {
        (self.socket, self.stream) = (None, Box::new(empty()));
    }

    async fn until_or<T>(
        &mut self,
        mut poll: impl FnMut(&mut Self, &mut Context<'_>) -> Poll<T>,
        end: impl Future<Output = ()>,
    ) -> Result<Option<T>, Refusal> {
        let mut end = pin!(end);
        let either = self.until(|link, context| match poll(link, context) {
            Poll::Ready(ready) => Poll::Ready(Some(ready)),
            Poll::Pending => end.as_mut().poll(context).map(|()| None),
        });
        either.await
    }

    fn poll_acks(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Refusal>> {
        self.acks.poll(context, &mut *self.stream, self.counters)
    }
}
