//! The buffers of this process that write to one cluster.
//!
//! Two of them have data for the same file when two outputs share a path, or while the buffer of
//! an edited `<match>` drains beside the new one. They lock the path, and so act as one writer.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Weak};

use logchute_buffer::Buffer;
use logchute_webhdfs::commit::Name;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use super::{commit_state, tables};
use crate::output::FileKey;

/// Paths whose last writer is remembered. Forgetting one costs a probe.
const REMEMBERED_PATHS: usize = 4096;

/// The lock on a path. It holds the id of the buffer that wrote the path last.
pub(super) type PathGuard = OwnedMutexGuard<[u8; 16]>;

/// The [`ClusterBuffers`] of each cluster.
#[derive(Default)]
pub(super) struct BuffersByCluster(Mutex<BTreeMap<String, Arc<ClusterBuffers>>>);

impl BuffersByCluster {
    pub fn of(&self, cluster: String) -> Arc<ClusterBuffers> {
        self.0.lock().entry(cluster).or_default().clone()
    }
}

/// The buffers that write to one cluster.
#[derive(Default)]
pub struct ClusterBuffers {
    buffers: Mutex<Vec<Weak<Buffer>>>,
    locks: Mutex<BTreeMap<String, Arc<tokio::sync::Mutex<[u8; 16]>>>>,
}

impl ClusterBuffers {
    pub(super) fn add(&self, buffer: &Arc<Buffer>) {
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

    /// All buffers but `buffer`.
    fn others(&self, buffer: &Buffer) -> impl Iterator<Item = Arc<Buffer>> {
        self.all()
            .into_iter()
            .filter(|other| other.id() != buffer.id())
    }

    /// Whether another buffer has a write to `key` that must be settled before anyone appends.
    pub(super) fn is_in_doubt(&self, buffer: &Buffer, key: &[u8]) -> io::Result<bool> {
        for other in self.others(buffer) {
            if commit_state::is_in_doubt(&other, key)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Moves `name` past those that another buffer has retired.
    pub(super) fn pass_retired_names(
        &self,
        buffer: &Buffer,
        file: &FileKey,
        name: &mut Name,
    ) -> io::Result<()> {
        for other in self.others(buffer) {
            if let Some(later) = tables::listed(&other, file)?.filter(|it| it.name.is_after(name)) {
                *name = later.name;
            }
        }
        Ok(())
    }

    pub(super) async fn lock_path(&self, path: &str) -> PathGuard {
        let lock = {
            let mut locks = self.locks.lock();
            if locks.len() >= REMEMBERED_PATHS {
                locks.retain(|_, lock| Arc::strong_count(lock) > 1);
            }
            locks.entry(path.to_owned()).or_default().clone()
        };
        lock.lock_owned().await
    }
}
