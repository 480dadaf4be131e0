//! `mark_empty` in `<complete>`. A span is a second, and its folder is named for its Unix time.

use logchute_simhdfs::Rule;
use serde_json::json;

use crate::support::{Collector, Setup, now, source, wait_until};

fn conf(path: &str, complete: &str, buffer: &str) -> String {
    format!(
        "{}<match **>\n@type webhdfs\nnamenode $NAMENODE\npath {path}\n\
         <complete>\nmark_empty true\n{complete}\n</complete>\n<buffer time>\ntimekey 1\n\
         timekey_wait 0\nflush_mode immediate\nretry_wait 0.05\nretry_max_interval 0.2\n{buffer}\n\
         </buffer>\n</match>\n",
        source("")
    )
}

fn send(collector: &Collector, tag: &str, time: i64) {
    let event = (time, json!({ "k": "v" }));
    collector.connect().try_send(tag, [event]).unwrap();
}

/// The spans that are marked in the folders whose paths begin with `prefix`.
fn marked(setup: &Setup, prefix: &str) -> Vec<i64> {
    let second = |path: &String| {
        let second = path.strip_prefix(prefix)?.strip_suffix("/_SUCCESS")?;
        second.parse().ok()
    };
    setup.hdfs.paths().iter().filter_map(second).collect()
}

#[track_caller]
fn wait_for_marker(setup: &Setup, prefix: &str, second: i64) {
    wait_until(&format!("{prefix}{second} is marked"), || {
        marked(setup, prefix).contains(&second)
    });
}

#[track_caller]
fn assert_no_gap(seconds: &[i64]) {
    let all = seconds[0]..=seconds[seconds.len() - 1];
    assert_eq!(seconds, Vec::from_iter(all));
}

#[test]
fn every_span_is_marked_also_those_of_a_kill_and_of_an_outage() {
    let setup = Setup::new(&conf("/c/%s/${tag}/a", "", ""));
    let collector = setup.start();
    wait_for_marker(&setup, "/c/", now() + 1);
    drop(collector);
    let killed = now();
    wait_until("spans have passed", || now() > killed + 2);
    setup.hdfs.go_away();
    let collector = setup.start();
    collector.wait_for_log("no file can be written");
    setup.hdfs.come_back();
    wait_for_marker(&setup, "/c/", now());
    collector.stop();
    assert_no_gap(&marked(&setup, "/c/"));
    assert_eq!(marked(&setup, "/c/").len(), setup.hdfs.paths().len());
}

#[test]
fn each_tag_and_value_that_was_seen_has_its_own_folders() {
    let setup = Setup::new(&conf("/c/${tag}/${k}-%s/a", "", ""));
    let collector = setup.start();
    send(&collector, "a.b", now());
    send(&collector, "c/d", now());
    wait_for_marker(&setup, "/c/c~2fd/v-", now() + 1);
    drop(collector);
    let (_collector, later) = (setup.start(), now() + 2);
    for prefix in ["/c/a.b/v-", "/c/c~2fd/v-"] {
        wait_for_marker(&setup, prefix, later);
        assert_no_gap(&marked(&setup, prefix));
    }
}

#[test]
fn a_span_whose_data_waits_is_not_taken_for_empty() {
    let setup = Setup::new(&conf("/c/%s/${tag}/a", "", ""));
    let (collector, time) = (setup.start(), now() + 3);
    let stuck = format!("/c/{time}/stuck");
    setup.hdfs.restrict(&stuck, Some(Rule::Denied));
    send(&collector, "stuck", time);
    wait_for_marker(&setup, "/c/", time + 1);
    assert!(!marked(&setup, "/c/").contains(&time));
    setup.hdfs.restrict(&stuck, None);
    wait_for_marker(&setup, "/c/", time);
    assert_eq!(setup.lines(&format!("{stuck}/a")).len(), 1);
}

