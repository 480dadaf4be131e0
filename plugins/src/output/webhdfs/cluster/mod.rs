//! The parameters that say which cluster an output writes to, and how it gets in.

mod addresses;
mod principal;
#[cfg(test)]
mod tests;

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use logchute_conf::{Invalid, Parameters, Secret, Section, Size, choices, parameters};
use logchute_core::api::StartError;
use logchute_core::{Context, Permission};
use logchute_net::tls::{Connector, Identity, Trust, Version};
use logchute_webhdfs::client::{self, Client, Kerberos, Login, TokenPolicy};
use url::{Position, Url};

use addresses::is_https;

choices! {
    /// Whether a server's certificate is checked.
    pub enum VerifyMode {
        Peer = "peer",
        None = "none",
    }
}

parameters! {
    /// The cluster.
    pub struct Settings {
        /// The NameNode or HttpFS server, as an alternative to `namenode`.
        host: Option<String>,
        /// The HTTP port of `host`. Hadoop 3 listens on 9870.
        port: u16 = "50070",
        /// Every NameNode or HttpFS server, as `host:port,host:port`. The active one is found.
        namenode: Option<Vec<String>>,
        /// Further NameNodes. Not for gateways, which are all listed in one place.
        standby_namenode: Option<Vec<String>>,
        /// A nameservice whose NameNodes are read from `hdfs-site.xml`.
        nameservice: Option<String>,
        /// The folder of `hdfs-site.xml`. The default is `$HADOOP_CONF_DIR`, or `/etc/hadoop/conf`.
        hadoop_conf_dir: Option<PathBuf>,
        /// The URL of each gateway up to `/webhdfs/v1`, such as `https://knox:8443/gateway/default`.
        gateway_url: Option<Vec<String>>,
        /// Whether the servers are HttpFS.
        httpfs: bool = "false",
        /// An HTTP proxy, as `http://host:port` or `http://user:password@host:port`. The
        /// environment's proxy is never used.
        proxy: Option<Secret>,
        /// The longest wait for a connection.
        open_timeout: Duration = "30s",
        /// The longest time in which a request makes no progress. A transfer may take longer, but
        /// is given up when it is twice this behind a rate of 4 KiB a second.
        read_timeout: Duration = "60s",

        /// The user to write as. With Kerberos or a token, those decide.
        username: Option<String>,
        /// The password of `username`, for a gateway's Basic authentication.
        password: Option<Secret>,
        /// A user to act for, if the cluster lets ours do so.
        doas: Option<String>,
        /// Logs in with Kerberos.
        kerberos: bool = "false",
        /// The keys to log in with, read again at each login. Without it the ticket cache is used.
        kerberos_keytab: Option<PathBuf>,
        /// Who to log in as; `_HOST` stands for this host's canonical name. The default is the
        /// keytab's first.
        kerberos_principal: Option<String>,
        /// With Kerberos, keeps one delegation token alive. Otherwise the NameNode makes one for
        /// every write.
        renew_kerberos_delegation_token: bool = "true",
        /// The longest time between renewals. A shorter term of the NameNode's is followed.
        renew_kerberos_delegation_token_interval: Duration = "8h",
        /// The token is replaced at half this age, or sooner if the NameNode ends its life.
        kerberos_delegation_token_max_lifetime: Duration = "7d",
        /// A delegation token to use instead of Kerberos: its `urlString`, or a file from
        /// `hdfs fetchdt`. A change is picked up.
        delegation_token_file: Option<PathBuf>,

        /// Uses HTTPS. The default is false, or with `nameservice` what `dfs.http.policy` demands.
        ssl: Option<bool>,
        /// A PEM file of authorities to trust besides the system's, or of the servers' own
        /// certificates.
        ssl_ca_file: Option<PathBuf>,
        /// `none` trusts any server.
        ssl_verify_mode: VerifyMode = "peer",
        /// A PEM file with a client certificate, and any intermediate ones.
        ssl_cert_file: Option<PathBuf>,
        /// The certificate's key, unless it is in the same file.
        ssl_key_file: Option<PathBuf>,
        /// What that key is encrypted with.
        ssl_key_passphrase: Option<Secret>,

        /// The mode of new files.
        permission: Permission = "644",
        /// The number of replicas of new files. The default is the cluster's.
        replication: Option<NonZeroU16>,
        /// The HDFS block size of new files; `block_size` is the codec's. The default is the
        /// cluster's.
        hdfs_block_size: Option<Size>,

        /// Has no effect: the collector always starts, and buffers while HDFS is away.
        pub ignore_start_check_error: Option<bool>,
        /// Has no effect: a failover happens at the first sign of a standby or dead NameNode.
        pub failures_before_use_standby: Option<u32>,
        /// Has no effect: every error is retried, as `<buffer>` says.
        pub retry_known_errors: Option<bool>,
        /// Has no effect, like `retry_known_errors`.
        pub retry_interval: Option<Duration>,
        /// Has no effect, like `retry_known_errors`.
        pub retry_times: Option<u32>,
    }
}

