//! Kerberos tickets for the `Negotiate` header.
//!
//! Given a keytab, the library logs in by itself, into a cache in this process's memory, and again
//! whenever half of the ticket's life is over. It reads the keytab each time, so a rotated one is
//! picked up.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use super::blocking::Blocking;
use super::gssapi::{Gssapi, Keys};
use crate::ErrorKind;
use crate::client::fault::Fault;
use crate::client::settings::Kerberos;

/// The library's words, and what to do about them.
const ADVICE: &[(&[&str], &str)] = &[
    (
        &["Clock skew", "not yet valid"],
        "this host's clock and the KDC's differ; synchronise them (NTP)",
    ),
    (
        &["Server "],
        "the KDC knows no HTTP/ principal for this host name; use the server's full name",
    ),
    (
        &["Cannot contact any KDC"],
        "the KDC is down, or krb5.conf names the wrong one",
    ),
    (
        &["Cannot find KDC", "default realm", "onfiguration file"],
        "name the realm and its KDC in /etc/krb5.conf, or in the file that KRB5_CONFIG names",
    ),
    (
        &["Preauthentication failed", "incorrect", "integrity check"],
        "the keytab's key is out of date; export it again",
    ),
];

const LATE: &str = "Kerberos login failed: no ticket within `read_timeout`; the KDC is down, or \
    krb5.conf names the wrong one";

pub(super) struct Negotiator {
    session: Blocking<Session>,
    timeout: Duration,
}

struct Session {
    gssapi: &'static Gssapi,
    settings: Kerberos,
    principal: Option<CString>,
    keys: Option<Keys>,
    has_tickets: bool,
    /// The last failure for each configured host, and when it ended.
    failures: HashMap<String, (Instant, String)>,
}

impl Negotiator {
    pub fn new(settings: &Kerberos, timeout: Duration) -> Result<Self, String> {
        let mut keys = None;
        if let Some(keytab) = &settings.keytab {
            check_keytab(keytab)?;
            keys = Some(Keys {
                keytab: c_string([b"FILE:", keytab.as_os_str().as_bytes()].concat())?,
                cache: c_string(format!("MEMORY:logchute-{:x}", fastrand::u128(..)))?,
            });
        }
        let session = Blocking::new(Session {
            gssapi: Gssapi::load()?,
            principal: settings.principal.clone().map(c_string).transpose()?,
            settings: settings.clone(),
            keys,
            has_tickets: false,
            failures: HashMap::new(),
        });
        Ok(Self { session, timeout })
    }

    /// A token that proves our identity to `HTTP/host`, once.
    pub async fn ticket(&self, host: &str) -> Result<Vec<u8>, Fault> {
        let (asked, host) = (Instant::now(), host.to_owned());
        let ticket = self
            .session
            .run(self.timeout, move |it| it.ticket(host, asked));
        (ticket.await.unwrap_or_else(|| Err(LATE.into())))
            .map_err(|reason| Fault::new(ErrorKind::Authentication, reason))
    }
}

impl Session {
    fn ticket(&mut self, host: String, asked: Instant) -> Result<Vec<u8>, String> {
        // Calls that queued behind a failed one get its error, so that only one waits for a dead KDC.
        if let Some((_, reason)) = self.failures.get(&host).filter(|(at, _)| *at > asked) {
            return Err(reason.clone());
        }
        let service = c_string(format!("HTTP@{host}"))?;
        // A failure on old tickets reads "Ticket expired", whatever kept them from being replaced.
        let attempt = match (self.has_tickets, self.initiate(&service)) {
            (true, Err(_)) => self.initiate(&service),
            (_, first) => first,
        };
        attempt.map_err(|words| {
            let reason = self.explain(&words);
            self.failures.insert(host, (Instant::now(), reason.clone()));
            reason
        })
    }

    fn initiate(&mut self, service: &CStr) -> Result<Vec<u8>, String> {
        let (principal, keys) = (self.principal.as_deref(), self.keys.as_ref());
        let ticket = self.gssapi.initiate(principal, keys, service);
        self.has_tickets = ticket.is_ok();
        // The library notes a failed login in the cache, and would not try again for 30 seconds.
        ticket.inspect_err(|_| self.destroy_cache())
    }

    fn explain(&self, words: &str) -> String {
        let keytab = self.settings.keytab.as_deref();
        if let Some(Err(reason)) = keytab.map(check_keytab) {
            return reason;
        }
        let known = ADVICE
            .iter()
            .find(|(signs, _)| signs.iter().any(|sign| words.contains(sign)));
        let advice = match (known, keytab) {
            (Some((_, advice)), _) => (*advice).to_owned(),
            (None, Some(keytab)) => format!(
                "`kerberos_principal` must be one that the KDC knows and `klist -k {}` lists",
                keytab.display()
            ),
            (None, None) => "set `kerberos_keytab`, or run kinit for this user".to_owned(),
        };
        // With a keytab, the library looks for a cache only if it found no key to log in with.
        let cause = match keytab.is_some() && words.contains("cache") {
            true => "the keytab has no key for this principal",
            false => words,
        };
        format!("Kerberos login failed: {cause}; {advice}")
    }

    fn destroy_cache(&self) {
        if let Some(keys) = &self.keys {
            self.gssapi.destroy_cache(&keys.cache);
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.destroy_cache();
    }
}

/// The library would only say that it has no credentials.
fn check_keytab(path: &Path) -> Result<(), String> {
    let mut version = [0; 2];
    let read = File::open(path).and_then(|mut file| file.read(&mut version));
    let problem = match (read, version) {
        (Ok(_), [5, 1 | 2]) => return Ok(()),
        (Ok(_), _) => "it is not a keytab; export one with kadmin's ktadd".to_owned(),
        (Err(error), _) => format!("{error}; it must be a file that logchute's user may read"),
    };
    let path = path.display();
    Err(format!("cannot read `kerberos_keytab` {path}: {problem}"))
}

fn c_string(text: impl Into<Vec<u8>>) -> Result<CString, String> {
    CString::new(text).map_err(|_| "a Kerberos name or path holds a NUL byte".to_owned())
}
