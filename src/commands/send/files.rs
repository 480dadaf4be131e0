//! The files to send, which are read on a thread of their own.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use indicatif::ProgressBar;
use logchute_core::api::{Position, StreamId};
use logchute_plugins::Parser;
use tokio::sync::{mpsc, oneshot};

use super::listing::Source;
use super::parser::ParserOptions;
use super::reader::{self, Outbox};
use super::resume::{self, Found};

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
    /// Files of events, also as gzip, zstd or bzip2, or folders of them; `-` is standard input
    #[arg(value_name = "FILE", default_value = "-")]
    pub files: Vec<PathBuf>,
    /// Skip what the collector has stored of these files under this tag, from earlier runs with this option
    #[arg(long)]
    pub resume: bool,
    /// How to read them. Empty lines are skipped
    #[arg(long, short, value_enum, default_value_t = Format::Auto)]
    pub format: Format,
    /// The field for a plain line
    #[arg(long, default_value = "message", value_name = "FIELD")]
    pub message_key: String,
    /// Take each event's time from this field: Unix seconds, milliseconds or finer, or RFC 3339; with --parser, what --time-format says [default: the present time, or that in a dump]
    #[arg(long, value_name = "FIELD")]
    pub time_key: Option<String>,
    #[command(flatten)]
    pub parser: ParserOptions,
}

/// The entries of one frame.
#[derive(Default)]
pub struct Batch {
    pub entries: Vec<u8>,
    pub events: usize,
    /// Its place in its file, with `--resume`.
    pub position: Option<Position>,
    /// It is the last that the collector has of its file.
    pub is_repeat: bool,
}

/// What the reading thread reports.
pub enum Message {
    Batch(Batch),
    Warning(String),
    /// The collector has so many lines or records of the file.
    Skipped(u64),
    /// It needs the last position of a stream.
    Query(StreamId, oneshot::Sender<Option<Position>>),
    /// Nothing follows this.
    End(Result<(), String>),
}

/// All that reading a file needs.
pub struct Reading {
    pub tag: String,
    pub options: Files,
    pub parser: Option<Arc<Parser>>,
    /// It is moved on by the bytes read.
    pub progress: ProgressBar,
}

impl Reading {
    /// Reads one batch ahead of the receiver, until that is dropped.
    pub fn start(self: Arc<Self>, source: Source) -> mpsc::Receiver<Message> {
        let (sender, receiver) = mpsc::channel(1);
        std::thread::spawn(move || {
            let mut send = |message| sender.blocking_send(message).is_ok();
            let end = self.read(&source, &mut send);
            send(Message::End(end));
        });
        receiver
    }

    fn read(&self, Source { path, name, .. }: &Source, send: Outbox<'_>) -> Result<(), String> {
        let (options, progress) = ((&self.options, self.parser.as_deref()), &self.progress);
        if path == "-" {
            return reader::read(name, progress.wrap_read(io::stdin()), options, None, send);
        }
        let file = File::open(path).map_err(|error| format!("{name}: {error}"))?;
        let ask = |stream| {
            let (reply, answer) = oneshot::channel();
            send(Message::Query(stream, reply));
            answer.blocking_recv().map_err(|error| error.to_string())
        };
        let find = || resume::find(&self.tag, &file, &self.options, ask);
        let found = self.options.resume.then(find).transpose();
        let resume = match found.map_err(|error| format!("{name}: {error}"))? {
            None => None,
            Some(Found::Stream(resume)) => Some(resume),
            Some(Found::Beginning(pieces)) => {
                send(Message::Skipped(pieces));
                return Ok(());
            }
        };
        reader::read(name, progress.wrap_read(file), options, resume, send)
    }
}
