//! What each request does.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::exception::{Exception, Result, throw};
use crate::request::{Call, Hop, Reply};
use crate::storage::Node;
use crate::writes::RequestBody;
use crate::{Cluster, Fault, Front, Role};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'+');

/// Hadoop's default for `dfs.ls.limit`.
const PAGE_ENTRIES: usize = 1000;

impl Cluster {
    /// `None` drops the connection.
    pub(crate) async fn handle(&self, call: &Call, port: u16, body: Incoming) -> Option<Reply> {
        if let Some(challenge) = self.challenge(call) {
            return Some(challenge);
        }
        if self.role(call) == Role::Hung {
            return std::future::pending().await;
        }
        let fault = self.take_fault(call);
        let result = match &fault {
            Some(Fault::LostRequest) => return None,
            Some(Fault::Page(status, page)) => Ok(Reply::new(*status, page.clone())),
            Some(Fault::Redirect(url)) => Ok(Reply::redirect(url.clone())),
            Some(Fault::Exception(name, message)) => Err(Exception::new(name, message.clone())),
            Some(Fault::LateRequest) => {
                let body = Full::new(body.collect().await.ok()?.to_bytes());
                let _held = self.hold().await;
                self.perform(call, port, body, None).await
            }
            fault => self.perform(call, port, body, fault.as_ref()).await,
        };
        match fault {
            Some(Fault::LostReply | Fault::CutBody { .. }) => return None,
            Some(Fault::GatewayTimeout) => return Some(Reply::new(504, "upstream timed out")),
            Some(Fault::LateReply) => drop(self.hold().await),
            _ => {}
        }
        let result = result.map_err(|exception| self.reported(call, exception));
        Some(result.unwrap_or_else(|exception| exception.answer(call.op, &self.options.front)))
    }

    fn challenge(&self, call: &Call) -> Option<Reply> {
        let Front::Knox { user, password } = &self.options.front else {
            return None;
        };
        let expected = format!(
            "Basic {}",
            BASE64_STANDARD.encode(format!("{user}:{password}"))
        );
        let challenge = Reply::new(401, "").with("www-authenticate", "BASIC realm=\"application\"");
        (call.header("authorization") != Some(&expected)).then_some(challenge)
    }

    fn role(&self, call: &Call) -> Role {
        match call.hop {
            Hop::NameNode => self.state.lock().roles[call.server],
            Hop::DataNode => Role::Active,
        }
    }

    async fn perform(
        &self,
        call: &Call,
        port: u16,
        body: impl RequestBody,
        fault: Option<&Fault>,
    ) -> Result<Reply> {
        let (op, path) = (call.op, &call.path);
        if op.is_empty() || self.state.lock().unsupported.iter().any(|name| name == op) {
            throw!(
                IllegalArgumentException,
                "Invalid value for webhdfs parameter \"op\""
            );
        }
        match (self.role(call), op) {
            (Role::Starting, _) => throw!(RetriableException, "Namenode is in startup mode"),
            (Role::Active | Role::Hung, _) | (_, "CREATE") => {}
            (Role::Standby, _) => {
                throw!(
                    StandbyException,
                    "Operation category READ is not supported in state standby"
                );
            }
            (Role::Observer, "TRUNCATE" | "RENAME" | "DELETE" | "MKDIRS" | "SETTIMES") => throw!(
                ObserverRetryOnActiveException,
                "Operation category WRITE is not supported in state observer"
            ),
            (Role::Observer, _) => throw!(FileNotFoundException, "File does not exist: {path}"),
        }
        if let (Some(node), "GETFILESTATUS") = (self.stale_status(call)?, op) {
            return Ok(Reply::json(json!({"FileStatus": describe("", node)})));
        }
        let is_httpfs = self.options.front == Front::HttpFs;
        match op {
            "LISTSTATUS_BATCH" if self.is_router() => {
                throw!(UnsupportedOperationException, "{op} is not supported")
            }
            _ if call.is_upload() => self.upload(call, body, fault).await,
            "OPEN" if is_httpfs || call.hop == Hop::DataNode => self.open(call),
            "APPEND" | "OPEN" if !is_httpfs => {
                self.namespace.lock().status(path)?;
                Ok(self.redirect(call, port))
            }
            "CREATE" | "APPEND" => Ok(self.redirect(call, port)),
            _ => self.namespace_operation(call),
        }
    }

