//! What inotify says of the folders. NFS says nothing and a queue can overflow, so polling finds the rest.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::mem::MaybeUninit;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use tokio::net::unix::pipe::Receiver;

/// As many as the kernel queues by default, so that reading them ends.
const MAX_EVENTS: usize = 16_384;

pub struct Hints {
    /// It is no pipe, but that type waits for any descriptor without `unsafe`.
    inotify: Receiver,
    /// By inotify's number for a folder, the spellings of that folder.
    folders: HashMap<i32, Vec<String>>,
}

impl Hints {
    pub fn new() -> io::Result<Self> {
        let inotify = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC)?;
        let inotify = Receiver::from_owned_fd_unchecked(inotify)?;
        let folders = HashMap::new();
        Ok(Self { inotify, folders })
    }

    /// Listens to these folders and no others. Each ends in a slash, or is empty for the working one.
    pub fn listen_to(&mut self, mut wanted: BTreeSet<&str>) {
        self.folders.retain(|&number, spellings| {
            spellings.retain(|folder| wanted.remove(folder.as_str()));
            if spellings.is_empty() {
                // This fails only if the folder is gone already.
                let _ = inotify::remove_watch(&self.inotify, number);
            }
            !spellings.is_empty()
        });
        let changes =
            WatchFlags::MODIFY | WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        for folder in wanted {
            match inotify::add_watch(&self.inotify, format!("{folder}."), changes) {
                Ok(number) => self
                    .folders
                    .entry(number)
                    .or_default()
                    .push(folder.to_owned()),
                Err(error) => tracing::debug!(folder, %error, "this folder is only polled"),
            }
        }
    }

    /// Resolves when [`Hints::take`] may have something new.
    pub async fn changed(&self) {
        if self.inotify.readable().await.is_err() {
            return std::future::pending().await;
        }
        // This clears the readiness. The caller then reads all that there is.
        let _ = self
            .inotify
            .try_io::<()>(|| Err(io::ErrorKind::WouldBlock.into()));
    }

    /// The paths that have changed since the last call.
    pub fn take(&mut self) -> BTreeSet<String> {
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let (mut reader, mut paths) = (
            inotify::Reader::new(&self.inotify, &mut buffer),
            BTreeSet::new(),
        );
        for _ in 0..MAX_EVENTS {
            let Ok(event) = reader.next() else {
                break;
            };
            if event.events().contains(ReadFlags::IGNORED) {
                self.folders.remove(&event.wd());
            }
            let name = event.file_name().and_then(|name| name.to_str().ok());
            if let Some((spellings, name)) = self.folders.get(&event.wd()).zip(name) {
                paths.extend(spellings.iter().map(|folder| format!("{folder}{name}")));
            }
        }
        paths
    }
}
