//! Rotations, restarts and odd bytes in a real folder. The simulator adds crashes and races.

use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use logchute_buffer::disk::MemoryDisk;
use logchute_core::api::{Position, StreamId};

use crate::fs::{FileSystem, Host, unix_nanos};
use crate::{Grouping, Now, Paths, PosFile, Reading, Rules, Tailer, Text};

mod look_alikes;
mod odd_stats;
mod races;
mod scripts;
mod sparse;
mod take_over;

/// A name in one folder, or the names with one beginning if it ends in `*`.
struct Pattern(String);

impl Paths for Pattern {
    fn identity(&self) -> String {
        self.0.clone()
    }

    fn expand(&self, _: i64, now: i64) -> Vec<String> {
        let entries = fs::read_dir(crate::names::split(&self.0).0).unwrap();
        let paths = entries.map(|it| it.unwrap().path().to_str().unwrap().to_owned());
        match self.0.ends_with('*') {
            true => paths.filter(|it| self.matches(it, now)).collect(),
            false => vec![self.0.clone()],
        }
    }

    fn matches(&self, path: &str, _: i64) -> bool {
        (self.0.strip_suffix('*')).map_or(path == self.0, |start| path.starts_with(start))
    }
}

struct Rig {
    folder: tempfile::TempDir,
    fs: Arc<dyn FileSystem>,
    disk: Arc<MemoryDisk>,
    rules: Rules,
    tailer: Option<Tailer>,
    uptime: Duration,
    /// Whether the patterns are matched again in each second.
    refreshes: bool,
    /// One output: its positions, and its records since the last look.
    positions: HashMap<StreamId, Position>,
    records: Vec<String>,
}

impl Rig {
    fn new(pattern: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let rules = Rules {
            paths: Arc::new(Pattern(format!("{}/{pattern}", folder.path().display()))),
            reading: Reading {
                encoding: None,
                max_line_bytes: 1 << 20,
                grouping: Grouping::Lines,
                chunk_bytes: 1 << 20,
                chunk_records: u64::MAX,
            },
            read_from_head: true,
            rotate_wait: Duration::from_secs(5),
            flush_interval: None,
            bytes_per_second: None,
            max_open_files: 100,
        };
        let (disk, tailer, uptime, positions, records) = Default::default();
        Self {
            folder,
            fs: Arc::new(Host),
            disk,
            rules,
            tailer,
            uptime,
            refreshes: true,
            positions,
            records,
        }
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.folder.path().display())
    }

    fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let file = fs::File::options()
            .create(true)
            .append(true)
            .open(self.path(name));
        file.unwrap().write_all(bytes.as_ref()).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn point_at(&self, name: &str, text: &str) {
        self.append(name, text);
        let _ = fs::remove_file(self.path("link"));
        std::os::unix::fs::symlink(name, self.path("link")).unwrap();
    }

    fn gzip(&self, name: &str) {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        encoder
            .write_all(&fs::read(self.path(name)).unwrap())
            .unwrap();
        self.append(&format!("{name}.gz"), encoder.finish().unwrap());
        fs::remove_file(self.path(name)).unwrap();
    }

    /// Rotates `a.log` as logrotate does, and writes `text` to the new one.
    fn rotate(&self, copies: bool, packs: bool, text: &str) {
        for (number, extension) in (1..9).rev().flat_map(|it| [(it, ""), (it, ".gz")]) {
            let [from, to] =
                [number, number + 1].map(|it| self.path(&format!("a.log.{it}{extension}")));
            let _ = fs::rename(from, to);
        }
        match copies {
            true => {
                fs::copy(self.path("a.log"), self.path("a.log.1")).unwrap();
                fs::write(self.path("a.log"), "").unwrap();
            }
            false => self.rename("a.log", "a.log.1"),
        }
        if packs {
            self.gzip("a.log.1");
        }
        self.append("a.log", text);
    }

    fn now(&self) -> Now {
        let (uptime, wall) = (self.uptime, unix_nanos(SystemTime::now()));
        Now { uptime, wall }
    }

    /// Starts anew, as after a kill.
    fn start_with(&mut self, pos_file: Option<PosFile>) {
        let (places, now) = ((self.fs.clone(), self.disk.clone() as _), self.now());
        let last = |stream| self.positions.get(&stream).copied();
        self.tailer = None;
        self.tailer = Some(Tailer::open(places, self.rules.clone(), pos_file, &last, now).unwrap());
    }

    fn kill(&mut self) {
        self.tailer = None;
    }

    /// Runs for so many seconds, and returns the new records with `|` between them.
    fn run(&mut self, seconds: u32) -> String {
        if self.tailer.is_none() {
            self.start_with(None);
        }
        let mut given = Vec::new();
        for _ in 0..seconds {
            self.uptime += Duration::from_secs(1);
            let (now, tailer) = (self.now(), self.tailer.as_mut().unwrap());
            tailer.tick(now);
            if self.refreshes {
                tailer.refresh(now);
            }
            while tailer.has_turns() || tailer.must_survey(now) || tailer.must_save() {
                tailer.survey(now);
                if tailer.must_save() {
                    tailer.save().unwrap();
                }
                let Some(chunk) = tailer.next_chunk(now, |_| false) else {
                    continue;
                };
                let last = self.positions.insert(chunk.position.stream, chunk.position);
                if last != Some(chunk.position) {
                    assert!(last.is_none_or(|it| it.end <= chunk.position.start));
                    self.records.extend(chunk.texts().map(|text| match text {
                        Text::Record(it) => String::from_utf8_lossy(it).into_owned(),
                        Text::Stray(it) => format!("stray {}", String::from_utf8_lossy(it)),
                    }));
                    self.records
                        .extend((0..chunk.long_lines).map(|_| "long".to_owned()));
                }
                assert!(!given.contains(&chunk.position), "a stored chunk is back");
                given.push(chunk.position);
                tailer.stored(&chunk.path, chunk.position);
            }
        }
        std::mem::take(&mut self.records).join("|")
    }

    fn gaps(&self) -> Vec<u64> {
        let gaps = self.tailer.as_ref().unwrap().status().gaps;
        gaps.iter().map(|gap| gap.bytes).collect()
    }
}

