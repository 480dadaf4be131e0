//! The socket on which `logchute drain` reaches a running collector.
//!
//! It is a Unix socket in the state folder, named after the conf's path, and it serves only the
//! collector's own user and root. A request and its answer are one line of JSON each.

use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::Account;

/// For a line to be read or written, and for a caller to leave once it has its answer.
const PATIENCE: Duration = Duration::from_secs(2);
/// An account lists a bounded number of files for each buffer, so it is far shorter.
const MAX_LINE_BYTES: u64 = 16 << 20;
/// How much longer than its timeout a collector may take to begin and to stop.
const ANSWER_SLACK: Duration = Duration::from_secs(30);
const MAX_CALLERS: usize = 16;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    Drain { timeout_millis: u64 },
}

/// Someone who waits for the account of a drain.
pub(super) struct Caller {
    pub timeout: Duration,
    stream: UnixStream,
}

/// The socket of one conf in one state folder.
struct Address {
    /// The socket is reached through this, since its own path may be too long for an address.
    folder: fs::File,
    name: String,
}

impl Address {
    fn of(state_folder: &Path, conf: &Path) -> io::Result<Self> {
        // The file itself may be a link that changes, as in a Kubernetes volume.
        let conf = std::path::absolute(conf)?;
        let parent = conf.parent().and_then(|it| it.canonicalize().ok());
        let conf = (parent.zip(conf.file_name())).map_or(conf.clone(), |(it, name)| it.join(name));
        let digest = xxhash_rust::xxh3::xxh3_64(conf.as_os_str().as_encoded_bytes());
        Ok(Self {
            folder: fs::File::open(state_folder)?,
            name: format!("control-{digest:016x}.sock"),
        })
    }

    fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}/{}", self.folder.as_raw_fd(), self.name).into()
    }
}

async fn read_line<T: DeserializeOwned>(stream: &mut UnixStream) -> io::Result<T> {
    let mut line = Vec::new();
    let mut reader = BufReader::new(stream.take(MAX_LINE_BYTES));
    match reader.read_until(b'\n', &mut line).await? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(serde_json::from_slice(&line)?),
    }
}

async fn write_line(stream: &mut UnixStream, value: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    timeout(PATIENCE, stream.write_all(&line)).await?
}

/// The listening end. Dropping it removes the socket.
pub(super) struct Control {
    address: Address,
    callers: mpsc::Receiver<Caller>,
    task: JoinHandle<()>,
}

impl Control {
    pub async fn listen(state_folder: &Path, conf: &Path) -> io::Result<Self> {
        fs::create_dir_all(state_folder)?;
        let address = Address::of(state_folder, conf)?;
        if UnixStream::connect(address.path()).await.is_ok() {
            return Err(io::Error::other("another collector runs from this conf"));
        }
        // A collector that was killed has left its socket.
        let _ = fs::remove_file(address.path());
        let listener = UnixListener::bind(address.path())?;
        let (sender, callers) = mpsc::channel(MAX_CALLERS);
        Ok(Self {
            address,
            callers,
            task: tokio::spawn(accept_all(listener, sender)),
        })
    }

    pub async fn next(&mut self) -> Option<Caller> {
        self.callers.recv().await
    }

    /// Answers `first` and all who have asked since. It waits for them to leave, since the end of a
    /// container's main process also ends them.
    pub async fn answer(mut self, first: Caller, account: &Account) {
        let mut callers = vec![first];
        callers.extend(std::iter::from_fn(|| self.callers.try_recv().ok()));
        drop(self);
        let answer = |Caller { mut stream, .. }| async move {
            if write_line(&mut stream, account).await.is_ok() {
                let _ = timeout(PATIENCE, stream.read_u8()).await;
            }
        };
        futures_util::future::join_all(callers.into_iter().map(answer)).await;
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        self.task.abort();
        let _ = fs::remove_file(self.address.path());
    }
}

async fn accept_all(listener: UnixListener, callers: mpsc::Sender<Caller>) {
    let allowed = [0, nix::unistd::geteuid().as_raw()];
    loop {
        let Ok((mut stream, _)) = listener.accept().await else {
            // Descriptors have run out, and may come back.
            tokio::time::sleep(PATIENCE).await;
            continue;
        };
        if stream
            .peer_cred()
            .is_ok_and(|it| allowed.contains(&it.uid()))
            && let Ok(Ok(Request::Drain { timeout_millis })) =
                timeout(PATIENCE, read_line(&mut stream)).await
        {
            let timeout = Duration::from_millis(timeout_millis).min(super::drain::MAX_TIMEOUT);
            let _ = callers.try_send(Caller { timeout, stream });
        }
    }
}

/// A connection to a running collector.
pub struct RunningCollector(UnixStream);

impl RunningCollector {
    /// The one that runs from `conf` with this state folder, if there is one.
    pub async fn find(state_folder: &Path, conf: &Path) -> io::Result<Option<Self>> {
        use io::ErrorKind::{ConnectionRefused, NotFound};
        let connect = async {
            let address = Address::of(state_folder, conf)?;
            UnixStream::connect(address.path()).await
        };
        match connect.await {
            Err(error) if matches!(error.kind(), NotFound | ConnectionRefused) => Ok(None),
            connected => Ok(Some(Self(connected?))),
        }
    }

    /// Has it drain and stop. The connection stays open, so that it exits only after this process.
    pub async fn drain(mut self, time: Duration) -> io::Result<Account> {
        let timeout_millis = time.as_millis() as u64;
        write_line(&mut self.0, &Request::Drain { timeout_millis }).await?;
        let account = timeout(time + ANSWER_SLACK, read_line(&mut self.0)).await?;
        std::mem::forget(self);
        account
    }
}
