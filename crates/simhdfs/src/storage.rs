//! Where the bytes are kept. Paths are absolute and valid, and their parents are folders.

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy)]
pub(crate) struct Node {
    pub id: u64,
    pub length: u64,
    pub is_folder: bool,
}

pub(crate) trait Storage: Send {
    fn node(&self, path: &str) -> io::Result<Option<Node>>;
    fn names(&self, folder: &str) -> io::Result<Vec<String>>;
    fn create(&mut self, path: &str, is_folder: bool) -> io::Result<()>;
    fn append(&mut self, path: &str, bytes: &[u8]) -> io::Result<()>;
    fn read(&self, path: &str, offset: u64, length: u64) -> io::Result<Vec<u8>>;
    fn truncate(&mut self, path: &str, length: u64) -> io::Result<()>;
    /// Moves a file, over another if there is one.
    fn rename(&mut self, from: &str, to: &str) -> io::Result<()>;
    /// Removes a file or an empty folder.
    fn remove(&mut self, path: &str) -> io::Result<()>;
}

/// The inode of `/` in HDFS.
const ROOT_ID: u64 = 16385;

#[derive(Default)]
pub(crate) struct MemoryStorage {
    /// A folder has no bytes.
    nodes: BTreeMap<String, (u64, Option<Vec<u8>>)>,
    created: u64,
}

impl MemoryStorage {
    fn bytes(&mut self, path: &str) -> io::Result<&mut Vec<u8>> {
        let bytes = self.nodes.get_mut(path).and_then(|node| node.1.as_mut());
        bytes.ok_or(io::ErrorKind::NotFound.into())
    }
}

impl Storage for MemoryStorage {
    fn node(&self, path: &str) -> io::Result<Option<Node>> {
        let root = (path == "/").then_some(&(ROOT_ID, None));
        Ok(root.or(self.nodes.get(path)).map(|(id, bytes)| Node {
            id: *id,
            length: bytes.as_ref().map_or(0, Vec::len) as u64,
            is_folder: bytes.is_none(),
        }))
    }

    fn names(&self, folder: &str) -> io::Result<Vec<String>> {
        let prefix = format!("{}/", folder.trim_end_matches('/'));
        let from_there = self.nodes.range(prefix.clone()..);
        let below = from_there.map_while(|(path, _)| path.strip_prefix(&prefix));
        let names = below.filter(|name| !name.contains('/'));
        Ok(names.map(str::to_owned).collect())
    }

    fn create(&mut self, path: &str, is_folder: bool) -> io::Result<()> {
        self.created += 1;
        let node = (ROOT_ID + self.created, (!is_folder).then(Vec::new));
        self.nodes.insert(path.to_owned(), node);
        Ok(())
    }

    fn append(&mut self, path: &str, bytes: &[u8]) -> io::Result<()> {
        self.bytes(path)?.write_all(bytes)
    }

    fn read(&self, path: &str, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        let bytes = self.nodes.get(path).and_then(|node| node.1.as_ref());
        let bytes = bytes.ok_or(io::ErrorKind::NotFound)?;
        read_range(io::Cursor::new(bytes), offset, length)
    }

    fn truncate(&mut self, path: &str, length: u64) -> io::Result<()> {
        self.bytes(path)?.truncate(length as usize);
        Ok(())
    }

    fn rename(&mut self, from: &str, to: &str) -> io::Result<()> {
        let node = self.nodes.remove(from).ok_or(io::ErrorKind::NotFound)?;
        self.nodes.insert(to.to_owned(), node);
        Ok(())
    }

    fn remove(&mut self, path: &str) -> io::Result<()> {
        self.nodes.remove(path);
        Ok(())
    }
}

/// A local folder. A link is neither a file nor a folder here, so no path leads out through one.
pub(crate) struct DiskStorage(PathBuf);

impl DiskStorage {
    pub fn open(folder: &Path) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        folder.canonicalize().map(Self)
    }

    fn local(&self, path: &str) -> PathBuf {
        self.0.join(path.trim_start_matches('/'))
    }
}

impl Storage for DiskStorage {
    fn node(&self, path: &str) -> io::Result<Option<Node>> {
        match self.local(path).symlink_metadata() {
            Ok(found) if found.is_dir() || found.is_file() => Ok(Some(Node {
                id: found.ino(),
                length: if found.is_dir() { 0 } else { found.len() },
                is_folder: found.is_dir(),
            })),
            Ok(_) => Err(io::Error::other(format!("{path} is a link or a device"))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn names(&self, folder: &str) -> io::Result<Vec<String>> {
        let entries = fs::read_dir(self.local(folder))?;
        let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        Ok(names.collect())
    }

    fn create(&mut self, path: &str, is_folder: bool) -> io::Result<()> {
        match is_folder {
            true => fs::create_dir(self.local(path)),
            false => File::create_new(self.local(path)).map(drop),
        }
    }

    fn append(&mut self, path: &str, bytes: &[u8]) -> io::Result<()> {
        let mut file = OpenOptions::new().append(true).open(self.local(path))?;
        file.write_all(bytes)
    }

    fn read(&self, path: &str, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        read_range(File::open(self.local(path))?, offset, length)
    }

    fn truncate(&mut self, path: &str, length: u64) -> io::Result<()> {
        let file = OpenOptions::new().write(true).open(self.local(path))?;
        file.set_len(length)
    }

    fn rename(&mut self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.local(from), self.local(to))
    }

    fn remove(&mut self, path: &str) -> io::Result<()> {
        let local = self.local(path);
        match local.is_dir() {
            true => fs::remove_dir(local),
            false => fs::remove_file(local),
        }
    }
}

fn read_range(mut source: impl Read + Seek, offset: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.seek(SeekFrom::Start(offset))?;
    source.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}
