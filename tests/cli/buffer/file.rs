//! `@type file`. The names and lines are those that Fluentd 1.19.3 gives for the same settings.

use std::fs;
use std::time::Duration;

use serde_json::json;

use super::{AT_ONCE, JSON, Site, numbers, output, send, text};
use crate::support::{TIME, now, wait_until};

fn file(lines: &str) -> Site {
    Site::new(&format!("<match **>\n@type file\n{lines}\n</match>\n"))
}

fn at_once(lines: &str) -> Site {
    file(&format!(
        "{lines}\n{JSON}\n<buffer []>\n{AT_ONCE}\n</buffer>"
    ))
}

#[test]
fn files_get_fluentds_names_and_lines() {
    let line = "2024-03-10T21:00:00+09:00\tapp.a\t{\"n\":0}\n";
    let cases = [
        ("a\n<buffer>\n</buffer>", "a.20240310_0.log", line),
        (
            "b.*.txt\n<buffer time>\ntimekey 1h\n</buffer>",
            "b.2024031021_0.txt",
            line,
        ),
        (
            "c\nappend true\ncompress gzip\n<buffer time>\ntimekey 60\n</buffer>",
            "c.202403102100.log.gz",
            line,
        ),
        (
            "${tag}/%Y/%m/%d/d\npath_suffix .json\n<format>\n@type json\n</format>\n<buffer time,tag>\n</buffer>",
            "app.a/2024/03/10/d_0.json",
            "{\"n\":0}\n",
        ),
        (
            "e\nadd_path_suffix false\n<buffer []>\n</buffer>",
            "e_0",
            line,
        ),
        (
            "f\ntime_slice_format %Y-%m-%d_%H\nutc",
            "f.2024-03-10_12_0.log",
            "2024-03-10T12:00:00Z\tapp.a\t{\"n\":0}\n",
        ),
    ];
    let store =
        |(lines, ..): &(&str, _, _)| format!("<store>\n@type file\npath out/{lines}\n</store>\n");
    let stores: String = cases.iter().map(store).collect();
    let site = Site::new(&format!("<match **>\n@type copy\n{stores}</match>"));
    let collector = site.start_with(site.command().env("TZ", "Asia/Tokyo"));
    send(&collector, "app.a", 0..1);
    collector.flush();
    site.expect_local("out", &cases.map(|(_, name, line)| (name, line)));
}

#[test]
fn each_batch_gets_the_first_free_number_and_the_link_follows() {
    let site =
        at_once("path out/${tag}\nsymlink_path links/${tag}\nsymlink_path_use_relative true");
    fs::create_dir(site.path("out")).unwrap();
    fs::write(site.path("out/a_1.log"), "theirs").unwrap();
    let collector = site.start();
    for n in 0..2 {
        send(&collector, "a", n..n + 1);
        site.expect_local("links", &[("a", &text(n..n + 1))]);
    }
    let files = [
        ("a_0.log", &*text(0..1)),
        ("a_1.log", "theirs"),
        ("a_2.log", &text(1..2)),
    ];
    site.expect_local("out", &files);
    assert_eq!(
        fs::read_link(site.path("links/a")).unwrap().to_str(),
        Some("../out/a_2.log")
    );
}

#[test]
fn each_link_follows_its_own_newest_slice_and_no_wrong_clock_holds_it() {
    const DAY: i64 = 86_400;
    let site = file(&format!(
        "path out/${{tag}}\nsymlink_path links/${{tag}}\n{JSON}\n<buffer time,tag>\n{AT_ONCE}\n</buffer>"
    ));
    let collector = site.start();
    // An event's tag and time, and then the event that the links `a` and `b` show.
    let steps: [(_, _, &[u64]); 5] = [
        ("a", TIME + DAY, &[0]),
        ("b", TIME, &[0, 1]),
        ("a", TIME, &[0, 1]),
        ("b", now() + 365 * DAY, &[0, 3]),
        ("b", TIME + DAY, &[0, 4]),
    ];
    for (n, (tag, time, shown)) in steps.into_iter().enumerate() {
        let event = (time, json!({ "n": n }));
        collector.connect().try_send(tag, [event]).unwrap();
        site.expect_counts(json!({ "received": n + 1, "written": n + 1 }));
        let lines = Vec::from_iter(shown.iter().map(|&n| text(n..n + 1)));
        let links = ["a", "b"].into_iter().zip(lines.iter().map(String::as_str));
        site.expect_local("links", &Vec::from_iter(links));
    }
}

#[test]
fn each_event_is_written_once_whenever_the_process_is_killed() {
    const EACH: u64 = 3000;
    for lines in ["append true", "append true\ncompress gzip", "append false"] {
        let site = at_once(&format!("path out/a\n{lines}"));
        for round in 0..12 {
            let collector = site.start();
            send(&collector, "a", round * EACH..(round + 1) * EACH);
            std::thread::sleep(Duration::from_micros(round * round * 100));
        }
        let collector = site.start();
        wait_until("all is written", || {
            site.status()["buffer"]["waiting_events"] == 0
        });
        collector.stop();
        let files = site.local_files("out");
        let mut batches = Vec::from_iter(files.values().map(|text| numbers(text)));
        batches.sort();
        assert!(
            batches.concat().into_iter().eq(0..12 * EACH),
            "with {lines}"
        );
    }
}

