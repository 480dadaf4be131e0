//! Bodies: bytes made from records and kept, because making them again might give other bytes.

use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::disk::{Draft, File};
use crate::entry::{self, Head};
use crate::{Buffer, names};

/// Names a body. It lasts while a note refers to it, or else until the next start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BodyId(pub(crate) u64);

/// A body being written. Dropping it leaves nothing.
pub struct BodyWriter<'a> {
    buffer: &'a Buffer,
    draft: Draft<'a>,
    end: u64,
}

impl BodyWriter<'_> {
    /// Adds bytes, which are read back as one piece.
    pub fn write(&mut self, piece: &[u8]) -> io::Result<()> {
        let Buffer { reserve, disk, .. } = self.buffer;
        self.end = reserve.lend(&**disk, || {
            entry::write(&*self.draft.file, self.end, &[], piece)
        })?;
        Ok(())
    }

    /// Makes the body durable.
    pub fn finish(self) -> io::Result<BodyId> {
        let id = BodyId(fastrand::u64(..));
        self.draft.file.sync()?;
        self.draft.publish(&names::numbered(names::BODY, id.0))?;
        self.buffer
            .disk
            .sync_names()
            .inspect_err(|_| self.buffer.discard_body(id))?;
        Ok(id)
    }
}

/// The pieces of a body. Damage gives `InvalidData`.
pub struct BodyReader {
    file: Arc<dyn File>,
    offset: u64,
    end: u64,
}

impl BodyReader {
    fn piece(&mut self) -> io::Result<Vec<u8>> {
        let damaged = || io::Error::new(io::ErrorKind::InvalidData, "a kept body is damaged");
        let offset = std::mem::replace(&mut self.offset, self.end);
        let head = Head::read(&*self.file, offset, self.end)?.ok_or_else(damaged)?;
        let piece = head.payload(&*self.file)?.ok_or_else(damaged)?;
        self.offset = head.end();
        Ok(piece)
    }
}

impl Iterator for BodyReader {
    type Item = io::Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        (self.offset < self.end).then(|| self.piece())
    }
}

impl Buffer {
    /// Begins a body.
    pub fn write_body(&self) -> io::Result<BodyWriter<'_>> {
        let draft = self
            .reserve
            .lend(&*self.disk, || Draft::create(&*self.disk))?;
        Ok(BodyWriter {
            buffer: self,
            draft,
            end: 0,
        })
    }

    /// Reads a body.
    pub fn read_body(&self, id: BodyId) -> io::Result<BodyReader> {
        let file = self.disk.open(&names::numbered(names::BODY, id.0))?;
        Ok(BodyReader {
            end: file.size()?,
            file,
            offset: 0,
        })
    }

    /// Removes a body that no note was ever meant to refer to.
    pub fn discard_body(&self, id: BodyId) {
        // If the removal fails, the next start removes the file.
        let _ = self.disk.remove(&names::numbered(names::BODY, id.0));
    }
}
