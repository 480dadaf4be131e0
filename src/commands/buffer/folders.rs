//! Finds the folders of buffers.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use logchute_buffer::Buffer;
use logchute_buffer::disk::{Folder, Modes};
use nix::unistd::{User, geteuid};

/// Enough to reach a buffer from `root_dir`, and a secondary's from there.
const SEARCH_DEPTH: usize = 3;

pub fn is_buffer(folder: &Path) -> bool {
    Folder::read_only(folder).is_ok_and(|disk| Buffer::is_in(&disk))
}

/// The buffers in `folder` and a few levels below it, also through links.
pub fn below(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    search(folder, SEARCH_DEPTH, Path::is_dir, &mut found);
    found.sort();
    found.dedup();
    found
}

/// The same, for a folder that a user has named.
pub fn named(folder: &Path) -> Result<Vec<PathBuf>, String> {
    require_some(folder, below(folder))
}

/// The buffers at any depth below a folder on another host's disk. No link is followed, since it
/// would lead to this host's files.
pub fn on_disk_at(folder: &Path) -> Result<Vec<PathBuf>, String> {
    let mut found = Vec::new();
    let is_folder = |path: &Path| path.symlink_metadata().is_ok_and(|it| it.is_dir());
    search(folder, usize::MAX, is_folder, &mut found);
    found.sort();
    require_some(folder, found)
}

fn require_some(folder: &Path, found: Vec<PathBuf>) -> Result<Vec<PathBuf>, String> {
    let name = folder.display();
    fs::read_dir(folder).map_err(|error| format!("cannot read {name}: {error}"))?;
    if found.is_empty() {
        return Err(format!(
            "{name} holds no buffer that this user can read; a collector logs the folder of each \
             as it starts"
        ));
    }
    Ok(found)
}

fn search(folder: &Path, depth: usize, enters: fn(&Path) -> bool, found: &mut Vec<PathBuf>) {
    if is_buffer(folder) {
        found.extend(folder.canonicalize());
    }
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    for path in entries.map(|entry| entry.path()) {
        if depth > 0 && enters(&path) {
            search(&path, depth - 1, enters, found);
        }
    }
}

/// Says why this command must not write to the buffer in `folder`.
pub fn check_free(folder: &Path) -> Result<(), String> {
    let name = folder.display();
    let cannot = |error: io::Error| match error.kind() {
        io::ErrorKind::WouldBlock => format!(
            "a collector is using {name}; stop it, or for `drain` name the same conf and state \
             folder as it has"
        ),
        _ => format!("cannot open {name}: {error}"),
    };
    let owner = fs::metadata(folder).map_err(cannot)?.uid();
    if owner != geteuid().as_raw() {
        let user = User::from_uid(owner.into()).ok().flatten();
        let user = user.map_or(owner.to_string(), |it| it.name);
        return Err(format!(
            "{name} belongs to the user {user}, who could not read the files that this would add; \
             run this as that user, or change the folder's owner"
        ));
    }
    Folder::lock(folder, Modes::default()).map_err(cannot)?;
    Ok(())
}
