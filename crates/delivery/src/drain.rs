//! `logchute drain`: empties every buffer of a process that is about to leave, and accounts for
//! what stays.
//!
//! It waits until no scheduler has a key, so it covers any work that a sink has due.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use logchute_core::Process;
use parking_lot::Mutex;

use crate::destination::DrainStage;
use crate::flusher::{BufferAccount, Flusher};
use crate::folder::Claim;

const POLL: Duration = Duration::from_millis(50);
/// One file that cannot be written must leave time for the markers of the others.
const MARKING_TIME: Duration = Duration::from_secs(10);

/// The flushers that a process has started, and the claim of the output that opened last.
#[derive(Default)]
pub(crate) struct Started {
    flushers: Mutex<Vec<Weak<Flusher>>>,
    pub claim: Mutex<Option<Claim>>,
}

impl Started {
    pub fn add(&self, flusher: &Arc<Flusher>) {
        let mut flushers = self.flushers.lock();
        flushers.retain(|it| it.strong_count() > 0);
        flushers.push(Arc::downgrade(flusher));
    }
}

/// The drain of one process, whose inputs have stopped.
pub struct Drain(Arc<Started>);

impl Drain {
    /// It covers the buffers of outputs, secondaries and filters, and those that no output claims.
    pub fn of(process: &Process) -> Self {
        Self(process.shared())
    }

    /// Whether the process has a buffer, be it in memory.
    pub fn has_buffers(&self) -> bool {
        !self.flushers().is_empty()
    }

    fn flushers(&self) -> Vec<Arc<Flusher>> {
        let flushers = self.0.flushers.lock();
        let running = flushers.iter().filter_map(Weak::upgrade);
        running.filter(|flusher| flusher.has_buffer()).collect()
    }

    /// Goes through the stages, and returns by `deadline`. Only a stop may follow. The last stage
    /// needs sources that have nothing left to store.
    pub async fn run(&self, deadline: Instant, are_sources_done: bool) {
        let time_left = deadline.saturating_duration_since(Instant::now());
        let marking_from = deadline - MARKING_TIME.min(time_left / 4);
        self.pass(DrainStage::Emptying, marking_from).await;
        self.pass(DrainStage::Marking, deadline).await;
        if are_sources_done && self.accounts().iter().all(BufferAccount::is_drained) {
            self.pass(DrainStage::Leaving, deadline).await;
        }
    }

    async fn pass(&self, stage: DrainStage, deadline: Instant) {
        let flushers = self.flushers();
        flushers.iter().for_each(|flusher| flusher.enter(stage));
        // It takes two looks, since events move from one buffer to another during one.
        let mut was_done = false;
        while Instant::now() < deadline {
            let is_done = |flusher: &Arc<Flusher>| !flusher.has_buffer() || flusher.is_done();
            let is_done = flushers.iter().all(is_done);
            if is_done && was_done {
                return;
            }
            was_done = is_done;
            tokio::time::sleep(POLL).await;
        }
    }

    /// Each buffer as it is now. It reads the disk.
    pub fn accounts(&self) -> Vec<BufferAccount> {
        let mut accounts = Vec::from_iter(self.flushers().iter().map(|it| it.account()));
        let claim = self.0.claim.lock().clone();
        accounts.extend(claim.iter().flat_map(Claim::unclaimed_accounts));
        accounts
    }
}
