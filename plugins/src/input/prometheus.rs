//! `@type prometheus`: a port for Prometheus to scrape.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use flate2::Compression;
use flate2::read::GzEncoder;
use hyper::header::{ACCEPT_ENCODING, CONTENT_ENCODING};
use logchute_conf::{Invalid, Parameters, Section, choices, parameters};
use logchute_core::api::Input;
use logchute_core::monitor::{METRICS_CONTENT_TYPE, Observer};
use logchute_core::{Context, Plugin};
use logchute_net::http::{Request, Response};
use logchute_net::monitor::{Routes, Server, respond, with_header};
use logchute_net::transport::Listening;

/// The `prometheus` input.
pub const PLUGIN: Plugin<dyn Input> = Plugin {
    name: Settings::NAME,
    summary: "Serves `/metrics`, the status page, `/healthz` and `/readyz`.",
    parameters: &[Settings::DECLARATION, Listening::DECLARATION],
    configure,
};

choices! {
    /// How the metrics are sent.
    enum Encoding { Identity = "identity", Gzip = "gzip" }
}

parameters! {
    /// The port is read-only and asks for no login. It takes the `<transport>` of `forward`.
    struct Settings {
        /// The port to listen on.
        port: u16 = "24231",
        /// Where the metrics are.
        metrics_path: String = "/metrics",
        /// A second place for the same metrics, since one process does the work of all workers.
        aggregated_metrics_path: String = "/aggregated_metrics",
        /// `gzip` compresses them for a client that takes that.
        content_encoding: Encoding = "identity",
        /// Has no effect.
        _ignore_error_log_interval as "ignore_error_log_interval": Option<Duration>,
    }
}

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Input>, Invalid> {
    let settings = Settings::read(section)?;
    for (name, path) in [
        ("metrics_path", &settings.metrics_path),
        ("aggregated_metrics_path", &settings.aggregated_metrics_path),
    ] {
        if !path.starts_with('/') {
            return Err(section.error(name, format!("`{name}` must begin with `/`")));
        }
    }
    // A mere warning would leave the port without the TLS that the conf asks for.
    let ssl = section.section_or_empty("ssl");
    if ssl.value::<bool>("enable")? == Some(true) {
        let fix = "write <transport tls> with `cert_path` and `private_key_path` in place of <ssl>";
        return Err(ssl.error("", fix));
    }
    Server::configure(section, context, settings.port, settings)
}

impl Routes for Settings {
    const NAME: &'static str = "prometheus";

    fn answer(&self, request: &Request, observer: &Observer) -> Option<Response> {
        let path = request.uri().path();
        if path != self.metrics_path && path != self.aggregated_metrics_path {
            return None;
        }
        let metrics = observer.metrics();
        if self.content_encoding == Encoding::Identity || !takes_gzip(request) {
            return Some(respond(METRICS_CONTENT_TYPE, metrics));
        }
        let mut body = Vec::new();
        let mut encoder = GzEncoder::new(metrics.as_bytes(), Compression::fast());
        encoder.read_to_end(&mut body).expect("both are in memory");
        Some(with_header(
            respond(METRICS_CONTENT_TYPE, body),
            CONTENT_ENCODING,
            "gzip",
        ))
    }
}

fn takes_gzip(request: &Request) -> bool {
    let accepted = request.headers().get(ACCEPT_ENCODING);
    accepted.is_some_and(|list| list.to_str().is_ok_and(|list| list.contains("gzip")))
}
