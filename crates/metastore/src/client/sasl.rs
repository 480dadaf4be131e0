//! Thrift's SASL transport with the mechanism GSSAPI (RFC 4752).
//!
//! A message of the negotiation is a status byte, a length and a token. After it, data goes in
//! frames with a length, which are wrapped if the server asks for integrity or privacy.

use std::collections::VecDeque;
use std::io::{self, Read};

use logchute_kerberos::Context;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::calls::brief;
use crate::thrift::{MAX_MESSAGE_BYTES, Source, invalid};

const START: u8 = 1;
const OK: u8 = 2;
const BAD: u8 = 3;
const ERROR: u8 = 4;
const COMPLETE: u8 = 5;

/// The security layers, which `hadoop.rpc.protection` calls by these names.
const AUTHENTICATION: u8 = 1;
const INTEGRITY: u8 = 2;
const PRIVACY: u8 = 4;

type Socket = BufReader<TcpStream>;

fn denied(reason: impl AsRef<str>) -> io::Error {
    let reason = format!("Kerberos login failed: {}", reason.as_ref());
    io::Error::new(io::ErrorKind::PermissionDenied, reason)
}

fn with_length(payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes(), payload].concat()
}

async fn read_frame(socket: &mut Socket) -> io::Result<Vec<u8>> {
    let length = socket.read_u32().await? as usize;
    if length > MAX_MESSAGE_BYTES {
        return Err(invalid("has a SASL frame that is too large"));
    }
    let mut payload = vec![0; length];
    socket.read_exact(&mut payload).await?;
    Ok(payload)
}

async fn send(socket: &mut Socket, status: u8, token: &[u8]) -> io::Result<()> {
    let message = [vec![status], with_length(token)].concat();
    socket.write_all(&message).await
}

async fn receive(socket: &mut Socket, expected: u8) -> io::Result<Vec<u8>> {
    match socket.read_u8().await? {
        status if status == expected => read_frame(socket).await,
        BAD | ERROR => {
            let words = brief(&String::from_utf8_lossy(&read_frame(socket).await?));
            Err(denied(format!(
                "the server says {words:?}; `metastore_principal` must be its \
                 `hive.metastore.kerberos.principal`"
            )))
        }
        _ => Err(invalid("is no part of a SASL login")),
    }
}

/// Logs in with `context` and its first `token`, under the strongest layer that the server offers.
pub async fn negotiate(
    socket: &mut Socket,
    mut context: Context,
    token: Vec<u8>,
) -> io::Result<Frames> {
    send(socket, START, b"GSSAPI").await?;
    send(socket, OK, &token).await?;
    while !context.is_established() {
        let token = context.step(&receive(socket, OK).await?).map_err(denied)?;
        send(socket, OK, &token).await?;
    }
    let offer = context
        .unwrap(&receive(socket, OK).await?)
        .map_err(denied)?;
    let is_offered = |layer: &u8| offer.first().is_some_and(|offered| offered & layer != 0);
    let layer = [PRIVACY, INTEGRITY, AUTHENTICATION]
        .into_iter()
        .find(is_offered);
    let layer = layer.ok_or_else(|| invalid("offers no security layer"))?;
    // The other three bytes are the largest wrapped frame that we take.
    let largest = if layer == AUTHENTICATION { 0 } else { 0xff };
    let choice = context.wrap(&[layer, largest, largest, largest], false);
    send(socket, COMPLETE, &choice.map_err(denied)?).await?;
    receive(socket, COMPLETE).await?;
    Ok(Frames {
        context,
        layer,
        unread: VecDeque::new(),
    })
}

/// The state of a connection after its login.
pub struct Frames {
    context: Context,
    layer: u8,
    /// The rest of the last frame.
    unread: VecDeque<u8>,
}

impl Frames {
    /// The bytes that carry `message`.
    pub fn frame(&mut self, mut message: Vec<u8>) -> io::Result<Vec<u8>> {
        if self.layer != AUTHENTICATION {
            let wrapped = self.context.wrap(&message, self.layer == PRIVACY);
            message = wrapped.map_err(io::Error::other)?;
        }
        Ok(with_length(&message))
    }

    /// What the frames from `socket` carry.
    pub fn reader<'a>(&'a mut self, socket: &'a mut Socket) -> impl Source + 'a {
        Unframed(self, socket)
    }
}

struct Unframed<'a>(&'a mut Frames, &'a mut Socket);

impl Source for Unframed<'_> {
    async fn fill(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        let Self(frames, socket) = self;
        while frames.unread.len() < bytes.len() {
            let mut frame = read_frame(socket).await?;
            if frames.layer != AUTHENTICATION {
                frame = frames.context.unwrap(&frame).map_err(io::Error::other)?;
            }
            frames.unread.extend(frame);
        }
        Read::read_exact(&mut frames.unread, bytes)
    }
}
