//! What a sender's hang-up means for its frames.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use logchute_core::api::Connection;

use super::framer::{Found, Framer, Limits};
use crate::socket::Socket;

/// Tells the re-send check when a sender has gone, and whether it may have missed an ack.
pub struct EndWatch {
    connection: Arc<Connection>,
    owes_ack: AtomicBool,
}

impl EndWatch {
    pub fn new(connection: Arc<Connection>) -> Self {
        let owes_ack = AtomicBool::new(false);
        Self {
            connection,
            owes_ack,
        }
    }

    /// Notes whether a frame's ack has yet to be written.
    ///
    /// A sender that closes before then has given up, and may repeat earlier frames too: Fluent Bit
    /// sends all records of a chunk again.
    pub fn set_owes_ack(&self, owes_ack: bool) {
        self.owes_ack.store(owes_ack, Ordering::Relaxed);
        if owes_ack && self.connection.has_ended() {
            self.connection.mark_cut();
        }
    }

    pub fn note_end(&self, socket: Option<&Socket>) {
        let owes_ack = self.owes_ack.load(Ordering::Relaxed);
        if !self.connection.has_ended() && (owes_ack || socket.is_some_and(Socket::is_broken)) {
            self.connection.mark_cut();
        }
        self.connection.end();
    }
}

/// Resolves once the sender has hung up, if the frame that begins with `read` need not be kept: it
/// asks for an ack, or a reset has cut it short. Of TLS, only a reset can be told.
pub async fn abandoned(socket: Option<Socket>, read: &[u8], limits: Limits) {
    if let Some(socket) = socket {
        socket.hung_up_while_waiting().await;
        let rest = socket.peek_rest().await;
        let is_abandoned = match Framer::default().advance(&[read, &rest].concat(), limits) {
            Ok(Found::Frame(envelope)) => envelope.chunk.is_some(),
            _ => socket.is_broken(),
        };
        if is_abandoned {
            return;
        }
    }
    pending().await
}
