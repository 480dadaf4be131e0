//! The generations that stay open, so that they can be finished after they are deleted.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use logchute_core::api::StreamId;

use crate::content::Content;
use crate::fs::FileSystem;
use crate::watch::Generation;

/// So many files are unpacked at a time, since each needs a megabyte or more.
const MAX_UNPACKING: usize = 8;
/// One that has had no turn for this long, as when its output is full, makes room for another.
const UNPACKING_PAUSE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct OpenFiles {
    /// Each with the number of its last use.
    files: HashMap<StreamId, (u64, Content)>,
    uses: u64,
    /// The packed files that are being read, each with the uptime of its last turn.
    unpacking: HashMap<StreamId, Duration>,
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
        self.unpacking.remove(&stream);
    }

    pub fn has_room_to_unpack(&self) -> bool {
        self.unpacking.len() < MAX_UNPACKING
    }

    /// Whether a packed file may have its turn now.
    pub fn may_unpack(&mut self, stream: StreamId, uptime: Duration) -> bool {
        let may = self.has_room_to_unpack() || self.unpacking.contains_key(&stream);
        self.unpacking.extend(may.then_some((stream, uptime)));
        may
    }

    /// Frees the memory of the packed files that have not been read for a while.
    pub fn pause_unpacking(&mut self, uptime: Duration) {
        let is_paused = |_: &_, used: &mut Duration| uptime - *used > UNPACKING_PAUSE;
        for (stream, _) in self.unpacking.extract_if(is_paused) {
            if let Some((_, content)) = self.files.get_mut(&stream) {
                content.rewind();
            }
        }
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
        for (_, _, stream) in ranked.into_iter().take(excess) {
            if !self.unpacking.contains_key(&stream) {
                self.close(stream);
            }
        }
    }
}
