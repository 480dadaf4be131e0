//! The WebHDFS operations: what each sends, and how its answer is read.

use std::convert::Infallible;

use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Client;
use super::call::Call;
use super::datanodes::Location;
use super::fault::{self, Fault};
use super::reply::Reply;
use crate::{Body, Entry, Error, ErrorKind, Hdfs, Hop, Probe, Status, Upload, WriteOp};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FileStatus {
    #[serde(default)]
    path_suffix: String,
    length: u64,
    file_id: Option<u64>,
    r#type: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Described<T> {
    file_status: T,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listing {
    file_statuses: Described<Vec<FileStatus>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Located {
    located_blocks: Blocks,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Blocks {
    file_length: u64,
    is_under_construction: bool,
    last_located_block: Option<Block>,
}

#[derive(Deserialize)]
struct Block {
    locations: Vec<IgnoredAny>,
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
        let call = Call::new(Method::GET, "GETFILESTATUS", path);
        let found = self.ask(&call, |reply, _| {
            let described: Described<FileStatus> = reply.json()?;
            Ok(Some(Entry::from(described.file_status).status))
        });
        self.counted(call.op, unless_missing(found.await))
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
            ErrorKind::NotFound => Some(Probe::Missing),
            ErrorKind::Leased => Some(Probe::Open),
            ErrorKind::Other => current_size(&fault.reason).map(Probe::Closed),
            ErrorKind::Unsupported if fault.reason.contains("with striped block") => {
                self.probe_by_blocks(path).await?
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
            .with("length", length);
        self.counted(call.op, self.download(&call, length).await)
    }

    async fn rename(&self, from: &str, to: &str) -> Result<(), Error> {
        let call = rename_call(from, to, "NONE");
        self.counted(call.op, self.rename_only(&call, to).await)
    }

    async fn replace(&self, from: &str, to: &str) -> Result<(), Error> {
        let call = rename_call(from, to, "OVERWRITE");
        let replaced = match self.settings().httpfs {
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
        let deleted = self.ask(&call, |reply, _| boolean(&reply));
        self.counted(call.op, unless_missing(deleted.await))
    }

    async fn list(&self, folder: &str) -> Result<Vec<Entry>, Error> {
        let call = Call::new(Method::GET, "LISTSTATUS", folder);
        let listed = self.ask(&call, |reply, _| {
            let files = reply.json::<Listing>()?.file_statuses.file_status;
            // A file lists itself, without a name.
            let named = files.into_iter().filter(|f| !f.path_suffix.is_empty());
            Ok(named.map(Entry::from).collect())
        });
        self.counted(call.op, unless_missing(listed.await))
    }

    async fn replicas(&self, path: &str) -> Result<Option<u32>, Error> {
        let last = self.blocks(path).await?.and_then(|b| b.last_located_block);
        Ok(last.map(|block| block.locations.len() as u32))
    }
}

impl Client {
    /// `None` if the server does not tell: the call is internal, and gateways may refuse it.
    async fn blocks(&self, path: &str) -> Result<Option<Blocks>, Error> {
        let call = Call::new(Method::GET, "GET_BLOCK_LOCATIONS", path)
            // The last block is reported whichever range is asked for.
            .with("offset", 0)
            .with("length", 1);
        let told = self.ask(&call, |reply, _| {
            Ok(reply.json().ok().map(|told: Located| told.located_blocks))
        });
        let blocks = match told.await {
            Err(error) if !error.kind.is_cluster_wide() => Ok(None),
            result => result,
        };
        self.counted(call.op, blocks)
    }

    /// An erasure-coded file refuses TRUNCATE before its lease is looked at.
    async fn probe_by_blocks(&self, path: &str) -> Result<Option<Probe>, Error> {
        let probe = |blocks: Blocks| match blocks.is_under_construction {
            true => Probe::Open,
            false => Probe::Closed(blocks.file_length),
        };
        Ok(self.blocks(path).await?.map(probe))
    }

    /// HttpFS ignores the options: it moves a file into a folder, and says only "false".
    async fn rename_only(&self, call: &Call, to: &str) -> Result<(), Error> {
        let onto_folder =
            self.settings().httpfs && self.status(to).await?.is_some_and(|to| to.is_folder);
        if !onto_folder && self.ask(call, |reply, _| renamed(&reply)).await? {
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

    fn refusal(&self, call: &Call, kind: ErrorKind, reason: &str) -> Error {
        self.error(
            call,
            Hop::NameNode,
            self.active_host(),
            Fault::new(kind, reason),
        )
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

fn unless_missing<T: Default>(result: Result<T, Error>) -> Result<T, Error> {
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
