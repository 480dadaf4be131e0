//! One WebHDFS request, and its URL.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use url::Url;

/// Hadoop cuts a name at a raw `;` and may read `+` as a space, so only these stay as they are.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// The limit on a reply that is a status, a token, or an exception with its stack trace.
pub(super) const MAX_REPLY_BYTES: usize = 1 << 20;

/// Query parameters.
pub(super) type Query = Vec<(&'static str, String)>;

/// An operation on a path, without credentials.
#[derive(Clone)]
pub(super) struct Call {
    pub method: Method,
    pub op: &'static str,
    pub path: String,
    pub max_reply_bytes: usize,
    query: Query,
    is_encoded_twice: bool,
}

impl Call {
    pub fn new(method: Method, op: &'static str, path: &str) -> Self {
        Self {
            method,
            op,
            path: path.to_owned(),
            max_reply_bytes: MAX_REPLY_BYTES,
            query: Vec::new(),
            is_encoded_twice: false,
        }
    }

    /// A TRUNCATE that can only fail, and says why: the lease is checked before the length.
    pub fn probe(path: &str) -> Self {
        Self::new(Method::POST, "TRUNCATE", path).with("newlength", i64::MAX)
    }

    pub fn with(self, name: &'static str, value: impl ToString) -> Self {
        self.with_some(name, Some(value))
    }

    pub fn with_some(mut self, name: &'static str, value: Option<impl ToString>) -> Self {
        self.query
            .extend(value.map(|value| (name, value.to_string())));
        self
    }

    /// Lets the reply hold `bytes` of data.
    pub fn allowing(mut self, bytes: usize) -> Self {
        self.max_reply_bytes = self.max_reply_bytes.max(bytes);
        self
    }

    /// For a server that decodes the path twice.
    pub fn encoded_twice(mut self) -> Self {
        self.is_encoded_twice = true;
        self
    }

    /// Whether a reply past the limit is handed on unread, and not refused.
    pub fn is_streamed(&self) -> bool {
        self.op.starts_with("LISTSTATUS")
    }

    /// Whether the client can do without it, as it must where a gateway does not pass it on.
    pub fn is_optional(&self) -> bool {
        matches!(
            self.op,
            "GET_BLOCK_LOCATIONS" | "LISTSTATUS_BATCH" | "SETTIMES"
        )
    }

    /// An observer serves reads, and a standby may hand out a redirect.
    pub fn is_for_the_active_only(&self) -> bool {
        matches!(self.op, "TRUNCATE" | "RENAME" | "DELETE" | "SETTIMES")
    }

    /// A URL drops `.` and `..`, which would turn a name that HDFS refuses into another path.
    pub fn has_valid_path(&self) -> bool {
        self.path.starts_with('/') && !self.path.split('/').any(|part| matches!(part, "." | ".."))
    }

    /// The paths that an answer may quote.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        let destination = self.query.iter().find(|(name, _)| *name == "destination");
        std::iter::once(self.path.as_str()).chain(destination.map(|(_, to)| to.as_str()))
    }

    pub fn url(&self, base: &Url, identity: &Query) -> Url {
        let mut url = base.clone();
        let prefix = base.path().trim_end_matches('/');
        let mut path = encode_path(&self.path);
        if self.is_encoded_twice {
            path = encode_path(&path);
        }
        url.set_path(&format!("{prefix}/webhdfs/v1{path}"));
        let mut query = format!("op={}", self.op);
        for (name, value) in self.query.iter().chain(identity) {
            query.extend(["&", name, "="]);
            query.extend(utf8_percent_encode(value, ESCAPED));
        }
        url.set_query(Some(&query));
        url
    }
}

pub(super) fn encode_path(path: &str) -> String {
    utf8_percent_encode(path, ESCAPED).to_string()
}
