//! The part of an input that owns sockets: accepting, surviving a reload, and stopping.
//!
//! - A port has at most `connection_limit` connections. One more is reset.
//! - While `descriptors` allows no more connections, new ones wait in the kernel's backlog. They
//!   are not reset, since a sender that wants no ack would not notice.
//! - A reload that keeps the address keeps the socket and its connections, and swaps only
//!   [`Current`]. The TLS of a connection is that of the conf under which it was accepted.
//! - A stop serves the connections that still wait in the kernel's backlog, and gives all
//!   [`STOP_GRACE`] to finish. None outlives it.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use logchute_core::api::{BoxFuture, Connection, Input, InputCounters, Router, StartError};
use parking_lot::{Mutex, RwLock};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::{debug, info, warn};

use crate::Stream;
use crate::descriptors::{Descriptors, Permit, open_file_limit};
use crate::socket::{Socket, reset_on_close};
use crate::transport::Transport;

/// How long a stop waits for connections whose frames find no room in a buffer.
pub(crate) const STOP_GRACE: Duration = Duration::from_secs(4);

/// The pause after a failed accept, which usually means that descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// A protocol, with the settings of one `<source>`.
pub trait Service: Send + Sync + Sized + 'static {
    /// Its `@type`.
    const NAME: &'static str;
    /// Whether datagrams to the same port get Fluentd's heartbeat reply.
    const ANSWERS_HEARTBEATS: bool;

    /// How it listens.
    fn transport(&self) -> &Transport;

    /// Speaks to one peer until the connection is over.
    fn serve(peer: &Peer<Self>, accepted: Accepted) -> impl Future<Output = ()> + Send;
}

/// What the conf now in force says about a source.
pub struct Current<S> {
    /// Its settings.
    pub service: Arc<S>,
    /// Where its events go.
    pub router: Arc<dyn Router>,
}

/// What the connections of a port share. It outlives reloads.
pub struct Port<S> {
    address: SocketAddr,
    current: RwLock<Arc<Current<S>>>,
    descriptors: Descriptors,
    /// What has come in.
    pub counters: Arc<InputCounters>,
    /// Cancelled when the input stops.
    pub stopping: CancellationToken,
}

impl<S> Port<S> {
    /// The conf in force. An idle connection must not keep it, or it would pin a replaced pipeline.
    pub fn current(&self) -> Arc<Current<S>> {
        Arc::clone(&self.current.read())
    }
}

/// The other end of a connection.
pub struct Peer<S> {
    /// Where it comes from.
    pub address: SocketAddr,
    /// Where it came in.
    pub port: Arc<Port<S>>,
}

/// A connection that is past its TLS handshake. Dropping it frees its descriptor.
pub struct Accepted {
    pub(crate) stream: Box<dyn Stream>,
    pub(crate) socket: Socket,
    pub(crate) connection: Arc<Connection>,
}

struct Running<S> {
    port: Arc<Port<S>>,
    accepting: tokio::task::JoinHandle<()>,
}

/// An input that serves `S` on a TCP port.
pub struct Listener<S> {
    service: Arc<S>,
    counters: Mutex<Arc<InputCounters>>,
    running: Mutex<Option<Running<S>>>,
}

impl<S: Service> Listener<S> {
    /// An input that has not been started.
    pub fn new(service: S) -> Self {
        Self {
            service: Arc::new(service),
            counters: Mutex::default(),
            running: Mutex::default(),
        }
    }

    /// Where it listens, once it has been started.
    pub(crate) fn local_address(&self) -> SocketAddr {
        self.running.lock().as_ref().unwrap().port.address
    }

    fn current(&self, router: Arc<dyn Router>) -> Arc<Current<S>> {
        let service = Arc::clone(&self.service);
        Arc::new(Current { service, router })
    }

