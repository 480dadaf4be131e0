//! The parameters by which every Kafka plugin reaches the brokers, as librdkafka's properties.

use std::path::PathBuf;
use std::time::Duration;

use logchute_conf::{Invalid, Pairs, Parameters, Secret, Section, parameters};

use super::Connection;
use super::connection::check_property;
use super::transactor::Clients;

parameters! {
    /// The brokers, and the login.
    pub struct ConnectionSettings {
        /// Some of the brokers, as `HOST:PORT`.
        brokers: Vec<String> = "localhost:9092",
        /// The name in the brokers' logs and quotas. Unless set, `kafka`, and `fluentd` for `kafka2`.
        client_id: Option<String>,
        /// PEM files of the authorities that sign the brokers' certificates. Setting it turns TLS on.
        ssl_ca_cert: Vec<String> = "",
        /// Turns TLS on, and trusts the system's authorities.
        ssl_ca_certs_from_system: bool = "false",
        /// The client's certificate, as a PEM file.
        ssl_client_cert: Option<String>,
        /// The certificates between that and the authority.
        ssl_client_cert_chain: Option<String>,
        /// The certificate's key.
        ssl_client_cert_key: Option<String>,
        /// The key's password.
        ssl_client_cert_key_password: Option<Secret>,
        /// Whether a broker's certificate must have its host name.
        ssl_verify_hostname: bool = "true",
        /// The user, for PLAIN or SCRAM.
        username: Option<String>,
        /// The user's password.
        password: Option<Secret>,
        /// `sha256` or `sha512`. Unless set, the login is PLAIN.
        scram_mechanism: Option<String>,
        /// Whether a password needs TLS. The `rdkafka` types send it without.
        sasl_over_ssl: bool = "true",
        /// The collector's Kerberos principal. Setting it turns Kerberos on.
        principal: Option<String>,
        /// The principal's keys. Without them, the ticket cache must be kept fresh.
        keytab: Option<String>,
        /// The first part of the brokers' principals.
        service_name: String = "kafka",
        /// How long a connection may take to open.
        connect_timeout: Option<Duration>,
        /// How long a call may wait for the brokers. Unless set, 30 seconds.
        socket_timeout: Option<Duration>,
        /// Shows librdkafka's log, which is otherwise at the level `debug`.
        get_kafka_client_log: bool = "false",
        /// Any of librdkafka's properties. They override the other parameters.
        kafka_configs or "rdkafka_options": Option<Pairs<Secret>>,
    }
}

/// Other names of properties, each with the one that is looked for here.
const ALIASES: [(&str, &str); 7] = [
    ("metadata.broker.list", "bootstrap.servers"),
    ("sasl.mechanism", "sasl.mechanisms"),
    ("compression.type", "compression.codec"),
    ("acks", "request.required.acks"),
    ("retries", "message.send.max.retries"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
];

/// The parameter to blame if librdkafka refuses a property, the property's name, and its value.
pub type Property = (&'static str, &'static str, Option<String>);

/// What differs between the plugin's types.
#[derive(Clone, Copy)]
pub struct Dialect {
    /// The default of `client_id`.
    pub client_id: &'static str,
    /// Whether it is one of those that use librdkafka in Fluentd too.
    pub is_rdkafka: bool,
}

/// Whether a property would break the protocols.
fn is_unsafe(name: &str, value: &str) -> bool {
    match name {
        "transactional.id" => true,
        "isolation.level" => value != "read_committed",
        "group.protocol" => value != "classic",
        "partition.assignment.strategy" => value.contains("cooperative"),
        _ => false,
    }
}

/// A conf from a template has empty values for what is not set.
fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|it| !it.trim().is_empty())
}

/// librdkafka would skip an entry that it cannot read, with only a line in its own log.
fn is_broker_list(text: &str) -> bool {
    let is_broker = |entry: &str| {
        let address = entry.split_once("://").map_or(entry, |it| it.1);
        let port = address.rsplit(']').next().and_then(|it| it.split_once(':'));
        !address.contains([' ', ';']) && port.is_none_or(|it| it.1.parse::<u16>().is_ok())
    };
    let mut entries = text
        .split(',')
        .map(str::trim)
        .filter(|it| !it.is_empty())
        .peekable();
    entries.peek().is_some() && entries.all(is_broker)
}

