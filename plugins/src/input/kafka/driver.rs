//! The thread of one source. It gives the protocol new clients after each error, and follows commands.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use logchute_buffer::disk::Disk;
use logchute_kafka::client::SourceClients;
use logchute_kafka::read::{GroupReader, Host, PartitionReader, StateFile};
use logchute_kafka::{Error, Result};
use tokio::time::{sleep, timeout};

use super::host::SourceHost;
use super::settings::{Mode, Reading};
use super::surveyor::Surveys;
use super::{Command, Source};

/// librdkafka has waited for the brokers already when a call fails, so this need not grow.
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// How long a stop waits for the batch in hand. One that it leaves is recovered by the next start.
const STOP_WAIT: Duration = Duration::from_secs(3);
const LEAVE_WAIT: Duration = Duration::from_secs(1);

/// The protocol of a source.
pub enum Reader {
    Group(GroupReader, String),
    Partitions(PartitionReader),
}

impl Reader {
    pub fn open(disk: &Arc<dyn Disk>, source: &Source) -> io::Result<Self> {
        let new_id = u128::from_le_bytes(logchute_net::random_bytes()?);
        let file = StateFile::open(disk.clone(), source.folder.conf.clone(), new_id)?;
        Ok(match &source.reading.mode {
            Mode::Group {
                name,
                starts_at_beginning,
            } => Self::Group(GroupReader::new(file, *starts_at_beginning), name.clone()),
            Mode::Partitions(wanted) => {
                Self::Partitions(PartitionReader::new(file, wanted.clone()))
            }
        })
    }

    fn is_settled(&self) -> bool {
        match self {
            Self::Group(reader, _) => reader.is_settled(),
            Self::Partitions(reader) => reader.is_settled(),
        }
    }

    async fn connect(
        &self,
        Reading {
            connection,
            polling,
            ..
        }: &Reading,
    ) -> Result<SourceClients> {
        match self {
            Self::Group(reader, group) => {
                SourceClients::in_group(connection, group, reader.transactional_id(group), *polling)
                    .await
            }
            Self::Partitions(_) => SourceClients::without_group(connection, *polling).await,
        }
    }

    async fn recover(&mut self, clients: &mut SourceClients, host: &mut SourceHost) -> Result {
        match self {
            Self::Group(reader, _) => reader.recover(clients, host).await,
            Self::Partitions(reader) => reader.recover(clients, host).await,
        }
    }

    async fn read(&mut self, clients: &mut SourceClients, host: &mut SourceHost) -> Result {
        match self {
            Self::Group(reader, _) => {
                reader.read(clients, host).await?;
                reader.leave(clients, host).await
            }
            Self::Partitions(reader) => reader.read(clients, host).await,
        }
    }

    fn close(self) -> Result {
        match self {
            Self::Group(reader, _) => reader.close(),
            Self::Partitions(reader) => reader.close(),
        }
    }
}

/// Runs until it is ordered to stop, or has drained. A reload that changes what is read closes
/// the reader and opens another.
pub async fn run(disk: Arc<dyn Disk>, mut reader: Reader, mut host: SourceHost) {
    loop {
        let surveys = start_surveys(&mut host).inspect_err(|error| note_error(&host, error));
        serve(&mut reader, &mut host).await;
        drop(surveys);
        let is_settled = reader.is_settled();
        let closed = reader.close().inspect_err(|error| note_error(&host, error));
        let Command::Read(source) = host.commands.borrow().clone() else {
            let is_clean = is_settled && closed.is_ok();
            return host
                .status
                .has_stopped_cleanly
                .store(is_clean, Ordering::Release);
        };
        reader = match Reader::open(&disk, &source) {
            Ok(reader) => reader,
            Err(error) => return note_error(&host, &error),
        };
        host.source = source;
    }
}

fn start_surveys(host: &mut SourceHost) -> io::Result<Option<Surveys>> {
    host.surveyed = Arc::default();
    *host.status.surveyed.lock() = host.surveyed.clone();
    *host.status.at_least_once.lock() = None;
    let Source {
        reading, warnings, ..
    } = &*host.source;
    let start = || {
        Surveys::start(
            reading.clone(),
            host.surveyed.clone(),
            warnings.failed.clone(),
        )
    };
    (!host.is_stopping()).then(start).transpose()
}

fn note_error(host: &SourceHost, error: &impl ToString) {
    host.source.warnings.failed.raise(1, error.to_string());
    host.status.error.note(error.to_string());
}

/// Resolves once the command is no longer to read. A drain lets a reader go on that must recover.
fn ordered_off(host: &SourceHost, must_recover: bool) -> impl Future<Output = ()> + use<> {
    let (mut commands, source) = (host.commands.clone(), host.source.clone());
    let goes_on = move |it: &Command| {
        it.is_to_read_as(&source) || must_recover && matches!(it, Command::Drain)
    };
    async move { drop(commands.wait_for(|it| !goes_on(it)).await) }
}

async fn serve(reader: &mut Reader, host: &mut SourceHost) {
    let mut pause = Duration::ZERO;
    loop {
        let (reading, stop) = (
            host.source.reading.clone(),
            ordered_off(host, !reader.is_settled()),
        );
        let recovery = async {
            sleep(pause).await;
            let mut clients = reader.connect(&reading).await?;
            reader.recover(&mut clients, host).await.map(|()| clients)
        };
        let recovered = tokio::select! {
            biased;
            () = stop => return,
            recovered = recovery => recovered,
        };
        let result = match recovered {
            Ok(clients) => read(reader, clients, host).await,
            Err(error) => Err(error),
        };
        host.surveyed.lock().progress.unassign();
        host.status.is_paused.store(false, Ordering::Relaxed);
        pause = match result {
            Ok(()) => RETRY_PAUSE,
            Err(Error::Again(_)) => Duration::ZERO,
            Err(Error::Copied(reason)) => {
                let folder = host.source.folder.path.display();
                let message =
                    format!("{reason}. Remove {folder} and restart, and it gets an id of its own");
                tracing::error!("{message}");
                host.status.error.note(message);
                return ordered_off(host, false).await;
            }
            Err(error) => {
                note_error(host, &error);
                RETRY_PAUSE
            }
        };
    }
}

async fn read(reader: &mut Reader, mut clients: SourceClients, host: &mut SourceHost) -> Result {
    let stop = ordered_off(host, false);
    tokio::select! {
        biased;
        result = reader.read(&mut clients, host) => result?,
        () = async { stop.await; sleep(STOP_WAIT).await } => {}
    }
    let _ = timeout(LEAVE_WAIT, clients.close()).await;
    Ok(())
}
