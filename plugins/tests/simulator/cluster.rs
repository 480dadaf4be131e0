//! The network between the collector and the modelled HDFS, with every fault that Hadoop has shown.

use std::sync::Arc;
use std::task::Poll;

use logchute_buffer::disk::FaultyDisk;
use logchute_webhdfs::{Body, Entry, Error, ErrorKind, Hdfs, Hop, Probe, Status, Upload, WriteOp};
use parking_lot::Mutex;

use crate::world::{Closing, Request, World};

#[derive(Clone)]
pub struct Cluster {
    pub world: Arc<Mutex<World>>,
    pub disk: FaultyDisk,
}

fn error(kind: ErrorKind) -> Error {
    let (path, user, host, reason) = (
        String::new(),
        String::new(),
        String::new(),
        format!("{kind:?}"),
    );
    Error {
        kind,
        op: "",
        path,
        user,
        hop: Hop::NameNode,
        host,
        reason,
    }
}

impl World {
    fn is_unlucky(&mut self, weight: f64) -> bool {
        self.random.f64() < self.fault_rate * weight
    }

    fn reach_namenode(&mut self) -> Result<(), Error> {
        if self.is_unlucky(0.01) {
            self.away_until = self.some_time();
        }
        if self.is_unlucky(0.01) {
            self.degraded_until = self.some_time();
        }
        if self.is_unlucky(0.2) {
            self.depose();
        }
        match self.now < self.away_until || self.is_unlucky(0.1) {
            true => Err(error(ErrorKind::NoNameNode)),
            false => Ok(()),
        }
    }

    fn status(&self, path: &str) -> Option<Status> {
        Some(self.describe(path)?.0)
    }

    /// A change at the NameNode, which the client repeats on another when one does not answer.
    fn change(&mut self, request: Request) -> Result<(), Error> {
        self.reach_namenode()?;
        if let Some(kind) = self.refusal(&request) {
            return Err(error(kind));
        }
        self.write_journal();
        if self.is_unlucky(1.0) {
            let fate = self.random.u8(..4);
            let (lands_late, is_repeated) = (fate < 2, fate % 2 == 1);
            // The first copy gets no answer.
            match lands_late {
                true => self.postpone(request.clone()),
                false => _ = self.apply(request.clone(), None),
            }
            if !is_repeated {
                return Err(error(ErrorKind::NoNameNode));
            }
        }
        self.apply(request, None).map_err(error)
    }

    fn upload(&mut self, op: WriteOp, path: &str, whole: Vec<u8>) -> Upload {
        let request = |bytes: &[u8]| {
            let (path, bytes) = (path.to_owned(), bytes.to_vec());
            match op {
                WriteOp::Append => Request::Append { path, bytes },
                _ => Request::Create {
                    path,
                    bytes,
                    overwrites: op == WriteOp::Overwrite,
                },
            }
        };
        let is_degraded = op == WriteOp::Append && self.now < self.degraded_until;
        if !is_degraded && !self.is_unlucky(1.0) {
            return self
                .apply(request(&whole), None)
                .map_or_else(|it| Upload::Failed(error(it)), |()| Upload::Accepted);
        }
        let between = self.random.usize(..=whole.len());
        let (part, rest) =
            whole.split_at([0, between, between, whole.len()][self.random.usize(..4)]);
        let lost = || error(ErrorKind::DataNode);
        let (answer, may_go_on) = match self.random.u8(..9) {
            0 => return Upload::NotSent(lost()),
            // It is lost on the way.
            1 => return Upload::Unanswered(lost()),
            // It lands later.
            2..=4 => {
                self.postpone(request(part));
                return Upload::Unanswered(lost());
            }
            // It lands now, and its writer may stall and then store the rest.
            5 | 6 => (Upload::Unanswered(lost()), true),
            // Hadoop 2 calls it a success, however much has landed.
            7 => (Upload::Accepted, false),
            _ if is_degraded => (Upload::Failed(error(ErrorKind::Pipeline)), false),
            _ => (Upload::Failed(error(ErrorKind::Quota)), false),
        };
        let gains = if may_go_on && self.random.bool() {
            rest
        } else {
            &[]
        };
        let lease = (is_degraded || self.random.bool())
            .then(|| (self.some_time(), Closing::Gains(gains.to_vec())));
        match self.apply(request(part), lease) {
            Err(kind) if !may_go_on => Upload::Failed(error(kind)),
            _ => answer,
        }
    }
}

impl Cluster {
    /// Lets the rest of the simulation move. A dead process gets no further.
    async fn pause(&self) {
        let mut has_paused = false;
        let is_over =
            |_: &mut std::task::Context<'_>| match std::mem::replace(&mut has_paused, true)
                && !self.disk.is_dead()
            {
                true => Poll::Ready(()),
                false => Poll::Pending,
            };
        std::future::poll_fn(is_over).await;
    }