impl Connection {
    /// Makes clients that have no brokers, since librdkafka refuses some properties only together.
    fn try_properties(&self) -> crate::Result {
        let mut bare = Self {
            properties: self.properties.clone(),
            ..Self::default()
        };
        let connects = ["bootstrap.", "security.", "ssl.", "sasl.", "debug"];
        (bare.properties).retain(|name, _| !connects.iter().any(|it| name.starts_with(it)));
        Clients::transactional(&bare, bare.config(&[])?, "unused").map(drop)
    }

    /// Reads the section of a plugin. `own` are the properties that its other parameters give.
    pub fn configure(
        section: &Section,
        dialect: Dialect,
        own: Vec<Property>,
    ) -> Result<Self, Invalid> {
        let settings = ConnectionSettings::read(section)?;
        refuse_what_is_lacking(section)?;
        let certificates = [&settings.ssl_client_cert, &settings.ssl_client_cert_chain];
        let authorities = settings
            .ssl_ca_cert
            .iter()
            .filter(|it| !it.trim().is_empty());
        let mut connection = Self {
            ca_files: authorities.map(PathBuf::from).collect(),
            certificate_files: certificates
                .into_iter()
                .filter_map(given)
                .map(PathBuf::from)
                .collect(),
            shows_log: settings.get_kafka_client_log,
            ..Self::default()
        };
        let usual = settings.properties(section, dialect, &connection)?;
        for (parameter, name, value) in usual.into_iter().chain(own) {
            value.map_or(Ok(()), |it| connection.set(section, parameter, name, it))?;
        }
        let parameter =
            ["kafka_configs", "rdkafka_options"][usize::from(!section.has("kafka_configs"))];
        for (name, value) in settings.kafka_configs.iter().flat_map(|it| &it.0) {
            let alias = ALIASES.iter().find(|(alias, _)| alias == name);
            match alias.map_or(&**name, |(_, name)| name) {
                name if is_unsafe(name, value.expose()) => {
                    section.warn(
                        parameter,
                        format!("`{name}` is ignored, since exactly once depends on it"),
                    );
                }
                name => connection.set(section, parameter, name, value.expose().to_owned())?,
            }
        }
        if !is_broker_list(connection.brokers()) {
            return Err(section.error(
                "brokers",
                "expected HOST:PORT, or several with commas between them",
            ));
        }
        (connection.try_properties()).map_err(|it| section.error(parameter, it.to_string()))?;
        Ok(connection)
    }

    fn set(
        &mut self,
        section: &Section,
        parameter: &str,
        name: &str,
        value: String,
    ) -> Result<(), Invalid> {
        check_property(name, &value).map_err(|reason| section.error(parameter, reason))?;
        self.properties.insert(name.to_owned(), value);
        Ok(())
    }
}

fn refuse_what_is_lacking(section: &Section) -> Result<(), Invalid> {
    const IAM: &str = "sasl_aws_msk_iam_access_key_id";
    if section.has(IAM) {
        return Err(section.error(
            IAM,
            "logchute has no IAM login; use SCRAM or a client certificate",
        ));
    }
    if section.get("zookeeper").is_some_and(|it| !it.is_empty()) {
        let message =
            "logchute does not ask ZooKeeper for the brokers; list them in `brokers` instead";
        return Err(section.error("zookeeper", message));
    }
    Ok(())
}

