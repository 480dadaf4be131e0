//! The names of senders, by reverse lookup.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

/// No datagram is read while a name is awaited, so the wait is short.
const PATIENCE: Duration = Duration::from_millis(250);
/// With this many lookups unanswered, no further one is begun or awaited.
const MAX_LOOKUPS: usize = 4;
/// After this time a name is looked up again, while the old one stays in use.
const LIFETIME: Duration = Duration::from_secs(600);
const MAX_NAMES: usize = 65_536;

/// The name of `address`, or the address itself if it has none.
pub async fn look_up(address: IpAddr) -> String {
    let name = tokio::task::spawn_blocking(move || dns_lookup::lookup_addr(&address).ok()).await;
    name.ok().flatten().unwrap_or_else(|| address.to_string())
}

struct Known {
    /// `None` until the first lookup has ended.
    name: Option<Arc<str>>,
    asked_at: Instant,
}

/// The names of those who send datagrams to one port.
pub struct Hostnames {
    known: Arc<Mutex<HashMap<IpAddr, Known>>>,
    lookups: Arc<Semaphore>,
}

impl Hostnames {
    pub fn new() -> Self {
        Self {
            known: Arc::default(),
            lookups: Arc::new(Semaphore::new(MAX_LOOKUPS)),
        }
    }

    /// The name of `address`, unless its lookup is slow.
    pub async fn of(&self, address: IpAddr) -> Option<Arc<str>> {
        let entry = |known: &Known| (known.name.clone(), known.asked_at.elapsed() < LIFETIME);
        let (name, is_fresh) = (self.known.lock().get(&address).map(entry)).unwrap_or_default();
        if is_fresh {
            return name;
        }
        let Ok(permit) = Arc::clone(&self.lookups).try_acquire_owned() else {
            return name;
        };
        let known = Arc::clone(&self.known);
        remember(&known, address, name.clone());
        let lookup = tokio::spawn(async move {
            let name = Arc::<str>::from(look_up(address).await);
            remember(&known, address, Some(Arc::clone(&name)));
            drop(permit);
            name
        });
        match name {
            Some(old) => Some(old),
            None => tokio::time::timeout(PATIENCE, lookup).await.ok()?.ok(),
        }
    }
}

fn remember(known: &Mutex<HashMap<IpAddr, Known>>, address: IpAddr, name: Option<Arc<str>>) {
    let (mut known, asked_at) = (known.lock(), Instant::now());
    if known.len() >= MAX_NAMES {
        known.clear();
    }
    known.insert(address, Known { name, asked_at });
}
