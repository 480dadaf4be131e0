//! Kerberos tickets for the `Negotiate` header.

use std::time::Duration;

use logchute_kerberos::{Login, Service};

use crate::ErrorKind;
use crate::client::fault::Fault;
use crate::client::settings::Kerberos;

pub(super) struct Negotiator(Login);

impl Negotiator {
    pub fn new(settings: &Kerberos, timeout: Duration) -> Result<Self, String> {
        let (keytab, principal) = (settings.keytab.as_deref(), settings.principal.as_deref());
        Login::new(keytab, principal, timeout).map(Self)
    }

    /// A token that proves our identity to `HTTP/host`, once.
    pub async fn ticket(&self, host: &str) -> Result<Vec<u8>, Fault> {
        let ticket = self.0.ticket(Service::on_host("HTTP", host)).await;
        ticket.map_err(|reason| Fault::new(ErrorKind::Authentication, reason))
    }
}
