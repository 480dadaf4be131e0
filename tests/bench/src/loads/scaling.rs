//! Loads that show whether a frame and a flush cost more when many files or markers wait.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use logchute_event::{Time, pack};

use crate::process::{Process, wait_for};
use crate::sender::ACK_PREFIX;
use crate::sink::Sink;
use crate::{Bench, Result, table};

const FRAMES: u64 = 4000;
const FLUSHES: u64 = 600;
/// This many events make a file due at once.
const FULL_FILE: u64 = 10;
/// The folders in one frame while the buffer is filled.
const FOLDERS_PER_FRAME: usize = 1000;
/// Time for `timekey_wait` to pass, and for the collector to take note of what was sent.
const SETTLE: Duration = Duration::from_secs(2);

/// What there is much of.
#[derive(Clone, Copy, PartialEq)]
pub enum Pile {
    WaitingFiles,
    PendingMarkers,
}

pub fn run(bench: &Bench, piles: impl Iterator<Item = Pile>) {
    let columns = ["What waits", "Cost of", "With a tenth", "With all", "Ratio"];
    let mut rows = Vec::new();
    for pile in piles {
        let (name, size) = match pile {
            Pile::WaitingFiles => ("waiting files", bench.size(100_000)),
            Pile::PendingMarkers => ("pending markers", bench.size(30_000)),
        };
        let costs = |size| bench.attempt(&format!("{size} {name}"), || measure(bench, pile, size));
        let Some((few, many)) = costs(size.div_ceil(10)).zip(costs(size)) else {
            continue;
        };
        for (step, (few, many)) in ["a frame", "a flush"]
            .into_iter()
            .zip(few.into_iter().zip(many))
        {
            rows.push(vec![
                format!("{} {name}", table::count(size as f64)),
                step.to_owned(),
                table::milliseconds(few),
                table::milliseconds(many),
                format!("{:.2}", many.div_duration_f64(few)),
            ]);
        }
    }
    table::print("CPU time with much waiting", &columns, &rows);
}

fn output(sink: &Sink) -> String {
    format!(
        "@type webhdfs
         namenode {}
         username bench
         path /bench/${{folder}}/%Y%m%d/${{hostname}}.log
         <complete>
         </complete>
         <buffer time,folder>
           timekey_wait 1s
           chunk_limit_records {FULL_FILE}
           max_waiting_files 100000000
         </buffer>",
        sink.address
    )
}

/// The CPU time of a frame and of a flush, with `size` of `pile`.
fn measure(bench: &Bench, pile: Pile, size: u64) -> Result<[Duration; 2]> {
    let sink = Sink::start(false)?;
    let installed = bench
        .logchute()
        .install_output(&bench.scratch, &output(&sink))?;
    let process = installed.start()?;
    let mut stream = TcpStream::connect(installed.address)?;
    stream.set_nodelay(true)?;
    // The day of the first is not over while this runs, and that of the second is long over.
    let (open_day, past_day) = (Time::now().seconds + 3600, Time::now().seconds - 3 * 86_400);

    let events = if pile == Pile::PendingMarkers {
        FULL_FILE
    } else {
        1
    };
    for folders in Vec::from_iter(0..size).chunks(FOLDERS_PER_FRAME) {
        send(&mut stream, open_day, folders, events)?;
    }
    let filled = if events == FULL_FILE {
        size * FULL_FILE
    } else {
        0
    };
    sink.expect(filled)?;
    thread::sleep(SETTLE);

    let frames = bench.size(FRAMES);
    let frame = cpu_of_each(&process, frames, || {
        (0..frames).try_for_each(|frame| send(&mut stream, open_day, &[frame % size], 1))
    })?;
    let flushes = bench.size(FLUSHES);
    let flush = cpu_of_each(&process, flushes, || {
        for flush in 1..=flushes {
            send(&mut stream, past_day, &[size + flush], FULL_FILE)?;
            sink.expect(filled + flush * FULL_FILE)?;
        }
        wait_for("the markers", || {
            Ok((sink.markers() == flushes).then_some(()))
        })
    })?;
    Ok([frame, flush])
}

fn cpu_of_each(
    process: &Process,
    count: u64,
    work: impl FnOnce() -> Result<()>,
) -> Result<Duration> {
    let before = process.cpu()?;
    work()?;
    Ok((process.cpu()? - before).div_f64(count as f64))
}

/// Sends one frame with `events` for each of `folders`, and waits for its ack.
fn send(stream: &mut TcpStream, seconds: i64, folders: &[u64], events: u64) -> Result<()> {
    let mut frame = Vec::new();
    pack::array(&mut frame, 3);
    pack::str(&mut frame, "bench.scaling");
    pack::array(&mut frame, (folders.len() as u64 * events).try_into()?);
    for folder in folders
        .iter()
        .flat_map(|folder| (0..events).map(move |_| folder))
    {
        pack::array(&mut frame, 2);
        pack::int(&mut frame, seconds);
        pack::map(&mut frame, 1);
        pack::str(&mut frame, "folder");
        pack::str(&mut frame, folder.to_string());
    }
    let id = format!("{:024}", fastrand::u64(..));
    pack::map(&mut frame, 1);
    pack::str(&mut frame, "chunk");
    pack::str(&mut frame, &id);
    stream.write_all(&frame)?;
    let expected = [ACK_PREFIX, id.as_bytes()].concat();
    let mut ack = vec![0; expected.len()];
    stream.read_exact(&mut ack)?;
    match ack == expected {
        true => Ok(()),
        false => Err(format!("a wrong ack came: {}", ack.escape_ascii()).into()),
    }
}
