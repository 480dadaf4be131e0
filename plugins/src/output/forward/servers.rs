//! Which server gets the next batch, and the connections that are kept to each.

use std::time::{Duration, Instant};

use logchute_net::forward::{Ack, Client, Endpoint, SendError};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tracing::{info, warn};

use super::settings::Settings;

/// A repeat stays with its server through this many failures in a row, since only that one can
/// recognise it.
const FORGIVEN_FAILURES: u32 = 1;

/// The most bytes of frames that are in memory for one server. Only a server that reads nothing
/// uses them up, since a frame is freed before its ack is waited for.
const UNSENT_BYTES: u64 = 32 << 20;
/// The most connections that are kept open to one server between batches.
const MAX_IDLE_CONNECTIONS: usize = 64;

/// A `<server>`.
pub struct Server {
    /// Its host and port.
    pub address: String,
    endpoint: Endpoint,
    weight: u32,
    is_standby: bool,
    state: Mutex<State>,
    unsent_bytes: Semaphore,
}

#[derive(Default)]
struct State {
    failures: u32,
    failed_at: Option<Instant>,
    /// Whether its last ack of a frame with a position lacked the mark, if there has been one.
    is_plain: Option<bool>,
    /// Open connections, each with the time of its opening.
    idle: Vec<(Client, Instant)>,
}

impl Server {
    pub fn new(endpoint: Endpoint, weight: u32, is_standby: bool) -> Self {
        let address = format!("{}:{}", endpoint.host, endpoint.port);
        Self {
            address,
            endpoint,
            weight,
            is_standby,
            state: Mutex::default(),
            unsent_bytes: Semaphore::new(UNSENT_BYTES as usize),
        }
    }

    /// Waits until a frame of `bytes` may be built; `None` if that takes `send_timeout`.
    pub async fn reserve(&self, bytes: u64) -> Option<SemaphorePermit<'_>> {
        let reserved = self
            .unsent_bytes
            .acquire_many(bytes.min(UNSENT_BYTES) as u32);
        tokio::time::timeout(self.endpoint.send_timeout, reserved)
            .await
            .ok()?
            .ok()
    }

    /// Notes a failure, and puts it into words.
    pub fn fail(&self, error: &SendError) -> String {
        let mut state = self.state.lock();
        if state.failures == 0 {
            warn!(
                server = self.address,
                "a forward server has failed: {error}"
            );
        }
        *state = State {
            failures: state.failures.saturating_add(1),
            failed_at: Some(Instant::now()),
            is_plain: state.is_plain,
            idle: Vec::new(),
        };
        format!("{}: {error}", self.address)
    }

    /// Whether it keeps no positions, if that is known.
    pub fn is_plain(&self) -> Option<bool> {
        self.state.lock().is_plain
    }

    /// Notes how it has acknowledged a frame with a position.
    pub fn note_ack(&self, ack: Ack) {
        let is_plain = ack == Ack::Plain;
        if self.state.lock().is_plain.replace(is_plain) != Some(true) && is_plain {
            info!(
                server = self.address,
                "this forward server keeps no positions, so a repeated batch may be doubled"
            );
        }
    }

    /// Takes a connection that is kept and younger than `reuse`, or opens one.
    async fn connect(&self, reuse: Duration) -> Result<Lease<'_>, String> {
        let kept = self.state.lock().idle.pop();
        let (idle, opened) = kept.filter(|(_, opened)| opened.elapsed() < reuse).unzip();
        let connected = Client::reuse_or_connect(idle, &self.endpoint).await;
        Ok(Lease {
            server: self,
            client: connected.map_err(|error| self.fail(&error))?,
            opened: opened.unwrap_or_else(Instant::now),
        })
    }
}

/// A connection that is in use.
pub struct Lease<'a> {
    pub server: &'a Server,
    pub client: Client,
    opened: Instant,
}

/// All the servers of an output.
pub struct Servers {
    servers: Vec<Server>,
    recover_wait: Duration,
    /// Up to what age a connection is used again.
    reuse: Duration,
}

impl Servers {
    pub fn new(servers: Vec<Server>, settings: &Settings) -> Self {
        let reuse = match settings.keepalive {
            true => settings.keepalive_timeout.unwrap_or(Duration::MAX),
            false => Duration::ZERO,
        };
        Self {
            servers,
            recover_wait: settings.recover_wait,
            reuse,
        }
    }

    /// The same for the same servers in any order.
    pub fn identity(&self) -> String {
        let mut addresses: Vec<_> = self
            .servers
            .iter()
            .map(|server| server.address.as_str())
            .collect();
        addresses.sort_unstable();
        addresses.join(",")
    }

    /// The server with this address, if the conf has it.
    pub fn find(&self, address: &str) -> Option<&Server> {
        self.servers.iter().find(|it| it.address == address)
    }

