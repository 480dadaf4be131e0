//! The parameters of a forward output.

use std::path::PathBuf;
use std::time::Duration;

use logchute_conf::{Invalid, Parameters, Secret, Section, choices, parameters};
use logchute_net::forward::{Compression, Endpoint, Login};
use logchute_net::tls::{Connector, Identity, Trust, Version};

use super::servers::Server;

choices! {
    /// How the servers are reached.
    pub enum Transport { Tcp = "tcp", Tls = "tls" }
}

parameters! {
    /// A batch that was sent and not acknowledged is in doubt. It waits for its own server, so a
    /// logchute there stores it once. With any other server, a repeat may double it.
    pub struct Settings {
        /// Keeps a batch until the server acknowledges it. Unlike in Fluentd, this is the default.
        pub require_ack_response: bool = "true",
        /// How long an ack may take.
        pub ack_response_timeout: Duration = "190s",
        /// How long a server may take no bytes. A batch and its ack together get this and
        /// `ack_response_timeout`.
        pub send_timeout: Duration = "60s",
        /// The limit on connecting, and on each handshake.
        connect_timeout: Duration = "10s",
        /// How long a server that has failed is used only if no other works.
        pub recover_wait: Duration = "10s",
        /// How long a batch in doubt waits for its own server, before another may get it too.
        /// Unless set, there is no limit. A restart begins the wait again.
        pub in_doubt_timeout: Option<Duration>,
        /// Uses a connection for more than one batch.
        pub keepalive: bool = "false",
        /// Stops using it again at this age.
        pub keepalive_timeout: Option<Duration>,
        /// Compresses each batch.
        pub compress: Compression = "text",
        /// Sends whole seconds, for Fluentd 0.12.
        pub time_as_integer: bool = "false",
    }

    /// TLS towards the servers.
    pub struct TlsSettings {
        /// Whether to use it.
        transport: Transport = "tcp",
        /// Authorities to trust besides the system's, or the servers' own certificates.
        tls_cert_path or "tls_ca_cert_path": Vec<PathBuf> = "",
        /// Whether a certificate must be for the server's `name`, or else its `host`.
        tls_verify_hostname: bool = "true",
        /// Accepts any certificate.
        tls_insecure_mode: bool = "false",
        /// The certificate to show to the servers.
        tls_client_cert_path: Option<PathBuf>,
        /// Its key.
        tls_client_private_key_path: Option<PathBuf>,
        /// Decrypts a PKCS #8 key.
        tls_client_private_key_passphrase: Option<Secret>,
        /// The oldest version to offer. Those before 1.2 never are.
        tls_version: Version = "TLSv1_2",
    }

    /// A collector to send to. Its name is looked up at each connection.
    pub struct ServerSettings in "<server>" {
        /// Its name or address.
        host: String,
        /// Its port.
        port: u16 = "24224",
        /// The name in its certificate, if `host` is an address.
        name: Option<String>,
        /// Its share of the batches. With 0 it gets none.
        weight: u32 = "60",
        /// Uses it only in place of a server that has failed.
        standby: bool = "false",
        /// Its key, if that is not the one in `<security>`.
        shared_key: Option<Secret>,
        /// The user, if it asks for one.
        username: Option<String>,
        /// That user's password.
        password: Option<Secret>,
    }

    /// For servers that ask for a shared key.
    pub struct SecuritySettings in "<security>" {
        /// This collector's name in the handshake. It must differ from the server's.
        self_hostname: String,
        /// The key.
        shared_key: Secret,
    }
}

/// Fluentd's parameters for heartbeats, polling and caches. Here a server is judged by its batches.
const WITHOUT_EFFECT: [&str; 12] = [
    "dns_round_robin",
    "expire_dns_cache",
    "hard_timeout",
    "heartbeat_interval",
    "heartbeat_type",
    "ignore_network_errors_at_startup",
    "phi_failure_detector",
    "phi_threshold",
    "read_interval_msec",
    "read_length",
    "send_keepalive_packet",
    "tls_allow_self_signed_cert",
];

/// Those whose absence somebody could notice.
const IGNORED: [(&str, &str); 2] = [
    (
        "tls_ciphers",
        "this is ignored: only forward-secret AEAD ciphers are offered",
    ),
    (
        "verify_connection_at_startup",
        "this is ignored: events wait in the buffer until a server is there",
    ),
];

