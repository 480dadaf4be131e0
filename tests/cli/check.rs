//! `logchute check`.

use logchute_simhdfs::{Fault, Hop, Rule};

use crate::support::Setup;

const OUTPUT: &str = "@type webhdfs\nnamenode $NAMENODE\nusername me\n\
                      path /log/${tag}/%Y/${hostname}.log\n<format>\n@type json\n</format>";

fn setup() -> Setup {
    let setup = Setup::new(&format!("<match web.**>\n{OUTPUT}\n</match>"));
    setup.hdfs.write("/log/old", b"old");
    setup
}

/// Whether it passed, and all that it printed, with single spaces. It must leave no trace.
fn check(setup: &Setup, arguments: &[&str]) -> (bool, String) {
    let before = setup.hdfs.files();
    let output = setup
        .command()
        .arg("check")
        .args(arguments)
        .output()
        .unwrap();
    assert_eq!(setup.hdfs.files(), before);
    assert!(!setup.path("state").exists());
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    let words: Vec<&str> = printed.split_whitespace().collect();
    (output.status.success(), words.join(" "))
}

#[test]
fn every_step_passes_on_a_sound_cluster_and_the_sample_is_shown() {
    let (passed, printed) = check(&setup(), &["--record", r#"{"a":1}"#]);
    assert!(passed, "{printed}");
    for step in "name,NameNode,login,create /log/.,append,probe,read,rename,delete".split(',') {
        assert!(printed.contains(&format!("ok {step}")), "{printed}");
    }
    assert!(printed.contains("path /log/web.sample/20"), "{printed}");
    assert!(printed.contains(r#"line {"a":1} flush 20"#), "{printed}");
}

#[test]
fn the_step_that_fails_is_named() {
    type Disturbance<'a> = &'a dyn Fn(&Setup);
    let lie = Fault::FalseSuccess { keep: 0 };
    let faults: [(Disturbance, &str); 5] = [
        (&|s| s.hdfs.go_away(), "FAILED NameNode"),
        (
            &|s| s.hdfs.set_running(Hop::DataNode, 0, false),
            "FAILED create",
        ),
        (
            &|s| s.hdfs.restrict("/log", Some(Rule::OverQuota)),
            "raise the quota",
        ),
        (&|s| s.hdfs.write("/log/web.sample", b""), "not a directory"),
        (
            &|s| s.hdfs.inject("APPEND", Hop::DataNode, lie.clone()),
            "FAILED append",
        ),
    ];
    for (disturb, expected) in faults {
        let setup = setup();
        disturb(&setup);
        let (passed, printed) = check(&setup, &[]);
        assert!(!passed && printed.contains(expected), "{printed}");
    }
}

#[test]
fn a_servers_words_cannot_steer_the_terminal() {
    let setup = setup();
    let refusal = Fault::Exception("AccessControlException", "no\u{1b}[2J".into());
    setup.hdfs.inject("CREATE", Hop::NameNode, refusal);
    let (passed, printed) = check(&setup, &[]);
    assert!(
        !passed && printed.contains("[2J") && !printed.contains('\u{1b}'),
        "{printed:?}"
    );
}

#[test]
fn an_operation_that_the_cluster_lacks_is_a_warning() {
    let setup = setup();
    setup.hdfs.restrict("/log", Some(Rule::ErasureCoded));
    let (passed, printed) = check(&setup, &[]);
    assert!(passed && printed.contains("warning append"), "{printed}");
}

#[test]
fn every_store_is_checked_even_after_one_has_failed() {
    let denied = OUTPUT.replace("/log/", "/denied/");
    let stores = format!("<store>\n{denied}\n</store>\n<store>\n{OUTPUT}\n</store>");
    let setup = Setup::new(&format!("<match **>\n@type copy\n{stores}\n</match>"));
    setup.hdfs.write("/denied/old", b"");
    setup.hdfs.restrict("/denied", Some(Rule::Denied));
    let (passed, printed) = check(&setup, &[]);
    assert!(!passed && printed.contains("ok delete"), "{printed}");
    assert!(printed.contains("1 of 2 outputs cannot write"), "{printed}");
}

#[test]
fn a_given_tag_is_traced_to_the_match_that_takes_it() {
    let setup = setup();
    for (tag, taker) in [("web.a", "<match web.**> at"), ("db", "no <match>")] {
        let (_, printed) = check(&setup, &["--tag", tag]);
        assert!(printed.contains(&format!("goes to {taker}")), "{printed}");
    }
}

#[test]
fn the_late_path_is_shown_and_tried() {
    let late = "<late>\nmax_lead 1h\npath /late/%Y/${hostname}.log\n</late>";
    let setup = Setup::new(&format!("<match web.**>\n{OUTPUT}\n{late}\n</match>"));
    setup.hdfs.write("/late/old", b"old");
    let (passed, printed) = check(&setup, &[]);
    assert!(
        passed && printed.contains("late path /late/20"),
        "{printed}"
    );
    setup.hdfs.restrict("/late", Some(Rule::Denied));
    let (passed, printed) = check(&setup, &[]);
    assert!(!passed && printed.contains("FAILED create"), "{printed}");
}
