//! The buffers that an edit of the conf has left without an output.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{fs, io};

use logchute_buffer::Buffer;
use logchute_buffer::disk::Folder;

use super::home::{Home, digest};
use super::{Claim, Owner};
use crate::destination::{HELD_NOTES, MARKER_NOTES, PARTITION_NOTES, WORK_NOTES};
use crate::flusher::{
    BufferAccount, Flusher, dead_letters_left, is_bound, manifest_left, partitions_left,
};
use crate::writer::BufferWriter;

/// Begins the name of a link in the state folder to a buffer with a `path` of its own.
const LINK_PREFIX: &str = "link-";
/// A drained buffer has nothing to flush, so this only bounds a job that hangs.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

/// Held from finding a buffer open until it is claimed, and while an unclaimed one is closed.
#[derive(Default)]
pub struct OpenLock(pub tokio::sync::Mutex<()>);

/// Links to `folder`, so that its buffer is found after an edit of its `path`. A failure is
/// ignored, since the buffer itself works without the link.
pub fn link_from(state_folder: &Path, folder: &Path) {
    let name = format!("{LINK_PREFIX}{:08x}", digest(&folder.to_string_lossy()));
    let _ = fs::create_dir_all(state_folder)
        .and_then(|()| std::os::unix::fs::symlink(folder, state_folder.join(name)));
}

/// Whether readers lack some events of `buffer` that are no dead letters.
fn has_undelivered(buffer: &Buffer) -> bool {
    let has_note = |prefix| buffer.last_note_name(prefix).is_some();
    buffer.usage().records > 0
        || [WORK_NOTES, PARTITION_NOTES, HELD_NOTES]
            .into_iter()
            .any(has_note)
}

impl Claim {
    /// The first output of each destination drains its folders, and the very first reports the rest.
    pub(super) fn orphans(&self, claims: &[(Owner, Home)]) -> Vec<Orphan> {
        let mut orphans = Vec::new();
        for (folder, last) in self.unclaimed_folders(claims) {
            let mut owners = claims.iter().map(|(owner, _)| owner);
            let drainer = owners.clone().find(|it| it.destination == last.destination);
            if drainer.or(owners.next()) != Some(&self.owner) {
                continue;
            }
            match self.adopt(&folder, &last, drainer.is_some()) {
                Ok(orphan) => orphans.extend(orphan),
                // Another collector shares the state folder, and this buffer is its own.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) => {
                    let buffer = folder.display();
                    tracing::warn!(%buffer, %error, "an unclaimed buffer cannot be read");
                }
            }
        }
        orphans
    }

    /// Those in the state folder or linked from it, each with its last owner.
    fn unclaimed_folders(&self, claims: &[(Owner, Home)]) -> Vec<(PathBuf, Owner)> {
        let claimed = claims
            .iter()
            .filter_map(|claim| self.places.folder(claims, claim));
        // A symbolic link or a `..` gives one folder several names.
        let claimed: Vec<PathBuf> = claimed.flat_map(fs::canonicalize).collect();
        let unclaimed = |entry: PathBuf| {
            let link = fs::read_link(&entry).ok();
            let folder = link.clone().unwrap_or(entry);
            let last = Owner::of(&folder)?;
            let is_of_another_conf = link.is_some() && last.conf != self.owner.conf;
            let is_claimed = claimed.contains(&folder.canonicalize().ok()?);
            (!is_of_another_conf && !is_claimed && !self.is_open(&folder)).then_some((folder, last))
        };
        let entries = self.places.mounted.clone().unwrap_or_else(|| {
            let entries = self.places.state_folder.iter().flat_map(fs::read_dir);
            entries.flatten().flatten().map(|it| it.path()).collect()
        });
        entries.into_iter().filter_map(unclaimed).collect()
    }

    /// What is left in the buffers that no output has open.
    pub fn unclaimed_accounts(&self) -> Vec<BufferAccount> {
        let account = |(folder, last): (PathBuf, Owner)| {
            let mut account = BufferAccount {
                folder: folder.display().to_string(),
                ..BufferAccount::default()
            };
            match self.inspect(&folder) {
                Ok(buffer) => {
                    account.waiting_events = buffer.usage().records;
                    account.left = dead_letters_left(&buffer);
                    account.left.extend(partitions_left(&buffer));
                    account.left.extend(manifest_left(&buffer).map(|_| {
                        format!(
                            "lines of the manifest for {}; drain them with a conf for that \
                             cluster, or if it was a mistake and nothing else is left here, \
                             delete this folder",
                            last.destination
                        )
                    }));
                    if has_undelivered(&buffer) {
                        account.left.push(format!(
                            "no output of this conf delivers to {}; add one, or see \
                             `logchute buffer redirect`",
                            last.destination
                        ));
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) => account.left.push(format!("it cannot be read: {error}")),
            }
            account.output = last.output;
            (!account.is_drained()).then_some(account)
        };
        let claims = self.all.0.lock().clone();
        let folders = self.unclaimed_folders(&claims).into_iter();
        folders.filter_map(account).collect()
    }

    fn inspect(&self, folder: &Path) -> io::Result<Arc<Buffer>> {
        Buffer::inspect(Arc::new(Folder::lock(folder, self.modes)?)).map_err(io::Error::other)
    }

    fn is_open(&self, folder: &Path) -> bool {
        let writer = self.open.0.lock().get(folder).and_then(Weak::upgrade);
        writer.is_some_and(|writer| !writer.is_closed())
    }

    fn adopt(&self, folder: &Path, last: &Owner, can_drain: bool) -> io::Result<Option<Orphan>> {
        let found = self.inspect(folder)?;
        let (buffer, events) = (folder.display(), found.usage().records);
        let has_work = has_undelivered(&found)
            || found.last_note_name(MARKER_NOTES).is_some()
            || manifest_left(&found).is_some();
        let letters = found.dead_letter_files()?;
        if !has_work && !letters.iter().any(|it| is_bound(&found, it)) {
            return Ok(None);
        }
        drop(found);
        if !can_drain {
            tracing::warn!(
                %buffer, events, output = last.output, destination = last.destination,
                "no output claims this buffer or has its destination; add one that has, \
                 or see `logchute buffer redirect` and `logchute buffer export`"
            );
            return Ok(None);
        }
        tracing::info!(%buffer, events, output = self.owner.output, "draining a buffer that no output claims");
        Ok(Some(Orphan {
            writer: self.open_folder(folder)?,
        }))
    }
}

/// A buffer that no output claims.
pub struct Orphan {
    pub writer: Arc<BufferWriter>,
}

impl Orphan {
    /// Closes the buffer once it is empty. Its folder stays, since it records the retired names.
    pub async fn drain(self, flusher: Arc<Flusher>, open_lock: Arc<OpenLock>) {
        flusher.clone().catch_up().await;
        if flusher.drained().await {
            let _open_lock = open_lock.0.lock().await;
            flusher.stop(Instant::now() + STOP_TIMEOUT).await;
            tracing::info!(
                buffer = self.writer.buffer().disk().describe(),
                "the unclaimed buffer is drained"
            );
        }
    }
}
