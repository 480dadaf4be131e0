//! What a source would read, for `logchute check`. It neither reads nor writes the checkpoint.

use std::collections::HashSet;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use logchute_core::api::Input;
use logchute_event::Time;
use logchute_tail::fs::{Host, unix_nanos};
use logchute_tail::{Paths, Reading, Text};

use super::{Source, Tail};

/// The files of a `tail` source, as they are now.
pub struct Preview {
    /// The paths that match, in order. One that is no pattern is listed even if nothing is there.
    pub paths: Vec<String>,
    /// Why folders cannot be listed, in which files or their rotations are looked for.
    pub unlisted_folders: Vec<String>,
    /// Whether a line that does not parse is passed on.
    pub emits_unmatched: bool,
    source: Arc<Source>,
    reading: Reading,
}

/// The beginning of one file.
#[derive(Default)]
pub struct FirstLines {
    /// The tag of its events.
    pub tag: String,
    /// What each record gives. Blank lines that give nothing are left out.
    pub lines: Vec<ParsedLine>,
    /// How many lines among them are over `max_line_size`.
    pub long_lines: u64,
}

/// What the parser makes of one line, or of the lines of one multiline record.
pub enum ParsedLine {
    /// It parses.
    Event {
        /// The time in it. Without one, the event gets the time at which it is read.
        time: Option<Time>,
        /// Its fields, as MessagePack.
        record: Vec<u8>,
    },
    /// It does not.
    Unmatched {
        /// The line.
        text: Vec<u8>,
        /// The parser's reason.
        reason: String,
    },
}

impl Preview {
    /// Matches the patterns of `input`, if that is a `tail`. Up to `records` are read of each file.
    pub fn of(input: &dyn Input, records: u64) -> Option<Self> {
        let source = input.as_any().downcast_ref::<Tail>()?.source.clone();
        let now = unix_nanos(SystemTime::now());
        let paths = source.patterns.expand(now, now);
        let folders = paths.iter().filter_map(|path| Path::new(path).parent());
        let mut seen = HashSet::new();
        let unlisted = folders.filter(|&it| seen.insert(it)).filter_map(|folder| {
            let error = Path::new(".").join(folder).read_dir().err()?;
            (error.kind() == io::ErrorKind::PermissionDenied)
                .then(|| format!("{folder:?} cannot be listed: {error}"))
        });
        Some(Self {
            unlisted_folders: Vec::from_iter(
                source.patterns.unlisted().into_iter().chain(unlisted),
            ),
            paths,
            emits_unmatched: source.settings.emit_unmatched_lines,
            reading: Reading {
                chunk_records: records,
                ..source.rules().reading
            },
            source,
        })
    }

    /// Reads and parses the beginning of the file at `path`.
    pub fn first_lines(&self, path: &str) -> io::Result<FirstLines> {
        let events = &self.source.events;
        let mut first = FirstLines {
            tag: events.tag(path),
            ..FirstLines::default()
        };
        let Some(chunk) = logchute_tail::preview(&Host, path, &self.reading)? else {
            return Ok(first);
        };
        first.long_lines = chunk.long_lines;
        for text in chunk.texts() {
            let (Text::Record(line) | Text::Stray(line)) = text;
            events.parse(text, |parsed| match parsed {
                Ok((time, parsed)) => {
                    let mut record = Vec::new();
                    events.write_with_path(&mut record, parsed, path);
                    first.lines.push(ParsedLine::Event { time, record });
                }
                Err(_) if line.trim_ascii().is_empty() => {}
                Err(reason) => {
                    let text = line.to_vec();
                    first.lines.push(ParsedLine::Unmatched { text, reason });
                }
            });
        }
        Ok(first)
    }
}
