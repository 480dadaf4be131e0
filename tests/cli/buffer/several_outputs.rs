//! A frame that goes to several outputs, or to one twice, is stored entirely or not at all.

use std::io::Write;

use logchute_simhdfs::Rule;
use serde_json::json;

use super::resends::frame;
use super::{Site, events, output, send};

/// Room for one frame.
const TINY: &str = "total_limit_size 1";

fn store(argument: &str, path: &str, buffer: &str) -> String {
    let conf = output(argument, &format!("path {path}"), buffer);
    conf.replace("match", "store")
}

fn copy(pattern: &str, stores: &[String]) -> String {
    format!(
        "<match {pattern}>\n@type copy\n{}</match>\n",
        stores.concat()
    )
}

fn relabel(label: &str) -> String {
    format!("<store>\n@type relabel\n@label {label}\n</store>\n")
}

/// Confs that give each event to `/a` and then to `/full/a`, whose buffer has these lines.
fn sites(buffer: &str) -> impl Iterator<Item = Site> {
    let (first, second) = (store("", "/a", ""), store("", "/full/a", buffer));
    let labels = format!(
        "<label @A>\n{}</label>\n<label @B>\n{}</label>\n",
        output("**", "path /a", ""),
        output("**", "path /full/a", buffer)
    );
    let nested = format!("<store>\n@type copy\n{second}</store>\n");
    [
        copy("**", &[first.clone(), second]),
        copy("**", &[first, nested]),
        copy("**", &[relabel("@A"), relabel("@B")]) + &labels,
    ]
    .into_iter()
    .map(|conf| {
        let site = Site::new(&conf);
        site.hdfs.restrict("/full", Some(Rule::Denied));
        site
    })
}

#[test]
fn a_frame_that_one_output_refuses_is_stored_in_none() {
    for site in sites(&format!("{TINY}\noverflow_action throw_exception")) {
        let collector = site.start();
        send(&collector, "a", 0..1);
        for _ in 0..3 {
            assert!(collector.connect().try_send("a", events(1..2)).is_err());
        }
        site.expect_counts(json!({ "received": 1, "written": 1 }));
    }
}

#[test]
fn a_frame_that_waits_for_one_output_is_in_no_other_meanwhile() {
    for site in sites(TINY) {
        let collector = site.start();
        send(&collector, "a", 0..1);
        let mut sender = collector.connect();
        sender.stream.write_all(&frame("a", 1)).unwrap();
        collector.wait_for_log("the buffer is full");
        site.expect_counts(json!({ "received": 1, "written": 1 }));
        site.hdfs.restrict("/full", None);
        sender.exchange(&[], "id").unwrap();
        site.expect_in_hdfs("/a", 0..2);
        site.expect_in_hdfs("/full/a", 0..2);
    }
}

#[test]
fn a_frame_that_passes_one_output_twice_is_one_transaction() {
    let again = "<store>\n@type rewrite_tag_filter\n<rule>\nkey n\npattern /1/\ntag again\n\
                 </rule>\n</store>\n";
    let site = Site::new(&copy("**", &[store("", "/a", ""), again.to_owned()]));
    let collector = site.start();
    for _ in 0..2 {
        collector.connect().exchange(&frame("a", 1), "id").unwrap();
    }
    site.expect_counts(json!({ "received": 4, "written": 2, "resent": 2 }));
}

#[test]
fn a_full_store_with_ignore_error_stops_no_other_unless_it_is_told_to_block() {
    let stores = |buffer| {
        [
            store("ignore_error", "/full/a", buffer),
            store("", "/a", ""),
        ]
    };
    let site = Site::new(&copy("**", &stores(TINY)));
    site.hdfs.restrict("/full", Some(Rule::Denied));
    let collector = site.start();
    (0..4).for_each(|n| send(&collector, "a", n..n + 1));
    site.expect_in_hdfs("/a", 0..4);
    site.expect_counts(json!({ "received": 4, "refused": 3, "waiting": 1 }));
    assert!(!collector.stop().contains("in spite of `ignore_error`"));

    site.edit(&copy("**", &stores("overflow_action block")));
    site.start().wait_for_log("in spite of `ignore_error`");
}

#[test]
fn a_resend_goes_to_the_fallback_that_took_the_original() {
    let stores = [
        store("ignore_error", "/full/a", TINY),
        store("ignore_if_prev_success", "/fallback", ""),
    ];
    let site = Site::new(&copy("**", &stores));
    site.hdfs.restrict("/full", Some(Rule::Denied));
    let collector = site.start();
    send(&collector, "a", 0..1);
    collector.connect().exchange(&frame("a", 1), "id").unwrap();
    site.hdfs.restrict("/full", None);
    site.expect_counts(json!({ "received": 2, "refused": 1, "written": 1 }));
    collector.connect().exchange(&frame("a", 1), "id").unwrap();
    send(&collector, "a", 2..3);
    site.expect_in_hdfs("/full/a", [0, 2]);
    site.expect_in_hdfs("/fallback", [1]);
}