#[test]
fn events_wait_while_their_folder_cannot_be_made() {
    let site = at_once("path out/${k}/a");
    fs::create_dir(site.path("out")).unwrap();
    fs::write(site.path("out/~2e."), "a file is in the folder's way").unwrap();
    let collector = site.start();
    collector
        .connect()
        .try_send("a", [(TIME, json!({ "k": ".." }))])
        .unwrap();
    collector.wait_for_log("a write failed");
    fs::remove_file(site.path("out/~2e.")).unwrap();
    site.expect_local("out", &[("~2e./a_0.log", "{\"k\":\"..\"}\n")]);
}

#[test]
fn a_path_that_cannot_tell_slices_apart_is_refused() {
    let site = file("path out/%Y%m\n<buffer time>\ntimekey 1h\n</buffer>");
    assert!(site.refusal().contains("the path lacks %d%H"));
}

#[test]
fn a_link_takes_a_part_of_the_tag_and_values_that_hold_the_separator() {
    let site = Site::new(
        "<match **>\n@type file\npath out/${tag[1]}_${a}_${b}\nsymlink_path ${tag[1]}.${a}.now\n\
         <format>\n@type json\n</format>\n<buffer []>\nflush_mode immediate\n</buffer>\n</match>\n",
    );
    let collector = site.start();
    let record = json!({ "a": "x", "b": "y_z" });
    collector.connect().send("app.shop", record.clone());
    wait_until("the link shows the event", || {
        fs::read_to_string(site.path("shop.x.now")).is_ok_and(|it| it == format!("{record}\n"))
    });
}

#[test]
fn a_write_that_blocks_stops_neither_other_outputs_nor_a_shutdown() {
    let blocked = format!(
        "<match a>\n@type file\npath a\nappend true\n<buffer []>\n{AT_ONCE}\n</buffer>\n</match>\n"
    );
    let healthy = output("b", "path /b\ncompress gzip", "");
    let site = Site::new(&format!(
        "<system>\nshutdown_timeout 1\n</system>\n{blocked}{healthy}"
    ));
    nix::unistd::mkfifo(&site.path("a.log"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let collector = site.start();
    send(&collector, "a", 0..10_000);
    // The write has begun, and is far larger than the pipe.
    let mut pipe = fs::File::open(site.path("a.log")).unwrap();
    std::io::Read::read_exact(&mut pipe, &mut [0]).unwrap();
    send(&collector, "b", 0..1);
    wait_until("the healthy file", || site.hdfs.read("/b.gz").is_some());
    collector.stop();
}

#[test]
fn a_large_batch_is_one_zstd_frame_here_and_in_hdfs() {
    let store = |lines| {
        format!(
            "<store>\n{lines}\ncompress zstd\n{JSON}\n<buffer []>\n{AT_ONCE}\n</buffer>\n</store>\n"
        )
    };
    let stores = [
        "@type file\npath out/a",
        "@type webhdfs\nnamenode $NAMENODE\npath /${chunk_id}\nappend false",
    ];
    let site = Site::new(&format!(
        "<match **>\n@type copy\n{}</match>",
        stores.map(store).concat()
    ));
    let collector = site.start();
    let record = json!({ "m": "x".repeat(10_000) });
    collector
        .connect()
        .try_send("a", vec![(TIME, record.clone()); 300])
        .unwrap();
    site.expect_counts(json!({ "received": 300, "written": 300 }));
    collector.stop();
    let in_hdfs = site.hdfs.files().into_values().next().unwrap();
    for file in [fs::read(site.path("out/a_0.log.zstd")).unwrap(), in_hdfs] {
        assert_eq!(
            zstd::zstd_safe::find_frame_compressed_size(&file),
            Ok(file.len())
        );
        assert!(
            zstd::decode_all(&file[..]).unwrap() == format!("{record}\n").repeat(300).as_bytes()
        );
    }
}

#[test]
fn a_placeholder_that_gives_nothing_is_warned_of_with_a_count() {
    let site = at_once("path out/${missing}/a");
    let collector = site.start();
    send(&collector, "a", 0..3);
    collector.wait_for_log("`${missing}` in the path gives nothing");
    assert!(collector.log().contains("count=3"));
    site.expect_local("out", &[("~/a_0.log", &text(0..3))]);
}

#[test]
fn a_blocked_file_stops_no_other_after_a_reload_and_gets_no_second_write() {
    let site = Site::new(&format!(
        "<match **>\n@type file\npath ${{tag}}\nappend true\n{JSON}\n\
         <buffer tag>\n{AT_ONCE}\n</buffer>\n</match>\n"
    ));
    nix::unistd::mkfifo(&site.path("a.log"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let mut collector = site.start();
    send(&collector, "a", 0..10_000);
    let mut pipe = fs::File::open(site.path("a.log")).unwrap();
    std::io::Read::read_exact(&mut pipe, &mut [0]).unwrap();
    collector.reload();
    send(&collector, "b", 0..1);
    wait_until("the healthy file", || {
        fs::read_to_string(site.path("b.log")).is_ok_and(|it| it == text(0..1))
    });
    collector.wait_for_log("a write from before a reload has not ended");
}
