//! Finds out what the current file is good for, before a batch is fixed.

use super::{Halt, Notice, Store, Writer};
use crate::{Error, ErrorKind, Hdfs, Probe, WriteOp};

/// What the current file is good for.
pub(super) enum Aim<L> {
    /// It takes the batch at this length, through this DataNode.
    Write(WriteOp, u64, L),
    /// It is empty and cannot be appended to, as a failed CREATE may leave it.
    Replace,
    /// Nothing more.
    Leave,
}

impl<H: Hdfs, S: Store> Writer<'_, H, S> {
    /// Only asks, and changes nothing in HDFS.
    pub(super) async fn aim(
        &mut self,
        path: &str,
        hidden_bytes: Option<u64>,
    ) -> Result<Aim<H::Location>, Halt> {
        // An empty file has no block to be without, and must not be left behind.
        if self.outage_has_outstayed() && self.has_bytes(path).await? {
            self.store.notice(Notice::Unreachable, path);
            return Ok(Aim::Leave);
        }
        let existing = match hidden_bytes {
            Some(0) => None,
            _ => self.existing(path, hidden_bytes).await?,
        };
        Ok(match existing {
            Some((location, Some(length))) if !self.avoids_appends() => {
                Aim::Write(WriteOp::Append, length, location)
            }
            Some((_, Some(0))) => Aim::Replace,
            Some(_) => Aim::Leave,
            None if hidden_bytes.is_some_and(|bytes| bytes > 0) => Aim::Leave,
            None => Aim::Write(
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
        let length = match self.probe(path).await?.0 {
            Probe::Missing => return Ok(None),
            Probe::Closed(length) => self.has_our_header(path, length).await?.then_some(length),
            Probe::Open if self.lease_has_outstayed() => {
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

    /// Begins the time for which the DataNodes of the last block have been away, if `error` says so.
    pub(super) fn note_unreachable(&mut self, error: &Error) {
        if matches!(error.kind, ErrorKind::DataNode | ErrorKind::Pipeline) {
            self.memory
                .unreachable_since_millis
                .get_or_insert(self.now_millis);
        }
    }
}
