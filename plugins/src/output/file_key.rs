//! The key under which records wait. It is part of the buffer's format.

use std::{fmt, io};

use logchute_buffer::Key;
use logchute_core::placeholder;
use logchute_webhdfs::commit;

use crate::codec::Spec;

/// How batches become files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// All go to one file.
    Append = b'a' as isize,
    /// Each is a file.
    Batch = b'b' as isize,
    /// They fill files that roll.
    Rolled = b'r' as isize,
}

/// Where records go and how they are encoded: the kind's letter, the codec as JSON unless it is
/// plain, a zero byte, and the path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileKey {
    /// How batches become files.
    pub kind: FileKind,
    /// The codec.
    pub spec: Spec,
    /// The resolved path, in which control characters stand for what is drawn per file.
    pub path: String,
}

impl FileKey {
    /// Its stored form.
    pub fn key(&self) -> Key {
        let mut key = vec![self.kind as u8];
        if !self.spec.is_plain() {
            serde_json::to_writer(&mut key, &self.spec).expect("a codec's name is plain data");
        }
        key.push(0);
        key.extend_from_slice(self.path.as_bytes());
        key.into()
    }

    /// The key under which this file takes records that were formatted for the key `stored`. If
    /// the columns or the container have changed since, they get files of their own.
    pub(crate) fn adapt(key: Key, stored: &[u8]) -> Key {
        let (Ok(own), Ok(stored)) = (Self::decode(&key), Self::decode(stored)) else {
            return key;
        };
        if own.spec.takes_records_of(&stored.spec) {
            return key;
        }
        let (kind, path) = match own.kind {
            FileKind::Append => (FileKind::Rolled, commit::with_index(&own.path)),
            kind => (kind, own.path),
        };
        let spec = stored.spec;
        // Readers choose files by their ending, and fail on one of another format.
        let path = match (own.spec.is_parquet(), spec.is_parquet()) {
            (false, true) => format!("{path}.parquet"),
            (true, false) => format!("{path}.log{}", spec.extension()),
            _ => path,
        };
        Self { kind, spec, path }.key()
    }

    /// Reads the stored form.
    pub fn decode(key: &[u8]) -> io::Result<Self> {
        let unknown = || io::Error::other("the buffer holds a key that this release does not know");
        let (letter, rest) = key.split_first().ok_or_else(unknown)?;
        let kinds = [FileKind::Append, FileKind::Batch, FileKind::Rolled];
        let kind = kinds
            .into_iter()
            .find(|&kind| kind as u8 == *letter)
            .ok_or_else(unknown)?;
        let (spec, path) = rest.split_at(memchr::memchr(0, rest).ok_or_else(unknown)?);
        let spec = match spec {
            [] => Spec::default(),
            json => serde_json::from_slice(json).map_err(|_| unknown())?,
        };
        Ok(Self {
            kind,
            spec,
            path: String::from_utf8_lossy(&path[1..]).into_owned(),
        })
    }
}

impl fmt::Display for FileKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&placeholder::display(&self.path))
    }
}
