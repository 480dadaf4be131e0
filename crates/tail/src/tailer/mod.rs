//! The state of one `tail` source, which its owner steps.
//!
//! The owner calls [`Tailer::tick`] every second and [`Tailer::hint`] when it hears of a change.
//! After either it calls [`Tailer::survey`] and [`Tailer::save`] if they are due, and then
//! [`Tailer::next_chunk`] until there is none. Each chunk comes back as stored or as failed.

mod polls;
mod start;
mod status;
mod surveys;
mod turns;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use logchute_core::api::{StreamId, TailStatus};

use crate::fs::FileSystem;
use crate::open_files::OpenFiles;
use crate::pos_file::PosFile;
use crate::rules::{GroupLimit, Rules};
use crate::store::{Source, Store};
use crate::watch::Phase;
use crate::watches::Watches;

/// Follows the files of one source. Dropping it is a crash.
pub struct Tailer {
    fs: Arc<dyn FileSystem>,
    rules: Rules,
    store: Store,
    source: Source,
    watches: Watches,
    open: OpenFiles,
    /// The watches that need a survey, each with the uptime from which it may be made.
    unsurveyed: BTreeMap<Arc<str>, Duration>,
    /// The watches that wait for a turn, in order.
    queue: VecDeque<Arc<str>>,
    /// Those that were passed over, since their output is full.
    held_back: Vec<Arc<str>>,
    /// Those whose next file is packed, while enough others are being unpacked.
    awaiting_unpacking: VecDeque<Arc<str>>,
    must_save: bool,
    /// The wall time of the last refresh.
    refreshed: i64,
    ticks: usize,
    group_sizes: HashMap<GroupLimit, u64>,
    /// The counts and gaps so far. The rest is filled in when it is asked for.
    status: TailStatus,
}

impl Tailer {
    /// Whether a new generation waits for [`Tailer::save`] before it can be read.
    pub fn must_save(&self) -> bool {
        self.must_save
    }

    /// Whether the checkpoint is behind. Saving it is not urgent, since the outputs have positions.
    pub fn has_unsaved(&self) -> bool {
        !self.watches.unsaved.is_empty()
    }

    /// Brings the checkpoint up to date, and returns the streams that the outputs may forget.
    pub fn save(&mut self) -> io::Result<Vec<StreamId>> {
        let unsaved = self.watches.unsaved.iter();
        let watches = unsaved.map(|path| (&**path, self.watches.get(path)));
        self.store.save(&self.source, watches)?;
        self.must_save = false;
        for path in std::mem::take(&mut self.watches.unsaved) {
            let watch = self.watches.get_mut(&path);
            if watch.is_some_and(|it| std::mem::take(&mut it.activity.must_save)) {
                self.enqueue(&path);
            }
        }
        let mut ended = std::mem::take(&mut self.watches.ended);
        ended.retain(|(path, stream)| {
            let generation = self
                .watches
                .get_mut(path)
                .and_then(|it| it.generation(*stream));
            generation.is_none_or(|it| it.phase == Phase::Finished)
        });
        ended
            .iter()
            .for_each(|&(_, stream)| self.open.close(stream));
        Ok(ended.into_iter().map(|(_, stream)| stream).collect())
    }

    /// Saves, and returns a `pos_file` from which Fluentd could go on. Neither that nor the one that
    /// it replaces will be taken for Fluentd's own work.
    pub fn save_with_pos_file(&mut self) -> io::Result<String> {
        let text = PosFile::text(&self.watches);
        let digest = xxhash_rust::xxh3::xxh3_64(text.as_bytes());
        self.source.pos_files.truncate(1);
        self.source.pos_files.push(digest);
        self.save().map(|_| text)
    }

    /// Unlocks the checkpoint's folder.
    pub fn close(self) {
        self.store.close();
    }

    fn enqueue(&mut self, path: &Arc<str>) {
        let watch = self.watches.get_mut(path);
        if watch.is_some_and(|it| !std::mem::replace(&mut it.activity.is_queued, true)) {
            self.queue.push_back(path.clone());
        }
    }

    fn ask_for_survey(&mut self, path: &Arc<str>, not_before: Duration) {
        let time = self.unsurveyed.entry(path.clone()).or_insert(not_before);
        *time = not_before.min(*time);
    }
}
