//! An embedded WebHDFS for trials and tests. It is not Hadoop, and proves nothing about it.
//!
//! NameNodes redirect to DataNodes, each on its own loopback port, over files in memory or in a
//! local folder. What a writer must cope with is modelled: leases, lengths that lag while a file is
//! open, partial bodies that are kept, and requests that finish after their client has gone.
//!
//! It binds loopback only. It runs on a thread of its own, so every method may be called from plain
//! and async code alike. Start reading at [`SimHdfs`] and [`Fault`]; `operations.rs` has what each
//! request does, and `namespace.rs` the rules of HDFS.
//!
//! ```
//! use logchute_simhdfs::{Fault, Hop, SimHdfs};
//!
//! let hdfs = SimHdfs::start();
//! hdfs.write("/log/a", b"old\n");
//! hdfs.inject("APPEND", Hop::DataNode, Fault::CutBody { keep: 3 });
//! // Point a client at `hdfs.namenode()`, and then:
//! assert_eq!(hdfs.count("APPEND", Hop::DataNode), 0);
//! assert_eq!(hdfs.read("/log/a").unwrap(), b"old\n");
//! ```

mod exception;
mod faults;
mod namespace;
mod operations;
mod request;
mod server;
mod storage;
#[cfg(test)]
mod tests;
mod variants;
mod writes;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tokio::sync::watch;

use crate::faults::Injected;
pub use crate::faults::{Fault, Role, Rule};
use crate::namespace::Namespace;
pub use crate::request::{Call, Hop};
use crate::server::Port;
use crate::storage::{DiskStorage, MemoryStorage, Storage};

/// How many of the latest calls are remembered.
const REMEMBERED_CALLS: usize = 10_000;

/// What kind of server stands at the front.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Front {
    /// NameNodes, which redirect to DataNodes.
    #[default]
    NameNode,
    /// HttpFS: it redirects to itself, overwrites by default, ignores `renameoptions`, and answers
    /// most errors with 500.
    HttpFs,
    /// Knox as its guide describes it: under `/gateway/default`, behind Basic authentication, and
    /// redirecting to itself with an opaque query.
    Knox {
        /// The one user it admits.
        user: String,
        /// That user's password.
        password: String,
    },
}

/// The shape of a cluster. The default is one NameNode and one DataNode over memory.
#[derive(Clone, Debug)]
pub struct Options {
    /// How many servers stand at the front. The first NameNode is active and the others stand by;
    /// gateways all serve.
    pub namenodes: usize,
    /// How many DataNodes the redirects go round.
    pub datanodes: usize,
    /// What the servers at the front are.
    pub front: Front,
    /// Keeps the files here instead of in memory. Links inside it are not followed.
    pub folder: Option<PathBuf>,
    /// Serves HTTPS on every port.
    pub tls: Option<Arc<rustls::ServerConfig>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            namenodes: 1,
            datanodes: 1,
            front: Front::default(),
            folder: None,
            tls: None,
        }
    }
}

/// A running cluster, which stops when dropped.
pub struct SimHdfs {
    cluster: Arc<Cluster>,
    namenodes: Vec<Port>,
    datanodes: Vec<Port>,
    runtime: Option<Runtime>,
}

/// What the servers share.
struct Cluster {
    options: Options,
    datanode_ports: Vec<u16>,
    namespace: Mutex<Namespace>,
    state: Mutex<State>,
    /// Changes whenever held requests may go on.
    releases: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    roles: Vec<Role>,
    injected: Vec<Injected>,
    unsupported: Vec<String>,
    /// A NameNode that does not know that it has been deposed.
    deposed: Option<(usize, variants::Snapshot)>,
    is_router: bool,
    decodes_twice: bool,
    held: usize,
    redirects: usize,
    counts: HashMap<(&'static str, Hop), usize>,
    calls: VecDeque<Call>,
}

impl SimHdfs {
    /// The default cluster, for a test.
    ///
    /// # Panics
    /// If no port or thread can be had.
    pub fn start() -> Self {
        Self::with(Options::default()).expect("the embedded WebHDFS starts")
    }

