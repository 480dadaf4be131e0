//! Clusters whose answers mislead: a deposed NameNode, a Router, and Hadoop 3.1.1.

use std::collections::BTreeMap;

use crate::exception::{Exception, Result, throw};
use crate::request::{Call, Hop};
use crate::storage::Node;
use crate::{Cluster, Role, SimHdfs};

/// The files as a deposed NameNode last knew them.
pub(crate) type Snapshot = BTreeMap<String, Node>;

impl SimHdfs {
    /// Makes `successor` active, and does not tell `namenode`. That one answers from the files as
    /// they are now, and becomes a standby when it first tries to make a change.
    pub fn depose(&self, namenode: usize, successor: usize) {
        let namespace = self.cluster.namespace.lock();
        let paths = namespace.files_under("/").into_iter().chain(["/".into()]);
        let described = |path: String| Some((path.clone(), namespace.status(&path).ok()?));
        let snapshot = paths.filter_map(described).collect();
        drop(namespace);
        let mut state = self.cluster.state.lock();
        state.roles[successor] = Role::Active;
        state.deposed = Some((namenode, snapshot));
    }

    /// Makes the NameNodes Routers, with every file in a subcluster that is not the first. A failed
    /// TRUNCATE or APPEND says "no such file", a RENAME hides a file that has the new name, and
    /// LISTSTATUS_BATCH is refused.
    pub fn act_as_router(&self) {
        self.cluster.state.lock().is_router = true;
    }

    /// Decodes paths a second time where Hadoop 3.1.1 does: in GET calls, and at DataNodes.
    pub fn decode_paths_twice(&self) {
        self.cluster.state.lock().decodes_twice = true;
    }
}

impl Cluster {
    /// The file of `call` as a deposed NameNode knows it, or `None` at any other server.
    pub(crate) fn stale_status(&self, call: &Call) -> Result<Option<Node>> {
        let mut state = self.state.lock();
        let Some((index, snapshot)) = &state.deposed else {
            return Ok(None);
        };
        if call.hop != Hop::NameNode || call.server != *index || call.op == "CREATE" {
            return Ok(None);
        }
        let Some(&node) = snapshot.get(&call.path) else {
            throw!(FileNotFoundException, "File does not exist: {}", call.path);
        };
        match (call.op, call.number("newlength")?) {
            ("TRUNCATE", Some(length)) if length > node.length => throw!(
                HadoopIllegalArgumentException,
                "Cannot truncate to a larger file size. Current size: {}, truncate size: {length}.",
                node.length
            ),
            ("TRUNCATE" | "RENAME" | "DELETE" | "SETTIMES", _) => {
                (state.deposed, state.roles[call.server]) = (None, Role::Standby);
                throw!(StandbyException, "The journal has a newer writer");
            }
            _ => Ok(Some(node)),
        }
    }

    pub(crate) fn is_router(&self) -> bool {
        self.state.lock().is_router
    }

    /// The error that the client gets in place of `exception`.
    pub(crate) fn reported(&self, call: &Call, exception: Exception) -> Exception {
        match self.is_router() && matches!(call.op, "TRUNCATE" | "APPEND") {
            true => Exception::new("FileNotFoundException", "File does not exist".into()),
            false => exception,
        }
    }
}