    fn open(&self, router: Arc<dyn Router>) -> io::Result<()> {
        let listener = self.service.transport().listen()?;
        let address = listener.local_addr()?;
        let port = Arc::new(Port {
            address,
            current: RwLock::new(self.current(router)),
            descriptors: Descriptors::default(),
            counters: self.counters(),
            stopping: CancellationToken::new(),
        });
        let heartbeats = S::ANSWERS_HEARTBEATS.then(|| bind_heartbeats(address));
        let accepting = tokio::spawn(run(listener, heartbeats.flatten(), Arc::clone(&port)));
        *self.running.lock() = Some(Running { port, accepting });
        info!(source = S::NAME, %address, "listening");
        Ok(())
    }
}

impl<S: Service> Input for Listener<S> {
    fn start(&self, router: Arc<dyn Router>) -> BoxFuture<'_, Result<(), StartError>> {
        let failed = |error| cannot_listen(S::NAME, self.service.transport().address, &error);
        Box::pin(async move { self.open(router).map_err(failed) })
    }

    fn take_over(&self, running: &dyn Input, router: Arc<dyn Router>) -> bool {
        let address = self.service.transport().address;
        let running = (running.as_any().downcast_ref::<Self>())
            .filter(|other| other.service.transport().address == address)
            .and_then(|other| other.running.lock().take());
        let Some(running) = running else {
            return false;
        };
        *running.port.current.write() = self.current(router);
        *self.counters.lock() = Arc::clone(&running.port.counters);
        *self.running.lock() = Some(running);
        true
    }

    fn stop(&self) -> BoxFuture<'_, ()> {
        let running = self.running.lock().take();
        Box::pin(async move {
            if let Some(Running { port, accepting }) = running {
                port.stopping.cancel();
                // A panic there has been reported already.
                let _ = accepting.await;
            }
        })
    }

    fn counters(&self) -> Arc<InputCounters> {
        Arc::clone(&self.counters.lock())
    }

    fn as_any(&self) -> &dyn std::any::Any {
        self
    }
}

/// Why a source of the type `name` cannot start.
pub(crate) fn cannot_listen(name: &str, address: SocketAddr, error: &io::Error) -> StartError {
    let fix = match error.kind() {
        ErrorKind::AddrInUse => "stop the program that has this port, or change `port`",
        ErrorKind::PermissionDenied => "a port below 1024 needs privileges",
        _ => "check `bind` and `port`",
    };
    StartError(format!(
        "the {name} source cannot listen on {address}: {error}; {fix}"
    ))
}

/// Serves a port until it stops and its connections are over.
async fn run<S: Service>(listener: TcpListener, heartbeats: Option<UdpSocket>, port: Arc<Port<S>>) {
    let mut connections = JoinSet::new();
    tokio::select! {
        () = port.stopping.cancelled() => {}
        () = accept(&listener, &port, &mut connections) => {}
        () = answer_heartbeats(heartbeats) => {}
    }
    let over = async {
        admit_backlog(listener, &port, &mut connections).await;
        while connections.join_next().await.is_some() {}
    };
    if tokio::time::timeout(STOP_GRACE, over).await.is_err() {
        warn!(
            source = S::NAME,
            address = %port.address,
            connections = connections.len(),
            "stopping with frames that could not be stored in time; they are not acknowledged"
        );
        connections.shutdown().await;
    }
}

