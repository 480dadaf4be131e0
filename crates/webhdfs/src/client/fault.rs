//! Sorts Hadoop's exceptions by what to do about them.
//!
//! The status says little (a standby, a held lease and a denied folder are all 403, and 500 through
//! HttpFS), and a DataNode often names the exception only in its text, so both are searched.

use std::cmp::Reverse;
use std::path::Path;

use super::call::Call;
use crate::ErrorKind;

/// The kind and reason of a failure, before its call and server are added to make an `Error`.
#[derive(Clone, Debug)]
pub(super) struct Fault {
    pub kind: ErrorKind,
    pub reason: String,
    /// A standby or an observer gave it.
    pub is_from_a_standby: bool,
}

impl Fault {
    pub fn new(kind: ErrorKind, reason: impl Into<String>) -> Self {
        Self {
            kind,
            reason: reason.into(),
            is_from_a_standby: false,
        }
    }

    /// Whether another NameNode might do better.
    pub fn is_of_this_server(&self) -> bool {
        matches!(self.kind, ErrorKind::NoNameNode | ErrorKind::Authentication)
    }
}

/// The outcome under which a failed call is counted.
pub(super) fn label(kind: ErrorKind) -> &'static str {
    match kind {
        ErrorKind::NotFound => "not_found",
        ErrorKind::AlreadyExists => "already_exists",
        ErrorKind::BadPath => "bad_path",
        ErrorKind::Leased => "leased",
        ErrorKind::Denied => "denied",
        ErrorKind::Quota => "quota",
        ErrorKind::Pipeline => "pipeline",
        ErrorKind::Unsupported => "unsupported",
        ErrorKind::SafeMode => "safe_mode",
        ErrorKind::NoNameNode => "no_namenode",
        ErrorKind::Authentication => "authentication",
        ErrorKind::DataNode => "datanode",
        ErrorKind::Other => "other",
    }
}

/// What a DataNode says to a call that is meant for a NameNode.
const AT_A_DATANODE: &str = "Invalid operation ";

/// What a standby or an observer says to a call that is for the active NameNode.
const AT_A_STANDBY: &[&str] = &[
    "StandbyException",
    "ObserverRetryOnActiveException",
    "not supported in state",
];

/// The first row with a matching fragment wins.
const KINDS: &[(ErrorKind, &[&str])] = &[
    (ErrorKind::NoNameNode, AT_A_STANDBY),
    (
        ErrorKind::NoNameNode,
        &[
            "in startup mode",
            "has not been initialized",
            "still not started",
            // A Router says these of a subcluster that is down.
            "No namenode",
            "Cannot locate a registered namenode",
            "Cannot get a connection",
            AT_A_DATANODE,
        ],
    ),
    (ErrorKind::SafeMode, &["SafeModeException", "in safe mode"]),
    (
        ErrorKind::Authentication,
        &[
            "InvalidToken",
            "AuthenticationException",
            "can't be found in cache",
            "cannot authenticate via",
            "not allowed to impersonate",
            "Unauthorized connection for super-user",
            "Failed to obtain user group information",
            "parameter \"user.name\"",
        ],
    ),
    // Despite its name, this comes to a writer that had the file open.
    (ErrorKind::Other, &["LeaseExpiredException"]),
    (
        ErrorKind::Leased,
        &[
            "AlreadyBeingCreatedException",
            "RecoveryInProgressException",
            "Failed to CREATE_FILE",
            "Failed to APPEND_FILE",
            "Failed to TRUNCATE_FILE",
            "lease is currently owned by",
            "recovery is in progress",
        ],
    ),
    (
        ErrorKind::BadPath,
        &[
            "ParentNotDirectoryException",
            "InvalidPathException",
            "PathComponentTooLongException",
            "not a directory",
            "exists as a directory",
            "Path is not a file",
            "Invalid path name",
            "Invalid file name",
            "not a valid DFS filename",
            "component name limit",
        ],
    ),
    (
        ErrorKind::Quota,
        &[
            "QuotaExceededException",
            "QuotaByStorageTypeExceededException",
            "MaxDirectoryItemsExceededException",
            "is exceeded: ",
        ],
    ),
    (
        ErrorKind::AlreadyExists,
        &[
            "FileAlreadyExistsException",
            "already exists",
            "must both be directories",
        ],
    ),
    (
        ErrorKind::Denied,
        &["AccessControlException", "Permission denied"],
    ),
    (
        ErrorKind::NotFound,
        &[
            "FileNotFoundException",
            "File does not exist",
            "non-existent file",
        ],
    ),
    (
        ErrorKind::Pipeline,
        &[
            "Failed to replace a bad datanode",
            "Failed to add a datanode",
            "could only be written to",
            "could only be replicated to",
            "are bad. Aborting",
            "not sufficiently replicated",
            "does not have enough number of replicas",
            "Could not get block locations",
            "No active nodes contain this block",
        ],
    ),
    (ErrorKind::DataNode, &["Failed to find datanode"]),
    (
        ErrorKind::Unsupported,
        &[
            "UnsupportedOperationException",
            "parameter \"op\"",
            "No enum constant",
            "Invalid HTTP POST operation",
            "Invalid HTTP GET operation",
            "Append is not enabled",
            "Append is not supported",
            "with striped block",
            "Append on EC file",
        ],
    ),
];

