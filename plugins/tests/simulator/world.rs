//! The state of the modelled HDFS, and the clock.

use std::collections::BTreeMap;

use logchute_webhdfs::ErrorKind;

use crate::metastore::MetastoreState;
use crate::scenario::Flavour;
use crate::topology::Topology;

/// The beginning of a slice.
const START_MILLIS: i64 = 1_700_000_100_000;

pub use crate::seeds::Tally;

/// A change, which may be applied long after its sender has given up.
#[derive(Clone, Debug)]
pub enum Request {
    Create {
        path: String,
        bytes: Vec<u8>,
        overwrites: bool,
    },
    Append {
        path: String,
        bytes: Vec<u8>,
    },
    Rename {
        from: String,
        to: String,
        overwrites: bool,
    },
    Truncate {
        path: String,
        length: usize,
    },
    Delete {
        path: String,
    },
}

/// What happens to a file when its lease ends.
#[derive(Debug)]
pub enum Closing {
    /// A stalled writer carries on, wherever the file is by then.
    Gains(Vec<u8>),
    IsCutTo(usize),
}

#[derive(Debug, Default)]
pub struct Inode {
    pub bytes: Vec<u8>,
    /// What the NameNode says, which lags while the file is open.
    pub listed_length: usize,
    pub lease: Option<(i64, Closing)>,
}

pub struct World {
    /// The true time, which never steps.
    pub now: i64,
    pub random: fastrand::Rng,
    pub flavour: Flavour,
    pub topology: Topology,
    pub metastore: MetastoreState,
    pub fault_rate: f64,
    pub away_until: i64,
    /// Until then no pipeline can be rebuilt.
    pub degraded_until: i64,
    pub names: BTreeMap<String, usize>,
    pub inodes: Vec<Inode>,
    pub late: Vec<(i64, Request)>,
    /// Names that have appeared since the verdict last looked.
    pub appeared: Vec<String>,
    /// When each request that hangs will go on.
    pub hanging: Vec<i64>,
    /// How far the collector's wall clock is ahead, and the most that it showed before a step.
    clock_error: i64,
    highest_wall: i64,
    pub tally: Tally,
    pub is_verbose: bool,
}

impl World {
    pub fn new(random: fastrand::Rng, flavour: Flavour, fault_rate: f64, is_verbose: bool) -> Self {
        Self {
            now: START_MILLIS,
            topology: Topology::new(&random),
            metastore: MetastoreState::default(),
            random,
            flavour,
            fault_rate,
            away_until: 0,
            degraded_until: 0,
            names: BTreeMap::new(),
            inodes: Vec::new(),
            late: Vec::new(),
            appeared: Vec::new(),
            hanging: Vec::new(),
            clock_error: 0,
            highest_wall: 0,
            tally: Tally::new(),
            is_verbose,
        }
    }

    pub fn say(&self, what: std::fmt::Arguments<'_>) {
        if self.is_verbose {
            println!("{:>9.3} {what}", (self.now - START_MILLIS) as f64 / 1000.0);
        }
    }

    pub fn count(&mut self, what: &'static str, times: u64) {
        *self.tally.entry(what).or_default() += times;
    }

    /// The collector's wall clock.
    pub fn wall(&self) -> i64 {
        self.now + self.clock_error
    }

    /// The latest time that the wall clock has shown.
    pub fn highest_wall(&self) -> i64 {
        self.highest_wall.max(self.wall())
    }

    pub fn step_clock(&mut self, millis: i64) {
        self.highest_wall = self.highest_wall();
        self.clock_error += millis;
        self.say(format_args!("-- the clock steps by {millis} ms"));
        self.count("clock step", 1);
    }

    /// A moment from a few milliseconds to several minutes ahead.
    pub fn some_time(&mut self) -> i64 {
        let longest = [20, 2000, 70_000, 400_000][self.random.usize(..4)];
        self.now + self.random.i64(1..longest)
    }

    pub fn postpone(&mut self, request: Request) {
        let time = self.some_time();
        self.late.push((time, request));
    }

    pub fn file(&mut self, path: &str) -> Option<&mut Inode> {
        self.names.get(path).map(|&inode| &mut self.inodes[inode])
    }

