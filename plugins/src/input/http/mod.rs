//! `@type http`: events in the body of a POST, whose path is the tag.
//!
//! - A request is one frame. Success is answered only once that is durable, and a request that is
//!   rejected for what it holds stores nothing.
//! - It has no receipt, so a request that is sent again is stored again.
//! - A body beyond a connection's allowance holds a reservation on the [`Budget`] until it is submitted.
//!
//! ```text
//! request -> body -> form -> records -> Frame::submit -> answer
//! ```

mod body;
mod cors;
mod form;
mod records;
mod request;
#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hyper::StatusCode;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use logchute_conf::{Invalid, Parameters, Section, Size, parameters};

use self::cors::Cors;
use self::records::Reader;
use logchute_core::api::{Input, Refusal};
use logchute_core::{Context, Plugin};
use logchute_net::Stream;
use logchute_net::budget::{ALLOWANCE_BYTES, Budget};
use logchute_net::listener::{Listener, Peer, Service};
use logchute_net::tls::ServerSettings;
use logchute_net::transport::{Listening, SocketOptions, Transport};

/// The table's entry.
pub const PLUGIN: Plugin<dyn Input> = Plugin {
    name: "http",
    summary: "Receives events by HTTP POST, and answers once they are on disk.",
    parameters: &[
        Settings::DECLARATION,
        Cors::DECLARATION,
        Listening::DECLARATION,
        SocketOptions::DECLARATION,
        ServerSettings::DECLARATION,
    ],
    configure: |section, context| Ok(Arc::new(Listener::new(Http::configure(section, context)?))),
};

parameters! {
    /// What the source accepts, adds and answers.
    struct Settings {
        /// The TCP port.
        port: u16 = "9880",
        /// Goes before every tag, with a dot.
        add_tag_prefix: Option<String>,
        /// Adds each header to the records, as `HTTP_USER_AGENT` and so on.
        add_http_headers: bool = "false",
        /// Adds each parameter of the URL to the records, as `QUERY_NAME`.
        add_query_params: bool = "false",
        /// Adds `REMOTE_ADDR`: the first address in `X-Forwarded-For`, or else the sender's.
        add_remote_addr: bool = "false",
        /// Answers with a GIF of one pixel.
        respond_with_empty_img: bool = "false",
        /// Answers 204 in place of 200.
        use_204_response: bool = "false",
        /// Logs each request that is rejected.
        dump_error_log: bool = "true",
        /// Closes a connection that brings no request for this long. Zero keeps it open.
        keepalive_timeout: Duration = "10s",
        /// A larger body gets 413.
        body_size_limit: Size = "32m",
        /// So does one that is larger after decompression, or with the added fields.
        decompression_size_limit: Size = "256m",
        /// The memory that bodies over 128k share while they arrive. One more body at a time may
        /// go beyond it; the others wait.
        frame_memory_limit: Size = "32m",
        /// A request gets 408 if 256k of its body take longer.
        frame_timeout: Duration = "60s",
    }
}

struct Http {
    settings: Settings,
    cors: Cors,
    reader: Reader,
    transport: Transport,
    budget: Budget,
}

/// Why a request is not answered with success. None of its events are acknowledged.
#[derive(Debug)]
struct Rejection(StatusCode, String);

impl Rejection {
    fn bad(reason: impl ToString) -> Self {
        Self(StatusCode::BAD_REQUEST, reason.to_string())
    }

    fn too_large(limit: &str) -> Self {
        Self(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the request is larger than `{limit}`"),
        )
    }
}

impl From<Refusal> for Rejection {
    fn from(refusal: Refusal) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, refusal.0)
    }
}

impl Http {
    fn configure(section: &Section, context: &Context) -> Result<Self, Invalid> {
        let settings = Settings::read(section);
        let port = settings.as_ref().map_or(0, |settings| settings.port);
        let transport = Transport::configure(section, port, context.hostname());
        let (cors, reader) = (
            Cors::configure(section),
            Reader::configure(section, context),
        );
        let settings = settings?;
        if settings.add_tag_prefix.as_deref() == Some("") {
            return Err(section.error("add_tag_prefix", "this must not be empty"));
        }
        Ok(Self {
            budget: Budget::new(settings.frame_memory_limit.0),
            settings,
            cors: cors?,
            reader: reader?,
            transport: transport?,
        })
    }
}

impl Service for Http {
    const NAME: &'static str = "http";
    const ANSWERS_HEARTBEATS: bool = false;

    fn transport(&self) -> &Transport {
        &self.transport
    }

    async fn serve(peer: &Peer<Self>, stream: Box<dyn Stream>) {
        let idle = peer.port.current().service.settings.keepalive_timeout;
        let answer = |request| async { Ok::<_, Infallible>(request::answer(peer, request).await) };
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(Some(idle).filter(|idle| !idle.is_zero()))
            .max_buf_size(ALLOWANCE_BYTES / 2)
            .half_close(true)
            .title_case_headers(true)
            .serve_connection(TokioIo::new(stream), service_fn(answer));
        let mut connection = pin!(connection);
        let served = tokio::select! {
            biased;
            served = connection.as_mut() => served,
            () = peer.port.stopping.cancelled() => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        };
        if let Some(error) = served.err().filter(hyper::Error::is_parse) {
            peer.port.counters.refused_frames.add(1);
            tracing::warn!(peer = %peer.address.ip(), "closing an HTTP connection: {error}");
        }
    }
}
