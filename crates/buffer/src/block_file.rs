//! Writes blocks to a new file, which counts only once it is whole.

use std::io;

use crate::disk::{Disk, Draft, File};
use crate::entry;
use crate::index::{Block, Content, Extent, Index, Meta};

/// Each block is a transaction of its own, since the file is synced as a whole.
pub(crate) struct BlockFile<'a> {
    draft: Draft<'a>,
    end: u64,
}

impl<'a> BlockFile<'a> {
    pub fn create(disk: &'a dyn Disk) -> io::Result<Self> {
        let draft = Draft::create(disk)?;
        Ok(Self { draft, end: 0 })
    }

    pub fn push(
        &mut self,
        block: Block,
        key: &[u8],
        origin_bytes: u32,
        payload: &[u8],
    ) -> io::Result<Extent> {
        let offset = self.end;
        let meta = Meta {
            closes: true,
            synced: offset,
            segment: None,
            origin_bytes,
            content: Content::Block(block, key),
        };
        self.end = entry::write(&*self.draft.file, offset, &meta.encode(), payload)?;
        Ok(Extent {
            block,
            offset,
            stored_bytes: (self.end - offset) as u32,
        })
    }

    /// Copies a block of `from`, unless it is damaged.
    pub fn copy(&mut self, from: &dyn File, extent: &Extent) -> io::Result<Option<Extent>> {
        let Some(entry) = extent.load(from)? else {
            return Ok(None);
        };
        let parts = extent
            .key_in(&entry.head)
            .zip(Meta::decode(&entry.head.meta));
        parts
            .map(|(key, meta)| self.push(extent.block, key, meta.origin_bytes, entry.payload()))
            .transpose()
    }

    /// Makes it a sealed segment, and returns its size.
    pub fn seal(&mut self, last_segment: u64, extents: &[Extent]) -> io::Result<u64> {
        Index::write(&*self.draft.file, self.end, last_segment, extents)
    }

    /// Syncs it, so that it may be published.
    pub fn finish(self) -> io::Result<Draft<'a>> {
        self.draft.file.sync()?;
        Ok(self.draft)
    }
}
