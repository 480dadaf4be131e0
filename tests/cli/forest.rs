//! How a `forest` reads its template and cases. `buffer::forest` has its delivery.

use std::fs;

use serde_json::json;

use crate::support::{Setup, TIME, source, wait_until, webhdfs};

const HDFS: &str = "namenode $NAMENODE\nflush_interval 0\noutput_data_type json\n\
                    output_include_time false";

fn forest(lines: &str, template: &str, cases: &str) -> Setup {
    let forest = format!(
        "<match app.**>\n@type forest\n{lines}\n<template>\n{template}\n</template>\n{cases}</match>\n"
    );
    Setup::new(&(source("") + &forest))
}

fn hdfs_forest(lines: &str, template: &str, cases: &str) -> Setup {
    let lines = format!("subtype webhdfs\n{lines}");
    forest(&lines, &format!("{HDFS}\n{template}"), cases)
}

/// Whether the command succeeded, and all that it printed.
fn run(setup: &Setup, argument: &str) -> (bool, String) {
    let output = setup.command().arg(argument).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.success(), printed)
}

#[test]
fn a_tag_stays_text_and_one_that_is_the_prefix_is_kept() {
    let setup = hdfs_forest("remove_prefix app", "path /l/__TAG__/x", "");
    let collector = setup.start();
    for (tag, path) in [
        ("app.../up", "/l/~2e.~2fup/x"),
        ("app.%Y${hostname}", "/l/~25Y${hostname}/x"),
        ("app", "/l/app/x"),
    ] {
        collector.connect().send(tag, json!({}));
        setup.wait_for_lines(path, 1);
    }
    let setup = hdfs_forest("remove_prefix app\nadd_prefix new", "path /${tag}", "");
    let collector = setup.start();
    collector.connect().send("app", json!({}));
    assert_eq!(setup.wait_for_lines("/new", 1), ["new\t{}"]);
}

#[test]
fn a_template_may_leave_the_path_to_its_cases_and_other_tags_get_no_ack() {
    let case =
        "<pattern app.a>\npath /a\nfield_separator COMMA\nusername __ESCAPED_TAG__\n</pattern>\n";
    let setup = hdfs_forest("", "", case);
    let collector = setup.start();
    let refused = collector.connect().try_send("app.b", [(TIME, json!({}))]);
    assert!(refused.is_err());
    collector.wait_for_log("add a <case **>");
    collector.connect().send("app.a", json!({}));
    assert_eq!(setup.wait_for_lines("/a", 1), ["app.a,{}"]);
}

#[test]
fn a_case_adds_stores_and_replaces_those_with_its_argument() {
    let store = |argument: &str, name: &str| {
        format!("<store {argument}>\n@type webhdfs\n{HDFS}\npath /{name}/${{tag}}\n</store>\n")
    };
    let template = store("", "all") + &store("ignore_error", "old");
    let case = store("", "more") + &store("ignore_error", "new");
    let case = format!("<case app.b>\n{case}</case>\n");
    let setup = forest("subtype copy", &template, &case);
    let collector = setup.start();
    collector.connect().send("app.a", json!({}));
    collector.connect().send("app.b", json!({}));
    collector.stop();
    let expected = "/all/app.a /all/app.b /more/app.b /new/app.b /old/app.a";
    assert_eq!(setup.hdfs.paths().join(" "), expected);
}

#[test]
fn a_rule_of_rewrite_tag_filter_takes_the_tag() {
    let rewriter = "<match app.**>\n@type forest\nsubtype rewrite_tag_filter\nremove_prefix app\n\
                    <template>\nremove_tag_prefix a\n<rule>\nkey k\npattern /./\n\
                    tag __TAG_PARTS[1]__.${tag}\n</rule>\n</template>\n</match>\n";
    let setup = Setup::new(&(source("") + rewriter + &webhdfs("match **", "/${tag}")));
    let collector = setup.start();
    collector.wait_for_log("no effect in a forest");
    collector.connect().send("app.a.b", json!({ "k": "v" }));
    setup.wait_for_lines("/b.a.b", 1);
}

#[test]
fn local_files_take_the_tag_and_fluentds_chunks_are_warned_of() {
    let template = "path out/${tag_parts[1..-1]}.*.log\ntime_slice_format %Y%m%d\nformat json\n\
                    buffer_path old/__TAG__.*.buffer\nflush_interval 0";
    let setup = forest("subtype file", template, "");
    assert_eq!(run(&setup, "--dry-run").1, "The conf is valid.\n");
    fs::create_dir(setup.path("old")).unwrap();
    fs::write(setup.path("old/app.a.b5f0e3c1d2a4b6978.buffer"), "{}\n").unwrap();
    let collector = setup.start();
    collector.wait_for_log("have Fluentd flush them");
    collector.connect().send("app.a.b", json!({}));
    wait_until("the file is written", || {
        fs::read(setup.path("out/a.b.20240310_0.log")).is_ok_and(|it| it == b"{}\n")
    });
}

#[test]
fn faults_are_found_at_the_start_and_at_their_line() {
    let case = "<case app.a>\npath /a\n</case>\n";
    for (template, cases, is_valid, parts) in [
        ("", "", false, ["needs the parameter `path`", "<template>"]),
        ("path a", case, false, ["must begin with `/`", "path a"]),
        (
            "path /a\nusername ${tag_parts[1]}",
            "",
            false,
            ["`username` cannot depend on the tag", "<case THE.TAG>"],
        ),
        ("path /a\napend no", case, true, ["`append`?", "apend no"]),
        (
            "path /a",
            "<case a b>\n</case>\n",
            true,
            ["takes one pattern", "<case a b>"],
        ),
    ] {
        let (passed, printed) = run(&hdfs_forest("", template, cases), "--dry-run");
        assert_eq!(passed, is_valid, "{printed}");
        for part in parts {
            assert_eq!(printed.matches(part).count(), 1, "{part}: {printed}");
        }
    }
    let (passed, printed) = run(&forest("subtype s3", "s3_bucket ${tag}", ""), "--dry-run");
    assert!(!passed && printed.contains("no output `s3`"), "{printed}");
    assert!(printed.contains("subtype s3"), "{printed}");
}

#[test]
fn check_tries_each_case_with_a_tag_that_it_takes() {
    let lines = "remove_prefix app\nhostname node7";
    let case = "<case db.*>\npath /db/${tag_parts[1]}.${hostname}\n</case>\n";
    let setup = hdfs_forest(lines, "path /rest/${tag}.__HOSTNAME__", case);
    let (passed, printed) = run(&setup, "check");
    assert!(passed && !printed.contains("warn"), "{printed}");
    for path in ["/db/sample.node7", "/rest/sample.node7"] {
        assert!(printed.contains(path), "{printed}");
    }
}
