//! A real folder.

use std::fs::{self, DirBuilder, OpenOptions, TryLockError};
use std::io::{self, IoSlice};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::FallocateFlags;
use rustix::io::Errno;

use super::{Disk, File};

/// The permissions of what a [`Folder`] creates.
#[derive(Clone, Copy, Debug)]
pub struct Modes {
    /// Of files.
    pub file: u32,
    /// Of folders.
    pub folder: u32,
}

impl Default for Modes {
    /// Private to the user, since logs hold personal data.
    fn default() -> Self {
        Self {
            file: 0o600,
            folder: 0o700,
        }
    }
}

/// A folder of the local file system.
#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    handle: fs::File,
    /// `None` opens files for reading only.
    modes: Option<Modes>,
}

impl Folder {
    /// Creates the folder if need be and locks it; `WouldBlock` if another process has.
    pub fn lock(path: &Path, modes: Modes) -> io::Result<Self> {
        let missing = path
            .ancestors()
            .take_while(|folder| !folder.exists())
            .count();
        DirBuilder::new()
            .recursive(true)
            .mode(modes.folder)
            .create(path)?;
        let path = path.canonicalize()?;
        for parent in path.ancestors().skip(1).take(missing) {
            fs::File::open(parent)?.sync_all()?;
        }
        let handle = fs::File::open(&path)?;
        handle.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::ErrorKind::WouldBlock.into(),
            TryLockError::Error(error) => error,
        })?;
        Ok(Self {
            path,
            handle,
            modes: Some(modes),
        })
    }

    /// Opens a folder that another process may be using, without the lock.
    pub fn read_only(path: &Path) -> io::Result<Self> {
        Ok(Self {
            path: path.to_owned(),
            handle: fs::File::open(path)?,
            modes: None,
        })
    }
}

impl Disk for Folder {
    fn describe(&self) -> String {
        self.path.display().to_string()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.path)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect()
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn File>> {
        let modes = self.modes.ok_or(io::ErrorKind::ReadOnlyFilesystem)?;
        let mut options = OpenOptions::new();
        options
            .read(true)
            .write(true)
            .create(true)
            .truncate(true)
            .mode(modes.file);
        Ok(Arc::new(options.open(self.path.join(name))?))
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn File>> {
        let mut options = OpenOptions::new();
        options.read(true).write(self.modes.is_some());
        Ok(Arc::new(options.open(self.path.join(name))?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        match fs::remove_file(self.path.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }

    fn sync_names(&self) -> io::Result<()> {
        self.handle.sync_all()
    }

    fn unlock(&self) {
        let _ = self.handle.unlock();
    }

    fn capacity(&self) -> Option<u64> {
        let stats = rustix::fs::fstatvfs(&self.handle).ok()?;
        Some(stats.f_blocks.saturating_mul(stats.f_frsize)).filter(|&bytes| bytes > 0)
    }

    fn free_bytes(&self) -> Option<u64> {
        let stats = rustix::fs::fstatvfs(&self.handle).ok()?;
        Some(stats.f_bavail.saturating_mul(stats.f_frsize))
    }
}

impl File for fs::File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<()> {
        self.read_exact_at(into, offset)
    }

    fn write_at(&self, mut parts: &mut [IoSlice<'_>], mut offset: u64) -> io::Result<()> {
        IoSlice::advance_slices(&mut parts, 0);
        while !parts.is_empty() {
            match rustix::io::pwritev(self, parts, offset) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => {
                    offset += written as u64;
                    IoSlice::advance_slices(&mut parts, written);
                }
                Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        self.set_len(length)
    }

    fn allocate(&self, length: u64) -> io::Result<()> {
        match rustix::fs::fallocate(self, FallocateFlags::empty(), 0, length) {
            Err(Errno::OPNOTSUPP) => {
                let zeros = vec![0; 1 << 16];
                (0..length)
                    .step_by(zeros.len())
                    .try_for_each(|offset| self.write_all_at(&zeros, offset))
            }
            result => Ok(result?),
        }
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}
