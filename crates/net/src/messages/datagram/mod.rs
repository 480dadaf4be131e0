//! An input that takes one message from each UDP datagram.
//!
//! A reload that keeps the address keeps the socket, and swaps only the settings. A stop reads what
//! the kernel still holds.

mod queues;
mod reader;
mod socket;

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use logchute_conf::{Invalid, Parameters, Section, Size, parameters};
use logchute_core::api::{BoxFuture, Input, InputCounters, Router, StartError};
use logchute_core::{Context, Warning};
use parking_lot::{Mutex, RwLock};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use self::reader::Reader;
use super::{Decoder, Submitter};
use crate::listener::{Current, cannot_listen};
use crate::transport;

parameters! {
    /// Datagrams over UDP.
    pub struct DatagramSettings {
        /// The address or host name to listen on.
        bind: String = "0.0.0.0",
        /// The memory for the events that wait for one output. Further events for it are dropped and counted.
        waiting_limit_size: Size = "16m",
        /// Has no effect.
        _blocking_timeout as "blocking_timeout": Option<Duration>,
    }

    /// The socket.
    pub struct DatagramTransport in "<transport>" {
        /// The kernel's receive buffer, which `net.core.rmem_max` caps. Unless set, 4m for UDP.
        receive_buffer_size flat "receive_buffer_size": Option<Size>,
        /// Has no effect.
        _linger_timeout as "linger_timeout": Option<i64>,
    }
}

/// What one `<source>` says.
struct Source<D> {
    decoder: D,
    address: SocketAddr,
    limit_bytes: usize,
    waiting_limit_bytes: usize,
    receive_buffer_size: Option<Size>,
    not_stored: Warning,
    message_cut: Warning,
    datagram_dropped: Warning,
    queue_full: Warning,
    unresolved_sender: Warning,
}

/// An open port. It outlives reloads.
struct Port<D> {
    socket: UdpSocket,
    /// The same socket, to wait on. A stop reads the other, since the runtime may not know yet
    /// what has arrived.
    watched: tokio::net::UdpSocket,
    current: RwLock<Arc<Current<Source<D>>>>,
    counters: Arc<InputCounters>,
    stopping: CancellationToken,
}

struct Running<D> {
    port: Arc<Port<D>>,
    reading: tokio::task::JoinHandle<()>,
}

/// The input that gives the datagrams of a port to a decoder.
pub struct Datagrams<D> {
    source: Arc<Source<D>>,
    counters: Mutex<Arc<InputCounters>>,
    running: Mutex<Option<Running<D>>>,
}

impl<D: Decoder> Datagrams<D> {
    /// Reads a `<source>` that listens on `port`. A datagram is cut to `limit`.
    pub fn configure(
        source: &Section,
        context: &Context,
        port: u16,
        limit: Size,
        decoder: D,
    ) -> Result<Self, Invalid> {
        let settings = DatagramSettings::read(source);
        let own = DatagramTransport::read(&source.section_or_empty("transport"));
        let (settings, own, flat) = (settings?, own?, DatagramTransport::read_flat(source)?);
        let bytes = |size: Size| size.0.try_into().unwrap_or(usize::MAX);
        let source = Source {
            decoder,
            address: transport::bind_address(source, &settings.bind, port)?,
            limit_bytes: bytes(limit),
            waiting_limit_bytes: bytes(settings.waiting_limit_size),
            receive_buffer_size: flat.receive_buffer_size.or(own.receive_buffer_size),
            not_stored: context.warning(Submitter::NOT_STORED).quoting_no_event(),
            message_cut: context.warning("message_cut"),
            datagram_dropped: context.warning("datagram_dropped").quoting_no_event(),
            queue_full: context.warning("queue_full").quoting_no_event(),
            unresolved_sender: context.warning("unresolved_sender").quoting_no_event(),
        };
        Ok(Self {
            source: Arc::new(source),
            counters: Mutex::default(),
            running: Mutex::default(),
        })
    }

    /// Where it listens, while it runs.
    pub fn local_address(&self) -> Option<SocketAddr> {
        let running = self.running.lock();
        running.as_ref()?.port.socket.local_addr().ok()
    }

    fn current(&self, router: Arc<dyn Router>) -> Arc<Current<Source<D>>> {
        let service = Arc::clone(&self.source);
        Arc::new(Current { service, router })
    }

    fn open(&self, router: Arc<dyn Router>) -> io::Result<()> {
        let socket = UdpSocket::bind(self.source.address)?;
        socket.set_nonblocking(true)?;
        socket::size_buffer(&socket, self.source.receive_buffer_size)?;
        let address = socket.local_addr()?;
        if socket::drops(&socket).is_none() {
            warn!(source = D::NAME, %address, "this kernel does not say how many datagrams it drops, so those are not counted");
        }
        let port = Arc::new(Port {
            watched: tokio::net::UdpSocket::from_std(socket.try_clone()?)?,
            socket,
            current: RwLock::new(self.current(router)),
            counters: self.counters(),
            stopping: CancellationToken::new(),
        });
        let reading = tokio::spawn(Reader::new(Arc::clone(&port)).run());
        *self.running.lock() = Some(Running { port, reading });
        info!(source = D::NAME, %address, "listening for datagrams");
        Ok(())
    }
}

impl<D: Decoder> Input for Datagrams<D> {
    fn start(&self, router: Arc<dyn Router>) -> BoxFuture<'_, Result<(), StartError>> {
        let failed = |error| cannot_listen(D::NAME, self.source.address, &error);
        Box::pin(async move { self.open(router).map_err(failed) })
    }

    fn take_over(&self, running: &dyn Input, router: Arc<dyn Router>) -> bool {
        let running = (running.as_any().downcast_ref::<Self>())
            .filter(|other| other.source.address == self.source.address)
            .and_then(|other| other.running.lock().take());
        let Some(running) = running else {
            return false;
        };
        let socket = &running.port.socket;
        if let Err(error) = socket::size_buffer(socket, self.source.receive_buffer_size) {
            warn!(source = D::NAME, %error, "cannot change `receive_buffer_size`");
        }
        *running.port.current.write() = self.current(router);
        *self.counters.lock() = Arc::clone(&running.port.counters);
        *self.running.lock() = Some(running);
        true
    }

    fn stop(&self) -> BoxFuture<'_, ()> {
        let running = self.running.lock().take();
        Box::pin(async move {
            if let Some(Running { port, reading }) = running {
                port.stopping.cancel();
                // A panic there has been reported already.
                let _ = reading.await;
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
