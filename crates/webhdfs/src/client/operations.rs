//! The WebHDFS operations: what each sends, and how its answer is read.

use std::convert::Infallible;

use reqwest::Method;
use serde::Deserialize;

use super::Client;
use super::blocks::Located;
use super::call::Call;
use super::datanodes::Location;
use super::fault::{self, Fault};
use super::reply::Reply;
use crate::{Body, Entry, Error, ErrorKind, Hdfs, Hop, Probe, Status, Upload, WriteOp};

/// The most entries that are held in memory at once: HDFS's default limit on a folder.
const MAX_LISTED: usize = 1 << 20;

const CONTRADICTION: &str = "the server says both that the file exists and that it does not";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FileStatus {
    #[serde(default)]
    pub path_suffix: String,
    pub length: u64,
    pub modification_time: Option<i64>,
    file_id: Option<u64>,
    r#type: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Described<T> {
    pub file_status: T,
}

#[derive(Deserialize)]
struct Boolean {
    boolean: bool,
}

impl From<FileStatus> for Entry {
    fn from(file: FileStatus) -> Self {
        let status = Status {
            length: file.length,
            // Some gateways give 0 for "unknown".
            file_id: file.file_id.filter(|&id| id != 0),
            is_folder: file.r#type == "DIRECTORY",
        };
        let name = file.path_suffix;
        Self { name, status }
    }
}

impl Hdfs for Client {
    type Location = Location;

    async fn locate(&self, op: WriteOp, path: &str) -> Result<Location, Error> {
        let settings = self.settings();
        let call = match op {
            WriteOp::Append => Call::new(Method::POST, "APPEND", path),
            // HttpFS overwrites unless told not to.
            WriteOp::Create | WriteOp::Overwrite => Call::new(Method::PUT, "CREATE", path)
                .with("overwrite", op == WriteOp::Overwrite)
                .with_some("permission", settings.permission.map(|m| format!("{m:o}")))
                .with_some("replication", settings.replication)
                .with_some("blocksize", settings.block_size),
        };
        self.counted("LOCATE", self.redirect(&call).await)
    }

    async fn upload(&self, location: Location, body: Body, length: u64) -> Upload {
        let op = location.call.op;
        let upload = self.send_body(location, body, length).await;
        let outcome = match &upload {
            Upload::Accepted => "ok",
            Upload::NotSent(_) => "not_sent",
            Upload::Failed(error) => fault::label(error.kind),
            Upload::Unanswered(_) => "unanswered",
        };
        self.count(op, outcome);
        upload
    }

    async fn status(&self, path: &str) -> Result<Option<Status>, Error> {
        let status = self.file_status(path).await?;
        if status.is_some() || self.blocks(path).await?.known().is_none() {
            return Ok(status);
        }
        let call = Call::new(Method::GET, "GETFILESTATUS", path);
        let contradiction = || self.refusal(&call, ErrorKind::Other, CONTRADICTION);
        let status = self.file_status(path).await?;
        status.ok_or_else(contradiction).map(Some)
    }

    async fn probe(&self, path: &str) -> Result<Probe, Error> {
        let call = Call::probe(path);
        let refused = self.ask_each(&call, |reply, _| {
            boolean(&reply)?;
            let reason = "the server claims to have lengthened the file";
            Err(Fault::new(ErrorKind::Unsupported, reason))
        });
        let Err::<Infallible, _>((host, fault)) = refused.await;
        let probe = match fault.kind {
            ErrorKind::NotFound => return self.counted("PROBE", self.probe_again(&call).await),
            ErrorKind::Leased => Some(Probe::Open),
            ErrorKind::Other => current_size(&fault.reason).map(Probe::Closed),
            // An erasure-coded file refuses TRUNCATE before its lease is looked at.
            ErrorKind::Unsupported if fault.reason.contains("with striped block") => {
                self.blocks(path).await?.known().map(|it| it.probe())
            }
            _ => None,
        };
        let probe = probe.ok_or_else(|| self.error(&call, Hop::NameNode, host, fault));
        self.counted("PROBE", probe)
    }

    async fn read(&self, path: &str, offset: u64, length: usize) -> Result<Vec<u8>, Error> {
        // OPEN refuses an offset at the end of the file, even for no bytes.
        if length == 0 {
            return Ok(Vec::new());
        }
        let call = Call::new(Method::GET, "OPEN", path)
            .with("offset", offset)
            .with("length", length)
            .allowing(length);
        self.counted(call.op, self.download(&call, length).await)
    }

    async fn rename(&self, from: &str, to: &str) -> Result<(), Error> {
        let call = rename_call(from, to, "NONE");
        self.counted(call.op, self.rename_only(&call, to).await)
    }

    async fn replace(&self, from: &str, to: &str) -> Result<(), Error> {
        let call = rename_call(from, to, "OVERWRITE");
        let replaced = match self.settings().httpfs || self.may_be_apart(from, to).await? {
            true => Ok(false),
            false => self.ask(&call, |reply, _| renamed(&reply)).await,
        };
        let result = replaced.and_then(|replaced| {
            let reason = "this server cannot rename over a file";
            let unsupported = || self.refusal(&call, ErrorKind::Unsupported, reason);
            replaced.then_some(()).ok_or_else(unsupported)
        });
        self.counted(call.op, result)
    }

