//! The folders that one round of surveys looks at, each listed once before and once after.
//!
//! A listing is no snapshot: it can miss a file that is being renamed. So it is repeated until the
//! folder's time has held still, and compared with a later one, since that time is coarse.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::rc::Rc;

use crate::fs::{FileSystem, if_found};
use crate::names;

/// Where names never hold still, the last of so many listings is used.
const MAX_ATTEMPTS: usize = 12;

/// The names in one folder.
pub struct Listing {
    inodes: BTreeMap<String, u64>,
    names: HashMap<u64, String>,
    /// The folder's time.
    modified: Option<i64>,
}

impl Listing {
    pub fn read(fs: &dyn FileSystem, folder: &str) -> io::Result<Self> {
        let (mut entries, mut modified) = (Vec::new(), if_found(fs.folder_modified(folder))?);
        for _ in 0..MAX_ATTEMPTS {
            entries = if_found(fs.list(folder))?.unwrap_or_default();
            let after = if_found(fs.folder_modified(folder))?;
            if after == std::mem::replace(&mut modified, after) {
                break;
            }
        }
        let by_inode = entries.iter().map(|(name, inode)| (*inode, name.clone()));
        Ok(Self {
            names: by_inode.collect(),
            inodes: entries.into_iter().collect(),
            modified,
        })
    }

    pub fn name_of(&self, inode: u64) -> Option<&str> {
        self.names.get(&inode).map(String::as_str)
    }

    /// The names with this beginning. One that is still being packed is left out.
    pub fn starting_with<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a str> {
        let from = self.inodes.range(prefix.to_owned()..);
        from.map(|(name, _)| name.as_str())
            .take_while(move |name| name.starts_with(prefix))
            .filter(|name| !self.is_being_packed(name))
    }

    /// A packer deletes the plain file only once it has written all of the packed one.
    pub fn is_being_packed(&self, name: &str) -> bool {
        let (plain, packing) = names::unpacked(name);
        packing.is_some() && self.inodes.contains_key(plain)
    }
}

pub struct Listings<'a> {
    pub fs: &'a dyn FileSystem,
    before: HashMap<String, Rc<Listing>>,
    /// By folder, the names that differ in the second listing.
    changed: HashMap<String, BTreeSet<String>>,
}

impl<'a> Listings<'a> {
    pub fn new(fs: &'a dyn FileSystem) -> Self {
        let (before, changed) = Default::default();
        Self {
            fs,
            before,
            changed,
        }
    }

    pub fn of(&mut self, folder: &str) -> io::Result<Rc<Listing>> {
        if !self.before.contains_key(folder) {
            let listing = Rc::new(Listing::read(self.fs, folder)?);
            self.before.insert(folder.to_owned(), listing);
        }
        Ok(self.before[folder].clone())
    }

    /// Whether any name in the folder of `prefix` has changed since it was listed, even if it is back.
    pub fn is_touched(&mut self, prefix: &str) -> io::Result<bool> {
        let (folder, _) = names::split(prefix);
        Ok(self.of(folder)?.modified != if_found(self.fs.folder_modified(folder))?)
    }

    /// Whether a path that begins with `prefix` has changed. Call it only after the last survey.
    pub fn has_changed(&mut self, prefix: &str) -> io::Result<bool> {
        let (folder, prefix) = names::split(prefix);
        if !self.changed.contains_key(folder) {
            let (before, after) = (self.of(folder)?, Listing::read(self.fs, folder)?);
            let names = before.inodes.keys().chain(after.inodes.keys());
            let changed = names.filter(|&it| before.inodes.get(it) != after.inodes.get(it));
            self.changed
                .insert(folder.to_owned(), changed.cloned().collect());
        }
        let next = self.changed[folder].range(prefix.to_owned()..).next();
        Ok(next.is_some_and(|name| name.starts_with(prefix)))
    }
}