    /// A cluster of this shape.
    pub fn with(options: Options) -> io::Result<Self> {
        let storage: Box<dyn Storage> = match &options.folder {
            Some(folder) => Box::new(DiskStorage::open(folder)?),
            None => Box::new(MemoryStorage::default()),
        };
        let namenodes = (0..options.namenodes)
            .map(|i| Port::reserve(Hop::NameNode, i))
            .collect::<io::Result<Vec<_>>>()?;
        let datanodes = (0..options.datanodes)
            .map(|i| Port::reserve(Hop::DataNode, i))
            .collect::<io::Result<Vec<_>>>()?;
        let role = |index| match options.front {
            Front::NameNode if index > 0 => Role::Standby,
            _ => Role::Active,
        };
        let state = State {
            roles: (0..options.namenodes).map(role).collect(),
            ..State::default()
        };
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("simhdfs")
            .enable_all()
            .build()?;
        let hdfs = Self {
            cluster: Arc::new(Cluster {
                options,
                datanode_ports: datanodes.iter().map(Port::number).collect(),
                namespace: Mutex::new(Namespace::new(storage)),
                state: Mutex::new(state),
                releases: watch::Sender::default(),
            }),
            namenodes,
            datanodes,
            runtime: Some(runtime),
        };
        hdfs.ports().try_for_each(|port| hdfs.open(port))?;
        Ok(hdfs)
    }

    /// The port of the first NameNode.
    pub fn port(&self) -> u16 {
        self.namenodes[0].number()
    }

    /// The value for a conf's `namenode`: each `127.0.0.1:port`, with commas between.
    pub fn namenode(&self) -> String {
        let address = |port: &Port| format!("127.0.0.1:{}", port.number());
        Vec::from_iter(self.namenodes.iter().map(address)).join(",")
    }

    /// The URL of each server at the front, up to `/webhdfs/v1`.
    pub fn urls(&self) -> Vec<String> {
        let url = |port: &Port| self.cluster.base_url(port.number());
        self.namenodes.iter().map(url).collect()
    }

    /// The bytes of a file, including those of a write in progress.
    pub fn read(&self, path: &str) -> Option<Vec<u8>> {
        self.cluster.namespace.lock().read(path, 0, u64::MAX).ok()
    }

    /// The path of every file, hidden ones too, in order.
    pub fn paths(&self) -> Vec<String> {
        self.cluster.namespace.lock().files_under("/")
    }

    /// Every file with its bytes, at one moment.
    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let namespace = self.cluster.namespace.lock();
        let paths = namespace.files_under("/").into_iter();
        let with_bytes =
            |path: String| Some((path.clone(), namespace.read(&path, 0, u64::MAX).ok()?));
        paths.filter_map(with_bytes).collect()
    }

    /// Appends to a file as another writer would, creating it if need be.
    ///
    /// # Panics
    /// If HDFS would refuse that.
    pub fn write(&self, path: &str, bytes: &[u8]) {
        let mut namespace = self.cluster.namespace.lock();
        let lease = namespace.open_any(path).expect("the file can be opened");
        namespace.write(lease, bytes).expect("the bytes are stored");
        namespace.close(lease);
    }

    /// Deletes a file; false if there was none, or HDFS would refuse.
    pub fn remove(&self, path: &str) -> bool {
        self.cluster.namespace.lock().delete(path).unwrap_or(false)
    }

    /// How many requests for `op` have reached this hop. A gateway's second hop counts as
    /// [`Hop::DataNode`], and the probe as `TRUNCATE`.
    pub fn count(&self, op: &str, hop: Hop) -> usize {
        let state = self.cluster.state.lock();
        state.counts.get(&(op, hop)).copied().unwrap_or_default()
    }

    /// The latest requests, oldest first.
    pub fn calls(&self) -> Vec<Call> {
        self.cluster.state.lock().calls.iter().cloned().collect()
    }

    fn ports(&self) -> impl DoubleEndedIterator<Item = &Port> {
        self.namenodes.iter().chain(&self.datanodes)
    }

    fn open(&self, port: &Port) -> io::Result<()> {
        let _inside = self.runtime.as_ref().map(Runtime::enter);
        port.open(&self.cluster)
    }
}

impl Drop for SimHdfs {
    fn drop(&mut self) {
        self.go_away();
        // A plain drop would panic inside another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl Cluster {
    fn prefix(&self) -> &'static str {
        match self.options.front {
            Front::Knox { .. } => "/gateway/default",
            _ => "",
        }
    }

    fn base_url(&self, port: u16) -> String {
        let secure = if self.options.tls.is_some() { "s" } else { "" };
        format!("http{secure}://127.0.0.1:{port}{}", self.prefix())
    }

    fn record(&self, call: &Call) {
        let mut state = self.state.lock();
        *state.counts.entry((call.op, call.hop)).or_default() += 1;
        if state.calls.len() == REMEMBERED_CALLS {
            state.calls.pop_front();
        }
        state.calls.push_back(call.clone());
    }
}