/// A cluster, as a `<match>` describes it.
#[derive(Clone)]
pub struct Cluster {
    /// All but TLS, whose files are read when connecting.
    client: client::Settings,
    settings: Settings,
    hostname: String,
}

impl Cluster {
    /// Reads and checks the parameters.
    pub fn configure(section: &Section, context: &Context) -> Result<Self, Invalid> {
        let settings = Settings::read(section)?;
        let namenodes = settings.namenodes(section);
        let login = settings.login(section);
        let proxy = settings.proxy(section);
        settings.check_values(section)?;
        let client = client::Settings {
            namenodes: namenodes?,
            httpfs: settings.httpfs,
            user: settings.username.clone().filter(|name| !name.is_empty()),
            doas: settings.doas.clone().filter(|name| !name.is_empty()),
            login: login?,
            tls: None,
            proxy: proxy?,
            connect_timeout: settings.open_timeout,
            stall_timeout: settings.read_timeout,
            permission: Some(settings.permission.0 as u16),
            replication: settings.replication.map(NonZeroU16::get),
            block_size: settings.hdfs_block_size.map(|size| size.0),
            counters: context.kept(),
        };
        let hostname = context.hostname().to_owned();
        let cluster = Self {
            client,
            settings,
            hostname,
        };
        cluster.warn_of_plain_http(section);
        Ok(cluster)
    }

    /// A client. This reads the local certificates and keys, and may look up this host's name. It
    /// asks no server of the cluster.
    pub fn connect(&self) -> Result<Client, StartError> {
        let mut client = self.client.clone();
        if let Login::Kerberos(kerberos) = &mut client.login {
            kerberos.principal = self.principal();
        }
        if self.uses_tls() {
            client.tls = Some(self.settings.connector()?.config());
        }
        Client::new(client).map_err(|error| StartError(error.0))
    }

    /// The servers' addresses in order, with commas between: the same however they were listed.
    pub fn identity(&self) -> String {
        let address = |url: &Url| {
            let address = &url[Position::BeforeHost..Position::AfterPath];
            address.trim_end_matches('/').to_owned()
        };
        let mut addresses: Vec<String> = self.client.namenodes.iter().map(address).collect();
        addresses.sort();
        addresses.join(",")
    }

    /// `kerberos_principal` with this host's name in it, which may ask the resolver.
    fn principal(&self) -> Option<String> {
        let (name, keytab) = (
            self.settings.kerberos_principal.as_ref()?,
            &self.settings.kerberos_keytab,
        );
        Some(principal::for_this_host(
            name,
            &self.hostname,
            keytab.as_deref(),
        ))
    }

    pub(super) fn uses_kerberos(&self) -> bool {
        self.settings.kerberos
    }

    /// A login with the same keys, for another service.
    pub(super) fn kerberos_login(&self) -> Result<logchute_kerberos::Login, StartError> {
        let (keytab, timeout) = (
            self.settings.kerberos_keytab.as_deref(),
            self.settings.read_timeout,
        );
        logchute_kerberos::Login::new(keytab, self.principal().as_deref(), timeout)
            .map_err(StartError)
    }

    /// Who owns the files, as far as the conf tells.
    pub(super) fn user_name(&self) -> Option<&str> {
        let principal = self
            .settings
            .kerberos_principal
            .as_deref()
            .filter(|_| self.uses_kerberos());
        let own = principal.and_then(|it| it.split(['/', '@']).next());
        self.client
            .doas
            .as_deref()
            .or(own)
            .or(self.client.user.as_deref())
    }

    /// `open_timeout` and `read_timeout`.
    pub(super) fn timeouts(&self) -> (Duration, Duration) {
        (self.settings.open_timeout, self.settings.read_timeout)
    }

    /// The address by which Hadoop's own clients know it, if the conf tells. An HTTP port does not.
    pub fn file_system(&self) -> Option<String> {
        Some(format!("hdfs://{}", self.settings.nameservice.as_ref()?))
    }

    fn uses_tls(&self) -> bool {
        self.client.namenodes.iter().any(is_https)
    }

    fn warn_of_plain_http(&self, section: &Section) {
        let needing_tls = ["password", "ssl_ca_file", "ssl_cert_file"].into_iter();
        for name in needing_tls.filter(|name| section.has(name) && !self.uses_tls()) {
            let fix = match self.settings.gateway_url {
                Some(_) => "begin `gateway_url` with https://",
                None => "set `ssl true`",
            };
            section.warn(name, format!("the connection is not encrypted; {fix}"));
        }
    }
}

