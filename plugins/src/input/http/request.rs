//! Answering one request.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Body;
use hyper::header::{self, AsHeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, StatusCode, Uri};
use logchute_core::api::{Ack, Frame};
use logchute_net::added_fields::AddedFields;
use logchute_net::budget::{OUTPUT_WAIT, Reservation, Route};
use logchute_net::cpu;
use logchute_net::http::{Connection, Request, Response, close_after};
use logchute_net::listener::{Current, Peer};
use tokio::time::timeout;
use tracing::warn;

use super::form::Fields;
use super::records::{EVENT_PARAMETERS, Posted, Tally};
use super::{Http, Rejection, Settings, body, encoding};

/// A transparent GIF of one pixel.
const PIXEL: &[u8] =
    b"GIF89a\x01\0\x01\0\x80\xff\0\xff\xff\xff\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";

/// A larger body is parsed on a blocking thread, or it would hold up this one's other connections.
const LIGHT_BODY_BYTES: usize = 16 << 10;

/// Stores a request's events, and then says so.
pub async fn answer(peer: &Peer<Http>, connection: &Connection, request: Request) -> Response {
    let current = peer.port.current();
    let service = &current.service;
    let mut is_body_read = request.body().is_end_stream();
    let admitted = match *request.method() {
        Method::GET | Method::HEAD => Some(HeaderMap::new()),
        Method::OPTIONS => service.cors.preflight(request.headers()),
        _ => service.cors.admit(request.headers()),
    };
    let outcome = match (&admitted, request.method()) {
        (None, _) => Err(Rejection(
            StatusCode::FORBIDDEN,
            "`cors_allow_origins` does not allow this".into(),
        )),
        // Load balancers check health with a GET.
        (_, &Method::GET | &Method::HEAD | &Method::OPTIONS) => {
            warn_of_unposted_events(service, &request);
            Ok(text(StatusCode::OK, ""))
        }
        _ => {
            let stored = store(peer, &current, connection, request, &mut is_body_read).await;
            stored.map(|()| success(&service.settings))
        }
    };
    let mut answer = outcome.unwrap_or_else(|Rejection(status, reason)| {
        peer.port.counters.refused_frames.add(1);
        let reason = match status {
            StatusCode::BAD_REQUEST => shown(service, &reason),
            _ => &reason,
        };
        if service.settings.dump_error_log {
            warn!(peer = %peer.address.ip(), status = status.as_u16(), "rejected an HTTP request: {reason}");
        }
        text(status, format!("{status}\n{reason}\n"))
    });
    answer.headers_mut().extend(admitted.unwrap_or_default());
    if !is_body_read {
        close_after(&mut answer);
    }
    answer
}

/// What is wrong with a body may quote it.
fn shown<'a>(http: &Http, reason: &'a str) -> &'a str {
    match http.pipeline.withholds_text() {
        true => "the body cannot be parsed; the reason is withheld, since the conf has a mask",
        false => reason,
    }
}

fn warn_of_unposted_events(http: &Http, request: &Request) {
    let query = query(request.uri()).unwrap_or_default();
    let has_events = EVENT_PARAMETERS
        .iter()
        .any(|name| query.get(name).is_some());
    if request.method() != Method::OPTIONS && (has_events || !request.body().is_end_stream()) {
        let message = "the events in a GET request are not stored, as in Fluentd; use POST";
        http.not_posted.raise(1, message);
    }
}

async fn store(
    peer: &Peer<Http>,
    current: &Arc<Current<Http>>,
    connection: &Connection,
    request: Request,
    is_body_read: &mut bool,
) -> Result<(), Rejection> {
    let (http, counters) = (&*current.service, &peer.port.counters);
    let (head, incoming) = request.into_parts();
    let (tag, mut reservation) = (tag(&http.settings, &head.uri), Reservation::default());
    let route = Route {
        router: &*current.router,
        tag: &tag,
    };
    let mut body = body::read(incoming, http, &mut reservation, route, connection).await?;
    *is_body_read = true;
    let read_at = Instant::now();
    counters.bytes.add(body.len() as u64);
    let encoding = header_text(&head.headers, header::CONTENT_ENCODING);
    if let Some(method) = encoding::compression(encoding, &body, &http.unknown_encoding)? {
        body = body::inflate(body, method, http, &mut reservation, route, connection).await?;
    }
    let bytes = body.len();
    let posted = posted(peer, &http.settings, tag.clone(), &head, body.into())?;
    let (frame, tally) = emit(peer.port.current(), posted).await?;
    // The response is the ack.
    (counters.senders).note(
        peer.address.ip(),
        read_at,
        tally.events,
        &[&tag],
        Ack::Asked,
    );
    counters.invalid_entries.add(tally.invalid);
    if let Some(reason) = tally.first_invalid {
        let reason = shown(http, &reason);
        warn!(peer = %peer.address.ip(), path = head.uri.path(), entries = tally.invalid, "skipped an entry that is no event: {reason}");
    }
    let mut queued = frame.submit(None);
    let durable = match timeout(OUTPUT_WAIT, &mut queued).await {
        Ok(durable) => durable?,
        Err(_) => {
            reservation.wait_for_output(&http.budget, bytes, route);
            unless_client_leaves(connection, queued).await??
        }
    };
    drop(reservation);
    unless_client_leaves(connection, durable).await??;
    counters.events.add(tally.events);
    counters.ack_latency.observe(read_at.elapsed());
    Ok(())
}

