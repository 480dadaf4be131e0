//! The buffers of this process that write to one cluster.
//!
//! Two of them have data for the same file when two outputs share a path, or while the buffer of
//! an edited `<match>` drains beside the new one. They take turns, so that they are one writer.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Weak};

use logchute_buffer::Buffer;
use logchute_webhdfs::commit::Name;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use super::{ledger, tables};
use crate::output::FileKey;

/// Paths whose last writer is remembered. Forgetting one costs a probe.
const REMEMBERED_PATHS: usize = 4096;

/// The right to write a path. It holds the id of the buffer that did last.
pub(super) type Turn = OwnedMutexGuard<[u8; 16]>;

/// The [`Neighbours`] of each cluster.
#[derive(Default)]
pub(super) struct Clusters(Mutex<BTreeMap<String, Arc<Neighbours>>>);

impl Clusters {
    pub fn neighbours(&self, cluster: String) -> Arc<Neighbours> {
        self.0.lock().entry(cluster).or_default().clone()
    }
}

/// The buffers that write to one cluster.
#[derive(Default)]
pub struct Neighbours {
    buffers: Mutex<Vec<Weak<Buffer>>>,
    turns: Mutex<BTreeMap<String, Arc<tokio::sync::Mutex<[u8; 16]>>>>,
}

impl Neighbours {
    pub(super) fn join(&self, buffer: &Arc<Buffer>) {
        let mut buffers = self.buffers.lock();
        buffers.retain(|other| {
            other
                .upgrade()
                .is_some_and(|other| other.id() != buffer.id())
        });
        buffers.push(Arc::downgrade(buffer));
    }

    pub(super) fn all(&self) -> Vec<Arc<Buffer>> {
        self.buffers
            .lock()
            .iter()
            .filter_map(Weak::upgrade)
            .collect()
    }

    /// All but `buffer`.
    fn beside(&self, buffer: &Buffer) -> impl Iterator<Item = Arc<Buffer>> {
        self.all()
            .into_iter()
            .filter(|other| other.id() != buffer.id())
    }

    /// Whether another buffer has a write to `key` that must be settled before anyone appends.
    pub(super) fn is_in_doubt(&self, buffer: &Buffer, key: &[u8]) -> io::Result<bool> {
        for other in self.beside(buffer) {
            if ledger::is_in_doubt(&other, key)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Moves `name` past those that another buffer has retired.
    pub(super) fn pass_retired_names(
        &self,
        buffer: &Buffer,
        target: &FileKey,
        name: &mut Name,
    ) -> io::Result<()> {
        for other in self.beside(buffer) {
            if let Some(later) = tables::listed(&other, target)?.filter(|it| it.name.is_after(name))
            {
                *name = later.name;
            }
        }
        Ok(())
    }

    pub(super) async fn turn(&self, path: &str) -> Turn {
        let turn = {
            let mut turns = self.turns.lock();
            if turns.len() >= REMEMBERED_PATHS {
                turns.retain(|_, turn| Arc::strong_count(turn) > 1);
            }
            turns.entry(path.to_owned()).or_default().clone()
        };
        turn.lock_owned().await
    }
}