/// What a server says when it lost, or never got, its own connection to the next one.
const LOST_CONNECTION: &[&str] = &[
    "ConnectException",
    "ConnectTimeoutException",
    "SocketException",
    "SocketTimeoutException",
    "NoRouteToHostException",
    "UnknownHostException",
    "ClosedChannelException",
    "InterruptedIOException",
    "TimeoutException",
    "EOFException",
    "EofException",
    "Call From ",
    "Failed on local exception",
    "Connection reset",
    "Broken pipe",
];

/// NameNode methods that only a writer with the file open calls, as a stack trace shows them.
const WHILE_WRITING: &[&str] = &[
    ".addBlock(",
    ".abandonBlock(",
    ".complete(",
    ".fsync(",
    ".getAdditionalDatanode(",
    ".updateBlockForPipeline(",
    ".updatePipeline(",
];

const ADVICE: &[(&str, &str)] = &[
    (
        AT_A_DATANODE,
        "this is a DataNode; name the NameNode's HTTP port",
    ),
    (
        "user=dr.who",
        "set `username` to a user who may write there; without it Hadoop takes every caller for dr.who",
    ),
    (
        "Permission denied",
        "let this user write there (`hdfs dfs -chown` or `-setfacl`), or change the user or the `path`",
    ),
    (
        "in safe mode",
        "writing resumes when the NameNode leaves it (`hdfs dfsadmin -safemode get`)",
    ),
    (
        "impersonate",
        "allow `doas` with hadoop.proxyuser.* in the cluster's core-site.xml",
    ),
    (
        "QuotaExceededException",
        "free some room or raise the quota (`hdfs dfs -count -q`)",
    ),
];

/// A `RemoteException`.
pub(super) struct Exception {
    /// Its name and the first line of its message.
    headline: String,
    /// The headline without the paths of the call, whose names could spell any fragment.
    evidence: String,
    /// The rest of the message, where a DataNode puts the NameNode's stack trace.
    trace: String,
}

impl Exception {
    pub fn new(name: &str, message: &str, call: &Call) -> Self {
        let (first, trace) = message.split_once('\n').unwrap_or((message, ""));
        let headline = format!("{name}: {}", first.trim_end_matches('.'));
        let folders = |path| Path::new(path).ancestors().filter_map(Path::to_str);
        let mut quoted: Vec<&str> = call.paths().flat_map(folders).collect();
        quoted.sort_by_key(|path| Reverse(path.len()));
        Self {
            evidence: (quoted.iter()).fold(headline.clone(), |text, path| text.replace(path, "/")),
            headline,
            trace: trace.to_owned(),
        }
    }

    fn kind(&self) -> Option<ErrorKind> {
        let row = KINDS.iter().find(|(_, any)| mentions(&self.evidence, any));
        row.map(|&(kind, _)| kind)
    }

    /// Whether the server merely lost touch with the cluster behind it.
    pub fn is_lost_connection(&self) -> bool {
        self.kind().is_none() && mentions(&self.evidence, LOST_CONNECTION)
    }

    pub fn fault(&self) -> Fault {
        let kind = match self.kind() {
            Some(kind) => kind,
            None if self.is_lost_connection() => ErrorKind::NoNameNode,
            None => ErrorKind::Other,
        };
        let reason = match ADVICE.iter().find(|(sign, _)| self.evidence.contains(sign)) {
            Some((_, advice)) => format!("{}; {advice}", self.headline),
            None => self.headline.clone(),
        };
        Fault {
            kind,
            reason,
            is_from_a_standby: mentions(&self.evidence, AT_A_STANDBY),
        }
    }

    /// As [`Self::fault`], but never of a kind that says "not opened" if the file may have been.
    pub fn upload_fault(&self) -> Fault {
        let mut fault = self.fault();
        // Every call checks the way to the file, so without a trace that denial could be of any.
        let untraced_traversal = self.trace.is_empty() && self.evidence.contains("access=EXECUTE");
        let maybe_opened = untraced_traversal || mentions(&self.trace, WHILE_WRITING);
        fault.kind = match fault.kind {
            ErrorKind::AlreadyExists
            | ErrorKind::Leased
            | ErrorKind::Denied
            | ErrorKind::BadPath
            | ErrorKind::Unsupported
                if maybe_opened =>
            {
                ErrorKind::Other
            }
            // One DataNode that cannot find the NameNode says nothing about the others.
            ErrorKind::NoNameNode => ErrorKind::DataNode,
            kind => kind,
        };
        fault
    }
}

fn mentions(text: &str, fragments: &[&str]) -> bool {
    fragments.iter().any(|fragment| text.contains(fragment))
}
