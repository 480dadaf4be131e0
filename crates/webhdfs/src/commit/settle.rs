//! Finds out what became of a write with an unknown result. [`Writer::settle_closed`] is where a
//! torn write is found and its repair is chosen.

use super::state::{Attempt, Stage};
use super::{Halt, Notice, Save, State, Store, Stray, Work, Writer};
use crate::{ErrorKind, Hdfs, Probe};

impl<H: Hdfs, S: Store> Writer<'_, H, S> {
    /// Takes the next step for an open attempt.
    pub(super) async fn advance_attempt(&mut self, attempt: Attempt) -> Result<(), Halt> {
        match attempt.stage.clone() {
            Stage::Fencing { to, file_id } => self.fence(to, file_id).await,
            Stage::Cutting => self.cut(attempt.batch_start).await,
            _ if attempt.is_create && self.state.work.filling.is_some() => {
                self.settle_hidden_create(attempt).await
            }
            _ => self.settle(attempt).await,
        }
    }

    /// A probe that no deposed NameNode has answered. `Open` only leads to a wait, so it needs no
    /// such proof.
    pub(super) async fn verified_probe(&mut self, path: &str) -> Result<(Probe, bool), Halt> {
        if let open @ (Probe::Open, _) = self.probe(path).await? {
            return Ok(open);
        }
        self.hdfs.verify_active(path).await?;
        self.probe(path).await
    }

    /// The probe, and whether it is exact. Without TRUNCATE an open file passes for closed.
    pub(super) async fn probe(&mut self, path: &str) -> Result<(Probe, bool), Halt> {
        let found = match self.hdfs.probe(path).await {
            Err(error) if error.kind == ErrorKind::Unsupported => {
                let status = self.hdfs.status(path).await?;
                (
                    status.map_or(Probe::Missing, |status| Probe::Closed(status.length)),
                    false,
                )
            }
            probed => (probed?, true),
        };
        if found.0 != Probe::Open {
            self.memory.leased_since_millis = None;
        }
        Ok(found)
    }

    /// A hidden name is ours alone and gets one CREATE, so the file's length decides.
    async fn settle_hidden_create(&mut self, attempt: Attempt) -> Result<(), Halt> {
        let path = self.state.file().to_string();
        self.hdfs.verify_active(&path).await?;
        let status = self.hdfs.status(&path).await?;
        if let Some(status) = status.filter(|status| status.length == self.end(&attempt)) {
            return self.commit(&attempt, status.file_id, false).await;
        }
        let may_appear = status.is_none() && attempt.stage == Stage::Unanswered;
        let stray = (status.is_some() || may_appear).then_some(Stray { path, may_appear });
        Ok(self.change_with(
            Save {
                stray,
                ..Save::default()
            },
            |state| {
                state.work.attempt = None;
                *state.file_mut() = state.file().next();
            },
        )?)
    }

    async fn settle(&mut self, attempt: Attempt) -> Result<(), Halt> {
        let path = self.state.file().to_string();
        let is_unanswered = attempt.stage == Stage::Unanswered;
        match self.verified_probe(&path).await? {
            (Probe::Open, _) => self.wait_for_lease(path).await,
            (Probe::Missing, _) if attempt.is_create => {
                if !is_unanswered && !attempt.has_stray_create {
                    return Ok(self.change(|state| state.work.attempt = None)?);
                }
                if !self.batch_is_intact()? {
                    return Ok(self.change(State::leave_file)?);
                }
                self.write_again(Attempt {
                    has_stray_create: true,
                    ..attempt
                })
                .await
            }
            (Probe::Closed(length), is_exact) if length >= attempt.batch_start => {
                self.settle_closed(attempt, &path, length, is_exact).await
            }
            (Probe::Closed(_) | Probe::Missing, _) => {
                self.store.notice(Notice::Shrunk, &path);
                Ok(self.change(State::leave_file)?)
            }
        }
    }

    /// Compares the closed file with the batch. A whole batch is released. A torn one has its rest
    /// appended, or is cut out where that is not possible. If none of it is there, it is sent
    /// again, after a fence if the request may still land.
    async fn settle_closed(
        &mut self,
        attempt: Attempt,
        path: &str,
        length: u64,
        is_exact: bool,
    ) -> Result<(), Halt> {
        let end = self.end(&attempt);
        // If the disk has damaged the batch meanwhile, only its length can be compared.
        let is_intact = self.batch_is_intact()?;
        let stored = attempt.batch_start..length.min(end);
        if is_intact && !self.holds_batch(path, &attempt, stored).await? {
            return self.leave_to_other_writer(&attempt, path, length).await;
        }
        if length >= end {
            if length > end {
                self.store.notice(Notice::Shared, path);
            }
            return self.commit(&attempt, None, length > end).await;
        }
        // A request that has stored anything has opened the file, and is over now that it is closed.
        let may_still_land = attempt.stage == Stage::Unanswered && length <= attempt.start;
        if may_still_land && !attempt.is_create {
            if !is_exact {
                self.store.notice(Notice::Lacks("TRUNCATE"), path);
            }
            return self.begin_fence(path).await;
        }
        let is_open_perhaps = attempt.is_create && !is_exact;
        let must_stay_as_it_is = attempt.has_stray_create || is_open_perhaps;
        if length == attempt.batch_start && !must_stay_as_it_is {
            self.memory.length = Some((path.to_owned(), length));
            Ok(self.change(|state| state.work.attempt = None)?)
        } else if must_stay_as_it_is || self.avoids_appends() || !is_intact {
            self.begin_cut(attempt.batch_start, path)
        } else {
            self.write_again(Attempt {
                start: length,
                is_create: false,
                ..attempt
            })
            .await
        }
    }

    fn batch_is_intact(&mut self) -> Result<bool, Halt> {
        Ok(match &self.state.work.batch {
            Some(batch) => self.store.is_intact(batch)?,
            None => false,
        })
    }

    /// Stops writing to a file that has another writer. The batch is released if it is in there.
    async fn leave_to_other_writer(
        &mut self,
        attempt: &Attempt,
        path: &str,
        length: u64,
    ) -> Result<(), Halt> {
        let is_there = self.contains_batch(path, attempt, length).await?;
        self.store.notice(Notice::Shared, path);
        if is_there {
            return self.commit(attempt, None, true).await;
        }
        let writer = &self.policy.writer;
        Ok(self.change(|state| match state.work.filling {
            Some(_) => state.leave_file(),
            None => (state.work.attempt, state.lasting.name) = (None, state.file().sibling(writer)),
        })?)
    }

    /// Waits until the lease times out. Then the batch is parked, and later ones take the next name.
    pub(super) async fn wait_for_lease(&mut self, path: String) -> Result<(), Halt> {
        if !self.lease_has_timed_out() {
            return Err(Halt::Leased(path));
        }
        if self.state.work.is_parked {
            // A deposed NameNode never sees the file closed.
            self.hdfs.verify_active(&path).await?;
            return Err(Halt::Leased(path));
        }
        let mut parked = self.state.clone();
        parked.work.is_parked = true;
        parked.lasting.name = parked.lasting.name.with_next_token(self.store.draw_token());
        self.change_with(
            Save {
                parked: Some(parked),
                ..Save::default()
            },
            |state| {
                if state.work.filling.is_none() {
                    state.leave_file();
                }
                state.work = Work::default();
            },
        )?;
        self.store.notice(Notice::LeaseStays, &path);
        Ok(())
    }
}
