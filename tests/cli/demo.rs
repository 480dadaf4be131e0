//! `logchute demo`.

use std::fs;
use std::io::Write;

use serde_json::json;

use crate::support::{Setup, wait_until};

#[test]
fn the_demo_shows_what_landed_and_leaves_it_in_its_folder() {
    let setup = Setup::new("");
    let folder = "it's #{a}, 100%d [*] folder";
    for runs in 1..=2 {
        let arguments = ["demo", "--once", "--dir", folder];
        let output = setup.command().args(arguments).output().unwrap();
        let shown = String::from_utf8(output.stdout).unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
        assert!(output.status.success() && shown.contains("for trial only"));
        assert_eq!(shown.matches("\tweb.access\t").count(), 3, "{shown}");
        assert_eq!(shown.matches("\tfile.demo\t").count(), 2, "{shown}");
        assert!(shown.ends_with("It all adds up.\n"), "{shown}");
        assert_eq!(shown.matches("{ts: ").count(), 3, "{shown}");
        assert!(shown.contains("it''s #{a}, 100%d [[][*][]] folder/hdfs/warehouse/access/*/"));

        let path = shown.lines().find(|line| line.starts_with("/logs/app."));
        let stored = fs::read_to_string(setup.path(&format!("{folder}/hdfs{}", path.unwrap())));
        // The hour may turn between the runs.
        assert!((1..=runs).contains(&stored.unwrap().matches("東京").count()));
    }
}

#[test]
fn the_demo_keeps_listening_and_shows_what_others_send() {
    let setup = Setup::new("");
    let arguments = ["demo", "--dir", "trial", "--port", &setup.port.to_string()];
    let demo = setup.start_with(setup.command().args(arguments));
    demo.wait_for_log(&format!("fluentd-address=127.0.0.1:{}", setup.port));
    demo.connect().send("mine\u{1b}[2J", json!({"n": 1}));
    wait_until("the line is shown", || demo.log().contains(r#"{"n":1}"#));
    let log = fs::File::options()
        .append(true)
        .open(setup.path("trial/demo.log"));
    log.unwrap().write_all(b"my own line\n").unwrap();
    demo.wait_for_log(r#"{"message":"my own line"}"#);
    assert!(!demo.stop().contains('\u{1b}'));
}
