//! Requests without a body, over pooled connections.

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use reqwest::Method;
use reqwest::header::{CONTENT_LENGTH, HeaderMap, HeaderName, HeaderValue, USER_AGENT};
use tokio::time::timeout;
use url::Url;

use super::call::Call;
use super::pace::Pace;
use super::reply::Reply;
use super::settings::{Settings, SetupError};

/// Shorter than any server's idle limit, so that no request meets a connection as it closes.
const POOL_IDLE: Duration = Duration::from_secs(4);

const CLOSED_AFTER_HANDSHAKE: &str = "the server closed the connection after the TLS handshake; \
    it may want a client certificate it trusts: `ssl_cert_file`, `ssl_key_file`";

pub(super) struct Transport {
    http: reqwest::Client,
    pub tls: Arc<rustls::ClientConfig>,
    stall_timeout: Duration,
}

/// The body of a reply, as it arrives.
pub(super) struct Download {
    response: reqwest::Response,
    pace: Pace,
}

impl Download {
    pub async fn next(&mut self) -> Result<Option<Bytes>, String> {
        let chunk = tokio::select! {
            biased;
            chunk = self.response.chunk() => chunk.map_err(explain_request)?,
            reason = self.pace.overdue() => return Err(reason),
        };
        Ok(chunk.inspect(|chunk| self.pace.note(chunk.len())))
    }
}

impl Transport {
    pub fn new(settings: &Settings) -> Result<Self, SetupError> {
        let unusable = |error: &(dyn Error + 'static)| {
            SetupError(format!("cannot set up HTTP: {}", explain(error)))
        };
        let tls = match &settings.tls {
            Some(tls) => Arc::clone(tls),
            None => trust_nobody().map_err(|error| unusable(&error))?,
        };
        let mut builder = reqwest::Client::builder()
            .tls_backend_preconfigured(rustls::ClientConfig::clone(&tls))
            .default_headers(common_headers())
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .no_proxy()
            .http1_title_case_headers()
            .pool_idle_timeout(POOL_IDLE)
            .connect_timeout(settings.connect_timeout);
        if let Some(proxy) = &settings.proxy {
            let proxy = reqwest::Proxy::all(proxy.clone());
            builder = builder.proxy(proxy.map_err(|error| unusable(&error.without_url()))?);
        }
        let http = builder.build().map_err(|error| unusable(&error))?;
        Ok(Self {
            http,
            tls,
            stall_timeout: settings.stall_timeout,
        })
    }

    /// Fails with a reason that does not hold the URL.
    pub async fn send(
        &self,
        call: &Call,
        url: Url,
        mut headers: HeaderMap,
    ) -> Result<Reply, String> {
        if matches!(call.method, Method::PUT | Method::POST) {
            headers.insert(CONTENT_LENGTH, 0.into());
        }
        let request = self.http.request(call.method.clone(), url).headers(headers);
        let mut response = (timeout(self.stall_timeout, request.send()).await)
            .map_err(|_| "no answer within `read_timeout`")?
            .map_err(explain_request)?;
        let mut reply = Reply {
            status: response.status(),
            headers: std::mem::take(response.headers_mut()),
            body: Vec::new(),
            rest: None,
        };
        let (pace, limit) = (Pace::start(self.stall_timeout), call.max_reply_bytes);
        let mut download = Download { response, pace };
        while let Some(chunk) = download.next().await? {
            reply.body.extend_from_slice(&chunk);
            if reply.body.len() <= limit {
                continue;
            }
            if !call.is_streamed() || reply.is_error() {
                return Err(format!("the answer is over {limit} bytes long"));
            }
            reply.rest = Some(Box::new(download));
            break;
        }
        Ok(reply)
    }
}

