//! The names that earlier releases made public. Nothing in this repository uses them.

#![allow(missing_docs)]

use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::disk::Folder;
use crate::{Buffer, Change, Key, Records, Span};
pub use crate::{DeadLetterFile as Aside, DeadLetterKind as AsideKind, VerifiedSpan as Batch};

#[doc(hidden)]
impl Buffer {
    pub fn set_aside(
        self: &Arc<Self>,
        key: &Key,
        span: Span,
        changes: Vec<Change>,
    ) -> io::Result<String> {
        self.move_to_dead_letters(key, span, changes)
    }

    pub fn asides(&self) -> io::Result<Vec<Aside>> {
        self.dead_letter_files()
    }

    pub fn read_aside(
        &self,
        aside: &Aside,
        visit: impl FnMut(&[u8], i64, Records) -> io::Result<()>,
    ) -> io::Result<u64> {
        self.read_dead_letters(aside, visit)
    }

    pub fn retire_aside(&self, aside: &Aside, damaged_bytes: u64) -> io::Result<()> {
        self.remove_dead_letters(aside, damaged_bytes)
    }
}

#[doc(hidden)]
impl Folder {
    pub fn visit(path: &Path) -> io::Result<Self> {
        Self::read_only(path)
    }
}