    /// Now and then a request is stuck before it arrives, or its answer drips.
    async fn maybe_hang(&self) {
        let until = {
            let mut world = self.world.lock();
            if !world.is_unlucky(0.02) {
                return;
            }
            let until = world.some_time();
            world.hanging.push(until);
            world.count("hanging request", 1);
            until
        };
        while self.world.lock().now < until {
            self.pause().await;
        }
    }

    pub async fn call<T: std::fmt::Debug>(
        &self,
        what: &str,
        path: &str,
        act: impl FnOnce(&mut World) -> T,
    ) -> T {
        self.maybe_hang().await;
        self.pause().await;
        let result = {
            let mut world = self.world.lock();
            let result = act(&mut world);
            world.say(format_args!(
                "{what} {path}: {:.150}",
                if world.is_verbose {
                    format!("{result:?}")
                } else {
                    String::new()
                }
            ));
            result
        };
        self.maybe_hang().await;
        self.pause().await;
        result
    }

    async fn ask<T: std::fmt::Debug>(
        &self,
        what: &str,
        path: &str,
        read: impl FnOnce(&mut World) -> Result<T, ErrorKind>,
    ) -> Result<T, Error> {
        self.call(what, path, |world| {
            world
                .reach_namenode()
                .and_then(|()| read(world).map_err(error))
        })
        .await
    }

    async fn change(&self, request: Request) -> Result<(), Error> {
        self.call("change", &request.brief(), |world| world.change(request))
            .await
    }
}

impl Hdfs for Cluster {
    type Location = (WriteOp, String);

    async fn locate(&self, op: WriteOp, path: &str) -> Result<Self::Location, Error> {
        self.ask("locate", path, |world| {
            let checks = op == WriteOp::Append && !world.flavour.is_httpfs();
            match checks && world.status(path).is_none() {
                true => Err(ErrorKind::NotFound),
                false => Ok((op, path.to_owned())),
            }
        })
        .await
    }

    async fn upload(&self, (op, path): Self::Location, body: Body, length: u64) -> Upload {
        let Ok(pieces) = body.collect::<Result<Vec<_>, _>>() else {
            return Upload::Unanswered(error(ErrorKind::Other));
        };
        let bytes = pieces.concat();
        assert_eq!(
            bytes.len() as u64,
            length,
            "Content-Length is wrong for {path}"
        );
        self.call(&format!("{op:?} {length}"), &path, |world| {
            match world.upload(op, &path, bytes) {
                Upload::Failed(it) if op == WriteOp::Append => {
                    Upload::Failed(error(world.reported(it.kind, &path)))
                }
                upload => upload,
            }
        })
        .await
    }

    async fn status(&self, path: &str) -> Result<Option<Status>, Error> {
        self.ask("status", path, |world| Ok(world.status(path)))
            .await
    }

    async fn probe(&self, path: &str) -> Result<Probe, Error> {
        self.ask("probe", path, |world| {
            Ok(world.describe(path).map_or(Probe::Missing, |it| it.1))
        })
        .await
    }

    async fn read(&self, path: &str, offset: u64, length: usize) -> Result<Vec<u8>, Error> {
        self.ask("read", path, |world| {
            let bytes = &world.file(path).ok_or(ErrorKind::NotFound)?.bytes;
            Ok(bytes
                .get(offset as usize..offset as usize + length)
                .ok_or(ErrorKind::Other)?
                .to_vec())
        })
        .await
    }

    async fn rename(&self, from: &str, to: &str) -> Result<(), Error> {
        self.change(Request::Rename {
            from: from.into(),
            to: to.into(),
            overwrites: false,
        })
        .await
    }

    async fn replace(&self, from: &str, to: &str) -> Result<(), Error> {
        self.change(Request::Rename {
            from: from.into(),
            to: to.into(),
            overwrites: true,
        })
        .await
    }

    async fn truncate(&self, path: &str, length: u64) -> Result<(), Error> {
        self.change(Request::Truncate {
            path: path.into(),
            length: length as usize,
        })
        .await
    }

    async fn delete(&self, path: &str) -> Result<bool, Error> {
        match self.change(Request::Delete { path: path.into() }).await {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(false),
            deleted => deleted.map(|()| true),
        }
    }

    async fn list(&self, folder: &str) -> Result<Vec<Entry>, Error> {
        self.ask("list", folder, |world| {
            let entry = |path: &String| {
                let name = path.strip_prefix(folder)?.strip_prefix('/')?.to_owned();
                Some(Entry {
                    name,
                    status: world.status(path)?,
                })
            };
            Ok(world.names.keys().filter_map(entry).collect())
        })
        .await
    }

    async fn verify_active(&self, path: &str) -> Result<(), Error> {
        self.ask("verify", path, |world| {
            world.write_journal();
            Ok(())
        })
        .await
    }

    async fn replicas(&self, path: &str) -> Result<Option<u32>, Error> {
        self.ask("replicas", path, |world| {
            Ok(Some(if world.now < world.degraded_until {
                2
            } else {
                3
            }))
        })
        .await
    }
}