#[test]
fn later_generations_are_read_oldest_first_and_earlier_ones_never() {
    for case in 0..32 {
        let [copies, packs, is_down, has_header, is_glob] =
            [1, 2, 4, 8, 16].map(|bit| case & bit != 0);
        let header = if has_header { "header\n" } else { "" };
        let mut rig = Rig::new(if is_glob { "a.log*" } else { "a.log" });
        rig.rules.read_from_head = false;
        rig.append("a.log", format!("{header}earliest\n"));
        rig.rotate(copies, packs, &format!("{header}earlier\n"));
        rig.rotate(copies, packs, &format!("{header}before the start\n"));
        assert_eq!(rig.run(1), "", "case {case}");
        rig.append("a.log", "1\n");
        assert_eq!(rig.run(1), "1", "case {case}");
        if is_down {
            rig.kill();
        }
        rig.append("a.log", "2\n3 has no end");
        for text in ["4\n", "", "5\n", "6\n"] {
            rig.rotate(copies, packs, &format!("{header}{text}"));
        }
        let expected = "2|3 has no end|#4|##5|#6".replace('#', &header.replace('\n', "|"));
        assert_eq!(rig.run(20), expected, "case {case}");
        rig.kill();
        rig.rotate(copies, packs, "7\n");
        assert_eq!(
            (rig.run(20), rig.gaps()),
            ("7".to_owned(), vec![]),
            "case {case}"
        );
    }
}

#[test]
fn dated_and_rising_names_keep_their_order() {
    for names in [
        ["a.log-20241231", "a.log-20250101", "a.log-20250102"],
        [
            "a-2024-05-17.9.log",
            "a-2024-05-17.10.log",
            "a-2024-05-18.0.log",
        ],
        ["a.log.1", "a.log.2", "a.log.3"],
    ] {
        let mut rig = Rig::new("a.log");
        rig.append("a.log", "start\n");
        assert_eq!(rig.run(1), "start");
        rig.kill();
        for (number, name) in (0..).zip(names) {
            rig.append("a.log", format!("{number}\n"));
            rig.rename("a.log", name);
            let time = SystemTime::now() + Duration::from_secs(10 * number);
            fs::File::open(rig.path(name))
                .unwrap()
                .set_modified(time)
                .unwrap();
        }
        rig.append("a.log.pos", "no rotation\n");
        assert_eq!(rig.run(1), "0|1|2");
    }
}

#[test]
fn a_link_is_followed_through_the_files_that_it_has_led_to() {
    let mut rig = Rig::new("link");
    rig.append("a.0516.log", "earlier\n");
    rig.point_at("a.0517.log", "1\n");
    assert_eq!(rig.run(1), "1");
    rig.kill();
    rig.append("a.0517.log", "2\n");
    rig.point_at("a.0518.log", "3\n");
    rig.point_at("a.0519.log", "4\n");
    assert_eq!(rig.run(1), "2|3|4");
}

#[test]
fn bytes_that_are_gone_are_a_gap_and_the_new_file_is_read_whole() {
    let mut rig = Rig::new("a.log");
    rig.append("a.log", "header\nfirst\nunfinished");
    assert_eq!(rig.run(1), "header|first");
    fs::write(
        rig.path("a.log"),
        "header\ncut and filled past the old end\n",
    )
    .unwrap();
    assert_eq!(rig.run(1), "header|cut and filled past the old end");
    assert_eq!(rig.gaps(), ["unfinished".len() as u64]);
    rig.kill();
    fs::remove_file(rig.path("a.log")).unwrap();
    rig.append(
        "a.log",
        "header\nanother file, most likely with the same inode\n",
    );
    assert_eq!(
        rig.run(1),
        "header|another file, most likely with the same inode"
    );
    assert_eq!(rig.gaps(), [0]);
}

