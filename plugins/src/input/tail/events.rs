//! Turns the records of a chunk into events.

use std::sync::Arc;

use logchute_core::api::{Frame, Refusal};
use logchute_core::{Context, Warning};
use logchute_event::pack::MapWriter;
use logchute_event::{Record, Time, Value};
use logchute_tail::{Chunk, Text};

use super::settings::Settings;
use crate::input::run::Run;
use crate::parse::Parser;

/// How much of a line the log shows.
const SHOWN_BYTES: usize = 200;

const STRAY: &str = "it follows no line that `format_firstline` matches";

/// How the lines of a source become events.
pub struct Events {
    parser: Arc<Parser>,
    tag: String,
    path_key: Option<String>,
    emits_unmatched: bool,
    max_line_bytes: u64,
    unmatched_line: Warning,
    long_line: Warning,
}

/// What a chunk has given.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub events: u64,
    /// Lines that are left out.
    pub invalid: u64,
}

impl Events {
    pub fn new(parser: Arc<Parser>, settings: &Settings, context: &Context) -> Self {
        Self {
            parser,
            tag: settings.tag.clone(),
            path_key: settings.path_key.clone(),
            emits_unmatched: settings.emit_unmatched_lines,
            max_line_bytes: settings.max_line_size.0,
            unmatched_line: context.warning("unmatched_line"),
            long_line: context.warning("long_line").quoting_no_event(),
        }
    }

    /// The tag of the events from `path`.
    pub fn tag(&self, path: &str) -> String {
        let mut parts = self.tag.split('*');
        let (Some(before), Some(after)) = (parts.next(), parts.next()) else {
            return self.tag.clone();
        };
        let words = Vec::from_iter(path.split(['/', '.']).filter(|it| !it.is_empty()));
        format!("{before}{}{after}", words.join("."))
    }

    /// Calls `each` with every event that `text` gives, or with why it gives none.
    pub fn parse(
        &self,
        text: Text<'_>,
        mut each: impl FnMut(Result<(Option<Time>, Record<'_>), String>),
    ) {
        match text {
            Text::Stray(_) if !self.emits_unmatched => each(Err(STRAY.to_owned())),
            Text::Stray(bytes) | Text::Record(bytes) => {
                // A parser takes invalid UTF-8 only as binary data.
                let value = str::from_utf8(bytes).map_or(Value::Bin(bytes), |_| Value::Str(bytes));
                (self.parser).parse(value, |parsed| each(parsed.map_err(|it| it.to_string())));
            }
        }
    }

    pub fn emit(&self, chunk: &Chunk, frame: &mut dyn Frame) -> Result<Tally, Refusal> {
        let (path, tag, now) = (&*chunk.path, self.tag(&chunk.path), Time::now());
        let (mut run, mut tally) = (Run::default(), Tally::default());
        for text in chunk.texts() {
            let (Text::Record(line) | Text::Stray(line)) = text;
            self.parse(text, |parsed| match parsed {
                Ok((time, record)) => self.push(&mut run, time.unwrap_or(now), record, path),
                Err(_) if self.emits_unmatched => {
                    let mut record = Vec::new();
                    MapWriter::new(&mut record).field("unmatched_line", Value::Str(line));
                    self.push(&mut run, now, Record::new(&record), path);
                }
                Err(_) if line.trim_ascii().is_empty() => {}
                Err(reason) => {
                    tally.invalid += 1;
                    self.warn_of_unmatched(path, line, &reason);
                }
            });
            if run.is_full() {
                tally.events += run.emit(frame, &tag)?;
            }
        }
        tally.events += run.emit(frame, &tag)?;
        if chunk.long_lines > 0 {
            let (limit, end) = (self.max_line_bytes, chunk.position.end);
            let message = format_args!(
                "a line in {path:?} before the offset {end} is longer than {limit} bytes, and is \
                 skipped; `max_line_size` sets that limit"
            );
            self.long_line.raise(chunk.long_lines, message);
            tally.invalid += chunk.long_lines;
        }
        Ok(tally)
    }

    fn push(&self, run: &mut Run, time: Time, record: Record<'_>, path: &str) {
        run.push(time, |out| self.write_with_path(out, record, path));
    }

    /// Appends `record`, with `path` under the `path_key` if there is one.
    pub fn write_with_path(&self, out: &mut Vec<u8>, record: Record<'_>, path: &str) {
        let is_unset = |key: &&String| {
            matches!(
                record.get(key),
                None | Some(Value::Nil | Value::Bool(false))
            )
        };
        match self.path_key.as_ref().filter(is_unset) {
            None => out.extend_from_slice(record.bytes()),
            Some(key) => {
                let mut added = Vec::new();
                MapWriter::new(&mut added).field(key, Value::Str(path.as_bytes()));
                logchute_event::pack::merged(out, record, Record::new(&added));
            }
        }
    }

    fn warn_of_unmatched(&self, path: &str, line: &[u8], reason: &str) {
        let shown = String::from_utf8_lossy(&line[..line.len().min(SHOWN_BYTES)]);
        let message = format_args!(
            "a line in {path:?} is left out, as {reason}: {shown:?}; \
             `emit_unmatched_lines true` would pass it on"
        );
        self.unmatched_line.raise(1, message);
    }
}
