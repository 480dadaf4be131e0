//! Files that look alike, and changes at the worst moment. The simulator has found each of these.

use super::*;
use crate::content::Content;
use crate::fingerprint::Fingerprint;
use crate::read::{self, Turn};
use crate::records::Flush;
use crate::watch::{Generation, Phase, Watch};
use crate::watches::Watches;

#[test]
fn the_wait_for_a_writer_begins_at_the_rotation() {
    let mut rig = Rig::new("a.log");
    rig.append("a.log", "1\nhalf");
    assert_eq!(rig.run(20), "1");
    rig.rotate(false, false, "");
    assert_eq!(rig.run(2), "");
    rig.append("a.log.1", " a line\n");
    assert_eq!(rig.run(2), "half a line");
}

#[test]
fn a_file_that_was_seen_being_packed_is_not_read_again() {
    let mut rig = Rig::new("a.log*");
    rig.append("a.log", "1\n");
    assert_eq!(rig.run(1), "1");
    rig.rotate(false, false, "");
    rig.append("a.log.1.gz", "");
    assert_eq!(rig.run(2), "");
    rig.append("a.log", "2\n");
    assert_eq!(rig.run(2), "2");
    rig.gzip("a.log.1");
    assert_eq!((rig.run(20), rig.gaps()), (String::new(), vec![]));
}

#[test]
fn a_packed_copy_that_lacks_bytes_is_a_gap() {
    let mut rig = Rig::new("a.log");
    rig.append("a.log", "1\n");
    fs::copy(rig.path("a.log"), rig.path("a.log.1")).unwrap();
    rig.append("a.log", "lost");
    assert_eq!(rig.run(1), "1");
    fs::write(rig.path("a.log"), "").unwrap();
    rig.gzip("a.log.1");
    assert_eq!((rig.run(2), rig.gaps()), (String::new(), vec![4]));
}

#[test]
fn generations_that_begin_with_many_nuls_are_told_apart() {
    let mut rig = Rig::new("a.log");
    rig.append("a.log", "\0".repeat(50_000) + "unfinished");
    assert_eq!(rig.run(1), "");
    rig.rotate(true, false, &("\0".repeat(50_010) + "next\n"));
    assert_eq!(rig.run(1), "unfinished|next");
}

#[test]
fn a_link_is_followed_from_an_empty_file_and_through_packed_ones_with_one_header() {
    let mut rig = Rig::new("link");
    rig.point_at("a.1.log", "");
    assert_eq!(rig.run(1), "");
    rig.kill();
    for (number, text) in [(2, "h\na long line\n"), (3, "h\n3\n"), (4, "h\n4\n")] {
        rig.point_at(&format!("a.{number}.log"), text);
        rig.gzip(&format!("a.{}.log", number - 1));
    }
    assert_eq!(rig.run(1), "h|a long line|h|3|h|4");
}

#[test]
fn a_header_does_not_make_a_later_file_the_lost_copy() {
    let mut rig = Rig::new("a.log");
    rig.append("a.log", "h\n");
    assert_eq!(rig.run(1), "h");
    rig.append("a.log", "a long line\n2\n");
    assert_eq!(rig.run(1), "a long line|2");
    rig.kill();
    rig.rotate(true, false, "h\n4\n");
    rig.rotate(true, false, "h\n5\n");
    fs::remove_file(rig.path("a.log.2")).unwrap();
    assert_eq!((rig.run(1), rig.gaps()), ("h|4|h|5".to_owned(), vec![0]));
}

#[test]
fn a_lost_file_that_is_known_by_its_header_takes_no_other() {
    let mut rig = Rig::new("a.log");
    rig.rules.read_from_head = false;
    rig.append("a.log", "h\nearliest\n");
    rig.rotate(false, true, "h\nearlier\n");
    rig.rotate(false, true, "h\n");
    assert_eq!(rig.run(1), "");
    rig.kill();
    fs::remove_file(rig.path("a.log")).unwrap();
    assert_eq!((rig.run(1), rig.gaps()), (String::new(), vec![0]));
}