impl Settings {
    fn login(&self, section: &Section) -> Result<Login, Invalid> {
        let hive = section.sections("hive");
        let is_for_metastore = hive.iter().any(|it| it.has("kerberos"));
        for name in ["kerberos_keytab", "kerberos_principal"] {
            if section.has(name) && !self.kerberos && !is_for_metastore {
                section.warn(name, "has no effect without `kerberos true`");
            }
        }
        let renewal = "renew_kerberos_delegation_token";
        let wants_tokens = section.has(renewal) && self.renew_kerberos_delegation_token;
        if wants_tokens && !self.kerberos && self.username.is_none() {
            let message = "a token needs an owner; set `kerberos true`, or `username`";
            return Err(section.error(renewal, message));
        }
        match (self.kerberos, &self.password, &self.delegation_token_file) {
            (false, None, None) => Ok(Login::Simple),
            (true, None, None) => Ok(Login::Kerberos(self.kerberos())),
            (false, Some(_), None) if self.username.is_none() => Err(section.missing("username")),
            (false, Some(password), None) => Ok(Login::Password(password.expose().to_owned())),
            (false, None, Some(_)) if self.doas.is_some() => {
                Err(section.error("doas", "a delegation token cannot act for another user"))
            }
            (false, None, Some(path)) => Ok(Login::TokenFile(path.clone())),
            _ => {
                let message = "choose one of `kerberos`, `password` and `delegation_token_file`";
                Err(section.error("", message))
            }
        }
    }

    fn kerberos(&self) -> Kerberos {
        let policy = TokenPolicy {
            renew_interval: self.renew_kerberos_delegation_token_interval,
            max_lifetime: self.kerberos_delegation_token_max_lifetime,
        };
        Kerberos {
            keytab: self.kerberos_keytab.clone(),
            principal: self.kerberos_principal.clone(),
            tokens: self.renew_kerberos_delegation_token.then_some(policy),
        }
    }

    fn proxy(&self, section: &Section) -> Result<Option<Url>, Invalid> {
        let parse = |text: &Secret| {
            let url = Url::parse(text.expose()).ok();
            url.filter(|url| url.scheme() == "http")
                .ok_or_else(|| section.error("proxy", "expected http://HOST:PORT"))
        };
        self.proxy.as_ref().map(parse).transpose()
    }

    fn check_values(&self, section: &Section) -> Result<(), Invalid> {
        let unaligned = |Size(bytes)| bytes == 0 || bytes % 512 != 0;
        let lone_key = self.ssl_key_file.is_some() && self.ssl_cert_file.is_none();
        let (renewal, life) = (
            self.renew_kerberos_delegation_token_interval,
            self.kerberos_delegation_token_max_lifetime,
        );
        let zero = "must be more than 0";
        let rules = [
            ("open_timeout", self.open_timeout.is_zero(), zero),
            ("read_timeout", self.read_timeout.is_zero(), zero),
            (
                "renew_kerberos_delegation_token_interval",
                renewal.is_zero(),
                zero,
            ),
            (
                "kerberos_delegation_token_max_lifetime",
                life.is_zero(),
                zero,
            ),
            (
                "permission",
                self.permission.0 > 0o1777,
                "HDFS has no setuid or setgid bit",
            ),
            (
                "permission",
                self.permission.0 & 0o600 != 0o600,
                "the owner must be able to read and write, for appends and repairs",
            ),
            (
                "hdfs_block_size",
                self.hdfs_block_size.is_some_and(unaligned),
                "must be a multiple of 512, such as 128m",
            ),
            ("ssl_key_file", lone_key, "needs `ssl_cert_file`"),
        ];
        let broken = rules.into_iter().filter(|(_, is_broken, _)| *is_broken);
        let reported = Vec::from_iter(broken.map(|(name, _, why)| section.error(name, why)));
        reported.into_iter().try_for_each(Err)
    }

    fn connector(&self) -> Result<Connector, StartError> {
        let trust = match self.ssl_verify_mode {
            VerifyMode::None => Trust::Anyone,
            VerifyMode::Peer => Trust::Authorities {
                files: self.ssl_ca_file.iter().cloned().collect(),
                check_name: true,
            },
        };
        let identity = self.ssl_cert_file.as_ref().map(|chain| Identity {
            chain: chain.clone(),
            key: self.ssl_key_file.as_ref().unwrap_or(chain).clone(),
            passphrase: self.ssl_key_passphrase.as_ref().map(Secret::expose),
        });
        Connector::new(&trust, identity, Version::V1_2).map_err(|e| StartError(e.to_string()))
    }
}
