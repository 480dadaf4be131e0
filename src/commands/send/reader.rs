//! Reading one file into batches.

use std::collections::BTreeMap;
use std::io::Read;

use logchute_core::api::Position;
use logchute_plugins::Parser;

use super::events::{Events, Warning};
use super::files::{Batch, Files, Format, Message};
use super::open::{self, Content, Head};
use super::parser;
use super::pieces::{Framing, Offset, Pieces};
use super::resume::Resume;

/// How much of a file goes into a frame with a position.
const RANGE_BYTES: u64 = 1 << 20;

const NOT_TEXT: &str = "it is not text: unpack it, or save it as UTF-8. \
                        `--format plain` sends its bytes as they are";
const SPLIT: &str =
    "it had no line end when it was sent before, so its rest is an event of its own";
const CHANGED: &str = "the file has changed while it was read, or was sent before with another \
                       --format or --parser";

/// Takes a message, and says whether anybody still listens.
pub type Outbox<'a> = &'a mut dyn FnMut(Message) -> bool;

/// Unpacks a file, and cuts it as its content and the options say.
pub fn open(file: impl Read + 'static, options: &Files) -> Result<(Pieces, Head), String> {
    let (input, head) = open::unpack(file).map_err(|error| error.to_string())?;
    let framing = match (options.format, head.content()) {
        (Format::Plain, _) | (_, Content::Lines) => Framing::Lines(head.line_end()),
        (_, Content::JsonDocument) if options.parser.is_set() => Framing::Lines(head.line_end()),
        (_, Content::JsonDocument) => Framing::JsonDocument,
        (Format::Auto, Content::MessagePack) if !options.parser.is_set() => Framing::MessagePack,
        (_, Content::MessagePack | Content::Binary) => return Err(NOT_TEXT.into()),
    };
    Ok((Pieces::new(input, framing), head))
}

/// Reads a file, and gives its events and the warnings about them to `send`.
///
/// An error says where it is, and comes after the events before it.
pub fn read(
    name: &str,
    file: impl Read + 'static,
    (options, parser): (&Files, Option<&Parser>),
    resume: Option<Resume>,
    send: Outbox<'_>,
) -> Result<(), String> {
    let named = |error| format!("{name}: {error}");
    let (mut pieces, head) = open(file, options).map_err(named)?;
    let first_time = parser.map(|parser| parser::first_time(parser, &head));
    let mut reader = Reader {
        name,
        events: Events {
            options,
            parser,
            batch: Batch::default(),
            warnings: Vec::new(),
            last_time: first_time.transpose().map_err(named)?.flatten(),
        },
        send,
        is_heard: true,
        resume,
        start: 0,
        end: Offset::default(),
        skipped: 0,
        warnings: BTreeMap::new(),
    };
    let read = reader.read(&mut pieces);
    reader.finish();
    read.map_err(|reason| format!("{name}, {}: {reason}", pieces.place()))
}

struct Reader<'a, 'b> {
    name: &'a str,
    events: Events<'a>,
    send: Outbox<'b>,
    is_heard: bool,
    /// Its last position is taken out once that range has been read.
    resume: Option<Resume>,
    /// With `resume`, the range of the batch.
    start: u64,
    end: Offset,
    /// The pieces that the collector has.
    skipped: u64,
    /// How often each has applied. It is shown the first time, and with its count at the end.
    warnings: BTreeMap<&'static str, u64>,
}

impl Reader<'_, '_> {
    fn read(&mut self, pieces: &mut Pieces) -> Result<(), String> {
        let (mut packed, mut is_first, mut is_in_line) = (Vec::new(), true, false);
        while self.is_heard {
            let stop = match self.stored() {
                Some(last) if pieces.read_bytes() < last.start => last.start,
                Some(last) => last.end,
                None => u64::MAX,
            };
            // A pipe's writer may be slow, and the events so far should not wait for it.
            let mut before_read = || {
                if self.resume.is_none() {
                    self.flush();
                }
            };
            if !pieces.advance(stop, &mut before_read)? {
                return self.stored().map_or(Ok(()), |_| Err(CHANGED.into()));
            }
            let (piece, read_bytes) = (pieces.piece(), pieces.read_bytes());
            if read_bytes > stop {
                return Err(CHANGED.into());
            }
            if self.stored().is_some_and(|last| read_bytes <= last.start) {
                self.start = read_bytes;
            } else {
                let added = self
                    .events
                    .add(pieces.framing, piece, is_first, &mut packed);
                let split = (is_in_line && !piece.is_empty()).then_some((SPLIT, None));
                let warnings = std::mem::take(&mut self.events.warnings);
                for warning in split.into_iter().chain(warnings) {
                    self.warn(warning, pieces);
                }
                added?;
            }
            self.skipped += u64::from(self.stored().is_some() && !piece.is_empty());
            (is_first, is_in_line) = (is_first && piece.is_empty(), pieces.is_unfinished());
            self.cut(pieces)?;
        }
        Ok(())
    }

    /// The last range that the collector has, until it has been read.
    fn stored(&self) -> Option<Position> {
        self.resume?.last
    }

    /// With `resume`, ends the batch after the present piece if that ends a range.
    fn cut(&mut self, pieces: &Pieces) -> Result<(), String> {
        let Some(resume) = self.resume else {
            return Ok(());
        };
        match resume.last {
            Some(last) if pieces.read_bytes() < last.end => {}
            Some(last) if pieces.offset().check != last.check => return Err(CHANGED.into()),
            // A crash may have kept it from some of the collector's outputs. The others pass over it.
            Some(_) => {
                self.resume = Some(Resume {
                    last: None,
                    ..resume
                });
                (self.end, self.events.batch.is_repeat) = (pieces.offset(), true);
                self.flush();
                (self.start, self.events.batch.is_repeat) = (self.end.bytes, false);
            }
            None => {
                self.end = pieces.offset();
                if self.end.bytes - self.start >= RANGE_BYTES {
                    self.flush();
                }
            }
        }
        Ok(())
    }

    fn warn(&mut self, (warning, cause): Warning, pieces: &Pieces) {
        let count = self.warnings.entry(warning).or_default();
        *count += 1;
        if *count == 1 {
            let cause = cause.map(|it| format!(" ({it})")).unwrap_or_default();
            let located = format!("{}, {}: {warning}{cause}", self.name, pieces.place());
            (self.send)(Message::Warning(located));
        }
    }

    /// A part of the stored range is never sent, since only the whole of it is recognised.
    fn flush(&mut self) {
        if self.events.batch.events == 0 || self.stored().is_some() {
            return;
        }
        let mut batch = std::mem::take(&mut self.events.batch);
        batch.position = self.resume.map(|resume| Position {
            stream: resume.stream,
            start: std::mem::replace(&mut self.start, self.end.bytes),
            end: self.end.bytes,
            check: self.end.check,
        });
        self.is_heard = (self.send)(Message::Batch(batch));
    }

    fn finish(&mut self) {
        self.flush();
        for (warning, count) in self.warnings.iter().filter(|(_, count)| **count > 1) {
            let total = format!("{}, {count} times in all: {warning}", self.name);
            (self.send)(Message::Warning(total));
        }
        if self.skipped > 0 {
            (self.send)(Message::Skipped(self.skipped));
        }
    }
}
