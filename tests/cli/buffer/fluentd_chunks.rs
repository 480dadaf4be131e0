//! The chunks that a real Fluentd left behind, which `tests/chunks` describes.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::{AT_ONCE, JSON, Site, files_below, output, send};
use crate::support::{Setup, source, wait_until, webhdfs};

const BY_ALL_KEYS: &str = "path /${tag}/${$.user.id}/%Y%m%d%H";

/// Copies a set of chunks, and gives the copies in the order of their names.
fn plant(site: &Site, set: &str, folder: &str) -> Vec<PathBuf> {
    let folder = site.path(folder);
    fs::create_dir_all(&folder).unwrap();
    for file in files_below(
        &Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/chunks")
            .join(set),
    ) {
        fs::copy(&file, folder.join(file.file_name().unwrap())).unwrap();
    }
    files_below(&folder)
}

fn wait_until_gone(files: &[PathBuf]) {
    wait_until("the chunks are removed", || {
        !files.iter().any(|it| it.exists())
    });
}

fn rewrite(path: &Path, edit: impl Fn(&[u8]) -> &[u8]) {
    fs::write(path, edit(&fs::read(path).unwrap())).unwrap();
}

#[test]
fn chunks_are_delivered_once_in_order_and_removed_only_then_however_often_the_process_dies() {
    let site = Site::new(&output("**", BY_ALL_KEYS, "@type file\npath old"));
    let chunks = plant(&site, "plain", "old");
    site.hdfs.go_away();
    for _ in 0..3 {
        let collector = site.start();
        site.expect_counts(json!({ "recovered": 5, "waiting": 5 }));
        collector.wait_for_log("no file can be written");
        assert!(chunks.iter().all(|chunk| chunk.exists()));
    }
    let collector = site.start();
    collector
        .connect()
        .send("app.a", json!({ "n": 5, "user": { "id": "x" } }));
    site.hdfs.come_back();
    wait_until_gone(&chunks);
    site.expect_in_hdfs("/app.a/x/2024031012", [0, 1, 2, 4, 5]);
    site.expect_in_hdfs("/app.b/y/2024031013", [3]);
}

#[test]
fn chunks_are_found_wherever_fluentd_keeps_them_and_in_each_form() {
    let root = "<system>\nroot_dir root\n</system>\n";
    for (set, folder, conf, paths) in [
        (
            "plain",
            "old/worker1",
            output("**", "path /${tag}", "@type file\npath old"),
            ["/app.a", "/app.b"],
        ),
        (
            "plain",
            "root/worker0/out/buffer",
            root.to_owned() + &output("**", "@id out\npath /%H", "@type file"),
            ["/12", "/13"],
        ),
        (
            "gzip",
            "old",
            output("**", "path /%H", "@type file\npath old/hdfs.*.buf"),
            ["/12", "/13"],
        ),
        (
            "single",
            "old",
            output("**", "path /${tag}", "@type file_single\npath old"),
            ["/app.a", "/app.b"],
        ),
    ] {
        let site = Site::new(&conf);
        let chunks = plant(&site, set, folder);
        let _collector = site.start();
        wait_until_gone(&chunks);
        site.expect_in_hdfs(paths[0], [0, 1, 2, 4]);
        site.expect_in_hdfs(paths[1], [3]);
    }
}

#[test]
fn the_chunks_of_a_forward_output_are_sent_on_with_their_tags() {
    let receiver = Setup::new(&(source("") + &webhdfs("match **", "/${tag}")));
    let _receiving = receiver.start();
    let site = Site::new(&format!(
        "<match **>\n@type forward\nrequire_ack_response true\n<server>\nhost 127.0.0.1\nport {}\n\
         </server>\n<buffer tag>\n@type file\npath old\n</buffer>\n</match>",
        receiver.port
    ));
    let chunks = plant(&site, "forward", "old");
    let _collector = site.start();
    wait_until_gone(&chunks);
    assert_eq!(receiver.wait_for_lines("/app.a", 4).len(), 4);
    assert_eq!(
        receiver.wait_for_lines("/app.b", 1),
        [r#"{"n":3,"user":{"id":"y"}}"#]
    );
}

#[test]
fn the_file_output_finds_its_chunks_at_its_own_path() {
    let site = Site::new(&format!(
        "<match **>\n@type file\npath out/a\nappend true\n{JSON}\n<buffer>\n{AT_ONCE}\n</buffer>\n</match>"
    ));
    let chunks = plant(&site, "plain", "out/a");
    let _collector = site.start();
    wait_until_gone(&chunks);
    assert_eq!(
        super::numbers(&site.local_files("out")["a.20240310.log"]),
        [0, 1, 2, 4, 3]
    );
}

#[test]
fn a_damaged_chunk_is_left_and_named_and_one_with_an_old_meta_file_is_delivered() {
    type Damage = fn(&[PathBuf]);
    let damages: [(Damage, &str); 3] = [
        (
            |files| rewrite(&files[2], |it| &it[..30]),
            "no whole record",
        ),
        (
            |files| rewrite(&files[3], |it| &it[..40]),
            ".meta file is damaged",
        ),
        (|files| fs::remove_file(&files[3]).unwrap(), "no .meta file"),
    ];
    for (damage, reason) in damages {
        let site = Site::new(&output("**", BY_ALL_KEYS, "@type file\npath old"));
        // The chunks of [3], [0, 1] and [2, 4], each followed by its .meta file.
        let files = plant(&site, "plain", "old");
        damage(&files);
        rewrite(&files[5], |it| &it[6..]);
        let collector = site.start();
        wait_until_gone(&[&files[..2], &files[4..]].concat());
        send(&collector, "other", 0..1);
        site.expect_counts(json!({ "recovered": 3, "received": 1, "written": 4 }));
        site.expect_in_hdfs("/app.a/x/2024031012", [2, 4]);
        let (log, name) = (
            collector.stop(),
            files[2].file_name().unwrap().to_str().unwrap(),
        );
        assert!(
            log.contains(reason) && log.contains(name) && files[2].exists(),
            "{log}"
        );
    }
}
