//! The `mask` filter, and the ways by which text could leave ahead of it.

mod planted;

use serde_json::json;

use crate::support::{Setup, source, webhdfs};

const DETECT: &str = "detect email,card,ip,bearer,url_secret";

fn mask(pattern: &str, rule: &str) -> String {
    format!("<filter {pattern}>\n@type mask\n<rule>\n{rule}\n</rule>\n</filter>\n")
}

fn parser(pattern: &str) -> String {
    format!("<filter {pattern}>\n@type parser\nkey_name log\nformat json\n</filter>\n")
}

fn label(name: &str, rules: &str, path: &str) -> String {
    let output = webhdfs("match **", path);
    format!("<label {name}>\n{rules}{output}</label>\n")
}

fn relabel(section: &str, to: &str) -> String {
    let name = section.split(' ').next().unwrap();
    format!("<{section}>\n@type relabel\n@label {to}\n</{name}>\n")
}

/// Whether it passed, and all that it printed.
fn run(setup: &Setup, arguments: &[&str]) -> (bool, String) {
    let output = setup.command().args(arguments).output().unwrap();
    let printed = [output.stdout, output.stderr].concat();
    let printed = String::from_utf8_lossy(&printed).into_owned();
    (output.status.success(), printed)
}

#[test]
fn an_error_event_is_masked_or_withheld_only_if_a_mask_lies_ahead_of_it() {
    let (raw, masked) = (r#"{"log":"bob a@b.cc"}"#, r#"{"log":"bob [email]"}"#);
    let withheld = r#"{"withheld":"#;
    let (out, onward) = (webhdfs("match **", "/out"), relabel("match **", "@NEXT"));
    let next = |rule| onward.clone() + &label("@NEXT", &mask("**", rule), "/out");
    for (rest, expected) in [
        (mask("app", DETECT) + &out, masked),
        (mask("app", "keys user") + &out, withheld),
        (next(DETECT), masked),
        (next("pattern /^bob$/"), withheld),
        (mask("other", "keys user") + &out, raw),
    ] {
        let errors = label("@ERROR", "", "/error");
        let setup = Setup::new(&(source("") + &parser("**") + &rest + &errors));
        let collector = setup.start();
        (collector.connect()).send("app", json!({ "log": "bob a@b.cc" }));
        let line = &setup.wait_for_lines("/error", 1)[0];
        assert!(line.starts_with(expected), "{line} from {rest}");
    }
}

#[test]
fn a_masked_tag_does_not_hide_a_later_mask_from_an_error_event() {
    let filters = mask("**", DETECT) + &parser("app.**") + &mask("app.**", "keys user");
    let outputs = webhdfs("match **", "/out") + &label("@ERROR", "", "/error");
    let setup = Setup::new(&(source("") + &filters + &outputs));
    let collector = setup.start();
    (collector.connect()).send("app.a@b.cc", json!({ "log": "bob" }));
    assert!(setup.wait_for_lines("/error", 1)[0].starts_with(r#"{"withheld":"#));
}

#[test]
fn a_timeout_of_concat_is_masked_once_wherever_it_goes() {
    // A second pass would turn this replacement into another.
    let rule = "pattern /bob|x/\nreplacement xx";
    let (own, out) = (mask("**", rule), webhdfs("match **", "/out"));
    let (late, errors) = (label("@LATE", "", "/late"), label("@ERROR", "", "/error"));
    let in_late = relabel("match **", "@LATE") + &label("@LATE", &own, "/late");
    let transformer = "<filter **>\n@type record_transformer\n</filter>\n";
    for (lines, rest, path) in [
        ("timeout_label @LATE", format!("{own}{out}{late}"), "/late"),
        ("timeout_label @LATE", in_late, "/late"),
        ("", format!("{own}{out}{errors}"), "/error"),
        ("", format!("{transformer}{own}{out}{errors}"), "/out"),
    ] {
        let concat = format!(
            "<filter **>\n@type concat\nkey log\nn_lines 9\nflush_interval 0.1\n{lines}\n</filter>\n"
        );
        let setup = Setup::new(&(source("") + &concat + &rest));
        let collector = setup.start();
        collector.connect().send("app", json!({ "log": "bob" }));
        assert_eq!(setup.wait_for_lines(path, 1), [r#"{"log":"xx"}"#], "{rest}");
        assert!(
            collector
                .stop()
                .contains("stores events in its buffer unmasked")
        );
    }
}

#[test]
fn the_start_warns_of_what_lets_text_out_ahead_of_a_mask() {
    let stdout = |pattern| format!("<filter {pattern}>\n@type stdout\n</filter>\n");
    let (out, by_key) = (webhdfs("match **", "/out"), mask("app.**", "keys user"));
    let next = label("@NEXT", &by_key, "/next");
    let stores = webhdfs("store", "/raw") + &relabel("store", "@NEXT");
    let copy = format!("<match **>\n@type copy\n{stores}</match>\n");
    let rewrite = "<match **>\n@type rewrite_tag_filter\n@label @NEXT\n\
                   <rule>\nkey user\npattern /(.+)/\ntag app.$1\n</rule>\n</match>\n";
    let reform =
        |tag| format!("<match **>\n@type record_reformer\n@label @NEXT\ntag app.{tag}\n</match>\n");
    let forest = |tag| {
        format!(
            "<match **>\n@type forest\nsubtype record_reformer\n\
             <template>\n@label @NEXT\ntag app.{tag}\n</template>\n</match>\n"
        )
    };
    let onward = relabel("match **", "@NEXT");
    for (conf, expected) in [
        (stdout("app.a") + &by_key + &out, Some("<filter> prints")),
        (stdout("**") + &onward + &next, Some("<filter> prints")),
        (copy + &next, Some("<store> gets events")),
        (rewrite.to_owned() + &next, Some("<rule> makes tags")),
        (reform("${user}") + &next, Some("<match> makes tags")),
        (reform("${tag_parts[-1]}") + &next, None),
        (forest("${user}") + &next, Some("<match> makes tags")),
        (forest("fixed") + &next, None),
        (
            mask("**", "keys user") + &stdout("**") + &rewrite.replace("@NEXT", "@ROOT"),
            None,
        ),
        (stdout("other") + &by_key + &out, None),
        (by_key.clone() + &stdout("**") + &out, None),
    ] {
        let (passed, printed) = run(&Setup::new(&(source("") + &conf)), &["--dry-run"]);
        let count = printed.matches("ahead of the mask at").count();
        assert!(
            passed && count == usize::from(expected.is_some()),
            "{printed}"
        );
        assert!(printed.contains(expected.unwrap_or_default()), "{printed}");
    }
}

#[test]
fn check_shows_each_line_after_every_filter_and_asks_no_cluster() {
    let tail = "<source>\n@type tail\npath app.log\ntag app.*\nformat /^(?<user>\\w+) (?<log>.*)/\n</source>\n";
    let next = label("@NEXT", &mask("app.**", DETECT), "/out");
    let setup =
        Setup::new(&(tail.to_owned() + &parser("**") + &relabel("match **", "@NEXT") + &next));
    setup.hdfs.go_away();
    let lines = "\u{feff}bob {\"to\":\"a@b.cc\"}\r\n\r\nbob c@d.ee\r\n";
    std::fs::write(setup.path("sample"), lines).unwrap();
    let (passed, printed) = run(&setup, &["check", "--lines", "sample"]);
    let mut rest = printed.as_str();
    for expected in [
        r#" app.sample {"user":"bob","log":"{\"to\":\"a@b.cc\"}"}"#,
        "<filter **> parser at td-agent.conf:7\n",
        r#" app.sample {"to":"a@b.cc"}"#,
        "In @NEXT",
        "<filter app.**> mask",
        r#" app.sample {"to":"[email]"}"#,
        "goes to `webhdfs`\n\nLine 2: bob c@d.ee\n",
        "error: cannot parse the field `log`",
        "In the log",
        r#" app.sample {"user":"bob","log":"[email]"}"#,
    ] {
        let found = rest.split_once(expected);
        rest = found
            .unwrap_or_else(|| panic!("no {expected} in {printed}"))
            .1;
    }
    assert!(passed && !setup.path("state").exists());
    let (passed, printed) = run(&setup, &["check", "--line", "oneword"]);
    assert!(
        !passed && printed.contains("cannot parse 1 of"),
        "{printed}"
    );
}

#[test]
fn check_follows_a_line_through_a_forest_that_routes_it_again() {
    let forest = "<match raw.**>\n@type forest\nsubtype record_reformer\nremove_prefix raw\n\
                  <template>\ntag app.${tag}\n</template>\n</match>\n";
    let setup =
        Setup::new(&(forest.to_owned() + &mask("app.**", DETECT) + &webhdfs("match **", "/out")));
    let line = r#"{"to":"a@b.cc"}"#;
    let (passed, printed) = run(&setup, &["check", "--tag", "raw.web", "--line", line]);
    assert!(
        passed && printed.contains(r#" app.web {"to":"[email]"}"#),
        "{printed}"
    );
}

#[test]
fn the_example_conf_masks_as_its_comments_say() {
    let setup = Setup::new(include_str!("../../../conf/mask.conf"));
    let line = r#"{"user_id":7,"password":"x","remote":"10.1.2.3","message":"a@b.cc paid"}"#;
    let mut command = setup.command();
    command.env("MASK_KEY", "0123456789abcdef");
    let output = command.args(["check", "--line", line]).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    let expected = r#"{"user_id":"f69cf4852626eee19b92af564b9413e4","remote":"10.1.2.0","message":"[email] paid"}"#;
    assert!(printed.contains(expected), "{output:?}");
}