#[test]
fn an_empty_packed_file_does_not_own_what_gets_its_inode() {
    let mut rig = Rig::new("a.log*");
    rig.append("a.log", "");
    rig.rotate(false, true, "");
    assert_eq!(rig.run(1), "");
    rig.kill();
    // Packing onto the emptied file keeps its inode.
    fs::write(rig.path("a.log.1.gz"), "").unwrap();
    rig.append("a.log.1", "1\n");
    rig.gzip("a.log.1");
    assert_eq!(rig.run(1), "1");
}

#[test]
fn what_is_written_during_a_turn_is_not_flushed() {
    let mut rig = Rig::new("a.log");
    rig.rules.reading.grouping = Grouping::FirstLine(Arc::new(|_| true));
    rig.append("a.log", "1\n2\n3\n");
    let path = rig.path("a.log");
    let mut content = Content::open(&Host, &path).unwrap().unwrap();
    let fingerprint = Fingerprint::of_head(&mut content).unwrap();
    let mut generation = Generation::new(Phase::Rotated, &path, content.opened, fingerprint);
    rig.append("a.log", "half");
    let file = (&path.into(), &mut generation);
    let turn = read::turn(file, &mut content, &rig.rules.reading, Flush::Everything);
    let Ok(Turn::Chunk(chunk)) = turn else {
        panic!("there is no chunk");
    };
    assert_eq!(
        Vec::from_iter(chunk.texts()),
        [Text::Record(b"1"), Text::Record(b"2")]
    );
}

#[test]
fn a_cut_that_keeps_the_header_hides_no_copy() {
    let mut rig = Rig::new("a.log");
    rig.append("a.log", "h\n");
    assert_eq!(rig.run(1), "h");
    rig.append("a.log", "1\n");
    rig.rotate(true, false, "h\n2\n");
    assert_eq!(rig.run(1), "h|1|2");
    rig.rotate(true, false, "h\n3\n");
    assert_eq!(rig.run(1), "h|3");
}

#[test]
fn a_long_second_line_tells_files_apart() {
    let mut rig = Rig::new("a.log");
    rig.append("a.log", "h\n".to_owned() + &"x".repeat(5000));
    assert_eq!(rig.run(1), "h");
    fs::write(rig.path("a.log"), "h\n".to_owned() + &"y".repeat(5001)).unwrap();
    assert_eq!((rig.run(1), rig.gaps()), ("h".to_owned(), vec![5000]));
}

#[test]
fn a_link_that_has_left_an_empty_file_does_not_lose_its_late_line() {
    let mut rig = Rig::new("link");
    rig.point_at("a.1.log", "");
    assert_eq!(rig.run(1), "");
    rig.point_at("a.2.log", "");
    rig.point_at("a.3.log", "");
    assert_eq!(rig.run(1), "");
    rig.kill();
    rig.append("a.2.log", "late\n");
    rig.gzip("a.2.log");
    assert_eq!(rig.run(1), "late");
}

#[test]
fn a_packed_target_with_one_line_is_found_whichever_way_the_numbers_count() {
    let mut rig = Rig::new("link");
    for number in 1..3 {
        rig.point_at(&format!("a.log.{number}"), &format!("{number}\n"));
        assert_eq!(rig.run(1), number.to_string());
    }
    rig.kill();
    rig.point_at("a.log.3", "3\n");
    rig.gzip("a.log.1");
    rig.gzip("a.log.2");
    assert_eq!((rig.run(1), rig.gaps()), ("3".to_owned(), vec![]));
}

#[test]
fn the_watch_of_a_rotated_name_leaves_its_packed_form_to_the_owner() {
    let mut rig = Rig::new("a.log*");
    rig.append("a.log", "1\n");
    assert_eq!(rig.run(1), "1");
    rig.rotate(false, false, "2\n");
    assert_eq!(rig.run(2), "2");
    rig.gzip("a.log.1");
    assert_eq!((rig.run(20), rig.gaps()), (String::new(), vec![]));
}

