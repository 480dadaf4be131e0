//! How a source listens: its address, its socket options and `<transport>`.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroU32;
use std::time::Duration;

use logchute_conf::{Invalid, Parameters, Section, Size, parameters};
use socket2::{Domain, SockRef, TcpKeepalive, Type};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::socket::Socket;
use crate::{Stream, tls};

/// A peer that has not finished the TLS handshake by then only occupies a connection.
const TLS_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);

/// The kernel's default is two hours, for which a vanished host would keep its descriptor.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(60);

parameters! {
    /// Where the source listens.
    pub struct Listening {
        /// The address or host name to listen on.
        bind: String = "0.0.0.0",
        /// How many connections may wait to be accepted. The kernel caps it.
        backlog: u16 = "4096",
        /// Connections beyond this many are reset.
        connection_limit: NonZeroU32 = "10000",
        /// Has no effect.
        _blocking_timeout as "blocking_timeout": Option<Duration>,
    }
}

parameters! {
    /// `<transport tcp>` or `<transport tls>`.
    pub struct SocketOptions in "<transport>" {
        /// The kernel's receive buffer for each connection. Unset, the kernel tunes it.
        receive_buffer_size: Option<Size>,
        /// Has no effect: a refusal resets the connection, and every other close is clean.
        _linger_timeout as "linger_timeout": Option<i64>,
    }
}

/// The settings of a listening socket and of the connections it accepts.
pub struct Transport {
    /// Where to listen.
    pub(crate) address: SocketAddr,
    /// The most connections at once.
    pub(crate) connection_limit: u64,
    /// Whether the kernel probes idle connections.
    pub(crate) keepalive: bool,
    backlog: u16,
    receive_buffer_size: Option<Size>,
    tls: Option<TlsAcceptor>,
}

impl Transport {
    /// Reads a `<source>` that listens on `port`.
    pub fn configure(source: &Section, port: u16, hostname: &str) -> Result<Self, Invalid> {
        let section = source.section_or_empty("transport");
        let (listening, options) = (Listening::read(source), SocketOptions::read(&section));
        let tls = match section.argument() {
            "" | "tcp" => None,
            "tls" => Some(tls::acceptor(&section, hostname)?),
            other => {
                return Err(
                    section.error("", format!("`{other}` is no transport: write tcp or tls"))
                );
            }
        };
        let listening = listening?;
        let address = bind_address(source, &listening.bind, port)?;
        Ok(Self {
            address,
            connection_limit: listening.connection_limit.get().into(),
            keepalive: true,
            backlog: listening.backlog,
            receive_buffer_size: options?.receive_buffer_size,
            tls,
        })
    }

    /// Opens the listening socket.
    pub(crate) fn listen(&self) -> io::Result<TcpListener> {
        let socket = socket2::Socket::new(Domain::for_address(self.address), Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.set_nonblocking(true)?;
        socket.bind(&self.address.into())?;
        socket.listen(self.backlog.into())?;
        TcpListener::from_std(socket.into())
    }

    /// Sets the options of an accepted connection.
    pub(crate) fn tune(&self, stream: &TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        if self.keepalive {
            let probes = TcpKeepalive::new().with_time(KEEPALIVE_IDLE);
            SockRef::from(stream).set_tcp_keepalive(&probes)?;
        }
        if let Some(Size(bytes)) = self.receive_buffer_size {
            SockRef::from(stream).set_recv_buffer_size(bytes.min(i32::MAX as u64) as usize)?;
        }
        Ok(())
    }

    /// Makes the TLS handshake, if there is to be one.
    pub(crate) async fn open(&self, socket: Socket) -> io::Result<Box<dyn Stream>> {
        let Some(acceptor) = &self.tls else {
            return Ok(Box::new(socket));
        };
        // Boxed, or every connection's task would keep room for a handshake.
        let handshake = Box::pin(acceptor.accept(socket));
        let finish = |stream| Box::new(stream) as Box<dyn Stream>;
        let handshake = futures_util::TryFutureExt::map_ok(handshake, finish);
        tokio::time::timeout(TLS_HANDSHAKE_TIMEOUT, handshake).await?
    }
}

/// Where a `<source>` with this `bind` listens.
pub(crate) fn bind_address(source: &Section, bind: &str, port: u16) -> Result<SocketAddr, Invalid> {
    let unresolved = |error| source.error("bind", format!("cannot resolve `{bind}`: {error}"));
    resolve(bind, port).map_err(unresolved)
}

/// The first address of `host`, IPv4 if it has one.
fn resolve(host: &str, port: u16) -> io::Result<SocketAddr> {
    let addresses = (host.trim_matches(['[', ']']), port).to_socket_addrs()?;
    addresses
        .min_by_key(SocketAddr::is_ipv6)
        .ok_or_else(|| io::Error::other("it has no address"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use logchute_core::testing;

    #[tokio::test]
    async fn idle_connections_are_probed_so_that_vanished_hosts_do_not_fill_the_limit() {
        let (source, _) = testing::section("<source>\nbind 127.0.0.1\n</source>");
        let transport = Transport::configure(&source, 0, "host").ok().unwrap();
        let listener = transport.listen().unwrap();
        let _sender = TcpStream::connect(listener.local_addr().unwrap()).await;
        let (stream, _) = listener.accept().await.unwrap();
        transport.tune(&stream).unwrap();
        assert!(SockRef::from(&stream).keepalive().unwrap());
    }
}
