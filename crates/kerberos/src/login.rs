//! Gets tickets, and says what to do when that fails.
//!
//! Given a keytab, the library logs in by itself, into a cache in this process's memory, and again
//! whenever half of the ticket's life is over. It reads the keytab each time, so a rotated one is
//! picked up.

use std::collections::HashMap;
use std::ffi::CString;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::blocking::Blocking;
use crate::gssapi::{Context, Gssapi, Keys, Service};

/// The library's words, and what to do about them.
const ADVICE: &[(&[&str], &str)] = &[
    (
        &["Clock skew", "not yet valid"],
        "this host's clock and the KDC's differ; synchronise them (NTP)",
    ),
    (
        &["Server "],
        "the KDC knows no SERVICE/ principal for this host name; use the server's full name",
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

const KEYTAB_PARAMETER: &str = "kerberos_keytab";

const LATE: &str = "Kerberos login failed: no ticket within `read_timeout`; the KDC is down, or \
    krb5.conf names the wrong one";

/// Who we are to Kerberos.
pub struct Login {
    session: Blocking<Session>,
    timeout: Duration,
}

struct Session {
    gssapi: &'static Gssapi,
    keytab: Option<PathBuf>,
    principal: Option<CString>,
    keys: Option<Keys>,
    has_tickets: bool,
    /// The last failure for each service, and when it ended.
    failures: HashMap<Service, (Instant, String)>,
}

impl Login {
    /// Without a keytab the process's ticket cache is used, and without a principal the first in
    /// either. `timeout` bounds each wait for the KDC, which is not asked yet.
    pub fn new(
        keytab: Option<&Path>,
        principal: Option<&str>,
        timeout: Duration,
    ) -> Result<Self, String> {
        let mut keys = None;
        if let Some(keytab) = keytab {
            check_keytab(keytab, KEYTAB_PARAMETER)?;
            keys = Some(Keys {
                keytab: keytab_name(keytab)?,
                cache: c_string(format!("MEMORY:logchute-{:x}", fastrand::u128(..)))?,
            });
        }
        let session = Blocking::new(Session {
            gssapi: Gssapi::load()?,
            principal: principal.map(c_string).transpose()?,
            keytab: keytab.map(Path::to_owned),
            keys,
            has_tickets: false,
            failures: HashMap::new(),
        });
        Ok(Self { session, timeout })
    }

    /// A token that proves our identity to `service`, once.
    pub async fn ticket(&self, service: Service) -> Result<Vec<u8>, String> {
        let (_, token) = self.initiate(service, false).await?;
        Ok(token)
    }

    /// A context in which `service` proves its identity too and messages can be wrapped, and the
    /// token that opens it.
    pub async fn open(&self, service: Service) -> Result<(Context, Vec<u8>), String> {
        self.initiate(service, true).await
    }

    async fn initiate(&self, service: Service, is_protected: bool) -> Opened {
        let asked = Instant::now();
        let open = move |it: &mut Session| it.open(service, is_protected, asked);
        let opened = self.session.run(self.timeout, open).await;
        opened.unwrap_or_else(|| Err(LATE.into()))
    }
}

type Opened = Result<(Context, Vec<u8>), String>;

impl Session {
    fn open(&mut self, service: Service, is_protected: bool, asked: Instant) -> Opened {
        // Calls that queued behind a failed one get its error, so that only one waits for a dead KDC.
        if let Some((_, reason)) = self.failures.get(&service).filter(|(at, _)| *at > asked) {
            return Err(reason.clone());
        }
        // A failure on old tickets reads "Ticket expired", whatever kept them from being replaced.
        let attempt = match (self.has_tickets, self.initiate(&service, is_protected)) {
            (true, Err(_)) => self.initiate(&service, is_protected),
            (_, first) => first,
        };
        attempt.map_err(|words| {
            let reason = self.explain(&words, &service);
            self.failures
                .insert(service, (Instant::now(), reason.clone()));
            reason
        })
    }

    fn initiate(&mut self, service: &Service, is_protected: bool) -> Opened {
        let (principal, keys) = (self.principal.as_deref(), self.keys.as_ref());
        let opened = self.gssapi.initiate(principal, keys, service, is_protected);
        self.has_tickets = opened.is_ok();
        // The library notes a failed login in the cache, and would not try again for 30 seconds.
        opened.inspect_err(|_| self.destroy_cache())
    }

    fn explain(&self, words: &str, service: &Service) -> String {
        let keytab = self.keytab.as_deref();
        if let Some(Err(reason)) = keytab.map(|it| check_keytab(it, KEYTAB_PARAMETER)) {
            return reason;
        }
        let advice = match (advice_for(words), keytab) {
            (Some(advice), _) => advice.replace("SERVICE", service.kind()),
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

/// Keeps a ticket for `principal` in the process's default cache, for a client that has a Kerberos
/// library of its own. A cache with another principal's tickets is left alone. This may block.
pub fn fill_default_cache(keytab: &Path, principal: &str) -> Result<(), String> {
    check_keytab(keytab, "keytab")?;
    let filled = Gssapi::load()?.fill_default_cache(&c_string(principal)?, &keytab_name(keytab)?);
    filled.map_err(|words| {
        let usual = match words.contains("does not match") {
            true => "give the collector a ticket cache of its own with KRB5CCNAME=FILE:PATH",
            false => "`principal` must be one that the KDC knows and `klist -k` lists for `keytab`",
        };
        let advice = advice_for(&words).unwrap_or(usual);
        format!("Kerberos login failed: {words}; {advice}")
    })
}

fn advice_for(words: &str) -> Option<&'static str> {
    let is_known = |(signs, _): &&(&[&str], _)| signs.iter().any(|sign| words.contains(sign));
    ADVICE.iter().find(is_known).map(|(_, advice)| *advice)
}

fn keytab_name(path: &Path) -> Result<CString, String> {
    c_string([b"FILE:", path.as_os_str().as_bytes()].concat())
}

/// The library would only say that it has no credentials.
fn check_keytab(path: &Path, parameter: &str) -> Result<(), String> {
    let mut version = [0; 2];
    let read = File::open(path).and_then(|mut file| file.read(&mut version));
    let problem = match (read, version) {
        (Ok(_), [5, 1 | 2]) => return Ok(()),
        (Ok(_), _) => "it is not a keytab; export one with kadmin's ktadd".to_owned(),
        (Err(error), _) => format!("{error}; it must be a file that logchute's user may read"),
    };
    let path = path.display();
    Err(format!("cannot read `{parameter}` {path}: {problem}"))
}

fn c_string(text: impl Into<Vec<u8>>) -> Result<CString, String> {
    CString::new(text).map_err(|_| "a Kerberos name or path holds a NUL byte".to_owned())
}
