//! Appends to a local file, and passes over the bytes that an earlier attempt left there.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use logchute_buffer::disk::Modes;

/// The file holds other bytes where the batch was to go, or is shorter than it was.
#[derive(Debug, thiserror::Error)]
#[error("someone else has changed the file")]
pub struct Foreign;

impl Foreign {
    pub fn caused(error: &io::Error) -> bool {
        error.get_ref().is_some_and(|inner| inner.is::<Self>())
    }
}

/// It holds the file's lock, so that outputs which share a path do not mix their batches.
pub struct Writer {
    file: File,
    path: PathBuf,
    /// When it was opened.
    length: u64,
    /// The end of the bytes that are known to be the batch's.
    position: u64,
}

/// Makes the folder of `path`, so that it outlasts a power cut.
pub fn make_folder(path: &Path, modes: Modes) -> io::Result<()> {
    let missing = path
        .ancestors()
        .skip(1)
        .take_while(|it| !it.exists())
        .count();
    if let Some(folder) = path.parent().filter(|_| missing > 0) {
        DirBuilder::new()
            .recursive(true)
            .mode(modes.folder)
            .create(folder)?;
    }
    let mut parents = path.ancestors().skip(2).take(missing);
    parents.try_for_each(|parent| File::open(parent)?.sync_all())
}

impl Writer {
    pub fn open(path: &Path, modes: Modes) -> io::Result<Self> {
        make_folder(path, modes)?;
        Self::with(OpenOptions::new().create(true), path, modes)
    }

    /// `None` if the name is taken.
    pub fn create(path: &Path, modes: Modes) -> io::Result<Option<Self>> {
        make_folder(path, modes)?;
        match Self::with(OpenOptions::new().create_new(true), path, modes) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(None),
            created => created.map(Some),
        }
    }

    fn with(options: &mut OpenOptions, path: &Path, modes: Modes) -> io::Result<Self> {
        let file = options
            .read(true)
            .append(true)
            .mode(modes.file)
            .open(path)?;
        file.lock()?;
        Ok(Self {
            length: file.metadata()?.len(),
            position: 0,
            path: path.to_owned(),
            file,
        })
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    /// Empties the file.
    pub fn clear(&mut self) -> io::Result<()> {
        (self.length, self.position) = (0, 0);
        self.file.set_len(0)
    }

    pub fn go_to(&mut self, start: u64) -> io::Result<()> {
        self.position = start;
        match start <= self.length {
            true => Ok(()),
            false => Err(io::Error::other(Foreign)),
        }
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let landed = self.length.saturating_sub(self.position);
        let (old, new) = bytes.split_at(landed.min(bytes.len() as u64) as usize);
        let mut found = vec![0; old.len()];
        self.file.read_exact_at(&mut found, self.position)?;
        if found != old {
            return Err(io::Error::other(Foreign));
        }
        self.position += bytes.len() as u64;
        self.file.write_all(new)
    }

    pub fn sync(&self) -> io::Result<()> {
        // A device such as /dev/null keeps nothing, and refuses to be synced.
        if !self.file.metadata()?.is_file() {
            return Ok(());
        }
        self.file.sync_data()?;
        File::open(self.path.with_file_name("."))?.sync_all()
    }

    /// Takes back all after `start`, unless some of it may be another's.
    pub fn undo(&self, start: u64) -> io::Result<()> {
        let metadata = self.file.metadata()?;
        if !metadata.is_file() {
            return Ok(());
        }
        if metadata.len() > self.position {
            return Err(io::Error::other(Foreign));
        }
        self.file.set_len(start.min(metadata.len()))?;
        self.file.sync_data()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Writes the batch `one two` at byte 4 of a file that holds `found`.
    fn resume(found: &str) -> (io::Result<()>, String) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.log");
        fs::write(&path, found).unwrap();
        let mut writer = Writer::open(&path, Modes::default()).unwrap();
        let result = writer.go_to(4).and_then(|()| {
            writer.write(b"one ")?;
            writer.write(b"two")
        });
        (result, fs::read_to_string(path).unwrap())
    }

    #[test]
    fn a_write_that_stopped_at_any_byte_is_completed_and_not_doubled() {
        let whole = "old one two";
        for length in 4..=whole.len() {
            let (result, text) = resume(&whole[..length]);
            assert_eq!((result.is_ok(), text.as_str()), (true, whole));
        }
        assert_eq!(resume("old one two theirs").1, "old one two theirs");
    }

    #[test]
    fn what_someone_else_wrote_is_never_touched() {
        for found in ["old theirs", "old one theirs", "ne"] {
            let (result, text) = resume(found);
            assert!(Foreign::caused(&result.unwrap_err()));
            assert_eq!(text, found);
        }
    }
}
