//! A real folder.
//!
//! Files are reached through the open folder and not by path. So one that is renamed goes on
//! working, and one that is put in its place is never written to by mistake.

use std::fs::{self, DirBuilder, TryLockError};
use std::io::{self, IoSlice};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::RwLock;
use rustix::fs::{AtFlags, Dir, FallocateFlags, FileType, Mode, OFlags, renameat};
use rustix::io::Errno;

use super::{Disk, File};
use crate::names;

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
    /// Without symbolic links, for messages.
    path: PathBuf,
    /// The path by which it was asked for, and by which the next process will ask.
    given_path: PathBuf,
    /// The write lock is taken only to replace the folder.
    handle: RwLock<fs::File>,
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
        let (given_path, path) = (std::path::absolute(path)?, path.canonicalize()?);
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
            given_path,
            handle: RwLock::new(handle),
            modes: Some(modes),
        })
    }

    /// Opens a folder that another process may be using, without the lock.
    pub fn read_only(path: &Path) -> io::Result<Self> {
        Ok(Self {
            path: path.to_owned(),
            given_path: path.to_owned(),
            handle: RwLock::new(fs::File::open(path)?),
            modes: None,
        })
    }

    fn open_with(&self, name: &str, flags: OFlags, mode: Mode) -> io::Result<Arc<dyn File>> {
        let flags = flags | OFlags::CLOEXEC;
        let file = rustix::fs::openat(&*self.handle.read(), name, flags, mode)?;
        Ok(Arc::new(fs::File::from(file)))
    }
}

fn list(folder: &fs::File) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in Dir::read_from(folder)? {
        names.push(entry?.file_name().to_string_lossy().into_owned());
    }
    names.retain(|name| name != "." && name != "..");
    Ok(names)
}

/// Whether `path` leads to `file`.
fn leads_to(path: &Path, file: &dyn File) -> bool {
    fs::metadata(path).is_ok_and(|found| Some((found.dev(), found.ino())) == file.identity())
}

/// Moves all files or none. A folder in `from` is another buffer, which moves its own.
fn move_files(from: &fs::File, to: &fs::File) -> io::Result<()> {
    let mut names = list(from)?;
    names.retain(|name| {
        let found = rustix::fs::statat(from, name, AtFlags::SYMLINK_NOFOLLOW);
        found.is_ok_and(|it| FileType::from_raw_mode(it.st_mode) != FileType::Directory)
    });
    let moved = names
        .iter()
        .try_for_each(|name| Ok(renameat(from, name, to, name)?))
        .and_then(|()| to.sync_all());
    if moved.is_err() {
        names
            .iter()
            .for_each(|name| _ = renameat(to, name, from, name));
    }
    moved
}

impl Disk for Folder {
    fn describe(&self) -> String {
        self.path.display().to_string()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        list(&self.handle.read())
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn File>> {
        let modes = self.modes.ok_or(io::ErrorKind::ReadOnlyFilesystem)?;
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::TRUNC;
        self.open_with(name, flags, Mode::from_raw_mode(modes.file as _))
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn File>> {
        let flags = self.modes.map_or(OFlags::RDONLY, |_| OFlags::RDWR);
        self.open_with(name, flags, Mode::empty())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let handle = self.handle.read();
        Ok(renameat(&*handle, from, &*handle, to)?)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        match rustix::fs::unlinkat(&*self.handle.read(), name, AtFlags::empty()) {
            Err(Errno::NOENT) => Ok(()),
            result => Ok(result?),
        }
    }

    fn sync_names(&self) -> io::Result<()> {
        self.handle.read().sync_all()
    }

    fn unlock(&self) {
        let _ = self.handle.read().unlock();
    }

    fn capacity(&self) -> Option<u64> {
        let stats = rustix::fs::fstatvfs(&*self.handle.read()).ok()?;
        Some(stats.f_blocks.saturating_mul(stats.f_frsize)).filter(|&bytes| bytes > 0)
    }

    fn free_bytes(&self) -> Option<u64> {
        let stats = rustix::fs::fstatvfs(&*self.handle.read()).ok()?;
        Some(stats.f_bavail.saturating_mul(stats.f_frsize))
    }

    fn holds(&self, name: &str, file: &dyn File) -> bool {
        leads_to(&self.given_path.join(name), file)
    }

    fn restore(&self) -> io::Result<bool> {
        let is_in_place = leads_to(&self.given_path, &*self.handle.read());
        let Some(modes) = self.modes.filter(|_| !is_in_place) else {
            return Ok(false);
        };
        let taken = || {
            io::Error::other(
                "another buffer is in its place. Remove that one to go on with this one, or \
                 restart to use it",
            )
        };
        let new = match Self::lock(&self.given_path, modes) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Err(taken()),
            locked => locked?.handle.into_inner(),
        };
        let is_log = |name: &String| name == names::JOURNAL || name.starts_with(names::SEGMENT);
        if list(&new)?.iter().any(is_log) {
            return Err(taken());
        }
        let mut handle = self.handle.write();
        move_files(&handle, &new)?;
        *handle = new;
        Ok(true)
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

    fn identity(&self) -> Option<(u64, u64)> {
        self.metadata().ok().map(|it| (it.dev(), it.ino()))
    }
}
