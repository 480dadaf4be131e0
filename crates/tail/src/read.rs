//! One turn at a generation: reads the next chunk of records.

use std::io;
use std::sync::Arc;

use logchute_core::api::Position;

use crate::content::Content;
use crate::fingerprint::{Fingerprint, Mark};
use crate::fs::FileSystem;
use crate::lines::{Charset, Line, Lines};
use crate::records::{Flush, Records, Text};
use crate::rules::Reading;
use crate::watch::{Generation, Phase};

/// A file that has a CR and no LF in this much is taken to have no LF at all.
const CR_SEARCH_BYTES: usize = 4096;

/// Records that go into one frame.
pub struct Chunk {
    /// The path of their watch.
    pub path: Arc<str>,
    /// Where they are in their generation.
    pub position: Position,
    /// How many lines in that range were too long, and are left out.
    pub long_lines: u64,
    pub(crate) records: Records,
}

impl Chunk {
    /// The text of each record.
    pub fn texts(&self) -> impl Iterator<Item = Text<'_>> {
        self.records.texts()
    }
}

pub enum Turn {
    Chunk(Box<Chunk>),
    /// Nothing is complete before the end of the file.
    AtEnd,
    /// It has got on without a chunk.
    Paused,
    /// The file may have been cut, so what was read may be from another generation.
    Cut,
}

/// Reads the chunk that is under way again, or else a new one.
///
/// After an error or a cut, what it has noted in `generation` must be discarded.
pub fn turn(
    (path, generation): (&Arc<str>, &mut Generation),
    content: &mut Content,
    reading: &Reading,
    flush: Flush,
) -> io::Result<Turn> {
    let again = generation.progress.chunk;
    let charset = match generation.progress.charset {
        Some(charset) => charset,
        None => Charset::of(content, reading.encoding)?,
    };
    let continued_until = generation.progress.continued_until;
    let mut gathered = gather(generation, content, charset, reading, flush)?;
    // What has been written since the file was last seen has not waited to be complete.
    let has_grown = gathered.is_at_end
        && flush > Flush::Nothing
        && !content.is_packed()
        && content.stat()?.size > generation.size;
    if has_grown {
        generation.progress.continued_until = continued_until;
        gathered = gather(generation, content, charset, reading, Flush::Nothing)?;
    }
    let (records, is_at_end) = (gathered.records, gathered.is_at_end && !has_grown);
    let has_moved = records.end > generation.offset;
    if generation.offset == 0 && !has_moved && !generation.progress.ends_lines_with_cr {
        warn_if_lines_end_with_cr(path, generation, content)?;
    }
    let mark = match again {
        None if has_moved => Mark::read(content, records.end)?,
        _ => None,
    };
    let is_shorter = again.is_none() && has_moved && mark.is_none();
    // A file with one line may have been cut unnoticed. Only a survey finds the copy, so it marks it.
    let mut completed = generation.fingerprint.clone();
    completed.complete_head(content)?;
    if generation.fingerprint.is_weak() && completed != generation.fingerprint {
        return Ok(Turn::Cut);
    }
    generation.fingerprint = completed;
    if is_shorter || !generation.fingerprint.still_fits(content)? {
        return Ok(Turn::Cut);
    }
    // The search of a long second line would not hold after such a cut, and is cheap to repeat.
    if (generation.fingerprint).is_header_before(generation.progress.long_line.start) {
        generation.progress.long_line = 0..0;
    }
    generation.progress.at_end = (is_at_end && again.is_none()).then_some(flush);
    let new = mark.map(|mark| Position {
        stream: generation.stream,
        start: generation.offset,
        end: mark.end,
        check: mark.digest,
    });
    let Some(position) = again.or(new) else {
        return Ok(if is_at_end { Turn::AtEnd } else { Turn::Paused });
    };
    // Asking again would unpack a packed file from its start.
    generation.progress.charset = Some(charset);
    new.inspect(|&chunk| generation.begin(chunk));
    Ok(Turn::Chunk(Box::new(Chunk {
        path: path.clone(),
        position,
        long_lines: gathered.long_lines,
        records,
    })))
}

