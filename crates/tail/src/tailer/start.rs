//! Opens a source from its checkpoint, and takes a new conf.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use logchute_buffer::disk::Disk;
use logchute_core::api::{Position, StreamId};

use super::Tailer;
use crate::fs::FileSystem;
use crate::listing::Listings;
use crate::pos_file::PosFile;
use crate::rules::{Now, Rules};
use crate::store::{Source, Store};
use crate::survey::Loss;
use crate::watch::Watch;
use crate::watches::Watches;

/// A watch that waits for others needs a few rounds. One that needs more gets them later.
const FIRST_ROUNDS: usize = 4;

const STALE_ENTRY: &str =
    "the file that `pos_file` names for it is gone, or cannot be told from its other rotations";

impl Tailer {
    /// Opens the checkpoint in `disk`, and finds every file. `last_position` asks the outputs.
    pub fn open(
        (fs, disk): (Arc<dyn FileSystem>, Arc<dyn Disk>),
        rules: Rules,
        pos_file: Option<PosFile>,
        last_position: &dyn Fn(StreamId) -> Option<Position>,
        now: Now,
    ) -> io::Result<Self> {
        let store = Store::open(disk)?;
        let (stored, mut watches) = (store.source()?, Watches::default());
        for mut watch in store.watches()? {
            for generation in &mut watch.generations {
                last_position(generation.stream).inspect(|&last| generation.resume(last));
            }
            watches.put(watch);
        }
        let source = stored.clone().unwrap_or(Source {
            refreshed: now.wall,
            ..Source::default()
        });
        let mut tailer = Self {
            fs,
            rules,
            store,
            refreshed: source.refreshed,
            source,
            watches,
            open: Default::default(),
            unsurveyed: BTreeMap::new(),
            queue: Default::default(),
            held_back: Vec::new(),
            awaiting_unpacking: Default::default(),
            must_save: true,
            ticks: 0,
            group_sizes: Default::default(),
            status: Default::default(),
        };
        let mut known_until = stored.map_or(i64::MAX, |it| it.refreshed);
        if let Some(pos_file) = pos_file {
            let is_known = tailer.source.pos_files.contains(&pos_file.digest)
                || known_until != i64::MAX && pos_file.modified < known_until;
            if !is_known && !pos_file.entries.is_empty() {
                tailer.import(&pos_file, now)?;
                (known_until, tailer.refreshed) = (pos_file.modified, pos_file.modified);
                tailer.source.paths.clear();
            }
            tailer.source.pos_files = vec![pos_file.digest];
        }
        tailer.begin(known_until, now);
        tailer.save()?;
        Ok(tailer)
    }

    /// Goes on with the settings of a reload.
    pub fn set_rules(&mut self, rules: Rules, now: Now) {
        self.rules = rules;
        self.begin(self.refreshed, now);
    }

    /// Under new patterns, what was written up to `known_until` is not news.
    fn begin(&mut self, known_until: i64, now: Now) {
        let paths = self.rules.paths.clone();
        let is_edited = paths.identity() != self.source.paths;
        let matched = paths.expand(self.refreshed, now.wall);
        let wanted = HashSet::<&str>::from_iter(matched.iter().map(String::as_str));
        for path in Vec::from_iter(self.watches.iter().map(|it| it.path.clone())) {
            match is_edited && !wanted.contains(&*path) && !paths.matches(&path, now.wall) {
                true => self.watches.remove(&path),
                false => self.ask_for_survey(&path, Duration::ZERO),
            }
        }
        // Known files are found first, since a new path may lead to one of them.
        self.survey(now);
        let skips_up_to = (is_edited && !self.rules.read_from_head).then_some(known_until);
        self.add_watches(matched, known_until, skips_up_to, now);
        self.source.paths = paths.identity();
        self.must_save = true;
        for _ in 0..FIRST_ROUNDS {
            self.survey(now);
        }
    }

    /// Takes Fluentd's offsets in place of this source's own.
    fn import(&mut self, pos_file: &PosFile, now: Now) -> io::Result<()> {
        let fs = self.fs.clone();
        let (mut listings, mut files) = (Listings::new(&*fs), HashSet::new());
        let mut imported = BTreeMap::<Arc<str>, Watch>::new();
        for entry in &pos_file.entries {
            let path = Arc::<str>::from(&*entry.path);
            let found = entry
                .find(&mut listings, &self.rules.reading, pos_file.modified)
                .map_err(|error| {
                    io::Error::new(
                        error.kind(),
                        format!("{path}, which `pos_file` names: {error}"),
                    )
                })?;
            let new = || Watch::new(path.clone(), i64::MAX);
            let watch = imported.entry(path.clone()).or_insert_with(new);
            match found {
                Some(found) if files.insert(found.id) => watch.generations.push(found),
                None if self.rules.paths.matches(&path, now.wall) => {
                    let (bytes, cause) = (0, STALE_ENTRY);
                    self.report(&path, &Loss { bytes, cause }, now);
                }
                _ => {}
            }
        }
        let holders = files.iter().filter_map(|&id| self.watches.holder_of(id));
        for path in Vec::from_iter(holders.cloned()) {
            self.watches.remove(&path);
        }
        for mut watch in imported.into_values() {
            watch.generations.sort_by_key(|it| it.modified);
            self.watches.put(watch);
        }
        Ok(())
    }
}