    fn redirect(&self, call: &Call, own_port: u16) -> Reply {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(&call.query);
        let (port, query) = match self.options.front {
            Front::NameNode => {
                let mut state = self.state.lock();
                let turn = state.redirects % self.datanode_ports.len();
                state.redirects += 1;
                (self.datanode_ports[turn], query.finish())
            }
            Front::HttpFs => (own_port, query.append_pair("data", "true").finish()),
            Front::Knox { .. } => {
                let hidden = query.append_pair("data", "true").finish();
                (
                    own_port,
                    format!("_={}", BASE64_URL_SAFE_NO_PAD.encode(hidden)),
                )
            }
        };
        let path = utf8_percent_encode(&call.path, ESCAPED);
        Reply::redirect(format!("{}/webhdfs/v1{path}?{query}", self.base_url(port)))
    }

    fn open(&self, call: &Call) -> Result<Reply> {
        let offset = call.number("offset")?.unwrap_or(0);
        let length = call.number("length")?.unwrap_or(u64::MAX);
        let namespace = self.namespace.lock();
        let size = namespace.file(&call.path)?.length;
        if size > 0 && offset >= size && self.options.front != Front::HttpFs {
            throw!(IOException, "Offset={offset} out of the range [0, {size})");
        }
        Ok(Reply::new(200, namespace.read(&call.path, offset, length)?))
    }

    fn namespace_operation(&self, call: &Call) -> Result<Reply> {
        let is_router = self.is_router();
        let (mut namespace, path) = (self.namespace.lock(), call.path.as_str());
        let boolean = |value: bool| json!({ "boolean": value });
        let value = match call.op {
            "GETFILESTATUS" => json!({"FileStatus": describe("", namespace.status(path)?)}),
            "LISTSTATUS" => {
                let entries = namespace.list(path)?.into_iter();
                let entries: Value = entries.map(|(name, node)| describe(&name, node)).collect();
                json!({"FileStatuses": {"FileStatus": entries}})
            }
            "LISTSTATUS_BATCH" => {
                let after = call
                    .parameter("startafter")
                    .or(call.parameter("startAfter"));
                let mut entries = namespace.list(path)?;
                entries.retain(|(name, _)| Some(name.as_str()) > after);
                let remaining = entries.len().saturating_sub(PAGE_ENTRIES);
                let page = entries.into_iter().take(PAGE_ENTRIES);
                let page: Value = page.map(|(name, node)| describe(&name, node)).collect();
                json!({"DirectoryListing": {
                    "partialListing": {"FileStatuses": {"FileStatus": page}},
                    "remainingEntries": remaining,
                }})
            }
            "SETTIMES" => return namespace.status(path).map(|_| Reply::new(200, "")),
            "GET_BLOCK_LOCATIONS" => {
                let holders = self
                    .datanode_ports
                    .iter()
                    .map(|port| json!({"infoPort": port}));
                let block = json!({"locations": Value::from_iter(holders)});
                let length = namespace.file(path)?.length;
                json!({"LocatedBlocks": {
                    "fileLength": length,
                    "isUnderConstruction": namespace.is_open(path),
                    "lastLocatedBlock": (length > 0).then_some(block),
                }})
            }
            "MKDIRS" => namespace.make_folders(path).map(|()| boolean(true))?,
            "DELETE" => boolean(namespace.delete(path)?),
            "TRUNCATE" => {
                let length = call.number("newlength")?.unwrap_or(u64::MAX);
                namespace.truncate(path, length).map(|()| boolean(true))?
            }
            "RENAME" => {
                let to = call.parameter("destination").unwrap_or_default();
                match call.parameter("renameoptions") {
                    Some(options) if self.options.front != Front::HttpFs => {
                        namespace.rename(path, to, options == "OVERWRITE" || is_router)?;
                        return Ok(Reply::new(200, ""));
                    }
                    _ => boolean(namespace.move_file(path, to)?),
                }
            }
            op => throw!(IllegalArgumentException, "Invalid operation {op}"),
        };
        Ok(Reply::json(value))
    }
}

fn describe(name: &str, node: Node) -> Value {
    json!({
        "fileId": node.id,
        "length": node.length,
        "pathSuffix": name,
        "type": if node.is_folder { "DIRECTORY" } else { "FILE" },
    })
}
