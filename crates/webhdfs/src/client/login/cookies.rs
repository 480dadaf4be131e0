//! The session cookie of each configured server.

use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use reqwest::header::{HeaderValue, SET_COOKIE};

use super::sensitive;
use crate::client::reply::Reply;

/// Hadoop's cookie saves a Kerberos negotiation. Knox's saves a new session for every request.
const NAMES: [&str; 3] = ["hadoop.auth", "KNOXSESSIONID", "JSESSIONID"];

/// A cookie is given up this long before its end, because an upload that it fails is not repeated.
const MARGIN: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Cookies(Mutex<HashMap<usize, Cookie>>);

struct Cookie {
    header: HeaderValue,
    use_until: Option<Instant>,
}

impl Cookies {
    pub fn get(&self, server: usize) -> Option<HeaderValue> {
        let cookies = self.0.lock();
        let cookie = cookies.get(&server)?;
        let is_fresh = cookie.use_until.is_none_or(|end| Instant::now() < end);
        is_fresh.then(|| cookie.header.clone())
    }

    /// Takes what the answer to a login sets.
    pub fn keep(&self, server: usize, reply: &Reply) {
        let set = reply.headers.get_all(SET_COOKIE).iter();
        let pairs = set.filter_map(|line| line.to_str().ok()?.split(';').next()?.split_once('='));
        let rank = |name| NAMES.iter().position(|known| *known == name);
        let known = pairs.filter_map(|(name, value)| Some((rank(name)?, name, value)));
        match known.min_by_key(|&(rank, ..)| rank) {
            None => {}
            Some((_, _, "" | "\"\"")) => self.forget(server),
            Some((_, name, value)) => {
                let cookie = Cookie {
                    header: sensitive(&format!("{name}={value}")),
                    use_until: use_until(value, reply.server_time()),
                };
                self.0.lock().insert(server, cookie);
            }
        }
    }

    pub fn forget(&self, server: usize) {
        self.0.lock().remove(&server);
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}

/// Hadoop's cookie holds its end as `e`, in milliseconds.
fn use_until(value: &str, server_time: SystemTime) -> Option<Instant> {
    let millis = value
        .split('&')
        .find_map(|field| field.strip_prefix("e="))?;
    let end = UNIX_EPOCH.checked_add(Duration::from_millis(millis.parse().ok()?))?;
    let life = end.duration_since(server_time).ok()?;
    Instant::now().checked_add(life - MARGIN.min(life / 2))
}