    /// When something next happens by itself.
    pub fn next_event(&self) -> Option<i64> {
        let leases = self
            .inodes
            .iter()
            .filter_map(|inode| Some(inode.lease.as_ref()?.0));
        let late = self.late.iter().map(|(time, _)| *time);
        let late = late.chain(self.metastore.next_event());
        late.chain(leases).chain(self.hanging.iter().copied()).min()
    }

    pub fn advance_to(&mut self, time: i64) {
        self.now = self.now.max(time);
        self.hanging.retain(|&until| until > time);
        for inode in &mut self.inodes {
            match inode.lease.take_if(|(until, _)| *until <= self.now) {
                Some((_, Closing::Gains(rest))) => inode.bytes.extend(rest),
                Some((_, Closing::IsCutTo(length))) => inode.bytes.truncate(length),
                None => continue,
            }
            inode.listed_length = inode.bytes.len();
        }
        self.land_late_calls();
        let now = self.now;
        let due: Vec<_> = self.late.extract_if(.., |(time, _)| *time <= now).collect();
        for (_, request) in due {
            let result = self.apply(request.clone(), None);
            self.say(format_args!("late {}: {result:?}", request.brief()));
            self.count("late request", result.is_ok().into());
        }
    }

    /// Applies a request. With `lease`, the file it writes stays open.
    pub fn apply(
        &mut self,
        request: Request,
        lease: Option<(i64, Closing)>,
    ) -> Result<(), ErrorKind> {
        let is_erasure_coded = self.flavour.is_erasure_coded();
        match request {
            Request::Create {
                path,
                bytes,
                overwrites,
            } => {
                match self.file(&path) {
                    Some(file) if file.lease.is_some() => return Err(ErrorKind::Leased),
                    Some(_) if !overwrites => return Err(ErrorKind::AlreadyExists),
                    _ => {}
                }
                let listed_length = if lease.is_some() { 0 } else { bytes.len() };
                self.inodes.push(Inode {
                    bytes,
                    listed_length,
                    lease,
                });
                self.names.insert(path.clone(), self.inodes.len() - 1);
                self.appeared.push(path);
            }
            Request::Append { path, bytes } => {
                let file = self.closed_file(&path, is_erasure_coded)?;
                file.bytes.extend(bytes);
                file.lease = lease;
                if file.lease.is_none() {
                    file.listed_length = file.bytes.len();
                }
            }
            Request::Truncate { path, length } => {
                let until = self.now + self.random.i64(0..3000);
                let file = self.closed_file(&path, is_erasure_coded)?;
                if length > file.bytes.len() {
                    return Err(ErrorKind::Other);
                }
                file.lease = Some((until, Closing::IsCutTo(length)));
                self.count("truncate", 1);
            }
            Request::Rename {
                from,
                to,
                overwrites,
            } => {
                if overwrites && self.flavour.is_httpfs() {
                    return Err(ErrorKind::Unsupported);
                }
                let inode = *self.names.get(&from).ok_or(ErrorKind::NotFound)?;
                if !overwrites && self.names.contains_key(&to) {
                    return Err(ErrorKind::AlreadyExists);
                }
                self.names.remove(&from);
                self.names.insert(to.clone(), inode);
                self.appeared.push(to);
                self.count("replace", overwrites.into());
            }
            Request::Delete { path } => {
                self.names.remove(&path).ok_or(ErrorKind::NotFound)?;
                self.count("swept", 1);
            }
        }
        Ok(())
    }

    fn closed_file(&mut self, path: &str, is_erasure_coded: bool) -> Result<&mut Inode, ErrorKind> {
        match self.file(path).ok_or(ErrorKind::NotFound)? {
            _ if is_erasure_coded => Err(ErrorKind::Unsupported),
            file if file.lease.is_some() => Err(ErrorKind::Leased),
            file => Ok(file),
        }
    }
}

impl Request {
    pub fn brief(&self) -> String {
        match self {
            Self::Create { path, bytes, .. } => format!("CREATE {path} with {}", bytes.len()),
            Self::Append { path, bytes } => format!("APPEND {path} with {}", bytes.len()),
            other => format!("{other:?}"),
        }
    }
}
