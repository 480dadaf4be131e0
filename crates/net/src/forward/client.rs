//! A connection to a collector.
//!
//! One frame is in flight at a time, and every wait has a timeout. Nothing is sent again here: a
//! [`SendError`] says whether the frame may have arrived, and the caller decides.

use std::io::{self, ErrorKind};
use std::time::Duration;

use futures_util::FutureExt;
use logchute_event::{Record, ScanError, Value, value_len_within};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::Chunk;
use super::handshake::{HandshakeError, Helo, Login};
use super::position::{self, Ack};
use crate::tls::Connector;
use crate::{Stream, random_bytes};

/// No ack, HELO or PONG comes near this.
const REPLY_LIMIT_BYTES: usize = 4096;

/// A HELO has two levels, and the other replies one. The rest is for options that we do not know.
const REPLY_LIMIT_LEVELS: usize = 4;

/// The usual reply comes in one read of this size.
const READ_BYTES: usize = 256;

/// `send_timeout` applies to each piece of this size, so that a slow link can carry a large frame.
const WRITE_BYTES: usize = 256 << 10;

/// Fluentd's chunks have this size unless they come from a file buffer.
const REQUEST_PART_BYTES: usize = 8 << 20;

/// A collector, and how to talk to it.
#[derive(Clone)]
pub struct Endpoint {
    /// Its name or address, looked up at each connection.
    pub host: String,
    /// Its port.
    pub port: u16,
    /// Set for TLS.
    pub tls: Option<Connector>,
    /// The name that its certificate must have, if that is not `host`.
    pub certificate_name: Option<String>,
    /// Set if it has `<security>`.
    pub login: Option<Login>,
    /// The limit on connecting, and on each reply in a handshake.
    pub connect_timeout: Duration,
    /// How long it may take no bytes.
    pub send_timeout: Duration,
    /// How long an ack may take.
    pub ack_timeout: Duration,
}

impl Endpoint {
    /// Plain TCP with Fluentd's timeouts.
    pub fn new(host: impl Into<String>, port: u16) -> Self {
        Self {
            host: host.into(),
            port,
            tls: None,
            certificate_name: None,
            login: None,
            connect_timeout: Duration::from_secs(10),
            send_timeout: Duration::from_secs(60),
            ack_timeout: Duration::from_secs(190),
        }
    }
}