    /// Connects to one server, or says what is wrong with it.
    pub async fn connect_to<'a>(&self, server: &'a Server) -> Result<Lease<'a>, String> {
        server.connect(self.reuse).await
    }

    /// Connects to the best server that answers, or says what is wrong with each.
    ///
    /// Batches are in doubt at the `awaited` servers. One of those that has failed comes last also
    /// after `recover_wait`, or a server that hangs would leave one batch after another in doubt.
    pub async fn connect(
        &self,
        previous: Option<&str>,
        awaited: &[String],
    ) -> Result<Lease<'_>, String> {
        let mut failures = Vec::new();
        for server in self.ranked(previous, awaited) {
            match self.connect_to(server).await {
                Ok(lease) => return Ok(lease),
                Err(failure) => failures.push(failure),
            }
        }
        failures.sort_unstable();
        Err(failures.join("; "))
    }

    /// Takes back a connection whose batch has been delivered.
    pub async fn give_back(
        &self,
        Lease {
            server,
            client,
            opened,
        }: Lease<'_>,
    ) {
        {
            let mut state = server.state.lock();
            if state.failed_at.take().is_some() {
                info!(server = server.address, "a forward server works again");
            }
            state.failures = 0;
            if opened.elapsed() < self.reuse && state.idle.len() < MAX_IDLE_CONNECTIONS {
                return state.idle.push((client, opened));
            }
        }
        // The batch has been delivered, however the connection ends.
        let _ = client.close().await;
    }

    /// The server of an earlier attempt, then those in service by weighted chance, then the
    /// standbys, then those that have failed, the longest ago first.
    fn ranked(&self, previous: Option<&str>, awaited: &[String]) -> Vec<&Server> {
        let down_since =
            |server: &Server| {
                server.state.lock().failed_at.filter(|at| {
                    at.elapsed() < self.recover_wait || awaited.contains(&server.address)
                })
            };
        let regulars = self.servers.iter().filter(|server| !server.is_standby);
        let mut vacancies = 0..regulars
            .filter(|server| down_since(server).is_some())
            .count();
        let mut ranked: Vec<_> = self.servers.iter().collect();
        ranked.sort_by_cached_key(|server| {
            let is_previous = previous == Some(&server.address)
                && server.state.lock().failures <= FORGIVEN_FAILURES;
            let down_since = down_since(server);
            let is_spare = server.is_standby && down_since.is_none() && vacancies.next().is_none();
            // The least of such draws falls to each server in proportion to its weight. Positive
            // floats sort as their bits do.
            let draw = (1.0 - fastrand::f64()).ln().abs() / f64::from(server.weight);
            (!is_previous, down_since, is_spare, draw.to_bits())
        });
        ranked
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn servers() -> Servers {
        let server =
            |(host, weight, is_standby)| Server::new(Endpoint::new(host, 1), weight, is_standby);
        let servers = [("a", 30, false), ("b", 10, false), ("s", 10, true)]
            .map(server)
            .into();
        Servers {
            servers,
            recover_wait: Duration::MAX,
            reuse: Duration::ZERO,
        }
    }

    /// How many of 40 batches go to each server.
    fn shares(servers: &Servers, previous: Option<&str>) -> [usize; 3] {
        fastrand::seed(1);
        let chosen = Vec::from_iter((0..20_000).map(|_| &servers.ranked(previous, &[])[0].address));
        ["a:1", "b:1", "s:1"]
            .map(|address| (chosen.iter().filter(|it| **it == address).count() + 250) / 500)
    }

    #[test]
    fn batches_follow_the_weights_and_a_standby_takes_a_failed_servers_place() {
        let mut servers = servers();
        assert_eq!(shares(&servers, None), [30, 10, 0]);
        servers.servers[0].fail(&SendError::Unexpected);
        assert_eq!(shares(&servers, None), [0, 20, 20]);
        servers.recover_wait = Duration::ZERO;
        assert_eq!(shares(&servers, None), [30, 10, 0]);
    }

    #[test]
    fn a_failed_server_comes_last_for_as_long_as_a_parked_batch_waits_for_it() {
        let mut servers = servers();
        servers.recover_wait = Duration::ZERO;
        servers.servers[0].fail(&SendError::Unexpected);
        for _ in 0..100 {
            assert_eq!(servers.ranked(None, &["a:1".into()])[2].address, "a:1");
        }
    }

    #[test]
    fn a_repeat_returns_to_its_server_unless_that_keeps_failing() {
        let servers = servers();
        servers.servers[1].fail(&SendError::Unexpected);
        assert_eq!(shares(&servers, Some("b:1")), [0, 40, 0]);
        servers.servers[1].fail(&SendError::Unexpected);
        assert_eq!(shares(&servers, Some("b:1")), [30, 0, 10]);
    }
}
