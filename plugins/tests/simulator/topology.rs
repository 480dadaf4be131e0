//! What stands between the collector and the files: a Router, or a NameNode that was deposed.
//!
//! The client's own second witnesses are not simulated. This is what they leave to the protocol.

use std::collections::BTreeMap;

use logchute_webhdfs::{ErrorKind, Probe, Status};

use crate::world::{Request, World};

/// How the NameNode describes each file.
type View = BTreeMap<String, (Status, Probe)>;

pub struct Topology {
    /// Files alternate between two subclusters, each of which numbers its own.
    pub is_router: bool,
    /// What a deposed NameNode answers from, until it tries to make a change.
    stale: Option<View>,
}

impl Topology {
    pub fn new(random: &fastrand::Rng) -> Self {
        let is_router = random.clone().u8(..4) == 0;
        Self {
            is_router,
            stale: None,
        }
    }
}

impl World {
    /// From now on, the NameNode that answers learns of no change.
    pub fn depose(&mut self) {
        if self.topology.stale.is_none() {
            let described = |path: &String| Some((path.clone(), self.describe(path)?));
            self.topology.stale = Some(self.names.keys().filter_map(described).collect());
            self.say(format_args!("the NameNode is deposed"));
        }
    }

    /// A deposed NameNode shuts down at its first write to the journal.
    pub fn write_journal(&mut self) {
        let was_deposed = self.topology.stale.take().is_some();
        self.count("deposed NameNode", was_deposed.into());
    }

    /// A file, as the NameNode that answers knows it.
    pub fn describe(&self, path: &str) -> Option<(Status, Probe)> {
        if let Some(view) = &self.topology.stale {
            return view.get(path).copied();
        }
        let &inode = self.names.get(path)?;
        let file = &self.inodes[inode];
        let status = Status {
            length: file.listed_length as u64,
            file_id: Some((inode / self.subclusters()) as u64),
            is_folder: false,
        };
        let probe = match file.lease {
            Some(_) => Probe::Open,
            None => Probe::Closed(file.bytes.len() as u64),
        };
        Some((status, probe))
    }

    /// The refusal that a change gets before it reaches the journal.
    pub fn refusal(&self, request: &Request) -> Option<ErrorKind> {
        let Request::Rename {
            from,
            to,
            overwrites,
        } = request
        else {
            return None;
        };
        let is_apart = || {
            self.subcluster(from)
                .zip(self.subcluster(to))
                .is_some_and(|(a, b)| a != b)
        };
        if *overwrites && is_apart() {
            return Some(ErrorKind::Unsupported);
        }
        self.topology.stale.as_ref()?;
        match (self.describe(from), self.describe(to)) {
            (None, _) => Some(ErrorKind::NotFound),
            (_, Some(_)) if !overwrites => Some(ErrorKind::AlreadyExists),
            _ => None,
        }
    }

    /// A Router reports the first subcluster's reason for not opening a file.
    pub fn reported(&mut self, kind: ErrorKind, path: &str) -> ErrorKind {
        let is_at_opening = matches!(kind, ErrorKind::Leased | ErrorKind::Unsupported);
        let is_hidden = is_at_opening && self.subcluster(path).is_some_and(|it| it > 0);
        self.count("error hidden by a Router", is_hidden.into());
        if is_hidden { ErrorKind::NotFound } else { kind }
    }

    fn subclusters(&self) -> usize {
        if self.topology.is_router { 2 } else { 1 }
    }

    fn subcluster(&self, path: &str) -> Option<usize> {
        Some(self.names.get(path)? % self.subclusters())
    }
}
