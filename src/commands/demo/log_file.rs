//! The log file that the demo tails.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub const SAMPLE_LINES: [&str; 2] = ["starting on port 8080", "ready for requests"];

pub struct LogFile {
    pub path: PathBuf,
    file: File,
}

impl LogFile {
    /// Keeps what an earlier demo left in `folder`, which its checkpoint has seen.
    pub fn open(folder: &Path) -> Result<Self, String> {
        let path = folder.join("demo.log");
        let file = File::options().create(true).append(true).open(&path);
        let file = file.map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        Ok(Self { path, file })
    }

    pub fn append_samples(&self) -> io::Result<()> {
        (&self.file).write_all((SAMPLE_LINES.join("\n") + "\n").as_bytes())
    }

    /// For `path`, with a `?` for each character that has a meaning there.
    pub fn pattern(&self) -> String {
        let special = [',', '%', '*', '[', ']', '{', '}', '\\'];
        self.path.display().to_string().replace(special, "?")
    }

    /// A shell command that appends a line.
    pub fn append_command(&self) -> String {
        let path = self.path.display().to_string();
        format!("echo hello >> '{}'", path.replace('\'', r"'\''"))
    }
}
