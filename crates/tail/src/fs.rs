//! The one seam between this crate and the files that it reads.

use std::os::unix::fs::{DirEntryExt, FileExt, MetadataExt, OpenOptionsExt};
use std::sync::Arc;
use std::time::SystemTime;
use std::{fs, io};

use serde::{Deserialize, Serialize};

/// What the file system calls a file. An inode is reused at once, so this alone proves nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileId {
    /// Its device, which a reboot or a remount may renumber.
    pub device: u64,
    /// Its inode.
    pub inode: u64,
    /// When it was created in Unix nanoseconds, if the file system keeps that.
    pub born: Option<i64>,
}

impl FileId {
    /// Whether this may be the file that `earlier` named.
    pub(crate) fn may_be(self, earlier: Self) -> bool {
        (self.inode, self.born) == (earlier.inode, earlier.born)
    }
}

/// A regular file at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stat {
    /// Which file it is.
    pub id: FileId,
    /// Its length.
    pub size: u64,
    /// When it was last written, in Unix nanoseconds.
    pub modified: i64,
}

/// Files by path. Links are followed, and whatever is no regular file counts as not found.
pub trait FileSystem: Send + Sync {
    /// Looks at a file.
    fn stat(&self, path: &str) -> io::Result<Stat>;
    /// The absolute path of a file, without links.
    fn resolve(&self, path: &str) -> io::Result<String>;
    /// The names in a folder, each with its inode.
    fn list(&self, folder: &str) -> io::Result<Vec<(String, u64)>>;
    /// When a name in a folder last changed, in Unix nanoseconds.
    fn folder_modified(&self, folder: &str) -> io::Result<i64>;
    /// Opens a file for reading.
    fn open(&self, path: &str) -> io::Result<Arc<dyn OpenFile>>;
}

/// A file that stays readable after it is renamed or deleted.
pub trait OpenFile: Send + Sync {
    /// Looks at it.
    fn stat(&self) -> io::Result<Stat>;
    /// Reads from `offset`, and returns 0 at the end.
    fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize>;
    /// The end of the hole at `offset` in a sparse file, or `offset` if none is known there.
    fn hole_end(&self, offset: u64) -> io::Result<u64> {
        Ok(offset)
    }
}

/// `None` if there is no such file.
pub(crate) fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{NotADirectory, NotFound, StaleNetworkFileHandle};
    match result {
        Err(error)
            if matches!(
                error.kind(),
                NotFound | NotADirectory | StaleNetworkFileHandle
            ) =>
        {
            Ok(None)
        }
        result => result.map(Some),
    }
}

/// `None` if this user lacks the right.
pub(crate) fn if_allowed<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(None),
        result => result.map(Some),
    }
}

/// This machine's file system.
pub struct Host;

/// A time in the year 2261, which leaves room to add a margin to any file's time.
const LATEST_NANOS: u128 = 9_200_000_000_000_000_000;

/// A time in Unix nanoseconds. One before 1970 or after 2261 counts as that year's.
pub fn unix_nanos(time: SystemTime) -> i64 {
    let since = time.duration_since(SystemTime::UNIX_EPOCH);
    since.map_or(0, |it| it.as_nanos().min(LATEST_NANOS) as i64)
}

fn stat_of(metadata: &fs::Metadata) -> io::Result<Stat> {
    if !metadata.is_file() {
        return Err(io::ErrorKind::NotFound.into());
    }
    Ok(Stat {
        id: FileId {
            device: metadata.dev(),
            inode: metadata.ino(),
            born: metadata.created().ok().map(unix_nanos),
        },
        size: metadata.len(),
        modified: unix_nanos(metadata.modified()?),
    })
}

impl FileSystem for Host {
    fn stat(&self, path: &str) -> io::Result<Stat> {
        stat_of(&fs::metadata(path)?)
    }

    fn resolve(&self, path: &str) -> io::Result<String> {
        let resolved = fs::canonicalize(path)?.into_os_string().into_string();
        resolved.map_err(|_| io::Error::other("it links to a name that is not UTF-8"))
    }

    fn list(&self, folder: &str) -> io::Result<Vec<(String, u64)>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let name = entry.file_name().into_string().ok();
            names.extend(name.map(|name| (name, entry.ino())));
        }
        Ok(names)
    }

    fn folder_modified(&self, folder: &str) -> io::Result<i64> {
        Ok(unix_nanos(fs::metadata(folder)?.modified()?))
    }

    fn open(&self, path: &str) -> io::Result<Arc<dyn OpenFile>> {
        // Opening a device can have an effect, and opening a pipe would wait for its writer.
        self.stat(path)?;
        let mut options = fs::File::options();
        let file = options.read(true).custom_flags(libc::O_NONBLOCK).open(path);
        Ok(Arc::new(file?))
    }
}

impl OpenFile for fs::File {
    fn stat(&self) -> io::Result<Stat> {
        stat_of(&self.metadata()?)
    }

    fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize> {
        FileExt::read_at(self, into, offset)
    }

    fn hole_end(&self, offset: u64) -> io::Result<u64> {
        // The size is taken first, since a later one may include data.
        let size = self.metadata()?.len();
        match rustix::fs::seek(self, rustix::fs::SeekFrom::Data(offset)) {
            Err(rustix::io::Errno::NXIO) => Ok(size.max(offset)),
            found => Ok(found.unwrap_or(offset)),
        }
    }
}
