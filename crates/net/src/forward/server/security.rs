//! `<security>`: who may send.

use std::net::IpAddr;

use crate::forward::handshake::{Helo, Ping};
use crate::networks;
use ipnet::IpNet;
use logchute_conf::{Invalid, Parameters, Secret, Section, parameters};

parameters! {
    /// Makes senders prove that they know a key. Without TLS, events still travel in the clear.
    pub struct SecuritySettings in "<security>" {
        /// This collector's name in the handshake. It must differ from the sender's.
        self_hostname: String,
        /// The key.
        shared_key: Secret,
        /// Also asks for the name and password of a `<user>`.
        user_auth: bool = "false",
        /// Admits senders that no `<client>` describes.
        allow_anonymous_source: bool = "true",
    }
}

parameters! {
    /// A user, for `user_auth`.
    pub struct User in "<security> <user>" {
        /// The name.
        username: String,
        /// The password.
        password: Secret,
    }
}

parameters! {
    /// Senders with rules of their own. The first section that matches counts.
    pub struct ClientSettings in "<security> <client>" {
        /// An address, or a name that is looked up when the conf is loaded.
        host: Option<String>,
        /// In place of `host`: a network such as `10.0.0.0/8`.
        network: Option<String>,
        /// Their key, if it is not the common one.
        shared_key: Option<Secret>,
        /// The users they may be. Unset, any.
        users: Option<Vec<String>>,
    }
}

#[derive(Debug)]
struct Client {
    networks: Vec<IpNet>,
    shared_key: Option<Secret>,
    users: Vec<String>,
}

/// A `<security>` section.
#[derive(Debug)]
pub struct Security {
    settings: SecuritySettings,
    users: Vec<User>,
    clients: Vec<Client>,
}

impl Security {
    /// Reads the section.
    pub fn configure(section: &Section) -> Result<Self, Invalid> {
        let settings = SecuritySettings::read(section);
        let users: Vec<_> = section.sections("user").iter().map(User::read).collect();
        let clients: Vec<_> = section
            .sections("client")
            .iter()
            .map(Client::configure)
            .collect();
        let security = Self {
            settings: settings?,
            users: users.into_iter().collect::<Result<_, _>>()?,
            clients: clients.into_iter().collect::<Result<_, _>>()?,
        };
        if security.settings.user_auth && security.users.is_empty() {
            return Err(section.error("user_auth", "this needs at least one <user> section"));
        }
        if !security.settings.allow_anonymous_source && security.clients.is_empty() {
            return Err(section.error(
                "allow_anonymous_source",
                "false needs at least one <client> section",
            ));
        }
        Ok(security)
    }

    /// Whether senders have to name a user.
    pub fn asks_for_user(&self) -> bool {
        self.settings.user_auth
    }

    /// Checks the answer to `helo`: the PONG that admits the sender, or the reason not to.
    pub fn check_ping(
        &self,
        helo: &Helo,
        message: &[u8],
        address: IpAddr,
    ) -> Result<Vec<u8>, &'static str> {
        let ping = Ping::decode(message).ok_or("invalid ping message")?;
        let client = self.clients.iter().find(|client| client.has(address));
        if client.is_none() && !self.settings.allow_anonymous_source {
            return Err("anonymous source host denied");
        }
        let own_key = client.and_then(|client| client.shared_key.as_ref());
        let shared_key = own_key.unwrap_or(&self.settings.shared_key).expose();
        if !ping.proves_key(helo, shared_key) {
            return Err("shared_key mismatch");
        }
        let mut users = self
            .users
            .iter()
            .filter(|user| client.is_none_or(|client| client.may_be(user)));
        if self.settings.user_auth
            && !users.any(|user| ping.proves_user(helo, &user.username, user.password.expose()))
        {
            return Err("username/password mismatch");
        }
        Ok(ping.admit(helo, &self.settings.self_hostname, shared_key))
    }
}

impl Client {
    fn configure(section: &Section) -> Result<Self, Invalid> {
        let settings = ClientSettings::read(section)?;
        let (host, network) = (settings.host.as_deref(), settings.network.as_deref());
        let networks = networks::of_client(section, host, network)?;
        Ok(Self {
            networks,
            shared_key: settings.shared_key,
            users: settings.users.unwrap_or_default(),
        })
    }

    fn has(&self, address: IpAddr) -> bool {
        self.networks
            .iter()
            .any(|network| network.contains(&address))
    }

    fn may_be(&self, user: &User) -> bool {
        self.users.is_empty() || self.users.contains(&user.username)
    }
}
