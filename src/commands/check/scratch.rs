//! Tries each operation that the collector needs, on a hidden scratch file.

use std::path::Path;
use std::time::Duration;

use logchute_webhdfs::client::Client;
use logchute_webhdfs::{Error, ErrorKind, Hdfs, Probe, Upload, WriteOp};

use super::report::{self, Step};

const CREATED: &[u8] = b"written by logchute check\n";
const APPENDED: &[u8] = b"and safe to delete\n";
/// After a failure the cluster may not answer at all, and the verdict is already known.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(10);

struct Scratch<'a> {
    client: &'a Client,
    path: String,
    /// What the file should hold.
    contents: Vec<u8>,
}

/// Works in the deepest folder above `path` that exists, so as to leave no folder behind. The
/// collector needs the same permission there, to make the rest.
pub async fn exercise(client: &Client, path: &str) -> Step {
    let folder = deepest_folder(client, path).await?;
    let name = format!(".logchute-check-{:016x}", fastrand::u64(..));
    let mut scratch = Scratch {
        client,
        path: format!("{}/{name}", folder.trim_end_matches('/')),
        contents: Vec::new(),
    };
    match scratch.steps().await {
        Ok(()) => scratch.delete().await,
        Err(failed) => {
            // A step that failed may have left the file all the same.
            let left = tokio::time::timeout(CLEANUP_TIMEOUT, client.status(&scratch.path));
            if let Ok(Ok(Some(_))) = left.await {
                scratch.delete().await?;
            }
            Err(failed)
        }
    }
}

async fn deepest_folder<'a>(client: &Client, path: &'a str) -> Step<&'a str> {
    let folders = Path::new(path).ancestors().skip(1).filter_map(Path::to_str);
    for folder in folders {
        match client.status(folder).await {
            Ok(None) => {}
            Ok(Some(status)) if status.is_folder => return Ok(folder),
            Ok(Some(_)) => {
                let problem = format!("{folder} is a file; move it, or change `path`");
                return Err(report::fail("create", problem));
            }
            Err(error) => return Err(report::fail("create", error)),
        }
    }
    Ok("/")
}

impl Scratch<'_> {
    async fn steps(&mut self) -> Step {
        let created = self.write(WriteOp::Create, CREATED).await;
        let datanode = created.map_err(|error| report::fail("create", error))?;
        self.confirm("create").await?;
        report::ok("create", format!("{} through {datanode}", self.path));

        let appended = self.write(WriteOp::Append, APPENDED).await;
        if let Some(datanode) = optional("append", appended, "each batch will get its own file")? {
            self.confirm("append").await?;
            report::ok("append", format!("through {datanode}"));
        }
        self.probe().await?;
        self.read().await?;
        self.rename().await
    }

    /// Returns the DataNode that took the bytes.
    async fn write(&mut self, op: WriteOp, bytes: &'static [u8]) -> Result<String, Error> {
        let location = self.client.locate(op, &self.path).await?;
        let (datanode, body) = (location.host(), std::iter::once(Ok(bytes.to_vec())));
        let upload = self
            .client
            .upload(location, Box::new(body), bytes.len() as u64);
        match upload.await {
            Upload::Accepted => self.contents.extend(bytes),
            Upload::NotSent(error) | Upload::Failed(error) | Upload::Unanswered(error) => {
                return Err(error);
            }
        }
        Ok(datanode)
    }

    async fn confirm(&self, step: &str) -> Step {
        let status = self.client.status(&self.path).await;
        let status = status.map_err(|error| report::fail(step, error))?;
        let (found, sent) = (status.map_or(0, |s| s.length), self.contents.len());
        if found == sent as u64 {
            return Ok(());
        }
        let problem = format!(
            "the DataNode reported success, but the file's length is {found}, not {sent}; its log \
             has the cause, often a quota or fewer live DataNodes than `replication`"
        );
        Err(report::fail(step, problem))
    }

    async fn probe(&self) -> Step {
        let cost = "an interrupted write may be doubled";
        match optional("probe", self.client.probe(&self.path).await, cost)? {
            Some(Probe::Closed(length)) if length == self.contents.len() as u64 => {
                report::ok("probe", format!("closed at {length} bytes"));
            }
            Some(found) => {
                let problem = format!("expected the file as it was written, but it is {found:?}");
                return Err(report::fail("probe", problem));
            }
            None => {}
        }
        Ok(())
    }

    async fn read(&self) -> Step {
        let read = self.client.read(&self.path, 0, self.contents.len()).await;
        if read.map_err(|error| report::fail("read", error))? != self.contents {
            let problem = "other bytes came back; a proxy or gateway in between changes them";
            return Err(report::fail("read", problem));
        }
        report::ok("read", "the same bytes came back");
        Ok(())
    }

    async fn rename(&mut self) -> Step {
        let to = format!("{}-renamed", self.path);
        let renamed = self.client.rename(&self.path, &to).await;
        let cost = "a late write cannot be shut out, and no file can be published whole";
        if optional("rename", renamed, cost)?.is_some() {
            self.path = to;
            self.confirm("rename").await?;
            report::ok("rename", format!("to {}", self.path));
        }
        Ok(())
    }

    async fn delete(&self) -> Step {
        let deleted = self.client.delete(&self.path).await;
        deleted.map_err(|error| report::fail("delete", error))?;
        report::ok("delete", "nothing is left behind");
        Ok(())
    }
}

/// Turns an operation that the cluster lacks into a warning, which says what that will `cost`.
fn optional<T>(step: &str, result: Result<T, Error>, cost: &str) -> Step<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.kind == ErrorKind::Unsupported => {
            report::warn(
                step,
                format!("not possible here, so {cost}: {}", error.reason),
            );
            Ok(None)
        }
        Err(error) => Err(report::fail(step, error)),
    }
}
