//! `<late>`.

use std::fs;
use std::io::Write;

use logchute_simhdfs::Rule;
use serde_json::json;

use super::{Site, output, send, text};
use crate::delivery::wait_for_files;
use crate::support::{Collector, TIME, now, pack, wait_until};

/// 2099-01-01.
const FAR: i64 = 4_070_908_800;
const DAY: i64 = 86_400;
const BOUNDS: &str = "max_age 1h\nmax_lead 1h";

/// A zone in which it is about noon, so that the day does not change during a test; and that day.
fn today() -> (String, String) {
    let hours = 12 - now() % DAY / 3600;
    let noon = jiff::Timestamp::from_second(now() + hours * 3600).unwrap();
    let zone = format!("timekey_zone {hours:+03}:00");
    (zone, noon.strftime("%Y%m%d").to_string())
}

fn late(lines: &str) -> String {
    format!("<late>\n{lines}\n</late>")
}

/// Sends one frame, whose events are numbered from 0.
fn send_at(collector: &Collector, times: &[i64]) {
    let events = times
        .iter()
        .zip(0..)
        .map(|(&at, n)| (at, json!({ "n": n })));
    collector.connect().try_send("a", events).unwrap();
}

#[test]
fn events_out_of_bounds_go_to_the_late_path_under_their_arrival() {
    let (zone, day) = today();
    let late = late(&format!("{BOUNDS}\npath /late/%Y%m%d/${{n}}"));
    let site = Site::new(&output("**", &format!("path /l/%Y%m%d/a\n{late}"), &zone));
    let collector = site.start();
    send_at(&collector, &[now(), 1, 5, now() - 60, FAR, now() + 60]);
    let name = |n| format!("/late/{day}/{n}");
    let on_time = [text(0..1), text(3..4), text(5..6)].concat();
    wait_for_files(
        &site,
        &[
            (&format!("/l/{day}/a"), &on_time),
            (&name(1), &text(1..2)),
            (&name(2), &text(2..3)),
            (&name(4), &text(4..5)),
        ],
    );
    site.expect_counts(json!({ "received": 6, "written": 6, "out_of_bounds": 3 }));
    collector.wait_for_log("beyond `max_age`, so it goes to the path of <late>");
    collector.wait_for_log("beyond `max_lead`");
}

#[test]
fn without_a_path_they_go_to_their_arrival_and_keep_their_own_time() {
    let (zone, day) = today();
    let inject = "<inject>\ntime_key t\ntime_type unixtime\n</inject>";
    let lines = format!("path /l/%Y%m%d/a\n{inject}\n{}", late("max_lead 1h"));
    let site = Site::new(&output("**", &lines, &zone));
    let collector = site.start();
    send_at(&collector, &[FAR]);
    let line = format!("{{\"n\":0,\"t\":{FAR}}}\n");
    wait_for_files(&site, &[(&format!("/l/{day}/a"), &line)]);
    send_at(&collector, &[TIME]);
    wait_until("the old event in its own day", || {
        site.hdfs.paths()[0].starts_with("/l/202403")
    });
}

#[test]
fn a_resend_that_is_judged_differently_is_stored_once() {
    let conf = |age| {
        let late = late(&format!("max_age {age}\npath /late"));
        output("**", &format!("path /a\n{late}"), "")
    };
    let frame = |n| pack(&json!(["a", [[TIME, { "n": n }]], { "chunk": "id" }]));
    let site = Site::new(&conf("90000d"));
    let collector = site.start();
    let mut unread = collector.connect();
    unread.stream.write_all(&frame(0)).unwrap();
    site.expect_counts(json!({ "received": 1, "written": 1 }));
    drop(collector);

    site.edit(&conf("1h"));
    let collector = site.start();
    let mut sender = collector.connect();
    (0..2).for_each(|n| sender.exchange(&frame(n), "id").unwrap());
    site.expect_counts(json!({ "received": 2, "resent": 1, "written": 1, "out_of_bounds": 1 }));
    wait_for_files(&site, &[("/a", &text(0..1)), ("/late", &text(1..2))]);
}

#[test]
fn a_file_that_is_sent_again_after_its_events_have_aged_is_stored_once() {
    let conf = |age| {
        let late = late(&format!("max_age {age}\npath /late"));
        output("**", &format!("path /a\n{late}"), "")
    };
    let site = Site::new(&conf("90000d"));
    let lines =
        |count| String::from_iter((0..count).map(|n| format!("{{\"n\":{n},\"t\":{TIME}}}\n")));
    let send_file = |count| {
        fs::write(site.path("in.json"), lines(count)).unwrap();
        let _collector = site.start();
        let port = site.port.to_string();
        let mut command = site.command();
        command.args([
            "send",
            "--resume",
            "--time-key",
            "t",
            "--port",
            &port,
            "a",
            "in.json",
        ]);
        let sent = command.output().unwrap();
        assert!(sent.status.success(), "{sent:?}");
    };
    send_file(2);
    site.edit(&conf("1h"));
    send_file(3);
    let _collector = site.start();
    site.expect_in_hdfs("/late", 2..3);
    site.expect_in_hdfs("/a", 0..2);
}