#[test]
fn a_copy_that_lacks_the_last_lines_is_not_read_again() {
    for pattern in ["a.log", "a.log*"] {
        let mut rig = Rig::new(pattern);
        rig.append("a.log", "1\n2\n");
        assert_eq!(rig.run(1), "1|2");
        fs::copy(rig.path("a.log"), rig.path("a.log.1")).unwrap();
        rig.append("a.log", "3\n");
        assert_eq!(rig.run(2), "3");
        // A writer that does not append goes on at its old offset.
        fs::write(rig.path("a.log"), "\0".repeat(6) + "4\n").unwrap();
        assert_eq!((rig.run(20), rig.gaps()), ("4".to_owned(), vec![]));
    }
}

#[test]
fn a_deleted_file_is_finished_and_then_closed() {
    let mut rig = Rig::new("a*");
    rig.append("a.log", "1\n");
    assert_eq!(rig.run(1), "1");
    rig.append("a.log", "2\n3");
    fs::remove_file(rig.path("a.log")).unwrap();
    assert_eq!((rig.run(7), rig.gaps()), ("2|3".to_owned(), vec![]));
    let status = rig.tailer.unwrap().status();
    assert_eq!((status.open, status.tracked), (0, 0));
}

#[test]
fn a_packed_file_that_is_deleted_before_its_end_is_read_is_a_gap() {
    let mut rig = Rig::new("a*");
    rig.rules.max_open_files = 0;
    rig.append("a.log", "1\n");
    rig.gzip("a.log");
    rig.start_with(None);
    fs::remove_file(rig.path("a.log.gz")).unwrap();
    assert_eq!((rig.run(1), rig.gaps()), (String::new(), vec![0]));
}

#[test]
fn a_file_is_read_once_under_all_its_names() {
    let mut rig = Rig::new("a*");
    rig.append("a.log", "1\n");
    fs::hard_link(rig.path("a.log"), rig.path("also.log")).unwrap();
    assert_eq!(rig.run(2), "1");
    fs::remove_file(rig.path("also.log")).unwrap();
    rig.rename("a.log", "another.log");
    rig.append("another.log", "2\n3");
    assert_eq!(rig.run(20), "2");
    // Equal bytes do not make a copy for long.
    rig.append("another.1.log", "1\n");
    assert_eq!(rig.run(20), "1");
}

#[test]
fn a_long_line_costs_only_itself() {
    let mut rig = Rig::new("a.log");
    rig.rules.reading.max_line_bytes = 8;
    rig.append(
        "a.log",
        format!("1234567\n12345678\nnext\n{}", "x".repeat(40 << 20)),
    );
    assert_eq!(rig.run(1), "1234567|next|long");
    rig.append("a.log", "x\nlast\n");
    assert_eq!(rig.run(1), "long|last");
}

#[test]
fn a_byte_order_mark_names_the_encoding() {
    let text = "\u{feff}\u{4e0a}\u{a0a}\r\nzwei\n";
    let little = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [text.as_bytes().to_vec(), little, big] {
        let mut rig = Rig::new("a.log");
        let records = Vec::from_iter(bytes.iter().map(|&byte| {
            rig.append("a.log", [byte]);
            rig.run(1)
        }));
        assert_eq!(records.concat(), "\u{4e0a}\u{a0a}zwei");
    }
}

#[test]
fn a_trace_stays_whole_across_a_restart() {
    let mut rig = Rig::new("a.log");
    rig.rules.reading.grouping = Grouping::FirstLine(Arc::new(|line| line.starts_with(b"E")));
    (rig.rules.reading.max_line_bytes, rig.rules.flush_interval) =
        (20, Some(Duration::from_secs(4)));
    rig.append("a.log", "banner\nE1\n a\nE2\n b\n");
    assert_eq!(rig.run(2), "stray banner|E1\n a");
    rig.kill();
    rig.append("a.log", " a line that is too long\n c\n d");
    assert_eq!(rig.run(2), "");
    assert_eq!(rig.run(3), "E2\n b\n c|long");
    rig.kill();
    rig.append("a.log", "\nE3\n");
    rig.rotate(false, false, "E4\n");
    assert_eq!(rig.run(1), "stray  d|E3");
}

#[test]
fn a_busy_file_takes_turns_and_a_limit_only_delays() {
    let mut rig = Rig::new("a*");
    rig.rules.reading.chunk_records = 1;
    rig.append("a1", "1\n2\n3\n");
    rig.append("a2", "x\ny\n");
    assert_eq!(rig.run(1), "1|x|2|y|3");
    rig.rules.bytes_per_second = Some(4);
    rig.kill();
    assert_eq!(rig.run(1), "");
    rig.append("a1", "4\n5\n6\n");
    assert_eq!([rig.run(1), rig.run(1)], ["4|5", "6"]);
}