async fn accept<S: Service>(
    listener: &TcpListener,
    port: &Arc<Port<S>>,
    connections: &mut JoinSet<()>,
) {
    loop {
        let next = async {
            let permit = permit(port).await;
            io::Result::Ok((listener.accept().await?, permit))
        };
        let mut next = std::pin::pin!(next);
        let accepted = loop {
            tokio::select! {
                biased;
                Some(_) = connections.join_next() => {}
                accepted = &mut next => break accepted,
            }
        };
        match accepted {
            Ok(((stream, address), permit)) => admit(stream, address, permit, port, connections),
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
            Err(error) => {
                warn!(source = S::NAME, %error, "cannot accept a connection; check the limit on open files");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn permit<S: Service>(port: &Port<S>) -> Permit {
    if let Some(permit) = port.descriptors.try_acquire() {
        return permit;
    }
    warn!(
        source = S::NAME,
        address = %port.address,
        limit = open_file_limit(),
        "new connections wait, since delivery needs the remaining descriptors; raise the limit on open files"
    );
    port.descriptors.acquire().await
}

/// A sender that waits in the backlog may have written and closed, believing its events sent.
async fn admit_backlog<S: Service>(
    listener: TcpListener,
    port: &Arc<Port<S>>,
    connections: &mut JoinSet<()>,
) {
    let Ok(listener) = listener.into_std() else {
        return;
    };
    let limit = port.current().service.transport().connection_limit;
    for _ in 0..limit {
        let Ok((stream, address)) = listener.accept() else {
            return;
        };
        let permit = port.descriptors.acquire().await;
        while connections.try_join_next().is_some() {}
        let stream = stream.set_nonblocking(true).map(|()| stream);
        if let Ok(stream) = stream.and_then(TcpStream::from_std) {
            admit(stream, address, permit, port, connections);
        }
    }
}

fn admit<S: Service>(
    stream: TcpStream,
    address: SocketAddr,
    permit: Permit,
    port: &Arc<Port<S>>,
    connections: &mut JoinSet<()>,
) {
    // A socket bound to `::` reports IPv4 peers in their mapped form.
    let address = SocketAddr::new(address.ip().to_canonical(), address.port());
    let current = port.current();
    let transport = current.service.transport();
    if let Err(error) = transport.tune(&stream) {
        debug!(peer = %address, %error, "cannot set the socket's options");
    }
    if connections.len() as u64 >= transport.connection_limit {
        let limit = transport.connection_limit;
        warn!(source = S::NAME, peer = %address.ip(), limit, "connection refused: `connection_limit` is reached");
        return reset_on_close(&stream);
    }
    let socket = Socket::new(stream, permit, Arc::clone(&port.counters));
    // The re-send check goes by the order of connections, and tasks start in any order.
    let (connection, port) = (Connection::open(), Arc::clone(port));
    connections.spawn(serve_connection(Peer { address, port }, socket, connection));
}

async fn serve_connection<S: Service>(peer: Peer<S>, socket: Socket, connection: Arc<Connection>) {
    let service = Arc::clone(&peer.port.current().service);
    let opened = tokio::select! {
        biased;
        opened = service.transport().open(socket.clone()) => opened,
        () = peer.port.stopping.cancelled() => return,
    };
    drop(service);
    let stream = match opened {
        Ok(stream) => stream,
        // Heartbeats and health checks connect and leave.
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset
            ) =>
        {
            return;
        }
        Err(error) => {
            return warn!(source = S::NAME, peer = %peer.address.ip(), %error, "the TLS handshake failed");
        }
    };
    S::serve(
        &peer,
        Accepted {
            stream,
            socket,
            connection,
        },
    )
    .await;
}

fn bind_heartbeats(address: SocketAddr) -> Option<UdpSocket> {
    let bound = std::net::UdpSocket::bind(address).and_then(|socket| {
        socket.set_nonblocking(true)?;
        UdpSocket::from_std(socket)
    });
    bound
        .inspect_err(|error| warn!(%address, %error, "UDP heartbeats will get no reply"))
        .ok()
}

async fn answer_heartbeats(socket: Option<UdpSocket>) {
    let Some(socket) = socket else {
        return std::future::pending().await;
    };
    let own_port = socket.local_addr().map_or(0, |address| address.port());
    loop {
        // A reply to another collector's port would be answered in turn, for ever.
        if let Ok((_, sender)) = socket.recv_from(&mut [0; 1]).await
            && sender.port() != own_port
        {
            // The next heartbeat makes up for a lost reply.
            let _ = socket.send_to(&[0], sender).await;
        }
    }
}
