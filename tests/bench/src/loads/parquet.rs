//! The access log as Parquet: its cost beside gzipped JSON and pyarrow, and its memory.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;

use logchute_event::json::{self, Style};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::ACCESS;
use crate::records::Log;
use crate::sender::{Sender, Traffic, Until};
use crate::sink::Sink;
use crate::{Bench, Result, table};

const EVENTS: u64 = 6_000_000;
/// Enough for a file of over 1 GiB.
const LARGE_FILE_EVENTS: u64 = 30_000_000;
/// Enough for each of 200 files to have 15 MiB of rows.
const MANY_FILES_EVENTS: u64 = 16_000_000;

const GZIP: &str = "compress gzip\n<format>\n@type json\n</format>";
/// The time is left out, as it is from the JSON.
const PARQUET: &str = "<format>\n@type parquet\ncolumns remote:string, host:string, user:string, \
    method:string, path:string, code:int, size:int, referer:string, agent:string\n</format>";

#[derive(Clone, Copy)]
struct Run {
    rate: f64,
    cpu_per_million: f64,
    memory: f64,
    bytes: f64,
    events: f64,
}

impl Run {
    fn row(&self, name: &str) -> Vec<String> {
        vec![
            name.to_owned(),
            table::count(self.rate),
            format!("{:.2}", self.cpu_per_million),
            table::mebibytes(self.memory),
            format!("{:.1}", self.bytes / self.events),
            table::mebibytes(self.bytes),
        ]
    }
}

fn sender(tags: u64) -> Sender {
    let log = Log::LongAccess;
    Sender::new(Traffic {
        log,
        tags,
        ..ACCESS
    })
}

pub fn run(bench: &Bench) {
    let (sender, events) = (sender(1), bench.size(EVENTS));
    let with_time = PARQUET.replace("</format>", "time_column ts\n</format>");
    let trials: [(&str, &dyn Fn() -> Result<Run>); 4] = [
        ("Parquet", &|| deliver(bench, &sender, events, PARQUET)),
        ("Parquet, with the time", &|| {
            deliver(bench, &sender, events, &with_time)
        }),
        ("gzipped JSON", &|| deliver(bench, &sender, events, GZIP)),
        ("pyarrow, from a file of JSON lines", &|| {
            convert(bench, events)
        }),
    ];
    let trials = &trials[..3 + usize::from(bench.pyarrow.is_some())];
    let mut runs = vec![Vec::new(); trials.len()];
    // They take turns, so that a slow spell of the machine meets them all.
    for _ in 0..bench.repeats {
        for ((name, trial), runs) in trials.iter().zip(&mut runs) {
            runs.extend(bench.attempt(name, trial));
        }
    }
    let mut rows = Vec::new();
    for ((name, _), mut runs) in trials.iter().zip(runs) {
        runs.sort_by(|a, b| a.cpu_per_million.total_cmp(&b.cpu_per_million));
        rows.extend(table::quantile(&runs, 0.5).map(|run| run.row(name)));
    }
    let unrolled = format!("{with_time}\n<roll>\nsize 0\n</roll>");
    for (name, tags, events) in [
        ("Parquet, one large file", 1, LARGE_FILE_EVENTS),
        ("Parquet, 200 files at once", 200, MANY_FILES_EVENTS),
    ] {
        let trial = || deliver(bench, &self::sender(tags), bench.size(events), &unrolled);
        rows.extend(bench.attempt(name, trial).map(|run| run.row(name)));
    }
    let columns = [
        "Output",
        "Events/s",
        "CPU-s per million",
        "Peak memory",
        "Bytes per event",
        "In all",
    ];
    table::print("Parquet", &columns, &rows);
}

/// Sends `events`, and then has the collector write what still waits.
fn deliver(bench: &Bench, sender: &Sender, events: u64, format: &str) -> Result<Run> {
    let is_gzip = format == GZIP;
    let sink = Sink::start(is_gzip)?;
    let (extension, flushes) = match is_gzip {
        true => ("json", "flush_interval 1"),
        false => ("parquet", ""),
    };
    let output = format!(
        "@type webhdfs\nnamenode {}\nusername bench\npath /bench/${{tag}}.{extension}\n{format}\n\
         <buffer tag>\n{flushes}\n</buffer>",
        sink.address
    );
    let installed = bench.logchute().install_output(&bench.scratch, &output)?;
    let process = installed.start()?;
    let cpu_before = process.cpu()?;
    let sent = sender.send(installed.address, Until::events(events))?;
    kill(Pid::from_raw(process.0.id() as i32), Signal::SIGUSR1)?;
    let (arrived, events) = (
        sink.expect_patiently(sent.all.events)?,
        sent.all.events as f64,
    );
    Ok(Run {
        rate: events / (arrived.last - sent.started).as_secs_f64(),
        cpu_per_million: (process.cpu()? - cpu_before).as_secs_f64() * 1e6 / events,
        memory: process.peak_memory()? as f64,
        bytes: arrived.bytes as f64,
        events,
    })
}

/// The nightly job that Parquet makes needless. It takes no events and syncs nothing.
fn convert(bench: &Bench, events: u64) -> Result<Run> {
    let folder = tempfile::tempdir_in(&bench.scratch)?;
    let [source, target] = ["lines.json", "table.parquet"].map(|name| folder.path().join(name));
    let (records, mut lines) = (Log::LongAccess.records(), Vec::new());
    for record in &records {
        json::write(&record.packed, Style::Oj, &mut lines);
        lines.push(b'\n');
    }
    let (mut file, rounds) = (
        File::create(&source)?,
        events.div_ceil(records.len() as u64),
    );
    (0..rounds).try_for_each(|_| file.write_all(&lines))?;
    file.sync_all()?;

    let mut python = Command::new(bench.pyarrow.as_ref().ok_or("no Python is given")?);
    let output = python
        .args(["-c", include_str!("to_parquet.py")])
        .args([&source, &target])
        .output()?;
    let figures = str::from_utf8(&output.stdout)?
        .split_whitespace()
        .map(str::parse);
    let Ok([seconds, cpu, memory]) = <[f64; 3]>::try_from(figures.collect::<Result<Vec<_>, _>>()?)
    else {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    };
    let events = (rounds * records.len() as u64) as f64;
    Ok(Run {
        rate: events / seconds,
        cpu_per_million: cpu * 1e6 / events,
        memory,
        bytes: fs::metadata(&target)?.len() as f64,
        events,
    })
}
