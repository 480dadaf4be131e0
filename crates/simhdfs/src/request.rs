//! Requests and answers, apart from HTTP's types.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;

use crate::exception::{Result, throw};
use crate::{Cluster, Front};

/// The operations served, each with its method.
const OPERATIONS: &[(&str, &str)] = &[
    ("APPEND", "POST"),
    ("CREATE", "PUT"),
    ("DELETE", "DELETE"),
    ("GETFILESTATUS", "GET"),
    ("GET_BLOCK_LOCATIONS", "GET"),
    ("LISTSTATUS", "GET"),
    ("LISTSTATUS_BATCH", "GET"),
    ("MKDIRS", "PUT"),
    ("OPEN", "GET"),
    ("RENAME", "PUT"),
    ("SETTIMES", "PUT"),
    ("TRUNCATE", "POST"),
];

/// Where a request arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Hop {
    /// At a NameNode, or first at a gateway.
    NameNode,
    /// Where a redirect led.
    DataNode,
}

/// A request that the cluster received.
#[derive(Clone, Debug)]
pub struct Call {
    /// The operation; empty if it is none of those served.
    pub op: &'static str,
    /// The path in HDFS.
    pub path: String,
    /// Which hop it was.
    pub hop: Hop,
    /// Which of the NameNodes, gateways or DataNodes got it.
    pub server: usize,
    /// Its parameters, decoded. Names are in lower case, except at Knox, which tells cases apart.
    pub query: BTreeMap<String, String>,
    /// Its headers, by lower-case name.
    pub headers: BTreeMap<String, String>,
}

impl Call {
    /// `None` for a URL outside the API.
    pub(crate) fn parse(head: &Parts, cluster: &Cluster, hop: Hop, server: usize) -> Option<Self> {
        let path = head.uri.path().strip_prefix(cluster.prefix())?;
        let path = path.strip_prefix("/webhdfs/v1")?.trim_end_matches('/');
        let mut query = parameters(head.uri.query().unwrap_or_default().as_bytes());
        if let Some(opaque) = query.get("_") {
            query = parameters(&BASE64_URL_SAFE_NO_PAD.decode(opaque).ok()?);
        }
        if !matches!(cluster.options.front, Front::Knox { .. }) {
            let lowered = |(name, value): (String, _)| (name.to_ascii_lowercase(), value);
            query = query.into_iter().map(lowered).collect();
        }
        let decode = |path: &str| Some(percent_decode_str(path).decode_utf8().ok()?.into_owned());
        let mut path = decode(path)?;
        if cluster.state.lock().decodes_twice && (head.method == "GET" || hop == Hop::DataNode) {
            path = decode(&path.replace('+', " "))?;
        }
        let asked = query.get("op").map(|op| op.to_ascii_uppercase());
        let known =
            |(op, method): &&(&str, &str)| asked.as_deref() == Some(op) && head.method == *method;
        let redirected = cluster.options.front != Front::NameNode && query.contains_key("data");
        let text = |value: &[u8]| String::from_utf8_lossy(value).into_owned();
        let headers = head.headers.iter();
        Some(Self {
            op: OPERATIONS.iter().find(known).map_or("", |&(op, _)| op),
            path: if path.is_empty() { "/".into() } else { path },
            hop: if redirected { Hop::DataNode } else { hop },
            server,
            query,
            headers: (headers.map(|(name, value)| (name.to_string(), text(value.as_bytes()))))
                .collect(),
        })
    }

    /// The value of a parameter.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str)
    }

    /// The value of a header, named in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    pub(crate) fn number(&self, name: &str) -> Result<Option<u64>> {
        match self.parameter(name).map(str::parse).transpose() {
            Ok(number) => Ok(number),
            Err(_) => throw!(
                IllegalArgumentException,
                "Invalid value for parameter \"{name}\""
            ),
        }
    }

    pub(crate) fn is_upload(&self) -> bool {
        self.hop == Hop::DataNode && matches!(self.op, "CREATE" | "APPEND")
    }
}

fn parameters(query: &[u8]) -> BTreeMap<String, String> {
    form_urlencoded::parse(query).into_owned().collect()
}

pub(crate) struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: body.into(),
        }
    }

    pub fn with(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn json(value: serde_json::Value) -> Self {
        Self::new(200, value.to_string()).with("content-type", "application/json")
    }

    pub fn redirect(url: String) -> Self {
        Self::new(307, "").with("location", url)
    }
}
