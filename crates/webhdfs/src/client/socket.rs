//! The connection of one upload.

use std::io::{self, IoSlice};
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use url::Url;

use super::authority;
use super::login::proxy_authorization;
use super::pace::Pace;
use super::transport::explain;

/// A proxy answers CONNECT with a few lines; this is the usual limit on a whole header.
const MAX_TUNNEL_REPLY_BYTES: usize = 8192;

/// A socket that is reset when dropped, unless its request was answered.
///
/// A plain close would leave the kernel sending what is queued, for as long as a stalled DataNode
/// takes to read it, and the DataNode holding the lease until then.
pub(super) struct Socket {
    stream: TcpStream,
    pub answered: bool,
}

impl Drop for Socket {
    fn drop(&mut self) {
        if !self.answered {
            // It fails only on a socket that is dead already.
            let _ = self.stream.set_zero_linger();
        }
    }
}

/// Plain or encrypted.
pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

impl Socket {
    /// Connects to the host of `url`, and leaves what it resolved to in `addresses`.
    pub async fn connect(
        url: &Url,
        limit: Duration,
        addresses: &mut Vec<IpAddr>,
    ) -> Result<Self, String> {
        let Ok(Ok(found)) = timeout(limit, tokio::net::lookup_host(authority(url))).await else {
            let reason = "its name does not resolve on this host; add the DataNodes' names to DNS \
                          or /etc/hosts, or write through HttpFS";
            return Err(reason.into());
        };
        let found: Vec<SocketAddr> = found.collect();
        addresses.extend(found.iter().map(SocketAddr::ip));
        let mut reason = String::new();
        for address in found {
            reason = match timeout(limit, TcpStream::connect(address)).await {
                Ok(Ok(stream)) => {
                    stream.set_nodelay(true).map_err(|error| explain(&error))?;
                    let answered = false;
                    return Ok(Self { stream, answered });
                }
                Ok(Err(error)) => explain(&error),
                Err(_) => "no connection within `open_timeout`".into(),
            };
        }
        Err(reason)
    }

    /// A stream to the server of `url`: for HTTPS, encrypted and through the proxy's tunnel.
    pub async fn open<'a>(
        &'a mut self,
        url: &Url,
        proxy: Option<&Url>,
        tls: &Arc<rustls::ClientConfig>,
        pace: &'a Pace,
    ) -> io::Result<Box<dyn Stream + 'a>> {
        let encrypted = url.scheme() == "https";
        if let Some(proxy) = proxy.filter(|_| encrypted) {
            self.tunnel(proxy, url).await?;
        }
        let stream = &mut self.stream;
        let watched = WatchedStream { stream, pace };
        if !encrypted {
            return Ok(Box::new(watched));
        }
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let connector = TlsConnector::from(Arc::clone(tls));
        Ok(Box::new(connector.connect(name, watched).await?))
    }

    async fn tunnel(&mut self, proxy: &Url, url: &Url) -> io::Result<()> {
        let target = authority(url);
        let mut request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n").into_bytes();
        if let Some(login) = proxy_authorization(proxy) {
            request.extend([b"Proxy-Authorization: ", login.as_bytes(), b"\r\n"].concat());
        }
        request.extend(b"\r\n");
        self.stream.write_all(&request).await?;
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") && head.len() < MAX_TUNNEL_REPLY_BYTES {
            head.push(self.stream.read_u8().await?);
        }
        let head = String::from_utf8_lossy(&head);
        let line = head.lines().next().unwrap_or_default();
        match line.split(' ').nth(1) {
            Some("200") => Ok(()),
            _ => Err(io::Error::other(format!("the proxy answered {line}"))),
        }
    }
}

/// Notes progress, and keeps a failed write from hiding the answer.
///
/// A DataNode that refuses a write answers and closes while the body is still being sent. The
/// write then waits for good, and the read side reports the answer or the end of the connection.
struct WatchedStream<'a> {
    stream: &'a mut TcpStream,
    pace: &'a Pace,
}

impl AsyncRead for WatchedStream<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        // Reading is no progress: an answer is short, and must follow the last write in time.
        Pin::new(&mut *self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for WatchedStream<'_> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match ready!(Pin::new(&mut *self.stream).poll_write_vectored(context, slices)) {
            Ok(written) => {
                self.pace.note(written);
                Poll::Ready(Ok(written))
            }
            Err(_) => Poll::Pending,
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// How the connection ends is for the [`Socket`] to decide.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn an_answer_is_read_although_the_write_before_it_failed() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut stream = TcpStream::connect(listener.local_addr().unwrap())
            .await
            .unwrap();
        let (mut server, _) = listener.accept().await.unwrap();
        server.write_all(b"denied").await.unwrap();
        drop(server);
        while stream.write_all(b"body").await.is_ok() {}

        let (stream, pace) = (&mut stream, &Pace::start(Duration::MAX));
        let (mut reading, mut writing) = tokio::io::split(WatchedStream { stream, pace });
        let mut answer = [0; 6];
        tokio::select! {
            biased;
            written = writing.write(b"body") => panic!("{written:?}"),
            read = reading.read_exact(&mut answer) => assert_eq!(read.unwrap(), 6),
        }
    }
}
