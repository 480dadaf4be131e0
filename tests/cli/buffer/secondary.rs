//! `<secondary>`.

use std::fs;

use logchute_simhdfs::{Rule, SimHdfs};
use serde_json::json;

use super::{Site, files_below, numbers, output, send, text};
use crate::support::{TIME, free_port, wait_until};

fn conf(secondary: &str) -> String {
    let lines =
        format!("path /denied/${{tag}}/%Y%m%d.${{k}}\n<secondary>\n{secondary}\n</secondary>");
    output("**", &lines, "retry_max_times 2")
}

fn failing(secondary: &str) -> Site {
    let site = Site::new(&conf(secondary));
    site.hdfs.restrict("/denied", Some(Rule::Denied));
    site
}

#[test]
fn secondary_file_numbers_its_dumps_and_the_primary_gets_later_events_again() {
    let site = failing("@type secondary_file\ndirectory dump");
    let collector = site.start();
    send(&collector, "a", 0..3);
    site.expect_local("dump", &[("dump.bin.0", &text(0..3))]);
    send(&collector, "a", 3..5);
    site.expect_local(
        "dump",
        &[("dump.bin.0", &text(0..3)), ("dump.bin.1", &text(3..5))],
    );
    site.hdfs.restrict("/denied", None);
    send(&collector, "a", 5..6);
    site.expect_counts(json!({ "received": 6, "written": 1, "diverted": 5 }));
}

#[test]
fn the_secondarys_path_takes_the_placeholders_of_the_primarys() {
    for (secondary, name) in [
        (
            "@type secondary_file\ndirectory dump/${tag[1]}\nbasename ${k}.%m%d\nappend true\ncompress gzip",
            "b/x~2fy.0310.gz",
        ),
        (
            "@type file\npath dump/${tag}-${k}",
            "a.b-x~2fy.20240310_0.log",
        ),
    ] {
        let site = failing(secondary);
        let collector = site.start();
        collector
            .connect()
            .try_send("a.b", [(TIME, json!({ "k": "x/y" }))])
            .unwrap();
        site.expect_local("dump", &[(name, "{\"k\":\"x/y\"}\n")]);
    }
}

#[test]
fn values_that_share_the_primarys_file_keep_its_order_and_part_at_the_secondary() {
    let secondary = "<secondary>\n@type secondary_file\ndirectory dump/${a}\n\
                     basename ${$.b}.${tag}.%H\nappend true\n</secondary>";
    let conf = output(
        "**",
        &format!("path /log/${{a}}_${{b}}\n{secondary}"),
        "retry_max_times 0",
    );
    let site = Site::new(&conf.replace("<buffer []>", "<buffer time>\ntimekey 1h"));
    let (long, short) = (
        json!({ "a": "x_y", "b": "z" }),
        json!({ "a": "x", "b": "y_z" }),
    );
    let events = [
        (TIME, &long),
        (TIME, &short),
        (TIME, &long),
        (TIME + 3600, &long),
    ];
    let events = events.map(|(time, record)| (time, record.clone()));
    let collector = site.start();
    collector.connect().try_send("t", events.clone()).unwrap();
    let lines = events.clone().map(|(_, record)| record.to_string());
    assert_eq!(site.wait_for_lines("/log/x_y_z", 4), lines);

    site.hdfs.restrict("/log", Some(Rule::Denied));
    collector.connect().try_send("t", events).unwrap();
    let (long, short) = (format!("{long}\n"), format!("{short}\n"));
    site.expect_local(
        "dump",
        &[
            ("x_y/z.t.12", &long.repeat(2)),
            ("x/y_z.t.12", &short),
            ("x_y/z.t.13", &long),
        ],
    );
}

#[test]
fn a_forward_output_keeps_its_chunk_keys_for_its_secondary() {
    let conf = |keys: &str| {
        format!(
            "<match **>\n@type forward\n<server>\nhost 127.0.0.1\nport {}\n</server>\n\
             <buffer {keys}>\nflush_mode immediate\nretry_max_times 0\n</buffer>\n<secondary>\n\
             @type secondary_file\ndirectory dump\nbasename ${{n}}\n</secondary>\n</match>\n",
            free_port()
        )
    };
    let site = Site::new(&conf("tag"));
    assert!(site.refusal().contains("write `<buffer tag,n>`"));
    site.edit(&conf("tag,n"));
    let collector = site.start();
    send(&collector, "a", 1..3);
    wait_until("both dumps", || {
        site.local_files("dump").keys().eq(["1.0", "2.0"])
    });
}

