//! HDFS's rules over a storage: names, leases, permissions and safe mode.

use std::collections::HashMap;

use crate::Rule;
use crate::exception::{Result, throw};
use crate::storage::{Node, Storage};

/// A writer's hold on a file. It follows a rename, and ends when the file does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Lease(u64);

struct OpenFile {
    lease: Lease,
    /// The NameNode learns the new length only at the close.
    length: u64,
}

pub(crate) struct Namespace {
    storage: Box<dyn Storage>,
    open: HashMap<String, OpenFile>,
    leases: u64,
    rules: HashMap<String, Rule>,
    pub safe_mode: bool,
}

impl Namespace {
    pub fn new(storage: Box<dyn Storage>) -> Self {
        Self {
            storage,
            open: HashMap::new(),
            leases: 0,
            rules: HashMap::new(),
            safe_mode: false,
        }
    }

    /// Every access to the storage begins here, so no invalid name and no link gets through.
    fn find(&self, path: &str) -> Result<Option<Node>> {
        check_name(path)?;
        for folder in folders_above(path) {
            match self.storage.node(folder)? {
                Some(node) if node.is_folder => {}
                Some(_) => throw!(ParentNotDirectoryException, "{folder} (is not a directory)"),
                None => return Ok(None),
            }
        }
        Ok(self.storage.node(path)?)
    }

    pub fn status(&self, path: &str) -> Result<Node> {
        let Some(mut node) = self.find(path)? else {
            throw!(FileNotFoundException, "File does not exist: {path}");
        };
        node.length = self.open.get(path).map_or(node.length, |file| file.length);
        Ok(node)
    }

    pub fn file(&self, path: &str) -> Result<Node> {
        match self.status(path)? {
            node if node.is_folder => throw!(FileNotFoundException, "Path is not a file: {path}"),
            node => Ok(node),
        }
    }

    pub fn list(&self, path: &str) -> Result<Vec<(String, Node)>> {
        let node = self.status(path)?;
        if !node.is_folder {
            return Ok(vec![(String::new(), node)]);
        }
        let mut names = self.storage.names(path)?;
        names.sort();
        let described = |name: String| Some((name.clone(), self.status(&join(path, &name)).ok()?));
        Ok(names.into_iter().filter_map(described).collect())
    }

    pub fn files_under(&self, folder: &str) -> Vec<String> {
        let mut files = Vec::new();
        for (name, node) in self.list(folder).unwrap_or_default() {
            match node.is_folder {
                true => files.extend(self.files_under(&join(folder, &name))),
                false => files.push(join(folder, &name)),
            }
        }
        files.sort();
        files
    }

    pub fn read(&self, path: &str, offset: u64, length: u64) -> Result<Vec<u8>> {
        self.file(path)?;
        Ok(self.storage.read(path, offset, length)?)
    }

    pub fn make_folders(&mut self, path: &str) -> Result<()> {
        self.check_change(path)?;
        for folder in folders_above(path).chain([path]) {
            match self.find(folder)? {
                Some(node) if node.is_folder => {}
                Some(_) => throw!(ParentNotDirectoryException, "{folder} (is not a directory)"),
                None => self.storage.create(folder, true)?,
            }
        }
        Ok(())
    }

    pub fn create(&mut self, path: &str, overwrite: bool) -> Result<Lease> {
        self.check_change(path)?;
        match self.find(path)? {
            Some(node) if node.is_folder => {
                throw!(
                    FileAlreadyExistsException,
                    "{path} already exists as a directory"
                );
            }
            Some(_) if overwrite => drop(self.delete(path)?),
            Some(_) => {
                self.check_closed(path, "CREATE")?;
                throw!(
                    FileAlreadyExistsException,
                    "{path} for client 127.0.0.1 already exists"
                );
            }
            None => self.make_folders(parent(path))?,
        }
        self.storage.create(path, false)?;
        self.grant(path, 0)
    }

    pub fn append(&mut self, path: &str) -> Result<Lease> {
        self.check_change(path)?;
        let node = self.file(path)?;
        if self.is_under(path, Rule::ErasureCoded) {
            throw!(
                RemoteException,
                "Append on EC file without new block is not supported."
            );
        }
        self.check_closed(path, "APPEND")?;
        self.grant(path, node.length)
    }

    pub fn open_any(&mut self, path: &str) -> Result<Lease> {
        match self.find(path)? {
            Some(_) => self.append(path),
            None => self.create(path, false),
        }
    }

    pub fn write(&mut self, lease: Lease, bytes: &[u8]) -> Result<()> {
        let Some((path, _)) = self.open.iter().find(|(_, file)| file.lease == lease) else {
            throw!(
                FileNotFoundException,
                "File does not exist: its holder has no open files"
            );
        };
        Ok(self.storage.append(path, bytes)?)
    }

    pub fn close(&mut self, lease: Lease) {
        self.open.retain(|_, file| file.lease != lease);
    }

