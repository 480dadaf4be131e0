//! The log's file, and its rotation.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use logchute_core::api::StartError;
use logchute_event::{Time, Zone};

use super::settings::{LogFile, RotateAge};

/// Fluentd's defaults, for a conf that sets only one of `rotate_age` and `rotate_size`.
const DEFAULT_GENERATIONS: u32 = 5;
const DEFAULT_ROTATE_BYTES: u64 = 1 << 20;

pub(super) struct OpenFile {
    settings: LogFile,
    file: File,
    bytes: u64,
    last_write: Time,
}

impl OpenFile {
    pub(super) fn open(settings: LogFile) -> Result<Self, StartError> {
        let path = settings.path.clone();
        let open = || {
            fs::create_dir_all(path.parent().unwrap_or(Path::new("")))?;
            let file = File::options().create(true).append(true).open(&path)?;
            let metadata = file.metadata()?;
            io::Result::Ok(Self {
                settings,
                file,
                bytes: metadata.len(),
                last_write: Time::from_seconds(metadata.mtime()),
            })
        };
        open()
            .map_err(|error| StartError(format!("cannot open the log {}: {error}", path.display())))
    }

    pub(super) fn write(&mut self, line: &[u8]) -> io::Result<()> {
        let now = Time::now();
        // If the file cannot be rotated, it grows on.
        if let Ok(true) = self.rotate_if_due(now)
            && let Ok(fresh) = Self::open(self.settings.clone())
        {
            *self = fresh;
        }
        self.bytes += line.len() as u64;
        self.last_write = now;
        self.file.write_all(line)
    }

    fn rotate_if_due(&self, now: Time) -> io::Result<bool> {
        let old_name = match (self.settings.rotate_age, self.settings.rotate_size) {
            (None, None) => None,
            (None, Some(_)) => self.make_room_if_full(DEFAULT_GENERATIONS)?,
            (Some(RotateAge::Generations(count)), _) => self.make_room_if_full(count.get())?,
            (Some(RotateAge::Period(format)), _) => {
                let [ended, present] =
                    [self.last_write, now].map(|time| Zone::local().at(time).format(format));
                (ended != present).then(|| self.unused_sibling(&ended))
            }
        };
        let Some(old_name) = old_name else {
            return Ok(false);
        };
        match fs::rename(&self.settings.path, old_name) {
            // Someone has removed it, and lines must not go on into a file without a name.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(true),
            renamed => renamed.map(|()| true),
        }
    }

    /// Gives each old file the next number, and returns the name that this frees.
    fn make_room_if_full(&self, generations: u32) -> io::Result<Option<PathBuf>> {
        let limit = self.settings.rotate_size;
        if self.bytes < limit.map_or(DEFAULT_ROTATE_BYTES, |size| size.0) {
            return Ok(None);
        }
        let older = (0..generations - 1).take_while(|number| self.sibling(number).exists());
        for number in (0..older.count()).rev() {
            fs::rename(self.sibling(number), self.sibling(number + 1))?;
        }
        Ok(Some(self.sibling(0)))
    }

    /// A period ends twice if the clock steps back, and its first file must not be replaced.
    fn unused_sibling(&self, suffix: &str) -> PathBuf {
        let (mut path, mut number) = (self.sibling(suffix), 0);
        while path.exists() {
            number += 1;
            path = self.sibling(format!("{suffix}.{number}"));
        }
        path
    }

    fn sibling(&self, suffix: impl ToString) -> PathBuf {
        self.settings.path.with_added_extension(suffix.to_string())
    }
}

#[cfg(test)]
mod tests {
    use logchute_conf::{Size, Value};

    use super::*;

    fn open(folder: &Path, age: &str) -> OpenFile {
        let settings = LogFile {
            path: folder.join("log"),
            rotate_age: RotateAge::parse(age).ok(),
            rotate_size: Some(Size(2)),
        };
        OpenFile::open(settings).unwrap()
    }

    #[test]
    fn rotation_by_size_keeps_the_newest_generations() {
        let folder = tempfile::tempdir().unwrap();
        let mut file = open(folder.path(), "2");
        for line in ["a\n", "b\n", "c\n", "d\n"] {
            file.write(line.as_bytes()).unwrap();
        }
        let read = |name| fs::read_to_string(folder.path().join(name)).unwrap_or_default();
        assert_eq!(
            ["log", "log.0", "log.1", "log.2"].map(read),
            ["d\n", "c\n", "b\n", ""]
        );
    }

    #[test]
    fn a_log_that_was_deleted_comes_back_at_the_next_rotation() {
        let folder = tempfile::tempdir().unwrap();
        let mut file = open(folder.path(), "2");
        file.write(b"a\n").unwrap();
        fs::remove_file(folder.path().join("log")).unwrap();
        file.write(b"b\n").unwrap();
        assert_eq!(fs::read(folder.path().join("log")).unwrap(), b"b\n");
    }

    #[test]
    fn rotation_by_date_names_the_file_after_its_period() {
        let folder = tempfile::tempdir().unwrap();
        let mut file = open(folder.path(), "monthly");
        file.write(b"old\n").unwrap();
        file.last_write = Time::from_seconds(1_710_504_000);
        file.write(b"new\n").unwrap();
        let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
        assert_eq!(["log", "log.202403"].map(read), ["new\n", "old\n"]);

        file.last_write = Time::from_seconds(1_710_504_000);
        file.write(b"newer\n").unwrap();
        assert_eq!(["log.202403", "log.202403.1"].map(read), ["old\n", "new\n"]);
    }
}
