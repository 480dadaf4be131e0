//! Follows a NameNode's redirect to a DataNode, and avoids DataNodes that have just failed.
//!
//! A NameNode keeps redirecting to a dead DataNode for ten minutes.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reqwest::header::{HeaderMap, LOCATION};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use url::Url;

use super::call::Call;
use super::failover::Server;
use super::fault::Fault;
use super::reply::Reply;
use super::{Client, authority};
use crate::{Error, ErrorKind, Hop};

/// After this a DataNode gets another chance.
const AVOID_FOR: Duration = Duration::from_secs(120);
/// Their addresses go into one URL, and with so many down the fault is rather on our side.
const MAX_AVOIDED: usize = 32;
/// How often the NameNode is asked for another DataNode before an avoided one is tried after all.
const MAX_RELOCATIONS: usize = 5;

/// Where a NameNode sent a request. It may hold a token, so it cannot be printed.
pub struct Location {
    pub(super) call: Call,
    pub(super) url: Url,
    /// The configured server that it leads back to, as it does with a gateway.
    pub(super) gateway: Option<usize>,
}

impl Location {
    /// The `host:port` of the DataNode or gateway.
    pub fn host(&self) -> String {
        authority(&self.url)
    }
}

/// What the first hop of a transfer gave.
enum FirstHop {
    Redirect(Location),
    /// HttpFS answers a read itself.
    Data(Vec<u8>),
}

/// DataNodes that failed lately, by `host:port`.
#[derive(Default)]
pub(super) struct FailedDataNodes(Mutex<HashMap<String, FailedDataNode>>);

struct FailedDataNode {
    since: Instant,
    /// Hadoop ignores an exclusion by host name.
    addresses: Vec<IpAddr>,
}

impl FailedDataNode {
    fn is_avoided(&self) -> bool {
        self.since.elapsed() < AVOID_FOR
    }
}

impl FailedDataNodes {
    pub fn add(&self, location: &Location, mut addresses: Vec<IpAddr>) {
        // Hadoop would take the colons of an IPv6 address for a port.
        addresses.retain(IpAddr::is_ipv4);
        let mut failed = self.0.lock();
        failed.retain(|_, node| node.is_avoided());
        if location.gateway.is_none() && failed.len() < MAX_AVOIDED {
            let since = Instant::now();
            failed.insert(location.host(), FailedDataNode { since, addresses });
        }
    }

    pub fn clear(&self, location: &Location) {
        self.0.lock().remove(&location.host());
    }

    fn is_avoided(&self, hop: &FirstHop) -> bool {
        let FirstHop::Redirect(location) = hop else {
            return false;
        };
        let failed = self.0.lock();
        failed
            .get(&location.host())
            .is_some_and(FailedDataNode::is_avoided)
    }

    fn exclusions(&self) -> Option<String> {
        let failed = self.0.lock();
        let avoided = failed.values().filter(|node| node.is_avoided());
        let addresses = avoided.flat_map(|node| &node.addresses);
        let names: BTreeSet<String> = addresses.map(IpAddr::to_string).collect();
        (!names.is_empty()).then(|| Vec::from_iter(names).join(","))
    }
}

impl Client {
    /// Asks where to send the data of `call`.
    pub(super) async fn redirect(&self, call: &Call) -> Result<Location, Error> {
        match self.first_hop(call).await? {
            FirstHop::Redirect(location) => Ok(location),
            FirstHop::Data(_) => unreachable!("only a GET is answered with data"),
        }
    }

    /// Both hops of a read, with a second try if the DataNode does not answer.
    pub(super) async fn download(&self, call: &Call, length: usize) -> Result<Vec<u8>, Error> {
        match self.download_once(call, length).await {
            Err(error) if error.kind == ErrorKind::DataNode => {
                self.download_once(call, length).await
            }
            result => result,
        }
    }

    async fn download_once(&self, call: &Call, length: usize) -> Result<Vec<u8>, Error> {
        let (host, data) = match self.first_hop(call).await? {
            FirstHop::Redirect(location) => (location.host(), self.fetch(&location).await),
            FirstHop::Data(data) => (self.active_host(), Ok(data)),
        };
        let whole = data.and_then(|data| match data.len() {
            got if got == length => Ok(data),
            got => {
                let reason = format!("got {got} bytes instead of {length}");
                Err(Fault::new(ErrorKind::Other, reason))
            }
        });
        whole.map_err(|fault| self.error(call, Hop::DataNode, host, fault))
    }

