//! Switching from Fluentd, and back.

use super::*;

fn entry(rig: &Rig, name: &str, offset: u64) -> String {
    let inode = std::os::unix::fs::MetadataExt::ino(&fs::metadata(rig.path(name)).unwrap());
    format!("{}\t{offset:016x}\t{inode:016x}\n", rig.path(name))
}

/// A `pos_file` that is written now, and so well apart from what happens before and after it.
fn pos_file(text: &str) -> Option<PosFile> {
    let written = unix_nanos(SystemTime::now());
    std::thread::sleep(Duration::from_millis(30));
    Some(PosFile::parse(text.as_bytes(), written, false))
}

fn knows_births(rig: &Rig) -> bool {
    let knows = rig.folder.path().metadata().unwrap().created().is_ok();
    if !knows {
        eprintln!("SKIPPED: the temporary folder's file system keeps no times of birth");
    }
    knows
}

#[test]
fn fluentds_positions_are_taken_over_once_and_handed_back() {
    let mut rig = Rig::new("a*");
    rig.append("a.log", "sent\n1\n");
    rig.append("ab.log", "the inode was reused\n");
    let text = entry(&rig, "a.log", 0) + &entry(&rig, "a.log", 5) + &entry(&rig, "ab.log", 5);
    let parse = |text: &str| {
        Some(PosFile::parse(
            text.as_bytes(),
            unix_nanos(SystemTime::now()),
            false,
        ))
    };
    rig.rotate(false, false, "2\n");
    rig.start_with(parse(&text));
    let mut records = Vec::from_iter(rig.run(9).split('|').map(str::to_owned));
    records.sort();
    assert_eq!(records, ["1", "2", "the inode was reused"]);
    rig.start_with(parse(&text));
    assert_eq!(rig.run(9), "");
    let handed_back = rig.tailer.as_mut().unwrap().save_with_pos_file().unwrap();
    let others = entry(&rig, "a.log.1", 7) + &entry(&rig, "ab.log", 21);
    assert_eq!(handed_back, entry(&rig, "a.log", 2) + &others);
    rig.append("a.log", "by Fluentd\n3\n");
    rig.start_with(parse(&(entry(&rig, "a.log", 13) + &others)));
    assert_eq!(rig.run(9), "3");
}

#[test]
fn a_file_that_was_packed_or_cut_after_fluentd_stopped_is_finished() {
    for case in 0..8 {
        let [copies, packs, is_glob] = [1, 2, 4].map(|bit| case & bit != 0);
        let mut rig = Rig::new(if is_glob { "a.log*" } else { "a.log" });
        if !knows_births(&rig) {
            return;
        }
        rig.rules.read_from_head = false;
        rig.append("a.log", "a\nb\n");
        rig.rotate(copies, packs, "1\n");
        let pos_file = pos_file(&entry(&rig, "a.log", 2));
        rig.append("a.log", "2\n");
        rig.rotate(copies, packs, "3\n");
        rig.rotate(copies, packs, "4\n5\n");
        rig.start_with(pos_file);
        assert_eq!(rig.run(9), "2|3|4|5", "case {case}");
        assert_eq!(rig.gaps(), [0; 0], "case {case}");
    }
}

#[test]
fn an_offset_is_not_applied_to_a_newer_file_with_the_same_inode() {
    let mut rig = Rig::new("a.log");
    if !knows_births(&rig) {
        return;
    }
    let written = pos_file("").unwrap().modified;
    rig.append("a.log", "1\n2\n");
    let text = entry(&rig, "a.log", 2);
    rig.start_with(Some(PosFile::parse(text.as_bytes(), written, false)));
    assert_eq!((rig.run(1), rig.gaps()), ("1|2".to_owned(), vec![0]));
}
