//! Reading and inflating a request's body, within the limits and the memory budget.

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Body, Frame, Incoming};
use logchute_net::budget::{Reservation, Route};
use logchute_net::http::Connection;
use logchute_net::inflate::{Inflater, Method, PIECE_BYTES};

use super::{Http, Rejection};

/// The body as it was sent.
pub async fn read(
    mut incoming: Incoming,
    http: &Http,
    reservation: &mut Reservation,
    route: Route<'_>,
    connection: &Connection,
) -> Result<Vec<u8>, Rejection> {
    let stalled = |_| {
        Rejection(
            StatusCode::REQUEST_TIMEOUT,
            "the body stalled for longer than `frame_timeout`".into(),
        )
    };
    let len = |read: &Option<hyper::Result<Frame<Bytes>>>| match read {
        Some(Ok(frame)) => frame.data_ref().map_or(0, Bytes::len),
        _ => 0,
    };
    let mut body = Vec::new();
    loop {
        let declared = incoming.size_hint().lower();
        if declared.saturating_add(body.len() as u64) > http.settings.body_size_limit.0 {
            return Err(Rejection::too_large("body_size_limit"));
        }
        let read = reservation.read(http.settings.frame_timeout, incoming.frame(), len);
        let Some(frame) = read.await.map_err(stalled)? else {
            return Ok(body);
        };
        let frame = frame.map_err(Rejection::bad)?;
        let data = frame.into_data().unwrap_or_default();
        let bytes = body.len() + data.len();
        (reservation.cover_until(&http.budget, bytes, route, connection.client_gone())).await;
        body.extend_from_slice(&data);
    }
}

/// The body with its compression undone.
pub async fn inflate(
    body: Vec<u8>,
    method: Method,
    http: &Http,
    reservation: &mut Reservation,
    route: Route<'_>,
    connection: &Connection,
) -> Result<Vec<u8>, Rejection> {
    let damaged = |error| Rejection::bad(format!("cannot decompress the body: {error}"));
    let (mut inflater, mut plain) = (Inflater::new(method).map_err(damaged)?, Vec::new());
    loop {
        let done = inflater.inflate(&body, &mut plain).map_err(damaged)?;
        if plain.len() as u64 > http.settings.decompression_size_limit.0 {
            return Err(Rejection::too_large("decompression_size_limit"));
        }
        if done {
            return Ok(plain);
        }
        tokio::task::yield_now().await;
        let bytes = body.len() + plain.len() + PIECE_BYTES;
        (reservation.cover_until(&http.budget, bytes, route, connection.client_gone())).await;
    }
}
