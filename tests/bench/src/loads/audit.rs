//! How an audit's time grows with the number of files.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use logchute_simhdfs::SimHdfs;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use serde_json::json;

use crate::{Bench, Result, table};

const FILES: [u64; 2] = [10_000, 100_000];
/// As if a hundred collectors wrote into each folder.
const FILES_PER_FOLDER: u64 = 100;
const BYTES: &[u8] = b"one\n";
/// The XXH3 of those bytes.
const DIGEST: &str = "4beaafaffddac41e";

pub fn run(bench: &Bench) {
    let measured = FILES.map(|files| bench.attempt("audit", || measure(bench, bench.size(files))));
    let [Some(few), Some(many)] = measured else {
        return;
    };
    let row = |(name, at): (&str, usize)| {
        let ratio = many[at].as_secs_f64() / few[at].as_secs_f64();
        vec![
            name.to_owned(),
            table::seconds(few[at]),
            table::seconds(many[at]),
            format!("{ratio:.1}"),
        ]
    };
    let [few_files, many_files] =
        FILES.map(|it| format!("{} files", table::count(bench.size(it) as f64)));
    let rows = ["Time", "CPU", "Time with `--verify`", "CPU with `--verify`"]
        .into_iter()
        .zip(0..)
        .map(row);
    table::print(
        "An audit",
        &["", &few_files, &many_files, "Ratio"],
        &Vec::from_iter(rows),
    );
}

/// Writes the files and their manifest into the embedded WebHDFS, as a drained collector would.
fn plant(hdfs: &SimHdfs, files: u64) {
    let mut manifest = String::new();
    let mut number = 0..;
    let mut add = |mut line: serde_json::Value| {
        let common = json!({"version": 1, "manifest": "1", "number": number.next(), "host": "h", "output": "o", "at_millis": 0});
        if let (Some(line), serde_json::Value::Object(common)) = (line.as_object_mut(), common) {
            line.extend(common);
        }
        manifest += &format!("{line}\n");
    };
    for file in 0..files {
        let folder = file / FILES_PER_FOLDER;
        let (path, counts) = (
            format!("/log/{folder}/{file}.log"),
            json!([{"tag": "a", "slice": folder * 3600, "events": 1}]),
        );
        hdfs.write(&path, BYTES);
        add(json!({"kind": "stored", "events": 1, "counts": counts}));
        add(
            json!({"kind": "commit", "events": 1, "counts": counts, "file": path, "offset": 0, "bytes": BYTES.len(), "xxh3": DIGEST}),
        );
        if (file + 1) % FILES_PER_FOLDER == 0 || file + 1 == files {
            let routing = json!({"filtered": 0, "unmatched": 0, "errors": 0});
            let checkpoint = json!({"waiting_before": 0, "waiting": 0, "uncounted": 0, "unsettled": [], "routing": routing});
            add(json!({"kind": "checkpoint", "checkpoint": checkpoint}));
        }
    }
    hdfs.write("/manifest/day=1970-01-01/h.jsonl", manifest.as_bytes());
}

fn children_cpu() -> Result<Duration> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok(Duration::from_micros(
        (usage.user_time() + usage.system_time()).num_microseconds() as u64,
    ))
}

/// The time and the CPU time of an audit, without and with `--verify`.
fn measure(bench: &Bench, files: u64) -> Result<Vec<Duration>> {
    let (hdfs, folder) = (SimHdfs::start(), tempfile::tempdir_in(&bench.scratch)?);
    plant(&hdfs, files);
    let conf = format!(
        "<match **>\n@type webhdfs\nnamenode {}\npath /log/${{tag}}/${{hostname}}.log\n\
         <manifest>\npath /manifest\n</manifest>\n</match>\n",
        hdfs.namenode()
    );
    fs::write(folder.path().join("conf"), conf)?;
    let mut figures = Vec::new();
    for options in [&[][..], &["--verify"]] {
        let (started, cpu) = (Instant::now(), children_cpu()?);
        let mut audit = Command::new(&bench.logchute().program);
        let output = audit
            .args(["audit", "-c"])
            .arg(folder.path().join("conf"))
            .args(options)
            .output()?;
        if !output.status.success() {
            return Err(format!("the audit has ended with {}", output.status).into());
        }
        figures.extend([started.elapsed(), children_cpu()? - cpu]);
    }
    Ok(figures)
}
