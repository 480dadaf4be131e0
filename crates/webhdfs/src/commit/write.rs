//! Writes a batch: save the intent, upload, confirm, release.
//!
//! A request that is known to have stored nothing is cancelled here. Any other failure leaves the
//! attempt open, for `settle`.

use super::plan::Plan;
use super::state::{Attempt, Stage};
use super::{Batch, Filling, Halt, Layout, Notice, Room, Save, State, Store, Writer};
use crate::{Error, ErrorKind, Hdfs, Upload, WriteOp};

/// How long each batch gets a file of its own before an APPEND is tried again. A failed one locks
/// its file for a minute.
const APPEND_PAUSE_MILLIS: i64 = 5 * 60_000;
/// Hadoop 2 answers 200 when it cannot rebuild a pipeline, and a Router reports any refusal as
/// another subcluster's "no such file". Only repeated failures reveal that APPEND does not work.
const MAX_UNEXPLAINED_FAILURES: u32 = 3;

impl<H: Hdfs, S: Store> Writer<'_, H, S> {
    /// Sends the whole batch, none of which is in HDFS, and says whether it got that far. The batch
    /// is fixed only once a DataNode is named, so that after an outage a backlog goes as one write.
    pub(super) async fn write(&mut self) -> Result<bool, Halt> {
        if self.has_uploaded {
            return Err(Halt::Unconfirmed(self.state.file().to_string()));
        }
        let mut next = self.state.clone();
        if let (Layout::Hidden(in_use, _), None) = (&self.policy.layout, &next.work.filling) {
            next.work.filling = Some(self.begin_file(&mut next.lasting, in_use).await?);
        }
        let (op, length, location) = loop {
            let path = next.file().to_string();
            let hidden_bytes = next.work.filling.as_ref().map(|filling| filling.bytes);
            match self.plan(&path, hidden_bytes).await? {
                Plan::Write(op, length, location) => break (op, length, location),
                // Passing over a name changes nothing, so it is saved with the intent.
                Plan::Leave if hidden_bytes.is_none() => next.leave_file(),
                Plan::Leave => return Ok(self.change(State::leave_file).map(|()| false)?),
                Plan::Replace => {
                    self.change(|state| *state = next)?;
                    return self.begin_cut(0, &path).map(|()| false);
                }
            }
        };
        let room = self.room(next.work.filling.as_ref());
        next.work.batch = match next.work.batch.take() {
            Some(batch) if self.store.is_intact(&batch)? => Some(batch),
            _ => self.store.take(room)?,
        };
        if next.work.batch.is_none() {
            next.work.filling.take_if(|filling| filling.bytes == 0);
            return Ok(self.change(|state| state.work = next.work).map(|()| true)?);
        }
        let attempt = Attempt {
            batch_start: length,
            start: length,
            is_create: op == WriteOp::Create,
            has_stray_create: false,
            stage: Stage::Unanswered,
        };
        next.work.attempt = Some(attempt.clone());
        self.change(|state| *state = next)?;
        self.upload(location, attempt).await.map(|()| true)
    }

    /// Sends from `attempt.start` to the end of the batch, to the same file as before.
    pub(super) async fn write_again(&mut self, attempt: Attempt) -> Result<(), Halt> {
        let path = self.state.file().to_string();
        if self.has_uploaded {
            return Err(Halt::Unconfirmed(path));
        }
        let op = if attempt.is_create {
            WriteOp::Create
        } else {
            WriteOp::Append
        };
        let location = self.hdfs.locate(op, &path).await?;
        let attempt = Attempt {
            stage: Stage::Unanswered,
            ..attempt
        };
        self.change(|state| state.work.attempt = Some(attempt.clone()))?;
        if attempt.start > attempt.batch_start {
            self.store.notice(Notice::Repaired, &path);
        }
        self.upload(location, attempt).await
    }

    fn room(&self, filling: Option<&Filling>) -> Room {
        match (&self.policy.layout, filling) {
            (Layout::Hidden(_, roll), Some(filling)) => Room {
                records: roll.records.saturating_sub(filling.records),
                bytes: roll
                    .bytes
                    .saturating_sub(filling.bytes.max(self.policy.header.len() as u64)),
            },
            _ => Room {
                records: u64::MAX,
                bytes: u64::MAX,
            },
        }
    }

    async fn upload(&mut self, location: H::Location, attempt: Attempt) -> Result<(), Halt> {
        self.has_uploaded = true;
        let end = self.end(&attempt);
        let body = self.content(&attempt, attempt.start - attempt.batch_start)?;
        match self.hdfs.upload(location, body, end - attempt.start).await {
            Upload::Accepted => self.confirm(attempt, end).await,
            Upload::Unanswered(error) => Err(error.into()),
            Upload::NotSent(error) => {
                if !attempt.is_create {
                    self.note_unreachable(&error);
                }
                self.cancel_attempt(&attempt, error)
            }
            Upload::Failed(error) => self.note_failure(&attempt, error).await,
        }
    }

    async fn confirm(&mut self, attempt: Attempt, end: u64) -> Result<(), Halt> {
        let status = self.hdfs.status(&self.state.file().to_string()).await;
        if let Ok(Some(status)) = status
            && status.length == end
        {
            return self.commit(&attempt, status.file_id, false).await;
        }
        self.change(|state| state.set_stage(Stage::Answered))?;
        if status?.is_some_and(|status| status.length == attempt.start) && !attempt.is_create {
            self.note_unexplained_failure();
        }
        Ok(())
    }

    fn note_unexplained_failure(&mut self) {
        self.memory.unexplained_failures += 1;
        if self.memory.unexplained_failures >= MAX_UNEXPLAINED_FAILURES {
            self.pause_appends(APPEND_PAUSE_MILLIS);
        }
    }

    async fn note_failure(&mut self, attempt: &Attempt, error: Error) -> Result<(), Halt> {
        use ErrorKind::{AlreadyExists, BadPath, Denied, Leased, NotFound, Pipeline, Unsupported};
        match error.kind {
            Unsupported if !attempt.is_create => self.pause_appends(i64::MAX),
            Pipeline if !attempt.is_create => self.pause_appends(APPEND_PAUSE_MILLIS),
            NotFound if !attempt.is_create => self.note_unexplained_failure(),
            _ => {}
        }
        // These errors come from opening the file, so nothing was stored.
        if matches!(
            error.kind,
            AlreadyExists | BadPath | Denied | Leased | Unsupported
        ) {
            let (path, kind) = (self.state.file().to_string(), error.kind);
            let cancelled = self.cancel_attempt(attempt, error);
            if kind == AlreadyExists {
                // The NameNode did not know the file. If it is deposed, it never will.
                self.hdfs.verify_active(&path).await?;
            }
            return cancelled;
        }
        // This run settles the attempt, so that the batch is not in doubt while it waits for a retry.
        self.failure = Some(error);
        Ok(self.change(|state| state.set_stage(Stage::Answered))?)
    }

    /// Cancels the attempt of a request that stored nothing.
    fn cancel_attempt(&mut self, attempt: &Attempt, error: Error) -> Result<(), Halt> {
        let is_clean = attempt.start == attempt.batch_start && !attempt.has_stray_create;
        let is_hidden = self.state.work.filling.is_some();
        // A hidden file is not probed before a write, so its lease is waited for as in a repair.
        let waits_for_lease = is_hidden && error.kind == ErrorKind::Leased;
        self.change(|state| match is_clean && !waits_for_lease {
            true => state.work.attempt = None,
            false => state.set_stage(Stage::Answered),
        })?;
        if error.kind == ErrorKind::Unsupported && !attempt.is_create {
            self.has_uploaded = false;
            return Ok(());
        }
        Err(error.into())
    }

    fn pause_appends(&mut self, millis: i64) {
        self.memory.no_appends_until_millis = self.now_millis.saturating_add(millis);
        self.memory.unexplained_failures = 0;
        self.store
            .notice(Notice::NoAppends, &self.state.file().to_string());
    }

    /// Releases the batch, all of which is in the file.
    pub(super) async fn commit(
        &mut self,
        attempt: &Attempt,
        file_id: Option<u64>,
        is_shared: bool,
    ) -> Result<(), Halt> {
        let Some(batch) = self.state.work.batch.clone() else {
            return Ok(());
        };
        let (path, end) = (self.state.file().to_string(), self.end(attempt));
        let is_last = self.is_last_batch(&path, &batch, end).await;
        let (policy, offset) = (self.policy, (!is_shared).then_some(attempt.batch_start));
        let header = &policy.header[..self.header(attempt).len()];
        self.store.note_landing(&path, offset, header);
        let writer = &policy.writer;
        let save = Save {
            delivered: Some(batch.clone()),
            ..Save::default()
        };
        self.change_with(save, |state| {
            (state.work.batch, state.work.attempt) = (None, None);
            if let Some(filling) = &mut state.work.filling {
                filling.add(&batch, end, file_id);
                filling.is_finished = is_last || is_shared;
            } else if is_shared {
                state.lasting.name = state.lasting.name.sibling(writer);
            } else if attempt.has_stray_create {
                state.leave_file();
            }
        })?;
        if attempt.batch_start == 0 {
            self.store.notice(Notice::Created, &path);
        }
        self.memory.unexplained_failures = 0;
        (
            self.memory.leased_since_millis,
            self.memory.unreachable_since_millis,
        ) = (None, None);
        self.memory.length = Some((path, end));
        Ok(())
    }

    /// Whether a hidden file is finished once it has `batch` and is `end` bytes long.
    async fn is_last_batch(&mut self, path: &str, batch: &Batch<S::Handle>, end: u64) -> bool {
        let work = &self.state.work;
        let (Layout::Hidden(_, roll), Some(filling)) = (&self.policy.layout, &work.filling) else {
            return true;
        };
        let is_full = filling.records + batch.records >= roll.records || end >= roll.bytes;
        if is_full || roll.each_batch || work.is_parked || self.avoids_appends() {
            return true;
        }
        if roll.min_replicas == 0 {
            return false;
        }
        // The count is advice, so a failure to get it must not hold up the commit.
        let replicas = self.hdfs.replicas(path).await.ok().flatten();
        let is_short = replicas.is_some_and(|replicas| replicas < roll.min_replicas);
        let rolls = &mut self.memory.replica_rolls;
        *rolls = if is_short { rolls.saturating_add(1) } else { 0 };
        is_short && *rolls <= roll.max_replica_rolls
    }
}