/// A client that leaves without an answer has to post again, so nothing is kept for it.
async fn unless_client_leaves<T>(
    connection: &Connection,
    wait: impl Future<Output = T>,
) -> Result<T, Rejection> {
    tokio::select! {
        biased;
        ready = wait => Ok(ready),
        () = connection.client_gone() => Err(Rejection(
            StatusCode::SERVICE_UNAVAILABLE,
            "the client left while its events waited for an output".into(),
        )),
    }
}

async fn emit(
    current: Arc<Current<Http>>,
    posted: Posted,
) -> Result<(Box<dyn Frame>, Tally), Rejection> {
    let is_light = posted.body.len() <= LIGHT_BODY_BYTES;
    let emit = move || {
        let Current { service, router } = &*current;
        let limit_bytes = service.settings.decompression_size_limit.0;
        service.reader.emit(posted, &**router, limit_bytes)
    };
    if is_light {
        return cpu::run(false, emit);
    }
    let emitted = tokio::task::spawn_blocking(emit).await;
    emitted.map_err(|error| Rejection(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?
}

fn tag(settings: &Settings, uri: &Uri) -> String {
    let path = uri.path().strip_prefix('/').unwrap_or(uri.path());
    let tag = path.trim_end_matches('/').replace('/', ".");
    match &settings.add_tag_prefix {
        Some(prefix) => format!("{prefix}.{tag}"),
        None => tag,
    }
}

fn query(uri: &Uri) -> Result<Fields, Rejection> {
    let mut query = Fields::default();
    query.read_urlencoded(uri.query().unwrap_or_default().as_bytes())?;
    Ok(query)
}

fn posted(
    peer: &Peer<Http>,
    settings: &Settings,
    tag: String,
    head: &Parts,
    body: Bytes,
) -> Result<Posted, Rejection> {
    let query = query(&head.uri)?;
    Ok(Posted {
        tag,
        added: added_fields(peer, settings, &head.headers, &query),
        fields: query,
        content_type: header_text(&head.headers, header::CONTENT_TYPE).to_owned(),
        body,
    })
}

fn added_fields(
    peer: &Peer<Http>,
    settings: &Settings,
    headers: &HeaderMap,
    query: &Fields,
) -> AddedFields {
    let key = |prefix: &[u8], name: &[u8]| {
        let name = name.iter().map(|&byte| {
            if byte == b'-' {
                b'_'
            } else {
                byte.to_ascii_uppercase()
            }
        });
        prefix.iter().copied().chain(name).collect::<Vec<u8>>()
    };
    let mut added = AddedFields::default();
    if settings.add_http_headers {
        for name in headers.keys() {
            let values: Vec<_> = headers
                .get_all(name)
                .iter()
                .map(HeaderValue::as_bytes)
                .collect();
            added.set(key(b"HTTP_", name.as_ref()), values.join(b", ".as_slice()));
        }
    }
    if settings.add_query_params {
        query
            .iter()
            .for_each(|(name, value)| added.set(key(b"QUERY_", name), value));
    }
    if settings.add_remote_addr {
        match header_text(headers, "x-forwarded-for").split(',').next() {
            None | Some("") => added.set("REMOTE_ADDR", peer.address.ip().to_string()),
            Some(first) => added.set("REMOTE_ADDR", first),
        }
    }
    added
}

fn header_text(headers: &HeaderMap, name: impl AsHeaderName) -> &str {
    headers
        .get(name)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
}

fn success(settings: &Settings) -> Response {
    match (settings.respond_with_empty_img, settings.use_204_response) {
        (true, _) => typed(StatusCode::OK, "image/gif; charset=utf-8", PIXEL),
        (false, true) => text(StatusCode::NO_CONTENT, ""),
        (false, false) => text(StatusCode::OK, ""),
    }
}

fn text(status: StatusCode, body: impl Into<Bytes>) -> Response {
    typed(status, "text/plain", body)
}

fn typed(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut answer = Response::new(Full::new(body.into()));
    *answer.status_mut() = status;
    answer
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    answer
}
