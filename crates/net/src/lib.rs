//! The network side of the plugins: listeners, TLS, HTTP and the forward protocol.
//!
//! Start with [`listener`], which accepts connections for a [`listener::Service`] and hands them
//! on over a reload. [`transport`] reads the conf's addresses and [`tls`] its certificates.
//! [`forward`] is the protocol that Fluentd and Fluent Bit speak. [`http`] serves the `http` input,
//! and [`monitor`] with its metrics and status page. [`messages`] serves the inputs without an ack.
//!
//! # Invariants
//!
//! - Nothing that a peer sends causes a panic.
//! - The memory and the descriptors that peers can make this process hold are limited, by
//!   [`budget`], [`inflate`] and `descriptors`. Delivery always has descriptors of its own.
//! - Long work for one peer does not stop the others: see [`cpu`].
//! - Every wait is measured on the monotonic clock.
//! - This crate knows no buffer. It stores events only through a `Router`.

pub mod added_fields;
pub mod budget;
pub mod cpu;
pub mod forward;
pub mod http;
pub mod inflate;
pub mod listener;
pub mod messages;
pub mod monitor;
#[doc(hidden)]
pub mod testing;
pub mod tls;
pub mod transport;

mod descriptors;
mod inbox;
mod networks;
mod socket;

use tokio::io::{AsyncRead, AsyncWrite};

/// Both directions of a connection, with or without TLS.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Bytes that nobody can guess.
pub fn random_bytes() -> std::io::Result<[u8; 16]> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| std::io::Error::other(error.to_string()))?;
    Ok(bytes)
}
