//! The log's folder as the collector sees it. The writer and the rotator move between its calls.

use std::io;
use std::sync::Arc;

use logchute_tail::Paths;
use logchute_tail::fs::{FileSystem, OpenFile, Stat};
use parking_lot::{Mutex, MutexGuard};

use super::files::{FOLDER, Handle};
use super::log::{Log, NAME};

#[derive(Clone)]
pub struct View(pub Arc<Mutex<Log>>);

struct Descriptor(View, Handle);

impl View {
    /// The log, after whatever has happened since the last call.
    fn look(&self) -> MutexGuard<'_, Log> {
        let mut log = self.0.lock();
        // A survey makes many calls, so it would use up the lines if each counted alike.
        let share = if log.steps.is_empty() { 0.1 } else { 1.0 };
        if log.is_racing && log.random.f64() < log.scenario.races * share && !log.has_ended() {
            log.note("change between two calls");
            for _ in 0..[1, 1, 2, 6][log.random.usize(..4)] {
                log.act();
            }
        }
        log
    }
}

fn find(log: &Log, path: &str) -> io::Result<Handle> {
    let file = log.files.open(&path[FOLDER.len()..]);
    file.ok_or(io::ErrorKind::NotFound.into())
}

impl FileSystem for View {
    fn stat(&self, path: &str) -> io::Result<Stat> {
        let log = self.look();
        Ok(log.files.stat(&find(&log, path)?))
    }

    fn resolve(&self, path: &str) -> io::Result<String> {
        let log = self.look();
        let target = log.files.target(&path[FOLDER.len()..]);
        find(&log, path).map(|_| format!("{FOLDER}{target}"))
    }

    /// A name that comes or goes meanwhile may be listed or not.
    fn list(&self, _: &str) -> io::Result<Vec<(String, u64)>> {
        let before = self.look().files.entries();
        let mut log = self.look();
        let after = log.files.entries();
        let mut listed = std::collections::BTreeMap::new();
        for entry in before.iter().chain(&after) {
            if before.contains(entry) && after.contains(entry) || log.random.u8(..3) == 0 {
                listed.insert(entry.0.clone(), entry.1);
            }
        }
        let is_in = |entries: &[(String, u64)], inode| entries.iter().any(|it| it.1 == inode);
        let listed = Vec::from_iter(listed);
        if (before.iter()).any(|&(_, it)| is_in(&after, it) && !is_in(&listed, it)) {
            log.note("file missed by a listing");
        }
        Ok(listed)
    }

    fn folder_modified(&self, _: &str) -> io::Result<i64> {
        Ok(self.0.lock().files.folder_modified)
    }

    fn open(&self, path: &str) -> io::Result<Arc<dyn OpenFile>> {
        let mut log = self.look();
        let file = find(&log, path)?;
        if path.ends_with(".gz") {
            log.note("packed file opened");
        }
        Ok(Arc::new(Descriptor(self.clone(), file)))
    }
}

impl OpenFile for Descriptor {
    fn stat(&self) -> io::Result<Stat> {
        Ok(self.0.look().files.stat(&self.1))
    }

    fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize> {
        let log = self.0.look();
        let bytes = &log.files.file(&self.1).bytes;
        io::Read::read(&mut bytes.get(offset as usize..).unwrap_or_default(), into)
    }
}

impl Paths for View {
    fn identity(&self) -> String {
        "the pattern".to_owned()
    }

    fn expand(&self, _: i64, _: i64) -> Vec<String> {
        if !self.0.lock().scenario.is_glob {
            return vec![format!("{FOLDER}{NAME}")];
        }
        let names = self.list(FOLDER).unwrap().into_iter();
        names.map(|(name, _)| format!("{FOLDER}{name}")).collect()
    }

    fn matches(&self, path: &str, _: i64) -> bool {
        self.0.lock().scenario.is_glob || path[FOLDER.len()..] == *NAME
    }
}
