//! The commit protocol: gets each batch into HDFS once, whatever fails.
//!
//! WebHDFS has no offset on APPEND and no transaction. It keeps partial bodies, finishes requests
//! whose client has gone, and may answer 200 for a write that failed. So a write is done, refused
//! or *unknown*, and an unknown one is settled by asking HDFS, never by just sending it again.
//!
//! [`State`] is the state machine of one path and [`Writer::run`] moves it. There is no socket,
//! disk or clock in here: the cluster is an [`Hdfs`], the buffer a [`Store`], and time an argument.
//!
//! # Invariants
//!
//! - Nothing in HDFS is changed unless a saved state says that it may have been.
//! - At most one APPEND is unanswered, and none is sent while one is.
//! - A name that a late request might reach is never written again.
//! - A batch is sent again, and a file given up, only on an answer that follows
//!   [`Hdfs::verify_active`]. A deposed NameNode can hide a write, but cannot invent one.
//! - A batch is released only when the NameNode shows all of it.
//!
//! `docs/delivery.md` has the protocol as a table.

mod compare;
mod content;
mod name;
mod plan;
mod publish;
mod repair;
mod settle;
mod state;
mod store;
mod write;

use std::io;

pub use logchute_core::placeholder::INDEX;
pub use name::{InUse, Name, is_name_of, with_index};
pub use publish::touch;
pub use state::{Batch, Filling, Lasting, State, Stray, Times, Work};
pub use store::{Notice, Room, Save, Store};

use crate::{Error, Hdfs};

/// How the batches of a path become files.
#[derive(Clone, Debug)]
pub enum Layout {
    /// They are appended to one visible file.
    Append,
    /// They fill hidden files, each of which is published once it is finished.
    Hidden(InUse, Roll),
}

/// When a hidden file is finished, apart from the times that the caller watches.
#[derive(Clone, Copy, Debug)]
pub struct Roll {
    /// At this many records.
    pub records: u64,
    /// At the first record boundary from this many stored bytes.
    pub bytes: u64,
    /// After every batch.
    pub each_batch: bool,
    /// When its last block has fewer live replicas than this.
    pub min_replicas: u32,
    /// The most files in a row that are finished for want of replicas.
    pub max_replica_rolls: u32,
}

impl Roll {
    /// One file per batch.
    pub const EACH_BATCH: Self = Self {
        records: u64::MAX,
        bytes: u64::MAX,
        each_batch: true,
        min_replicas: 0,
        max_replica_rolls: 0,
    };
}

/// The settings of one path.
#[derive(Clone, Debug)]
pub struct Policy {
    /// Its files.
    pub layout: Layout,
    /// The bytes that begin every file.
    pub header: Vec<u8>,
    /// Tells this collector's files from those of any other that shares the path.
    pub writer: String,
    /// How long a lease, or a file whose DataNodes are gone, may hold up later batches.
    pub lease_patience_millis: i64,
}

/// What is cached about a path between runs. It is not saved, and losing it is safe.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    /// A name and its length after our last write.
    length: Option<(String, u64)>,
    /// Since when the file has been found open.
    leased_since_millis: Option<i64>,
    /// Since when no DataNode that has the last block could be reached.
    unreachable_since_millis: Option<i64>,
    /// APPENDs in a row that stored nothing, without an error that says why.
    unexplained_failures: u32,
    no_appends_until_millis: i64,
    /// Commits in a row that found the last block short of replicas.
    replica_rolls: u32,
}

impl Memory {
    /// Makes the next write ask for the length, since another output may have changed it.
    pub fn forget_length(&mut self) {
        self.length = None;
    }

    /// Until when each batch gets a file of its own, if that is so at `now_millis`.
    pub fn avoids_appends_until(&self, now_millis: i64) -> Option<i64> {
        Some(self.no_appends_until_millis).filter(|&until| now_millis < until)
    }
}

/// What the caller's schedule says is due. Unfinished work is resumed regardless.
#[derive(Clone, Copy, Debug)]
pub struct Due {
    /// A new batch.
    pub batch: bool,
    /// Finishing the hidden file, once it has all that waits.
    pub finish: bool,
}