#[test]
fn a_short_copy_is_found_again_when_an_output_is_ahead_of_it() {
    let mut rig = Rig::new("a.log");
    rig.append("a.log", "1\n2\n");
    assert_eq!(rig.run(1), "1|2");
    fs::copy(rig.path("a.log"), rig.path("a.log.1")).unwrap();
    rig.append("a.log", "3\n");
    let (now, tailer) = (rig.now(), rig.tailer.as_mut().unwrap());
    tailer.tick(now);
    let position = tailer.next_chunk(now, |_| false).unwrap().position;
    rig.positions.insert(position.stream, position);
    fs::write(rig.path("a.log"), "").unwrap();
    assert_eq!(rig.run(1), "");
    rig.kill();
    assert_eq!((rig.run(1), rig.gaps()), (String::new(), vec![]));
}

#[test]
fn a_target_that_has_its_own_watch_is_not_read_through_the_link_too() {
    let mut rig = Rig::new("a*");
    let point_at = |rig: &Rig, name| {
        let _ = fs::remove_file(rig.path("a"));
        std::os::unix::fs::symlink(name, rig.path("a")).unwrap();
    };
    rig.append("a1", "1\n");
    point_at(&rig, "a1");
    assert_eq!(rig.run(2), "1");
    rig.append("a2", "2\n");
    assert_eq!(rig.run(2), "2");
    rig.kill();
    rig.gzip("a2");
    rig.append("a3", "3\n");
    point_at(&rig, "a3");
    assert_eq!((rig.run(20), rig.gaps()), ("3".to_owned(), vec![]));
}

#[test]
fn a_rotated_file_that_was_passed_over_while_empty_gives_its_late_line() {
    let mut rig = Rig::new("a.log");
    rig.append("a.log", "1\n");
    assert_eq!(rig.run(1), "1");
    for text in ["", "2\n", "3\n"] {
        rig.rotate(false, false, text);
    }
    assert_eq!(rig.run(1), "2|3");
    rig.kill();
    rig.append("a.log.2", "late\n");
    assert_eq!((rig.run(1), rig.gaps()), ("late".to_owned(), vec![]));
}

#[test]
fn a_path_that_was_missing_for_a_moment_does_not_count_as_rotated() {
    let mut rig = Rig::new("a.log*");
    rig.append("a.log", "1\n");
    assert_eq!(rig.run(1), "1");
    rig.rename("a.log", "a.log.1");
    assert_eq!(rig.run(1), "");
    rig.append("a.log", "half");
    rig.refreshes = false;
    assert_eq!(rig.run(20), "");
    rig.append("a.log", " a line\n");
    assert_eq!(rig.run(1), "half a line");
}

#[test]
fn a_long_line_after_a_header_hides_nothing_of_the_next_file() {
    let mut rig = Rig::new("a.log");
    rig.rules.reading.max_line_bytes = 8;
    rig.append("a.log", "h\n".to_owned() + &"x".repeat(10));
    assert_eq!(rig.run(1), "h");
    rig.rotate(true, false, "h\n1\n2\n3\n4\n5\n6\n7\n");
    assert_eq!(rig.run(1), "h|long|1|2|3|4|5|6|7");
}

#[test]
fn a_long_line_is_searched_again_only_when_its_file_gains_marks() {
    let rig = Rig::new("a");
    let open = || Content::open(&Host, &rig.path("a")).unwrap().unwrap();
    rig.append("a", "h\nxxxx");
    let fingerprint = Fingerprint::of_head(&mut open()).unwrap();
    let mut generation = Generation::new(Phase::Current, "a", open().opened, fingerprint);
    generation.progress.long_line = 2..6;
    generation.complete_head(&mut open()).unwrap();
    assert_eq!(generation.progress.long_line, 2..6);

    fs::write(rig.path("a"), "h\n1\n2\n3\n").unwrap();
    generation.complete_head(&mut open()).unwrap();
    assert_eq!(generation.progress.long_line, 0..0);
}

