//! What each signal asks for.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

pub(super) enum Request {
    Flush,
    Reload,
    Stop,
}

pub(super) struct Signals {
    terminate: Signal,
    interrupt: Signal,
    hangup: Signal,
    user1: Signal,
    user2: Signal,
}

impl Signals {
    pub(super) fn listen() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            hangup: signal(SignalKind::hangup())?,
            user1: signal(SignalKind::user_defined1())?,
            user2: signal(SignalKind::user_defined2())?,
        })
    }

    /// If several signals are pending, a flush comes before a stop, and a stop before a reload.
    pub(super) async fn next(&mut self) -> Request {
        tokio::select! {
            biased;
            _ = self.user1.recv() => Request::Flush,
            _ = self.terminate.recv() => Request::Stop,
            _ = self.interrupt.recv() => Request::Stop,
            _ = self.hangup.recv() => Request::Reload,
            _ = self.user2.recv() => Request::Reload,
        }
    }

    /// Resolves at the next TERM or INT.
    pub(super) async fn stop(&mut self) {
        while !matches!(self.next().await, Request::Stop) {}
    }
}
