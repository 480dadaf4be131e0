//! `logchute check` with `tail` sources.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::{Setup, webhdfs};

const NULL: &str = "<match **>\n@type null\n</match>\n";
const LINE: &str = "{\"n\":1,\"time\":86400}\n";

fn setup(lines: &str, output: &str, files: &[(&str, &str)]) -> Setup {
    let setup = Setup::new(&format!(
        "<source>\n@type tail\ntag app.*\nread_from_head true\n{lines}\n\
         <parse>\n@type json\n</parse>\n</source>\n{output}"
    ));
    for (name, text) in files {
        fs::write(setup.path(name), text).unwrap();
    }
    setup
}

/// Requires the verdict, and each of `expected` in what is printed, with single spaces.
#[track_caller]
fn check(setup: &Setup, passes: bool, expected: &[&str]) -> String {
    let output = setup
        .command()
        .env("TZ", "UTC")
        .arg("check")
        .output()
        .unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    let printed = Vec::from_iter(printed.split_whitespace()).join(" ");
    assert_eq!(output.status.success(), passes, "{printed}");
    for text in expected {
        assert!(printed.contains(text), "no {text:?} in {printed}");
    }
    printed
}

#[test]
fn the_files_that_match_are_listed_with_their_first_events_and_nothing_is_stored() {
    let windows = format!("\u{feff}{}", LINE.replace('\n', "\r\n"));
    let late = LINE.repeat(50) + "\n\u{1b}[2J\n";
    let files = [
        ("a.log", &*windows),
        ("b.log", ""),
        ("c.log", &late),
        ("old.log", "x\n"),
    ];
    let lines = "path *.log,later\nexclude_path old.log\npath_key file\npos_file pos";
    let setup = setup(lines, NULL, &files);
    let expected = [
        "ok file a.log: can be read; 1 of 1 record parsed",
        r#"event 1970-01-02T00:00:00+00:00 app.a.log {"n":1,"file":"a.log"}"#,
        "ok file b.log: can be read, and has no line yet",
        "warning file c.log: can be read; 50 of 51 records parsed",
        r"\u{1b}[2J",
        "warning file later: no regular file is there yet",
    ];
    let printed = check(&setup, true, &expected);
    assert!(!printed.contains("old.log") && !printed.contains('\u{1b}'));
    for name in ["state", "pos", "pos.logchute"] {
        assert!(!setup.path(name).exists(), "{name}");
    }
}

#[test]
fn a_file_that_would_give_no_event_fails_even_behind_many_sound_ones() {
    let setup = setup("path *.log,z", &webhdfs("match app.**", "/a"), &[]);
    for number in 0..25 {
        fs::write(setup.path(&format!("{number}.log")), LINE).unwrap();
    }
    check(
        &setup,
        true,
        &["ok file and 15 more", "Every output can write"],
    );

    symlink("z", setup.path("z")).unwrap();
    check(
        &setup,
        false,
        &[
            "FAILED file z: cannot be read",
            "1 of 1 `tail` source",
            "ok delete",
        ],
    );
    fs::remove_file(setup.path("z")).unwrap();
    fs::write(setup.path("z"), "plain text\n").unwrap();
    check(
        &setup,
        false,
        &["FAILED file z: can be read; 0 of 1", ": plain text"],
    );
}

#[test]
fn what_the_conf_allows_for_is_a_warning() {
    check(
        &setup("path *.log", NULL, &[]),
        true,
        &["warning path *.log finds no file"],
    );
    let setup = setup(
        "path a\nemit_unmatched_lines true",
        NULL,
        &[("a", "text\n")],
    );
    check(
        &setup,
        true,
        &["warning file a", "passed on as `unmatched_line`"],
    );
}

#[test]
fn it_works_beside_a_collector_and_takes_no_line_from_it() {
    let setup = setup(
        "path a.log",
        &webhdfs("match app.**", "/a"),
        &[("a.log", LINE)],
    );
    let collector = setup.start();
    setup.wait_for_lines("/a", 1);
    check(&setup, true, &["1 of 1 record parsed"]);
    collector.stop();

    let file = fs::File::options().append(true).open(setup.path("a.log"));
    std::io::Write::write_all(&mut file.unwrap(), b"{\"n\":2}\n").unwrap();
    check(&setup, true, &["2 of 2 records parsed"]);
    let _collector = setup.start();
    assert_eq!(setup.wait_for_lines("/a", 2), [r#"{"n":1}"#, r#"{"n":2}"#]);
}