#[test]
fn a_span_with_a_backlog_of_an_earlier_path_is_marked_after_it() {
    let setup = Setup::new(&conf("/c/%s/old/a", "", ""));
    let (collector, time) = (setup.start(), now() + 3);
    let stuck = format!("/c/{time}/old");
    setup.hdfs.restrict(&stuck, Some(Rule::Denied));
    send(&collector, "t", time);
    drop(collector);
    setup.write_conf(&conf("/c/%s/a", "", ""));
    let collector = setup.start();
    collector.wait_for_log("waits for data of another path");
    assert!(!marked(&setup, "/c/").contains(&time));
    setup.hdfs.restrict(&stuck, None);
    wait_for_marker(&setup, "/c/", time);
}

#[test]
fn a_span_that_lost_all_its_data_is_not_taken_for_empty() {
    let secondary = "<secondary>\n@type secondary_file\ndirectory dump\n</secondary>\n</match>";
    let conf = conf("/c/%s/${tag}/a", "", "retry_max_times 1");
    let setup = Setup::new(&conf.replace("</match>", secondary));
    let (collector, time) = (setup.start(), now() + 3);
    (setup.hdfs).restrict(&format!("/c/{time}/lost"), Some(Rule::Denied));
    send(&collector, "lost", time);
    collector.wait_for_log("so it gets no marker");
    wait_for_marker(&setup, "/c/", time + 1);
    assert!(!marked(&setup, "/c/").contains(&time));
}

#[test]
fn an_empty_span_waits_for_every_collector_and_heeds_its_losses() {
    let conf = |name: &str| {
        let fleet = "collectors idle,busy\nprogress_folder /progress";
        let secondary = "<secondary>\n@type secondary_file\ndirectory dump\n</secondary>";
        let output = conf("/c/%s/${hostname}/a", fleet, "retry_max_times 1").replace(
            "</match>",
            &format!("hostname {name}\n{secondary}\n</match>"),
        );
        format!("<system>\nroot_dir {name}\n</system>\n{output}")
    };
    let setup = Setup::new(&conf("idle"));
    let idle = setup.start();
    idle.wait_for_log("waits for the collectors busy");
    drop(idle);
    assert!(marked(&setup, "/c/").is_empty());

    setup.write_conf(&conf("busy"));
    let (busy, time) = (setup.start(), now() + 3);
    (setup.hdfs).restrict(&format!("/c/{time}/busy"), Some(Rule::Denied));
    send(&busy, "a", time);
    busy.wait_for_log("so it gets no marker");
    let is_past = |path: &String| {
        let second = path.strip_prefix("/progress/busy@");
        second.is_some_and(|it| it.parse().is_ok_and(|it: i64| it > time + 1))
    };
    wait_until("its progress", || setup.hdfs.paths().iter().any(is_past));
    drop(busy);

    setup.write_conf(&conf("idle"));
    let _idle = setup.start();
    wait_for_marker(&setup, "/c/", time + 1);
    let marked = marked(&setup, "/c/");
    assert!(
        marked.contains(&(time - 1)) && !marked.contains(&time),
        "{marked:?}"
    );
}

#[test]
fn the_buffer_of_an_edited_match_does_not_stay_for_empty_spans() {
    let conf = conf("/c/%s/a", "", "");
    let setup = Setup::new(&conf);
    let collector = setup.start();
    setup.hdfs.go_away();
    send(&collector, "t", now());
    drop(collector);
    setup.hdfs.come_back();
    setup.write_conf(&conf.replace("<match **>", "<match t>"));
    setup
        .start()
        .wait_for_log("the unclaimed buffer is drained");
}

#[test]
fn settings_that_cannot_work_are_refused() {
    for (path, lines, message) in [
        ("/c/%s/a", "empty_catch_up 29d", "from 1m to 28d"),
        ("/c/${a}%s${b}/a", "", "the time between two tags or fields"),
    ] {
        let refusal = Setup::new(&conf(path, lines, "")).refusal();
        assert!(refusal.contains(message), "{refusal}");
    }
}
