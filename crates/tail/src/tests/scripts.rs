//! Rotations as scripts and logging libraries make them, and writers that do not go along.

use std::io;

use super::*;
use crate::fs::{OpenFile, Stat};

impl Rig {
    /// Sets the time of a file to so many seconds from now.
    fn touch(&self, name: &str, seconds: i64) {
        let (now, apart) = (
            SystemTime::now(),
            Duration::from_secs(seconds.unsigned_abs()),
        );
        let time = if seconds < 0 {
            now - apart
        } else {
            now + apart
        };
        let file = fs::File::open(self.path(name)).unwrap();
        file.set_modified(time).unwrap();
    }
}

#[test]
fn the_time_of_a_late_packing_does_not_turn_the_order_round() {
    let mut rig = Rig::new("a.log");
    rig.append("a.log", "1\n");
    assert_eq!(rig.run(1), "1");
    rig.kill();
    rig.append("a.log", "2\n");
    rig.rotate(false, false, "3\n");
    rig.rotate(false, false, "4\n");
    rig.gzip("a.log.2");
    rig.touch("a.log.2.gz", 10);
    assert_eq!(rig.run(9), "2|3|4");
}

#[test]
fn two_known_generations_show_the_order_whatever_the_times() {
    let mut rig = Rig::new("a.log");
    rig.append("a.log.1", "earlier\n");
    rig.append("a.log", "1\n");
    assert_eq!(rig.run(1), "1");
    rig.kill();
    for (name, text) in [("a.log.2", "2\n"), ("a.log.3", "3\n")] {
        rig.rename("a.log", name);
        rig.append("a.log", text);
    }
    assert_eq!(rig.run(9), "2|3");
}

#[test]
fn log4js_files_are_found_without_a_known_one_among_them() {
    for names in [
        [
            "a-2024-05-16-1.log",
            "a-2024-05-17-1.log",
            "a-2024-05-17-2.log",
        ],
        [
            "a.log.2024-05-16.log",
            "a.log.2024-05-17.log",
            "a.log.2024-05-18.log",
        ],
        ["a-30-12-2024.log", "a-31-12-2024.log", "a-01-01-2025.log"],
    ] {
        let mut rig = Rig::new("a.log");
        rig.append(names[0], "earlier\n");
        rig.touch(names[0], -10);
        rig.append("a.log", "");
        assert_eq!(rig.run(1), "");
        rig.kill();
        for number in [1, 2] {
            rig.append("a.log", format!("{number}\n"));
            rig.rename("a.log", names[number]);
            rig.gzip(names[number]);
            rig.touch(&format!("{}.gz", names[number]), number as i64);
        }
        rig.append("a.log", "3\n");
        assert_eq!(rig.run(9), "1|2|3", "{names:?}");
    }
}

#[test]
fn a_file_that_had_only_its_header_is_not_taken_for_an_earlier_one() {
    let mut rig = Rig::new("a.log");
    for (number, text) in [(1, "earlier\n"), (2, "1\n")] {
        rig.append("a.log", "header\n");
        if number == 2 {
            assert_eq!(rig.run(1), "header");
            rig.kill();
        }
        let name = format!("a-2024-05-17-{number}.log");
        rig.append("a.log", text);
        rig.rename("a.log", &name);
        rig.gzip(&name);
    }
    assert_eq!(rig.run(9), "1");
}

#[test]
fn a_dated_log_beside_a_file_that_stays_is_another_log() {
    let mut rig = Rig::new("a.log");
    rig.append("a.log", "1\n");
    assert_eq!(rig.run(1), "1");
    rig.kill();
    rig.append("a-2024-05-17.log", "another log\n");
    assert_eq!(rig.run(9), "");
}

#[test]
fn a_writer_that_keeps_the_rotated_file_is_followed() {
    let mut rig = Rig::new("a.log");
    rig.append("a.log", "1\n");
    assert_eq!(rig.run(1), "1");
    rig.rotate(false, false, "");
    assert_eq!(rig.run(20), "");
    rig.append("a.log.1", "2\n");
    assert_eq!(rig.run(20), "2");
    rig.append("a.log.1", "3\n");
    rig.gzip("a.log.1");
    rig.touch("a.log.1.gz", 1);
    rig.rotate(false, false, "4\n");
    assert_eq!(rig.run(20), "3|4");
}

#[test]
fn a_copy_that_is_packed_before_the_cut_is_not_read_again() {
    for pattern in ["a.log", "a.log*"] {
        let mut rig = Rig::new(pattern);
        rig.append("a.log", "1\n");
        assert_eq!(rig.run(1), "1");
        rig.kill();
        fs::copy(rig.path("a.log"), rig.path("a.log.1")).unwrap();
        rig.gzip("a.log.1");
        assert_eq!(rig.run(2), "");
        fs::write(rig.path("a.log"), "2\n").unwrap();
        assert_eq!((rig.run(20), rig.gaps()), ("2".to_owned(), vec![]));
    }
}

#[test]
fn a_format_that_cannot_be_unpacked_is_not_taken_for_lines() {
    let mut rig = Rig::new("a.log*");
    rig.append("a.log.1.xz", b"\xfd7zXZ\0\n");
    rig.append("a.log", "1\n");
    assert_eq!(rig.run(9), "1");
    let error = rig.tailer.unwrap().status().files.remove(0).error;
    assert!(error.unwrap().contains("exclude_path"));
}

/// Lets nobody read a packed file, which a mode would not do to root.
struct NoPackedFiles;

impl FileSystem for NoPackedFiles {
    fn folder_modified(&self, folder: &str) -> std::io::Result<i64> {
        Host.folder_modified(folder)
    }

    fn stat(&self, path: &str) -> io::Result<Stat> {
        Host.stat(path)
    }

    fn resolve(&self, path: &str) -> io::Result<String> {
        Host.resolve(path)
    }

    fn list(&self, folder: &str) -> io::Result<Vec<(String, u64)>> {
        Host.list(folder)
    }

    fn open(&self, path: &str) -> io::Result<Arc<dyn OpenFile>> {
        match path.ends_with(".gz") {
            true => Err(io::ErrorKind::PermissionDenied.into()),
            false => Host.open(path),
        }
    }
}

#[test]
fn an_unreadable_rotation_holds_up_its_log_only_if_it_has_unread_lines() {
    let mut rig = Rig::new("a.log");
    rig.fs = Arc::new(NoPackedFiles);
    rig.append("a.log", "earlier\n");
    rig.rotate(false, true, "1\n");
    assert_eq!(rig.run(1), "1");
    rig.rotate(false, false, "2\n");
    assert_eq!(rig.run(9), "2");
    rig.kill();
    rig.append("a.log", "3\n");
    rig.rotate(false, true, "4\n");
    assert_eq!(rig.run(9), "");
    rig.kill();
    rig.fs = Arc::new(Host);
    assert_eq!(rig.run(9), "3|4");
}

#[test]
fn few_files_are_unpacked_at_a_time() {
    for max_open_files in [0, 100] {
        let mut rig = Rig::new("a*");
        (rig.rules.reading.chunk_records, rig.rules.max_open_files) = (1, max_open_files);
        for number in 0..30 {
            rig.append(&format!("a{number}"), "begin\nend\n");
            rig.gzip(&format!("a{number}"));
        }
        let records = rig.run(1);
        let begun = records.split('|').scan(0, |begun, record| {
            *begun += if record == "begin" { 1 } else { -1 };
            Some(*begun)
        });
        let begun = Vec::from_iter(begun);
        assert_eq!((begun.len(), begun.iter().max()), (60, Some(&8)));
    }
}
