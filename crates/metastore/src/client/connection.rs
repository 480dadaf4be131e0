//! One socket, with a deadline for each exchange on it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use logchute_kerberos::Context;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::sasl::{self, Frames};
use super::{Address, Settings};
use crate::thrift::{CALL, EXCEPTION, Message, REPLY, Struct, invalid};
use crate::{Error, Pending, Session, calls};

/// A server that expects another transport says so by hanging up, or by waiting for more.
const LOGIN_ADVICE: &str = "if it is up, see that this is the metastore's plain Thrift port, and \
    that `kerberos` in <hive> matches its `hive.metastore.sasl.enabled`";

pub struct Connection {
    socket: BufReader<TcpStream>,
    /// Set once SASL has been negotiated.
    frames: Option<Frames>,
    address: Address,
    settings: Settings,
    sequence: u32,
    /// Set once the login is over.
    user: Option<String>,
    /// The client's choice of address, and what it becomes if this connection breaks.
    failover: (Arc<AtomicUsize>, usize),
}

async fn within<T>(limit: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let late = || {
        io::Error::new(
            io::ErrorKind::TimedOut,
            format!("no answer within {limit:?}"),
        )
    };
    let result = tokio::time::timeout(limit, work).await;
    result.unwrap_or_else(|_| Err(late()))
}

impl Connection {
    pub async fn open(
        settings: &Settings,
        position: usize,
        preferred: &Arc<AtomicUsize>,
    ) -> Result<Self, Error> {
        let address = settings.addresses[position].clone();
        let socket = within(
            settings.connect_timeout,
            TcpStream::connect(address.to_string()),
        )
        .await;
        let socket = socket.map_err(|error| Error::Unavailable(format!("{address}: {error}")))?;
        // Without it a login is only slower.
        let _ = socket.set_nodelay(true);
        Ok(Self {
            socket: BufReader::new(socket),
            frames: None,
            address,
            settings: settings.clone(),
            sequence: 0,
            user: None,
            failover: (preferred.clone(), (position + 1) % settings.addresses.len()),
        })
    }

    pub async fn authenticate(&mut self, context: Context, token: Vec<u8>) -> Result<(), Error> {
        let negotiation = sasl::negotiate(&mut self.socket, context, token);
        let frames = within(self.settings.connect_timeout, negotiation).await;
        self.frames = Some(frames.map_err(|error| self.broken(&error))?);
        Ok(())
    }

    pub fn note_logged_in(&mut self, user: String) {
        self.user = Some(user);
    }

    fn broken(&self, error: &io::Error) -> Error {
        let (preferred, next) = &self.failover;
        preferred.store(*next, Ordering::Relaxed);
        let address = &self.address;
        let reason = match error.kind() {
            io::ErrorKind::UnexpectedEof => format!("{address}: it closed the connection"),
            _ => format!("{address}: {error}"),
        };
        let has_explained = error.kind() == io::ErrorKind::PermissionDenied;
        Error::Unavailable(match self.user.is_some() || has_explained {
            true => reason,
            false => format!("{reason}; {LOGIN_ADVICE}"),
        })
    }

    async fn exchange(&mut self, call: &Message) -> io::Result<Message> {
        let answer = match &mut self.frames {
            Some(frames) => {
                self.socket.write_all(&frames.frame(call.encode())?).await?;
                Message::read(&mut frames.reader(&mut self.socket)).await?
            }
            None => {
                self.socket.write_all(&call.encode()).await?;
                Message::read(&mut self.socket).await?
            }
        };
        match matches!(answer.kind, REPLY | EXCEPTION) && answer.sequence == call.sequence {
            true => Ok(answer),
            false => Err(invalid("belongs to another call")),
        }
    }
}

impl Session for Connection {
    fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }

    fn call(&mut self, method: &'static str, arguments: Struct) -> Pending<'_, Struct> {
        Box::pin(async move {
            self.sequence = self.sequence.wrapping_add(1);
            let call = Message {
                kind: CALL,
                method: method.to_owned(),
                sequence: self.sequence,
                body: arguments,
            };
            let limit = match self.user.is_some() {
                true => self.settings.call_timeout,
                false => self.settings.connect_timeout,
            };
            let answer = within(limit, self.exchange(&call)).await;
            match answer.map_err(|error| self.broken(&error))? {
                Message {
                    kind: REPLY, body, ..
                } => Ok(body),
                Message { body, .. } => {
                    let (address, reason) = (&self.address, calls::brief(body.text(1)));
                    Err(Error::Refused(format!(
                        "{address} failed in {method}: {reason}"
                    )))
                }
            }
        })
    }
}
