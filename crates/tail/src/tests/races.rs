//! A change before each of the tailer's calls to the file system in turn.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicIsize, Ordering};

use super::*;
use crate::fs::{OpenFile, Stat};

struct Race {
    calls_left: AtomicIsize,
    change: Box<dyn Fn() + Send + Sync>,
}

struct Racing<T>(T, Arc<Race>);

impl<T> Racing<T> {
    fn call(&self) -> &T {
        if self.1.calls_left.fetch_sub(1, Ordering::Relaxed) == 0 {
            (self.1.change)();
        }
        &self.0
    }
}

impl FileSystem for Racing<Host> {
    fn stat(&self, path: &str) -> io::Result<Stat> {
        self.call().stat(path)
    }

    fn resolve(&self, path: &str) -> io::Result<String> {
        self.call().resolve(path)
    }

    /// Two listings are as alike as if each name always got its inode back.
    fn list(&self, folder: &str) -> io::Result<Vec<(String, u64)>> {
        let entries = self.call().list(folder)?.into_iter();
        Ok(entries.map(|(name, _)| (name, 0)).collect())
    }

    fn folder_modified(&self, folder: &str) -> io::Result<i64> {
        self.0.folder_modified(folder)
    }

    fn open(&self, path: &str) -> io::Result<Arc<dyn OpenFile>> {
        Ok(Arc::new(Racing(self.call().open(path)?, self.1.clone())))
    }
}

impl OpenFile for Racing<Arc<dyn OpenFile>> {
    fn stat(&self) -> io::Result<Stat> {
        self.call().stat()
    }

    fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize> {
        self.call().read_at(into, offset)
    }
}

/// Starts the rig that `prepare` gives, and makes `change` in its folder before one of the calls.
/// Whichever call that is, the records must be `expected`.
fn at_every_call(prepare: impl Fn() -> Rig, change: fn(&Path), expected: &str) {
    for call in 0.. {
        let mut rig = prepare();
        let folder = rig.folder.path().to_owned();
        let race = Arc::new(Race {
            calls_left: call.into(),
            change: Box::new(move || change(&folder)),
        });
        rig.fs = Arc::new(Racing(Host, race.clone()));
        rig.kill();
        let early = rig.run(1);
        if race.calls_left.load(Ordering::Relaxed) >= 0 {
            return assert!(call > 0);
        }
        let records = format!("{early}|{}", rig.run(7));
        assert_eq!(records.trim_matches('|'), expected, "call {call}");
        assert_eq!(rig.gaps(), [0; 0], "call {call}");
    }
}

#[test]
fn a_cut_during_a_survey_hides_no_copy_that_was_under_way() {
    let prepare = || {
        let mut rig = Rig::new("a.log");
        rig.append("a.log", "1\n");
        assert_eq!(rig.run(1), "1");
        rig.rotate(true, false, "2\n");
        rig.rename("a.log.1", "a.log.2");
        rig.append("a.log.1", "2\n");
        rig
    };
    let cut = |folder: &Path| fs::write(folder.join("a.log"), "three\n").unwrap();
    at_every_call(prepare, cut, "2|three");
}

#[test]
fn a_rotation_that_gives_each_name_its_inode_back_has_nothing_read_again() {
    let prepare = || {
        let mut rig = Rig::new("a.log");
        rig.append("a.log.1", "0\n");
        rig.append("a.log", "1\n2\n");
        assert_eq!(rig.run(1), "1|2");
        rig.append("a.log", "3\n");
        rig.rotate(true, false, "4\n");
        rig
    };
    let rotate = |folder: &Path| {
        fs::rename(folder.join("a.log.1"), folder.join("a.log.2")).unwrap();
        fs::copy(folder.join("a.log"), folder.join("a.log.1")).unwrap();
        fs::write(folder.join("a.log"), "5\n").unwrap();
        // The clock may not have moved since the last change.
        let folder = fs::File::open(folder).unwrap();
        folder.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    };
    at_every_call(prepare, rotate, "3|4|5");
}
