//! The files to send, which are read on a thread of their own.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;
use tokio::sync::mpsc;

use super::reader;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// JSON objects, arrays of them and `secondary_file` dumps are records, and other lines are plain
    Auto,
    /// There must be nothing but JSON objects, or arrays of them
    Json,
    /// Each line goes into one field
    Plain,
}

/// Where the events are and how to read them.
#[derive(clap::Args)]
pub struct Files {
    /// Files of events, also as gzip, zstd or bzip2; `-` is standard input
    #[arg(value_name = "FILE", default_value = "-")]
    files: Vec<PathBuf>,
    /// How to read them. Empty lines are skipped
    #[arg(long, short, value_enum, default_value_t = Format::Auto)]
    pub format: Format,
    /// The field for a plain line
    #[arg(long, default_value = "message", value_name = "FIELD")]
    pub message_key: String,
    /// Take each event's time from this field: Unix seconds, milliseconds or finer, or RFC 3339 [default: the present time, or that in a dump]
    #[arg(long, value_name = "FIELD")]
    pub time_key: Option<String>,
}

/// The entries of one frame.
#[derive(Default)]
pub struct Batch {
    pub entries: Vec<u8>,
    pub events: usize,
}

/// What the reading thread reports.
pub enum Message {
    Batch(Batch),
    Warning(String),
    /// Nothing follows this.
    Error(String),
}

impl Files {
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

    /// Reads one batch ahead of the receiver, and moves `progress` on by the bytes read.
    pub fn read_in_background(self, progress: ProgressBar) -> mpsc::Receiver<Message> {
        let (sender, receiver) = mpsc::channel(1);
        std::thread::spawn(move || {
            // If nobody listens, sending has failed and the process is about to end.
            let mut send = |message| drop(sender.blocking_send(message));
            let read = |path: &PathBuf| self.read(path, &progress, &mut send);
            if let Err(error) = self.files.iter().try_for_each(read) {
                send(Message::Error(error));
            }
        });
        receiver
    }

    fn read(
        &self,
        path: &Path,
        progress: &ProgressBar,
        send: &mut dyn FnMut(Message),
    ) -> Result<(), String> {
        if path == "-" {
            return reader::read(
                "standard input",
                progress.wrap_read(io::stdin()),
                self,
                send,
            );
        }
        let name = path.display().to_string();
        let file = File::open(path).map_err(|error| format!("{name}: {error}"))?;
        reader::read(&name, progress.wrap_read(file), self, send)
    }
}
