//! Faults that need a file system with odd or missing times, or a change right after a `stat`.

use std::io;
use std::time::UNIX_EPOCH;

use super::*;
use crate::fs::{OpenFile, Stat, unix_nanos};

/// Passes each `stat` of `T` through a function, which is told whether the file is open.
struct Filtered<T>(T, Arc<dyn Fn(Stat, bool) -> Stat + Send + Sync>);

impl FileSystem for Filtered<Host> {
    fn stat(&self, path: &str) -> io::Result<Stat> {
        Ok(self.1(self.0.stat(path)?, false))
    }

    fn resolve(&self, path: &str) -> io::Result<String> {
        self.0.resolve(path)
    }

    fn list(&self, folder: &str) -> io::Result<Vec<(String, u64)>> {
        self.0.list(folder)
    }

    fn folder_modified(&self, folder: &str) -> io::Result<i64> {
        self.0.folder_modified(folder)
    }

    fn open(&self, path: &str) -> io::Result<Arc<dyn OpenFile>> {
        Ok(Arc::new(Filtered(self.0.open(path)?, self.1.clone())))
    }
}

impl OpenFile for Filtered<Arc<dyn OpenFile>> {
    fn stat(&self) -> io::Result<Stat> {
        Ok(self.1(self.0.stat()?, true))
    }

    fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize> {
        self.0.read_at(into, offset)
    }
}

#[test]
fn a_cut_between_the_stat_and_the_first_marks_is_no_gap() {
    let mut rig = Rig::new("a.log");
    rig.append("a.log", "a long line\n");
    let (path, copy) = (rig.path("a.log"), rig.path("a.log.1"));
    let once = std::sync::Once::new();
    let cut = move |stat, is_open| {
        if is_open {
            once.call_once(|| {
                fs::copy(&path, &copy).unwrap();
                fs::write(&path, "2\n").unwrap();
            });
        }
        stat
    };
    rig.fs = Arc::new(Filtered(Host, Arc::new(cut)));
    let first = rig.run(1);
    rig.rotate(true, false, "3\n");
    let lines = format!("{first}|{}", rig.run(2));
    assert!(lines.ends_with("2|3"), "{lines}");
    assert_eq!(rig.gaps(), [0; 0]);
}

#[test]
fn a_later_target_with_the_inode_and_header_of_a_packed_one_is_another_file() {
    let mut rig = Rig::new("link");
    let without_birth = |mut stat: Stat, _| {
        stat.id.born = None;
        stat
    };
    rig.fs = Arc::new(Filtered(Host, Arc::new(without_birth)));
    rig.point_at("a.1.log", "h\n");
    assert_eq!(rig.run(1), "h");
    rig.point_at("a.2.log", "h\n2\n");
    assert_eq!(rig.run(1), "h|2");
    rig.kill();
    rig.append("a.1.log", "late\n");
    fs::hard_link(rig.path("a.1.log"), rig.path("a.3.log")).unwrap();
    rig.gzip("a.1.log");
    fs::write(rig.path("a.3.log"), "h\n3\n").unwrap();
    assert_eq!(rig.run(1), "late");
}

#[test]
fn files_dated_after_the_year_2262_are_followed_through_rotations() {
    let mut rig = Rig::new("a.log");
    let latest = |stat, _| Stat {
        modified: unix_nanos(UNIX_EPOCH + Duration::from_secs(400 * 365 * 86_400)),
        ..stat
    };
    rig.fs = Arc::new(Filtered(Host, Arc::new(latest)));
    rig.append("a.log", "0\n");
    assert_eq!(rig.run(1), "0");
    for number in 1..7 {
        rig.rotate(false, false, &format!("{number}\n"));
        assert_eq!(rig.run(10), number.to_string());
    }
}
