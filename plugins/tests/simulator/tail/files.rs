//! One folder of a file system that reuses an inode as soon as it is free.

use std::collections::BTreeMap;
use std::sync::Arc;

use logchute_tail::fs::{FileId, Stat};

pub const FOLDER: &str = "/log/";

pub struct File {
    pub id: FileId,
    pub bytes: Vec<u8>,
    pub modified: i64,
    /// Each name and each descriptor holds a clone, which keeps the inode in use.
    uses: Arc<()>,
}

/// A file's number, which is never reused.
#[derive(Clone)]
pub struct Handle {
    number: usize,
    _use: Arc<()>,
}

#[derive(Default)]
pub struct Files {
    /// Unix nanoseconds.
    pub now: i64,
    pub has_birth_times: bool,
    pub names: BTreeMap<String, Handle>,
    /// A symbolic link and its target.
    pub link: Option<(String, String)>,
    pub reused_inodes: u64,
    /// When a name may last have changed.
    pub folder_modified: i64,
    files: Vec<File>,
}

impl Files {
    pub fn create(&mut self, name: &str) -> Handle {
        let is_free = |inode: &u64| {
            let mut files = self.files.iter();
            !files.any(|it| it.id.inode == *inode && Arc::strong_count(&it.uses) > 1)
        };
        let inode = (1..).find(is_free).unwrap();
        self.reused_inodes += u64::from(self.files.iter().any(|it| it.id.inode == inode));
        let (device, born, uses) = (1, self.has_birth_times.then_some(self.now), Arc::new(()));
        let handle = Handle {
            number: self.files.len(),
            _use: uses.clone(),
        };
        self.files.push(File {
            id: FileId {
                device,
                inode,
                born,
            },
            bytes: Vec::new(),
            modified: self.now,
            uses,
        });
        let other = self.names.insert(name.to_owned(), handle.clone());
        assert!(other.is_none(), "the model overwrites {name}");
        handle
    }

    /// The name that `name` leads to.
    pub fn target<'a>(&'a self, name: &'a str) -> &'a str {
        let link = self.link.as_ref().filter(|(link, _)| link == name);
        link.map_or(name, |(_, target)| target)
    }

    pub fn open(&self, name: &str) -> Option<Handle> {
        self.names.get(self.target(name)).cloned()
    }

    pub fn file(&self, handle: &Handle) -> &File {
        &self.files[handle.number]
    }

    /// The file, to be changed now.
    pub fn change(&mut self, handle: &Handle) -> &mut File {
        let file = &mut self.files[handle.number];
        file.modified = self.now;
        file
    }

    pub fn stat(&self, handle: &Handle) -> Stat {
        let file = self.file(handle);
        Stat {
            id: file.id,
            size: file.bytes.len() as u64,
            modified: file.modified,
        }
    }

    /// Each name with its inode. No file has that of the link.
    pub fn entries(&self) -> Vec<(String, u64)> {
        let files = self.names.iter();
        let files = files.map(|(name, it)| (name.clone(), self.file(it).id.inode));
        let link = self.link.iter().map(|(name, _)| (name.clone(), 0));
        files.chain(link).collect()
    }
}