/// Why a run stopped early. The next one goes on from there.
#[derive(Debug, thiserror::Error)]
pub enum Halt {
    /// A call failed.
    #[error(transparent)]
    Hdfs(#[from] Error),
    /// The buffer failed.
    #[error("the buffer failed: {0}")]
    Store(#[from] io::Error),
    /// The file is open; ask again soon.
    #[error("{0:?} is open for writing, and is waited for until it closes or its lease runs out")]
    Leased(String),
    /// HDFS reported success for a change that it does not show.
    #[error("HDFS accepted a change to {0:?} that its NameNode does not show")]
    Unconfirmed(String),
}

/// One run of the protocol for one path.
pub struct Writer<'a, H, S: Store> {
    hdfs: &'a H,
    store: &'a mut S,
    policy: &'a Policy,
    memory: &'a mut Memory,
    /// Always what was saved last.
    state: State<S::Handle>,
    now_millis: i64,
    /// One upload per run, so that the caller's backoff comes between two.
    has_uploaded: bool,
    /// Why that upload failed. It is reported in place of any later error, which is only a result.
    failure: Option<Error>,
}

impl<'a, H: Hdfs, S: Store> Writer<'a, H, S> {
    /// Resumes a path from the `state` that `store` holds. `now_millis` times only the waits in
    /// `memory` and is never saved, so it should come from a clock that does not step.
    pub fn new(
        hdfs: &'a H,
        store: &'a mut S,
        policy: &'a Policy,
        memory: &'a mut Memory,
        state: State<S::Handle>,
        now_millis: i64,
    ) -> Self {
        // If it has stepped back all the same, the waits begin again and do not grow by the step.
        let waits = [
            &mut memory.leased_since_millis,
            &mut memory.unreachable_since_millis,
        ];
        for since in waits.into_iter().flatten() {
            *since = now_millis.min(*since);
        }
        Self {
            hdfs,
            store,
            policy,
            memory,
            state,
            now_millis,
            has_uploaded: false,
            failure: None,
        }
    }

    /// Delivers at most one batch. It may be dropped at any await, as if the process had died.
    pub async fn run(mut self, due: Due) -> Result<(), Halt> {
        let result = self.advance(due).await;
        result.map_err(|halt| self.failure.map_or(halt, Halt::Hdfs))
    }

    async fn advance(&mut self, due: Due) -> Result<(), Halt> {
        let mut wants_batch = due.batch && self.state.work.batch.is_none();
        let may_finish = due.finish && (wants_batch || !due.batch);
        loop {
            let work = &self.state.work;
            if let Some(attempt) = work.attempt.clone() {
                self.advance_attempt(attempt).await?;
            } else if let Some(filling) = work.filling.clone().filter(|it| it.is_finished) {
                self.publish(filling).await?;
            } else if work.batch.is_some() || wants_batch {
                wants_batch &= !self.write().await?;
            } else if may_finish && work.filling.is_some() && !self.store.has_backlog() {
                self.change(|state| state.leave_file())?;
            } else {
                return Ok(());
            }
        }
    }

    fn change(&mut self, change: impl FnOnce(&mut State<S::Handle>)) -> io::Result<()> {
        self.change_with(Save::default(), change)
    }

    fn change_with(
        &mut self,
        save: Save<S::Handle>,
        change: impl FnOnce(&mut State<S::Handle>),
    ) -> io::Result<()> {
        let mut next = self.state.clone();
        change(&mut next);
        self.store.save(&next, save)?;
        self.state = next;
        Ok(())
    }

    /// Whether `path` exists and is not empty.
    async fn has_bytes(&self, path: &str) -> Result<bool, Error> {
        let status = self.hdfs.status(path).await?;
        Ok(status.is_some_and(|status| status.length > 0))
    }

    fn avoids_appends(&self) -> bool {
        self.memory.avoids_appends_until(self.now_millis).is_some()
    }

    /// Whether the DataNodes of the last block have been away for too long. True resets the wait.
    fn take_outage_timeout(&mut self) -> bool {
        let deadline = self.now_millis - self.policy.lease_patience_millis;
        let since = &mut self.memory.unreachable_since_millis;
        since.take_if(|since| *since <= deadline).is_some()
    }

    /// Notes that the file is open, and says whether it has been for too long.
    fn lease_has_timed_out(&mut self) -> bool {
        let since = *self
            .memory
            .leased_since_millis
            .get_or_insert(self.now_millis);
        let has_timed_out = self.now_millis - since >= self.policy.lease_patience_millis;
        if has_timed_out {
            self.memory.leased_since_millis = None;
        }
        has_timed_out
    }
}
