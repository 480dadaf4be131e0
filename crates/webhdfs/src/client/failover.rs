//! Finds the active NameNode.
//!
//! A call tries each NameNode once, beginning with the one that answered last. An observer
//! answers reads from a stale view without saying so, so among several NameNodes a read is trusted
//! only from one that has just answered a call that the active one alone serves. Before
//! another server takes over, it must also show that it is not deposed (`deposed`).

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use parking_lot::Mutex;

use super::call::Call;
use super::decoding::Decoding;
use super::fault::Fault;
use super::reply::Reply;
use super::{Client, authority};
use crate::{Error, ErrorKind, Hop};

/// Turning an active NameNode into an observer takes two transitions, and longer than this.
const PROOF_LASTS: Duration = Duration::from_secs(2);

/// No such file exists, so probing it needs no permission and touches no lease.
pub(super) const PROOF_PATH: &str = "/.logchute-active-check";

/// How long a server that did not say what it is gets no such question again.
const SILENCE_LASTS: Duration = Duration::from_secs(60);

/// The configured server that gave a reply.
#[derive(Clone, Copy)]
pub(super) struct Server {
    pub index: usize,
    pub decoding: Decoding,
}

/// What a NameNode that answers is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It takes changes. So does any gateway that reaches the active NameNode.
    Active,
    /// It is a standby or an observer.
    Standby,
}

#[derive(Default)]
pub(super) struct Failover(Mutex<FailoverState>);

#[derive(Default)]
struct FailoverState {
    /// Where the next round begins.
    first: usize,
    /// The last one known to be active.
    active: Option<usize>,
    /// When it proved that, unless it has failed since.
    proved: Option<Instant>,
    /// When each last let a question about its role time out.
    silent: HashMap<usize, Instant>,
}

impl Failover {
    pub fn active(&self) -> Option<usize> {
        let state = self.0.lock();
        state.proved.and(state.active)
    }

    pub fn first(&self) -> usize {
        self.0.lock().first
    }

    pub fn begin_with(&self, index: usize) {
        self.0.lock().first = index;
    }

    pub fn note_silent(&self, index: usize) {
        self.0.lock().silent.insert(index, Instant::now());
    }

    pub fn is_silent(&self, index: usize) -> bool {
        let since = self.0.lock().silent.get(&index).copied();
        since.is_some_and(|since| since.elapsed() < SILENCE_LASTS)
    }

    fn would_take_over(&self, index: usize) -> bool {
        self.0.lock().active.is_some_and(|active| active != index)
    }

    /// Notes a proof, unless another has taken over while it was on its way.
    fn proved(&self, index: usize) {
        let mut state = self.0.lock();
        if *state.active.get_or_insert(index) == index {
            (state.first, state.proved) = (index, Some(Instant::now()));
        }
    }

    fn round(&self, count: usize) -> impl Iterator<Item = usize> + use<> {
        let first = self.first();
        (first..count).chain(0..first)
    }

    fn has_proof(&self, index: usize) -> bool {
        let state = self.0.lock();
        state.active == Some(index) && state.proved.is_some_and(|at| at.elapsed() < PROOF_LASTS)
    }

    /// False if another call has noted this already.
    fn take_over(&self, index: usize) -> bool {
        let mut state = self.0.lock();
        let took_over = state.active.replace(index).is_some_and(|old| old != index);
        state.first = index;
        state.proved = Some(Instant::now());
        took_over
    }

    fn failed(&self, index: usize, count: usize) {
        let mut state = self.0.lock();
        if state.first == index {
            state.first = (index + 1) % count;
        }
        if state.active == Some(index) {
            state.proved = None;
        }
    }
}

impl Client {
    /// Asks every configured server what it is, all at once. Each comes with its `host:port`.
    pub async fn roles(&self) -> Vec<(String, Result<Role, Error>)> {
        let call = &Call::probe(PROOF_PATH);
        let role = async |(index, url)| {
            let role = match self.exchange(index, call).await {
                Err(fault) if fault.is_from_a_standby => Ok(Role::Standby),
                Err(fault) if fault.is_of_this_server() => Err(fault),
                Err(_) => Ok(Role::Active),
                Ok(reply) => Err(reply.not_webhdfs()),
            };
            let error = |fault| self.error(call, Hop::NameNode, authority(url), fault);
            (authority(url), role.map_err(error))
        };
        join_all(self.settings().namenodes.iter().enumerate().map(role)).await
    }

