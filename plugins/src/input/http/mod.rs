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
mod encoding;
mod form;
mod records;
mod request;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use hyper::StatusCode;
use logchute_conf::{Invalid, Parameters, Section, Size, parameters};
use logchute_core::api::{Input, Refusal};
use logchute_core::{Context, Pipeline, Plugin, Warning};
use logchute_net::budget::Budget;
use logchute_net::http::Connection;
use logchute_net::listener::{Accepted, Listener, Peer, Service};
use logchute_net::tls::ServerSettings;
use logchute_net::transport::{Listening, SocketOptions, Transport};

use self::cors::Cors;
use self::records::Reader;

/// The `http` input.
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
        /// go beyond it; the others wait. Bodies that wait for a full output have as much again.
        frame_memory_limit: Size = "32m",
        /// A request gets 408 if 256k of its body take longer. While other bodies queue for memory,
        /// the time that this one has queued counts too.
        frame_timeout: Duration = "60s",
    }
}

struct Http {
    settings: Settings,
    cors: Cors,
    reader: Reader,
    transport: Transport,
    budget: Budget,
    unknown_encoding: Warning,
    not_posted: Warning,
    pipeline: Pipeline,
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
            unknown_encoding: context.warning("unknown_encoding"),
            not_posted: context.warning("not_posted").quoting_no_event(),
            pipeline: context.pipeline(),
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

    async fn serve(peer: &Peer<Self>, accepted: Accepted) {
        let idle = peer.port.current().service.settings.keepalive_timeout;
        let head_timeout = Some(idle).filter(|idle| !idle.is_zero());
        let connection = Connection::new(accepted);
        let answer = |request| request::answer(peer, &connection, request);
        let served = connection.serve(head_timeout, &peer.port.stopping, answer);
        if let Some(error) = served.await.err().filter(hyper::Error::is_parse) {
            peer.port.counters.refused_frames.add(1);
            tracing::warn!(peer = %peer.address.ip(), "closing an HTTP connection: {error}");
        }
    }
}