    async fn truncate(&self, path: &str, length: u64) -> Result<(), Error> {
        let call = Call::new(Method::POST, "TRUNCATE", path).with("newlength", length);
        let started = self.ask(&call, |reply, _| boolean(&reply).map(drop));
        self.counted(call.op, started.await)
    }

    async fn delete(&self, path: &str) -> Result<bool, Error> {
        let call = Call::new(Method::DELETE, "DELETE", path).with("recursive", false);
        let delete = async || {
            let deleted = self.ask(&call, |reply, _| boolean(&reply));
            self.counted(call.op, unless_missing(deleted.await))
        };
        if delete().await? {
            return Ok(true);
        }
        // "Nothing there" may come from a deposed NameNode, or leave out a subcluster that is down.
        self.verify_active(path).await?;
        Ok(self.status(path).await?.is_some() && delete().await?)
    }

    async fn list(&self, folder: &str) -> Result<Vec<Entry>, Error> {
        let mut entries = Vec::new();
        let keep = |entry| entries.extend((entries.len() <= MAX_LISTED).then_some(entry));
        self.list_each(folder, keep).await?;
        if entries.len() > MAX_LISTED {
            let call = Call::new(Method::GET, "LISTSTATUS", folder);
            let reason =
                format!("the folder has over {MAX_LISTED} entries; use one that has fewer");
            return Err(self.refusal(&call, ErrorKind::Other, &reason));
        }
        Ok(entries)
    }

    async fn list_each(
        &self,
        folder: &str,
        mut visit: impl FnMut(Entry) + Send,
    ) -> Result<(), Error> {
        let listed = self.visit_folder(folder, |it| visit(it.into())).await;
        self.counted("LISTSTATUS", unless_missing(listed))
    }

    async fn replicas(&self, path: &str) -> Result<Option<u32>, Error> {
        Ok(self
            .blocks(path)
            .await?
            .known()
            .and_then(|it| it.replicas()))
    }

    async fn verify_active(&self, path: &str) -> Result<(), Error> {
        self.counted("SETTIMES", self.verify(path).await)
    }
}

impl Client {
    /// GETFILESTATUS, as the server answers it.
    async fn file_status(&self, path: &str) -> Result<Option<Status>, Error> {
        let call = Call::new(Method::GET, "GETFILESTATUS", path);
        let found = self.ask(&call, |reply, _| {
            let described: Described<FileStatus> = reply.json()?;
            Ok(Some(Entry::from(described.file_status).status))
        });
        self.counted(call.op, unless_missing(found.await))
    }

    /// The probe of a file that TRUNCATE did not find. Through a Router, it has reached the file's
    /// subcluster all the same, and so has begun to recover an expired lease.
    async fn probe_again(&self, call: &Call) -> Result<Probe, Error> {
        if self.status(&call.path).await?.is_none() {
            return Ok(Probe::Missing);
        }
        match self.blocks(&call.path).await? {
            Located::Known(blocks) => Ok(blocks.probe()),
            Located::Missing => Err(self.refusal(call, ErrorKind::Other, CONTRADICTION)),
            Located::Unknown => {
                let reason = "the server does not say whether the file is open";
                Err(self.refusal(call, ErrorKind::Unsupported, reason))
            }
        }
    }

    /// The new name is looked up first. A Router would not see a file of that name in another
    /// subcluster, and HttpFS ignores the options: it moves a file into a folder, and says only
    /// "false".
    async fn rename_only(&self, call: &Call, to: &str) -> Result<(), Error> {
        let is_free = self.status(to).await?.is_none();
        if is_free && self.ask(call, |reply, _| renamed(&reply)).await? {
            return Ok(());
        }
        let (kind, reason) = if self.status(&call.path).await?.is_none() {
            (ErrorKind::NotFound, "the source does not exist".to_owned())
        } else if self.status(to).await?.is_some() {
            (ErrorKind::AlreadyExists, format!("{to} already exists"))
        } else {
            (ErrorKind::NotFound, format!("{to} is in no folder"))
        };
        Err(self.refusal(call, kind, &reason))
    }
}

fn rename_call(from: &str, to: &str, options: &str) -> Call {
    Call::new(Method::PUT, "RENAME", from)
        .with("destination", to)
        .with("renameoptions", options)
}

/// A server that honours `renameoptions` answers with nothing, or with an error.
fn renamed(reply: &Reply) -> Result<bool, Fault> {
    match reply.status.is_success() && reply.body.is_empty() {
        true => Ok(true),
        false => boolean(reply),
    }
}

fn boolean(reply: &Reply) -> Result<bool, Fault> {
    Ok(reply.json::<Boolean>()?.boolean)
}

pub(super) fn unless_missing<T: Default>(result: Result<T, Error>) -> Result<T, Error> {
    match result {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(T::default()),
        result => result,
    }
}

/// Reads "Cannot truncate to a larger file size. Current size: 12, truncate size: ...".
fn current_size(reason: &str) -> Option<u64> {
    let (_, rest) = reason.split_once("larger file size. Current size: ")?;
    rest.split_once(',')?.0.parse().ok()
}
