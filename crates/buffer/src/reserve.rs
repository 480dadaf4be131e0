//! Disk space held back, so that a full disk can still drain.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::disk::{Disk, is_full};
use crate::names::RESERVE;

/// A file that is given up when the disk is full. Nothing new is taken in until it is back.
pub(crate) struct Reserve {
    bytes: u64,
    held: AtomicBool,
    changing: Mutex<()>,
}

impl Reserve {
    pub fn new(bytes: u64) -> Self {
        Self {
            bytes,
            held: AtomicBool::new(false),
            changing: Mutex::new(()),
        }
    }

    pub fn is_held(&self) -> bool {
        self.held.load(Ordering::Acquire)
    }

    pub fn take(&self, disk: &dyn Disk) -> io::Result<()> {
        let _changing = self.changing.lock();
        if self.is_held() {
            return Ok(());
        }
        let taken = disk
            .create(RESERVE)
            .and_then(|file| file.allocate(self.bytes));
        if taken.is_err() {
            // A failed allocation keeps the blocks that it got, so the file is removed.
            disk.remove(RESERVE)?;
        }
        self.held.store(taken.is_ok(), Ordering::Release);
        taken
    }

    /// Gives the reserve up if `result` failed for want of space, and says whether it did.
    pub fn yield_to<T>(&self, disk: &dyn Disk, result: &io::Result<T>) -> bool {
        result.as_ref().is_err_and(is_full) && self.give_up(disk)
    }

    pub fn give_up(&self, disk: &dyn Disk) -> bool {
        let _changing = self.changing.lock();
        let removed = disk.remove(RESERVE).is_ok();
        self.held.fetch_and(!removed, Ordering::AcqRel);
        removed
    }

    /// Runs a step of draining, and again with the reserve if the disk is full.
    pub fn lend<T>(
        &self,
        disk: &dyn Disk,
        mut step: impl FnMut() -> io::Result<T>,
    ) -> io::Result<T> {
        let result = step();
        if self.yield_to(disk, &result) {
            step()
        } else {
            result
        }
    }
}
