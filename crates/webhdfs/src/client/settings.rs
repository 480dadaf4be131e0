//! What a client is made from. The types that can hold a secret do not implement `Debug`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use url::Url;

use super::Counters;

/// Why a client could not be made, with the fix.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SetupError(pub String);

/// How to reach a cluster, and how to create files there.
#[derive(Clone)]
pub struct Settings {
    /// NameNodes or gateways: each URL is what comes before `/webhdfs/v1`.
    pub namenodes: Vec<Url>,
    /// Whether they are HttpFS servers.
    pub httpfs: bool,
    /// The user, for simple and Basic authentication.
    pub user: Option<String>,
    /// The user to act for.
    pub doas: Option<String>,
    /// How to prove who we are.
    pub login: Login,
    /// Whom to trust and which certificate to show. Without it no HTTPS server is trusted.
    pub tls: Option<Arc<rustls::ClientConfig>>,
    /// An HTTP proxy for every request, with its user and password if it needs them.
    pub proxy: Option<Url>,
    /// The longest wait for a connection.
    pub connect_timeout: Duration,
    /// The longest time in which no byte moves. A transfer may also fall behind a minimum rate by
    /// only twice this.
    pub stall_timeout: Duration,
    /// The mode of new files.
    pub permission: Option<u16>,
    /// The number of replicas of new files.
    pub replication: Option<u16>,
    /// The block size of new files.
    pub block_size: Option<u64>,
    /// Where calls and failovers are counted.
    pub counters: Arc<Counters>,
}

/// A way to authenticate.
#[derive(Clone)]
pub enum Login {
    /// The server takes our word for the user's name.
    Simple,
    /// HTTP Basic with this password, as Knox wants it.
    Password(String),
    /// A delegation token that someone else keeps fresh in this file.
    TokenFile(PathBuf),
    /// HTTP Negotiate.
    Kerberos(Kerberos),
}

/// Where Kerberos tickets come from.
#[derive(Clone, Debug)]
pub struct Kerberos {
    /// Keys to log in with. Without them the process's ticket cache is used.
    pub keytab: Option<PathBuf>,
    /// Who to be; by default the first in the keytab, or the owner of the cache.
    pub principal: Option<String>,
    /// Keeps one delegation token. Without one, the NameNode makes a token for every write.
    pub tokens: Option<TokenPolicy>,
}

/// Upper bounds for a delegation token. Shorter terms set by the NameNode are found by themselves.
#[derive(Clone, Copy, Debug)]
pub struct TokenPolicy {
    /// The longest time between renewals.
    pub renew_interval: Duration,
    /// The age by which it is replaced.
    pub max_lifetime: Duration,
}

impl Settings {
    /// A cluster with no security, and the server's defaults for new files.
    pub fn new(namenodes: Vec<Url>) -> Self {
        Self {
            namenodes,
            httpfs: false,
            user: None,
            doas: None,
            login: Login::Simple,
            tls: None,
            proxy: None,
            connect_timeout: Duration::from_secs(30),
            stall_timeout: Duration::from_secs(60),
            permission: None,
            replication: None,
            block_size: None,
            counters: Arc::default(),
        }
    }

    /// Who the cluster takes us for, as far as the settings tell.
    pub fn acting_user(&self) -> String {
        let own = match &self.login {
            Login::Simple | Login::Password(_) => self.user.as_deref().unwrap_or("dr.who"),
            Login::TokenFile(_) => "the token's owner",
            Login::Kerberos(kerberos) => match (&kerberos.principal, &kerberos.keytab) {
                (Some(principal), _) => principal,
                (None, Some(_)) => "the keytab's principal",
                (None, None) => "the ticket cache's principal",
            },
        };
        match &self.doas {
            Some(doas) => format!("{doas} (through {own})"),
            None => own.to_owned(),
        }
    }

    /// Whether the servers stand in for NameNodes, and find the active one themselves.
    pub(super) fn has_gateways(&self) -> bool {
        self.httpfs || self.namenodes.iter().any(|url| url.path() != "/")
    }
}