/// Such a file is one line that never ends, which would otherwise wait without a word.
fn warn_if_lines_end_with_cr(
    path: &str,
    generation: &mut Generation,
    content: &mut Content,
) -> io::Result<()> {
    let head = content.read(0, CR_SEARCH_BYTES)?;
    if head.trim_ascii_end().contains(&b'\r') && !head.contains(&b'\n') {
        generation.progress.ends_lines_with_cr = true;
        tracing::warn!(
            path,
            "this file's lines end with CR alone, so it is one unfinished line; have it written with LF, or load it with `logchute send`"
        );
    }
    Ok(())
}

struct Gathered {
    records: Records,
    /// How many lines among them were too long.
    long_lines: u64,
    /// The file has nothing complete after them.
    is_at_end: bool,
}

/// Reads the records from the offset on.
fn gather(
    generation: &mut Generation,
    content: &mut Content,
    charset: Charset,
    reading: &Reading,
    flush: Flush,
) -> io::Result<Gathered> {
    let (start, progress) = (generation.offset, &mut generation.progress);
    let end = progress.chunk.map(|chunk| chunk.end);
    let flush = end.map_or(flush, |_| Flush::Everything);
    let (limit, long_line) = (reading.max_line_bytes, &mut progress.long_line);
    let mut lines = Lines::new(content, charset, (start, end), limit, long_line);
    let mut records = Records::starting_at(start);
    if start == 0 {
        lines.skip_hole()?;
        if lines.offset > reading.chunk_bytes {
            records.skip_to(lines.offset);
        }
    }
    let mut long_line_ends = Vec::new();
    let is_at_end = loop {
        let is_full =
            records.end - start >= reading.chunk_bytes || records.count() >= reading.chunk_records;
        if is_full && end.is_none() {
            break false;
        }
        let (line_start, text_start) = (lines.offset, records.text.len());
        let (is_last, is_too_long) = match lines.next()? {
            Line::Pause => {
                // An open record would have every later turn pass over this line again.
                records.flush(line_start);
                break false;
            }
            Line::Rest(_) | Line::TooLongRest if flush < Flush::Everything => {
                if flush == Flush::Record && records.is_open() {
                    records.flush(line_start);
                }
                break true;
            }
            Line::Whole(line) => {
                charset.decode(line, &mut records.text);
                (false, false)
            }
            Line::Rest(line) => {
                charset.decode(line, &mut records.text);
                (true, false)
            }
            Line::TooLong => (false, true),
            Line::TooLongRest => (true, true),
        };
        if is_too_long {
            long_line_ends.push(lines.offset);
            records.skip_to(lines.offset);
        } else if lines.offset > line_start {
            let continues = end.is_none() && lines.offset <= progress.continued_until;
            let line = (text_start, line_start..lines.offset);
            records.push(line, continues, &reading.grouping, limit);
        }
        if is_last {
            records.flush(lines.offset);
            break true;
        }
        if records.is_open() {
            progress.continued_until = progress.continued_until.max(lines.offset);
        }
    };
    let long_lines = long_line_ends.partition_point(|&it| it <= records.end);
    Ok(Gathered {
        records,
        long_lines: long_lines as u64,
        is_at_end,
    })
}

/// The first records of the file at `path`, or `None` if it has none.
pub fn preview(fs: &dyn FileSystem, path: &str, reading: &Reading) -> io::Result<Option<Chunk>> {
    let mut content = Content::open(fs, path)?.ok_or(io::ErrorKind::NotFound)?;
    let (stat, fingerprint) = (content.opened, Fingerprint::of_head(&mut content)?);
    let mut generation = Generation::new(Phase::Current, path, stat, fingerprint);
    let file = (&path.into(), &mut generation);
    Ok(
        match turn(file, &mut content, reading, Flush::Everything)? {
            Turn::Chunk(chunk) => Some(*chunk),
            Turn::AtEnd | Turn::Paused | Turn::Cut => None,
        },
    )
}
