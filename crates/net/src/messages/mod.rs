//! Protocols without an ack, in which a sender only writes messages: syslog, and plain TCP and UDP.
//!
//! A [`Decoder`] makes events of one message. [`Streams`] serves it over TCP or TLS, where a
//! [`Splitter`] finds the messages, and [`Datagrams`] over UDP.
//!
//! ```text
//! stream -> framing -+                 +----------+
//!                    +-> decode, batch +          +-> submitter -> Frame::submit
//! datagram ----------+                 +-> queues +
//! ```
//!
//! - No sender will send anything again. So whatever is read and not stored is counted and logged,
//!   and a bad message never takes its neighbours with it.
//! - A full output stops the connections that send to it, and nothing else. Datagrams cannot be
//!   stopped, so they wait in a bounded queue for each output.

mod batch;
mod connection;
mod datagram;
mod framing;
mod hostnames;
mod stream;
mod submitter;

use std::fmt;
use std::net::IpAddr;

pub use batch::{Batch, Changes};
pub use datagram::{DatagramSettings, DatagramTransport, Datagrams};
pub use framing::{Framing, Piece, Splitter};
pub use stream::{ClientSettings, StreamSettings, Streams};
pub use submitter::Submitter;

/// How much of a message a log line shows.
const MAX_QUOTED_BYTES: usize = 120;

/// What a `<source>` makes of a message.
pub trait Decoder: Send + Sync + 'static {
    /// Its `@type`.
    const NAME: &'static str;

    /// The tag of its events, or the start that their tags have in common.
    fn tag(&self) -> &str;

    /// Whether [`Sender::hostname`] has to be looked up.
    fn needs_hostname(&self) -> bool;

    /// Adds the events of one message to `batch`.
    fn decode(&self, message: &[u8], sender: Sender<'_>, batch: &mut Batch);
}

/// Where a message came from.
#[derive(Clone, Copy, Debug)]
pub struct Sender<'a> {
    /// Its address.
    pub address: IpAddr,
    /// Its name, or its address where it has none. Empty unless the decoder needs it.
    pub hostname: &'a str,
}

/// The start of a message, for the log.
pub struct Quoted<'a>(pub &'a [u8]);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = &self.0[..self.0.len().min(MAX_QUOTED_BYTES)];
        write!(out, "\"{}\"", start.escape_ascii())
    }
}
