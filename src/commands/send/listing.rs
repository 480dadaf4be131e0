//! The files that the command line names, with those in its folders.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::printable::printable;

/// A file to send.
#[derive(Clone)]
pub struct Source {
    /// `-` is standard input.
    pub path: PathBuf,
    /// What messages call it.
    pub name: String,
    /// Its size, unless it is a pipe or a device.
    pub bytes: Option<u64>,
}

#[derive(Default)]
pub struct Listing {
    pub sources: Vec<Source>,
    /// What has been left out of the folders, and why.
    pub warnings: Vec<String>,
    /// The device and inode of all that was found in folders, to which a link may lead again.
    seen: HashSet<(u64, u64)>,
}

fn name_of(path: &Path) -> String {
    printable(&path.display().to_string())
}

fn located(path: &Path) -> impl Fn(io::Error) -> String {
    move |error| format!("{}: {error}", name_of(path))
}

impl Listing {
    /// Lists everything first, so that a missing file is found before anything is sent.
    pub fn of(paths: &[PathBuf]) -> Result<Self, String> {
        let mut listing = Self::default();
        for path in paths {
            if path == "-" {
                listing.sources.push(Source {
                    path: path.clone(),
                    name: "standard input".into(),
                    bytes: None,
                });
                continue;
            }
            let (metadata, before) = (
                path.metadata().map_err(located(path))?,
                listing.sources.len(),
            );
            if !metadata.is_dir() {
                listing.add_file(path, &metadata);
                continue;
            }
            listing.add_folder(path)?;
            if listing.sources.len() == before {
                listing.warn(path, "the folder has no file to send");
            }
        }
        Ok(listing)
    }

    /// The size of the input, if that is known.
    pub fn total_bytes(&self) -> Option<u64> {
        self.sources.iter().map(|source| source.bytes).sum()
    }

    fn add_file(&mut self, path: &Path, metadata: &Metadata) {
        self.sources.push(Source {
            path: path.to_owned(),
            name: name_of(path),
            bytes: metadata.is_file().then_some(metadata.len()),
        });
    }

    fn add_folder(&mut self, folder: &Path) -> Result<(), String> {
        let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let mut entries = entries.map_err(located(folder))?;
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        for entry in entries {
            let path = entry.path();
            let left_out = match path.metadata() {
                _ if entry.file_name().as_encoded_bytes().starts_with(b".") => "hidden",
                Err(error) if error.kind() == io::ErrorKind::NotFound => "a link to nothing",
                Err(error) => return Err(located(&path)(error)),
                Ok(it) if it.is_dir() && path.is_symlink() => "a link to a folder",
                Ok(it) if !it.is_dir() && !it.is_file() => "no regular file",
                Ok(it) if !self.seen.insert((it.dev(), it.ino())) => "listed under another name",
                Ok(it) if it.is_dir() => {
                    self.add_folder(&path)?;
                    continue;
                }
                Ok(it) => {
                    self.add_file(&path, &it);
                    continue;
                }
            };
            self.warn(&path, &format!("it is {left_out}, and is left out"));
        }
        Ok(())
    }

    fn warn(&mut self, path: &Path, warning: &str) {
        self.warnings.push(format!("{}: {warning}", name_of(path)));
    }
}
