//! Reaches a metastore over TCP, at the first of its addresses that answers.

mod address;
mod connection;
mod sasl;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use logchute_kerberos::Service;

pub use address::Address;
use connection::Connection;

use crate::{Error, Metastore, Pending, Session, calls};

/// How to prove who we are.
pub enum Login {
    /// The server takes our word for this name.
    Simple(String),
    /// SASL with GSSAPI.
    Kerberos {
        /// Our side.
        login: logchute_kerberos::Login,
        /// The servers' principal, with or without a realm. `_HOST` stands for the address's host.
        server: String,
    },
}

/// How to reach a metastore.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Its servers, in the order in which they are tried at first.
    pub addresses: Vec<Address>,
    /// The longest wait for a connection, and then for the server's part of a login.
    pub connect_timeout: Duration,
    /// The longest time from a call's first byte to the last of its answer.
    pub call_timeout: Duration,
}

/// A metastore. It holds no connection itself.
pub struct Client {
    settings: Settings,
    login: Login,
    /// The position of the address to try first. A session that breaks moves it on.
    preferred: Arc<AtomicUsize>,
}

fn service(principal: &str, host: &str) -> Service {
    let principal = principal.replace("_HOST", host);
    match principal.split_once('/') {
        Some((kind, host)) if !host.contains('@') => Service::on_host(kind, host),
        _ => Service::principal(&principal),
    }
}

impl Client {
    /// This asks no server.
    pub fn new(settings: Settings, login: Login) -> Self {
        Self {
            settings,
            login,
            preferred: Arc::default(),
        }
    }

    /// The servers.
    pub fn addresses(&self) -> &[Address] {
        &self.settings.addresses
    }

    /// Logs in at the server at this position of [`Self::addresses`].
    pub async fn connect_to(&self, position: usize) -> Result<Box<dyn Session>, Error> {
        let mut connection = Connection::open(&self.settings, position, &self.preferred).await?;
        let user = match &self.login {
            Login::Simple(user) => {
                calls::set_user(&mut connection, user).await?;
                user.clone()
            }
            Login::Kerberos { login, server } => {
                let address = &self.addresses()[position];
                let failed = |reason| Error::Unavailable(format!("{address}: {reason}"));
                let opened = login.open(service(server, &address.host)).await;
                let (context, token) = opened.map_err(failed)?;
                let principal = context.principal().map_err(failed)?;
                connection.authenticate(context, token).await?;
                principal
                    .split(['/', '@'])
                    .next()
                    .unwrap_or_default()
                    .to_owned()
            }
        };
        connection.note_logged_in(user);
        Ok(Box::new(connection))
    }
}

impl Metastore for Client {
    fn connect(&self) -> Pending<'_, Box<dyn Session>> {
        Box::pin(async {
            let (first, count) = (
                self.preferred.load(Ordering::Relaxed),
                self.addresses().len(),
            );
            let mut reasons = Vec::new();
            for position in (first..first + count).map(|it| it % count) {
                match self.connect_to(position).await {
                    Ok(session) => {
                        self.preferred.store(position, Ordering::Relaxed);
                        return Ok(session);
                    }
                    Err(error) => reasons.push((position, error.to_string())),
                }
            }
            reasons.sort();
            let reasons = Vec::from_iter(reasons.into_iter().map(|(_, reason)| reason));
            Err(Error::Unavailable(reasons.join("; ")))
        })
    }
}
