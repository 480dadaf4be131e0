//! The bytes that an attempt puts into its file: the header if it begins the file, then the batch.

use std::io;

use super::state::Attempt;
use super::{Store, Writer};
use crate::{Body, Hdfs};

impl<H: Hdfs, S: Store> Writer<'_, H, S> {
    pub(super) fn header(&self, attempt: &Attempt) -> &[u8] {
        if attempt.batch_start == 0 {
            &self.policy.header
        } else {
            &[]
        }
    }

    /// The file's length once it has the batch.
    pub(super) fn end(&self, attempt: &Attempt) -> u64 {
        let bytes = self
            .state
            .work
            .batch
            .as_ref()
            .map_or(0, |batch| batch.bytes);
        attempt.batch_start + self.header(attempt).len() as u64 + bytes
    }

    /// What belongs in the file from `batch_start` on, without the first `skip` bytes.
    pub(super) fn content(&self, attempt: &Attempt, mut skip: u64) -> io::Result<Body> {
        let batch = self
            .state
            .work
            .batch
            .as_ref()
            .ok_or(io::ErrorKind::NotFound)?;
        let pieces =
            std::iter::once(Ok(self.header(attempt).to_vec())).chain(self.store.body(batch)?);
        let rest = pieces.map(move |piece| {
            let mut piece = piece?;
            let skipped = skip.min(piece.len() as u64);
            piece.drain(..skipped as usize);
            skip -= skipped;
            Ok(piece)
        });
        Ok(Box::new(
            rest.filter(|piece| !piece.as_ref().is_ok_and(Vec::is_empty)),
        ))
    }
}
