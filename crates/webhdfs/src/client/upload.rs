//! Sends a body once, and tells how far it can have got.

use std::error::Error;
use std::io;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use http_body_util::{BodyExt, Limited, StreamBody};
use hyper::Request;
use hyper::body::Frame;
use hyper::client::conn::http1;
use hyper::header::{CONTENT_LENGTH, CONTENT_TYPE, HOST, PROXY_AUTHORIZATION};
use hyper_util::rt::TokioIo;
use tokio::time::timeout;
use url::Position;

use super::Client;
use super::call::MAX_REPLY_BYTES;
use super::datanodes::Location;
use super::fault::Fault;
use super::login::proxy_authorization;
use super::pace::Pace;
use super::reply::Reply;
use super::socket::{Socket, Stream};
use super::transport::{common_headers, explain};
use crate::{Body, ErrorKind, Hop, Upload};

type Frames = StreamBody<BoxStream<'static, io::Result<Frame<Bytes>>>>;

/// An [`Upload`] that failed: the variant, and its cause.
struct UploadFailure(fn(crate::Error) -> Upload, Fault);

impl Client {
    pub(super) async fn send_body(&self, location: Location, body: Body, length: u64) -> Upload {
        let mut addresses = Vec::new();
        let sent = self.try_send(&location, body, length, &mut addresses).await;
        let Err(UploadFailure(outcome, fault)) = sent else {
            self.0.failed_datanodes.clear(&location);
            return Upload::Accepted;
        };
        if fault.kind == ErrorKind::DataNode {
            if self.settings().proxy.is_some() {
                addresses.clear();
            }
            self.0.failed_datanodes.add(&location, addresses);
        }
        outcome(self.error(&location.call, Hop::DataNode, location.host(), fault))
    }

    async fn try_send(
        &self,
        location: &Location,
        body: Body,
        length: u64,
        addresses: &mut Vec<IpAddr>,
    ) -> Result<(), UploadFailure> {
        let settings = self.settings();
        let (url, proxy) = (&location.url, settings.proxy.as_ref());
        let not_sent =
            |reason| UploadFailure(Upload::NotSent, Fault::new(ErrorKind::DataNode, reason));

        let disk_fault = Arc::new(OnceLock::new());
        let frames = frames(body, length, Arc::clone(&disk_fault));
        let request = self.request(location, frames, length).await;
        let request = request.map_err(|fault| UploadFailure(Upload::NotSent, fault))?;

        let limit = settings.connect_timeout;
        let socket = Socket::connect(proxy.unwrap_or(url), limit, addresses).await;
        let mut socket = socket.map_err(not_sent)?;
        let pace = Pace::start(settings.stall_timeout);
        let opening = socket.open(url, proxy, &self.0.transport.tls, &pace);
        let stream = timeout(limit, opening)
            .await
            .map_err(|_| not_sent("no TLS handshake within `open_timeout`".into()))?
            .map_err(|error| not_sent(explain(&error)))?;

        let reply = tokio::select! {
            biased;
            reply = exchange(stream, request) => reply.map_err(|error| explain(&*error)),
            reason = pace.overdue() => Err(reason),
        };
        let reply = reply.map_err(|reason| {
            let broke_off = || Fault::new(ErrorKind::DataNode, reason);
            let fault = disk_fault.get().cloned().unwrap_or_else(broke_off);
            UploadFailure(Upload::Unanswered, fault)
        })?;
        let verdict = self.classify_reply(location, &reply);
        socket.answered = verdict.is_ok();
        verdict
    }

    async fn request(
        &self,
        location: &Location,
        frames: Frames,
        length: u64,
    ) -> Result<Request<Frames>, Fault> {
        let url = &location.url;
        let mut headers = common_headers();
        headers.extend(self.second_hop_headers(location).await?);
        let mut target = &url[Position::BeforePath..Position::AfterQuery];
        if let (Some(proxy), "http") = (&self.settings().proxy, url.scheme()) {
            target = &url[..Position::AfterQuery];
            headers.extend(proxy_authorization(proxy).map(|login| (PROXY_AUTHORIZATION, login)));
        }
        let mut request = Request::builder()
            .method(location.call.method.clone())
            .uri(target)
            .header(HOST, &url[Position::BeforeHost..Position::AfterPort])
            .header(CONTENT_LENGTH, length)
            // HttpFS refuses any other content type.
            .header(CONTENT_TYPE, "application/octet-stream")
            .body(frames)
            .map_err(|error| Fault::new(ErrorKind::Other, format!("bad redirect: {error}")))?;
        request.headers_mut().extend(headers);
        Ok(request)
    }

    /// Only Hadoop's own answer ends a request. A proxy that reports an error may have passed it on.
    fn classify_reply(&self, location: &Location, reply: &Reply) -> Result<(), UploadFailure> {
        if matches!(reply.status.as_u16(), 200 | 201) {
            return Ok(());
        }
        let via_gateway = location.gateway.is_some() || self.settings().has_gateways();
        let is_final = match reply.exception(&location.call) {
            Some(exception) => !(via_gateway && exception.is_lost_connection()),
            // HttpFS turns away a stale cookie before it looks at the request.
            None => reply.status == 401 && self.settings().httpfs,
        };
        let outcome = match is_final {
            true => Upload::Failed,
            false => Upload::Unanswered,
        };
        Err(UploadFailure(
            outcome,
            self.second_hop_fault(location, reply),
        ))
    }
}

/// Drives the connection in the caller's task, so that dropping the future drops the stream.
async fn exchange(
    stream: Box<dyn Stream + '_>,
    request: Request<Frames>,
) -> Result<Reply, Box<dyn Error + Send + Sync>> {
    let (mut sender, connection) = http1::Builder::new()
        .title_case_headers(true)
        .handshake(TokioIo::new(stream))
        .await?;
    let drive = async {
        // Its errors reach the request as well.
        let _ = connection.await;
        std::future::pending().await
    };
    let answer = async {
        let (head, body) = sender.send_request(request).await?.into_parts();
        let body = Limited::new(body, MAX_REPLY_BYTES).collect().await?;
        Ok(Reply {
            status: head.status,
            headers: head.headers,
            body: body.to_bytes().into(),
            rest: None,
        })
    };
    tokio::select! {
        reply = answer => reply,
        never = drive => never,
    }
}

/// Exactly `length` bytes of `body`. A failure is left in `fault`.
fn frames(mut body: Body, mut left: u64, fault: Arc<OnceLock<Fault>>) -> Frames {
    let next = move || {
        let piece = (left > 0).then(|| take(&mut body, left))?;
        left = piece.as_ref().map_or(0, |piece| left - piece.len() as u64);
        if let Err(error) = &piece {
            let reason = format!("cannot read the data from the buffer: {error}");
            fault.get_or_init(|| Fault::new(ErrorKind::Other, reason));
        }
        Some(piece.map(|piece| Frame::data(Bytes::from(piece))))
    };
    StreamBody::new(stream::iter(std::iter::from_fn(next)).boxed())
}

fn take(body: &mut Body, left: u64) -> io::Result<Vec<u8>> {
    match body.next().transpose()? {
        Some(piece) if piece.len() as u64 <= left => Ok(piece),
        Some(_) => Err(io::Error::other("it is longer than announced")),
        None => Err(io::Error::other("it is shorter than announced")),
    }
}
