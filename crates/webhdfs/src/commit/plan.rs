//! Decides how to write to the current file, before a batch is fixed.

use super::{Halt, Notice, Store, Writer};
use crate::{Error, ErrorKind, Hdfs, Probe, WriteOp};

/// What to do with the current file.
pub(super) enum Plan<L> {
    /// Write the batch at this length, through this DataNode.
    Write(WriteOp, u64, L),
    /// Replace it: it is empty, as a failed CREATE may leave it, and cannot be appended to.
    Replace,
    /// Go on to the next name.
    Leave,
}

impl<H: Hdfs, S: Store> Writer<'_, H, S> {
    /// Changes no file's name or bytes.
    pub(super) async fn plan(
        &mut self,
        path: &str,
        hidden_bytes: Option<u64>,
    ) -> Result<Plan<H::Location>, Halt> {
        // An empty file has no block, so any DataNode can write it. It must not stay empty.
        if self.take_outage_timeout() && self.has_bytes(path).await? {
            self.store.notice(Notice::Unreachable, path);
            return Ok(Plan::Leave);
        }
        let existing = match hidden_bytes {
            Some(0) => None,
            _ => self.existing(path, hidden_bytes).await?,
        };
        Ok(match existing {
            Some((location, Some(length))) if !self.avoids_appends() => {
                Plan::Write(WriteOp::Append, length, location)
            }
            Some((_, Some(0))) => Plan::Replace,
            Some(_) => Plan::Leave,
            None if hidden_bytes.is_some_and(|bytes| bytes > 0) => Plan::Leave,
            None => Plan::Write(
                WriteOp::Create,
                0,
                self.hdfs.locate(WriteOp::Create, path).await?,
            ),
        })
    }

    /// Where to append to `path` if it exists, and its length if it can be appended to.
    async fn existing(
        &mut self,
        path: &str,
        hidden_bytes: Option<u64>,
    ) -> Result<Option<(H::Location, Option<u64>)>, Halt> {
        let location = match self.hdfs.locate(WriteOp::Append, path).await {
            Err(error) if error.kind == ErrorKind::NotFound => return Ok(None),
            located => located.inspect_err(|error| self.note_unreachable(error))?,
        };
        let remembered = self.memory.length.take().filter(|(name, _)| name == path);
        if let Some(length) = hidden_bytes.or(remembered.map(|(_, length)| length)) {
            return Ok(Some((location, Some(length))));
        }
        let mut probe = self.probe(path).await?.0;
        // The length decides where a repair looks. A wrong `Missing` only gets the CREATE refused.
        if let Probe::Closed(_) = probe {
            self.hdfs.verify_active(path).await?;
            probe = self.probe(path).await?.0;
        }
        let length = match probe {
            Probe::Missing => return Ok(None),
            Probe::Closed(length) => self.has_our_header(path, length).await?.then_some(length),
            Probe::Open if self.lease_has_timed_out() => {
                self.store.notice(Notice::LeaseStays, path);
                self.change(|state| state.leave_file())?;
                None
            }
            Probe::Open => return Err(Halt::Leased(path.to_owned())),
        };
        Ok(Some((location, length)))
    }

    async fn has_our_header(&mut self, path: &str, length: u64) -> Result<bool, Halt> {
        let header = &self.policy.header;
        let is_ours = header.is_empty()
            || length == 0
            || (length >= header.len() as u64
                && self.hdfs.read(path, 0, header.len()).await? == *header);
        if !is_ours {
            self.store.notice(Notice::OtherHeader, path);
        }
        Ok(is_ours)
    }

    /// Starts the outage timer if `error` says that the last block's DataNodes are away.
    pub(super) fn note_unreachable(&mut self, error: &Error) {
        if matches!(error.kind, ErrorKind::DataNode | ErrorKind::Pipeline) {
            self.memory
                .unreachable_since_millis
                .get_or_insert(self.now_millis);
        }
    }
}
