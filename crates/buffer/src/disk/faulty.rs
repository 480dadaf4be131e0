//! A seeded disk that does the worst that POSIX allows, for tests and the simulator.
//!
//! - A power cut keeps any mixture of the sectors written since the last sync, any length between
//!   the synced and the current one, and any of the changes of names since theirs.
//! - A write may fail after any number of bytes. A failed sync forgets that its sectors were
//!   dirty, as Linux does, so a second sync does not save them. It may leave a truncation unsynced.
//! - The process may die before any change; from then on every call fails.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, IoSlice};
use std::sync::Arc;

use parking_lot::Mutex;

use super::memory::{copy_in, copy_out};
use super::{Disk, File};

/// Far smaller than a real sector, so that short entries tear too.
const SECTOR_BYTES: usize = 32;

/// A [`Disk`] with faults. Clones share it.
#[derive(Clone)]
pub struct FaultyDisk(Arc<Mutex<Model>>);

struct Model {
    random: fastrand::Rng,
    inodes: Vec<Inode>,
    names: BTreeMap<String, usize>,
    durable_names: BTreeMap<String, usize>,
    /// Each holds the name that one call removed and the one that it gave.
    unsynced_names: Vec<NameChange>,
    capacity: Option<u64>,
    failure_rate: f64,
    changes_until_death: Option<u32>,
}

type NameChange = (Option<String>, Option<(String, usize)>);

#[derive(Default)]
struct Inode {
    cached: Vec<u8>,
    durable: Vec<u8>,
    dirty: BTreeSet<usize>,
}

impl Inode {
    fn write_back(&mut self, length: usize, mut survives: impl FnMut() -> bool) {
        self.durable.resize(length, 0);
        for sector in std::mem::take(&mut self.dirty) {
            let start = sector * SECTOR_BYTES;
            let end = (start + SECTOR_BYTES).min(length).min(self.cached.len());
            if start < end && survives() {
                self.durable[start..end].copy_from_slice(&self.cached[start..end]);
            }
        }
    }
}

impl Model {
    fn alive(&self) -> io::Result<()> {
        match self.changes_until_death {
            Some(0) => Err(io::Error::other("the process is dead")),
            _ => Ok(()),
        }
    }

    /// Counts a change, and decides whether it fails.
    fn change(&mut self) -> io::Result<()> {
        self.changes_until_death = self.changes_until_death.map(|left| left.saturating_sub(1));
        self.alive()?;
        if self.random.f64() < self.failure_rate {
            return Err(io::Error::other("injected I/O error"));
        }
        Ok(())
    }

    fn change_names(&mut self, change: NameChange) {
        apply(&mut self.names, &change);
        self.unsynced_names.push(change);
    }

    fn used_bytes(&self) -> u64 {
        self.names
            .values()
            .map(|&inode| self.inodes[inode].cached.len() as u64)
            .sum()
    }
}

fn apply(names: &mut BTreeMap<String, usize>, (removed, given): &NameChange) {
    if let Some(name) = removed {
        names.remove(name);
    }
    names.extend(given.clone());
}

impl FaultyDisk {
    /// An empty disk that works until it is told otherwise.
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(Model {
            random: fastrand::Rng::with_seed(seed),
            inodes: Vec::new(),
            names: BTreeMap::new(),
            durable_names: BTreeMap::new(),
            unsynced_names: Vec::new(),
            capacity: None,
            failure_rate: 0.0,
            changes_until_death: None,
        })))
    }

    /// Makes this share of all changes fail.
    pub fn set_failure_rate(&self, rate: f64) {
        self.0.lock().failure_rate = rate;
    }

    /// Limits the total size of the files.
    pub fn set_capacity(&self, bytes: Option<u64>) {
        self.0.lock().capacity = bytes;
    }

    /// Kills the process just before its `changes`-th change from now; 0 kills it at once.
    pub fn die_after(&self, changes: u32) {
        self.0.lock().changes_until_death = Some(changes);
    }

    /// Whether the process has died.
    pub fn is_dead(&self) -> bool {
        self.0.lock().alive().is_err()
    }

    /// The total size of the files.
    pub fn used_bytes(&self) -> u64 {
        self.0.lock().used_bytes()
    }

    /// Lets a new process begin, on the page cache that the last one left.
    pub fn restart(&self) {
        self.0.lock().changes_until_death = None;
    }

    /// Loses any part of what was not synced, and lets a new process begin.
    pub fn cut_power(&self) {
        let model = &mut *self.0.lock();
        for change in std::mem::take(&mut model.unsynced_names) {
            if model.random.bool() {
                apply(&mut model.durable_names, &change);
            }
        }
        model.names = model.durable_names.clone();
        for &number in model.names.values() {
            let inode = &mut model.inodes[number];
            let (old, new) = (inode.durable.len(), inode.cached.len());
            let between = model.random.usize(old.min(new)..=old.max(new));
            let length = [old, new, new, between][model.random.usize(..4)];
            let share = [0.0, 0.5, 0.9, 1.0][model.random.usize(..4)];
            inode.write_back(length, || model.random.f64() < share);
            inode.cached = inode.durable.clone();
        }
        model.changes_until_death = None;
    }

    fn file(&self, inode: usize) -> Arc<dyn File> {
        Arc::new(FaultyFile {
            disk: self.clone(),
            inode,
        })
    }
}

