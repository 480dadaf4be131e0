//! Names hidden files, and makes them visible.

use super::repair::Renamed;
use super::{Filling, Halt, INDEX, InUse, Lasting, Name, Notice, Store, Writer, name};
use crate::{Entry, ErrorKind, Hdfs, Upload, WriteOp};

impl<H: Hdfs, S: Store> Writer<'_, H, S> {
    pub(super) async fn begin_file(
        &mut self,
        lasting: &mut Lasting,
        in_use: &InUse,
    ) -> Result<Filling, Halt> {
        let pattern = self.store.draw_path();
        let path = self
            .number(&pattern, lasting, lasting.next_index.is_none())
            .await?;
        let hidden = Name::hidden(path.clone(), self.store.draw_token(), in_use.clone());
        Ok(Filling::new(hidden, pattern, Name::plain(path)))
    }

    /// Gives `pattern` the next number, which with `lists_folder` is above any in the folder.
    async fn number(
        &self,
        pattern: &str,
        lasting: &mut Lasting,
        lists_folder: bool,
    ) -> Result<String, Halt> {
        let folder = name::split(pattern).0;
        let Some((before, after)) = pattern[folder.len()..].split_once(INDEX) else {
            return Ok(pattern.to_owned());
        };
        let mut index = lasting.next_index.unwrap_or(0);
        if lists_folder {
            let folder = folder.strip_suffix('/').filter(|it| !it.is_empty());
            let pass = |entry: Entry| {
                let digits = entry
                    .name
                    .strip_prefix(before)
                    .and_then(|it| it.strip_suffix(after));
                if let Some(taken) = digits.and_then(|digits| digits.parse::<u32>().ok()) {
                    index = index.max(u64::from(taken) + 1);
                }
            };
            self.hdfs.list_each(folder.unwrap_or("/"), pass).await?;
        }
        lasting.next_index = Some(index + 1);
        Ok(format!("{folder}{before}{index}{after}"))
    }

    pub(super) async fn publish(&mut self, filling: Filling) -> Result<(), Halt> {
        let (from, to) = (filling.name.to_string(), filling.target.to_string());
        if filling.clears_target {
            // If the hidden file is gone, an earlier RENAME has landed after all.
            self.hdfs.verify_active(&from).await?;
            if self.hdfs.status(&from).await?.is_some() {
                return self.publish_beside(filling, to).await;
            }
        }
        let result = match filling.replaces {
            true => self.hdfs.replace(&from, &to).await,
            false => self.hdfs.rename(&from, &to).await,
        };
        let is_unsupported = result
            .as_ref()
            .is_err_and(|it| it.kind == ErrorKind::Unsupported);
        if filling.replaces && is_unsupported {
            return self.publish_beside(filling, to).await;
        }
        let is_whole = match self
            .confirm_rename(result, &from, &to, filling.file_id)
            .await?
        {
            Renamed::Done(length) => {
                self.store.note_published();
                length >= filling.bytes
            }
            Renamed::Gone => false,
            Renamed::Taken if filling.replaces => return self.publish_beside(filling, to).await,
            Renamed::Taken => return self.choose_another_target(filling).await,
        };
        if !is_whole {
            self.store.notice(Notice::Shrunk, &to);
        }
        self.store.note_rename(&from, &to);
        self.change(|state| state.work.filling = None)?;
        if is_whole {
            self.store.notice(Notice::Finished, &to);
        }
        Ok(())
    }

    /// Where a RENAME cannot overwrite, the torn file is removed or emptied instead. Its name is
    /// retired, so it does no harm if either lands late.
    async fn publish_beside(&mut self, mut filling: Filling, torn: String) -> Result<(), Halt> {
        // A Router may allow the RENAME once the torn file has been touched.
        if !std::mem::replace(&mut filling.clears_target, true) {
            self.change(|state| state.work.filling = Some(filling.clone()))?;
        }
        self.hdfs.verify_active(&torn).await?;
        if filling.target_must_exist {
            touch(self.hdfs, &torn).await?;
        } else {
            self.hdfs.delete(&torn).await?;
        }
        if self.has_bytes(&torn).await? {
            return Err(Halt::Unconfirmed(torn));
        }
        let target = Name::fresh(filling.pattern.clone(), self.store.draw_token());
        let filling = Filling {
            target,
            replaces: false,
            clears_target: false,
            ..filling
        };
        Ok(self.change(|state| state.work.filling = Some(filling))?)
    }

    async fn choose_another_target(&mut self, filling: Filling) -> Result<(), Halt> {
        let mut lasting = self.state.lasting.clone();
        let target = match filling.pattern.contains(INDEX) {
            true => Name::plain(self.number(&filling.pattern, &mut lasting, true).await?),
            false => filling.target.next(),
        };
        Ok(self.change(|state| {
            state.lasting = lasting;
            state.work.filling = Some(Filling { target, ..filling });
        })?)
    }
}

/// Makes `path` an empty file with a new time. A copy of the request that lands late does no harm.
pub async fn touch(hdfs: &impl Hdfs, path: &str) -> Result<(), Halt> {
    let location = hdfs.locate(WriteOp::Overwrite, path).await?;
    match hdfs.upload(location, Box::new(std::iter::empty()), 0).await {
        Upload::Accepted if hdfs.status(path).await?.is_some() => Ok(()),
        Upload::Accepted => {
            // Otherwise a deposed NameNode would answer every retry too.
            hdfs.verify_active(path).await?;
            Err(Halt::Unconfirmed(path.to_owned()))
        }
        Upload::NotSent(error) | Upload::Failed(error) | Upload::Unanswered(error) => {
            Err(error.into())
        }
    }
}