#[test]
fn a_secondary_that_is_added_later_has_the_tag_and_says_which_key_is_unknown() {
    let site = Site::new(&output("**", "path /denied/a", ""));
    site.leave_backlog("a.b", 0..2);
    site.hdfs.restrict("/denied", Some(Rule::Denied));
    let lines = "path /denied/a\n<secondary>\n@type secondary_file\ndirectory dump\n\
                 basename ${tag[1]}.${n}\n</secondary>";
    site.edit(&output("**", lines, "retry_max_times 0").replace("<buffer []>", "<buffer n>"));
    let collector = site.start();
    site.expect_local("dump", &[("b.unknown.0", &text(0..2))]);
    collector.wait_for_log("stored before the conf needed this key");
}

#[test]
fn another_cluster_takes_over_in_an_outage() {
    let other = SimHdfs::start();
    let site = Site::new(&conf(&format!(
        "namenode {}\npath /spare/${{tag}}",
        other.namenode()
    )));
    site.hdfs.go_away();
    let collector = site.start();
    send(&collector, "a", 0..9);
    wait_until("it is there", || {
        other.read("/spare/a") == Some(text(0..9).into())
    });
    site.expect_counts(json!({ "received": 9, "diverted": 9 }));
}

#[test]
fn what_the_secondary_cannot_write_either_is_set_aside() {
    let site = failing("@type secondary_file\ndirectory dump");
    fs::write(site.path("dump"), "a file is in the folder's way").unwrap();
    let collector = site.start();
    send(&collector, "a", 0..3);
    collector.wait_for_log("the events are set aside");
    assert_eq!(site.buffer("export state --aside"), (true, text(0..3)));
    fs::remove_file(site.path("dump")).unwrap();
    assert!(site.buffer("requeue state").0);
    site.expect_local("dump", &[("dump.bin.0", &text(0..3))]);
}

#[test]
fn each_event_is_diverted_once_whenever_the_process_is_killed() {
    let site = Site::new(
        &conf("@type secondary_file\ndirectory dump\nappend true").replace("times 2", "times 0"),
    );
    site.hdfs.go_away();
    let rounds = 25;
    for round in 0..rounds {
        let collector = site.start();
        send(&collector, "a", round * 500..(round + 1) * 500);
        std::thread::sleep(std::time::Duration::from_millis(round * 2));
    }
    let collector = site.start();
    let dumped = || fs::read_to_string(site.path("dump/dump.bin")).unwrap_or_default();
    wait_until("all is dumped", || {
        dumped().len() >= text(0..rounds * 500).len()
    });
    collector.stop();
    assert_eq!(numbers(&dumped()), Vec::from_iter(0..rounds * 500));
    let left = files_below(&site.path("state"));
    assert!(
        !left
            .iter()
            .any(|path| path.to_string_lossy().contains("aside-")),
        "{left:?}"
    );
}

#[test]
fn a_secondary_inside_its_primarys_folder_lasts_through_reloads() {
    let conf = conf("@type secondary_file\ndirectory dump\nappend true");
    let site = Site::new(&conf.replace("times 2", "times 1\n@type file\npath kept"));
    site.hdfs.go_away();
    let mut collector = site.start();
    for n in 0..20 {
        send(&collector, "a", n..n + 1);
        collector.reload();
    }
    site.expect_local("dump", &[("dump.bin", &text(0..20))]);
    assert!(site.path("kept/logchute/secondary.logchute").is_dir());
}

#[test]
fn a_secondary_that_cannot_work_is_refused_by_name() {
    for (secondary, complaint) in [
        (
            "@type stdout",
            "`stdout` cannot write what `webhdfs` has formatted",
        ),
        (
            "@type file\npath a\n<buffer>\n</buffer>",
            "cannot have a <buffer>",
        ),
        (
            "@type secondary_file\ndirectory ${other}",
            "needs `${other}`",
        ),
        (
            "@type secondary_file\ndirectory a\nbasename b/c",
            "belongs in `directory`",
        ),
    ] {
        let refusal = Site::new(&conf(secondary)).refusal();
        assert!(refusal.contains(complaint), "{refusal}");
    }
    let alone = Site::new("<match **>\n@type secondary_file\ndirectory a\n</match>");
    assert!(alone.refusal().contains("stands only in <secondary>"));
}
