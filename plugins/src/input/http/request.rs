//! Answering one request.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::{self, AsHeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, Request, Response, StatusCode};
use logchute_core::api::Frame;
use logchute_net::budget::Reservation;
use logchute_net::listener::{Current, Peer};
use tracing::warn;

use super::form::Fields;
use super::records::{Posted, Tally};
use super::{Http, Rejection, Settings, body};
use logchute_net::added_fields::AddedFields;

/// A transparent GIF of one pixel.
const PIXEL: &[u8] =
    b"GIF89a\x01\0\x01\0\x80\xff\0\xff\xff\xff\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";

/// A larger body is parsed on a blocking thread, or it would hold up this one's other connections.
const LIGHT_BODY_BYTES: usize = 16 << 10;

type Answer = Response<Full<Bytes>>;

/// Stores a request's events, and then says so.
pub async fn answer(peer: &Peer<Http>, request: Request<Incoming>) -> Answer {
    let service = Arc::clone(&peer.port.current().service);
    let admitted = match *request.method() {
        // Load balancers check health this way.
        Method::GET | Method::HEAD => return text(StatusCode::OK, ""),
        Method::OPTIONS => service.cors.preflight(request.headers()),
        _ => service.cors.admit(request.headers()),
    };
    let outcome = match admitted {
        None => Err(Rejection(
            StatusCode::FORBIDDEN,
            "`cors_allow_origins` does not allow this".into(),
        )),
        Some(_) if request.method() == Method::OPTIONS => Ok(text(StatusCode::OK, "")),
        Some(_) => store(peer, &service, request)
            .await
            .map(|()| success(&service.settings)),
    };
    let mut answer = outcome.unwrap_or_else(|Rejection(status, reason)| {
        peer.port.counters.refused_frames.add(1);
        if service.settings.dump_error_log {
            warn!(peer = %peer.address.ip(), status = status.as_u16(), "rejected an HTTP request: {reason}");
        }
        text(status, format!("{status}\n{reason}\n"))
    });
    answer.headers_mut().extend(admitted.unwrap_or_default());
    answer
}

async fn store(
    peer: &Peer<Http>,
    http: &Http,
    request: Request<Incoming>,
) -> Result<(), Rejection> {
    let (head, incoming) = request.into_parts();
    let (counters, mut reservation) = (&peer.port.counters, Reservation::default());
    let sent = body::read(incoming, http, &mut reservation).await?;
    let read_at = Instant::now();
    counters.bytes.add(sent.len() as u64);
    let encoding = header_text(&head.headers, header::CONTENT_ENCODING);
    let body = body::decode(sent, encoding, http, &mut reservation).await?;
    let posted = posted(peer, &http.settings, &head, body.into())?;
    let (frame, tally) = emit(peer.port.current(), posted).await?;
    counters.invalid_entries.add(tally.invalid);
    if let Some(reason) = tally.first_invalid {
        warn!(peer = %peer.address.ip(), path = head.uri.path(), entries = tally.invalid, "skipped an entry that is no event: {reason}");
    }
    let durable = frame.submit(None).await?;
    drop(reservation);
    durable.await?;
    counters.events.add(tally.events);
    counters.ack_latency.observe(read_at.elapsed());
    Ok(())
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
        return emit();
    }
    let emitted = tokio::task::spawn_blocking(emit).await;
    emitted.map_err(|error| Rejection(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?
}

fn posted(
    peer: &Peer<Http>,
    settings: &Settings,
    head: &Parts,
    body: Bytes,
) -> Result<Posted, Rejection> {
    let mut query = Fields::default();
    query.read_urlencoded(head.uri.query().unwrap_or_default().as_bytes())?;
    let path = head.uri.path();
    let tag = path
        .strip_prefix('/')
        .unwrap_or(path)
        .trim_end_matches('/')
        .replace('/', ".");
    Ok(Posted {
        tag: match &settings.add_tag_prefix {
            Some(prefix) => format!("{prefix}.{tag}"),
            None => tag,
        },
        added: added(peer, settings, &head.headers, &query),
        fields: query,
        content_type: header_text(&head.headers, header::CONTENT_TYPE).to_owned(),
        body,
    })
}

fn added(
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

fn success(settings: &Settings) -> Answer {
    match (settings.respond_with_empty_img, settings.use_204_response) {
        (true, _) => typed(StatusCode::OK, "image/gif; charset=utf-8", PIXEL),
        (false, true) => text(StatusCode::NO_CONTENT, ""),
        (false, false) => text(StatusCode::OK, ""),
    }
}

fn text(status: StatusCode, body: impl Into<Bytes>) -> Answer {
    typed(status, "text/plain", body)
}

fn typed(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Answer {
    let mut answer = Response::new(Full::new(body.into()));
    *answer.status_mut() = status;
    answer
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    answer
}