#[test]
fn a_reused_inode_has_its_owner_whichever_watches_hold_it_too() {
    let rig = Rig::new("a*");
    let holder = |name: &str, text: &str| {
        fs::write(rig.path("a"), text).unwrap();
        let mut content = Content::open(&Host, &rig.path("a")).unwrap().unwrap();
        let fingerprint = Fingerprint::of_head(&mut content).unwrap();
        let generation = Generation::new(Phase::Finished, name, content.opened, fingerprint);
        let mut watch = Watch::new(name.into(), 0);
        watch.generations.push(generation);
        watch
    };
    let (deleted, present) = (holder("deleted", "1\n"), holder("present", "2\n"));
    let mut content = Content::open(&Host, &rig.path("a")).unwrap().unwrap();
    let mut owner = |watches: &Watches| {
        let owner = watches.owner_of(&mut content).unwrap();
        owner.map(|(watch, _)| watch.path.clone())
    };
    for order in [[&deleted, &present], [&present, &deleted]] {
        let mut watches = Watches::default();
        order.into_iter().for_each(|it| watches.put(it.clone()));
        assert_eq!(owner(&watches).as_deref(), Some("present"));
        watches.remove(&deleted.path);
        assert_eq!(owner(&watches).as_deref(), Some("present"));
        watches.remove(&present.path);
        assert_eq!(owner(&watches), None);
    }
}

#[test]
fn a_copy_that_was_empty_at_first_is_left_to_the_watch_of_its_original() {
    let mut rig = Rig::new("a.log*");
    rig.append("a.log", "");
    assert_eq!(rig.run(1), "");
    rig.append("a.log.1", "");
    assert_eq!(rig.run(1), "");
    // The original has had this line only between two polls.
    rig.append("a.log.1", "1\n");
    assert_eq!(rig.run(1), "1");
    rig.gzip("a.log.1");
    rig.rename("a.log.1.gz", "a.log.2.gz");
    rig.append("a.log", "2\n");
    assert_eq!((rig.run(20), rig.gaps()), ("2".to_owned(), vec![]));
}

#[test]
fn a_watch_does_not_hand_its_file_to_itself_because_another_has_its_inode() {
    let mut rig = Rig::new("a*");
    rig.append("az", "1\n");
    assert_eq!(rig.run(1), "1");
    // The packed file gets the inode, and is found before the next poll.
    rig.rename("az", "am.gz");
    fs::write(rig.path("am.gz"), "").unwrap();
    rig.append("am", "2\n");
    rig.gzip("am");
    let (now, tailer) = (rig.now(), rig.tailer.as_mut().unwrap());
    tailer.refresh(now);
    tailer.survey(now);
    tailer.save().unwrap();
    rig.start_with(None);
    assert_eq!(rig.run(1), "2");
}

#[test]
fn a_target_that_is_packed_while_its_link_is_away_hides_no_later_one() {
    let mut rig = Rig::new("link");
    rig.point_at("a.1.log", "1\n");
    assert_eq!(rig.run(1), "1");
    rig.kill();
    rig.point_at("a.2.log", "2\n");
    rig.gzip("a.1.log");
    let packed = fs::File::open(rig.path("a.1.log.gz")).unwrap();
    let later = SystemTime::now() + Duration::from_secs(60);
    packed.set_modified(later).unwrap();
    fs::remove_file(rig.path("link")).unwrap();
    assert_eq!(rig.run(1), "");
    rig.point_at("a.3.log", "3\n");
    assert_eq!(rig.run(1), "2|3");
}

#[test]
fn a_copy_that_ends_before_a_long_line_is_finished() {
    let mut rig = Rig::new("a.log");
    rig.rules.reading.max_line_bytes = 8;
    rig.append("a.log", "1\n2\n");
    assert_eq!(rig.run(1), "1|2");
    fs::copy(rig.path("a.log"), rig.path("a.log.1")).unwrap();
    rig.append("a.log", "x".repeat(20));
    assert_eq!(rig.run(1), "");
    fs::write(rig.path("a.log"), "3\n").unwrap();
    assert_eq!((rig.run(7), rig.gaps()), ("3".to_owned(), vec![20]));
}