    pub fn is_open(&self, path: &str) -> bool {
        self.open.contains_key(path)
    }

    pub fn break_lease(&mut self, path: &str) {
        self.open.remove(path);
    }

    pub fn truncate(&mut self, path: &str, length: u64) -> Result<()> {
        self.check_change(path)?;
        let current = self.file(path)?.length;
        if self.is_under(path, Rule::ErasureCoded) {
            throw!(
                UnsupportedOperationException,
                "Cannot truncate file with striped block {path}"
            );
        }
        self.check_closed(path, "TRUNCATE")?;
        if length > current {
            throw!(
                HadoopIllegalArgumentException,
                "Cannot truncate to a larger file size. Current size: {current}, truncate size: {length}."
            );
        }
        Ok(self.storage.truncate(path, length)?)
    }

    /// RENAME with options, of a file.
    pub fn rename(&mut self, from: &str, to: &str, overwrite: bool) -> Result<()> {
        self.check_change(from)?;
        self.check_change(to)?;
        self.file(from)?;
        match self.find(to)? {
            Some(node) if node.is_folder => {
                throw!(
                    IOException,
                    "Source {from} and destination {to} must both be directories"
                );
            }
            Some(_) if !overwrite || from == to => {
                throw!(
                    FileAlreadyExistsException,
                    "rename destination {to} already exists"
                );
            }
            _ => drop(self.status(parent(to))?),
        }
        self.storage.rename(from, to)?;
        self.open.remove(to);
        if let Some(file) = self.open.remove(from) {
            self.open.insert(to.to_owned(), file);
        }
        Ok(())
    }

    /// RENAME without options: a folder takes the file in, and most failures are just "false".
    pub fn move_file(&mut self, from: &str, to: &str) -> Result<bool> {
        self.check_change(from)?;
        let to = match self.find(to)? {
            Some(node) if node.is_folder => join(to, from.rsplit('/').next().unwrap_or_default()),
            _ => to.to_owned(),
        };
        self.check_change(&to)?;
        Ok(self.rename(from, &to, false).is_ok())
    }

    pub fn delete(&mut self, path: &str) -> Result<bool> {
        self.check_change(path)?;
        let Some(node) = self.find(path)?.filter(|_| path != "/") else {
            return Ok(false);
        };
        if node.is_folder && !self.storage.names(path)?.is_empty() {
            throw!(PathIsNotEmptyDirectoryException, "{path} is non empty");
        }
        self.storage.remove(path)?;
        self.open.remove(path);
        Ok(true)
    }

    pub fn restrict(&mut self, folder: &str, rule: Option<Rule>) {
        let folder = join(folder, "");
        match rule {
            Some(rule) => self.rules.insert(folder, rule),
            None => self.rules.remove(&folder),
        };
    }

    fn is_under(&self, path: &str, rule: Rule) -> bool {
        let mut rules = self.rules.iter();
        rules.any(|(folder, &its)| its == rule && path.starts_with(folder))
    }

    fn grant(&mut self, path: &str, length: u64) -> Result<Lease> {
        if self.is_under(path, Rule::OverQuota) {
            throw!(
                DSQuotaExceededException,
                "The DiskSpace quota of {path} is exceeded: quota = 0"
            );
        }
        self.leases += 1;
        let lease = Lease(self.leases);
        self.open
            .insert(path.to_owned(), OpenFile { lease, length });
        Ok(lease)
    }

    fn check_change(&self, path: &str) -> Result<()> {
        check_name(path)?;
        if self.safe_mode {
            throw!(
                SafeModeException,
                "Cannot change {path}. Name node is in safe mode."
            );
        }
        if self.is_under(path, Rule::Denied) {
            let inode = parent(path);
            throw!(
                AccessControlException,
                "Permission denied: access=WRITE, inode=\"{inode}\""
            );
        }
        Ok(())
    }

    fn check_closed(&self, path: &str, op: &str) -> Result<()> {
        if self.is_open(path) {
            throw!(
                AlreadyBeingCreatedException,
                "Failed to {op}_FILE {path} because this file lease is currently owned by another"
            );
        }
        Ok(())
    }
}

fn check_name(path: &str) -> Result<()> {
    let is_valid = |name: &str| {
        !matches!(name, "" | "." | "..") && !name.contains([':', '\0']) && name.len() <= 255
    };
    match path.strip_prefix('/') {
        Some(names) if names.is_empty() || names.split('/').all(is_valid) => Ok(()),
        _ => throw!(InvalidPathException, "Invalid path name {path}"),
    }
}

/// From the top down, without the root.
fn folders_above(path: &str) -> impl Iterator<Item = &str> {
    let slashes = path.match_indices('/').skip(1);
    slashes.map(|(at, _)| &path[..at])
}

fn parent(path: &str) -> &str {
    folders_above(path).last().unwrap_or("/")
}

fn join(folder: &str, name: &str) -> String {
    format!("{}/{name}", folder.trim_end_matches('/'))
}
