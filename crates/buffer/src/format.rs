//! The file that gives a buffer's format and its id.

use std::io;

use crate::disk::{self, Disk};
use crate::names;

const PREFIX: &str = "logchute buffer ";
/// The format that this release writes, and the newest that it reads.
const VERSION: u32 = 6;

/// Why a buffer cannot be opened. Nothing in it has been lost.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// The disk failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A later release wrote it.
    #[error(
        "it has format {0} and this release reads up to {VERSION}; \
         drain it with the release that wrote it"
    )]
    NewerFormat(u32),
    /// Its `format` file is missing or is not ours.
    #[error(
        "its file `format` is missing or damaged; if this is a logchute buffer of format \
         {VERSION} or older, remove that file and the collector writes it anew"
    )]
    NoFormat,
}

/// The version and the id, or `None` if there is no such file.
pub(crate) fn read(disk: &dyn Disk) -> Result<Option<(u32, [u8; 16])>, OpenError> {
    let Some(bytes) = disk::read_file(disk, names::FORMAT)? else {
        return Ok(None);
    };
    let text = String::from_utf8_lossy(&bytes);
    let mut words = text.strip_prefix(PREFIX).unwrap_or("").split_whitespace();
    let version = match words.next().and_then(|version| version.parse().ok()) {
        Some(version @ 1..=VERSION) => version,
        Some(version) if version > VERSION => return Err(OpenError::NewerFormat(version)),
        _ => return Err(OpenError::NoFormat),
    };
    let id = words
        .next()
        .and_then(|id| u128::from_str_radix(id, 16).ok());
    Ok(Some((
        version,
        id.ok_or(OpenError::NoFormat)?.to_be_bytes(),
    )))
}

/// Marks a buffer as of this format, unless [`read`] has `found` it so, and returns its id. That is
/// all the upgrade there is, since the files of each older format are valid in this one.
pub(crate) fn adopt(disk: &dyn Disk, found: Option<(u32, [u8; 16])>) -> io::Result<[u8; 16]> {
    let id = match found {
        Some((VERSION, id)) => return Ok(id),
        Some((_, id)) => id,
        None => fastrand::u128(..).to_be_bytes(),
    };
    write(disk, id).map(|()| id)
}

pub(crate) fn write(disk: &dyn Disk, id: [u8; 16]) -> io::Result<()> {
    let text = format!("{PREFIX}{VERSION}\n{:032x}\n", u128::from_be_bytes(id));
    disk::replace_file(disk, names::FORMAT, text.as_bytes())
}
