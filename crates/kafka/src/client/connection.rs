//! How to reach the brokers and log in, and the making of clients.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::ClientConfig;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::error::KafkaError;

use super::observer::Observer;
use crate::{Error, Result};

/// These hold unless the conf sets them.
const DEFAULTS: [(&str, &str); 6] = [
    // librdkafka 2.16 can hang when it goes back to `brokers`. New clients do that in its place.
    ("metadata.recovery.strategy", "none"),
    // The usual 100 ms would be added to each transaction that follows another at once.
    ("retry.backoff.ms", "10"),
    ("reconnect.backoff.max.ms", "2000"),
    ("socket.keepalive.enable", "true"),
    ("socket.nagle.disable", "true"),
    ("enable.metrics.push", "false"),
];

/// The settings that all clients of one input or output share. It prints none, since some are secret.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Connection {
    /// librdkafka's properties.
    pub properties: BTreeMap<String, String>,
    /// The certificates of the authorities. They are read for each client, so new ones take effect.
    pub ca_files: Vec<PathBuf>,
    /// The client's certificate, and then its chain.
    pub certificate_files: Vec<PathBuf>,
    /// Whether librdkafka's own log is shown at the level `info`, and not only at `debug`.
    pub shows_log: bool,
}

/// Says why librdkafka would refuse a property. That may quote the value.
pub(super) fn check_property(name: &str, value: &str) -> std::result::Result<(), String> {
    let checked = ClientConfig::new().set(name, value).create_native_config();
    checked.map(drop).map_err(reason_of)
}

/// The error itself prints the property's value.
fn reason_of(error: KafkaError) -> String {
    match error {
        KafkaError::ClientConfig(_, reason, ..) | KafkaError::ClientCreation(reason) => reason,
        other => other.to_string(),
    }
}

impl Connection {
    /// One of its properties.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.properties.get(name).map(String::as_str)
    }

    /// The brokers that are asked first.
    pub fn brokers(&self) -> &str {
        self.get("bootstrap.servers").unwrap_or_default()
    }

    fn protocol(&self) -> String {
        let protocol = self.get("security.protocol");
        protocol.unwrap_or_default().to_lowercase()
    }

    /// The SASL mechanism, if it logs in.
    fn mechanism(&self) -> Option<&str> {
        let mechanism = self.get("sasl.mechanisms").unwrap_or("GSSAPI");
        self.protocol().starts_with("sasl").then_some(mechanism)
    }

    /// Who it is to the brokers, and whether it uses TLS, in words.
    pub fn describe_login(&self) -> String {
        let name = |property| self.get(property).unwrap_or("the ticket cache's principal");
        let has_certificate =
            !self.certificate_files.is_empty() || self.get("ssl.certificate.location").is_some();
        let who = match self.mechanism() {
            Some("GSSAPI") => format!("as {}, by Kerberos", name("sasl.kerberos.principal")),
            Some(mechanism) => format!("as {}, by {mechanism}", name("sasl.username")),
            None if has_certificate => "by its certificate".to_owned(),
            None => "anonymously".to_owned(),
        };
        match self.protocol().ends_with("ssl") {
            true => who + ", over TLS",
            false => who + ", without TLS",
        }
    }

    /// How long one call may wait for the brokers.
    pub(super) fn timeout(&self) -> Duration {
        let millis = self.get("socket.timeout.ms").and_then(|it| it.parse().ok());
        Duration::from_millis(millis.unwrap_or(30_000))
    }

    /// Gets a Kerberos ticket from the keytab, if one is due. librdkafka would have a shell run
    /// `kinit`, which may be missing, and which replaces the tickets of whoever runs the collector.
    pub fn log_in(&self) -> Result {
        static LOGIN: Mutex<()> = Mutex::new(());
        let keys = (self.get("sasl.kerberos.keytab")).zip(self.get("sasl.kerberos.principal"));
        match keys.filter(|_| self.mechanism() == Some("GSSAPI") && !self.runs_kinit()) {
            Some((keytab, principal)) => {
                let _one_at_a_time = LOGIN.lock();
                logchute_kerberos::fill_default_cache(Path::new(keytab), principal)
                    .map_err(Error::Other)
            }
            None => Ok(()),
        }
    }

    fn runs_kinit(&self) -> bool {
        self.get("sasl.kerberos.kinit.cmd").is_some()
    }

    /// The properties of a client, with `defaults` where the conf has none.
    pub(super) fn config(&self, defaults: &[(&str, &str)]) -> Result<ClientConfig> {
        let mut config = ClientConfig::new();
        for (name, value) in DEFAULTS.iter().chain(defaults) {
            config.set(*name, *value);
        }
        config.extend(self.properties.clone());
        if !self.runs_kinit() {
            config.set("sasl.kerberos.min.time.before.relogin", "0");
        }
        for (name, parameter, files) in [
            ("ssl.ca.pem", "ssl_ca_cert", &self.ca_files),
            (
                "ssl.certificate.pem",
                "ssl_client_cert",
                &self.certificate_files,
            ),
        ] {
            if !files.is_empty() {
                config.set(name, read_all(files, parameter)?);
            }
        }
        config.set_log_level(match self.get("debug") {
            Some(_) => RDKafkaLogLevel::Debug,
            None => RDKafkaLogLevel::Info,
        });
        Ok(config)
    }

    /// Logs in and makes a client. It may block.
    pub(super) fn create<T: FromClientConfigAndContext<Observer>>(
        &self,
        config: &ClientConfig,
    ) -> Result<T> {
        self.log_in()?;
        let client = config.create_with_context(Observer::new(self));
        client.map_err(|it| Error::Other(format!("cannot make a Kafka client: {}", reason_of(it))))
    }
}

fn read_all(files: &[PathBuf], parameter: &str) -> Result<String> {
    let read = |file: &PathBuf| {
        std::fs::read_to_string(file).map_err(|error| {
            let fix = "it must be a PEM file that logchute's user may read";
            Error::Other(format!(
                "cannot read `{parameter}` {}: {error}; {fix}",
                file.display()
            ))
        })
    };
    Ok(files
        .iter()
        .map(read)
        .collect::<Result<Vec<_>>>()?
        .join("\n"))
}