impl Disk for FaultyDisk {
    fn describe(&self) -> String {
        "the faulty disk".to_owned()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let model = self.0.lock();
        model.alive()?;
        Ok(model.names.keys().cloned().collect())
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn File>> {
        let mut model = self.0.lock();
        model.change()?;
        let inode = model.inodes.len();
        model.inodes.push(Inode::default());
        model.change_names((None, Some((name.to_owned(), inode))));
        Ok(self.file(inode))
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn File>> {
        let model = self.0.lock();
        model.alive()?;
        Ok(self.file(*model.names.get(name).ok_or(io::ErrorKind::NotFound)?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut model = self.0.lock();
        model.change()?;
        let inode = *model.names.get(from).ok_or(io::ErrorKind::NotFound)?;
        model.change_names((Some(from.to_owned()), Some((to.to_owned(), inode))));
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut model = self.0.lock();
        model.change()?;
        model.change_names((Some(name.to_owned()), None));
        Ok(())
    }

    fn sync_names(&self) -> io::Result<()> {
        let mut model = self.0.lock();
        model.change()?;
        model.durable_names = model.names.clone();
        model.unsynced_names.clear();
        Ok(())
    }

    fn capacity(&self) -> Option<u64> {
        None
    }

    fn free_bytes(&self) -> Option<u64> {
        let model = self.0.lock();
        let capacity = model.capacity.unwrap_or(u64::MAX);
        Some(capacity.saturating_sub(model.used_bytes()))
    }
}

struct FaultyFile {
    disk: FaultyDisk,
    inode: usize,
}

impl File for FaultyFile {
    fn size(&self) -> io::Result<u64> {
        let model = self.disk.0.lock();
        model.alive()?;
        Ok(model.inodes[self.inode].cached.len() as u64)
    }

    fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<()> {
        let model = self.disk.0.lock();
        model.alive()?;
        copy_out(&model.inodes[self.inode].cached, into, offset)
    }

    fn write_at(&self, parts: &mut [IoSlice<'_>], offset: u64) -> io::Result<()> {
        let model = &mut *self.disk.0.lock();
        model.alive()?;
        let mut bytes = parts
            .iter()
            .map(|part| &**part)
            .collect::<Vec<_>>()
            .concat();
        let offset = offset as usize;
        let mut result = model.change();
        if result.is_err() {
            bytes.truncate(model.random.usize(..=bytes.len()));
        }
        if let Some(capacity) = model.capacity {
            let free = capacity.saturating_sub(model.used_bytes()) as usize;
            let room = (model.inodes[self.inode].cached.len() + free).saturating_sub(offset);
            if bytes.len() > room {
                bytes.truncate(room);
                result = result.and(Err(io::ErrorKind::StorageFull.into()));
            }
        }
        let inode = &mut model.inodes[self.inode];
        copy_in(&mut inode.cached, &bytes, offset);
        inode
            .dirty
            .extend(offset / SECTOR_BYTES..(offset + bytes.len()).div_ceil(SECTOR_BYTES));
        result
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        let mut model = self.disk.0.lock();
        model.change()?;
        model.inodes[self.inode].cached.truncate(length as usize);
        Ok(())
    }

    fn allocate(&self, length: u64) -> io::Result<()> {
        let mut model = self.disk.0.lock();
        model.change()?;
        if model
            .capacity
            .is_some_and(|capacity| model.used_bytes() + length > capacity)
        {
            return Err(io::ErrorKind::StorageFull.into());
        }
        model.inodes[self.inode].cached.resize(length as usize, 0);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let model = &mut *self.disk.0.lock();
        let result = model.change();
        model.alive()?;
        let inode = &mut model.inodes[self.inode];
        let mut length = inode.cached.len();
        if result.is_err() && model.random.bool() {
            length = length.max(inode.durable.len());
        }
        inode.write_back(length, || result.is_ok() || model.random.bool());
        result
    }
}
