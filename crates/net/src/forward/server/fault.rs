//! Why a connection is ended against the sender's will.

use std::io;

use logchute_core::api::Refusal;
use logchute_event::json::JsonError;

/// The frame at fault is neither stored nor acknowledged. Those before it are.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// Something other than a frame stands where one should start.
    #[error("this is not the forward protocol: {0}")]
    NotForward(&'static str),
    /// The frame breaks the protocol.
    #[error("malformed frame: {0}")]
    Malformed(&'static str),
    /// The frame is not JSON, on a connection that began with it.
    #[error("malformed frame: {0}")]
    Json(JsonError),
    /// The frame is, or declares itself to be, larger than this.
    #[error("the frame is larger than `chunk_size_limit` ({0} bytes)")]
    TooLarge(usize),
    /// The payload inflates to more than this.
    #[error("the frame inflates beyond `decompression_size_limit` ({0} bytes)")]
    InflatesTooFar(u64),
    /// A record has more levels than this.
    #[error("a record is nested deeper than `nesting_limit` ({0})")]
    TooDeep(usize),
    /// The compressed payload is damaged.
    #[error("cannot decompress the frame: {0}")]
    Inflate(io::Error),
    /// The connection ended inside a frame.
    #[error("the connection ended in the middle of a frame")]
    CutShort,
    /// The sender kept others waiting.
    #[error("the sender stalled for longer than `frame_timeout`")]
    Stalled,
    /// The sender has been told that it may not send.
    #[error("the handshake failed: {0}")]
    Denied(&'static str),
    /// An output did not take the frame.
    #[error("{0}")]
    Refused(#[from] Refusal),
}
