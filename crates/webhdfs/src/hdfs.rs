//! The calls that the commit protocol needs from a cluster.

use std::io;

use crate::Error;

/// The bytes of an upload, in pieces. They are taken on the thread that polls the upload, which
/// saves two switches a piece, so a body that reads a disk needs a thread that may block.
pub type Body = Box<dyn Iterator<Item = io::Result<Vec<u8>>> + Send>;

/// The ways to put bytes into a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteOp {
    /// CREATE with `overwrite=false`.
    Create,
    /// APPEND.
    Append,
    /// CREATE with `overwrite=true`, for files that hold no events.
    Overwrite,
}

/// How an upload ended. Its socket is closed by then.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Upload {
    /// The DataNode said 200 or 201, which is no proof yet.
    Accepted,
    /// No connection was made, so nothing can land.
    NotSent(Error),
    /// Hadoop itself answered with an error. The request is over; a part of it may be stored.
    Failed(Error),
    /// No answer, or only a proxy's. The request may still land.
    Unanswered(Error),
}

/// What the TRUNCATE probe found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    /// Nobody has the file open, and this is its exact length.
    Closed(u64),
    /// A writer holds the lease, or it is being recovered.
    Open,
    /// There is no such file.
    Missing,
}

/// The NameNode's view of a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// Its length, which lags while the file is open.
    pub length: u64,
    /// Its inode, which a RENAME keeps. Old gateways leave it out, and behind a Router a file in
    /// another subcluster can have the same.
    pub file_id: Option<u64>,
    /// Whether it is a folder.
    pub is_folder: bool,
}

/// One name in a folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The last component of its path.
    pub name: String,
    /// What it is.
    pub status: Status,
}

/// A cluster. Paths are absolute and not URL-encoded.
///
/// An implementation may repeat any call but [`Hdfs::upload`] on another NameNode. A change that
/// returned an error may still be applied later. Answers come from a NameNode that takes itself for
/// the active one. It may have been deposed, and then they are old: see [`Hdfs::verify_active`].
pub trait Hdfs: Sync {
    /// Where a write is to be sent.
    type Location: Send;

    /// Asks the NameNode where to send a write, which changes nothing. `NotFound` for an APPEND
    /// to a missing file, unless a gateway is in between.
    fn locate(
        &self,
        op: WriteOp,
        path: &str,
    ) -> impl Future<Output = Result<Self::Location, Error>> + Send;

    /// Sends `length` bytes, once.
    fn upload(
        &self,
        location: Self::Location,
        body: Body,
        length: u64,
    ) -> impl Future<Output = Upload> + Send;

    /// GETFILESTATUS; `None` for a missing path.
    fn status(&self, path: &str) -> impl Future<Output = Result<Option<Status>, Error>> + Send;

    /// A TRUNCATE to a length that no file has. `Unsupported` where TRUNCATE is.
    fn probe(&self, path: &str) -> impl Future<Output = Result<Probe, Error>> + Send;

    /// Exactly `length` bytes from `offset`, or an error.
    fn read(
        &self,
        path: &str,
        offset: u64,
        length: usize,
    ) -> impl Future<Output = Result<Vec<u8>, Error>> + Send;

    /// RENAME that never overwrites: `AlreadyExists` or `NotFound` if the server said no.
    fn rename(&self, from: &str, to: &str) -> impl Future<Output = Result<(), Error>> + Send;

    /// RENAME that overwrites in one step. `Unsupported` through HttpFS, and between the
    /// subclusters of a Router.
    fn replace(&self, from: &str, to: &str) -> impl Future<Output = Result<(), Error>> + Send;

    /// Starts a real TRUNCATE; the probe tells when it is over.
    fn truncate(&self, path: &str, length: u64) -> impl Future<Output = Result<(), Error>> + Send;

    /// DELETE, not recursive; false if there was nothing.
    fn delete(&self, path: &str) -> impl Future<Output = Result<bool, Error>> + Send;

    /// LISTSTATUS; empty for a missing folder.
    fn list(&self, folder: &str) -> impl Future<Output = Result<Vec<Entry>, Error>> + Send;

    /// As [`Hdfs::list`], without holding the whole folder in memory.
    fn list_each(
        &self,
        folder: &str,
        visit: impl FnMut(Entry) + Send,
    ) -> impl Future<Output = Result<(), Error>> + Send {
        async move {
            self.list(folder).await?.into_iter().for_each(visit);
            Ok(())
        }
    }

    /// Makes sure that later answers about `path` include every change made so far, which those of
    /// a deposed NameNode do not. It costs a write to the NameNode's journal.
    fn verify_active(&self, path: &str) -> impl Future<Output = Result<(), Error>> + Send {
        let _ = path;
        async { Ok(()) }
    }

    /// How many DataNodes hold the last block, if the file has one and the server tells.
    fn replicas(&self, path: &str) -> impl Future<Output = Result<Option<u32>, Error>> + Send;
}
