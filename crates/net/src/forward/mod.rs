//! The sending side of the forward protocol, and the handshake that both sides speak.

mod chunk;
mod client;
pub mod handshake;

pub use chunk::{Chunk, Compression, push_entry};
pub use client::{Client, Endpoint, SendError};
pub use handshake::{HandshakeError, Login};

/// The port that Fluentd listens on unless told otherwise.
pub const DEFAULT_PORT: u16 = 24224;
