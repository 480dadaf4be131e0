//! Writes the log to the console or to its file.

use std::io::{self, Write};

use parking_lot::Mutex;

use super::file::OpenFile;

/// The stream that gets the log when there is no file.
#[derive(Clone, Copy)]
pub enum Console {
    /// As with Fluentd.
    Stdout,
    /// For commands whose output is their result.
    Stderr,
}

/// Its writes may block for ever, and changing its file never waits for them.
pub(super) struct Writer {
    console: Console,
    file: Mutex<Option<OpenFile>>,
    /// Replaces `file` before the next write.
    next_file: Mutex<Option<Option<OpenFile>>>,
}

impl Writer {
    pub(super) fn new(console: Console) -> Self {
        Self {
            console,
            file: Mutex::default(),
            next_file: Mutex::default(),
        }
    }

    pub(super) fn direct_to(&self, file: Option<OpenFile>) {
        *self.next_file.lock() = Some(file);
    }

    pub(super) fn write(&self, lines: &[u8]) -> io::Result<()> {
        let mut file = self.file.lock();
        let next = self.next_file.lock().take();
        if let Some(next) = next {
            *file = next;
        }
        match &mut *file {
            Some(file) => file.write(lines),
            None => self.write_to_console(lines),
        }
    }

    /// Falls back on the console, where someone may learn why the file cannot be written.
    pub(super) fn write_anywhere(&self, lines: &[u8]) -> io::Result<()> {
        self.write(lines).or_else(|_| self.write_to_console(lines))
    }

    fn write_to_console(&self, lines: &[u8]) -> io::Result<()> {
        match self.console {
            Console::Stdout => io::stdout().write_all(lines),
            Console::Stderr => io::stderr().write_all(lines),
        }
    }
}
