//! Turning lines into entries.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use logchute_event::{DEFAULT_MAX_DEPTH, Event, Record, Time, Value, json, pack};
use logchute_net::forward::push_entry;
use tokio::sync::mpsc;

/// How much is read at once, and so the usual size of a frame.
const READ_BYTES: usize = 1 << 20;

/// Anything longer is probably not a file of lines.
const LONGEST_LINE_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// A JSON object is a record, and any other line is plain
    Auto,
    /// Every line must be a JSON object
    Json,
    /// Each line goes into one field
    Plain,
}

/// Where the lines are and what they mean.
#[derive(clap::Args)]
pub struct Lines {
    /// Files with one event to a line; `-` is standard input
    #[arg(value_name = "FILE", default_value = "-")]
    files: Vec<PathBuf>,
    /// How to read a line. Empty lines are skipped
    #[arg(long, short, value_enum, default_value_t = Format::Auto)]
    format: Format,
    /// The field for a plain line
    #[arg(long, default_value = "message", value_name = "FIELD")]
    message_key: String,
    /// Take each event's time from this field: Unix seconds or RFC 3339 [default: the present time]
    #[arg(long, value_name = "FIELD")]
    time_key: Option<String>,
}

/// The entries of one frame.
#[derive(Default)]
pub struct Batch {
    pub entries: Vec<u8>,
    pub events: usize,
    pub input_bytes: usize,
}

type Batches = mpsc::Sender<Result<Batch, String>>;

impl Lines {
    /// The size of the input, if that is known. A missing file is found before anything is sent.
    pub fn total_bytes(&self) -> Result<Option<u64>, String> {
        let size = |path: &PathBuf| match path == "-" {
            true => Ok(None),
            false => path
                .metadata()
                .map(|file| file.is_file().then_some(file.len()))
                .map_err(|error| format!("{}: {error}", path.display())),
        };
        let sizes: Vec<_> = self.files.iter().map(size).collect::<Result<_, _>>()?;
        Ok(sizes.into_iter().sum())
    }

    /// Reads on a thread of its own, one batch ahead. An error follows the lines before it.
    pub fn read_in_background(self) -> mpsc::Receiver<Result<Batch, String>> {
        let (batches, receiver) = mpsc::channel(1);
        std::thread::spawn(move || {
            for path in &self.files {
                let mut batch = Batch::default();
                let read = self.read_file(path, &mut batch, &batches);
                hand_over(&mut batch, &batches);
                if let Err(error) = read {
                    // If nobody listens, sending has failed and is being reported.
                    let _ = batches.blocking_send(Err(error));
                    return;
                }
            }
        });
        receiver
    }

    fn read_file(&self, path: &Path, batch: &mut Batch, batches: &Batches) -> Result<(), String> {
        let (name, input): (String, Box<dyn Read>) = match path == "-" {
            true => ("standard input".into(), Box::new(io::stdin())),
            false => {
                let name = path.display().to_string();
                let file = File::open(path).map_err(|error| format!("{name}: {error}"))?;
                (name, Box::new(file))
            }
        };
        let mut input = BufReader::with_capacity(READ_BYTES, input);
        let (mut line, mut record) = (Vec::new(), Vec::new());
        for number in 1_u64.. {
            // The next read may wait for a slow writer, and what is here should not.
            if !input.buffer().contains(&b'\n') {
                hand_over(batch, batches);
            }
            line.clear();
            let read = input
                .by_ref()
                .take(LONGEST_LINE_BYTES as u64)
                .read_until(b'\n', &mut line);
            match read.map_err(|error| error.to_string()) {
                Ok(0) => break,
                Ok(LONGEST_LINE_BYTES) => Err(format!(
                    "it is longer than {} MiB",
                    LONGEST_LINE_BYTES >> 20
                )),
                read => read.and_then(|_| self.push(&line, &mut record, batch)),
            }
            .map_err(|reason| format!("{name}, line {number}: {reason}"))?;
        }
        Ok(())
    }

    fn push(&self, line: &[u8], record: &mut Vec<u8>, batch: &mut Batch) -> Result<(), String> {
        batch.input_bytes += line.len();
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if line.is_empty() {
            return Ok(());
        }
        record.clear();
        self.pack_record(line, record)?;
        let record = Record::new(record);
        push_entry(
            &mut batch.entries,
            Event {
                time: self.time(record)?,
                record,
            },
        );
        batch.events += 1;
        Ok(())
    }

    fn pack_record(&self, line: &[u8], record: &mut Vec<u8>) -> Result<(), String> {
        let may_be_object = line.trim_ascii_start().starts_with(b"{");
        let mut pack_json = || json::to_msgpack(line, DEFAULT_MAX_DEPTH, record);
        match self.format {
            Format::Json if may_be_object => return pack_json().map_err(|error| error.to_string()),
            Format::Json => return Err("it is not a JSON object".into()),
            Format::Auto if may_be_object && pack_json().is_ok() => return Ok(()),
            Format::Auto | Format::Plain => {}
        }
        pack::map(record, 1);
        pack::str(record, &self.message_key);
        pack::str(record, line);
        Ok(())
    }

    fn time(&self, record: Record<'_>) -> Result<Time, String> {
        let Some(key) = &self.time_key else {
            return Ok(Time::now());
        };
        let rfc_3339 = |value: Value<'_>| {
            let moment: jiff::Timestamp = value.as_str()?.parse().ok()?;
            let nanos = moment.as_nanosecond();
            Some(Time {
                seconds: nanos.div_euclid(1_000_000_000) as i64,
                nanos: nanos.rem_euclid(1_000_000_000) as u32,
            })
        };
        let time = record
            .get(key)
            .and_then(|value| Time::from_value(value).or_else(|| rfc_3339(value)));
        time.ok_or_else(|| format!("`{key}` holds neither Unix seconds nor an RFC 3339 time"))
    }
}

fn hand_over(batch: &mut Batch, batches: &Batches) {
    if batch.events > 0 {
        // If nobody listens, sending has failed and the process is about to end.
        let _ = batches.blocking_send(Ok(std::mem::take(batch)));
    }
}
