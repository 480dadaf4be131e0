//! Turns events into lines, and queues those for the log or for standard output.

use std::io::{self, Write};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use logchute_conf::{Invalid, Parameters, Section};
use logchute_core::api::{Format, Scratch};
use logchute_core::{Context, LineQueue, Warning};
use logchute_event::Event;

use super::Settings;
use crate::format;

/// Beyond this many queued bytes, printing waits.
const QUEUE_BYTES: usize = 1 << 20;

type WriteLines = Box<dyn Fn(&[u8]) -> io::Result<()> + Send + Sync>;

static LOG_WRITER: OnceLock<WriteLines> = OnceLock::new();

/// There is one for each stream, so that lines keep their order across plugins and reloads.
static TO_LOG: OnceLock<LineQueue> = OnceLock::new();
static TO_STDOUT: OnceLock<LineQueue> = OnceLock::new();

/// Names the function that adds whole lines to the collector's log. It may block.
pub fn set_log_writer(write: impl Fn(&[u8]) -> io::Result<()> + Send + Sync + 'static) {
    LOG_WRITER.get_or_init(|| Box::new(write));
}

/// Blocks until the queued events are printed, or gives false.
pub fn flush(deadline: Instant) -> bool {
    let flushed = [&TO_LOG, &TO_STDOUT].map(|it| it.get().is_none_or(|it| it.flush(deadline)));
    flushed == [true; 2]
}

/// Prints events, one to a line.
pub(crate) struct Printer {
    format: Arc<dyn Format>,
    uses_log: bool,
    /// Set for MessagePack that bypasses the log, which a program reads and escapes would break.
    is_binary: bool,
    escaped: Warning,
}

impl Printer {
    pub(crate) fn configure(section: &Section, context: &Context) -> Result<Self, Invalid> {
        let format = format::configure(section, context, format::stdout::PLUGIN.name);
        let uses_log = Settings::read(section)?.use_logger;
        if format.as_ref().is_ok_and(|it| it.container().is_some()) {
            let message = "Parquet is for files; to see the rows, use `logchute check`";
            return Err(section.error("", message));
        }
        let is_msgpack = match section.section("format") {
            Some(own) => own.get("@type") == Some("msgpack"),
            None => section.get("format") == Some("msgpack"),
        };
        Ok(Self {
            format: format?,
            uses_log,
            is_binary: is_msgpack && !uses_log,
            escaped: context.warning("control_character"),
        })
    }

    pub(crate) fn queue(&self) -> &'static LineQueue {
        match LOG_WRITER.get().filter(|_| self.uses_log) {
            Some(write) => TO_LOG.get_or_init(|| LineQueue::start(QUEUE_BYTES, write)),
            None => TO_STDOUT.get_or_init(|| LineQueue::start(QUEUE_BYTES, write_stdout)),
        }
    }

    /// Waits for room where a task cannot yield, and gives false if the stream is stuck.
    pub(crate) fn block_for_room(&self) -> bool {
        let queue = self.queue();
        queue.has_room() || !queue.is_stuck() && logchute_net::cpu::block(|| queue.block_for_room())
    }

    /// Appends the event's line.
    pub(crate) fn write(
        &self,
        tag: &str,
        event: Event<'_>,
        scratch: &mut Scratch,
        out: &mut Vec<u8>,
    ) {
        let start = out.len();
        self.format.write(tag, event, scratch, out);
        if !out[start..].ends_with(b"\n") {
            out.push(b'\n');
        }
        if !self.is_binary && escape_controls(out, start) {
            let message = "an event has a control character, which is printed as an escape so \
                           that it cannot forge a line; the `file` output keeps the bytes";
            self.escaped.raise(1, message);
        }
    }
}

fn write_stdout(lines: &[u8]) -> io::Result<()> {
    io::stdout().write_all(lines)
}

/// Escapes all control characters but tabs in the line at `start`, and says whether it had any.
/// The escapes are JSON's, so a line of JSON keeps its meaning.
fn escape_controls(out: &mut Vec<u8>, start: usize) -> bool {
    let newline_len = 1 + usize::from(out[start..].ends_with(b"\r\n"));
    let end = out.len() - newline_len;
    let Some(first) = (start..end).find(|&at| control(&out[at..]).is_some()) else {
        return false;
    };
    let tail = out.split_off(first);
    let (mut rest, newline) = tail.split_at(end - first);
    while let [byte, after @ ..] = rest {
        let found = control(rest);
        match found {
            None => out.push(*byte),
            Some((b'\n', _)) => out.extend_from_slice(br"\n"),
            Some((b'\r', _)) => out.extend_from_slice(br"\r"),
            Some((code, _)) => drop(write!(out, "\\u{code:04x}")),
        }
        rest = found.map_or(after, |(_, len)| &rest[len..]);
    }
    out.extend_from_slice(newline);
    true
}

/// The control character that UTF-8 `text` begins with, and its length.
fn control(text: &[u8]) -> Option<(u8, usize)> {
    match *text {
        [code @ (..=0x08 | 0x0a..=0x1f | 0x7f), ..] => Some((code, 1)),
        [0xc2, code @ 0x80..0xa0, ..] => Some((code, 2)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_tabs_and_the_end_of_the_line_stay_raw() {
        for (line, expected) in [
            ("a\tb ¡é\n", "a\tb ¡é\n"),
            ("a\r\n", "a\r\n"),
            ("\n\n", "\\n\n"),
            (
                "a\r\n\x1b[2J\0\x7f\u{9b}é\n",
                "a\\r\\n\\u001b[2J\\u0000\\u007f\\u009bé\n",
            ),
        ] {
            let mut out = format!("before\n{line}").into_bytes();
            assert_eq!(escape_controls(&mut out, 7), line != expected);
            assert_eq!(out, format!("before\n{expected}").as_bytes());
        }
    }
}
