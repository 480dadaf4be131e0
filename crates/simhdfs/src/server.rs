//! Ports and connections.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use crate::request::{Call, Hop, Reply};
use crate::{Cluster, Front};

/// One server's port.
pub(crate) struct Port {
    hop: Hop,
    index: usize,
    number: u16,
    /// Bound but not listening, so that nobody else gets the port while the server is down.
    _reservation: TcpSocket,
    /// How to stop the listener, and a channel that closes once it has.
    running: Mutex<Option<(CancellationToken, mpsc::Receiver<()>)>>,
}

impl Port {
    pub fn reserve(hop: Hop, index: usize) -> io::Result<Self> {
        let reservation = bind(0)?;
        Ok(Self {
            hop,
            index,
            number: reservation.local_addr()?.port(),
            _reservation: reservation,
            running: Mutex::default(),
        })
    }

    pub fn number(&self) -> u16 {
        self.number
    }

    /// To be called inside the cluster's runtime.
    pub fn open(&self, cluster: &Arc<Cluster>) -> io::Result<()> {
        let mut running = self.running.lock();
        if running.is_some() {
            return Ok(());
        }
        let listener = bind(self.number)?.listen(1024)?;
        let server = Server {
            cluster: Arc::clone(cluster),
            hop: self.hop,
            index: self.index,
            port: self.number,
        };
        let (stop, (alive, stopped)) = (CancellationToken::new(), mpsc::channel());
        *running = Some((stop.clone(), stopped));
        tokio::spawn(async move {
            let mut connections = JoinSet::new();
            let accepting = server.accept(listener, &mut connections);
            stop.run_until_cancelled(accepting).await;
            connections.shutdown().await;
            drop(alive);
        });
        Ok(())
    }

    /// Returns once the port and its connections are closed.
    pub fn close(&self) {
        if let Some((stop, stopped)) = self.running.lock().take() {
            stop.cancel();
            let _ = stopped.recv();
        }
    }
}

fn bind(port: u16) -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(SocketAddr::from((Ipv4Addr::LOCALHOST, port)))?;
    Ok(socket)
}

#[derive(Clone)]
struct Server {
    cluster: Arc<Cluster>,
    hop: Hop,
    index: usize,
    port: u16,
}

impl Server {
    async fn accept(self, listener: TcpListener, connections: &mut JoinSet<io::Result<()>>) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(connections.spawn(self.clone().connection(stream))),
                // Out of descriptors, most likely.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
            while connections.try_join_next().is_some() {}
        }
    }

    async fn connection(self, mut stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        if let Some(tls) = self.cluster.options.tls.clone() {
            let stream = TlsAcceptor::from(tls).accept(stream).await?;
            return self.serve(stream).await;
        }
        // A real DataNode says this to every upload, asked or not.
        let mut first = [0];
        if self.hop == Hop::DataNode && stream.peek(&mut first).await? == 1 && first == *b"P" {
            stream.write_all(b"HTTP/1.1 100 Continue\r\n\r\n").await?;
        }
        self.serve(stream).await
    }

    async fn serve(self, stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
        let service = service_fn(|request| {
            // In a task of its own, a request outlives its connection.
            let work = tokio::spawn(self.clone().answer(request));
            async { response(work.await?.ok_or(io::ErrorKind::ConnectionAborted)?) }
        });
        http1::Builder::new()
            .keep_alive(self.hop == Hop::NameNode)
            .serve_connection(TokioIo::new(stream), service)
            .await
            .map_err(io::Error::other)
    }

    async fn answer(self, request: Request<Incoming>) -> Option<Reply> {
        let (head, body) = request.into_parts();
        let Some(call) = Call::parse(&head, &self.cluster, self.hop, self.index) else {
            return Some(Reply::new(404, "<title>Error 404 Not Found</title>"));
        };
        self.cluster.record(&call);
        let answer = self.cluster.handle(&call, self.port, body).await?;
        Some(match self.cluster.options.front {
            Front::Knox { .. } => answer.with("set-cookie", "KNOXSESSIONID=1; HttpOnly"),
            _ => answer,
        })
    }
}

fn response(answer: Reply) -> io::Result<Response<Full<Bytes>>> {
    let mut response = Response::builder().status(answer.status);
    for (name, value) in answer.headers {
        response = response.header(name, value);
    }
    response.body(answer.body.into()).map_err(io::Error::other)
}