    /// Asks the active NameNode. `interpret` gets any answer that is no error, and who gave it.
    pub(super) async fn ask<T>(
        &self,
        call: &Call,
        interpret: impl Fn(Reply, Server) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        let asked = self.ask_each(call, interpret).await;
        asked.map_err(|(host, fault)| self.error(call, Hop::NameNode, host, fault))
    }

    /// As [`Self::ask`], but an error is the server's own words, not yet redacted, and its name.
    pub(super) async fn ask_each<T>(
        &self,
        call: &Call,
        interpret: impl Fn(Reply, Server) -> Result<T, Fault>,
    ) -> Result<T, (String, Fault)> {
        let namenodes = &self.settings().namenodes;
        let mut failures = Vec::new();
        for index in self.0.failover.round(namenodes.len()) {
            let reply = self.ask_if_active(index, call).await;
            let result =
                reply.and_then(|(reply, decoding)| interpret(reply, Server { index, decoding }));
            match result {
                Err(fault) if fault.is_of_this_server() => {
                    self.0.failover.failed(index, namenodes.len());
                    failures.push((authority(&namenodes[index]), fault));
                }
                _ => {
                    if !self.needs_proof(call) && call.has_valid_path() {
                        self.0.failover.proved(index);
                    }
                    return result.map_err(|fault| (authority(&namenodes[index]), fault));
                }
            }
        }
        Err(summarise(failures))
    }

    fn needs_proof(&self, call: &Call) -> bool {
        let settings = self.settings();
        settings.namenodes.len() > 1 && !settings.has_gateways() && !call.is_for_the_active_only()
    }

    async fn ask_if_active(&self, index: usize, call: &Call) -> Result<(Reply, Decoding), Fault> {
        if !call.has_valid_path() {
            let reason = "a path must be absolute, and free of `.` and `..`";
            return Err(Fault::new(ErrorKind::BadPath, reason));
        }
        let failover = &self.0.failover;
        let takes_over = failover.would_take_over(index);
        if takes_over || (self.needs_proof(call) && !failover.has_proof(index)) {
            match self.exchange(index, &Call::probe(PROOF_PATH)).await {
                Err(fault) if fault.is_of_this_server() => return Err(fault),
                _ => failover.proved(index),
            }
        }
        if takes_over {
            self.require_a_change(index, &call.path).await?;
            self.note_takeover(index);
        }
        self.exchange_exactly(index, call).await
    }

    fn note_takeover(&self, index: usize) {
        if self.0.failover.take_over(index) {
            let namenode = authority(&self.settings().namenodes[index]);
            let failovers = &self.settings().counters.failovers;
            failovers.fetch_add(1, Ordering::Relaxed);
            tracing::warn!(%namenode, "failed over to another NameNode");
        }
    }
}

/// One fault for a whole round, worded the same wherever the round began.
fn summarise(mut failures: Vec<(String, Fault)>) -> (String, Fault) {
    failures.sort_by(|(a, _), (b, _)| a.cmp(b));
    let hosts: Vec<&str> = failures.iter().map(|(host, _)| host.as_str()).collect();
    let faults = || failures.iter().map(|(_, fault)| fault);
    let kind = match faults().any(|fault| fault.kind == ErrorKind::Authentication) {
        true => ErrorKind::Authentication,
        false => ErrorKind::NoNameNode,
    };
    let mut reasons: Vec<String> = faults().map(|fault| fault.reason.clone()).collect();
    reasons.dedup();
    if reasons.len() > 1 {
        let each = |(host, fault): &(String, Fault)| format!("[{host}] {}", fault.reason);
        reasons = failures.iter().map(each).collect();
    }
    let mut reason = reasons.join(" ");
    if faults().all(|fault| fault.is_from_a_standby) {
        reason.push_str("; no NameNode named here is active: list all of them in `namenode`");
    }
    (hosts.join(","), Fault::new(kind, reason))
}
