//! The forward protocol: a [`Client`] sends [`Chunk`]s, and the [`server`] receives them.

mod chunk;
mod client;
mod handshake;
mod position;
pub mod server;

pub use chunk::{Chunk, Compression, push_entry};
pub use client::{Client, Endpoint, SendError};
pub use handshake::{HandshakeError, Login};
pub use position::{Ack, PositionOption};

/// The port that Fluentd listens on unless told otherwise.
pub const DEFAULT_PORT: u16 = 24224;
