//! What a sink knows of the paths it wrote lately. All of it is safe to forget.

use std::collections::BTreeMap;

use logchute_buffer::Key;
use logchute_webhdfs::commit::Memory;

/// How many paths are remembered between writes. Forgetting one costs a probe.
const REMEMBERED_PATHS: usize = 4096;
/// What a codec is taken to achieve until it has been seen; low, so that files are not begun early.
const ASSUMED_RATIO: f64 = 0.1;
/// The next batch is expected a little under the last, since a file that falls short costs an APPEND.
const RATIO_MARGIN: f64 = 0.9;

#[derive(Default)]
pub struct Recent {
    /// What is known of each path, with the number of its last use.
    memories: BTreeMap<Key, (Memory, u64)>,
    uses: u64,
    ratio: Option<f64>,
}

impl Recent {
    pub fn memory(&mut self, key: &Key) -> Option<&mut Memory> {
        self.memories.get_mut(key).map(|(memory, _)| memory)
    }

    /// Keeps what a run has learned. Past the limit, the older half of the paths is forgotten.
    pub fn remember(&mut self, key: &Key, memory: Memory, ratio: Option<f64>) {
        self.ratio = ratio.or(self.ratio);
        self.uses += 1;
        self.memories.insert(key.clone(), (memory, self.uses));
        if self.memories.len() > REMEMBERED_PATHS {
            let mut uses: Vec<u64> = self.memories.values().map(|(_, used)| *used).collect();
            let (_, &mut median, _) = uses.select_nth_unstable(REMEMBERED_PATHS / 2);
            self.memories.retain(|_, (_, used)| *used > median);
        }
    }

    /// The expected size of records after the codec, divided by their size before it.
    pub fn expected_ratio(&self) -> f64 {
        self.ratio.map_or(ASSUMED_RATIO, |last| last * RATIO_MARGIN)
    }
}
