//! The one seam between the buffer and the file system.

mod faulty;
mod folder;
mod memory;

use std::io::{self, IoSlice};
use std::sync::Arc;

pub use faulty::FaultyDisk;
pub use folder::{Folder, Modes};
pub use memory::MemoryDisk;

/// A flat folder. A change of names is durable only after [`Disk::sync_names`].
pub trait Disk: Send + Sync {
    /// Where it is, for messages.
    fn describe(&self) -> String;
    /// The names of its files.
    fn list(&self) -> io::Result<Vec<String>>;
    /// Makes an empty file, in place of any of that name.
    fn create(&self, name: &str) -> io::Result<Arc<dyn File>>;
    /// Opens a file. It stays readable after it is removed or replaced.
    fn open(&self, name: &str) -> io::Result<Arc<dyn File>>;
    /// Renames a file, in place of any called `to`.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Removes a file, if it is there.
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Makes the names durable.
    fn sync_names(&self) -> io::Result<()>;
    /// The size of the file system, where it has one.
    fn capacity(&self) -> Option<u64>;
    /// How much more it can take, if that is known.
    fn free_bytes(&self) -> Option<u64>;
    /// Releases the lock on the folder.
    fn unlock(&self) {}
    /// Whether the next process would find `file` under this name.
    fn holds(&self, _name: &str, _file: &dyn File) -> bool {
        true
    }
    /// Puts the folder back where the next process would look for it, with the files that it still
    /// has, if it was removed or moved. Says whether it was.
    fn restore(&self) -> io::Result<bool> {
        Ok(false)
    }
}

/// An open file. Its bytes and length are durable only after [`File::sync`].
pub trait File: Send + Sync {
    /// Its length.
    fn size(&self) -> io::Result<u64>;
    /// Fills `into` from `offset`.
    fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<()>;
    /// Writes all of `parts` at `offset`.
    fn write_at(&self, parts: &mut [IoSlice<'_>], offset: u64) -> io::Result<()>;
    /// Cuts it to `length`.
    fn truncate(&self, length: u64) -> io::Result<()>;
    /// Takes `length` bytes of the disk for an empty file.
    fn allocate(&self, length: u64) -> io::Result<()>;
    /// Makes its bytes durable.
    fn sync(&self) -> io::Result<()>;
    /// Its device and inode, where it has them.
    fn identity(&self) -> Option<(u64, u64)> {
        None
    }
}

/// Whether freeing space would help.
pub fn is_full(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
    )
}

/// Reads a whole small file; `None` if it is missing.
pub fn read_file(disk: &dyn Disk, name: &str) -> io::Result<Option<Vec<u8>>> {
    let file = match disk.open(name) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    let mut bytes = vec![0; file.size()? as usize];
    file.read_at(&mut bytes, 0)?;
    Ok(Some(bytes))
}

/// Replaces a small file, so that a crash leaves the old one or the new.
pub fn replace_file(disk: &dyn Disk, name: &str, bytes: &[u8]) -> io::Result<()> {
    let draft = Draft::create(disk)?;
    draft.file.write_at(&mut [IoSlice::new(bytes)], 0)?;
    draft.file.sync()?;
    draft.publish(name)?;
    disk.sync_names()
}

/// A file under a temporary name, removed on drop unless it was published.
pub(crate) struct Draft<'a> {
    disk: &'a dyn Disk,
    name: String,
    pub file: Arc<dyn File>,
}

impl<'a> Draft<'a> {
    pub fn create(disk: &'a dyn Disk) -> io::Result<Self> {
        let name = crate::names::draft();
        let file = disk.create(&name)?;
        Ok(Self { disk, name, file })
    }

    pub fn publish(mut self, name: &str) -> io::Result<()> {
        self.disk.rename(&self.name, name)?;
        self.name.clear();
        Ok(())
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if !self.name.is_empty() {
            // If the removal fails, the next start removes the file.
            let _ = self.disk.remove(&self.name);
        }
    }
}
