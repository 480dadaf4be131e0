//! Many tailed files, of which few are busy, with few descriptors.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use logchute_event::json;

use super::into_sink;
use crate::process::with_peak;
use crate::records::Log;
use crate::sink::Sink;
use crate::table::{self, count, mebibytes};
use crate::{Bench, Result};

const FILES: u64 = 10_000;
const BUSY_FILES: u64 = 100;
const DESCRIPTORS: u64 = 1024;
/// 52 MB of access log. Ten times as many follow.
const BUSY_LINES: u64 = 200_000;
const LINES_PER_WRITE: usize = 100;
/// Long enough for the checkpoint to be saved.
const SETTLE: Duration = Duration::from_secs(6);
/// One `refresh_interval`, so that the patterns are matched once in it.
const IDLE_SECONDS: f64 = 60.0;

pub fn run(bench: &Bench) {
    let title = format!("Many tailed files, under `ulimit -n {DESCRIPTORS}`");
    let columns = [
        "Files",
        "Busy files",
        "Idle CPU, of one core",
        "Peak memory, idle",
        "Written",
        "Peak memory",
        "Peak memory, ten times the bytes",
        "Peak descriptors",
    ];
    let rows = Vec::from_iter(bench.attempt(&title, || row(bench)));
    table::print(&title, &columns, &rows);
}

fn row(bench: &Bench) -> Result<Vec<String>> {
    let (folder, lines) = (tempfile::tempdir_in(&bench.scratch)?, lines());
    let path = |number| folder.path().join(format!("app-{number}.log"));
    let paths = Vec::from_iter((0..bench.size(FILES)).map(path));
    for (path, line) in paths.iter().zip(lines.iter().cycle()) {
        fs::write(path, line)?;
    }
    let step = (FILES / BUSY_FILES) as usize;
    let busy = Vec::from_iter(paths.iter().step_by(step).cloned());

    let sink = Sink::start(false)?;
    let mut installed = (bench.logchute()).install(&bench.scratch, into_sink(&sink, false))?;
    installed.add_to_conf(&source(folder.path()))?;
    installed.descriptor_limit = Some(DESCRIPTORS);
    let process = installed.start()?;
    let measure = || {
        let mut written = sink.expect(paths.len() as u64)?.lines;
        thread::sleep(SETTLE);
        let (before, time) = (process.cpu()?, bench.seconds(IDLE_SECONDS));
        thread::sleep(time);
        let idle = (process.cpu()? - before).div_duration_f64(time);
        let idle_memory = process.peak_memory()?;
        let mut write = |count| -> Result<_> {
            let bytes = append(&busy, &lines, count)?;
            written = sink.expect_patiently(written + count)?.lines;
            Ok((bytes, process.peak_memory()?))
        };
        let (bytes, memory) = write(bench.size(BUSY_LINES))?;
        let (_, later_memory) = write(10 * bench.size(BUSY_LINES))?;
        Ok(vec![
            count(paths.len() as f64),
            busy.len().to_string(),
            format!("{:.2}%", idle * 100.0),
            mebibytes(idle_memory as f64),
            mebibytes(bytes as f64),
            mebibytes(memory as f64),
            mebibytes(later_memory as f64),
        ])
    };
    let (mut row, descriptors) = with_peak(|| process.descriptors(), measure)?;
    row.push(descriptors.to_string());
    Ok(row)
}

fn source(folder: &Path) -> String {
    format!(
        "<source>
           @type tail
           path {}/*.log
           tag bench.files
           read_from_head true
           <parse>
             @type json
           </parse>
         </source>\n",
        folder.display()
    )
}

fn lines() -> Vec<Vec<u8>> {
    let records = Log::Access.records();
    Vec::from_iter(records.iter().map(|record| {
        let mut line = Vec::new();
        json::write(&record.packed, json::Style::Generate, &mut line);
        line.push(b'\n');
        line
    }))
}

/// Appends `count` lines to the files in turn, as fast as it can. Returns their bytes.
fn append(paths: &[PathBuf], lines: &[Vec<u8>], count: u64) -> Result<usize> {
    let open = |path| File::options().append(true).open(path);
    let files = paths.iter().map(open).collect::<Result<Vec<_>, _>>()?;
    let (mut left, mut bytes) = (count as usize, 0);
    for (mut file, lines) in files
        .iter()
        .cycle()
        .zip(lines.chunks(LINES_PER_WRITE).cycle())
    {
        if left == 0 {
            break;
        }
        let lines = &lines[..lines.len().min(left)];
        let text = lines.concat();
        file.write_all(&text)?;
        (left, bytes) = (left - lines.len(), bytes + text.len());
    }
    Ok(bytes)
}
