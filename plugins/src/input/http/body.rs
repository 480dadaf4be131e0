//! Reading and inflating a request's body, within the limits and the memory budget.

use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Body, Incoming};
use logchute_net::budget::{PROGRESS_BYTES, Reservation};
use logchute_net::inflate::{Inflater, Method, PIECE_BYTES};
use tokio::time::{Instant, timeout};

use super::{Http, Rejection};

/// The body as it was sent.
pub async fn read(
    mut incoming: Incoming,
    http: &Http,
    reservation: &mut Reservation,
) -> Result<Vec<u8>, Rejection> {
    let limit = http.settings.body_size_limit.0;
    let stalled = |_| {
        Rejection(
            StatusCode::REQUEST_TIMEOUT,
            "the body stalled for longer than `frame_timeout`".into(),
        )
    };
    let (mut body, mut patience) = (Vec::new(), http.settings.frame_timeout);
    loop {
        if incoming
            .size_hint()
            .lower()
            .saturating_add(body.len() as u64)
            > limit
        {
            return Err(Rejection::too_large("body_size_limit"));
        }
        let started = Instant::now();
        let Some(frame) = timeout(patience, incoming.frame()).await.map_err(stalled)? else {
            return Ok(body);
        };
        patience = patience.saturating_sub(started.elapsed());
        let data = frame
            .map_err(Rejection::bad)?
            .into_data()
            .unwrap_or_default();
        let len = body.len() + data.len();
        if len / PROGRESS_BYTES > body.len() / PROGRESS_BYTES {
            patience = http.settings.frame_timeout;
        }
        reservation.cover(&http.budget, len).await;
        body.extend_from_slice(&data);
    }
}

/// The body with its `Content-Encoding` undone.
pub async fn decode(
    body: Vec<u8>,
    encoding: &str,
    http: &Http,
    reservation: &mut Reservation,
) -> Result<Vec<u8>, Rejection> {
    let method = match encoding.to_ascii_lowercase().as_str() {
        "" | "identity" => return Ok(body),
        "gzip" | "x-gzip" => Method::Gzip,
        "deflate" if has_zlib_header(&body) => Method::Zlib,
        "deflate" => Method::Deflate,
        "zstd" => Method::Zstd,
        _ => {
            return Err(Rejection(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "the Content-Encoding is none of gzip, deflate and zstd".into(),
            ));
        }
    };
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
        reservation
            .cover(&http.budget, body.len() + plain.len() + PIECE_BYTES)
            .await;
    }
}

fn has_zlib_header(body: &[u8]) -> bool {
    body.first_chunk().is_some_and(|&header: &[u8; 2]| {
        header[0] & 0x0f == 8 && u16::from_be_bytes(header) % 31 == 0
    })
}
