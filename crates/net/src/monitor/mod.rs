//! A read-only HTTP port, and the routes that every such port has.

mod page;

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Body;
use hyper::header::{self, HeaderValue};
use hyper::{Method, StatusCode};
use logchute_conf::{Invalid, Section};
use logchute_core::Context;
use logchute_core::api::{BoxFuture, Input, InputCounters, Router, StartError};
use logchute_core::monitor::{METRICS_CONTENT_TYPE, Observer};
use parking_lot::Mutex;
use serde::Serialize;
use tokio_util::task::AbortOnDropHandle;
use tracing::debug;

use crate::cpu;
use crate::http::{Connection, Request, Response, close_after};
use crate::listener::{Accepted, Listener, Peer, Service};
use crate::transport::Transport;

/// A client that sends no whole request in this time loses its connection.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// The `Content-Type` of plain text.
pub const TEXT: &str = "text/plain; charset=utf-8";

/// What one kind of monitoring input adds to the common routes.
pub trait Routes: Clone + Send + Sync + 'static {
    /// Its `@type`.
    const NAME: &'static str;

    /// Answers a GET, unless it is for none of its routes.
    fn answer(&self, request: &Request, observer: &Observer) -> Option<Response>;

    /// What it does by itself while it runs.
    fn work(
        &self,
        _observer: &Observer,
        _router: &dyn Router,
        _counters: &InputCounters,
    ) -> impl Future<Output = ()> + Send {
        ready(())
    }
}

/// Answers the routes that every port has.
fn common_route(observer: &Observer, path: &str) -> Response {
    match path {
        "/" => page::response(),
        "/status.json" => json(&observer.report()),
        "/metrics" => respond(METRICS_CONTENT_TYPE, observer.metrics()),
        "/healthz" => respond(TEXT, "ok\n"),
        "/readyz" => match observer.snapshot().unready() {
            Some(reason) => refuse(StatusCode::SERVICE_UNAVAILABLE, &reason),
            None => respond(TEXT, "ok\n"),
        },
        _ => refuse(StatusCode::NOT_FOUND, "Not found"),
    }
}

struct Site<R> {
    transport: Transport,
    observer: Observer,
    routes: R,
}

impl<R: Routes> Site<R> {
    fn answer(&self, request: &Request) -> Response {
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            let response = refuse(StatusCode::METHOD_NOT_ALLOWED, "This port is read-only");
            return with_header(response, header::ALLOW, "GET, HEAD");
        }
        let own = self.routes.answer(request, &self.observer);
        own.unwrap_or_else(|| common_route(&self.observer, request.uri().path()))
    }
}

impl<R: Routes> Service for Site<R> {
    const NAME: &'static str = R::NAME;
    const ANSWERS_HEARTBEATS: bool = false;

    fn transport(&self) -> &Transport {
        &self.transport
    }

    async fn serve(peer: &Peer<Self>, accepted: Accepted) {
        let answer = |request: Request| {
            let mut response = cpu::run(false, || peer.port.current().service.answer(&request));
            if !request.body().is_end_stream() {
                close_after(&mut response);
            }
            ready(response)
        };
        let connection = Connection::new(accepted);
        let served = connection.serve(Some(REQUEST_TIMEOUT), &peer.port.stopping, answer);
        if let Err(error) = served.await {
            debug!(source = R::NAME, peer = %peer.address, %error, "a request failed");
        }
    }
}

/// An input that serves the common routes and `R`.
pub struct Server<R> {
    listener: Listener<Site<R>>,
    observer: Observer,
    routes: R,
    background: Mutex<Option<AbortOnDropHandle<()>>>,
}

impl<R: Routes> Server<R> {
    /// The input of `section`, which listens on `port` unless the conf names another.
    pub fn configure(
        section: &Section,
        context: &Context,
        port: u16,
        routes: R,
    ) -> Result<Arc<dyn Input>, Invalid> {
        let observer = Observer::new(context);
        let site = Site {
            transport: Transport::configure(section, port, context.hostname())?,
            observer: observer.clone(),
            routes: routes.clone(),
        };
        Ok(Arc::new(Self {
            listener: Listener::new(site),
            observer,
            routes,
            background: Mutex::default(),
        }))
    }

    fn start_background(&self, router: Arc<dyn Router>) {
        let (observer, routes, counters) =
            (self.observer.clone(), self.routes.clone(), self.counters());
        let task = tokio::spawn(async move {
            let record = observer.record_history();
            tokio::join!(record, routes.work(&observer, &*router, &counters));
        });
        *self.background.lock() = Some(AbortOnDropHandle::new(task));
    }
}

impl<R: Routes> Input for Server<R> {
    fn start(&self, router: Arc<dyn Router>) -> BoxFuture<'_, Result<(), StartError>> {
        Box::pin(async move {
            self.listener.start(Arc::clone(&router)).await?;
            self.start_background(router);
            Ok(())
        })
    }

    fn take_over(&self, running: &dyn Input, router: Arc<dyn Router>) -> bool {
        let Some(running) = running.as_any().downcast_ref::<Self>() else {
            return false;
        };
        let is_taken = (self.listener).take_over(&running.listener, Arc::clone(&router));
        if is_taken {
            running.background.lock().take();
            self.start_background(router);
        }
        is_taken
    }

    fn stop(&self) -> BoxFuture<'_, ()> {
        self.background.lock().take();
        self.listener.stop()
    }

    fn counters(&self) -> Arc<InputCounters> {
        self.listener.counters()
    }

    fn as_any(&self) -> &dyn std::any::Any {
        self
    }
}

/// A 200 with this body.
pub fn respond(content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let response = Response::new(Full::new(body.into()));
    let response = with_header(response, header::CONTENT_TYPE, content_type);
    let response = with_header(response, header::CACHE_CONTROL, "no-store");
    with_header(response, header::X_CONTENT_TYPE_OPTIONS, "nosniff")
}

/// Sets a header of a response.
pub fn with_header(
    mut response: Response,
    name: header::HeaderName,
    value: &'static str,
) -> Response {
    let value = HeaderValue::from_static(value);
    response.headers_mut().insert(name, value);
    response
}

/// A 200 with `value` as JSON.
pub fn json(value: &impl Serialize) -> Response {
    let body = serde_json::to_vec(value).expect("every key is a string");
    respond("application/json", body)
}

fn refuse(status: StatusCode, message: &str) -> Response {
    let mut response = json(&serde_json::json!({ "message": message }));
    *response.status_mut() = status;
    response
}
