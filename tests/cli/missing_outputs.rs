//! `--allow-missing-outputs`.

use std::fs::{self, File};
use std::io::Write;

use serde_json::json;

use crate::support::{Collector, Setup, TIME, pack, source, webhdfs};

const TDLOG: &str = "<match td.**>\n@type tdlog\napikey SECRET\n<buffer>\n</buffer>\n</match>\n";

fn start(setup: &Setup) -> Collector {
    setup.start_with(setup.command().arg("--allow-missing-outputs"))
}

#[test]
fn only_the_flag_or_its_variable_lets_a_missing_type_start() {
    let setup = Setup::new(&(source("") + TDLOG + &webhdfs("match **", "/a")));
    assert!(setup.refusal().contains("--allow-missing-outputs"));
    for argument in ["--dry-run", "check"] {
        let mut command = setup.command();
        command.env("LOGCHUTE_ALLOW_MISSING_OUTPUTS", "1");
        assert!(command.arg(argument).output().unwrap().status.success());
    }
    let mut collector = start(&setup);
    collector.reload();
    collector.wait_for_log("reloaded the conf");
    assert!(!collector.stop().contains("SECRET"));
}

#[test]
fn its_events_get_no_ack_and_few_log_lines_while_other_tags_are_stored() {
    let setup = Setup::new(&(source("") + TDLOG + &webhdfs("match **", "/a")));
    let collector = start(&setup);
    for n in 0..50 {
        let (tag, event) = (format!("td.{n}"), (TIME, json!({})));
        assert!(collector.connect().try_send(&tag, [event]).is_err());
    }
    collector.connect().send("app", json!({}));
    setup.wait_for_lines("/a", 1);
    let log = collector.stop();
    assert!(log.contains(r#"events tagged "td.0" get no ack"#), "{log}");
    assert!(log.matches("no output `tdlog`").count() <= 4, "{log}");
}

#[test]
fn a_sender_without_acks_keeps_its_connection_and_its_other_events() {
    let setup = Setup::new(&(source("") + TDLOG + &webhdfs("match **", "/a")));
    let collector = start(&setup);
    let mut sender = collector.connect();
    let frames = ["app", "td.a", "app"].map(|tag| pack(&json!([tag, TIME, {}])));
    sender.stream.write_all(&frames.concat()).unwrap();
    sender.send("app", json!({}));
    assert_eq!(setup.wait_for_lines("/a", 3).len(), 3);
    collector.wait_for_log("came without an ack and are lost");
}

/// Behind a `relabel`, the input cannot tell that the files are for different outputs.
#[test]
fn tail_reads_other_files_and_keeps_the_lines_until_there_is_an_output() {
    const REFUSED_FILES: usize = 400;
    let conf = |td: &str| {
        let tail = "<source>\n@type tail\npath td/*,other/*\npos_file a.pos\ntag *\n\
                    read_from_head true\n<parse>\n@type json\n</parse>\n</source>\n";
        let relabel = "<match **>\n@type relabel\n@label @OUT\n</match>\n";
        let other = webhdfs("match **", "/other");
        source("") + &format!("{tail}{relabel}<label @OUT>\n{td}{other}</label>\n")
    };
    let setup = Setup::new(&conf(&TDLOG.replace("td.**", "**.td.*")));
    for folder in ["td", "other"] {
        fs::create_dir(setup.path(folder)).unwrap();
    }
    for n in 0..REFUSED_FILES {
        fs::write(setup.path(&format!("td/{n}")), format!("{{\"n\":{n}}}\n")).unwrap();
    }
    let mut other = File::create(setup.path("other/a")).unwrap();
    let mut collector = start(&setup);
    collector.wait_for_log("will be read again");
    for count in 1..=3 {
        writeln!(other, "{{}}").unwrap();
        setup.wait_for_lines("/other", count);
    }
    assert!(collector.log().matches("no output `tdlog`").count() <= 3);

    setup.write_conf(&conf(&webhdfs("match **.td.*", "/td")));
    collector.reload();
    setup.wait_for_lines("/td", REFUSED_FILES);
    collector.stop();
    assert_eq!(setup.lines("/td").len(), REFUSED_FILES);
}
