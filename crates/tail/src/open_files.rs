//! The generations that stay open, so that they can be finished after they are deleted.

use std::collections::HashMap;
use std::io;

use logchute_core::api::StreamId;

use crate::content::Content;
use crate::fs::FileSystem;
use crate::watch::Generation;

#[derive(Default)]
pub struct OpenFiles {
    /// Each with the number of its last use.
    files: HashMap<StreamId, (u64, Content)>,
    uses: u64,
    pub opened: u64,
}

impl OpenFiles {
    pub fn len(&self) -> usize {
        self.files.len()
    }

    pub fn get(&mut self, stream: StreamId) -> Option<&mut Content> {
        self.files.get_mut(&stream).map(|(_, content)| content)
    }

    /// `None` if the generation is neither open nor at its place.
    pub fn open(
        &mut self,
        fs: &dyn FileSystem,
        generation: &Generation,
    ) -> io::Result<Option<&mut Content>> {
        if !self.files.contains_key(&generation.stream) {
            let content = Content::open(fs, &generation.place)?;
            let Some(content) = content.filter(|it| it.opened.id == generation.id) else {
                return Ok(None);
            };
            self.opened += 1;
            self.files.insert(generation.stream, (0, content));
        }
        self.uses += 1;
        let entry = self.files.get_mut(&generation.stream);
        Ok(entry.map(|(used, content)| {
            *used = self.uses;
            content
        }))
    }

    pub fn close(&mut self, stream: StreamId) {
        self.files.remove(&stream);
    }

    /// Above `limit`, closes a quarter more than it must, so that it seldom sorts. Files that are
    /// still at their place go first, since they can be opened again, and of those the longest unused.
    pub fn limit(&mut self, limit: usize, rotated: impl FnOnce() -> Vec<StreamId>) {
        if self.files.len() <= limit {
            return;
        }
        let rotated = std::collections::HashSet::<StreamId>::from_iter(rotated());
        let rank = |(&stream, &(used, _)): (&StreamId, &(u64, Content))| {
            (rotated.contains(&stream), used, stream)
        };
        let mut ranked = Vec::from_iter(self.files.iter().map(rank));
        ranked.sort_unstable();
        let excess = ranked.len() - (limit - limit / 4);
        // Opening a packed file again would unpack it from its start for each chunk.
        let newest = self.uses;
        for (_, used, stream) in ranked.into_iter().take(excess) {
            if used != newest || !self.files[&stream].1.is_packed() {
                self.close(stream);
            }
        }
    }
}