/// Why a frame is not known to have arrived. The connection is of no further use.
#[derive(Debug, thiserror::Error)]
pub enum SendError {
    /// Nothing has been sent.
    #[error("cannot connect: {0}")]
    Connect(io::Error),
    /// Trying again will not help until the settings change.
    #[error("the handshake failed: {0}")]
    Handshake(#[from] HandshakeError),
    /// The frame may have arrived.
    #[error("the connection failed: {0}")]
    Broken(#[from] io::Error),
    /// The frame may have arrived.
    #[error("timed out waiting for {0}")]
    TimedOut(&'static str),
    /// The frame may have arrived.
    #[error("the reply is not the one expected; is this a forward port, and does it need TLS?")]
    Unexpected,
}

/// An open connection, past its handshakes.
pub struct Client {
    stream: Box<dyn Stream>,
    replies: Vec<u8>,
    keepalive: bool,
    send_timeout: Duration,
    ack_timeout: Duration,
}

impl Client {
    /// Connects and logs in.
    pub async fn connect(endpoint: &Endpoint) -> Result<Self, SendError> {
        let opened = timeout(endpoint.connect_timeout, open(endpoint)).await;
        let stream = opened.map_err(|_| SendError::Connect(ErrorKind::TimedOut.into()))??;
        let mut client = Self::over(stream, endpoint);
        if let Some(login) = &endpoint.login {
            client.log_in(login, endpoint.connect_timeout).await?;
        }
        Ok(client)
    }

    /// Gives back `idle` if the server allows another frame and has not closed, or else connects.
    pub async fn reuse_or_connect(
        idle: Option<Self>,
        endpoint: &Endpoint,
    ) -> Result<Self, SendError> {
        if let Some(mut client) = idle
            && client.keepalive
            && client.stream.read(&mut [0]).now_or_never().is_none()
        {
            return Ok(client);
        }
        Self::connect(endpoint).await
    }

    /// Sends a frame and, if it has an id, waits for its ack.
    ///
    /// The whole may take `send_timeout` plus `ack_timeout` for each 8 MiB of the frame.
    pub async fn send(&mut self, chunk: &Chunk) -> Result<(), SendError> {
        self.request(chunk).await.map(drop)
    }

    /// As [`Client::send`], and with what the ack says.
    pub async fn request(&mut self, chunk: &Chunk) -> Result<Ack, SendError> {
        let parts = chunk.size().div_ceil(REQUEST_PART_BYTES).try_into();
        let time_limit = (self.send_timeout.saturating_add(self.ack_timeout))
            .saturating_mul(parts.unwrap_or(u32::MAX));
        let sent = timeout(time_limit, self.exchange(chunk)).await;
        sent.map_err(|_| SendError::TimedOut("a server that reads too slowly"))?
    }

    async fn exchange(&mut self, chunk: &Chunk) -> Result<Ack, SendError> {
        self.write(&chunk.bytes).await?;
        self.read_ack(chunk.id.as_deref()).await
    }

    /// The first half of [`Client::send`]. It frees the frame, and returns its id.
    ///
    /// After an error the server does not have all of the frame.
    pub async fn write_chunk(&mut self, chunk: Chunk) -> Result<Option<String>, SendError> {
        self.write(&chunk.bytes).await?;
        Ok(chunk.id)
    }

    /// The second half of [`Client::send`].
    pub async fn read_ack(&mut self, id: Option<&str>) -> Result<Ack, SendError> {
        let Some(id) = id else {
            return Ok(Ack::Plain);
        };
        let reply = timeout(self.ack_timeout, self.reply()).await;
        let reply = reply.map_err(|_| SendError::TimedOut("the ack"))??;
        let fields = Record::new(&reply);
        if fields.get("ack").and_then(Value::as_str) == Some(id) {
            Ack::decode(fields.get(position::KEY)).ok_or(SendError::Unexpected)
        } else if Helo::decode(&reply).is_some() {
            Err(HandshakeError::KeyRequired.into())
        } else {
            Err(SendError::Unexpected)
        }
    }

    /// Ends the connection cleanly.
    pub async fn close(mut self) -> Result<(), SendError> {
        let closed = timeout(self.send_timeout, self.stream.shutdown()).await;
        Ok(closed.map_err(|_| SendError::TimedOut("the close"))??)
    }

    fn over(stream: Box<dyn Stream>, endpoint: &Endpoint) -> Self {
        Self {
            stream,
            replies: Vec::new(),
            keepalive: true,
            send_timeout: endpoint.send_timeout,
            ack_timeout: endpoint.ack_timeout,
        }
    }

    async fn log_in(&mut self, login: &Login, time_limit: Duration) -> Result<(), SendError> {
        let helo = timeout(time_limit, self.reply()).await;
        let helo = helo.map_err(|_| HandshakeError::NoChallenge)??;
        let helo = Helo::decode(&helo).ok_or(SendError::Unexpected)?;
        let salt = random_bytes()?;
        self.write(&login.ping(&helo, &salt)).await?;
        self.keepalive = helo.keepalive;
        let pong = timeout(time_limit, self.reply()).await;
        let pong = pong.map_err(|_| SendError::TimedOut("the PONG"))??;
        Ok(login.check_pong(&helo, &salt, &pong)?)
    }

    async fn write(&mut self, bytes: &[u8]) -> Result<(), SendError> {
        for piece in bytes.chunks(WRITE_BYTES) {
            let write = async {
                self.stream.write_all(piece).await?;
                self.stream.flush().await
            };
            let written = timeout(self.send_timeout, write).await;
            written.map_err(|_| SendError::TimedOut("the server to read"))??;
        }
        Ok(())
    }

    async fn reply(&mut self) -> Result<Vec<u8>, SendError> {
        loop {
            match value_len_within(&self.replies, REPLY_LIMIT_LEVELS) {
                Ok(len) => return Ok(self.replies.drain(..len).collect()),
                Err(ScanError::Truncated) if self.replies.len() < REPLY_LIMIT_BYTES => {}
                Err(_) => return Err(SendError::Unexpected),
            }
            self.replies.reserve(READ_BYTES);
            let read = self.stream.read_buf(&mut self.replies).await;
            if read.map_err(|error| tls_or(SendError::Broken, error))? == 0 {
                return Err(io::Error::other("the server closed it without a reply").into());
            }
        }
    }
}

async fn open(endpoint: &Endpoint) -> Result<Box<dyn Stream>, SendError> {
    let stream = TcpStream::connect((endpoint.host.as_str(), endpoint.port)).await;
    let stream = stream.map_err(SendError::Connect)?;
    stream.set_nodelay(true)?;
    socket2::SockRef::from(&stream).set_keepalive(true)?;
    let Some(tls) = &endpoint.tls else {
        return Ok(Box::new(stream));
    };
    let name = endpoint.certificate_name.as_ref().unwrap_or(&endpoint.host);
    let connected = tls.connect(name, stream).await;
    connected.map_err(|error| tls_or(SendError::Connect, error))
}

/// With TLS 1.3, a server's verdict on our certificate comes only in place of its first reply.
fn tls_or(otherwise: fn(io::Error) -> SendError, error: io::Error) -> SendError {
    match error.kind() {
        ErrorKind::InvalidData => HandshakeError::Tls(error.to_string()).into(),
        _ => otherwise(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Logs in to a server that falls silent after these bytes.
    async fn failure_after(said: &[u8]) -> SendError {
        let (near, mut far) = tokio::io::duplex(REPLY_LIMIT_BYTES);
        far.write_all(said).await.unwrap();
        let mut client = Client::over(Box::new(near), &Endpoint::new("127.0.0.1", 0));
        client
            .log_in(&Login::default(), Duration::ZERO)
            .await
            .unwrap_err()
    }

    #[tokio::test]
    async fn a_server_that_reads_slowly_cannot_keep_a_frame_in_flight() {
        let (near, mut far) = tokio::io::duplex(WRITE_BYTES);
        let mut endpoint = Endpoint::new("127.0.0.1", 0);
        (endpoint.send_timeout, endpoint.ack_timeout) =
            (Duration::from_millis(300), Duration::ZERO);
        tokio::spawn(async move {
            while far.read_exact(&mut vec![0; WRITE_BYTES]).await.is_ok() {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        });
        let chunk = Chunk::new(
            "t",
            &vec![0; 7 << 20],
            0,
            None,
            super::super::Compression::Text,
        );
        let sent = Client::over(Box::new(near), &endpoint)
            .send(&chunk.unwrap())
            .await;
        assert!(matches!(sent, Err(SendError::TimedOut(_))), "{sent:?}");
    }

    #[tokio::test]
    async fn an_endless_reply_is_cut_off() {
        let (near, mut far) = tokio::io::duplex(READ_BYTES);
        tokio::spawn(async move { while far.write_all(b"\xdb\x7f\xff\xff\xff").await.is_ok() {} });
        let mut client = Client::over(Box::new(near), &Endpoint::new("127.0.0.1", 0));
        assert!(matches!(client.reply().await, Err(SendError::Unexpected)));
        assert!(client.replies.len() <= 2 * REPLY_LIMIT_BYTES);
    }

    #[tokio::test]
    async fn a_server_that_stalls_after_its_challenge_is_worth_another_try() {
        let helo = Helo {
            nonce: vec![1; 16],
            user_salt: Vec::new(),
            keepalive: true,
        };
        assert!(matches!(
            failure_after(&helo.encode()).await,
            SendError::TimedOut(_)
        ));
        assert!(matches!(
            failure_after(b"").await,
            SendError::Handshake(HandshakeError::NoChallenge)
        ));
    }
}
