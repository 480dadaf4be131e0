//! The checkpoint's disk.

use std::io;
use std::sync::Arc;

use logchute_buffer::disk::{Disk, FaultyDisk, File};

/// Says that it is small, so that the checkpoint takes a small reserve.
pub struct SmallDisk(pub FaultyDisk);

impl Disk for SmallDisk {
    fn describe(&self) -> String {
        self.0.describe()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.0.list()
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn File>> {
        self.0.create(name)
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn File>> {
        self.0.open(name)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.0.rename(from, to)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.0.remove(name)
    }

    fn sync_names(&self) -> io::Result<()> {
        self.0.sync_names()
    }

    fn capacity(&self) -> Option<u64> {
        Some(1 << 18)
    }

    fn free_bytes(&self) -> Option<u64> {
        self.0.free_bytes()
    }
}
