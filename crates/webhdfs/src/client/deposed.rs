//! Tells the active NameNode from a deposed one.
//!
//! A NameNode that was paused or cut off during a failover still takes itself for the active one.
//! It answers reads and probes from its old state until it next writes to the journal. The
//! JournalNodes refuse that write, and it shuts down. So only a change proves that it is active.

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures_util::future::join_all;
use reqwest::Method;
use tokio::time::timeout;

use super::call::Call;
use super::failover::PROOF_PATH;
use super::fault::Fault;
use super::operations::{Described, FileStatus};
use super::{Client, authority};
use crate::{Error, ErrorKind};

/// How long the other NameNodes get to say what they are. One of them is often down.
const RIVAL_TIMEOUT: Duration = Duration::from_secs(5);

impl Client {
    /// See [`crate::Hdfs::verify_active`].
    pub(super) async fn verify(&self, path: &str) -> Result<(), Error> {
        self.prefer_the_newest(path).await;
        for call in harmless_changes(path) {
            match self.ask(&call, |_, _| Ok(())).await {
                Err(error) if error.kind == ErrorKind::NotFound => {}
                Err(error) if error.kind.is_cluster_wide() => return Err(error),
                _ => break,
            }
        }
        Ok(())
    }

    /// Has the server `index` write to its journal. Only its failure to answer is an error: where
    /// it lacks or denies the change, nothing can be learned.
    pub(super) async fn require_a_change(&self, index: usize, path: &str) -> Result<(), Fault> {
        for call in harmless_changes(path) {
            match self.exchange(index, &call).await {
                Err(fault) if fault.kind == ErrorKind::NotFound => {}
                Err(fault) if fault.is_of_this_server() => return Err(fault),
                _ => break,
            }
        }
        Ok(())
    }

    /// If another server also claims to be active and has more of `path`, calls go there next.
    /// This covers a journal that shuts nobody out, such as a shared folder.
    async fn prefer_the_newest(&self, path: &str) {
        let (namenodes, failover) = (&self.settings().namenodes, &self.0.failover);
        let current = failover.first();
        let rival = async |index| {
            let limit = RIVAL_TIMEOUT.min(self.settings().stall_timeout);
            let told = timeout(limit, self.length_if_active(index, path)).await;
            let length = told.inspect_err(|_| failover.note_silent(index)).ok()??;
            Some((length, index))
        };
        let others = (0..namenodes.len()).filter(|&it| it != current && !failover.is_silent(it));
        let rivals = join_all(others.map(rival)).await;
        let Some((length, index)) = rivals.into_iter().flatten().max() else {
            return;
        };
        // This one is asked last, so that a file which grows meanwhile does not count against it.
        let own = self.length_if_active(current, path).await;
        if own.is_some_and(|own| own < length) {
            let (stale, namenode) = (authority(&namenodes[current]), authority(&namenodes[index]));
            tracing::warn!(
                %stale,
                %namenode,
                "two NameNodes claim to be active, and one has an older state; stop that one"
            );
            failover.begin_with(index);
        }
    }

    /// `None` if the server is not active or does not tell; `Some(None)` for a missing path.
    async fn length_if_active(&self, index: usize, path: &str) -> Option<Option<u64>> {
        let proof = self.exchange(index, &Call::probe(PROOF_PATH)).await;
        if proof.is_err_and(|fault| fault.is_of_this_server()) {
            return None;
        }
        let call = Call::new(Method::GET, "GETFILESTATUS", path);
        match self.exchange_exactly(index, &call).await {
            Ok((reply, _)) => {
                let described: Described<FileStatus> = reply.json().ok()?;
                Some(Some(described.file_status.length))
            }
            Err(fault) => (fault.kind == ErrorKind::NotFound).then_some(None),
        }
    }
}

/// Calls that set the access time of `path`, and of each folder above it in case it is missing.
/// HDFS always journals that, and it needs no permission that writing the file does not.
fn harmless_changes(path: &str) -> Vec<Call> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH);
    let millis = now.unwrap_or_default().as_millis();
    let change = |path| Call::new(Method::PUT, "SETTIMES", path).with("accesstime", millis);
    let paths = Path::new(path).ancestors().filter_map(Path::to_str);
    paths.map(change).collect()
}
