//! The fence and the cut: the two repairs after which a file goes on under another name.
//! `settle.rs` chooses between them, and starts the usual repair, which appends the rest of a torn
//! batch.

use super::state::Stage;
use super::{Filling, Halt, InUse, Name, Notice, State, Store, Writer};
use crate::{Error, ErrorKind, Hdfs, Probe, Status};

/// What became of a RENAME.
pub(super) enum Renamed {
    /// The file has the new name, and this length.
    Done(u64),
    /// Another file has the new name.
    Taken,
    /// Someone else has moved or removed the file.
    Gone,
}

impl<H: Hdfs, S: Store> Writer<'_, H, S> {
    pub(super) async fn begin_fence(&mut self, path: &str) -> Result<(), Halt> {
        let file_id = self
            .hdfs
            .status(path)
            .await?
            .and_then(|status| status.file_id);
        let to = self.state.file().next();
        Ok(self.change(|state| state.set_stage(Stage::Fencing { to, file_id }))?)
    }

    /// Renames the file, so that the unanswered APPEND finds no file if it arrives.
    pub(super) async fn fence(&mut self, to: Name, file_id: Option<u64>) -> Result<(), Halt> {
        let (from, path) = (self.state.file().to_string(), to.to_string());
        let result = self.hdfs.rename(&from, &path).await;
        if result
            .as_ref()
            .is_err_and(|error| error.kind == ErrorKind::Unsupported)
        {
            self.store.notice(Notice::Lacks("RENAME"), &from);
            return Ok(self.change(State::leave_file)?);
        }
        if let Renamed::Taken = self.confirm_rename(result, &from, &path, file_id).await? {
            let stage = Stage::Fencing {
                to: to.next(),
                file_id,
            };
            return Ok(self.change(|state| state.set_stage(stage))?);
        }
        self.store.note_rename(&from, &path);
        self.change(|state| {
            *state.file_mut() = to;
            state.set_stage(Stage::Answered);
        })?;
        self.store.notice(Notice::Fenced(path), &from);
        Ok(())
    }

    /// A refusal proves nothing, since an earlier copy of the same RENAME may have worked.
    pub(super) async fn confirm_rename(
        &self,
        result: Result<(), Error>,
        from: &str,
        to: &str,
        file_id: Option<u64>,
    ) -> Result<Renamed, Halt> {
        let done = |file: Option<Status>| Renamed::Done(file.map_or(0, |it| it.length));
        let is_refusal = |kind| matches!(kind, ErrorKind::AlreadyExists | ErrorKind::NotFound);
        if let Err(error) = &result
            && !is_refusal(error.kind)
        {
            return Err(error.clone().into());
        }
        if result.is_err() {
            self.hdfs.verify_active(from).await?;
            self.hdfs.verify_active(to).await?;
        }
        let has_our_id =
            |it: Option<Status>| file_id.is_some() && it.and_then(|it| it.file_id) == file_id;
        let target = self.hdfs.status(to).await?;
        if result.is_ok() && has_our_id(target) {
            return Ok(done(target));
        }
        let source = self.hdfs.status(from).await?;
        // Behind a Router, files in two subclusters can have the same id.
        if has_our_id(target) && !has_our_id(source) {
            return Ok(done(target));
        }
        if source.is_none() {
            // A late copy may have landed between the two calls.
            let target = self.hdfs.status(to).await?;
            // A file that was restored from a copy has a new id, but the RENAME has moved it.
            let is_moved = result.is_ok() || file_id.is_none();
            let is_ours = target.is_some_and(|it| is_moved || it.file_id == file_id);
            return Ok(if is_ours { done(target) } else { Renamed::Gone });
        }
        match (target, result) {
            (Some(_), Err(_)) => Ok(Renamed::Taken),
            (None, Err(error)) => Err(error.into()),
            (_, Ok(())) => Err(Halt::Unconfirmed(from.to_owned())),
        }
    }

    /// Takes a torn batch out of a file that cannot be given the rest. No APPEND is unanswered.
    pub(super) fn begin_cut(&mut self, batch_start: u64, path: &str) -> Result<(), Halt> {
        if batch_start > 0 {
            self.change(|state| state.set_stage(Stage::Cutting))?;
        } else {
            // Truncating would leave an empty file, which is no valid gzip or SequenceFile.
            let torn = self.state.lasting.name.clone();
            let hidden = Name::hidden(path.to_owned(), self.store.draw_token(), InUse::default());
            let target_must_exist = self
                .state
                .work
                .attempt
                .as_ref()
                .is_some_and(|it| it.has_stray_create);
            let filling = Filling {
                replaces: true,
                target_must_exist,
                ..Filling::new(hidden, path.to_owned(), torn)
            };
            self.change(|state| {
                state.leave_file();
                state.work.filling = Some(filling);
            })?;
        }
        self.store.notice(Notice::Repaired, path);
        Ok(())
    }

    pub(super) async fn cut(&mut self, batch_start: u64) -> Result<(), Halt> {
        let path = self.state.file().to_string();
        if self.shorten(&path, batch_start).await? {
            return Ok(self.change(State::leave_file)?);
        }
        self.wait_for_lease(path).await
    }

    /// Whether `path` is down to `length`. A TRUNCATE may land late, so the name must be retired.
    async fn shorten(&mut self, path: &str, length: u64) -> Result<bool, Halt> {
        let is_longer = |probe| matches!(probe, Probe::Closed(found) if found > length);
        let (mut probe, is_exact) = self.verified_probe(path).await?;
        if is_longer(probe) && !is_exact {
            self.store.notice(Notice::Lacks("TRUNCATE"), path);
            return Ok(true);
        }
        if is_longer(probe) {
            self.hdfs.truncate(path, length).await?;
            probe = self.probe(path).await?.0;
        }
        Ok(probe != Probe::Open && !is_longer(probe))
    }
}
