//! Kafka's plugins while their brokers are away. `tests/hadoop` has them with a real one.

use std::fs;

use crate::support::{Setup, free_port, source, webhdfs};

fn kafka_source(lines: &str) -> String {
    let brokers = format!("brokers 127.0.0.1:{}\nsocket_timeout 1", free_port());
    format!(
        "<source>\n@type kafka_group\n{brokers}\nconsumer_group g\ntopics t\n{lines}\n</source>\n"
    )
}

const STATE_HERE: &str = "<system>\nroot_dir state\n</system>\n";

/// Leaves the state of a source in the group `g` that was killed.
fn plant_unclean_state(setup: &Setup) {
    let conf = setup.path("td-agent.conf").canonicalize().unwrap();
    let state = serde_json::json!({ "Kafka1": {
        "id": "1", "conf": conf, "is_clean": false, "claim": 0, "topics": ["t"], "cursors": [],
    }});
    fs::create_dir_all(setup.path("state/logchute/kafka/g")).unwrap();
    fs::write(
        setup.path("state/logchute/kafka/g/source"),
        state.to_string(),
    )
    .unwrap();
}

/// Whether a drain is complete, and what it prints.
fn drain(setup: &Setup) -> (bool, String) {
    let output = setup
        .command()
        .args(["drain", "--timeout", "6s"])
        .output()
        .unwrap();
    (
        output.status.success(),
        String::from_utf8(output.stdout).unwrap(),
    )
}

#[test]
fn a_killed_source_that_has_left_the_conf_fails_a_drain() {
    let setup = Setup::new(&(STATE_HERE.to_owned() + &source("") + &webhdfs("match **", "/a")));
    plant_unclean_state(&setup);
    assert!(
        setup
            .start()
            .stop()
            .contains("kafka/g was not stopped cleanly")
    );
    let (is_complete, text) = drain(&setup);
    assert!(
        !is_complete && text.contains("kafka/g was not stopped cleanly"),
        "{text}"
    );
    fs::remove_dir_all(setup.path("state/logchute/kafka/g")).unwrap();
    assert!(drain(&setup).0);
}

#[cfg(not(feature = "kafka"))]
#[test]
fn a_build_without_kafka_says_how_to_get_it() {
    for conf in [
        kafka_source("") + "<match **>\n@type null\n</match>",
        source("") + "<match **>\n@type kafka2\n</match>",
    ] {
        let refusal = Setup::new(&conf).refusal();
        assert!(refusal.contains("--features kafka"), "{refusal}");
    }
}

#[cfg(feature = "kafka")]
mod with_the_feature {
    use std::collections::BTreeSet;
    use std::ffi::OsStr;
    use std::path::Path;

    use serde_json::json;

    use super::*;
    use crate::support::wait_until;

    fn marked(pattern: &str, folder: &str) -> String {
        format!(
            "<match {pattern}>\n@type webhdfs\nnamenode $NAMENODE\npath /{folder}/%Y%m%d/a.log\n\
             <complete>\n</complete>\n<buffer time>\ntimekey_wait 0\n</buffer>\n</match>\n"
        )
    }

    #[test]
    fn brokers_that_are_away_hold_up_only_the_markers_of_the_outputs_that_they_feed() {
        let outputs = marked("t", "fed") + &marked("other", "apart");
        let setup = Setup::new(&(kafka_source("") + &source("") + &outputs));
        let mut collector = setup.start();
        for tag in ["t", "other"] {
            collector.connect().send(tag, json!({}));
        }
        let has_marker = |folder| {
            setup
                .hdfs
                .read(&format!("/{folder}/20240310/_SUCCESS"))
                .is_some()
        };
        setup.wait_for_lines("/fed/20240310/a.log", 1);
        wait_until("the other marker", || has_marker("apart"));
        collector.wait_for_log("check `brokers`");
        assert!(!has_marker("fed"));

        setup.write_conf(&(source("") + &outputs));
        collector.reload();
        wait_until("the marker that waited for the source", || {
            has_marker("fed")
        });
    }

    #[test]
    fn a_drain_needs_the_brokers_only_after_a_kill() {
        let setup =
            Setup::new(&(STATE_HERE.to_owned() + &kafka_source("") + &webhdfs("match **", "/a")));
        setup.start().stop();
        assert!(drain(&setup).0);
        plant_unclean_state(&setup);
        let (is_complete, text) = drain(&setup);
        assert!(
            !is_complete && text.contains("cannot be recovered"),
            "{text}"
        );
    }

    #[test]
    fn two_sources_in_one_group_keep_their_folders_in_any_order() {
        let sources = [kafka_source(""), kafka_source("@id second")];
        let conf = |sources: &[String]| {
            STATE_HERE.to_owned() + &sources.concat() + &webhdfs("match **", "/a")
        };
        let setup = Setup::new(&conf(&sources));
        let folders = || {
            drop(setup.start());
            let entries = fs::read_dir(setup.path("state/logchute/kafka")).unwrap();
            BTreeSet::from_iter(entries.map(|it| it.unwrap().file_name()))
        };
        let first = folders();
        assert!(
            first.len() == 2 && !first.contains(OsStr::new("g")),
            "{first:?}"
        );
        for edited in [
            &[sources[1].clone(), sources[0].clone()],
            &sources[1..],
            &sources[..1],
        ] {
            setup.write_conf(&conf(edited));
            assert_eq!(folders(), first);
        }
    }

    #[test]
    fn a_partition_whose_offset_is_in_another_folder_gets_a_warning() {
        let source =
            |lines| format!("{STATE_HERE}<source>\n@type kafka\ntopics t\n{lines}\n</source>\n");
        let warns = |lines| {
            let setup = Setup::new(&(source(lines) + &webhdfs("match **", "/a")));
            let folder = setup.path("state/logchute/kafka/old");
            fs::create_dir_all(&folder).unwrap();
            fs::write(
                folder.join("source"),
                include_str!("../kafka/1/partitions/source"),
            )
            .unwrap();
            let output = setup.command().arg("--dry-run").output().unwrap();
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).contains("`offset 2`")
        };
        assert_eq!(
            ["", "offset 2", "partition 1"].map(warns),
            [true, false, false]
        );
    }

    #[test]
    fn fluentds_chunks_hold_events_which_become_messages() {
        let brokers = format!("brokers 127.0.0.1:{}", free_port());
        let buffer = "<buffer tag>\n@type file\npath old\n</buffer>";
        let setup = Setup::new(&format!(
            "{}<match **>\n@type kafka2\n{brokers}\n{buffer}\n</match>",
            source("")
        ));
        fs::create_dir(setup.path("old")).unwrap();
        let chunks = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/chunks/forward");
        for chunk in fs::read_dir(chunks).unwrap().map(Result::unwrap) {
            fs::copy(chunk.path(), setup.path("old").join(chunk.file_name())).unwrap();
        }
        drop(setup.start());
        let run = |command| {
            let output = setup
                .command()
                .args(["buffer", command, "old"])
                .output()
                .unwrap();
            String::from_utf8(output.stdout).unwrap()
        };
        let message = |(n, user)| json!({ "n": n, "user": { "id": user } }).to_string() + "\n";
        let expected = [(0, "x"), (1, "x"), (2, "x"), (4, "x"), (3, "y")].map(message);
        assert_eq!(run("export"), expected.concat());
        let list = run("list");
        assert!(
            list.contains(" app.a\n") && list.contains(" app.b\n"),
            "{list}"
        );
    }
}