impl Settings {
    /// Reads the `<server>` sections of `section`, with what it says about reaching them.
    pub fn servers(&self, section: &Section) -> Result<Vec<Server>, Invalid> {
        WITHOUT_EFFECT.iter().for_each(|name| _ = section.get(name));
        for (name, why) in IGNORED {
            if section.get(name).is_some_and(|value| value != "false") {
                section.warn(name, why);
            }
        }
        if let Some(discovery) = section.section("service_discovery") {
            return Err(discovery.error(
                "",
                "this is not supported; list each server in a <server> section",
            ));
        }
        let tls = TlsSettings::read(section).and_then(|tls| tls.connector(section));
        let security = section
            .section("security")
            .map(|security| SecuritySettings::read(&security));
        let listed: Vec<_> = section
            .sections("server")
            .iter()
            .map(ServerSettings::read)
            .collect();
        let (tls, security) = (tls?, security.transpose()?);
        let mut servers = Vec::new();
        for server in listed {
            let server = server?;
            if security.is_none() && (server.shared_key.is_some() || server.username.is_some()) {
                let host = &server.host;
                section.warn(
                    "",
                    format!("the login for {host} is not used; add a <security> section"),
                );
            }
            let endpoint = Endpoint {
                tls: tls.clone(),
                certificate_name: server
                    .name
                    .clone()
                    .filter(|_| server.host.parse::<std::net::IpAddr>().is_ok()),
                login: security.as_ref().map(|security| server.login(security)),
                connect_timeout: self.connect_timeout,
                send_timeout: self.send_timeout,
                ack_timeout: self.ack_response_timeout,
                ..Endpoint::new(&server.host, server.port)
            };
            servers.extend(
                (server.weight > 0).then(|| Server::new(endpoint, server.weight, server.standby)),
            );
        }
        if servers.is_empty() {
            return Err(section.error(
                "",
                "add a <server> section with a `host`, and a `weight` above 0",
            ));
        }
        Ok(servers)
    }
}

impl ServerSettings {
    fn login(&self, security: &SecuritySettings) -> Login {
        Login {
            hostname: security.self_hostname.clone(),
            shared_key: self
                .shared_key
                .as_ref()
                .unwrap_or(&security.shared_key)
                .expose()
                .into(),
            username: self.username.clone().unwrap_or_default(),
            password: self.password.as_ref().map_or("", Secret::expose).into(),
        }
    }
}

impl TlsSettings {
    fn connector(self, section: &Section) -> Result<Option<Connector>, Invalid> {
        if self.transport == Transport::Tcp {
            if !self.tls_cert_path.is_empty() || self.tls_client_cert_path.is_some() {
                let message =
                    "a certificate is named, but events go unencrypted; add `transport tls`";
                section.warn("", message);
            }
            return Ok(None);
        }
        let passphrase = self
            .tls_client_private_key_passphrase
            .as_ref()
            .map(Secret::expose);
        let identity = match (self.tls_client_cert_path, self.tls_client_private_key_path) {
            (Some(chain), Some(key)) => Some(Identity {
                chain,
                key,
                passphrase,
            }),
            (None, None) => None,
            _ => {
                return Err(section.error(
                    "transport",
                    "`tls_client_cert_path` and `tls_client_private_key_path` go together",
                ));
            }
        };
        let trust = if self.tls_insecure_mode {
            section.warn(
                "tls_insecure_mode",
                "any certificate is accepted, so anybody may pose as a server",
            );
            Trust::Anyone
        } else {
            Trust::Authorities {
                files: self.tls_cert_path,
                check_name: self.tls_verify_hostname,
            }
        };
        let connector = Connector::new(&trust, identity, self.tls_version);
        connector
            .map(Some)
            .map_err(|error| section.error("transport", error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use logchute_core::testing;

    #[test]
    fn credentials_that_would_go_unused_are_warned_about() {
        for (lines, advice) in [
            ("tls_cert_path a.pem\n<server>", "add `transport tls`"),
            ("<server>\nshared_key k", "add a <security>"),
        ] {
            let (section, _) =
                testing::section(&format!("<match>\n{lines}\nhost a\n</server>\n</match>"));
            assert!(Settings::read(&section).unwrap().servers(&section).is_ok());
            assert!(testing::report(&section).contains(advice), "{lines}");
        }
    }
}
