//! Sparse files, whose holes are far too large to read.

use super::*;

const HOLE_BYTES: u64 = 1 << 40;

fn add_hole(rig: &Rig, name: &str) {
    rig.append(name, "");
    let file = fs::File::options()
        .write(true)
        .open(rig.path(name))
        .unwrap();
    let length = file.metadata().unwrap().len();
    file.set_len(length + HOLE_BYTES).unwrap();
}

#[test]
fn a_hole_at_the_start_is_passed_over_and_holds_up_no_other_file() {
    let mut rig = Rig::new("a*");
    add_hole(&rig, "a.lastlog");
    rig.append("a.log", "1\n");
    assert_eq!(rig.run(2), "1");
    rig.append("a.lastlog", "2\n");
    assert_eq!(rig.run(2), "2");
    rig.kill();
    rig.append("a.lastlog", "3\n");
    assert_eq!(rig.run(2), "3");
}

#[test]
fn a_later_hole_is_part_of_a_long_line() {
    let mut rig = Rig::new("a.log");
    rig.append("a.log", "1\nlong");
    add_hole(&rig, "a.log");
    assert_eq!(rig.run(2), "1");
    rig.append("a.log", "line\n2\n");
    assert_eq!(rig.run(2), "long|2");
}