#[test]
fn the_late_path_is_rolled_and_compressed_like_the_other() {
    let late = late(&format!("{BOUNDS}\npath /late/a.log"));
    let lines = format!("path /l/a.log\ncompress gzip\n<roll>\nrecords 2\n</roll>\n{late}");
    let site = Site::new(&output("**", &lines, ""));
    let collector = site.start();
    send(&collector, "a", 0..3);
    collector.stop();
    assert_eq!(site.hdfs.paths(), ["/late/a.0.log.gz", "/late/a.1.log.gz"]);
}

#[test]
fn the_secondary_gets_them_under_their_arrival() {
    let (zone, day) = today();
    let late = late(&format!("{BOUNDS}\npath /denied/a"));
    let secondary = "<secondary>\n@type file\npath dump/%Y%m%d\n</secondary>";
    let lines = format!("path /l/%Y%m%d/a\n{late}\n{secondary}");
    let site = Site::new(&output("**", &lines, &format!("{zone}\nretry_max_times 1")));
    site.hdfs.restrict("/denied", Some(Rule::Denied));
    let collector = site.start();
    send(&collector, "a", 0..2);
    site.expect_local("dump", &[(&format!("{day}_0.log"), &text(0..2))]);
}

#[test]
fn a_late_path_neither_holds_back_nor_renews_a_marker() {
    let late = late("max_age 1h\npath /l/_late/%s/a");
    let complete = "<complete>\ncollectors h\nprogress_folder /p\n</complete>";
    let lines = format!("hostname h\npath /l/${{tag}}/%s/a\n{late}\n{complete}");
    let site = Site::new(&output("**", &lines, "timekey 1\ntimekey_wait 0"));
    site.hdfs.restrict("/l/_late", Some(Rule::Denied));
    let collector = site.start();
    let time = now() + 2;
    send_at(&collector, &[TIME, time]);
    let marker = format!("/l/a/{time}/_SUCCESS");
    let is_past = |path: &String| {
        path.strip_prefix("/p/h@")
            .is_some_and(|it| it.parse::<i64>().unwrap() > time)
    };
    wait_until("the marker, and progress beyond it", || {
        site.hdfs.read(&marker).is_some() && site.hdfs.paths().iter().any(is_past)
    });
    site.hdfs.write(&marker, b"old");
    site.hdfs.restrict("/l/_late", None);
    collector.stop();
    assert_eq!(site.hdfs.read(&marker).unwrap(), b"old");
    let mut late = site.hdfs.paths();
    late.retain(|path| path.starts_with("/l/_late/"));
    assert!(
        matches!(&late[..], [only] if only.ends_with("/a")),
        "{late:?}"
    );
}

#[test]
fn a_file_output_has_a_late_path_and_its_link_stays_away_from_it() {
    let (zone, day) = today();
    let site = Site::new(&format!(
        "<match **>\n@type file\npath out/a\nsymlink_path link\n{}\n<format>\n@type json\n</format>\n\
         <buffer time>\n{zone}\nflush_mode immediate\n</buffer>\n</match>",
        late(&format!("{BOUNDS}\npath late/${{tag}}"))
    ));
    let collector = site.start();
    send_at(&collector, &[now()]);
    wait_until("the link", || site.path("link").exists());
    send(&collector, "b", 5..6);
    site.expect_local("late", &[(&format!("b.{day}_0.log"), &text(5..6))]);
    collector.stop();
    assert_eq!(fs::read_to_string(site.path("link")).unwrap(), text(0..1));
}

#[test]
fn a_late_section_that_cannot_work_is_refused() {
    let marked = "path /l/${tag}/%Y%m%d/a\n<complete>\n</complete>";
    for (main, lines, message) in [
        (
            "path /%Y/a",
            "path /b",
            "needs `max_age`, `max_lead` or both",
        ),
        ("path /a", BOUNDS, "the buffer has no slices"),
        ("path /a", "max_age 1\npath /%Y", "the buffer has no slices"),
        ("path /a", "max_age 1\npath b", "must begin with `/`"),
        ("path /a", "max_age 1\npath /%{index}", "add a <roll>"),
        (
            marked,
            "max_age 1\npath /l/late/%Y%m%d/a",
            "<complete> marks",
        ),
    ] {
        let site = Site::new(&output("**", &format!("{main}\n{}", late(lines)), ""));
        let refusal = site.refusal();
        assert!(refusal.contains(message), "{lines}: {refusal}");
    }
    let secondary = format!(
        "<secondary>\n@type file\npath b\n{}\n</secondary>",
        late(BOUNDS)
    );
    let site = Site::new(&output("**", &format!("path /%Y/a\n{secondary}"), ""));
    assert!(site.refusal().contains("move <late> to its primary"));
}