    async fn fetch(&self, location: &Location) -> Result<Vec<u8>, Fault> {
        let headers = self.second_hop_headers(location).await?;
        let url = location.url.clone();
        let reply = self.0.transport.send(&location.call, url, headers).await;
        let reply = reply.map_err(|reason| {
            let address = location.url.host_str().and_then(|host| host.parse().ok());
            self.0
                .failed_datanodes
                .add(location, Vec::from_iter(address));
            Fault::new(ErrorKind::DataNode, reason)
        })?;
        match reply.status {
            StatusCode::OK => Ok(reply.body),
            _ => Err(self.second_hop_fault(location, &reply)),
        }
    }

    /// Credentials go to a redirect's target only if that is a configured server.
    pub(super) async fn second_hop_headers(&self, location: &Location) -> Result<HeaderMap, Fault> {
        let has_token = || location.url.query_pairs().any(|(n, _)| n == "delegation");
        match location.gateway {
            Some(index) if !has_token() => self.login_headers(index).await,
            _ => Ok(HeaderMap::new()),
        }
    }

    pub(super) fn second_hop_fault(&self, location: &Location, reply: &Reply) -> Fault {
        let call = &location.call;
        let fault = match reply.exception(call) {
            Some(exception) => exception.upload_fault(),
            None if matches!(reply.status.as_u16(), 401 | 407) => {
                reply.fault(call, &self.settings().login)
            }
            None => Fault::new(ErrorKind::DataNode, reply.summary()),
        };
        if fault.kind == ErrorKind::Authentication {
            self.0.credentials.forget();
        }
        fault
    }

    async fn first_hop(&self, call: &Call) -> Result<FirstHop, Error> {
        let failed = &self.0.failed_datanodes;
        let mut hop = self.ask_for_redirect(call).await?;
        for relocation in 0..MAX_RELOCATIONS {
            if !failed.is_avoided(&hop) {
                break;
            }
            // Exclusion fails if it leaves no DataNode, so later tries rely on the NameNode's
            // random choice.
            let exclusions = failed.exclusions().filter(|_| relocation == 0);
            let again = call.clone().with_some("excludedatanodes", exclusions);
            match self.ask_for_redirect(&again).await {
                Ok(other) => hop = other,
                Err(error) if error.kind.is_cluster_wide() => return Err(error),
                Err(_) => {}
            }
        }
        Ok(hop)
    }

    async fn ask_for_redirect(&self, call: &Call) -> Result<FirstHop, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Redirect {
            location: String,
        }

        self.ask(call, |reply, server| {
            let target = match reply.header(LOCATION) {
                Some(target) if reply.status.is_redirection() => target.to_owned(),
                _ if call.method == Method::GET => return Ok(FirstHop::Data(reply.body)),
                _ => reply.json::<Redirect>()?.location,
            };
            self.follow(call, server, &target).map(FirstHop::Redirect)
        })
        .await
    }

    fn follow(&self, call: &Call, server: Server, target: &str) -> Result<Location, Fault> {
        let namenodes = &self.settings().namenodes;
        let base = &namenodes[server.index];
        let mut url = base.join(target).map_err(|error| {
            let reason = format!("the redirect's target is no URL: {error}");
            Fault::new(ErrorKind::Other, reason)
        })?;
        if url.scheme() != "https" && url.scheme() != base.scheme() {
            let reason = format!(
                "refused a redirect from {} to {}://{}; let the DataNodes serve HTTPS too \
                 (dfs.http.policy)",
                base.scheme(),
                url.scheme(),
                authority(&url)
            );
            return Err(Fault::new(ErrorKind::Other, reason));
        }
        let gateway = namenodes.iter().position(|n| n.origin() == url.origin());
        if gateway.is_none() {
            server.decoding.respell(&mut url, &call.path);
        } else if let Some(user) = &self.settings().doas
            && url.query_pairs().all(|(name, _)| name == "_")
        {
            // Knox hides the query in `_`, and takes the user from each request anew.
            url.query_pairs_mut().append_pair("doAs", user);
        }
        Ok(Location {
            call: call.clone(),
            gateway,
            url,
        })
    }
}
