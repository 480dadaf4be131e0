//! The status page: one document that loads nothing but `/status.json`.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::header::CONTENT_SECURITY_POLICY;
use ring::digest::{SHA256, digest};

use super::{respond, with_header};
use crate::http::Response;

const STYLE: &str = include_str!("status.css");
const SCRIPT: &str = concat!(include_str!("dom.js"), include_str!("status.js"));

static DOCUMENT: LazyLock<String> = LazyLock::new(|| {
    include_str!("status.html")
        .replace("<style></style>", &format!("<style>{STYLE}</style>"))
        .replace("<script></script>", &format!("<script>{SCRIPT}</script>"))
});

/// Paths and reasons come from senders. The script shows them as text; should that ever fail,
/// the browser still runs nothing but this script.
static POLICY: LazyLock<String> = LazyLock::new(|| {
    let [style, script] =
        [STYLE, SCRIPT].map(|text| STANDARD.encode(digest(&SHA256, text.as_bytes())));
    format!(
        "default-src 'none'; base-uri 'none'; form-action 'none'; connect-src 'self'; \
         img-src data:; style-src 'sha256-{style}'; script-src 'sha256-{script}'"
    )
});

pub fn response() -> Response {
    let response = respond("text/html; charset=utf-8", DOCUMENT.as_str());
    with_header(response, CONTENT_SECURITY_POLICY, &POLICY)
}