impl ConnectionSettings {
    fn properties(
        &self,
        section: &Section,
        dialect: Dialect,
        files: &Connection,
    ) -> Result<Vec<Property>, Invalid> {
        if given(&self.ssl_client_cert).is_some() != given(&self.ssl_client_cert_key).is_some() {
            return Err(section.error(
                "ssl_client_cert",
                "`ssl_client_cert` and `ssl_client_cert_key` go together",
            ));
        }
        let has_tls = self.ssl_ca_certs_from_system
            || !files.ca_files.is_empty()
            || !files.certificate_files.is_empty();
        let mechanism = self.mechanism(section)?;
        let names_protocol = self
            .kafka_configs
            .iter()
            .flat_map(|it| &it.0)
            .any(|it| it.0 == "security.protocol");
        if self.password().is_some()
            && !has_tls
            && self.sasl_over_ssl
            && !dialect.is_rdkafka
            && !names_protocol
        {
            let message = "a password needs TLS; set `ssl_ca_cert` or `ssl_ca_certs_from_system`, or else `sasl_over_ssl false`";
            return Err(section.error("sasl_over_ssl", message));
        }
        let protocol = match (mechanism, has_tls) {
            (None, false) => "plaintext",
            (None, true) => "ssl",
            (Some(_), false) => "sasl_plaintext",
            (Some(_), true) => "sasl_ssl",
        };
        let text = |text: &str| Some(text.to_owned());
        let millis = |time: Option<Duration>| Some(time?.as_millis().to_string());
        let trusts_system = self.ssl_ca_certs_from_system || files.ca_files.is_empty();
        #[rustfmt::skip]
        let properties = vec![
            ("brokers", "bootstrap.servers", Some(self.brokers.join(","))),
            ("client_id", "client.id", text(given(&self.client_id).unwrap_or(dialect.client_id))),
            ("", "security.protocol", text(protocol)),
            // OpenSSL is linked in, so its own idea of the system's store is that of the build.
            ("", "ssl.ca.location", text("probe").filter(|_| trusts_system)),
            ("ssl_client_cert_key", "ssl.key.location", given(&self.ssl_client_cert_key).and_then(text)),
            ("ssl_client_cert_key_password", "ssl.key.password", self.ssl_client_cert_key_password.as_ref().and_then(|it| text(it.expose()))),
            ("", "ssl.endpoint.identification.algorithm", text("none").filter(|_| !self.ssl_verify_hostname)),
            ("", "sasl.mechanisms", mechanism.and_then(text)),
            ("username", "sasl.username", given(&self.username).and_then(text)),
            ("password", "sasl.password", self.password().and_then(text)),
            ("principal", "sasl.kerberos.principal", given(&self.principal).and_then(text)),
            ("keytab", "sasl.kerberos.keytab", given(&self.keytab).and_then(text)),
            ("service_name", "sasl.kerberos.service.name", text(&self.service_name)),
            ("connect_timeout", "socket.connection.setup.timeout.ms", millis(self.connect_timeout)),
            ("socket_timeout", "socket.timeout.ms", millis(self.socket_timeout)),
        ];
        Ok(properties)
    }

    fn password(&self) -> Option<&str> {
        (self.password.as_ref().map(Secret::expose)).filter(|it| !it.is_empty())
    }

    fn mechanism(&self, section: &Section) -> Result<Option<&'static str>, Invalid> {
        let scram =
            given(&self.scram_mechanism).map(|it| it.to_lowercase().replace(['-', '_'], ""));
        let scram = scram.as_deref().map(|it| it.trim_start_matches("scram"));
        let principal = given(&self.principal);
        match (given(&self.username), self.password(), scram) {
            (Some(_), Some(_), None) => Ok(Some("PLAIN")),
            (Some(_), Some(_), Some("sha256")) => Ok(Some("SCRAM-SHA-256")),
            (Some(_), Some(_), Some("sha512")) => Ok(Some("SCRAM-SHA-512")),
            (Some(_), Some(_), Some(_)) => {
                Err(section.error("scram_mechanism", "expected sha256 or sha512"))
            }
            (None, None, None) if given(&self.keytab).is_some() && principal.is_none() => {
                let message = "set `principal` to one that `klist -k` lists for it";
                Err(section.error("keytab", message))
            }
            (None, None, None) => Ok(principal.map(|_| "GSSAPI")),
            _ => Err(section.error("username", "a login needs both `username` and `password`")),
        }
    }
}