pub(super) fn common_headers() -> HeaderMap {
    let agent = concat!("logchute/", env!("CARGO_PKG_VERSION"));
    HeaderMap::from_iter([
        (USER_AGENT, HeaderValue::from_static(agent)),
        // Hadoop's CSRF filter wants it with any value, and other servers ignore it.
        (
            HeaderName::from_static("x-xsrf-header"),
            HeaderValue::from_static("logchute"),
        ),
    ])
}

fn trust_nobody() -> Result<Arc<rustls::ClientConfig>, rustls::Error> {
    #[allow(deprecated, reason = "ring builds with a C compiler alone")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_root_certificates(rustls::RootCertStore::empty())
        .with_no_client_auth();
    Ok(Arc::new(config))
}

fn explain_request(error: reqwest::Error) -> String {
    match (error.is_dns(), error.is_timeout() && error.is_connect()) {
        (true, _) => "the name does not resolve; check it, and this host's DNS".into(),
        (_, true) => "no connection within `open_timeout`".into(),
        _ if may_lack_certificate(&error) => CLOSED_AFTER_HANDSHAKE.into(),
        _ => explain(&error.without_url()),
    }
}

/// With TLS 1.3 a server refuses a client after the handshake. If that ends the connection before
/// it has taken the request, hyper keeps the alert to itself.
fn may_lack_certificate(error: &reqwest::Error) -> bool {
    let was_never_sent = std::iter::successors(error.source(), |&cause| cause.source())
        .filter_map(|cause| cause.downcast_ref::<hyper::Error>())
        .any(|cause| cause.is_canceled() || cause.is_closed());
    was_never_sent && error.url().is_some_and(|url| url.scheme() == "https")
}

/// The root cause of a network error, and the fix where one is known.
pub(super) fn explain(mut error: &(dyn Error + 'static)) -> String {
    loop {
        if let Some(advice) = advice(error) {
            return format!("{error}; {advice}");
        }
        // `io::Error::source` skips the error that it wraps.
        let wrapped = error.downcast_ref().and_then(io::Error::get_ref);
        match wrapped.map(|inner| inner as _).or_else(|| error.source()) {
            Some(cause) => error = cause,
            None => return error.to_string(),
        }
    }
}

fn advice(error: &(dyn Error + 'static)) -> Option<&'static str> {
    use rustls::AlertDescription::{
        BadCertificate, CertificateRequired, CertificateUnknown, HandshakeFailure,
    };
    use rustls::CertificateError::{NotValidForName, NotValidForNameContext};

    if error.downcast_ref().is_some_and(hyper::Error::is_parse) {
        return Some(
            "this port does not speak HTTP; name the NameNode's HTTP port (9870), not its RPC port \
             (8020), or set `ssl true` for an HTTPS port",
        );
    }
    let io_kind = error.downcast_ref().map(io::Error::kind);
    if io_kind == Some(io::ErrorKind::ConnectionRefused) {
        return Some("the server is down, or the port is wrong");
    }
    match error.downcast_ref::<rustls::Error>()? {
        rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => {
            Some("use a name from the certificate's subjectAltName, or set `ssl_verify_mode none`")
        }
        rustls::Error::InvalidCertificate(_) => Some(
            "name the certificate's CA in `ssl_ca_file`, or set `ssl_verify_mode none` to trust any server",
        ),
        rustls::Error::InvalidMessage(_) => {
            Some("this port does not speak TLS; name the HTTPS port, or remove `ssl true`")
        }
        rustls::Error::AlertReceived(BadCertificate | CertificateRequired | CertificateUnknown) => {
            Some("the server wants a client certificate it trusts: `ssl_cert_file`, `ssl_key_file`")
        }
        rustls::Error::AlertReceived(HandshakeFailure) => Some(
            "the server may want a client certificate, or offer only what is too old: it needs TLS 1.2 \
             or 1.3 and ECDHE with AES-GCM or ChaCha20. A P-521 key works only in TLS 1.3; make \
             another with `openssl req -newkey rsa:2048`",
        ),
        _ => None,
    }
}
