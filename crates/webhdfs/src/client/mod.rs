//! The REST client.
//!
//! Every call begins at a NameNode (`failover`), which is asked with reqwest. Data then goes to the
//! DataNode that it names (`upload`), over a socket of our own (`socket`), because a pooled client
//! can neither promise that a socket is closed nor read an answer after a failed write.
//!
//! - An upload is sent once. Any other call may be repeated on another NameNode.
//! - Every request has a deadline (`pace`) and a limit on its reply.
//! - An answer that a Router (`blocks`) or a deposed NameNode (`deposed`) could get wrong is
//!   checked with a second call.
//! - No redirect is followed by the HTTP library, and none from HTTPS to HTTP at all.
//! - Passwords, cookies and tickets go only to configured servers, and into no [`Error`].

mod blocks;
mod call;
mod datanodes;
mod decoding;
mod deposed;
mod failover;
mod fault;
mod listing;
mod login;
mod nameservice;
mod operations;
mod pace;
mod reply;
mod settings;
mod socket;
#[cfg(test)]
mod tests;
mod transport;
mod upload;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

pub use logchute_core::api::ClusterStatus;
use parking_lot::Mutex;
use url::Url;

use self::call::Call;
use self::datanodes::FailedDataNodes;
pub use self::datanodes::Location;
use self::failover::Failover;
pub use self::failover::Role;
use self::fault::Fault;
use self::login::Credentials;
pub use self::nameservice::Nameservice;
pub use self::settings::{Kerberos, Login, Settings, SetupError, TokenPolicy};
use self::transport::Transport;
use crate::{Error, ErrorKind, Hop};

/// Counts of calls and failovers. A client that replaces another at a reload shares its counters.
#[derive(Default)]
pub struct Counters {
    calls: Mutex<BTreeMap<(&'static str, &'static str), u64>>,
    failovers: AtomicU64,
}

/// A WebHDFS client. Its clones share their connections, credentials and view of the cluster.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    settings: Settings,
    transport: Transport,
    credentials: Credentials,
    failover: Failover,
    failed_datanodes: FailedDataNodes,
    /// The server has refused LISTSTATUS_BATCH.
    lacks_paging: AtomicBool,
}

impl Client {
    /// Checks the local files and libraries that `settings` name, and touches no network.
    pub fn new(settings: Settings) -> Result<Self, SetupError> {
        if settings.namenodes.is_empty() {
            return Err(SetupError("no NameNode is named".into()));
        }
        Ok(Self(Arc::new(Shared {
            transport: Transport::new(&settings)?,
            credentials: Credentials::new(&settings)?,
            failover: Failover::default(),
            failed_datanodes: FailedDataNodes::default(),
            lacks_paging: AtomicBool::default(),
            settings,
        })))
    }

    /// What it was made from.
    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// The NameNodes and the calls at this moment.
    pub fn cluster_status(&self) -> ClusterStatus {
        let namenodes: Vec<String> = self.settings().namenodes.iter().map(authority).collect();
        let Counters { calls, failovers } = &*self.settings().counters;
        let calls = calls.lock();
        ClusterStatus {
            active: self
                .0
                .failover
                .active()
                .map(|index| namenodes[index].clone()),
            namenodes,
            failovers: failovers.load(Ordering::Relaxed),
            calls: calls
                .iter()
                .map(|(&(op, outcome), &count)| (op, outcome, count))
                .collect(),
        }
    }

    /// The server that answered last.
    fn active_host(&self) -> String {
        authority(&self.settings().namenodes[self.0.failover.active().unwrap_or_default()])
    }

    fn count(&self, op: &'static str, outcome: &'static str) {
        let mut calls = self.settings().counters.calls.lock();
        *calls.entry((op, outcome)).or_default() += 1;
    }

    fn counted<T>(&self, op: &'static str, result: Result<T, Error>) -> Result<T, Error> {
        let outcome = match &result {
            Ok(_) => "ok",
            Err(error) => fault::label(error.kind),
        };
        self.count(op, outcome);
        result
    }

    /// An error that the client finds in the active server's answers.
    fn refusal(&self, call: &Call, kind: ErrorKind, reason: &str) -> Error {
        let fault = Fault::new(kind, reason);
        self.error(call, Hop::NameNode, self.active_host(), fault)
    }

    /// Every [`Error`] is made here, so that each is redacted.
    fn error(&self, call: &Call, hop: Hop, host: String, fault: Fault) -> Error {
        Error {
            kind: fault.kind,
            op: call.op,
            path: call.path.clone(),
            user: self.settings().acting_user(),
            hop,
            host,
            reason: self.0.credentials.redact(fault.reason),
        }
    }
}

/// The `host:port` of a URL, which is all of it that may be shown.
fn authority(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    format!("{host}:{}", url.port_or_known_default().unwrap_or_default())
}
